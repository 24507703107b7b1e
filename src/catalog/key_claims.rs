//! Which entity has each surrogate key that several entities could share. `scd/surrogate.rs` explains the keys.
//!
//! A claim stays as long as its history or dimension does, also when the entity's rows are gone. Claims are added
//! only by a transaction that is writing that table, and so has its refresh lock.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::raw::committed::is_locked_here;
use super::statements::{latest, rows_with, update};
use super::version;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Row;
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, lock::LockMode};

/// Whether the entity with this spare key has the usual key in the table whose definition has this id. If nobody has
/// claimed the usual key, the answer is yes, and a transaction that is writing the table makes the claim.
pub fn claim(id: i32, usual: &String, spare: &String) -> Result<bool> {
    latest(|| {
        let versioned = owned_table(id)?;
        let hash = hash_of(usual);
        let holder_in = |row: &Row| -> Result<Option<String>> {
            let is_wanted = row.get::<Relation>("name")? == versioned && row.get::<String>("usual")? == *usual;
            if is_wanted { row.get("spare") } else { Ok(None) }
        };
        let holders = rows_with("key_claims", ("hash", &hash), holder_in)?;
        if let Some(holder) = holders.into_iter().flatten().next() {
            return Ok(holder == *spare);
        }
        if is_locked_here(versioned, LockMode::RowExclusive) && !transaction::is_read_only() {
            let fields: [ColumnValue; _] = [("name", &versioned), ("hash", &hash), ("usual", usual), ("spare", spare)];
            by_key::insert(table("key_claims")?, &fields)?;
        }
        Ok(true)
    })
}

/// Only the owner may ask about claims, since an answer tells whether the table has had an entity.
fn owned_table(id: i32) -> Result<Relation> {
    let mut found: Vec<Relation> = rows_with("definitions", ("id", &id), |row| row.get("name"))?;
    let table = found.pop().ok_or_else(|| Error::NotDynamicTable(format!("number {id}")))?;
    if !table.owner()?.is_held() {
        return Err(Error::NotOwner(table.described()));
    }
    Ok(table)
}

/// A search without SQL needs a key of four bytes. A surrogate key is an MD5, so its first four serve.
fn hash_of(key: &str) -> i32 {
    let digits = key.get(..8).unwrap_or_default();
    u32::from_str_radix(digits, 16).unwrap_or_default().cast_signed()
}

pub fn forget(table: Relation) -> Result<()> {
    // A catalog that awaits its update has no claims.
    if version::check().is_err() {
        return Ok(());
    }
    update("DELETE FROM freshet.key_claims WHERE name = $1", &[&table])
}
