//! The tables that hold a dynamic table's rows and state, and their indexes.

use super::compile::digest;
use crate::catalog;
use crate::catalog::definitions::Definition;
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::physical::{KeyIndex, Program, StateTable};
use crate::plan::{Col, Expr};
use crate::query::OutputColumn;
use crate::rows::hash::HASHED_COLUMNS;
use crate::rows::table::Table;
use crate::rows::workspace;
use crate::sql::{QualifiedName, Sql, sql};

pub fn declared(column: &OutputColumn) -> Sql {
    sql!("{name} {of}", name = Sql::name(&column.name), of = column.of.declaration())
}

/// As the current user, who will own it.
pub fn create_table(name: &QualifiedName, columns: &[OutputColumn]) -> Result<Relation> {
    refuse_repeats(columns)?;
    spi::execute(&sql!("CREATE TABLE {name} ({columns})", name, columns = Sql::list(columns.iter().map(declared))))?;
    catalog::refuse_writes_to(Relation::get(name)?)?;
    catalog::execute(&sql!("ALTER TABLE {name} REPLICA IDENTITY FULL", name))?;
    Relation::get(name)
}

pub fn refuse_repeats(columns: &[OutputColumn]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let repeated = columns.iter().find(|column| !seen.insert(&column.name));
    repeated.map_or(Ok(()), |column| Err(Error::RepeatedColumn(column.name.clone())))
}

pub fn open(definition: &Definition, store: &StateTable) -> Result<Table> {
    let names: Vec<_> = store.names().iter().map(|column| column.map(|it| it.to_string())).collect();
    let key: Vec<_> = store.key.iter().map(Col::to_string).collect();
    Table::open(Relation::get(&store.table)?, &names, &key, find_locator(definition, store))
}

/// Deletes every row, in a way that the table's own readers see.
pub fn clear(table: Relation) -> Result<()> {
    let delete_all = || {
        workspace::with(None, |_| {
            let names: Vec<_> = Col::numbered(table.columns().len()).iter().map(|it| Some(it.to_string())).collect();
            let table = Table::open(table, &names, &[], None)?;
            table.write(Edit::Replace { old: &table.fetch(None)?, new: &table.no_rows() }, false).map(drop)
        })
    };
    spi::as_role(table.owner()?, || snapshot::with(SnapshotKind::Latest, delete_all))
}

pub fn drop_side_tables(id: i32) -> Result<()> {
    let tables = catalog::tables_matching(format!("^store_{id}(_[0-9]+)?$"))?;
    tables.into_iter().try_for_each(|table| catalog::execute(&sql!("DROP TABLE {name}", name = table.name()?)))
}

/// They belong to the dynamic table's owner, whose queries read them.
pub fn create_side_tables(definition: &Definition, program: &Program) -> Result<()> {
    for (_, store) in program.side_tables() {
        let columns =
            store.columns.iter().map(|&it| sql!("{it} {of}", it, of = program.plan.type_of(it).declaration()));
        create_store(definition, &store.table, Sql::list(columns))?;
    }
    Ok(())
}

/// For a table whose query's rows are kept on the side.
pub fn create_result_store(definition: &Definition, columns: &[OutputColumn]) -> Result<Relation> {
    let name = definition.result_table()?;
    create_store(definition, &name, Sql::list(columns.iter().map(declared)))?;
    Relation::get(&name)
}

fn create_store(definition: &Definition, name: &QualifiedName, columns: Sql) -> Result<()> {
    catalog::execute(&sql!("CREATE TABLE {name} ({columns}) USING heap WITH (fillfactor = 90)", name, columns))?;
    let store = Relation::get(name)?;
    catalog::make_private(store)?;
    catalog::refuse_writes_to(store)?;
    let owner = definition.table.owner()?.name();
    catalog::execute(&sql!("ALTER TABLE {name} OWNER TO {owner}, REPLICA IDENTITY FULL", name, owner))
}

pub fn has_key_indexes(definition: &Definition, program: &Program) -> bool {
    indexed(program).all(|store| find_locator(definition, store).is_some())
}

fn indexed(program: &Program) -> impl Iterator<Item = &StateTable> {
    program.stores.values().chain(&program.result).filter(|it| it.locator != KeyIndex::None || it.ordered_by.is_some())
}

pub fn has_side_tables(program: &Program) -> bool {
    program.side_tables().all(|(_, store)| Relation::find(&store.table).is_some())
}

