//! Inference of the columns that are never NULL.

use crate::plan::{Col, JoinKind, NodeId, Op, Plan};

impl Plan {
    /// Must come before the rewrites. A column that was nullable `before` stays so, which keeps the plan that its
    /// stores were filled by.
    pub fn find_nullable(&mut self, before: &[String]) {
        let mut found = Vec::new();
        for (source, names) in self.scans() {
            let named = names.iter().map(|(column, name)| (column.to_string(), source.not_null.contains(name)));
            found.extend(named.filter(|(it, is_required)| !is_required || before.contains(it)).map(|(it, _)| it));
        }
        self.nullable = found;
    }

    /// Whether the column is one of a source's `NOT NULL` columns, on a side that no outer join pads.
    pub fn is_never_null(&self, mut id: NodeId, mut column: Col) -> bool {
        loop {
            let inputs = match &self[id].op {
                Op::Scan { source, names } => {
                    let is_required = names.iter().any(|(it, name)| *it == column && source.not_null.contains(name));
                    return is_required && !self.nullable.contains(&column.to_string());
                }
                Op::Map { input, computed } => {
                    if let Some((_, value)) = computed.iter().find(|(it, _)| *it == column) {
                        let Some(original) = value.as_column() else { return false };
                        column = original;
                    }
                    vec![*input]
                }
                Op::Join(join) if join.kind != JoinKind::Inner => vec![join.left],
                Op::Union { .. } | Op::Group { .. } | Op::Accumulate(_) => return false,
                op => op.inputs(),
            };
            let Some(input) = inputs.into_iter().find(|&input| self[input].columns.contains(&column)) else {
                return false;
            };
            id = input;
        }
    }
}
