//! Logged changes, sorted so that those of one key are together, and among them those of identical rows.

use super::row_id::RowId;
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::layout::OwnedLayout;
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::{self, Column};
use crate::rows::image::{self, AlignedImage};
use crate::rows::sort::Sort;
use crate::rows::values::Values;
use std::rc::Rc;

/// When a change was made. For any one row, a later change has a greater origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Of its transaction.
    pub version: i64,
    /// Within its transaction.
    pub sequence: i64,
    pub committed_at: Timestamp,
}

/// What was known of a change when it was logged, beside its rows. What 0.1.0 logged has none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    /// The row that goes was written by an earlier transaction.
    pub removes_older_row: bool,
    /// Changes that a user's trigger made after this one were logged before it.
    pub is_late: bool,
    /// It is a difference between two tables, so whether its rows make an update depends on the reader's key.
    pub is_restated: bool,
}

impl Marks {
    pub const BITS: u32 = 3;

    pub fn to_bits(self) -> u8 {
        u8::from(self.removes_older_row) | u8::from(self.is_late) << 1 | u8::from(self.is_restated) << 2
    }

    pub fn from_bits(bits: u8) -> Self {
        Self { removes_older_row: bits & 1 != 0, is_late: bits & 2 != 0, is_restated: bits & 4 != 0 }
    }
}

#[derive(Debug, PartialEq)]
pub struct LoggedChange<Row> {
    pub id: RowId,
    pub row: Row,
    pub weight: i64,
    pub origin: Origin,
}

/// A row that has been through the sort. Two are equal only if they are identical.
pub struct Image {
    image: AlignedImage,
    shape: Rc<RowShape>,
}

struct RowShape {
    columns: Vec<Column>,
    layout: OwnedLayout,
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.image == other.image
    }
}

impl Image {
    pub fn values(&self) -> Values<'_> {
        // SAFETY: the image was made of these columns, and the cells point into it.
        unsafe { Values::new(self.image.cells(&self.shape.layout), &self.shape.columns) }
    }
}

pub struct SortedChanges {
    shape: Rc<RowShape>,
    sort: Sort,
}

impl SortedChanges {
    pub fn new(columns: &[Column]) -> Self {
        let shape = RowShape { columns: columns.to_vec(), layout: relation::layout_of(columns) };
        Self { shape: Rc::new(shape), sort: Sort::new() }
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn add(&self, LoggedChange { id, row, weight, origin }: LoggedChange<&Values>) {
        // SAFETY: `cells_as` compares the types, and the sort copies the image.
        let image = unsafe { image::of_row(&self.shape.layout, row.cells_as(&self.shape.columns)) };
        let numbers = [weight, origin.version, origin.sequence, origin.committed_at.0].map(i64::to_ne_bytes);
        self.sort.add(&[&id.0, image, numbers.as_flattened()]);
    }

    /// What `visit` allocates is freed after each change.
    pub fn drain(&self, mut visit: impl FnMut(LoggedChange<Image>)) -> Result<()> {
        let mut scratch = Scratch::new();
        self.sort.drain(|record| {
            let change = self.decode(record).ok_or_else(|| Error::internal("a sorted change is too short"))?;
            scratch.run(|| visit(change));
            Ok(())
        })
    }

    fn decode(&self, record: &[u8]) -> Option<LoggedChange<Image>> {
        let (id, rest) = record.split_first_chunk()?;
        let (image, numbers) = rest.split_last_chunk::<32>()?;
        let [weight, version, sequence, at] = std::array::from_fn(|n| i64::from_ne_bytes(numbers.as_chunks().0[n]));
        let origin = Origin { version, sequence, committed_at: Timestamp(at) };
        Some(LoggedChange {
            id: RowId(*id),
            row: Image { image: AlignedImage::new(image), shape: self.shape.clone() },
            weight,
            origin,
        })
    }
}

/// A row that came or went, without its values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub sequence: i64,
    pub adds: bool,
    /// The same for identical rows.
    pub row: u64,
    pub marks: Marks,
}

pub struct SortedSteps(Sort);

impl SortedSteps {
    pub fn new() -> Self {
        Self(Sort::new())
    }

    pub fn add(&self, key: RowId, version: i64, step: Step) {
        let flags = [step.adds.into(), step.marks.to_bits()];
        self.0.add(&[&key.0, &version.to_be_bytes(), &step.sequence.to_be_bytes(), &flags, &step.row.to_be_bytes()]);
    }

    /// Visits what each transaction did to each key, with the transaction's version, in the order of the log.
    pub fn drain(&self, mut visit: impl FnMut(RowId, i64, &[Step])) -> Result<()> {
        let (mut group, mut steps) = (None, Vec::new());
        self.0.drain(|record| {
            let (key, version, step) =
                Self::decode(record).ok_or_else(|| Error::internal("a sorted step is too short"))?;
            if let Some((ended_key, ended_version)) =
                group.replace((key, version)).filter(|&ended| ended != (key, version))
            {
                visit(ended_key, ended_version, &steps);
                steps.clear();
            }
            steps.push(step);
            Ok(())
        })?;
        if let Some((key, version)) = group {
            visit(key, version, &steps);
        }
        Ok(())
    }

    fn decode(record: &[u8]) -> Option<(RowId, i64, Step)> {
        let (key, rest) = record.split_first_chunk()?;
        let (version, rest) = rest.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let ([adds, marks], row) = rest.split_first_chunk()?;
        let step = Step {
            sequence: i64::from_be_bytes(*sequence),
            adds: *adds != 0,
            row: u64::from_be_bytes(*row.first_chunk()?),
            marks: Marks::from_bits(*marks),
        };
        Some((RowId(*key), i64::from_be_bytes(*version), step))
    }
}
