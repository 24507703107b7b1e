//! Computes a window's calls within segments.
//!
//! A carried call goes on from a *seed*, which is a stored result from one of the segment's margins. For a running sum
//! the seed takes the place of the value of the last row that it covers, and the rows before that count as NULL. Floats
//! are thus added in the same order as by the whole query.

use crate::delta::clauses::{columns_and, subquery, union_all};
use crate::delta::plain;
use crate::delta::runtime::Rows;
use crate::physical::OrderedWindow;
use crate::plan::{Expr, Fold, FoldKind, Plan, Side, SortKey, Window, WindowCall, WindowKind};
use crate::sql::{Sql, sql};

/// A query for the rows of the segments after the change, with their results. Those in the margins may be wrong, but
/// a carried result is right in the margin that it is carried to.
pub fn computed(plan: &Plan, ordered: &OrderedWindow, old: &Rows, changed: &Rows, points: &Rows) -> Sql {
    let window = &ordered.window;
    let mut rows = subquery(&rows_after_change(plan, window, old, changed, points), sql!("input"));
    let mut order = fixed_order(plan, window);
    if ordered.carried.iter().any(|(call, _)| matches!(call.kind, WindowKind::Fold(_))) {
        rows = subquery(&numbered(ordered, &rows, &order), sql!("numbered"));
        order = Sql::list(window.over.order.iter().map(SortKey::to_sql).chain([sql!("from_before")]));
    }
    for side in Side::BOTH {
        if !ordered.carried_from(side).is_empty() {
            let seeds = subquery(&seeds(plan, ordered, side, old), of_side("seeds", side));
            rows = sql!("{rows}\nLEFT JOIN {seeds} USING (segment)", rows, seeds);
        }
    }

    let mut outputs = Vec::new();
    for call in &window.calls {
        let value = match ordered.carried.iter().find(|(carried, _)| carried.column == call.column) {
            Some((_, side)) => carried_value(plan, call, *side),
            None => plain::window_call(call),
        };
        outputs.push(sql!("{value} AS {column}", value, column = call.column));
    }
    outputs.push(sql!("segment, in_margin_before, in_margin_after"));
    // More keys in the window itself would change which rows are peers. So the rows come sorted.
    let sorted = subquery(&sql!("SELECT * FROM {rows}\nORDER BY segment, {order}", rows, order), sql!("sorted"));
    let list = columns_and(&plan[window.input].columns, outputs);
    sql!("SELECT {list} FROM {sorted}\n{definition}", list, sorted, definition = definition(window))
}

/// A query for the segments in which a carried result differs from the stored one, in the margin that it is carried to.
pub fn unsettled(ordered: &OrderedWindow, old: &Rows, computed: &Rows) -> Sql {
    let mut parts = Vec::new();
    for side in Side::BOTH {
        let columns: Vec<_> = ordered.carried_from(side.opposite()).iter().map(|call| call.column).collect();
        if columns.is_empty() {
            continue;
        }
        for (rows, weight) in [(computed, 1), (old, -1)] {
            parts.push(sql!(
                "SELECT segment, {is_before} AS is_before, {results} AS results, {weight} AS w FROM {rows} WHERE {in_margin}",
                is_before = Expr::boolean(side == Side::Before),
                results = Expr::image(&columns),
                weight,
                rows,
                in_margin = of_side("in_margin", side)
            ));
        }
    }
    let differences = sql!(
        "SELECT segment, is_before FROM {parts}\nGROUP BY segment, is_before, results HAVING sum(w) <> 0",
        parts = subquery(&union_all(parts), sql!("margins"))
    );
    sql!(
        "SELECT segment, bool_or(is_before) AS wants_before, bool_or(NOT is_before) AS wants_after FROM {differences}\n\
         GROUP BY segment",
        differences = subquery(&differences, sql!("differences"))
    )
}

/// A name such as `in_margin_before`.
fn of_side(name: &'static str, side: Side) -> Sql {
    let side = match side {
        Side::Before => "before",
        Side::After => "after",
    };
    Sql::trusted(format!("{name}_{side}"))
}

