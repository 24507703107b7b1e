//! Reads the conditions of `WHERE`, `ON` and `HAVING`, and adds the plain comparisons that they imply.
//!
//! A join finds rows by B-tree comparisons, and people also test a period in other ways. Each comparison here holds
//! wherever the condition does, so adding it changes no result.
//!
//! | Condition | What it implies |
//! |---|---|
//! | `until IS NULL OR at < until` | `at <= coalesce(until, 'infinity')` |
//! | `during @> at` | `coalesce(lower(during), '-infinity') <= at`, and the like for the upper end |
//! | `stay && season`, `(a, b) OVERLAPS (c, d)` | Each period starts no later than the other ends. |
#![allow(unsafe_op_in_unsafe_fn)]

use super::function::builtin_name;
use super::operator_order::order;
use super::reader::TreeReader;
use super::strict::required_subqueries;
use crate::pg::ffi::{list, tree};
use crate::pg::relation::types::{describe_type, is_builtin, operator, type_of};
use crate::plan::{Comparison, Order};
use crate::query::syntax::{IfSupported, Scalar, ScalarKind};
use crate::sql::{Class, Family, Sql, Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag};

/// Two values between which a period lies.
struct Ends {
    start: Scalar,
    end: Scalar,
}

impl TreeReader<'_> {
    /// As [`Self::conditions`], for a clause that keeps only the rows for which they are true.
    pub unsafe fn filter(&mut self, node: *mut Node) -> IfSupported<Vec<Scalar>> {
        let parts = conjuncts(node);
        for &part in &parts {
            self.required_subqueries.extend(required_subqueries(part));
        }
        let mut conditions = self.conditions(node)?;
        for &part in parts.iter().filter(|&&part| may_join(part)) {
            conditions.extend(self.implied_by_open_end(part, &parts)?);
            if let Some([first, second]) = self.meeting_periods(part)? {
                conditions.extend([at_most(first.start, second.end), at_most(second.start, first.end)]);
            }
        }
        Ok(conditions)
    }

    /// A NULL value passes an open end too, so one of the `others` must rule that out.
    unsafe fn implied_by_open_end(&mut self, node: *mut Node, others: &[*mut Node]) -> IfSupported<Option<Scalar>> {
        let Some((value, order, end)) = open_end(node) else { return Ok(None) };
        let compares_value = |&other: &*mut Node| {
            as_comparison(other).is_some_and(|(left, _, right)| is_same(left, value) || is_same(right, value))
        };
        let Some((lowest, highest)) = extremes(&type_of(end)) else { return Ok(None) };
        if !others.iter().any(compares_value) || !type_of(end).sorts_with(&type_of(value)) {
            return Ok(None);
        }
        let value = self.expression(value)?;
        let end = self.expression(end)?;
        let of = without_modifier(&end.of);
        let open_as = |extreme: Sql| computed(sql!("coalesce($1, {extreme})", extreme), vec![end], &of);
        Ok(Some(if order.is_greater() { at_most(open_as(lowest), value) } else { at_most(value, open_as(highest)) }))
    }

    /// Two periods that have a point in common wherever the condition holds. A single value is a period too.
    unsafe fn meeting_periods(&mut self, node: *mut Node) -> IfSupported<Option<[Ends; 2]>> {
        if let Some(call) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)
            && builtin_name(call.funcid).as_deref() == Some("overlaps")
            && let [first, second, third, fourth] = list::pointers::<Node>(call.args)[..]
            && [second, third, fourth].iter().all(|&other| pg_sys::exprType(other) == pg_sys::exprType(first))
        {
            return Ok(Some([self.ends_in_any_order([first, second])?, self.ends_in_any_order([third, fourth])?]));
        }
        let Some(call) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr) else { return Ok(None) };
        let [left, right] = list::pointers::<Node>(call.args)[..] else { return Ok(None) };
        // An empty range is contained in every other, and has no ends. It is thus taken to be endless.
        let tests_ranges = is_builtin(call.opno) && matches!(operator(call.opno).as_str(), "@>" | "<@" | "&&");
        if !tests_ranges || [left, right].iter().all(|&side| subtype(side).is_none()) {
            return Ok(None);
        }
        match (self.ends(left)?, self.ends(right)?) {
            (Some(left), Some(right)) => Ok(Some([left, right])),
            _ => Ok(None),
        }
    }

    unsafe fn ends_in_any_order(&mut self, ends: [*mut Node; 2]) -> IfSupported<Ends> {
        let ends = vec![self.expression(ends[0])?, self.expression(ends[1])?];
        let of = without_modifier(&ends[0].of);
        let start = computed(sql!("least($1, $2)"), ends.clone(), &of);
        Ok(Ends { start, end: computed(sql!("greatest($1, $2)"), ends, &of) })
    }

    /// The ends of a range or of a single value.
    unsafe fn ends(&mut self, node: *mut Node) -> IfSupported<Option<Ends>> {
        let subtype = subtype(node);
        let Some((lowest, highest)) = extremes(&subtype.clone().unwrap_or_else(|| type_of(node))) else {
            return Ok(None);
        };
        let value = self.expression(node)?;
        let Some(of) = subtype else { return Ok(Some(Ends { start: value.clone(), end: value })) };
        let of = without_modifier(&of);
        let start = computed(sql!("coalesce(pg_catalog.lower($1), {lowest})", lowest), vec![value.clone()], &of);
        let end = computed(sql!("coalesce(pg_catalog.upper($1), {highest})", highest), vec![value], &of);
        Ok(Some(Ends { start, end }))
    }
}

