//! The index that finds the periods which hold a value, or which meet another period.
//!
//! A B-tree on `(currency, since)` would read every earlier period of the currency, because any of them may still
//! last. A GiST index on the range from `since` to `until` reads only those that do. PostgreSQL's own GiST takes no
//! plain values, so the index has the hash of the keys as a range too.
//!
//! The ranges include both ends, and are never empty. They find a few rows too many, and the join's own conditions
//! drop those.

use crate::plan::{Col, Expr, Plan};
use crate::sql::{Family, Sql, sql};

/// `freshet.key_hash()` takes at most this many values.
const MOST_KEYS: usize = 100;

/// Two columns of a searched node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub start: Col,
    pub end: Col,
    family: Family,
}

/// The columns of a changed row that a period must end after, and start before. They may be one column.
pub struct PeriodProbe {
    pub start: Col,
    pub end: Col,
}

impl Period {
    /// Gives `None` unless PostgreSQL has a range type for the columns.
    pub(super) fn new(plan: &Plan, start: Col, end: Col) -> Option<Self> {
        let family = plan.type_of(start).family;
        let has_range = !matches!(family, Family::Text | Family::Other);
        (has_range && plan.type_of(end).family == family).then_some(Self { start, end, family })
    }

    pub(super) fn moved(self, number: impl Fn(Col) -> Col) -> Self {
        Self { start: number(self.start), end: number(self.end), ..self }
    }

    /// The expressions of the index, for a search that is given these keys. `name` spells a column.
    pub fn index_expressions(&self, keys: &[Col], name: impl Fn(Col) -> Sql) -> Vec<Sql> {
        let keys: Vec<Sql> = keys.iter().map(|&key| name(key)).collect();
        self.ranges(&keys, &name(self.start), &name(self.end))
    }

    /// The conditions that the index serves, for the values of the keys and two values that the period must meet.
    pub fn index_conditions(&self, keys: &[Col], given: &[Sql], start: &Sql, end: &Sql) -> Vec<Sql> {
        let indexed = self.index_expressions(keys, Col::to_sql);
        let pairs = indexed.into_iter().zip(self.ranges(given, start, end));
        // A range takes a NULL for an open end, and would meet every period.
        let meets = |(indexed, wanted): (Sql, Sql)| {
            sql!("({indexed} && CASE WHEN {start} IS NOT NULL THEN {wanted} END)", indexed, start, wanted)
        };
        pairs.map(meets).collect()
    }

    /// As [`Self::index_conditions`], for the columns of a changed row. The results only go into SQL.
    pub(super) fn conditions(&self, keys: &[Col], given: &[Col], probe: &PeriodProbe) -> Vec<Expr> {
        let given: Vec<Sql> = given.iter().map(|column| column.to_sql()).collect();
        let conditions = self.index_conditions(keys, &given, &probe.start.to_sql(), &probe.end.to_sql());
        conditions.into_iter().map(Expr::constant).collect()
    }

    fn ranges(&self, keys: &[Sql], start: &Sql, end: &Sql) -> Vec<Sql> {
        let mut ranges = Vec::new();
        if !keys.is_empty() {
            let hash = sql!("freshet.key_hash({keys})", keys = Sql::list(keys.iter().take(MOST_KEYS)));
            ranges.push(sql!("pg_catalog.int8range({hash}, {hash}, '[]')", hash));
        }
        let (range, point) = match self.family {
            // A range of dates adds a day to its end, which the last date would not survive.
            Family::Date => (sql!("daterange"), sql!("least(CAST($1 AS date), '5874897-01-01')")),
            Family::Timestamp => (sql!("tsrange"), as_time(sql!("timestamp"))),
            Family::TimestampTz => (sql!("tstzrange"), as_time(sql!("timestamptz"))),
            Family::Float => (sql!("numrange"), sql!("CAST(CAST($1 AS float8) AS numeric)")),
            _ => (sql!("numrange"), sql!("CAST($1 AS numeric)")),
        };
        let [start, end] = [start, end].map(|value| point.fill(|_| value.clone()));
        ranges.push(sql!("pg_catalog.{range}({start}, greatest({start}, {end}), '[]')", range, start, end));
        ranges
    }
}

/// A cast of `$1` to this type of timestamp. A date may be later than any timestamp, and the cast would refuse that.
fn as_time(of: Sql) -> Sql {
    sql!("CASE WHEN $1 > {of} '294276-01-01 00:00+00' THEN 'infinity' ELSE CAST($1 AS {of}) END", of)
}
