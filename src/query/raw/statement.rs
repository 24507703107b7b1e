//! One `SELECT` statement, parsed and analyzed.

use super::clock::Inputs;
use super::dependents;
use super::reader::TreeReader;
use super::updated_at;
use super::usage::QueryUsage;
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::ffi::memory::ContextPtr;
use crate::pg::ffi::{error, list, print, text, tree};
use crate::pg::relation::{self, Column, Relation};
use crate::pg::transaction;
use crate::query::syntax::{IfSupported, Query, Unsupported};
use crate::sql::{Sql, Type};
use pgrx::pg_sys::{self, NodeTag};
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::{null, null_mut};

/// Under these, constants print in a form that reads back the same under any settings.
pub const PORTABLE: [&str; 4] =
    ["DateStyle=ISO", "IntervalStyle=postgres", "extra_float_digits=3", "standard_conforming_strings=on"];

/// A statement can be used until the memory context in which it was parsed is emptied. What the query reads is locked.
pub struct Statement(ContextPtr<pg_sys::Query>);

#[derive(Clone, Debug)]
pub struct OutputColumn {
    pub name: String,
    pub of: Type,
}

impl Statement {
    /// # Safety
    /// The query is a valid one in the current memory context.
    pub unsafe fn from_raw(query: *mut pg_sys::Query) -> Self {
        Self(ContextPtr::new(query))
    }

    pub fn as_ptr(&self) -> *mut pg_sys::Query {
        self.0.get()
    }

    pub fn parse(sql: &str) -> Result<Self> {
        // SAFETY: that function is PostgreSQL's analyzer, here for a statement without parameters.
        unsafe {
            Self::parse_with(sql, |statement, source| {
                pg_sys::parse_analyze_fixedparams(statement, source, null(), 0, null_mut())
            })
        }
    }

    /// # Safety
    /// `analyze` gives a valid query for a parsed statement and its text.
    pub(super) unsafe fn parse_with(
        sql: &str,
        analyze: impl Fn(*mut pg_sys::RawStmt, *const c_char) -> *mut pg_sys::Query,
    ) -> Result<Self> {
        let refuse = |why: &str| Err(Error::InvalidQuery(why.into()));
        let source = match sql.strip_prefix('\u{feff}') {
            // A space in place of the byte order mark keeps the positions of errors as they are.
            Some(rest) => text::palloc(&format!(" {rest}")),
            None => text::palloc(sql),
        };
        // SAFETY: the parser gives a list of `RawStmt`s, and the analyzer a `Query` for each.
        unsafe {
            let parsed =
                error::with_position(sql, || pg_sys::raw_parser(source, pg_sys::RawParseMode::RAW_PARSE_DEFAULT))?;
            let statement = match list::pointers::<pg_sys::RawStmt>(parsed)[..] {
                [] => return refuse("is empty"),
                [statement] if (*(*statement).stmt).type_ == NodeTag::T_SelectStmt => statement,
                [_] => return refuse("must be a SELECT"),
                _ => return refuse("must be a single statement"),
            };
            let query = error::with_position(sql, || analyze(statement, source))?;
            if (*query).hasModifyingCTE {
                return refuse("cannot change data in WITH");
            }
            if (*query).commandType != pg_sys::CmdType::CMD_SELECT {
                return refuse("cannot use SELECT INTO");
            }
            Ok(Self::from_raw(query))
        }
    }

    /// The query with views replaced by their queries, and row security applied.
    pub fn rewritten(&self) -> Result<Self> {
        // SAFETY: the rewriter changes its input, so it gets a copy. It gives one query for a `SELECT`.
        let rewritten = unsafe { list::pointers(pg_sys::QueryRewrite(self.copy().as_ptr())) };
        let statement =
            Self(ContextPtr::new(*rewritten.first().ok_or_else(|| Error::internal("a rule removed the query"))?));
        if statement.usage().locks_rows {
            return Err(Error::InvalidQuery("cannot lock rows with FOR UPDATE or FOR SHARE".into()));
        }
        Ok(statement)
    }

    /// The query as SQL, with every name qualified.
    pub fn deparse(&self) -> Sql {
        // SAFETY: the copy is a valid query.
        with_qualified_names(|| unsafe { print::print_mended(self.copy().as_ptr()) })
    }

