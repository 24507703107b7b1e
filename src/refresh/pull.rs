//! A *pull* brings the hub's copies up to date with the fragments on its shards.
//!
//! Example: the copy has the totals of the shard `east` up to the mark A. The hub asks for the changes since A, and gets
//! `-(7, 100)`, `+(7, 130)` and the mark B. It writes those rows and B in the transaction of its refresh. If that never
//! commits, the next pull asks for A again.

use super::ready::{CopyChanges, ReadyTable};
use super::session::as_owner;
use super::storage;
use crate::catalog::definitions::Definition;
use crate::catalog::links::{self, Link};
use crate::catalog::{self, citus, claims, holders};
use crate::delta::Edit;
use crate::delta::clauses::union_all;
use crate::error::{Error, Result};
use crate::pg::backend::{activity, identity};
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, snapshot};
use crate::physical::StateTable;
use crate::query::{PORTABLE, Sharded};
use crate::rows::row_set::RowSet;
use crate::rows::workspace::{self, Workspace};
use crate::shards::messages::{self, Reply, Request, Wanted};
use crate::shards::{self, engine};
use crate::sql::{Sql, sql};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A fragment counts as abandoned after so many lags without a pull, but no sooner than after the least patience.
const LAGS_OF_PATIENCE: u32 = 10;
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_WITHOUT_LAG: Duration = Duration::from_secs(7 * 86_400);

pub enum PullOutcome {
    Changes(CopyChanges),
    /// The copies cannot give the query's rows this time, but the query itself may. If it cannot either, `cause` is the
    /// better error, since it names the shard.
    Useless {
        reason: String,
        cause: Option<Error>,
    },
}

/// For each fragment's number, the ids of the links whose rows in the copy no longer count.
type Cleared = BTreeMap<usize, BTreeSet<i32>>;

/// With `rebuild`, the shards compute their fragments anew and send them whole.
pub fn pull(ready: &ReadyTable, sharded: &Sharded, rebuild: bool) -> Result<PullOutcome> {
    for &source in sharded.sources.keys() {
        // A pull would not see those changes, and might wait for this transaction's own locks.
        if citus::is_changed_by_me(source)? {
            let reason = format!("its transaction has changed the distributed table {source}");
            return Ok(PullOutcome::Useless { reason, cause: None });
        }
    }
    let definition = &ready.definition;
    let _stage = activity::show(format_args!("pulling the shards of {}", definition.table));
    // These rows must outlive the subtransaction and the workspace.
    let mut changes = CopyChanges::new();
    if ready.reinstalled.is_none() && ready.is_filled() && !rebuild {
        for copy in sharded.copies() {
            let table = Relation::get(&copy.table)?;
            changes.insert(table.id(), RowSet::weighted(&table.columns()));
        }
    }
    let stored = links::of(definition.table)?;
    let (mut links, departed): (Vec<Link>, Vec<Link>) =
        stored.iter().cloned().partition(|link| sharded.servers.contains_key(&link.server));
    shards::claim(&mut links)?;
    save(&links, &stored)?;

    let puller = Puller { definition, sharded, rebuild, changes: &changes };
    let pull_as_owner = || as_owner(definition, || workspace::with(None, |space| puller.run(space, &links, &departed)));
    match transaction::in_subtransaction(pull_as_owner) {
        Ok(Some(reason)) => Ok(PullOutcome::Useless { reason, cause: None }),
        Ok(None) => Ok(PullOutcome::Changes(changes)),
        Err(cause) if shards::may_spare_query(&cause) => Ok(PullOutcome::Useless {
            reason: format!("pulling its shards raised an error: {cause}"),
            cause: Some(cause),
        }),
        Err(cause) => Err(cause),
    }
}

fn save(links: &[Link], stored: &[Link]) -> Result<()> {
    for before in stored {
        if let Some(link) = links.iter().find(|link| link.id == before.id) {
            link.save(before)?;
        }
    }
    Ok(())
}

struct Puller<'a> {
    definition: &'a Definition,
    sharded: &'a Sharded,
    rebuild: bool,
    /// Gets the changes of those copies for which it has an entry.
    changes: &'a CopyChanges,
}

