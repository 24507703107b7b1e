//! Finds, in a plan, the source rows behind the table's rows.
//!
//! A *slice* is all the table's rows that have one value in a chosen column. Take
//! `SELECT o.id, o.state, sum(l.price) FROM orders o JOIN lines l ON l.order_id = o.id GROUP BY 1, 2`. The slice
//! `id = 7` depends only on the orders with `id = 7` and the lines with `order_id = 7`. So its earlier states can be
//! computed from those few rows. The column `state` is a copy of `orders.state`, so no row of the slice can have been
//! closed unless one of those orders was.

use crate::plan::{AsOf, Col, Expr, Join, JoinKind, NodeId, Op, Plan, Source};
use std::collections::BTreeMap;

/// A scan of a source, with some values of the query as expressions on the scan's columns.
pub struct ScanValues<'a> {
    pub source: &'a Source,
    names: &'a [(Col, String)],
    values: Vec<Expr>,
}

impl ScanValues<'_> {
    /// The values, on the columns that `rename` gives for the names of the source's columns.
    pub fn renamed(&self, rename: impl Fn(&str) -> Option<Col>) -> Option<Vec<Expr>> {
        let mut definitions = Vec::new();
        for (column, name) in self.names {
            if self.values.iter().any(|value| value.reads_any(&[*column])) {
                definitions.push((*column, Expr::from(rename(name)?)));
            }
        }
        Some(self.values.iter().map(|value| value.inline(&definitions)).collect())
    }
}

/// The scans from whose rows these columns are computed, one row at a time. A union has a scan for each branch.
/// `None` if one of the columns comes from an aggregate or a window function, or if they come from several tables.
pub fn origins<'a>(plan: &'a Plan, columns: &[Col]) -> Option<Vec<ScanValues<'a>>> {
    let mut found = Vec::new();
    let mut open = vec![(plan.root, columns.iter().map(Expr::from).collect::<Vec<_>>())];
    while let Some((node, values)) = open.pop() {
        let has_values = |input: NodeId| values.iter().all(|value| value.reads_only(&plan[input].columns));
        match &plan[node].op {
            Op::Scan { source, names } => found.push(ScanValues { source, names, values }),
            Op::Map { input, computed } => {
                open.push((*input, values.iter().map(|value| value.inline(computed)).collect()));
            }
            Op::Join(join) if has_values(join.left) => open.push((join.left, values)),
            Op::Join(join) if join.kind == JoinKind::Inner && has_values(join.right) => open.push((join.right, values)),
            Op::AsOf(as_of) if has_values(as_of.left) => open.push((as_of.left, values)),
            Op::Join(_) | Op::AsOf(_) | Op::Unit | Op::Loop(_) => return None,
            op => {
                for input in op.inputs() {
                    if !has_values(input) {
                        return None;
                    }
                    open.push((input, values.clone()));
                }
            }
        }
    }
    Some(found)
}

/// Whether the `dependent` columns come from one source row whose unique key is among the `deciding` columns.
pub fn is_decided_by(plan: &Plan, dependent: &[Col], deciding: &[Col]) -> bool {
    let mut source_keys: &[Vec<String>] = &[];
    let mut known_names = Vec::new();
    for &column in deciding {
        let scans = origins(plan, &[&[column], dependent].concat()).unwrap_or_default();
        let [scan] = &scans[..] else { continue };
        source_keys = &scan.source.keys;
        let copied = scan.names.iter().find(|(scanned, _)| scan.values[0].as_column() == Some(*scanned));
        known_names.extend(copied.map(|(_, name)| name));
    }
    source_keys.iter().any(|key| key.iter().all(|name| known_names.contains(&name)))
}

/// For each source whose rows each affect one slice by this column: the value that names a row's slice. `rename` gives
/// the column that stands for a column of a source.
pub fn slice_values(plan: &Plan, column: Col, rename: impl Fn(u32, &str) -> Option<Col>) -> BTreeMap<u32, Expr> {
    let mut by_source: BTreeMap<u32, Option<Expr>> = BTreeMap::new();
    let mut open = vec![(plan.root, Some(Expr::from(column)))];
    while let Some((node, value)) = open.pop() {
        let value = value.filter(|value| value.reads_only(&plan[node].columns) && !value.columns().is_empty());
        match &plan[node].op {
            Op::Scan { source, names } => {
                let scan = ScanValues { source, names, values: value.into_iter().collect() };
                let value = scan.renamed(|name| rename(source.id, name)).and_then(|mut values| values.pop());
                // A source that is scanned twice needs the same value in both places.
                let known = by_source.entry(source.id).or_insert(value.clone());
                if *known != value {
                    *known = None;
                }
            }
            Op::Map { input, computed } => open.push((*input, value.map(|value| value.inline(computed)))),
            Op::Join(join) => open.extend(through_join(plan, join, value)),
            Op::AsOf(as_of) => open.extend(through_as_of(plan, as_of, value)),
            Op::Loop(looped) => open.extend([(looped.base, None), (looped.step, None)]),
            op => {
                // A group, a window or a top-k mixes rows unless they differ in one of its keys.
                let is_key =
                    |keys: &[Col], value: &Expr| value.as_column().is_some_and(|column| keys.contains(&column));
                let value = value.filter(|value| op.partition().is_none_or(|keys| is_key(keys, value)));
                open.extend(op.inputs().into_iter().map(|input| (input, value.clone())));
            }
        }
    }
    by_source.into_iter().filter_map(|(source, value)| Some((source, value?))).collect()
}

/// A value of one side of a join slices the other side too if the join equates it with a column of that side.
fn through_join(plan: &Plan, join: &Join, value: Option<Expr>) -> [(NodeId, Option<Expr>); 2] {
    let Some(value) = value else { return [(join.left, None), (join.right, None)] };
    let partner_in = |side: NodeId| {
        let column = value.as_column()?;
        let pairs = join.on.iter().filter_map(Expr::as_equality).flat_map(|(a, b)| [(a, b), (b, a)]);
        let mut partners = pairs.filter(|(own, _)| **own == value).filter_map(|(_, other)| other.as_column());
        partners
            .find(|partner| plan[side].columns.contains(partner) && plan.type_of(*partner) == plan.type_of(column))
            .map(Expr::from)
    };
    if value.reads_only(&plan[join.left].columns) {
        [(join.right, partner_in(join.right)), (join.left, Some(value))]
    } else if join.kind == JoinKind::Inner && value.reads_only(&plan[join.right].columns) {
        [(join.left, partner_in(join.left)), (join.right, Some(value))]
    } else {
        [(join.left, None), (join.right, None)]
    }
}

/// A key of the left side slices the right side too.
fn through_as_of(plan: &Plan, as_of: &AsOf, value: Option<Expr>) -> [(NodeId, Option<Expr>); 2] {
    let column = value.as_ref().and_then(Expr::as_column);
    let key =
        as_of.keys.iter().find(|&&(left, right)| column == Some(left) && plan.type_of(left) == plan.type_of(right));
    [(as_of.right, key.map(|(_, right)| right.into())), (as_of.left, value)]
}
