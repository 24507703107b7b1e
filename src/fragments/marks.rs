//! Sends a hub the rows of a fragment that it lacks. A *mark* is a random name for a frontier in the fragment's log.
//!
//! The shard never learns whether the hub has committed. So it keeps two marks: the one that was asked for, and the one
//! that it gave.
//!
//! | The hub asks for | It has | The shard sends |
//! |---|---|---|
//! | the mark that was given | committed the last pull | the changes since then |
//! | the mark that it asked for before | not committed the last pull | the changes since that older mark |
//! | any other mark, or none | lost track, as when either side went back to an older copy | the whole fragment |

use crate::capture::{self, Log};
use crate::catalog::fragments::{self, KeptFragment};
use crate::catalog::readers;
use crate::error::Result;
use crate::frontier::Frontier;
use crate::pg::backend::identity;
use crate::pg::transaction::snapshot;
use crate::query::PORTABLE;
use crate::rows::result_set::ResultSet;
use crate::rows::workspace::{self, Workspace};
use crate::shards::messages::Pulled;
use crate::sql::{Sql, sql};
use std::collections::BTreeMap;

/// The fragment has been refreshed, and the active snapshot sees all that has committed.
pub fn send_changes(before: KeptFragment, asked: Option<&String>, output: &ResultSet) -> Result<Pulled> {
    capture::flush();
    snapshot::see_own_writes();
    let columns: Vec<String> = before.table.columns().into_iter().map(|column| column.name).collect();
    let mut fragment = before.clone();
    let known = place_of(&before, asked, &columns)?;
    let is_whole = known.is_none();
    let rows = workspace::with(None, |workspace| match known {
        Some((log, frontier)) => send_since(workspace, &mut fragment, asked, (log, frontier), &columns, output),
        None => send_whole(workspace, &mut fragment, &columns, output),
    })?;
    if fragment != before {
        fragment.save_marks()?;
    }
    let mark = fragment.given.map(|(mark, _)| mark).unwrap_or_default();
    Ok(Pulled { number: fragment.number, mark, is_whole, rows, is_ahead: false, full_reason: None })
}

/// The fragment's log and the mark's frontier, if the log has every change since then.
fn place_of(fragment: &KeptFragment, asked: Option<&String>, columns: &[String]) -> Result<Option<(Log, Frontier)>> {
    let Some(subscription) = readers::subscriptions_of(fragment.anchor)?.pop() else { return Ok(None) };
    let frontier = match &fragment.given {
        Some((given, frontier)) if asked == Some(given) => Some(frontier.clone()),
        _ if asked.is_some() && asked == fragment.asked_mark.as_ref() => subscription.frontier,
        _ => None,
    };
    let log = Log::from(subscription.log);
    let Some(frontier) = frontier else { return Ok(None) };
    let is_sound = subscription.outdated.is_none() && log.captures(columns);
    Ok((is_sound && log.backlog(&frontier, columns)?.gap.is_none()).then_some((log, frontier)))
}

fn send_whole(
    workspace: &mut Workspace,
    fragment: &mut KeptFragment,
    columns: &[String],
    output: &ResultSet,
) -> Result<i64> {
    capture::subscribe(fragment.anchor, &BTreeMap::from([(fragment.table, columns.iter().cloned().collect())]))?;
    for subscription in readers::subscriptions_of(fragment.anchor)? {
        Log::from(subscription.log).trim()?;
    }
    fragment.asked_mark = None;
    fragment.given = Some((fragments::new_mark()?, capture::frontier_now()?));
    let rows = sql!("(SELECT *, 1 AS w FROM {table}) AS whole", table = fragment.table.name()?);
    send(workspace, fragment.number, &rows, columns, output)
}

fn send_since(
    workspace: &mut Workspace,
    fragment: &mut KeptFragment,
    asked: Option<&String>,
    (log, frontier): (Log, Frontier),
    columns: &[String],
    output: &ResultSet,
) -> Result<i64> {
    // The hub has this mark, so it will ask for no older one.
    if fragment.asked_mark.as_ref() != asked {
        fragment.asked_mark = asked.cloned();
        readers::set_frontier(fragment.anchor, Some(&frontier))?;
        log.trim()?;
    }
    if !log.has_pending(&frontier, columns)? {
        return Ok(0);
    }
    let aliases: Vec<(&str, String)> = columns.iter().map(|name| (name.as_str(), name.clone())).collect();
    workspace.add("changes", log.net_changes(&frontier, &aliases)?.0)?;
    fragment.given = Some((fragments::new_mark()?, capture::frontier_now()?));
    send(workspace, fragment.number, &sql!("changes"), columns, output)
}

/// `rows` is an item of `FROM` with the columns and a weight. Gives the number of rows.
fn send(workspace: &Workspace, number: i32, rows: &Sql, columns: &[String], output: &ResultSet) -> Result<i64> {
    let fields = Sql::list(columns.iter().map(|name| Sql::name(name)));
    let query = sql!("SELECT {number}, w, CAST(ROW({fields}) AS pg_catalog.text) FROM {rows}", number, fields, rows);
    let printed = identity::with_settings(&PORTABLE, || workspace.query(&query))?;
    output.push_all(&printed)?;
    Ok(printed.count() as i64)
}
