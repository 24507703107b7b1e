//! The waves under way: the steps that become ready, and the tables that become free, as steps start and end.
//!
//! The work for one step is in proportion to its tables and their neighbours, and not to the size of the graph.

use super::choice::choose;
use super::forming;
use super::graph::{Description, Graph, Table};
use super::step::{Inputs, Member, Moment, Refreshed, Stage, Step, Wave};
use crate::timing::tables::{Pace, TimePoint};
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

#[derive(Default)]
pub struct Waves<Id> {
    graph: Graph<Id>,
    ready: VecDeque<Step<Id>>,
    last_wave: u64,
    planned_at: TimePoint,
    /// When another plan may find something new.
    next_plan: Option<TimePoint>,
}

impl<Id: Ord + Copy + Default> Waves<Id> {
    /// Takes over the catalog's tables. The waves go on, without the tables whose inputs have changed.
    pub fn load(&mut self, descriptions: Vec<Description<Id>>, now: TimePoint) {
        let mut old = std::mem::replace(&mut self.graph, Graph::new(descriptions));
        let mut outdated = Vec::new();
        for position in 0..self.graph.tables.len() {
            let inputs = self.graph.input_ids(position);
            let table = &mut self.graph.tables[position];
            if let Some(&old_position) = old.positions.get(&table.description.id) {
                let has_same_inputs = old.input_ids(old_position) == inputs;
                carry_over(&mut old.tables[old_position], table);
                if !has_same_inputs && let Some(Member { stage: Stage::Waiting(_), wave, .. }) = &table.member {
                    outdated.push((position, wave.number));
                }
            }
            let Description { data_timestamp, retry_at, .. } = table.description;
            let pace = &mut table.pace;
            pace.is_filled = data_timestamp.is_some();
            pace.retry_at = retry_at;
            // A table that has failed or was resumed is due as soon as it may be retried.
            pace.current_at =
                if pace.is_filled && retry_at.is_none() { pace.current_at.max(data_timestamp) } else { None };
        }
        for (position, wave) in outdated {
            self.remove_with_downstream(position, wave, now);
        }
        for position in 0..self.graph.tables.len() {
            self.release_if_unneeded(position, now);
        }
    }

    /// Starts waves for the tables that are due. `long_refreshes` is how many long refreshes may run at once.
    pub fn plan(&mut self, long_refreshes: usize, now: TimePoint) {
        if now.abs_diff(self.planned_at) < self.graph.plan_spacing {
            self.plan_soon();
            return;
        }
        let choice = choose(&self.graph.tables, long_refreshes, now);
        self.planned_at = now;
        self.next_plan = choice.next;
        for follower in choice.followers {
            forming::follow(&mut self.graph.tables, follower);
        }
        for group in forming::group(&self.graph.tables, &choice.targets) {
            self.last_wave += 1;
            let wave = Rc::new(Wave { number: self.last_wave, started_at: now, moment: OnceCell::new() });
            let first_step = forming::enrol(&mut self.graph.tables, &group, &wave);
            self.add_step(wave.number, &first_step, None);
        }
    }

    pub fn next_plan(&self) -> Option<TimePoint> {
        self.next_plan
    }

    fn plan_soon(&mut self) {
        self.next_plan = Some(self.planned_at + self.graph.plan_spacing);
    }

