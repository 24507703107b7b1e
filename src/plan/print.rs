//! A plan as text, with one line for each node:
//!
//! ```text
//! #0 scan "shop"."orders" [c2 := "city", c3 := "amount"] -> (c2, c3)
//! #1 filter #0 where (c3 > 0) -> (c2)
//! ```
//!
//! The text is part of a dynamic table's fingerprint, so a change to any word here recomputes every table that has it.
//! For that reason `Accumulate` is printed as `tally`, and `Arrange` as `store`.

use super::{
    Accumulate, AsOf, Col, Expr, Join, JoinKind, Loop, NodeId, Op, Plan, Positions, SortKey, TopK, Window, WindowCall,
    WindowKind,
};
use crate::sql::{Fragment, Sql, sql};

impl Plan {
    /// The line of one node.
    pub fn describe(&self, id: NodeId) -> String {
        let node = &self[id];
        format!("#{id} {} -> ({})", describe_operator(&node.op), Sql::list(&node.columns))
    }

    /// The last line, with the columns of the result and their types.
    pub fn describe_result(&self) -> String {
        let declared = |&column: &Col| sql!("{column} {of}", column, of = self.type_of(column).declaration());
        format!("result ({})", Sql::list(self.outputs.iter().map(declared)))
    }
}

fn describe_operator(op: &Op) -> String {
    match op {
        Op::Unit => "unit".into(),
        Op::Scan { source, names } => {
            let names = definitions(names.iter().map(|(column, name)| (*column, Sql::name(name))));
            format!("scan {} [{names}]", source.name)
        }
        Op::Filter { input, conditions } => format!("filter #{input} where {}", Sql::all(conditions)),
        Op::Map { input, computed } => {
            let computed = definitions(computed.iter().map(|(column, value)| (*column, value)));
            format!("map #{input} [{computed}]")
        }
        Op::Expand { input, item, added, optional } => describe_expand(*input, item, added, optional.as_deref()),
        Op::Join(join) => describe_join(join),
        Op::AsOf(as_of) => describe_as_of(as_of),
        Op::Union { inputs } => format!("union #{}", Sql::join(inputs, " #")),
        Op::Group { input, keys, aggregates } => {
            let calls = definitions(aggregates.iter().map(|aggregate| (aggregate.column, &aggregate.call)));
            format!("group #{input} by ({}) [{calls}]", Sql::list(keys))
        }
        Op::Accumulate(Accumulate { input, keys, subgroup_keys, count, accumulators }) => {
            let calls = definitions(accumulators.iter().map(|accumulator| (accumulator.column, &accumulator.call)));
            let keys = Sql::list(keys);
            let subgroup_keys = Sql::list(subgroup_keys);
            format!("tally #{input} by ({keys}) and ({subgroup_keys}) counted in {count} [{calls}]")
        }
        Op::Positions(positions) => describe_positions(positions),
        Op::Window(window) => describe_window(window),
        Op::TopK(TopK { input, over, ranking, count }) => {
            format!("top #{input} where {} over ({}) <= {count}", ranking.call(), over.to_sql(None))
        }
        Op::Loop(looped) => describe_loop(looped),
        Op::Feedback { level, .. } => format!("feedback of the loop with levels in {level}"),
        Op::Arrange { input } => format!("store #{input}"),
    }
}

fn describe_expand(input: NodeId, item: &Expr, added: &[Col], optional: Option<&[Expr]>) -> String {
    let mut line = format!("expand #{input} by {item} as ({})", Sql::list(added));
    if let Some(on) = optional {
        line += &format!(" optionally on {}", Sql::all(on));
    }
    line
}

fn describe_join(join: &Join) -> String {
    let kind = match join.kind {
        JoinKind::Inner => "inner".into(),
        JoinKind::Left => "left".into(),
        JoinKind::Semi => "semi".into(),
        JoinKind::Anti => "anti".into(),
        JoinKind::Mark(mark) => format!("{mark} := mark"),
    };
    format!("{kind} join #{} #{} on {}", join.left, join.right, Sql::all(&join.on))
}

fn describe_as_of(as_of: &AsOf) -> String {
    let AsOf { left, right, keys, left_time, order, right_time, ties } = as_of;
    let mut on: Vec<Sql> = keys.iter().map(|(left, right)| sql!("({left} = {right})", left, right)).collect();
    on.push(sql!("({left_time} {operator} {right_time})", left_time, operator = order.operator(), right_time));
    let mut line = format!("as-of join #{left} #{right} on {}", Sql::all(on));
    if !ties.is_empty() {
        line += &format!(" with ties by ({})", Sql::list(ties.iter().map(SortKey::to_sql)));
    }
    line
}

fn describe_positions(positions: &Positions) -> String {
    let Positions { input, value, count, number, total, before, .. } = positions;
    let keys = Sql::list(&positions.keys);
    let ranks = Sql::list(&positions.ranks).fill(|_| total.to_sql());
    format!(
        "positions #{input} by ({keys}) of {value} counted in {count} [{number} := one of ({ranks}) after {before}]"
    )
}

fn describe_loop(Loop { base, step, values, level, distinct, .. }: &Loop) -> String {
    let mut line = format!("loop from #{base} by #{step} over ({}) with levels in {level}", Sql::list(values));
    if let Some(derivations) = distinct {
        line += &format!(", each row once with its derivations in {}", derivations.count);
    }
    line
}

fn describe_window(window: &Window) -> String {
    let mut line = format!("window #{} on ({})", window.input, window.over.to_sql(None));
    if !window.ties.is_empty() {
        line += &format!(" with ties by ({})", Sql::list(window.ties.iter().map(SortKey::to_sql)));
    }
    let calls = definitions(window.calls.iter().map(|function| (function.column, describe_window_call(function))));
    format!("{line} [{calls}]")
}

fn describe_window_call(function: &WindowCall) -> Sql {
    match function.kind {
        WindowKind::CappedNumber(cap) => sql!("least({call}, {cap})", call = function.call, cap),
        _ => sql!("{call}{frame}", call = function.call, frame = function.frame.to_sql()),
    }
}

fn definitions(columns: impl Iterator<Item = (Col, impl Fragment)>) -> Sql {
    Sql::list(columns.map(|(column, value)| sql!("{column} := {value}", column, value)))
}
