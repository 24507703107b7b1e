//! What a hub and a shard say to each other, as JSON. Both have the same version, so only the greeting's `version` must
//! stay from one release to the next.
//!
//! An answer is rows of a fragment's number, a weight and a text. The text of a row with the weight 1 or −1 is a row
//! that the fragment has gained or lost, as PostgreSQL prints a record. One row has the weight 0, and a [`Reply`].

use crate::catalog;
use crate::error::{Error, Result};
use crate::query::FragmentQuery;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A shard's answer while it has no request.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
    /// Why it can keep no fragment for this role, as the end of a sentence whose subject is the shard.
    #[serde(default)]
    pub obstacle: Option<String>,
    /// Its [`locale`].
    #[serde(default)]
    pub locale: String,
}

/// Asks for the changes of some fragments. The shard makes those that it lacks, and drops the key's others.
#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    pub key: String,
    pub fragments: Vec<Wanted>,
    /// What the shard's `freshet.health` calls the hub's table, and after how long without a pull it does so.
    pub reader: String,
    pub patience: Duration,
    /// The definition's settings, each as `name=value`.
    pub settings: Vec<String>,
    pub lock_timeout: String,
    /// Whether the fragments are to be computed anew.
    pub rebuild: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub number: i32,
    pub query: FragmentQuery,
    /// Up to where the hub has the fragment's rows.
    pub mark: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Pulled(Vec<Pulled>),
    /// The shard has changed nothing, and has sent no other row.
    Failed {
        sqlstate: String,
        message: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Pulled {
    pub number: i32,
    pub mark: String,
    /// Whether the rows are the whole fragment, because the shard does not know the mark that was asked for.
    pub is_whole: bool,
    pub rows: i64,
    /// Whether the fragment has later rows than the shard's transaction sees, as it has after the start of a capture.
    pub is_ahead: bool,
    /// Why the shard computes the fragment anew for each pull.
    pub full_reason: Option<String>,
}

pub fn encode(message: &impl Serialize) -> Result<String> {
    serde_json::to_string(message).map_err(|error| Error::internal(error.to_string()))
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::BadMessage(error.to_string()))
}

/// All that decides how this database, with the present settings, treats text that has no collation of its own.
pub fn locale() -> Result<String> {
    // The name of the column with an ICU locale differs between PostgreSQL's versions.
    let sql = "SELECT concat_ws(' ', encoding, datlocprovider, datcollate, datctype, datcollversion,
                   fields ->> 'daticulocale', fields ->> 'datlocale', fields ->> 'daticurules',
                   current_setting('lc_monetary'), current_setting('lc_numeric'), current_setting('lc_time'),
                   current_setting('default_text_search_config')) AS locale
               FROM pg_database d, to_jsonb(d) AS fields WHERE datname = current_database()";
    Ok(catalog::query(sql, &[], |row| row.get("locale"))?.pop().unwrap_or_default())
}

/// Whether the setting, which is `name=value`, is one that a request carries. The others are part of the [`locale`], or
/// name objects of the hub.
pub fn is_sent(setting: &str) -> bool {
    let name = setting.split('=').next().unwrap_or_default();
    !(name.starts_with("lc_") || name.contains('.') || ["search_path", "default_text_search_config"].contains(&name))
}
