//! Reads whole tables as rows of a log, for DDL that changes what a source holds. Writers must be locked out.
//!
//! It runs no SQL, so no policy hides a row and no user's code runs.

use super::batch::Packed;
use super::packer::{Packer, TooLarge, Visibility, check_size, each_row};
use super::widening::Reading;
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, Layout};
use crate::pg::relation::{Column, Relation};
use crate::rows::consolidate::Consolidator;
use crate::rows::values::Values;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Some columns of a source. Must be dropped before the memory context in which it was made.
pub struct SourceColumns {
    columns: Vec<Column>,
    layout: Layout,
}

impl SourceColumns {
    pub fn new(columns: Vec<Column>) -> Self {
        let layout = Layout::new(&columns.iter().map(|it| (it.name.as_str(), it.of)).collect::<Vec<_>>());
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
            each_row(leaf, Visibility::Now, |slot| unsafe {
                let all = layout::from_slot(slot, 0..Layout((*slot).tts_tupleDescriptor).width());
                let cells: Vec<Cell> = readings.iter().map(|it| it.of(&all)).collect();
                check_size(self.layout, &cells)?;
                visit(Values(cells.into()))
            })
        })
    }

    /// The row with NULL for each column that `blank` picks.
    pub fn without(&self, row: &Values, blank: impl Fn(&String) -> bool) -> Values {
        Values(self.columns.iter().zip(&row.0).map(|(column, cell)| cell.filter(|_| !blank(&column.name))).collect())
    }

    /// The row must have been read as this shape's columns.
    fn image<'a>(&self, row: &Values) -> &'a [u8] {
        assert_eq!(row.0.len(), self.columns.len());
        // SAFETY: a projection, as a reading, gives values of the types of its columns.
        unsafe { self.layout.image(&row.0) }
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
        let mut places = vec![None; row_type.with(|it| Layout(it.rd_att).width())];
        for attribute in attributes {
            places[attribute.number as usize - 1] =
                self.columns.iter().position(|it| it.name == attribute.name && it.has_base_type_of(&attribute));
        }
        // SAFETY: the types have been compared.
        move |row| unsafe { packer.pack_cells(places.iter().map(|place| row.0[(*place)?]).collect()) }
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
                net.add_image(self.hash(&key), self.image(&row), weight, 0);
                Ok(())
            });
            if added.is_err() {
                return Ok(added);
            }
        }
        // SAFETY: the images were made with this layout.
        let mut emit =
            |images: [Option<Vec<u8>>; 2]| visit(images.map(|it| Some(Values(unsafe { self.layout.cells(&it?) }))));
        // The old and the new row of one key, which wait for each other.
        let (mut pair, mut head) = ([None, None], None);
        net.drain(|row| {
            let side = usize::from(row.weight > 0);
            for _ in 0..row.weight.abs() {
                if head.replace(row.head).is_some_and(|it| it != row.head || pair[side].is_some()) {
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

impl Relation {
    /// Whether it or a partition has a row for which `wanted` holds, given which of these columns are not NULL.
    pub fn has_row(self, columns: &[&String], wanted: impl Fn(&[bool]) -> bool) -> bool {
        self.leaves().into_iter().any(|leaf| {
            let own = leaf.columns();
            let index = |name: &&String| Some(own.iter().find(|it| it.name == **name)?.number as usize - 1);
            let indexes: Vec<usize> = columns.iter().filter_map(index).collect();
            let search = each_row(leaf, Visibility::Now, |slot| {
                // SAFETY: the slot holds a row of the leaf.
                let cells = unsafe { layout::from_slot(slot, indexes.iter().copied()) };
                if wanted(&cells.iter().map(Option::is_some).collect::<Vec<_>>()) { Err(()) } else { Ok(()) }
            });
            search.is_err()
        })
    }

    pub fn is_empty(self) -> bool {
        !self.has_row(&[], |_| true)
    }
}