    pub fn has_ready_step(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The caller must end each step, by [`Self::skip`], [`Self::finish`], [`Self::miss`] or [`Self::abandon`].
    pub fn next_step(&mut self) -> Option<Step<Id>> {
        self.ready.pop_front()
    }

    /// Like [`Self::next_step`], but only if that step is known to have work.
    pub fn next_step_with_work(&mut self) -> Option<Step<Id>> {
        self.ready.pop_front_if(|step| step.has_changed_input())
    }

    /// The tables that a table reads, plain ones too.
    pub fn sources(&self, id: Id) -> &[Id] {
        self.graph.positions.get(&id).map_or(&[], |&position| &self.graph.tables[position].description.sources)
    }

    /// Whether the step is expected to be long.
    pub fn is_long(&self, step: &Step<Id>) -> bool {
        self.members(step).into_iter().any(|position| self.graph.tables[position].pace.is_long())
    }

    /// Changes what is remembered of a table, if that is still there.
    pub fn change_pace(&mut self, id: Id, change: impl FnOnce(&mut Pace)) {
        if let Some(&position) = self.graph.positions.get(&id) {
            change(&mut self.graph.tables[position].pace);
            self.plan_soon();
        }
    }

    /// The tables downstream that wait for this one, because they are due or in its wave.
    pub fn waiting_for(&self, id: Id, wave: u64, now: TimePoint) -> Vec<Id> {
        let Some(&position) = self.graph.positions.get(&id) else { return Vec::new() };
        let mut waiting = Vec::new();
        for downstream in self.graph.with_downstream(position) {
            let table = &self.graph.tables[downstream];
            if downstream != position && (table.member_of(wave).is_some() || table.is_due(now)) {
                waiting.push(table.description.id);
            }
        }
        waiting
    }

    /// Notes that a worker has got the step.
    pub fn start(&mut self, step: &Step<Id>, now: TimePoint) {
        if let Some(&first) = self.members(step).first() {
            self.member(first).running_since = Some(now);
        }
    }

    /// Notes that a running step has its snapshot, so that its inputs may move on.
    pub fn note_snapshot(&mut self, step: &Step<Id>, now: TimePoint) {
        for position in self.members(step) {
            if self.member(position).holds_inputs() {
                self.member(position).stage = Stage::Reading;
                self.release_inputs(position, now);
            }
        }
    }

    /// Ends a step that has nothing to do at this moment.
    pub fn skip(&mut self, step: &Step<Id>, moment: Moment, now: TimePoint) {
        self.complete(step, Refreshed { moment, xid: None, has_changed_rows: false }, now);
    }

    /// Ends a step that a worker has done, and that took so long.
    pub fn finish(&mut self, step: &Step<Id>, refreshed: Refreshed, took: Duration, now: TimePoint) {
        for position in self.members(step) {
            let since_start = now.abs_diff(self.member(position).wave.started_at);
            let pace = &mut self.graph.tables[position].pace;
            // A first fill says nothing of the refreshes to come.
            if !pace.is_filled {
                continue;
            }
            // The estimates rise at once after a slow refresh, and fall by degrees after quick ones.
            pace.duration = since_start.max(pace.duration * 3 / 4);
            pace.own_duration /= 2;
            if step.tables.len() == 1 {
                pace.own_duration = pace.own_duration.max(took);
            }
        }
        self.complete(step, refreshed, now);
    }

    /// Ends a step that has found its sources at different moments. Its table needs another wave.
    pub fn miss(&mut self, step: &Step<Id>, now: TimePoint) {
        for position in self.members(step) {
            self.graph.tables[position].was_out_of_step = true;
            for removed in self.remove_with_downstream(position, step.wave, now) {
                self.graph.tables[removed].missed_waves += 1;
            }
        }
    }

    /// Ends a step that was not done. The rest of its wave goes on, but for the tables downstream.
    pub fn abandon(&mut self, step: &Step<Id>, now: TimePoint) {
        for position in self.members(step) {
            self.remove_with_downstream(position, step.wave, now);
        }
    }

    /// The positions of the step's tables. One that has been dropped or suspended meanwhile is no longer among them.
    fn members(&self, step: &Step<Id>) -> Vec<usize> {
        let positions = step.tables.iter().filter_map(|id| self.graph.positions.get(id).copied());
        positions.filter(|&position| self.graph.tables[position].member_of(step.wave).is_some()).collect()
    }

    fn member(&mut self, position: usize) -> &mut Member {
        self.graph.tables[position].member.as_mut().expect("the table is in a wave")
    }

    fn complete(&mut self, step: &Step<Id>, refreshed: Refreshed, now: TimePoint) {
        let positions = self.members(step);
        let Some(&first) = positions.first() else { return };
        let wave = self.member(first).wave.clone();
        let moment = wave.moment.get_or_init(|| refreshed.moment);
        for &position in &positions {
            let member = self.member(position);
            member.stage = Stage::Done;
            member.running_since = None;
            member.refreshed_by = refreshed.xid;
            let table = &mut self.graph.tables[position];
            table.pace.mark_current(moment.at);
            table.was_out_of_step = false;
            table.missed_waves = 0;
        }
        for &position in &positions {
            for reader in self.graph.tables[position].readers.clone() {
                if self.count_input(reader, step.wave, refreshed.has_changed_rows) {
                    let inputs = self.inputs_of(reader, step.wave, moment);
                    self.add_step(step.wave, &[reader], Some(inputs));
                }
            }
        }
        for position in positions {
            self.release_if_unneeded(position, now);
            self.release_inputs(position, now);
        }
    }

    /// Notes that one more input of a table is done. Tells whether that has made the table ready.
    fn count_input(&mut self, position: usize, wave: u64, has_changed: bool) -> bool {
        let Some(member) = self.graph.tables[position].member_of_mut(wave) else { return false };
        let Stage::Waiting(count) = member.stage else { return false };
        member.has_changed_input |= has_changed;
        member.stage = if count > 1 { Stage::Waiting(count - 1) } else { Stage::Ready };
        member.stage == Stage::Ready
    }

    fn inputs_of(&self, position: usize, wave: u64, moment: &Moment) -> Inputs<Id> {
        let table = &self.graph.tables[position];
        let inputs = table.inputs.iter().filter_map(|&input| self.graph.tables[input].member_of(wave));
        Inputs {
            tables: self.graph.input_ids(position),
            moment: moment.clone(),
            refreshed_by: inputs.filter_map(|input| input.refreshed_by).collect(),
            is_exact: table.member_of(wave).is_some_and(|member| member.is_exact),
            have_changed: table.member_of(wave).is_some_and(|member| member.has_changed_input),
        }
    }

    fn add_step(&mut self, wave: u64, positions: &[usize], inputs: Option<Inputs<Id>>) {
        let tables = || positions.iter().map(|&position| &self.graph.tables[position]);
        let deadline = tables().filter_map(|table| table.member_of(wave)).map(|member| member.deadline).min();
        let step = Step {
            wave,
            tables: tables().map(|table| table.description.id).collect(),
            inputs,
            deadline: deadline.unwrap_or_default(),
            shortest_lag: tables().filter_map(|table| table.shortest_lag).min(),
            is_held_back: tables().any(|table| table.is_held_back),
        };
        self.ready.push_back(step);
    }

    /// Takes a table out of the wave, with all that wait for it there. Gives their positions.
    fn remove_with_downstream(&mut self, position: usize, wave: u64, now: TimePoint) -> Vec<usize> {
        let mut removed = Vec::new();
        let mut unvisited = vec![position];
        while let Some(next) = unvisited.pop() {
            let table = &mut self.graph.tables[next];
            let is_waiting = |member: &Member| next == position || matches!(member.stage, Stage::Waiting(_));
            if table.member_of(wave).is_some_and(is_waiting) {
                table.member = None;
                removed.push(next);
                unvisited.extend(&table.readers);
            }
        }
        for &position in &removed {
            self.release_inputs(position, now);
        }
        self.plan_soon();
        removed
    }

    fn release_inputs(&mut self, position: usize, now: TimePoint) {
        for input in self.graph.tables[position].inputs.clone() {
            self.release_if_unneeded(input, now);
        }
    }

    /// Frees a table that is done, unless a reader has yet to see it at the wave's moment.
    fn release_if_unneeded(&mut self, position: usize, now: TimePoint) {
        let tables = &mut self.graph.tables;
        let Some(Member { stage: Stage::Done, wave, .. }) = &tables[position].member else { return };
        let mut readers = tables[position].readers.iter().filter_map(|&reader| tables[reader].member_of(wave.number));
        if readers.any(Member::holds_inputs) {
            return;
        }
        tables[position].last_membership = now.abs_diff(wave.started_at);
        tables[position].member = None;
        self.plan_soon();
    }
}

fn carry_over<Id>(old: &mut Table<Id>, new: &mut Table<Id>) {
    new.pace = std::mem::take(&mut old.pace);
    new.member = old.member.take();
    new.last_membership = old.last_membership;
    new.was_out_of_step = old.was_out_of_step;
    new.missed_waves = old.missed_waves;
}
