//! The option `column_names`, which gives other names to the columns that a builder adds.

use crate::error::{Error, Result};
use crate::options::names::unquoted;
use crate::pg::ffi::text;

/// Pairs of a default name and the one to use.
#[derive(Default)]
pub struct ColumnNames(pub Vec<(String, String)>);

impl ColumnNames {
    /// The name to use for each of the defaults.
    pub fn resolve<const N: usize>(&self, defaults: [&str; N]) -> Result<[String; N]> {
        let is = |given: &str, default: &str| given.trim().eq_ignore_ascii_case(default);
        if let Some((unknown, _)) = self.0.iter().find(|(given, _)| !defaults.iter().any(|it| is(given, it))) {
            let valid = defaults.join(", ");
            return Err(Error::InvalidOption { option: "column_names", value: unknown.clone(), valid });
        }
        let names = defaults.map(|default| match self.0.iter().find(|(given, _)| is(given, default)) {
            Some((_, chosen)) => unquoted(chosen).unwrap_or_else(|| chosen.clone()),
            None => default.into(),
        });
        let is_bad = |name: &&String| {
            !(1..64).contains(&text::encode(name).len()) || names.iter().filter(|other| other == name).count() > 1
        };
        match names.iter().find(is_bad) {
            Some(name) => Err(Error::InvalidOption {
                option: "column_names",
                value: name.clone(),
                valid: "a different name for each column, of 1 to 63 bytes".into(),
            }),
            None => Ok(names),
        }
    }
}
