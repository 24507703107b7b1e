//! A refresh as text: each operator with its rule, then the steps taken when every source has changed.

use super::{Edit, Rows, Runtime, refresh};
use crate::error::Result;
use crate::physical::{Program, StateTable};
use crate::plan::{Col, JoinKind, Op, Plan, Source};
use crate::sql::{Sql, sql};

pub fn explain(program: &Program) -> Result<Vec<String>> {
    let plan = &program.plan;
    let mut lines = vec!["Operators:".to_string()];
    for id in plan.below(plan.root) {
        lines.push(format!("  {}", plan.describe(id)));
        lines.push(format!("      {}", cost(plan, &plan[id].op)));
        lines.extend(program.stores.get(&id).map(|store| format!("      stored in {}", store.table)));
    }
    let mut recorder = Recorder { lines };
    recorder.lines.push("Steps, when every source has changed:".into());
    refresh(program, &mut recorder)?;
    Ok(recorder.lines)
}

fn cost(plan: &Plan, op: &Op) -> &'static str {
    match op {
        Op::Unit => "never changes",
        Op::Scan { .. } => "reads the pending changes from the log",
        Op::Filter { .. } if op.reads_clock() => "reads the changed rows, and those that the clock has moved past",
        Op::Map { .. } | Op::Expand { .. } if op.reads_clock() => "is computed for the last clock and for this one",
        Op::Filter { .. } | Op::Map { .. } | Op::Expand { .. } | Op::Union { .. } => "reads the changed rows only",
        Op::Join(join) if plan.equated(join).is_empty() => {
            "compares each side's changed rows with the whole other side"
        }
        Op::Join(join) if join.kind == JoinKind::Inner => "looks up each side's changed rows in the other side",
        Op::Join(_) => "looks up each side's changed rows in the other, and checks who gained or lost its last match",
        Op::Group { keys, .. } if keys.is_empty() => "recomputes the aggregates from all input rows",
        Op::Group { .. } => "recomputes the aggregates of each changed group from its input rows",
        Op::Accumulate(tally) if !tally.accumulators.iter().any(|measure| measure.merge.is_extreme()) => {
            "adds the changed rows to stored aggregates, and reads a group only if a NaN or an infinity left"
        }
        Op::Accumulate(_) => "adds the changed rows to stored aggregates, and reads a group only if its extreme left",
        Op::Window(window) if plan.neighbours(window).is_some() => "recomputes the stored neighbours of changed rows",
        Op::Window(_) => "recomputes each changed partition from its stored rows",
        Op::TopK(_) => {
            "compares the changed rows with the stored ones, and reads a partition only if one of those left"
        }
        Op::Arrange { .. } => "writes the changed rows",
    }
}

/// A runtime that only writes down what it is asked to do.
struct Recorder {
    lines: Vec<String>,
}

impl Recorder {
    fn step(&mut self, name: String, what: String) -> Result<Rows> {
        self.lines.push(format!("  {name}:{what}"));
        Ok(Rows { name, count: 1 })
    }
}

impl Runtime for Recorder {
    fn pending(&mut self, name: String, source: &Source, _: &[(Col, String)]) -> Result<Rows> {
        self.step(name, format!(" the pending changes of {}", source.name))
    }

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        let rows = self.step(name, String::new());
        self.lines.extend(sql.indented().into_iter().map(|line| format!("    {line}")));
        rows
    }

    fn consolidate(&mut self, name: String, _: &[Col], rows: &Rows) -> Result<Rows> {
        self.step(name, format!(" {rows}, without the rows that cancel"))
    }

    fn is_preview(&self) -> bool {
        false
    }

    fn last_clock(&self) -> Sql {
        sql!("last_clock")
    }

    fn null_patterns(&mut self, _: &Rows, columns: usize, _: usize) -> Result<Option<Vec<Vec<bool>>>> {
        Ok(Some(vec![vec![false; columns]]))
    }

    fn fetch(&mut self, name: String, store: &StateTable, keys: Option<&Rows>) -> Result<Rows> {
        let which = keys.map(|keys| format!(" with the keys in {keys}")).unwrap_or_default();
        self.step(name, format!(" the rows of {}{which}", store.table))
    }

    fn complete(&mut self, name: String, store: &StateTable, rows: &Rows) -> Result<Rows> {
        self.step(name, format!(" {rows}, each with its row of {}", store.table))
    }

    fn write(&mut self, name: Option<String>, store: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let change = match edit {
            Edit::Replace { old, new } => format!("{new} minus {old}"),
            Edit::Apply { change, .. } => change.to_string(),
        };
        self.step(name.unwrap_or("result".into()), format!(" {change}, written to {}", store.table)).map(Some)
    }
}
