//! Marks the plans that read a stream.
//!
//! A stream's view has a condition whose support function the planner calls, which loads the library. That call is
//! also the last moment to see the read: a plan shows neither a scan that was proved empty nor the `LIMIT 0` above
//! one. The mark is a dependency on a cache that does not exist, so a cached plan keeps it.
//!
//! Example: the plan of `INSERT INTO copy SELECT * FROM changes WHERE false` has no scan, but has the stream's id as
//! a mark. With `LIMIT 0` in place of the `WHERE`, the plan gets no mark, and the statement consumes nothing.

use crate::pg::ffi::list;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, CmdType::CMD_SELECT, Datum, Node, NodeTag, PlannerInfo, Query};
use std::ffi::{CStr, c_void};

const NO_CACHE: i32 = -0x4652;

/// The support function of a condition with one integer argument, the mark. The condition simplifies to `true`.
///
/// # Safety
/// `call` is PostgreSQL's call of a planner support function.
pub unsafe fn support(call: pg_sys::FunctionCallInfo) -> Datum {
    // SAFETY: the one argument of a support function is a node, and each node is cast by its tag.
    unsafe {
        let request = (*call).args.as_slice(1)[0].value.cast_mut_ptr();
        let Some(request) = list::cast::<pg_sys::SupportRequestSimplify>(request, NodeTag::T_SupportRequestSimplify)
        else {
            return Datum::null();
        };
        if let Some(&argument) = list::pointers::<Node>((*request.fcall).args).first()
            && let Some(mark) = list::cast::<pg_sys::Const>(argument, NodeTag::T_Const)
            && let Some(root) = request.root.as_ref()
            && let Some(plan) = root.glob.as_mut()
            && !is_cut_off(request.root)
        {
            let item = list::zeroed::<pg_sys::PlanInvalItem>();
            let value = mark.constvalue.value() as u32;
            *item = pg_sys::PlanInvalItem { type_: NodeTag::T_PlanInvalItem, cacheId: NO_CACHE, hashValue: value };
            plan.invalItems = pg_sys::lappend(plan.invalItems, item.cast());
        }
        pg_sys::makeBoolConst(true, false).into()
    }
}

/// The plan's marks. Allocates nothing, and calls nothing in PostgreSQL.
///
/// # Safety
/// The plan is valid.
pub unsafe fn marks(plan: &pg_sys::PlannedStmt) -> impl Iterator<Item = i32> {
    // SAFETY: the list holds `PlanInvalItem`s.
    let items =
        unsafe { list::cells(plan.invalItems).iter().map(|cell| &*cell.ptr_value.cast::<pg_sys::PlanInvalItem>()) };
    items.filter(|item| item.cacheId == NO_CACHE).map(|item| item.hashValue as i32)
}

/// Whether a `LIMIT 0` stands between the level that is being planned and all that could use its rows.
///
/// # Safety
/// The level is being planned.
unsafe fn is_cut_off(level: *mut PlannerInfo) -> bool {
    // SAFETY: callers pass a level of a running planner.
    unsafe { (*level).parse.as_ref().is_some_and(|query| has_limit_zero(level, query) || is_unread(level)) }
}

/// Whether no level above reads this one's result, but under `LIMIT 0`.
///
/// # Safety
/// The level is being planned.
unsafe fn is_unread(level: *mut PlannerInfo) -> bool {
    // SAFETY: callers pass a level of a running planner, whose parents are being planned too.
    unsafe {
        let parent = (*level).parent_root;
        // A statement in `WITH` that writes runs to its end, whatever reads its result.
        if parent.is_null() || (*(*level).parse).commandType != CMD_SELECT {
            return false;
        }
        match plans_unread_cte(parent) {
            Some(is_unread_cte) => is_unread_cte || is_unread(parent),
            None => is_cut_off(parent),
        }
    }
}

/// # Safety
/// The level is being planned, and the query is a part of it.
unsafe fn has_limit_zero(level: *mut PlannerInfo, query: &Query) -> bool {
    // SAFETY: a limit is null or an expression of type `bigint`.
    let limit = unsafe {
        list::cast::<pg_sys::Const>(pg_sys::eval_const_expressions(level, query.limitCount), NodeTag::T_Const)
    };
    limit.is_some_and(|count| !count.constisnull && count.constvalue.value() == 0)
}

/// If the level is planning an item of its `WITH`, whether that is read under `LIMIT 0` alone.
///
/// # Safety
/// The level is being planned.
unsafe fn plans_unread_cte(level: *mut PlannerInfo) -> Option<bool> {
    // SAFETY: the items of `WITH` are planned first and in order, and each can be read by later ones only.
    unsafe {
        let all = list::items::<pg_sys::CommonTableExpr>((*(*level).parse).cteList);
        let (current, later) = all.get(list::cells((*level).cte_plan_ids).len()..)?.split_first()?;
        let body = list::zeroed::<Query>();
        *body = Query { cteList: std::ptr::null_mut(), ..*(*level).parse };
        // The queries that will run: the level's own, and each later item that writes or that one of these reads.
        let mut running: Vec<*mut Node> = vec![body.cast()];
        let is_read = |cte: &pg_sys::CommonTableExpr, by: &[*mut Node]| {
            let mut search = (level, CStr::from_ptr(cte.ctename));
            by.iter().any(|&query| reads(query, (&raw mut search).cast()))
        };
        for cte in later.iter().rev() {
            if (*cte.ctequery.cast::<Query>()).commandType != CMD_SELECT || is_read(cte, &running) {
                running.push(cte.ctequery);
            }
        }
        Some(!is_read(current, &running))
    }
}

/// Whether the node reads the named item of a `WITH` anywhere but under `LIMIT 0`.
///
/// # Safety
/// `search` points to the level that is being planned, and to the item's name.
#[pg_guard]
unsafe extern "C-unwind" fn reads(node: *mut Node, search: *mut c_void) -> bool {
    // SAFETY: the caller promises the context, and PostgreSQL passes null or valid nodes.
    unsafe {
        let (level, name) = *search.cast::<(*mut PlannerInfo, &CStr)>();
        let Some(query) = list::cast::<Query>(node, NodeTag::T_Query) else {
            return pg_sys::expression_tree_walker(node, Some(reads), search);
        };
        let is_named = |entry: &pg_sys::RangeTblEntry| {
            entry.rtekind == pg_sys::RTEKind::RTE_CTE && CStr::from_ptr(entry.ctename) == name
        };
        !has_limit_zero(level, query)
            && (list::items(query.rtable).into_iter().any(is_named)
                || pg_sys::query_tree_walker(node.cast(), Some(reads), search, 0))
    }
}
