//! Logged changes, sorted so that those of one key are together, and among them those of identical rows.

use super::batch::Values;
use super::image::Layout;
use super::relation::Column;
use super::row_id::RowId;
use super::sort::Sort;
use super::time::Timestamp;
use super::transaction::Scratch;
use crate::base::error::{Error, Result};

/// When a change was made. For any one row, a later change has a greater origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Of its transaction.
    pub version: i64,
    /// Within its transaction.
    pub sequence: i64,
    pub committed_at: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct Change<Row> {
    pub id: RowId,
    pub row: Row,
    pub weight: i64,
    pub origin: Origin,
}

/// A row that has been through the sort. Two are equal only if they are identical.
pub struct Image(Vec<u8>, Layout);

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Image {
    /// They live as long as the current memory context.
    pub fn values(&self) -> Values {
        // SAFETY: the image was made with this layout.
        Values(unsafe { self.1.cells(&self.0) })
    }
}

/// Must be dropped before the memory context in which it was made.
pub struct SortedChanges {
    layout: Layout,
    sort: Sort,
}

impl SortedChanges {
    pub fn new(columns: &[Column]) -> Self {
        let columns: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.of)).collect();
        Self { layout: Layout::new(&columns), sort: Sort::new() }
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn add(&self, Change { id, row, weight, origin }: Change<&Values>) {
        assert_eq!(row.0.len(), self.layout.width());
        let numbers = [weight, origin.version, origin.sequence, origin.committed_at.0].map(i64::to_ne_bytes);
        // SAFETY: a projection gives values of the types of its columns.
        self.sort.add(&[&id.0, unsafe { self.layout.image(&row.0) }, numbers.as_flattened()]);
    }

    /// What `visit` allocates is freed after each change.
    pub fn drain(&self, mut visit: impl FnMut(Change<Image>)) -> Result<()> {
        let scratch = Scratch::new();
        self.sort.drain(|record| {
            let change = self.decode(record).ok_or_else(|| Error::internal("a sorted change is too short"))?;
            scratch.run(|| visit(change));
            Ok(())
        })
    }

    fn decode(&self, record: &[u8]) -> Option<Change<Image>> {
        let (id, rest) = record.split_first_chunk()?;
        let (image, numbers) = rest.split_last_chunk::<32>()?;
        let [weight, version, sequence, at] = std::array::from_fn(|n| i64::from_ne_bytes(numbers.as_chunks().0[n]));
        let origin = Origin { version, sequence, committed_at: Timestamp(at) };
        Some(Change { id: RowId(*id), row: Image(image.to_vec(), self.layout), weight, origin })
    }
}
