//! The option `target_lag`.

use crate::error::{Error, Result};
use std::time::Duration;

const VALID_LAGS: &str =
    "an interval from 100 ms to 100 years (with a unit for each number, such as '1 minute'), downstream, manual";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetLag {
    /// The scheduler keeps the table within this lag. The text is the user's own spelling of it.
    Within(Duration, String),
    /// The table is refreshed when a table that reads it is.
    Downstream,
    Manual,
}

impl TargetLag {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

    /// `read_interval` reads a positive interval as PostgreSQL does.
    pub fn parse(text: &str, read_interval: impl FnOnce(&str) -> Option<Duration>) -> Result<Self> {
        let trimmed = text.trim();
        match trimmed.to_ascii_lowercase().as_str() {
            "downstream" => Ok(Self::Downstream),
            "manual" => Ok(Self::Manual),
            _ => match read_interval(trimmed) {
                Some(lag) if (Self::SHORTEST..=Self::LONGEST).contains(&lag) => Ok(Self::Within(lag, trimmed.into())),
                _ => Err(Error::InvalidOption { option: "target_lag", value: text.into(), valid: VALID_LAGS.into() }),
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
        assert_eq!(TargetLag::parse(" Manual ", |_| None), Ok(TargetLag::Manual));
    }

    #[test]
    fn a_lag_is_at_least_100_ms() {
        let parse = |ms| TargetLag::parse("x", |_| Some(Duration::from_millis(ms)));
        assert!(parse(99).is_err());
        assert_eq!(parse(100).unwrap().duration(), Some(Duration::from_millis(100)));
    }
}
