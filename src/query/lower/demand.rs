//! Finds where the order of rows can show in the result. Only there does a plan pay for keeping it.
//!
//! The search goes from the outside in. In `SELECT array_agg(n) FROM (SELECT unnest(list) AS n FROM t) s`, the
//! aggregate reads its `FROM` in order, so the subquery has to number the rows of `unnest`. With `sum(n)` it does not.

use super::reading::Reading;
use crate::query::syntax::{Distinct, ItemKind, Joined, Query, Scalar, ScalarKind, SetOperation, SetOperator, Test};
use std::collections::HashMap;

/// The stages of one query level whose order is read later on.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub from: bool,
    pub select_list: bool,
    /// The rows that go to `LIMIT`, or without a `LIMIT` to the query's reader.
    pub result: bool,
    /// How the query's rows are read.
    pub reading: Reading,
}

impl Demand {
    fn new(query: &Query, reading: Reading) -> Self {
        let result = reading.in_order || query.limit.is_some();
        let select_list = match query.distinct {
            Some(Distinct::On(_)) => true,
            Some(Distinct::Rows) => false,
            None => result,
        };
        let from = match &query.grouping {
            Some(grouping) => grouping.aggregates.iter().any(|call| call.follows_order),
            None => select_list || query.window_calls.iter().any(|call| call.follows_order),
        };
        Self { from, select_list, result, reading }
    }
}

/// The demand of a query and of each of its subqueries.
#[derive(Default)]
pub struct Demands {
    /// A query is known by its address, which is never dereferenced.
    by_query: HashMap<*const Query, Demand>,
    /// For each level that is being visited, how each of its CTEs is read.
    cte_readings: Vec<HashMap<String, Reading>>,
}

impl Demands {
    pub fn new(query: &Query) -> Self {
        let mut demands = Self::default();
        demands.visit_query(query, Reading::default());
        demands
    }

    pub fn of(&self, query: &Query) -> Demand {
        self.by_query[&std::ptr::from_ref(query)]
    }

    fn visit_query(&mut self, query: &Query, reading: Reading) {
        self.visit_level(query, reading, false);
    }

    fn visit_level(&mut self, query: &Query, reading: Reading, is_recursive: bool) {
        let demand = Demand::new(query, reading);
        self.by_query.insert(query, demand);
        for argument in &query.arguments {
            self.visit_scalar(argument);
        }
        let level = self.cte_readings.len();
        self.cte_readings.push(HashMap::new());
        let of_from = reading.of_from(query, demand.from);
        match &query.set_operation {
            // A loop cannot keep the order of its second term, and needs to know of it only where it is relied on.
            Some(SetOperation::Combined { operands, .. }) if is_recursive => {
                self.visit_operand(query, &operands[0], of_from);
                self.visit_operand(query, &operands[1], Reading { in_order: of_from.relies_on_order, ..of_from });
            }
            Some(operation) => self.visit_operand(query, operation, of_from),
            None => self.visit_joined(query, &query.from, of_from),
        }
        for scalar in scalars_after_from(query) {
            self.visit_scalar(scalar);
        }
        // The readers of a CTE come after it, so they must be visited before it.
        for cte in query.ctes.iter().rev() {
            let reading = self.cte_readings[level].remove(&cte.name).unwrap_or_default();
            self.visit_level(&cte.query, reading, cte.is_recursive);
        }
        self.cte_readings.pop();
    }

    fn visit_operand(&mut self, query: &Query, operation: &SetOperation, reading: Reading) {
        match operation {
            SetOperation::Item(index) => self.visit_item(query, *index, reading),
            SetOperation::Combined { operator, all, operands, .. } => {
                let appends = *operator == SetOperator::Union && *all;
                let compared = Reading { may_skip_rows: true, extent: reading.extent, ..Reading::default() };
                let of_operands = if appends { reading } else { compared };
                for operand in operands {
                    self.visit_operand(query, operand, of_operands);
                }
            }
        }
    }

    fn visit_joined(&mut self, query: &Query, joined: &Joined, reading: Reading) {
        let (parts, conditions) = match joined {
            Joined::Item(index) => return self.visit_item(query, *index, reading),
            Joined::Inner(parts, conditions) => (&parts[..], conditions),
            Joined::Outer { sides, on, .. } => (&sides[..], on),
        };
        for part in parts {
            self.visit_joined(query, part, reading);
        }
        for condition in conditions {
            self.visit_scalar(condition);
        }
    }

    fn visit_item(&mut self, query: &Query, index: usize, reading: Reading) {
        match &query.items[index].kind {
            ItemKind::Subquery(subquery) => self.visit_query(subquery, reading),
            ItemKind::Cte { name, levels_up } => {
                let level = self.cte_readings.len() - 1 - levels_up;
                let known = self.cte_readings[level].entry(name.clone()).or_default();
                *known = known.and(reading);
            }
            ItemKind::Generated { rows, .. } => self.visit_scalar(rows),
            _ => {}
        }
    }

    fn visit_scalar(&mut self, scalar: &Scalar) {
        match &scalar.kind {
            ScalarKind::Sql(_, arguments) | ScalarKind::Compare(_, arguments) => {
                for argument in arguments {
                    self.visit_scalar(argument);
                }
            }
            ScalarKind::Not(inner) | ScalarKind::Set(inner) => self.visit_scalar(inner),
            ScalarKind::Sublink(link) => {
                self.visit_query(&link.query, Reading::of_sublink(link));
                let tested = match &link.test {
                    Test::Any(conditions) => &conditions[..],
                    Test::Single(value) => std::slice::from_ref(value),
                    Test::Exists | Test::Array => &[],
                };
                for part in tested {
                    self.visit_scalar(part);
                }
            }
            _ => {}
        }
    }
}

fn scalars_after_from(query: &Query) -> Vec<&Scalar> {
    let mut scalars: Vec<&Scalar> = query.targets.iter().collect();
    if let Some(grouping) = &query.grouping {
        scalars.extend(&grouping.keys);
        scalars.extend(grouping.aggregates.iter().flat_map(|call| &call.arguments));
        scalars.extend(&grouping.having);
    }
    scalars.extend(query.window_calls.iter().flat_map(|window_call| window_call.frame.offsets()));
    scalars.extend(query.window_calls.iter().map(|window_call| &window_call.call));
    if let Some(limit) = &query.limit {
        scalars.extend(&limit.count);
        scalars.extend(&limit.offset);
    }
    scalars
}
