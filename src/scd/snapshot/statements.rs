//! The SQL of a run. `steps` has a row for each key that needs a write or is at fault: the source's row
//! as `new0`, `new1` and so on, and the moment at which its next version `starts`.
//! It leaves out the latest version's `old0`, `old1` and so on, since a query has at most 1,664 columns.

use super::rules::{HardDeletes, Rules, Strategy, clock};
use super::source::key_alias;
use super::table;
use crate::error::{KeyFault, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::query::OutputColumn;
use crate::scd::columns::broken;
use crate::scd::scale::Scale;
use crate::sql::{QualifiedName, Sql, Type, sql};

pub struct Statements<'a> {
    table: QualifiedName,
    store: QualifiedName,
    rules: &'a Rules,
    /// Each column of the source, with the type that the snapshot has for it.
    columns: Vec<(OutputColumn, Type)>,
    stored_key: Vec<Sql>,
    /// The types of `valid_from` and of `valid_to`.
    moment: Type,
    end: Type,
    /// Whether only `changed_keys` are looked at.
    is_partial: bool,
}

/// dbt's `snapshot_hash_arguments`.
fn hash(parts: impl IntoIterator<Item = Sql>) -> Sql {
    let parts = parts.into_iter().map(|part| sql!("coalesce(CAST({part} AS varchar), '')", part));
    sql!("pg_catalog.md5({text})", text = Sql::join(parts, " || '|' || "))
}

fn aliased(key: &[Sql]) -> Sql {
    Sql::list(key.iter().enumerate().map(|(n, part)| sql!("{part} AS {alias}", part, alias = key_alias(n))))
}

impl<'a> Statements<'a> {
    pub fn new(
        table: Relation,
        store: QualifiedName,
        rules: &'a Rules,
        source: Vec<OutputColumn>,
        stored_key: Vec<Sql>,
        is_partial: bool,
    ) -> Result<Self> {
        let type_of = |name: &str| {
            table::type_of(table, name).ok_or_else(|| broken(table, format!("it has lost its column {name}")))
        };
        let columns = source.into_iter().map(|it| type_of(&it.name).map(|of| (it, of))).collect::<Result<_>>()?;
        let moment = type_of(&rules.versions.valid_from)?;
        let end = type_of(&rules.versions.valid_to)?;
        Ok(Self { table: table.name()?, store, rules, columns, stored_key, moment, end, is_partial })
    }

    pub fn scale(&self) -> Scale {
        Scale::of(&self.moment)
    }

    fn key_parts(&self) -> impl Iterator<Item = Sql> {
        (0..self.stored_key.len()).map(key_alias)
    }

    fn key(&self) -> Sql {
        Sql::list(self.key_parts())
    }

    fn names(&self) -> impl Iterator<Item = Sql> {
        self.columns.iter().map(|(column, _)| Sql::name(&column.name))
    }

    fn numbered(&self, side: Sql) -> impl Iterator<Item = Sql> {
        (0..self.columns.len()).map(move |n| sql!("{side}{n}", side, n))
    }

    fn columns_as(&self, side: Sql) -> Sql {
        Sql::list(self.names().zip(self.numbered(side)).map(|(name, alias)| sql!("{name} AS {alias}", name, alias)))
    }

    /// The parts of a key of the source, in the types that the snapshot has for them.
    fn as_kept(&self, key: impl Iterator<Item = Sql>) -> Vec<Sql> {
        let differing =
            |part: &Sql| self.columns.iter().find(|(it, kept)| Sql::name(&it.name) == *part && it.of != *kept);
        let cast = |(value, part): (Sql, &Sql)| differing(part).map_or(value.clone(), |(_, kept)| kept.cast(&value));
        key.zip(&self.stored_key).map(cast).collect()
    }

    /// `changed` is a query for the changed keys, in the types of `key`.
    fn is_looked_at(&self, key: &[Sql], changed: Sql) -> Sql {
        if self.is_partial { sql!("({key}) IN ({changed})", key = Sql::list(key), changed) } else { sql!("true") }
    }

    pub fn keys_of(&self, rows: &Sql) -> Sql {
        sql!("SELECT DISTINCT {key} FROM ({rows}) AS source", key = aliased(&self.stored_key), rows)
    }

    /// The position of a part of the key that is NULL in some row.
    pub fn null_key(&self) -> Sql {
        let (rows, key) = match self.is_partial {
            true => (sql!("changed_keys"), self.key_parts().collect()),
            false => (sql!("{store}", store = self.store), self.stored_key.clone()),
        };
        let cases = key.iter().enumerate().map(|(n, part)| sql!("WHEN num_nulls({part}) > 0 THEN '{n}'", part, n));
        let (cases, key) = (Sql::join(cases, " "), Sql::list(&key));
        sql!("SELECT CASE {cases} END FROM {rows} WHERE num_nulls({key}) > 0 LIMIT 1", cases, rows, key)
    }

