//! What the command that fired an event trigger has done.

use super::relation::Relation;
use super::{compat, list, text};
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag, ObjectType};

pub struct Command<'a>(pub(super) &'a pg_sys::EventTriggerData);

pub enum Change {
    /// The name may now stand for other values, or for none.
    Column(String),
    /// Rows came or went without a trigger firing, in the way that the phrase says.
    Rows(&'static str),
    PartitionCreated,
    PartitionAttached,
    PartitionDetached(Relation),
    /// A trigger was enabled, disabled, renamed or replaced.
    Triggers,
}

unsafe fn relation(name: *const pg_sys::RangeVar) -> Option<Relation> {
    let (lock, flags) = (pg_sys::NoLock as i32, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: callers pass null, or a name from the parse tree, which the command has resolved and locked.
    (!name.is_null()).then(|| {
        Relation::from_oid(unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, flags, None, std::ptr::null_mut()) })
    })?
}

impl Command<'_> {
    /// The table that it altered or created, and how. For `ddl_command_end`.
    pub fn changes(&self) -> Option<(Relation, Vec<Change>)> {
        let tree = self.0.parsetree;
        // SAFETY: each node is cast by its tag.
        unsafe {
            let (table, changes) = if let Some(alter) =
                list::cast::<pg_sys::AlterTableStmt>(tree, NodeTag::T_AlterTableStmt)
            {
                (alter.relation, list::items(alter.cmds).into_iter().filter_map(|command| change(command)).collect())
            } else if let Some(rename) = list::cast::<pg_sys::RenameStmt>(tree, NodeTag::T_RenameStmt) {
                (
                    rename.relation,
                    vec![match rename.renameType {
                        ObjectType::OBJECT_COLUMN => Change::Column(text::owned(rename.subname)?),
                        ObjectType::OBJECT_TRIGGER => Change::Triggers,
                        _ => return None,
                    }],
                )
            } else if let Some(create) = list::cast::<pg_sys::CreateStmt>(tree, NodeTag::T_CreateStmt) {
                (create.partbound.as_ref().map(|_| create.relation)?, vec![Change::PartitionCreated])
            } else {
                let create =
                    list::cast::<pg_sys::CreateTrigStmt>(tree, NodeTag::T_CreateTrigStmt).filter(|it| it.replace)?;
                (create.relation, vec![Change::Triggers])
            };
            Some((relation(table)?, changes))
        }
    }

    /// Adds `IF EXISTS` to a drop of one table or type, if its schema and name pass. For `ddl_command_start`.
    pub fn allow_missing(&self, passes: impl Fn(&str, &str) -> bool) {
        // SAFETY: each node is cast by its tag, and a command that is running may change its own tree.
        unsafe {
            let Some(drop) = list::cast::<pg_sys::DropStmt>(self.0.parsetree, NodeTag::T_DropStmt) else { return };
            let [object] = list::pointers::<pg_sys::Node>(drop.objects)[..] else { return };
            let names = match drop.removeType {
                ObjectType::OBJECT_TABLE => object.cast(),
                ObjectType::OBJECT_TYPE => (*object.cast::<pg_sys::TypeName>()).names,
                _ => return,
            };
            let names: Vec<_> =
                list::items::<pg_sys::String>(names).iter().filter_map(|it| text::owned(it.sval)).collect();
            if matches!(&names[..], [schema, name] if passes(schema, name)) {
                (*self.0.parsetree.cast::<pg_sys::DropStmt>()).missing_ok = true;
            }
        }
    }

    /// The extensions that it is about to drop. For `ddl_command_start`.
    pub fn dropped_extensions(&self) -> Vec<String> {
        // SAFETY: the node is cast by its tag, and an extension is named by a string.
        unsafe {
            let drop = list::cast::<pg_sys::DropStmt>(self.0.parsetree, NodeTag::T_DropStmt);
            let names = drop
                .filter(|it| it.removeType == ObjectType::OBJECT_EXTENSION)
                .map(|it| list::items::<pg_sys::String>(it.objects));
            names.unwrap_or_default().into_iter().filter_map(|name| text::owned(name.sval)).collect()
        }
    }
}

unsafe fn change(command: &pg_sys::AlterTableCmd) -> Option<Change> {
    // SAFETY: callers pass a command from the parse tree.
    unsafe {
        Some(match command.subtype {
            kind if compat::replaces_column(kind) => Change::Column(text::owned(command.name)?),
            Alter::AT_SetUnLogged => Change::Rows("was unlogged"),
            Alter::AT_AttachPartition => Change::PartitionAttached,
            Alter::AT_DetachPartition | Alter::AT_DetachPartitionFinalize => Change::PartitionDetached(relation(
                list::cast::<pg_sys::PartitionCmd>(command.def, NodeTag::T_PartitionCmd)?.name,
            )?),
            Alter::AT_EnableTrig
            | Alter::AT_EnableReplicaTrig
            | Alter::AT_EnableTrigAll
            | Alter::AT_EnableTrigUser
            | Alter::AT_DisableTrig
            | Alter::AT_DisableTrigAll
            | Alter::AT_DisableTrigUser => Change::Triggers,
            _ => return None,
        })
    }
}
