//! Splits each analyzed query that has a carrier in two:
//!
//! ```sql
//! WITH ... SELECT DISTINCT columns
//! FROM (SELECT columns, inputs FROM ... WHERE ... GROUP BY ... HAVING ... WINDOW ...) qualified
//! WHERE condition ORDER BY ... LIMIT ...
//! ```
//!
//! The condition's inputs are its window calls, aggregates, columns and subqueries. Its operators and constants
//! stay outside, where the planner and the incremental engine both recognize `w <= 3`.

use super::QUALIFY_WINDOW;
use crate::pg::ffi::{list, text, tree};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag, Query, TargetEntry};
use std::ffi::c_void;
use std::mem::take;
use std::ptr::null_mut;

/// # Safety
/// `statement` was analyzed by a `Resolver`.
pub unsafe fn nest_all(statement: *mut Query) {
    let mut queries = Vec::<*mut Query>::new();
    // SAFETY: inner queries come first, so none is copied before it has been split.
    unsafe {
        tree::walk(statement.cast(), &mut |node| {
            queries.extend(((*node).type_ == NodeTag::T_Query).then_some(node.cast()))
        });
        for query in queries.into_iter().rev() {
            if let Some(condition) = take_condition(&mut *query) {
                nest(query, condition);
            }
        }
    }
}

/// Removes the carrier, and its entry in the target list.
unsafe fn take_condition(query: &mut Query) -> Option<*mut Node> {
    // SAFETY: each list holds the nodes that it is read as.
    unsafe {
        let windows = list::pointers::<pg_sys::WindowClause>(query.windowClause);
        let carrier =
            windows.into_iter().find(|&window| text::owned((*window).name).as_deref() == Some(QUALIFY_WINDOW))?;
        let entry =
            pg_sys::get_sortgroupclause_tle(*list::pointers((*carrier).partitionClause).first()?, query.targetList);
        let wrapper = list::cast::<pg_sys::BoolExpr>((*entry).expr.cast(), NodeTag::T_BoolExpr)?;
        let (pg_sys::BoolExprType::AND_EXPR, &[condition]) = (wrapper.boolop, &list::pointers(wrapper.args)[..]) else {
            return None;
        };
        query.windowClause = pg_sys::list_delete_ptr(query.windowClause, carrier.cast());
        query.targetList = pg_sys::list_delete_ptr(query.targetList, entry.cast());
        Some(condition)
    }
}

/// Leaves the outer query where `query` was, so that all that refers to it still holds.
unsafe fn nest(query: *mut Query, condition: *mut Node) {
    // SAFETY: the query is valid, and each list holds the nodes that it is read as.
    unsafe {
        let inner = &mut *list::zeroed::<Query>();
        std::ptr::swap(inner, query);
        let outer = &mut *query;
        (outer.type_, outer.commandType) = (NodeTag::T_Query, pg_sys::CmdType::CMD_SELECT);
        (outer.cteList, outer.hasRecursive) = (take(&mut inner.cteList), take(&mut inner.hasRecursive));
        (outer.distinctClause, outer.hasDistinctOn) = (take(&mut inner.distinctClause), take(&mut inner.hasDistinctOn));
        (outer.sortClause, outer.limitOption) = (take(&mut inner.sortClause), take(&mut inner.limitOption));
        (outer.limitOffset, outer.limitCount) = (take(&mut inner.limitOffset), take(&mut inner.limitCount));

        let entries = list::pointers::<TargetEntry>(inner.targetList);
        let keys = [outer.sortClause, outer.distinctClause].map(|keys| list::items::<pg_sys::SortGroupClause>(keys));
        let is_key =
            |entry: &TargetEntry| keys.iter().flatten().any(|key| key.tleSortGroupRef == entry.ressortgroupref);
        let mut columns = Columns::default();
        for &entry in entries.iter().filter(|&&entry| !(*entry).resjunk || is_key(&*entry)) {
            let shown = list::copy(entry);
            // Outside, a literal can still get its type from an `INSERT`, and `now()` is in the outer select list.
            // But a grouping set can turn even a constant key into NULL.
            if !is_constant((*entry).expr.cast()) || (*entry).ressortgroupref != 0 && !inner.groupingSets.is_null() {
                (*shown).expr = columns.add((*entry).expr.cast(), (*entry).resname).cast();
            }
            outer.targetList = pg_sys::lappend(outer.targetList, shown.cast());
        }
        let condition = tree::copy(condition, &mut |node| is_input(node, &entries).then(|| columns.share(node)));

        // `GROUP BY` and the windows go on referring to the old entries.
        entries.iter().for_each(|&entry| (*entry).resjunk = true);
        inner.targetList = list::of(columns.0.into_iter().chain(entries));
        pg_sys::IncrementVarSublevelsUp(std::ptr::from_mut(inner).cast(), 1, 1);
        follow_with(std::ptr::from_mut(inner).cast(), std::ptr::without_provenance_mut(0));

        let (state, alias) =
            (pg_sys::make_parsestate(null_mut()), pg_sys::makeAlias(c"qualified".as_ptr(), null_mut()));
        pg_sys::addRangeTableEntryForSubquery(state, inner, alias, false, true);
        let from = list::zeroed::<pg_sys::RangeTblRef>();
        *from = pg_sys::RangeTblRef { type_: NodeTag::T_RangeTblRef, rtindex: 1 };
        (outer.rtable, outer.jointree) = ((*state).p_rtable, pg_sys::makeFromExpr(list::of([from]), condition));
    }
}

