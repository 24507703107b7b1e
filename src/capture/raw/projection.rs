//! Reads some columns of a log's rows.

use super::widening::Reading;
use crate::error::{Error, Result};
use crate::pg::ffi::layout::{Cell, Cells, OwnedLayout};
use crate::pg::relation::{Column, Relation};
use crate::rows::excerpt::Excerpt;
use crate::rows::image;
use crate::rows::values::Values;
use pgrx::pg_sys::{Datum, Oid};
use std::cell::{RefCell, RefMut};

/// Where some columns are in a log's row type, and how they get the types that a reader wants.
pub struct Projection {
    layout: OwnedLayout,
    columns: Vec<Column>,
    /// There is a reading for each column.
    readings: Vec<Reading>,
    /// `None` if a column needs more than a copy of its bytes.
    excerpt: Option<RefCell<Excerpt>>,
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
        let layout = row_type.layout();
        let attributes: Option<Vec<usize>> = readings.iter().map(Reading::plain_attribute).collect();
        let excerpt = attributes.and_then(|picked| Excerpt::new(&layout, picked)).map(RefCell::new);
        Self { layout, columns: columns.to_vec(), readings, excerpt }
    }

    pub(super) fn row_type(&self) -> Oid {
        self.layout.row_type()
    }

    /// The image of the row's columns with a weight of +1, if it can be had by copying their bytes.
    ///
    /// # Safety
    /// The row is a detoasted value of the row type.
    pub(super) unsafe fn excerpt_of(&self, row: Datum) -> Option<RefMut<'_, [u8]>> {
        let excerpt = self.excerpt.as_ref()?.borrow_mut();
        // SAFETY: promised by the caller. A row value is an aligned tuple that starts with its length.
        unsafe {
            let tuple = std::slice::from_raw_parts(row.cast_mut_ptr(), pgrx::varsize_4b(row.cast_mut_ptr()));
            RefMut::filter_map(excerpt, |excerpt| excerpt.of(tuple)).ok()
        }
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
