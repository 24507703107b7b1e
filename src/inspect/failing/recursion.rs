//! Runs a recursive CTE round by round. The origin of a value leads back through the rounds that computed it.

use super::origins::{Suspects, Target};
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
    let inside = tracer.plan.inside_loop(looped.step, looped.level);
    let origins = looped.input_columns().into_iter().map(|column| (column, tracer.new_number())).collect();
    let mut rounds = Rounds { looped, origins, identity: tracer.new_number(), seen: None };
    let all = tracer.desk.new_name();
    let base = rows_of(tracer, looped.base)?;
    let mut last = rounds.keep_new(tracer, base)?;

    for _ in 0..MOST_ROUNDS {
        tracer.desk.workspace.append(all.as_str(), last.as_str())?;
        if tracer.desk.get(&last)?.count() == 0 {
            let mut rows = rounds.traced(&all);
            if let Some(derivations) = looped.distinct {
                rows.define(derivations.shown, Expr::boolean(true));
            }
            return Ok(rows);
        }
        for &id in &inside {
            tracer.known.remove(&id);
            if let Op::Feedback { columns, .. } = &tracer.plan[id].op {
                let mut rows = rounds.traced(&last);
                rows.values.retain(|(column, _)| columns.contains(column));
                tracer.known.insert(id, rows);
            }
        }
        let step = rows_of(tracer, looped.step)?;
        last = rounds.keep_new(tracer, step)?;
    }
    Err(Stop::Done)
}

struct Rounds<'a> {
    looped: &'a Loop,
    /// Each column that goes round the loop, with its origin column.
    origins: Vec<(Col, Col)>,
    /// The origin column of a row as a whole.
    identity: Col,
    /// The name of the images of all the rows so far, if the CTE has each row once.
    seen: Option<Sql>,
}

impl Rounds<'_> {
    /// Keeps the rows that a round adds, and gives their name.
    fn keep_new(&mut self, tracer: &mut Tracer, mut round: Traced) -> Traceable<Sql> {
        let stored = tracer.force(&mut round, &self.looped.input_columns())?;
        let (members, number) = tracer.numbered(&round.item())?;
        let mut origin_of = |values: Vec<Col>| {
            let suspects = Suspects { values, identity: round.identity.clone() };
            tracer.targets.add(Target::Members { rows: members.clone(), number, suspects })
        };
        let mut list = vec![sql!("{value} AS {identity}", value = origin_of(Vec::new()), identity = self.identity)];
        for (&(column, origin), stored) in self.origins.iter().zip(stored) {
            let value = tracer.plan.type_of(column).cast(&stored.to_sql());
            let source = origin_of(round.origins([&Expr::from(stored)]));
            list.push(sql!("{value} AS {column}, {source} AS {origin}", value, column, source, origin));
        }
        let mut query = sql!("SELECT {list} FROM {members}", list = Sql::list(list), members);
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
        let mut rows = Traced { identity: vec![self.identity], ..Traced::default() };
        rows.columns.insert(self.identity, Vec::new());
        for &(column, origin) in &self.origins {
            rows.columns.extend([(column, vec![origin]), (origin, Vec::new())]);
            rows.define(column, column.into());
        }
        rows.query = sql!("SELECT {list} FROM {name}", list = rows.list_and([]), name);
        rows
    }
}
