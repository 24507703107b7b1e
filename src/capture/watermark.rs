//! How far a log is known to be empty.
//!
//! Deleted batches stay in a log's index until a vacuum, and for as long as any old snapshot lives. Trimming starts
//! at a watermark, so that its cost does not grow with their number. The watermark is a frontier: it lists the open
//! transactions below it, so one long transaction does not hold it down.
//!
//! Example: a search up to transaction 40 finds no batch, while transaction 5 is open. The next search covers
//! transaction 5, and all from 40 on.

use crate::frontier::{Frontier, Position, Snapshot, Xid};
use std::ops::RangeInclusive;

/// Era 0 holds initial rows, which their own reader removes.
const START: Position = Position { era: 1, ..Position::FIRST };

/// No batch that this frontier has passed is left, and none can come. The default has passed nothing.
#[derive(Clone, Default)]
pub struct TrimWatermark(pub Option<Frontier>);

impl TrimWatermark {
    /// Where there may be batches, up to `limit`.
    pub fn ranges(&self, limit: Position) -> Vec<RangeInclusive<Position>> {
        let all = match &self.0 {
            Some(frontier) => frontier.ahead(),
            None => vec![START..=limit],
        };
        let limited = all.into_iter().map(|range| *range.start()..=limit.min(*range.end()));
        limited.filter(|range| !range.is_empty()).collect()
    }

    /// Begins a search of the ranges, under a snapshot that lists the searching transaction as running too.
    pub fn search(&self, limit: Position, seen: Snapshot) -> TrimSearch {
        let start_of = |xid| Position { era: limit.era, xid, ordinal: 0 };
        let mut search = TrimSearch { from: start_of(0), first: limit.min(start_of(seen.xmax)), open: Vec::new() };
        if let Some(known) = &self.0
            && known.reader.era == limit.era
        {
            search.from = start_of(known.snapshot.xmax);
            // This search does not reach the transactions beyond the limit, so they stay open.
            search.open.extend(known.snapshot.running.iter().filter(|&&xid| xid >= limit.xid));
        }
        search.open.extend(seen.running);
        search
    }
}

/// Works out the next watermark from the batches that a trimming finds.
pub struct TrimSearch {
    /// Where the old watermark stands.
    from: Position,
    /// The first position where a batch may be, but for the batches of `open`.
    first: Position,
    /// The transactions that may have batches below `first`.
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

    pub fn into_watermark(mut self) -> TrimWatermark {
        // An earlier era still has a batch, or the log has no reader to tell the era by.
        if self.first.era != self.from.era || self.from.era == Position::LAST.era {
            return TrimWatermark::default();
        }
        let xmax = self.first.max(self.from).xid;
        self.open.retain(|&xid| xid < xmax);
        TrimWatermark(Some(Frontier::at(self.from.era, Snapshot::new(xmax, self.open))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(era: i32, xid: Xid) -> Position {
        Position { era, xid, ordinal: 1 }
    }

    fn after(watermark: &TrimWatermark, limit: Position, running: &[Xid], found: &[Position]) -> TrimWatermark {
        let mut search = watermark.search(limit, Snapshot { xmax: 50, running: running.to_vec() });
        for &batch in found {
            search.found(batch);
        }
        search.into_watermark()
    }

    fn searched(watermark: &TrimWatermark, era: i32) -> Vec<Xid> {
        (1..=60).filter(|&xid| watermark.ranges(at(2, 60)).iter().any(|range| range.contains(&at(era, xid)))).collect()
    }

    #[test]
    fn a_watermark_rises_to_the_first_batch_the_limit_or_the_snapshot() {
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
