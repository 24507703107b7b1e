//! Types that hold every value of another, and reading a value of the narrower one as the wider.
//!
//! A log is not rewritten when a column widens. Its row type keeps the old attribute as a *forerunner* of the
//! new one, which is read where that is NULL. Only PostgreSQL's own casts are used, so no user's code runs.

use crate::pg::ffi::layout::Cell;
use crate::pg::relation::Column;
use md5::{Digest, Md5};
use pgrx::pg_sys::{self, Oid};

/// How the name of each forerunner starts.
pub const SUPERSEDED_PREFIX: &str = "freshet$was$";

/// How the names of one column's forerunners start.
pub fn superseded_prefix(column: &str) -> String {
    format!("{SUPERSEDED_PREFIX}{:x}$", Md5::digest(column))
}

fn base(column: &Column) -> (Oid, i32) {
    column.base_type_and_modifier()
}

/// Reads one column of some rows, from the first of its places that is not NULL.
pub struct Reading(Vec<(usize, Vec<Oid>)>, i32);

impl Reading {
    /// From the column of that name, or its forerunners, among `stored`. Without any, it gives NULL.
    pub fn new(stored: &[Column], name: &str, wanted: &Column) -> Self {
        let prefix = superseded_prefix(name);
        let own = stored.iter().filter(|it| it.name == name);
        let forerunners = stored.iter().rev().filter(|it| it.name.starts_with(&prefix));
        let place = |column: &Column| Some((column.number as usize - 1, casts(column, wanted, column.name != name)?));
        Self(own.chain(forerunners).filter_map(place).collect(), base(wanted).1)
    }

    /// From a column of a table, which is not read unless it widens to the wanted one.
    pub fn from_table(own: Option<&Column>, wanted: &Column) -> Self {
        let place = |it: &Column| Some((it.number as usize - 1, casts(it, wanted, !it.is_stored_as(wanted))?));
        Self(own.filter(|it| it.widens_to(wanted)).and_then(place).into_iter().collect(), base(wanted).1)
    }

    /// # Safety
    /// The cells are of the row type or the table that it was made for.
    pub unsafe fn of(&self, cells: &[Cell]) -> Cell {
        let (value, casts) = self.0.iter().find_map(|(index, casts)| Some((cells[*index]?, casts)))?;
        // SAFETY: each of these casts takes a value, and at most a modifier and whether the cast is explicit.
        Some(casts.iter().fold(value, |value, &cast| unsafe {
            pg_sys::OidFunctionCall3Coll(cast, pg_sys::DEFAULT_COLLATION_OID, value, self.1.into(), false.into())
        }))
    }
}

/// The functions to apply in turn. `None` if the types do not go together. An earlier value may need padding.
fn casts(from: &Column, to: &Column, is_earlier: bool) -> Option<Vec<Oid>> {
    let (source, (target, after)) = (base(from).0, base(to));
    let unlimited = |of| Column { of: (of, -1, pg_sys::InvalidOid), ..from.clone() };
    if !unlimited(source).widens_to(&unlimited(target)) {
        return None;
    }
    let (mut cast, mut limit) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
    // SAFETY: any types may be asked about.
    unsafe {
        pg_sys::find_coercion_pathway(target, source, pg_sys::CoercionContext::COERCION_IMPLICIT, &mut cast);
        if is_earlier && after >= 0 && matches!(target, pg_sys::NUMERICOID | pg_sys::BPCHAROID) {
            pg_sys::find_typmod_coercion_function(target, &mut limit);
        }
    }
    Some([cast, limit].into_iter().filter(|&it| it != pg_sys::InvalidOid).collect())
}
