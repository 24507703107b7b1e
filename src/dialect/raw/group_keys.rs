//! The keys of `GROUP BY ALL`: each entry of the select list that has a column, and no aggregate or window function.
//!
//! Only the analyzer knows which entries those are, and its hook gives one expression at a time. So the clause gets a
//! stand-in for each key that there could be. Those beyond the last key repeat it, which PostgreSQL ignores.
//!
//! Each function is `unsafe` because its nodes must be valid. Every node is cast by its tag, or by the list that it is in.
#![allow(unsafe_op_in_unsafe_fn)]

use super::budget::Budget;
use super::{raw_tree, stand_in};
use crate::error::Result;
use crate::pg::ffi::{compat, list, tree};
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseExprKind, ParseState, ResTarget, SelectStmt, TargetEntry};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_int;

pub const ALL_KEYS: &str = "freshet: ALL";

const NO_KEY_MODIFIER: i32 = 1;

/// Each clause by its location.
pub struct GroupKeys(HashMap<c_int, Clause>);

struct Clause {
    select_list: *mut pg_sys::List,
    /// Found when the analyzer comes to the first stand-in.
    keys: RefCell<Vec<*mut Node>>,
}

impl GroupKeys {
    /// `selects` has each query before those within it.
    pub unsafe fn replace(selects: &[*mut SelectStmt]) -> Self {
        let mut clauses = HashMap::new();
        for &select in selects {
            let select = &mut *select;
            let [marker] = list::pointers::<Node>(select.groupClause)[..] else { continue };
            if raw_tree::bare_name(marker).as_deref() != Some(ALL_KEYS) {
                continue;
            }
            let location = (*marker.cast::<ColumnRef>()).location;
            select.groupClause = list::of((0..most_keys(select.targetList)).map(|number| {
                let key = list::zeroed::<ColumnRef>();
                *key = stand_in::new(ALL_KEYS, number, "key", location);
                key
            }));
            clauses.insert(location, Clause { select_list: select.targetList, keys: RefCell::default() });
        }
        Self(clauses)
    }

    /// The analyzer writes into what it reads, so each clause gets a copy of its select list before the analysis.
    pub unsafe fn copy_expressions(&mut self) {
        for clause in self.0.values_mut() {
            clause.select_list = list::copy(clause.select_list);
        }
    }

    /// `None` if the reference is not the stand-in for a key.
    pub unsafe fn resolve(
        &self,
        state: *mut ParseState,
        reference: *mut ColumnRef,
        budget: &Budget,
    ) -> Option<Result<*mut Node>> {
        let number = stand_in::number(reference, ALL_KEYS)?;
        let clause = self.0.get(&(*reference).location)?;
        if number == 0 {
            match find_keys(state, clause.select_list, budget) {
                Ok(keys) => clause.keys.replace(keys),
                Err(error) => return Some(Err(error)),
            };
        }
        let keys = clause.keys.borrow();
        Some(Ok(match keys.get(number).or(keys.last()) {
            Some(&key) => list::copy(key),
            None => no_key(),
        }))
    }

    /// Takes out each clause that has found no key, so that aggregates give a row even without rows. A query that has
    /// only constants keeps a constant key.
    pub unsafe fn remove_empty(&self, statement: *mut pg_sys::Query) {
        if self.0.is_empty() {
            return;
        }
        tree::walk(statement.cast(), &mut |node| {
            if (*node).type_ != NodeTag::T_Query {
                return;
            }
            let query = &mut *node.cast::<pg_sys::Query>();
            let [key] = list::pointers::<pg_sys::SortGroupClause>(query.groupClause)[..] else { return };
            let entry = pg_sys::get_sortgroupclause_tle(key, query.targetList);
            if !is_no_key((*entry).expr.cast()) {
                return;
            }
            if query.hasAggs {
                query.groupClause = std::ptr::null_mut();
            } else {
                (*entry).expr = pg_sys::makeNullConst(pg_sys::CHAROID, -1, pg_sys::InvalidOid).cast();
            }
        });
    }
}

unsafe fn most_keys(select_list: *mut pg_sys::List) -> usize {
    let targets = list::items::<ResTarget>(select_list);
    let mut has_star = false;
    for target in &targets {
        let fields = match (*target.val).type_ {
            NodeTag::T_ColumnRef => (*target.val.cast::<ColumnRef>()).fields,
            NodeTag::T_A_Indirection => (*target.val.cast::<pg_sys::A_Indirection>()).indirection,
            _ => continue,
        };
        has_star |= list::items::<Node>(fields).last().is_some_and(|last| last.type_ == NodeTag::T_A_Star);
    }
    if has_star { pg_sys::MaxTupleAttributeNumber as usize } else { targets.len().max(1) }
}

unsafe fn find_keys(state: *mut ParseState, select_list: *mut pg_sys::List, budget: &Budget) -> Result<Vec<*mut Node>> {
    let next_number = (*state).p_next_resno;
    let kind = std::mem::replace(&mut (*state).p_expr_kind, ParseExprKind::EXPR_KIND_NONE);
    let entries = compat::analyze_targets(state, list::copy(select_list), ParseExprKind::EXPR_KIND_SELECT_TARGET);
    (*state).p_expr_kind = kind;
    (*state).p_next_resno = next_number;
    budget.spend(entries.cast())?;

    let mut keys = Vec::new();
    for entry in list::items::<TargetEntry>(entries) {
        let value = entry.expr.cast::<Node>();
        let is_of_group = pg_sys::contain_aggs_of_level(value, 0) || pg_sys::contain_windowfuncs(value);
        if !is_of_group && pg_sys::contain_vars_of_level(value, 0) {
            keys.push(value);
        }
    }
    Ok(keys)
}

/// The key of a clause that has none. No column has its type, since a `"char"` takes no modifier.
unsafe fn no_key() -> *mut Node {
    pg_sys::makeNullConst(pg_sys::CHAROID, NO_KEY_MODIFIER, pg_sys::InvalidOid).cast()
}

/// From PostgreSQL 18 on, the analyzer replaces a key by a reference to it, so only its type is left.
unsafe fn is_no_key(key: *mut Node) -> bool {
    pg_sys::exprType(key) == pg_sys::CHAROID && pg_sys::exprTypmod(key) == NO_KEY_MODIFIER
}
