//! The index by which a state table's rows are found by their key.
//!
//! Nothing records which index that is. Its name, such as `freshet_7_23729cc3`, has the definition's id and a hash of
//! what the index is on. So an index of the expected name is the right one, and one with another hash is outdated.

use crate::catalog;
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::physical::{KeyIndex, Program, StateTable};
use crate::profile::{self, Work};
use crate::refresh::compile::digest;
use crate::rows::hash::HASHED_COLUMNS;
use crate::sql::{QualifiedName, Sql, sql};

/// How many digits of the hash a name has.
const HASH_LENGTH: usize = 8;

/// The end of an index's name, from a text that says what the index is on.
fn name_hash(text: &str) -> String {
    digest(text)[..HASH_LENGTH].into()
}

fn name_prefix(definition: &Definition) -> String {
    format!("freshet_{}_", definition.id)
}

fn index_name(definition: &Definition, state: &StateTable) -> QualifiedName {
    // The side tables share a schema, so their names tell their indexes apart. A dynamic table may be renamed.
    let table = if state.table.schema == "freshet" { &state.table.name } else { "" };
    let hash = name_hash(&format!("{table} {}", state.key_index_signature()));
    QualifiedName::new(&state.table.schema, format!("{}{hash}", name_prefix(definition)))
}

/// An invalid index does not count. A cancelled `DROP INDEX CONCURRENTLY` leaves one, and it may lack rows.
pub fn find_key_index(definition: &Definition, state: &StateTable) -> Option<Relation> {
    Relation::find(&index_name(definition, state)).filter(|index| index.is_valid_index())
}

pub fn lacks_key_index(definition: &Definition, state: &StateTable) -> bool {
    state.needs_key_index() && find_key_index(definition, state).is_none()
}

pub fn has_key_indexes(definition: &Definition, program: &Program) -> bool {
    !program.state_tables().any(|state| lacks_key_index(definition, state))
}

/// Creates the key indexes that are missing.
pub fn ensure_key_indexes(definition: &Definition, program: &Program) -> Result<()> {
    for state in program.state_tables() {
        ensure_key_index(definition, state)?;
    }
    Ok(())
}

pub fn ensure_key_index(definition: &Definition, state: &StateTable) -> Result<()> {
    if lacks_key_index(definition, state) {
        create_key_index(definition, state)?;
    }
    Ok(())
}

/// An outdated index is left for the commit to drop, because the table's readers would wait from then on.
fn create_key_index(definition: &Definition, state: &StateTable) -> Result<()> {
    let index = index_name(definition, state);
    catalog::execute(&sql!("DROP INDEX IF EXISTS {index}", index))?;
    let table = Relation::get(&state.table)?;
    let name = Sql::name(&index.name);
    let key = index_key(state, table);
    let statement = sql!("CREATE INDEX {name} ON {table} ({key})", name, table = state.table, key);
    profile::during(Work::Index(table.to_string()), || catalog::execute(&statement))
}

/// The columns or expressions of the index, under the table's own names for its columns.
fn index_key(state: &StateTable, table: Relation) -> Sql {
    let columns = table.columns();
    let name_at = |position: usize| Sql::name(&columns[position].name);
    let mut parts: Vec<Sql> = state.key_positions().into_iter().take(HASHED_COLUMNS).map(name_at).collect();
    if state.key_index == KeyIndex::Hash {
        parts = vec![sql!("freshet.key_hash({key})", key = Sql::list(&parts))];
    }
    Sql::list(parts)
}

/// Every key index that the definition has on the table, whatever it is on.
pub fn key_indexes(definition: &Definition, table: Relation) -> Vec<Relation> {
    let prefix = name_prefix(definition);
    let is_key_index = |name: String| name.strip_prefix(&prefix).is_some_and(|hash| hash.len() == HASH_LENGTH);
    let mut indexes: Vec<Relation> = table.indexes().into_iter().map(|index| index.relation).collect();
    indexes.retain(|index| index.name().is_ok_and(|name| is_key_index(name.name)));
    indexes
}

pub fn drop_key_indexes(definition: &Definition, table: Relation) -> Result<()> {
    for index in key_indexes(definition, table) {
        catalog::execute(&sql!("DROP INDEX {name}", name = index.name()?))?;
    }
    Ok(())
}
