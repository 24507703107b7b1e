//! What a hub does with a shard, by either engine. A shard sees the current role, or the role that is mapped to it.

use super::address::Address;
use super::{citus, postgres_fdw};
use crate::catalog::links::Engine;
use crate::delta::clauses::union_all;
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::transaction;
use crate::rows::row_set::RowSet;
use crate::rows::workspace::{self, Workspace};
use crate::shards::messages::{self, Greeting, Reply, Request};
use crate::shards::waiting;
use crate::sql::{Sql, sql};

/// Makes the objects by which the shard is reached, unless they are there.
pub fn open(address: &Address) -> Result<()> {
    if address.engine == Engine::PostgresFdw { postgres_fdw::open(address) } else { Ok(()) }
}

pub fn close(address: &Address) -> Result<()> {
    if address.engine == Engine::PostgresFdw { postgres_fdw::close(address.id) } else { Ok(()) }
}

/// The version of the shard's freshet. This works on a shard that has none.
pub fn installed_version(address: &Address) -> Result<Option<String>> {
    waiting::briefly(address.id, &address.server, || match address.engine {
        Engine::PostgresFdw => first_text(&postgres_fdw::version_query(address)),
        Engine::Citus => citus::installed_version(address),
    })
}

pub fn greeting(address: &Address) -> Result<Greeting> {
    waiting::briefly(address.id, &address.server, || {
        let text = match address.engine {
            Engine::PostgresFdw => first_text(&postgres_fdw::greeting_query(address))?,
            Engine::Citus => citus::greeting(address)?,
        };
        messages::decode(&text.unwrap_or_default())
    })
}

fn first_text(query: &Sql) -> Result<Option<String>> {
    workspace::with(None, |workspace| workspace.query(query)?.first_text())
}

/// Sends each shard its request, and has them all work at once. Gives their replies in the same order. The workspace gets
/// their rows as `received`, with the columns `link`, `fragment`, `weight` and `data`.
pub fn exchange(workspace: &mut Workspace, requests: &[(Address, Request)]) -> Result<Vec<Reply>> {
    let mut branches = Vec::new();
    let mut for_citus = Vec::new();
    for (address, request) in requests {
        match address.engine {
            Engine::PostgresFdw => {
                let text = messages::encode(request)?;
                waiting::briefly(address.id, &address.server, || postgres_fdw::send(address, &text))?;
                branches.push(postgres_fdw::answer_query(address));
            }
            Engine::Citus => for_citus.push((address, request)),
        }
    }
    receive(workspace, requests, |workspace, received| {
        if !branches.is_empty() {
            scan(workspace, &union_all(branches), received)?;
        }
        citus::receive(&for_citus, received)
    })?;

    let replies = workspace.query(&sql!("SELECT CAST(link AS text), data FROM received WHERE weight = 0"))?;
    let replies: Vec<Vec<Option<String>>> = replies.read_all()?;
    let reply_of = |address: &Address| {
        let row = replies.iter().find(|row| row[0] == Some(address.id.to_string()));
        let text = row.and_then(|row| row[1].as_deref()).unwrap_or_default();
        messages::decode(text).map_err(|cause| waiting::named(&address.server, cause))
    };
    requests.iter().map(|(address, _)| reply_of(address)).collect()
}

fn scan(workspace: &Workspace, answers: &Sql, received: &RowSet) -> Result<()> {
    let query = sql!("SELECT * FROM ({answers}) AS answers WHERE weight <> 0 OR freshet.note_answer(link)", answers);
    identity::with_settings(&["enable_async_append=on"], || received.append(&workspace.query(&query)?))
}

/// An error does not tell which connection has raised it. So it names the shards that have yet to answer.
fn receive(
    workspace: &mut Workspace,
    requests: &[(Address, Request)],
    read: impl FnOnce(&Workspace, &RowSet) -> Result<()>,
) -> Result<()> {
    let links: Vec<i32> = requests.iter().map(|(address, _)| address.id).collect();
    // The rows must belong to this subtransaction, so the one that catches the error only adds to them.
    let no_rows = sql!("SELECT 0 AS link, 0 AS fragment, 0 AS weight, CAST('' AS text) AS data WHERE false");
    let received = workspace.query(&no_rows)?;
    let read = || read(workspace, &received);
    if let Err(cause) = transaction::in_subtransaction(|| waiting::awaiting(&links, read)) {
        let unanswered = waiting::take_unanswered();
        let suspects = requests.iter().filter(|(address, _)| unanswered.is_empty() || unanswered.contains(&address.id));
        let servers: Vec<&str> = suspects.map(|(address, _)| address.server.as_str()).collect();
        return Err(waiting::named(&servers.join(" or shard "), cause));
    }
    workspace.add("received", received)?;
    Ok(())
}
