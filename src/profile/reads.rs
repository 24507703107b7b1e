//! Tells how many rows have been read from some tables since the last look.

use crate::pg::relation::{Relation, reads};
use crate::plan::NodeId;
use std::collections::BTreeMap;

/// Whose rows a table holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// Those of the source with this OID. The table may be a partition of that.
    Source(u32),
    Node(NodeId),
    /// The result, or the versions of a snapshot or a history.
    Result,
}

struct Watched {
    holder: Holder,
    /// The table's counters at the last look.
    pages: i64,
    rows: i64,
}

impl Watched {
    /// The rows read since the last look. Adding up a table's indexes is dear, so its pages are asked for first.
    fn look(&mut self, table: Relation) -> u64 {
        let pages = table.pages_requested();
        if pages == self.pages || !table.exists() {
            return 0;
        }
        let rows = table.rows_read();
        // An index that is dropped takes its count along.
        let news = (rows - self.rows).max(0);
        self.pages = pages;
        self.rows = rows;
        news as u64
    }
}

#[derive(Default)]
pub struct ReadMeter {
    tables: BTreeMap<Relation, Watched>,
    /// [`reads::pages_requested`] at the last look.
    pages: i64,
}

impl ReadMeter {
    /// Counts what is read from the table from now on, unless that is done already.
    pub fn watch(&mut self, table: Relation, holder: Holder) {
        self.tables.entry(table).or_insert_with(|| {
            let mut watched = Watched { holder, pages: 0, rows: 0 };
            watched.look(table);
            watched
        });
    }

    /// Calls `visit` for each table that has been read since the last look, with the number of rows.
    pub fn look(&mut self, mut visit: impl FnMut(Holder, u64)) {
        let pages = reads::pages_requested();
        if std::mem::replace(&mut self.pages, pages) == pages {
            return;
        }
        for (&table, watched) in &mut self.tables {
            let rows = watched.look(table);
            if rows > 0 {
                visit(watched.holder, rows);
            }
        }
    }
}
