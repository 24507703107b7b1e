//! Whether a command gives a table columnar rows. For `ddl_command_start`.

use super::command::Command;
use super::lookup;
use crate::pg::backend::settings::setting;
use crate::pg::ffi::{list, text};
use crate::pg::relation::Relation;
use crate::pg::relation::columnar::COLUMNAR;
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag};

impl Command<'_> {
    /// The table that is about to become columnar, or to gain a columnar partition.
    pub fn table_going_columnar(&self) -> Option<Relation> {
        // SAFETY: each node is cast by its tag, and a partition lists its parent as the one table that it inherits from.
        unsafe {
            if let Some(alter) = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                let is_columnar = self.alterations().into_iter().any(|alteration| brings_columnar_rows(alteration));
                return if is_columnar { lookup::existing(alter.relation) } else { None };
            }
            let create = self.statement::<pg_sys::CreateStmt>(NodeTag::T_CreateStmt)?;
            if create.partbound.is_null() || !create.partspec.is_null() || !names_columnar(create.accessMethod) {
                return None;
            }
            lookup::existing(*list::pointers(create.inhRelations).first()?)
        }
    }
}

/// # Safety
/// The alteration is a part of a parse tree.
unsafe fn brings_columnar_rows(alteration: &pg_sys::AlterTableCmd) -> bool {
    // SAFETY: the name is null or a C string, and the kind of alteration tells the type of its definition.
    unsafe {
        match alteration.subtype {
            Alter::AT_SetAccessMethod => names_columnar(alteration.name),
            Alter::AT_AttachPartition => {
                let partition = lookup::existing((*alteration.def.cast::<pg_sys::PartitionCmd>()).name);
                partition.and_then(Relation::columnar_part).is_some()
            }
            _ => false,
        }
    }
}

/// # Safety
/// The name of the access method is a C string, or null for the default.
unsafe fn names_columnar(method: *const std::ffi::c_char) -> bool {
    // SAFETY: the caller promises that.
    unsafe { text::owned(method) }.or_else(|| setting("default_table_access_method")).as_deref() == Some(COLUMNAR)
}
