//! The queries that give the states of keys.
//!
//! A *state* is what one transaction left of one key. It has these columns after the followed ones:
//!
//! | Column | Meaning |
//! |---|---|
//! | `version`, `committed_at` | the position of the commit among all commits, and its time |
//! | `live` | whether the key was left with a row |
//! | `replaces` | whether the transaction took a row of the key away |
//! | `is_repeated` | whether the transaction gave the key two rows |

use super::layout::{Content, HistoryLayout};
use crate::scd::type2::shown_key;
use crate::sql::{QualifiedName, Sql, sql};

/// The rows of the source, in the history's types. They are kept as `present`.
pub fn source_rows(layout: &HistoryLayout, source: &QualifiedName) -> Sql {
    let list = Sql::list(layout.followed().map(|field| field.filled_with(&Sql::name(&field.name))));
    sql!("SELECT {list} FROM {source}", list, source)
}

/// A query that fails, and shows the key, if a key in `present` is NULL or occurs twice.
pub fn check_keys(layout: &HistoryLayout) -> Sql {
    sql!(
        "SELECT CASE WHEN {is_null} THEN freshet.refuse_null_key({shown}) ELSE freshet.refuse_repeated_key({shown}) END
         FROM present GROUP BY {keys} HAVING {is_null} OR count(*) > 1",
        is_null = layout.has_null_key(),
        shown = shown_key(layout.key_fields().map(|field| (field.name.as_str(), &field.alias))),
        keys = layout.keys()
    )
}

/// The rows of `changes`, in the history's types.
pub fn changes(layout: &HistoryLayout) -> Sql {
    let list = Sql::list(layout.followed().map(|field| field.filled_with(&field.alias)));
    sql!("SELECT {list}, version, committed_at, w FROM changes", list)
}

/// The states in `changes`, which holds each transaction's net change.
pub fn logged(layout: &HistoryLayout) -> Sql {
    sql!(
        "SELECT DISTINCT ON ({keys}, version) {values}, version, committed_at, w > 0 AS live,
             bool_or(w < 0) OVER one AS replaces, count(*) FILTER (WHERE w > 0) OVER one > 1 AS is_repeated
         FROM ({changes}) AS changes
         WINDOW one AS (PARTITION BY {keys}, version) ORDER BY {keys}, version, w DESC",
        keys = layout.keys(),
        values = layout.values(),
        changes = changes(layout)
    )
}

/// The states that leave the history equal to `present` from a moment on.
pub fn present(layout: &HistoryLayout, moment: &Sql) -> Sql {
    sql!(
        "SELECT *, 0::bigint AS version, {moment} AS committed_at, true AS replaces, false AS is_repeated FROM (
             SELECT {values}, true AS live FROM present
             UNION ALL
             SELECT {values}, false FROM {stored}
             WHERE {is_current} AND NOT EXISTS (SELECT FROM present AS wanted WHERE {same})) AS states",
        moment,
        values = layout.values(),
        stored = layout.stored(),
        is_current = layout.alias_of(Content::IsCurrent),
        same = layout.same_key()
    )
}
