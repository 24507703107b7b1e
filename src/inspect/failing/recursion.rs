//! Runs a recursive CTE round by round. A row's origins are the source rows that its own round has read.

use super::join;
use super::traced::Traced;
use super::tracer::{Stop, Traceable, Tracer};
use crate::inspect::desk::image;
use crate::plan::{Col, Expr, Loop, NodeId, Op};
use crate::sql::{Sql, sql};

const MOST_ROUNDS: usize = 10_000;

/// `rows_of` runs a node.
pub fn run(
    tracer: &mut Tracer,
    looped: &Loop,
    rows_of: fn(&mut Tracer, NodeId) -> Traceable<Traced>,
) -> Traceable<Traced> {
    let columns = looped.input_columns();
    let inside = tracer.plan.inside_loop(looped.step, looped.level);
    let mut rounds = Rounds { looped, origins: Vec::new(), all: tracer.desk.new_name(), seen: None };
    let base = rows_of(tracer, looped.base)?;
    let mut last = rounds.keep_new(tracer, base)?;
    let base = rounds.traced(&last);
    rounds.origins.clear();

    for _ in 0..MOST_ROUNDS {
        for &id in &inside {
            tracer.known.remove(&id);
            if let Op::Feedback { columns, .. } = &tracer.plan[id].op {
                tracer.known.insert(id, with_origins(columns, &[], &last));
            }
        }
        let step = rows_of(tracer, looped.step)?;
        last = rounds.keep_new(tracer, step)?;
        tracer.desk.workspace.append(rounds.all.as_str(), last.as_str())?;
        if tracer.desk.get(&last)?.count() == 0 {
            let mut all = join::union(tracer, &columns, vec![base, rounds.traced(&rounds.all)])?;
            if let Some(derivations) = looped.distinct {
                all.define(derivations.shown, Expr::boolean(true));
            }
            return Ok(all);
        }
    }
    Err(Stop::Done)
}

struct Rounds<'a> {
    looped: &'a Loop,
    /// The origin columns, which are the same in each round of the step.
    origins: Vec<Col>,
    /// The name of the step's rows in all the rounds.
    all: Sql,
    /// The name of the images of all the rows so far, if the CTE has each row once.
    seen: Option<Sql>,
}

impl Rounds<'_> {
    /// Keeps the rows that a round adds, and gives their name.
    fn keep_new(&mut self, tracer: &mut Tracer, mut round: Traced) -> Traceable<Sql> {
        let columns = self.looped.input_columns();
        let stored = tracer.force(&mut round, &columns)?;
        self.origins.resize_with(round.identity.len(), || tracer.new_number());
        let typed = |(&column, stored): (&Col, Col)| (tracer.plan.type_of(column).cast(&stored.to_sql()), column);
        let origins = round.identity.iter().zip(&self.origins).map(|(own, &origin)| (own.to_sql(), origin));
        let list = columns
            .iter()
            .zip(stored)
            .map(typed)
            .chain(origins)
            .map(|(value, column)| sql!("{value} AS {column}", value, column));
        let mut query = sql!("SELECT {list} FROM {round}", list = Sql::list(list), round = round.item());
        if self.looped.distinct.is_none() {
            return Ok(tracer.desk.keep(&query)?);
        }

        let image = image(&self.looped.values);
        query = sql!("SELECT DISTINCT ON ({image}) * FROM ({query}) AS round", image, query);
        if let Some(seen) = &self.seen {
            query = sql!("{query} WHERE NOT EXISTS (SELECT FROM {seen} WHERE image = {image})", query, seen, image);
        }
        let rows = tracer.desk.keep(&query)?;
        let images = tracer.desk.keep(&sql!("SELECT {image} AS image FROM {rows}", image, rows))?;
        let seen = self.seen.get_or_insert_with(|| tracer.desk.new_name());
        tracer.desk.workspace.append(seen.as_str(), images.as_str())?;
        Ok(rows)
    }

    fn traced(&self, name: &Sql) -> Traced {
        with_origins(&self.looped.input_columns(), &self.origins, name)
    }
}

/// Kept rows, all of whose columns have the same origins.
fn with_origins(columns: &[Col], origins: &[Col], name: &Sql) -> Traced {
    let mut rows = Traced { identity: origins.to_vec(), ..Traced::default() };
    rows.columns.extend(origins.iter().map(|&origin| (origin, Vec::new())));
    for &column in columns {
        rows.columns.insert(column, origins.to_vec());
        rows.define(column, column.into());
    }
    rows.query = sql!("SELECT {list} FROM {name}", list = rows.list_and([]), name);
    rows
}
