//! Finds the outputs that are a bare `now()`. Each is the time at which its row last changed.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock;
use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, Node, NodeTag, Query, RTEKind, TargetEntry};

/// Puts a NULL in the place of each, and gives their positions.
pub unsafe fn remove(query: &Query) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, target) in list::pointers::<TargetEntry>(query.targetList).into_iter().enumerate() {
        if !(*target).resjunk && is_stamp(&[query], (*target).expr.cast()) {
            (*target).expr = pg_sys::makeNullConst(pg_sys::TIMESTAMPTZOID, -1, pg_sys::InvalidOid).cast();
            positions.push(position);
        }
    }
    positions
}

/// A query that only passes on the columns of another, as dbt's `SELECT * FROM final` does, is looked through,
/// and so is a set operation.
/// `levels` ends with the query that has the node.
unsafe fn is_stamp(levels: &[&Query], node: *mut Node) -> bool {
    let Some(var) = list::cast::<pg_sys::Var>(node, NodeTag::T_Var) else {
        return clock::reading(node).is_some_and(|sql| sql.as_str() == "$1");
    };
    let query = levels[levels.len() - 1];
    let entries = list::items::<pg_sys::RangeTblEntry>(query.rtable);
    (entries.len() == 1 || !query.setOperations.is_null())
        && entries.into_iter().all(|entry| is_stamp_of(levels, entry, var))
}

unsafe fn is_stamp_of(levels: &[&Query], entry: &pg_sys::RangeTblEntry, var: &pg_sys::Var) -> bool {
    let outer = &levels[..levels.len() - entry.ctelevelsup as usize];
    let inner = match entry.rtekind {
        RTEKind::RTE_SUBQUERY => entry.subquery.as_ref(),
        RTEKind::RTE_CTE if !entry.self_reference => {
            let mut ctes = list::items::<pg_sys::CommonTableExpr>(outer[outer.len() - 1].cteList).into_iter();
            ctes.find(|cte| text::owned(cte.ctename) == text::owned(entry.ctename))
                .map(|cte| &*cte.ctequery.cast::<Query>())
        }
        _ => None,
    };
    pg_sys::check_stack_depth();
    inner.filter(|_| var.varlevelsup == 0).is_some_and(|inner| {
        let target = pg_sys::get_tle_by_resno(inner.targetList, var.varattno).as_ref();
        target.is_some_and(|it| is_stamp(&[outer, &[inner]].concat(), it.expr.cast()))
    })
}