    /// As [`Self::deparse`], for a query that may have parameters. The text need not read back the same.
    pub(super) fn printed_roughly(&self) -> String {
        // SAFETY: the copy is a valid query, and the result is a C string.
        with_qualified_names(|| unsafe { text::owned(pg_sys::pg_get_querydef(self.copy().as_ptr(), false)) })
            .unwrap_or_default()
    }

    /// The query with a NULL for each output that holds when its row last changed, and those outputs by their positions.
    /// The query must have been [`Self::rewritten`], so that its views can be looked into.
    pub fn without_updated_at_columns(&self) -> (Self, BTreeMap<usize, Sql>) {
        let copy = self.copy();
        // SAFETY: the copy is a valid query.
        let columns = identity::with_settings(&PORTABLE, || unsafe { updated_at::remove(&*copy.as_ptr()) });
        (copy, columns)
    }

    /// The query in which each table that `name` has a name for is read by that name. The caller must define those
    /// names in a `WITH`.
    pub fn with_tables_named(&self, name: impl Fn(Relation) -> Option<String>) -> Self {
        let copy = self.copy();
        // SAFETY: the copy is a valid query, and stays fit to be printed.
        unsafe { dependents::add_to_groups(copy.as_ptr()) };
        // SAFETY: the same holds here.
        for entry in unsafe { tree::entries(copy.as_ptr()) } {
            if entry.rtekind == pg_sys::RTEKind::RTE_SUBQUERY && entry.alias.is_null() {
                // The subquery that stands for a view has no alias, and must be printed with one.
                entry.alias = entry.eref;
            } else if let Some(name) = name(Relation::new(entry.relid.to_u32())) {
                entry.rtekind = pg_sys::RTEKind::RTE_CTE;
                entry.ctename = text::palloc(&name);
                entry.alias = entry.eref;
            }
        }
        copy
    }

    pub(super) fn copy(&self) -> Self {
        // SAFETY: the query is valid.
        unsafe { Self::from_raw(list::copy(self.as_ptr())) }
    }

    pub fn usage(&self) -> QueryUsage {
        // SAFETY: the query is valid.
        unsafe { QueryUsage::of(self.as_ptr()) }
    }

    /// The columns that a table of the query's rows would have.
    pub fn columns(&self) -> Vec<Column> {
        // SAFETY: a target list holds `TargetEntry`s, from which PostgreSQL makes a valid descriptor.
        unsafe { relation::columns_of(pg_sys::ExecCleanTypeFromTL((*self.as_ptr()).targetList)) }
    }

    pub fn outputs(&self) -> Vec<OutputColumn> {
        self.columns()
            .into_iter()
            .map(|column| OutputColumn { of: column.declared_type(), name: column.name })
            .collect()
    }

    /// The query as plain data, unless it has a construct that plans do not.
    pub fn syntax(&self) -> Result<IfSupported<Query>> {
        // SAFETY: the query is valid, and outlives the reader.
        let read_tree = || unsafe {
            let reads_clock = Inputs::of(self.as_ptr().cast()).clock;
            TreeReader { reads_clock, ..TreeReader::default() }.query(&*self.as_ptr())
        };
        let read = || Ok(identity::with_settings(&PORTABLE, read_tree));
        match transaction::in_subtransaction(read) {
            // PostgreSQL prints a few expressions only within a whole query, such as a field of a `record`.
            Err(error) if error.is_about_names() || matches!(error.sqlstate(), "XX000" | "54001") => {
                Ok(Err(Unsupported(format!("it cannot be taken apart ({error})"))))
            }
            other => other,
        }
    }
}

fn with_qualified_names<T>(print: impl FnOnce() -> T) -> T {
    let settings = [&PORTABLE[..], &["search_path=pg_catalog", "quote_all_identifiers=off"]].concat();
    identity::with_settings(&settings, print)
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::Statement;
    use pgrx::prelude::*;

    #[pg_test]
    fn a_stored_query_still_sorts_by_the_column_and_not_by_its_namesake() {
        Spi::run("CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 9), (2, 8)").unwrap();
        let stored = Statement::parse("SELECT b AS a FROM t ORDER BY t.a LIMIT 1").unwrap().deparse();
        assert_eq!(Spi::get_one(stored.as_str()), Ok(Some(9)));
    }
}
