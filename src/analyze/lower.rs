//! Lowers a query to a plan, one clause after the other.

use crate::plan::{Class, Col, Expr, NodeId, Plan, rewrite};
use crate::syntax::{Kind, Query, Scalar, Unsupported};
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
}

/// What the names of one query level stand for.
#[derive(Default)]
pub struct Scope {
    pub ctes: HashMap<String, Selected>,
    /// By item and column number.
    pub columns: HashMap<(usize, usize), Col>,
    pub group_keys: Vec<Col>,
    pub aggregates: Vec<Col>,
}

#[derive(Default)]
pub struct Lowering {
    pub plan: Plan,
    /// Innermost last.
    scopes: Vec<Scope>,
}

pub fn lower(query: &Query) -> Lowered<Plan> {
    let mut lowering = Lowering::default();
    let Selected { mut node, columns } = lowering.query(query)?;
    let mut plan = lowering.plan;
    for column in columns {
        let mut output = column;
        if plan.outputs.contains(&column) {
            output = plan.column(plan.type_of(column).clone());
            node = plan.map(node, vec![(output, column.into())]);
        }
        plan.outputs.push(output);
    }
    plan.root = node;
    check_size(&plan)?;
    rewrite::optimize(&mut plan);
    let stored = plan.below(plan.root).into_iter().filter(|&id| plan[id].op.is_stored());
    match stored.flat_map(|id| plan.available(&plan[id].op)).find(|&it| plan.type_of(it).class == Class::Pseudo) {
        Some(column) => {
            Err(Unsupported(format!("it would have to store a value of type {}", plan.type_of(column).name)))
        }
        None => Ok(plan),
    }
}

fn check_size(plan: &Plan) -> Lowered<()> {
    let nodes = plan.below(plan.root);
    let mut depths: HashMap<NodeId, usize> = HashMap::new();
    for &id in &nodes {
        depths.insert(id, 1 + plan[id].op.inputs().iter().map(|input| depths[input]).max().unwrap_or(0));
    }
    if nodes.len() > LARGEST_PLAN || depths[&plan.root] > DEEPEST_PLAN {
        return Err(Unsupported(format!("its plan has over {LARGEST_PLAN} operators, or is over {DEEPEST_PLAN} deep")));
    }
    Ok(())
}

impl Lowering {
    pub fn scope(&mut self, levels_up: usize) -> &mut Scope {
        let index = self.scopes.len() - 1 - levels_up;
        &mut self.scopes[index]
    }

    pub fn query(&mut self, query: &Query) -> Lowered<Selected> {
        self.scopes.push(Scope::default());
        for cte in query.ctes.iter().filter(|cte| cte.readers > 0) {
            let selected = self.query(&cte.query)?;
            if cte.readers > 1 {
                self.plan.share(selected.node);
            }
            self.scope(0).ctes.insert(cte.name.clone(), selected);
        }
        let mut node = match &query.set_operation {
            Some(operation) => self.set_operation(query, operation)?,
            None => self.joined(query, &query.from)?,
        };
        if let Some(grouping) = &query.grouping {
            node = self.group(node, grouping)?;
        }
        let columns = self.columns(&mut node, &query.targets[..query.width])?;
        self.scopes.pop();
        Ok(Selected { node, columns })
    }

    /// The scalar over the rows of `node`, to which is added whatever it needs.
    pub fn expr(&mut self, node: &mut NodeId, scalar: &Scalar) -> Lowered<Expr> {
        Ok(match &scalar.kind {
            Kind::Column { levels_up: 0, item, number } => match self.scope(0).columns.get(&(*item, *number)) {
                Some(column) => column.into(),
                None => return Err(Unsupported::construct("LATERAL")),
            },
            Kind::Column { .. } => return Err(Unsupported::construct("LATERAL")),
            Kind::Sql(sql, arguments) => Expr::Sql(sql.clone(), self.exprs(node, arguments)?),
            Kind::Compare(comparison, sides) => Expr::Compare(comparison.clone(), self.exprs(node, sides)?),
            Kind::GroupKey(index) => self.scope(0).group_keys[*index].into(),
            Kind::Aggregate(index) => self.scope(0).aggregates[*index].into(),
        })
    }

    pub fn exprs(&mut self, node: &mut NodeId, scalars: &[Scalar]) -> Lowered<Vec<Expr>> {
        scalars.iter().map(|scalar| self.expr(node, scalar)).collect()
    }

    /// Adds each scalar to `node` as a column.
    pub fn columns(&mut self, node: &mut NodeId, scalars: &[Scalar]) -> Lowered<Vec<Col>> {
        let values = self.exprs(node, scalars)?;
        Ok(values.into_iter().zip(scalars).map(|(value, scalar)| self.plan.compute(node, value, &scalar.of)).collect())
    }

    pub fn filter(&mut self, mut node: NodeId, conditions: &[Scalar]) -> Lowered<NodeId> {
        let conditions = self.exprs(&mut node, conditions)?;
        Ok(self.plan.filter(node, conditions))
    }
}
