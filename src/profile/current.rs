//! The recording of the refresh that this backend is running. Outside of a refresh, these functions measure nothing.

use super::figures::Figures;
use super::reads::Holder;
use super::recording::Recording;
use super::step::Work;
use crate::error::{Error, Result};
use crate::pg::relation::{Relation, RelationKind};
use std::cell::RefCell;

thread_local! {
    static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// The recording that has been put aside, for example because a trigger refreshes another table. It comes back when
/// this is dropped, also after an error.
struct PutAside(Option<Recording>);

impl Drop for PutAside {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

fn with_current<T>(work: impl FnOnce(&mut Recording) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|current| current.as_mut().map(work))
}

pub fn measure<T>(refresh: impl FnOnce() -> Result<T>) -> Result<(T, Recording)> {
    let _outer = PutAside(CURRENT.replace(Some(Recording::start())));
    let value = refresh()?;
    Ok((value, CURRENT.take().ok_or_else(|| Error::internal("a refresh has lost its profile"))?))
}

/// Runs `work` as a part of the running step, whichever steps it enters itself.
pub fn unmeasured<T>(work: impl FnOnce() -> T) -> T {
    let _outer = PutAside(CURRENT.take());
    work()
}

/// Counts the rows that are read from the table from now on.
pub fn watch(table: Relation, holder: Holder) {
    with_current(|recording| recording.meter.watch(table, holder));
}

/// Works like [`watch`], for a source with its partitions or children.
pub fn watch_source(source: Relation) {
    if source.kind() == RelationKind::Partitioned {
        with_current(|recording| recording.unread.push(source));
    } else {
        watch_tree(source);
    }
}

fn watch_tree(source: Relation) {
    for part in source.tree() {
        watch(part, Holder::Source(source.id()));
    }
}

/// Must be called before each query, with a test for the sources that the query may read.
pub fn before_query(may_read: impl Fn(Relation) -> bool) {
    let read = with_current(|recording| Vec::from_iter(recording.unread.extract_if(.., |source| may_read(*source))));
    for source in read.into_iter().flatten() {
        during(Work::Measuring, || watch_tree(source));
    }
}

/// For the running step.
pub fn note_parallel_workers() {
    with_current(|recording| recording.figures(recording.running.clone()).has_run_in_parallel = true);
}

/// Charges what follows to this step. Gives the step that was running.
pub fn enter(step: Work) -> Option<Work> {
    with_current(|recording| {
        recording.charge();
        std::mem::replace(&mut recording.running, step)
    })
}

/// Runs `work` as this step, and goes back to the running one.
pub fn during<T>(step: Work, work: impl FnOnce() -> T) -> T {
    let Some(outer) = enter(step.clone()) else { return work() };
    let is_building = matches!(step, Work::Arrangement(_) | Work::Index(_));
    if is_building && matches!(outer, Work::Operator(_) | Work::Arrangement(_)) {
        note(step, |figures| figures.parent = figures.parent.take().or(Some(outer.clone())));
    }
    let value = work();
    enter(outer);
    value
}

/// Changes the figures of a step.
pub fn note(step: Work, change: impl FnOnce(&mut Figures)) {
    with_current(|recording| change(recording.figures(step)));
}

/// All that the running step has read so far was read for this other one.
pub fn pass_reads_to(step: Work) {
    with_current(|recording| {
        recording.charge();
        let reads = std::mem::take(&mut recording.figures(recording.running.clone()).reads);
        recording.figures(step).add_reads(reads);
    });
}

/// For a refresh that has caught an error, and is about to try another way.
pub fn abandon() {
    with_current(Recording::abandon);
}
