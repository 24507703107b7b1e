//! Reads the rows of a batch, each with the large values that it has left out.
//!
//! A large value is fetched only for a reader that may need it, and is freed before the next one is fetched.

use super::format::ValueKey;
use super::projection::Projection;
use super::scan;
use super::stored::Batch;
use crate::capture::change;
use crate::error::{Error, Result};
use crate::pg::ffi::layout::Cells;
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::Column;
use crate::pg::transaction::snapshot;
use crate::rows::net::NetChange;
use crate::rows::row_set::RowSet;
use crate::rows::values::Values;
use pgrx::pg_sys;

/// Which of a batch's rows a reader wants.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Every,
    /// Two rows that cancel may be skipped, and a row may come as an image.
    Net,
}

/// The projection's columns of a row.
enum Read<'a> {
    Values(&'a Values<'a>),
    /// With a weight of +1 as a further column.
    Image(&'a [u8]),
}

/// The projection of each method must be one of this log's row type.
impl Batch {
    /// Visits the projection's columns of each row, with the row's code. What `visit` allocates is soon freed.
    pub fn each_row(&self, projection: &Projection, mut visit: impl FnMut(i64, &Values) -> Result<()>) -> Result<()> {
        self.each_wanted_row(Wanted::Every, projection, |code, row| match row {
            Read::Values(values) => visit(code, values),
            Read::Image(_) => Err(Error::internal("a logged row was read as an image")),
        })
    }

    /// Adds the rows, with their weights, to a change of the projection's columns.
    pub fn add_to(&self, net: &mut NetChange, projection: &Projection) -> Result<()> {
        let columns = projection.columns();
        assert!(Column::have_same_base_types(net.columns(), columns), "a batch is added to rows of other columns");
        self.each_wanted_row(Wanted::Net, projection, |code, row| {
            let weight = change::operation(code).weight();
            // SAFETY: the types have been compared.
            match row {
                Read::Values(values) => unsafe { net.add(values.cells_as(columns), weight) },
                Read::Image(image) => unsafe { net.add_image(image, weight) },
            }
            Ok(())
        })
    }

    /// Adds each row to a set that has the projection's columns and a weight. The batch must remove no row.
    pub fn copy_to(&self, rows: &RowSet, projection: &Projection) -> Result<()> {
        let columns = projection.columns();
        let types = columns.iter().map(|column| column.of.0).chain([pg_sys::INT4OID]);
        assert!(rows.layout().types().eq(types), "a batch is copied to rows of other columns");
        self.each_wanted_row(Wanted::Net, projection, |_, row| {
            // SAFETY: the types have been compared.
            match row {
                Read::Values(values) => unsafe {
                    rows.push(values.cells_as(columns).iter().copied().chain([Some(1.into())]))
                },
                Read::Image(image) => unsafe { rows.push_image(image) },
            }
            Ok(())
        })
    }

    fn each_wanted_row(
        &self,
        wanted: Wanted,
        projection: &Projection,
        mut visit: impl FnMut(i64, Read) -> Result<()>,
    ) -> Result<()> {
        let codes_with_keys = self.words().chunk_by(|_, &next| next < 0);
        let mut entries = codes_with_keys.zip(self.logged_rows(projection.row_type())).peekable();
        // SAFETY: each row is of the projection's row type, and lives as long as the batch.
        unsafe {
            while let Some((words, row)) = entries.next() {
                let keys = &words[1..];
                if keys.is_empty() {
                    let image = if wanted == Wanted::Net { projection.excerpt_of(row) } else { None };
                    match image {
                        Some(image) => visit(words[0], Read::Image(&image))?,
                        None => visit(words[0], Read::Values(&projection.read(&projection.deform(row))))?,
                    }
                    continue;
                }
                let mut rows = vec![(words[0], projection.deform(row))];
                while let Some((words, row)) = entries.next_if(|(words, _)| words[1..] == *keys) {
                    let next = (words[0], projection.deform(row));
                    if wanted == Wanted::Net && rows.last().is_some_and(|last| cancel(projection, last, &next)) {
                        rows.pop();
                    } else {
                        rows.push(next);
                    }
                }
                Scratch::new().run(|| self.visit_with_large_values(projection, keys, rows, &mut visit))?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The rows have the attributes of the projection's row type, and all leave out the values that have these keys.
    unsafe fn visit_with_large_values(
        &self,
        projection: &Projection,
        keys: &[i64],
        mut rows: Vec<(i64, Cells)>,
        visit: &mut impl FnMut(i64, Read) -> Result<()>,
    ) -> Result<()> {
        if rows.iter().any(|(_, stored)| projection.may_lack_large_value(stored)) {
            for &words in keys.as_chunks().0 {
                let copy = self.large_value(projection, ValueKey::from_words(words))?;
                for (_, stored) in &mut rows {
                    for (cell, &kept) in stored.iter_mut().zip(&copy) {
                        *cell = cell.or(kept);
                    }
                }
            }
        }
        let mut scratch = Scratch::new();
        for (code, stored) in &rows {
            // SAFETY: promised by the caller.
            scratch.run(|| visit(*code, Read::Values(&unsafe { projection.read(stored) })))?;
        }
        Ok(())
    }

    /// A row that has the value, and NULL in all other attributes. It lives as long as the current memory context.
    fn large_value(&self, projection: &Projection, key: ValueKey) -> Result<Cells> {
        let position = key.copy(self.header.position.era);
        // An update that has waited for another writer uses that writer's copy, which the statement's snapshot does not
        // see. A copy never changes, so any snapshot will do.
        for snapshot in [snapshot::active_pointer(), &raw mut pg_sys::SnapshotSelfData] {
            // SAFETY: the table is the open log. The row is of its row type, and is copied while its batch is there.
            let found = unsafe {
                scan::find(self.table, snapshot, position, |copy| {
                    let row = copy.logged_rows(projection.row_type()).next()?;
                    Some(projection.deform(pg_sys::pg_detoast_datum_copy(row.cast_mut_ptr()).into()))
                })
            };
            if let Some(cells) = found.flatten() {
                return Ok(cells);
            }
        }
        Err(Error::internal("a log lacks a large value that one of its rows has left out"))
    }
}

/// Whether one row goes and the other comes, and the reader cannot tell them apart.
///
/// # Safety
/// The rows have the attributes of the projection's row type, and leave out the same values.
unsafe fn cancel(projection: &Projection, first: &(i64, Cells), second: &(i64, Cells)) -> bool {
    let weight = |code| change::operation(code).weight();
    // SAFETY: promised by the caller.
    weight(first.0) != weight(second.0) && unsafe { projection.reads_same(&first.1, &second.1) }
}
