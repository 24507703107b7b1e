//! `GROUP BY ALL` becomes `GROUP BY "freshet: ALL"`, which `raw/group_keys.rs` resolves.

use crate::dialect::draft::TextEdit;
use crate::dialect::raw::ALL_KEYS;
use crate::dialect::tokens::Tokens;

pub fn edits(tokens: &Tokens, all: usize) -> Vec<TextEdit> {
    let is_all = tokens.is(all, "all") && tokens.follows(all, "by") && tokens.follows(all - 1, "group");
    // In PostgreSQL, keys may follow the word.
    let next = all + 1;
    if is_all && (tokens.is_end(next) || tokens.is(next, "having qualify") || tokens.starts_late_clause(next)) {
        vec![TextEdit::marker(tokens.span(all), format!("\"{ALL_KEYS}\" "))]
    } else {
        Vec::new()
    }
}
