//! Makes a dynamic table's columns, stores and subscriptions fit what its query means now.

use super::compile::Compiled;
use super::reshape::reshape;
use super::{guard, storage};
use crate::capture::{self, Log};
use crate::catalog::definitions::Definition;
use crate::catalog::readers::Subscription;
use crate::catalog::{self, system_catalogs};
use crate::error::{Error, Result};
use crate::pg::relation::{Relation, RelationKind};
use crate::query::OutputColumn;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A dynamic table that is ready for a refresh.
pub struct ReadyTable {
    pub definition: Definition,
    pub compiled: Rc<Compiled>,
    pub subscriptions: Vec<Subscription>,
    /// Why it was installed anew, and so must be rebuilt in this transaction.
    pub reinstalled: Option<String>,
}

impl ReadyTable {
    /// For a view on the table, which keeps its columns from following their types.
    pub fn check_types(&self) -> Result<()> {
        let table = self.definition.table;
        let mut pairs = table.columns().into_iter().zip(&self.compiled.analysis.columns);
        match self.reinstalled.as_ref().and_then(|_| pairs.find(|(column, it)| column.declared_type() != it.of)) {
            Some((column, _)) => {
                let cause = format!("its column {} has to follow its source's type, but a view uses it", column.name);
                Err(Error::Broken { table: table.to_string(), cause })
            }
            None => Ok(()),
        }
    }
}

/// Why the logs cannot bring the stored rows up to date.
pub fn rebuild_reason(
    definition: &Definition,
    compiled: &Compiled,
    subscriptions: &[Subscription],
) -> Result<Option<String>> {
    let (era, empty) = (catalog::era()?, BTreeMap::new());
    let captured = compiled.analysis.captured.as_ref().unwrap_or(&empty);
    let frontiers = || subscriptions.iter().map(|it| it.frontier.as_ref());
    let follows =
        |(it, (&source, columns)): (&Subscription, (_, _))| it.log.source == source && it.columns.iter().eq(columns);
    let uncaptured = subscriptions.iter().find(|it| !Log::from(it.log).captures(&it.columns));
    let types = definition.table.columns().into_iter().map(|column| column.declared_type());
    Ok(Some(if frontiers().flatten().any(|frontier| frontier.reader.era != era) {
        "the database was restored from a dump".into()
    } else if let Some(reason) = subscriptions.iter().find_map(|it| it.outdated.clone()) {
        reason
    } else if let Some(reason) = guard::exposure(definition) {
        reason.into()
    } else if definition.built.fingerprint != compiled.built.fingerprint {
        "its definition, or that of something it reads, has changed".into()
    } else if definition.built.state_format != compiled.built.state_format {
        "its state was stored by another release of freshet".into()
    } else if subscriptions.len() != captured.len() || !subscriptions.iter().zip(captured).all(follows) {
        "a table that it reads was replaced".into()
    } else if let Some(subscription) = uncaptured {
        format!("not all changes to {} were captured", subscription.log.source.described())
    } else if let Some((_, reason)) = losing_partition(subscriptions)? {
        reason
    } else if frontiers().any(|frontier| frontier.is_none()) {
        "it had fallen too far behind to keep its place in the log".into()
    } else if !definition.kind.keeps_history()
        && !types.eq(compiled.analysis.columns.iter().map(|column| column.of.clone()))
    {
        "its columns were altered".into()
    } else if Relation::find(&compiled.whole.table).is_none()
        || !compiled.program.as_ref().is_none_or(storage::has_side_tables)
    {
        "one of its stores was dropped".into()
    } else {
        return Ok(None);
    }))
}

/// Queries no longer see such a partition, but its rows are logged as deleted only when it has left.
pub fn losing_partition(subscriptions: &[Subscription]) -> Result<Option<(Log, String)>> {
    for log @ Log { source, .. } in subscriptions.iter().filter(|it| !it.needs_every_change).map(|it| it.log.into()) {
        if source.kind() == RelationKind::Partitioned && !system_catalogs::detaching(&source.tree())?.is_empty() {
            return Ok(Some((log, format!("a partition of {source} was being detached"))));
        }
    }
    Ok(None)
}

/// Installs a table whose rows are those of its query.
pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    follow_types(definition, &compiled.analysis.columns)?;
    start_afresh(definition, compiled)
}

/// Gives the table empty stores, and follows its sources from now on.
pub fn start_afresh(definition: &Definition, compiled: &Compiled) -> Result<()> {
    storage::drop_side_tables(definition.id)?;
    if let Some(program) = &compiled.program {
        storage::create_side_tables(definition, program)?;
    }
    capture::subscribe(definition.table, &compiled.analysis.captured.clone().unwrap_or_default())
}

/// The table's columns keep their names, which the user may have changed, and take the query's types.
fn follow_types(definition: &Definition, outputs: &[OutputColumn]) -> Result<()> {
    let broken = |cause| Error::Broken { table: definition.table.to_string(), cause };
    let columns = definition.table.columns();
    if columns.len() != outputs.len() {
        return Err(broken(format!("it has {} columns, and its query has {}", columns.len(), outputs.len())));
    }
    let wanted: Vec<OutputColumn> = columns
        .into_iter()
        .zip(outputs)
        .map(|(column, output)| OutputColumn { name: column.name, of: output.of.clone() })
        .collect();
    reshape(definition, &wanted).map(drop)
}
