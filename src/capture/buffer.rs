//! The changes to one source that a transaction has not yet written to the log.
//!
//! A batch is written by whichever subtransaction is current, and is lost if that one aborts. Changes that were made
//! outside that subtransaction are therefore kept until it has committed, and wait again if it does not.
//!
//! Example: a transaction makes the change `a`, sets a savepoint, and makes the change `b`, which fills the page. The
//! batch `[a, b]` is written within the savepoint. After a rollback to the savepoint the batch is gone, `b` is rightly
//! forgotten, and `a` waits to be written again.
//!
//! Subtransaction ids rise. So an open subtransaction contains all those with a higher id that have not aborted.

use crate::pg::transaction::SubXactId;

pub struct Buffer<T> {
    /// The changes that have yet to be written, each with the subtransaction that made it.
    waiting: Vec<(SubXactId, T)>,
    at_risk: Vec<AtRisk<T>>,
}

/// A change that a subtransaction has written, and that was made outside it.
struct AtRisk<T> {
    written_by: SubXactId,
    made_by: SubXactId,
    change: T,
}

impl<T> Buffer<T> {
    pub fn new() -> Self {
        Self { waiting: Vec::new(), at_risk: Vec::new() }
    }

    pub fn push(&mut self, level: SubXactId, change: T) {
        self.waiting.push((level, change));
    }

    pub fn waiting(&self) -> impl Iterator<Item = &T> {
        self.waiting.iter().map(|(_, change)| change)
    }

    /// Notes that this subtransaction has written all that was waiting.
    pub fn written(&mut self, written_by: SubXactId) {
        for (made_by, change) in self.waiting.drain(..) {
            if made_by < written_by {
                self.at_risk.push(AtRisk { written_by, made_by, change });
            }
        }
    }

    /// Notes that a subtransaction has committed. What it has written now counts as written by its parent.
    pub fn committed(&mut self, level: SubXactId, parent: SubXactId) {
        self.at_risk.retain_mut(|entry| {
            if entry.written_by >= level {
                entry.written_by = parent;
            }
            entry.made_by < entry.written_by
        });
    }

    /// Notes that a subtransaction has aborted. What it has written waits again, and what it has made is forgotten.
    pub fn aborted(&mut self, level: SubXactId) {
        let unwritten = self.at_risk.extract_if(.., |entry| entry.written_by >= level);
        self.waiting.splice(..0, unwritten.map(|entry| (entry.made_by, entry.change)));
        self.waiting.retain(|(made_by, _)| *made_by < level);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_change_at_each_level() -> Buffer<char> {
        let mut buffer = Buffer::new();
        for (level, change) in [(1, 'a'), (2, 'b'), (3, 'c')] {
            buffer.push(level, change);
        }
        buffer
    }

    fn waiting(buffer: &Buffer<char>) -> String {
        buffer.waiting().collect()
    }

    #[test]
    fn an_abort_drops_its_own_changes_and_those_of_its_committed_children() {
        let mut buffer = one_change_at_each_level();
        buffer.committed(3, 2);
        buffer.aborted(2);
        assert_eq!(waiting(&buffer), "a");
    }

    #[test]
    fn outer_changes_wait_again_when_their_writer_aborts() {
        let mut buffer = one_change_at_each_level();
        buffer.written(3);
        buffer.committed(3, 2);
        assert_eq!(waiting(&buffer), "");
        buffer.aborted(2);
        assert_eq!(waiting(&buffer), "a");
    }

    #[test]
    fn a_loop_of_subtransactions_keeps_nothing_back() {
        let mut buffer = Buffer::new();
        for level in 2..100 {
            buffer.push(level, 'x');
            if level % 10 == 0 {
                buffer.written(level);
            }
            buffer.committed(level, 1);
            assert!(buffer.at_risk.is_empty());
        }
        buffer.aborted(100);
        assert_eq!(waiting(&buffer).len(), 9);
    }
}
