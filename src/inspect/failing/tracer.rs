//! Runs one step of a plan, and notes which rows it fails on.

use super::origins::{Blame, MOST_ROWS, Suspects, Target, Targets};
use super::search::{FailingPart, Search};
use super::traced::Traced;
use crate::error::{Error, Result};
use crate::inspect::desk::Desk;
use crate::pg::relation::Relation;
use crate::plan::{Col, Expr, NodeId, Plan};
use crate::sql::{Sql, Type, sql};
use std::collections::{BTreeMap, HashMap};

/// Why a plan is not run to its end.
pub enum Stop {
    /// The blames are all that will be found.
    Done,
    /// A view or a foreign table fails by itself.
    InSource(Relation, Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Traceable<T> = Result<T, Stop>;

/// Which errors count. A plan may compute a value that PostgreSQL never gets to, and an error in that harms nobody.
#[derive(Clone, PartialEq)]
pub enum Sought {
    Nothing,
    /// The blames count once one of them has the SQLSTATE with which the query itself fails.
    Sqlstate(String),
    Anything,
}

pub struct Step<'a> {
    pub input: &'a Traced,
    /// The step, as a query over an item of `FROM`.
    pub query: &'a dyn Fn(&Sql) -> Sql,
    /// What the step computes. Each can be selected from the input by itself.
    pub values: Vec<Expr>,
    /// The column that numbers the groups or partitions, if the rows of one are not independent.
    pub part: Option<Col>,
}

/// The rows of a source that has been read, as [`Target::Source`] has them.
#[derive(Clone)]
pub struct SourceRows {
    pub rows: Sql,
    pub fields: Vec<String>,
    pub origin: Sql,
}

pub struct Tracer<'a, 'b, 'c> {
    pub desk: &'a mut Desk<'b, 'c>,
    pub plan: Plan,
    /// The queries to read in the place of some sources.
    pub replaced: &'a BTreeMap<Relation, Sql>,
    pub sought: Sought,
    /// Whether each value is computed for all the rows of its own operator.
    pub is_eager: bool,
    pub targets: Targets,
    pub blames: Vec<Blame>,
    /// The rows of the nodes that have been run.
    pub known: HashMap<NodeId, Traced>,
    pub sources: BTreeMap<Relation, SourceRows>,
}

impl<'a, 'b, 'c> Tracer<'a, 'b, 'c> {
    pub fn new(desk: &'a mut Desk<'b, 'c>, plan: Plan, replaced: &'a BTreeMap<Relation, Sql>, sought: Sought) -> Self {
        let (targets, blames, known, sources) = Default::default();
        Self { desk, plan, replaced, sought, is_eager: false, targets, blames, known, sources }
    }

    pub fn has_found(&self) -> bool {
        match &self.sought {
            Sought::Nothing => false,
            Sought::Sqlstate(sqlstate) => self.blames.iter().any(|blame| blame.sqlstate == *sqlstate),
            Sought::Anything => !self.blames.is_empty(),
        }
    }

    /// Comes before a step that would give other values for lack of the rows that have failed.
    pub fn stop_if_found(&mut self) -> Traceable<()> {
        if self.has_found() {
            return Err(Stop::Done);
        }
        self.blames.clear();
        Ok(())
    }

    pub fn new_number(&mut self) -> Col {
        self.plan.column(Type::bigint())
    }

    /// Adds a column with the origin of each row, which is a row of the target.
    pub fn origin_in(&mut self, target: Target, rows: &mut Traced) -> Col {
        let origin = self.new_number();
        let list = rows.list_and([sql!("{value} AS {origin}", value = self.targets.add(target), origin)]);
        rows.query = sql!("SELECT {list} FROM {rows}", list, rows = rows.item());
        rows.columns.insert(origin, Vec::new());
        origin
    }

