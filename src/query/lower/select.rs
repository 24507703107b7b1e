//! Lowers a query to a plan, one clause after the other.

use super::demand::Demands;
use super::row_order::{RowOrder, columns_of};
use crate::physical;
use crate::plan::properties::width::MOST_STORED_COLUMNS;
use crate::plan::{Col, Expr, NodeId, Op, Plan};
use crate::query::syntax::{Query, Scalar, ScalarKind, Unsupported};
use crate::sql::{Class, Sql, sql};
use std::collections::HashMap;

pub type Lowered<T> = Result<T, Unsupported>;

/// Generated SQL nests a subquery for each operator on a path, and PostgreSQL's stack is finite.
const DEEPEST_PLAN: usize = 1000;
const LARGEST_PLAN: usize = 10_000;

/// A node, and the columns of it that are a query's select list.
#[derive(Clone)]
pub struct Selected {
    pub node: NodeId,
    pub columns: Vec<Col>,
    /// The order in which PostgreSQL would give its rows, as far as that is known.
    pub order: RowOrder,
}

impl Selected {
    pub fn new(node: NodeId, columns: Vec<Col>) -> Self {
        Self { node, columns, order: RowOrder::default() }
    }
}

/// What the names of one query level stand for.
#[derive(Default)]
pub struct Scope {
    pub ctes: HashMap<String, Selected>,
    /// By item and column number.
    pub columns: HashMap<(usize, usize), Col>,
    pub group_keys: Vec<Col>,
    pub aggregates: Vec<Col>,
    pub grouping_calls: Vec<Col>,
    pub window_calls: Vec<Col>,
    /// Those that have been computed, by index.
    pub targets: HashMap<usize, Col>,
    /// The order of the rows so far.
    pub order: RowOrder,
    /// Whether anything reads the order of the clause that is being lowered.
    pub keeps_order: bool,
    /// The columns of the subquery whose test is being lowered.
    pub outputs: Vec<Expr>,
}

#[derive(Default)]
pub struct Lowering {
    pub plan: Plan,
    /// Innermost last.
    scopes: Vec<Scope>,
    demands: Demands,
}

/// The columns at the positions `left_out` are not among the plan's outputs.
pub fn lower(query: &Query, left_out: &[usize], nullable: &[String]) -> Lowered<Plan> {
    let mut lowering = Lowering { demands: Demands::new(query), ..Lowering::default() };
    let Selected { mut node, columns, .. } = lowering.query(query)?;
    let mut plan = lowering.plan;
    for (_, column) in columns.into_iter().enumerate().filter(|(index, _)| !left_out.contains(index)) {
        let mut output = column;
        if plan.outputs.contains(&column) {
            output = plan.column(plan.type_of(column).clone());
            node = plan.map(node, vec![(output, column.into())]);
        }
        plan.outputs.push(output);
    }
    plan.root = node;
    check_size(&plan)?;
    plan.find_nullable(nullable);
    physical::optimize(&mut plan);
    plan.below(plan.root).into_iter().try_for_each(|id| check_operator(&plan, id))?;
    Ok(plan)
}

fn check_operator(plan: &Plan, id: NodeId) -> Lowered<()> {
    let op = &plan[id].op;
    let follows_clock =
        matches!(op, Op::Filter { .. }) || (matches!(op, Op::Map { .. } | Op::Expand { .. }) && plan.is_generated(id));
    if op.reads_clock() && !follows_clock {
        return Err(Unsupported(
            "it reads the clock (now(), current_date or their like) outside WHERE, ON and HAVING".into(),
        ));
    }
    if !plan.fits(op, plan[id].columns.len()) {
        return Err(Unsupported(format!("one of its steps needs over {MOST_STORED_COLUMNS} columns")));
    }
    match plan
        .available(op)
        .into_iter()
        .map(|it| plan.type_of(it))
        .find(|it| op.is_stored() && it.class == Class::Pseudo)
    {
        Some(of) => Err(Unsupported(format!("it would have to store a value of type {}", of.name))),
        None => Ok(()),
    }
}

fn too_large() -> Unsupported {
    Unsupported(format!("its plan has over {LARGEST_PLAN} operators, or is over {DEEPEST_PLAN} deep"))
}

fn check_size(plan: &Plan) -> Lowered<()> {
    let nodes = plan.below(plan.root);
    let mut depths: HashMap<NodeId, usize> = HashMap::new();
    for &id in &nodes {
        depths.insert(id, 1 + plan[id].op.inputs().iter().map(|input| depths[input]).max().unwrap_or(0));
    }
    if nodes.len() > LARGEST_PLAN || depths[&plan.root] > DEEPEST_PLAN {
        return Err(too_large());
    }
    Ok(())
}

impl Lowering {
    pub fn scope(&mut self, levels_up: usize) -> &mut Scope {
        let index = self.scopes.len() - 1 - levels_up;
        &mut self.scopes[index]
    }

