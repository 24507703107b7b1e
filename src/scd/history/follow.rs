//! How a history's definition follows DDL on its source.

use super::table;
use crate::catalog::builder_options::Options;
use crate::catalog::definitions::Definition;
use crate::error::{Error, Result};
use crate::pg::relation::{Relation, RelationKind};
use crate::query::{Analysis, NEEDS_ORDER, OutputColumn};
use crate::refresh::Renames;
use crate::scd::columns::broken;
use crate::sql::{Sql, sql};

/// Refuses a source whose changes the history's owner cannot capture.
pub fn refuse_unfollowable(source: Relation, analysis: &Analysis) -> Result<()> {
    let why = match &analysis.plan {
        _ if source.kind() == RelationKind::View => "it has no rows of its own".into(),
        _ if analysis.sharded.is_some() => format!("a history {NEEDS_ORDER}"),
        Err(unsupported) => unsupported.0.clone(),
        Ok(_) => return Ok(()),
    };
    let hint = "A history needs a logged table that its owner may read whole and has TRIGGER on. \
                Put a dynamic table between, or use freshet.create_snapshot().";
    Err(Error::NoHistory { source_name: source.described(), why, hint })
}

/// Makes `sql` list the columns that the source has now.
pub fn follow_source(definition: &mut Definition) -> Result<()> {
    let name = definition.options.history()?.source();
    let Some(source) = Relation::find(&name) else { return Ok(()) };
    let sql = table::source_query(source, &name);
    if sql == definition.sql {
        return Ok(());
    }
    definition.sql = sql;
    definition.save()
}

/// Gives the options the new names of the source and its columns. The history's own columns are renamed alike.
pub fn follow_names(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    let mut options = definition.options.history()?.clone();
    if let Some((_, new)) = renames.relations.first() {
        options.set_source(new.clone());
    }
    for name in options.key_columns.iter_mut().chain(&mut options.tracked) {
        *name = renames.column(name);
    }
    options.type2.versions.key = options.key_columns.iter().map(|name| Sql::name(name)).collect();
    definition.query = sql!("SELECT * FROM {name}", name = options.source()).to_string();
    definition.options = Options::History(options);
    Ok(renames.columns.clone())
}

/// Finds the history broken if the source's columns lack one of the key or a tracked one.
pub fn check_columns(definition: &Definition, columns: &[OutputColumn]) -> Result<()> {
    let options = definition.options.history()?;
    for name in options.key_columns.iter().chain(&options.tracked) {
        if !columns.iter().any(|column| column.name == *name) {
            return Err(broken(definition.table, format!("its source has lost the column {name}")));
        }
    }
    Ok(())
}
