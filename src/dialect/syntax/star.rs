//! `* EXCEPT (a, b)` becomes `"*".*`, which `raw/star.rs` resolves.

use crate::dialect::draft::TextEdit;
use crate::dialect::raw::Exclusion;
use crate::dialect::tokens::Tokens;

/// Reads the construct from its star. With a query between the parentheses, `EXCEPT` is the set operation.
pub fn exclusion(tokens: &Tokens, star: usize) -> Option<(TextEdit, Exclusion)> {
    if !tokens.is(star, "*") || !tokens.is(star + 1, "except") {
        return None;
    }
    let (names, close) = name_list(tokens, star + 2)?;
    // The star may have a table and a schema before it.
    let mut first = star;
    while tokens.follows(first, ".") {
        first = first.checked_sub(2)?;
        tokens.name(first)?;
    }
    let replacement = if first == star { "\"*\".* " } else { "* " };
    let edit = TextEdit::marker(tokens.start(star)..tokens.start(close) + 1, replacement);
    Some((edit, Exclusion { at: tokens.start(first), names }))
}

/// Reads `(a, b)`. Gives the names, and the index of the closing parenthesis.
fn name_list(tokens: &Tokens, open: usize) -> Option<(Vec<String>, usize)> {
    if !tokens.is(open, "(") {
        return None;
    }
    let mut names = Vec::new();
    let mut index = open + 1;
    while !tokens.is(index, "select") {
        names.push(tokens.name(index)?.to_string());
        if !tokens.is(index + 1, ",") {
            return tokens.is(index + 1, ")").then_some((names, index + 1));
        }
        index += 2;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_of_names_is_an_exclusion() {
        let read = |text, star| exclusion(&Tokens::spaced(text), star).map(|(_, exclusion)| exclusion);
        let names = vec!["a".into(), "b".into()];
        assert_eq!(read("select s . t . * except ( a , b )", 5), Some(Exclusion { at: 7, names }));
        for text in ["* except ( select )", "* except ( table t )", "* except ( a , )", "* except ( a", "* except ( )"]
        {
            assert_eq!(read(text, 0), None, "{text}");
        }
    }
}
