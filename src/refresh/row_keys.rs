//! The keys by which a changed row of a dynamic table is known as the same row, and is written as an update.
//!
//! The engine gives a changed row as a delete and an insert, such as `-(monday, 10)` and `+(monday, 15)`. Written that
//! way, the delete would set off `ON DELETE CASCADE`. With the key `day`, the two rows pair up as one update.

use super::session::as_owner;
use crate::capture::Log;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::{readers, streams};
use crate::error::Result;
use crate::pg::transaction;
use crate::plan::{Col, Op, Plan};
use crate::query::{self, Analysis};
use crate::rows::pairing::RowKey;

/// The key that follows from the query, such as the columns of its `GROUP BY`. It gives positions among the columns
/// that are compared, which leaves out those that hold `now()`.
pub fn implied_key(definition: &Definition, analysis: &Analysis) -> Result<Option<Vec<usize>>> {
    if definition.kind.keeps_history() {
        return Ok(None);
    }
    if let Ok(plan) = &analysis.plan {
        return Ok(key_of_plan(definition, analysis, plan));
    }
    let lower = || as_owner(definition, || query::shape(&definition.sql));
    let plan = transaction::try_or_none(lower)?.flatten();
    Ok(plan.and_then(|plan| key_of_plan(definition, analysis, &plan)))
}

fn key_of_plan(definition: &Definition, analysis: &Analysis, plan: &Plan) -> Option<Vec<usize>> {
    if definition.kind != TableKind::Dimension {
        return positions(&plan.key(plan.root)?, &plan.outputs);
    }
    // A dimension has a row for each version, or in type 1 for each entity.
    match definition.options.type2().map(|options| &options.added.version_sk) {
        Some(version_key) => Some(vec![analysis.columns.iter().position(|column| column.name == *version_key)?]),
        None => last_partition(plan),
    }
}

/// The outputs by which the plan's last window is partitioned.
fn last_partition(plan: &Plan) -> Option<Vec<usize>> {
    // What each output is a copy of, at the node that has been reached.
    let mut originals = plan.outputs.clone();
    for node in plan.below(plan.root).into_iter().rev() {
        match &plan[node].op {
            Op::Window(window) => return positions(&window.over.partition, &originals),
            Op::Map { computed, .. } => {
                for column in &mut originals {
                    if let Some((_, value)) = computed.iter().find(|(target, _)| target == column)
                        && let Some(original) = value.as_column()
                    {
                        *column = original;
                    }
                }
            }
            _ => {}
        }
    }
    None
}

fn positions(key: &[Col], columns: &[Col]) -> Option<Vec<usize>> {
    key.iter().map(|part| columns.iter().position(|column| column == part)).collect()
}

/// All the table's keys, best first: those that foreign keys refer to, the primary key, other unique indexes, the
/// implied key, and those that streams were given.
pub fn row_keys(
    definition: &Definition,
    updated_at_columns: &[usize],
    implied: Option<&Vec<usize>>,
) -> Result<Vec<RowKey>> {
    let table = definition.table;
    let mut names = Vec::new();
    for (position, column) in table.columns().into_iter().enumerate() {
        if !updated_at_columns.contains(&position) {
            names.push(column.name);
        }
    }
    let position = |name: &String| names.iter().position(|column| column == name);

    let mut keys = Vec::new();
    let mut referenced = table.referenced_indexes();
    // `ON UPDATE CASCADE` says that a row may get another value there, so the primary key tells more.
    let cascading = table.indexes_that_cascade_updates();
    referenced.retain(|index| !cascading.contains(index));
    let mut indexes = table.indexes();
    indexes.retain(|index| index.is_unique);
    indexes.sort_by_key(|index| {
        (!referenced.contains(&index.relation), !index.is_primary, !cascading.contains(&index.relation))
    });
    for index in indexes {
        if let Some(columns) = index.columns.iter().map(|name| position(name.as_ref()?)).collect() {
            add_key(&mut keys, RowKey { columns, matches_nulls: false });
        }
    }
    if let Some(columns) = implied {
        add_key(&mut keys, RowKey { columns: columns.clone(), matches_nulls: true });
    }
    for key in stream_keys(definition)? {
        if let Some(columns) = key.iter().map(position).collect() {
            add_key(&mut keys, RowKey { columns, matches_nulls: true });
        }
    }
    Ok(keys)
}

/// Two keys on the same columns become one.
fn add_key(keys: &mut Vec<RowKey>, mut key: RowKey) {
    key.columns.sort();
    match keys.iter_mut().find(|known| known.columns == key.columns) {
        Some(known) => known.matches_nulls |= key.matches_nulls,
        None => keys.push(key),
    }
}

fn stream_keys(definition: &Definition) -> Result<Vec<Vec<String>>> {
    let mut views = Vec::new();
    for log in Log::among(&[definition.table])? {
        let subscriptions = readers::subscriptions_to(log.id)?.into_iter();
        views.extend(subscriptions.filter(|reader| reader.needs_every_change).map(|reader| reader.reader));
    }
    if views.is_empty() {
        return Ok(Vec::new());
    }
    Ok(streams::among(&views)?.into_iter().filter_map(|stream| stream.key).collect())
}
