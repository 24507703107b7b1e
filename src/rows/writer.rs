//! Writes a change to a table that freshet keeps, as the fewest inserts, updates and deletes.

use super::consolidate::{ConsolidatedRow, Consolidator};
use super::modify::Modification;
use super::pairing::{Paired, Pairing, RowKey};
use super::result_set::ResultSet;
use super::row_set::RowSet;
use super::search::IndexSearch;
use super::table::Table;
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::pg::ffi::layout;
use crate::pg::transaction::Scratch;
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;

/// An update counts as one of each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RowCounts {
    pub inserted: i64,
    pub deleted: i64,
}

impl Table {
    /// Writes only what differs. Gives that difference too, if it is `wanted`.
    pub fn write(&self, edit: Edit<&RowSet>, wanted: bool) -> Result<(RowCounts, Option<RowSet>)> {
        self.id().lock(LockMode::RowExclusive);
        let first_key = self.row_keys.as_ref().and_then(|keys| keys.first());
        let net = Consolidator::new(self.columns.clone(), first_key.map_or(&self.key, |key| &key.columns));
        let difference = wanted.then(|| net.weighted());
        let mut writer = Writer::new(self, &net);
        match edit {
            Edit::Replace { old, new } if !wanted && old.count() == 0 => writer.insert_all(new)?,
            _ => {
                net.add_edit(edit)?;
                writer.apply(edit, difference.as_ref())?;
            }
        }
        writer.modification.finish();
        Ok((writer.written, difference))
    }

    /// What [`Self::write`] would do: the place of each row that it would delete, and each row that it would insert.
    pub fn preview(&self, edit: Edit<&RowSet>, output: &ResultSet) -> Result<()> {
        let types = output.columns.iter().map(|column| column.of.0);
        // SAFETY: an open relation has its row of `pg_class`.
        if !types.eq([pg_sys::TIDOID, unsafe { (*self.relation.rd_rel).reltype }]) {
            return Err(Error::NotThroughView);
        }
        let net = self.net(edit)?;
        // SAFETY: the output has a `tid` and the table's row type, and the images are the net's.
        self.drain(&net, edit, |row| unsafe {
            for &place in &row.places {
                let mut tid = pg_sys::ItemPointerData::default();
                pgrx::itemptr::u64_to_item_pointer(place, &mut tid);
                output.push_cells([Some((&raw mut tid).into()), None]);
            }
            let (mut values, mut nulls) = layout::split(self.spread(&net.layout.cells(&row.image)));
            let tuple = pg_sys::heap_form_tuple(self.relation.rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
            (0..row.weight).for_each(|_| output.push_cells([None, Some((*tuple).t_data.into())]));
            Ok(())
        })
    }

    /// Visits the net's rows. A deleted one comes with the place of a stored copy for each unit of its weight.
    fn drain(
        &self,
        net: &Consolidator,
        edit: Edit<&RowSet>,
        mut visit: impl FnMut(&mut ConsolidatedRow) -> Result<()>,
    ) -> Result<()> {
        let mut search = matches!(edit, Edit::Apply { old: None, .. }).then(|| IndexSearch::new(self)).transpose()?;
        net.drain(|row| {
            let wanted = (-row.weight).max(0) as usize;
            if let Some(search) = search.as_mut().filter(|_| wanted > 0) {
                search.locate(net, row);
            }
            row.places.truncate(wanted);
            if row.places.len() == wanted { visit(row) } else { Err(Error::MissingRow) }
        })
    }
}

struct Writer<'a> {
    table: &'a Table,
    net: &'a Consolidator,
    modification: Modification<'a>,
    written: RowCounts,
}

impl<'a> Writer<'a> {
    fn new(table: &'a Table, net: &'a Consolidator) -> Self {
        Self { table, net, modification: Modification::begin(table), written: RowCounts::default() }
    }

