//! Makes a snapshot's source and options follow renames. All this runs as the snapshot's owner.
//!
//! A snapshot has its source twice. `sql` has followed the renames already, by its analyzed tree, as a view would.
//! `query` is the text as it was typed, which is kept so that a `*` can gain columns. `source_text.rs` proposes a new
//! text, and that counts only if it is analyzed to the same tree as `sql`.
//!
//! For example, the source is `SELECT * FROM members WHERE plan <> 'trial'`, and `plan` is renamed to `tier`. The text
//! gets `tier` in its condition and keeps its `*`. The snapshot's own column `plan` is renamed too.

use super::source::{self, if_resolves, output_names};
use super::source_text;
use crate::catalog::builder_options::{Options, SnapshotOptions};
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::query::Statement;
use crate::refresh::Renames;
use crate::scd::{self, columns};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// Pairs of a column's old name and its new one.
type RenamedColumns = Vec<(String, String)>;

/// Gives the columns that the source has under other names now. If the typed text cannot be made to mean what `sql`
/// does, the snapshot keeps the columns that it has from now on.
pub fn follow(definition: &mut Definition, renames: &Renames) -> Result<RenamedColumns> {
    if !definition.options.snapshot()?.fixed_columns
        && let Some((followed, columns)) = if_resolves(|| with_new_names(definition, renames))?.flatten()
    {
        *definition = followed;
        return Ok(columns);
    }
    fix_columns(definition)?;
    Ok(Vec::new())
}

/// Makes `sql` take the place of the typed text.
fn fix_columns(definition: &mut Definition) -> Result<()> {
    if let Options::Snapshot(options) = &mut definition.options {
        options.fixed_columns = true;
    }
    if let Some(statement) = if_resolves(|| Statement::parse(definition.sql.as_str()))? {
        let names = Sql::list(source::columns(&statement.outputs()).iter().map(|output| Sql::name(&output.name)));
        definition.query = sql!("SELECT {names} FROM ({rows}) AS source", names, rows = definition.sql).to_string();
    }
    Ok(())
}

/// `None` if the text with the new names does not mean what `sql` does.
fn with_new_names(definition: &Definition, renames: &Renames) -> Result<Option<(Definition, RenamedColumns)>> {
    let query = match (scd::source::name(&definition.query)?, renames.relations.first()) {
        (Some(_), Some((_, new))) => new.to_string(),
        (Some(_), None) => definition.query.clone(),
        (None, _) => source_text::rewrite_names(&definition.query, renames)?,
    };
    let rows = scd::source::query(&query)?;
    // `sql` does not resolve if a `*` has lost a column.
    let before = if_resolves(|| Statement::parse(definition.sql.as_str()))?;
    let columns = renamed_outputs(definition.table, before.as_ref(), &rows, renames)?;
    let outputs = Renames { columns, ..Renames::default() };
    let options = renamed_options(definition.options.snapshot()?, &rows, renames, &outputs)?;
    let sql = source::with_key(&rows, &options.versions.key)?;

    let after = Statement::parse(sql.as_str())?;
    let names = output_names(&after);
    source::refuse_clash(&options, &names)?;
    let has_repeated_name = BTreeSet::from_iter(&names).len() < names.len();
    if has_repeated_name || before.is_some_and(|before| !means_the_same(&before, &after, &outputs)) {
        return Ok(None);
    }
    let followed = Definition { query, sql, options: Options::Snapshot(options), ..definition.clone() };
    Ok(Some((followed, outputs.columns)))
}

/// The options on the new source `rows`, whose renamed columns are in `outputs`. Fails if `updated_at` does not resolve.
fn renamed_options(old: &SnapshotOptions, rows: &Sql, renames: &Renames, outputs: &Renames) -> Result<SnapshotOptions> {
    let mut options = old.clone();
    let from = sql!("({rows}) AS source", rows);
    for expression in options.expressions_mut() {
        *expression = Sql::trusted(renames.expression(expression.as_str(), &from, |_, name| outputs.column(name))?);
    }
    for name in &mut options.check_cols {
        *name = outputs.column(name);
    }
    source::column_for(&options.updated_at, rows)?;
    Ok(options)
}

/// Whether two queries differ only in the names of their outputs, and in the columns that a `*` has gained.
fn means_the_same(before: &Statement, after: &Statement, outputs: &Renames) -> bool {
    let relations = |query: &Statement| query.usage().reads.iter().map(|read| read.relation).collect::<Vec<_>>();
    let names_after = output_names(after);
    relations(before) == relations(after)
        && before.named_objects().is_subset(&after.named_objects())
        && after.skeleton().includes(&before.skeleton())
        && output_names(before).iter().all(|name| names_after.contains(&outputs.column(name)))
}

/// Pairs the old name of each output of the source with the name that it has in `rows`, where the two differ.
fn renamed_outputs(
    table: Relation,
    before: Option<&Statement>,
    rows: &Sql,
    renames: &Renames,
) -> Result<RenamedColumns> {
    let after = Statement::parse(rows.as_str())?;
    let names = output_names(&after);
    if let Some(before) = before {
        let old_names: Vec<String> = source::columns(&before.outputs()).into_iter().map(|output| output.name).collect();
        if old_names.len() == names.len() && before.skeleton().has_outputs_of(&after.skeleton()) {
            return Ok(paired_by_position(&old_names, &names, renames));
        }
    }
    // A `*` has also gained, lost or reordered columns. A column that was dropped under its new name keeps that name.
    let own_names = columns::names(&table.columns());
    let mut renamed = renames.columns.clone();
    renamed.retain(|(old, new)| !names.contains(old) && (names.contains(new) || own_names.contains(new)));
    Ok(renamed)
}

fn paired_by_position(old_names: &[String], new_names: &[String], renames: &Renames) -> RenamedColumns {
    let mut renamed: RenamedColumns = old_names.iter().cloned().zip(new_names.iter().cloned()).collect();
    renamed.retain(|(old, new)| old != new);
    // A dropped column may have left its name to a new column. The snapshot has that column under the inherited name.
    let mut inherited = renames.columns.clone();
    inherited.retain(|(name, now)| !old_names.contains(name) && renamed.iter().any(|(_, new)| new == now));
    [inherited, renamed].concat()
}
