//! The searches that a refresh makes in sources and state tables, each of which wants an index.
//!
//! Some rules read unchanged rows of an input, and find them by values. Such a search is followed down the plan to
//! the tables that it ends in. For example, a join on `lower(name) = word` searches its left input by a column `c5`.
//! That input is a map with `c5 := lower(c2)` over a scan, so the lookup is in the scanned table, by `lower(c2)`.

use crate::plan::{Col, Expr, Join, NodeId, Op, Plan};

/// A search is not followed through a map if its value would then be this many bytes of SQL. Inlining can double the
/// value at each map, and nobody would index such an expression.
const LONGEST_VALUE: usize = 1000;

/// A search for a node's rows by some values. An index on any one of the values will serve.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub node: NodeId,
    pub values: Vec<Expr>,
}

impl Lookup {
    /// The values that are plain columns.
    pub fn columns(&self) -> Vec<Col> {
        self.values.iter().filter_map(Expr::as_column).collect()
    }
}

/// Every lookup that a refresh of the plan may make in a scan or a stored node.
pub fn in_tables(plan: &Plan) -> Vec<Lookup> {
    let searches = plan.below(plan.root).into_iter().flat_map(|id| in_inputs(plan, &plan[id].op));
    follow_down(plan, searches.collect())
}

/// The operator's searches for unchanged rows of its inputs. A search without values reads the whole input.
pub fn in_inputs(plan: &Plan, op: &Op) -> Vec<Lookup> {
    match op {
        Op::Join(join) => in_sides(plan, join).into(),
        Op::Group { input, keys, .. } => by_keys(plan, *input, keys),
        Op::TopK(top) => by_keys(plan, top.input, &top.over.partition),
        Op::Accumulate(accumulate) if accumulate.has_extreme() => by_keys(plan, accumulate.input, &accumulate.keys),
        Op::Filter { input, conditions } if op.reads_clock() => {
            let compared = conditions.iter().filter_map(Expr::as_clock_bound).map(|(value, _)| value.clone());
            vec![Lookup { node: *input, values: compared.collect() }]
        }
        _ => Vec::new(),
    }
}

/// The search in the left side, and the search in the right side.
fn in_sides(plan: &Plan, join: &Join) -> [Lookup; 2] {
    let mut left = Lookup { node: join.left, values: Vec::new() };
    let mut right = Lookup { node: join.right, values: Vec::new() };
    for (left_value, right_value) in plan.equated(join) {
        left.values.push(left_value.clone());
        right.values.push(right_value.clone());
    }
    [left, right]
}

fn by_keys(plan: &Plan, input: NodeId, keys: &[Col]) -> Vec<Lookup> {
    // An input that is stored under the same keys is read through its key index.
    if plan[input].op.partition() == Some(keys) {
        return Vec::new();
    }
    vec![Lookup { node: input, values: keys.iter().map(Expr::from).collect() }]
}

/// Whether the right rows that match one left row can be found without scanning any table.
pub fn is_right_side_indexed(plan: &Plan, join: &Join) -> bool {
    let [_, in_right_side] = in_sides(plan, join);
    let first = follow_down(plan, vec![in_right_side]);
    let further = follow_down(plan, in_joins_within(plan, join.right));
    !first.is_empty() && first.iter().chain(&further).all(|lookup| has_index(plan, lookup))
}

/// The searches of the joins that the SQL for the node's current rows has in it.
fn in_joins_within(plan: &Plan, top: NodeId) -> Vec<Lookup> {
    let mut searches = Vec::new();
    let mut unvisited = vec![top];
    while let Some(id) = unvisited.pop() {
        let op = &plan[id].op;
        if let Op::Join(join) = op {
            searches.extend(in_sides(plan, join));
        }
        if !op.is_stored() {
            unvisited.extend(op.inputs());
        }
    }
    searches
}

/// Only indexes on plain columns count. A state table gets those that it needs.
fn has_index(plan: &Plan, lookup: &Lookup) -> bool {
    let columns = lookup.columns();
    match &plan[lookup.node].op {
        Op::Scan { source, names } => {
            names.iter().any(|(column, name)| columns.contains(column) && source.indexed.contains(name))
        }
        _ => !columns.is_empty(),
    }
}

/// Follows searches down to the scans and stored nodes that they end in.
fn follow_down(plan: &Plan, mut searches: Vec<Lookup>) -> Vec<Lookup> {
    let mut found = Vec::new();
    while let Some(mut search) = searches.pop() {
        search.values.retain(|value| plan.is_value_of(value, search.node));
        if search.values.is_empty() {
            continue;
        }
        match &plan[search.node].op {
            op if op.is_stored() || matches!(op, Op::Scan { .. }) => {
                if !found.contains(&search) {
                    found.push(search);
                }
            }
            Op::Map { input, computed } => {
                let inlined = search.values.iter().map(|value| value.inline(computed));
                let values = inlined.filter(|value| value.to_sql().as_str().len() < LONGEST_VALUE).collect();
                searches.push(Lookup { node: *input, values });
            }
            op => searches.extend(op.inputs().into_iter().map(|node| Lookup { node, values: search.values.clone() })),
        }
    }
    // The searches were taken from the end of their list.
    found.reverse();
    found
}
