//! The operators that take each row by itself.

use super::expression::{self, is_undecided};
use super::leeway::{Answers, Doubt, Leeway, Outputs, any, hint, is_open, without_choice};
use crate::delta::clauses::{as_input, union_all};
use crate::delta::plain;
use crate::error::{Error, Result};
use crate::inspect::desk::image;
use crate::plan::{Col, Expr, Node, Plan};
use crate::sql::{Sql, sql};

pub fn map(plan: &Plan, columns: &[Col], computed: &[(Col, Expr)], input: &Answers) -> Answers {
    let mut outputs = Outputs::default();
    for &column in columns {
        match column.definition_in(computed) {
            Some(value) => {
                let doubt = expression::doubt(plan, value, plan.type_of(column), &input.leeways);
                outputs.add(column, &unless_arbitrary(value, input), doubt);
            }
            None => outputs.pass_on(column, input),
        }
    }
    let list = outputs.list(&sql!("sure, choice, quota"));
    let query = sql!("SELECT {list} FROM {input}", list, input = input.item());
    Answers { choices_of: input.choices_of, ..outputs.into_answers(query, input.has_optional_rows) }
}

/// A value that may be anything, or any number in a range, need not be one that the query could get. So it must not
/// raise an error.
fn unless_arbitrary(value: &Expr, input: &Answers) -> Sql {
    let is_arbitrary = |column: &Col| matches!(input.leeways.get(column), Some(Leeway::Any | Leeway::Between));
    let arbitrary = value.columns().into_iter().filter(is_arbitrary);
    match any(input.open_among(arbitrary)) {
        Some(is_arbitrary) if value.as_column().is_none() => {
            sql!("CASE WHEN NOT {is_arbitrary} THEN {value} END", is_arbitrary, value)
        }
        _ => value.to_sql(),
    }
}

pub fn filter(plan: &Plan, columns: &[Col], conditions: &[Expr], input: &Answers) -> Answers {
    let is_place =
        |column: &Col| input.choices_of.is_some_and(|id| input.leeways.get(column) == Some(&Leeway::Place(id)));
    let reads_only_places = |condition: &Expr| {
        !input.has_optional_rows && condition.reads_row() && condition.columns().iter().all(is_place)
    };
    let (on_places, others): (Vec<Expr>, Vec<Expr>) = conditions.iter().cloned().partition(reads_only_places);
    if on_places.is_empty() {
        return by_values(plan, columns, &others, input);
    }
    let mut needed = columns.to_vec();
    needed.extend(others.iter().flat_map(Expr::columns));
    needed.sort();
    needed.dedup();
    let places: Vec<Col> = needed.iter().copied().filter(is_place).collect();
    let chosen = by_places(&needed, &places, &Sql::all(on_places), input);
    if others.is_empty() { chosen } else { by_values(plan, columns, &others, &chosen) }
}

fn by_values(plan: &Plan, columns: &[Col], conditions: &[Expr], input: &Answers) -> Answers {
    let mut outputs = Outputs::default();
    columns.iter().for_each(|&column| outputs.pass_on(column, input));
    let undecided = is_undecided(plan, conditions, &input.leeways);
    let has_optional_rows = input.has_optional_rows || undecided.is_some();
    let (sure, test) = match undecided {
        Some(undecided) => (
            sql!("(sure AND NOT {undecided})", undecided),
            sql!("CASE WHEN {undecided} THEN true ELSE {met} END", undecided, met = Sql::all(conditions)),
        ),
        None => (sql!("sure"), Sql::all(conditions)),
    };
    let list = outputs.list(&without_choice(&sure));
    outputs.into_answers(
        sql!("SELECT {list} FROM {input} WHERE {test}", list, input = input.item(), test),
        has_optional_rows,
    )
}

