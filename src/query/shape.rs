//! Questions about a query that is not going to be run.

use super::lower::lower;
use super::raw::Statement;
use crate::error::Result;
use crate::pg::transaction;
use crate::plan::Plan;
use crate::sql::Sql;

/// The plan that the query would have if its sources could be captured and its functions were `IMMUTABLE`. That
/// plan is good for inferring keys, and must never be run.
pub fn shape(definition: &Sql) -> Result<Option<Plan>> {
    let (statement, updated_at) = Statement::parse(definition.as_str())?.rewritten()?.without_updated_at_columns();
    let updated_at_columns: Vec<usize> = updated_at.into_keys().collect();
    let query = statement.inlined()?.statement.syntax()?;
    Ok(query.and_then(|query| lower(&query, &updated_at_columns, &[])).ok())
}

/// Whether PostgreSQL accepts the query.
pub fn is_valid(query: &Sql) -> Result<bool> {
    Ok(transaction::try_or_none(|| Statement::parse(query.as_str()))?.is_some())
}
