//! Statements of any kind that a user wrote: checking them, and running them as that user.

use crate::error::Result;
use crate::pg::backend::{identity, spi};
use crate::pg::ffi::{list, text};
use crate::sql::Sql;
use pgrx::pg_sys::{self, Node, NodeTag};
use std::ffi::CStr;

/// Names the first command that needs a transaction of its own, or a client.
pub fn first_misfit(sql: &str) -> Option<String> {
    // SAFETY: the parser gives a list of `RawStmt`s, and the name of a tag is a C string.
    unsafe {
        let statements = pg_sys::raw_parser(text::palloc(sql), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
        list::items::<pg_sys::RawStmt>(statements).into_iter().find_map(|it| {
            let form = needs_own_transaction(it.stmt)?;
            Some(text::owned(pg_sys::GetCommandTagName(pg_sys::CreateCommandTag(it.stmt)))? + form)
        })
    }
}

/// What to add to the command's name, if it is one of those.
///
/// # Safety
/// `node` is a raw statement.
unsafe fn needs_own_transaction(node: *const Node) -> Option<&'static str> {
    use pg_sys::ReindexObjectType::{REINDEX_OBJECT_INDEX, REINDEX_OBJECT_TABLE};
    const CONCURRENTLY: &str = " CONCURRENTLY";
    // SAFETY: each node is cast by its tag, and each list holds what its statement says.
    unsafe {
        let has = |options, name: &CStr| {
            list::items::<pg_sys::DefElem>(options).iter().any(|it| CStr::from_ptr(it.defname) == name)
        };
        match (*node).type_ {
            NodeTag::T_TransactionStmt
            | NodeTag::T_CreatedbStmt
            | NodeTag::T_DropdbStmt
            | NodeTag::T_CreateTableSpaceStmt
            | NodeTag::T_DropTableSpaceStmt
            | NodeTag::T_AlterSystemStmt => Some(""),
            NodeTag::T_VacuumStmt => (*node.cast::<pg_sys::VacuumStmt>()).is_vacuumcmd.then_some(""),
            NodeTag::T_IndexStmt => (*node.cast::<pg_sys::IndexStmt>()).concurrent.then_some(CONCURRENTLY),
            NodeTag::T_DropStmt => (*node.cast::<pg_sys::DropStmt>()).concurrent.then_some(CONCURRENTLY),
            NodeTag::T_ClusterStmt => {
                (*node.cast::<pg_sys::ClusterStmt>()).relation.is_null().then_some(" without a table")
            }
            NodeTag::T_DiscardStmt => {
                ((*node.cast::<pg_sys::DiscardStmt>()).target == pg_sys::DiscardMode::DISCARD_ALL).then_some("")
            }
            NodeTag::T_ReindexStmt => match *node.cast::<pg_sys::ReindexStmt>() {
                pg_sys::ReindexStmt { kind: REINDEX_OBJECT_INDEX | REINDEX_OBJECT_TABLE, params, .. } => {
                    has(params, c"concurrently").then_some(CONCURRENTLY)
                }
                _ => Some(" of a schema or a database"),
            },
            NodeTag::T_AlterDatabaseStmt => {
                has((*node.cast::<pg_sys::AlterDatabaseStmt>()).options, c"tablespace").then_some(" SET TABLESPACE")
            }
            NodeTag::T_AlterTableStmt => list::items((*node.cast::<pg_sys::AlterTableStmt>()).cmds)
                .into_iter()
                .filter_map(|it: &pg_sys::AlterTableCmd| list::cast(it.def, NodeTag::T_PartitionCmd))
                .any(|it: &pg_sys::PartitionCmd| it.concurrent)
                .then_some(" DETACH CONCURRENTLY"),
            NodeTag::T_CopyStmt => {
                (*node.cast::<pg_sys::CopyStmt>()).filename.is_null().then_some(" with STDIN or STDOUT")
            }
            NodeTag::T_VariableSetStmt => text::owned((*node.cast::<pg_sys::VariableSetStmt>()).name)
                .is_some_and(|name| name.starts_with("TRANSACTION"))
                .then_some(" TRANSACTION"),
            _ => None,
        }
    }
}

/// Runs a statement under a new snapshot. Its rows are counted, and not kept.
pub fn run(statement: &Sql) -> Result<u64> {
    // SAFETY: the text is a C string, and the receiver is PostgreSQL's own.
    spi::connected(|| unsafe {
        let options = pg_sys::SPIExecuteOptions { dest: pg_sys::None_Receiver, ..Default::default() };
        spi::checked(pg_sys::SPI_execute_extended(text::palloc(statement.as_str()), &options))?;
        Ok(pg_sys::SPI_processed)
    })
}

/// Runs `work` with these settings, as the current user, which it cannot change.
pub fn run_as_self<T>(settings: &[String], work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: the security context is restored below.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(user, context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        let result = identity::with_settings(settings, work);
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// The schemas in which to look for a name, in order, and the name without its schema.
pub fn search_for(name: &str) -> (Vec<String>, String) {
    // SAFETY: a malformed name is an error, and the others give a valid `RangeVar`. The path lists schemas.
    unsafe {
        let parsed = *pg_sys::makeRangeVarFromNameList(crate::pg::ffi::compat::parse_name(text::palloc(name)));
        let path = list::oids(pg_sys::fetch_search_path(false)).into_iter().map(|it| pg_sys::get_namespace_name(it));
        let schemas = if parsed.schemaname.is_null() { path.collect() } else { vec![parsed.schemaname] };
        (
            schemas.into_iter().filter_map(|it| text::owned(it)).collect(),
            text::owned(parsed.relname).unwrap_or_default(),
        )
    }
}
