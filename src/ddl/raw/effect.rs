//! What a command has done. For `ddl_command_end`.

use super::{Command, created, relation};
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag, ObjectType};

pub enum Effect {
    /// Unless the column is only cast, it may now hold any values.
    Retyped {
        column: String,
        is_cast: bool,
    },
    /// Rows came or went without a trigger firing, in the way that the phrase says.
    Rows(&'static str),
    Created,
    PartitionAttached(Relation),
    PartitionDetached(Relation),
    /// A trigger was enabled, disabled, renamed or replaced.
    Triggers,
    /// Row security was enabled or disabled.
    RowSecurity,
}

impl Command<'_> {
    /// The relation that it altered or created, and how.
    pub fn changes(&self) -> Option<(Relation, Vec<Effect>)> {
        let tree = self.0.parsetree;
        // SAFETY: each node is cast by its tag. That of a foreign table starts with that of a table.
        unsafe {
            let new = |name| Some((created(name)?, vec![Effect::Created]));
            let table = match (*tree).type_ {
                NodeTag::T_CreateStmt | NodeTag::T_CreateForeignTableStmt => {
                    return new((*tree.cast::<pg_sys::CreateStmt>()).relation);
                }
                NodeTag::T_CreateTableAsStmt => return new((*(*tree.cast::<pg_sys::CreateTableAsStmt>()).into).rel),
                NodeTag::T_ViewStmt => return new((*tree.cast::<pg_sys::ViewStmt>()).view),
                NodeTag::T_AlterTableStmt => {
                    let changes = self.alterations().into_iter().filter_map(|it| change(it)).collect();
                    return Some((relation((*tree.cast::<pg_sys::AlterTableStmt>()).relation)?, changes));
                }
                NodeTag::T_RenameStmt => {
                    let rename = &*tree.cast::<pg_sys::RenameStmt>();
                    (rename.renameType == ObjectType::OBJECT_TRIGGER).then_some(rename.relation)?
                }
                _ => {
                    self.statement::<pg_sys::CreateTrigStmt>(NodeTag::T_CreateTrigStmt)
                        .filter(|it| it.replace)?
                        .relation
                }
            };
            Some((relation(table)?, vec![Effect::Triggers]))
        }
    }

    pub fn alters_domain(&self) -> bool {
        // SAFETY: a command has a parse tree.
        unsafe { (*self.0.parsetree).type_ == NodeTag::T_AlterDomainStmt }
    }

    /// Whether it gives a name to something that is no relation.
    pub fn names_object(&self) -> bool {
        use NodeTag::*;
        // SAFETY: a command has a parse tree.
        let tag = unsafe { (*self.0.parsetree).type_ };
        let is_type = matches!(tag, T_CreateEnumStmt | T_CreateDomainStmt | T_CreateRangeStmt | T_AlterEnumStmt);
        is_type || matches!(tag, T_CreateFunctionStmt | T_DefineStmt | T_CompositeTypeStmt | T_CreateSchemaStmt)
    }
}

unsafe fn change(command: &pg_sys::AlterTableCmd) -> Option<Effect> {
    // SAFETY: callers pass a command from the parse tree, whose parts are cast by their tags.
    unsafe {
        let partition = || list::cast::<pg_sys::PartitionCmd>(command.def, NodeTag::T_PartitionCmd);
        Some(match command.subtype {
            kind if compat::rewrites_column(kind) => {
                let column = text::owned(command.name)?;
                let definition = list::cast(command.def, NodeTag::T_ColumnDef);
                Effect::Retyped { is_cast: definition.is_some_and(|it| is_cast(it, &column)), column }
            }
            Alter::AT_SetUnLogged => Effect::Rows("was unlogged"),
            Alter::AT_AttachPartition => Effect::PartitionAttached(relation(partition()?.name)?),
            Alter::AT_DetachPartition | Alter::AT_DetachPartitionFinalize => {
                Effect::PartitionDetached(relation(partition()?.name)?)
            }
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

/// Whether there is no `USING`, or one that only casts the column to its new type.
pub unsafe fn is_cast(definition: &pg_sys::ColumnDef, column: &str) -> bool {
    // SAFETY: callers pass a part of the parse tree, whose nodes are cast by their tags.
    unsafe {
        let cast = list::cast::<pg_sys::TypeCast>(definition.raw_default, NodeTag::T_TypeCast);
        let value = cast
            .filter(|it| pg_sys::equal(it.typeName.cast(), definition.typeName.cast()))
            .map_or(definition.raw_default, |it| it.arg);
        value.is_null()
            || list::cast::<pg_sys::ColumnRef>(value, NodeTag::T_ColumnRef)
                .is_some_and(|it| list::strings(it.fields) == [column])
    }
}
