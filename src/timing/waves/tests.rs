//! Waves on small graphs. A table is a letter, and a plain source is a digit.

use super::{Description, Moment, Refreshed, Step, Waves};
use crate::frontier::Snapshot;
use std::collections::BTreeMap;
use std::time::Duration;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A lag of 0 stands for `downstream`.
fn table(id: char, lag: u64, sources: &str) -> Description<char> {
    let lag = (lag > 0).then(|| ms(lag));
    Description { id, lag, sources: sources.chars().collect(), data_timestamp: Some(ms(0)), ..Description::default() }
}

fn diamond() -> Vec<Description<char>> {
    vec![table('a', 100, "1"), table('b', 700, "1"), table('c', 200, "ab")]
}

struct Trial {
    waves: Waves<char>,
    now: Duration,
    long_refreshes: usize,
    /// Each step that has not ended, with its start, by its tables.
    running: BTreeMap<String, (Step<char>, Duration)>,
}

impl Trial {
    fn new(tables: Vec<Description<char>>) -> Self {
        let mut waves = Waves::default();
        waves.load(tables, ms(0));
        Self { waves, now: ms(0), long_refreshes: 3, running: BTreeMap::new() }
    }

    /// Lets so much time pass, and gives the steps that start then.
    fn after(&mut self, milliseconds: u64) -> Vec<String> {
        self.now += ms(milliseconds);
        self.waves.plan(self.long_refreshes, self.now);
        let mut started = Vec::new();
        while let Some(step) = self.waves.next_step() {
            self.waves.start(&step, self.now);
            let name: String = step.tables.iter().collect();
            self.running.insert(name.clone(), (step, self.now));
            started.push(name);
        }
        started
    }

    fn finish(&mut self, name: &str) -> &mut Self {
        let (step, at) = self.running.remove(name).unwrap();
        let moment = Moment { at, snapshot: Snapshot::new(10, []) };
        let refreshed = Refreshed { moment, xid: Some(10 + step.wave), has_changed_rows: true };
        self.waves.finish(&step, refreshed, self.now - at, self.now);
        self
    }

    fn take_snapshot(&mut self, name: &str) -> &mut Self {
        self.waves.note_snapshot(&self.running[name].0, self.now);
        self
    }

    fn miss(&mut self, name: &str) -> &mut Self {
        self.waves.miss(&self.running.remove(name).unwrap().0, self.now);
        self
    }
}

#[test]
fn the_readers_of_one_table_run_side_by_side_and_do_not_hold_it() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 1000, "a"), table('c', 1000, "a")]);
    assert_eq!(trial.after(1000), ["a"]);
    assert_eq!(trial.finish("a").after(1), ["b", "c"]);
    assert_eq!(trial.after(100), ["a"]);
}

#[test]
fn the_sides_of_a_diamond_move_together_and_are_held_until_its_foot_has_a_snapshot() {
    let mut trial = Trial::new(diamond());
    assert_eq!(trial.after(200), ["ab"]);
    assert_eq!(trial.finish("ab").after(100), ["c"]);
    let inputs = trial.running["c"].0.inputs.clone().unwrap();
    assert_eq!((inputs.is_exact, inputs.moment.at, inputs.refreshed_by), (true, ms(200), vec![11, 11]));
    assert!(trial.after(100).is_empty());
    assert_eq!(trial.take_snapshot("c").after(1), ["a"]);
}

#[test]
fn a_chain_above_a_join_is_exact_too() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 0, "a"), table('c', 1000, "ab")]);
    assert_eq!(trial.after(1000), ["a"]);
    assert_eq!(trial.finish("a").after(100), ["b"]);
    assert!(trial.running["b"].0.inputs.as_ref().unwrap().is_exact);
    assert_eq!(trial.finish("b").after(100), ["c"]);
}

#[test]
fn tables_that_share_nothing_get_waves_of_their_own_and_the_most_urgent_is_first() {
    let tables = vec![table('a', 0, "1"), table('b', 300, "a"), table('c', 200, "1"), table('d', 0, "1")];
    let mut trial = Trial::new(tables);
    assert_eq!(trial.after(300), ["c", "a"]);
    assert_eq!(trial.running["a"].0.deadline, ms(300));
}

#[test]
fn a_table_that_was_out_of_step_goes_with_its_inputs_once() {
    let mut trial = Trial::new(vec![table('a', 0, "1"), table('b', 100, "a1")]);
    assert_eq!(trial.after(100), ["a"]);
    assert_eq!(trial.finish("a").after(1), ["b"]);
    assert_eq!(trial.miss("b").after(1), ["ab"]);
    assert_eq!(trial.finish("ab").after(100), ["a"]);
}

#[test]
fn immutable_rows_clocks_that_meet_and_cycles_tie_a_table_to_those_upstream() {
    let first_step = |mut tables: Vec<Description<char>>| {
        tables.push(table('a', 0, "1"));
        Trial::new(tables).after(100)
    };
    let timed = |id, lag, sources| Description { reads_clock: true, ..table(id, lag, sources) };
    assert_eq!(first_step(vec![Description { has_immutable_rows: true, ..table('b', 100, "a") }]), ["ab"]);
    assert_eq!(first_step(vec![timed('b', 0, "a"), timed('c', 0, "a"), table('d', 100, "bc")]), ["abc"]);
    assert_eq!(first_step(vec![timed('b', 0, "a"), timed('c', 100, "b")]), ["a"]);
    assert_eq!(first_step(vec![table('b', 0, "ac"), table('c', 100, "b")]), ["abc"]);
}

