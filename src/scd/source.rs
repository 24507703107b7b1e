//! A builder's source, which is given as a relation's name or as a query.

use crate::error::Result;
use crate::pg::transaction;
use crate::sql::{Sql, sql};
use crate::{catalog, query, refresh};

/// The source as a fully qualified query. Names are found as the current user would find them.
pub fn query(text: &str) -> Result<Sql> {
    match name(text)? {
        Some(name) => query::define(sql!("SELECT * FROM {name}", name).as_str()),
        None => query::define(text),
    }
}

/// The source as a subquery that keeps the user's own casts, for a query that may be read again.
pub fn as_typed(text: &str) -> Result<Sql> {
    if name(text)?.is_some() {
        return query(text);
    }
    // The line break ends a comment, in which the text may end.
    Ok(sql!("{bare}\n", bare = refresh::bare_expression(text)))
}

/// The text as a name, if it is one.
pub fn name(text: &str) -> Result<Option<Sql>> {
    let text = text.trim_start_matches('\u{feff}').trim().trim_end_matches(';').to_string();
    let parse = || catalog::query("SELECT parse_ident($1) AS parts", &[&text], |row| row.get::<Vec<String>>("parts"));
    let Some(parts) = transaction::try_or_none(parse)?.unwrap_or_default().pop() else { return Ok(None) };
    Ok(Some(Sql::join(parts.iter().map(|part| Sql::name(part)), ".")))
}
