//! What a command is about to do. For `ddl_command_start`.

use super::command::Command;
use super::lookup;
use crate::catalog::system_catalogs::DropTargets;
use crate::pg::backend::identity::Role;
use crate::pg::ffi::{list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, Node, NodeTag, ObjectType, RangeVar};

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
    /// Changes how the values of a type read. `renamed` is the old name of a label or a field.
    ChangeType {
        of: u32,
        renamed: Option<String>,
    },
    Drop(DropTargets),
}

impl Command<'_> {
    pub fn intent(&self) -> Option<Intent> {
        // SAFETY: each node is cast by its tag, and is a part of the parse tree.
        unsafe {
            if let Some(alter) = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                let changes_columns = self.adds_or_drops_columns() || self.retypes_columns();
                if !changes_columns {
                    return None;
                }
                let relation = lookup::existing(alter.relation)?;
                match alter.objtype {
                    ObjectType::OBJECT_TYPE => change_of_fields(relation, None),
                    _ => Some(Intent::Reshape(relation)),
                }
            } else if let Some(rename) = self.statement::<pg_sys::RenameStmt>(NodeTag::T_RenameStmt) {
                intent_of_rename(rename)
            } else if let Some(alter) =
                self.statement::<pg_sys::AlterObjectSchemaStmt>(NodeTag::T_AlterObjectSchemaStmt)
            {
                match alter.objectType {
                    ObjectType::OBJECT_EXTENSION => Some(Intent::Rename(String::new())),
                    _ => intent_of_move(alter.relation, alter.object),
                }
            } else if let Some(alter) = self.statement::<pg_sys::AlterEnumStmt>(NodeTag::T_AlterEnumStmt) {
                let label = text::owned(alter.oldVal)?;
                let of = find_type(pg_sys::makeTypeNameFromNameList(alter.typeName));
                Some(Intent::ChangeType { of, renamed: Some(label) })
            } else if let Some(view) = self.statement::<pg_sys::ViewStmt>(NodeTag::T_ViewStmt) {
                if view.replace { lookup::created(view.view).map(Intent::ReplaceView) } else { None }
            } else {
                self.drop_targets().map(Intent::Drop)
            }
        }
    }

    /// The composite type to which `ALTER TYPE` gives another name or schema.
    pub fn moved_composite_type(&self) -> Option<Relation> {
        // SAFETY: each node is cast by its tag, and the name of a type is a list.
        unsafe {
            let (kind, name) = match self.statement::<pg_sys::RenameStmt>(NodeTag::T_RenameStmt) {
                Some(rename) => (rename.renameType, rename.object),
                None => {
                    let alter = self.statement::<pg_sys::AlterObjectSchemaStmt>(NodeTag::T_AlterObjectSchemaStmt)?;
                    (alter.objectType, alter.object)
                }
            };
            if kind != ObjectType::OBJECT_TYPE {
                return None;
            }
            lookup::existing(pg_sys::makeRangeVarFromNameList(name.cast()))
        }
    }

    /// The old and the new label, if the command renames a value of an enum.
    pub fn renamed_label(&self) -> Option<(String, String)> {
        // SAFETY: the tag is that of the statement's type, and each label is null or a C string.
        unsafe {
            let alter = self.statement::<pg_sys::AlterEnumStmt>(NodeTag::T_AlterEnumStmt)?;
            Some((text::owned(alter.oldVal)?, text::owned(alter.newVal)?))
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
                let roles =
                    list::pointers(drop.roles).into_iter().map(|role| Role(pg_sys::get_rolespec_oid(role, true)));
                return Some(DropTargets::OwnedBy(roles.collect()));
            }
            let drop = self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt)?;
            match drop.removeType {
                ObjectType::OBJECT_TABLE | ObjectType::OBJECT_VIEW => {
                    let names =
                        list::pointers(drop.objects).into_iter().map(|parts| pg_sys::makeRangeVarFromNameList(parts));
                    Some(DropTargets::Tables(names.filter_map(|name| lookup::existing(name)).collect()))
                }
                ObjectType::OBJECT_TYPE | ObjectType::OBJECT_DOMAIN => {
                    let find = |name| find_type(name);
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

    /// The names in `DROP SERVER`.
    pub fn dropped_servers(&self) -> Vec<String> {
        // SAFETY: the node is cast by its tag, and a drop of servers lists them as strings.
        unsafe {
            match self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt) {
                Some(drop) if drop.removeType == ObjectType::OBJECT_FOREIGN_SERVER => list::strings(drop.objects),
                _ => Vec::new(),
            }
        }
    }

    /// The server in `DROP USER MAPPING`.
    pub fn server_of_dropped_mapping(&self) -> Option<String> {
        // SAFETY: the node is cast by its tag, and the name is a C string.
        unsafe {
            text::owned(self.statement::<pg_sys::DropUserMappingStmt>(NodeTag::T_DropUserMappingStmt)?.servername)
        }
    }

    /// Adds `IF EXISTS` to a drop of one table or type, if its schema and name pass.
    pub fn allow_missing(&self, passes: impl Fn(&str, &str) -> bool) {
        // SAFETY: each node is cast by its tag, and a command that is running may change its own tree.
        unsafe {
            let Some(drop) = self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt) else { return };
            let [object] = list::pointers::<Node>(drop.objects)[..] else { return };
            let names = match drop.removeType {
                ObjectType::OBJECT_TABLE | ObjectType::OBJECT_FOREIGN_TABLE => object.cast(),
                ObjectType::OBJECT_TYPE => (*object.cast::<pg_sys::TypeName>()).names,
                _ => return,
            };
            if matches!(&list::strings(names)[..], [schema, name] if passes(schema, name)) {
                (*self.0.parsetree.cast::<pg_sys::DropStmt>()).missing_ok = true;
            }
        }
    }
}