    /// Keeps the query's rows, and gives their name. `None` if the query raises an error that a row may have caused.
    pub fn attempt(&mut self, query: &Sql) -> Result<Option<Sql>> {
        match self.desk.keep(query) {
            Err(error) if can_come_from_row(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Keeps the rows with a number for each, and gives their name and that column.
    pub fn numbered(&mut self, from: &Sql) -> Result<(Sql, Col)> {
        let number = self.new_number();
        Ok((self.desk.keep(&sql!("SELECT *, row_number() OVER () AS {number} FROM {from}", number, from))?, number))
    }

    /// Gives a query for the step's rows. The parts of the input that it fails on are blamed, and left out.
    pub fn run(&mut self, step: &Step) -> Traceable<Sql> {
        if let Some(rows) = self.attempt(&(step.query)(&step.input.item()))? {
            return Ok(sql!("TABLE {rows}", rows));
        }
        let (input, number) = match step.part {
            Some(part) => (self.desk.keep(&step.input.query)?, part),
            None => self.numbered(&step.input.item())?,
        };
        let only = |test: Sql| (step.query)(&sql!("(SELECT * FROM {input} WHERE {test}) AS input", input, test));
        let no_rows = self.desk.keep(&sql!("SELECT * FROM {input} LIMIT 0", input))?;
        if let Some(error) = self.desk.error_of(&(step.query)(&no_rows))? {
            self.blames.push(blame(&error, Vec::new()));
            return Err(Stop::Done);
        }
        let parts = Search { step: step.query, number, most_parts: MOST_ROWS }.failing_parts(self.desk, &input)?;
        for part in &parts {
            self.blame_part(step, part)?;
        }
        if parts.is_empty() || parts.len() == MOST_ROWS {
            return Err(Stop::Done);
        }
        let is_sound = sql!("{number} NOT IN ({list})", number, list = Sql::list(parts.iter().map(|part| part.number)));
        let rows = self.attempt(&only(is_sound))?.ok_or(Stop::Done)?;
        Ok(sql!("TABLE {rows}", rows))
    }

    /// A group is to blame as a whole, unless some of its rows fail alone.
    fn blame_part(&mut self, step: &Step, part: &FailingPart) -> Result<()> {
        if self.blames.len() >= MOST_ROWS && self.has_found() {
            return Ok(());
        }
        if self.desk.get(&part.rows)?.count() > 1 {
            let (members, number) = self.numbered(&part.rows)?;
            let rows = Search { step: step.query, number, most_parts: MOST_ROWS }.failing_parts(self.desk, &members)?;
            if !rows.is_empty() {
                return rows.iter().try_for_each(|row| self.blame_values(step, row));
            }
        }
        self.blame_values(step, part)
    }

    /// Blames the origins of those values that raise the error by themselves.
    fn blame_values(&mut self, step: &Step, part: &FailingPart) -> Result<()> {
        let mut failing = Vec::new();
        for value in step.values.iter().filter(|value| value.as_column().is_none()) {
            let error = self.desk.error_of(&sql!("SELECT {value} FROM {rows}", value, rows = part.rows))?;
            if error.is_some_and(|error| error.to_string() == part.error.to_string()) {
                failing.push(value);
            }
        }
        if failing.is_empty() {
            failing.extend(&step.values);
        }
        let mut origins = Vec::new();
        if failing.iter().any(|value| value.reads_row()) {
            let suspects = Suspects { values: step.input.origins(failing), identity: step.input.identity.clone() };
            origins = self.origins_of(&suspects, &sql!("TABLE {rows}", rows = part.rows))?.concat();
        }
        self.blames.push(blame(&part.error, origins));
        Ok(())
    }

    /// The origins in each of the query's first rows.
    pub fn origins_of(&self, suspects: &Suspects, query: &Sql) -> Result<Vec<Vec<i64>>> {
        let list = Sql::list(suspects.list());
        let rows = self.desk.read(&sql!(
            "SELECT {list} FROM ({query}) AS blamed LIMIT {most}",
            list,
            query,
            most = MOST_ROWS
        ))?;
        Ok(rows.iter().map(|row| suspects.origins_in(row)).collect())
    }

    /// Computes expressions over the query's columns, and gives the columns that hold them.
    pub fn compute(&mut self, rows: &mut Traced, values: Vec<(Expr, Type)>) -> Traceable<Vec<Col>> {
        let mut columns = Vec::new();
        let mut added = Vec::new();
        for (value, of) in values {
            columns.push(value.as_column().unwrap_or_else(|| {
                let column = self.plan.column(of);
                added.push((column, value));
                column
            }));
        }
        if added.is_empty() {
            return Ok(columns);
        }
        let list = rows.list_and(added.iter().map(|(column, value)| sql!("{value} AS {column}", value, column)));
        let query = |from: &Sql| sql!("SELECT {list} FROM {from}", list, from);
        let values = added.iter().map(|(_, value)| value.clone()).collect();
        rows.query = self.run(&Step { input: rows, query: &query, values, part: None })?;
        for (column, value) in added {
            rows.columns.insert(column, rows.origins([&value]));
        }
        Ok(columns)
    }

    /// Computes columns of the plan, and gives the query's columns that hold them.
    pub fn force(&mut self, rows: &mut Traced, columns: &[Col]) -> Traceable<Vec<Col>> {
        let values = columns.iter().map(|&column| (rows.value(column), self.plan.type_of(column).clone())).collect();
        let computed = self.compute(rows, values)?;
        for (&column, stored) in columns.iter().zip(&computed) {
            rows.define(column, stored.into());
        }
        Ok(computed)
    }

    /// The rows that meet conditions over the query's columns.
    pub fn filter(&mut self, input: &Traced, conditions: Vec<Expr>) -> Traceable<Traced> {
        let (list, test) = (input.list_and([]), Sql::all(&conditions));
        let query = |from: &Sql| sql!("SELECT {list} FROM {from} WHERE {test}", list, from, test);
        Ok(input.with_query(self.run(&Step { input, query: &query, values: conditions, part: None })?))
    }
}

/// A missing table or right is no fault of the row that happened to need it.
pub fn can_come_from_row(error: &Error) -> bool {
    error.may_quote_value() && !error.is_about_names()
}

fn blame(error: &Error, origins: Vec<i64>) -> Blame {
    Blame { sqlstate: error.sqlstate().into(), message: error.to_string(), origins }
}
