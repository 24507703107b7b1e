//! Turns an error into its report, and changes parts of that report.

use std::fmt;

use super::list::Error;
use super::report::Report;
use super::syntax_hints;

impl Error {
    pub fn internal(fault: impl Into<String>) -> Self {
        Self::Internal(fault.into())
    }

    pub fn report(self) -> Report {
        let Self::Postgres(mut report) = self else { return self.describe() };
        if let Some(hint) = syntax_hints::hint(&report) {
            report.hint = Some(hint.into());
        }
        *report
    }

    /// Adds a sentence to the detail.
    pub fn with_detail(self, sentence: String) -> Self {
        let mut report = self.report();
        report.detail = match report.detail {
            Some(detail) => Some(format!("{detail}\n{sentence}")),
            None => Some(sentence),
        };
        Self::Postgres(Box::new(report))
    }

    /// Replaces the hint.
    pub fn with_hint(self, hint: &str) -> Self {
        let mut report = self.report();
        report.hint = Some(hint.into());
        Self::Postgres(Box::new(report))
    }

    pub fn without_context(mut self) -> Self {
        if let Self::Postgres(report) = &mut self {
            report.context = None;
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.describe().message)
    }
}

impl std::error::Error for Error {}
