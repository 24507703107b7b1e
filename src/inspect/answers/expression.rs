//! The leeway of an expression that reads open values.

use super::leeway::{Doubt, Leeway, any, hint, is_open};
use crate::inspect::desk::image;
use crate::plan::{Col, Expr, Plan};
use crate::sql::{Family, Sql, Type, sql};
use std::collections::BTreeMap;

/// An expression is computed at both ends of each rounded float that it reads, in all combinations.
const MOST_ROUNDED_COLUMNS: usize = 4;

pub type Leeways = BTreeMap<Col, Leeway>;

/// The condition that one of the tests may have another result in another answer.
pub fn is_undecided(plan: &Plan, tests: &[Expr], leeways: &Leeways) -> Option<Sql> {
    let doubts = tests.iter().filter_map(|test| doubt(plan, test, &Type::boolean(), leeways));
    any(doubts.map(|doubt| doubt.is_open).collect())
}

pub fn doubt(plan: &Plan, value: &Expr, of: &Type, leeways: &Leeways) -> Option<Doubt> {
    if let Some(column) = passed_on(value, leeways) {
        return Some(Doubt::about(column, *leeways.get(&column)?));
    }
    if let Some(doubt) = unaffected(plan, value, of, leeways) {
        return Some(doubt);
    }
    let is_rounded = |column: &Col| leeways[column] == Leeway::Near && plan.type_of(*column).family == Family::Float;
    let (mut rounded, mut others): (Vec<Col>, Vec<Col>) =
        open_columns(value, leeways).into_iter().partition(is_rounded);
    if rounded.len() > MOST_ROUNDED_COLUMNS {
        others.append(&mut rounded);
    }
    let mut is_wild: Vec<Sql> = others.into_iter().map(is_open).collect();
    for &column in &rounded {
        is_wild.push(sql!("({open} AND {hint} IS NULL)", open = is_open(column), hint = hint(column)));
    }
    let from_rounding = if rounded.is_empty() { None } else { Some(between_ends(plan, value, of, &rounded)) };
    Doubt::widened(from_rounding, is_wild)
}

/// The column whose leeway the expression has. A value that may be shuffled or rounded is not NULL.
fn passed_on(value: &Expr, leeways: &Leeways) -> Option<Col> {
    let Expr::Sql(text, arguments) = value else { return value.as_column() };
    let (first, rest) = arguments.split_first()?;
    let column = first.as_column()?;
    let is_coalesce = text.as_str().to_lowercase().starts_with("coalesce($1,") && !rest.iter().any(Expr::reads_row);
    let is_known =
        matches!(leeways.get(&column), Some(Leeway::Shuffled | Leeway::Elements | Leeway::Keys | Leeway::Near));
    (is_coalesce && is_known).then_some(column)
}

/// A list has the same length in any order, and exact arithmetic on equal numbers gives equal numbers.
fn unaffected(plan: &Plan, value: &Expr, of: &Type, leeways: &Leeways) -> Option<Doubt> {
    const LENGTHS: [&str; 4] =
        ["cardinality($1)", "array_length($1,", "json_array_length($1)", "jsonb_array_length($1)"];
    const EXACT: [&str; 3] = ["($1 + ", "($1 - ", "($1 * "];
    let Expr::Sql(text, arguments) = value else { return None };
    let (first, rest) = arguments.split_first()?;
    let column = first.as_column()?;
    let text = text.as_str().trim_start_matches("pg_catalog.");
    if text.matches("$1").count() > 1 || rest.iter().any(|other| !open_columns(other, leeways).is_empty()) {
        return None;
    }
    let is_one_of = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let is_numeric = of.family == Family::Numeric && plan.type_of(column).family == Family::Numeric;
    match leeways.get(&column)? {
        Leeway::Elements if is_one_of(&LENGTHS) => {
            Some(Doubt::anything_if(sql!("({open} AND {hint} IS NULL)", open = is_open(column), hint = hint(column))))
        }
        Leeway::Equal if is_numeric && is_one_of(&EXACT) => Some(Doubt::equal_if(is_open(column))),
        _ => None,
    }
}

/// The columns whose leeway can show in the result. A comparison cannot tell equal values apart.
fn open_columns(value: &Expr, leeways: &Leeways) -> Vec<Col> {
    let is_equal = |side: &Expr| side.as_column().is_some_and(|column| leeways.get(&column) == Some(&Leeway::Equal));
    let mut columns: Vec<Col> = match value {
        Expr::Col(column) => leeways.get(column).map(|_| *column).into_iter().collect(),
        Expr::Compare(_, sides) => {
            sides.iter().filter(|side| !is_equal(side)).flat_map(|side| open_columns(side, leeways)).collect()
        }
        _ => value.arguments().iter().flat_map(|argument| open_columns(argument, leeways)).collect(),
    };
    columns.sort();
    columns.dedup();
    columns
}

/// The ends are so close together that any result lies between the results for them.
fn between_ends(plan: &Plan, value: &Expr, of: &Type, rounded: &[Col]) -> Doubt {
    // An equality may be false at both ends, and true between them.
    let observed = match value.as_equality() {
        Some((left, right)) => Expr::new(sql!("ARRAY[$1 < $2, $1 > $2]"), [left.clone(), right.clone()]),
        None => value.clone(),
    };
    let mut corners = vec![observed.clone()];
    for &column in rounded {
        let ends = [1, 2].map(|end| [(column, end_of(plan, column, end))]);
        corners = corners.iter().flat_map(|corner| ends.iter().map(|end| corner.inline(end))).collect();
    }
    let differs = |corner| sql!("{corner} <> {own}", corner = image(&[corner]), own = image(&[&observed]));
    let is_open = sql!("({any})", any = Sql::join(corners.iter().map(differs), " OR "));
    if !matches!(of.family, Family::Float | Family::Numeric | Family::Integer) {
        return Doubt::anything_if(is_open);
    }
    let numbers = Sql::list(corners.iter().chain([value]).map(|number| sql!("CAST({number} AS float8)", number)));
    Doubt { leeway: Leeway::Near, is_open, hint: sql!("ARRAY[least({numbers}), greatest({numbers})]", numbers) }
}

fn end_of(plan: &Plan, column: Col, end: i32) -> Expr {
    let bound = plan.type_of(column).cast(&sql!("{hint}[{end}]", hint = hint(column), end));
    Expr::constant(sql!("coalesce(CASE WHEN {open} THEN {bound} END, {column})", open = is_open(column), bound, column))
}
