//! Lowers `FROM` and `WHERE`.

use super::row_order::RowOrder;
use super::select::{Lowered, Lowering, Selected};
use crate::plan::{Expr, JoinKind, NodeId, Op};
use crate::query::syntax::{ItemKind, Joined, Query, Scalar, Unsupported};

impl Lowering {
    /// Its columns come into scope, so it selects none.
    pub fn joined(&mut self, query: &Query, joined: &Joined) -> Lowered<Selected> {
        match joined {
            Joined::Item(index) => self.item(query, *index),
            Joined::Inner(parts, conditions) => {
                let mut left = Selected::new(self.plan.add(Op::Unit), Vec::new());
                for (index, part) in parts.iter().enumerate() {
                    let right = self.joined(query, part)?;
                    left.order = if index == 0 { right.order } else { self.joined_order(&mut left, &right) };
                    left.node = self.plan.apply(left.node, right.node, JoinKind::Inner, Vec::new());
                }
                Ok(Selected { node: self.filter(left.node, conditions)?, ..left })
            }
            Joined::Outer { sides, full, on } => {
                let (mut left, right) = (self.joined(query, &sides[0])?, self.joined(query, &sides[1])?);
                let order = self.joined_order(&mut left, &right);
                let node = if *full {
                    self.full_join(left.node, right.node, on)?
                } else {
                    self.outer_join(left.node, right.node, JoinKind::Left, on)?
                };
                Ok(Selected { node, columns: Vec::new(), order })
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
        let nulls = self.plan[left].columns.iter().map(|&it| (it, Expr::null(self.plan.type_of(it)))).collect();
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
                self.renamed(cte.ok_or_else(|| Unsupported::construct("a recursive CTE"))?)
            }
            ItemKind::Generated { rows, columns: types, has_ordinality } => {
                let mut input = self.plan.add(Op::Unit);
                let mut item = self.expr(&mut input, rows)?;
                numbers.extend(types.iter().map(|(number, _)| number));
                let columns: Vec<_> = types.iter().map(|(_, of)| self.plan.column(of.clone())).collect();
                let (mut added, mut order) = (columns.clone(), RowOrder::default());
                if self.scope(0).keeps_order {
                    match columns.last() {
                        Some(&position) if *has_ordinality => order = RowOrder::by_position(position),
                        _ => (item, order) = self.numbered(item, &mut added),
                    }
                }
                Selected { node: self.plan.add(Op::Expand { input, item, added, optional: None }), columns, order }
            }
            ItemKind::Unused => Selected::new(self.plan.add(Op::Unit), Vec::new()),
        };
        let numbers = numbers.into_iter().chain(1..).map(|number| (index, number));
        self.scope(0).columns.extend(numbers.zip(selected.columns.iter().copied()));
        if let Some(row) = &item.whole_row {
            let column = self.columns(&mut selected.node, std::slice::from_ref(row))?[0];
            self.scope(0).columns.insert((index, 0), column);
        }
        Ok(selected)
    }

    /// A CTE's rows under new column numbers, for one of its readers.
    fn renamed(&mut self, cte: Selected) -> Selected {
        let Selected { node, columns: mut originals, mut order } = cte;
        let width = originals.len();
        for column in order.columns() {
            if !order.is_incidental || !originals.contains(&column) {
                originals.push(column);
            }
        }
        let (node, mut columns) = self.plan.rename(node, &originals);
        for key in &mut order.keys {
            if let Some(index) = originals.iter().position(|&column| column == key.column) {
                key.column = columns[index];
            }
        }
        columns.truncate(width);
        Selected { node, columns, order }
    }
}
