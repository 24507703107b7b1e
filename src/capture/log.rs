//! A source's log: a table of batches, the type of their rows, and the triggers that fill it.

use super::raw::batch::{self, Gap};
use super::write::{self, LogTarget};
use crate::catalog::{self, logs, system_catalogs};
use crate::error::Result;
use crate::pg::relation::trigger::Timing;
use crate::pg::relation::{Relation, RelationKind};
use crate::sql::{QualifiedName, Sql, sql};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Log {
    pub id: i32,
    pub source: Relation,
}

impl From<logs::Entry> for Log {
    fn from(entry: logs::Entry) -> Self {
        Self { id: entry.id, source: entry.source }
    }
}

impl Log {
    pub fn all() -> Result<Vec<Self>> {
        Ok(logs::all()?.into_iter().map(Self::from).collect())
    }

    /// A source has several only if it took the name of another while it had readers of its own.
    pub fn of(source: Relation) -> Result<Option<Self>> {
        Ok(Self::all()?.into_iter().find(|log| log.source == source))
    }

    /// The logs that a table's rows go to: its own, and those of the tables that it is a partition of.
    pub fn covering(table: Relation) -> Result<Vec<Self>> {
        Self::among(&table.lineage())
    }

    pub fn among(sources: &[Relation]) -> Result<Vec<Self>> {
        Ok(Self::all()?.into_iter().filter(|log| sources.contains(&log.source)).collect())
    }

    fn table_name(self) -> QualifiedName {
        QualifiedName::internal(format!("log_{}", self.id))
    }

    pub(super) fn row_type_name(self) -> QualifiedName {
        QualifiedName::internal(format!("row_{}", self.id))
    }

    pub fn trigger_name(self, for_truncate: bool) -> String {
        format!("freshet_{}_{}", if for_truncate { "truncate" } else { "capture" }, self.id)
    }

    pub fn table(self) -> Result<Relation> {
        catalog::table(&self.table_name().name)
    }

    pub(super) fn row_type(self) -> Result<Relation> {
        catalog::table(&self.row_type_name().name)
    }

    pub(super) fn target(self) -> Result<LogTarget> {
        Ok(LogTarget { table: self.table()?, era: catalog::era()?, reader: None })
    }

    /// Tells its readers that it misses some changes to the source, or to one column of it.
    pub fn mark_gap(self, what: &str, column: Option<&str>) {
        // In the middle of a restore there may be no table yet, and so nobody to tell.
        if let Ok(target) = self.target() {
            write::append_gap(
                target,
                Gap { reason: format!("{} {what}", self.source.described()), column: column.map(Into::into) },
            );
        }
    }

    /// Tells one stream that it can follow the log up to here only.
    pub fn mark_gap_for(self, reader: i32, reason: &str) {
        if let Ok(target) = self.target() {
            // What this transaction has changed so far comes before the gap.
            write::flush();
            write::append_gap(
                LogTarget { reader: Some(reader), ..target },
                Gap { reason: reason.into(), column: None },
            );
        }
    }

    /// With no columns and no triggers yet.
    pub(super) fn create(source: Relation) -> Result<Self> {
        let log = Self { id: catalog::next_id()?, source };
        let (table, row_type) = (log.table_name(), sql!("{name}", name = log.row_type_name()));
        catalog::execute(&sql!(
            "CREATE TYPE {row_type} AS ();
             CREATE TABLE {table} ({columns}) USING heap WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0);
             ALTER TABLE {table} ALTER rows SET STORAGE EXTERNAL, ALTER rows SET STATISTICS 0, ALTER changes SET STATISTICS 0",
            columns = batch::column_definitions(&row_type, &Sql::name(&format!("{}_pkey", table.name))),
            row_type,
            table
        ))?;
        catalog::make_private(log.table()?)?;
        catalog::refuse_writes_to(log.table()?)?;
        logs::insert(logs::Entry { id: log.id, source })?;
        Ok(log)
    }

    /// Removes all of it. The source may be gone.
    pub fn drop(self) -> Result<()> {
        logs::delete(self.id)?;
        let parts = self.source.tree();
        let leaving = system_catalogs::detaching(&parts)?.into_iter().flat_map(Relation::tree);
        parts.into_iter().chain(leaving).try_for_each(|part| self.remove_triggers(part))?;
        self.drop_storage()
    }

    pub fn drop_storage(self) -> Result<()> {
        catalog::execute(&sql!(
            "DROP TABLE IF EXISTS {table}; DROP TYPE IF EXISTS {row_type}",
            table = self.table_name(),
            row_type = self.row_type_name()
        ))
    }

    /// A partition must come after the table that it is a partition of, or have been detached.
    pub fn remove_triggers(self, part: Relation) -> Result<()> {
        for (name, timing) in self.triggers(part) {
            if trigger_captures(part, &name, timing).is_some() {
                catalog::execute(&sql!(
                    "DROP TRIGGER {name} ON {table}",
                    name = Sql::name(&name),
                    table = part.name()?
                ))?;
            }
        }
        Ok(())
    }

    /// Partitions inherit a row trigger, but each that holds rows needs its own for `TRUNCATE`.
    fn triggers(self, part: Relation) -> impl Iterator<Item = (String, Timing)> {
        let truncate = (part.kind() == RelationKind::Table).then(|| (self.trigger_name(true), Timing::BeforeTruncate));
        [(self.trigger_name(false), Timing::AfterEachRow)].into_iter().chain(truncate)
    }

    /// Whether every write to these parts of the source reaches the log.
    pub fn watches(self, parts: &[Relation]) -> bool {
        parts
            .iter()
            .all(|&part| self.triggers(part).all(|(name, timing)| trigger_captures(part, &name, timing) == Some(true)))
    }

    /// Creates the triggers that these parts lack, parents first.
    pub fn watch(self, parts: &[Relation]) -> Result<()> {
        for &part in parts {
            for (name, timing) in
                self.triggers(part).filter(|&(ref name, timing)| trigger_captures(part, name, timing).is_none())
            {
                let (name, table) = (Sql::name(&name), part.name()?);
                let when = match timing {
                    Timing::AfterEachRow => sql!("AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW", table),
                    Timing::BeforeTruncate => sql!("BEFORE TRUNCATE ON {table} FOR EACH STATEMENT", table),
                };
                catalog::execute(&sql!(
                    "CREATE TRIGGER {name} {when} EXECUTE FUNCTION freshet.capture(); ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
                    name,
                    when,
                    table
                ))?;
            }
        }
        Ok(())
    }
}

/// `None` if the table has no trigger of this name. Else whether that calls `freshet.capture()` at every such event.
fn trigger_captures(table: Relation, name: &str, timing: Timing) -> Option<bool> {
    let trigger = table.trigger(name)?;
    Some(trigger.always_fires(timing) && trigger.function_name() == QualifiedName::new("freshet", "capture"))
}
