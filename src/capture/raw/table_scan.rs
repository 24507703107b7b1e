//! Reads whole tables as rows of a log, for DDL that changes what a source holds. Writers must be locked out.
//!
//! No SQL runs here, so no policy hides a row and no user's code runs.

use super::packed::Packed;
use super::packer::{Packer, TooLarge, check_size};
use super::widening::Reading;
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cells, OwnedLayout};
use crate::pg::relation::{self, Column, Relation, Visibility};
use crate::rows::consolidate::{Consolidator, SortHash};
use crate::rows::image::{self, AlignedImage};
use crate::rows::values::Values;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Some columns of a source. Each row that a method is given must have been read as these columns.
pub struct SourceColumns {
    columns: Vec<Column>,
    layout: OwnedLayout,
}

impl SourceColumns {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { layout: relation::layout_of(&columns), columns }
    }

    /// Visits the rows of a table and its partitions. A column is NULL if the table lacks it, or has it with a type
    /// that does not widen to the wanted one.
    pub fn rows(&self, table: Relation, mut visit: impl FnMut(Values) -> Result<(), TooLarge>) -> Result<(), TooLarge> {
        for leaf in table.leaves() {
            let readings = self.readings_from(leaf);
            // SAFETY: the slot holds a row of the leaf during the visit, and each reading gives a value of its column's
            // type.
            leaf.each_row(Visibility::Now, |slot| unsafe {
                let stored = layout::from_slot(slot, 0..(*(*slot).tts_tupleDescriptor).natts as usize);
                let cells: Cells = readings.iter().map(|reading| reading.of(&stored)).collect();
                check_size(&self.layout, &cells)?;
                visit(Values::new(cells, &self.columns))
            })?;
        }
        Ok(())
    }

    fn readings_from(&self, table: Relation) -> Vec<Reading> {
        let available = table.columns();
        let same_name = |wanted: &Column| available.iter().find(|column| column.name == wanted.name);
        self.columns.iter().map(|wanted| Reading::from_table(same_name(wanted), wanted)).collect()
    }

    /// The row with NULL in each column whose name `is_left_out` picks.
    pub fn without<'a>(&self, row: &Values<'a>, is_left_out: impl Fn(&String) -> bool) -> Values<'a> {
        row.without(|column| is_left_out(&column.name))
    }

    /// A number that is the same for identical rows.
    pub fn hash(&self, row: &Values) -> u64 {
        let mut hasher = DefaultHasher::new();
        // SAFETY: `cells_as` compares the types, and the image is used at once.
        unsafe { image::of_row(&self.layout, row.cells_as(&self.columns)) }.hash(&mut hasher);
        hasher.finish()
    }

    /// A function that turns a row into a value of a log's row type.
    pub fn packer(&self, source: Relation, row_type: Relation) -> impl Fn(&Values) -> Result<Packed, TooLarge> {
        let packer = Packer::new(source, row_type);
        // For each attribute of the row type, the position of its column among these.
        let mut positions = vec![None; row_type.attribute_count()];
        for attribute in row_type.columns() {
            let is_same = |column: &Column| column.name == attribute.name && column.has_base_type_of(&attribute);
            positions[attribute.index()] = self.columns.iter().position(is_same);
        }
        move |row| {
            let cells = row.cells_as(&self.columns);
            // SAFETY: the types have been compared.
            unsafe { packer.pack_cells(positions.iter().map(|&position| cells[position?]).collect()) }
        }
    }

    /// Visits the rows that only `old` has, and those that only `new` has, as `[old row, new row]`. Where a key has one
    /// of each, they come in one visit. The sort spills past `work_mem`.
    ///
    /// For example, if `old` has `(7, 'open')` and `(8, 'open')`, and `new` has only `(7, 'paid')`, then one visit gets
    /// both rows of the key 7, and another gets the old row 8 alone.
    pub fn difference(
        &self,
        [old, new]: [Relation; 2],
        key: &[String],
        visit: impl FnMut([Option<Values>; 2]),
    ) -> Result<Result<(), TooLarge>> {
        let consolidator = Consolidator::new(self.columns.clone(), &[]);
        for (weight, table) in [(-1, old), (1, new)] {
            let added = self.rows(table, |row| {
                // Without a key, the whole row stands for one.
                let key_only = row.without(|column| !key.is_empty() && !key.contains(&column.name));
                // SAFETY: the row and the consolidator have these columns, and the sort copies the image.
                unsafe {
                    let image = image::of_row(&self.layout, row.cells_as(&self.columns));
                    consolidator.add_image(self.hash(&key_only), image, weight);
                }
                Ok(())
            });
            if added.is_err() {
                return Ok(added);
            }
        }
        self.each_pair(&consolidator, visit)?;
        Ok(Ok(()))
    }

    /// The consolidator has these columns.
    fn each_pair(&self, consolidator: &Consolidator, mut visit: impl FnMut([Option<Values>; 2])) -> Result<()> {
        // The old and the new row of one key, which wait for each other.
        let mut pair: [Option<AlignedImage>; 2] = [None, None];
        let mut key_of_pair: Option<SortHash> = None;
        let mut emit = |pair: [Option<AlignedImage>; 2]| {
            // SAFETY: the images are of these columns, and the cells point into them.
            visit(
                pair.each_ref()
                    .map(|image| Some(unsafe { Values::new(image.as_ref()?.cells(&self.layout), &self.columns) })),
            );
        };
        consolidator.drain(|row| {
            let side = if row.weight < 0 { 0 } else { 1 };
            for _ in 0..row.weight.abs() {
                let is_other_key = key_of_pair.is_some_and(|key| key != row.sort_key);
                if is_other_key || pair[side].is_some() {
                    emit(std::mem::take(&mut pair));
                }
                key_of_pair = Some(row.sort_key);
                pair[side] = Some(AlignedImage::new(&row.image));
            }
            Ok(())
        })?;
        if key_of_pair.is_some() {
            emit(pair);
        }
        Ok(())
    }
}
