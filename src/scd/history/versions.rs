//! The queries that fold states into versions.
//!
//! A version is a run of states with the same tracked values, and has the values of the last of them. Clocks can step
//! back, so each run starts at least a microsecond after the run before it. Here `city` is tracked and `visits` is not:
//!
//! | State | Committed at | Version |
//! |---|---|---|
//! | Boston, 0 (stored) | 09:00 | |
//! | Boston, 1 | 10:00 | Boston, 1 from 09:00 to 10:05 |
//! | Denver, 1 | 10:05 | Denver, 1 from 10:05 to 10:05:00.000001 |
//! | Austin, 1 | 10:04 | Austin, 1 from 10:05:00.000001 on |

use super::layout::{Content, Field, HistoryLayout};
use crate::rows::tid::TID_COLUMN;
use crate::scd::type2::{self, image_of};
use crate::sql::{Sql, sql};

/// The column in which the writer looks for the `ctid` of a version that it replaces.
fn tid_column() -> Sql {
    Sql::name(TID_COLUMN)
}

/// The latest stored version of each key in `states`.
pub fn latest(layout: &HistoryLayout) -> Sql {
    sql!(
        "SELECT latest.* FROM (SELECT DISTINCT {keys} FROM states) AS wanted CROSS JOIN LATERAL (
             SELECT ctid AS {tid}, * FROM {stored} WHERE {same} ORDER BY {valid_from} DESC LIMIT 1) AS latest",
        tid = tid_column(),
        keys = layout.keys(),
        stored = layout.stored(),
        same = layout.same_key(),
        valid_from = layout.alias_of(Content::ValidFrom)
    )
}

/// The versions that [`of_timeline`] replaces.
pub fn open(layout: &HistoryLayout) -> Sql {
    sql!("SELECT * FROM latest WHERE {is_current}", is_current = layout.alias_of(Content::IsCurrent))
}

/// Each key's `latest` version as a state with the `version` -1, and then its `states`. A key is not `sound` once it
/// has been NULL or in two rows.
pub fn timeline(layout: &HistoryLayout) -> Sql {
    sql!(
        "SELECT *, NOT bool_or(is_faulty) OVER (PARTITION BY {keys} ORDER BY version) AS sound FROM (
             SELECT *, is_repeated OR {is_null}
                 OR (NOT replaces AND lag(live, 1, false) OVER (PARTITION BY {keys} ORDER BY version)) AS is_faulty
             FROM (
                 SELECT {values}, version, committed_at, live, replaces, is_repeated, NULL::tid AS {tid} FROM states
                 UNION ALL
                 SELECT {values}, -1, CASE WHEN {is_current} THEN {valid_from} ELSE {valid_to} END, {is_current},
                     true, false, {tid}
                 FROM latest) AS steps) AS steps",
        tid = tid_column(),
        keys = layout.keys(),
        is_null = layout.has_null_key(),
        values = layout.values(),
        is_current = layout.alias_of(Content::IsCurrent),
        valid_from = layout.alias_of(Content::ValidFrom),
        valid_to = layout.alias_of(Content::ValidTo)
    )
}

