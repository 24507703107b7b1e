//! Each operator as an ordinary query over the rows that it is given.
//!
//! A rule applies these to changed rows, or to the rows of some keys. `current.rs` applies them to all rows. A
//! parameter called `from` is an item of `FROM`.

use super::clauses::{columns_and, grouping, subquery};
use crate::physical::column_aliases;
use crate::plan::{
    Accumulate, Aggregate, Col, Expr, Frame, Join, JoinKind, Node, Op, Over, Plan, Positions, Ranking, SortKey, Source,
    TopK, Window, WindowCall, WindowKind,
};
use crate::sql::{Sql, sql};

pub fn scan(source: &Source, names: &[(Col, String)]) -> Sql {
    let columns = names.iter().map(|(column, name)| sql!("{name} AS {column}", name = Sql::name(name), column));
    sql!("SELECT {columns} FROM {table}", columns = Sql::list(columns), table = source.name)
}

/// A filter, a map or an expansion. An `extra` output, such as the weight, follows the node's columns.
pub fn row_by_row(node: &Node, from: &Sql, extra: Option<Sql>) -> Sql {
    let output = |column: &Col| match column.definition_in(node.op.computed()) {
        Some(value) => sql!("{value} AS {column}", value, column),
        None => column.to_sql(),
    };
    let select =
        sql!("SELECT {list} FROM {from}", list = Sql::list(node.columns.iter().map(output).chain(extra)), from);
    match &node.op {
        Op::Filter { conditions, .. } => sql!("{select}\nWHERE {test}", select, test = Sql::all(conditions)),
        Op::Expand { item, added, optional, .. } => {
            let item = sql!("LATERAL {item} AS expanded{names}", item, names = column_aliases(added));
            match optional {
                Some(on) => sql!("{select}\nLEFT JOIN {item} ON {on}", select, item, on = Sql::all(on)),
                None => sql!("{select}\nCROSS JOIN {item}", select, item),
            }
        }
        _ => select,
    }
}

/// A join with these columns, over a query for each side.
pub fn join(columns: &[Col], join: &Join, left: &Sql, right: &Sql) -> Sql {
    let JoinKind::Mark(mark) = join.kind else { return joined(Sql::list(columns), left, right, join.kind, &join.on) };
    let marked = sql!("{exists} AS {mark}", exists = has_match(right, &join.on), mark);
    let outputs = columns.iter().map(|&column| if column == mark { marked.clone() } else { column.to_sql() });
    sql!("SELECT {list} FROM {left}", list = Sql::list(outputs), left = subquery(left, sql!("a")))
}

/// A select list over the join of two queries, which are called `a` and `b`. A mark join keeps the rows that it would
/// mark.
pub fn joined(list: Sql, left: &Sql, right: &Sql, kind: JoinKind, on: &[Expr]) -> Sql {
    let join_clause = || sql!("JOIN {right} ON {on}", right = subquery(right, sql!("b")), on = Sql::all(on));
    let rest = match kind {
        JoinKind::Inner => join_clause(),
        JoinKind::Left => sql!("LEFT {join}", join = join_clause()),
        JoinKind::Semi | JoinKind::Mark(_) => sql!("WHERE {exists}", exists = has_match(right, on)),
        JoinKind::Anti => sql!("WHERE NOT {exists}", exists = has_match(right, on)),
    };
    sql!("SELECT {list} FROM {left}\n{rest}", list, left = subquery(left, sql!("a")), rest)
}

fn has_match(right: &Sql, on: &[Expr]) -> Sql {
    sql!("EXISTS (SELECT FROM {right} WHERE {on})", right = subquery(right, sql!("b")), on = Sql::all(on))
}

pub fn group(keys: &[Col], aggregates: &[Aggregate], from: &Sql) -> Sql {
    let calls = aggregates.iter().map(|Aggregate { call, column, .. }| sql!("{call} AS {column}", call, column));
    let direct_arguments = aggregates.iter().flat_map(|aggregate| &aggregate.direct);
    let mut grouped = keys.to_vec();
    grouped.extend(direct_arguments.filter(|column| !keys.contains(column)));
    sql!(
        "SELECT {list} FROM {from}\nGROUP BY {grouped}",
        list = columns_and(keys, calls),
        from,
        grouped = grouping(&grouped)
    )
}

pub fn accumulate(plan: &Plan, accumulate: &Accumulate, from: &Sql) -> Sql {
    let mut values = vec![sql!("count(*) AS {count}", count = accumulate.count)];
    for accumulator in &accumulate.accumulators {
        let value = plan.type_of(accumulator.column).cast(&accumulator.call.to_sql());
        values.push(sql!("{value} AS {column}", value, column = accumulator.column));
    }
    per_group(&accumulate.grouping(), values, from)
}

/// The keys and the values of each group that has rows. Without keys, no rows thus give no row.
pub fn per_group(keys: &[Col], values: Vec<Sql>, from: &Sql) -> Sql {
    let list = columns_and(keys, values);
    sql!("SELECT {list} FROM {from}\nGROUP BY {keys} HAVING count(*) > 0", list, from, keys = grouping(keys))
}