    pub fn steps(&self, has_new_columns: bool) -> Sql {
        let records_deletes = self.rules.hard_deletes != HardDeletes::Ignore;
        sql!(
            "SELECT {key}, {values}, updated_at, copies, open_versions, is_open, {starts} AS starts{deleted_at}
             FROM ({incoming}) AS incoming {join} JOIN ({latest}) AS latest USING ({key})
             WHERE copies > 1 OR open_versions > 1 OR CASE WHEN copies IS NULL THEN is_open AND NOT is_deleted
                 ELSE updated_at IS NULL OR is_open IS NOT TRUE OR is_deleted OR {differs} END",
            values = Sql::list(self.numbered(sql!("new"))),
            starts = self.starts(),
            deleted_at = self.delete_clock().map(|clock| sql!(", {clock} AS deleted_at", clock)).unwrap_or_default(),
            incoming = self.incoming(),
            join = if records_deletes { sql!("FULL") } else { sql!("LEFT") },
            latest = self.latest(),
            key = self.key(),
            differs = self.differs(has_new_columns)
        )
    }

    fn incoming(&self) -> Sql {
        sql!(
            "SELECT {key}, {columns}, {updated_at} AS updated_at, count(*) OVER (PARTITION BY {parts}) AS copies
             FROM {store} AS source WHERE {is_looked_at}",
            key = aliased(&self.as_kept(self.stored_key.iter().cloned())),
            columns = self.columns_as(sql!("new")),
            updated_at = self.rules.updated_at,
            parts = Sql::list(&self.stored_key),
            store = self.store,
            is_looked_at = self.is_looked_at(&self.stored_key, sql!("TABLE changed_keys"))
        )
    }

    /// Each key's open version, or else its last. In a table that dbt wrote, they may be out of order.
    fn latest(&self) -> Sql {
        let (rules, versions) = (self.rules, &self.rules.versions);
        let is_deleted = versions.is_deleted.as_ref().map(|it| sql!("({it} = 'True') IS TRUE", it = Sql::name(it)));
        let changed = sql!("SELECT {key} FROM changed_keys", key = Sql::list(self.as_kept(self.key_parts())));
        sql!(
            "SELECT DISTINCT ON ({key}) *, count(*) FILTER (WHERE is_open) OVER same_key AS open_versions,
                 max(valid_from) OVER same_key AS last_start, max(old_updated_at) OVER same_key AS last_updated_at,
                 max(valid_to) FILTER (WHERE NOT is_open) OVER same_key AS last_end
             FROM (SELECT {parts}, {columns}, {id} AS old_id, {updated} AS old_updated_at, {valid_from} AS valid_from,
                       {valid_to} AS valid_to, {is_open} AS is_open, {is_deleted} AS is_deleted
                   FROM {table} AS source WHERE {is_looked_at}) AS versions
             WINDOW same_key AS (PARTITION BY {key}) ORDER BY {key}, is_open DESC",
            key = self.key(),
            parts = aliased(&versions.key),
            columns = self.columns_as(sql!("old")),
            id = Sql::name(&rules.id_column),
            updated = Sql::name(&rules.updated_column),
            valid_from = Sql::name(&versions.valid_from),
            valid_to = Sql::name(&versions.valid_to),
            is_open = rules.is_open(),
            is_deleted = is_deleted.unwrap_or(sql!("false")),
            table = self.table,
            is_looked_at = self.is_looked_at(&versions.key, changed)
        )
    }

    /// The first of these that leaves the key's intervals sound: `updated_at`, the clock, the end of the last
    /// version, and the value after that version's bounds. A start before `valid_to_current` is preferred.
    fn starts(&self) -> Sql {
        // A version that was moved from its `updated_at` has kept its id, which no other may get.
        let updated_at = sql!("CASE WHEN (updated_at = last_updated_at) IS NOT TRUE THEN updated_at END");
        let natural: Vec<Sql> = [updated_at].iter().chain(&self.clocks()).map(|at| self.moment.cast(at)).collect();
        let last_end = self.moment.cast(&sql!("last_end"));
        let after = |moment: &Sql| self.moment.cast(&self.scale().after(moment));
        let next = after(&sql!("greatest(last_start, {last_end})", last_end));
        let mut choices: Vec<(Sql, Sql)> = natural.iter().map(|at| (self.is_in_time(at), at.clone())).collect();
        let mut late = vec![last_end, next.clone()];
        if self.rules.versions.valid_to_current.is_some() {
            late = [natural, late, vec![after(&next)]].concat();
        }
        choices.extend(late.into_iter().map(|at| (self.may_follow(&at), at)));
        let cases = choices.iter().map(|(condition, at)| sql!("WHEN {condition} THEN {at}", condition, at));
        let starts = sql!("CASE {cases} END", cases = Sql::join(cases, " "));
        // Plans on `steps` are kept, so its types must outlast a column's loss of its limit.
        if self.scale() == Scale::Text { sql!("CAST({starts} AS text)", starts) } else { starts }
    }

