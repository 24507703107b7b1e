//! Answers a hub. `shards/messages.rs` has what the two say.

use super::{keeping, marks};
use crate::catalog::{self, definitions, named_locks, readers};
use crate::error::{Error, Result};
use crate::pg::backend::identity::{self, Role};
use crate::pg::relation::{Relation, extension};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, deadlock};
use crate::pipeline;
use crate::rows::result_set::ResultSet;
use crate::shards::messages::{self, Greeting, Pulled, Reply, Request, VERSION};
use md5::{Digest, Md5};
use std::time::Duration;

/// Any role may send a request, and a time out of range would break `freshet.health` for all.
const MOST_PATIENCE: Duration = Duration::from_secs(3650 * 86_400);

/// Works whatever version the catalog is of.
pub fn greet(output: &ResultSet) -> Result<()> {
    let version = extension::version().filter(|installed| installed != VERSION).unwrap_or(VERSION.into());
    add_message(output, messages::encode(&Greeting { version, obstacle: obstacle()?, locale: messages::locale()? })?)
}

/// Why this session can keep no fragment. A fragment takes up space, so its role must be allowed to store rows.
fn obstacle() -> Result<Option<String>> {
    if transaction::is_read_only() {
        return Ok(Some("is read-only".into()));
    }
    let sql = "SELECT WHERE has_database_privilege($1::oid, current_database(), 'CREATE, TEMPORARY')";
    let may_store_rows = !catalog::query(sql, &[&i64::from(Role::current().id())], |_| Ok(()))?.is_empty();
    Ok((!may_store_rows).then(|| "does not give the mapped role TEMPORARY on its database".into()))
}

/// The reply tells of an error, because the hub could not tell which of its shards has raised one.
pub fn answer(request: &str, output: &ResultSet) -> Result<()> {
    let request: Request = messages::decode(request)?;
    let lock_timeout = [format!("lock_timeout={}", request.lock_timeout)];
    let attempt = || {
        output.clear();
        identity::with_settings(&lock_timeout, || serve(&request, output))
    };
    let reply = match deadlock::retry(attempt) {
        Ok(pulled) => Reply::Pulled(pulled),
        Err(cause) if cause.sqlstate().starts_with("57") => return Err(cause),
        Err(cause) => {
            output.clear();
            Reply::Failed { sqlstate: cause.sqlstate().into(), message: cause.to_string() }
        }
    };
    add_message(output, messages::encode(&reply)?)
}

fn add_message(output: &ResultSet, text: String) -> Result<()> {
    output.push_fields(&[&0, &0, &text])
}

fn serve(request: &Request, output: &ResultSet) -> Result<Vec<Pulled>> {
    if !request.fragments.is_empty()
        && let Some(obstacle) = obstacle()?
    {
        return Err(Error::NoFragment(format!("this server {obstacle}")));
    }
    lock_key(&request.key);
    let fragments = keeping::keep_exactly(request)?;
    let tables: Vec<Relation> = fragments.iter().map(|fragment| fragment.table).collect();
    pipeline::refresh_together(&tables, request.rebuild)?;

    let mut all_pulled = Vec::new();
    for (fragment, wanted) in fragments.into_iter().zip(&request.fragments) {
        fragment.note_pull(&request.reader, request.patience.min(MOST_PATIENCE))?;
        let full_reason = definitions::get(fragment.table)?.compiled_info.full_reason;
        let is_ahead = is_ahead(fragment.table)?;
        // The refresh lock keeps the fragment's writers out, so all of them have ended under the latest snapshot.
        let pulled =
            snapshot::with(SnapshotKind::Latest, || marks::send_changes(fragment, wanted.mark.as_ref(), output))?;
        all_pulled.push(Pulled { is_ahead, full_reason, ..pulled });
    }
    Ok(all_pulled)
}

/// Whether this transaction has taken the fragment past its own snapshot.
fn is_ahead(table: Relation) -> Result<bool> {
    let Some(frontier) = readers::frontier(table)? else { return Ok(false) };
    let own_snapshot = snapshot::with(SnapshotKind::Statement, snapshot::active);
    Ok(Some(frontier.reader.xid) == transaction::xid_if_any() && !own_snapshot.includes(&frontier.snapshot))
}

/// A copy of the hub's data folder has the same keys, and may be running too.
fn lock_key(key: &str) {
    let digest = Md5::digest(format!("{} {key}", Role::current().id()));
    named_locks::fragments(u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])).take(LockMode::Exclusive);
}
