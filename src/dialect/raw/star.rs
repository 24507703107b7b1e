//! Resolves a star with exclusions, such as `t.* EXCEPT (b)`.
//!
//! The analyzer's hook can give only one expression for a star. So the star becomes the whole row of an invisible table
//! that has just the remaining columns, and PostgreSQL expands that row as it expands any other.

use crate::error::{Error, Result};
use crate::pg::ffi::{compat, list, text};
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseExprKind, ParseState, TargetEntry};
use std::ffi::{CStr, c_int};

/// The columns to leave out of the `t.*` at an offset. A bare star is written `"*".*`, because the analyzer calls no
/// hook for a star without a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Exclusion {
    pub at: usize,
    pub names: Vec<String>,
}

/// # Safety
/// `state` is the analyzer's, and `star` is a reference that consists of names and a star.
pub unsafe fn resolve(state: *mut ParseState, star: *mut ColumnRef, excluded: &[String]) -> Result<*mut Node> {
    // SAFETY: promised by the caller, and such a star expands to `Var`s of one query level.
    unsafe {
        // Only a star that is about to be expanded is met outside any expression.
        if (*state).p_expr_kind != ParseExprKind::EXPR_KIND_NONE {
            return Err(Error::Syntax("* EXCEPT (...) cannot be part of an expression".into()));
        }
        let mut columns = all_columns(state, star);
        let is_named = |column: &TargetEntry, name: &String| text::owned(column.resname).as_ref() == Some(name);
        for name in excluded {
            if !columns.iter().any(|column| is_named(column, name)) {
                return Err(Error::UnknownExclusion(text::readable_name(name).to_string()));
            }
        }
        let levels_up = columns.first().map_or(0, |column| (*column.expr.cast::<pg_sys::Var>()).varlevelsup);
        columns.retain(|column| !excluded.iter().any(|name| is_named(column, name)));

        let mut level = state;
        for _ in 0..levels_up {
            level = (*level).parentParseState;
        }
        let table = add_invisible_table(level, &columns);
        Ok(pg_sys::makeVar(table, 0, pg_sys::RECORDOID, -1, pg_sys::InvalidOid, levels_up).cast())
    }
}

/// All the columns of a star, as PostgreSQL finds them without the hook.
unsafe fn all_columns<'a>(state: *mut ParseState, star: *mut ColumnRef) -> Vec<&'a TargetEntry> {
    // SAFETY: a star's first field is a name, and the state is put back as it was.
    unsafe {
        let star = list::copy(star);
        let first_field = list::items::<pg_sys::String>((*star).fields)[0];
        if CStr::from_ptr(first_field.sval) == c"*" {
            (*star).fields = pg_sys::list_delete_first((*star).fields);
        }
        let target = list::zeroed::<pg_sys::ResTarget>();
        (*target).type_ = NodeTag::T_ResTarget;
        (*target).val = star.cast();

        let hook = (*state).p_pre_columnref_hook.take();
        let next_number = (*state).p_next_resno;
        let columns = compat::analyze_targets(state, list::of([target]), ParseExprKind::EXPR_KIND_SELECT_TARGET);
        (*state).p_pre_columnref_hook = hook;
        (*state).p_next_resno = next_number;
        list::items(columns)
    }
}

/// Gives the index of the new table. It counts down from the highest, so that no real table has it.
unsafe fn add_invisible_table(level: *mut ParseState, columns: &[&TargetEntry]) -> c_int {
    // SAFETY: the state is valid, each column is a `Var`, and the array has room for all of them.
    unsafe {
        let table = list::zeroed::<pg_sys::ParseNamespaceItem>();
        let names = list::of(columns.iter().map(|column| pg_sys::makeString(column.resname)));
        (*table).p_names = pg_sys::makeAlias(c"*".as_ptr(), names);
        (*table).p_rte = list::zeroed();
        (*(*table).p_rte).rtekind = pg_sys::RTEKind::RTE_RESULT;
        (*table).p_rtindex = c_int::MAX - list::cells((*level).p_namespace).len() as c_int;
        (*table).p_nscolumns = pg_sys::palloc0(columns.len() * size_of::<pg_sys::ParseNamespaceColumn>()).cast();
        for (index, column) in columns.iter().enumerate() {
            *(*table).p_nscolumns.add(index) = compat::namespace_column(&*column.expr.cast());
        }
        (*level).p_namespace = pg_sys::lappend((*level).p_namespace, table.cast());
        (*table).p_rtindex
    }
}
