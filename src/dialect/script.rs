//! Translates a text of any number of statements. Every error points into that text.

use super::clauses::{QualifyEdits, Tokens};
use super::draft::{Draft, TextEdit};
use super::raw::{Exclusion, LocatedError, SqlText};
use crate::error::{Error, Report, Result};
use crate::sql::Sql;
use crate::sql::token::Token;
use std::ops::Range;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Script {
    written: String,
    /// The text as written, but with spaces in place of the bytes of a byte order mark.
    text: String,
    tokens: Vec<Token>,
    /// The edits that let PostgreSQL parse the text.
    edits: Vec<TextEdit>,
    exclusions: Vec<Exclusion>,
    /// The offsets of each statement in the text.
    statements: Vec<Range<usize>>,
}

/// The same text in plain PostgreSQL.
pub fn translate(text: &str) -> Result<String> {
    let script = Script::parse(text)?;
    let mut translations = Vec::new();
    for statement in &script.statements {
        translations.extend(script.translation(statement)?);
    }
    let start = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
    Ok(Draft::new(text, start..text.len(), &translations).text)
}

impl Script {
    /// Checks the syntax, and resolves no name.
    pub fn parse(written: &str) -> Result<Self> {
        let without_mark = written.trim_start_matches(BYTE_ORDER_MARK);
        let text = " ".repeat(written.len() - without_mark.len()) + without_mark;
        let tokens = SqlText::new(&text).tokens().map_err(|fault| pointing_at(fault.error, written, fault.at))?;
        let (edits, exclusions) = find_edits(&text, &Tokens { all: &tokens, end: text.len() })?;
        let mut script = Self { written: written.into(), text, tokens, edits, exclusions, statements: Vec::new() };

        let draft = script.draft(0..script.text.len());
        let spans = SqlText::statements(&draft.text).map_err(|fault| script.locate(fault, &draft))?;
        for span in spans {
            script.statements.push(draft.origin(span.start)..draft.origin(span.end));
        }
        Ok(script)
    }

    /// Each statement in plain PostgreSQL. A statement's names are resolved only when the iterator reaches it, so it
    /// may read what the caller has created by running those before it.
    pub fn statements(&self) -> impl ExactSizeIterator<Item = Result<Sql>> {
        self.statements.iter().map(|span| {
            let translation = self.translation(span)?;
            Ok(Sql::trusted(Draft::new(&self.text, span.clone(), translation.as_slice()).text))
        })
    }

    /// Text that PostgreSQL parses into the same kinds of statements. It must not be run.
    pub fn outline(&self) -> String {
        self.draft(0..self.text.len()).text
    }

    /// The edit that replaces the query in a statement with plain PostgreSQL. `None` if the statement is plain already.
    fn translation(&self, statement: &Range<usize>) -> Result<Option<TextEdit>> {
        let edits: Vec<&TextEdit> = self.edits.iter().filter(|edit| edit.lies_within(statement)).collect();
        if edits.is_empty() {
            return Ok(None);
        }
        let tokens = self.tokens_within(statement);
        let span = tokens.query();
        let misplaced = || pointing_at(Error::Untranslatable("in this kind of statement"), &self.written, None);
        if !edits.iter().all(|edit| edit.lies_within(&span)) {
            return Err(misplaced());
        }
        let draft = self.draft(span.clone());
        // What follows the `AS` of a function or a rule need not be a statement.
        if let Err(fault) = SqlText::statements(&draft.text) {
            return Err(if fault.at.is_some() { misplaced() } else { fault.error });
        }
        let mut exclusions = Vec::new();
        for exclusion in self.exclusions.iter().filter(|exclusion| span.contains(&exclusion.at)) {
            exclusions.push(Exclusion { at: draft.offset(exclusion.at), names: exclusion.names.clone() });
        }
        let query = SqlText::new(&draft.text).plain(exclusions).map_err(|fault| self.locate(fault, &draft))?;
        // Within a larger statement, spaces keep the query apart from the words around it.
        let gap = if span.start > tokens.start(0) { " " } else { "" };
        Ok(Some(TextEdit::new(span, format!("{gap}{query}{gap}"))))
    }

