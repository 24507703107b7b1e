//! The values of options, parsed as people type them.

use crate::error::{Error, Result};
use std::time::Duration;

/// An option that takes one of a few words.
pub trait Choice: Copy + PartialEq + 'static {
    const OPTION: &'static str;
    const WORDS: &'static [(&'static str, Self)];

    fn parse(text: &str) -> Result<Self> {
        let typed = text.trim().replace([' ', '-'], "_");
        let found = Self::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(&typed));
        found.map(|&(_, choice)| choice).ok_or_else(|| Error::InvalidOption {
            option: Self::OPTION,
            value: text.into(),
            valid: Self::WORDS.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", "),
        })
    }

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, choice)| *choice == self).map_or("", |(word, _)| word)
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetLag {
    /// Kept by the scheduler. The text is the user's own.
    Within(Duration, String),
    Downstream,
    Manual,
}

impl TargetLag {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

    /// `interval` reads a positive interval as PostgreSQL does.
    pub fn parse(text: &str, interval: impl FnOnce(&str) -> Option<Duration>) -> Result<Self> {
        let trimmed = text.trim();
        match trimmed.to_ascii_lowercase().as_str() {
            "downstream" => Ok(Self::Downstream),
            "manual" => Ok(Self::Manual),
            _ => match interval(trimmed) {
                Some(lag) if (Self::SHORTEST..=Self::LONGEST).contains(&lag) => Ok(Self::Within(lag, trimmed.into())),
                _ => Err(Error::InvalidOption {
                    option: "target_lag",
                    value: text.into(),
                    valid: "an interval from 100 ms to 100 years (with a unit for each number, such as '1 minute'), downstream, manual".into(),
                }),
            },
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Within(_, text) => text,
            Self::Downstream => "downstream",
            Self::Manual => "manual",
        }
    }

    pub fn duration(&self) -> Option<Duration> {
        match self {
            Self::Within(lag, _) => Some(*lag),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_ignore_case_and_outer_spaces() {
        assert_eq!(RefreshMode::parse(" FULL\n"), Ok(RefreshMode::Full));
        assert_eq!(TargetLag::parse(" Manual ", |_| None), Ok(TargetLag::Manual));
    }

    #[test]
    fn a_wrong_word_lists_the_valid_ones() {
        let report = Initialize::parse("later").unwrap_err().report();
        assert_eq!(report.sqlstate, "22023");
        assert_eq!(report.hint.unwrap(), "Valid values: on_create, on_schedule.");
    }

    #[test]
    fn a_lag_is_at_least_100_ms() {
        let parse = |ms| TargetLag::parse("x", |_| Some(Duration::from_millis(ms)));
        assert!(parse(99).is_err());
        assert_eq!(parse(100).unwrap().duration(), Some(Duration::from_millis(100)));
    }
}
