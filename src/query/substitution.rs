//! Makes a query read other rows in place of some of its tables, as a live view does.

use super::raw::Statement;
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::sql::{Sql, sql};
use std::collections::BTreeMap;

/// The query with some of the tables that it reads replaced by other queries. Must run with the rights and settings of
/// the query's owner.
pub fn substituted(definition: &Sql, tables: &BTreeMap<Relation, Sql>) -> Result<Sql> {
    if tables.is_empty() {
        return Ok(definition.clone());
    }
    let mut statement = Statement::parse(definition.as_str())?;
    // A view that is spelled out is no longer read with its owner's rights. So views and functions are spelled out only
    // if they hide one of the tables.
    let spelled_out = statement.rewritten()?.inlined()?.statement;
    if mentions(&spelled_out, tables) > mentions(&statement, tables) {
        statement = spelled_out;
    }
    let ctes =
        tables.iter().map(|(&table, query)| sql!("{name} AS ({query})", name = Sql::name(&cte_name(table)), query));
    let query = statement.with_tables_named(|table| tables.contains_key(&table).then(|| cte_name(table))).deparse();
    Ok(sql!("WITH {ctes} SELECT * FROM ({query}) AS result", ctes = Sql::list(ctes), query))
}

fn cte_name(table: Relation) -> String {
    format!("freshet live {}", table.id())
}

/// How often the query names one of the tables.
fn mentions(statement: &Statement, tables: &BTreeMap<Relation, Sql>) -> usize {
    statement.usage().relations().filter(|relation| tables.contains_key(relation)).count()
}

/// The tables and views that a view reads, at any depth.
pub fn relations_under(view: Relation) -> Result<Vec<Relation>> {
    let statement = spi::as_role(view.owner()?, || Statement::parse(&view.view_definition())?.rewritten())?;
    Ok(statement.usage().relations().collect())
}
