//! Creates and drops a log's table, its row type, and the triggers that fill it.

use super::log::Log;
use super::raw::batch;
use crate::catalog::{self, citus, logs, readers, system_catalogs, watermarks};
use crate::error::Result;
use crate::pg::relation::trigger::Timing;
use crate::pg::relation::{Relation, RelationKind};
use crate::sql::{QualifiedName, Sql, sql};

/// Partitions inherit a row trigger, but each table that holds rows needs its own trigger for `TRUNCATE`.
fn needed_triggers(part: Relation) -> &'static [Timing] {
    match part.kind() {
        RelationKind::Table => &[Timing::AfterEachRow, Timing::BeforeTruncate],
        _ => &[Timing::AfterEachRow],
    }
}

impl Log {
    /// The new log has no columns and no triggers yet.
    pub(super) fn create(source: Relation) -> Result<Self> {
        let log = Self { id: catalog::next_id()?, source };
        let table = log.table_name();
        let row_type = sql!("{name}", name = log.row_type_name());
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

    /// Removes the log with its subscriptions and its triggers. The source may be gone.
    pub fn drop(self) -> Result<()> {
        logs::delete(self.id)?;
        self.remove_triggers(&self.watched_parts()?)?;
        let table = self.table();
        self.drop_storage()?;
        // Dropping the table has waited for every trimming, so none saves a watermark after this.
        match table {
            Ok(table) => watermarks::forget(table),
            Err(_) => Ok(()),
        }
    }

    /// The source and its partitions, with those that are being detached.
    pub(super) fn watched_parts(self) -> Result<Vec<Relation>> {
        let mut parts = self.source.tree();
        for leaving in system_catalogs::detaching(&parts)? {
            parts.extend(leaving.tree());
        }
        Ok(parts)
    }

    pub fn drop_storage(self) -> Result<()> {
        catalog::execute(&sql!(
            "DROP TABLE IF EXISTS {table}; DROP TYPE IF EXISTS {row_type}",
            table = self.table_name(),
            row_type = self.row_type_name()
        ))
    }

    /// `None` if the table lacks the log's trigger for this timing. Otherwise whether that trigger always fires.
    fn trigger_works(self, part: Relation, timing: Timing) -> Option<bool> {
        let trigger = part.trigger(&self.trigger_name(timing))?;
        Some(trigger.always_fires(timing) && trigger.function_name() == QualifiedName::new("freshet", "capture"))
    }

    /// Whether every write to these parts of the source reaches the log.
    pub fn watches(self, parts: &[Relation]) -> bool {
        let is_watched =
            |part: Relation| needed_triggers(part).iter().all(|&timing| self.trigger_works(part, timing) == Some(true));
        parts.iter().copied().all(is_watched)
    }

    /// Creates the triggers that these parts lack. A partition must come after its parent.
    pub fn watch(self, parts: &[Relation]) -> Result<()> {
        for &part in parts {
            for &timing in needed_triggers(part) {
                if self.trigger_works(part, timing).is_none() {
                    self.create_trigger(part, timing)?;
                }
            }
        }
        self.fit_to_citus()
    }

    /// Citus refuses to distribute a table that has triggers. That is right only if a reader needs each change, so the
    /// triggers are hidden from it otherwise. A dump then leaves them out, and the readers make them again.
    pub fn fit_to_citus(self) -> Result<()> {
        if !citus::is_installed() {
            return Ok(());
        }
        let names = [Timing::AfterEachRow, Timing::BeforeTruncate].map(|timing| self.trigger_name(timing));
        citus::set_triggers_hidden(&self.source.tree(), &names.to_vec(), !readers::any_follows_commits(self.id)?)
    }

    /// Dropping a trigger locks out the source's readers too, so that is only done if enabling it does not help.
    pub(super) fn mend_triggers(self, parts: &[Relation]) -> Result<()> {
        let mut needs_new_triggers = false;
        for &part in parts {
            for &timing in needed_triggers(part) {
                if self.trigger_works(part, timing) == Some(false) {
                    let name = Sql::name(&self.trigger_name(timing));
                    catalog::execute(&sql!(
                        "ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
                        table = part.name()?,
                        name
                    ))?;
                    needs_new_triggers |= self.trigger_works(part, timing) == Some(false);
                }
            }
        }
        if needs_new_triggers { self.remove_triggers(parts) } else { Ok(()) }
    }

    fn create_trigger(self, part: Relation, timing: Timing) -> Result<()> {
        let table = part.name()?;
        let when = match timing {
            Timing::AfterEachRow => sql!("AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW", table),
            Timing::BeforeTruncate => sql!("BEFORE TRUNCATE ON {table} FOR EACH STATEMENT", table),
        };
        // `ALWAYS` makes it fire for logical replication too.
        catalog::execute(&sql!(
            "CREATE TRIGGER {name} {when} EXECUTE FUNCTION freshet.capture(); ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
            name = Sql::name(&self.trigger_name(timing)),
            when,
            table
        ))
    }

    /// Drops the log's triggers on these parts. A partition must come after its parent, or have been detached.
    pub fn remove_triggers(self, parts: &[Relation]) -> Result<()> {
        for &part in parts {
            for &timing in needed_triggers(part) {
                if self.trigger_works(part, timing).is_some() {
                    let name = self.trigger_name(timing);
                    let statement =
                        sql!("DROP TRIGGER {name} ON {table}", name = Sql::name(&name), table = part.name()?);
                    let drop =
                        if citus::has_copied_trigger(part, &name)? { citus::drop_trigger } else { catalog::execute };
                    drop(&statement)?;
                }
            }
        }
        Ok(())
    }
}
