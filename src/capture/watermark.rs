//! How far a log is known to be empty.
//!
//! Deleted batches stay in a log's index until a vacuum, and for as long as any old snapshot lives. Trimming
//! starts at the floor, so that its cost does not grow with their number.

use crate::frontier::{Frontier, Position, Snapshot, Xid};
use std::ops::RangeInclusive;

/// Era 0 holds initial rows, which their own reader removes.
const START: Position = Position { era: 1, ..Position::FIRST };

/// No batch that its frontier has passed is left, and none can come.
#[derive(Clone, Default)]
pub struct TrimWatermark(Option<Frontier>);

impl TrimWatermark {
    /// Where there may be batches, up to `limit`.
    pub fn ranges(&self, limit: Position) -> Vec<RangeInclusive<Position>> {
        let all = self.0.as_ref().map_or(vec![START..=limit], Frontier::ahead);
        all.into_iter().map(|it| *it.start()..=limit.min(*it.end())).filter(|it| !it.is_empty()).collect()
    }

    /// Begins a search of the ranges, under a snapshot that lists the searching transaction as running too.
    pub fn search(&self, limit: Position, seen: Snapshot) -> TrimSearch {
        let known = self.0.as_ref().filter(|it| it.reader.era == limit.era).map(|it| &it.snapshot);
        let unsearched = known.iter().flat_map(|it| &it.running).copied().filter(|&xid| xid >= limit.xid);
        TrimSearch {
            first: limit.min(Position { era: limit.era, xid: seen.xmax, ordinal: 0 }),
            from: Position { era: limit.era, xid: known.map_or(0, |it| it.xmax), ordinal: 0 },
            open: unsearched.chain(seen.running).collect(),
        }
    }
}

pub struct TrimSearch {
    from: Position,
    /// The first place where a batch may be, but for those of `open`.
    first: Position,
    open: Vec<Xid>,
}

impl TrimSearch {
    /// A batch counts even if it is being deleted, since that may be rolled back.
    pub fn found(&mut self, batch: Position) {
        if batch.era != self.from.era || batch >= self.from {
            self.first = self.first.min(batch);
        } else if self.open.last() != Some(&batch.xid) {
            self.open.push(batch.xid);
        }
    }

    pub fn into_floor(mut self) -> TrimWatermark {
        let xmax = self.first.max(self.from).xid;
        self.open.retain(|&xid| xid < xmax);
        self.open.sort_unstable();
        self.open.dedup();
        let is_in_era = self.first.era == self.from.era && self.from.era != Position::LAST.era;
        TrimWatermark(is_in_era.then(|| Frontier::at(self.from.era, Snapshot { xmax, running: self.open })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(era: i32, xid: Xid) -> Position {
        Position { era, xid, ordinal: 1 }
    }

    fn after(floor: &TrimWatermark, limit: Position, running: &[Xid], found: &[Position]) -> TrimWatermark {
        let mut search = floor.search(limit, Snapshot { xmax: 50, running: running.to_vec() });
        found.iter().for_each(|&batch| search.found(batch));
        search.into_floor()
    }

    fn searched(floor: &TrimWatermark, era: i32) -> Vec<Xid> {
        (1..=60).filter(|&xid| floor.ranges(at(2, 60)).iter().any(|it| it.contains(&at(era, xid)))).collect()
    }

    #[test]
    fn it_rises_to_the_first_batch_the_limit_or_the_snapshot() {
        let start = TrimWatermark::default();
        assert_eq!(searched(&after(&start, at(2, 40), &[], &[at(2, 30), at(2, 35)]), 2)[0], 30);
        assert_eq!(searched(&after(&start, at(2, 40), &[], &[]), 2)[0], 40);
        assert_eq!(searched(&after(&start, at(2, 55), &[], &[]), 2)[0], 50);
    }

    #[test]
    fn an_open_transaction_does_not_hold_it_down_and_is_searched_until_its_batches_are_gone() {
        let open = after(&TrimWatermark::default(), at(2, 40), &[5], &[]);
        assert_eq!(searched(&open, 2)[..2], [5, 40]);
        let committed = after(&open, at(2, 45), &[], &[at(2, 5)]);
        assert_eq!(searched(&committed, 2)[..2], [5, 45]);
        assert_eq!(searched(&after(&committed, at(2, 3), &[], &[]), 2)[..2], [5, 45]);
        assert_eq!(searched(&after(&committed, at(2, 45), &[], &[]), 2)[0], 45);
    }

    #[test]
    fn a_batch_of_an_earlier_era_or_a_log_without_readers_leaves_all_to_search() {
        assert_eq!(searched(&after(&TrimWatermark::default(), at(2, 40), &[], &[at(1, 7)]), 1).len(), 60);
        assert_eq!(searched(&after(&TrimWatermark::default(), Position::LAST, &[], &[]), 2).len(), 60);
    }
}
