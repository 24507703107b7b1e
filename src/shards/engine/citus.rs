//! Reaches the nodes of Citus through its function `master_run_on_worker`.
//!
//! That function runs one command on each node, all at once, and gives the one value of each. A command is a transaction
//! of its own, which has committed by then. The marks allow for that, as they do for a hub whose commit fails.

use super::address::Address;
use crate::error::Result;
use crate::rows::workspace;
use crate::shards::waiting::failure_of;
use crate::sql::{Sql, sql};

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
    match &rows.concat()[..] {
        [Some(success), value] if success == "true" => Ok(value.clone()),
        // Citus does not pass on the code of an error.
        fields => {
            let message = fields.last().cloned().flatten().unwrap_or_default();
            let code = if message.starts_with("ERROR:") { "42000" } else { "08006" };
            Err(failure_of(&address.server, code, message))
        }
    }
}

/// The answers to these requests, if there are any. A node that fails gets a reply that says so.
pub fn answer_query(requests: &[(&Address, String)]) -> Option<Sql> {
    if requests.is_empty() {
        return None;
    }
    let mut commands = Vec::new();
    for (address, request) in requests {
        let request = Sql::literal(request);
        commands.push((*address, sql!("SELECT json_agg(a) FROM freshet.answer_hub({request}) AS a", request)));
    }
    Some(sql!(
        "SELECT (ARRAY[{links}])[ordinality] AS link, fragment, weight, data
         FROM {run} WITH ORDINALITY, json_to_recordset(CASE WHEN success THEN CAST(result AS json) ELSE json_build_array(
             json_build_object('fragment', 0, 'weight', 0, 'data', CAST(json_build_object(
                 'Failed', json_build_object('sqlstate', '08006', 'message', result)) AS text))) END
         ) AS answer (fragment integer, weight integer, data text)",
        links = Sql::list(requests.iter().map(|(address, _)| address.id)),
        run = run(&commands)
    ))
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
