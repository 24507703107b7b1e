//! Has shards drop their fragments just before a command takes away the way to them.
//!
//! Example: a script runs `DROP TABLE totals`, and at once `DROP SERVER east CASCADE`. The releaser would come too late.
//! A worker does the asking, so a shard that is away can neither fail the command nor hold it up for long. If the
//! command is then rolled back, the next refresh makes the fragments again.

use super::engine::Address;
use super::releaser::clear_shard;
use super::waiting::{is_outage, promptly};
use crate::catalog::claims::{self, Claim, Selection};
use crate::catalog::{self, version};
use crate::error::Result;
use crate::pg::worker::{self, WorkerSpec, errand};
use std::collections::BTreeSet;

const WORKER: WorkerSpec =
    WorkerSpec { name: "freshet releaser", entry: "freshet_parting", role: None, restarts: false };

pub fn release_before_parting(selection: &Selection) -> Result<()> {
    if version::check().is_err() {
        return Ok(());
    }
    let claims = claims::selected(selection)?;
    if !claims.is_empty() {
        errand::run::<()>(WORKER, &claims)?;
    }
    Ok(())
}

/// The life of that worker. It leaves the claims to the releaser. What it fails to drop, the shard shows as abandoned.
pub fn run_parting_worker(argument: worker::Argument) {
    let settings = [&worker::SETTINGS[..], &[worker::GIVE_WAY]].concat();
    errand::serve(argument, &settings, |claims: Vec<Claim>| {
        let mut away = BTreeSet::new();
        for claim in &claims {
            let is_away = away.contains(&claim.server);
            let ask = || worker::transaction(|| ask_to_drop(claim));
            if !is_away && promptly(ask).is_err_and(|cause| is_outage(&cause)) {
                away.insert(&claim.server);
            }
        }
    });
}

/// The releaser may be at the same claim, so the address gets an id of its own.
fn ask_to_drop(claim: &Claim) -> Result<()> {
    let address = Address { id: catalog::next_id()?, engine: claim.engine, server: claim.server.clone() };
    clear_shard(claim, &address)
}
