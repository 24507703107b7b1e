//! A call of a user's function in `LANGUAGE sql`: what the catalog says of the function, and its body as a query.
#![allow(unsafe_op_in_unsafe_fn)]

use super::statement::Statement;
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::backend::spi::Value;
use crate::pg::ffi::layout::Cell;
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::types::is_builtin;
use pgrx::pg_sys::{self, FuncExpr, Node, NodeTag, Oid};
use std::ptr::null_mut;

const FUNCTIONS: i32 = pg_sys::SysCacheIdentifier::PROCOID as i32;

#[derive(Clone)]
pub struct SqlCall {
    /// A copy of the call in which the arguments are in their declared order, defaults included.
    pub expression: FuncExpr,
    pub is_immutable: bool,
    pub is_strict: bool,
    pub is_security_definer: bool,
    /// Whether the body is a string, whose names are looked up each time, and not `RETURN` or `BEGIN ATOMIC`.
    pub has_text_body: bool,
    /// The value of the function's `SET search_path`.
    pub search_path: Option<String>,
    /// The names in the function's other `SET` clauses.
    pub other_settings: Vec<String>,
}

impl SqlCall {
    /// `None` unless the node calls such a function by its name. The function of an extension does not count.
    pub unsafe fn of(node: *mut Node) -> Option<Self> {
        let call = list::cast::<FuncExpr>(node, NodeTag::T_FuncExpr)?;
        if call.funcformat != pg_sys::CoercionForm::COERCE_EXPLICIT_CALL || !is_users(call.funcid) {
            return None;
        }
        with_catalog_row(call.funcid, |row| {
            let function = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
            if text::owned(pg_sys::get_language_name(function.prolang, false)).as_deref() != Some("sql") {
                return None;
            }
            let args = pg_sys::expand_function_arguments(list::copy(call.args), false, call.funcresulttype, row);
            let mut settings = settings_of(row);
            let search_path = settings.extract_if(.., |(name, _)| name == "search_path").next();
            Some(Self {
                expression: FuncExpr { args, ..*call },
                is_immutable: function.provolatile as u8 == pg_sys::PROVOLATILE_IMMUTABLE,
                is_strict: function.proisstrict,
                is_security_definer: function.prosecdef,
                has_text_body: column(row, pg_sys::Anum_pg_proc_prosqlbody).is_none(),
                search_path: search_path.map(|(_, value)| value),
                other_settings: settings.into_iter().map(|(name, _)| name).collect(),
            })
        })
    }

    pub fn function(&self) -> Oid {
        self.expression.funcid
    }

    pub fn as_node(&self) -> *mut Node {
        (&raw const self.expression).cast_mut().cast()
    }

    pub unsafe fn arguments(&self) -> Vec<*mut Node> {
        list::pointers(self.expression.args)
    }

    /// The body, with its views spelled out and a parameter for each mention of an argument. `None` unless it is one
    /// `SELECT` that neither changes nor locks rows.
    pub unsafe fn body(&self) -> Result<Option<Statement>> {
        // The temporary schema would otherwise come first, and differs from session to session.
        let settings: Vec<String> =
            self.search_path.iter().map(|path| format!("search_path={path}, pg_temp")).collect();
        let body = if self.has_text_body {
            identity::with_settings(&settings, || self.parse_text_body())
        } else {
            self.standard_body()
        };
        match body.and_then(|body| body.rewritten()) {
            Err(Error::InvalidQuery(_)) => Ok(None),
            body => body.map(Some),
        }
    }

    unsafe fn parse_text_body(&self) -> Result<Statement> {
        let (source, parameters) = with_catalog_row(self.function(), |row| {
            let source = String::read(column(row, pg_sys::Anum_pg_proc_prosrc)).unwrap_or_default();
            (source, compat::parameters_of_function(row, self.as_node(), self.expression.inputcollid))
        });
        Statement::parse_with(&source, |statement, source| {
            pg_sys::parse_analyze_withcb(statement, source, Some(compat::sql_fn_parser_setup), parameters, null_mut())
        })
    }

    /// `RETURN` is stored as a query, and `BEGIN ATOMIC` as a list that holds the list of its statements.
    unsafe fn standard_body(&self) -> Result<Statement> {
        let stored =
            with_catalog_row(self.function(), |row| String::read(column(row, pg_sys::Anum_pg_proc_prosqlbody)));
        let mut node: *mut Node = pg_sys::stringToNode(text::palloc(&stored.unwrap_or_default())).cast();
        while let Some(statements) = list::cast::<pg_sys::List>(node, NodeTag::T_List)
            && let [only] = list::pointers::<Node>(statements)[..]
        {
            node = only;
        }
        let query = list::cast::<pg_sys::Query>(node, NodeTag::T_Query);
        if !query.is_some_and(|query| query.commandType == pg_sys::CmdType::CMD_SELECT && !query.hasModifyingCTE) {
            return Err(Error::InvalidQuery("must be a SELECT".into()));
        }
        let query = node.cast::<pg_sys::Query>();
        (*query).isReturn = false;
        pg_sys::AcquireRewriteLocks(query, true, false);
        Ok(Statement::from_raw(query))
    }
}

/// Whether the function may look up names on the search path of its caller.
pub unsafe fn follows_search_path(function: Oid) -> bool {
    let sets_own = |row| settings_of(row).iter().any(|(name, _)| name == "search_path");
    is_users(function) && !with_catalog_row(function, sets_own)
}

unsafe fn is_users(function: Oid) -> bool {
    !is_builtin(function) && pg_sys::getExtensionOfObject(pg_sys::ProcedureRelationId, function) == pg_sys::InvalidOid
}

/// The name and the value in each of the function's `SET` clauses.
unsafe fn settings_of(row: pg_sys::HeapTuple) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    for assignment in Vec::<String>::read(column(row, pg_sys::Anum_pg_proc_proconfig)).unwrap_or_default() {
        if let Some((name, value)) = assignment.split_once('=') {
            settings.push((name.into(), value.into()));
        }
    }
    settings
}

/// Lends the function's row of `pg_proc` to `read`.
unsafe fn with_catalog_row<T>(function: Oid, read: impl FnOnce(pg_sys::HeapTuple) -> T) -> T {
    // This raises PostgreSQL's own error if the function has just been dropped.
    pg_sys::get_func_rettype(function);
    let row = pg_sys::SearchSysCache1(FUNCTIONS, function.into());
    assert!(!row.is_null(), "a function that was just found is missing");
    let result = read(row);
    pg_sys::ReleaseSysCache(row);
    result
}

unsafe fn column(row: pg_sys::HeapTuple, number: u32) -> Cell {
    let mut is_null = false;
    let value = pg_sys::SysCacheGetAttr(FUNCTIONS, row, number as i16, &mut is_null);
    if is_null { None } else { Some(value) }
}
