//! A column of a relation or of a set of rows.

use super::class::Relation;
use super::types;
use crate::pg::ffi::layout::{Layout, OwnedLayout};
use crate::pg::ffi::{compat, text};
use crate::sql::{Sql, Type};
use pgrx::pg_sys::{self, Oid};

/// PostgreSQL's limit on the columns of a table or a composite type.
pub const MOST_ATTRIBUTES: usize = pg_sys::MaxHeapAttributeNumber as usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// Whether it is a generated column that is computed when it is read.
    pub is_virtual: bool,
    /// Counts from 1, and counts dropped columns too.
    pub number: i16,
    /// The type, its modifier and the collation.
    pub of: (Oid, i32, Oid),
}

impl Column {
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// Whether both are one column of a table, at whatever times and under whatever names.
    pub fn is(&self, other: &Column) -> bool {
        self.number == other.number
    }

    /// Where a tuple of the column's relation has its value, counted from 0.
    pub fn index(&self) -> usize {
        self.number as usize - 1
    }

    pub fn is_collatable(&self) -> bool {
        self.of.2 != pg_sys::InvalidOid
    }

    pub fn has_builtin_type(&self) -> bool {
        types::is_builtin(self.of.0)
    }

    pub fn declared_type(&self) -> Type {
        types::describe_type(self.of)
    }

    /// The name of the type under any domains.
    pub fn base_type(&self) -> Sql {
        types::describe_type((types::base_type(self.of.0), -1, pg_sys::InvalidOid)).name
    }

    /// Whether the column's type and this one are the same under any domains, so that their values are stored alike.
    pub fn has_base_type(&self, of: Oid) -> bool {
        self.of.0 == of || types::base_type(self.of.0) == types::base_type(of)
    }

    pub fn has_base_type_of(&self, other: &Column) -> bool {
        self.has_base_type(other.of.0)
    }

    /// Whether a row of the first columns is a row of the second too.
    pub fn have_same_base_types(first: &[Column], second: &[Column]) -> bool {
        first.len() == second.len() && first.iter().zip(second).all(|(one, other)| one.has_base_type_of(other))
    }
}

impl Relation {
    pub fn columns(self) -> Vec<Column> {
        // SAFETY: an open relation has a descriptor.
        self.with(|relation| unsafe { columns_of(relation.rd_att) })
    }

    /// A copy of the relation's layout, dropped columns included.
    pub fn layout(self) -> OwnedLayout {
        // SAFETY: an open relation has a descriptor.
        self.with(|relation| unsafe { Layout::from_raw(&relation.rd_att) }.copy())
    }

    /// The columns that a trigger sees.
    pub fn stored_columns(self) -> Vec<Column> {
        self.columns().into_iter().filter(|column| !column.is_virtual).collect()
    }

    pub fn column_name(self, number: i16) -> Option<String> {
        self.columns().into_iter().find(|column| column.number == number).map(|column| column.name)
    }

    /// The number of columns with those that were dropped, which count towards [`MOST_ATTRIBUTES`].
    pub fn attribute_count(self) -> usize {
        self.class(|class| class.relnatts as usize).unwrap_or(0)
    }
}

/// The columns that have not been dropped.
///
/// # Safety
/// The descriptor is valid.
pub unsafe fn columns_of(descriptor: pg_sys::TupleDesc) -> Vec<Column> {
    let mut columns = Vec::new();
    // SAFETY: promised by the caller. An attribute's name is a C string.
    unsafe {
        for index in 0..(*descriptor).natts as usize {
            let attribute = compat::attribute(descriptor, index);
            if attribute.attisdropped {
                continue;
            }
            columns.push(Column {
                name: text::owned(attribute.attname.data.as_ptr()).unwrap_or_default(),
                is_virtual: attribute.attgenerated as u8 == b'v',
                number: attribute.attnum,
                of: (attribute.atttypid, attribute.atttypmod, attribute.attcollation),
            });
        }
    }
    columns
}

/// The layout of rows that have just these columns, in this order.
pub fn layout_of(columns: &[Column]) -> OwnedLayout {
    let attributes: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.of)).collect();
    OwnedLayout::new(&attributes)
}
