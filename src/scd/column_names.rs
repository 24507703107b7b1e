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
        for (given, _) in &self.0 {
            if !defaults.iter().any(|default| stands_for(given, default)) {
                return Err(invalid(given, defaults.join(", ")));
            }
        }
        let names = defaults.map(|default| self.chosen_for(default));
        for name in &names {
            let has_valid_length = (1..64).contains(&text::encode(name).len());
            let is_repeated = names.iter().filter(|other| *other == name).count() > 1;
            if !has_valid_length || is_repeated {
                return Err(invalid(name, "a different name for each column, of 1 to 63 bytes".into()));
            }
        }
        Ok(names)
    }

    fn chosen_for(&self, default: &str) -> String {
        match self.0.iter().find(|(given, _)| stands_for(given, default)) {
            Some((_, chosen)) => unquoted(chosen).unwrap_or_else(|| chosen.clone()),
            None => default.into(),
        }
    }
}

fn stands_for(given: &str, default: &str) -> bool {
    given.trim().eq_ignore_ascii_case(default)
}

fn invalid(value: &str, valid: String) -> Error {
    Error::InvalidOption { option: "column_names", value: value.into(), valid }
}
