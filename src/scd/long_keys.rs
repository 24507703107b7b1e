//! Lets a write go on when a key is too long for a B-tree, by trading freshet's B-trees for hash indexes.

use super::version_index::{VersionIndex, is_too_large};
use crate::catalog::definitions::{Definition, TableKind};
use crate::error::Result;
use crate::pg::relation::{Index, Relation};
use crate::pg::transaction;
use crate::profile;
use crate::refresh::as_owner;
use crate::sql::Sql;

const DEPENDENT_OBJECTS_STILL_EXIST: &str = "2BP01";

/// A B-tree that freshet has made on a builder's key.
struct KeyTree {
    index: VersionIndex,
    btree: Index,
}

/// Runs `write` in a subtransaction. If a key is too long for freshet's B-trees, replaces those and runs it again.
pub fn with_room_for_long_keys<T>(definition: &Definition, mut write: impl FnMut() -> Result<T>) -> Result<T> {
    let error = match transaction::in_subtransaction(&mut write) {
        Err(error) if is_too_large(&error) => error,
        other => return other,
    };
    let trees = key_trees(definition)?;
    if trees.is_empty() {
        return Err(error);
    }
    profile::abandon();
    let second_try = transaction::in_subtransaction(|| {
        as_owner(definition, || drop_btrees(&trees))?;
        as_owner(definition, || create_hash_indexes(&trees))?;
        let written = write()?;
        // A table that was empty before the write has no hash index yet.
        as_owner(definition, || create_hash_indexes(&trees))?;
        Ok(written)
    });
    match second_try {
        Err(cause) if cause.sqlstate() == DEPENDENT_OBJECTS_STILL_EXIST => {
            Err(error.with_hint("Drop the foreign keys that refer to its primary key, or refer to version_sk."))
        }
        other => other,
    }
}

fn drop_btrees(trees: &[KeyTree]) -> Result<()> {
    for tree in trees {
        tree.index.drop_btree(&tree.btree)?;
    }
    Ok(())
}

fn create_hash_indexes(trees: &[KeyTree]) -> Result<()> {
    for tree in trees {
        tree.index.create_hash_index()?;
    }
    Ok(())
}

/// The B-tree on the builder's own table, and those on a snapshot's store.
fn key_trees(definition: &Definition) -> Result<Vec<KeyTree>> {
    let Definition { id, table, .. } = *definition;
    let mut found = Vec::new();
    // If the user has made a like index, freshet's is the older one.
    let candidates = table.indexes().into_iter().filter(|index| is_key_index(definition, index));
    if let Some(btree) = candidates.min_by_key(|index| index.relation) {
        let key = match definition.options.versions() {
            Some(versions) => versions.key.clone(),
            None => column_names(&btree),
        };
        found.push(KeyTree { index: VersionIndex { table, id, key }, btree });
    }
    if let Some(store) = Relation::find(&definition.result_table()?)
        && store != table
    {
        for btree in store.indexes().into_iter().filter(|index| !has_freshets_name(index)) {
            found.push(KeyTree { index: VersionIndex { table: store, id, key: column_names(&btree) }, btree });
        }
    }
    Ok(found)
}

fn is_key_index(definition: &Definition, index: &Index) -> bool {
    let is_on_key_and_start = definition.options.versions().is_some_and(|versions| {
        let mut wanted = versions.key.clone();
        wanted.push(Sql::name(&versions.valid_from));
        column_names(index) == wanted
    });
    match definition.kind {
        TableKind::Query => false,
        TableKind::Snapshot => name_of(index) == format!("freshet_{}_versions", definition.id),
        TableKind::History => index.is_unique && name_of(index).contains("_pkey") && is_on_key_and_start,
        TableKind::Dimension if index.is_unique || has_freshets_name(index) => false,
        TableKind::Dimension if definition.options.versions().is_some() => is_on_key_and_start,
        TableKind::Dimension => is_on_type1_key(definition, index),
    }
}

/// A type 1 dimension stores no options. The only record of its key is the label with which its query shows a row in
/// an error, such as `(site, page, at)=(`. That label starts with the key.
fn is_on_type1_key(definition: &Definition, index: &Index) -> bool {
    let columns: Vec<&str> = index.columns.iter().flatten().map(String::as_str).collect();
    let label = Sql::literal(&format!("({}, ", columns.join(", ")));
    definition.query.contains(label.as_str().trim_end_matches('\''))
}

/// The engine's key indexes and the hash indexes have such a name. A long key does not stop those.
fn has_freshets_name(index: &Index) -> bool {
    name_of(index).starts_with("freshet_")
}

fn name_of(index: &Index) -> String {
    index.relation.name().map(|name| name.name).unwrap_or_default()
}

fn column_names(index: &Index) -> Vec<Sql> {
    index.columns.iter().flatten().map(|name| Sql::name(name)).collect()
}
