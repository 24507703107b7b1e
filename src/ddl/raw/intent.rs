//! What a command is about to do. For `ddl_command_start`.

use super::{Command, created, relation};
use crate::catalog::system_catalogs::DropTargets;
use crate::pg::backend::identity::Role;
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, AlterTableType as Alter, Node, NodeTag, ObjectType, RangeVar};

/// What a command does to something that exists before it runs.
#[derive(Clone)]
pub enum Intent {
    /// Adds, drops or retypes columns.
    Reshape(Relation),
    RenameColumn {
        table: Relation,
        from: String,
        to: String,
    },
    /// Gives a relation another name or schema.
    Move(Relation),
    ReplaceView(Relation),
    RenameSchema(String),
    /// Gives another name or schema to what is no relation, such as a function. The name is empty for all
    /// the members of an extension.
    Rename(String),
    /// Changes how the values of a type read. It comes with the old name of a label or a field.
    ChangeType {
        of: u32,
        renamed: Option<String>,
    },
    Drop(DropTargets),
}

impl Command<'_> {
    pub fn intent(&self) -> Option<Intent> {
        let changes_type = |of: pg_sys::Oid, renamed| Some(Intent::ChangeType { of: of.to_u32(), renamed });
        // SAFETY: each node is cast by its tag.
        unsafe {
            let changes_fields = |of: Relation, renamed| {
                of.is_users().then(|| changes_type(pg_sys::get_rel_type_id(of.oid()), renamed))?
            };
            if let Some(alter) = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                let reshapes =
                    |kind| matches!(kind, Alter::AT_AddColumn | Alter::AT_DropColumn) || compat::rewrites_column(kind);
                self.alterations().iter().find(|it| reshapes(it.subtype))?;
                let table = relation(alter.relation)?;
                match alter.objtype {
                    ObjectType::OBJECT_TYPE => changes_fields(table, None),
                    _ => Some(Intent::Reshape(table)),
                }
            } else if let Some(rename) = self.statement::<pg_sys::RenameStmt>(NodeTag::T_RenameStmt) {
                let (from, to) = (text::owned(rename.subname), text::owned(rename.newname)?);
                match rename.renameType {
                    ObjectType::OBJECT_COLUMN => {
                        Some(Intent::RenameColumn { table: relation(rename.relation)?, from: from?, to })
                    }
                    ObjectType::OBJECT_ATTRIBUTE => changes_fields(relation(rename.relation)?, from),
                    ObjectType::OBJECT_SCHEMA => from.map(Intent::RenameSchema),
                    _ if from.is_some() => None,
                    _ => moved(rename.relation, rename.object),
                }
            } else if let Some(it) = self.statement::<pg_sys::AlterObjectSchemaStmt>(NodeTag::T_AlterObjectSchemaStmt) {
                if it.objectType == ObjectType::OBJECT_EXTENSION {
                    return Some(Intent::Rename(String::new()));
                }
                moved(it.relation, it.object)
            } else if let Some(alter) = self.statement::<pg_sys::AlterEnumStmt>(NodeTag::T_AlterEnumStmt) {
                let (label, name) = (text::owned(alter.oldVal)?, pg_sys::makeTypeNameFromNameList(alter.typeName));
                changes_type(pg_sys::LookupTypeNameOid(std::ptr::null_mut(), name, true), Some(label))
            } else if let Some(view) = self.statement::<pg_sys::ViewStmt>(NodeTag::T_ViewStmt) {
                view.replace.then(|| created(view.view))?.map(Intent::ReplaceView)
            } else {
                self.drop_targets().map(Intent::Drop)
            }
        }
    }

    /// What `ALTER TYPE` does to a table that was created `OF` the type.
    pub fn intent_for_typed(&self, table: Relation) -> Option<Intent> {
        // SAFETY: the node is cast by its tag, and its names are C strings.
        unsafe {
            let Some(rename) = self.statement::<pg_sys::RenameStmt>(NodeTag::T_RenameStmt) else {
                return Some(Intent::Reshape(table));
            };
            Some(Intent::RenameColumn { table, from: text::owned(rename.subname)?, to: text::owned(rename.newname)? })
        }
    }

    fn drop_targets(&self) -> Option<DropTargets> {
        // SAFETY: each node is cast by its tag, and the kind of object tells what the list holds.
        unsafe {
            if let Some(drop) = self.statement::<pg_sys::DropOwnedStmt>(NodeTag::T_DropOwnedStmt) {
                let roles = list::pointers(drop.roles).into_iter().map(|it| Role(pg_sys::get_rolespec_oid(it, true)));
                return Some(DropTargets::OwnedBy(roles.collect()));
            }
            let drop = self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt)?;
            match drop.removeType {
                ObjectType::OBJECT_TABLE | ObjectType::OBJECT_VIEW => {
                    let names = list::pointers(drop.objects).into_iter().map(|it| pg_sys::makeRangeVarFromNameList(it));
                    Some(DropTargets::Tables(names.filter_map(|name| relation(name)).collect()))
                }
                ObjectType::OBJECT_TYPE | ObjectType::OBJECT_DOMAIN => {
                    let find = |name: *mut pg_sys::TypeName| {
                        pg_sys::LookupTypeNameOid(std::ptr::null_mut(), name, true).to_u32()
                    };
                    Some(DropTargets::Types(list::pointers(drop.objects).into_iter().map(find).collect()))
                }
                ObjectType::OBJECT_COLLATION => {
                    let find = |name| pg_sys::get_collation_oid(name, true).to_u32();
                    Some(DropTargets::Collations(list::pointers(drop.objects).into_iter().map(find).collect()))
                }
                kind @ (ObjectType::OBJECT_FUNCTION | ObjectType::OBJECT_ROUTINE) if !self.is_restricted_drop() => {
                    let find = |call| pg_sys::LookupFuncWithArgs(kind, call, true).to_u32();
                    Some(DropTargets::Functions(list::pointers(drop.objects).into_iter().map(find).collect()))
                }
                ObjectType::OBJECT_EXTENSION => Some(DropTargets::InExtensions(list::strings(drop.objects))),
                ObjectType::OBJECT_SCHEMA => Some(DropTargets::InSchemas(list::strings(drop.objects))),
                _ => None,
            }
        }
    }

    /// Adds `IF EXISTS` to a drop of one table or type, if its schema and name pass.
    pub fn allow_missing(&self, passes: impl Fn(&str, &str) -> bool) {
        // SAFETY: each node is cast by its tag, and a command that is running may change its own tree.
        unsafe {
            let Some(drop) = self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt) else { return };
            let [object] = list::pointers::<Node>(drop.objects)[..] else { return };
            let names = match drop.removeType {
                ObjectType::OBJECT_TABLE => object.cast(),
                ObjectType::OBJECT_TYPE => (*object.cast::<pg_sys::TypeName>()).names,
                _ => return,
            };
            if matches!(&list::strings(names)[..], [schema, name] if passes(schema, name)) {
                (*self.0.parsetree.cast::<pg_sys::DropStmt>()).missing_ok = true;
            }
        }
    }
}

unsafe fn moved(name: *const RangeVar, object: *mut Node) -> Option<Intent> {
    // SAFETY: callers pass parts of the parse tree, one of which is null.
    unsafe { relation(name).map(Intent::Move).or_else(|| bare_name(object).map(Intent::Rename)) }
}

/// The name of an object that is no relation, without its schema.
unsafe fn bare_name(object: *mut Node) -> Option<String> {
    // SAFETY: callers pass null or a node, which is cast by its tag.
    unsafe {
        let names = match object.as_ref()?.type_ {
            NodeTag::T_ObjectWithArgs => (*object.cast::<pg_sys::ObjectWithArgs>()).objname,
            NodeTag::T_TypeName => (*object.cast::<pg_sys::TypeName>()).names,
            NodeTag::T_List => object.cast(),
            _ => return None,
        };
        list::strings(names).pop()
    }
}
