//! Reads the parts of an expression that depend on the clock.
//!
//! Each largest part that reads the clock and no row becomes one value, so that a refresh can tell whether it has
//! changed. In `day - date_trunc('year', now())::date`, that is all of the right operand.
#![allow(unsafe_op_in_unsafe_fn)]

use super::function::builtin_name;
use super::reader::TreeReader;
use crate::pg::ffi::{list, tree};
use crate::pg::relation::types::{describe_type, type_of};
use crate::plan::{ClockValue, Pace};
use crate::query::syntax::{IfSupported, Scalar, ScalarKind};
use crate::sql::{Class, Sql, sql};
use pgrx::pg_sys::{self, Node, NodeTag, SQLValueFunctionOp as Value};

/// If the node itself reads the clock: what it reads, as SQL in which `$1` is the clock. That is the node's value,
/// except for `age(x)`, which subtracts `x` from it.
pub unsafe fn reading(node: *mut Node) -> Option<Sql> {
    if let Some(value) = list::cast::<pg_sys::SQLValueFunction>(node, NodeTag::T_SQLValueFunction) {
        return match value.op {
            Value::SVFOP_CURRENT_TIMESTAMP => Some(sql!("$1")),
            Value::SVFOP_CURRENT_DATE..=Value::SVFOP_LOCALTIMESTAMP_N => Some(type_of(node).cast(&sql!("$1"))),
            _ => None,
        };
    }
    match list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)?.funcid.to_u32() {
        pg_sys::F_NOW | pg_sys::F_TRANSACTION_TIMESTAMP | pg_sys::F_STATEMENT_TIMESTAMP => Some(sql!("$1")),
        pg_sys::F_AGE_TIMESTAMP => Some(sql!("CAST(CAST($1 AS date) AS timestamp)")),
        pg_sys::F_AGE_TIMESTAMPTZ => Some(sql!("CAST(CAST($1 AS date) AS timestamptz)")),
        _ => None,
    }
}

/// What a tree reads, at any depth.
#[derive(Clone, Copy, Default)]
pub struct Inputs {
    pub clock: bool,
    /// A column, or anything else that the plan computes from rows.
    pub row: bool,
    pub subquery: bool,
    /// The `x` of `CASE x WHEN ...`, which only the whole `CASE` can print.
    pub placeholder: bool,
}

impl Inputs {
    pub unsafe fn of(node: *mut Node) -> Self {
        use NodeTag::*;
        let mut inputs = Self::default();
        tree::walk(node, &mut |part| {
            let tag = (*part).type_;
            inputs.clock |= reading(part).is_some();
            inputs.row |= matches!(tag, T_Var | T_Aggref | T_GroupingFunc | T_WindowFunc | T_SubLink | T_Param);
            inputs.subquery |= tag == T_SubLink;
            inputs.placeholder |= tag == T_CaseTestExpr;
        });
        inputs
    }

    pub fn is_only_clock(self) -> bool {
        self.clock && !self.row
    }

    pub fn is_only_row(self) -> bool {
        self.row && !self.clock
    }
}

/// The word, if the node casts text such as `'today'` to a date or a time, which then depends on when it runs.
pub unsafe fn relative_word(node: *mut Node) -> Option<&'static str> {
    let cast = list::cast::<pg_sys::CoerceViaIO>(node, NodeTag::T_CoerceViaIO)?;
    let is_time = pg_sys::TypeCategory(cast.resulttype) as u8 == pg_sys::TYPCATEGORY_DATETIME;
    if !is_time || (*cast.arg).type_ != NodeTag::T_Const {
        return None;
    }
    let text = tree::deparse(cast.arg.cast()).as_str().to_lowercase();
    ["now", "today", "tomorrow", "yesterday"].into_iter().find(|word| text.contains(word))
}

/// The node's text in lower case, if the node is a literal.
pub unsafe fn constant(node: *mut Node) -> Option<String> {
    let node = pg_sys::strip_implicit_coercions(node);
    ((*node).type_ == NodeTag::T_Const).then(|| tree::deparse(node).as_str().to_lowercase())
}

