//! Adds up the weights of identical rows, by sorting their images. The sort spills past `work_mem`.

use super::hash::{self, KeyColumn};
use super::image::{Cell, Layout};
use super::relation::Column;
use super::rows::{Rowset, WEIGHT};
use super::sort::Sort;
use super::transaction::Scratch;
use crate::base::error::{Error, Result};
use pgrx::itemptr::item_pointer_to_u64;
use pgrx::pg_sys;

/// What is sorted: the hash of the key, the hash of the image, the image, the weight and the place.
const HEAD: usize = 8;
const TAIL: usize = 9;

/// Where a stored row is: its block and offset. No row is at 0.
pub(super) type Place = u64;

/// The name of the column that holds a row's place, as a `tid`.
pub(super) const PLACE: &str = "place";

/// A row whose weights do not cancel.
#[derive(Default)]
pub(super) struct NetRow {
    pub key_hash: [u8; 4],
    pub image: Vec<u8>,
    pub weight: i64,
    /// Those of its stored copies that were added with one.
    pub places: Vec<Place>,
}

/// Must be dropped before the memory context in which it was made.
pub struct Net {
    pub(super) columns: Vec<Column>,
    pub(super) layout: Layout,
    key: Vec<(usize, KeyColumn)>,
    sort: Sort,
}

impl Net {
    /// Rows come out with those of the same key together.
    pub fn new(columns: Vec<Column>, key: &[usize]) -> Self {
        let layout = Layout::new(&columns.iter().map(|column| (column.name.as_str(), column.of)).collect::<Vec<_>>());
        let key = key.iter().map(|&index| (index, KeyColumn::new(columns[index].of.0, columns[index].of.2))).collect();
        Self { columns, layout, key, sort: Sort::new() }
    }

    /// # Safety
    /// The cells are of this layout.
    pub(super) unsafe fn add(&self, cells: &[Cell], weight: i8, place: Place) {
        // SAFETY: promised by the caller.
        unsafe {
            let image = self.layout.image(cells);
            let key_hash = hash::of_key(self.key.iter().map(|&(index, column)| (column, cells[index])));
            let hashes = [key_hash.to_be_bytes(), hash::of_bytes(image).to_be_bytes()];
            self.sort.add(&[hashes.as_flattened(), image, &weight.to_be_bytes(), &place.to_be_bytes()]);
        }
    }

    /// Where each of the net's columns is among those of `rows`.
    pub(super) fn positions_in(&self, rows: &Rowset) -> Result<Vec<usize>> {
        // SAFETY: the types are those of existing columns.
        let fits = |column: &Column, index: usize| unsafe {
            pg_sys::getBaseType(rows.layout.attribute(index).atttypid) == pg_sys::getBaseType(column.of.0)
        };
        let position = |column: &Column| rows.layout.position(&column.name).filter(|&index| fits(column, index));
        self.columns
            .iter()
            .map(|it| position(it).ok_or_else(|| Error::internal(format!("column {} has changed its type", it.name))))
            .collect()
    }

    pub fn add_change(&self, old: Option<&Rowset>, new: &Rowset) -> Result<()> {
        old.map_or(Ok(()), |old| self.add_all(old, -1))?;
        self.add_all(new, 1)
    }

    /// Each row counts as `sign` times its weight, if it has one.
    pub fn add_all(&self, rows: &Rowset, sign: i8) -> Result<()> {
        let (positions, weight, place) =
            (self.positions_in(rows)?, rows.layout.position(WEIGHT), rows.layout.position(PLACE));
        rows.for_each(|cells| {
            let weight = weight.and_then(|index| cells[index]).map_or(1, |datum| datum.value() as i8);
            let own: Vec<Cell> = positions.iter().map(|&index| cells[index]).collect();
            // SAFETY: the types have been compared.
            unsafe {
                self.add(
                    &own,
                    sign * weight,
                    place.and_then(|index| cells[index]).map_or(0, |tid| item_pointer_to_u64(*tid.cast_mut_ptr())),
                )
            };
            Ok(())
        })
    }

    /// What `visit` allocates is freed after each row. Nothing can be added afterwards.
    pub(super) fn drain(&self, mut visit: impl FnMut(NetRow) -> Result<()>) -> Result<()> {
        let scratch = Scratch::new();
        let mut finish = |row: NetRow| if row.weight == 0 { Ok(()) } else { scratch.run(|| visit(row)) };
        let mut row = NetRow::default();
        self.sort.drain(|record| {
            let (image, tail) = record[HEAD..].split_at(record.len() - HEAD - TAIL);
            if image != row.image {
                let key_hash = [record[0], record[1], record[2], record[3]];
                finish(std::mem::replace(&mut row, NetRow { key_hash, image: image.to_vec(), ..NetRow::default() }))?;
            }
            row.weight += i64::from(tail[0] as i8);
            row.places.extend(tail[1..].try_into().map(Place::from_be_bytes).ok().filter(|&place| place != 0));
            Ok(())
        })?;
        finish(row)
    }

    /// An empty set of rows with the net's columns and a weight.
    pub(super) fn weighted(&self) -> Rowset {
        Rowset::with_extra(&self.columns, WEIGHT, pg_sys::INT4OID)
    }

    /// Adds a copy of the row for each unit of its weight.
    pub(super) fn emit(&self, row: &NetRow, into: &Rowset) {
        // SAFETY: the image is of this layout, and callers pass rows made by `weighted`.
        unsafe {
            let cells = self.layout.cells(&row.image);
            for _ in 0..row.weight.abs() {
                into.push(cells.iter().copied().chain([Some(row.weight.signum().into())]));
            }
        }
    }

    pub fn into_rows(self) -> Result<Rowset> {
        let rows = self.weighted();
        self.drain(|row| {
            self.emit(&row, &rows);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The sums of the weights above and below zero.
    pub fn into_counts(self) -> Result<(i64, i64)> {
        let (mut above, mut below) = (0, 0);
        self.drain(|row| {
            *(if row.weight > 0 { &mut above } else { &mut below }) += row.weight.abs();
            Ok(())
        })?;
        Ok((above, below))
    }
}
