//! Chooses when a key's next version starts.
//!
//! dbt starts a version at `updated_at`, even if that leaves an interval empty, negative or overlapping. A run takes the
//! first of these values that leaves the key's intervals sound: `updated_at`, the clock, the end of the last version,
//! and the value just after that version's bounds. A start before `valid_to_current` is preferred.
//!
//! For example, a key's last version starts in the year 2200, and the key changes today. `updated_at` and the clock are
//! too early, and that version has no end. So the next version starts one microsecond after the last.
//!
//! The expressions here are on a row of the source that is joined to its latest version.

use super::bounds::clock;
use super::layout::SnapshotLayout;
use crate::catalog::builder_options::HardDeletes;
use crate::pg::backend::time::Timestamp;
use crate::scd::scale::Scale;
use crate::sql::{Sql, sql};

/// The start of the next version, which is NULL if no value serves.
pub fn next_start(layout: &SnapshotLayout) -> Sql {
    let as_start = |moment: &Sql| layout.start_type.cast(moment);
    let just_after = |moment: &Sql| as_start(&layout.scale().after(moment));
    // A version that was moved from its `updated_at` has kept its id, which no other version may get.
    let updated_at = sql!("CASE WHEN (updated_at = last_updated_at) IS NOT TRUE THEN updated_at END");
    let mut preferred = vec![as_start(&updated_at)];
    preferred.extend(clocks(layout).iter().map(as_start));

    let last_end = as_start(&sql!("last_end"));
    let after_bounds = just_after(&sql!("greatest(last_start, {last_end})", last_end));
    let mut fallbacks = vec![last_end, after_bounds.clone()];
    if layout.options.versions.valid_to_current.is_some() {
        // The preferred values serve after `valid_to_current` too. And `after_bounds` may be just that value.
        fallbacks = [preferred.clone(), fallbacks, vec![just_after(&after_bounds)]].concat();
    }

    let case = |condition: Sql, moment: &Sql| sql!("WHEN {condition} THEN {moment}", condition, moment);
    let mut cases: Vec<Sql> = preferred.iter().map(|moment| case(is_in_time(layout, moment), moment)).collect();
    cases.extend(fallbacks.iter().map(|moment| case(may_follow(layout, moment), moment)));
    let start = sql!("CASE {cases} END", cases = Sql::join(cases, " "));
    // Plans on `steps` are kept, so the type of `starts` must stay the same when a column loses its limit.
    if layout.scale() == Scale::Text { sql!("CAST({start} AS text)", start) } else { start }
}

/// The date of a delete that no version follows. As in dbt, it is as fine as `valid_to` allows. `None` if the snapshot
/// dates no such deletes by the clock.
pub fn deleted_at(layout: &SnapshotLayout) -> Option<Sql> {
    if layout.options.hard_deletes != HardDeletes::Invalidate || !Scale::of(&layout.end_type).is_time() {
        return None;
    }
    let clock = layout.end_type.cast(&clock());
    Some(sql!(
        "CASE WHEN copies IS NULL AND {is_in_time} THEN {clock} END",
        is_in_time = is_in_time(layout, &clock),
        clock
    ))
}

/// dbt's clock is the start of the transaction. The present moment serves where a run has used that, or a later
/// time. A text has a clock only if it looks like a date, and a number has none.
fn clocks(layout: &SnapshotLayout) -> Vec<Sql> {
    let clocks = [clock(), sql!("CAST({now} AS timestamp)", now = Timestamp::now().to_sql())];
    let as_text = |clock: &Sql| {
        sql!(
            "CASE WHEN last_start::text COLLATE \"C\" ~ '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}' THEN to_char({clock},
                 'YYYY-MM-DD\"' || CASE substr(last_start, 11, 1) WHEN 'T' THEN 'T' ELSE ' ' END || '\"HH24:MI:SS.US') END",
            clock
        )
    };
    match layout.scale() {
        Scale::Time(_) => clocks.into(),
        Scale::Text => clocks.iter().map(as_text).collect(),
        Scale::Number | Scale::Other => Vec::new(),
    }
}

/// The condition that a version which starts at this moment leaves no interval empty, negative or overlapping. The
/// version that it closes must not end at `valid_to_current`, because that would leave it open.
fn may_follow(layout: &SnapshotLayout, moment: &Sql) -> Sql {
    let stays_open = match &layout.options.versions.valid_to_current {
        Some(end) => sql!("(is_open AND {moment} = {end})", moment, end),
        None => sql!("false"),
    };
    sql!(
        "{moment} IS NOT NULL AND ({moment} <= last_start OR {moment} < last_end OR {stays_open}) IS NOT TRUE",
        moment,
        stays_open
    )
}

/// The condition that a version may start at this moment, and that the moment is before `valid_to_current`.
fn is_in_time(layout: &SnapshotLayout, moment: &Sql) -> Sql {
    let may_follow = may_follow(layout, moment);
    match &layout.options.versions.valid_to_current {
        Some(end) => sql!("{may_follow} AND {moment} < {end}", may_follow, moment, end),
        None => may_follow,
    }
}
