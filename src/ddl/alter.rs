//! DDL that changes what a table holds without firing a row trigger leaves a gap in its log.

use crate::base::error::Result;
use crate::capture::Log;
use crate::catalog::{self, definitions};
use crate::pg::ddl::{Change, Command};
use crate::pg::relation::Relation;

pub fn after_alter(command: &Command) -> Result<()> {
    let Some((table, changes)) =
        command.changes().filter(|(_, changes)| !changes.is_empty() && catalog::is_installed())
    else {
        return Ok(());
    };
    let covering = Log::covering(table)?;
    for change in changes {
        match change {
            Change::Column(name) => column_replaced(table, &name)?,
            Change::Rows(what) => covering.iter().for_each(|log| log.mark_gap(what, None)),
            Change::PartitionCreated => covering.iter().try_for_each(|log| log.watch(&[table]))?,
            Change::PartitionAttached => covering.iter().try_for_each(|log| {
                log.mark_gap("had a partition attached", None);
                log.watch(&table.tree())
            })?,
            Change::PartitionDetached(partition) => covering.iter().try_for_each(|log| {
                log.mark_gap("had a partition detached", None);
                partition.tree().into_iter().try_for_each(|part| log.remove_triggers(part))
            })?,
            Change::Triggers => {
                related_logs(table)?.iter().filter(|log| !log.watches(&log.source.tree())).for_each(|log| {
                    log.mark_gap("had its capture triggers disabled", None);
                })
            }
        }
    }
    Ok(())
}

/// A command on a table goes on to its partitions and children.
fn related_logs(table: Relation) -> Result<Vec<Log>> {
    let family = [table.lineage(), table.tree()].concat();
    Ok(Log::all()?.into_iter().filter(|log| family.contains(&log.source)).collect())
}

fn column_replaced(table: Relation, name: &str) -> Result<()> {
    for log in related_logs(table)? {
        if !log.retain_columns(|column| column != name)?.is_empty() {
            log.mark_gap(&format!("has lost or changed its column {name}"), Some(name));
        }
    }
    // The command may have rewritten a dynamic table's own rows.
    if let Some(mut definition) = definitions::find(table)? {
        definition.built.fingerprint = None;
        definition.save()?;
    }
    Ok(())
}
