//! Options that take one of a few words.

use crate::error::{Error, Result};

pub trait Choice: Copy + PartialEq + 'static {
    /// The name of the argument, for errors.
    const OPTION: &'static str;
    /// These words are stored in the catalog, so they must not change.
    const WORDS: &'static [(&'static str, Self)];

    /// Ignores case, and takes a space or a hyphen for an underscore.
    fn parse(text: &str) -> Result<Self> {
        let typed = text.trim().replace([' ', '-'], "_");
        for &(word, choice) in Self::WORDS {
            if word.eq_ignore_ascii_case(&typed) {
                return Ok(choice);
            }
        }
        let words: Vec<&str> = Self::WORDS.iter().map(|(word, _)| *word).collect();
        Err(Error::InvalidOption { option: Self::OPTION, value: text.into(), valid: words.join(", ") })
    }

    fn word(self) -> &'static str {
        let entry = Self::WORDS.iter().find(|(_, choice)| *choice == self);
        entry.expect("`choice!` lists every variant").0
    }
}

/// Declares an enum that is a [`Choice`].
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident for $option:literal { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl $crate::options::Choice for $name {
            const OPTION: &'static str = $option;
            const WORDS: &'static [(&'static str, Self)] = &[$(($word, Self::$variant)),+];
        }
    };
}
pub(crate) use choice;

choice!(RefreshMode for "refresh_mode" { Auto = "auto", Incremental = "incremental", Full = "full" });
choice!(Initialize for "initialize" { OnCreate = "on_create", OnSchedule = "on_schedule" });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_ignore_case_and_outer_spaces() {
        assert_eq!(RefreshMode::parse(" FULL\n"), Ok(RefreshMode::Full));
    }

    #[test]
    fn a_wrong_word_lists_the_valid_ones() {
        let report = Initialize::parse("later").unwrap_err().report();
        assert_eq!(report.sqlstate, "22023");
        assert_eq!(report.hint.unwrap(), "Valid values: on_create, on_schedule.");
    }
}
