//! The queries for states that a transaction's net change does not tell by itself.
//!
//! A key may have been in two rows for a time. For example, key 1 has the row red, gains the row blue, and then loses
//! red. The last change alone looks like a delete, but it leaves the state blue. So all the key's rows are counted.
//!
//! A new column with a default changes every row, and the log has none of those rows. They are worked out backwards,
//! from the later changes and from the rows that the source has now.

use super::layout::{Content, HistoryLayout};
use super::states::changes;
use crate::capture::Fill;
use crate::pg::backend::time::Timestamp;
use crate::scd::type2::image_of;
use crate::sql::{Sql, sql};

/// `states`, with those of each key that `timeline` finds in two rows worked out from all its rows. Such a key
/// has a state after each commit that leaves it in one row or in none.
///
/// In `spans`, `total` counts the key's rows after each commit, and `copies` counts those that equal this row. After a
/// gap, a key that gains a row may have lost its stored row unseen, so the stored row is then not counted.
pub fn repaired_states(layout: &HistoryLayout, has_gap: bool) -> Sql {
    let is_stale = sql!("(SELECT sum(w) > 0 FROM moves AS wanted WHERE {same})", same = layout.same_key());
    sql!(
        "WITH faulty AS (
             SELECT DISTINCT {keys} FROM timeline WHERE NOT sound AND NOT {is_null}
         ), moves AS (
             SELECT stored.* FROM ({changes}) AS stored JOIN faulty AS wanted ON {same}
         ), spans AS (
             SELECT *, sum(w) OVER (PARTITION BY {keys} ORDER BY version) AS total,
                 sum(w) OVER alike AS copies, lead(version) OVER alike AS until
             FROM (
                 TABLE moves
                 UNION ALL
                 SELECT {values}, -1, NULL, 1 FROM latest AS stored
                 WHERE {is_current} AND EXISTS (SELECT FROM faulty AS wanted WHERE {same}) AND {is_stale} IS NOT TRUE
             ) AS moves WINDOW alike AS (PARTITION BY {keys}, {image} ORDER BY version)
         ), commits AS (
             SELECT DISTINCT {keys}, version, committed_at, total FROM spans WHERE version >= 0 AND total <= 1
         )
         (SELECT DISTINCT ON ({wanted_keys}, wanted.version) {stored_values}, wanted.version, wanted.committed_at,
              copies > 0 AND wanted.total = 1 OR w > 0 AND stored.version = wanted.version AS live,
              true AS replaces, false AS is_repeated
          FROM commits AS wanted JOIN spans AS stored
              ON {same} AND stored.version <= wanted.version AND (until IS NULL OR wanted.version < until)
          ORDER BY {wanted_keys}, wanted.version, live DESC, stored.version DESC)
         UNION ALL
         SELECT * FROM states AS stored WHERE NOT EXISTS (SELECT FROM faulty AS wanted WHERE {same})",
        keys = layout.keys(),
        is_null = layout.has_null_key(),
        changes = changes(layout),
        same = layout.same_key(),
        values = layout.values(),
        is_current = layout.alias_of(Content::IsCurrent),
        is_stale = if has_gap { is_stale } else { sql!("false") },
        image = image_of(layout.followed().map(|field| field.alias.clone())),
        wanted_keys = Sql::list(layout.key_fields().map(|field| field.within(sql!("wanted")))),
        stored_values = Sql::list(layout.followed().map(|field| field.within(sql!("stored"))))
    )
}

/// `states`, and the state of every other row at each commit that gave a new column its default.
pub fn with_filled_states(layout: &HistoryLayout, fills: &[Fill]) -> Sql {
    let mut commits: Vec<(i64, Timestamp)> = fills.iter().filter_map(|fill| fill.commit).collect();
    commits.dedup();
    let filled = commits.into_iter().map(|(version, committed_at)| filled_states(layout, fills, version, committed_at));
    Sql::join([sql!("TABLE states")].into_iter().chain(filled), " UNION ALL ")
}

/// The states of one such commit. A row was then as its next change found it, or else as it is in `present`, but
/// without the defaults that came later.
fn filled_states(layout: &HistoryLayout, fills: &[Fill], version: i64, committed_at: Timestamp) -> Sql {
    let later: Vec<&Fill> = fills.iter().filter(|fill| fill.commit.is_none_or(|(other, _)| other > version)).collect();
    let values = layout.followed().map(|field| {
        let is_filled_later = later.iter().any(|fill| fill.column == field.name);
        if is_filled_later { field.of.cast(&sql!("NULL")) } else { field.alias.clone() }
    });
    sql!(
        "SELECT {values_then}, {version}, {committed_at}, true, true, false FROM (
             SELECT DISTINCT ON ({keys}) * FROM (
                 SELECT * FROM ({changes}) AS changes WHERE version > {version}
                 UNION ALL
                 SELECT {values}, NULL, NULL, -1 FROM present) AS later
             ORDER BY {keys}, version NULLS LAST, w) AS stored
         WHERE w < 0 AND NOT EXISTS (SELECT FROM states AS wanted WHERE {same} AND wanted.version = {version})",
        values_then = Sql::list(values),
        version,
        committed_at = committed_at.to_sql(),
        keys = layout.keys(),
        changes = changes(layout),
        values = layout.values(),
        same = layout.same_key()
    )
}

/// The open versions in `latest` with the values of their `states`, and without those that have no row.
pub fn corrected_versions(layout: &HistoryLayout) -> Sql {
    let values = layout.fields.iter().map(|field| match field.content {
        Content::Followed { .. } => field.within(sql!("wanted")),
        _ => field.within(sql!("stored")),
    });
    sql!(
        "SELECT {values} FROM latest AS stored JOIN states AS wanted ON {same} WHERE live AND stored.{is_current}",
        values = Sql::list(values),
        same = layout.same_key(),
        is_current = layout.alias_of(Content::IsCurrent)
    )
}
