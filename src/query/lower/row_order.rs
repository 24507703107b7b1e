//! The order in which PostgreSQL passes rows from one clause to the next.
//!
//! SQL does not promise that order, but users count on it. A plan's rows have none, so the order travels with them
//! as sort keys, which each clause that depends on it adds to its own.

use super::select::{Lowering, Selected};
use crate::plan::{Col, Expr, NodeId, Op, Over, Ranking, Reach, SortKey, Window, WindowCall};
use crate::sql::{Class, Sql, Type, sql};

#[derive(Clone, Default)]
pub struct RowOrder {
    pub keys: Vec<SortKey>,
    /// Whether it is only what the sort for a window or for `DISTINCT ON` left behind. The next sort undoes that.
    pub is_incidental: bool,
    /// Whether it is known that no two rows tie.
    pub is_total: bool,
}

impl RowOrder {
    /// The order of rows that this column numbers.
    pub fn by_position(position: Col) -> Self {
        Self { keys: vec![SortKey::ascending(position)], is_incidental: false, is_total: true }
    }

    pub fn columns(&self) -> Vec<Col> {
        columns_of(&self.keys)
    }

    fn is_asked_for(&self) -> bool {
        !self.is_incidental && !self.keys.is_empty()
    }

    /// Whether rows that tie stay in this order when they are sorted by these columns.
    fn survives(&self, sorted: &[Col]) -> bool {
        let leading = self.leading(sorted).columns();
        !self.is_incidental || sorted.iter().all(|column| leading.contains(column))
    }

    /// The keys that decide among the rows that tie in these columns.
    pub fn ties(&self, sorted: &[Col]) -> Vec<SortKey> {
        if !self.survives(sorted) {
            return Vec::new();
        }
        self.keys.iter().filter(|key| !sorted.contains(&key.column)).cloned().collect()
    }

    /// The order after `ORDER BY`.
    pub fn sorted_by(&self, keys: &[SortKey]) -> Self {
        if keys.is_empty() {
            return self.clone();
        }
        let sorted = columns_of(keys);
        let is_total = self.is_total && self.survives(&sorted);
        Self { keys: [keys, &self.ties(&sorted)].concat(), is_incidental: false, is_total }
    }

    /// The order after a sort that PostgreSQL makes for its own ends.
    pub fn incidentally_sorted_by(&self, keys: &[SortKey]) -> Self {
        Self { is_incidental: !self.is_asked_for(), ..self.sorted_by(keys) }
    }

    /// What is left of the order once only these columns are.
    pub fn leading(&self, columns: &[Col]) -> Self {
        let keys = self.keys.iter().take_while(|key| columns.contains(&key.column)).cloned().collect();
        Self { keys, is_incidental: self.is_incidental, is_total: false }
    }

    /// The order of a nested loop with these rows on the outside.
    pub fn around(&self, inner: &Self) -> Self {
        Self {
            keys: [&self.keys[..], &inner.keys].concat(),
            is_incidental: !self.is_asked_for() && !inner.is_asked_for(),
            is_total: self.is_total && inner.is_total,
        }
    }
}

pub fn columns_of(keys: &[SortKey]) -> Vec<Col> {
    keys.iter().map(|key| key.column).collect()
}

impl Lowering {
    /// Adds one more column to an item of `FROM` that reads no table: the position of each row.
    pub fn numbered(&mut self, item: Expr, columns: &mut Vec<Col>) -> (Expr, RowOrder) {
        let position = self.plan.column(Type::bigint());
        columns.push(position);
        let numbered = Expr::new(sql!("(SELECT *, row_number() OVER () FROM $1 AS numbered)"), [item]);
        (numbered, RowOrder::by_position(position))
    }

    /// The order of a join. The rows that a lateral item has for one left row stay together.
    pub fn joined_order(&mut self, left: &mut Selected, right: &Selected) -> RowOrder {
        if !self.scope(0).keeps_order {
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
        let is_sortable = |column: &Col| {
            let of = self.plan.type_of(*column);
            of.equal_is_identical || of.width.is_some() || of.class == Class::Numeric
        };
        let key = self.plan.strict_key(*node).filter(|key| key.iter().all(is_sortable));
        let identity = key.unwrap_or_else(|| self.add_identity(node));
        let keys = order.keys.iter().cloned().chain(identity.into_iter().map(SortKey::ascending)).collect();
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
        let copy = self.plan.column(Type::bigint());
        let ranking = Ranking::RowNumber;
        *node = self.plan.add(Op::Window(Window {
            input: *node,
            over: Over { partition: vec![digest], order: Vec::new() },
            ties: Vec::new(),
            frame: Expr::constant(Sql::default()),
            calls: vec![WindowCall {
                column: copy,
                call: Expr::constant(ranking.call()),
                reach: Reach::Ranking(ranking),
            }],
        }));
        vec![digest, copy]
    }

    /// The order of `UNION ALL`: one branch after the other, each in its own order. Gives with it each branch's
    /// values for the keys.
    pub fn appended_order(&mut self, branches: &[Selected]) -> (RowOrder, Vec<Vec<(Col, Expr)>>) {
        let branch_number = self.plan.column(Type::integer());
        let mut keys: Vec<SortKey> = Vec::new();
        let mut values = Vec::new();
        for (number, branch) in branches.iter().enumerate() {
            let mut own = vec![(branch_number, Expr::integer(number as i64))];
            let mut next = 0;
            // Branches share the keys that sort alike, so that many branches do not make many columns.
            for key in &branch.order.keys {
                let of = self.plan.type_of(key.column).clone();
                let is_alike =
                    |other: &SortKey| other.template() == key.template() && *self.plan.type_of(other.column) == of;
                next += keys[next..].iter().take_while(|other| !is_alike(other)).count();
                if next == keys.len() {
                    keys.push(SortKey { column: self.plan.column(of), ..key.clone() });
                }
                own.push((keys[next].column, key.column.into()));
                next += 1;
            }
            values.push(own);
        }
        for own in &mut values {
            for key in &keys {
                if own.iter().all(|(column, _)| *column != key.column) {
                    own.push((key.column, Expr::null(self.plan.type_of(key.column))));
                }
            }
        }
        keys.insert(0, SortKey::ascending(branch_number));
        let is_total = branches.iter().all(|branch| branch.order.is_total || self.plan.has_one_row(branch.node));
        (RowOrder { keys, is_incidental: false, is_total }, values)
    }
}
