//! The net change of some weighted rows, in the order in which the rows came.
//!
//! Each refresh reads its logs through this, so a row is formed only once, and a hash table finds the rows that it
//! cancels. Rows that were written together stay together, which keeps the pages of their lookups in the cache. Past
//! `work_mem`, the rows move to a [`Consolidator`], which spills to disk.
//!
//! For example, `(7) +1`, `(3) −1`, `(5) +1` and `(7) −1` come out as `(3) −1` and `(5) +1`.

use super::consolidate::Consolidator;
use super::image::{self, ImageMaker};
use super::row_set::{RowSet, WEIGHT};
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, Cells};
use crate::pg::ffi::memory::{self, ContextPtr, Scratch};
use crate::pg::relation::Column;
use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use pgrx::pg_sys;
use std::hash::BuildHasher;
use std::ops::Range;

/// Room is reserved for at most one row in so many bytes of `work_mem`.
const BYTES_PER_RESERVED_ROW: usize = 256;

pub struct NetChange {
    columns: Vec<Column>,
    /// Makes the image of a row with a weight of +1 as its last column.
    images: ImageMaker,
    in_memory: Weights,
    spilled: Option<Consolidator>,
    /// The context in which this value was made. A row is often added in a context that is emptied between rows.
    context: ContextPtr<pg_sys::MemoryContextData>,
}

impl NetChange {
    /// For about so many rows.
    pub fn new(columns: Vec<Column>, rows: u64) -> Self {
        Self {
            images: ImageMaker::new(RowSet::layout_with_extra(&columns, WEIGHT, pg_sys::INT4OID)),
            columns,
            in_memory: Weights::with_capacity((rows as usize).min(work_mem() / BYTES_PER_RESERVED_ROW)),
            spilled: None,
            context: ContextPtr::new(memory::current_context()),
        }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The row's image is left in the current memory context.
    ///
    /// # Safety
    /// The cells are of the columns.
    pub unsafe fn add(&mut self, cells: &[Cell], weight: i8) {
        if let Some(consolidator) = &self.spilled {
            // SAFETY: promised by the caller.
            return unsafe { consolidator.add(cells, weight) };
        }
        // SAFETY: promised by the caller, and the last column is an `integer`.
        let image = unsafe { self.images.make(cells.iter().copied().chain([Some(1.into())])) };
        // SAFETY: the image has the columns and that weight.
        unsafe { self.add_image(image, weight) }
    }

    /// # Safety
    /// The image has the columns, and then a weight of +1.
    pub unsafe fn add_image(&mut self, image: &[u8], weight: i8) {
        if let Some(consolidator) = &self.spilled {
            // SAFETY: promised by the caller.
            return unsafe { consolidator.add(&self.cells_of(image), weight) };
        }
        self.in_memory.add(image, weight);
        if self.in_memory.is_over_work_mem() {
            self.spill();
        }
    }

    /// The cells of the columns, which live as long as the current memory context.
    ///
    /// # Safety
    /// The image has the columns, and then a weight.
    unsafe fn cells_of(&self, image: &[u8]) -> Cells {
        // SAFETY: promised by the caller.
        let mut cells = unsafe { image::to_cells(self.images.layout(), image) };
        cells.truncate(self.columns.len());
        cells
    }

    /// Adds the rows of a set that has the columns and a weight.
    pub fn add_all(&mut self, rows: &RowSet) -> Result<()> {
        let positions = rows.positions(&self.columns)?;
        let weight_position = rows.layout().position(WEIGHT);
        rows.for_each(|cells| {
            let weight = weight_position.and_then(|index| cells[index]).map_or(1, |weight| weight.value() as i8);
            // SAFETY: `positions` has compared the types.
            unsafe { self.add(&layout::pick(cells, &positions), weight) };
            Ok(())
        })
    }

    fn spill(&mut self) {
        // SAFETY: the context exists.
        let consolidator =
            unsafe { memory::allocating_in(self.context.get(), || Consolidator::new(self.columns.clone(), &[])) };
        let Weights { bytes, rows, .. } = std::mem::take(&mut self.in_memory);
        let mut scratch = Scratch::new();
        for row in rows {
            for _ in 0..row.weight.abs() {
                // SAFETY: the image has the columns, and then a weight.
                scratch.run(|| unsafe {
                    consolidator.add(&self.cells_of(&bytes[row.image.clone()]), row.weight.signum() as i8)
                });
            }
        }
        self.spilled = Some(consolidator);
    }

    /// The rows that do not cancel, each with a weight of +1 or −1.
    pub fn into_rows(self) -> Result<RowSet> {
        if let Some(consolidator) = self.spilled {
            return consolidator.into_rows();
        }
        let net = RowSet::weighted(&self.columns);
        let Weights { mut bytes, rows, .. } = self.in_memory;
        for row in rows {
            let image = &mut bytes[row.image];
            let weight = image.last_chunk_mut().expect("an image ends with its weight");
            *weight = (row.weight.signum() as i32).to_ne_bytes();
            for _ in 0..row.weight.abs() {
                // SAFETY: the image has the set's columns.
                unsafe { net.push_image(image) };
            }
        }
        Ok(net)
    }
}

/// The sum of the weights of each image.
#[derive(Default)]
struct Weights {
    /// All images, one after another.
    bytes: Vec<u8>,
    rows: Vec<WeightedImage>,
    /// The position of each image among the rows.
    positions: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

struct WeightedImage {
    image: Range<usize>,
    hash: u64,
    weight: i64,
}

impl Weights {
    fn with_capacity(rows: usize) -> Self {
        Self { rows: Vec::with_capacity(rows), positions: HashTable::with_capacity(rows), ..Self::default() }
    }

    fn add(&mut self, image: &[u8], weight: i8) {
        let Self { bytes, rows, positions, hasher } = self;
        let hash = hasher.hash_one(image);
        let is_same = |&position: &usize| bytes[rows[position].image.clone()] == *image;
        match positions.entry(hash, is_same, |&position| rows[position].hash) {
            Entry::Occupied(known) => rows[*known.get()].weight += i64::from(weight),
            Entry::Vacant(new) => {
                new.insert(rows.len());
                let start = bytes.len();
                bytes.extend_from_slice(image);
                rows.push(WeightedImage { image: start..bytes.len(), hash, weight: weight.into() });
            }
        }
    }

    fn is_over_work_mem(&self) -> bool {
        self.bytes.len() + size_of_val(&self.rows[..]) + self.positions.allocation_size() > work_mem()
    }
}

/// In bytes.
fn work_mem() -> usize {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::work_mem as usize * 1024 }
}

#[cfg(test)]
mod tests {
    use super::Weights;

    #[test]
    fn the_weights_of_an_image_add_up_at_the_place_where_it_first_came() {
        let mut weights = Weights::default();
        for (image, weight) in [("seven", 1), ("three", -1), ("five", 1), ("seven", -1), ("five", 1)] {
            weights.add(image.as_bytes(), weight);
        }
        let sums: Vec<(&[u8], i64)> =
            weights.rows.iter().map(|row| (&weights.bytes[row.image.clone()], row.weight)).collect();
        assert_eq!(sums, [(&b"seven"[..], 0), (b"three", -1), (b"five", 2)]);
    }
}
