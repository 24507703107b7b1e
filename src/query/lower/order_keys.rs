//! Adds columns that stand for an order which no column of the query has: the position of a function's row, the number
//! of a union's branch, and the identity of a row.

use super::lowering::{Lowering, Selected, Ties};
use super::row_order::{RowOrder, columns_of};
use crate::plan::{Col, Expr, NodeId, Op, Over, Ranking, SortKey, Window, WindowCall};
use crate::sql::{Class, Type, sql};

impl Lowering {
    /// Gives an item of `FROM` that reads no table one more column: the position of each row.
    pub fn number_rows(&mut self, item: &mut Expr, columns: &mut Vec<Col>) -> RowOrder {
        let position = self.plan.column(Type::bigint());
        columns.push(position);
        *item = Expr::new(sql!("(SELECT *, row_number() OVER () FROM $1 AS numbered)"), [item.clone()]);
        RowOrder::by_position(position)
    }

    /// The order of a join. The rows that a lateral item has for one left row stay together.
    pub fn joined_order(&mut self, left: &mut Selected, right: &Selected) -> RowOrder {
        let is_open = self.ties == Ties::Open && !self.plan.has_one_row(left.node);
        if is_open || !self.scope().keeps_order {
            return RowOrder::default();
        }
        let left_columns = &self.plan[left.node].columns;
        let is_lateral = self.plan.free(right.node).iter().any(|column| left_columns.contains(column));
        if is_lateral && !right.order.keys.is_empty() {
            left.order = self.without_ties(&mut left.node, &left.order);
        }
        left.order.around(&right.order)
    }

    /// The order with further keys that tell all the node's rows apart.
    pub fn without_ties(&mut self, node: &mut NodeId, order: &RowOrder) -> RowOrder {
        if order.is_total || self.plan.has_one_row(*node) {
            return RowOrder { is_total: true, ..order.clone() };
        }
        let identity = match self.plan.strict_key(*node) {
            Some(key) if key.iter().all(|&column| is_sortable(self.plan.type_of(column))) => key,
            _ => self.add_identity(node),
        };
        let mut keys = order.keys.clone();
        keys.extend(identity.into_iter().map(SortKey::ascending));
        RowOrder { keys, is_incidental: !order.is_asked_for(), is_total: true }
    }

    /// Gives rows without a key a digest of their values, and a number among the rows with that digest.
    fn add_identity(&mut self, node: &mut NodeId) -> Vec<Col> {
        let mut values = self.plan[*node].columns.clone();
        let width = values.len();
        values.retain(|&column| self.plan.type_of(column).class != Class::Pseudo);
        let digest = Expr::new(sql!("pg_catalog.sha256($1)"), [Expr::image(&values)]);
        let digest = self.plan.compute(node, digest, &Type::image());
        // A window stores its rows, which it cannot do with a `record` among them.
        if values.len() < width {
            return vec![digest];
        }
        let copy_number = self.plan.column(Type::bigint());
        *node = self.plan.add(Op::Window(Window {
            input: *node,
            over: Over { partition: vec![digest], order: Vec::new() },
            ties: Vec::new(),
            calls: vec![WindowCall::ranking(copy_number, Ranking::RowNumber)],
        }));
        vec![digest, copy_number]
    }

    /// The order of `UNION ALL`: one branch after the other, each in its own order. Also gives each branch's values for
    /// the keys of that order. A branch has NULL for the keys that only other branches use.
    pub fn appended_order(&mut self, branches: &[Selected]) -> (RowOrder, Vec<Vec<(Col, Expr)>>) {
        let branch_number = self.plan.column(Type::integer());
        let mut keys = Vec::new();
        let mut values_by_branch = Vec::new();
        for (number, branch) in (0..).zip(branches) {
            let mut values = vec![(branch_number, Expr::integer(number))];
            values.extend(self.share_keys(&branch.order, &mut keys));
            values_by_branch.push(values);
        }
        for values in &mut values_by_branch {
            let mut unused = columns_of(&keys);
            unused.retain(|key| values.iter().all(|(column, _)| column != key));
            values.extend(self.nulls(unused));
        }
        keys.insert(0, SortKey::ascending(branch_number));
        let is_total = branches.iter().all(|branch| branch.order.is_total || self.plan.has_one_row(branch.node));
        (RowOrder { keys, is_incidental: false, is_total }, values_by_branch)
    }

    /// Finds a key in `shared` for each key of a branch, in the same order, and adds those that are missing. Branches
    /// share the keys that sort alike, so that many branches do not make many columns.
    fn share_keys(&mut self, order: &RowOrder, shared: &mut Vec<SortKey>) -> Vec<(Col, Expr)> {
        let mut values = Vec::new();
        let mut next = 0;
        for key in &order.keys {
            while next < shared.len() && !self.sort_alike(&shared[next], key) {
                next += 1;
            }
            if next == shared.len() {
                let column = self.plan.column(self.plan.type_of(key.column).clone());
                shared.push(SortKey { column, ..key.clone() });
            }
            values.push((shared[next].column, key.column.into()));
            next += 1;
        }
        values
    }

    fn sort_alike(&self, one: &SortKey, other: &SortKey) -> bool {
        one.template() == other.template() && self.plan.type_of(one.column) == self.plan.type_of(other.column)
    }
}

fn is_sortable(of: &Type) -> bool {
    of.equal_is_identical || of.width.is_some() || of.class == Class::Numeric
}