/// Rows that tie share the same row numbers in every answer. So a test of those numbers passes equally many of them.
/// If they are identical too, it makes no difference which.
fn by_places(columns: &[Col], places: &[Col], test: &Sql, input: &Answers) -> Answers {
    let values: Vec<Col> = columns.iter().copied().filter(|column| !places.contains(column)).collect();
    let text = sql!("encode({image}, 'hex') COLLATE \"C\"", image = image(&values));
    let mut is_same = vec![sql!("min({text}) OVER tie = max({text}) OVER tie", text)];
    is_same.extend(input.open_among(values).iter().map(|open| sql!("NOT bool_or({open}) OVER tie", open)));
    let mut list = vec![
        sql!("({test}) IS TRUE AS passes", test),
        sql!("count(*) FILTER (WHERE {test}) OVER tie AS passing", test),
        sql!("choice IS NOT NULL AND {is_same} AS is_same", is_same = Sql::all(is_same)),
    ];

    let mut outputs = Outputs::default();
    for &column in columns {
        let Some(doubt) = input.doubt(column).filter(|_| places.contains(&column)) else {
            outputs.pass_on(column, input);
            continue;
        };
        let passing = sql!("(CAST({column} AS float8)) FILTER (WHERE {test}) OVER tie", column, test);
        list.push(sql!("ARRAY[min{passing}, max{passing}] AS {column}_range", passing, column));
        let narrowed = Doubt {
            is_open: sql!("(choice IS NULL OR {column}_range[1] < {column}_range[2])", column),
            hint: sql!("CASE WHEN choice IS NOT NULL THEN {column}_range END", column),
            ..doubt
        };
        let value =
            sql!("CASE WHEN passes OR choice IS NULL THEN {column} ELSE CAST({column}_range[1] AS bigint) END", column);
        outputs.add(column, &value, Some(narrowed));
    }
    let presence = sql!("choice IS NOT NULL AND (is_same OR passing = quota) AS sure, choice, passing AS quota");
    let query = sql!(
        "SELECT {outputs} FROM (SELECT *, {list} FROM {input} WINDOW tie AS (PARTITION BY choice)) AS counted
         WHERE choice IS NULL OR CASE WHEN is_same THEN passes ELSE passing > 0 END",
        outputs = outputs.list(&presence),
        list = Sql::list(list),
        input = input.item()
    );
    Answers { choices_of: input.choices_of, ..outputs.into_answers(query, true) }
}

pub fn expand(node: &Node, input: &Answers) -> Result<Answers> {
    if !input.open_among(node.op.reads()).is_empty() {
        return Err(Error::InvalidQuery("calls a set-returning function on a value that is left open".into()));
    }
    let mut leeways = input.leeways.clone();
    leeways.retain(|column, _| node.columns.contains(column));
    let doubts = leeways.keys().map(|&column| sql!("{column}_open, {hint}", column, hint = hint(column)));
    let extra = Sql::list(doubts.chain([without_choice(&sql!("sure"))]));
    let query = plain::row_by_row(node, &input.item(), Some(extra));
    Ok(Answers { query, leeways, has_optional_rows: input.has_optional_rows, choices_of: None })
}

pub fn union(columns: &[Col], inputs: &[Answers]) -> Answers {
    let shared_leeway = |column: &Col| {
        let leeways = inputs.iter().filter_map(|input| input.leeways.get(column).copied());
        leeways.reduce(|one, other| if one == other { one } else { Leeway::Any })
    };
    let mut outputs = Outputs::default();
    let mut branches = Vec::new();
    for (number, input) in inputs.iter().enumerate() {
        outputs = Outputs::default();
        for &column in columns {
            let doubt = shared_leeway(&column).map(|leeway| match input.leeways.get(&column) {
                Some(&own) if own == leeway => Doubt::about(column, leeway),
                Some(_) => Doubt::anything_if(is_open(column)),
                None => Doubt { leeway, is_open: sql!("false"), hint: leeway.no_hint() },
            });
            outputs.add(column, &column.to_sql(), doubt);
        }
        let presence = sql!("sure, choice * {count} + {number} AS choice, quota", count = inputs.len(), number);
        branches.push(sql!("SELECT {list} FROM {input}", list = outputs.list(&presence), input = input.item()));
    }
    let query = sql!("SELECT * FROM {branches}", branches = as_input(&union_all(branches)));
    outputs.into_answers(query, inputs.iter().any(|input| input.has_optional_rows))
}
