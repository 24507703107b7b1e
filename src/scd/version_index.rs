//! The index by which a snapshot, a history or a dimension finds the versions of a key.
//!
//! The index starts as a B-tree, which also serves as-of joins. A B-tree entry holds about 2,700 bytes. When a longer
//! key comes, a hash index on one part of the key takes the B-tree's place. `long_keys.rs` makes that change.

use crate::catalog;
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Index, Relation};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh::altering;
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
pub fn is_too_large(error: &Error) -> bool {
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

    /// Drops the hash index, if there is one. A table that gets another key starts with a B-tree again.
    pub fn drop_hash_index(&self) -> Result<()> {
        match self.hash_index()? {
            Some(index) => self.drop_by(&sql!("DROP INDEX {name}", name = index.name()?)),
            None => Ok(()),
        }
    }

    fn hash_name(&self) -> Result<QualifiedName> {
        Ok(QualifiedName::new(&self.table.name()?.schema, format!("freshet_{}_long_keys", self.id)))
    }

    fn hash_index(&self) -> Result<Option<Relation>> {
        Ok(Relation::find(&self.hash_name()?))
    }

    /// A statement on a store runs as the extension's owner, since the store's owner may create nothing in its schema.
    fn execute(&self, statement: &Sql) -> Result<()> {
        if self.table.is_users() { spi::execute(statement) } else { catalog::execute(statement) }
    }

    fn drop_by(&self, statement: &Sql) -> Result<()> {
        altering::dropping_indexes(self.table, || self.execute(statement))
    }

    /// The part of the key that has the most distinct values. `None` for an empty table.
    fn most_selective_part(&self) -> Result<Option<&Sql>> {
        let counts = self.key.iter().map(|part| sql!("count(DISTINCT {part})", part));
        let query = sql!(
            "SELECT (position - 1)::text
             FROM unnest((SELECT ARRAY[{counts}] FROM {table} AS source)) WITH ORDINALITY AS parts(count, position)
             WHERE count > 0 ORDER BY count DESC, position LIMIT 1",
            counts = Sql::list(counts),
            table = self.table.name()?
        );
        let read = || workspace::with(None, |workspace| workspace.query(&query)?.first_text());
        let position = identity::unforced_on(self.table, || snapshot::with(SnapshotKind::Latest, read))?;
        let position = position.and_then(|text| text.parse::<usize>().ok());
        Ok(position.and_then(|position| self.key.get(position)))
    }

    /// A hash index has one column, so it gets the part that tells the most keys apart. An empty table gets none yet.
    pub fn create_hash_index(&self) -> Result<()> {
        if self.hash_index()?.is_some() {
            return Ok(());
        }
        let Some(part) = self.most_selective_part()? else { return Ok(()) };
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
    pub fn drop_btree(&self, btree: &Index) -> Result<()> {
        let name = btree.relation.name()?;
        if !btree.is_unique {
            return self.drop_by(&sql!("DROP INDEX {name}", name));
        }
        self.drop_by(&sql!(
            "ALTER TABLE {table} DROP CONSTRAINT {name}, REPLICA IDENTITY FULL",
            table = self.table.name()?,
            name = Sql::name(&name.name)
        ))
    }
}
