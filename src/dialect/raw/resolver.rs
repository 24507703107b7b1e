//! The analyzer's hook on column references. It resolves the three kinds that PostgreSQL cannot: a star with
//! exclusions, the stand-in for the condition of a `QUALIFY`, and an alias of the select list within such a condition.
//!
//! A reference is known by its location, which survives when the analyzer copies a tree.

use super::qualify_window::{self, QualifyClause};
use super::star;
use crate::error::{Error, Result};
use crate::pg::ffi::{error, list, text};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseState};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

pub struct Resolver {
    clauses: Vec<QualifyClause>,
    /// The excluded names, by the location of their star.
    exclusions: BTreeMap<c_int, Vec<String>>,
    refusal: OnceCell<(Error, c_int)>,
}

impl Resolver {
    /// Changes the statement, so that the analyzer accepts it.
    ///
    /// # Safety
    /// `statement` is the raw tree of a query.
    pub unsafe fn new(statement: *mut Node, exclusions: BTreeMap<c_int, Vec<String>>) -> Self {
        // SAFETY: promised by the caller.
        let clauses = unsafe { qualify_window::insert_stand_ins(statement) };
        Self { clauses, exclusions, refusal: OnceCell::new() }
    }

    /// # Safety
    /// `statement` holds the tree that was given to `new`.
    pub unsafe fn analyze(&self, statement: *mut pg_sys::RawStmt, source: &CStr) -> *mut pg_sys::Query {
        let resolver = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the resolver outlives the analysis.
        unsafe { pg_sys::parse_analyze_withcb(statement, source.as_ptr(), Some(install_hook), resolver, null_mut()) }
    }

    /// The error that the hook raised, as it was before pgrx passed it on, and the location of its reference.
    pub fn refusal(self) -> Option<(Error, c_int)> {
        self.refusal.into_inner()
    }

    /// Null leaves the reference to PostgreSQL.
    unsafe fn resolve(&self, state: *mut ParseState, reference: *mut ColumnRef) -> Result<*mut Node> {
        // SAFETY: the nodes are the analyzer's own, or raw trees.
        unsafe {
            let location = (*reference).location;
            if let Some(excluded) = self.exclusions.get(&location) {
                return star::resolve(state, reference, excluded);
            }
            if let Some(clause) = self.clauses.iter().find(|clause| clause.stand_in == location) {
                return Ok(clause.analyze(state));
            }
            if let [field] = list::pointers::<Node>((*reference).fields)[..]
                && let Some(name) = list::cast::<pg_sys::String>(field, NodeTag::T_String)
            {
                return self.resolve_alias(state, name.sval, location);
            }
            Ok(null_mut())
        }
    }

    /// Looks outward, level by level: first at the columns of `FROM`, then at the aliases that a `QUALIFY` there sees.
    unsafe fn resolve_alias(&self, state: *mut ParseState, name: *mut c_char, location: c_int) -> Result<*mut Node> {
        let around: Vec<_> = self.clauses.iter().filter(|clause| clause.references.contains(&location)).collect();
        if around.is_empty() {
            return Ok(null_mut());
        }
        // SAFETY: the states are those of the queries around the reference, and a select list holds `ResTarget`s.
        unsafe {
            let alias = text::owned(name).unwrap_or_default();
            let mut level = state;
            let mut levels_up = 0;
            while !level.is_null() && pg_sys::colNameToVar(level, name, true, location).is_null() {
                let targets: Vec<&pg_sys::ResTarget> = around
                    .iter()
                    .filter(|clause| clause.state.get() == level)
                    .flat_map(|clause| list::items::<pg_sys::ResTarget>(clause.select_list))
                    .filter(|target| text::owned(target.name).as_ref() == Some(&alias))
                    .collect();
                match targets[..] {
                    [] => {}
                    [target] => return aliased_value(level, target, levels_up).ok_or(Error::AliasInSubquery(alias)),
                    _ => return Err(Error::AmbiguousAlias(alias)),
                }
                level = (*level).parentParseState;
                levels_up += 1;
            }
            Ok(null_mut())
        }
    }
}

/// The expression behind an alias, for use in a subquery so many levels below it. `None` if it cannot be used there.
unsafe fn aliased_value(level: *mut ParseState, target: &pg_sys::ResTarget, levels_up: c_int) -> Option<*mut Node> {
    // SAFETY: callers pass a raw target, and the state of the query that has it.
    unsafe {
        let value = pg_sys::transformExpr(level, list::copy(target.val), (*level).p_expr_kind);
        // Printed within a subquery, these would be computed over that subquery's rows.
        if levels_up > 0
            && (pg_sys::contain_windowfuncs(value)
                || pg_sys::contain_aggs_of_level(value, 0)
                || pg_sys::contain_volatile_functions(value))
        {
            return None;
        }
        pg_sys::IncrementVarSublevelsUp(value, levels_up, 0);
        Some(value)
    }
}

unsafe extern "C-unwind" fn install_hook(state: *mut ParseState, resolver: *mut c_void) {
    // SAFETY: PostgreSQL passes a valid state.
    unsafe {
        (*state).p_pre_columnref_hook = Some(column_reference_hook);
        (*state).p_ref_hook_state = resolver;
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn column_reference_hook(state: *mut ParseState, reference: *mut ColumnRef) -> *mut Node {
    // SAFETY: the hook's state is the resolver, and PostgreSQL passes valid nodes.
    unsafe {
        let resolver = &*(*state).p_ref_hook_state.cast::<Resolver>();
        let location = (*reference).location;
        let resolved = error::catch(|| resolver.resolve(state, reference));
        if let Err(error) = &resolved {
            // Hooks nest, and the first error is that of the innermost one.
            resolver.refusal.get_or_init(|| (error.clone(), location));
        }
        error::or_raise(resolved)
    }
}
