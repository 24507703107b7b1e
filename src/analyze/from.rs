//! Lowers `FROM` and `WHERE`.

use super::lower::{Lowered, Lowering, Selected};
use crate::plan::{JoinKind, NodeId, Op, SortKey};
use crate::syntax::{ItemKind, Joined, Query, Scalar, Unsupported};

impl Lowering {
    pub fn joined(&mut self, query: &Query, joined: &Joined) -> Lowered<NodeId> {
        match joined {
            Joined::Item(index) => Ok(self.item(query, *index)?.node),
            Joined::Inner(parts, conditions) => {
                let mut node = self.plan.add(Op::Unit);
                for part in parts {
                    let right = self.joined(query, part)?;
                    node = self.plan.apply(node, right, JoinKind::Inner, Vec::new());
                }
                self.filter(node, conditions)
            }
            Joined::Outer { sides, full, on } => {
                let (left, right) = (self.joined(query, &sides[0])?, self.joined(query, &sides[1])?);
                if *full { self.full_join(left, right, on) } else { self.outer_join(left, right, JoinKind::Left, on) }
            }
        }
    }

    /// A condition with a subquery filters the right rows, which makes them depend on the left row.
    fn outer_join(&mut self, left: NodeId, mut right: NodeId, kind: JoinKind, on: &[Scalar]) -> Lowered<NodeId> {
        let (nested, plain): (Vec<Scalar>, Vec<Scalar>) = on.iter().cloned().partition(Scalar::has_sublink);
        let on = self.exprs(&mut right, &plain)?;
        let right = self.filter(right, &nested)?;
        Ok(self.plan.apply(left, right, kind, on))
    }

    /// A left join, and the right rows that have no match.
    fn full_join(&mut self, left: NodeId, right: NodeId, on: &[Scalar]) -> Lowered<NodeId> {
        self.plan.share(left);
        self.plan.share(right);
        let nulls = self.plan[left].columns.iter().map(|&it| (it, self.plan.type_of(it).null())).collect();
        let unmatched = self.outer_join(right, left, JoinKind::Anti, on)?;
        let inputs = vec![self.outer_join(left, right, JoinKind::Left, on)?, self.plan.map(unmatched, nulls)];
        Ok(self.plan.add(Op::Union { inputs }))
    }

    /// Lowers an item, and brings its columns into scope.
    pub fn item(&mut self, query: &Query, index: usize) -> Lowered<Selected> {
        let item = &query.items[index];
        let mut numbers: Vec<usize> = Vec::new();
        let mut selected = match &item.kind {
            ItemKind::Table(source, columns) => {
                numbers.extend(columns.iter().map(|(number, ..)| number));
                let names: Vec<_> =
                    columns.iter().map(|(_, name, of)| (self.plan.column(of.clone()), name.clone())).collect();
                let columns = names.iter().map(|(column, _)| *column).collect();
                Selected::new(self.plan.add(Op::Scan { source: source.clone(), names }), columns)
            }
            ItemKind::Subquery(subquery) => self.query(subquery)?,
            ItemKind::Cte { name, levels_up } => {
                let cte = self.scope(*levels_up).ctes.get(name).cloned();
                let cte = cte.ok_or_else(|| Unsupported::construct("a recursive CTE"))?;
                let sorted = cte.order.iter().map(|key| key.column);
                let (node, mut columns) =
                    self.plan.rename(cte.node, &cte.columns.iter().copied().chain(sorted).collect::<Vec<_>>());
                let order = cte.order.into_iter().zip(columns.split_off(cte.columns.len()));
                Selected { node, columns, order: order.map(|(key, column)| SortKey { column, ..key }).collect() }
            }
            ItemKind::Generated(rows, types) => {
                let mut input = self.plan.add(Op::Unit);
                let item = self.expr(&mut input, rows)?;
                numbers.extend(types.iter().map(|(number, _)| number));
                let added: Vec<_> = types.iter().map(|(_, of)| self.plan.column(of.clone())).collect();
                Selected::new(self.plan.add(Op::Expand { input, item, added: added.clone(), optional: None }), added)
            }
            ItemKind::Unused => Selected::new(self.plan.add(Op::Unit), Vec::new()),
        };
        let numbers = numbers.into_iter().chain(1..).map(|number| (index, number));
        self.scope(0).columns.extend(numbers.zip(selected.columns.iter().copied()));
        self.scope(0).order = selected.order.clone();
        if let Some(row) = &item.whole_row {
            let column = self.columns(&mut selected.node, std::slice::from_ref(row))?[0];
            self.scope(0).columns.insert((index, 0), column);
        }
        Ok(selected)
    }
}
