//! Holds a table's rows against the valid answers.
//!
//! The rows without leeway must be there as they are. Each of the table's other rows must *fit* one of the other
//! candidates. Those must then have neither too few rows that fit them, nor too many that fit nothing else.

use super::leeway::{Answers, Leeway, any, hint, is_open};
use crate::delta::Rows;
use crate::error::Result;
use crate::inspect::desk::{Desk, image};
use crate::plan::{Col, Plan};
use crate::sql::{Sql, sql};

struct Output {
    /// The name that the table's rows have for the column.
    stored: Col,
    /// The name that the answers have for it.
    wanted: Col,
    leeway: Option<Leeway>,
    equals: Option<Sql>,
}

pub struct Judgement {
    outputs: Vec<Output>,
    /// The rows without leeway, with their `image` and a `copy` number.
    fixed: Sql,
    /// The other rows. Rows with the same leeway are one `candidate`, with their number as `copies`.
    candidates: Sql,
    is_immutable: Option<Sql>,
    /// The column in which no two rows of a choice are the same.
    place: Option<Col>,
}

impl Judgement {
    /// `is_immutable` is true of the rows that do not count.
    pub fn new(desk: &mut Desk, plan: &Plan, answers: &Answers, is_immutable: Option<Sql>) -> Result<Self> {
        let mut outputs = Vec::new();
        for (&wanted, stored) in plan.outputs.iter().zip(Col::numbered(plan.outputs.len())) {
            let of = plan.type_of(wanted);
            let equals = of.equals.clone().filter(|_| of.can_be_compared());
            outputs.push(Output { stored, wanted, leeway: answers.leeways.get(&wanted).copied(), equals });
        }
        let is_fixed = match any(answers.open_among(plan.outputs.iter().copied())) {
            Some(has_open_value) => sql!("sure AND NOT {has_open_value}", has_open_value),
            None => sql!("sure"),
        };
        let fixed = desk.keep(&sql!(
            "SELECT *, row_number() OVER (PARTITION BY image) AS copy
             FROM (SELECT {list} FROM {rows} WHERE {is_fixed}) AS fixed",
            list = Sql::list(
                outputs.iter().map(Output::renamed).chain([sql!("{image} AS image", image = image(&plan.outputs))])
            ),
            rows = answers.item(),
            is_fixed
        ))?;
        let mut description: Vec<Sql> = outputs.iter().flat_map(Output::description).collect();
        description.extend([sql!("sure"), sql!("choice")]);
        let candidates = desk.keep(&sql!(
            "SELECT DISTINCT ON (description) *, count(*) OVER (PARTITION BY description) AS copies,
                 row_number() OVER () AS candidate
             FROM (SELECT *, {description} AS description FROM {rows} WHERE NOT ({is_fixed})) AS described",
            description = image(&description),
            rows = answers.item(),
            is_fixed
        ))?;
        let is_place = |output: &&Output| answers.choices_of.is_some_and(|id| output.leeway == Some(Leeway::Place(id)));
        let place = outputs.iter().find(is_place).map(|output| output.stored);
        Ok(Self { outputs, fixed, candidates, is_immutable, place })
    }

