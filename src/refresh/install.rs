//! Makes a table's columns, state tables and subscriptions fit what its query means now.

use super::compile::Compiled;
use super::reshape::reshape;
use super::{altering, copies, expectations, guard, searches, storage};
use crate::capture::{self, Log};
use crate::catalog::definitions::Definition;
use crate::catalog::readers::Subscription;
use crate::catalog::{self, system_catalogs};
use crate::error::{Error, Result};
use crate::pg::relation::{Relation, RelationKind};
use crate::query::OutputColumn;

/// Why the logs cannot bring the stored rows up to date, so that the table must be installed anew.
pub fn rebuild_reason(
    definition: &Definition,
    compiled: &Compiled,
    subscriptions: &[Subscription],
) -> Result<Option<String>> {
    let because = |reason: &str| Ok(Some(reason.to_string()));
    let era = catalog::era()?;
    let mut frontiers = subscriptions.iter().filter_map(|subscription| subscription.frontier.as_ref());
    if frontiers.any(|frontier| frontier.reader.era != era) {
        return because("the database was restored from a dump");
    }
    if let Some(reason) = subscriptions.iter().find_map(|subscription| subscription.outdated.as_ref()) {
        return because(reason);
    }
    if let Some(reason) = guard::exposure(definition) {
        return because(reason);
    }
    if definition.compiled_info.fingerprint != compiled.info.fingerprint {
        return because("its definition, or that of something it reads, has changed");
    }
    if definition.compiled_info.state_format != compiled.info.state_format {
        return because("its state was stored by another release of freshet");
    }
    if !follows_its_sources(compiled, subscriptions) {
        return because("a table that it reads was replaced");
    }
    for subscription in subscriptions {
        if !Log::from(subscription.log).captures(&subscription.columns) {
            return because(&format!("not all changes to {} were captured", subscription.log.source.described()));
        }
    }
    if let Some((_, reason)) = losing_partition(subscriptions)? {
        return because(&reason);
    }
    if subscriptions.iter().any(|subscription| subscription.frontier.is_none()) {
        return because("it had fallen too far behind to keep its place in the log");
    }
    if !definition.kind.keeps_history() && !has_types_of_query(definition.table, compiled) {
        return because("its columns were altered");
    }
    let has_state_tables = compiled.program.as_ref().is_none_or(storage::has_side_tables);
    if Relation::find(&compiled.whole.table).is_none()
        || !has_state_tables
        || expectations::store::is_missing(definition)
        || !copies::are_there(compiled)
    {
        return because("one of its stores was dropped");
    }
    Ok(None)
}

/// Whether the subscriptions are to exactly the tables and columns that the query reads.
fn follows_its_sources(compiled: &Compiled, subscriptions: &[Subscription]) -> bool {
    let Some(captured) = &compiled.analysis.captured else { return subscriptions.is_empty() };
    subscriptions.len() == captured.len()
        && subscriptions.iter().zip(captured).all(|(subscription, (&source, columns))| {
            subscription.log.source == source && subscription.columns.iter().eq(columns)
        })
}

fn has_types_of_query(table: Relation, compiled: &Compiled) -> bool {
    let table_types = table.columns().into_iter().map(|column| column.declared_type());
    table_types.eq(compiled.analysis.columns.iter().map(|output| output.of.clone()))
}

/// The log of a source from which a partition is being detached, and that as a reason for a rebuild. Queries no longer
/// see such a partition, but its rows are logged as deleted only when it has left.
pub fn losing_partition(subscriptions: &[Subscription]) -> Result<Option<(Log, String)>> {
    for subscription in subscriptions {
        let source = subscription.log.source;
        if subscription.needs_every_change || source.kind() != RelationKind::Partitioned {
            continue;
        }
        if !system_catalogs::detaching(&source.tree())?.is_empty() {
            return Ok(Some((Log::from(subscription.log), format!("a partition of {source} was being detached"))));
        }
    }
    Ok(None)
}

/// Installs a table whose rows are those of its query.
pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    follow_types(definition, &compiled.analysis.columns)?;
    searches::review_indexes_at_commit(definition.table)?;
    start_afresh(definition, compiled)
}

/// Gives the table empty state tables, and follows its sources from now on.
pub fn start_afresh(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let stores = storage::side_tables(definition.id)?;
    altering::dropping_stores(definition.table, &stores, || storage::drop_side_tables(definition.id))?;
    if let Some(program) = &compiled.program {
        storage::create_side_tables(definition, program)?;
    }
    expectations::store::start_afresh(definition, &compiled.analysis)?;
    copies::start_afresh(definition, compiled)?;
    capture::subscribe(definition.table, &compiled.analysis.captured.clone().unwrap_or_default())
}

/// The table's columns keep their names, which the user may have changed, and take the query's types.
fn follow_types(definition: &Definition, outputs: &[OutputColumn]) -> Result<()> {
    let columns = definition.table.columns();
    if columns.len() != outputs.len() {
        let cause = format!("it has {} columns, and its query has {}", columns.len(), outputs.len());
        return Err(Error::Broken { table: definition.table.to_string(), cause });
    }
    let mut wanted = Vec::new();
    for (column, output) in columns.into_iter().zip(outputs) {
        wanted.push(OutputColumn { name: column.name, of: output.of.clone() });
    }
    reshape(definition, &wanted)?;
    Ok(())
}