fn definition(window: &Window) -> Sql {
    if window.over.order.is_empty() {
        return sql!("WINDOW ordered AS (PARTITION BY segment)");
    }
    let order = Sql::list(window.over.order.iter().map(SortKey::to_sql));
    sql!("WINDOW ordered AS (PARTITION BY segment ORDER BY {order})", order)
}

/// An order in which only identical rows tie. Segments are computed apart, so ties must break the same way each time.
fn fixed_order(plan: &Plan, window: &Window) -> Sql {
    let keys = window.over.order.iter().chain(&window.ties).map(SortKey::to_sql);
    Sql::list(keys.chain([Expr::image(&plan[window.input].columns).to_sql()]))
}

/// The input columns of the stored rows, with the change applied.
fn rows_after_change(plan: &Plan, window: &Window, old: &Rows, changed: &Rows, points: &Rows) -> Sql {
    let columns = &plan[window.input].columns;
    let list = Sql::list(columns);
    let weighted = union_all([
        sql!("SELECT {list}, segment, 1 AS w FROM {old} WHERE is_changed", list, old),
        sql!(
            "SELECT {list}, segment, w FROM {changed}\n\
             JOIN (SELECT change_number, segment FROM {points}) AS points USING (change_number)",
            list,
            changed,
            points
        ),
    ]);
    let counted = sql!(
        "SELECT *, sum(w) OVER identical AS copies, row_number() OVER identical AS copy_number FROM {weighted}\n\
         WINDOW identical AS (PARTITION BY {image})",
        weighted = subquery(&weighted, sql!("weighted")),
        image = Expr::image(columns)
    );
    union_all([
        sql!("SELECT {list}, segment, in_margin_before, in_margin_after FROM {old} WHERE NOT is_changed", list, old),
        // A deleted row that cancels no stored row shows that the state is wrong, and raises an error.
        sql!(
            "SELECT {list}, segment, false, false FROM {counted}\n\
             WHERE CASE WHEN copies < 0 THEN freshet.missing_row() ELSE copy_number <= copies END",
            list,
            counted = subquery(&counted, sql!("counted"))
        ),
    ])
}

/// The rows with their numbers from the start of their segment, and if that is needed, from its end.
fn numbered(ordered: &OrderedWindow, rows: &Sql, order: &Sql) -> Sql {
    let mut numbers = vec![sql!("row_number() OVER fixed AS from_before")];
    if !ordered.carried_from(Side::After).is_empty() {
        numbers.push(sql!("count(*) OVER (PARTITION BY segment) + 1 - row_number() OVER fixed AS from_after"));
    }
    let numbers = Sql::list(numbers);
    sql!(
        "SELECT *, {numbers} FROM {rows}\nWINDOW fixed AS (PARTITION BY segment ORDER BY {order})",
        numbers,
        rows,
        order
    )
}

/// A query for each segment that has a margin on this side. For a call `c7` it has the seed as `c7_seed`. For a fold,
/// `c7_covered` says how many of the segment's rows are in that seed.
fn seeds(plan: &Plan, ordered: &OrderedWindow, side: Side, old: &Rows) -> Sql {
    let mut of_rows = vec![sql!("*")];
    let mut of_segments = vec![sql!("segment, true AS {name}", name = of_side("is_seeded", side))];
    for call in ordered.carried_from(side) {
        let column = call.column;
        let seed = match &call.kind {
            WindowKind::Fold(fold) => {
                let frame = call.frame.to_sql();
                of_rows.push(sql!("count(*) OVER (ordered{frame}) AS {column}_covered", frame, column));
                of_segments.push(sql!("max({column}_covered) AS {column}_covered", column));
                innermost_result(plan, call, fold, side)
            }
            WindowKind::Ranking(_) | WindowKind::CappedNumber(_) => sql!("min({column})", column),
            _ => sql!("freshet.any_value({column})", column),
        };
        of_segments.push(sql!("{seed} AS {column}_seed", seed, column));
    }
    if of_rows.len() > 1 {
        let order = fixed_order(plan, &ordered.window);
        of_rows.push(sql!("rank() OVER (PARTITION BY segment ORDER BY {order}) AS standing", order));
    }
    let margin = sql!(
        "SELECT {list} FROM {old} WHERE {in_margin}\n{definition}",
        list = Sql::list(of_rows),
        old,
        in_margin = of_side("in_margin", side),
        definition = definition(&ordered.window)
    );
    let margin = subquery(&margin, sql!("margin"));
    sql!("SELECT {list} FROM {margin}\nGROUP BY segment", list = Sql::list(of_segments), margin)
}