/// A row of counted values covers the ranks up to its running count. Rows that tie have the same values before them.
pub fn positions(plan: &Plan, positions: &Positions, from: &Sql) -> Sql {
    let Positions { value, count, number, total, before, .. } = positions;
    let over = Over { partition: positions.keys.clone(), order: vec![SortKey::ascending(*value)] };
    // A sum of `bigint` would be a slow `numeric`, and a `float8` holds any number of rows exactly.
    let sum = |frame: Sql| sql!("CAST(sum(CAST({count} AS float8)) OVER (ordered {frame}) AS bigint)", count, frame);
    let last_rank = sum(sql!("ROWS UNBOUNDED PRECEDING"));
    let can_tie = positions.keys.iter().chain([value]).any(|&column| !plan.type_of(column).equal_is_identical);
    let values_before = if can_tie {
        sql!("coalesce({sum}, 0)", sum = sum(sql!("GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING")))
    } else {
        sql!("{last_rank} - {count}", last_rank, count)
    };
    let counts = [
        sql!("{sum} AS {total}", sum = sum(sql!("ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")), total),
        sql!("{last_rank} AS last_rank", last_rank),
        sql!("{values_before} AS {before}", values_before, before),
    ];
    let counted = sql!(
        "SELECT {list} FROM {from}\nWINDOW ordered AS ({over})",
        list = columns_and(&[&positions.keys[..], &[*value, *count]].concat(), counts),
        from,
        over = over.to_sql(None)
    );
    sql!(
        "SELECT {list} FROM {counted}\nJOIN generate_series(1, {ranks}) AS {number} ON {rank} BETWEEN last_rank - {count} + 1 AND last_rank",
        list = Sql::list(positions.columns()),
        counted = subquery(&counted, sql!("counted")),
        ranks = positions.ranks.len(),
        number,
        rank = positions.rank(),
        count
    )
}

pub fn top_k(plan: &Plan, top: &TopK, from: &Sql) -> Sql {
    let list = Sql::list(&plan[top.input].columns);
    if top.over.partition.is_empty() && top.ranking == Ranking::RowNumber {
        let mut order = Sql::default();
        if !top.over.order.is_empty() {
            order = sql!("ORDER BY {keys} ", keys = Sql::list(top.over.order.iter().map(SortKey::to_sql)));
        }
        return sql!("SELECT {list} FROM {from}\n{order}LIMIT {count}", list, from, order, count = top.count);
    }
    let position = sql!("{call} OVER ({over})", call = top.ranking.call(), over = top.over.to_sql(None));
    let ranked = subquery(&sql!("SELECT *, {position} AS position FROM {from}", position, from), sql!("ranked"));
    sql!("SELECT {list} FROM {ranked}\nWHERE position <= {count}", list, ranked, count = top.count)
}

/// A window over whole partitions.
pub fn window(plan: &Plan, window: &Window, from: &Sql) -> Sql {
    window_with_ties(plan, window, from, None)
}

/// A window that is refreshed in segments. Those are computed apart from the rest of their partition, so ties must break
/// the same way each time. The image of the whole row sees to that. A row number does not depend on other rows' ties.
pub fn ordered_window(plan: &Plan, window: &Window, from: &Sql) -> Sql {
    let reads_tied_rows = window.calls.iter().any(|call| call.follows_order && !call.numbers_rows());
    let image = reads_tied_rows.then(|| Expr::image(&plan[window.input].columns).to_sql());
    window_with_ties(plan, window, from, image)
}

fn window_with_ties(plan: &Plan, window: &Window, from: &Sql, last_key: Option<Sql>) -> Sql {
    let calls =
        window.calls.iter().map(|call| sql!("{value} AS {column}", value = window_call(call), column = call.column));
    let list = columns_and(&plan[window.input].columns, calls);
    let ties: Vec<Sql> = window.ties.iter().map(SortKey::to_sql).chain(last_key).collect();
    let only_counts_rows = |call: &WindowCall| {
        (call.numbers_rows() || matches!(call.kind, WindowKind::Neighbour(_))) && call.frame == Frame::default()
    };
    let (from, clauses) = if ties.is_empty() || !window.calls.iter().any(|call| call.follows_order) {
        (from.clone(), window.over.to_sql(None))
    } else if window.calls.iter().all(only_counts_rows) {
        (from.clone(), window.over.to_sql(Some(Sql::list(ties))))
    } else {
        (presorted(window, from, ties), window.over.to_sql(None))
    };
    sql!("SELECT {list} FROM {from}\nWINDOW ordered AS ({clauses})", list, from, clauses)
}

/// The call over a window that is called `ordered`, and has no frame.
pub fn window_call(call: &WindowCall) -> Sql {
    let value = sql!("{call} OVER (ordered{frame})", call = call.call, frame = call.frame.to_sql());
    match call.kind {
        WindowKind::CappedNumber(cap) => sql!("least({value}, {cap})", value, cap),
        _ => value,
    }
}

/// The rows in the window's order, with its ties broken. More keys in the window itself would change which rows are
/// peers. So the rows come sorted, and PostgreSQL then does not sort them again.
fn presorted(window: &Window, from: &Sql, ties: Vec<Sql>) -> Sql {
    let mut partition_keys = Vec::new();
    for &column in &window.over.partition {
        // PostgreSQL sorts a partition's column in the direction that `ORDER BY` has for it.
        let ordered = window.over.order.iter().find(|key| key.column == column);
        partition_keys.push(ordered.cloned().unwrap_or(SortKey::ascending(column)));
    }
    let keys = Sql::list(partition_keys.iter().chain(&window.over.order).map(SortKey::to_sql).chain(ties));
    // `OFFSET 0` keeps the planner from dropping a key that a filter makes constant, and then sorting again for it.
    let unsorted = subquery(&sql!("SELECT * FROM {from} OFFSET 0", from), sql!("unsorted"));
    subquery(&sql!("SELECT * FROM {unsorted}\nORDER BY {keys}", unsorted, keys), sql!("sorted"))
}
