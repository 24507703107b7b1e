//! Keeps the later pages of a large answer until the hub fetches them. `shards/engine/citus.rs` says why.

use crate::catalog::{fragments, pages};
use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;

/// Only a role that has a fragment under the key may store rows.
pub fn keep_page(key: &String, answer: &String, number: i64, rows: &String) -> Result<()> {
    let fragment = fragments::of(key, Role::current())?.pop().ok_or(Error::NoPage)?;
    pages::add(fragment.table, answer, number, rows)
}

pub fn take_page(answer: &String) -> Result<String> {
    pages::take(answer, Role::current())?.ok_or(Error::NoPage)
}
