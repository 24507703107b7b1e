//! Text of any number of statements. Every error points into that text.

use super::clauses::Tokens;
use super::draft::{Draft, TextEdit};
use super::raw::{Exclusion, LocatedError, SqlText};
use crate::error::{Error, Report, Result};
use crate::sql::Sql;
use crate::sql::token::Token;
use std::ops::Range;

pub struct Script {
    written: String,
    /// As written, but for spaces in place of the bytes of a byte order mark.
    text: String,
    tokens: Vec<Token>,
    edits: Vec<TextEdit>,
    exclusions: Vec<Exclusion>,
    statements: Vec<Range<usize>>,
}

/// The same text in plain PostgreSQL.
pub fn translate(text: &str) -> Result<String> {
    let script = Script::parse(text)?;
    let edits = script.statements.iter().filter_map(|span| script.plain_query(span).transpose());
    let start = text.len() - text.trim_start_matches('\u{feff}').len();
    Ok(Draft::new(text, start..text.len(), &edits.collect::<Result<Vec<_>>>()?).text)
}

impl Script {
    /// Checks the syntax, and resolves no name.
    pub fn parse(written: &str) -> Result<Self> {
        let rest = written.trim_start_matches('\u{feff}');
        let text = " ".repeat(written.len() - rest.len()) + rest;
        let all = SqlText::new(&text).tokens().map_err(|fault| pointing(fault.error, written, fault.at))?;
        let tokens = Tokens { all: &all, end: text.len() };
        let (mut edits, exclusions): (Vec<_>, _) = (0..all.len()).filter_map(|index| tokens.exclusion(index)).unzip();
        for index in (0..all.len()).filter(|&index| tokens.may_qualify(index)) {
            edits.extend(clause_at(&text, &tokens, index, &edits)?.into_iter().flatten());
        }
        let mut script = Self { written: written.into(), text, tokens: all, edits, exclusions, statements: Vec::new() };
        let draft = script.draft(0..script.text.len());
        let spans = SqlText::statements(&draft.text).map_err(|fault| script.locate(fault, &draft))?;
        script.statements = spans.into_iter().map(|span| draft.origin(span.start)..draft.origin(span.end)).collect();
        Ok(script)
    }

    /// Each statement in plain PostgreSQL. Its names are resolved only when the iterator reaches it, so it may read
    /// what the caller has created by running those before it.
    pub fn statements(&self) -> impl ExactSizeIterator<Item = Result<Sql>> {
        self.statements
            .iter()
            .map(|span| Ok(Sql::trusted(Draft::new(&self.text, span.clone(), self.plain_query(span)?.as_slice()).text)))
    }

    /// Text that PostgreSQL parses into the same kinds of statements. It is not for running.
    pub fn outline(&self) -> String {
        self.draft(0..self.text.len()).text
    }

    /// The edit that makes a statement plain, unless it is so already.
    fn plain_query(&self, statement: &Range<usize>) -> Result<Option<TextEdit>> {
        if !self.edits.iter().any(|edit| edit.lies_within(statement)) {
            return Ok(None);
        }
        let index = |offset| self.tokens.partition_point(|token| token.start < offset);
        let span =
            Tokens { all: &self.tokens[index(statement.start)..index(statement.end)], end: statement.end }.query();
        let misplaced = || pointing(Error::Untranslatable("in this kind of statement"), &self.written, None);
        if self.edits.iter().any(|edit| edit.lies_within(statement) && !edit.lies_within(&span)) {
            return Err(misplaced());
        }
        let draft = self.draft(span.clone());
        // What follows the `AS` of a function or a rule need not be a statement.
        SqlText::statements(&draft.text).map_err(|fault| if fault.at.is_some() { misplaced() } else { fault.error })?;
        let exclusions = self.exclusions.iter().filter(|it| span.contains(&it.at));
        let exclusions = exclusions.map(|it| Exclusion { at: draft.offset(it.at), ..it.clone() }).collect();
        let query = SqlText::new(&draft.text).plain(exclusions).map_err(|fault| self.locate(fault, &draft))?;
        let gap = if index(span.start) > index(statement.start) { " " } else { "" };
        Ok(Some(TextEdit::new(span, format!("{gap}{query}{gap}"))))
    }

    fn draft(&self, span: Range<usize>) -> Draft {
        Draft::new(&self.text, span, &self.edits)
    }

    /// A syntax error within an edit quotes what the user wrote there.
    fn locate(&self, fault: LocatedError, draft: &Draft) -> Error {
        let origin = fault.at.map(|at| draft.origin(at));
        let is_in_edit = fault.at.is_some_and(|at| !draft.is_copied(at) && !draft.text[at..].starts_with("\"*\""));
        let error = match origin.and_then(|origin| self.text.get(origin..)) {
            Some(rest) if is_in_edit && fault.error.sqlstate() == "42601" => {
                let word = rest.split(|c: char| !c.is_alphabetic()).next().filter(|word| !word.is_empty());
                let near = word.or(rest.get(..1)).map_or("end of input".into(), |it| format!("or near \"{it}\""));
                Error::Syntax(format!("syntax error at {near}"))
            }
            _ => fault.error,
        };
        pointing(error, &self.written, origin)
    }
}

/// The edits for the `qualify` at `index`, if the parser gets further with them than with a name.
fn clause_at(text: &str, tokens: &Tokens, index: usize, earlier: &[TextEdit]) -> Result<Option<[TextEdit; 2]>> {
    let reach = |more: &[TextEdit]| {
        let draft = Draft::new(text, 0..text.len(), &[earlier, more].concat());
        match SqlText::statements(&draft.text) {
            Ok(_) => Ok(usize::MAX),
            Err(fault) => fault.at.map(|at| draft.origin(at)).ok_or(fault.error),
        }
    };
    let mut as_name = reach(&[])?;
    // In `FROM t qualify QUALIFY x`, the parser stops at the second word only because its turn has not come.
    if tokens.is(index + 1, "qualify") {
        as_name = as_name.max(tokens.start(index + 2));
    }
    for edits in tokens.carriers(index) {
        let as_clause = reach(&edits)?;
        if as_clause > as_name || as_clause == as_name && as_name > tokens.start(index) && tokens.is_ambiguous(index) {
            return Ok(Some(edits));
        }
    }
    Ok(None)
}

fn pointing(error: Error, text: &str, offset: Option<usize>) -> Error {
    let position = offset.map(|offset| (text.into(), text.char_indices().take_while(|it| it.0 < offset).count() + 1));
    Error::Postgres(Box::new(Report { position, ..error.report() }))
}
