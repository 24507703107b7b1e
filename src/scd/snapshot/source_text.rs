//! Puts new names into a query as it was typed, and leaves the rest of the text alone.
//!
//! The same spelling may stand for different things, so the text is never searched for a name. PostgreSQL's analyzer
//! points at the first name that has ceased to resolve. That name is replaced, and the text is analyzed again.
//!
//! For example, `authors.id` is renamed to `number`. In `SELECT b.id FROM books b JOIN authors a ON a.id = b.author`,
//! the analyzer points at `a.id`. So only that name changes, and `b.id` stays.

use crate::dialect::SqlText;
use crate::error::{Error, Result};
use crate::pg::ffi::text;
use crate::pg::transaction;
use crate::query;
use crate::refresh::Renames;
use crate::sql::Sql;
use crate::sql::token::Token;

/// A name that does not resolve.
struct Unresolved {
    error: Error,
    /// Where the name starts in the text, in bytes.
    offset: usize,
}

/// The text with a new name wherever an old one does not resolve. Fails if no rename mends such a name.
pub fn rewrite_names(typed: &str, renames: &Renames) -> Result<String> {
    let mut text = typed.trim_start_matches('\u{feff}').to_string();
    // Each round mends one name, and the text has fewer names than bytes.
    for _ in 0..typed.len() {
        let Some(unresolved) = first_unresolved(&text)? else { break };
        text = mended(&text, unresolved, renames)?;
    }
    Ok(text)
}

fn first_unresolved(text: &str) -> Result<Option<Unresolved>> {
    let error = match transaction::dry_run(|| query::define(text)) {
        Ok(_) => return Ok(None),
        Err(error) if error.is_about_names() || error.is_about_data() => error,
        Err(error) => return Err(error),
    };
    let offset = match error.clone().report().position {
        Some((about, position)) if about == text => text::offset_of_position(text, position),
        _ => text.len(),
    };
    Ok(Some(Unresolved { error, offset }))
}

/// The first candidate in which the analyzer no longer has the same complaint at the same place.
fn mended(text: &str, unresolved: Unresolved, renames: &Renames) -> Result<String> {
    for candidate in candidates(text, unresolved.offset, renames) {
        let has_same_fault = first_unresolved(&candidate)?.is_some_and(|next| {
            next.offset == unresolved.offset && next.error.sqlstate() == unresolved.error.sqlstate()
        });
        if !has_same_fault {
            return Ok(candidate);
        }
    }
    Err(unresolved.error)
}

/// The text with one of the renames applied to the dotted name at the offset, in each way that is possible.
fn candidates(text: &str, offset: usize, renames: &Renames) -> Vec<String> {
    let tokens = SqlText::new(text).tokens().unwrap_or_default();
    let parts = dotted_name(&tokens, offset);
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

/// The parts of a name such as `shop.orders.id` that starts at the offset.
fn dotted_name(tokens: &[Token], offset: usize) -> Vec<&Token> {
    let first = tokens.partition_point(|token| token.start < offset);
    let mut parts = Vec::new();
    for part_and_next in tokens[first..].chunks(2) {
        parts.push(&part_and_next[0]);
        if !part_and_next.last().is_some_and(|token| token.is(".")) {
            break;
        }
    }
    parts
}

/// The offset just after a name.
fn end_of(token: &Token, text: &str) -> usize {
    let name = token.name().unwrap_or_default();
    let is_quoted = text[token.start..].starts_with('"');
    token.start + if is_quoted { Sql::name(name).as_str().len() } else { name.len() }
}
