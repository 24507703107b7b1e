//! The net change of each key, from changes that come sorted by key and then by row.
//!
//! The weights of identical rows are added up, because nested triggers can log a row's changes out of order. A key
//! that loses one row and gains one was updated. A key with more rows than that has no halves to pair, so its rows are
//! passed on at once, and no more than three rows are ever held.
//!
//! Example: a key's row goes from `a` to `b`, and then from `b` to `c`. The sums are -1 for `a`, 0 for `b` and 1 for
//! `c`. That is one update from `a` to `c`.

use crate::capture::Operation;
use crate::capture::raw::changes::{LoggedChange, Origin};

pub struct Netting<Row, Emit> {
    emit: Emit,
    /// The row whose weights are being added up.
    row: Option<LoggedChange<Row>>,
    /// The key's earlier rows whose weights did not cancel, unless they have been passed on.
    held: Vec<LoggedChange<Row>>,
    /// How many rows the key has lost and gained so far.
    count: i64,
    /// The origin of the key's last change, which both halves of an update show.
    last_origin: Option<Origin>,
}

impl<Row: PartialEq, Emit: FnMut(Operation, &LoggedChange<Row>)> Netting<Row, Emit> {
    pub fn new(emit: Emit) -> Self {
        Self { emit, row: None, held: Vec::new(), count: 0, last_origin: None }
    }

    pub fn add(&mut self, next: LoggedChange<Row>) {
        match &mut self.row {
            Some(current) if current.id == next.id && current.row == next.row => {
                current.weight += next.weight;
                current.origin = current.origin.max(next.origin);
                return;
            }
            Some(current) if current.id == next.id => self.end_row(),
            Some(_) => self.end_key(),
            None => {}
        }
        self.row = Some(next);
    }

    pub fn finish(mut self) {
        self.end_key();
    }

    fn end_row(&mut self) {
        let Some(row) = self.row.take() else { return };
        self.last_origin = self.last_origin.max(Some(row.origin));
        self.count += row.weight.abs();
        if row.weight != 0 {
            self.held.push(row);
        }
        if self.count > 2 {
            self.emit_held();
        }
    }

    fn end_key(&mut self) {
        self.end_row();
        self.emit_held();
        self.count = 0;
        self.last_origin = None;
    }

    fn emit_held(&mut self) {
        self.held.sort_by_key(|row| row.weight);
        let is_update = self.count == 2 && self.held.iter().map(|row| row.weight).eq([-1, 1]);
        for mut row in self.held.drain(..) {
            let operation = match (is_update, row.weight > 0) {
                (true, true) => Operation::UpdateAfter,
                (true, false) => Operation::UpdateBefore,
                (false, true) => Operation::Insert,
                (false, false) => Operation::Delete,
            };
            if self.count <= 2
                && let Some(last_origin) = self.last_origin
            {
                row.origin = last_origin;
            }
            for _ in 0..row.weight.abs() {
                (self.emit)(operation, &row);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::*;
    use crate::capture::raw::row_id::RowId;
    use crate::pg::backend::time::Timestamp;

    /// Each change is a key, a row, a weight and a version.
    fn net(changes: &[(u8, char, i64, i64)]) -> Vec<(Operation, char, i64)> {
        let mut shown = Vec::new();
        let mut netting =
            Netting::new(|operation, net: &LoggedChange<char>| shown.push((operation, net.row, net.origin.version)));
        for &(key, row, weight, version) in changes {
            let origin = Origin { version, sequence: 0, committed_at: Timestamp(0) };
            netting.add(LoggedChange { id: RowId([key; 16]), row, weight, origin });
        }
        netting.finish();
        shown
    }

    #[test]
    fn a_row_that_came_and_went_is_not_shown() {
        assert_eq!(net(&[(1, 'a', 1, 1), (1, 'a', -1, 2)]), []);
    }

    #[test]
    fn several_updates_are_one_at_the_time_of_the_last() {
        let changes = [(1, 'a', 1, 2), (1, 'b', 1, 1), (1, 'b', -1, 2), (1, 'c', -1, 1)];
        assert_eq!(net(&changes), [(UpdateBefore, 'c', 2), (UpdateAfter, 'a', 2)]);
    }

    #[test]
    fn an_update_and_then_a_delete_is_a_delete_of_the_first_row() {
        assert_eq!(net(&[(1, 'a', -1, 1), (1, 'b', 1, 1), (1, 'b', -1, 2)]), [(Delete, 'a', 2)]);
    }

    #[test]
    fn rows_of_different_keys_are_not_paired() {
        assert_eq!(net(&[(1, 'a', -1, 2), (2, 'b', 1, 1)]), [(Delete, 'a', 2), (Insert, 'b', 1)]);
    }

    #[test]
    fn a_key_that_repeats_shows_each_copy_and_no_update() {
        let changes = [(1, 'a', 1, 1), (1, 'a', 1, 2), (1, 'b', -1, 3), (1, 'c', -1, 4), (1, 'd', 1, 5)];
        let shown = [(Delete, 'b', 3), (Insert, 'a', 2), (Insert, 'a', 2), (Delete, 'c', 4), (Insert, 'd', 5)];
        assert_eq!(net(&changes), shown);
    }
}
