//! Follows a search down the plan, to the places where an index or an arrangement can serve it.
//!
//! A search in a join starts in the side that has the searched columns, and goes on in the other side by the join's
//! own keys. So a search of `sales JOIN shops` by `buyer` comes down to two lookups: `sales` by `buyer`, and `shops`
//! by `id`.
//!
//! A search is not followed below filters and maps over one table. An arrangement there holds only the rows that pass,
//! and the values that are computed from them.

use super::search::{Search, Within};
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};
use std::collections::{BTreeMap, BTreeSet};

/// The nodes without state whose rows are in an arrangement.
pub type Arranged = BTreeSet<NodeId>;

/// A search that cannot be taken apart any further.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    /// Its node is stored, or is the one to arrange.
    pub search: Search,
    /// The same search in the one table that the node reads, if that table has all the searched columns.
    pub in_table: Option<Search>,
}

/// Gives each lookup once, however many searches lead to it.
#[derive(Default)]
pub struct Lookups {
    visited: BTreeMap<NodeId, Vec<Search>>,
}

impl Lookups {
    /// The lookups of the search that no earlier search has had.
    pub fn follow(&mut self, plan: &Plan, arranged: &Arranged, search: &Search) -> Vec<Lookup> {
        let mut found = Vec::new();
        let mut unvisited = vec![search.clone()];
        while let Some(search) = unvisited.pop() {
            let search = without_constants(plan, search);
            let visited = self.visited.entry(search.node).or_default();
            if search.reads_everything() || visited.contains(&search) {
                continue;
            }
            visited.push(search.clone());
            match in_inputs(plan, arranged, &search) {
                Some(searches) => unvisited.extend(searches.into_iter().rev()),
                None => found.push(Lookup { in_table: in_table(plan, arranged, &search), search }),
            }
        }
        found
    }
}

/// The search in the left side of a join, and the search in its right side.
pub fn in_sides(plan: &Plan, join: &Join) -> [Search; 2] {
    let mut left = Search::by(join.left, &[]);
    let mut right = Search::by(join.right, &[]);
    for (left_value, right_value) in plan.equated(join) {
        add_column(&mut left.equal, left_value);
        add_column(&mut right.equal, right_value);
    }
    left.within = bounded_column(plan, join, &left, join.right);
    right.within = bounded_column(plan, join, &right, join.left);
    [left, right]
}

fn add_column(columns: &mut Vec<Col>, value: &Expr) {
    if let Some(column) = value.as_column()
        && !columns.contains(&column)
    {
        columns.push(column);
    }
}

/// The column of one side that the most conditions compare with the `other` side. Two bounds leave fewer rows than one.
fn bounded_column(plan: &Plan, join: &Join, side: &Search, other: NodeId) -> Within {
    let mut bounded = Vec::new();
    for condition in &join.on {
        let Expr::Compare(_, values) = condition else { continue };
        for (value, bound) in [(&values[0], &values[1]), (&values[1], &values[0])] {
            if plan.is_value_of(value, side.node) && plan.is_value_of(bound, other) {
                bounded.extend(value.as_column().filter(|column| !side.equal.contains(column)));
            }
        }
    }
    let bounds_on = |column: Col| bounded.iter().filter(|&&other| other == column).count();
    // Of several columns with as many bounds, `max_by_key` gives the last.
    match bounded.iter().rev().max_by_key(|&&column| bounds_on(column)) {
        Some(&column) => Within::Range(column),
        None => Within::All,
    }
}

/// A branch of a union may have a constant for a searched column, which narrows nothing.
fn without_constants(plan: &Plan, mut search: Search) -> Search {
    // The index of periods has one hash of all the given columns.
    if matches!(search.within, Within::Overlap(_)) {
        return search;
    }
    let computed = plan[search.node].op.computed();
    search.equal.retain(|column| column.definition_in(computed).is_none_or(Expr::reads_row));
    search
}

/// The searches in the node's inputs that together make this search. `None` if the search ends at the node.
fn in_inputs(plan: &Plan, arranged: &Arranged, search: &Search) -> Option<Vec<Search>> {
    let op = &plan[search.node].op;
    if arranged.contains(&search.node) || op.is_stored() {
        return None;
    }
    // A node after the root has the few rows that are ahead of the clock, and its inputs have all the others too.
    if search.node > plan.root {
        return None;
    }
    let only_renames = matches!(op, Op::Map { computed, .. } if computed.iter().all(is_copy));
    if only_renames {
        return Some(vec![in_only_input(plan, search)?]);
    }
    // The first rows of a join need not come from the first rows of any table. A period's index needs all its columns.
    if matches!(search.within, Within::First(_) | Within::Overlap(_)) {
        return None;
    }
    match op {
        Op::Join(join) => in_join(plan, join, search),
        Op::Union { inputs } => Some(inputs.iter().map(|&node| Search { node, ..search.clone() }).collect()),
        _ if reads_one_table(plan, arranged, search.node) => None,
        _ => Some(vec![in_only_input(plan, search)?]),
    }
}

