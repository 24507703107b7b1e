//! Deletes what every reader has passed.

use super::log::Log;
use crate::base::error::Result;
use crate::base::frontier::{Frontier, Position};
use crate::catalog::readers;
use crate::pg::lock::{Lock, Mode};
use crate::pg::relation::Relation;
use crate::pg::snapshot::{self, Moment};
use crate::pg::{batch, transaction};

impl Log {
    /// Never waits: what it cannot delete now is left for the next call.
    pub fn trim(self) -> Result<()> {
        let lock = Lock::Log(self.source);
        if !lock.try_take(Mode::Exclusive) {
            return Ok(());
        }
        let frontiers: Vec<Frontier> =
            readers::subscriptions_to(self.id)?.into_iter().filter_map(|it| it.frontier).collect();
        let limit = frontiers.iter().map(Frontier::limit).min().unwrap_or(Position::LAST);
        let (table, own, mut took_own) = (self.table()?, transaction::xid_if_any(), false);
        // Era 0 holds initial rows, which their own reader removes.
        let first = Position { era: 1, ..Position::FIRST };
        snapshot::with(Moment::Latest, || {
            batch::scan(table, &[first..=limit], |batch| {
                if frontiers.iter().all(|frontier| frontier.has_passed(batch.header.position)) {
                    took_own |= Some(batch.header.position.xid) == own;
                    batch.delete();
                }
                true
            });
        });
        // A reader that starts from now on has passed all that has committed, but not this transaction.
        if !took_own {
            lock.release(Mode::Exclusive);
        }
        Ok(())
    }

    /// The reader whose frontier is oldest.
    pub fn slowest_reader(self) -> Result<Option<Relation>> {
        let placed = readers::subscriptions_to(self.id)?.into_iter().filter_map(|it| Some((it.frontier?, it.reader)));
        Ok(placed
            .min_by_key(|(frontier, _)| (frontier.reader.era, frontier.snapshot.xmax, frontier.reader))
            .map(|(_, reader)| reader))
    }
}
