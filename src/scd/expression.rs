//! Options that are SQL expressions, such as `valid_to_current`.

use crate::dialect::SqlText;
use crate::error::{Error, Result};
use crate::query::Statement;
use crate::sql::{Sql, Type, sql};

/// The text as one expression on a row of the query `rows`, or else on no row, and its type. Its names
/// are bound when it runs, under the settings of creation.
pub fn parse(option: &'static str, text: &str, rows: Option<&Sql>) -> Result<(Sql, Type)> {
    let invalid = || Error::InvalidOption { option, value: text.into(), valid: "one SQL expression".into() };
    let bare = SqlText::before_semicolon(text.trim_start_matches('\u{feff}')).trim();
    let from = rows.map(|rows| sql!("FROM ({rows}) AS source", rows)).unwrap_or_default();
    // Text that parses without the parentheses too cannot close them.
    let parse = |open, close| match Statement::parse(&format!("SELECT {open}{bare}\n{close} {from}")) {
        Err(Error::InvalidQuery(_)) => Err(invalid()),
        Err(error) => Err(error.with_detail(format!("It is in {option}."))),
        Ok(statement) => Ok(statement.outputs()),
    };
    match (&parse("(", ")")?[..], parse("", "")?.len()) {
        ([output], 1) => Ok((Sql::trusted(format!("({bare}\n)")), output.of.clone())),
        _ => Err(invalid()),
    }
}

/// `valid_to_current`. A date without its quotes would be a subtraction.
pub fn open_end(text: &str) -> Result<Sql> {
    let bare = text.trim();
    let is_date = chrono::NaiveDate::parse_and_remainder(bare, "%Y-%m-%d")
        .is_ok_and(|(_, time)| time.chars().all(|c| c.is_ascii_digit() || " :.+-TZ".contains(c)));
    let text = if is_date || bare.eq_ignore_ascii_case("infinity") { &format!("'{bare}'") } else { text };
    parse("valid_to_current", text, None).map(|(sql, _)| sql)
}
