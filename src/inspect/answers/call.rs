//! What is known of PostgreSQL's own aggregates, in a group or in a window.

use super::leeway::{Doubt, Leeway};
use crate::plan::Expr;
use crate::sql::{Family, Sql, Type, sql};

pub struct Call {
    /// Has a schema, unless the function is on the search path.
    pub name: String,
    /// The arguments and the sort keys. Each is NULL for a row that `FILTER` leaves out.
    pub values: Vec<Sql>,
}

impl Call {
    pub fn new(call: &Expr) -> Self {
        let text = if let Expr::Sql(text, _) = call { text.as_str() } else { "" };
        let name = text.split('(').next().unwrap_or_default().trim_start_matches("pg_catalog.").to_string();
        let mut values: Vec<Sql> = call.arguments().iter().map(Expr::to_sql).collect();
        let filter = text.rsplit_once(" FILTER (WHERE $").and_then(|(_, rest)| rest.trim_end_matches(')').parse().ok());
        if let Some(condition) = filter.and_then(|number: usize| values.get(number - 1).cloned()) {
            values =
                values.iter().map(|value| sql!("CASE WHEN {condition} THEN {value} END", condition, value)).collect();
        }
        Self { name, values }
    }

    /// Whether the result is one of the values, chosen by their order.
    pub fn picks_by_order(&self) -> bool {
        matches!(self.name.as_str(), "min" | "max" | "mode" | "percentile_disc")
    }

    /// Whether the order of the rows makes no difference, except to rounding.
    pub fn ignores_order(&self) -> bool {
        const FAMILIES: [&str; 7] = ["bit_", "bool_", "covar_", "range_", "regr_", "stddev", "var_"];
        const NAMES: [&str; 8] = ["avg", "corr", "count", "every", "max", "min", "sum", "variance"];
        NAMES.contains(&self.name.as_str()) || FAMILIES.iter().any(|family| self.name.starts_with(family))
    }

    /// How far two orders of adding floats can take the result apart. `over` follows each aggregate of a window.
    pub fn rounding(&self, result: &Sql, of: &Type, over: &Sql) -> Option<Doubt> {
        if of.family != Family::Float || !self.ignores_order() || self.picks_by_order() {
            return None;
        }
        let name = self.name.as_str();
        let has_pairs = name == "corr" || name.starts_with("covar_") || name.starts_with("regr_");
        let numbers: Vec<Sql> = self
            .values
            .iter()
            .take(1 + usize::from(has_pairs))
            .map(|value| sql!("CAST({value} AS float8)", value))
            .collect();
        let size =
            sql!("greatest({list})", list = Sql::list(numbers.iter().map(|number| sql!("abs({number})", number))));
        let count = sql!("count({size}){over}", size, over);
        let largest = sql!("max({size}){over}", size, over);
        let epsilon = if of.width == Some(4) { sql!("1.2e-7") } else { sql!("2.3e-16") };
        // Each addition is off by at most half of epsilon, times the size of what has been added.
        let share = sql!("CAST({epsilon} AS float8) * {count}", epsilon, count);
        let margin = match name {
            "sum" => sql!("{share} * sum({size}){over}", share, size, over),
            "avg" | "regr_avgx" | "regr_avgy" => sql!("2 * {share} * {largest}", share, largest),
            "stddev" | "stddev_pop" | "stddev_samp" => sql!("8 * {share} * {largest}", share, largest),
            "regr_sxx" | "regr_sxy" | "regr_syy" => {
                sql!("8 * {share} * {count} * {largest} ^ 2", share, count, largest)
            }
            "corr" | "regr_r2" | "regr_slope" | "regr_intercept" => quotient_margin(result, &numbers, over),
            _ => sql!("8 * {share} * {largest} ^ 2", share, largest),
        };
        let mut low = sql!("{result} - {margin}", result, margin);
        if name.starts_with("stddev") || name.starts_with("var") {
            low = sql!("greatest({low}, 0)", low);
        }
        let hint =
            sql!("CASE WHEN {margin} IS NOT NULL THEN ARRAY[{low}, {result} + {margin}] END", margin, low, result);
        Some(Doubt { leeway: Leeway::Near, is_open: sql!("({count} > 1)", count), hint })
    }

    /// The pattern of the pieces that an aggregate such as `array_agg` strings together, if it is one.
    pub fn pieces(&self, call: &Expr) -> Option<Sql> {
        let words = sql!("CAST({pattern} AS text)", pattern = Sql::literal(r"\w+|\S"));
        let characters = sql!("CAST('.' AS text)");
        match (self.name.as_str(), call.arguments()) {
            ("array_agg" | "json_agg" | "jsonb_agg" | "json_object_agg", _) => Some(words),
            ("xmlagg", _) => Some(characters),
            ("string_agg", [_, separator, ..]) if !separator.reads_row() => Some(sql!(
                "CASE WHEN CAST({separator} AS text) COLLATE \"C\" ~ {no_word} THEN {words} ELSE {characters} END",
                no_word = Sql::literal(r"^\W+$"),
                separator,
                words,
                characters
            )),
            _ => None,
        }
    }
}

/// A quotient of variances keeps six digits. If a variable is constant, it is a quotient of rounding errors.
fn quotient_margin(result: &Sql, numbers: &[Sql], over: &Sql) -> Sql {
    let varies = numbers.iter().map(|number| sql!("min({number}){over} < max({number}){over}", number, over));
    sql!("CASE WHEN {varies} THEN 1e-6 * (1 + abs({result})) END", varies = Sql::all(varies), result)
}
