//! Chooses the column by which a replay divides the table into slices.

use super::lineage;
use super::pending::Pending;
use super::rule::Rule;
use crate::pg::relation::Relation;
use crate::plan::{Col, Op, Plan};
use crate::sql::Sql;
use std::collections::BTreeMap;

/// A column of the table, with the value that names the slice of a row of each source that it slices.
pub struct Slicing {
    pub column: Col,
    pub equals: Sql,
    pub values: BTreeMap<Relation, Sql>,
}

/// Pairs of a source and the tested columns as values on its rows. `None` if those cannot be computed from one row.
pub fn origins_of_tested(rule: &Rule, pending: &Pending, plan: &Plan) -> Option<Vec<(Relation, Vec<Sql>)>> {
    let mut found = Vec::new();
    for scan in lineage::origins(plan, &rule.outputs_of(plan, &rule.tested)?)? {
        let table = Relation::new(scan.source.id);
        let values = scan.renamed(|name| pending.sources.get(&table)?.column(name))?;
        found.push((table, values.iter().map(|value| value.to_sql()).collect()));
    }
    Some(found)
}

/// The column that slices the most sources with changes. It must slice the origins of the tested columns, or where
/// those are unknown every source with changes, because only a sliced source tells which slices are suspect.
pub fn best_slicing(
    rule: &Rule,
    pending: &Pending,
    plan: &Plan,
    origins: Option<&[(Relation, Vec<Sql>)]>,
) -> Option<Slicing> {
    let changed: Vec<Relation> =
        pending.sources.iter().filter(|(_, source)| source.has_changed()).map(|(&table, _)| table).collect();
    let required = match origins {
        Some(origins) => origins.iter().map(|(table, _)| *table).collect(),
        None => changed.clone(),
    };
    // Both versions of an updated row must be in one slice, so a column of the key is best.
    let columns = match &rule.key {
        Some(key) if rule.can_update_freeze() => key.clone(),
        Some(key) => [&rule.tested[..], key].concat(),
        None => [rule.untested(), rule.tested.clone()].concat(),
    };
    let slicings = columns.into_iter().filter_map(|column| slicing_by(rule, pending, plan, column));
    slicings
        .filter(|slicing| !slicing.values.is_empty() && required.iter().all(|table| slicing.values.contains_key(table)))
        .min_by_key(|slicing| changed.iter().filter(|table| !slicing.values.contains_key(table)).count())
}

fn slicing_by(rule: &Rule, pending: &Pending, plan: &Plan, column: Col) -> Option<Slicing> {
    let output = rule.outputs_of(plan, &[column])?.pop()?;
    let rename = |source: u32, name: &str| pending.sources.get(&Relation::new(source))?.column(name);
    let values = lineage::slice_values(plan, output, rename);
    Some(Slicing {
        column,
        equals: plan.type_of(output).equals.clone()?,
        values: values.into_iter().map(|(source, value)| (Relation::new(source), value.to_sql())).collect(),
    })
}

/// Whether a change to one source row can bring another source row's values into the table.
pub fn combines_rows(plan: &Plan) -> bool {
    plan.below(plan.root)
        .into_iter()
        .any(|node| matches!(plan[node].op, Op::Join(_) | Op::AsOf(_) | Op::Window(_) | Op::TopK(_) | Op::Loop(_)))
}
