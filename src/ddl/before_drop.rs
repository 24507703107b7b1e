//! Saves what can be read only before a drop, and clears the way for dropping the extension.

use super::locks::{self, ReaderScope};
use super::raw::{Command, Intent};
use super::{partitions, subscribers};
use crate::capture::Log;
use crate::catalog::claims::Selection;
use crate::catalog::definitions::{self, TableKind};
use crate::catalog::system_catalogs::DropTargets;
use crate::catalog::{self, holders};
use crate::error::Result;
use crate::pg::backend::session;
use crate::pg::relation::Relation;
use crate::shards::{self, engine};
use crate::sql::sql;
use crate::{pipe, pipeline, task};

pub fn before_any_command(command: &Command) -> Result<()> {
    // `pg_restore --clean` drops each log, store and hidden table by name, though some have just gone with their readers.
    command.allow_missing(|schema, name| {
        schema == "freshet"
            && ["log_", "row_", "store_", "hidden_", "mark_", "link_", "probe_"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
    });
    let servers = command.dropped_servers();
    let includes_linked = !command.is_restricted_drop();
    if !servers.is_empty() {
        shards::release_before_parting(&Selection { servers: Some(servers.clone()), includes_linked })?;
        engine::close_those_to(servers)?;
    }
    // The mapping may be about to be made anew, so the tables keep their fragments.
    if let Some(server) = command.server_of_dropped_mapping() {
        shards::release_before_parting(&Selection { servers: Some(vec![server]), includes_linked: false })?;
    }
    if drops_extension(command, "postgres_fdw") {
        shards::release_before_parting(&Selection {
            servers: Some(catalog::foreign_servers::all()?),
            includes_linked,
        })?;
    }
    if drops_extension(command, "freshet") && catalog::owner()?.is_held() {
        shards::release_before_parting(&Selection { servers: None, includes_linked })?;
        before_dropping_freshet()?;
    }
    Ok(())
}

fn drops_extension(command: &Command, extension: &str) -> bool {
    match command.intent() {
        Some(Intent::Drop(DropTargets::InExtensions(names))) => names.iter().any(|name| name == extension),
        _ => false,
    }
}

fn before_dropping_freshet() -> Result<()> {
    if !session::is_restoring() {
        for definition in definitions::all()? {
            if definition.kind == TableKind::History {
                pipeline::record_last_states(definition.table)?;
            }
        }
    }
    // Logs and stores are ordinary tables, so that dumps carry them. If the command fails, they come back.
    task::drop_anchors()?;
    engine::close_all()?;
    holders::drop_tables(&catalog::tables_matching("^hidden_[0-9]+$".into())?)?;
    pipe::drop_anchors()?;
    for store in catalog::tables_matching("^store_[0-9_]+$".into())? {
        catalog::execute(&sql!("DROP TABLE {name}", name = store.name()?))?;
    }
    for log in Log::all()? {
        log.drop_storage()?;
    }
    Ok(())
}

/// Saves what can be read only while the tables are there: a partition's rows, and a history's pending states.
pub fn save_rows(command: &Command, targets: &DropTargets) -> Result<()> {
    if let DropTargets::Tables(relations) = targets {
        locks::before_dropping(relations)?;
    }
    let logs = Log::all()?;
    // Without `CASCADE`, only an empty schema can be dropped.
    let drops_no_table = matches!(targets, DropTargets::InSchemas(_)) && command.is_restricted_drop();
    if logs.is_empty() || session::is_restoring() || drops_no_table {
        return Ok(());
    }
    for table in topmost_tables(targets, &logs) {
        let own_logs = Log::among(&table.tree())?;
        if !own_logs.is_empty() && !command.is_restricted_drop() {
            locks::lock_with_readers(table, ReaderScope::All)?;
            for log in own_logs {
                subscribers::catch_up_histories(log)?;
            }
        }
        partitions::before_drop(table, &Log::among(&table.lineage()[1..])?)?;
    }
    Ok(())
}

/// The current user's tables that the command drops and that may concern a log. A partition whose parent goes too
/// is left out.
fn topmost_tables(targets: &DropTargets, logs: &[Log]) -> Vec<Relation> {
    let mut tables = match targets {
        DropTargets::Tables(tables) => tables.clone(),
        DropTargets::InSchemas(_) | DropTargets::OwnedBy(_) => logs.iter().flat_map(|log| log.source.tree()).collect(),
        _ => Vec::new(),
    };
    tables.sort();
    tables.dedup();
    tables.retain(|&table| is_target(targets, table) && locks::is_owned(table));
    tables.retain(|table| !table.lineage()[1..].iter().any(|&ancestor| is_target(targets, ancestor)));
    tables
}

fn is_target(targets: &DropTargets, table: Relation) -> bool {
    match targets {
        DropTargets::Tables(tables) => tables.contains(&table),
        DropTargets::InSchemas(schemas) => table.name().is_ok_and(|name| schemas.contains(&name.schema)),
        DropTargets::OwnedBy(roles) => table.owner().is_ok_and(|owner| roles.contains(&owner)),
        _ => false,
    }
}
