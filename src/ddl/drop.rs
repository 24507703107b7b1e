//! Cleans up after dropped tables, and before the extension goes.

use crate::base::error::{Error, Result};
use crate::base::sql::sql;
use crate::capture::Log;
use crate::catalog::{self, definitions, dependencies, streams};
use crate::pg::ddl::Command;
use crate::pg::relation::Relation;
use crate::{dynamic, stream, task};

/// A relation that was dropped, or one that lost the named trigger.
struct Dropped {
    relation: Option<Relation>,
    name: String,
}

pub fn after_drop() -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    task::forget_dropped()?;
    let dropped = catalog::query(
        "SELECT CASE WHEN object_type <> 'trigger' THEN objid::regclass END AS relation,
                CASE WHEN object_type = 'trigger' THEN address_names[3] ELSE object_identity END AS name
         FROM pg_event_trigger_dropped_objects()
         WHERE NOT is_temporary AND object_type IN ('table', 'view', 'materialized view', 'foreign table', 'trigger')",
        &[],
        |row| Ok(Dropped { relation: row.get("relation")?, name: row.get("name")? }),
    )?;
    if dropped.is_empty() {
        return Ok(());
    }
    let relations: Vec<Relation> = dropped.iter().filter_map(|it| it.relation).collect();
    definitions::among(&relations)?.iter().try_for_each(dynamic::forget)?;
    streams::among(&relations)?.iter().try_for_each(stream::forget)?;
    for (reader, source) in dependencies::remove_sources(&relations)? {
        let name = dropped.iter().find(|it| it.relation == Some(source)).map_or("", |it| &it.name);
        mark_broken(reader, name)?;
    }
    for log in Log::all()? {
        if relations.contains(&log.source) {
            log.drop()?;
        } else if dropped
            .iter()
            .any(|it| it.relation.is_none() && [false, true].map(|kind| log.trigger_name(kind)).contains(&it.name))
        {
            log.mark_gap("had a partition or a capture trigger dropped", None);
        }
    }
    Ok(())
}

/// A table whose name has been taken by another is not broken, and its next refresh finds that out.
fn mark_broken(reader: Relation, source: &str) -> Result<()> {
    let Some(mut definition) = definitions::find(reader)? else { return Ok(()) };
    if !dynamic::resolves(&definition)? {
        let error = Error::Broken { table: reader.to_string(), cause: format!("{source} was dropped") };
        (definition.progress.trouble.broken, definition.progress.trouble.last_error) = (true, Some(error.to_string()));
        definition.save()?;
    }
    Ok(())
}

/// `pg_restore --clean` drops each log and store by name, though some have just gone with their readers.
pub fn before_drop(command: &Command) {
    command.allow_missing(|schema, name| {
        schema == "freshet" && ["log_", "row_", "store_"].iter().any(|it| name.starts_with(it))
    });
}

/// Logs and stores are ordinary tables, so that dumps carry them. If the command fails, they come back.
pub fn before_drop_extension(command: &Command) -> Result<()> {
    if !command.dropped_extensions().iter().any(|name| name == "freshet")
        || !catalog::owner().is_ok_and(|owner| owner.is_held())
    {
        return Ok(());
    }
    task::drop_anchors()?;
    for table in catalog::tables_matching("^store_[0-9_]+$".into())? {
        catalog::execute(&sql!("DROP TABLE {name}", name = table.name()?))?;
    }
    Log::all()?.into_iter().try_for_each(Log::drop_storage)
}
