//! Puts the arguments of a call in the places of the parameters of its function's body.
//!
//! An argument that lands within a subquery is still a value of the query that makes the call. In
//! `tier_of(rank() OVER w)`, the window is that of the caller. In `name_of(tier_of(id))`, the inner call is to be joined
//! to the caller's rows once, and not to each row of the table that `name_of` reads.
//!
//! So such an argument gets a *mark*, which says how many levels further out it belongs. The mark is a `COALESCE` of
//! the argument alone, which changes no value, and the number of levels is in its `location`.
#![allow(unsafe_op_in_unsafe_fn)]

use super::reader::{TreeReader, position_of};
use crate::pg::ffi::{list, tree};
use crate::query::syntax::{IfSupported, ScalarKind};
use pgrx::pg_sys::{self, CoalesceExpr, Node, NodeTag};

/// The `location` of a node that is nowhere in the text. That of a mark is lower by its number of levels.
const NOWHERE: i32 = -1;

/// The index of the argument that the node stands for, if it is a parameter of a function.
pub unsafe fn parameter_index(node: *mut Node) -> Option<usize> {
    let parameter = list::cast::<pg_sys::Param>(node, NodeTag::T_Param)?;
    if parameter.paramkind == pg_sys::ParamKind::PARAM_EXTERN { Some(parameter.paramid as usize - 1) } else { None }
}

/// A copy of an expression or a subquery, with an argument in the place of each parameter.
pub unsafe fn with_arguments(node: *mut Node, arguments: &[*mut Node]) -> *mut Node {
    tree::copy_levels(node, &mut |part, depth| Some(moved_down(arguments[parameter_index(part)?], depth)))
}

/// A copy of the argument for a place that is so many subqueries below the call.
unsafe fn moved_down(argument: *mut Node, levels: i32) -> *mut Node {
    let copy = list::copy(argument);
    pg_sys::IncrementVarSublevelsUp(copy, levels, 0);
    if levels == 0 || (*copy).type_ == NodeTag::T_Const {
        return copy;
    }
    let mark = list::zeroed::<CoalesceExpr>();
    *mark = CoalesceExpr {
        xpr: pg_sys::Expr { type_: NodeTag::T_CoalesceExpr },
        coalescetype: pg_sys::exprType(copy),
        coalescecollid: pg_sys::exprCollation(copy),
        args: list::of([copy]),
        location: NOWHERE - levels,
    };
    mark.cast()
}

impl TreeReader<'_> {
    /// If the node is a mark, reads its argument at the level of the call, and adds it to the arguments of the subquery
    /// that has taken the call's place.
    pub unsafe fn marked_argument(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        let mark = &*node.cast::<CoalesceExpr>();
        if mark.location >= NOWHERE {
            return Ok(None);
        }
        let levels = NOWHERE - mark.location;
        let argument = list::copy(list::pointers::<Node>(mark.args)[0]);
        pg_sys::IncrementVarSublevelsUp(argument, -levels, 0);

        let levels_up = levels as usize;
        let known = self.outer_level(levels_up - 1).arguments.iter().map(|(known, _)| *known);
        if let Some(index) = position_of(argument, known) {
            return Ok(Some(ScalarKind::Argument { levels_up, index }));
        }
        let scalar = self.at_level(levels_up, |reader| reader.expression(argument))?;
        let arguments = &mut self.outer_level(levels_up - 1).arguments;
        arguments.push((argument, scalar));
        Ok(Some(ScalarKind::Argument { levels_up, index: arguments.len() - 1 }))
    }
}
