//! Whether a table's query means something else than at its last refresh, as after a view or a function was replaced.
//!
//! Only compiling the query tells that, which takes about a millisecond. So a query is compiled only if it names
//! something that can be replaced. DDL on a table leaves its marks in the catalog or in the log instead.

use super::graph::Table;
use crate::catalog::citus;
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction;
use crate::refresh::compile;

/// While a source is locked, that cannot be told, and the answer is no.
pub fn is_redefined(table: &Table) -> Result<bool> {
    let Table { definition, sources, .. } = table;
    let Some(stored) = &definition.compiled_info.fingerprint else { return Ok(true) };
    let has_hidden_query = |source: &Relation| source.kind() == RelationKind::View || source.has_policies_enabled();
    // Citus ends a capture without a word in the log.
    let is_out_of_reach =
        |&source: &Relation| citus::is_distributed(source) == Ok(true) || source.columnar_part().is_some();
    let has_doubtful_source = sources.iter().any(|source| has_hidden_query(source) || is_out_of_reach(source));
    if !has_doubtful_source && !definition.texts().any(|text| names_users_object(text.as_str())) {
        return Ok(false);
    }
    // A query can need more locks than those on its sources, such as on their partitions.
    let compile_without_waiting = || identity::with_settings(&["lock_timeout=1ms"], || compile(definition));
    match Relation::unless_locked(sources, || transaction::dry_run(compile_without_waiting)) {
        None => Ok(false),
        Some(Ok(compiled)) => Ok(compiled.info.fingerprint.as_ref() != Some(stored)),
        Some(Err(error)) if error.is_about_locks() => Ok(false),
        Some(Err(error)) if error.is_about_circumstances() => Err(error.without_context()),
        Some(Err(_)) => Ok(true),
    }
}

/// Whether a stored query may name a function, a type or an operator that is not PostgreSQL's own. Such a name has its
/// schema there, as in `public.half(n)`, `::public.mood` and `OPERATOR(public.+)`. A quoted name always counts, and so
/// does a cast such as `::regconfig`.
fn names_users_object(sql: &str) -> bool {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let is_function = |before: &str| before.ends_with('"') || before.trim_end_matches(is_in_name).ends_with('.');
    let is_type =
        |after: &str| after.starts_with("reg") || after.trim_start_matches(is_in_name).starts_with(['.', '"']);
    sql.match_indices('(').any(|(position, _)| is_function(&sql[..position]))
        || sql.split("::").skip(1).any(is_type)
        || sql.contains("OPERATOR(")
}

#[cfg(test)]
mod tests {
    use super::names_users_object;

    #[test]
    fn only_a_name_with_a_schema_can_be_a_users_object() {
        assert!(!names_users_object("SELECT sum((t.n)::numeric(9,2)) FROM (public.t JOIN public.u USING (id))"));
        for expression in ["public.half(n)", "lib.\"a b\"(n)", "n::public.mood", "n::\"A b\".c", "1 OPERATOR(lib.+) 2"]
        {
            assert!(names_users_object(expression), "{expression}");
        }
    }
}
