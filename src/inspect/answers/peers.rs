//! Finds the rows of a window that may come in any order among themselves.

use super::leeway::{Answers, Leeway, any, hint, is_open};
use crate::delta::clauses::as_input;
use crate::plan::{Col, Over, SortKey};
use crate::sql::{Sql, sql};

pub struct Peers {
    /// An item of `FROM` with the input's columns, and these:
    ///
    /// - `place`: the row's number in one valid order.
    /// - `first_place`, `last_place` and `peers`: the places that the row may have, and how many they are.
    /// - `tie`: the same for the rows that share those places.
    /// - `is_unsettled`: whether the partition may have other rows.
    pub rows: Sql,
    /// Whether a sort key is open, so that the rows of a tie may or may not be equal in it.
    pub is_blurred: bool,
    pub may_be_unsettled: bool,
}

/// The clause of a window that has all the rows of a partition.
pub fn whole_partition(partition: &[Col]) -> Sql {
    Over { partition: partition.to_vec(), order: Vec::new() }.to_sql(None)
}

pub fn peers(over: &Over, input: &Answers) -> Peers {
    let known = over.order.iter().take_while(|key| !input.may_be_unequal(key.column)).count();
    let settled = Over { partition: over.partition.clone(), order: over.order[..known].to_vec() };
    let mut from = input.item();
    let mut cluster = None;
    if let Some(key) = over.order.get(known)
        && input.leeways[&key.column] == Leeway::Near
    {
        from = with_clusters(&from, &settled, key);
        cluster = Some(sql!("cluster"));
    }

    let mut is_unsettled = Vec::new();
    if input.has_optional_rows {
        is_unsettled.push(sql!("bool_or(NOT sure) OVER ({partition})", partition = whole_partition(&over.partition)));
    }
    is_unsettled
        .extend(any(input.unequal_among(&over.partition)).map(|strays| sql!("bool_or({strays}) OVER ()", strays)));
    let may_be_unsettled = !is_unsettled.is_empty();
    let all_keys = over.partition.iter().map(|&column| SortKey::ascending(column)).chain(settled.order.clone());
    let rows = sql!(
        "SELECT *, row_number() OVER ({own}) AS place, rank() OVER ties AS first_place,
             count(*) OVER ties AS last_place,
             count(*) OVER ties - rank() OVER ties + 1 AS peers, dense_rank() OVER ({all}) AS tie,
             {is_unsettled} AS is_unsettled
         FROM {from} WINDOW ties AS ({ties})",
        own = over.to_sql(None),
        all = Over { partition: Vec::new(), order: all_keys.collect() }.to_sql(cluster.clone()),
        is_unsettled = any(is_unsettled).unwrap_or(sql!("false")),
        ties = settled.to_sql(cluster),
        from
    );
    Peers { rows: as_input(&rows), is_blurred: known < over.order.len(), may_be_unsettled }
}

/// Numbers the runs of rounded values that are too close together to have a certain order.
fn with_clusters(from: &Sql, settled: &Over, key: &SortKey) -> Sql {
    let column = key.column;
    let width = sql!(
        "CASE WHEN {open} THEN coalesce({hint}[2] - {hint}[1], 'Infinity') ELSE 0 END",
        open = is_open(column),
        hint = hint(column)
    );
    let sorted = settled.to_sql(Some(key.to_sql()));
    let with_gaps = sql!(
        "SELECT *, {column} IS DISTINCT FROM lag({column}) OVER sorted
             AND (abs({column} - lag({column}) OVER sorted) <= 2 * max({width}) OVER ({partition}))
                 IS NOT TRUE AS is_apart
         FROM {from} WINDOW sorted AS ({sorted})",
        partition = whole_partition(&settled.partition),
        column,
        width,
        from,
        sorted
    );
    let clusters = sql!("count(*) FILTER (WHERE is_apart) OVER ({sorted}) AS cluster", sorted);
    as_input(&sql!("SELECT *, {clusters} FROM {with_gaps}", clusters, with_gaps = as_input(&with_gaps)))
}
