//! Reads whole tables as rows of a log, for DDL that changes what a source holds. Writers must be locked out.
//!
//! It runs no SQL, so no policy hides a row and no user's code runs.

use super::batch::Packed;
use super::packer::{Packer, TooLarge, check_size};
use super::widening::Reading;
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, OwnedLayout};
use crate::pg::relation::{self, Column, Relation, Visibility};
use crate::rows::consolidate::Consolidator;
use crate::rows::image;
use crate::rows::values::Values;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Some columns of a source.
pub struct SourceColumns {
    columns: Vec<Column>,
    layout: OwnedLayout,
}

impl SourceColumns {
    pub fn new(columns: Vec<Column>) -> Self {
        let layout = relation::layout_of(&columns);
        Self { columns, layout }
    }

    /// Visits the rows of a table and its partitions. A column that it lacks, or has with a type that does not
    /// widen to the shape's, is NULL.
    pub fn rows(&self, table: Relation, mut visit: impl FnMut(Values) -> Result<(), TooLarge>) -> Result<(), TooLarge> {
        table.leaves().into_iter().try_for_each(|leaf| {
            let own = leaf.columns();
            let reading = |wanted: &Column| Reading::from_table(own.iter().find(|it| it.name == wanted.name), wanted);
            let readings: Vec<Reading> = self.columns.iter().map(reading).collect();
            // SAFETY: the slot holds a row of the leaf, and each reading gives a value of its column's type.
            leaf.each_row(Visibility::Now, |slot| unsafe {
                let all = layout::from_slot(slot, 0..(*(*slot).tts_tupleDescriptor).natts as usize);
                let cells: Vec<Cell> = readings.iter().map(|it| it.of(&all)).collect();
                check_size(&self.layout, &cells)?;
                visit(Values::new(cells.into(), &self.columns))
            })
        })
    }

    /// The row with NULL for each column that `blank` picks.
    pub fn without<'a>(&self, row: &Values<'a>, blank: impl Fn(&String) -> bool) -> Values<'a> {
        row.without(|column| blank(&column.name))
    }

    /// The row must have been read as this shape's columns.
    fn image<'a>(&self, row: &Values<'a>) -> &'a [u8] {
        // SAFETY: `cells_as` compares the types.
        unsafe { image::of_row(&self.layout, row.cells_as(&self.columns)) }
    }

    /// The same for identical rows.
    pub fn hash(&self, row: &Values) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.image(row).hash(&mut hasher);
        hasher.finish()
    }

    /// Turns rows of this shape into values of a log's row type.
    pub fn packer(&self, source: Relation, row_type: Relation) -> impl Fn(&Values) -> Result<Packed, TooLarge> {
        let (packer, attributes) = (Packer::new(source, row_type), row_type.columns());
        let mut places = vec![None; row_type.attribute_count()];
        for attribute in attributes {
            places[attribute.number as usize - 1] =
                self.columns.iter().position(|it| it.name == attribute.name && it.has_base_type_of(&attribute));
        }
        // SAFETY: the types have been compared.
        move |row| unsafe {
            let cells = row.cells_as(&self.columns);
            packer.pack_cells(places.iter().map(|place| cells[(*place)?]).collect())
        }
    }

    /// Visits the rows that only `old` has, and those that only `new` has. Where a key has one of each, they
    /// come together. The sort spills past `work_mem`.
    pub fn difference(
        &self,
        [old, new]: [Relation; 2],
        key: &[String],
        mut visit: impl FnMut([Option<Values>; 2]),
    ) -> Result<Result<(), TooLarge>> {
        let net = Consolidator::new(self.columns.clone(), &[]);
        for (weight, table) in [(-1, old), (1, new)] {
            let added = self.rows(table, |row| {
                let key = self.without(&row, |name| !key.is_empty() && !key.contains(name));
                // SAFETY: the image is of the same columns.
                unsafe { net.add_image(self.hash(&key), self.image(&row), weight) };
                Ok(())
            });
            if added.is_err() {
                return Ok(added);
            }
        }
        // SAFETY: the images were made with this layout.
        let mut emit = |images: [Option<Vec<u8>>; 2]| {
            visit(images.map(|it| Some(unsafe { Values::new(image::to_cells(&self.layout, &it?), &self.columns) })))
        };
        // The old and the new row of one key, which wait for each other.
        let (mut pair, mut head) = ([None, None], None);
        net.drain(|row| {
            let side = usize::from(row.weight > 0);
            for _ in 0..row.weight.abs() {
                if head.replace(row.sort_key).is_some_and(|it| it != row.sort_key || pair[side].is_some()) {
                    emit(std::mem::take(&mut pair));
                }
                pair[side] = Some(row.image.clone());
            }
            Ok(())
        })?;
        head.inspect(|_| emit(pair));
        Ok(Ok(()))
    }
}