impl Puller<'_> {
    /// Gives a reason if a shard has strays.
    fn run(&self, workspace: &mut Workspace, links: &[Link], departed: &[Link]) -> Result<Option<String>> {
        let mut requests = Vec::new();
        for link in links {
            requests.push((link.into(), self.request(link)?));
        }
        let replies = engine::exchange(workspace, &requests)?;

        let mut cleared = Cleared::new();
        let mut pulled_links = Vec::new();
        for (link, reply) in links.iter().zip(replies) {
            pulled_links.push(self.after_reply(link, reply, &mut cleared)?);
        }
        for link in departed {
            self.after_reply(link, Reply::Pulled(Vec::new()), &mut cleared)?;
            shards::remove_link(link)?;
        }
        save(&pulled_links, links)?;

        let has_rows = pulled_links.iter().any(|link| link.rows_received > 0);
        for (number, fragment) in self.sharded.fragments.iter().enumerate() {
            if let Some(copy) = &fragment.copy
                && (has_rows || cleared.contains_key(&number))
            {
                self.write(workspace, copy, number, cleared.get(&number))?;
            }
        }
        let with_strays = pulled_links.iter().find(|link| link.has_strays);
        Ok(with_strays.map(|link| format!("shard {} has rows outside the bounds of their partition", link.server)))
    }

    fn request(&self, link: &Link) -> Result<Request> {
        let mut fragments = Vec::new();
        for (number, fragment) in self.sharded.fragments.iter().enumerate() {
            if let Some(query) = fragment.queries.get(&link.server) {
                // The hub has no copy of a search for strays, so only the whole one tells whether any are left.
                let is_wanted_whole = self.rebuild || (link.has_strays && fragment.copy.is_none());
                let mark = link.mark(number).filter(|_| !is_wanted_whole).cloned();
                fragments.push(Wanted { number: number as i32, query: query.clone(), mark });
            }
        }
        let lag = self.definition.target_lag.duration().filter(|_| !self.definition.suspended);
        let database = catalog::query("SELECT current_database()::text AS name", &[], |row| row.get::<String>("name"))?;
        Ok(Request {
            key: claims::key(link.claim.unwrap_or_default())?,
            fragments,
            reader: format!("{} in the database {}", holders::shown_as(self.definition.table)?, database.concat()),
            patience: lag.map_or(PATIENCE_WITHOUT_LAG, |lag| (lag * LAGS_OF_PATIENCE).max(LEAST_PATIENCE)),
            settings: self.definition.settings.iter().filter(|setting| messages::is_sent(setting)).cloned().collect(),
            lock_timeout: shards::lock_timeout_for_shards(),
            rebuild: self.rebuild,
        })
    }

    /// The link with its new marks.
    fn after_reply(&self, before: &Link, reply: Reply, cleared: &mut Cleared) -> Result<Link> {
        let all_pulled = match reply {
            Reply::Pulled(all_pulled) => all_pulled,
            Reply::Failed { sqlstate, message } => return Err(shards::failure_of(&before.server, &sqlstate, message)),
        };
        let mut link =
            Link { marks: Vec::new(), has_strays: false, rows_received: 0, full_reason: None, ..before.clone() };
        for (number, fragment) in self.sharded.fragments.iter().enumerate() {
            let pulled = all_pulled.iter().find(|pulled| pulled.number as usize == number);
            if before.mark(number).is_some() && pulled.is_none_or(|pulled| pulled.is_whole) {
                cleared.entry(number).or_default().insert(link.id);
            }
            link.marks.push(pulled.map(|pulled| pulled.mark.clone()).unwrap_or_default());
            if let Some(pulled) = pulled {
                if pulled.is_ahead {
                    shards::note_shard_ahead(&link.server);
                }
                link.rows_received += pulled.rows;
                link.has_strays |= fragment.copy.is_none() && pulled.rows > 0;
                link.full_reason = link.full_reason.or(pulled.full_reason.clone());
            }
        }
        Ok(link)
    }

    fn write(
        &self,
        workspace: &Workspace,
        copy: &StateTable,
        number: usize,
        cleared: Option<&BTreeSet<i32>>,
    ) -> Result<()> {
        let mut branches = vec![received_rows(copy, number)];
        branches.extend(cleared.map(|links| {
            let (stored, origin) = (copy.relation(sql!("stored")), copy.columns[0]);
            sql!("SELECT *, -1 FROM {stored} WHERE {origin} IN ({links})", stored, origin, links = Sql::list(links))
        }));
        let change = union_all(branches);
        let changes = self.changes.get(&Relation::get(&copy.table)?.id());

        // The shards have printed their rows under these settings.
        let reading = [&PORTABLE[..], &["array_nulls=on", "xmloption=content"]].concat();
        let load = || storage::open(self.definition, copy)?.load_query(workspace, &change);
        let is_first = changes.is_none() && cleared.is_none();
        let is_loaded = is_first && identity::with_settings(&reading, load)?.is_some();
        snapshot::see_own_writes();
        storage::ensure_key_index(self.definition, copy)?;
        if !is_loaded {
            let change = identity::with_settings(&reading, || workspace.query(&change))?;
            let table = storage::open(self.definition, copy)?;
            let (_, difference) = table.write(Edit::Apply { change: &change, old: None }, changes.is_some())?;
            if let Some((changes, difference)) = changes.zip(difference) {
                changes.append(&difference)?;
            }
        }
        snapshot::see_own_writes();
        if is_first || Relation::get(&copy.table)?.has_outgrown_statistics(2) {
            storage::analyze_briefly(copy)?;
        }
        Ok(())
    }
}

/// The fragment's weighted rows among those that were received. The link's id becomes each record's first field.
fn received_rows(copy: &StateTable, number: usize) -> Sql {
    sql!(
        "SELECT (fields).*, weight AS w FROM (
             SELECT CAST(concat('(', link, ',', substr(data, 2)) AS {copy}) AS fields, weight
             FROM received WHERE fragment = {number} AND weight <> 0 OFFSET 0) AS parsed",
        copy = copy.table,
        number
    )
}
