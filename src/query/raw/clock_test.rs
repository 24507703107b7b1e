//! Reads the tests that compare a row with the clock, so that a refresh can find the rows for which they change.
//!
//! | The test | It changes only when these two meet |
//! |---|---|
//! | `at > now()`, `at <> now()` | `at` and `now()` |
//! | `now() - at < interval '1 hour'` | `at` and `now() - interval '1 hour'` |
//! | `extract(epoch FROM now() - at) / 60 > 5` | `at` and `now() - interval '300 seconds'` |
//! | `valid @> now()` | `lower(valid)` and `now()`, or `upper(valid)` and `now()` |
//!
//! The test itself is evaluated as the query has it, so it keeps its errors.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock::{Inputs, constant, field_of};
use super::comparison::give_one_order;
use super::reader::TreeReader;
use crate::pg::backend::time;
use crate::pg::ffi::list;
use crate::pg::relation::types::{describe_type, is_builtin, operator, type_of};
use crate::plan::{Comparison, Order};
use crate::query::syntax::{IfSupported, Scalar, ScalarKind};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, DATEOID, Node, NodeTag, TIMESTAMPOID, TIMESTAMPTZOID};

const SECOND: i128 = 1_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Up to so many seconds, a division of `epoch` keeps enough digits to tell one microsecond from the next.
const MOST_EXACT_SECONDS: i128 = 100_000_000;

/// A value of the row and a value of the clock, each as SQL over `$1` and the node that `$1` stands for.
struct Meeting {
    value: (Sql, *mut Node),
    bound: (Sql, *mut Node),
}

impl TreeReader<'_> {
    /// The node reads both the clock and a row.
    pub unsafe fn clock_test(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        let Some((name, left, right)) = operation(node) else { return Ok(None) };
        let mut meetings = Vec::new();
        for (one, other) in [(left, right), (right, left)] {
            let is_direct = Inputs::of(one).is_only_row() && Inputs::of(other).is_only_clock();
            match name.as_str() {
                "<" | "<=" | "=" | ">=" | ">" if is_direct => return self.comparison(node),
                "<>" if is_direct => meetings.extend(in_inequality(one, other)),
                "@>" | "<@" if is_direct => meetings.extend(in_range(one, other)),
                "<" | "<=" | "=" | "<>" | ">=" | ">" => meetings.extend(in_distance(one, other).unwrap_or_default()),
                _ => {}
            }
        }
        // A subquery would be joined once more for each meeting.
        if meetings.is_empty() || Inputs::of(node).subquery {
            return Ok(None);
        }
        // After `GROUP BY now() - at`, the rows no longer have `at`.
        if self.level().group_keys.iter().any(|&key| Inputs::of(key).clock) {
            return Ok(None);
        }
        let (sql, arguments) = self.opaque(node)?;
        let mut parts = vec![Scalar { kind: ScalarKind::Sql(sql, arguments), of: type_of(node) }];
        for meeting in meetings {
            parts.push(Scalar { kind: self.equality(meeting)?, of: type_of(node) });
        }
        Ok(Some(ScalarKind::ClockTest(parts)))
    }

    unsafe fn equality(&mut self, Meeting { value, bound }: Meeting) -> IfSupported<ScalarKind> {
        let bound_type = pg_sys::exprType(bound.1);
        let value_type = pg_sys::exprType(value.1);
        let mut sides = Vec::new();
        for (sql, node) in [value, bound] {
            let scalar = self.scalar(node)?;
            if sql.as_str() == "$1" {
                sides.push(scalar);
            } else {
                let of = describe_type((bound_type, -1, pg_sys::InvalidOid));
                sides.push(Scalar { kind: ScalarKind::Sql(sql, vec![scalar]), of });
            }
        }
        give_one_order(&mut sides, [value_type, bound_type]);
        let types = [sides[0].of.clone(), sides[1].of.clone()];
        Ok(ScalarKind::Compare(Box::new(Comparison { sql: sql!("($1 = $2)"), order: Order::Equal, types }), sides))
    }
}

/// The name and the operands of one of PostgreSQL's own operators.
unsafe fn operation(node: *mut Node) -> Option<(String, *mut Node, *mut Node)> {
    let call = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr)?;
    let [left, right] = list::pointers::<Node>(call.args)[..] else { return None };
    is_builtin(call.opno).then(|| (operator(call.opno).to_string(), left, right))
}

