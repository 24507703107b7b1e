//! Creating and replacing histories.

use super::maintain::followable;
use super::shape::{HistoryShape, transaction_name};
use crate::catalog::definitions::{self, CompiledInfo, Definition, Progress, TableKind};
use crate::catalog::{self, own_changes, streams};
use crate::error::{Error, Result};
use crate::options::{RefreshMode, TargetLag};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::rows::workspace;
use crate::scd::ColumnNames;
use crate::scd::type2::{Added, columns_named};
use crate::sql::{QualifiedName, Sql, Type, sql};
use crate::{capture, query, refresh};

pub struct History {
    pub name: QualifiedName,
    pub source: Relation,
    pub key: Option<Vec<String>>,
    pub track_columns: Option<Vec<String>>,
    pub valid_to_current: Option<String>,
    pub column_names: ColumnNames,
    pub target_lag: TargetLag,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// `old` is the definition of the history that is replaced, which has recorded its pending states.
pub fn define(mut asked: History, old: Option<Definition>) -> Result<Definition> {
    asked.source = asked.source.lock_by_name()?;
    let name = asked.source.name()?;
    let analysis = query::analyze(&query::define(sql!("SELECT 1 FROM {name}", name).as_str())?)?;
    followable(asked.source, &analysis)?;
    let shape = asked.shape(old.as_ref())?;
    refuse_past_end(&shape.added)?;
    let (sql, options) = (shape.source_query(asked.source), shape.to_options());
    let (query, target_lag) = (sql!("SELECT * FROM {name}", name).to_string(), asked.target_lag);
    let definition = match old {
        // The settings stay, because the surrogate keys that are stored depend on them.
        Some(old) => {
            refresh::refuse_cycle(old.table, &analysis)?;
            convert(&old, &shape)?;
            Definition { options, query, sql, target_lag, ..old }
        }
        None => Definition {
            table: shape.create_table(&asked.name, asked.source)?,
            id: catalog::next_id()?,
            kind: TableKind::History,
            options,
            query,
            sql,
            settings: identity::pinned_settings(),
            target_lag,
            requested_mode: RefreshMode::Incremental,
            immutable_where: None,
            suspended: false,
            built: CompiledInfo::default(),
            progress: Progress::default(),
        },
    };
    Ok(definition)
}

fn refuse_past_end(added: &Added) -> Result<()> {
    let Some(end) = &added.valid_to_current else { return Ok(()) };
    let check = sql!(
        "SELECT freshet.refuse_late_start(pg_catalog.now()::text) WHERE pg_catalog.now() >= {end}",
        end = Type::timestamptz().cast(end)
    );
    snapshot::with(SnapshotKind::Statement, || workspace::with(None, |workspace| workspace.query(&check).map(drop)))
}

/// Gives the stored rows the new names and open end.
fn convert(old: &Definition, shape: &HistoryShape) -> Result<()> {
    let (before, table) = (HistoryShape::of(&old.options)?, old.table.name()?);
    if before.key != shape.key {
        let valid = format!("{{{}}}, by which {} has its versions", before.key.join(","), old.table);
        return Err(Error::InvalidOption { option: "key", value: format!("{{{}}}", shape.key.join(",")), valid });
    }
    let mut renames = before.added.names.iter().zip(&shape.added.names).filter(|(from, to)| from != to);
    let rename = |(from, to): (&String, &String)| {
        spi::execute(&sql!(
            "ALTER TABLE {table} RENAME {from} TO {to}",
            table,
            from = Sql::name(from),
            to = Sql::name(to)
        ))
    };
    refresh::as_owner(old, || {
        renames.try_for_each(rename)?;
        if before.added.valid_to_current == shape.added.valid_to_current {
            return Ok(());
        }
        let [_, _, valid_from, valid_to, is_current] = shape.added.names.each_ref().map(|it| Sql::name(it));
        let of = Type::timestamptz();
        let end = shape.added.valid_to(&of, &valid_from, of.cast(&sql!("NULL")));
        let update = sql!("UPDATE {table} SET {valid_to} = {end} WHERE {is_current}", table, valid_to, end, is_current);
        identity::unforced_on(old.table, || spi::execute(&update))
    })
}

impl History {
    fn shape(&self, old: Option<&Definition>) -> Result<HistoryShape> {
        let described = self.source.described();
        capture::mention_virtual_columns(self.source);
        let columns: Vec<String> = self.source.stored_columns().into_iter().map(|it| it.name).collect();
        let added = Added::new(&self.column_names, self.valid_to_current.as_deref())?;
        added.refuse_clash(&described, columns.iter())?;
        let key = self.key(&columns)?;
        let tracked = self.track_columns.as_ref().map(|typed| [&key[..], typed].concat()).unwrap_or_default();
        let tracked = columns_named(&tracked, &columns, &described)?;
        let loaded_by = match old {
            Some(old) => HistoryShape::of(&old.options)?.loaded_by,
            // Creation refreshes a source that freshet keeps.
            None if own_changes::may_have_written(self.source)? || definitions::exists(self.source)? => {
                Some(transaction_name(catalog::era()?, transaction::xid()))
            }
            None => None,
        };
        Ok(HistoryShape { source: self.source.name()?, tracked, key, added, loaded_by })
    }

    /// A table that freshet keeps has no constraints, so its key is checked by each refresh alone.
    fn key(&self, columns: &[String]) -> Result<Vec<String>> {
        let source = self.source;
        let refuse = |why: String, hint| Err(Error::NoHistory { source_name: source.described(), why, hint });
        let Some(typed) = self.key.clone().filter(|it| !it.is_empty()).or(streams::primary_key(source)?) else {
            return refuse("it has no primary key".into(), "Pass the columns of a unique key as key.");
        };
        let key = columns_named(&typed, columns, &source.described())?;
        let is_in_key = |column: &Option<String>| column.as_ref().is_some_and(|name| key.contains(name));
        let is_unique = source.indexes().iter().any(|index| index.is_unique && index.columns.iter().all(is_in_key));
        if is_unique || definitions::find(source)?.is_some() {
            return Ok(key);
        }
        refuse(
            format!("no unique index makes ({}) a key of it", key.join(", ")),
            "Add a unique constraint, or use freshet.create_dimension() for a table of change events.",
        )
    }
}
