//! The tables of Citus's access method `columnar`. They can have no trigger after each row, so nothing captures them.

use super::class::{Relation, RelationKind};
use crate::pg::ffi::text;
use pgrx::pg_sys;

pub const COLUMNAR: &str = "columnar";

impl Relation {
    /// The table itself or one of its partitions, if that is columnar. Takes no lock.
    pub fn columnar_part(self) -> Option<Self> {
        self.tree().into_iter().find(|part| part.is_columnar())
    }

    fn is_columnar(self) -> bool {
        let Some(method) = self.class(|class| class.relam) else { return false };
        if method == pg_sys::HEAP_TABLE_AM_OID || self.kind() != RelationKind::Table {
            return false;
        }
        // SAFETY: the name is null or a C string.
        unsafe { text::owned(pg_sys::get_am_name(method)) }.as_deref() == Some(COLUMNAR)
    }
}
