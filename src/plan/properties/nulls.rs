//! Infers the columns that are never NULL.

use crate::plan::{Col, JoinKind, NodeId, Op, Plan};

impl Plan {
    /// Sets [`Plan::nullable`], which must happen before the rewrites. A column that was nullable `before` stays so.
    /// A new `NOT NULL` constraint thus does not change the plan that the state tables were filled by.
    pub fn find_nullable(&mut self, before: &[String]) {
        let mut nullable = Vec::new();
        for (source, names) in self.scans() {
            for (column, name) in names {
                let column = column.to_string();
                if !source.not_null.contains(name) || before.contains(&column) {
                    nullable.push(column);
                }
            }
        }
        self.nullable = nullable;
    }

    /// Whether the column is one of a source's `NOT NULL` columns, on a side that no outer join pads with NULLs.
    pub fn is_never_null(&self, mut id: NodeId, mut column: Col) -> bool {
        // Each round follows the column one node down, toward its scan.
        loop {
            let inputs = match &self[id].op {
                Op::Scan { source, names } => {
                    let is_declared = column.definition_in(names).is_some_and(|name| source.not_null.contains(name));
                    return is_declared && !self.nullable.contains(&column.to_string());
                }
                Op::Map { input, computed } => {
                    if let Some(value) = column.definition_in(computed) {
                        let Some(original) = value.as_column() else { return false };
                        column = original;
                    }
                    vec![*input]
                }
                Op::Join(join) if join.kind != JoinKind::Inner => vec![join.left],
                Op::AsOf(as_of) => vec![as_of.left],
                Op::Union { .. } | Op::Group { .. } | Op::Accumulate(_) | Op::Loop(_) => return false,
                op => op.inputs(),
            };
            match inputs.into_iter().find(|&input| self[input].columns.contains(&column)) {
                Some(input) => id = input,
                None => return false,
            }
        }
    }
}
