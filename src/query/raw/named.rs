//! The users' functions, types and text search objects that a query names.

use super::function;
use super::statement::Statement;
use crate::pg::ffi::{compat, list, text, tree};
use crate::pg::relation::types::is_builtin;
use crate::sql::QualifiedName;
use pgrx::pg_sys::{self, Node, NodeTag, Oid};
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Function(u32),
    Operator(u32),
    /// A type whose values are read. The names of its fields show in JSON, as do its casts to JSON.
    ReadType(u32),
    /// A type whose values may be made, so that its constraints, its labels and all its casts count too.
    MadeType(u32),
    SearchConfiguration(u32),
    SearchDictionary(u32),
}

impl Object {
    fn oid(self) -> Oid {
        let (Self::Function(oid)
        | Self::Operator(oid)
        | Self::ReadType(oid)
        | Self::MadeType(oid)
        | Self::SearchConfiguration(oid)
        | Self::SearchDictionary(oid)) = self;
        oid.into()
    }

    /// PostgreSQL keeps the constraints of domains with their functions inlined, even once those have been replaced.
    pub fn forget_domain_constraints() {
        // SAFETY: the callbacks only mark what they have cached as invalid.
        unsafe { pg_sys::CallSyscacheCallbacks(pg_sys::SysCacheIdentifier::CONSTROID as i32, 0) }
    }

    /// The name that a function or a type has now, unless it has been dropped.
    pub fn name(self) -> Option<QualifiedName> {
        // SAFETY: any OID may be asked about, and the row of `pg_type` is read before it is released.
        unsafe {
            let (schema, name) = match self {
                Self::Function(_) => {
                    let name = text::owned(pg_sys::get_func_name(self.oid()))?;
                    (pg_sys::get_func_namespace(self.oid()), name)
                }
                Self::ReadType(_) | Self::MadeType(_) => {
                    let cache = pg_sys::SysCacheIdentifier::TYPEOID as i32;
                    let row = pg_sys::SearchSysCache1(cache, self.oid().into()).as_mut()?;
                    let form = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_type>(row);
                    let found = (form.typnamespace, text::owned(form.typname.data.as_ptr()).unwrap_or_default());
                    pg_sys::ReleaseSysCache(row);
                    found
                }
                _ => return None,
            };
            Some(QualifiedName::new(&text::owned(pg_sys::get_namespace_name(schema))?, name))
        }
    }
}

impl Statement {
    /// A table whose whole row is read counts as a type.
    pub fn named_objects(&self) -> BTreeSet<Object> {
        let mut found = BTreeSet::new();
        // SAFETY: the query is valid, and each node is cast by its tag.
        unsafe {
            tree::walk(self.as_ptr().cast(), &mut |node| {
                found.extend(function::called_by(node).into_iter().map(|oid| Object::Function(oid.to_u32())));
                found.extend(type_or_constant(node));
                if let Some(level) = list::cast::<pg_sys::Query>(node, NodeTag::T_Query) {
                    found.extend(row_types(level));
                }
            });
        }
        found.retain(|object| !is_builtin(object.oid()));
        found
    }
}

/// The types of the tables whose whole rows the query reads.
unsafe fn row_types(query: &pg_sys::Query) -> Vec<Object> {
    let whole_row = -pg_sys::FirstLowInvalidHeapAttributeNumber;
    let mut types = Vec::new();
    // SAFETY: callers pass a valid query, and each of its permissions has a set of columns.
    unsafe {
        for (relation, selected, _) in compat::permissions(query) {
            if pg_sys::bms_is_member(whole_row, selected) {
                types.push(Object::ReadType(pg_sys::get_rel_type_id(relation).to_u32()));
            }
        }
    }
    types
}

/// The type of an expression, or the text search object that a constant names.
unsafe fn type_or_constant(node: *mut Node) -> Option<Object> {
    use NodeTag::*;
    // SAFETY: callers pass a valid node, and those with these tags are expressions.
    unsafe {
        if let Some(constant) = list::cast::<pg_sys::Const>(node, T_Const) {
            let value = constant.constvalue.value() as u32;
            match constant.consttype {
                pg_sys::REGCONFIGOID => return Some(Object::SearchConfiguration(value)),
                pg_sys::REGDICTIONARYOID => return Some(Object::SearchDictionary(value)),
                _ => {}
            }
        }
        match (*node).type_ {
            T_CoerceToDomain | T_CoerceViaIO => Some(Object::MadeType(pg_sys::exprType(node).to_u32())),
            T_Var | T_Const | T_FuncExpr | T_RowExpr | T_ArrayExpr | T_RelabelType | T_ConvertRowtypeExpr => {
                Some(Object::ReadType(pg_sys::exprType(node).to_u32()))
            }
            _ => None,
        }
    }
}

/// The schemas in which a name without one is found.
pub fn search_path() -> Vec<String> {
    // SAFETY: the path is a list of the OIDs of schemas.
    unsafe {
        let schemas = list::oids(pg_sys::fetch_search_path(false));
        let permanent = schemas.into_iter().filter(|&schema| !pg_sys::isAnyTempNamespace(schema));
        permanent.filter_map(|schema| text::owned(pg_sys::get_namespace_name(schema))).collect()
    }
}