    fn tokens_within(&self, span: &Range<usize>) -> Tokens<'_> {
        let first = self.tokens.partition_point(|token| token.start < span.start);
        let end = self.tokens.partition_point(|token| token.start < span.end);
        Tokens { all: &self.tokens[first..end], end: span.end }
    }

    fn draft(&self, span: Range<usize>) -> Draft {
        Draft::new(&self.text, span, &self.edits)
    }

    /// Turns an error about the draft into one about the user's text.
    fn locate(&self, LocatedError { mut error, at }: LocatedError, draft: &Draft) -> Error {
        let Some(at) = at else { return pointing_at(error, &self.written, None) };
        let origin = draft.origin(at);
        // PostgreSQL's message would quote the text of an edit, which the user never wrote.
        let is_in_edit = !draft.is_copied(at) && !draft.text[at..].starts_with("\"*\"");
        if is_in_edit
            && error.sqlstate() == "42601"
            && let Some(rest) = self.text.get(origin..)
        {
            error = syntax_error_before(rest);
        }
        pointing_at(error, &self.written, Some(origin))
    }
}

fn find_edits(text: &str, tokens: &Tokens) -> Result<(Vec<TextEdit>, Vec<Exclusion>)> {
    let indexes = 0..tokens.all.len();
    let (mut edits, exclusions): (Vec<_>, Vec<_>) = indexes.clone().filter_map(|index| tokens.exclusion(index)).unzip();
    for index in indexes {
        if tokens.may_qualify(index)
            && let Some(qualify_edits) = qualify_edits(text, tokens, index, &edits)?
        {
            edits.extend(qualify_edits);
        }
    }
    Ok((edits, exclusions))
}

/// The edits for the word `qualify` at `index`, unless it is a name. PostgreSQL's grammar decides that: the word starts
/// a clause if the parser gets further with the edits than without them.
fn qualify_edits(text: &str, tokens: &Tokens, index: usize, earlier: &[TextEdit]) -> Result<Option<QualifyEdits>> {
    let mut as_name = parsed_length(text, earlier)?;
    // In `FROM t qualify QUALIFY x`, the parser stops at the second word only because that is not edited yet.
    if tokens.is(index + 1, "qualify") {
        as_name = as_name.max(tokens.start(index + 2));
    }
    let clause_wins_tie = as_name > tokens.start(index) && tokens.is_ambiguous(index);
    for edits in tokens.qualify_windows(index) {
        let as_clause = parsed_length(text, &[earlier, &edits].concat())?;
        if as_clause > as_name || (as_clause == as_name && clause_wins_tie) {
            return Ok(Some(edits));
        }
    }
    Ok(None)
}

/// The offset in `text` of the first syntax error that is left with these edits, or `usize::MAX` if there is none.
fn parsed_length(text: &str, edits: &[TextEdit]) -> Result<usize> {
    let draft = Draft::new(text, 0..text.len(), edits);
    match SqlText::statements(&draft.text) {
        Ok(_) => Ok(usize::MAX),
        Err(LocatedError { at: Some(at), .. }) => Ok(draft.origin(at)),
        Err(LocatedError { error, at: None }) => Err(error),
    }
}

/// The error that PostgreSQL gives if it stops where `rest` begins.
fn syntax_error_before(rest: &str) -> Error {
    let word = rest.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
    let near = if word.is_empty() { rest.get(..1) } else { Some(word) };
    match near {
        Some(near) => Error::Syntax(format!("syntax error at or near \"{near}\"")),
        None => Error::Syntax("syntax error at end of input".into()),
    }
}

/// The error with its position at this offset of the text, or with no position.
fn pointing_at(error: Error, text: &str, offset: Option<usize>) -> Error {
    let position = offset.map(|offset| {
        let characters_before = text.char_indices().take_while(|&(start, _)| start < offset).count();
        (text.into(), characters_before + 1)
    });
    Error::Postgres(Box::new(Report { position, ..error.report() }))
}
