//! A column of a relation or of a set of rows.

use super::types;
use crate::pg::ffi::{compat, text};
use crate::sql::{Sql, Type};
use pgrx::pg_sys::{self, Oid};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub is_virtual: bool,
    pub number: i16,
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

    pub fn has_builtin_type(&self) -> bool {
        self.of.0.to_u32() < pg_sys::FirstNormalObjectId
    }

    pub fn declared_type(&self) -> Type {
        types::describe_type(self.of)
    }

    /// The type under any domains.
    pub fn base_type(&self) -> Sql {
        // SAFETY: the type is that of an existing column.
        types::describe_type((unsafe { pg_sys::getBaseType(self.of.0) }, -1, pg_sys::InvalidOid)).name
    }

    pub fn has_base_type_of(&self, other: &Column) -> bool {
        // SAFETY: the types are those of existing columns.
        unsafe { pg_sys::getBaseType(self.of.0) == pg_sys::getBaseType(other.of.0) }
    }
}

/// # Safety
/// The descriptor is valid.
pub unsafe fn columns_of(descriptor: pg_sys::TupleDesc) -> Vec<Column> {
    // SAFETY: promised by the caller.
    unsafe {
        let live =
            (0..(*descriptor).natts as usize).map(|n| compat::attribute(descriptor, n)).filter(|it| !it.attisdropped);
        live.map(|it| Column {
            name: text::owned(it.attname.data.as_ptr()).unwrap_or_default(),
            is_virtual: it.attgenerated as u8 == b'v',
            number: it.attnum,
            of: (it.atttypid, it.atttypmod, it.attcollation),
        })
        .collect()
    }
}
