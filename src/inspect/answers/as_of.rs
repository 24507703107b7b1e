//! An as-of join leaves open which of the right rows of the nearest time it takes.
//!
//! So it is split in three. Each left key and time gets its nearest right key and time, which has no leeway. A top-k
//! keeps one right row of each key and time. Two left joins bring those together.

use super::leeway::{Answers, certain};
use crate::delta;
use crate::delta::clauses::{as_input, columns_and};
use crate::error::{Error, Result};
use crate::plan::{AsOf, Col, Expr, Join, JoinKind, Node, NodeId, Op, Over, Plan, Ranking, TopK};
use crate::sql::{Sql, sql};

pub struct Split {
    /// The node with the nearest times, and its rows.
    pub nearest: (NodeId, Answers),
    /// The nodes to compute from that and from the inputs. The last has the rows of the as-of join.
    pub steps: [NodeId; 3],
}

pub fn split(plan: &mut Plan, columns: &[Col], as_of: &AsOf, inputs: &[Answers]) -> Result<Split> {
    let left = Side::new(plan, [vec![as_of.left_time], as_of.left_keys()].concat(), &inputs[0])?;
    let right = Side::new(plan, [vec![as_of.right_time], as_of.right_keys()].concat(), &inputs[1])?;
    if inputs[1].has_optional_rows {
        return Err(open_search());
    }
    let search = AsOf {
        left: left.node,
        right: right.node,
        keys: left.copies.iter().copied().zip(right.copies.iter().copied()).skip(1).collect(),
        left_time: left.copies[0],
        order: as_of.order,
        right_time: right.copies[0],
        ties: Vec::new(),
    };
    let copies = [&left.copies[..], &right.copies].concat();
    let rows = as_input(&delta::as_of_by_merge(plan, &search, &copies, None, &left.query, &right.query));
    let answers = Answers::single(sql!("SELECT {list} FROM {rows}", list = columns_and(&copies, [certain()]), rows));
    let nearest = plan.push(Node { op: Op::Unit, columns: copies });

    let over = Over { partition: right.columns.clone(), order: as_of.ties.clone() };
    let first_rows = plan.add(Op::TopK(TopK { input: as_of.right, over, ranking: Ranking::RowNumber, count: 1 }));
    let dated = Join { left: as_of.left, right: nearest, kind: JoinKind::Left, on: left.equalities(plan) };
    let dated = plan.add(Op::Join(dated));
    let joined = Join { left: dated, right: first_rows, kind: JoinKind::Left, on: right.equalities(plan) };
    let joined = plan.push(Node { op: Op::Join(joined), columns: columns.to_vec() });
    Ok(Split { nearest: (nearest, answers), steps: [first_rows, dated, joined] })
}

fn open_search() -> Error {
    Error::InvalidQuery("looks for the nearest among rows that are left open".into())
}

/// The distinct times and keys of an input, under new names.
struct Side {
    /// The time, and then the keys.
    columns: Vec<Col>,
    copies: Vec<Col>,
    /// Stands for the query in the plan.
    node: NodeId,
    query: Sql,
}

impl Side {
    fn new(plan: &mut Plan, columns: Vec<Col>, input: &Answers) -> Result<Self> {
        if !input.unequal_among(&columns).is_empty() {
            return Err(open_search());
        }
        let copies: Vec<Col> = columns.iter().map(|&column| plan.column(plan.type_of(column).clone())).collect();
        let renamed = columns.iter().zip(&copies).map(|(column, copy)| sql!("{column} AS {copy}", column, copy));
        let query = sql!("SELECT DISTINCT {list} FROM {input}", list = Sql::list(renamed), input = input.item());
        let node = plan.push(Node { op: Op::Unit, columns: copies.clone() });
        Ok(Self { columns, copies, node, query })
    }

    fn equalities(&self, plan: &Plan) -> Vec<Expr> {
        let pairs = self.columns.iter().zip(&self.copies);
        pairs.map(|(&column, &copy)| Expr::equal(column, copy, plan.type_of(column))).collect()
    }
}
