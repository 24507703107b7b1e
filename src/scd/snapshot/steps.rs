//! The queries that compare the source's rows with the latest versions.
//!
//! Their result is `steps`, with a row for each key that needs a write or is at fault. It has these columns after the
//! key and the source's row:
//!
//! | Column | Meaning |
//! |---|---|
//! | `updated_at` | that of the source's row |
//! | `copies` | how many rows the source has for the key, or NULL for none |
//! | `open_versions`, `is_open` | how many open versions the key has, and whether it has one |
//! | `starts`, `deleted_at` | when the key's next version starts, and the date of a delete |
//!
//! `steps` leaves out the values of the latest version, since a query has at most 1,664 columns.

use super::bounds::is_open;
use super::layout::{ComparedKeys, SnapshotLayout, aliased};
use super::starts;
use crate::catalog::builder_options::{HardDeletes, Strategy};
use crate::error::KeyFault;
use crate::sql::{Sql, sql};

/// The distinct keys in these rows of the store.
pub fn keys_of(layout: &SnapshotLayout, rows: &Sql) -> Sql {
    sql!("SELECT DISTINCT {key} FROM ({rows}) AS source", key = aliased(&layout.stored_key), rows)
}

/// A query for the position of a part of the key that is NULL in some row.
pub fn null_key(layout: &SnapshotLayout) -> Sql {
    let (rows, key) = if layout.compared == ComparedKeys::Changed {
        (sql!("changed_keys"), layout.key_aliases())
    } else {
        (sql!("{store}", store = layout.store), layout.stored_key.clone())
    };
    let case = |(position, part): (usize, &Sql)| sql!("WHEN num_nulls({part}) > 0 THEN '{position}'", part, position);
    let cases = Sql::join(key.iter().enumerate().map(case), " ");
    sql!("SELECT CASE {cases} END FROM {rows} WHERE num_nulls({key}) > 0 LIMIT 1", cases, rows, key = Sql::list(&key))
}

/// The query for `steps`.
pub fn query(layout: &SnapshotLayout) -> Sql {
    let ignores_deletes = layout.options.hard_deletes == HardDeletes::Ignore;
    let deleted_at = match starts::deleted_at(layout) {
        Some(moment) => sql!(", {moment} AS deleted_at", moment),
        None => Sql::default(),
    };
    sql!(
        "SELECT {key}, {values}, updated_at, copies, open_versions, is_open, {starts} AS starts{deleted_at}
         FROM ({incoming}) AS incoming {join} JOIN ({latest}) AS latest USING ({key})
         WHERE copies > 1 OR open_versions > 1 OR CASE WHEN copies IS NULL THEN is_open AND NOT is_deleted
             ELSE updated_at IS NULL OR is_open IS NOT TRUE OR is_deleted OR {differs} END",
        key = layout.key(),
        values = Sql::list(layout.aliases(sql!("new"))),
        starts = starts::next_start(layout),
        deleted_at,
        incoming = incoming(layout),
        join = if ignores_deletes { sql!("LEFT") } else { sql!("FULL") },
        latest = latest(layout),
        differs = differs(layout)
    )
}

/// The source's rows for the compared keys.
fn incoming(layout: &SnapshotLayout) -> Sql {
    sql!(
        "SELECT {key}, {columns}, {updated_at} AS updated_at, count(*) OVER (PARTITION BY {parts}) AS copies
         FROM {store} AS source WHERE {is_compared}",
        key = aliased(&layout.key_as_kept(&layout.stored_key)),
        columns = layout.columns_as(sql!("new")),
        updated_at = layout.options.updated_at,
        parts = Sql::list(&layout.stored_key),
        store = layout.store,
        is_compared = is_compared(layout, &layout.stored_key, sql!("TABLE changed_keys"))
    )
}

/// Each compared key's open version, or else its last. In a table that dbt wrote, the versions may be out of order, so
/// the key's latest bounds are taken from all its versions.
pub fn latest(layout: &SnapshotLayout) -> Sql {
    let options = layout.options;
    let versions = &options.versions;
    let is_deleted = match &versions.is_deleted {
        Some(column) => sql!("({column} = 'True') IS TRUE", column = Sql::name(column)),
        None => sql!("false"),
    };
    let changed = sql!("SELECT {key} FROM changed_keys", key = Sql::list(layout.key_as_kept(&layout.key_aliases())));
    sql!(
        "SELECT DISTINCT ON ({key}) *, count(*) FILTER (WHERE is_open) OVER same_key AS open_versions,
             max(valid_from) OVER same_key AS last_start, max(old_updated_at) OVER same_key AS last_updated_at,
             max(valid_to) FILTER (WHERE NOT is_open) OVER same_key AS last_end
         FROM (SELECT {parts}, {columns}, {id} AS old_id, {updated} AS old_updated_at, {valid_from} AS valid_from,
                   {valid_to} AS valid_to, {is_open} AS is_open, {is_deleted} AS is_deleted
               FROM {table} AS source WHERE {is_compared}) AS versions
         WINDOW same_key AS (PARTITION BY {key}) ORDER BY {key}, is_open DESC",
        key = layout.key(),
        parts = aliased(&versions.key),
        columns = layout.columns_as(sql!("old")),
        id = Sql::name(&options.id_column),
        updated = Sql::name(&options.updated_column),
        valid_from = Sql::name(&versions.valid_from),
        valid_to = Sql::name(&versions.valid_to),
        is_open = is_open(versions),
        is_deleted,
        table = layout.table,
        is_compared = is_compared(layout, &versions.key, changed)
    )
}

/// The condition that the run looks at a key. `changed` is a query for the changed keys, in the types of `key`.
fn is_compared(layout: &SnapshotLayout, key: &[Sql], changed: Sql) -> Sql {
    match layout.compared {
        ComparedKeys::Changed => sql!("({key}) IN ({changed})", key = Sql::list(key), changed),
        ComparedKeys::All | ComparedKeys::AllWithNewColumns => sql!("true"),
    }
}

/// The condition that the source's row needs a new version.
fn differs(layout: &SnapshotLayout) -> Sql {
    if layout.options.strategy == Strategy::Timestamp {
        return sql!("updated_at > coalesce(old_updated_at, valid_from)");
    }
    let checked = &layout.options.check_cols;
    // dbt takes every row for changed when it checks all columns and finds a new one.
    if checked.is_empty() && layout.compared == ComparedKeys::AllWithNewColumns {
        return sql!("true");
    }
    let mut differences = Vec::new();
    for (position, column) in layout.columns.iter().enumerate() {
        if checked.is_empty() || checked.contains(&column.source.name) {
            let new = column.as_kept(sql!("new{position}", position));
            differences.push(match column.kept_as.equals {
                Some(_) => sql!("{new} IS DISTINCT FROM old{position}", new, position),
                None => sql!("{new}::text IS DISTINCT FROM old{position}::text", new, position),
            });
        }
    }
    Sql::join(differences, " OR ")
}

/// A query for a key in `steps` that has the fault, as text.
pub fn key_with(layout: &SnapshotLayout, fault: KeyFault) -> Sql {
    let condition = match fault {
        KeyFault::Repeated => sql!("copies > 1"),
        KeyFault::Undated => sql!("copies = 1 AND updated_at IS NULL"),
        KeyFault::SeveralOpen => sql!("open_versions > 1"),
        KeyFault::TooEarly => sql!("starts IS NULL"),
    };
    sql!("SELECT concat_ws(', ', {key}) FROM steps WHERE {condition} LIMIT 1", key = layout.key(), condition)
}
