//! Reads `immutable_where`.

use super::raw::{Statement, Trend};
use super::reads::hidden_inputs;
use super::syntax::{ItemKind, Joined, Query, Scalar, ScalarKind};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// A condition on a table's rows.
#[derive(Clone)]
pub struct Condition {
    /// `$1`, `$2` and so on are the table's columns, and the parameter after them is the clock.
    sql: Sql,
    /// The positions of the columns that it reads.
    pub columns: BTreeSet<usize>,
    pub reads_clock: bool,
    /// Whether a row that meets it may cease to as time passes.
    pub can_release: bool,
}

impl Condition {
    /// As SQL, given a value for each of the table's columns and for the clock.
    pub fn over(&self, columns: &[Sql], clock: &Sql) -> Sql {
        self.sql.fill(|position| columns.get(position).unwrap_or(clock).clone())
    }

    pub fn template(&self) -> &Sql {
        &self.sql
    }
}

pub fn condition(table: Relation, text: &str, updated_at_columns: &[usize]) -> Result<Condition> {
    let invalid = |why: &str| Error::InvalidCondition(why.into());
    let statement =
        Statement::parse(&format!("SELECT FROM {} WHERE {}", table.name()?, text.trim_start_matches('\u{feff}')))
            .map_err(
                |error| if let Error::InvalidQuery(_) = error { invalid("must be one condition") } else { error },
            )?;
    let survey = statement.usage();
    if let Some(reason) =
        survey.functions.iter().find_map(hidden_inputs).or(survey.obstacle.map(|it| format!("it uses {it}")))
    {
        return Err(invalid(&format!("must depend on the row alone, but {reason}")));
    }
    let query = statement.syntax()?.map_err(|unsupported| invalid(&format!("is not supported: {}", unsupported.0)))?;
    let Query {
        items,
        from: Joined::Inner(_, conditions),
        grouping: None,
        limit: None,
        set_operation: None,
        targets,
        ..
    } = &query
    else {
        return Err(invalid("must be one condition"));
    };
    let (ItemKind::Table(_, mentioned), true) = (&items[0].kind, targets.is_empty()) else {
        return Err(invalid("must be one condition"));
    };
    let columns = table.columns();
    let position = |number: usize| {
        let (_, name, _) = mentioned.iter().find(|(it, ..)| *it == number)?;
        columns.iter().position(|column| column.name == *name).filter(|position| !updated_at_columns.contains(position))
    };
    let clock = sql!("${number}", number = columns.len() + 1);
    let parts = conditions.iter().map(|condition| printed(condition, &position, &clock)).collect::<Option<Vec<_>>>();
    let parts = parts.ok_or_else(|| invalid("cannot have a subquery, the whole row, or a column that is now()"))?;
    Ok(Condition {
        sql: sql!("({all})", all = Sql::all(parts)),
        columns: mentioned.iter().filter_map(|(number, ..)| position(*number)).collect(),
        reads_clock: survey.reads_clock,
        can_release: !matches!(statement.trend_of_where_clause(), Trend::Steady | Trend::Rising),
    })
}

fn printed(scalar: &Scalar, position: &impl Fn(usize) -> Option<usize>, clock: &Sql) -> Option<Sql> {
    let (sql, arguments) = match &scalar.kind {
        ScalarKind::Column { number, .. } => return Some(sql!("${n}", n = position(*number)? + 1)),
        ScalarKind::Literal(literal) => return Some(literal.to_sql()),
        ScalarKind::Clock => return Some(clock.clone()),
        ScalarKind::Sql(sql, arguments) => (sql, arguments),
        ScalarKind::Compare(comparison, sides) => (&comparison.sql, sides),
        _ => return None,
    };
    let arguments = arguments.iter().map(|argument| printed(argument, position, clock)).collect::<Option<Vec<_>>>()?;
    Some(sql.fill(|index| arguments[index].clone()))
}
