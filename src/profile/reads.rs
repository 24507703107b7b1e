//! Tells how many rows have been read from some tables since the last look.

use crate::pg::relation::{Relation, reads};

struct Watched {
    table: Relation,
    /// The table's counters at the last look.
    pages: i64,
    rows: i64,
}

impl Watched {
    /// The rows read since the last look. Adding up a table's indexes is dear, so its pages are asked for first.
    fn look(&mut self) -> u64 {
        let pages = self.table.pages_requested();
        if pages == self.pages || !self.table.exists() {
            return 0;
        }
        let rows = self.table.rows_read();
        // An index that is dropped takes its count along.
        let news = (rows - self.rows).max(0);
        self.pages = pages;
        self.rows = rows;
        news as u64
    }
}

#[derive(Default)]
pub struct ReadMeter {
    tables: Vec<Watched>,
    /// [`reads::pages_requested`] at the last look.
    pages: i64,
}

impl ReadMeter {
    /// Counts what is read from the table from now on. Each table must be given only once.
    pub fn watch(&mut self, table: Relation) {
        let mut watched = Watched { table, pages: 0, rows: 0 };
        watched.look();
        self.tables.push(watched);
    }

    /// Calls `visit` with each table that has been read since the last look, and with the number of rows.
    pub fn look(&mut self, mut visit: impl FnMut(Relation, u64)) {
        let pages = reads::pages_requested();
        if std::mem::replace(&mut self.pages, pages) == pages {
            return;
        }
        for watched in &mut self.tables {
            let rows = watched.look();
            if rows > 0 {
                visit(watched.table, rows);
            }
        }
    }
}
