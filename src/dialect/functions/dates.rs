//! Functions of dates and times.

use super::rule::{Rule, rule};

pub const RULES: &[Rule] = &[
    rule("dateadd|timeadd|timestampadd(part:quarter, integer, timestamp|timestamptz)", "$3 + $2 * interval '3 months'"),
    rule("dateadd|timeadd|timestampadd(part, integer, timestamp|timestamptz)", "$3 + $2 * interval '1 {part}'"),
    rule("dateadd|timeadd|timestampadd(part:quarter, integer, date)", "($3 + $2 * interval '3 months')::date"),
    rule(
        "dateadd|timeadd|timestampadd(part:year|month|week|day, integer, date)",
        "($3 + $2 * interval '1 {part}')::date",
    ),
    rule("dateadd|timeadd|timestampadd(part, integer, date)", "$3 + $2 * interval '1 {part}'"),
];
