//! A value that depends on the clock and on no row, such as `current_date - 30` or `date_trunc('year', now())`.

use crate::sql::{Sql, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct ClockValue {
    /// SQL in which `$1` is the start of the refreshing transaction.
    pub sql: Sql,
    pub of: Type,
    pub pace: Pace,
}

impl ClockValue {
    /// The value when the clock shows this time.
    pub fn at(&self, time: &Sql) -> Sql {
        self.sql.fill(|_| time.clone())
    }
}

/// How often a value is expected to change, from the slowest to the fastest. No result depends on this, because a
/// refresh compares the values themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Once a day at most, as `current_date` does.
    Daily,
    /// In steps, as `date_trunc('hour', now())` does.
    Stepwise,
    Continuous,
}
