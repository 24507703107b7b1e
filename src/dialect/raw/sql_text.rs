//! SQL text in the hands of PostgreSQL's lexer and parser. Offsets count bytes of UTF-8.

use super::names::{Exclusion, Resolver};
use super::nest::nest_all;
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::ffi::memory::Scratch;
use crate::pg::ffi::{error, list, text};
use crate::sql::Sql;
use crate::sql::token::{Token, TokenKind};
use pgrx::pg_sys::{self, NodeTag};
use std::ffi::{CString, c_int};
use std::ops::Range;

/// `parser/scanner.h` fixes the codes of the tokens from `IDENT` to `NOT_EQUALS`. Keywords follow them.
const IDENT: c_int = 258;
const NOT_EQUALS: c_int = 274;

/// Under these, constants print in a form that loses nothing.
const EXACT: [&str; 3] = ["DateStyle=ISO", "IntervalStyle=postgres", "extra_float_digits=3"];

/// An error, and the offset in the text that it is about.
pub struct LocatedError {
    pub error: Error,
    pub at: Option<usize>,
}

pub struct SqlText<'a> {
    sql: &'a str,
    encoded: CString,
}

impl<'a> SqlText<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self { sql, encoded: CString::new(text::encode(sql)).unwrap_or_default() }
    }

    pub fn tokens(&self) -> Result<Vec<Token>, LocatedError> {
        // SAFETY: the scanner's state outlives it, and a name or a keyword comes with a C string.
        self.guarded(|| unsafe {
            let (keywords, codes) = (&raw const pg_sys::ScanKeywords, &raw const pg_sys::ScanKeywordTokens);
            let state = list::zeroed::<pg_sys::core_yy_extra_type>();
            let scanner = pg_sys::scanner_init(self.encoded.as_ptr(), state, keywords, codes.cast());
            (*state).escape_string_warning = false;
            let (value, bytes) = (list::zeroed::<pg_sys::core_YYSTYPE>(), self.encoded.to_bytes());
            let (mut tokens, mut location, mut start) = (Vec::new(), 0, 0);
            loop {
                let previous = location as usize;
                let code = pg_sys::core_yylex(value, &mut location, scanner);
                let word = || text::owned((*value).keyword).unwrap_or_default();
                let kind = match code {
                    0 => return tokens,
                    1..128 => TokenKind::Symbol(code as u8 as char),
                    IDENT if bytes[location as usize] == b'"' => TokenKind::Quoted(word()),
                    _ if code == IDENT || code > NOT_EQUALS => TokenKind::Word(word()),
                    _ => TokenKind::Other,
                };
                start += text::decode(&bytes[previous..location as usize]).len();
                tokens.push(Token { start, kind });
            }
        })
    }

    /// The text up to its final `;`, which a comment may follow.
    pub fn before_semicolon(text: &str) -> &str {
        let tokens = SqlText::new(text).tokens().unwrap_or_default();
        tokens.iter().rev().take_while(|token| token.is(";")).last().map_or(text, |token| &text[..token.start])
    }

    /// Where each statement is, without its semicolon. Checks the syntax, and resolves no name.
    pub fn statements(sql: &str) -> Result<Vec<Range<usize>>, LocatedError> {
        Scratch::new().run(|| {
            let source = SqlText::new(sql);
            let span = |statement: *mut pg_sys::RawStmt| {
                // SAFETY: the statement is fresh from the parser.
                let pg_sys::RawStmt { stmt_location: start, stmt_len: length, .. } = unsafe { *statement };
                source.offset(start)..if length == 0 { sql.len() } else { source.offset(start + length) }
            };
            Ok(source.parse()?.into_iter().map(span).collect())
        })
    }

    /// Resolves the names in one query, and prints it without its carriers and exclusions.
    pub fn plain(&self, exclusions: Vec<Exclusion>) -> Result<Sql, LocatedError> {
        use NodeTag::{T_DeleteStmt, T_InsertStmt, T_MergeStmt, T_SelectStmt, T_UpdateStmt};
        let misplaced = || LocatedError { error: Error::Untranslatable("in this kind of statement"), at: Some(0) };
        let [statement] = self.parse()?[..] else { return Err(misplaced()) };
        // SAFETY: the statement is fresh from the parser, and of a kind that can be walked and printed.
        unsafe {
            if ![T_SelectStmt, T_InsertStmt, T_UpdateStmt, T_DeleteStmt, T_MergeStmt]
                .contains(&(*(*statement).stmt).type_)
            {
                return Err(misplaced());
            }
            let exclusions = exclusions.into_iter().map(|it| (self.location(it.at), it.names)).collect();
            let resolver = Resolver::new((*statement).stmt, exclusions);
            let query = self.guarded(|| resolver.analyze(statement, &self.encoded));
            let query = query.map_err(|fault| match resolver.refusal() {
                Some((error, location)) => LocatedError { error, at: fault.at.or_else(|| Some(self.offset(location))) },
                None => fault,
            })?;
            if (*query).commandType == pg_sys::CmdType::CMD_UTILITY {
                return Err(LocatedError { error: Error::Untranslatable("in SELECT INTO"), at: Some(0) });
            }
            nest_all(query);
            Ok(identity::with_settings(&EXACT, || crate::query::print(query)))
        }
    }

    fn parse(&self) -> Result<Vec<*mut pg_sys::RawStmt>, LocatedError> {
        let mode = pg_sys::RawParseMode::RAW_PARSE_DEFAULT;
        // SAFETY: the parser gives a list of `RawStmt`s.
        self.guarded(|| unsafe { list::pointers(pg_sys::raw_parser(self.encoded.as_ptr(), mode)) })
    }

    fn guarded<T>(&self, work: impl FnOnce() -> T) -> Result<T, LocatedError> {
        error::with_position(self.sql, work).map_err(|error| {
            let mut report = error.report();
            let at = report.position.take().map(|(_, position)| {
                let length = self.encoded.count_bytes() as c_int;
                // SAFETY: the length is the string's.
                self.offset(unsafe { pg_sys::pg_mbcharcliplen(self.encoded.as_ptr(), length, position as c_int - 1) })
            });
            LocatedError { error: Error::Postgres(Box::new(report)), at }
        })
    }

    /// PostgreSQL's locations count bytes of the server's encoding.
    fn offset(&self, location: c_int) -> usize {
        text::decode(self.encoded.to_bytes().get(..location as usize).unwrap_or_default()).len()
    }

    fn location(&self, offset: usize) -> c_int {
        text::encode(self.sql.get(..offset).unwrap_or_default()).len() as c_int
    }
}
