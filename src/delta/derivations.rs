//! Counts the derivations of each row, for a loop that keeps each row once.

use super::clauses::{columns_and, subquery, union_all};
use crate::plan::{Derivations, Expr, Loop, Plan};
use crate::sql::{Sql, sql};

/// A query for the `stored` rows, with the `derived` rows added to their counts. Both are queries. A derived row has
/// the loop's values, a level and a weight. If no stored row is identical to it, it gives a row that is not shown.
pub fn added(plan: &Plan, looped: &Loop, derivations: Derivations, stored: &Sql, derived: &Sql) -> Sql {
    let Loop { values, level, .. } = looped;
    let Derivations { shown, count, supports, highest } = derivations;
    let list = Sql::list(values);
    let parts = union_all([
        sql!(
            "SELECT {list}, {level}, {shown}, {count}, {supports}, {highest} FROM {stored}",
            list,
            level,
            shown,
            count,
            supports,
            highest,
            stored = subquery(stored, sql!("stored"))
        ),
        sql!(
            "SELECT {list}, NULL, false, w, NULL, {level} FROM {derived}",
            list,
            level,
            derived = subquery(derived, sql!("derived"))
        ),
    ]);

    let image = (!plan.are_identical_if_equal(values)).then(|| Expr::image(values).to_sql());
    let identity = columns_and(values, image);
    let with_own_level = sql!(
        "SELECT *, max({level}) OVER (PARTITION BY {identity}) AS own_level FROM {parts}",
        level,
        identity,
        parts = subquery(&parts, sql!("parts"))
    );
    let support = sql!("CASE WHEN {highest} <= own_level THEN {count} ELSE 0 END", highest, count);
    let totals = [
        sql!("max({level}) AS {level}", level),
        sql!("bool_or({shown}) AS {shown}", shown),
        sql!("CAST(sum({count}) AS integer) AS {count}", count),
        sql!("CAST(sum(coalesce({supports}, {support})) AS integer) AS {supports}", supports, support),
        sql!("max({highest}) AS {highest}", highest),
    ];
    sql!(
        "SELECT {list},\n{totals}\nFROM {parts}\nGROUP BY {identity}",
        list,
        totals = Sql::join(totals, ",\n"),
        parts = subquery(&with_own_level, sql!("parts")),
        identity
    )
}
