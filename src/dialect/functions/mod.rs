//! Snowflake's functions, as a table of rules. `rule.rs` says how to read and write one.
//!
//! The first rule that fits a call counts, so a rule for special arguments stands before the general one.

mod aggregates;
mod conditionals;
mod date_parts;
mod dates;
mod rule;
mod signature;

pub use rule::{Precedence, Rewrite, Rule};
pub use signature::{Argument, Kind};

use std::collections::HashMap;
use std::sync::LazyLock;

const TABLES: &[&[Rule]] = &[aggregates::RULES, conditionals::RULES, dates::RULES];

static RULES_BY_NAME: LazyLock<HashMap<&str, Vec<&Rule>>> = LazyLock::new(|| {
    let mut rules: HashMap<&str, Vec<&Rule>> = HashMap::new();
    for rule in TABLES.iter().copied().flatten() {
        for name in rule.signature.names() {
            rules.entry(name).or_default().push(rule);
        }
    }
    rules
});

pub fn rules_for(name: &str) -> &'static [&'static Rule] {
    RULES_BY_NAME.get(name).map_or(&[], Vec::as_slice)
}