#[test]
fn a_failure_or_a_lock_holds_back_the_tables_downstream_only() {
    let failed = Description { retry_at: Some(ms(900)), ..table('a', 0, "1") };
    let mut trial = Trial::new(vec![failed, table('b', 1000, "1"), table('c', 100, "ab"), table('d', 1000, "1")]);
    trial.waves.change_pace('d', |pace| pace.is_blocked = true);
    assert_eq!(trial.after(800), ["b"]);
    assert_eq!(trial.waves.next_plan(), Some(ms(900)));
    assert_eq!(trial.finish("b").after(100), ["ab"]);
}

#[test]
fn a_first_fill_holds_up_no_table_that_its_reader_joins_it_to() {
    let unfilled = Description { data_timestamp: None, ..table('a', 0, "1") };
    let mut trial = Trial::new(vec![unfilled, table('b', 100, "2"), table('c', 100, "ab")]);
    assert_eq!(trial.after(100), ["a", "b"]);
    assert_eq!(trial.finish("b").after(100), ["b"]);
    assert_eq!(trial.finish("a").finish("b").after(1), ["ab"]);
}

#[test]
fn a_reader_joins_the_wave_of_its_one_source() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 1000, "a")]);
    assert_eq!(trial.after(100), ["a"]);
    assert!(trial.after(900).is_empty());
    assert_eq!(trial.finish("a").after(1), ["b", "a"]);
}

#[test]
fn a_slow_table_does_not_starve_its_reader_by_joining_one_wave_after_another() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 100, "a"), table('c', 2000, "ab")]);
    assert_eq!(trial.after(100), ["a"]);
    assert_eq!(trial.finish("a").after(1), ["b"]);
    assert_eq!(trial.after(2000), ["a"]);
    assert!(trial.finish("b").after(1).is_empty());
    assert_eq!(trial.finish("a").after(1), ["a"]);
    assert_eq!(trial.finish("a").after(1), ["b"]);
    assert_eq!(trial.finish("b").after(1), ["c"]);
}

#[test]
fn a_long_refresh_keeps_its_turn_while_its_input_is_busy_for_a_moment() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 100, "a2"), table('c', 50, "3")]);
    trial.long_refreshes = 1;
    for id in ['b', 'c'] {
        trial.waves.change_pace(id, |pace| pace.own_duration = ms(1000));
    }
    assert_eq!(trial.after(1000), ["c", "a"]);
    assert_eq!(trial.finish("a").after(1000), ["a"]);
    assert!(trial.finish("c").after(1).is_empty());
    assert_eq!(trial.finish("a").after(1), ["a"]);
    assert_eq!(trial.finish("a").after(1), ["b"]);
}

#[test]
fn two_slow_tables_that_take_turns_do_not_starve_their_reader_nor_it_a_quick_one() {
    let tables = vec![table('a', 100, "1"), table('b', 200, "2"), table('c', 100, "3"), table('d', 4000, "abc")];
    let mut trial = Trial::new(tables);
    assert_eq!(trial.after(200), ["a", "c", "b"]);
    assert_eq!(trial.finish("c").after(1000), ["c"]);
    assert_eq!(trial.finish("c").finish("b").after(100), ["b", "c"]);
    assert_eq!(trial.finish("c").after(2000), ["c"]);
    assert_eq!(trial.finish("c").finish("a").after(100), ["c"]);
    assert_eq!(trial.finish("c").finish("b").after(1), ["abc"]);
}

#[test]
fn long_refreshes_wait_for_each_other_and_quick_ones_do_not() {
    let mut trial = Trial::new(vec![table('a', 100, "1"), table('b', 200, "1"), table('c', 2000, "1")]);
    trial.long_refreshes = 1;
    assert_eq!(trial.after(200), ["a", "b"]);
    assert!(trial.after(1000).is_empty());
    assert_eq!(trial.finish("a").finish("b").after(1000), ["a", "c"]);
    assert_eq!(trial.finish("a").finish("c").after(1), ["b"]);
}

#[test]
fn a_wave_outlasts_a_load_but_for_a_table_with_other_inputs() {
    let with_reader = |sources| [diamond(), vec![table('d', 200, sources)]].concat();
    let mut trial = Trial::new(with_reader("a"));
    assert_eq!(trial.after(200), ["ab"]);
    trial.waves.load(with_reader("b"), ms(200));
    assert_eq!(trial.finish("ab").after(1), ["c"]);
    assert_eq!(trial.finish("c").after(1), ["b"]);
}

#[test]
fn a_large_graph_is_planned_as_seldom_as_its_shortest_lag_allows() {
    let wait_for_second_plan = |shortest_lag| {
        let mut tables: Vec<_> = ('\u{100}'..).take(999).map(|id| table(id, 60_000, "1")).collect();
        tables.push(table('a', shortest_lag, "1"));
        let mut trial = Trial::new(tables);
        trial.after(1000);
        trial.after(1);
        trial.waves.next_plan().unwrap() - ms(1000)
    };
    assert_eq!([100, 2000, 60_000].map(wait_for_second_plan), [ms(10), ms(40), ms(100)]);
}