fn is_copy((_, value): &(Col, Expr)) -> bool {
    value.as_column().is_some()
}

/// Whether the node is filters and maps over a source, a state table or an arrangement.
fn reads_one_table(plan: &Plan, arranged: &Arranged, id: NodeId) -> bool {
    match &plan[id].op {
        _ if is_table(plan, arranged, id) => true,
        Op::Filter { input, .. } | Op::Map { input, .. } => reads_one_table(plan, arranged, *input),
        _ => false,
    }
}

fn is_table(plan: &Plan, arranged: &Arranged, id: NodeId) -> bool {
    let op = &plan[id].op;
    arranged.contains(&id) || op.is_stored() || matches!(op, Op::Scan { .. })
}

/// The search in the input of a filter, a map or an expansion. `None` if the node computes a searched column.
fn in_only_input(plan: &Plan, search: &Search) -> Option<Search> {
    let op = &plan[search.node].op;
    let (Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. }) = *op else { return None };
    let original = |column: Col| match column.definition_in(op.computed()) {
        Some(value) => value.as_column(),
        None => Some(column).filter(|column| plan[input].columns.contains(column)),
    };
    if search.columns().into_iter().any(|column| original(column).is_none()) {
        return None;
    }
    Some(search.moved(input, |column| original(column).unwrap_or(column)))
}

fn in_table(plan: &Plan, arranged: &Arranged, search: &Search) -> Option<Search> {
    if !reads_one_table(plan, arranged, search.node) {
        return None;
    }
    let mut search = search.clone();
    while !is_table(plan, arranged, search.node) {
        search = in_only_input(plan, &search)?;
    }
    Some(search)
}

/// Each side that has a given column is a place to start from. Which is the better only the planner knows.
fn in_join(plan: &Plan, join: &Join, search: &Search) -> Option<Vec<Search>> {
    let equal = with_equated_columns(plan, join, &search.equal);
    let mut starts = vec![part_in(plan, join.left, &equal, &search.within)];
    if matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
        starts.push(part_in(plan, join.right, &equal, &search.within));
    }
    // A range is worth starting from only where no value is given.
    let has_values = starts.iter().any(|start| !start.equal.is_empty());
    starts.retain(|start| if has_values { !start.equal.is_empty() } else { !start.reads_everything() });
    if starts.is_empty() {
        return None;
    }

    let mut searches = starts.clone();
    for onward in in_sides(plan, join) {
        let is_reached = starts.iter().any(|start| start.node != onward.node);
        let is_covered = |start: &Search| {
            start.node == onward.node && onward.columns().iter().all(|column| start.equal.contains(column))
        };
        if is_reached && !starts.iter().any(is_covered) {
            searches.push(onward);
        }
    }
    Some(searches)
}

/// A column that the join equates with a given one is given too.
fn with_equated_columns(plan: &Plan, join: &Join, given: &[Col]) -> Vec<Col> {
    let mut columns = given.to_vec();
    for (left, right) in plan.equated(join) {
        for (one, other) in [(left, right), (right, left)] {
            if one.as_column().is_some_and(|column| given.contains(&column)) {
                add_column(&mut columns, other);
            }
        }
    }
    columns
}

fn part_in(plan: &Plan, node: NodeId, equal: &[Col], within: &Within) -> Search {
    let columns = &plan[node].columns;
    let equal = equal.iter().copied().filter(|column| columns.contains(column)).collect();
    let within = match within {
        Within::Range(column) if columns.contains(column) => within.clone(),
        _ => Within::All,
    };
    Search { node, equal, within }
}

/// The sources, stored nodes and arranged nodes that the SQL for a node's current rows reads.
pub fn tables_under(plan: &Plan, arranged: &Arranged, top: NodeId) -> BTreeSet<NodeId> {
    let mut visited = BTreeSet::new();
    let mut unvisited = vec![top];
    while let Some(id) = unvisited.pop() {
        if visited.insert(id) && !is_table(plan, arranged, id) {
            unvisited.extend(plan[id].op.inputs());
        }
    }
    visited.retain(|&id| is_table(plan, arranged, id));
    visited
}
