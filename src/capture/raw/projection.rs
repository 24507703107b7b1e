//! Reads some columns of a log's rows.

use super::widening::Reading;
use crate::error::{Error, Result};
use crate::pg::ffi::layout::{Cell, Cells, OwnedLayout, SplitRow};
use crate::pg::relation::{Column, Relation};
use crate::rows::image;
use crate::rows::values::Values;
use pgrx::pg_sys::{Datum, Oid};
use smallvec::smallvec;

/// Where some columns are in a log's row type, and how they get the types that a reader wants.
pub struct Projection {
    layout: OwnedLayout,
    columns: Vec<Column>,
    /// There is a reading for each column.
    readings: Vec<Reading>,
    /// The attribute of each column, unless one of them needs more than picking.
    plain_attributes: Option<Vec<usize>>,
}

impl Projection {
    /// `names` are those that the columns have in the row type. A column that the row type lacks is NULL.
    pub fn new(row_type: Relation, names: &[&str], columns: &[Column]) -> Result<Self> {
        assert_eq!(names.len(), columns.len());
        let stored = row_type.columns();
        let mut readings = Vec::new();
        for (name, wanted) in names.iter().zip(columns) {
            if stored.iter().any(|attribute| attribute.name == *name && !attribute.has_base_type_of(wanted)) {
                return Err(Error::internal(format!("the log has another type for the column {name}")));
            }
            readings.push(Reading::new(&stored, name, wanted));
        }
        Ok(Self::with_readings(row_type, columns, readings))
    }

    /// Reads the columns by their own names, whatever types the log holds them in.
    pub fn converting(row_type: Relation, columns: &[Column]) -> Self {
        let stored = row_type.columns();
        let readings = columns.iter().map(|wanted| Reading::converting(&stored, wanted)).collect();
        Self::with_readings(row_type, columns, readings)
    }

    fn with_readings(row_type: Relation, columns: &[Column], readings: Vec<Reading>) -> Self {
        let plain_attributes = readings.iter().map(Reading::plain_attribute).collect();
        Self { layout: row_type.layout(), columns: columns.to_vec(), readings, plain_attributes }
    }

    pub(super) fn row_type(&self) -> Oid {
        self.layout.row_type()
    }

    pub(super) fn reader(&self) -> RowReader<'_> {
        // SAFETY: NULL is a value of each type.
        let values = unsafe { Values::new(smallvec![None; self.columns.len()], &self.columns) };
        RowReader { projection: self, stored: SplitRow::new(self.layout.width()), values }
    }

    pub(super) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// A cell for each attribute of the row type. The cells live as long as the row.
    ///
    /// # Safety
    /// The row is a detoasted value of the row type.
    pub(super) unsafe fn deform(&self, row: Datum) -> Cells {
        // SAFETY: promised by the caller.
        unsafe { self.layout.deform(row.cast_mut_ptr()) }
    }

    /// # Safety
    /// The cells are of the row type. Their memory and the current memory context outlive the result.
    pub(super) unsafe fn read(&self, stored: &[Cell]) -> Values<'_> {
        // SAFETY: promised by the caller. Each reading gives a value of its column's type.
        unsafe { Values::new(self.readings.iter().map(|reading| reading.of(stored)).collect(), &self.columns) }
    }

    /// Whether one of the columns is NULL in these cells of the row type, and could be a value that was left out.
    pub(super) fn may_lack_large_value(&self, stored: &[Cell]) -> bool {
        self.readings.iter().any(|reading| {
            reading.attributes().all(|index| stored[index].is_none())
                && reading.attributes().any(|index| self.layout.has_variable_length(index))
        })
    }

    /// Whether two rows are identical in the attributes that are read.
    ///
    /// # Safety
    /// The cells are of the row type.
    pub(super) unsafe fn reads_same(&self, first: &[Cell], second: &[Cell]) -> bool {
        self.readings.iter().flat_map(Reading::attributes).all(|index| {
            let attribute = self.layout.attribute(index);
            // SAFETY: promised by the caller.
            let bytes = |value| unsafe { image::bytes(value, attribute.attlen, attribute.attbyval) };
            first[index].map(bytes) == second[index].map(bytes)
        })
    }
}

/// Reads one row after another into the same room.
pub(super) struct RowReader<'a> {
    projection: &'a Projection,
    stored: SplitRow,
    values: Values<'a>,
}

impl<'a> RowReader<'a> {
    /// # Safety
    /// The row is a detoasted value of the row type. It and the current memory context outlive the result.
    pub(super) unsafe fn read(&mut self, row: Datum) -> &Values<'a> {
        let projection = self.projection;
        // SAFETY: promised by the caller. A plain attribute has the type of its column.
        unsafe {
            let Some(attributes) = &projection.plain_attributes else {
                self.values = projection.read(&projection.deform(row));
                return &self.values;
            };
            self.stored.load(&projection.layout, row.cast_mut_ptr());
            for (cell, &index) in self.values.cells_mut().iter_mut().zip(attributes) {
                *cell = self.stored.get(index);
            }
        }
        &self.values
    }
}
