//! The indexes by which other operators search a side table, such as a join above a group.

use super::key_indexes::name_hash;
use crate::catalog;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::physical::{Program, SearchIndex, SearchKey};
use crate::sql::{QualifiedName, Sql, sql};

const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
const FEATURE_NOT_SUPPORTED: &str = "0A000";

/// Gives the filled side tables their search indexes and their statistics. An index on a user's function would keep
/// that function from being dropped, so expressions are indexed only if the query `calls_only_builtins`.
pub fn index_side_tables(program: &Program, calls_only_builtins: bool) -> Result<()> {
    for (id, state) in program.side_tables() {
        let table = Relation::get(&state.table)?;
        for index in &program[id].search_indexes {
            let may_call_users_function = matches!(index.key, SearchKey::Expression(_)) && !calls_only_builtins;
            if !may_call_users_function && !is_served_already(table, index) {
                create_if_possible(&state.table, &index.key)?;
            }
        }
        catalog::execute(&sql!("ANALYZE {table}", table = state.table))?;
    }
    Ok(())
}

fn is_served_already(table: Relation, wanted: &SearchIndex) -> bool {
    let searched: Vec<Option<String>> = wanted.searched_columns.iter().map(|column| Some(column.to_string())).collect();
    table.indexes().iter().any(|index| searched.contains(&index.columns[0]))
}

/// Not every type can be hashed, and not every expression can be indexed. The table is then scanned.
fn create_if_possible(table: &QualifiedName, key: &SearchKey) -> Result<()> {
    let key = key.to_sql();
    let name = Sql::name(&format!("{}_{}", table.name, name_hash(key.as_str())));
    let statement = sql!("CREATE INDEX IF NOT EXISTS {name} ON {table} {key}", name, table, key);
    match transaction::in_subtransaction(|| catalog::execute(&statement)) {
        Err(error) if cannot_be_indexed(&error) => Ok(()),
        outcome => outcome,
    }
}

fn cannot_be_indexed(error: &Error) -> bool {
    error.is_about_names()
        || error.is_about_data()
        || matches!(error.sqlstate(), PROGRAM_LIMIT_EXCEEDED | FEATURE_NOT_SUPPORTED)
}
