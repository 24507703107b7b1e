//! A subquery in `FROM` gets an alias if it has none.
//!
//! PostgreSQL 15 requires one. Later versions would take the first word of `QUALIFY` for it.

use crate::dialect::draft::TextEdit;
use crate::dialect::tokens::Tokens;

/// What may come after an entry of `FROM`, and is no alias.
const NO_ALIAS: &str = ", where group having join inner left right full cross natural using when";

pub fn edits(tokens: &Tokens, close: usize) -> Vec<TextEdit> {
    let Some(open) = tokens.partner(close).filter(|_| tokens.is(close, ")")) else { return Vec::new() };
    let starts_entry =
        tokens.follows(open, "join lateral") || (tokens.follows(open, "from ,") && tokens.is_in_clause(open, "from"));
    let is_comparison = tokens.follows(open, "from") && tokens.follows(open - 1, "distinct");
    if !starts_entry || is_comparison || !tokens.is(open + 1, "select with values") || has_alias(tokens, close + 1) {
        return Vec::new();
    }
    let start = tokens.start(close);
    vec![TextEdit::new(start..start + 1, format!(") AS unnamed_subquery_{close} "))]
}

fn has_alias(tokens: &Tokens, next: usize) -> bool {
    let starts_qualify = tokens.is(next, "qualify") && !ends_entry(tokens, next + 1) && !tokens.is(next + 1, "qualify");
    !ends_entry(tokens, next) && !starts_qualify
}

fn ends_entry(tokens: &Tokens, index: usize) -> bool {
    tokens.is_end(index) || tokens.is(index, NO_ALIAS) || tokens.starts_late_clause(index)
}
