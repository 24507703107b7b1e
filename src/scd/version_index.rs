//! The index by which a snapshot, a history or a dimension finds the versions of a key.
//!
//! It starts as a B-tree, which also serves as-of joins. A B-tree entry holds about 2,700 bytes. When a longer key
//! comes, a hash index on one part of the key takes the B-tree's place.

use crate::catalog;
use crate::catalog::definitions::{Definition, TableKind};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Index, Relation};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::refresh::as_owner;
use crate::rows::workspace;
use crate::sql::{QualifiedName, Sql, sql};

pub struct VersionIndex {
    /// The builder's own table, or a snapshot's store.
    pub table: Relation,
    /// The id of the builder's definition.
    pub id: i32,
    /// Expressions on a row of the table.
    pub key: Vec<Sql>,
}

/// Whether an index entry, or an index, would be over one of PostgreSQL's limits.
fn is_too_large(error: &Error) -> bool {
    matches!(error.sqlstate(), "54000" | "54011")
}

impl VersionIndex {
    /// Runs the statement that creates the B-tree. If a key does not fit that, creates the hash index.
    pub fn create(&self, btree: &Sql) -> Result<()> {
        if self.hash_index()?.is_some() {
            return Ok(());
        }
        match transaction::in_subtransaction(|| self.execute(btree)) {
            Err(error) if is_too_large(&error) => self.create_hash_index(),
            other => other,
        }
    }

    /// For when the table gets another key.
    pub fn drop_hash_index(&self) -> Result<()> {
        match self.hash_index()? {
            Some(index) => self.execute(&sql!("DROP INDEX {name}", name = index.name()?)),
            None => Ok(()),
        }
    }

    fn hash_name(&self) -> Result<QualifiedName> {
        Ok(QualifiedName::new(&self.table.name()?.schema, format!("freshet_{}_long_keys", self.id)))
    }

    fn hash_index(&self) -> Result<Option<Relation>> {
        Ok(Relation::find(&self.hash_name()?))
    }

    /// The owner of a store may create nothing in its schema.
    fn execute(&self, statement: &Sql) -> Result<()> {
        if self.table.is_users() { spi::execute(statement) } else { catalog::execute(statement) }
    }

    /// A hash index has one column, so it gets the part that tells the most keys apart. An empty table gets none yet.
    fn create_hash_index(&self) -> Result<()> {
        if self.hash_index()?.is_some() {
            return Ok(());
        }
        let counts = self.key.iter().map(|part| sql!("count(DISTINCT {part})", part));
        let best = sql!(
            "SELECT (position - 1)::text
             FROM unnest((SELECT ARRAY[{counts}] FROM {table} AS source)) WITH ORDINALITY AS parts(count, position)
             WHERE count > 0 ORDER BY count DESC, position LIMIT 1",
            counts = Sql::list(counts),
            table = self.table.name()?
        );
        let read = || workspace::with(None, |workspace| workspace.query(&best)?.first_text());
        let best = identity::unforced_on(self.table, || snapshot::with(SnapshotKind::Latest, read))?;
        let Some(part) = best.and_then(|position| self.key.get(position.parse::<usize>().ok()?)) else { return Ok(()) };
        let statement = sql!(
            "CREATE INDEX {name} ON {table} USING hash ({part})",
            name = Sql::name(&self.hash_name()?.name),
            table = self.table.name()?,
            part
        );
        match transaction::in_subtransaction(|| self.execute(&statement)) {
            // A table whose key cannot be hashed is scanned.
            Err(error) if error.is_about_names() => Ok(()),
            other => other,
        }
    }

    /// A history's B-tree is its primary key, and with that its replica identity.
    fn drop_btree(&self, btree: &Index) -> Result<()> {
        let name = btree.relation.name()?;
        if !btree.is_unique {
            return self.execute(&sql!("DROP INDEX {name}", name));
        }
        self.execute(&sql!(
            "ALTER TABLE {table} DROP CONSTRAINT {name}, REPLICA IDENTITY FULL",
            table = self.table.name()?,
            name = Sql::name(&name.name)
        ))
    }
}

/// Runs `write` in a subtransaction. If a key is too long for freshet's B-trees, replaces those and runs it again.
pub fn with_room_for_long_keys<T>(definition: &Definition, mut write: impl FnMut() -> Result<T>) -> Result<T> {
    let error = match transaction::in_subtransaction(&mut write) {
        Err(error) if is_too_large(&error) => error,
        other => return other,
    };
    let btrees = btrees(definition)?;
    if btrees.is_empty() {
        return Err(error);
    }
    let create_hash_indexes =
        || as_owner(definition, || btrees.iter().try_for_each(|(own, _)| own.create_hash_index()));
    transaction::in_subtransaction(|| {
        as_owner(definition, || btrees.iter().try_for_each(|(own, btree)| own.drop_btree(btree)))?;
        create_hash_indexes()?;
        let written = write()?;
        create_hash_indexes()?;
        Ok(written)
    })
    .map_err(|cause| match cause.sqlstate() {
        "2BP01" => error.with_hint("Drop the foreign keys that refer to its primary key, or refer to version_sk."),
        _ => cause,
    })
}

/// The B-trees that freshet has made on the builder's key.
fn btrees(definition: &Definition) -> Result<Vec<(VersionIndex, Index)>> {
    let id = definition.id;
    let table = definition.table;
    let mut found = Vec::new();
    let own = table.indexes().into_iter().filter(|index| is_key_index(definition, index));
    if let Some(index) = own.min_by_key(|index| index.relation) {
        let stored: Vec<Sql> = definition.options.all("key").into_iter().map(Sql::trusted).collect();
        let key = if stored.is_empty() { column_names(&index) } else { stored };
        found.push((VersionIndex { table, id, key }, index));
    }
    if let Some(store) = Relation::find(&definition.result_table()?).filter(|&store| store != table) {
        for index in store.indexes().into_iter().filter(|index| !name_of(index).starts_with("freshet_")) {
            found.push((VersionIndex { table: store, id, key: column_names(&index) }, index));
        }
    }
    Ok(found)
}

fn is_key_index(definition: &Definition, index: &Index) -> bool {
    let name = name_of(index);
    let mut wanted: Vec<Sql> = definition.options.all("key").into_iter().map(Sql::trusted).collect();
    wanted.extend(definition.options.find("valid_from").map(|column| Sql::name(&column)));
    match definition.kind {
        TableKind::Query => false,
        TableKind::Snapshot => name == format!("freshet_{}_versions", definition.id),
        TableKind::History => index.is_unique && name.contains("_pkey") && column_names(index) == wanted,
        TableKind::Dimension if index.is_unique || name.starts_with("freshet_") => false,
        // A type 1 dimension stores no options. Its query lists the key first where it shows a row in an error.
        TableKind::Dimension if wanted.is_empty() => {
            let columns: Vec<&str> = index.columns.iter().flatten().map(String::as_str).collect();
            let label = Sql::literal(&format!("({}, ", columns.join(", ")));
            definition.query.contains(label.as_str().trim_end_matches('\''))
        }
        TableKind::Dimension => column_names(index) == wanted,
    }
}

fn name_of(index: &Index) -> String {
    index.relation.name().map(|name| name.name).unwrap_or_default()
}

fn column_names(index: &Index) -> Vec<Sql> {
    index.columns.iter().flatten().map(|name| Sql::name(name)).collect()
}