    /// Writes the net's rows. Inserts wait until all other rows are written.
    fn apply(&mut self, edit: Edit<&RowSet>, difference: Option<&RowSet>) -> Result<()> {
        let (table, net) = (self.table, self.net);
        let inserts = net.weighted();
        let each_row = |visit: &mut dyn FnMut(&mut ConsolidatedRow) -> Result<()>| {
            table.drain(net, edit, |row| {
                if let Some(difference) = difference {
                    net.emit(row, difference);
                }
                visit(row)
            })
        };
        match &table.row_keys {
            Some(keys) => self.pair_by_keys(net, keys, &each_row, &inserts)?,
            None => self.pair_neighbours(&each_row, &inserts)?,
        }
        self.insert_all(&inserts)
    }

    /// Updates the rows that keep the first of the keys, by which the net is sorted, then tries the next key.
    fn pair_by_keys(&mut self, net: &Consolidator, keys: &[RowKey], each_row: EachRow, inserts: &RowSet) -> Result<()> {
        let Some((key, later_keys)) = keys.split_first() else {
            return each_row(&mut |row| self.delete_or_put_off(row, inserts));
        };
        let unpaired = later_keys.first().map(|next| Consolidator::new(net.columns.clone(), &next.columns));
        let mut write = |paired: Paired| match (paired, &unpaired) {
            (Paired::Update { old, new }, _) => self.update(old, new),
            (Paired::Alone(row), None) => self.delete_or_put_off(row, inserts),
            (Paired::Alone(row), Some(unpaired)) => {
                unpaired.add_again(row);
                Ok(())
            }
        };
        let mut pairing = Pairing::new(net, key);
        each_row(&mut |row| pairing.push(std::mem::take(row), &mut write))?;
        Scratch::new().run(|| pairing.flush(&mut write))?;
        match &unpaired {
            Some(unpaired) => self.pair_by_keys(unpaired, later_keys, &|visit| unpaired.drain(visit), inserts),
            None => Ok(()),
        }
    }

    /// Nobody watches a store, so any row that comes may overwrite one that goes. Within one key that spares the index.
    fn pair_neighbours(&mut self, each_row: EachRow, inserts: &RowSet) -> Result<()> {
        // The row before, until it has been written.
        let mut held = ConsolidatedRow::default();
        each_row(&mut |row| {
            let has_same_key = held.head == row.head || self.table.key.is_empty();
            match (held.weight, row.weight) {
                (-1, 1) if has_same_key => self.update(&held, row)?,
                (1, -1) if has_same_key => self.update(row, &held)?,
                _ => {
                    self.delete_or_put_off(&held, inserts)?;
                    std::mem::swap(&mut held, row);
                    return Ok(());
                }
            }
            held.weight = 0;
            held.places.clear();
            Ok(())
        })?;
        Scratch::new().run(|| self.delete_or_put_off(&held, inserts))
    }

    fn update(&mut self, old: &ConsolidatedRow, new: &ConsolidatedRow) -> Result<()> {
        self.written.deleted += 1;
        self.written.inserted += 1;
        // SAFETY: the images are of the table's columns, and the place is that of a visible row.
        unsafe {
            let before = self.net.layout.cells(&old.image);
            let after = self.net.layout.cells(&new.image);
            self.modification.update(old.places[0], &before, &after)
        }
    }

    fn delete_or_put_off(&mut self, row: &ConsolidatedRow, inserts: &RowSet) -> Result<()> {
        if row.weight > 0 {
            self.net.emit(row, inserts);
            return Ok(());
        }
        self.written.deleted += row.places.len() as i64;
        // SAFETY: each place is that of a visible row.
        row.places.iter().try_for_each(|&place| unsafe { self.modification.delete(place) })
    }

    fn insert_all(&mut self, rows: &RowSet) -> Result<()> {
        let positions = rows.positions(&self.net.columns)?;
        self.written.inserted += rows.count() as i64;
        if self.modification.takes_bare_rows() {
            return self.table.load(rows, &positions);
        }
        // SAFETY: the types have been compared.
        rows.for_each(|cells| unsafe { self.modification.insert(&layout::pick(cells, &positions)) })
    }
}

/// Visits the rows of a net, with the places of those that are deleted.
type EachRow<'a> = &'a dyn Fn(&mut dyn FnMut(&mut ConsolidatedRow) -> Result<()>) -> Result<()>;