/// The versions for the sound states in `timeline`. `run` numbers the runs of a key. The first run continues the
/// stored version, if there is one.
pub fn of_timeline(layout: &HistoryLayout) -> Sql {
    let tracked = layout.fields.iter().filter(|field| field.content == Content::Followed { is_tracked: true });
    let kept = |field: &Field| match field.content {
        Content::DurableKey => first_durable_key(layout, field),
        _ => sql!("CASE WHEN run = 1 THEN latest.{alias} END", alias = field.alias),
    };
    sql!(
        "WITH marked AS (
             SELECT *, CASE WHEN live THEN {mark} ELSE ''::bytea END AS mark FROM timeline WHERE sound
         ), bounded AS (
             SELECT *, mark IS DISTINCT FROM lag(mark) OVER steps AS starts,
                 mark IS DISTINCT FROM lead(mark) OVER steps AS ends
             FROM marked WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
         ), numbered AS (
             SELECT *, count(*) FILTER (WHERE starts) OVER steps AS run, first_value({tid}) OVER steps AS first_tid
             FROM bounded WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
         ), dated AS (
             SELECT *, max(committed_at - run * interval '1 microsecond') FILTER (WHERE starts) OVER steps
                 + run * interval '1 microsecond' AS since
             FROM numbered WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
         ), runs AS (
             SELECT *, lead(since) OVER (PARTITION BY {keys} ORDER BY version) AS until FROM dated WHERE ends
         )
         SELECT {list} FROM runs LEFT JOIN latest ON latest.{tid} = first_tid WHERE live",
        tid = tid_column(),
        mark = image_of(tracked.map(|field| field.alias.clone())),
        keys = layout.keys(),
        list = row(layout, sql!("run > 1 OR latest.{tid} IS NULL", tid = tid_column()), kept)
    )
}

/// All versions of a key have the durable key of its first. That version is stored, or else is among the `runs`, where
/// it may spell the key in another way than the later ones.
fn first_durable_key(layout: &HistoryLayout, field: &Field) -> Sql {
    let stored = field.within(sql!("latest"));
    if layout.key_fields().all(|part| part.of.equal_is_identical) {
        return stored;
    }
    sql!(
        "first_value(coalesce({stored}, {new})) OVER (PARTITION BY {keys} ORDER BY run)",
        stored,
        new = layout.surrogate_keys.durable_key(),
        keys = Sql::list(layout.key_fields().map(|part| part.within(sql!("runs"))))
    )
}

/// The first version of each row in `present`.
pub fn first(layout: &HistoryLayout, moment: &Sql) -> Sql {
    sql!(
        "SELECT {list} FROM (SELECT *, {moment} AS since, NULL::timestamptz AS until FROM present) AS runs",
        list = row(layout, sql!("true"), |_| sql!("NULL")),
        moment
    )
}

/// A query for after the write. It finds one of `versions` that the history does not have with its bounds.
pub fn altered(layout: &HistoryLayout) -> Sql {
    sql!(
        "SELECT FROM versions AS wanted WHERE NOT EXISTS (
             SELECT FROM {stored} WHERE {same} AND stored.{valid_from} = wanted.{valid_from}
                 AND stored.{valid_to} IS NOT DISTINCT FROM wanted.{valid_to} AND stored.{is_current} = wanted.{is_current})
         LIMIT 1",
        stored = layout.stored(),
        same = layout.same_key(),
        valid_from = layout.alias_of(Content::ValidFrom),
        valid_to = layout.alias_of(Content::ValidTo),
        is_current = layout.alias_of(Content::IsCurrent)
    )
}

/// The history's columns for a row of `runs`. `kept` gives the value that the stored version has in a column, or NULL
/// where the condition `is_new` holds.
fn row(layout: &HistoryLayout, is_new: Sql, kept: impl Fn(&Field) -> Sql) -> Sql {
    let keys = &layout.surrogate_keys;
    let value = |field: &Field| match field.content {
        Content::Followed { .. } => field.within(sql!("runs")),
        Content::Kept => match &field.default {
            Some(default) => {
                let default = field.of.cast(default);
                sql!("CASE WHEN {is_new} THEN {default} ELSE {kept} END", is_new, default, kept = kept(field))
            }
            None => kept(field),
        },
        Content::VersionKey => sql!("coalesce({kept}, {new})", kept = kept(field), new = keys.version_key()),
        Content::DurableKey => sql!("coalesce({kept}, {new})", kept = kept(field), new = keys.durable_key()),
        Content::ValidFrom => sql!("since"),
        Content::ValidTo => type2::valid_to(&layout.versions, &field.of, &sql!("since"), sql!("until")),
        Content::IsCurrent => sql!("until IS NULL"),
    };
    Sql::list(layout.fields.iter().map(|field| field.filled_with(&value(field))))
}
