//! Functions that choose among their arguments.

use super::rule::{Rule, overriding, rule};

pub const RULES: &[Rule] = &[
    rule("iff(boolean, any, any)", "CASE WHEN $1 THEN $2 ELSE $3 END"),
    rule("nvl|ifnull(any, any)", "coalesce($1, $2)"),
    rule("nvl2(any, any, any)", "CASE WHEN $1 IS NOT NULL THEN $2 ELSE $3 END"),
    rule("zeroifnull(number)", "coalesce($1, 0)"),
    rule("nullifzero(number)", "nullif($1, 0)"),
    rule("equal_null(any, any)", "$1 IS NOT DISTINCT FROM $2"),
    overriding("concat(any...)", "CASE WHEN num_nulls($*) = 0 THEN concat($*) END"),
];
