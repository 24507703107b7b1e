//! Finds the entities whose usual surrogate key is another's. They are listed in `latecomers`, and get spare keys.

use super::queries::{Part, Queries};
use crate::scd::surrogate;
use crate::sql::{Sql, sql};

impl Queries {
    pub fn key_parts(&self, rows: Sql) -> Vec<Sql> {
        self.key_fields().map(|field| sql!("{rows}.{alias}", rows, alias = field.alias)).collect()
    }

    /// A condition on a row of `wanted`. `None` if no two keys of these types have one surrogate key.
    pub fn may_be_shared(&self) -> Option<Sql> {
        let types = self.key_fields().map(|field| &field.of);
        surrogate::may_be_shared(&self.key_parts(sql!("wanted")).into_iter().zip(types).collect::<Vec<_>>())
    }

    /// Each key in `states` that could share its surrogate key, with when it came and the durable key that it has.
    pub fn contenders(&self, may_be_shared: &Sql) -> Sql {
        sql!(
            "SELECT wanted.*, stored.{durable_sk} AS durable_sk
             FROM (SELECT {keys}, min(version) AS version FROM states AS wanted WHERE {may_be_shared} GROUP BY {keys}) AS wanted
             LEFT JOIN latest AS stored ON {same}",
            durable_sk = self.alias_of(Part::DurableKey),
            keys = self.keys(),
            may_be_shared,
            same = self.same_key()
        )
    }

    /// As [`Self::contenders`], for the rows in `present` of a history that is empty.
    pub fn first_contenders(&self, may_be_shared: &Sql) -> Sql {
        sql!(
            "SELECT {keys}, 0 AS version, NULL::text AS durable_sk FROM present AS wanted WHERE {may_be_shared}",
            keys = self.keys(),
            may_be_shared
        )
    }

    /// Those of `contenders` that have a spare key, or whose usual key is stored for another or taken just now.
    pub fn latecomers(&self) -> Sql {
        let key = self.key_parts(sql!("wanted"));
        sql!(
            "SELECT {keys} FROM (
                 SELECT *, {usual} AS usual, row_number() OVER (
                     PARTITION BY {usual} ORDER BY (durable_sk = {usual}) IS TRUE DESC, version, {keys}) AS place
                 FROM contenders AS wanted) AS wanted
             WHERE place > 1 OR CASE WHEN durable_sk IS NOT NULL THEN durable_sk = {spare}
                 ELSE (SELECT true FROM {stored} WHERE stored.{durable_sk} = wanted.usual LIMIT 1) END",
            keys = self.keys(),
            usual = surrogate::usual(&key),
            spare = surrogate::spare(&key),
            stored = self.stored(),
            durable_sk = self.alias_of(Part::DurableKey)
        )
    }

    /// A condition on a row of `runs`.
    pub fn is_latecomer(&self) -> Option<Sql> {
        self.may_be_shared()?;
        Some(sql!("({key}) IN (TABLE latecomers)", key = Sql::list(self.key_parts(sql!("runs")))))
    }
}
