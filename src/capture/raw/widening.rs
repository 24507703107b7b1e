//! Reads a logged value as the type that its column has now.
//!
//! A log is not rewritten when a column widens. Its row type keeps the old attribute under another name, as a
//! *superseded* column, and gains a new attribute. The superseded column is read where the new one is NULL. A widened
//! value goes only through PostgreSQL's own casts, so no user's code runs.
//!
//! For example, `quantity` goes from `integer` to `bigint`. A row that was logged earlier has 3 in the superseded
//! column and NULL in `quantity`. A reader gets 3 as a `bigint`.

use crate::pg::ffi::layout::Cell;
use crate::pg::relation::{Column, types};
use md5::{Digest, Md5};
use pgrx::pg_sys::{self, Oid};

/// How the name of each superseded column starts.
pub const SUPERSEDED_PREFIX: &str = "freshet$was$";

/// How the names of one column's superseded columns start.
pub fn superseded_prefix(column: &str) -> String {
    format!("{SUPERSEDED_PREFIX}{:x}$", Md5::digest(column))
}

/// How a stored value becomes one of the wanted type.
enum Conversion {
    /// These cast functions are applied in turn.
    Casts(Vec<Oid>),
    /// The stored type prints the value, and the wanted type parses that text.
    ThroughText { output: Oid, input: Oid, input_parameter: Oid },
}

impl Conversion {
    fn through_text(from: &Column, to: &Column) -> Self {
        let mut output = pg_sys::InvalidOid;
        let mut input = pg_sys::InvalidOid;
        let mut input_parameter = pg_sys::InvalidOid;
        // SAFETY: the types are those of existing columns.
        unsafe {
            pg_sys::getTypeOutputInfo(types::base_type(from.of.0), &mut output, &mut false);
            pg_sys::getTypeInputInfo(types::base_type(to.of.0), &mut input, &mut input_parameter);
        }
        Self::ThroughText { output, input, input_parameter }
    }
}

/// Reads one column of some rows, from the first of its attributes that is not NULL.
pub struct Reading {
    /// The index of each attribute among a row's cells, with its conversion.
    attributes: Vec<(usize, Conversion)>,
    /// The modifier of the wanted type.
    modifier: i32,
}

/// The attribute of that name and the superseded ones, newest first.
fn attributes_of<'a>(stored: &'a [Column], name: &str) -> Vec<&'a Column> {
    let prefix = superseded_prefix(name);
    let own = stored.iter().filter(|attribute| attribute.name == name);
    let superseded = stored.iter().rev().filter(|attribute| attribute.name.starts_with(&prefix));
    own.chain(superseded).collect()
}

impl Reading {
    /// Reads those attributes of the column `name` that widen to the wanted type. Without any, it gives NULL.
    pub fn new(stored: &[Column], name: &str, wanted: &Column) -> Self {
        let mut attributes = Vec::new();
        for attribute in attributes_of(stored, name) {
            if let Some(casts) = casts(attribute, wanted, attribute.name != name) {
                attributes.push((attribute.index(), Conversion::Casts(casts)));
            }
        }
        Self::from_attributes(attributes, wanted)
    }

    /// Works like [`Self::new`], but an attribute of any other type is read through its text.
    pub fn converting(stored: &[Column], wanted: &Column) -> Self {
        let mut attributes = Vec::new();
        for attribute in attributes_of(stored, &wanted.name) {
            let conversion = match casts(attribute, wanted, attribute.name != wanted.name) {
                Some(casts) => Conversion::Casts(casts),
                None => Conversion::through_text(attribute, wanted),
            };
            attributes.push((attribute.index(), conversion));
        }
        Self::from_attributes(attributes, wanted)
    }

    /// Reads a column of a table. It gives NULL unless that column widens to the wanted one.
    pub fn from_table(own: Option<&Column>, wanted: &Column) -> Self {
        let mut attributes = Vec::new();
        if let Some(own) = own
            && own.widens_to(wanted)
            && let Some(casts) = casts(own, wanted, !own.is_stored_as(wanted))
        {
            attributes.push((own.index(), Conversion::Casts(casts)));
        }
        Self::from_attributes(attributes, wanted)
    }

    fn from_attributes(attributes: Vec<(usize, Conversion)>, wanted: &Column) -> Self {
        let (_, modifier) = wanted.base_type_and_modifier();
        Self { attributes, modifier }
    }

    /// The index of the one cell that it reads, if it gives that cell as it is.
    pub fn plain_attribute(&self) -> Option<usize> {
        match &self.attributes[..] {
            [(index, Conversion::Casts(casts))] if casts.is_empty() => Some(*index),
            _ => None,
        }
    }

    /// The indexes of the cells that it reads.
    pub fn attributes(&self) -> impl Iterator<Item = usize> {
        self.attributes.iter().map(|(index, _)| *index)
    }

    /// # Safety
    /// The cells are of the row type or the table that the reading was made for.
    pub unsafe fn of(&self, cells: &[Cell]) -> Cell {
        let (mut value, conversion) =
            self.attributes.iter().find_map(|(index, conversion)| Some((cells[*index]?, conversion)))?;
        match *conversion {
            Conversion::Casts(ref casts) => {
                for &cast in casts {
                    let collation = pg_sys::DEFAULT_COLLATION_OID;
                    // SAFETY: each of these casts takes a value, and at most a modifier and whether it is explicit.
                    value = unsafe {
                        pg_sys::OidFunctionCall3Coll(cast, collation, value, self.modifier.into(), false.into())
                    };
                }
                Some(value)
            }
            // SAFETY: `output` is the function of the value's type, and any input function takes a C string.
            Conversion::ThroughText { output, input, input_parameter } => unsafe {
                let text = pg_sys::OidOutputFunctionCall(output, value);
                Some(pg_sys::OidInputFunctionCall(input, text, input_parameter, self.modifier))
            },
        }
    }
}

/// The functions to apply in turn. `None` if the first type does not widen to the second, whatever their modifiers.
/// A value that was stored under another modifier may need padding.
fn casts(from: &Column, to: &Column, may_need_padding: bool) -> Option<Vec<Oid>> {
    let source = types::base_type(from.of.0);
    let target = types::base_type(to.of.0);
    let unlimited = |of| Column { of: (of, -1, pg_sys::InvalidOid), ..from.clone() };
    if !unlimited(source).widens_to(&unlimited(target)) {
        return None;
    }
    let mut cast = pg_sys::InvalidOid;
    let mut pad = pg_sys::InvalidOid;
    // SAFETY: any types may be asked about.
    unsafe {
        pg_sys::find_coercion_pathway(target, source, pg_sys::CoercionContext::COERCION_IMPLICIT, &mut cast);
        if may_need_padding && to.pads_values() {
            pg_sys::find_typmod_coercion_function(target, &mut pad);
        }
    }
    Some([cast, pad].into_iter().filter(|&function| function != pg_sys::InvalidOid).collect())
}
