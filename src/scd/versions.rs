//! Where a built table has its versions' keys and intervals. Every builder stores this among its options.

use crate::catalog::definitions::Options;
use crate::error::Result;
use crate::sql::Sql;

#[derive(Clone, Debug, PartialEq)]
pub struct Versions {
    /// Expressions over the table's columns, which they name without a table.
    pub key: Vec<Sql>,
    pub valid_from: String,
    pub valid_to: String,
    /// What `valid_to` holds in an open version, in place of NULL.
    pub valid_to_current: Option<Sql>,
    /// A text column that is `True` in a version that stands for a delete.
    pub is_deleted: Option<String>,
}

impl Versions {
    /// `None` for a table that has no versions.
    pub fn of(options: &Options) -> Result<Option<Self>> {
        let Some(valid_from) = options.find("valid_from") else { return Ok(None) };
        Ok(Some(Self {
            key: options.all("key").into_iter().map(Sql::trusted).collect(),
            valid_from,
            valid_to: options.get("valid_to")?,
            valid_to_current: options.find("valid_to_current").map(Sql::trusted),
            is_deleted: options.find("is_deleted"),
        }))
    }

    pub fn to_options(&self) -> Options {
        Options::default()
            .with("key", &self.key)
            .with("valid_from", [&self.valid_from])
            .with("valid_to", [&self.valid_to])
            .with("valid_to_current", &self.valid_to_current)
            .with("is_deleted", &self.is_deleted)
    }
}
