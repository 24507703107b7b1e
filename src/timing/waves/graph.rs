//! The tables that the scheduler refreshes, each after those that it reads.
//!
//! Tables refer to each other by their positions in that order. So one pass forward or backward over the tables answers
//! a question about everything upstream or downstream.

use super::step::Member;
use crate::timing::tables::{Pace, TimePoint};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// What the catalog says of a table.
#[derive(Clone, Default)]
pub struct Description<Id> {
    pub id: Id,
    /// `None` for a table that only its readers refresh.
    pub lag: Option<Duration>,
    /// Whether the table is `manual` or suspended. Its readers then take it for a plain table.
    pub is_left_alone: bool,
    /// All the tables that it reads, plain ones too.
    pub sources: Vec<Id>,
    pub reads_clock: bool,
    pub has_immutable_rows: bool,
    pub data_timestamp: Option<TimePoint>,
    pub retry_at: Option<TimePoint>,
}

#[derive(Default)]
pub(super) struct Table<Id> {
    pub description: Description<Id>,
    /// The positions of the sources that are in the graph.
    pub inputs: Vec<usize>,
    pub readers: Vec<usize>,
    /// Whether the table is always refreshed in one transaction with all those upstream.
    pub is_tied: bool,
    /// Whether a table upstream is left alone.
    pub is_held_back: bool,
    /// The shortest lag among the table and those downstream.
    pub shortest_lag: Option<Duration>,
    pub pace: Pace,
    pub member: Option<Member>,
    /// For how long its last wave had the table.
    pub last_membership: Duration,
    /// Whether its step has found its sources at different moments, since it was last current.
    pub was_out_of_step: bool,
    /// How many waves it has had to leave for that reason, here or upstream.
    pub missed_waves: u32,
}

/// After so many missed waves, a table is refreshed in one transaction with those upstream, which cannot miss.
const MOST_MISSED_WAVES: u32 = 3;

impl<Id> Table<Id> {
    /// Whether the table's next refresh belongs to the first step of a wave.
    pub fn goes_first(&self) -> bool {
        // A long refresh would hold up the tables upstream, so it tries again by itself.
        let gives_up = self.was_out_of_step && !self.pace.is_long();
        self.inputs.is_empty() || self.is_tied || gives_up || self.missed_waves >= MOST_MISSED_WAVES
    }

    pub fn has_several_sources(&self) -> bool {
        self.description.sources.len() > 1
    }

    pub fn deadline(&self) -> TimePoint {
        match self.description.lag {
            Some(lag) => self.pace.deadline(lag),
            None if self.pace.is_filled => TimePoint::MAX,
            None => TimePoint::ZERO,
        }
    }

    pub fn due_at(&self) -> Option<TimePoint> {
        self.description.lag.map(|lag| self.pace.due_at(lag))
    }

    pub fn is_due(&self, now: TimePoint) -> bool {
        self.due_at().is_some_and(|due_at| due_at <= now)
    }

    pub fn member_of(&self, wave: u64) -> Option<&Member> {
        self.member.as_ref().filter(|member| member.wave.number == wave)
    }

    pub fn member_of_mut(&mut self, wave: u64) -> Option<&mut Member> {
        self.member.as_mut().filter(|member| member.wave.number == wave)
    }
}

#[derive(Default)]
pub(super) struct Graph<Id> {
    pub tables: Vec<Table<Id>>,
    pub positions: BTreeMap<Id, usize>,
    /// The time from one plan to the next, at least.
    pub plan_spacing: Duration,
}

impl<Id: Ord + Copy + Default> Graph<Id> {
    pub fn new(descriptions: Vec<Description<Id>>) -> Self {
        let (left_alone, scheduled): (Vec<_>, Vec<_>) = descriptions.into_iter().partition(|table| table.is_left_alone);
        let left_alone: BTreeSet<Id> = left_alone.iter().map(|table| table.id).collect();
        let (ordered, in_cycles) = upstream_first(scheduled);
        let mut graph = Self::default();
        for description in ordered {
            graph.add(description, &left_alone);
        }
        for description in in_cycles {
            // Only a refresh that follows the sources upstream finds a cycle, and reports it.
            graph.add(description, &left_alone).is_tied = true;
        }
        graph.tie_clocks();
        for position in (0..graph.tables.len()).rev() {
            let table = &graph.tables[position];
            let of_readers = table.readers.iter().filter_map(|&reader| graph.tables[reader].shortest_lag);
            graph.tables[position].shortest_lag = of_readers.chain(table.description.lag).min();
        }
        graph.plan_spacing = plan_spacing(&graph.tables);
        graph
    }

