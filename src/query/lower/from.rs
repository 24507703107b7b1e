//! Lowers `FROM` and `WHERE`.

use super::lowering::{Lowering, Selected};
use super::row_order::RowOrder;
use crate::plan::{Col, JoinKind, NodeId, Op, Source};
use crate::query::syntax::{IfSupported, ItemKind, Joined, Query, Scalar, TableColumn, unsupported};
use crate::sql::Type;

impl Lowering {
    /// Brings the columns of the joined items into scope. Callers find them there, and not in the result.
    pub fn joined(&mut self, query: &Query, joined: &Joined) -> IfSupported<Selected> {
        match joined {
            Joined::Item(index) => self.item(query, *index),
            Joined::Inner(parts, conditions) => {
                let mut left = Selected::unordered(self.plan.add(Op::Unit), Vec::new());
                for (index, part) in parts.iter().enumerate() {
                    let right = self.joined(query, part)?;
                    left.order = if index == 0 { right.order } else { self.joined_order(&mut left, &right) };
                    left.node = self.plan.apply(left.node, right.node, JoinKind::Inner, Vec::new());
                }
                left.node = self.filter(left.node, conditions)?;
                Ok(left)
            }
            Joined::Outer { sides, full, on } => {
                let mut left = self.joined(query, &sides[0])?;
                let right = self.joined(query, &sides[1])?;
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
    fn outer_join(
        &mut self,
        mut left: NodeId,
        mut right: NodeId,
        kind: JoinKind,
        on: &[Scalar],
    ) -> IfSupported<NodeId> {
        let (with_subquery, plain): (Vec<Scalar>, Vec<Scalar>) = on.iter().cloned().partition(Scalar::has_sublink);
        let mut on = self.exprs(&mut right, &plain)?;
        let mut filters = Vec::new();
        for condition in with_subquery {
            match self.equality_with_nearest(&mut left, right, &on, &condition)? {
                Some(equality) => on.push(equality),
                None => filters.push(condition),
            }
        }
        let right = self.filter(right, &filters)?;
        Ok(self.plan.apply(left, right, kind, on))
    }

    /// A full join is a left join, and the right rows that have no match.
    fn full_join(&mut self, left: NodeId, right: NodeId, on: &[Scalar]) -> IfSupported<NodeId> {
        self.plan.share(left);
        self.plan.share(right);
        let nulls = self.nulls(self.plan[left].columns.clone());
        let unmatched = self.outer_join(right, left, JoinKind::Anti, on)?;
        let left_join = self.outer_join(left, right, JoinKind::Left, on)?;
        let padded = self.plan.map(unmatched, nulls);
        Ok(self.plan.add(Op::Union { inputs: vec![left_join, padded] }))
    }

    /// Lowers an item, and brings its columns into scope.
    pub fn item(&mut self, query: &Query, index: usize) -> IfSupported<Selected> {
        let item = &query.items[index];
        let mut selected = match &item.kind {
            ItemKind::Table(source, columns) => self.scan(source, columns),
            ItemKind::Subquery(subquery) => self.subquery_in_from(subquery)?,
            ItemKind::Cte { name, levels_up } => match self.outer_scope(*levels_up).ctes.get(name).cloned() {
                Some(cte) => self.renamed(cte),
                None => return unsupported("a CTE that is out of reach"),
            },
            ItemKind::Generated { rows, columns, has_ordinality } => self.generated(rows, columns, *has_ordinality)?,
            ItemKind::Unused => Selected::unordered(self.plan.add(Op::Unit), Vec::new()),
        };
        for (position, &column) in selected.columns.iter().enumerate() {
            self.scope().columns.insert((index, item.kind.column_number(position)), column);
            if let (ItemKind::Table(..), Some(alias)) = (&item.kind, &item.alias) {
                self.plan.user_names.tables.insert(column, alias.clone());
            }
        }
        if let Some(row) = &item.whole_row {
            let column = self.columns(&mut selected.node, std::slice::from_ref(row))?[0];
            self.scope().columns.insert((index, 0), column);
        }
        Ok(selected)
    }

    fn scan(&mut self, source: &Source, mentioned: &[TableColumn]) -> Selected {
        let columns: Vec<Col> = mentioned.iter().map(|column| self.plan.column(column.of.clone())).collect();
        let names = columns.iter().zip(mentioned).map(|(&column, stored)| (column, stored.name.clone())).collect();
        Selected::unordered(self.plan.add(Op::Scan { source: source.clone(), names }), columns)
    }

    fn generated(&mut self, rows: &Scalar, types: &[(usize, Type)], has_ordinality: bool) -> IfSupported<Selected> {
        let mut input = self.plan.add(Op::Unit);
        let mut item = self.expr(&mut input, rows)?;
        let columns: Vec<Col> = types.iter().map(|(_, of)| self.plan.column(of.clone())).collect();
        let mut added = columns.clone();
        let order = if !self.scope().keeps_order {
            RowOrder::default()
        } else if has_ordinality && let Some(&position) = columns.last() {
            RowOrder::by_position(position)
        } else {
            self.number_rows(&mut item, &mut added)
        };
        let node = self.plan.add(Op::Expand { input, item, added, optional: None });
        Ok(Selected { node, columns, order })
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
