//! Chooses the due tables for which waves start now.
//!
//! A due table waits while a table upstream has failed, is blocked or is in another wave. It holds up nothing else by
//! that, with one exception. Say that `report` reads `left` and `right`, and each of these is due again whenever the
//! other is running. `report` would never find both free. So while a table waits for a wave, a table upstream of it
//! starts another only if that is likely to be over first.

use super::graph::Table;
use super::step::Stage;
use crate::timing::tables::{LONG_REFRESH, TimePoint};

#[derive(Default)]
pub(super) struct Choice {
    /// The positions of the tables that are free, with all those upstream.
    pub targets: Vec<usize>,
    /// The positions of the tables whose one source is yet to be refreshed by a wave. They join that wave.
    pub followers: Vec<usize>,
    /// When time alone will next give a table something to do.
    pub next: Option<TimePoint>,
}

/// What holds for a table or for one upstream of it.
#[derive(Clone, Copy, Default)]
struct Upstream {
    /// One has failed, has given way, or is blocked.
    is_stopped: bool,
    has_unfilled: bool,
    /// A wave has yet to do a long refresh of one.
    has_long_refresh: bool,
    /// When the oldest wave began that one is in.
    busy_since: Option<TimePoint>,
}

/// What the due tables among a table and those downstream ask of it.
#[derive(Clone, Copy, Default)]
struct Demand {
    is_needed: bool,
    /// If some of them wait for waves: when the latest of those waits began.
    awaited_since: Option<TimePoint>,
}

/// `long_refreshes` is how many long refreshes may run at once.
pub(super) fn choose<Id>(tables: &[Table<Id>], long_refreshes: usize, now: TimePoint) -> Choice {
    let upstream = look_upstream(tables, now);
    let demands = look_downstream(tables, &upstream, now);
    let is_reserved = find_reserved(tables, &demands, now);
    let mut candidates = Vec::new();
    for (position, table) in tables.iter().enumerate() {
        // A first fill may take hours. So it gets a wave of its own, and its readers come after it.
        let needs_fill = !table.pace.is_filled && demands[position].is_needed;
        let is_below_unfilled = table.inputs.iter().any(|&input| upstream[input].has_unfilled);
        let can_start = table.member.is_none() && !upstream[position].is_stopped && !is_below_unfilled;
        if can_start && (needs_fill || table.is_due(now)) {
            candidates.push((table.deadline(), position));
        }
    }
    candidates.sort();

    let mut room_for_long = long_refreshes.saturating_sub(count_long_refreshes(tables, &upstream, now));
    let mut choice = Choice { next: next_event(tables, now), ..Choice::default() };
    for (_, position) in candidates {
        let is_long = tables[position].pace.is_long();
        if is_long && room_for_long == 0 {
            continue;
        }
        let busy_since = upstream[position].busy_since;
        if busy_since.is_none() && !is_reserved[position] {
            choice.targets.push(position);
        } else if can_follow(tables, &tables[position], &demands, now) {
            choice.followers.push(position);
        } else if busy_since.is_none_or(|since| now.abs_diff(since) > LONG_REFRESH) {
            continue;
        }
        // A table that waits only for a quick wave keeps its turn, since its inputs may be busy whenever there is room.
        room_for_long -= usize::from(is_long);
    }
    choice
}

fn look_upstream<Id>(tables: &[Table<Id>], now: TimePoint) -> Vec<Upstream> {
    let mut found: Vec<Upstream> = Vec::with_capacity(tables.len());
    for table in tables {
        let mut own = Upstream {
            is_stopped: table.pace.is_blocked || table.pace.waits_until(now).is_some(),
            has_unfilled: !table.pace.is_filled,
            has_long_refresh: awaits_long_refresh(table),
            busy_since: table.member.as_ref().map(|member| member.wave.started_at),
        };
        for &input in &table.inputs {
            let above = found[input];
            own.is_stopped |= above.is_stopped;
            own.has_unfilled |= above.has_unfilled;
            own.has_long_refresh |= above.has_long_refresh;
            own.busy_since = own.busy_since.into_iter().chain(above.busy_since).min();
        }
        found.push(own);
    }
    found
}

fn look_downstream<Id>(tables: &[Table<Id>], upstream: &[Upstream], now: TimePoint) -> Vec<Demand> {
    let mut demands = vec![Demand::default(); tables.len()];
    for (position, table) in tables.iter().enumerate().rev() {
        let mut own = Demand::default();
        if table.member.is_none() && !upstream[position].is_stopped && table.is_due(now) {
            own = Demand { is_needed: true, awaited_since: upstream[position].busy_since };
        }
        for &reader in &table.readers {
            own.is_needed |= demands[reader].is_needed;
            own.awaited_since = own.awaited_since.max(demands[reader].awaited_since);
        }
        demands[position] = own;
    }
    demands
}

/// Whether each table, or one upstream, must stay free for a table that waits.
fn find_reserved<Id>(tables: &[Table<Id>], demands: &[Demand], now: TimePoint) -> Vec<bool> {
    let mut is_reserved = Vec::with_capacity(tables.len());
    for (table, demand) in tables.iter().zip(demands) {
        is_reserved.push(would_delay(table, demand, now) || table.inputs.iter().any(|&input| is_reserved[input]));
    }
    is_reserved
}

/// Whether a new wave of the table is likely to outlast the waves that are awaited. A wave that has lasted for some
/// time is expected to last for at least half as long again.
fn would_delay<Id>(table: &Table<Id>, demand: &Demand, now: TimePoint) -> bool {
    demand.awaited_since.is_some_and(|since| table.last_membership * 2 > now.abs_diff(since))
}

fn awaits_long_refresh<Id>(table: &Table<Id>) -> bool {
    table.pace.is_long() && table.member.as_ref().is_some_and(|member| member.stage != Stage::Done)
}

/// The long refreshes that are running or are about to. One that comes after another does not count yet.
fn count_long_refreshes<Id>(tables: &[Table<Id>], upstream: &[Upstream], now: TimePoint) -> usize {
    let mut count = 0;
    for table in tables {
        let Some(member) = &table.member else { continue };
        let has_turned_long = member.running_since.is_some_and(|since| now.abs_diff(since) > LONG_REFRESH);
        let comes_later = table.inputs.iter().any(|&input| upstream[input].has_long_refresh);
        count += usize::from(has_turned_long || (awaits_long_refresh(table) && !comes_later));
    }
    count
}

fn can_follow<Id>(tables: &[Table<Id>], table: &Table<Id>, demands: &[Demand], now: TimePoint) -> bool {
    if table.goes_first() || table.has_several_sources() {
        return false;
    }
    // A table that joined one wave after another would never be free for its readers.
    if table.readers.iter().any(|&reader| would_delay(table, &demands[reader], now)) {
        return false;
    }
    tables[table.inputs[0]].member.as_ref().is_some_and(|member| member.stage != Stage::Done)
}

fn next_event<Id>(tables: &[Table<Id>], now: TimePoint) -> Option<TimePoint> {
    let events = tables.iter().filter_map(|table| table.pace.waits_until(now).or_else(|| table.due_at()));
    events.filter(|&time| time > now).min()
}