unsafe fn is_moment(node: *mut Node) -> bool {
    matches!(pg_sys::exprType(node), DATEOID | TIMESTAMPOID | TIMESTAMPTZOID)
}

unsafe fn in_inequality(value: *mut Node, bound: *mut Node) -> Option<Meeting> {
    is_moment(value).then(|| Meeting { value: (sql!("$1"), value), bound: (sql!("$1"), bound) })
}

/// For the test whether a range contains a moment.
unsafe fn in_range(range: *mut Node, moment: *mut Node) -> Vec<Meeting> {
    let is_range = matches!(pg_sys::exprType(range), pg_sys::DATERANGEOID | pg_sys::TSRANGEOID | pg_sys::TSTZRANGEOID);
    if !is_range || !is_moment(moment) {
        return Vec::new();
    }
    let ends = [sql!("pg_catalog.lower($1)"), sql!("pg_catalog.upper($1)")];
    ends.into_iter().map(|end| Meeting { value: (end, range), bound: (sql!("$1"), moment) }).collect()
}

/// For the comparison of a constant with a measure of the distance between the clock and a row's moment.
unsafe fn in_distance(measure: *mut Node, limit: *mut Node) -> Option<Vec<Meeting>> {
    let (difference, distances) = critical_distances(measure, limit)?;
    let (name, later, earlier) = operation(difference)?;
    if name != "-" || !is_moment(later) || pg_sys::exprType(later) != pg_sys::exprType(earlier) {
        return None;
    }
    let (value, clock, sign) =
        if Inputs::of(later).is_only_clock() { (earlier, later, -1) } else { (later, earlier, 1) };
    if !Inputs::of(clock).is_only_clock() || !Inputs::of(value).is_only_row() {
        return None;
    }
    let mut meetings = Vec::new();
    for distance in distances {
        let bound = if pg_sys::exprType(clock) == DATEOID {
            sql!("($1 + ({days}))", days = i32::try_from(sign * distance / DAY).ok()?)
        } else {
            // An interval of days would be longer or shorter where the time zone changes its offset.
            sql!("($1 + interval '{count} microseconds')", count = i64::try_from(sign * distance).ok()?)
        };
        meetings.push(Meeting { value: (sql!("$1"), value), bound: (bound, clock) });
    }
    Some(meetings)
}

/// The difference that is measured, and its values in microseconds at which the comparison with `limit` can change.
unsafe fn critical_distances(measure: *mut Node, limit: *mut Node) -> Option<(*mut Node, Vec<i128>)> {
    match pg_sys::exprType(measure) {
        pg_sys::INTERVALOID => return Some((measure, vec![length(limit)?])),
        pg_sys::INT4OID => return Some((measure, vec![whole_number(limit)? * DAY])),
        _ => {}
    }
    let count = whole_number(limit).filter(|&count| count > 0)?;
    let (part, divisor) = match operation(measure) {
        Some((name, dividend, divisor)) if name == "/" => (dividend, whole_number(divisor)?),
        _ => (measure, 1),
    };
    let (field, difference) = field_of(part, &["extract", "date_part"])?;
    match field.as_str() {
        "day" if divisor == 1 => Some((difference, vec![count * DAY, (count + 1) * DAY])),
        "epoch" if (1..=MOST_EXACT_SECONDS).contains(&(count * divisor)) => {
            Some((difference, vec![count * divisor * SECOND]))
        }
        _ => None,
    }
}

/// The value of a literal of any type of number, if it is an `integer` that is not negative.
unsafe fn whole_number(node: *mut Node) -> Option<i128> {
    let mut literal = node;
    // A stored query spells out the casts that were implicit.
    if let Some(cast) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)
        && matches!(cast.funcid.to_u32(), pg_sys::F_NUMERIC_INT4 | pg_sys::F_FLOAT8_INT4)
    {
        literal = list::pointers(cast.args)[0];
    }
    constant(literal)?.parse::<i32>().ok().map(i128::from)
}

/// The microseconds by which a constant interval, such as `30 * interval '1 day'`, is compared.
unsafe fn length(node: *mut Node) -> Option<i128> {
    let inputs = Inputs::of(node);
    if inputs.row || inputs.clock {
        return None;
    }
    let folded = pg_sys::eval_const_expressions(std::ptr::null_mut(), node);
    let constant = list::cast::<pg_sys::Const>(folded, NodeTag::T_Const)?;
    if constant.constisnull || constant.consttype != pg_sys::INTERVALOID {
        return None;
    }
    Some(time::microseconds(constant.constvalue))
}
