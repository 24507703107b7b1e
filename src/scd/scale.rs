//! The types by which versions are ordered.

use crate::sql::{Sql, Type, sql};

const MICROSECONDS_IN_A_DAY: i64 = 86_400_000_000;

/// The kind of type that the bounds of versions have, as far as finding a later value needs to know it.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// A date or a timestamp, whose values are this many microseconds apart.
    Time(i64),
    Number,
    Text,
    Other,
}

impl Scale {
    pub fn of(of: &Type) -> Self {
        let name = of.name.as_str().trim_start_matches("pg_catalog.");
        if name.ends_with("[]") {
            return Self::Other;
        }
        let (base, modifier) = name.split_once('(').unwrap_or((name, ""));
        match base {
            "date" => Self::Time(MICROSECONDS_IN_A_DAY),
            "timestamp" | "timestamptz" | "timestamp without time zone" | "timestamp with time zone" => {
                let digits = modifier.chars().next().and_then(|digit| digit.to_digit(10)).unwrap_or(6);
                Self::Time(10_i64.pow(6 - digits))
            }
            "smallint" | "integer" | "bigint" | "numeric" | "real" | "double precision" => Self::Number,
            "text" | "character varying" | "character" | "bpchar" => Self::Text,
            _ => Self::Other,
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Time(_))
    }

    pub fn is_date(self) -> bool {
        self == Self::Time(MICROSECONDS_IN_A_DAY)
    }

    /// A value just after this one.
    pub fn after(self, value: &Sql) -> Sql {
        match self {
            Self::Time(MICROSECONDS_IN_A_DAY) | Self::Number => sql!("({value} + 1)", value),
            Self::Time(step) => sql!("({value} + interval '{step} microseconds')", value, step),
            Self::Text => sql!("({value} || '+')", value),
            Self::Other => sql!("NULL"),
        }
    }
}
