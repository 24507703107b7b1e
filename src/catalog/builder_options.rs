//! The options of snapshots, histories and dimensions. `option_pairs.rs` has the form in which they are stored.
//!
//! The names of the fields are stored. A new field needs a default that is right for the rows of earlier releases.

use crate::error::{Error, Result};
use crate::options::choice;
use crate::sql::{QualifiedName, Sql};
use serde::{Deserialize, Serialize};

/// What a table was asked to be, beyond its query.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Options {
    /// A dynamic table and a type 1 dimension have no options.
    #[default]
    None,
    Snapshot(SnapshotOptions),
    History(HistoryOptions),
    Dimension(Type2Options),
}

/// Where a table has the keys and the intervals of its versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

choice!(
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    Strategy for "strategy" { Timestamp = "timestamp", Check = "check" }
);
choice!(
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    HardDeletes for "hard_deletes" { Ignore = "ignore", Invalidate = "invalidate", NewRecord = "new_record" }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotOptions {
    #[serde(flatten)]
    pub versions: Versions,
    pub strategy: Strategy,
    pub hard_deletes: HardDeletes,
    /// An expression on a row of the source.
    pub updated_at: Sql,
    /// The columns that the strategy `check` compares. An empty list stands for all columns.
    pub check_cols: Vec<String>,
    /// The name of the column `dbt_scd_id`.
    pub id_column: String,
    /// The name of the column `dbt_updated_at`.
    pub updated_column: String,
    /// Why each run compares every key, if the key is the cause.
    pub full_reason: Option<String>,
    /// Whether a `*` in the source has stopped gaining columns, because the source's text could not follow a rename.
    pub fixed_columns: bool,
}

/// What histories and type 2 dimensions have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type2Options {
    #[serde(flatten)]
    pub versions: Versions,
    pub added: AddedColumns,
    /// Whether `freshet.key_claims` has a claim for each stored surrogate key that needs one.
    pub claims_keys: bool,
}

/// The names of the columns that a history or a type 2 dimension has besides those of its source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[String; 5]", into = "[String; 5]")]
pub struct AddedColumns {
    pub version_sk: String,
    pub durable_sk: String,
    pub valid_from: String,
    pub valid_to: String,
    pub is_current: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryOptions {
    #[serde(flatten)]
    pub type2: Type2Options,
    pub source_schema: String,
    pub source_name: String,
    #[serde(rename = "key_column")]
    pub key_columns: Vec<String>,
    /// The columns whose change starts a version, with those of the key. An empty list stands for all columns, also
    /// those to come.
    pub tracked: Vec<String>,
    /// The era and the id of the transaction that created the history, if it may have written the source before.
    pub loaded_by: Option<String>,
}

impl Options {
    pub fn snapshot(&self) -> Result<&SnapshotOptions> {
        match self {
            Self::Snapshot(options) => Ok(options),
            _ => Err(Error::internal("the options are not those of a snapshot")),
        }
    }

    pub fn history(&self) -> Result<&HistoryOptions> {
        match self {
            Self::History(options) => Ok(options),
            _ => Err(Error::internal("the options are not those of a history")),
        }
    }

    pub fn type2(&self) -> Option<&Type2Options> {
        match self {
            Self::None | Self::Snapshot(_) => None,
            Self::History(options) => Some(&options.type2),
            Self::Dimension(options) => Some(options),
        }
    }

    pub fn versions(&self) -> Option<&Versions> {
        match self {
            Self::Snapshot(options) => Some(&options.versions),
            _ => self.type2().map(|options| &options.versions),
        }
    }

    /// Why the table has the refresh mode `full` although nobody asked for that.
    pub fn full_reason(&self) -> Option<String> {
        match self {
            Self::Snapshot(options) => options.full_reason.clone(),
            _ => None,
        }
    }

    /// The options that the user gave as SQL expressions, and that follow renames.
    pub fn expressions_mut(&mut self) -> Vec<&mut Sql> {
        match self {
            Self::None => Vec::new(),
            Self::Snapshot(options) => options.expressions_mut(),
            Self::History(HistoryOptions { type2: options, .. }) | Self::Dimension(options) => {
                options.versions.valid_to_current.iter_mut().collect()
            }
        }
    }

    /// A copy of [`Self::expressions_mut`].
    pub fn expressions(&self) -> Vec<Sql> {
        self.clone().expressions_mut().into_iter().map(std::mem::take).collect()
    }
}

impl SnapshotOptions {
    /// The columns that the snapshot has besides the source's, in dbt's order.
    pub fn own_columns(&self) -> Vec<&String> {
        let mut names = vec![&self.id_column, &self.updated_column, &self.versions.valid_from, &self.versions.valid_to];
        names.extend(&self.versions.is_deleted);
        names
    }

    /// The columns that take their values from `updated_at`.
    pub fn moment_columns(&self) -> [&String; 3] {
        [&self.updated_column, &self.versions.valid_from, &self.versions.valid_to]
    }

    /// The expressions on a row of the source.
    pub fn expressions_mut(&mut self) -> Vec<&mut Sql> {
        self.versions.key.iter_mut().chain([&mut self.updated_at]).collect()
    }
}

impl Type2Options {
    pub fn new(key_columns: &[String], added: AddedColumns, valid_to_current: Option<Sql>) -> Self {
        let versions = Versions {
            key: key_columns.iter().map(|name| Sql::name(name)).collect(),
            valid_from: added.valid_from.clone(),
            valid_to: added.valid_to.clone(),
            valid_to_current,
            is_deleted: None,
        };
        Self { versions, added, claims_keys: false }
    }

    /// Follows the rename of one of the table's own columns.
    pub fn rename_column(&mut self, from: &str, to: &str) {
        for part in &mut self.versions.key {
            if *part == Sql::name(from) {
                *part = Sql::name(to);
            }
        }
        let names = self.added.names().map(|name| if name == from { to.to_string() } else { name.clone() });
        self.added = names.into();
        self.versions.valid_from = self.added.valid_from.clone();
        self.versions.valid_to = self.added.valid_to.clone();
    }
}

impl AddedColumns {
    /// The names in the order in which the table has the columns.
    pub fn names(&self) -> [&String; 5] {
        [&self.version_sk, &self.durable_sk, &self.valid_from, &self.valid_to, &self.is_current]
    }
}

impl From<[String; 5]> for AddedColumns {
    fn from([version_sk, durable_sk, valid_from, valid_to, is_current]: [String; 5]) -> Self {
        Self { version_sk, durable_sk, valid_from, valid_to, is_current }
    }
}

impl From<AddedColumns> for [String; 5] {
    fn from(added: AddedColumns) -> Self {
        added.names().map(String::clone)
    }
}

impl HistoryOptions {
    pub fn source(&self) -> QualifiedName {
        QualifiedName::new(&self.source_schema, &self.source_name)
    }

    pub fn set_source(&mut self, source: QualifiedName) {
        self.source_schema = source.schema;
        self.source_name = source.name;
    }
}
