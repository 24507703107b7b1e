//! A task's text as statements, and what is refused at creation.

use super::raw::script;
use crate::catalog::streams;
use crate::catalog::tasks::Body;
use crate::dialect::{Script, SqlText};
use crate::error::{Error, Result};
use crate::query::Statement;
use crate::sql::{Sql, sql};

/// A query that gives a row if the condition is true.
pub fn probe(condition: &str) -> Result<Sql> {
    let invalid = || Error::InvalidOption {
        option: "condition",
        value: condition.into(),
        valid: "one boolean expression".into(),
    };
    let bare = Sql::trusted(SqlText::before_semicolon(condition.trim_start_matches('\u{feff}')).into());
    // Text that parses with and without parentheses neither closes them nor has further clauses.
    Script::parse(sql!("SELECT WHERE {bare}", bare).as_str())?;
    let enclosed = Script::parse(sql!("SELECT WHERE ({bare}\n)", bare).as_str());
    let enclosed = enclosed.map_err(|error| if error.sqlstate() == "42601" { invalid() } else { error })?;
    enclosed.statements().next().ok_or_else(invalid)?
}

/// Only the syntax of the statements is checked, since one may use what another creates.
pub fn check(task: &str, body: &Body) -> Result<()> {
    let parsed = Script::parse(&body.sql)?;
    if parsed.statements().len() == 0 {
        let valid = "one or more SQL statements".into();
        return Err(Error::InvalidOption { option: "sql", value: body.sql.clone(), valid });
    }
    if let Some(command) = script::first_misfit(&parsed.outline()) {
        return Err(Error::NotInTask { task: task.into(), command });
    }
    let Some(condition) = &body.condition else { return Ok(()) };
    let mut passed = Statement::parse(probe(condition)?.as_str())?.usage().passed;
    passed.retain(|(function, _)| function.is_freshets("stream_has_data"));
    passed.into_iter().try_for_each(|(_, relation)| streams::get(relation).map(drop))
}
