//! A query's plan for those who look into it: to find the row that it fails on, or the ties that it leaves open.

use super::lower::{Ties, lower_as_written};
use super::raw::{Read, Statement};
use crate::error::Result;
use crate::pg::transaction;
use crate::plan::Plan;
use crate::sql::Sql;

/// A plan that reads with the current user's rights, and gives the rows of the query. So a view that has other rights
/// stays a source. `None` if no plan can stand for the query.
pub fn plan_as_written(definition: &Sql, ties: Ties) -> Result<Option<Plan>> {
    Ok(transaction::try_or_none(|| lower_definition(definition, ties))?.flatten())
}

fn lower_definition(definition: &Sql, ties: Ties) -> Result<Option<Plan>> {
    let parsed = Statement::parse(definition.as_str())?;
    let (rewritten, updated_at) = parsed.rewritten()?.without_updated_at_columns();
    let updated_at_columns: Vec<usize> = updated_at.into_keys().collect();
    let spelled_out = rewritten.inlined()?.statement;
    let statement = if spelled_out.usage().reads.iter().all(needs_no_view) { spelled_out } else { parsed };
    if !statement.reads_whole_tables() {
        return Ok(None);
    }
    Ok(statement.syntax()?.and_then(|query| lower_as_written(&query, &updated_at_columns, ties)).ok())
}

/// Whether the current user gets the same rows by reading the relation itself.
fn needs_no_view(read: &Read) -> bool {
    read.is_direct || (read.relation.is_readable(&read.columns) && !read.relation.has_policies_enabled())
}