    /// Keeps the rows that are missing, with 1 as `w`, and those that are extra, with −1. Gives their name.
    pub fn wrong_rows(&self, desk: &mut Desk, rows: &Rows) -> Result<Sql> {
        let columns: Vec<Col> = self.outputs.iter().map(|output| output.stored).collect();
        let with = |others: Sql| Sql::list(columns.iter().map(|column| column.to_sql()).chain([others]));
        let stored = desk.keep(&sql!(
            "SELECT *, row_number() OVER (PARTITION BY image) AS copy, row_number() OVER () AS line
             FROM (SELECT {list} FROM {rows}) AS stored",
            list = with(sql!("{image} AS image", image = image(&columns))),
            rows
        ))?;
        let without = |rows: &Sql, others: &Sql| {
            sql!(
                "SELECT * FROM {rows} AS own
                 WHERE NOT EXISTS (SELECT FROM {others} AS other
                                   WHERE (other.image, other.copy) = (own.image, own.copy))",
                rows,
                others
            )
        };
        let rest = desk.keep(&without(&stored, &self.fixed))?;
        let fits = desk.keep(&self.fits(&rest))?;
        desk.keep(&sql!(
            "SELECT * FROM (
                 SELECT {missing} FROM ({unmatched}) AS unmatched
                 UNION ALL SELECT {lacking} FROM ({too_few}) AS too_few
                 UNION ALL SELECT {extra} FROM {rest} AS rest
                 WHERE NOT EXISTS (SELECT FROM ({allowed}) AS allowed WHERE allowed.line = rest.line)
             ) AS wrong WHERE NOT {is_immutable}",
            missing = with(sql!("1 AS w")),
            unmatched = without(&self.fixed, &stored),
            lacking = Sql::list(self.outputs.iter().map(Output::renamed).chain([sql!("1")])),
            too_few = self.too_few(&fits),
            extra = with(sql!("-1")),
            allowed = allowed(&fits),
            is_immutable = self.is_immutable.clone().unwrap_or(sql!("false")),
            rest
        ))
    }

    /// A query that pairs each row with the candidates that it fits.
    fn fits(&self, rest: &Sql) -> Sql {
        let fixed = || self.outputs.iter().filter(|output| output.leeway.is_none());
        let stored: Vec<Sql> = fixed().map(|output| sql!("stored.{column}", column = output.stored)).collect();
        let wanted: Vec<Sql> = fixed().map(|output| sql!("wanted.{column}", column = output.wanted)).collect();
        let mut conditions = vec![sql!("{stored} = {wanted}", stored = image(&stored), wanted = image(&wanted))];
        // Only equalities let PostgreSQL join by hash.
        for Output { stored, wanted, leeway, equals } in &self.outputs {
            if *leeway == Some(Leeway::Equal) && equals.is_some() {
                conditions.push(sql!(
                    "freshet.key_hash(stored.{stored}) = freshet.key_hash(wanted.{wanted})",
                    stored,
                    wanted
                ));
            }
        }
        conditions.extend(self.outputs.iter().filter_map(Output::fits));
        sql!(
            "SELECT line, candidate, copies, choice, quota, {place} AS place
             FROM {rest} AS stored JOIN {candidates} AS wanted ON {conditions}",
            place = self.place.map_or(sql!("line"), |column| sql!("stored.{column}", column)),
            candidates = self.candidates,
            conditions = Sql::all(conditions),
            rest
        )
    }

    /// A query for a candidate in the place of each row that is lacking. A choice gives its unused ones first.
    fn too_few(&self, fits: &Sql) -> Sql {
        let columns = Sql::list(self.outputs.iter().map(|output| output.wanted.to_sql()).chain([sql!("candidate")]));
        sql!(
            "WITH counted AS (
                 SELECT *, coalesce(fitting, 0) AS found FROM {candidates} AS wanted
                 LEFT JOIN (SELECT candidate, count(*) AS fitting FROM {fits} GROUP BY candidate) AS fits
                     USING (candidate)
             )
             SELECT {columns} FROM counted, generate_series(1, copies - found) WHERE sure
             UNION ALL
             SELECT {columns} FROM (
                 SELECT *, row_number() OVER (PARTITION BY choice ORDER BY found) AS turn
                 FROM counted, generate_series(1, copies) WHERE NOT sure AND choice IS NOT NULL
             ) AS optional
             LEFT JOIN (SELECT choice, count(DISTINCT line) AS chosen FROM {fits} GROUP BY choice) AS choices
                 USING (choice)
             WHERE turn <= quota - coalesce(chosen, 0)",
            candidates = self.candidates,
            columns,
            fits
        )
    }
}

