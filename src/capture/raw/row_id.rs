//! A digest that stands for a row's key. A stream shows it as `metadata$row_id`.

use super::key_bytes::Encoding;
use crate::pg::relation::Column;
use crate::rows::values::Values;
use md5::{Digest, Md5};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId(pub [u8; 16]);

impl RowId {
    /// A digest that stands for the key within one transaction.
    pub fn within(self, version: i64) -> Self {
        Self(Md5::new().chain_update(self.0).chain_update(version.to_le_bytes()).finalize().into())
    }
}

impl std::fmt::Display for RowId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Where the parts of a key are in a row.
pub struct Key {
    columns: Vec<Column>,
    /// The position of each part among the columns, and how its values become bytes.
    parts: Vec<(usize, Encoding)>,
}

impl Key {
    /// With `names`, equal keys get the same digest. Without them the key is the whole row, and only identical rows do.
    pub fn new(columns: &[Column], names: Option<&[String]>) -> Self {
        let mut parts = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            match names {
                None => parts.push((position, Encoding::of_identical(column.of.0))),
                Some(names) if names.contains(&column.name) => parts.push((position, Encoding::of_equal(column.of))),
                Some(_) => {}
            }
        }
        Self { columns: columns.to_vec(), parts }
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn id_of(&self, row: &Values) -> RowId {
        let cells = row.cells_as(&self.columns);
        let mut digest = Md5::new();
        for (position, encoding) in &self.parts {
            // SAFETY: `cells_as` has compared the types.
            digest.update(unsafe { encoding.delimited(cells[*position]) });
        }
        RowId(digest.finalize().into())
    }
}
