//! Asks each shard of a table whether it can keep fragments. A table's plan depends on the answers, and compiling must
//! reach no server. So each refresh begins with a survey, which stores them in the table's links.

use super::claiming::remove_link;
use super::engine::{self, Address};
use super::messages::{self, VERSION};
use crate::catalog::links::{self, Finding, Link};
use crate::catalog::{self, settings};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::query::Sharded;

/// Must run with the rights and the settings of the table's owner, under its refresh lock. Tells whether a finding has
/// changed.
pub fn survey(table: Relation, sharded: &Sharded) -> Result<bool> {
    let known = links::of(table)?;
    let mut new_servers = Vec::new();
    for (server, &engine) in &sharded.servers {
        if !known.iter().any(|link| link.server == *server) {
            links::add(table, engine, server)?;
            new_servers.push(server);
        }
    }
    let (links, departed): (Vec<Link>, Vec<Link>) =
        links::of(table)?.into_iter().partition(|link| sharded.servers.contains_key(&link.server));
    // A link with marks has rows in the copies, and the pull takes those away first.
    for link in departed.iter().filter(|link| link.marks.is_empty()) {
        remove_link(link)?;
    }
    for link in &links {
        engine::open(&link.into())?;
    }
    if settings::waits_for_shard_writers() {
        take_snapshots_between_writers(sharded, &links)?;
    }

    let locale = messages::locale()?;
    let mut has_news = false;
    for link in &links {
        let was_fit = link.finding.obstacle.is_none() && !new_servers.contains(&&link.server);
        let finding = ask(&link.into(), was_fit, &locale)?;
        has_news |= finding != link.finding;
        Link { finding, ..link.clone() }.save(link)?;
    }
    Ok(has_news)
}

/// For a query that has no table: why one of its shards could keep no fragment. A read-only transaction cannot ask.
pub fn find_unfit(sharded: &Sharded) -> Result<Option<String>> {
    if transaction::is_read_only() {
        return Ok(None);
    }
    transaction::dry_run(|| {
        for (server, &engine) in &sharded.servers {
            let address = Address { id: catalog::next_id()?, engine, server: server.clone() };
            engine::open(&address)?;
            if let Some(obstacle) = ask(&address, false, "")?.obstacle {
                return Ok(Some(format!("shard {server} {obstacle}")));
            }
        }
        Ok(None)
    })
}

/// A shard's transaction takes its snapshot at its first query, and keeps it when the savepoint is rolled back. No
/// transaction of the hub's is then committed on one shard and open on another.
fn take_snapshots_between_writers(sharded: &Sharded, links: &[Link]) -> Result<()> {
    transaction::dry_run(|| {
        for source in sharded.sources.keys() {
            source.lock_tree(LockMode::Share);
        }
        links.iter().try_for_each(|link| engine::installed_version(&link.into()).map(drop))
    })
}

/// A shard that lacks freshet logs an error when it is greeted. So only one that was fit is greeted straight away.
fn ask(address: &Address, was_fit: bool, locale: &str) -> Result<Finding> {
    if was_fit {
        match greet(address, locale) {
            Err(cause) if is_refusal(&cause) => {}
            finding => return finding,
        }
    }
    let obstacle = match engine::installed_version(address) {
        Ok(Some(version)) if version == VERSION => match greet(address, locale) {
            Err(cause) if is_refusal(&cause) => "does not let the mapped role use freshet".into(),
            finding => return finding,
        },
        Ok(Some(version)) => other_version(&version),
        Ok(None) => "does not have the extension freshet".into(),
        Err(cause) if is_refusal(&cause) => "does not tell whether it has the extension freshet".into(),
        Err(cause) => return Err(cause),
    };
    Ok(Finding { obstacle: Some(obstacle), has_other_locale: false })
}

fn greet(address: &Address, locale: &str) -> Result<Finding> {
    let greeting = engine::greeting(address)?;
    let obstacle = if greeting.version == VERSION { greeting.obstacle } else { Some(other_version(&greeting.version)) };
    Ok(Finding { has_other_locale: obstacle.is_none() && greeting.locale != locale, obstacle })
}

fn other_version(version: &str) -> String {
    format!("has version {version} of freshet, and this server has {VERSION}")
}

/// Whether the shard has answered, but lacks an object or withholds a right. The hub's lack of a user mapping has a code
/// of the same class, and fails the query itself too.
fn is_refusal(error: &Error) -> bool {
    const NO_USER_MAPPING: &str = "42704";
    matches!(error, Error::ShardFailed { code, .. } if code.starts_with("42") && code != NO_USER_MAPPING)
}
