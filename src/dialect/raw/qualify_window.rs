//! The window that carries the condition of a `QUALIFY` through the grammar and the analyzer, as its one partition key.
//!
//! PostgreSQL refuses a window function in the definition of a window. So before the analysis, the key is swapped for a
//! stand-in: a column reference without a name. When the analyzer meets the stand-in, the `Resolver` analyzes the real
//! condition as if it stood in the select list. Afterwards the window is taken out again.

use super::raw_tree::find_nodes;
use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseExprKind, ParseState};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::ptr::null_mut;

pub const QUALIFY_WINDOW: &str = "freshet: QUALIFY";

/// One `QUALIFY`. The analyzer writes into what it reads, so it gets only copies of these trees.
pub struct QualifyClause {
    /// The location of the stand-in.
    pub stand_in: c_int,
    condition: *mut Node,
    /// The locations of the column references in the condition.
    pub references: BTreeSet<c_int>,
    /// The raw select list, whose aliases the condition may use.
    pub select_list: *mut pg_sys::List,
    /// The analyzer's state for the clause's `SELECT`, once the analyzer has come to the stand-in.
    pub state: Cell<*mut ParseState>,
}

/// Swaps the condition of each `QUALIFY` for a stand-in.
///
/// # Safety
/// `selects` are raw trees.
pub unsafe fn insert_stand_ins(selects: &[*mut pg_sys::SelectStmt]) -> Vec<QualifyClause> {
    let mut clauses = Vec::new();
    // SAFETY: each list of a raw tree holds the nodes that it is read as.
    unsafe {
        for &select in selects.iter().rev() {
            for window in list::pointers::<pg_sys::WindowDef>((*select).windowClause) {
                let window = &mut *window;
                if text::owned(window.name).as_deref() != Some(QUALIFY_WINDOW) {
                    continue;
                }
                let [condition] = list::pointers::<Node>(window.partitionClause)[..] else { continue };
                let stand_in = list::zeroed::<ColumnRef>();
                (*stand_in).type_ = NodeTag::T_ColumnRef;
                (*stand_in).location = window.location;
                window.partitionClause = list::of([stand_in]);

                let references = find_nodes::<ColumnRef>(condition, NodeTag::T_ColumnRef);
                clauses.push(QualifyClause {
                    stand_in: window.location,
                    condition,
                    references: references.into_iter().map(|reference| (*reference).location).collect(),
                    select_list: (*select).targetList,
                    state: Cell::new(null_mut()),
                });
            }
        }
    }
    clauses
}

impl QualifyClause {
    /// Must come after all stand-ins are in place, and before the analysis.
    ///
    /// # Safety
    /// The clause's trees are still valid.
    pub unsafe fn copy_select_list(&mut self) {
        // SAFETY: promised by the caller.
        self.select_list = unsafe { list::copy(self.select_list) };
    }

    /// The analyzed condition, as the value of the stand-in.
    ///
    /// # Safety
    /// `state` is the analyzer's state for the clause's `SELECT`.
    pub unsafe fn analyze(&self, state: *mut ParseState) -> *mut Node {
        self.state.set(state);
        // SAFETY: the state is valid, and the condition is a raw expression.
        unsafe {
            let kind = ParseExprKind::EXPR_KIND_SELECT_TARGET;
            let condition = pg_sys::transformExpr(state, list::copy(self.condition), kind);
            let condition = pg_sys::coerce_to_boolean(state, condition, c"QUALIFY".as_ptr());
            // No user can write an `AND` of one argument, so this gets an entry of its own in the target list.
            pg_sys::makeBoolExpr(pg_sys::BoolExprType::AND_EXPR, list::of([condition]), -1).cast()
        }
    }
}

/// Removes the window and its entry in the target list, and gives the condition. `None` if the query has no `QUALIFY`.
///
/// # Safety
/// The query is fresh from the analyzer.
pub unsafe fn take_condition(query: &mut pg_sys::Query) -> Option<*mut Node> {
    // SAFETY: each list holds the nodes that it is read as.
    unsafe {
        let windows = list::pointers::<pg_sys::WindowClause>(query.windowClause);
        let window =
            windows.into_iter().find(|&window| text::owned((*window).name).as_deref() == Some(QUALIFY_WINDOW))?;
        let key = *list::pointers((*window).partitionClause).first()?;
        let entry = pg_sys::get_sortgroupclause_tle(key, query.targetList);
        let wrapper = list::cast::<pg_sys::BoolExpr>((*entry).expr.cast(), NodeTag::T_BoolExpr)?;
        if wrapper.boolop != pg_sys::BoolExprType::AND_EXPR {
            return None;
        }
        let [condition] = list::pointers(wrapper.args)[..] else { return None };
        query.windowClause = pg_sys::list_delete_ptr(query.windowClause, window.cast());
        query.targetList = pg_sys::list_delete_ptr(query.targetList, entry.cast());
        Some(condition)
    }
}
