//! The queries that turn the states of keys into versions. A column goes by its place in the history.
//!
//! A *state* is what one transaction left of one key: a row if it is `live`, else nothing. It `replaces`
//! a row if the transaction took one away.

use crate::scd::surrogate::SurrogateKeys;
use crate::scd::type2::{Added, fingerprint, shown_key};
use crate::sql::{Sql, Type, sql};

/// What fills a column of the history.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// The source's column of that name.
    Followed {
        is_tracked: bool,
    },
    /// Its default, and then nothing: the source does not have it.
    Kept,
    VersionKey,
    DurableKey,
    ValidFrom,
    ValidTo,
    IsCurrent,
}

pub struct Field {
    pub name: String,
    pub alias: Sql,
    pub of: Type,
    pub part: Part,
    pub default: Option<Sql>,
}

pub struct Queries {
    pub id: i32,
    pub table: Sql,
    pub fields: Vec<Field>,
    /// Indexes into `fields`.
    pub key: Vec<usize>,
    pub added: Added,
}

impl Queries {
    pub fn followed(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|it| matches!(it.part, Part::Followed { .. }))
    }

    pub fn values(&self) -> Sql {
        Sql::list(self.followed().map(|it| &it.alias))
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &Field> {
        self.key.iter().map(|&index| &self.fields[index])
    }

    pub fn key_parts(&self, rows: Sql) -> Vec<Sql> {
        self.key_fields().map(|field| sql!("{rows}.{alias}", rows, alias = field.alias)).collect()
    }

    pub fn keys(&self) -> Sql {
        Sql::list(self.key_fields().map(|it| &it.alias))
    }

    pub fn alias_of(&self, part: Part) -> Sql {
        Sql::list(self.fields.iter().filter(|it| it.part == part).map(|it| &it.alias))
    }

    pub fn has_null_key(&self) -> Sql {
        sql!("num_nulls({keys}) > 0", keys = self.keys())
    }

    /// That `stored` and `wanted` have the same key.
    pub fn same_key(&self) -> Sql {
        Sql::all(self.key_fields().map(|it| {
            sql!("stored.{it} {equals} wanted.{it}", it = it.alias, equals = it.of.equals.clone().unwrap_or(sql!("=")))
        }))
    }

    pub fn stored(&self) -> Sql {
        sql!("{table} AS stored({all})", table = self.table, all = Sql::list(self.fields.iter().map(|it| &it.alias)))
    }

    fn converted(&self, value: impl Fn(&Field) -> Sql) -> Sql {
        Sql::list(
            self.followed().map(|it| sql!("{value} AS {alias}", value = it.of.cast(&value(it)), alias = it.alias)),
        )
    }

    pub fn any_row(&self) -> Sql {
        sql!("SELECT 1 FROM {table} LIMIT 1", table = self.table)
    }

    /// The rows of the source, in the history's types.
    pub fn source_rows(&self, source: &Sql) -> Sql {
        sql!("SELECT {list} FROM {source}", list = self.converted(|it| Sql::name(&it.name)), source)
    }

    /// Fails, and shows the key, if one of `present` is NULL or occurs twice.
    pub fn check_keys(&self) -> Sql {
        sql!(
            "SELECT CASE WHEN {is_null} THEN freshet.refuse_null_key({shown}) ELSE freshet.refuse_repeated_key({shown}) END
             FROM present GROUP BY {keys} HAVING {is_null} OR count(*) > 1",
            is_null = self.has_null_key(),
            shown = shown_key(self.key_fields().map(|it| (it.name.as_str(), &it.alias))),
            keys = self.keys()
        )
    }

    /// The rows of `changes`, in the history's types.
    pub fn changes(&self) -> Sql {
        sql!("SELECT {list}, version, committed_at, w FROM changes", list = self.converted(|field| field.alias.clone()))
    }

    /// The states in `changes`, which holds each transaction's net change.
    pub fn logged_states(&self) -> Sql {
        sql!(
            "SELECT DISTINCT ON ({keys}, version) {values}, version, committed_at, w > 0 AS live,
                 bool_or(w < 0) OVER one AS replaces, count(*) FILTER (WHERE w > 0) OVER one > 1 AS is_repeated
             FROM ({changes}) AS changes
             WINDOW one AS (PARTITION BY {keys}, version) ORDER BY {keys}, version, w DESC",
            keys = self.keys(),
            values = self.values(),
            changes = self.changes()
        )
    }

    /// The states that leave the history equal to `present` from a moment on.
    pub fn present_states(&self, moment: &Sql) -> Sql {
        sql!(
            "SELECT *, 0::bigint AS version, {moment} AS committed_at, true AS replaces, false AS is_repeated FROM (
                 SELECT {values}, true AS live FROM present
                 UNION ALL
                 SELECT {values}, false FROM {stored}
                 WHERE {is_current} AND NOT EXISTS (SELECT FROM present AS wanted WHERE {same})) AS states",
            moment,
            values = self.values(),
            stored = self.stored(),
            is_current = self.alias_of(Part::IsCurrent),
            same = self.same_key()
        )
    }

    /// The latest stored version of each key in `states`.
    pub fn latest(&self) -> Sql {
        sql!(
            "SELECT latest.* FROM (SELECT DISTINCT {keys} FROM states) AS wanted CROSS JOIN LATERAL (
                 SELECT ctid AS place, * FROM {stored} WHERE {same} ORDER BY {valid_from} DESC LIMIT 1) AS latest",
            keys = self.keys(),
            stored = self.stored(),
            same = self.same_key(),
            valid_from = self.alias_of(Part::ValidFrom)
        )
    }

    /// The versions that [`Self::versions`] takes the place of.
    pub fn open(&self) -> Sql {
        sql!("SELECT * FROM latest WHERE {is_current}", is_current = self.alias_of(Part::IsCurrent))
    }

    /// Each key's `latest` version, then its `states`. A key is not `sound` once it has been NULL or in two rows.
    pub fn timeline(&self) -> Sql {
        sql!(
            "SELECT *, NOT bool_or(is_faulty) OVER (PARTITION BY {keys} ORDER BY version) AS sound FROM (
                 SELECT *, is_repeated OR {is_null}
                     OR (NOT replaces AND lag(live, 1, false) OVER (PARTITION BY {keys} ORDER BY version)) AS is_faulty
                 FROM (
                     SELECT {values}, version, committed_at, live, replaces, is_repeated, NULL::tid AS place FROM states
                     UNION ALL
                     SELECT {values}, -1, CASE WHEN {is_current} THEN {valid_from} ELSE {valid_to} END, {is_current},
                         true, false, place
                     FROM latest) AS steps) AS steps",
            keys = self.keys(),
            is_null = self.has_null_key(),
            values = self.values(),
            is_current = self.alias_of(Part::IsCurrent),
            valid_from = self.alias_of(Part::ValidFrom),
            valid_to = self.alias_of(Part::ValidTo)
        )
    }

    /// A version is a run of states in `timeline` with the same tracked values, and has the values of the last.
    /// Clocks step back, so each run starts at least a microsecond after the one before.
    pub fn versions(&self) -> Sql {
        let tracked = self.fields.iter().filter(|it| it.part == Part::Followed { is_tracked: true });
        let kept = |field: &Field| match field.part {
            // All versions of a key have the durable key of its first.
            Part::DurableKey => sql!("latest.{alias}", alias = field.alias),
            _ => sql!("CASE WHEN run = 1 THEN latest.{alias} END", alias = field.alias),
        };
        sql!(
            "WITH marked AS (
                 SELECT *, CASE WHEN live THEN {mark} ELSE ''::bytea END AS mark FROM timeline WHERE sound
             ), bounded AS (
                 SELECT *, mark IS DISTINCT FROM lag(mark) OVER steps AS starts,
                     mark IS DISTINCT FROM lead(mark) OVER steps AS ends
                 FROM marked WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
             ), numbered AS (
                 SELECT *, count(*) FILTER (WHERE starts) OVER steps AS run, first_value(place) OVER steps AS first_place
                 FROM bounded WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
             ), dated AS (
                 SELECT *, max(committed_at - run * interval '1 microsecond') FILTER (WHERE starts) OVER steps
                     + run * interval '1 microsecond' AS since
                 FROM numbered WINDOW steps AS (PARTITION BY {keys} ORDER BY version)
             ), runs AS (
                 SELECT *, lead(since) OVER (PARTITION BY {keys} ORDER BY version) AS until FROM dated WHERE ends
             )
             SELECT {list} FROM runs LEFT JOIN latest ON latest.place = first_place WHERE live",
            mark = fingerprint(tracked.map(|it| it.alias.clone())),
            keys = self.keys(),
            list = self.row(sql!("run > 1 OR latest.place IS NULL"), kept)
        )
    }

    /// The first version of each row in `present`.
    pub fn first_versions(&self, moment: &Sql) -> Sql {
        sql!(
            "SELECT {list} FROM (SELECT *, {moment} AS since, NULL::timestamptz AS until FROM present) AS runs",
            list = self.row(sql!("true"), |_| sql!("NULL")),
            moment
        )
    }

    /// After the write: one of `versions` that the history does not have with its bounds.
    pub fn misfits(&self) -> Sql {
        sql!(
            "SELECT FROM versions AS wanted WHERE NOT EXISTS (
                 SELECT FROM {stored} WHERE {same} AND stored.{valid_from} = wanted.{valid_from}
                     AND stored.{valid_to} IS NOT DISTINCT FROM wanted.{valid_to} AND stored.{is_current} = wanted.{is_current})
             LIMIT 1",
            stored = self.stored(),
            same = self.same_key(),
            valid_from = self.alias_of(Part::ValidFrom),
            valid_to = self.alias_of(Part::ValidTo),
            is_current = self.alias_of(Part::IsCurrent)
        )
    }

    /// The history's columns for a row of `runs`. `kept` gives what its version holds, unless that `is_new`.
    fn row(&self, is_new: Sql, kept: impl Fn(&Field) -> Sql) -> Sql {
        let entity = self.key_parts(sql!("runs")).into_iter().zip(self.key_fields().map(|field| &field.of));
        let moment = Type::timestamptz();
        let keys = SurrogateKeys::new(self.id, entity.collect(), (sql!("since"), &moment));
        let surrogate = |field, new: Sql| sql!("coalesce({kept}, {new})", kept = kept(field), new);
        Sql::list(self.fields.iter().map(|field| {
            let value = match field.part {
                Part::Followed { .. } => sql!("runs.{alias}", alias = field.alias),
                Part::Kept => field.default.as_ref().map_or(kept(field), |default| {
                    sql!(
                        "CASE WHEN {is_new} THEN {default} ELSE {kept} END",
                        is_new,
                        default = field.of.cast(default),
                        kept = kept(field)
                    )
                }),
                Part::VersionKey => surrogate(field, keys.version_key()),
                Part::DurableKey => surrogate(field, keys.durable_key()),
                Part::ValidFrom => sql!("since"),
                Part::ValidTo => self.added.valid_to(&field.of, &sql!("since"), sql!("until")),
                Part::IsCurrent => sql!("until IS NULL"),
            };
            sql!("{value} AS {alias}", value = field.of.cast(&value), alias = field.alias)
        }))
    }
}
