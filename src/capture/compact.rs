//! Gives a log a new row type, with one attribute for each column, and rewrites the pending batches for it.
//!
//! This is needed once the old type has no room for another attribute: PostgreSQL's limit counts dropped attributes,
//! and superseded ones take room too. It also turns the values of a user's type that no column has any more into text.
//! As after any rewrite, older snapshots cannot read the batches.
//!
//! Example: the old type has `qty bigint` and its superseded `freshet$was$... integer`. The new type has only
//! `qty bigint`, and each row gets whichever of the two values it had.

use super::log::Log;
use super::raw::widening::{SUPERSEDED_PREFIX, superseded_prefix};
use super::write;
use crate::catalog;
use crate::error::{Error, Result};
use crate::frontier::{Snapshot, Xid};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::{QualifiedName, Sql, sql};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A compaction that this backend has made.
#[derive(Clone)]
struct Compaction {
    xid: Xid,
    /// The transactions whose batches it has rewritten.
    committed: Snapshot,
}

thread_local! {
    /// By the new row type.
    static COMPACTIONS: RefCell<BTreeMap<Relation, Compaction>> = RefCell::default();
}

fn is_superseded(attribute: &Column) -> bool {
    attribute.name.starts_with(SUPERSEDED_PREFIX)
}

/// The attributes of each column: the current one first, and then the superseded ones, the newest first.
fn attributes_by_column(row_type: Relation) -> Vec<Vec<Column>> {
    let mut by_prefix = BTreeMap::<String, Vec<Column>>::new();
    for attribute in row_type.columns().into_iter().rev() {
        let prefix = if is_superseded(&attribute) {
            attribute.name.trim_end_matches(|character: char| character.is_ascii_digit()).into()
        } else {
            superseded_prefix(&attribute.name)
        };
        by_prefix.entry(prefix).or_default().push(attribute);
    }
    for attributes in by_prefix.values_mut() {
        attributes.sort_by_key(is_superseded);
    }
    by_prefix.into_values().collect()
}

/// A column's value in the row `old`, in the type of the first of its attributes.
fn merged_value(attributes: &[Column], source_columns: &[Column]) -> Sql {
    let newest = &attributes[0];
    let followed = source_columns.iter().find(|column| column.name == newest.name && column.has_base_type_of(newest));
    let mut values = vec![sql!("old.{name}", name = Sql::name(&newest.name))];
    for superseded in &attributes[1..] {
        let value = sql!("CAST(old.{name} AS {of})", name = Sql::name(&superseded.name), of = newest.base_type());
        values.push(match followed {
            Some(column) => column.without_domains().padded(&value),
            None => value,
        });
    }
    sql!("coalesce({values})", values = Sql::list(values))
}

impl Log {
    pub(super) fn compact(self) -> Result<()> {
        // Whoever reads the log's rows has a lock on its source.
        self.source.lock_tree(LockMode::AccessExclusive);
        write::flush();
        let source_columns = self.source.columns();
        let mut declarations = Vec::new();
        let mut values = Vec::new();
        for attributes in attributes_by_column(self.row_type()?) {
            let newest = &attributes[0];
            let name = Sql::name(&newest.name);
            let value = merged_value(&attributes, &source_columns);
            if is_superseded(newest) && !newest.has_builtin_type() {
                // No column has this type any more, so its owner may drop it. `concat` runs no cast of a user's.
                declarations.push(sql!("{name} text", name));
                values.push(sql!("CASE num_nulls({value}) WHEN 0 THEN concat({value}) END", value));
            } else {
                declarations.push(sql!("{name} {of}", name, of = newest.base_type()));
                values.push(value);
            }
        }
        self.replace_row_type(Sql::list(declarations), Sql::list(values))?;

        let row_type = self.row_type()?;
        let committed = snapshot::with(SnapshotKind::Latest, snapshot::active);
        let compaction = Compaction { xid: transaction::xid(), committed };
        COMPACTIONS.with_borrow_mut(|compactions| compactions.insert(row_type, compaction));
        Ok(())
    }

    /// `values` compute a row of the new type from the row `old`.
    fn replace_row_type(self, declarations: Sql, values: Sql) -> Result<()> {
        let old_type = QualifiedName::internal(format!("row_{}_old", self.id));
        catalog::execute(&sql!(
            "ALTER TYPE {row_type} RENAME TO {old_name};
             CREATE TYPE {row_type} AS ({declarations});
             CREATE FUNCTION {convert}({old_type}[]) RETURNS {row_type}[] LANGUAGE sql
                 RETURN ARRAY(SELECT CAST(ROW({values}) AS {row_type}) FROM unnest($1) AS old);
             ALTER TABLE {table} ALTER rows TYPE {row_type}[] USING {convert}(rows), ALTER rows SET STORAGE EXTERNAL;
             DROP FUNCTION {convert};
             DROP TYPE {old_type}",
            row_type = self.row_type_name(),
            old_name = Sql::name(&old_type.name),
            old_type,
            convert = QualifiedName::internal(format!("convert_{}", self.id)),
            declarations,
            values,
            table = self.table()?.name()?
        ))
    }

    /// Refuses an active snapshot that is older than the last compaction. In another transaction, such a snapshot
    /// would see no batch. In the one that compacted, it would see all, even those that it should not. The log's table
    /// must be locked.
    pub(super) fn refuse_older_snapshot(self, table: Relation) -> Result<()> {
        let Ok(row_type) = self.row_type() else { return Ok(()) };
        let compaction = COMPACTIONS.with_borrow(|compactions| compactions.get(&row_type).cloned());
        let sees_too_much = compaction.is_some_and(|compaction| {
            Some(compaction.xid) == transaction::xid_if_any() && !snapshot::active().includes(&compaction.committed)
        });
        if sees_too_much || (!row_type.is_in_snapshot() && table.is_in_snapshot()) {
            return Err(Error::ReshapedSince(format!("a reader of {}", self.source)));
        }
        Ok(())
    }
}
