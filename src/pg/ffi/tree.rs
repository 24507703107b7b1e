//! Walking, copying and printing expression trees, with closures for callbacks.
//!
//! Each function is `unsafe` because its nodes must be null or valid. A `#[pg_guard]` callback reports an error by a
//! jump, so Rust calls one only through `pg_guard_ffi_boundary`, as it would call C.

use super::{compat, list, text};
use crate::sql::Sql;
use pgrx::pg_guard;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Node, NodeTag};
use std::ffi::c_void;

type Visit<'a> = &'a mut dyn FnMut(*mut Node);
type Change<'a> = &'a mut dyn FnMut(*mut Node) -> Option<*mut Node>;

/// Visits every node, those of subqueries too.
pub unsafe fn walk(node: *mut Node, mut visit: Visit) {
    #[pg_guard]
    unsafe extern "C-unwind" fn step(node: *mut Node, visit: *mut c_void) -> bool {
        // SAFETY: the context is the closure below, and PostgreSQL passes valid nodes.
        unsafe {
            if node.is_null() {
                return false;
            }
            (*visit.cast::<Visit>())(node);
            match (*node).type_ {
                NodeTag::T_Query => pg_sys::query_tree_walker(node.cast(), Some(step), visit, 0),
                _ => pg_sys::expression_tree_walker(node, Some(step), visit),
            }
        }
    }
    // SAFETY: the closure outlives the walk.
    unsafe { pg_guard_ffi_boundary(|| step(node, (&raw mut visit).cast())) };
}

#[pg_guard]
unsafe extern "C-unwind" fn copy_step(node: *mut Node, change: *mut c_void) -> *mut Node {
    // SAFETY: the context is a closure of the two functions below, and PostgreSQL passes valid nodes.
    unsafe {
        if node.is_null() || (*node).type_ == NodeTag::T_Query {
            return node;
        }
        match (*change.cast::<Change>())(node) {
            Some(replacement) => replacement,
            None => compat::mutate_children(node, copy_step, change),
        }
    }
}

/// A copy of the tree. A node for which `change` gives a replacement is replaced, and its children are not visited.
/// Subqueries are left alone.
pub unsafe fn copy(node: *mut Node, mut change: Change) -> *mut Node {
    // SAFETY: the closure outlives the walk.
    unsafe { pg_guard_ffi_boundary(|| copy_step(node, (&raw mut change).cast())) }
}

/// Works like [`copy`], but never replaces `node` itself.
pub unsafe fn copy_children(node: *mut Node, mut change: Change) -> *mut Node {
    // SAFETY: the closure outlives the walk.
    unsafe { compat::mutate_children(node, copy_step, (&raw mut change).cast()) }
}

/// Works like [`copy`], in subqueries too. `change` is also told how many queries the walk has entered.
pub unsafe fn copy_levels(node: *mut Node, change: &mut dyn FnMut(*mut Node, i32) -> Option<*mut Node>) -> *mut Node {
    struct Walk<'a> {
        change: &'a mut dyn FnMut(*mut Node, i32) -> Option<*mut Node>,
        depth: i32,
    }
    #[pg_guard]
    unsafe extern "C-unwind" fn step(node: *mut Node, context: *mut c_void) -> *mut Node {
        let walk = context.cast::<Walk>();
        // SAFETY: the context is the walk below, and PostgreSQL passes valid nodes.
        unsafe {
            if node.is_null() {
                return node;
            }
            if let Some(replacement) = ((*walk).change)(node, (*walk).depth) {
                return replacement;
            }
            if (*node).type_ != NodeTag::T_Query {
                return compat::mutate_children(node, step, context);
            }
            (*walk).depth += 1;
            let copy = compat::mutate_query(node.cast(), step, context);
            (*walk).depth -= 1;
            copy.cast()
        }
    }
    let mut walk = Walk { change, depth: 0 };
    // SAFETY: the closure outlives the walk.
    unsafe { pg_guard_ffi_boundary(|| step(node, (&raw mut walk).cast())) }
}

/// The operand, if the node is a `NOT`.
pub unsafe fn negated(node: *mut Node) -> Option<*mut Node> {
    // SAFETY: the node is cast by its tag, and `NOT` has one operand.
    unsafe {
        let not = list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr)?;
        (not.boolop == pg_sys::BoolExprType::NOT_EXPR).then(|| list::pointers(not.args)[0])
    }
}

/// The range table entries of the query and of all its subqueries, to be changed.
pub unsafe fn entries<'a>(query: *mut pg_sys::Query) -> Vec<&'a mut pg_sys::RangeTblEntry> {
    let mut found = Vec::new();
    // SAFETY: each node is cast by its tag, and is visited once.
    unsafe {
        walk(query.cast(), &mut |node| {
            if let Some(level) = list::cast::<pg_sys::Query>(node, NodeTag::T_Query) {
                found.extend(list::pointers(level.rtable).into_iter().map(|entry| &mut *entry));
            }
        })
    };
    found
}

/// A stand-in for an expression, which prints as `$number`.
pub unsafe fn parameter(number: usize, like: *mut Node) -> *mut Node {
    let parameter = list::zeroed::<pg_sys::Param>();
    // SAFETY: the parameter has just been allocated, and `like` is an expression.
    unsafe {
        *parameter = pg_sys::Param {
            xpr: pg_sys::Expr { type_: NodeTag::T_Param },
            paramkind: pg_sys::ParamKind::PARAM_EXTERN,
            paramid: number as i32,
            paramtype: pg_sys::exprType(like),
            paramtypmod: pg_sys::exprTypmod(like),
            paramcollid: pg_sys::exprCollation(like),
            location: -1,
        };
    }
    parameter.cast()
}

/// The expression, which has no columns in it, as the SQL of a whole query would have it: without implicit casts.
pub unsafe fn deparse_plainly(node: *mut Node) -> Sql {
    // SAFETY: an expression without `Var`s needs no context.
    let printed = unsafe { text::owned(pg_sys::deparse_expression(node, std::ptr::null_mut(), false, false)) };
    Sql::trusted(printed.unwrap_or_default())
}

/// The expression, which has no columns in it, as SQL with every cast spelled out.
pub unsafe fn deparse(node: *mut Node) -> Sql {
    // SAFETY: an expression without `Var`s needs no context.
    Sql::trusted(
        unsafe { text::owned(pg_sys::deparse_expression(node, std::ptr::null_mut(), false, true)) }.unwrap_or_default(),
    )
}
