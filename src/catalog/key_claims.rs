//! Which entity has each surrogate key that several entities could share. `scd/surrogate.rs` explains the keys.
//!
//! A claim stays as long as its history or dimension does, also when the entity's rows are gone. Claims are added
//! only by a transaction that has that table's refresh lock.
//!
//! A claim joins a key to a *holder*, which is an MD5 that names one entity. For example, `1.50` comes first and claims
//! the MD5 of `1.50`. When `1.5` comes, it has the same holder, and so finds that key.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::raw::committed::is_locked_here;
use super::statements::{latest, row_with, rows_with, update};
use super::version;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Row;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, lock::LockMode};
use md5::{Digest, Md5};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// The two sides of a claim. Each is a column of the table, and can be searched for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Key,
    Holder,
}

/// The claims that a statement would have made if it could write, as when it reads a live view.
#[derive(Default)]
struct UnwrittenClaims {
    statement: Option<Timestamp>,
    /// From one side of each claim to the other.
    others: BTreeMap<(Relation, Side, String), String>,
}

thread_local! {
    static UNWRITTEN: RefCell<UnwrittenClaims> = RefCell::default();
}

/// The key of the entity with this spare key, in the table whose definition has this id. A new entity gets the usual
/// key if that is free. `folded` is a second name that all the entity's spellings share, or is empty.
pub fn claim(id: i32, usual: &str, spare: &str, folded: &str) -> Result<String> {
    latest(|| {
        let claims = Claims::of(owned_table(id)?);
        let mut known = None;
        let mut new_names = Vec::new();
        for name in [spare, folded].into_iter().filter(|name| !name.is_empty()) {
            match claims.find(Side::Holder, name)? {
                Some(key) => known = known.or(Some(key)),
                None => new_names.push(name),
            }
        }
        let key = match known {
            Some(key) => key,
            None => claims.free_key(usual, spare)?,
        };
        for name in new_names {
            claims.add(&key, name)?;
        }
        Ok(key)
    })
}

/// The claims of one history or dimension, as the running statement sees them.
struct Claims {
    table: Relation,
    can_write: bool,
}

impl Claims {
    fn of(table: Relation) -> Self {
        UNWRITTEN.with_borrow_mut(|unwritten| {
            let statement = Some(Timestamp::statement_start());
            if unwritten.statement != statement {
                *unwritten = UnwrittenClaims { statement, others: BTreeMap::new() };
            }
        });
        Self { table, can_write: is_locked_here(table, LockMode::RowExclusive) && !transaction::is_read_only() }
    }

    /// The other side of the claim that has this value on this side.
    fn find(&self, side: Side, value: &str) -> Result<Option<String>> {
        let stored = find_stored(self.table, side, value)?;
        if stored.is_some() || self.can_write {
            return Ok(stored);
        }
        Ok(UNWRITTEN.with_borrow(|unwritten| unwritten.others.get(&(self.table, side, value.into())).cloned()))
    }

    fn free_key(&self, usual: &str, spare: &str) -> Result<String> {
        if self.find(Side::Key, usual)?.is_none() {
            return Ok(usual.into());
        }
        // The spare key of a single part is the usual key of a string that is itself an MD5.
        let mut key = spare.to_string();
        while self.find(Side::Key, &key)?.is_some() {
            key = md5(&key);
        }
        Ok(key)
    }

    fn add(&self, key: &str, holder: &str) -> Result<()> {
        if self.can_write {
            return store(self.table, key, holder);
        }
        UNWRITTEN.with_borrow_mut(|unwritten| {
            unwritten.others.insert((self.table, Side::Key, key.into()), holder.into());
            unwritten.others.insert((self.table, Side::Holder, holder.into()), key.into());
        });
        Ok(())
    }
}

fn find_stored(versioned: Relation, side: Side, value: &str) -> Result<Option<String>> {
    let (hash_column, column, other_column) = match side {
        Side::Key => ("key_hash", "key", "holder"),
        Side::Holder => ("holder_hash", "holder", "key"),
    };
    let other_side = |row: &Row| -> Result<Option<String>> {
        let is_wanted = row.get::<Relation>("name")? == versioned && row.get::<String>(column)? == value;
        if is_wanted { row.get(other_column) } else { Ok(None) }
    };
    let found = rows_with("key_claims", (hash_column, &hash_of(value)), other_side)?;
    Ok(found.into_iter().flatten().next())
}

fn store(versioned: Relation, key: &str, holder: &str) -> Result<()> {
    let fields: [ColumnValue; _] = [
        ("name", &versioned),
        ("key_hash", &hash_of(key)),
        ("holder_hash", &hash_of(holder)),
        ("key", &key.to_string()),
        ("holder", &holder.to_string()),
    ];
    by_key::insert(table("key_claims")?, &fields)
}

/// The text that an enum's label stands for in surrogate keys, at this position of the key.
pub fn first_label(id: i32, position: i32, label: &str) -> Result<String> {
    latest(|| label_text(owned_table(id)?, position, label))
}

fn label_text(table: Relation, position: i32, label: &str) -> Result<String> {
    let claimed = find_stored(table, Side::Holder, &label_holder(position, label))?;
    Ok(claimed.unwrap_or_else(|| label.into()))
}

fn label_holder(position: i32, label: &str) -> String {
    md5(&format!("label {position} {label}"))
}

/// Hands the old label's text to the new label. A value that gets the old label by `ADD VALUE` is a new entity, so
/// the old label gets a text that no value has had.
pub fn rename_label(table: Relation, position: i32, old: &str, new: &str) -> Result<()> {
    let text = latest(|| label_text(table, position, old))?;
    let unused = md5(&format!("{text} {:?}", Timestamp::now()));
    for (label, text) in [(new, text), (old, unused)] {
        let holder = label_holder(position, label);
        update(
            "DELETE FROM freshet.key_claims WHERE name = $1 AND holder_hash = $2 AND holder = $3",
            &[&table, &hash_of(&holder), &holder],
        )?;
        latest(|| store(table, &text, &holder))?;
    }
    Ok(())
}

fn md5(text: &str) -> String {
    format!("{:x}", Md5::digest(text))
}

/// Only the owner may ask about claims, since an answer tells whether the table has had an entity.
fn owned_table(id: i32) -> Result<Relation> {
    let found: Option<Relation> = row_with("definitions", ("id", &id), |row| row.get("name"))?;
    let table = found.ok_or_else(|| Error::NotDynamicTable(format!("number {id}")))?;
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