    pub fn query(&mut self, query: &Query) -> Lowered<Selected> {
        // Rewriting leaves unused nodes behind, so this only stops early what is far too large.
        if self.plan.size() > 3 * LARGEST_PLAN {
            return Err(too_large());
        }
        self.scopes.push(Scope::default());
        for cte in query.ctes.iter().filter(|cte| cte.readers > 0) {
            let selected = self.query(&cte.query)?;
            if cte.readers > 1 {
                self.plan.share(selected.node);
            }
            self.scope(0).ctes.insert(cte.name.clone(), selected);
        }
        let demand = self.demands.of(query);
        self.scope(0).keeps_order = demand.from;
        let Selected { mut node, order, .. } = match &query.set_operation {
            Some(operation) => self.set_operation(query, operation)?,
            None => self.joined(query, &query.from)?,
        };
        self.scope(0).order = order;
        if let Some(grouping) = &query.grouping {
            self.scope(0).keeps_order = false;
            node = self.group(node, grouping)?;
        }
        node = self.windows(node, query)?;
        self.scope(0).keeps_order = demand.select_list;
        // Set-returning functions run in step with each other, also those that only `ORDER BY` has.
        let is_needed = |&index: &usize| index < query.width || matches!(query.targets[index].kind, ScalarKind::Set(_));
        let mut columns =
            self.targets(&mut node, query, &(0..query.targets.len()).filter(is_needed).collect::<Vec<_>>())?;
        columns.truncate(query.width);
        let sorted = self.sort_keys(&mut node, query, &query.order)?;
        if let Some(distinct) = &query.distinct {
            node = self.distinct(node, query, distinct, &columns)?;
        }
        let mut order = std::mem::take(&mut self.scope(0).order);
        let passes_rows_on = query.grouping.is_none() && query.distinct.is_none() && query.windows.is_empty();
        if !(demand.result || (passes_rows_on && sorted.is_empty())) {
            order = RowOrder::default();
        }
        if let Some(limit) = &query.limit {
            node = self.limit(node, sorted.clone(), order.ties(&columns_of(&sorted)), limit)?;
        }
        self.scopes.pop();
        let order = order.sorted_by(&sorted);
        let mut kept = [&columns[..], &order.columns()].concat();
        kept.sort();
        kept.dedup();
        Ok(Selected { node: self.plan.keep(node, kept), columns, order })
    }

    /// The scalar over the rows of `node`, to which is added whatever it needs.
    pub fn expr(&mut self, node: &mut NodeId, scalar: &Scalar) -> Lowered<Expr> {
        Ok(match &scalar.kind {
            ScalarKind::Column { levels_up, item, number } => {
                match self.scope(*levels_up).columns.get(&(*item, *number)) {
                    Some(column) => column.into(),
                    None => return Err(Unsupported::construct("a column that is out of reach")),
                }
            }
            ScalarKind::Sql(sql, arguments) => Expr::Sql(sql.clone(), self.exprs(node, arguments)?),
            ScalarKind::Compare(comparison, sides) => Expr::Compare(comparison.clone(), self.exprs(node, sides)?),
            ScalarKind::GroupKey(index) => self.scope(0).group_keys[*index].into(),
            ScalarKind::Aggregate { levels_up, index } => self.scope(*levels_up).aggregates[*index].into(),
            ScalarKind::Grouping { levels_up, index } => self.scope(*levels_up).grouping_calls[*index].into(),
            ScalarKind::Window(index) => self.scope(0).window_calls[*index].into(),
            ScalarKind::Output(index) => self.scope(0).outputs[*index].clone(),
            ScalarKind::Literal(literal) => Expr::Literal(literal.clone()),
            ScalarKind::Clock => Expr::Clock,
            ScalarKind::Not(inner) => Expr::new(sql!("(NOT $1)"), [self.expr(node, inner)?]),
            ScalarKind::Sublink(link) => self.sublink(node, link, &scalar.of)?,
            ScalarKind::Set(inner) => self.expr(node, inner)?,
        })
    }

    pub fn exprs(&mut self, node: &mut NodeId, scalars: &[Scalar]) -> Lowered<Vec<Expr>> {
        scalars.iter().map(|scalar| self.expr(node, scalar)).collect()
    }

    /// Adds each scalar to `node` as a column. Those that return sets stay in one select list of their own.
    pub fn columns(&mut self, node: &mut NodeId, scalars: &[Scalar]) -> Lowered<Vec<Col>> {
        let (mut columns, mut sets) = (Vec::new(), Vec::new());
        for (value, scalar) in self.exprs(node, scalars)?.into_iter().zip(scalars) {
            if let ScalarKind::Set(_) = scalar.kind {
                sets.push((self.plan.column(scalar.of.clone()), value));
                columns.extend(sets.last().map(|(column, _)| *column));
            } else {
                columns.push(self.plan.compute(node, value, &scalar.of));
            }
        }
        if !sets.is_empty() {
            let list = Sql::list((1..=sets.len()).map(|n| sql!("${n}", n)));
            let (mut added, values): (Vec<Col>, Vec<Expr>) = sets.into_iter().unzip();
            let mut item = Expr::new(sql!("(SELECT {list})", list), values);
            if self.scope(0).keeps_order {
                let outer = std::mem::take(&mut self.scope(0).order);
                let outer = self.without_ties(node, &outer);
                let inner;
                (item, inner) = self.numbered(item, &mut added);
                self.scope(0).order = outer.around(&inner);
            }
            *node = self.plan.add(Op::Expand { input: *node, item, added, optional: None });
        }
        Ok(columns)
    }
}
