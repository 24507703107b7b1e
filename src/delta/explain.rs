//! A refresh as text: each operator with its cost, then the steps that are taken when every source has changed.

use super::engine::refresh;
use super::runtime::{Edit, Rows, Runtime, Served};
use crate::error::Result;
use crate::physical::{Arranged, Lookup, Lookups, Program, StateTable};
use crate::plan::{Col, Source};
use crate::sql::{Sql, sql};

/// `way_of` tells in words how a lookup finds its rows.
pub fn explain(
    program: &Program,
    arranged: &Arranged,
    way_of: impl Fn(&Lookup) -> Result<String>,
) -> Result<Vec<String>> {
    let mut lines = vec!["Operators:".to_string()];
    let mut lookups = Lookups::default();
    for (id, operator) in program.operators() {
        lines.push(format!("  {}", program.plan.describe(id)));
        lines.push(format!("      {}", operator.cost));
        for search in operator.method.searches() {
            if search.node > program.plan.root {
                lines.push(format!(
                    "      the rows that the clock has yet to pass are {}",
                    program.plan.describe(search.node)
                ));
            }
            for lookup in lookups.follow(&program.plan, arranged, search) {
                lines.push(format!("      searches {}: {}", lookup.search.describe(), way_of(&lookup)?));
            }
        }
        if let Some(state) = program.table_of(arranged, id) {
            lines.push(format!("      stored in {}", state.table));
        }
    }
    lines.push("Steps, when every source has changed:".into());
    let mut transcript = Transcript { lines, arranged: arranged.clone() };
    refresh(program, &mut transcript)?;
    Ok(transcript.lines)
}

/// A runtime that only writes down what it is asked to do. It claims that each step gives a row, so that no rule
/// stops early.
struct Transcript {
    lines: Vec<String>,
    arranged: Arranged,
}

impl Transcript {
    fn step(&mut self, name: String, description: String) -> Rows {
        self.lines.push(format!("  {name}: {description}"));
        Rows { name, count: 1 }
    }
}

impl Runtime for Transcript {
    fn pending(&mut self, name: String, source: &Source, _: &[(Col, String)]) -> Result<Rows> {
        Ok(self.step(name, format!("the pending changes of {}", source.name)))
    }

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        self.lines.push(format!("  {name}:"));
        self.lines.extend(sql.indented().into_iter().map(|line| format!("    {line}")));
        Ok(Rows { name, count: 1 })
    }

    fn consolidate(&mut self, name: String, _: &[Col], rows: &Rows) -> Result<Rows> {
        Ok(self.step(name, format!("{rows}, without the rows that cancel")))
    }

    fn append(&mut self, name: String, rows: &Rows) -> Result<Rows> {
        Ok(self.step(name, format!("{rows} of every round so far")))
    }

    fn take_run(&mut self, name: String, rows: &Rows) -> Result<(Rows, Option<i64>)> {
        Ok((self.step(name, format!("the rows of {rows} that have this round's level")), None))
    }

    fn repeats(&mut self, step: &str) -> Result<bool> {
        self.lines.push(format!("  again from {step}, until no rows are left"));
        Ok(false)
    }

    fn is_preview(&self) -> bool {
        false
    }

    fn last_clock(&self) -> Sql {
        sql!("last_clock")
    }

    fn arranged(&mut self, _: &Program) -> Result<Arranged> {
        Ok(self.arranged.clone())
    }

    fn serve(&mut self, _: &Program, _: &Arranged, _: &Lookup) -> Result<Served> {
        Ok(Served::Directly)
    }

    fn estimated_rows(&self, _: &StateTable) -> Result<f64> {
        Ok(f64::INFINITY)
    }

    fn null_patterns(&mut self, _: &Rows, columns: usize, _: usize) -> Result<Option<Vec<Vec<bool>>>> {
        let no_nulls = vec![false; columns];
        Ok(Some(vec![no_nulls]))
    }

    fn fetch(&mut self, name: String, state: &StateTable, keys: Option<&Rows>) -> Result<Rows> {
        let description = match keys {
            Some(keys) => format!("the rows of {} with the keys in {keys}", state.table),
            None => format!("the rows of {}", state.table),
        };
        Ok(self.step(name, description))
    }

    fn complete(&mut self, name: String, state: &StateTable, rows: &Rows) -> Result<Rows> {
        Ok(self.step(name, format!("{rows}, each with its row of {}", state.table)))
    }

    fn write(&mut self, name: Option<String>, state: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let change = match edit {
            Edit::Replace { old, new } => format!("{new} minus {old}"),
            Edit::Apply { change, .. } => change.to_string(),
        };
        let name = name.unwrap_or("write".into());
        Ok(Some(self.step(name, format!("{change}, written to {}", state.table))))
    }
}