/// The field and the source of a call such as `extract(day FROM x)`, if the node calls one of these functions.
pub unsafe fn field_of(node: *mut Node, functions: &[&str]) -> Option<(String, *mut Node)> {
    let call = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)?;
    if !functions.contains(&builtin_name(call.funcid)?.as_str()) {
        return None;
    }
    let [field, source, ..] = list::pointers::<Node>(call.args)[..] else { return None };
    let literal = constant(field)?;
    let word = literal.split('\'').nth(1)?;
    Some((word.trim_end_matches('s').into(), source))
}

impl TreeReader<'_> {
    /// The node as a value of the clock, or as a test that compares a row with the clock.
    pub unsafe fn clock(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        if !self.reads_clock {
            return Ok(None);
        }
        if let Some(sql) = reading(node) {
            return Ok(Some(self.clock_call(node, sql)?));
        }
        if !can_stand_alone(node) {
            return Ok(None);
        }
        let inputs = Inputs::of(node);
        if !inputs.clock || inputs.placeholder || pg_sys::expression_returns_set(node) {
            return Ok(None);
        }
        if inputs.row {
            return self.clock_test(node);
        }
        let (sql, arguments) = self.opaque(node)?;
        Ok(Some(merged(node, sql, arguments)))
    }

    unsafe fn clock_call(&mut self, node: *mut Node, sql: Sql) -> IfSupported<ScalarKind> {
        let call = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr);
        let Some(birth) = call.and_then(|call| list::pointers::<Node>(call.args).pop()) else {
            return Ok(ScalarKind::Clock(Box::new(ClockValue { sql, of: type_of(node), pace: fastest_pace(node) })));
        };
        let of = describe_type((pg_sys::exprType(birth), -1, pg_sys::InvalidOid));
        let midnight = ScalarKind::Clock(Box::new(ClockValue { sql, of: of.clone(), pace: Pace::Daily }));
        Ok(ScalarKind::Sql(sql!("age($1, $2)"), vec![Scalar { kind: midnight, of }, self.scalar(birth)?]))
    }
}

/// Whether the node is an expression that a parameter or a column could stand for.
unsafe fn can_stand_alone(node: *mut Node) -> bool {
    use NodeTag::*;
    let is_call = matches!((*node).type_, T_FuncExpr | T_OpExpr | T_ScalarArrayOpExpr | T_DistinctExpr);
    let is_cast = matches!((*node).type_, T_CoerceViaIO | T_RelabelType);
    let is_choice = matches!((*node).type_, T_CaseExpr | T_MinMaxExpr | T_NullIfExpr);
    (is_call || is_cast || is_choice) && type_of(node).class != Class::Pseudo
}

/// One value of the clock, if all the node's arguments are such values. A key of `GROUP BY` is not.
unsafe fn merged(node: *mut Node, sql: Sql, arguments: Vec<Scalar>) -> ScalarKind {
    let mut values = Vec::new();
    for argument in &arguments {
        let ScalarKind::Clock(value) = &argument.kind else { return ScalarKind::Sql(sql, arguments) };
        values.push(value);
    }
    let pace_of_arguments = values.iter().map(|value| value.pace).max().unwrap_or(Pace::Daily);
    let pace = pace_of_arguments.min(fastest_pace(node));
    ScalarKind::Clock(Box::new(ClockValue {
        sql: sql.fill(|index| values[index].sql.clone()),
        of: type_of(node),
        pace,
    }))
}

/// How often the node changes if its arguments change all the time.
unsafe fn fastest_pace(node: *mut Node) -> Pace {
    const DAY_OR_LONGER: [&str; 12] = [
        "day",
        "dow",
        "doy",
        "isodow",
        "week",
        "month",
        "quarter",
        "year",
        "isoyear",
        "decade",
        "century",
        "millennium",
    ];
    if let Some((field, _)) = field_of(node, &["date_trunc", "extract", "date_part"]) {
        if DAY_OR_LONGER.contains(&field.as_str()) {
            return Pace::Daily;
        }
        return if field == "hour" || field == "minute" { Pace::Stepwise } else { Pace::Continuous };
    }
    let function = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr).and_then(|call| builtin_name(call.funcid));
    match pg_sys::exprType(node) {
        pg_sys::DATEOID => Pace::Daily,
        pg_sys::BOOLOID => Pace::Stepwise,
        _ if matches!(function.as_deref(), Some("date_bin" | "to_char")) => Pace::Stepwise,
        _ => Pace::Continuous,
    }
}
