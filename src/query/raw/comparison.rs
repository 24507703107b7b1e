//! Reads the comparisons that a plan can use to join rows, or to find them by an index.
#![allow(unsafe_op_in_unsafe_fn)]

use super::operator_order::order;
use super::reader::TreeReader;
use crate::pg::backend::time;
use crate::pg::ffi::{list, tree};
use crate::plan::{Comparison, Order};
use crate::query::syntax::{IfSupported, Scalar, ScalarKind};
use crate::sql::{Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag, Oid};

impl TreeReader<'_> {
    /// `None` unless the node calls a B-tree operator.
    pub unsafe fn comparison(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        let Some(call) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr) else { return Ok(None) };
        let [left, right] = list::pointers::<Node>(call.args)[..] else { return Ok(None) };
        let Some(order) = order(call.opno, [left, right].map(|side| pg_sys::exprType(side))) else { return Ok(None) };
        if !groups_as_compared(left, call.inputcollid) || !groups_as_compared(right, call.inputcollid) {
            return Ok(None);
        }
        let bare = tree::copy_children(node, &mut |part| {
            let is_list_of_sides = (*part).type_ == NodeTag::T_List;
            if is_list_of_sides { None } else { Some(without_cast_to_text(part)) }
        });
        let (sql, mut sides) = self.call(bare)?;
        if [left, right].iter().all(|&side| (*side).type_ != NodeTag::T_Const) {
            give_one_order(&mut sides, [left, right].map(|side| pg_sys::exprType(side)));
        }
        let types = [sides[0].of.clone(), sides[1].of.clone()];
        Ok(Some(ScalarKind::Compare(Box::new(Comparison { sql, order, types }), sides)))
    }

    /// The node, if it tests whether a column is above or below a value from a subquery or from another item of `FROM`.
    /// Such a test stays visible within an expression, so that `plan/rewrite/bound_flag.rs` finds it.
    pub unsafe fn comparison_with_bound(&mut self, node: *mut Node) -> IfSupported<Option<Scalar>> {
        let Some(call) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr) else { return Ok(None) };
        let [left, right] = list::pointers::<Node>(call.args)[..] else { return Ok(None) };
        let order = order(call.opno, [left, right].map(|side| pg_sys::exprType(side)));
        if order.is_none_or(|order| order == Order::Equal) || !(is_bounded(left, right) || is_bounded(right, left)) {
            return Ok(None);
        }
        Ok(self.comparison(node)?.map(|kind| Scalar { kind, of: Type::boolean() }))
    }

    /// For `a IS NOT DISTINCT FROM b`, the further condition that their hashes are equal. An index or a hash join can
    /// use that condition, and cannot use the first.
    pub unsafe fn same_hashes(&mut self, node: *mut Node) -> IfSupported<Option<Scalar>> {
        let Some(sides) = hashable_sides(node) else { return Ok(None) };
        let mut hashes = Vec::new();
        for side in sides {
            let kind = ScalarKind::Sql(sql!("freshet.key_hash($1)"), vec![self.expression(side)?]);
            hashes.push(Scalar { kind, of: Type::integer() });
        }
        let equal =
            Comparison { sql: sql!("($1 = $2)"), order: Order::Equal, types: [Type::integer(), Type::integer()] };
        Ok(Some(Scalar { kind: ScalarKind::Compare(Box::new(equal), hashes), of: Type::boolean() }))
    }
}

/// Converts a `timestamp` that is compared with a `timestamptz`, as the comparison itself would. Where summer time skips
/// an hour, 02:30 converts to a later moment than 03:15. So an index on the `timestamp` would miss rows.
pub fn give_one_order(sides: &mut [Scalar], types: [Oid; 2]) {
    if !types.contains(&pg_sys::TIMESTAMPTZOID) || time::has_fixed_offset() {
        return;
    }
    for (side, of) in sides.iter_mut().zip(types) {
        if of == pg_sys::TIMESTAMPOID {
            let of = Type::timestamptz();
            *side = Scalar { kind: ScalarKind::Sql(of.cast(&sql!("$1")), vec![side.clone()]), of };
        }
    }
}

/// Whether `value` is a column, and `bound` has a subquery or reads another item of `FROM`.
unsafe fn is_bounded(value: *mut Node, bound: *mut Node) -> bool {
    let value = pg_sys::strip_implicit_coercions(value);
    let Some(column) = list::cast::<pg_sys::Var>(value, NodeTag::T_Var) else { return false };
    let mut is_from_elsewhere = false;
    tree::walk(bound, &mut |part| {
        is_from_elsewhere |= (*part).type_ == NodeTag::T_SubLink;
        is_from_elsewhere |=
            list::cast::<pg_sys::Var>(part, NodeTag::T_Var).is_some_and(|other| other.varno != column.varno);
    });
    is_from_elsewhere
}

/// Whether the values that are equal under the comparison's collation are also equal under the side's own. That can
/// fail only if one of the two collations equates different strings.
unsafe fn groups_as_compared(side: *mut Node, compared_under: Oid) -> bool {
    let is_exact = |collation| collation == pg_sys::InvalidOid || pg_sys::get_collation_isdeterministic(collation);
    let own = pg_sys::exprCollation(side);
    own == compared_under || (is_exact(compared_under) && is_exact(own))
}

/// A `varchar` column is compared as `text`, and is still that column to an index. A stored query spells the cast out.
unsafe fn without_cast_to_text(side: *mut Node) -> *mut Node {
    if let Some(cast) = list::cast::<pg_sys::RelabelType>(side, NodeTag::T_RelabelType)
        && cast.resulttype == pg_sys::TEXTOID
        && pg_sys::exprType(cast.arg.cast()) == pg_sys::VARCHAROID
    {
        return cast.arg.cast();
    }
    side
}

/// The sides of `a IS NOT DISTINCT FROM b`, if they hash alike and neither is a constant or has a subquery.
unsafe fn hashable_sides(node: *mut Node) -> Option<[*mut Node; 2]> {
    let test = list::cast::<pg_sys::OpExpr>(tree::negated(node)?, NodeTag::T_DistinctExpr)?;
    let [left, right] = list::pointers::<Node>(test.args)[..] else { return None };
    let of = pg_sys::exprType(left);
    if order(test.opno, [of, of]) != Some(Order::Equal) {
        return None;
    }
    for side in [left, right] {
        let is_alike = pg_sys::exprType(side) == of && pg_sys::exprCollation(side) == test.inputcollid;
        if !is_alike || (*side).type_ == NodeTag::T_Const || pg_sys::checkExprHasSubLink(side) {
            return None;
        }
    }
    Some([left, right])
}
