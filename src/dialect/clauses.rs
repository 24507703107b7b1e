//! Finds the extent of clauses among tokens, and gives the edits that let PostgreSQL parse them.

use super::draft::TextEdit;
use super::raw::{Exclusion, QUALIFY_WINDOW};
use crate::sql::token::Token;
use std::ops::Range;

/// The methods take the index of a token. An index past the end matches nothing.
pub struct Tokens<'a> {
    pub all: &'a [Token],
    /// The offset in the text at which the tokens end.
    pub end: usize,
}

/// The two edits that enclose the condition of a `QUALIFY` in the definition of a window.
pub type QualifyEdits = [TextEdit; 2];

impl Tokens<'_> {
    pub fn is(&self, index: usize, choices: &str) -> bool {
        self.all.get(index).is_some_and(|token| token.is(choices))
    }

    /// The offset of the token in the text.
    pub fn start(&self, index: usize) -> usize {
        self.all.get(index).map_or(self.end, |token| token.start)
    }

    fn follows(&self, index: usize, choices: &str) -> bool {
        index > 0 && self.is(index - 1, choices)
    }

    fn name(&self, index: usize) -> Option<&str> {
        self.all.get(index)?.name()
    }

    /// The first wanted token outside inner parentheses, or else the end of the query or of the statement.
    fn seek(&self, from: usize, is_wanted: impl Fn(usize) -> bool) -> usize {
        let mut depth = 0;
        for index in from..self.all.len() {
            // A word after a dot is a name, also if it is spelled like a keyword.
            if depth == 0 && (self.is(index, ") ;") || (!self.follows(index, ".") && is_wanted(index))) {
                return index;
            }
            if self.is(index, "(") {
                depth += 1;
            } else if self.is(index, ")") {
                depth -= 1;
            }
        }
        self.all.len()
    }

    fn seek_word(&self, word: &str) -> usize {
        self.seek(0, |index| self.is(index, word))
    }

    /// Whether `WITH DATA`, `WITH CHECK OPTION` or their like start here.
    fn starts_options(&self, index: usize) -> bool {
        if !self.is(index, "with") {
            return false;
        }
        let word = if self.is(index + 1, "no cascaded local") { index + 2 } else { index + 1 };
        let is_name_of_cte = self.is(word + 1, "as (");
        self.is(word, "check") || (self.is(word, "data") && !is_name_of_cte)
    }

    /// Reads `* EXCEPT (a, b)` from its star. With a query between the parentheses, `EXCEPT` is the set operation.
    pub fn exclusion(&self, star: usize) -> Option<(TextEdit, Exclusion)> {
        if !self.is(star, "*") || !self.is(star + 1, "except") {
            return None;
        }
        let (names, close) = self.name_list(star + 2)?;
        // The star may have a table and a schema before it.
        let mut first = star;
        while self.follows(first, ".") {
            first = first.checked_sub(2)?;
            self.name(first)?;
        }
        let replacement = if first == star { "\"*\".* " } else { "* " };
        let edit = TextEdit::new(self.start(star)..self.start(close) + 1, replacement);
        Some((edit, Exclusion { at: self.start(first), names }))
    }

    /// Reads `(a, b)`. Gives the names, and the index of the closing parenthesis.
    fn name_list(&self, open: usize) -> Option<(Vec<String>, usize)> {
        if !self.is(open, "(") {
            return None;
        }
        let mut names = Vec::new();
        let mut index = open + 1;
        while !self.is(index, "select") {
            names.push(self.name(index)?.to_string());
            if !self.is(index + 1, ",") {
                return self.is(index + 1, ")").then_some((names, index + 1));
            }
            index += 2;
        }
        None
    }

    /// Whether this is the word `QUALIFY`, and its neighbours do not already show that it is a name.
    pub fn may_qualify(&self, index: usize) -> bool {
        self.is(index, "qualify") && !self.follows(index, ". , ( select") && !self.is(index + 1, ". ,")
    }

    /// Whether `(name)` follows, which could be a condition as well as an alias's list of columns.
    pub fn is_ambiguous(&self, qualify: usize) -> bool {
        self.is(qualify + 1, "(") && self.name(qualify + 2).is_some() && self.is(qualify + 3, ")")
    }

    /// The two ways to turn a `QUALIFY` into a window: as a new `WINDOW` clause, or added to one that comes before it.
    pub fn qualify_windows(&self, qualify: usize) -> [QualifyEdits; 2] {
        let next_clause = self.seek(qualify + 1, |index| self.ends_condition(index));
        let end = self.start(next_clause);
        let closing = if self.is(next_clause, "window") {
            TextEdit::new(end..end + "window".len(), ")), ")
        } else {
            // The line break ends a comment, in which the text may end.
            TextEdit::new(end..end, "\n)) ")
        };
        let start = self.start(qualify);
        [" WINDOW", ","].map(|lead| {
            let opening = format!("{lead} \"{QUALIFY_WINDOW}\" AS (PARTITION BY (");
            [TextEdit::new(start..start + "qualify".len(), opening), closing.clone()]
        })
    }

    fn ends_condition(&self, index: usize) -> bool {
        self.is(index, "window order limit offset fetch union intersect except on returning")
            || (self.is(index, "for") && !self.follows(index, "collation"))
            || self.starts_options(index)
    }

    /// The offsets of the query within a statement such as `CREATE TABLE AS`, or else those of the whole statement.
    pub fn query(&self) -> Range<usize> {
        let first = match self.name(0) {
            Some("explain") => return self.explained().query(),
            Some("create") if self.is(self.seek_word("as"), "as") => self.seek_word("as") + 1,
            Some("declare") => self.seek_word("for") + 1,
            Some("copy") if self.is(1, "(") => 2,
            _ => 0,
        };
        let end = self.seek(first, |index| self.starts_options(index));
        self.start(first)..self.start(end)
    }

    /// The statement that follows `EXPLAIN` and its options.
    fn explained(&self) -> Self {
        let has_option_list = self.is(1, "(") && !self.is(2, "( select with values table");
        let after_list = if has_option_list { self.seek(2, |index| self.is(index, ")")) + 1 } else { 1 };
        let first = self.seek(after_list, |index| !self.is(index, "analyze analyse verbose"));
        Tokens { all: &self.all[first..], end: self.end }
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
        let edits = with_tokens(text, |tokens| tokens.qualify_windows(0));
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
