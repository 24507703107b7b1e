//! Aggregates, which are window functions too.

use super::rule::{Rule, rule};

pub const RULES: &[Rule] = &[
    rule("count_if(boolean)", "sum(CASE WHEN $1 THEN 1 ELSE 0 END) OVER call"),
    rule("booland_agg(boolean)", "bool_and($1) OVER call"),
    rule("boolor_agg(boolean)", "bool_or($1) OVER call"),
    rule("listagg(any)", "coalesce(string_agg($1::text, '') OVER call, '')"),
    rule("listagg(any, text)", "coalesce(string_agg($1::text, $2) OVER call, '')"),
];