/// What only the inner query can compute.
const INPUTS: [NodeTag; 5] =
    [NodeTag::T_WindowFunc, NodeTag::T_Aggref, NodeTag::T_GroupingFunc, NodeTag::T_Var, NodeTag::T_SubLink];

/// Whether an expression has one value, which is the same for all rows.
unsafe fn is_constant(value: *mut Node) -> bool {
    let mut has_input = false;
    // SAFETY: the expression is valid.
    unsafe {
        tree::walk(value, &mut |node| has_input |= INPUTS.contains(&(*node).type_));
        !has_input && !pg_sys::contain_volatile_functions(value) && !pg_sys::expression_returns_set(value)
    }
}

/// Whether the inner query computes this part of the condition. Its entries include the keys of `GROUP BY`.
unsafe fn is_input(node: *mut Node, entries: &[*mut TargetEntry]) -> bool {
    // SAFETY: the nodes are valid.
    unsafe {
        if let Some(link) = list::cast::<pg_sys::SubLink>(node, NodeTag::T_SubLink) {
            // `rank() OVER w IN (SELECT ...)` is taken apart, unless the subquery needs the inner query's row.
            return !pg_sys::contain_windowfuncs(node) || pg_sys::contain_vars_of_level(link.subselect, 1);
        }
        let is_entry = || entries.iter().any(|&entry| pg_sys::equal((*entry).expr.cast(), node.cast()));
        // So is an alias for `rank() OVER w = 1`, unless that would evaluate something volatile twice.
        let is_whole = || !pg_sys::contain_windowfuncs(node) || pg_sys::contain_volatile_functions(node);
        INPUTS.contains(&(*node).type_) || is_entry() && !is_constant(node) && is_whole()
    }
}

/// The columns of the inner query. Each method gives the outer query's reference to one.
#[derive(Default)]
struct Columns(Vec<*mut TargetEntry>);

impl Columns {
    unsafe fn add(&mut self, value: *mut Node, name: *mut std::ffi::c_char) -> *mut Node {
        let number = self.0.len() + 1;
        let name = if name.is_null() { text::palloc(&format!("qualify_{number}")) } else { name };
        // SAFETY: the value is an expression. The deparser tells columns of the same name apart.
        unsafe {
            let column = pg_sys::makeTargetEntry(list::copy(value).cast(), number as i16, name, false);
            self.0.push(column);
            pg_sys::makeVarFromTargetEntry(1, column).cast()
        }
    }

    /// Of equal columns, such as two of `random()`, an alias means the one that was written in the same place.
    unsafe fn share(&mut self, value: *mut Node) -> *mut Node {
        // SAFETY: the nodes are valid.
        unsafe {
            let equal = self.0.iter().filter(|&&column| pg_sys::equal((*column).expr.cast(), value.cast()));
            match equal
                .min_by_key(|&&column| pg_sys::exprLocation((*column).expr.cast()) != pg_sys::exprLocation(value))
            {
                Some(&column) => pg_sys::makeVarFromTargetEntry(1, column).cast(),
                None => self.add(value, null_mut()),
            }
        }
    }
}

/// Points the references to the `WITH` that has moved one level further out. The address in `depth` counts the
/// queries around `node`, up to the inner one.
#[pg_guard]
unsafe extern "C-unwind" fn follow_with(node: *mut Node, depth: *mut c_void) -> bool {
    // SAFETY: PostgreSQL passes valid nodes, and `depth` is never dereferenced.
    unsafe {
        let Some(query) = list::cast::<Query>(node, NodeTag::T_Query) else {
            return pg_sys::expression_tree_walker(node, Some(follow_with), depth);
        };
        for entry in list::pointers::<pg_sys::RangeTblEntry>(query.rtable) {
            if (*entry).rtekind == pg_sys::RTEKind::RTE_CTE && (*entry).ctelevelsup as usize == depth.addr() {
                (*entry).ctelevelsup += 1;
            }
        }
        pg_sys::query_tree_walker(node.cast(), Some(follow_with), depth.wrapping_byte_add(1), 0)
    }
}
