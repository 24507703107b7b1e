//! Queries that put points together into segments.
//!
//! A search goes from one point to the next ones on some side. So each point that it passes *knows* its neighbours, but
//! the last knows only the one that the search came from. A point that does not know the one before it begins a segment.
//! Searches that overlap thus form one segment, and the end of a partition leaves nothing unknown.

use crate::delta::clauses::{subquery, union_all};
use crate::delta::runtime::Rows;
use crate::physical::OrderedWindow;
use crate::plan::{Side, SortKey};
use crate::sql::{Sql, sql};

/// The columns that name a point.
fn point(ordered: &OrderedWindow) -> Sql {
    Sql::list(ordered.search.equal.iter().chain(ordered.keys.iter().map(|key| &key.column)))
}

/// The order of the points within a partition.
fn order(ordered: &OrderedWindow) -> Sql {
    Sql::list(ordered.keys.iter().map(SortKey::to_sql))
}

/// The order of the points of all partitions.
fn overall_order(ordered: &OrderedWindow) -> Sql {
    Sql::list(ordered.search.equal.iter().map(|column| column.to_sql()).chain([order(ordered)]))
}

/// The changed rows, each with a number for its point.
pub fn numbered_change(ordered: &OrderedWindow, change: &Sql) -> Sql {
    sql!(
        "SELECT *, dense_rank() OVER (ORDER BY {order}) AS change_number FROM {change}",
        order = overall_order(ordered),
        change = subquery(change, sql!("change"))
    )
}

/// The points from which the first searches start.
pub fn changed_points(ordered: &OrderedWindow, changed: &Rows) -> Sql {
    sql!(
        "SELECT DISTINCT ON (change_number) {point}, change_number, true AS wants_before, true AS wants_after\nFROM {changed}",
        point = point(ordered),
        changed
    )
}

/// The points from which further searches start: the ends of the `short` segments.
pub fn ends(ordered: &OrderedWindow, points: &Rows, short: &Rows) -> Sql {
    sql!(
        "SELECT {point}, change_number, wants_before AND NOT knows_before AS wants_before, \
         wants_after AND NOT knows_after AS wants_after\nFROM {points} JOIN {short} USING (segment)\n\
         WHERE (wants_before AND NOT knows_before) OR (wants_after AND NOT knows_after)",
        point = point(ordered),
        points,
        short
    )
}

/// The segments in whose margins a row may read a changed row.
pub fn cramped(points: &Rows) -> Sql {
    sql!(
        "SELECT segment, bool_or(in_margin_before) AS wants_before, bool_or(in_margin_after) AS wants_after FROM {points}\n\
         WHERE is_affected AND (in_margin_before OR in_margin_after) GROUP BY segment",
        points
    )
}

/// Each point once, with its segment, with whether it is in a margin, and with whether its rows may read a changed
/// row. The points are those that were `known`, those that searches have started from, and those that they have `found`.
pub fn in_segments(ordered: &OrderedWindow, known: Option<&Rows>, starts: &Rows, found: &Sql) -> Sql {
    let point = point(ordered);
    let mut parts = vec![
        sql!(
            "SELECT {point}, change_number, wants_before AS knows_before, wants_after AS knows_after FROM {starts}",
            point,
            starts
        ),
        sql!(
            "SELECT {point}, NULL, knows_before, knows_after FROM {found}",
            point,
            found = subquery(found, sql!("found"))
        ),
    ];
    if let Some(known) = known {
        parts.push(sql!("SELECT {point}, change_number, knows_before, knows_after FROM {known}", point, known));
    }
    let distinct = sql!(
        "SELECT {point}, max(change_number) AS change_number, bool_or(knows_before) AS knows_before, \
         bool_or(knows_after) AS knows_after\nFROM {parts}\nGROUP BY {point}",
        point,
        parts = subquery(&union_all(parts), sql!("parts"))
    );
    marked(ordered, &numbered(ordered, &distinct))
}

/// The number of the segment grows at each new partition, and at each point that does not know the one before it.
fn numbered(ordered: &OrderedWindow, points: &Sql) -> Sql {
    let mut segment =
        sql!("count(*) FILTER (WHERE NOT knows_before) OVER (ORDER BY {order})", order = overall_order(ordered));
    if !ordered.search.equal.is_empty() {
        let partition = Sql::list(&ordered.search.equal);
        segment = sql!("dense_rank() OVER (ORDER BY {partition}) + {segment}", partition, segment);
    }
    sql!("SELECT *, {segment} AS segment FROM {points}", segment, points = subquery(points, sql!("points")))
}

fn marked(ordered: &OrderedWindow, points: &Sql) -> Sql {
    let in_a_span = |test: Sql| {
        let spans = ordered.spans.iter();
        let tests = spans.map(|span| sql!("bool_or({test}) OVER (ordered{span})", test, span = span.to_sql()));
        Sql::join(tests, " OR ")
    };
    let in_margin =
        |side: Side, is_end: Sql| if ordered.unread_side == Some(side) { sql!("false") } else { in_a_span(is_end) };
    let window = sql!("WINDOW ordered AS (PARTITION BY segment ORDER BY {order})", order = order(ordered));
    let kept = sql!("{point}, change_number, knows_before, knows_after, segment", point = point(ordered));
    let marked = sql!(
        "SELECT {kept},\n{affected} AS is_affected,\n{before} AS in_margin_before,\n{after} AS in_margin_after\n\
         FROM {points}\n{window}",
        kept,
        affected = in_a_span(sql!("change_number IS NOT NULL")),
        before = in_margin(Side::Before, sql!("NOT knows_before")),
        after = in_margin(Side::After, sql!("NOT knows_after")),
        points = subquery(points, sql!("numbered")),
        window
    );
    if !ordered.has_wide_margins {
        return marked;
    }
    sql!(
        "SELECT {kept}, is_affected,\n\
         in_margin_before OR lag(in_margin_before, 1, false) OVER ordered AS in_margin_before,\n\
         in_margin_after OR lead(in_margin_after, 1, false) OVER ordered AS in_margin_after\nFROM {marked}\n{window}",
        kept,
        marked = subquery(&marked, sql!("marked")),
        window
    )
}