    fn add(&mut self, description: Description<Id>, left_alone: &BTreeSet<Id>) -> &mut Table<Id> {
        let position = self.tables.len();
        let sources = &description.sources;
        let inputs: Vec<usize> = sources.iter().filter_map(|source| self.positions.get(source).copied()).collect();
        let mut is_held_back = sources.iter().any(|source| left_alone.contains(source));
        for &input in &inputs {
            self.tables[input].readers.push(position);
            is_held_back |= self.tables[input].is_held_back;
        }
        // The replay of immutable rows reads the logs upstream, which the refreshes there trim when they commit.
        let is_tied = description.has_immutable_rows;
        self.positions.insert(description.id, position);
        self.tables.push(Table { description, inputs, is_tied, is_held_back, ..Table::default() });
        &mut self.tables[position]
    }

    /// The clock is the start of a transaction. So tables that read it share one, if their rows meet downstream.
    fn tie_clocks(&mut self) {
        // For each table, up to two readers of the clock among it and those upstream.
        let mut clocks: Vec<BTreeSet<usize>> = Vec::new();
        for (position, table) in self.tables.iter().enumerate() {
            let mut found: BTreeSet<usize> = table.inputs.iter().flat_map(|&input| &clocks[input]).copied().collect();
            if table.description.reads_clock {
                found.insert(position);
            }
            clocks.push(found.into_iter().take(2).collect());
        }
        let mut leads_to_meeting = vec![false; self.tables.len()];
        for (position, table) in self.tables.iter_mut().enumerate().rev() {
            let is_meeting = table.has_several_sources() && clocks[position].len() > 1;
            leads_to_meeting[position] = is_meeting || table.readers.iter().any(|&reader| leads_to_meeting[reader]);
            table.is_tied |= leads_to_meeting[position] && table.description.reads_clock;
        }
    }

    pub fn input_ids(&self, position: usize) -> Vec<Id> {
        self.tables[position].inputs.iter().map(|&input| self.tables[input].description.id).collect()
    }

    /// The position of the table, and those of all tables downstream.
    pub fn with_downstream(&self, position: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut unvisited = vec![position];
        while let Some(next) = unvisited.pop() {
            if found.insert(next) {
                unvisited.extend(&self.tables[next].readers);
            }
        }
        found
    }
}

/// A plan reads the whole graph, so a larger graph has fewer plans. How few depends on what the lags can spare.
fn plan_spacing<Id>(tables: &[Table<Id>]) -> Duration {
    const LEAST_PER_TABLE: Duration = Duration::from_micros(10);
    const MOST_PER_TABLE: Duration = Duration::from_micros(100);
    const PLANS_PER_LAG: u32 = 50;
    let count = tables.len() as u32;
    let shortest_lag = tables.iter().filter_map(|table| table.description.lag).min().unwrap_or_default();
    (shortest_lag / PLANS_PER_LAG).clamp(LEAST_PER_TABLE * count, MOST_PER_TABLE * count)
}

/// The tables in their order, and then those that have none because they are in a cycle or downstream of one.
fn upstream_first<Id: Ord + Copy>(descriptions: Vec<Description<Id>>) -> (Vec<Description<Id>>, Vec<Description<Id>>) {
    let mut unplaced: BTreeMap<Id, Description<Id>> = descriptions.into_iter().map(|table| (table.id, table)).collect();
    let mut readers: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
    for table in unplaced.values() {
        for &source in &table.sources {
            readers.entry(source).or_default().push(table.id);
        }
    }
    let mut ordered = Vec::new();
    let mut untried: Vec<Id> = unplaced.keys().rev().copied().collect();
    while let Some(id) = untried.pop() {
        let Some(table) = unplaced.get(&id) else { continue };
        if !table.sources.iter().any(|source| unplaced.contains_key(source)) {
            ordered.extend(unplaced.remove(&id));
            untried.extend(readers.get(&id).into_iter().flatten().rev());
        }
    }
    (ordered, unplaced.into_values().collect())
}
