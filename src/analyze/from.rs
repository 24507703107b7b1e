//! Lowers `FROM` and `WHERE`.

use super::lower::{Lowered, Lowering, Selected};
use crate::plan::{NodeId, Op};
use crate::syntax::{ItemKind, Joined, Query, Unsupported};

impl Lowering {
    pub fn joined(&mut self, query: &Query, joined: &Joined) -> Lowered<NodeId> {
        match joined {
            Joined::Item(index) => Ok(self.item(query, *index)?.node),
            Joined::Inner(parts, conditions) => {
                let mut node = self.plan.add(Op::Unit);
                for part in parts {
                    let right = self.joined(query, part)?;
                    node = self.plan.join(node, right, Vec::new());
                }
                self.filter(node, conditions)
            }
        }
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
                Selected { node: self.plan.add(Op::Scan { source: source.clone(), names }), columns }
            }
            ItemKind::Subquery(subquery) => self.query(subquery)?,
            ItemKind::Cte { name, levels_up } => {
                let cte = self.scope(*levels_up).ctes.get(name).cloned();
                let cte = cte.ok_or_else(|| Unsupported::construct("a recursive CTE"))?;
                let (node, columns) = self.plan.rename(cte.node, &cte.columns);
                Selected { node, columns }
            }
            ItemKind::Generated(rows, types) => {
                let mut input = self.plan.add(Op::Unit);
                let item = self.expr(&mut input, rows)?;
                if !item.columns().is_empty() {
                    return Err(Unsupported::construct("LATERAL"));
                }
                let added: Vec<_> = types.iter().map(|of| self.plan.column(of.clone())).collect();
                Selected { node: self.plan.add(Op::Expand { input, item, added: added.clone() }), columns: added }
            }
            ItemKind::Unused => Selected { node: self.plan.add(Op::Unit), columns: Vec::new() },
        };
        let numbers = numbers.into_iter().chain(1..).map(|number| (index, number));
        self.scope(0).columns.extend(numbers.zip(selected.columns.iter().copied()));
        if let Some(row) = &item.whole_row {
            let column = self.columns(&mut selected.node, std::slice::from_ref(row))?[0];
            self.scope(0).columns.insert((index, 0), column);
        }
        Ok(selected)
    }
}
