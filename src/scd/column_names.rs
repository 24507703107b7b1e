//! The option `column_names`, which gives other names to the columns that a builder adds.

use crate::base::error::{Error, Result};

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
        let chosen = |default: &str| self.0.iter().find(|(given, _)| is(given, default)).map(|(_, it)| it.clone());
        let names = defaults.map(|default| chosen(default).unwrap_or_else(|| default.into()));
        let is_bad =
            |name: &&String| !(1..64).contains(&name.len()) || names.iter().filter(|it| it == name).count() > 1;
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
