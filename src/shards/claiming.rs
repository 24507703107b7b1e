//! Gives links their claims, and lets those loose again. `catalog/claims.rs` says what a claim is.
//!
//! Example: `create_dynamic_table` reads two shards. A worker commits a claim for each. The first shard commits its
//! fragment, and the second fails to, so the hub aborts. No link has the claims then, and the releaser has the first shard
//! drop its fragment.

use super::engine;
use super::releaser;
use crate::catalog::claims::{self, NewClaim};
use crate::catalog::links::{self, Link};
use crate::catalog::{self, named_locks, version};
use crate::error::Result;
use crate::options::Choice;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::worker::{self, WorkerSpec, errand};
use crate::query::Sharded;
use std::cell::Cell;

const WORKER: WorkerSpec = WorkerSpec { name: "freshet claim", entry: "freshet_claim", role: None, restarts: false };

thread_local! {
    /// Whether the end of this transaction may leave a claim loose.
    static MAY_LEAVE_LOOSE_CLAIMS: Cell<bool> = const { Cell::new(false) };
}

/// Gives a claim to each link that has none. The caller stores the links.
pub fn claim(links: &mut [Link]) -> Result<()> {
    let mut new_claims = Vec::new();
    for link in links.iter_mut().filter(|link| link.claim.is_none()) {
        let id = catalog::next_id()?;
        // Until the link has committed, only this lock keeps the releaser away.
        named_locks::claim(id).take(LockMode::Share);
        let role = link.table.owner()?.name().to_string();
        new_claims.push(NewClaim { id, engine: link.engine.word().into(), server: link.server.clone(), role });
        link.claim = Some(id);
    }
    if new_claims.is_empty() {
        return Ok(());
    }
    MAY_LEAVE_LOOSE_CLAIMS.set(true);
    // A worker does not see an extension that this transaction has created.
    if !catalog::table("claims")?.is_locked_by_me(LockMode::AccessExclusive) {
        errand::run::<bool>(WORKER, &new_claims)?;
    }
    // Without a worker, the claims commit with the table.
    new_claims.iter().try_for_each(claims::add)
}

/// The life of the worker that commits claims.
pub fn run_claim_worker(argument: worker::Argument) {
    let settings = [&worker::SETTINGS[..], &[worker::GIVE_WAY]].concat();
    errand::serve(argument, &settings, |new_claims: Vec<NewClaim>| {
        worker::transaction(|| version::check().and_then(|()| new_claims.iter().try_for_each(claims::add))).is_ok()
    });
}

/// For a table that is installed anew, and so has empty copies. Its fragments stay on the shards if it may still use them.
pub fn start_afresh(table: Relation, sharded: Option<&Sharded>) -> Result<()> {
    for link in links::of(table)? {
        let Some(sharded) = sharded.filter(|sharded| sharded.servers.contains_key(&link.server)) else {
            remove_link(&link)?;
            continue;
        };
        let mut emptied = Link { marks: Vec::new(), rows_received: 0, full_reason: None, ..link.clone() };
        if let Some(claim) = link.claim
            && (sharded.fragments.is_empty() || !claims::is_of(claim, table.owner()?)?)
        {
            let_loose(&link)?;
            emptied.claim = None;
        }
        emptied.save(&link)?;
    }
    Ok(())
}

/// For a table that freshet keeps no longer.
pub fn forget(table: Relation) -> Result<()> {
    links::of(table)?.iter().try_for_each(remove_link)
}

pub fn remove_link(link: &Link) -> Result<()> {
    let_loose(link)?;
    engine::close(&link.into())?;
    link.delete()
}

fn let_loose(link: &Link) -> Result<()> {
    let Some(claim) = link.claim else { return Ok(()) };
    MAY_LEAVE_LOOSE_CLAIMS.set(true);
    claims::set_server(claim, &link.server)
}

/// For a transaction that has committed or aborted. It reads no catalog.
pub fn hand_over_loose_claims() {
    if MAY_LEAVE_LOOSE_CLAIMS.try_with(Cell::take).unwrap_or_default() {
        releaser::launch();
    }
}