unsafe fn conjuncts(node: *mut Node) -> Vec<*mut Node> {
    pg_sys::check_stack_depth();
    match list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr) {
        Some(all) if all.boolop == pg_sys::BoolExprType::AND_EXPR => {
            list::pointers(all.args).into_iter().flat_map(|part| conjuncts(part)).collect()
        }
        _ if node.is_null() => Vec::new(),
        _ => vec![node],
    }
}

/// Whether the condition reads several items of `FROM`, and has no subquery or aggregate.
unsafe fn may_join(node: *mut Node) -> bool {
    let mut items = Vec::new();
    let mut is_plain = true;
    tree::walk(node, &mut |part| {
        is_plain &= !matches!((*part).type_, NodeTag::T_SubLink | NodeTag::T_Aggref);
        if let Some(column) = list::cast::<pg_sys::Var>(part, NodeTag::T_Var) {
            items.push((column.varlevelsup, column.varno));
        }
    });
    items.dedup();
    is_plain && items.len() > 1
}

unsafe fn as_comparison(node: *mut Node) -> Option<(*mut Node, Order, *mut Node)> {
    let call = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr)?;
    let [left, right] = list::pointers::<Node>(call.args)[..] else { return None };
    Some((left, order(call.opno, [left, right].map(|side| pg_sys::exprType(side)))?, right))
}

/// The value, the order and the end of `value < end OR end IS NULL`, however it is turned.
unsafe fn open_end(node: *mut Node) -> Option<(*mut Node, Order, *mut Node)> {
    let any = list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr)?;
    let [first, second] = list::pointers::<Node>(any.args)[..] else { return None };
    let (test, comparison) = if (*first).type_ == NodeTag::T_NullTest { (first, second) } else { (second, first) };
    let test = list::cast::<pg_sys::NullTest>(test, NodeTag::T_NullTest)?;
    let (left, order, right) = as_comparison(comparison)?;
    let is_or = any.boolop == pg_sys::BoolExprType::OR_EXPR;
    if !is_or || test.nulltesttype != pg_sys::NullTestType::IS_NULL || order == Order::Equal {
        None
    } else if is_same(right, test.arg.cast()) {
        Some((left, order, right))
    } else if is_same(left, test.arg.cast()) {
        Some((right, order.mirrored(), left))
    } else {
        None
    }
}

unsafe fn is_same(first: *mut Node, second: *mut Node) -> bool {
    pg_sys::equal(first.cast(), second.cast())
}

/// The type of the ends, if the node is one of PostgreSQL's own ranges. Any other range may have an order of its own.
unsafe fn subtype(node: *mut Node) -> Option<Type> {
    let range = pg_sys::exprType(node);
    let of = pg_sys::get_range_subtype(range);
    (is_builtin(range) && of != pg_sys::InvalidOid).then(|| describe_type((of, -1, pg_sys::InvalidOid)))
}

/// The lowest and the highest value of the type's family. NaN sorts after infinity.
fn extremes(of: &Type) -> Option<(Sql, Sql)> {
    match of.family {
        _ if of.class == Class::Domain => None,
        Family::Integer => Some((sql!("CAST('-9223372036854775808' AS bigint)"), sql!("9223372036854775807"))),
        Family::Numeric | Family::Float => Some((sql!("'-infinity'"), sql!("'NaN'"))),
        Family::Date | Family::Timestamp | Family::TimestampTz => Some((sql!("'-infinity'"), sql!("'infinity'"))),
        Family::Text | Family::Other => None,
    }
}

/// A type that holds the values of this one, and its [`extremes`].
fn without_modifier(of: &Type) -> Type {
    match of.family {
        Family::Integer => Type::bigint(),
        Family::Numeric => describe_type((pg_sys::NUMERICOID, -1, pg_sys::InvalidOid)),
        _ => of.clone(),
    }
}

fn computed(sql: Sql, arguments: Vec<Scalar>, of: &Type) -> Scalar {
    Scalar { kind: ScalarKind::Sql(sql, arguments), of: of.clone() }
}

fn at_most(low: Scalar, high: Scalar) -> Scalar {
    let types = [low.of.clone(), high.of.clone()];
    let comparison = Comparison { sql: sql!("($1 <= $2)"), order: Order::LessOrEqual, types };
    Scalar { kind: ScalarKind::Compare(Box::new(comparison), vec![low, high]), of: Type::boolean() }
}
