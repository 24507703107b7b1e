//! Reaches the nodes of Citus through its function `master_run_on_worker`.
//!
//! That function runs one command on each node, all at once, and gives the one value of each. A command is a transaction
//! of its own, which has committed by then. The marks allow for that, as they do for a hub whose commit fails.
//!
//! A value is held in memory, and cannot exceed 1 GB. So an answer comes in *pages*, each a JSON array of rows. The first
//! command gives the first page, and leaves the others on the node. The reply is an answer's last row, so a node is
//! asked for its next page until that has come.

use super::address::Address;
use crate::catalog::{self, citus, fragments};
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi;
use crate::rows::row_set::RowSet;
use crate::rows::workspace;
use crate::shards::messages::{self, Request};
use crate::shards::waiting::{briefly, failure_of, note_answer};
use crate::sql::{Sql, sql};

/// A page ends with the row that takes it past this size.
const PAGE_BYTES: usize = 8 << 20;

/// What JSON adds to the text of a row.
const BYTES_AROUND_ROW: usize = 40;

/// Citus changes the shards of a node through several connections. A wait between two of those is a deadlock that the
/// node cannot see, and Citus would end it by failing the user's command.
const LOCK_TIMEOUT_OF_SWEEP: &str = "10ms";

pub fn installed_version(address: &Address) -> Result<Option<String>> {
    let version = value_of(address, sql!("SELECT max(extversion) FROM pg_extension WHERE extname = 'freshet'"))?;
    Ok(version.filter(|version| !version.is_empty()))
}

pub fn greeting(address: &Address) -> Result<Option<String>> {
    value_of(address, sql!("SELECT data FROM freshet.answer_hub(NULL)"))
}

fn value_of(address: &Address, command: Sql) -> Result<Option<String>> {
    let query = sql!("SELECT CAST(success AS text), result FROM {run}", run = run(&[(address, command)]));
    let rows: Vec<Vec<Option<String>>> = workspace::with(None, |workspace| workspace.query(&query)?.read_all())?;
    let message = match &rows.concat()[..] {
        [Some(success), value] if success == "true" => return Ok(value.clone()),
        fields => fields.last().cloned().flatten().unwrap_or_default(),
    };
    // Citus passes on neither the code of an error, nor why a connection was refused.
    Err(if message.starts_with("ERROR:") {
        failure_of(&address.server, "42000", message)
    } else if message.starts_with("failed to connect") {
        let cause = format!("it is away, or does not let the role {} log in", Role::current().name());
        failure_of(&address.server, "08006", cause)
    } else {
        failure_of(&address.server, "08006", message)
    })
}

/// Adds the nodes' answers to `received`. A node that fails gets a reply that says so.
pub fn receive(requests: &[(&Address, &Request)], received: &RowSet) -> Result<()> {
    if requests.is_empty() {
        return Ok(());
    }
    let answer = Sql::literal(&fragments::new_mark()?);
    let mut commands = Vec::new();
    for &(address, request) in requests {
        commands.push((address, first_page(request, &answer)?));
    }
    while !commands.is_empty() {
        let replied = receive_pages(&commands, received)?;
        replied.iter().copied().for_each(note_answer);
        commands.retain(|(address, _)| !replied.contains(&address.id));
        for (_, command) in &mut commands {
            *command = sql!("SELECT freshet.take_page({answer})", answer);
        }
    }
    Ok(())
}

fn first_page(request: &Request, answer: &Sql) -> Result<Sql> {
    Ok(sql!(
        "SELECT rows FROM (
             SELECT page, CAST(json_agg(line) AS text) AS rows
             FROM (SELECT line, (sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size) / {page_bytes} AS page
                   FROM freshet.answer_hub({request}) AS line,
                       CAST(octet_length(data) + {around} AS integer) AS size) AS lines
             GROUP BY page) AS pages
         WHERE CASE WHEN page = 0 THEN true ELSE NOT freshet.keep_page({key}, {answer}, page, rows) END",
        page_bytes = PAGE_BYTES,
        around = BYTES_AROUND_ROW,
        key = Sql::literal(&request.key),
        request = Sql::literal(&messages::encode(request)?),
        answer
    ))
}

/// Runs commands that each give a page. Tells the links whose reply has come.
fn receive_pages(commands: &[(&Address, Sql)], received: &RowSet) -> Result<Vec<i32>> {
    let pages = sql!(
        "SELECT (ARRAY[{links}])[ordinality] AS link, fragment, weight, data
         FROM {run} WITH ORDINALITY, json_to_recordset(CASE WHEN success THEN CAST(result AS json) ELSE json_build_array(
             json_build_object('fragment', 0, 'weight', 0, 'data', CAST(json_build_object(
                 'Failed', json_build_object('sqlstate', '08006', 'message', result)) AS text))) END
         ) AS answer (fragment integer, weight integer, data text)",
        links = Sql::list(commands.iter().map(|(address, _)| address.id)),
        run = run(commands)
    );
    workspace::with(None, |workspace| {
        let rows = workspace.query(&pages)?;
        received.append(&rows)?;
        workspace.add("pages", rows)?;
        let links: Vec<Vec<Option<String>>> =
            workspace.query(&sql!("SELECT CAST(link AS text) FROM pages WHERE weight = 0"))?.read_all()?;
        Ok(links.concat().into_iter().filter_map(|link| link?.parse().ok()).collect())
    })
}

/// Drops the fragments of a key as the extension's owner. They may have passed to another role, and theirs may be gone.
///
/// An address that Citus no longer has may be that of a node which goes on under another. So all nodes are swept then.
pub fn sweep(address: &Address, key: &str) -> Result<()> {
    let body = sql!(
        "DECLARE fragment regclass;
         BEGIN
             IF to_regclass('freshet.fragments') IS NULL THEN RETURN; END IF;
             PERFORM set_config('lock_timeout', {timeout}, true);
             FOR fragment IN SELECT name FROM freshet.fragments WHERE key = {key} LOOP
                 EXECUTE format('DROP TABLE %s', fragment);
             END LOOP;
         END",
        timeout = Sql::literal(LOCK_TIMEOUT_OF_SWEEP),
        key = Sql::literal(key)
    );
    let command = sql!("DO {body}", body = Sql::literal(body.as_str()));
    let mut nodes = citus::nodes()?;
    let is_listed = nodes.iter().any(|(server, _)| *server == address.server);
    nodes.retain(|(server, is_active)| if is_listed { *server == address.server } else { *is_active });
    for (server, _) in nodes {
        let node = Address { server, ..address.clone() };
        spi::as_role(catalog::owner()?, || briefly(node.id, &node.server, || value_of(&node, command.clone())))?;
    }
    Ok(())
}

/// The call, which gives a row for each command in their order.
fn run(commands: &[(&Address, Sql)]) -> Sql {
    let nodes = || commands.iter().map(|(address, _)| address.server.rsplit_once(':').unwrap_or_default());
    sql!(
        "pg_catalog.master_run_on_worker(ARRAY[{hosts}], CAST(ARRAY[{ports}] AS integer[]), ARRAY[{commands}], true)",
        hosts = Sql::list(nodes().map(|(host, _)| Sql::literal(host))),
        ports = Sql::list(nodes().map(|(_, port)| Sql::literal(port))),
        commands = Sql::list(commands.iter().map(|(_, command)| Sql::literal(command.as_str())))
    )
}
