//! Adds up the weights of identical rows, by sorting their images. The sort spills past `work_mem`.

use super::hash::{self, KeyColumn};
use super::image::{self, Cell, Layout};
use super::relation::Column;
use super::rows::{Rowset, WEIGHT};
use super::transaction::Scratch;
use crate::base::error::{Error, Result};
use pgrx::pg_sys;

const BYTEA_LESS_THAN: u32 = 1957;

/// What is sorted: the hash of the key, the hash of the image, the image, the weight and the place.
const HEAD: usize = 8;
const TAIL: usize = 9;

/// Where a stored row is: its block and offset. No row is at 0.
pub(super) type Place = u64;

/// The name of the column that holds a row's place.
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
    sort: *mut pg_sys::Tuplesortstate,
    slot: *mut pg_sys::TupleTableSlot,
    sorted: Layout,
}

impl Net {
    /// Rows come out with those of the same key together.
    pub fn new(columns: Vec<Column>, key: &[usize]) -> Self {
        let layout = Layout::new(&columns.iter().map(|column| (column.name.as_str(), column.of)).collect::<Vec<_>>());
        let key = key.iter().map(|&index| (index, KeyColumn::new(columns[index].of.0, columns[index].of.2))).collect();
        let sorted = Layout::new(&[("record", (pg_sys::BYTEAOID, -1, pg_sys::InvalidOid))]);
        let (mut less, mut collation) = (BYTEA_LESS_THAN.into(), pg_sys::InvalidOid);
        // SAFETY: there is one sort key, and each of its properties is given.
        unsafe {
            let sort = pg_sys::tuplesort_begin_heap(
                sorted.0,
                1,
                &mut 1,
                &mut less,
                &mut collation,
                &mut false,
                pg_sys::work_mem,
                std::ptr::null_mut(),
                0,
            );
            let slot = pg_sys::MakeSingleTupleTableSlot(sorted.0, &raw const pg_sys::TTSOpsVirtual);
            Self { columns, layout, key, sort, slot, sorted }
        }
    }

    /// # Safety
    /// The cells are of this layout.
    pub(super) unsafe fn add(&self, cells: &[Cell], weight: i8, place: Place) {
        // SAFETY: the record is a `bytea` with a 4-byte header, which the sort copies.
        unsafe {
            let image = self.layout.image(cells);
            let key_hash = hash::of_key(self.key.iter().map(|&(index, column)| (column, cells[index])));
            let hashes = [key_hash.to_be_bytes(), hash::of_bytes(image).to_be_bytes()];
            let mut record =
                [&[0; 4], hashes.as_flattened(), image, &weight.to_be_bytes(), &place.to_be_bytes()].concat();
            let aligned = pg_sys::palloc(record.len()).cast::<u8>();
            aligned.copy_from_nonoverlapping(record.as_mut_ptr(), record.len());
            pgrx::set_varsize_4b(aligned.cast(), record.len() as i32);
            pg_sys::ExecClearTuple(self.slot);
            (*(*self.slot).tts_values, *(*self.slot).tts_isnull) = (aligned.into(), false);
            pg_sys::tuplesort_puttupleslot(self.sort, pg_sys::ExecStoreVirtualTuple(self.slot));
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

    /// Each row counts as `sign` times its weight, if it has one.
    pub fn add_all(&self, rows: &Rowset, sign: i8) -> Result<()> {
        let (positions, weight, place) =
            (self.positions_in(rows)?, rows.layout.position(WEIGHT), rows.layout.position(PLACE));
        rows.for_each(|cells| {
            let number = |index: Option<usize>| cells[index?].map(|datum| datum.value());
            let own: Vec<Cell> = positions.iter().map(|&index| cells[index]).collect();
            // SAFETY: the types have been compared.
            unsafe { self.add(&own, sign * number(weight).unwrap_or(1) as i8, number(place).unwrap_or(0) as Place) };
            Ok(())
        })
    }

    /// What `visit` allocates is freed after each row. Nothing can be added afterwards.
    pub(super) fn drain(&self, mut visit: impl FnMut(NetRow) -> Result<()>) -> Result<()> {
        let scratch = Scratch::new();
        let mut finish = |row: NetRow| if row.weight == 0 { Ok(()) } else { scratch.run(|| visit(row)) };
        let mut row = NetRow::default();
        // SAFETY: each record is one that `add` made, and is read before the next is fetched.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.sorted.0, &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplesort_performsort(self.sort);
            while pg_sys::tuplesort_gettupleslot(self.sort, true, false, slot, std::ptr::null_mut()) {
                let Some(datum) = image::from_slot(slot, [0])[0] else { continue };
                let record = pgrx::varlena_to_byte_slice(datum.cast_mut_ptr());
                let (image, tail) = record[HEAD..].split_at(record.len() - HEAD - TAIL);
                if image != row.image {
                    let key_hash = [record[0], record[1], record[2], record[3]];
                    finish(std::mem::replace(
                        &mut row,
                        NetRow { key_hash, image: image.to_vec(), ..NetRow::default() },
                    ))?;
                }
                row.weight += i64::from(tail[0] as i8);
                row.places.extend(tail[1..].try_into().map(Place::from_be_bytes).ok().filter(|&place| place != 0));
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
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

impl Drop for Net {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the sort is this value's own.
            unsafe { pg_sys::tuplesort_end(self.sort) }
        }
    }
}
