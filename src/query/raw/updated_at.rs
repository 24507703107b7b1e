//! Finds the outputs that are a bare `now()`. Each is the time at which its row last changed.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock;
use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, Node, NodeTag, Query, RTEKind, TargetEntry};

/// Puts a NULL in the place of each such output, and gives their positions.
pub unsafe fn remove(query: &Query) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, target) in list::pointers::<TargetEntry>(query.targetList).into_iter().enumerate() {
        if !(*target).resjunk && is_bare_now(&[query], (*target).expr.cast()) {
            (*target).expr = pg_sys::makeNullConst(pg_sys::TIMESTAMPTZOID, -1, pg_sys::InvalidOid).cast();
            positions.push(position);
        }
    }
    positions
}

/// `levels` are the queries around the node, innermost last.
///
/// The search looks through a query that only passes on the columns of another, as dbt's `SELECT * FROM final` does. It
/// also looks through a set operation, whose branches must then all have a bare `now()`.
unsafe fn is_bare_now(levels: &[&Query], node: *mut Node) -> bool {
    pg_sys::check_stack_depth();
    let Some(var) = list::cast::<pg_sys::Var>(node, NodeTag::T_Var) else {
        return clock::reading(node).is_some_and(|sql| sql.as_str() == "$1");
    };
    let query = levels[levels.len() - 1];
    let entries = list::items::<pg_sys::RangeTblEntry>(query.rtable);
    let passes_columns_on = entries.len() == 1 || !query.setOperations.is_null();
    passes_columns_on && entries.into_iter().all(|entry| is_bare_now_in(levels, entry, var))
}

/// Whether the entry is a subquery or a CTE, and the column of it that `var` refers to is a bare `now()`.
unsafe fn is_bare_now_in(levels: &[&Query], entry: &pg_sys::RangeTblEntry, var: &pg_sys::Var) -> bool {
    if var.varlevelsup != 0 {
        return false;
    }
    let mut levels = levels[..levels.len() - entry.ctelevelsup as usize].to_vec();
    let Some(inner) = inner_query(levels[levels.len() - 1], entry) else { return false };
    let Some(target) = pg_sys::get_tle_by_resno(inner.targetList, var.varattno).as_ref() else { return false };
    levels.push(inner);
    is_bare_now(&levels, target.expr.cast())
}

/// The query behind an entry. If the entry is a CTE, `owner` is the query whose `WITH` defines it.
unsafe fn inner_query<'a>(owner: &'a Query, entry: &pg_sys::RangeTblEntry) -> Option<&'a Query> {
    match entry.rtekind {
        RTEKind::RTE_SUBQUERY => entry.subquery.as_ref(),
        RTEKind::RTE_CTE if !entry.self_reference => {
            let ctes = list::items::<pg_sys::CommonTableExpr>(owner.cteList);
            let cte = ctes.into_iter().find(|cte| text::owned(cte.ctename) == text::owned(entry.ctename))?;
            cte.ctequery.cast::<Query>().as_ref()
        }
        _ => None,
    }
}