fn locator_prefix(definition: &Definition) -> String {
    format!("freshet_{}_", definition.id)
}

/// The name tells what the index is on, so an index of this name is the right one.
fn locator_name(definition: &Definition, store: &StateTable) -> QualifiedName {
    let table = if store.table.schema == "freshet" { &store.table.name } else { "" };
    let what = digest(&format!(
        "{table} {:?} {:?} {:?}",
        store.locator,
        store.key_positions(),
        store.ordered_by.map(|it| store.position(it))
    ));
    QualifiedName::new(&store.table.schema, format!("{}{}", locator_prefix(definition), &what[..8]))
}

/// A cancelled `DROP INDEX CONCURRENTLY` leaves an invalid index, which may lack rows.
fn find_locator(definition: &Definition, store: &StateTable) -> Option<Relation> {
    Relation::find(&locator_name(definition, store)).filter(|index| index.is_valid_index())
}

/// Creates the indexes by which rows are found, where they are missing.
pub fn ensure_key_indexes(definition: &Definition, program: &Program) -> Result<()> {
    for store in indexed(program) {
        if find_locator(definition, store).is_some() {
            continue;
        }
        let index = locator_name(definition, store);
        catalog::execute(&sql!("DROP INDEX IF EXISTS {index}", index))?;
        let table = Relation::get(&store.table)?;
        drop_key_indexes(definition, table)?;
        let columns = table.columns();
        let name = |index: usize| Sql::name(&columns[index].name);
        let mut key: Vec<Sql> = store.key_positions().into_iter().take(HASHED_COLUMNS).map(name).collect();
        if store.locator == KeyIndex::Hash {
            key = vec![sql!("freshet.key_hash({key})", key = Sql::list(&key))];
        }
        let key = Sql::list(key.into_iter().chain(store.ordered_by.and_then(|it| store.position(it)).map(name)));
        catalog::execute(&sql!(
            "CREATE INDEX {name} ON {table} ({key})",
            name = Sql::name(&index.name),
            table = store.table,
            key
        ))?;
    }
    Ok(())
}

pub fn drop_key_indexes(definition: &Definition, table: Relation) -> Result<()> {
    for index in table.indexes() {
        let name = index.relation.name()?;
        if name.name.strip_prefix(&locator_prefix(definition)).is_some_and(|rest| rest.len() == 8) {
            catalog::execute(&sql!("DROP INDEX {name}", name))?;
        }
    }
    Ok(())
}

/// Makes filled side tables fit to be searched by the operators above them. An index on a user's function
/// would keep it from being dropped, so expressions are indexed only if `calls_only_builtins`.
pub fn index_side_tables(program: &Program, calls_only_builtins: bool) -> Result<()> {
    let lookups = program.plan.lookups();
    for (node, store) in program.side_tables() {
        let (table, name) = (Relation::get(&store.table)?, &store.table);
        for lookup in lookups.iter().filter(|lookup| lookup.node == node) {
            let columns: Vec<Col> = lookup.values.iter().filter_map(Expr::as_column).collect();
            let is_narrow = |it: &&Col| program.plan.type_of(**it).width.is_some_and(|bytes| bytes <= 500);
            let narrow: Vec<&Col> = columns.iter().filter(is_narrow).take(4).collect();
            let key = match columns.first() {
                _ if table
                    .indexes()
                    .iter()
                    .any(|index| columns.iter().any(|it| index.columns[0] == Some(it.to_string()))) =>
                {
                    continue;
                }
                _ if !narrow.is_empty() => sql!("({key})", key = Sql::list(narrow)),
                Some(column) => sql!("USING hash ({column})", column),
                None if calls_only_builtins => sql!("(({value}))", value = lookup.values[0]),
                None => continue,
            };
            let index = Sql::name(&format!("{}_{}", name.name, &digest(key.as_str())[..8]));
            let statement = sql!("CREATE INDEX IF NOT EXISTS {index} ON {name} {key}", index, name, key);
            // Not every type can be hashed, nor every expression indexed. The store is then scanned.
            match transaction::in_subtransaction(|| catalog::execute(&statement)) {
                Err(error)
                    if !error.is_about_names()
                        && !error.is_about_data()
                        && !matches!(error.sqlstate(), "54000" | "0A000") =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        catalog::execute(&sql!("ANALYZE {name}", name))?;
    }
    Ok(())
}
