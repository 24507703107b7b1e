//! A snapshot's source is kept as it was typed, so that `*` can gain columns. Here it follows renames, and so do the
//! rules. All this runs as the snapshot's owner.
//!
//! The analyzer points out each name in the text that has ceased to resolve. The new text counts only if its tree is
//! that of `sql`, which has followed the renames as a view would.

use super::rules::Rules;
use super::source::{self, resolving, with_key};
use crate::catalog::definitions::Definition;
use crate::dialect::SqlText;
use crate::error::{Error, Result};
use crate::pg::ffi::text;
use crate::pg::transaction;
use crate::query::{self, Statement};
use crate::refresh::Renames;
use crate::scd;
use crate::sql::token::Token;
use crate::sql::{Sql, sql};

/// Gives the columns that the source's query has under other names now. If the typed query cannot be made to
/// mean what `sql` does, the snapshot keeps the columns that it has.
pub fn follow(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    let mut followed = definition.clone();
    let is_fixed = definition.options.find("fixed_columns").is_some();
    if !is_fixed && let Some(columns) = resolving(|| follow_typed(&mut followed, renames))?.flatten() {
        *definition = followed;
        return Ok(columns);
    }
    if !is_fixed {
        definition.options = definition.options.clone().with("fixed_columns", [true]);
    }
    if let Some(statement) = resolving(|| Statement::parse(definition.sql.as_str()))? {
        let names = Sql::list(source::columns(&statement.outputs()).iter().map(|output| Sql::name(&output.name)));
        definition.query = sql!("SELECT {names} FROM ({rows}) AS source", names, rows = definition.sql).to_string();
    }
    Ok(Vec::new())
}

fn follow_typed(definition: &mut Definition, renames: &Renames) -> Result<Option<Vec<(String, String)>>> {
    let query = match (scd::source::name(&definition.query)?, renames.relations.first()) {
        (Some(_), Some((_, new))) => new.to_string(),
        (Some(_), None) => definition.query.clone(),
        (None, _) => respelled(&definition.query, renames)?,
    };
    let rows = scd::source::query(&query)?;
    // `sql` does not resolve if a `*` has lost a column.
    let before = resolving(|| Statement::parse(definition.sql.as_str()))?;
    let columns = renamed_outputs(definition, before.as_ref(), &rows, renames)?;
    let changed = Renames { columns, ..Renames::default() };

    let from = sql!("({rows}) AS source", rows);
    let follow = |typed: &str| renames.expression(typed, &from, |_, name| changed.column(name));
    let options = definition.options.clone().map("key", follow)?.map("updated_at", follow)?;
    let options = options.map("check_cols", |name| Ok(changed.column(&name.into())))?;
    let rules = Rules::of(&options)?;
    rules.updated_at_in(&rows)?;
    let sql = with_key(&rows, &rules.versions.key)?;

    let after = Statement::parse(sql.as_str())?;
    let mut names: Vec<String> = after.outputs().into_iter().map(|output| output.name).collect();
    rules.refuse_clash(&names)?;
    names.sort();
    let has_repeats = names.windows(2).any(|pair| pair[0] == pair[1]);
    if has_repeats || before.is_some_and(|before| !is_same(&before, &after, &changed)) {
        return Ok(None);
    }
    (definition.query, definition.sql, definition.options) = (query, sql, options);
    Ok(Some(changed.columns))
}

fn is_same(before: &Statement, after: &Statement, changed: &Renames) -> bool {
    let relations = |query: &Statement| query.usage().reads.iter().map(|read| read.relation).collect::<Vec<_>>();
    let outputs = after.outputs();
    let is_kept = |name: &String| outputs.iter().any(|output| output.name == changed.column(name));
    relations(before) == relations(after)
        && before.named_objects().is_subset(&after.named_objects())
        && after.skeleton().includes(&before.skeleton())
        && before.outputs().iter().all(|output| is_kept(&output.name))
}

