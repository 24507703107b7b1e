//! A plan as text: one line for each node, inputs first.

use super::{Col, Expr, JoinKind, NodeId, Op, Plan, SortKey};
use crate::sql::{Sql, sql};
use std::fmt;

fn definitions<'a>(columns: impl Iterator<Item = (&'a Col, &'a Expr)>) -> Sql {
    Sql::list(columns.map(|(column, value)| sql!("{column} := {value}", column, value)))
}

impl Plan {
    pub fn describe(&self, id: NodeId) -> String {
        let operator = match &self[id].op {
            Op::Unit => "unit".into(),
            Op::Scan { source, names } => {
                let names =
                    names.iter().map(|(column, name)| sql!("{column} := {name}", column, name = Sql::name(name)));
                format!("scan {} [{}]", source.name, Sql::list(names))
            }
            Op::Filter { input, conditions } => format!("filter #{input} where {}", Sql::all(conditions)),
            Op::Map { input, computed } => {
                format!("map #{input} [{}]", definitions(computed.iter().map(|(column, value)| (column, value))))
            }
            Op::Expand { input, item, added, optional } => {
                let on = optional.as_ref().map(|on| format!(" optionally on {}", Sql::all(on))).unwrap_or_default();
                format!("expand #{input} by {item} as ({}){on}", Sql::list(added))
            }
            Op::Join(join) => {
                let kind = match join.kind {
                    JoinKind::Inner => "inner".into(),
                    JoinKind::Left => "left".into(),
                    JoinKind::Semi => "semi".into(),
                    JoinKind::Anti => "anti".into(),
                    JoinKind::Mark(mark) => format!("{mark} := mark"),
                };
                format!("{kind} join #{} #{} on {}", join.left, join.right, Sql::all(&join.on))
            }
            Op::Window(window) => {
                let calls = definitions(window.calls.iter().map(|it| (&it.column, &it.call)));
                let nulls = if self.has_null_neighbours(window) { " with NULLs" } else { "" };
                let ties = Sql::list(window.ties.iter().map(SortKey::to_sql));
                let ties = if window.ties.is_empty() { String::new() } else { format!(" with ties by ({ties})") };
                format!(
                    "window #{} over ({}{}){ties}{nulls} [{calls}]",
                    window.input,
                    window.over.to_sql(None),
                    window.frame
                )
            }
            Op::TopK(top) => format!(
                "top #{} where {} over ({}) <= {}",
                top.input,
                top.ranking.call(),
                top.over.to_sql(None),
                top.count
            ),
            Op::Union { inputs } => format!("union #{}", Sql::join(inputs, " #")),
            Op::Group { input, keys, aggregates } => {
                let calls = definitions(aggregates.iter().map(|it| (&it.column, &it.call)));
                format!("group #{input} by ({}) [{calls}]", Sql::list(keys))
            }
            Op::Accumulate(tally) => format!(
                "tally #{} by ({}) and ({}) counted in {} [{}]",
                tally.input,
                Sql::list(&tally.keys),
                Sql::list(&tally.subgroup_keys),
                tally.count,
                definitions(tally.accumulators.iter().map(|it| (&it.column, &it.call)))
            ),
            Op::Arrange { input } => format!("store #{input}"),
        };
        format!("#{id} {operator} -> ({})", Sql::list(&self[id].columns))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.below(self.root).into_iter().try_for_each(|id| writeln!(f, "{}", self.describe(id)))?;
        let typed = self.outputs.iter().map(|&it| sql!("{it} {of}", it, of = self.type_of(it).declaration()));
        writeln!(f, "result ({})", Sql::list(typed))
    }
}
