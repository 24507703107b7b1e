//! Lowers one `SELECT`, clause by clause.

use super::lowering::{Lowering, QueryScope, Selected, Ties};
use super::restrictions;
use super::row_order::{RowOrder, columns_of};
use crate::physical;
use crate::plan::{Col, NodeId, Plan, rewrite};
use crate::query::syntax::{IfSupported, Query, ScalarKind};

/// The finished plan of a query. The columns at the positions `left_out` are not among the plan's outputs. `nullable`
/// is the [`Plan::nullable`] of an earlier time.
pub fn lower(query: &Query, left_out: &[usize], nullable: &[String]) -> IfSupported<Plan> {
    lower_and_split(query, left_out, nullable, |_| {})
}

/// As [`lower`]. `split` takes out of the plan what other servers do, before anything decides what the plan stores.
pub fn lower_and_split(
    query: &Query,
    left_out: &[usize],
    nullable: &[String],
    split: impl FnOnce(&mut Plan),
) -> IfSupported<Plan> {
    let mut lowering = Lowering::new(query);
    let selected = lowering.query(query)?;
    lowering.set_outputs(selected, left_out);
    let mut plan = lowering.plan;

    restrictions::check_size(&plan)?;
    plan.find_nullable(nullable);
    split(&mut plan);
    physical::optimize(&mut plan);
    for id in plan.below(plan.root) {
        restrictions::check_operator(&plan, id)?;
    }
    Ok(plan)
}

/// A plan that is to be run once, and not maintained. Its operators are still the query's own clauses.
pub fn lower_as_written(query: &Query, left_out: &[usize], ties: Ties) -> IfSupported<Plan> {
    let mut lowering = Lowering { ties, ..Lowering::new(query) };
    let selected = lowering.query(query)?;
    lowering.set_outputs(selected, left_out);
    let mut plan = lowering.plan;
    restrictions::check_size(&plan)?;
    rewrite::tidy(&mut plan);
    Ok(plan)
}

impl Lowering {
    /// Each output gets a column of its own, also where the query selects one column twice.
    fn set_outputs(&mut self, Selected { mut node, columns, .. }: Selected, left_out: &[usize]) {
        for (position, mut column) in columns.into_iter().enumerate() {
            if left_out.contains(&position) {
                continue;
            }
            if self.plan.outputs.contains(&column) {
                column = self.copy_column(&mut node, column);
            }
            self.plan.outputs.push(column);
        }
        self.plan.root = node;
    }

    pub fn query(&mut self, query: &Query) -> IfSupported<Selected> {
        restrictions::check_growth(&self.plan)?;
        self.scopes.push(QueryScope::default());
        self.ctes(query)?;
        let demand = self.demands.of(query);

        self.scope().keeps_order = demand.from;
        let Selected { mut node, order, .. } = match &query.set_operation {
            Some(operation) => self.set_operation(query, operation)?,
            None => self.joined(query, &query.from)?,
        };
        self.scope().order = order;
        if let Some(grouping) = &query.grouping {
            self.scope().keeps_order = false;
            node = self.group(node, grouping)?;
        }
        node = self.windows(node, query)?;

        self.scope().keeps_order = demand.select_list;
        let columns = self.select_list(&mut node, query)?;
        let order_by = self.sort_keys(&mut node, query, &query.order)?;
        if let Some(distinct) = &query.distinct {
            node = self.distinct(node, query, distinct, &columns)?;
        }

        let mut incoming_order = std::mem::take(&mut self.scope().order);
        let only_passes_rows_on =
            query.grouping.is_none() && query.distinct.is_none() && query.windows.is_empty() && order_by.is_empty();
        if !demand.result && !only_passes_rows_on {
            incoming_order = RowOrder::default();
        }
        if let Some(limit) = &query.limit {
            let ties = incoming_order.ties(&columns_of(&order_by));
            node = self.limit(node, order_by.clone(), ties, limit)?;
        }
        self.scopes.pop();
        Ok(self.narrowed(Selected { node, columns, order: incoming_order.sorted_by(&order_by) }))
    }

    pub fn ctes(&mut self, query: &Query) -> IfSupported<()> {
        for cte in query.ctes.iter().filter(|cte| cte.readers > 0) {
            let selected = if cte.is_recursive { self.recursive_cte(cte)? } else { self.query(&cte.query)? };
            if cte.readers > 1 {
                self.plan.share(selected.node);
            }
            self.scope().ctes.insert(cte.name.clone(), selected);
        }
        Ok(())
    }

    fn select_list(&mut self, node: &mut NodeId, query: &Query) -> IfSupported<Vec<Col>> {
        // Set-returning functions run in step with each other, also those that only `ORDER BY` has.
        let is_needed = |&index: &usize| index < query.width || matches!(query.targets[index].kind, ScalarKind::Set(_));
        let needed: Vec<usize> = (0..query.targets.len()).filter(is_needed).collect();
        let mut columns = self.targets(node, query, &needed)?;
        columns.truncate(query.width);
        for (&column, name) in columns.iter().zip(&query.names) {
            self.plan.user_names.columns.entry(column).or_insert_with(|| name.clone());
        }
        Ok(columns)
    }

    /// The same rows, with only the selected columns and those that their order needs.
    fn narrowed(&mut self, selected: Selected) -> Selected {
        let mut kept = selected.columns.clone();
        kept.extend(selected.order.columns());
        kept.sort();
        kept.dedup();
        Selected { node: self.plan.keep(selected.node, kept), ..selected }
    }
}
