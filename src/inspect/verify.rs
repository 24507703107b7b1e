//! Compares a table with its query, and allows for all that SQL leaves open.
//!
//! Most tables are identical to PostgreSQL's result, and that ends the matter. Only a table that differs is held
//! against the other valid answers.

use super::answers::{self, Verdict};
use super::desk::Desk;
use crate::catalog::named_locks;
use crate::delta;
use crate::error::Result;
use crate::pg::backend::activity;
use crate::pg::ffi::error;
use crate::pg::transaction;
use crate::physical::Program;
use crate::plan::{Aggregate, AggregateFunction, Op};
use crate::refresh::ReadyTable;
use crate::refresh::compare::{self, Comparison};
use crate::rows::workspace::Workspace;
use crate::sql::{Sql, sql};

/// How a table differs from its query. Immutable rows do not count.
#[derive(Default, PartialEq)]
pub struct Mismatch {
    /// How many of the query's rows the table lacks.
    pub missing: i64,
    /// How many rows the table has besides.
    pub extra: i64,
}

pub struct WrongRows {
    /// The name of rows like [`Comparison::unequal`].
    pub rows: Sql,
    basis: Basis,
}

/// What the table has been held against.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    AllAnswers,
    /// All the answers, which differ only in how floats are rounded.
    AllRoundings,
    /// PostgreSQL's result, which may be one of several answers.
    OneAnswer,
}

pub fn compare(ready: &ReadyTable) -> Result<Mismatch> {
    let _activity = named_locks::activity(ready.definition.table).share_briefly();
    let _stage = activity::show(format_args!("comparing {} with its query", ready.definition.table));
    let (mismatch, basis) = compare::in_scope(ready, |runtime| {
        let comparison = compare::with_query(ready, runtime, &ready.as_rows(&ready.definition.sql))?;
        let wrong = wrong_rows(ready, runtime.queries.workspace, &comparison)?;
        Ok((count(runtime.queries.workspace, &wrong.rows)?, wrong.basis))
    })?;
    let is_unsure = match basis {
        Basis::AllAnswers => false,
        Basis::AllRoundings => mismatch == Mismatch::default(),
        Basis::OneAnswer => true,
    };
    match &ready.compiled.program {
        Some(program) if is_unsure && adds_floats_exactly(program) => {
            Ok(compare_with_exact_sums(ready, program)?.unwrap_or(mismatch))
        }
        _ => Ok(mismatch),
    }
}

/// The rows that keep the table from being a valid answer to its query.
pub fn wrong_rows(ready: &ReadyTable, workspace: &mut Workspace, comparison: &Comparison) -> Result<WrongRows> {
    let unequal = |basis: Basis| WrongRows { rows: Sql::name(&comparison.unequal.name), basis };
    if comparison.unequal.count == 0 {
        return Ok(unequal(Basis::AllAnswers));
    }
    match answers::judge(ready, &mut Desk::new(workspace), comparison) {
        Ok(Some(Verdict { wrong_rows, has_ties })) => {
            Ok(WrongRows { rows: wrong_rows, basis: if has_ties { Basis::AllAnswers } else { Basis::AllRoundings } })
        }
        Ok(None) => Ok(unequal(Basis::AllAnswers)),
        Err(cause) if cause.is_about_circumstances() => Err(cause),
        Err(cause) => {
            let table = ready.definition.table;
            let message = format!("{table} is compared with one answer, and its query may have more");
            error::notice(message, format!("Looking for the others failed: {cause}."));
            Ok(unequal(Basis::OneAnswer))
        }
    }
}

fn count(workspace: &Workspace, rows: &Sql) -> Result<Mismatch> {
    let query = sql!("SELECT sum(w) FILTER (WHERE w > 0), -sum(w) FILTER (WHERE w < 0) FROM {rows}", rows);
    let counts: Vec<Option<i64>> = workspace.query(&query)?.read_all()?.concat();
    Ok(Mismatch { missing: counts[0].unwrap_or(0), extra: counts[1].unwrap_or(0) })
}

/// Whether the program adds floats, and never leaves that to PostgreSQL.
fn adds_floats_exactly(program: &Program) -> bool {
    let operators = || program.operators().map(|(id, _)| &program.plan[id].op);
    let is_exact = |op: &Op| matches!(op, Op::Accumulate(running) if running.adds_floats());
    let is_rounded = |op: &Op| matches!(op, Op::Group { aggregates, .. } if aggregates.iter().any(adds_floats));
    operators().any(is_exact) && !operators().any(is_rounded)
}

fn adds_floats(aggregate: &Aggregate) -> bool {
    let function = aggregate.simple.as_ref().map(|simple| &simple.function);
    matches!(function, Some(AggregateFunction::Totals { of_floats: true, .. }))
}

/// PostgreSQL's sums vouch for the table only as far as their own rounding goes. The table's sums are exact, so the
/// digits beyond that must be those that its program computes from the sources.
fn compare_with_exact_sums(ready: &ReadyTable, program: &Program) -> Result<Option<Mismatch>> {
    let outcome = transaction::dry_run(|| {
        compare::in_scope(ready, |runtime| {
            let exact_rows = delta::result_from_sources(program, runtime)?;
            let unequal = compare::with_query(ready, runtime, &exact_rows)?.unequal;
            count(runtime.queries.workspace, &Sql::name(&unequal.name))
        })
    });
    match outcome {
        // The table was then written straight from its query.
        Err(cause) if cause.is_about_data() => Ok(None),
        outcome => outcome.map(Some),
    }
}
