//! Reads `immutable_where`.

use super::reads::hidden_inputs;
use crate::base::error::{Error, Result};
use crate::base::sql::{Sql, sql};
use crate::pg::query::Statement;
use crate::pg::relation::Relation;
use crate::syntax::{ItemKind, Joined, Kind, Query, Scalar};

/// A condition on a table's rows, as SQL in which `$1`, `$2` and so on are its columns.
pub fn condition(table: Relation, text: &str, stamps: &[usize]) -> Result<Sql> {
    let invalid = |why: &str| Error::InvalidCondition(why.into());
    let statement =
        Statement::parse(&format!("SELECT FROM {} WHERE {}", table.name()?, text.trim_start_matches('\u{feff}')))
            .map_err(
                |error| if let Error::InvalidQuery(_) = error { invalid("must be one condition") } else { error },
            )?;
    let survey = statement.survey();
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
        columns.iter().position(|column| column.name == *name).filter(|position| !stamps.contains(position))
    };
    let parts = conditions.iter().map(|condition| printed(condition, &position)).collect::<Option<Vec<_>>>();
    let parts = parts.ok_or_else(|| invalid("cannot have a subquery, the whole row, or a column that is now()"))?;
    Ok(sql!("({all})", all = Sql::all(parts)))
}

fn printed(scalar: &Scalar, position: &impl Fn(usize) -> Option<usize>) -> Option<Sql> {
    let (sql, arguments) = match &scalar.kind {
        Kind::Column { number, .. } => return Some(sql!("${n}", n = position(*number)? + 1)),
        Kind::Clock => return Some(sql!("now()")),
        Kind::Sql(sql, arguments) => (sql, arguments),
        Kind::Compare(comparison, sides) => (&comparison.sql, sides),
        _ => return None,
    };
    let arguments = arguments.iter().map(|argument| printed(argument, position)).collect::<Option<Vec<_>>>()?;
    Some(sql.fill(|index| arguments[index].clone()))
}
