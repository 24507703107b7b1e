//! A comma after the last entry of a select list, as in `SELECT a, b, FROM t`, is left out.

use crate::dialect::draft::TextEdit;
use crate::dialect::tokens::Tokens;

pub fn edits(tokens: &Tokens, comma: usize) -> Vec<TextEdit> {
    let is_in_list =
        tokens.is(comma, ",") && tokens.is_in_clause(comma, "select") && !tokens.follows(comma, "select ,");
    if is_in_list && (tokens.is(comma + 1, "from") || tokens.is_end(comma + 1)) {
        let start = tokens.start(comma);
        vec![TextEdit::new(start..start + 1, " ")]
    } else {
        Vec::new()
    }
}
