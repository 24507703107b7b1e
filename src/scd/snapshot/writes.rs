//! The statements that write what `steps` calls for.

use super::bounds::{clock, is_open, open_end_after};
use super::layout::{SnapshotLayout, aliased};
use super::starts;
use super::steps::latest;
use crate::catalog::builder_options::HardDeletes;
use crate::sql::{Sql, sql};

/// Ends the open versions of the keys in `steps`. The statement finds them by key, so that it follows a row which the
/// owner is correcting just now.
pub fn close(layout: &SnapshotLayout) -> Sql {
    sql!(
        "UPDATE {table} AS source SET {valid_to} = closing.freshet$end
         FROM (SELECT {key}, {ends} AS freshet$end FROM steps WHERE is_open) AS closing
         WHERE ({parts}) = ({key}) AND {is_open}",
        ends = if starts::deleted_at(layout).is_some() { sql!("coalesce(deleted_at, starts)") } else { sql!("starts") },
        table = layout.table,
        valid_to = Sql::name(&layout.options.versions.valid_to),
        key = layout.key(),
        parts = Sql::list(&layout.options.versions.key),
        is_open = is_open(&layout.options.versions)
    )
}

/// Adds a version for each row of the source in `steps`. A version that does not start at its `updated_at` has both
/// values in its id.
pub fn add_versions(layout: &SnapshotLayout) -> Sql {
    let dated_key = [layout.key_aliases(), vec![sql!("updated_at")]].concat();
    let id = sql!(
        "CASE WHEN starts = {updated_at} THEN {usual} ELSE {moved} END",
        updated_at = layout.start_type.cast(&sql!("updated_at")),
        usual = hash(dated_key.clone()),
        moved = hash(dated_key.into_iter().chain([sql!("starts")]))
    );
    let versions = NewVersions {
        rows: sql!("steps WHERE copies IS NOT NULL"),
        prefix: sql!("new"),
        id,
        updated_at: sql!("updated_at"),
        is_deleted: sql!("'False'"),
    };
    insert(layout, versions)
}

/// The open versions of the keys that the source has lost.
pub fn deleted_versions(layout: &SnapshotLayout) -> Sql {
    sql!(
        "SELECT {columns}, {id} AS old_id, gone.freshet$end AS starts
         FROM {table} AS source, (SELECT {key}, starts AS freshet$end FROM steps WHERE copies IS NULL) AS gone
         WHERE ({parts}) = ({key}) AND {is_open}",
        columns = layout.columns_as(sql!("old")),
        id = Sql::name(&layout.options.id_column),
        table = layout.table,
        key = layout.key(),
        parts = Sql::list(&layout.options.versions.key),
        is_open = is_open(&layout.options.versions)
    )
}

/// Adds a version that stands for a delete, for each of `deleted_versions`.
pub fn add_deletes(layout: &SnapshotLayout) -> Sql {
    let versions = NewVersions {
        rows: sql!("deleted_versions"),
        prefix: sql!("old"),
        id: hash([sql!("old_id"), clock()]),
        updated_at: if layout.scale().is_time() { clock() } else { sql!("starts") },
        is_deleted: sql!("'True'"),
    };
    insert(layout, versions)
}

/// The rows to add as versions, and the expressions on them for the snapshot's own columns.
struct NewVersions {
    rows: Sql,
    /// The prefix of the aliases under which the rows have the source's columns.
    prefix: Sql,
    id: Sql,
    updated_at: Sql,
    is_deleted: Sql,
}

fn insert(layout: &SnapshotLayout, new: NewVersions) -> Sql {
    let versions = &layout.options.versions;
    let own_names = layout.options.own_columns().into_iter().map(|name| Sql::name(name));
    let mut own_values = vec![new.id, new.updated_at, sql!("starts"), open_end_after(versions, &sql!("starts"))];
    if versions.is_deleted.is_some() {
        own_values.push(new.is_deleted);
    }
    sql!(
        "INSERT INTO {table} ({names}) SELECT {values} FROM {rows}",
        table = layout.table,
        names = Sql::list(layout.names().chain(own_names)),
        values = Sql::list(layout.aliases(new.prefix).chain(own_values)),
        rows = new.rows
    )
}

/// The hash that dbt's `snapshot_hash_arguments` gives.
fn hash(parts: impl IntoIterator<Item = Sql>) -> Sql {
    let parts = parts.into_iter().map(|part| sql!("coalesce(CAST({part} AS varchar), '')", part));
    sql!("pg_catalog.md5({text})", text = Sql::join(parts, " || '|' || "))
}

/// Moves a start at `infinity`, and the end of the version before it, to the clock or after the key's other
/// bounds. Only the keys that need a later version are changed.
pub fn redate_infinite(layout: &SnapshotLayout) -> Sql {
    let versions = &layout.options.versions;
    let last_finite = layout.start_type.cast(&sql!("max(freshet$bound) FILTER (WHERE freshet$bound < 'infinity')"));
    sql!(
        "UPDATE {table} AS source
         SET {valid_from} = CASE WHEN {valid_from} = 'infinity' THEN freshet$at ELSE {valid_from} END,
             {valid_to} = CASE WHEN {valid_to} = 'infinity' AND NOT {is_open} THEN freshet$at ELSE {valid_to} END
         FROM (SELECT {key}, greatest({clock}, {next}) AS freshet$at
               FROM (SELECT {aliased}, unnest(ARRAY[{valid_from}, CASE WHEN NOT {is_open} THEN {valid_to} END]) AS freshet$bound
                     FROM {table} AS source WHERE ({parts}) IN (SELECT {key} FROM steps WHERE starts IS NULL)) AS bounds
               GROUP BY {key}) AS stuck
         WHERE ({parts}) = ({key}) AND ({valid_from} = 'infinity' OR {valid_to} = 'infinity' AND NOT {is_open})",
        table = layout.table,
        valid_from = Sql::name(&versions.valid_from),
        valid_to = Sql::name(&versions.valid_to),
        is_open = is_open(&layout.options.versions),
        key = layout.key(),
        clock = layout.start_type.cast(&clock()),
        next = layout.scale().after(&last_finite),
        aliased = aliased(&versions.key),
        parts = Sql::list(&versions.key)
    )
}

/// A query for after the writes. It finds a key of `steps` that does not have just the open version that it should.
pub fn altered_key(layout: &SnapshotLayout) -> Sql {
    let is_added = match layout.options.hard_deletes {
        HardDeletes::NewRecord => sql!("true"),
        HardDeletes::Ignore | HardDeletes::Invalidate => sql!("copies IS NOT NULL"),
    };
    sql!(
        "SELECT FROM (SELECT {key}, starts, {is_added} AS is_added FROM steps) AS steps
         LEFT JOIN ({latest}) AS latest USING ({key})
         WHERE CASE WHEN is_added THEN open_versions = 1 AND valid_from = starts ELSE open_versions = 0 END IS NOT TRUE
         LIMIT 1",
        key = layout.key(),
        is_added,
        latest = latest(layout)
    )
}
