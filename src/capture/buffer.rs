//! The changes to one source that a transaction has not yet written to the log.
//!
//! A batch is written by whichever subtransaction is current, and is lost if that one aborts. Changes
//! that were made outside it are therefore kept until it has committed, and wait again if it does not.

use crate::pg::transaction::SubXactId;

pub struct Buffer<T> {
    /// Each with the subtransaction that made it.
    waiting: Vec<(SubXactId, T)>,
    /// Each with the subtransaction that wrote it, then the one that made it.
    at_risk: Vec<(SubXactId, SubXactId, T)>,
}

impl<T> Buffer<T> {
    pub fn new() -> Self {
        Self { waiting: Vec::new(), at_risk: Vec::new() }
    }

    pub fn push(&mut self, level: SubXactId, change: T) {
        self.waiting.push((level, change));
    }

    pub fn waiting(&self) -> impl Iterator<Item = &T> + Clone {
        self.waiting.iter().map(|(_, change)| change)
    }

    /// All that was waiting has been written by this subtransaction.
    pub fn written(&mut self, by: SubXactId) {
        for (made, change) in self.waiting.drain(..) {
            if made < by {
                self.at_risk.push((by, made, change));
            }
        }
    }

    /// Those that started after `level` and have not ended are inside it.
    pub fn committed(&mut self, level: SubXactId, parent: SubXactId) {
        self.at_risk.retain_mut(|(writer, made, _)| {
            if *writer >= level {
                *writer = parent;
            }
            *made < *writer
        });
    }

    pub fn aborted(&mut self, level: SubXactId) {
        let unwritten = self.at_risk.extract_if(.., |(writer, ..)| *writer >= level);
        self.waiting.splice(..0, unwritten.map(|(_, made, change)| (made, change)));
        self.waiting.retain(|(made, _)| *made < level);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(buffer: &Buffer<char>) -> String {
        buffer.waiting().collect()
    }

    #[test]
    fn an_abort_drops_its_own_changes_and_those_of_its_committed_children() {
        let mut buffer = Buffer::new();
        [(1, 'a'), (2, 'b'), (3, 'c')].into_iter().for_each(|(level, change)| buffer.push(level, change));
        buffer.committed(3, 2);
        buffer.aborted(2);
        assert_eq!(waiting(&buffer), "a");
    }

    #[test]
    fn outer_changes_wait_again_when_their_writer_aborts() {
        let mut buffer = Buffer::new();
        [(1, 'a'), (2, 'b'), (3, 'c')].into_iter().for_each(|(level, change)| buffer.push(level, change));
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
