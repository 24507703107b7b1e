//! The choice that a text leaves open.

/// Whose meaning holds for text that both systems accept, such as `7 / 2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Postgresql,
    Snowflake,
}
