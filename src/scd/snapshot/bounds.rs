//! The SQL for the bounds of a snapshot's versions.

use crate::catalog::builder_options::Versions;
use crate::sql::{Sql, sql};

/// dbt's clock, which stands in for a missing `updated_at` and dates deletes.
pub fn clock() -> Sql {
    sql!("CAST(pg_catalog.now() AS timestamp)")
}

/// The condition that a row of the snapshot is open. As in dbt, NULL is an open end whatever `valid_to_current` is.
pub fn is_open(versions: &Versions) -> Sql {
    let valid_to = Sql::name(&versions.valid_to);
    match &versions.valid_to_current {
        Some(end) => sql!("({valid_to} IS NULL OR {valid_to} = {end})", valid_to, end),
        None => sql!("({valid_to} IS NULL)", valid_to),
    }
}

/// The `valid_to` of an open version with this start: `valid_to_current` if that is later, and else NULL.
pub fn open_end_after(versions: &Versions, start: &Sql) -> Sql {
    match &versions.valid_to_current {
        Some(end) => sql!("(CASE WHEN {start} < {end} THEN {end} END)", start, end),
        None => sql!("NULL"),
    }
}

/// An expression of the type that dbt gives `dbt_valid_to`. The planner takes a NULL out of dbt's `coalesce`, so
/// without an open end the precision of `updated_at` stays.
pub fn open_end_like(updated_at: &Sql, end: Option<&Sql>) -> Sql {
    let null = sql!("nullif({updated_at}, {updated_at})", updated_at);
    match end {
        Some(end) => sql!("coalesce({null}, {end})", null, end),
        None => null,
    }
}