/// The OID of a type, or 0 if there is none of that name.
///
/// # Safety
/// The name is a valid node.
unsafe fn find_type(name: *mut pg_sys::TypeName) -> u32 {
    // SAFETY: the caller promises the name.
    unsafe { pg_sys::LookupTypeNameOid(std::ptr::null_mut(), name, true) }.to_u32()
}

/// For a command on the fields of a composite type.
fn change_of_fields(composite: Relation, renamed: Option<String>) -> Option<Intent> {
    if !composite.is_users() {
        return None;
    }
    // SAFETY: any relation may be asked about.
    let of = unsafe { pg_sys::get_rel_type_id(composite.oid()) }.to_u32();
    Some(Intent::ChangeType { of, renamed })
}

/// # Safety
/// The statement is a parse tree.
unsafe fn intent_of_rename(rename: &pg_sys::RenameStmt) -> Option<Intent> {
    // SAFETY: its names are null or C strings, and its nodes are null or valid.
    unsafe {
        let from = text::owned(rename.subname);
        let to = text::owned(rename.newname)?;
        match rename.renameType {
            ObjectType::OBJECT_COLUMN => {
                Some(Intent::RenameColumn { table: lookup::existing(rename.relation)?, from: from?, to })
            }
            ObjectType::OBJECT_ATTRIBUTE => change_of_fields(lookup::existing(rename.relation)?, from),
            ObjectType::OBJECT_SCHEMA => from.map(Intent::RenameSchema),
            // A trigger, a constraint or the like, which no query names.
            _ if from.is_some() => None,
            _ => intent_of_move(rename.relation, rename.object),
        }
    }
}

/// For a command that gives a relation or another object a new name or schema.
///
/// # Safety
/// Each argument is null, or a part of a parse tree.
unsafe fn intent_of_move(relation: *const RangeVar, object: *mut Node) -> Option<Intent> {
    // SAFETY: the caller promises both.
    unsafe {
        match lookup::existing(relation) {
            Some(relation) => Some(Intent::Move(relation)),
            None => bare_name(object).map(Intent::Rename),
        }
    }
}

/// The name of an object that is no relation, without its schema.
///
/// # Safety
/// The object is null, or a part of a parse tree.
unsafe fn bare_name(object: *mut Node) -> Option<String> {
    // SAFETY: the node is cast by its tag.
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