    /// Where no version follows, a delete is dated as finely as `valid_to` allows, as in dbt.
    fn delete_clock(&self) -> Option<Sql> {
        if self.rules.hard_deletes != HardDeletes::Invalidate || !Scale::of(&self.end).is_time() {
            return None;
        }
        let clock = self.end.cast(&clock());
        Some(sql!(
            "CASE WHEN copies IS NULL AND {is_in_time} THEN {clock} END",
            is_in_time = self.is_in_time(&clock),
            clock
        ))
    }

    /// dbt's clock is the start of the transaction. The present moment serves where a run has used that, or a later
    /// time. A text has a clock only if it looks like a date, and a number has none.
    fn clocks(&self) -> Vec<Sql> {
        let clocks = [clock(), sql!("CAST({now} AS timestamp)", now = Timestamp::now().to_sql())];
        let as_text = |clock: &Sql| {
            sql!(
                "CASE WHEN last_start::text COLLATE \"C\" ~ '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}' THEN to_char({clock},
                     'YYYY-MM-DD\"' || CASE substr(last_start, 11, 1) WHEN 'T' THEN 'T' ELSE ' ' END || '\"HH24:MI:SS.US') END",
                clock
            )
        };
        match self.scale() {
            Scale::Time(_) => clocks.into(),
            Scale::Text => clocks.iter().map(as_text).collect(),
            Scale::Number | Scale::Other => Vec::new(),
        }
    }

    /// Whether a version that starts then leaves no interval empty, negative or overlapping. The version that it
    /// closes must not end at `valid_to_current`, which would leave that one open.
    fn may_follow(&self, moment: &Sql) -> Sql {
        let end = self.rules.versions.valid_to_current.as_ref();
        sql!(
            "{moment} IS NOT NULL AND ({moment} <= last_start OR {moment} < last_end OR {stays_open}) IS NOT TRUE",
            moment,
            stays_open = end.map_or(sql!("false"), |end| sql!("(is_open AND {moment} = {end})", moment, end))
        )
    }

    /// As [`Self::may_follow`], and before `valid_to_current`.
    fn is_in_time(&self, moment: &Sql) -> Sql {
        let end = self.rules.versions.valid_to_current.as_ref();
        Sql::all([self.may_follow(moment)].into_iter().chain(end.map(|end| sql!("{moment} < {end}", moment, end))))
    }

    /// Moves a start at `infinity`, and the end of the version before it, to the clock or after the key's other
    /// bounds. It does so only for the keys that need a later version.
    pub fn redate_infinite(&self) -> Sql {
        let versions = &self.rules.versions;
        let latest = self.moment.cast(&sql!("max(freshet$bound) FILTER (WHERE freshet$bound < 'infinity')"));
        sql!(
            "UPDATE {table} AS source
             SET {valid_from} = CASE WHEN {valid_from} = 'infinity' THEN freshet$at ELSE {valid_from} END,
                 {valid_to} = CASE WHEN {valid_to} = 'infinity' AND NOT {is_open} THEN freshet$at ELSE {valid_to} END
             FROM (SELECT {key}, greatest({clock}, {next}) AS freshet$at
                   FROM (SELECT {aliased}, unnest(ARRAY[{valid_from}, CASE WHEN NOT {is_open} THEN {valid_to} END]) AS freshet$bound
                         FROM {table} AS source WHERE ({parts}) IN (SELECT {key} FROM steps WHERE starts IS NULL)) AS bounds
                   GROUP BY {key}) AS stuck
             WHERE ({parts}) = ({key}) AND ({valid_from} = 'infinity' OR {valid_to} = 'infinity' AND NOT {is_open})",
            table = self.table,
            valid_from = Sql::name(&versions.valid_from),
            valid_to = Sql::name(&versions.valid_to),
            is_open = self.rules.is_open(),
            key = self.key(),
            clock = self.moment.cast(&clock()),
            next = self.scale().after(&latest),
            aliased = aliased(&versions.key),
            parts = Sql::list(&versions.key)
        )
    }

    fn differs(&self, has_new_columns: bool) -> Sql {
        let checked = &self.rules.check_cols;
        let differs = |(n, (column, stored)): (usize, &(OutputColumn, Type))| {
            let new = if column.of == *stored { sql!("new{n}", n) } else { stored.cast(&sql!("new{n}", n)) };
            match stored.equals {
                Some(_) => sql!("{new} IS DISTINCT FROM old{n}", new, n),
                None => sql!("{new}::text IS DISTINCT FROM old{n}::text", new, n),
            }
        };
        let columns = self.columns.iter().enumerate();
        match self.rules.strategy {
            Strategy::Timestamp => sql!("updated_at > coalesce(old_updated_at, valid_from)"),
            Strategy::Check if has_new_columns && checked.is_empty() => sql!("true"),
            Strategy::Check => {
                let columns = columns.filter(|(_, (it, _))| checked.is_empty() || checked.contains(&it.name));
                Sql::join(columns.map(differs), " OR ")
            }
        }
    }

    /// A key that has the fault, as text.
    pub fn key_with(&self, fault: KeyFault) -> Sql {
        let condition = match fault {
            KeyFault::Repeated => sql!("copies > 1"),
            KeyFault::Undated => sql!("copies = 1 AND updated_at IS NULL"),
            KeyFault::SeveralOpen => sql!("open_versions > 1"),
            KeyFault::TooEarly => sql!("starts IS NULL"),
        };
        sql!("SELECT concat_ws(', ', {key}) FROM steps WHERE {condition} LIMIT 1", key = self.key(), condition)
    }

    /// Finds the versions by key, so that it follows a row which the owner is correcting just now.
    pub fn close(&self) -> Sql {
        sql!(
            "UPDATE {table} AS source SET {valid_to} = closing.freshet$end
             FROM (SELECT {key}, {ends} AS freshet$end FROM steps WHERE is_open) AS closing
             WHERE ({parts}) = ({key}) AND {is_open}",
            ends = if self.delete_clock().is_some() { sql!("coalesce(deleted_at, starts)") } else { sql!("starts") },
            table = self.table,
            valid_to = Sql::name(&self.rules.versions.valid_to),
            key = self.key(),
            parts = Sql::list(&self.rules.versions.key),
            is_open = self.rules.is_open()
        )
    }

    /// A version that starts at the clock instead of its `updated_at` has both in its id.
    pub fn add_versions(&self) -> Sql {
        let dated = || self.key_parts().chain([sql!("updated_at")]);
        let id = sql!(
            "CASE WHEN starts = {updated_at} THEN {usual} ELSE {moved} END",
            updated_at = self.moment.cast(&sql!("updated_at")),
            usual = hash(dated()),
            moved = hash(dated().chain([sql!("starts")]))
        );
        self.insert(sql!("new"), [id, sql!("updated_at")], sql!("'False'"), sql!("steps WHERE copies IS NOT NULL"))
    }

    /// The open versions of the keys that the source has lost.
    pub fn deleted_versions(&self) -> Sql {
        sql!(
            "SELECT {columns}, {id} AS old_id, gone.freshet$end AS starts
             FROM {table} AS source, (SELECT {key}, starts AS freshet$end FROM steps WHERE copies IS NULL) AS gone
             WHERE ({parts}) = ({key}) AND {is_open}",
            columns = self.columns_as(sql!("old")),
            id = Sql::name(&self.rules.id_column),
            table = self.table,
            key = self.key(),
            parts = Sql::list(&self.rules.versions.key),
            is_open = self.rules.is_open()
        )
    }

    pub fn add_deletes(&self) -> Sql {
        let updated_at = if self.scale().is_time() { clock() } else { sql!("starts") };
        self.insert(
            sql!("old"),
            [hash([sql!("old_id"), clock()]), updated_at],
            sql!("'True'"),
            sql!("deleted_versions"),
        )
    }

    fn insert(&self, side: Sql, id_and_updated_at: [Sql; 2], is_deleted: Sql, rows: Sql) -> Sql {
        let own = self.rules.own_columns();
        let bounds = [sql!("starts"), self.rules.open_end_after(&sql!("starts"))];
        let values = id_and_updated_at.into_iter().chain(bounds).chain([is_deleted]);
        sql!(
            "INSERT INTO {table} ({names}) SELECT {values} FROM {rows}",
            table = self.table,
            names = Sql::list(self.names().chain(own.iter().map(|name| Sql::name(name)))),
            values = Sql::list(self.numbered(side).chain(values.take(own.len()))),
            rows
        )
    }

    /// After the writes: a key of `steps` that does not have just the open version that it should.
    pub fn misfits(&self) -> Sql {
        let is_added = match self.rules.hard_deletes {
            HardDeletes::NewRecord => sql!("true"),
            HardDeletes::Ignore | HardDeletes::Invalidate => sql!("copies IS NOT NULL"),
        };
        sql!(
            "SELECT FROM (SELECT {key}, starts, {is_added} AS is_added FROM steps) AS steps
             LEFT JOIN ({latest}) AS latest USING ({key})
             WHERE CASE WHEN is_added THEN open_versions = 1 AND valid_from = starts ELSE open_versions = 0 END IS NOT TRUE
             LIMIT 1",
            key = self.key(),
            is_added,
            latest = self.latest()
        )
    }
}
