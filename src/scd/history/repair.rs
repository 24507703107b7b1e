//! The queries for states that a transaction's net change does not tell by itself.

use super::queries::{Part, Queries};
use crate::capture::Fill;
use crate::pg::backend::time::Timestamp;
use crate::scd::type2::fingerprint;
use crate::sql::{Sql, sql};

impl Queries {
    /// `states`, with those of each key that `timeline` finds in two rows worked out from all its rows. Such a key
    /// has a state after each commit that leaves it in one row or in none.
    ///
    /// After a gap, a key that gains a row may have lost its stored one unseen. That one is then not counted.
    pub fn repaired_states(&self, has_gap: bool) -> Sql {
        let is_stale = sql!("(SELECT sum(w) > 0 FROM moves AS wanted WHERE {same})", same = self.same_key());
        sql!(
            "WITH faulty AS (
                 SELECT DISTINCT {keys} FROM timeline WHERE NOT sound AND NOT {is_null}
             ), moves AS (
                 SELECT stored.* FROM ({changes}) AS stored JOIN faulty AS wanted ON {same}
             ), spans AS (
                 SELECT *, sum(w) OVER (PARTITION BY {keys} ORDER BY version) AS total,
                     sum(w) OVER alike AS copies, lead(version) OVER alike AS until
                 FROM (
                     TABLE moves
                     UNION ALL
                     SELECT {values}, -1, NULL, 1 FROM latest AS stored
                     WHERE {is_current} AND EXISTS (SELECT FROM faulty AS wanted WHERE {same}) AND {is_stale} IS NOT TRUE
                 ) AS moves WINDOW alike AS (PARTITION BY {keys}, {image} ORDER BY version)
             ), commits AS (
                 SELECT DISTINCT {keys}, version, committed_at, total FROM spans WHERE version >= 0 AND total <= 1
             )
             (SELECT DISTINCT ON ({wanted_keys}, wanted.version) {stored_values}, wanted.version, wanted.committed_at,
                  copies > 0 AND wanted.total = 1 OR w > 0 AND stored.version = wanted.version AS live,
                  true AS replaces, false AS is_repeated
              FROM commits AS wanted JOIN spans AS stored
                  ON {same} AND stored.version <= wanted.version AND (until IS NULL OR wanted.version < until)
              ORDER BY {wanted_keys}, wanted.version, live DESC, stored.version DESC)
             UNION ALL
             SELECT * FROM states AS stored WHERE NOT EXISTS (SELECT FROM faulty AS wanted WHERE {same})",
            keys = self.keys(),
            is_null = self.has_null_key(),
            changes = self.changes(),
            same = self.same_key(),
            values = self.values(),
            is_current = self.alias_of(Part::IsCurrent),
            is_stale = if has_gap { is_stale } else { sql!("false") },
            image = fingerprint(self.followed().map(|field| field.alias.clone())),
            wanted_keys = Sql::list(self.key_parts(sql!("wanted"))),
            stored_values = Sql::list(self.followed().map(|field| sql!("stored.{alias}", alias = field.alias)))
        )
    }

    /// `states`, and that of every other row at each commit that gave a new column its default.
    pub fn with_filled_states(&self, fills: &[Fill]) -> Sql {
        let mut commits: Vec<(i64, Timestamp)> = fills.iter().filter_map(|fill| fill.commit).collect();
        commits.dedup();
        let filled =
            commits.into_iter().map(|(version, committed_at)| self.filled_states(fills, version, committed_at));
        Sql::join([sql!("TABLE states")].into_iter().chain(filled), " UNION ALL ")
    }

    /// At that commit a row was as its next change found it, or else as it is in `present`, less the later defaults.
    fn filled_states(&self, fills: &[Fill], version: i64, committed_at: Timestamp) -> Sql {
        let is_later = |fill: &&Fill| fill.commit.is_none_or(|(other, _)| other > version);
        let values =
            self.followed().map(|field| match fills.iter().filter(is_later).any(|fill| fill.column == field.name) {
                true => field.of.cast(&sql!("NULL")),
                false => field.alias.clone(),
            });
        sql!(
            "SELECT {values_then}, {version}, {committed_at}, true, true, false FROM (
                 SELECT DISTINCT ON ({keys}) * FROM (
                     SELECT * FROM ({changes}) AS changes WHERE version > {version}
                     UNION ALL
                     SELECT {values}, NULL, NULL, -1 FROM present) AS later
                 ORDER BY {keys}, version NULLS LAST, w) AS stored
             WHERE w < 0 AND NOT EXISTS (SELECT FROM states AS wanted WHERE {same} AND wanted.version = {version})",
            values_then = Sql::list(values),
            version,
            committed_at = committed_at.to_sql(),
            keys = self.keys(),
            changes = self.changes(),
            values = self.values(),
            same = self.same_key()
        )
    }

    /// The open versions in `latest` with the values of their `states`, and without those that have no row.
    pub fn overwritten(&self) -> Sql {
        let values = self.fields.iter().map(|field| match field.part {
            Part::Followed { .. } => sql!("wanted.{alias}", alias = field.alias),
            _ => sql!("stored.{alias}", alias = field.alias),
        });
        sql!(
            "SELECT {values} FROM latest AS stored JOIN states AS wanted ON {same} WHERE live AND stored.{is_current}",
            values = Sql::list(values),
            same = self.same_key(),
            is_current = self.alias_of(Part::IsCurrent)
        )
    }
}