/// An aggregate for the stored result of the margin's row that is nearest to the inside of the segment. Among identical
/// rows that is the one with the greatest sum, or for a negative value, the least.
fn innermost_result(plan: &Plan, call: &WindowCall, fold: &Fold, side: Side) -> Sql {
    let column = call.column;
    let (pick, towards_greater, towards_less) = match side {
        Side::Before => (sql!("freshet.last_known"), sql!("ASC"), sql!("DESC")),
        Side::After => (sql!("freshet.any_value"), sql!("DESC"), sql!("ASC")),
    };
    let mut order = vec![sql!("standing")];
    if !matches!(fold.kind, FoldKind::Choice(_)) {
        let value = folded_value(plan, call, fold);
        order.push(sql!("CASE WHEN {value} < '0' THEN {column} END {towards_less}", value, column, towards_less));
        order.push(sql!("{column} {towards_greater}", column, towards_greater));
    }
    sql!("{pick}({column} ORDER BY {order})", pick, column, order = Sql::list(order))
}

/// What a row gives to a fold, in the type of the result.
fn folded_value(plan: &Plan, call: &WindowCall, fold: &Fold) -> Sql {
    let mut arguments: Vec<Sql> = call.call.arguments().iter().map(Expr::to_sql).collect();
    let filter = if fold.is_filtered { arguments.pop() } else { None };
    let mut value = arguments.pop().unwrap_or(sql!("1"));
    if fold.kind == FoldKind::Count {
        value = sql!("pg_catalog.num_nonnulls({value})", value);
    }
    if let Some(filter) = filter {
        value = sql!("CASE WHEN {filter} THEN {value} END", filter, value);
    }
    plan.type_of(call.column).cast(&value)
}

/// The call's result, from its seed and the rows of the segment. A segment that has no margin there has no seed.
fn carried_value(plan: &Plan, call: &WindowCall, side: Side) -> Sql {
    let seed = sql!("{column}_seed", column = call.column);
    let ranked = sql!("{call} OVER ordered + coalesce({seed} - 1, 0)", call = call.call, seed);
    let value = match &call.kind {
        WindowKind::Ranking(_) => ranked,
        WindowKind::CappedNumber(cap) => sql!("least({ranked}, {cap})", ranked, cap),
        WindowKind::Fold(fold) => {
            let input = sql!(
                "CASE WHEN {number} > coalesce({column}_covered, 0) THEN {value} WHEN {number} = {column}_covered THEN {seed} END",
                number = of_side("from", side),
                column = call.column,
                value = folded_value(plan, call, fold),
                seed
            );
            let folded = sql!("({input}) OVER (ordered{frame})", input, frame = call.frame.to_sql());
            match &fold.kind {
                FoldKind::Count => sql!("coalesce(sum{folded}, 0)", folded),
                FoldKind::Sum | FoldKind::FloatSum | FoldKind::IntervalSum => sql!("sum{folded}", folded),
                FoldKind::Choice(name) => sql!("{name}{folded}", name, folded),
            }
        }
        _ => sql!(
            "CASE WHEN {is_seeded} THEN {seed} ELSE {own} END",
            is_seeded = of_side("is_seeded", side),
            seed,
            own = plain::window_call(call)
        ),
    };
    plan.type_of(call.column).cast(&value)
}
