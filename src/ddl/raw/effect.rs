//! What a command has done. For `ddl_command_end`.

use super::command::Command;
use super::lookup;
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag, ObjectType, RangeVar};

pub enum Effect {
    /// Unless the column is only cast, it may now hold any values.
    Retyped {
        column: String,
        is_cast: bool,
    },
    /// Rows may come or go without a trigger firing. The phrase says why.
    UnseenChanges(&'static str),
    Created,
    PartitionAttached(Relation),
    PartitionDetached(Relation),
    /// A trigger was enabled, disabled, renamed or replaced.
    Triggers,
    /// Row security was enabled or disabled.
    RowSecurity,
}

impl Command<'_> {
    /// The relation that the command has altered or created, and how.
    pub fn changes(&self) -> Option<(Relation, Vec<Effect>)> {
        // SAFETY: the node is cast by its tag, and each name and alteration is a part of the parse tree.
        unsafe {
            if let Some(name) = self.created_name() {
                return Some((lookup::created(name)?, vec![Effect::Created]));
            }
            if let Some(alter) = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                let effects = self.alterations().into_iter().filter_map(|alteration| effect_of(alteration)).collect();
                return Some((lookup::existing(alter.relation)?, effects));
            }
            Some((lookup::existing(self.table_of_changed_trigger()?)?, vec![Effect::Triggers]))
        }
    }

    /// The name of the table or the view that the command creates.
    fn created_name(&self) -> Option<*mut RangeVar> {
        let tree = self.0.parsetree;
        // SAFETY: each node is cast by its tag. The node for a foreign table starts with the one for a table.
        unsafe {
            match self.tag() {
                NodeTag::T_CreateStmt | NodeTag::T_CreateForeignTableStmt => {
                    Some((*tree.cast::<pg_sys::CreateStmt>()).relation)
                }
                NodeTag::T_CreateTableAsStmt => Some((*(*tree.cast::<pg_sys::CreateTableAsStmt>()).into).rel),
                NodeTag::T_ViewStmt => Some((*tree.cast::<pg_sys::ViewStmt>()).view),
                _ => None,
            }
        }
    }

    /// The name of the table on which the command renames or replaces a trigger.
    fn table_of_changed_trigger(&self) -> Option<*mut RangeVar> {
        // SAFETY: each node is cast by its tag.
        unsafe {
            if let Some(rename) = self.statement::<pg_sys::RenameStmt>(NodeTag::T_RenameStmt) {
                return (rename.renameType == ObjectType::OBJECT_TRIGGER).then_some(rename.relation);
            }
            let trigger = self.statement::<pg_sys::CreateTrigStmt>(NodeTag::T_CreateTrigStmt)?;
            trigger.replace.then_some(trigger.relation)
        }
    }
}

/// # Safety
/// The alteration is a part of a parse tree.
unsafe fn effect_of(alteration: &pg_sys::AlterTableCmd) -> Option<Effect> {
    // SAFETY: the alteration's name is null or a C string, and its definition is cast by its tag.
    unsafe {
        let partition =
            || lookup::existing(list::cast::<pg_sys::PartitionCmd>(alteration.def, NodeTag::T_PartitionCmd)?.name);
        Some(match alteration.subtype {
            kind if compat::rewrites_column(kind) => {
                let column = text::owned(alteration.name)?;
                let definition = list::cast(alteration.def, NodeTag::T_ColumnDef);
                Effect::Retyped { is_cast: definition.is_some_and(|definition| is_cast(definition, &column)), column }
            }
            Alter::AT_SetUnLogged => Effect::UnseenChanges("was unlogged"),
            Alter::AT_AttachPartition => Effect::PartitionAttached(partition()?),
            Alter::AT_DetachPartition | Alter::AT_DetachPartitionFinalize => Effect::PartitionDetached(partition()?),
            Alter::AT_EnableRowSecurity | Alter::AT_DisableRowSecurity => Effect::RowSecurity,
            Alter::AT_EnableTrig
            | Alter::AT_EnableReplicaTrig
            | Alter::AT_EnableTrigAll
            | Alter::AT_EnableTrigUser
            | Alter::AT_DisableTrig
            | Alter::AT_DisableTrigAll
            | Alter::AT_DisableTrigUser => Effect::Triggers,
            _ => return None,
        })
    }
}

/// Whether a change of type has no `USING`, or one that only casts the column to its new type.
///
/// # Safety
/// The definition is a part of a parse tree.
pub unsafe fn is_cast(definition: &pg_sys::ColumnDef, column: &str) -> bool {
    let using = definition.raw_default;
    if using.is_null() {
        return true;
    }
    // SAFETY: each node is cast by its tag.
    unsafe {
        let value = match list::cast::<pg_sys::TypeCast>(using, NodeTag::T_TypeCast) {
            Some(cast) if pg_sys::equal(cast.typeName.cast(), definition.typeName.cast()) => cast.arg,
            _ => using,
        };
        let reference = list::cast::<pg_sys::ColumnRef>(value, NodeTag::T_ColumnRef);
        reference.is_some_and(|reference| list::strings(reference.fields) == [column])
    }
}
