//! How many elements of an array a query reads. Of `(array_agg(x ORDER BY y))[1]`, only the first row matters.

use crate::plan::{Col, Expr, Op, Plan};
use crate::sql::Sql;

/// Stands for the array in a piece of SQL. No SQL has this character.
const MARK: &str = "\0";

impl Plan {
    /// The highest subscript by which the column is read, if it is read by constant subscripts and in no other way.
    pub fn last_element_read(&self, array: Col) -> Option<i64> {
        let mut copies = vec![array];
        let mut last = 1;
        for id in self.below(self.root) {
            let op = &self[id].op;
            let has_array = |columns: &[Col]| columns.iter().any(|column| copies.contains(column));
            if !op.inputs().into_iter().any(|input| has_array(&self[input].columns)) {
                continue;
            }
            match op {
                Op::Map { computed, .. } => {
                    for (column, value) in computed {
                        match value.as_column() {
                            Some(original) if copies.contains(&original) => copies.push(*column),
                            _ => last = last.max(last_subscript(value, &copies)?),
                        }
                    }
                }
                Op::Filter { .. } | Op::Expand { .. } | Op::Join(_) => {
                    for expression in op.expressions() {
                        last = last.max(last_subscript(expression, &copies)?);
                    }
                }
                Op::Union { .. } | Op::Arrange { .. } | Op::Group { .. } | Op::Window(_) | Op::TopK(_)
                    if op.reads().iter().all(|column| !copies.contains(column)) => {}
                _ => return None,
            }
        }
        if self.outputs.iter().any(|output| copies.contains(output)) { None } else { Some(last) }
    }
}

/// Gives 0 if the expression does not read the arrays, and `None` if it reads one of them whole.
fn last_subscript(expression: &Expr, arrays: &[Col]) -> Option<i64> {
    if !expression.reads_any(arrays) {
        return Some(0);
    }
    let marked = expression.replace(&|part| {
        let is_array = arrays.contains(&part.as_column()?);
        is_array.then(|| Expr::constant(Sql::trusted(MARK.into())))
    });
    let text = marked.to_sql();
    let pieces: Vec<&str> = text.as_str().split(MARK).collect();
    let mut last = 0;
    for (before, after) in pieces.iter().zip(&pieces[1..]) {
        // PostgreSQL prints an element as `($1)[2]`, and a slice as `($1)[1:3]`.
        before.strip_suffix('(')?;
        let (subscript, _) = after.strip_prefix(")[")?.split_once(']')?;
        if !subscript.chars().all(|character| character.is_ascii_digit() || character == ':') {
            return None;
        }
        last = last.max(subscript.rsplit(':').next()?.parse().ok()?);
    }
    Some(last)
}