/// A query for the lines that fit a candidate, and are not too many for the only candidate or choice that they fit.
fn allowed(fits: &Sql) -> Sql {
    sql!(
        "SELECT line FROM (
             SELECT *, row_number() OVER (PARTITION BY candidate) AS copy,
                 row_number() OVER (PARTITION BY choice) AS turn,
                 row_number() OVER (PARTITION BY choice, place) AS claim
             FROM (
                 SELECT line, min(copies) AS copies, min(quota) AS quota, min(place) AS place,
                     CASE WHEN count(*) = 1 THEN min(candidate) END AS candidate,
                     CASE WHEN count(choice) = count(*) AND min(choice) = max(choice) THEN min(choice) END AS choice
                 FROM {fits} GROUP BY line
             ) AS lines
         ) AS numbered
         WHERE (candidate IS NULL OR copy <= copies) AND (choice IS NULL OR turn <= quota AND claim = 1)",
        fits
    )
}

impl Output {
    fn renamed(&self) -> Sql {
        sql!("{wanted} AS {stored}", wanted = self.wanted, stored = self.stored)
    }

    /// Values that are the same for two candidates only if the same values fit them.
    fn description(&self) -> Vec<Sql> {
        let (column, open) = (self.wanted, is_open(self.wanted));
        match self.leeway {
            None => vec![column.to_sql()],
            Some(Leeway::Any | Leeway::Between | Leeway::Place(_) | Leeway::OneOf) => {
                vec![sql!("CASE WHEN NOT {open} THEN {column} END", open, column), open, hint(column)]
            }
            Some(_) => vec![column.to_sql(), open, hint(column)],
        }
    }

    /// The condition that a stored value is within the leeway.
    fn fits(&self) -> Option<Sql> {
        let stored = sql!("stored.{column}", column = self.stored);
        let wanted = sql!("wanted.{column}", column = self.wanted);
        let hint = hint(self.wanted);
        let is_within = match (self.leeway?, &self.equals) {
            (Leeway::Any, _) | (Leeway::Equal, None) => sql!("true"),
            (Leeway::Equal, Some(equals)) => sql!("{stored} {equals} {wanted}", stored, equals, wanted),
            (Leeway::Near | Leeway::Between | Leeway::Place(_), _) => {
                sql!("CAST({stored} AS float8) BETWEEN {hint}[1] AND {hint}[2]", stored, hint)
            }
            (Leeway::OneOf, _) => sql!("{image} = ANY ({hint})", image = image(&[&stored]), hint),
            (Leeway::Shuffled, _) => {
                sql!("{stored} = {wanted}", stored = pieces(&stored, &hint), wanted = pieces(&wanted, &hint))
            }
            (Leeway::Elements, _) => {
                sql!("{stored} = {wanted}", stored = elements(&stored, &hint), wanted = elements(&wanted, &hint))
            }
            (Leeway::Keys, _) => sql!("{stored} = {wanted}", stored = keys(&stored), wanted = keys(&wanted)),
        };
        Some(sql!(
            "({stored} = {wanted} OR {open} AND ({hint} IS NULL OR {is_within}))",
            stored = image(&[&stored]),
            wanted = image(&[&wanted]),
            open = is_open(self.wanted),
            hint,
            is_within
        ))
    }
}

/// The texts of an array's elements, sorted within each run of positions.
fn elements(value: &Sql, runs: &Sql) -> Sql {
    sql!(
        "CASE WHEN json_typeof(to_json({value})) = 'array' THEN ARRAY(
             SELECT CAST(element AS text) COLLATE \"C\"
             FROM json_array_elements(to_json({value})) WITH ORDINALITY AS elements (element, place)
             ORDER BY {runs}[place], 1
         ) END",
        value,
        runs
    )
}

fn keys(object: &Sql) -> Sql {
    sql!("CASE WHEN jsonb_typeof({object}) = 'object' THEN ARRAY(SELECT jsonb_object_keys({object})) END", object)
}

/// The pieces of a value's text, sorted.
fn pieces(value: &Sql, pattern: &Sql) -> Sql {
    sql!(
        "ARRAY(SELECT piece[1] FROM regexp_matches(CAST({value} AS text) COLLATE \"C\", {pattern}, 'g') AS piece
               ORDER BY 1)",
        value,
        pattern
    )
}
