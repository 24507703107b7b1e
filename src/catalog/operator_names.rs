//! The texts of the operators in a table's profiles. They change only with an edit or a rename, so they are stored once
//! for all the refreshes up to the next such change.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::statements::{latest, update};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::plan::Plan;
use md5::{Digest, Md5};

pub struct OperatorNames {
    /// By the nodes' numbers.
    texts: Vec<String>,
    digest: String,
}

impl OperatorNames {
    pub fn of(plan: &Plan) -> Self {
        let texts = plan.describe_for_user();
        Self { digest: format!("{:x}", Md5::digest(texts.join("\0"))), texts }
    }

    /// Makes these the table's names from the refresh with this id on. The caller holds the table's refresh lock.
    pub(super) fn keep(&self, name: Relation, refresh: i64) -> Result<()> {
        let stored = table("operator_names")?;
        latest(|| {
            let last: Option<String> = by_key::last(stored, ("name", &name), |row| row.get("digest"))?;
            if last.as_ref() == Some(&self.digest) {
                return Ok(());
            }
            let fields: [ColumnValue; _] =
                [("name", &name), ("first_refresh", &refresh), ("digest", &self.digest), ("texts", &self.texts)];
            by_key::insert(stored, &fields)
        })
    }
}

/// Removes the names that were replaced before these tables' oldest profiles. The caller holds their refresh locks.
pub(super) fn trim(tables: &Vec<Relation>) -> Result<()> {
    update(
        "DELETE FROM freshet.operator_names old WHERE name = ANY ($1) AND EXISTS (
             SELECT FROM freshet.operator_names next
             WHERE next.name = old.name AND next.first_refresh > old.first_refresh AND next.first_refresh <= ALL (
                 SELECT id FROM freshet.refreshes WHERE name = next.name AND profile IS NOT NULL
                 ORDER BY started_at LIMIT 1))",
        &[tables],
    )
}

pub(super) fn delete(table: Relation) -> Result<()> {
    update("DELETE FROM freshet.operator_names WHERE name = $1", &[&table])
}
