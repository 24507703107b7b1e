//! Finds the extent of clauses among tokens, and gives the edits that let PostgreSQL parse them.

use super::draft::TextEdit;
use super::raw::{Exclusion, QUALIFY_WINDOW};
use crate::sql::token::Token;
use std::ops::Range;

pub struct Tokens<'a> {
    pub all: &'a [Token],
    /// The offset at which they end.
    pub end: usize,
}

impl Tokens<'_> {
    pub fn is(&self, index: usize, choices: &str) -> bool {
        self.all.get(index).is_some_and(|token| token.is(choices))
    }

    pub fn start(&self, index: usize) -> usize {
        self.all.get(index).map_or(self.end, |token| token.start)
    }

    fn follows(&self, index: usize, choices: &str) -> bool {
        self.is(index.wrapping_sub(1), choices)
    }

    fn name(&self, index: usize) -> Option<&str> {
        self.all.get(index)?.name()
    }

    /// The first token outside inner parentheses that is wanted, or else the end of the query or the statement.
    fn seek(&self, from: usize, wanted: impl Fn(usize) -> bool) -> usize {
        let mut depth = 0;
        let found = (from..self.all.len()).find(|&index| {
            let is_found = depth == 0 && (self.is(index, ") ;") || !self.follows(index, ".") && wanted(index));
            depth += i32::from(self.is(index, "(")) - i32::from(self.is(index, ")"));
            is_found
        });
        found.unwrap_or(self.all.len())
    }

    /// Whether `WITH DATA`, `WITH CHECK OPTION` or their like start here.
    fn starts_options(&self, index: usize) -> bool {
        let last = index + 1 + usize::from(self.is(index + 1, "no cascaded local"));
        self.is(index, "with") && (self.is(last, "check") || self.is(last, "data") && !self.is(last + 1, "as ("))
    }

    /// Reads `* EXCEPT (a, b)` from its star. A query between the parentheses makes it a set operation.
    pub fn exclusion(&self, star: usize) -> Option<(TextEdit, Exclusion)> {
        if !self.is(star, "*") || !self.is(star + 1, "except") || !self.is(star + 2, "(") {
            return None;
        }
        let (mut names, mut close) = (Vec::new(), star + 2);
        while names.is_empty() || self.is(close, ",") {
            names.push(self.name(close + 1).filter(|_| !self.is(close + 1, "select"))?.to_string());
            close += 2;
        }
        let mut first = star;
        while self.follows(first, ".") {
            first = first.checked_sub(2).filter(|&index| self.name(index).is_some())?;
        }
        let edit =
            TextEdit::new(self.start(star)..self.start(close) + 1, if first == star { "\"*\".* " } else { "* " });
        self.is(close, ")").then(|| (edit, Exclusion { at: self.start(first), names }))
    }

    /// Whether this is the word `QUALIFY`, and its neighbours do not already show that it is a name.
    pub fn may_qualify(&self, index: usize) -> bool {
        self.is(index, "qualify") && !self.follows(index, ". , ( select") && !self.is(index + 1, ". ,")
    }

    /// Whether `(name)` follows, which could be a condition as well as an alias's list of columns.
    pub fn is_ambiguous(&self, qualify: usize) -> bool {
        self.is(qualify + 1, "(") && self.name(qualify + 2).is_some() && self.is(qualify + 3, ")")
    }

    /// Turns a `QUALIFY` into a window that carries its condition: as a new `WINDOW` clause, or added to one.
    pub fn carriers(&self, qualify: usize) -> [[TextEdit; 2]; 2] {
        let end = self.seek(qualify + 1, |index| {
            self.is(index, "window order limit offset fetch union intersect except on returning")
                || self.is(index, "for") && !self.follows(index, "collation")
                || self.starts_options(index)
        });
        let (start, end) = (self.start(qualify), (self.start(end), self.is(end, "window")));
        let closing = match end {
            (end, true) => TextEdit::new(end..end + "window".len(), ")), "),
            // The text may end within a comment.
            (end, false) => TextEdit::new(end..end, "\n)) "),
        };
        [" WINDOW", ","].map(|lead| {
            [
                TextEdit::new(
                    start..start + "qualify".len(),
                    format!("{lead} \"{QUALIFY_WINDOW}\" AS (PARTITION BY ("),
                ),
                closing.clone(),
            ]
        })
    }

    /// The query within a statement such as `CREATE TABLE AS`, or else all of the statement.
    pub fn query(&self) -> Range<usize> {
        let after = |word| self.seek(0, |index| self.is(index, word)) + 1;
        let first = match self.name(0) {
            Some("create") if self.is(after("as") - 1, "as") => after("as"),
            Some("declare") => after("for"),
            Some("copy") if self.is(1, "(") => 2,
            Some("explain") => {
                let has_options = self.is(1, "(") && !self.is(2, "( select with values table");
                let rest = if has_options { self.seek(2, |_| false) + 1 } else { 1 };
                let first = self.seek(rest, |index| !self.is(index, "analyze analyse verbose"));
                return Tokens { all: &self.all[first..], end: self.end }.query();
            }
            _ => 0,
        };
        self.start(first)..self.start(self.seek(first, |index| self.starts_options(index)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::draft::Draft;
    use super::*;
    use crate::sql::token::TokenKind;

    /// Runs `read` on text whose tokens are separated by single spaces.
    fn with_tokens<T>(text: &str, read: impl FnOnce(Tokens) -> T) -> T {
        let token = |word: &str| Token {
            start: word.as_ptr().addr() - text.as_ptr().addr(),
            kind: match word.parse::<char>() {
                Ok(symbol) if symbol.is_ascii_punctuation() => TokenKind::Symbol(symbol),
                _ => TokenKind::Word(word.into()),
            },
        };
        read(Tokens { all: &text.split(' ').map(token).collect::<Vec<_>>(), end: text.len() })
    }

    #[test]
    fn a_condition_ends_at_the_next_clause_of_its_own_query() {
        let text = "qualify f ( order by a ) = t . limit window w";
        let edits = with_tokens(text, |tokens| tokens.carriers(0));
        assert!(Draft::new(text, 0..text.len(), &edits[0]).text.ends_with("( f ( order by a ) = t . limit )),  w"));
    }

    #[test]
    fn only_a_list_of_names_is_an_exclusion() {
        let read = |text, star| with_tokens(text, |tokens| tokens.exclusion(star).map(|(_, exclusion)| exclusion));
        let names = vec!["a".into(), "b".into()];
        assert_eq!(read("select s . t . * except ( a , b )", 5), Some(Exclusion { at: 7, names }));
        for text in ["* except ( select )", "* except ( table t )", "* except ( a , )", "* except ( a", "* except ( )"]
        {
            assert_eq!(read(text, 0), None, "{text}");
        }
    }

    #[test]
    fn a_query_is_found_within_its_statement() {
        for text in [
            "create view v with ( a ) as with data as ( b ) select c with local check option",
            "explain ( costs ) create table t as with data as ( b ) select c with no data",
            "copy ( with data as ( b ) select c ) to stdout",
            "with data as ( b ) select c",
        ] {
            assert_eq!(text[with_tokens(text, |tokens| tokens.query())].trim(), "with data as ( b ) select c");
        }
    }
}