/// Pairs the old name of each output of the source with the one that it has in `rows`, where they differ.
fn renamed_outputs(
    definition: &Definition,
    before: Option<&Statement>,
    rows: &Sql,
    renames: &Renames,
) -> Result<Vec<(String, String)>> {
    let after = Statement::parse(rows.as_str())?;
    let names: Vec<String> = after.outputs().into_iter().map(|output| output.name).collect();
    if let Some(before) = before {
        let old = source::columns(&before.outputs());
        if old.len() == names.len() && before.skeleton().has_outputs_of(&after.skeleton()) {
            let mut pairs: Vec<_> = old.into_iter().map(|output| output.name).zip(names).collect();
            // A dropped column has left its name to a new one, and the snapshot has that under the name.
            let was_inherited = |(name, now): &&(String, String)| {
                pairs.iter().all(|(old, _)| old != name) && pairs.iter().any(|(old, new)| old != new && new == now)
            };
            let inherited: Vec<_> = renames.columns.iter().filter(was_inherited).cloned().collect();
            pairs.retain(|(old, new)| old != new);
            return Ok([inherited, pairs].concat());
        }
    }
    // A `*` has gained, lost or reordered columns too. One that has been dropped under its new name keeps that.
    let own = definition.table.columns();
    let is_column = |name: &String| names.contains(name) || own.iter().any(|column| column.name == *name);
    Ok(renames.columns.iter().filter(|(old, new)| !names.contains(old) && is_column(new)).cloned().collect())
}

/// The text with a new name wherever an old one does not resolve.
fn respelled(typed: &str, renames: &Renames) -> Result<String> {
    let mut text = typed.trim_start_matches('\u{feff}').to_string();
    // Each round mends one name.
    for _ in 0..typed.len() {
        let Some((error, offset)) = first_fault(&text)? else { break };
        let mut mended = None;
        for candidate in respellings(&text, offset, renames) {
            let fault = first_fault(&candidate)?;
            let is_mended = fault.is_none_or(|(next, place)| place != offset || next.sqlstate() != error.sqlstate());
            if is_mended {
                mended = Some(candidate);
                break;
            }
        }
        text = mended.ok_or(error)?;
    }
    Ok(text)
}

/// The first name that does not resolve, with its offset.
fn first_fault(text: &str) -> Result<Option<(Error, usize)>> {
    let error = match transaction::dry_run(|| query::define(text)) {
        Ok(_) => return Ok(None),
        Err(error) if error.is_about_names() || error.is_about_data() => error,
        Err(error) => return Err(error),
    };
    let position = error.clone().report().position.filter(|(about, _)| about == text);
    let offset = position.map_or(text.len(), |(_, position)| text::offset_of_position(text, position));
    Ok(Some((error, offset)))
}

/// The text with one of the renames applied to the dotted name at the offset, in each way that is possible.
fn respellings(text: &str, offset: usize, renames: &Renames) -> Vec<String> {
    let tokens = SqlText::new(text).tokens().unwrap_or_default();
    let mut parts = Vec::new();
    for pair in tokens[tokens.partition_point(|token| token.start < offset)..].chunks(2) {
        parts.push(&pair[0]);
        if !pair.last().is_some_and(|token| token.is(".")) {
            break;
        }
    }
    let mut candidates = Vec::new();
    let mut replace = |first: &Token, last: &Token, new: String| {
        if let Some(rest) = text.get(end_of(last, text)..) {
            candidates.push(format!("{}{new}{rest}", &text[..first.start]));
        }
    };
    for (old, new) in renames.relations.iter().chain(&renames.objects) {
        match parts[..] {
            [schema, name, ..] if schema.name() == Some(&old.schema) && name.name() == Some(&old.name) => {
                replace(schema, name, new.to_string());
            }
            [name] if name.name() == Some(&old.name) && old.schema != new.schema => {
                replace(name, name, new.to_string())
            }
            [name, ..] if name.name() == Some(&old.name) => replace(name, name, Sql::name(&new.name).to_string()),
            _ => {}
        }
    }
    for (old, new) in &renames.columns {
        if let Some(name) = parts.last().filter(|name| name.name() == Some(old)) {
            replace(name, name, Sql::name(new).to_string());
        }
    }
    candidates
}

fn end_of(token: &Token, text: &str) -> usize {
    let name = token.name().unwrap_or_default();
    let is_quoted = text[token.start..].starts_with('"');
    token.start + if is_quoted { Sql::name(name).as_str().len() } else { name.len() }
}
