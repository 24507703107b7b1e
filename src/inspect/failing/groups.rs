//! The operators that look at several rows together. The origin of an aggregate is its whole group.

use super::origins::{Suspects, Target};
use super::traced::{Traced, distinct};
use super::tracer::{Step, Traceable, Tracer};
use crate::delta::clauses::{columns_and, grouping};
use crate::delta::plain;
use crate::plan::{Aggregate, Col, Expr, Over, SortKey, TopK, Window, WindowCall, WindowKind};
use crate::sql::{Sql, sql};
use std::collections::BTreeMap;

/// Rows with a number for each group or partition.
struct Members {
    rows: Traced,
    /// The name under which the rows are kept.
    name: Sql,
    number: Col,
    /// The origin column that stands for these origin columns of all the members.
    origins: BTreeMap<Vec<Col>, Col>,
}

impl Members {
    fn new(tracer: &mut Tracer, mut rows: Traced, keys: &[Col]) -> Traceable<Self> {
        tracer.stop_if_found()?;
        let number = tracer.new_number();
        let by_keys = Over { partition: Vec::new(), order: keys.iter().copied().map(SortKey::ascending).collect() };
        let list =
            rows.list_and([sql!("dense_rank() OVER ({by_keys}) AS {number}", by_keys = by_keys.to_sql(None), number)]);
        let name = tracer.desk.keep(&sql!("SELECT {list} FROM {rows}", list, rows = rows.item()))?;
        rows.query = sql!("TABLE {name}", name);
        rows.columns.insert(number, Vec::new());
        Ok(Self { rows, name, number, origins: BTreeMap::new() })
    }

    /// An origin column of `output` that stands for these origins of all the members.
    fn origin(&mut self, tracer: &mut Tracer, values: Vec<Col>, output: &mut Traced) -> Col {
        *self.origins.entry(values.clone()).or_insert_with(|| {
            let suspects = Suspects { values, identity: self.rows.identity.clone() };
            tracer.origin_in(Target::Members { rows: self.name.clone(), number: self.number, suspects }, output)
        })
    }
}

pub fn group(tracer: &mut Tracer, keys: &[Col], aggregates: &[Aggregate], mut input: Traced) -> Traceable<Traced> {
    let direct = aggregates.iter().flat_map(|aggregate| &aggregate.direct);
    let grouped = tracer.force(&mut input, &distinct(keys.iter().chain(direct).copied()))?;
    let mut members = Members::new(tracer, input, &grouped[..keys.len()])?;
    let input = members.rows.clone();

    let mut results: Vec<(Col, Expr)> = keys.iter().map(|&key| (key, input.value(key))).collect();
    results.extend(aggregates.iter().map(|aggregate| (aggregate.column, input.value(aggregate.call.clone()))));
    let mut output = Traced::default();
    let number = members.number;
    output.columns.insert(number, Vec::new());
    let mut list = vec![sql!("min({number}) AS {number}", number)];
    for (column, value) in &results {
        list.push(sql!("{value} AS {column}", value, column));
        output.columns.insert(*column, Vec::new());
        output.define(*column, column.into());
    }
    let list = Sql::list(list);
    let query = |from: &Sql| sql!("SELECT {list} FROM {from} GROUP BY {keys}", list, from, keys = grouping(&grouped));
    let values = results[keys.len()..].iter().map(|(_, call)| call.clone()).collect();
    output.query = tracer.run(&Step { input: &input, query: &query, values, part: Some(number) })?;

    for (column, value) in &results {
        let origin = members.origin(tracer, input.origins([value]), &mut output);
        output.columns.insert(*column, vec![origin]);
    }
    output.identity = vec![members.origin(tracer, Vec::new(), &mut output)];
    Ok(output)
}

pub fn window(tracer: &mut Tracer, window: &Window, mut input: Traced) -> Traceable<Traced> {
    let mut over = window.over.clone();
    if window.calls.iter().all(|call| call.numbers_rows() || matches!(call.kind, WindowKind::Neighbour(_))) {
        over.order.extend(window.ties.iter().cloned());
    }
    let over = computed(tracer, &over, &mut input)?;
    let mut members = Members::new(tracer, input, &over.partition)?;
    let input = members.rows.clone();

    let mut output = input.clone();
    let mut added = Vec::new();
    let calls: Vec<WindowCall> =
        window.calls.iter().map(|call| WindowCall { call: input.value(call.call.clone()), ..call.clone() }).collect();
    for call in &calls {
        added.push(sql!("{value} AS {column}", value = plain::window_call(call), column = call.column));
        let mut origins = input.origins([&call.call]);
        if let WindowKind::Neighbour(rows) = call.kind {
            for origin in origins.clone() {
                let neighbours = tracer.new_number();
                added.push(sql!("lead({origin}, {rows}) OVER ordered AS {neighbours}", origin, rows, neighbours));
                output.columns.insert(neighbours, Vec::new());
                origins.push(neighbours);
            }
        }
        output.columns.insert(call.column, origins);
        output.define(call.column, call.column.into());
    }
    let (list, clauses) = (input.list_and(added), over.to_sql(None));
    let query = |from: &Sql| sql!("SELECT {list} FROM {from} WINDOW ordered AS ({clauses})", list, from, clauses);
    let values = calls.iter().flat_map(|call| call.call.arguments()).cloned().collect();
    output.query = tracer.run(&Step { input: &input, query: &query, values, part: Some(members.number) })?;

    for call in calls.iter().filter(|call| !matches!(call.kind, WindowKind::Neighbour(_))) {
        let own = input.origins([&call.call]);
        let partition = members.origin(tracer, own.clone(), &mut output);
        let own = if own.is_empty() { input.identity.clone() } else { own };
        output.columns.insert(call.column, [own, vec![partition]].concat());
    }
    Ok(output)
}

/// PostgreSQL computes the select list before it sorts.
pub fn top_k(tracer: &mut Tracer, top: &TopK, mut input: Traced) -> Traceable<Traced> {
    let columns = tracer.plan[top.input].columns.clone();
    tracer.force(&mut input, &columns)?;
    let over = computed(tracer, &top.over, &mut input)?;
    tracer.stop_if_found()?;
    let columns: Vec<Col> = input.columns.keys().copied().collect();
    let rank = sql!("{call} OVER ({over}) AS position", call = top.ranking.call(), over = over.to_sql(None));
    let rows = tracer.desk.keep(&sql!(
        "SELECT {list} FROM (SELECT {ranked} FROM {input}) AS ranked WHERE position <= {count}",
        list = Sql::list(&columns),
        ranked = columns_and(&columns, [rank]),
        input = input.item(),
        count = top.count
    ))?;
    Ok(input.with_query(sql!("TABLE {rows}", rows)))
}

/// Computes the keys, and gives the same clauses over the query's columns.
fn computed(tracer: &mut Tracer, over: &Over, rows: &mut Traced) -> Traceable<Over> {
    let mut partition = tracer.force(rows, &over.columns())?;
    let sorted = partition.split_off(over.partition.len());
    let order = over.order.iter().zip(sorted).map(|(key, column)| SortKey { column, ..key.clone() }).collect();
    Ok(Over { partition, order })
}
