//! Tells a user how a query is, or would be, refreshed.

use super::define::checked;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::expectations::{Expectation, OnViolation};
use crate::catalog::visibility::is_visible;
use crate::error::{Error, Result};
use crate::options::RefreshMode;
use crate::pg::backend::identity::{self, Role};
use crate::pg::relation::Relation;
use crate::physical::{Arranged, Lookup};
use crate::query::Sharded;
use crate::refresh::compile::compile;
use crate::refresh::{as_owner, searches};
use crate::sql::Sql;
use crate::{delta, query, shards};

/// Why the query would be refreshed in full, if it would.
pub fn explain_query(query: &str) -> Result<Option<String>> {
    let query = query::define(query)?;
    let analysis = checked(&query, Role::current(), &identity::pinned_settings(), RefreshMode::Auto)?;
    match (analysis.plan, &analysis.sharded) {
        (Err(unsupported), _) => Ok(Some(unsupported.0)),
        (Ok(_), Some(sharded)) => shards::find_unfit(sharded),
        (Ok(_), None) => Ok(None),
    }
}

/// The lines of `freshet.explain`.
pub fn explain(table: Relation) -> Result<Vec<String>> {
    let definition = definitions::get(table)?;
    if !is_visible(table) {
        return Err(Error::NotReadable(table.described()));
    }
    if definition.kind == TableKind::History {
        return Ok(vec![format!("{table} replays its source's log, and reads the latest version of each key in it.")]);
    }
    let compiled = compile(&definition)?;
    let Some(program) = &compiled.program else {
        let reason = compiled.info.full_reason.clone().unwrap_or_default();
        let mut lines =
            vec![format!("{table} is refreshed in full, because {reason}. It gets the rows that differ from:")];
        lines.extend(compiled.judged_query.as_str().lines().map(String::from));
        lines.extend(describe_expectations(&definition));
        return Ok(lines);
    };
    let mut lines = vec![format!("{table} is refreshed incrementally.")];
    lines.extend(compiled.sharded().into_iter().flat_map(fragment_lines));
    let is_installed = definition.compiled_info.fingerprint == compiled.info.fingerprint;
    let arranged = if is_installed { searches::readable_arrangements(&definition, program) } else { Arranged::new() };
    let way_of = |lookup: &Lookup| {
        if !is_installed {
            return Ok("in a way that is chosen once the table has been rebuilt".into());
        }
        as_owner(&definition, || searches::describe_way(&definition, program, &arranged, lookup))
    };
    lines.extend(delta::explain(program, &arranged, way_of)?);
    lines.extend(describe_expectations(&definition));
    Ok(lines)
}

fn describe_expectations(definition: &Definition) -> impl Iterator<Item = String> {
    definition.expectations.iter().map(|Expectation { name, on_violation, .. }| {
        let fate = match on_violation {
            OnViolation::Warn => "is written, and is listed as a violation",
            OnViolation::Drop => "is not written, and is listed as a violation",
            OnViolation::Fail => "makes the refresh fail",
        };
        format!("A row whose last column has the expectation \"{name}\" {fate}.")
    })
}

/// What the shards keep. Those that keep the same query share its lines.
fn fragment_lines(sharded: &Sharded) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, fragment) in sharded.fragments.iter().enumerate() {
        let mut servers_by_query: Vec<(Sql, Vec<&str>)> = Vec::new();
        for (server, query) in &fragment.queries {
            let query = query.shown();
            match servers_by_query.iter_mut().find(|(known, _)| *known == query) {
                Some((_, servers)) => servers.push(server),
                None => servers_by_query.push((query, vec![server])),
            }
        }
        let purpose = match &fragment.copy {
            Some(copy) => format!("Its changes go into the copy {}", copy.table),
            None => "It looks for rows outside the bounds of their partition".into(),
        };
        for (query, servers) in servers_by_query {
            let shards = if servers.len() == 1 { "shard" } else { "shards" };
            lines.push(String::new());
            lines.push(format!("Fragment {number} is kept on the {shards} {}. {purpose}:", servers.join(", ")));
            lines.extend(query.indented().into_iter().map(|line| format!("  {line}")));
        }
    }
    lines.extend([String::new(), "This server does the rest.".into()]);
    lines
}
