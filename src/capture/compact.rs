//! Gives a log a new row type once the old one has no room for another attribute.
//!
//! PostgreSQL's limit counts dropped attributes, and forerunners take room too. The new type has one attribute for
//! each column, and the pending batches are rewritten for it. As after any rewrite, older snapshots cannot read them.

use super::log::Log;
use super::raw::widening::{SUPERSEDED_PREFIX, superseded_prefix};
use super::write;
use crate::catalog;
use crate::error::{Error, Result};
use crate::frontier::{Snapshot, Xid};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::sql::{QualifiedName, Sql, sql};
use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    /// By the new row type: the transaction in which this backend made it, and what had committed by then.
    static COMPACTED: RefCell<BTreeMap<Relation, (Xid, Snapshot)>> = RefCell::default();
}

/// How the names of the forerunners start that belong with this attribute, which may be one of them.
fn family(attribute: &Column) -> String {
    if attribute.name.starts_with(SUPERSEDED_PREFIX) {
        return attribute.name.trim_end_matches(|character: char| character.is_ascii_digit()).into();
    }
    superseded_prefix(&attribute.name)
}

/// A column's value in the row `old`, from its attributes, newest first. `followed` is the source's column.
fn merged(attributes: &[Column], followed: Option<&Column>) -> Sql {
    let newest = &attributes[0];
    let followed = followed.filter(|column| column.has_base_type_of(newest)).map(Column::without_domains);
    let mut values = vec![sql!("old.{name}", name = Sql::name(&newest.name))];
    for forerunner in &attributes[1..] {
        let value = sql!("CAST(old.{name} AS {of})", name = Sql::name(&forerunner.name), of = newest.base_type());
        values.push(followed.as_ref().map_or(value.clone(), |column| column.padded(&value)));
    }
    sql!("coalesce({values})", values = Sql::list(values))
}

impl Log {
    pub(super) fn compact(self) -> Result<()> {
        // Whoever reads the log's rows has a lock on its source.
        self.source.lock_tree(LockMode::AccessExclusive);
        write::flush();
        let mut families = BTreeMap::<String, Vec<Column>>::new();
        for attribute in self.row_type()?.columns().into_iter().rev() {
            families.entry(family(&attribute)).or_default().push(attribute);
        }
        let columns = self.source.columns();
        let (mut declarations, mut values) = (Vec::new(), Vec::new());
        for attributes in families.values_mut() {
            attributes.sort_by_key(|attribute| attribute.name.starts_with(SUPERSEDED_PREFIX));
            let newest = &attributes[0];
            let name = Sql::name(&newest.name);
            let value = merged(attributes, columns.iter().find(|column| column.name == newest.name));
            if newest.name.starts_with(SUPERSEDED_PREFIX) && !newest.has_builtin_type() {
                // No column has this type any more, so its owner may drop it. `concat` runs no cast of a user's.
                declarations.push(sql!("{name} text", name));
                values.push(sql!("CASE num_nulls({value}) WHEN 0 THEN concat({value}) END", value));
            } else {
                declarations.push(sql!("{name} {of}", name, of = newest.base_type()));
                values.push(value);
            }
        }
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
            declarations = Sql::list(declarations),
            values = Sql::list(values),
            table = self.table()?.name()?
        ))?;
        let (row_type, committed) = (self.row_type()?, snapshot::with(SnapshotKind::Latest, snapshot::active));
        COMPACTED.with_borrow_mut(|compacted| compacted.insert(row_type, (transaction::xid(), committed)));
        Ok(())
    }

    /// The active snapshot would see no batch if it is older than the rewrite. In the transaction that rewrote
    /// them it would see all, even those that it should not. The log's table must be locked.
    pub(super) fn refuse_older_snapshot(self, table: Relation) -> Result<()> {
        let Ok(row_type) = self.row_type() else { return Ok(()) };
        let sees_too_much = match COMPACTED.with_borrow(|compacted| compacted.get(&row_type).cloned()) {
            Some((xid, committed)) => {
                Some(xid) == transaction::xid_if_any() && !snapshot::active().includes(&committed)
            }
            None => false,
        };
        if sees_too_much || (!row_type.is_in_snapshot() && table.is_in_snapshot()) {
            return Err(Error::ReshapedSince(format!("a reader of {}", self.source)));
        }
        Ok(())
    }
}
