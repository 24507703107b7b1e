//! The index by which facts are joined to a dimension.

use crate::catalog::definitions;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::scd::version_index::VersionIndex;
use crate::sql::{Sql, sql};

pub struct DimensionIndex {
    pub key: Vec<String>,
    /// `None` in a dimension of type 1.
    pub valid_from: Option<String>,
}

impl DimensionIndex {
    /// Creates the index, unless the table has one on these columns.
    pub fn create_on(self, table: Relation) -> Result<()> {
        let names = || self.key.iter().chain(&self.valid_from);
        let wanted: Vec<Option<String>> = names().cloned().map(Some).collect();
        if table.indexes().iter().any(|index| index.columns == wanted) {
            return Ok(());
        }
        let key = self.key.iter().map(|name| Sql::name(name)).collect();
        let index = VersionIndex { table, id: definitions::get(table)?.id, key };
        // A dimension that is replaced may have another key.
        index.drop_hash_index()?;
        let columns = Sql::list(names().map(|name| Sql::name(name)));
        index.create(&sql!("CREATE INDEX ON {table} ({columns})", table = table.name()?, columns))
    }
}
