//! A pair of rows is optional if either row is, or if a condition on them is undecided.

use super::expression::is_undecided;
use super::leeway::{Answers, Doubt, Outputs, any, without_choice};
use crate::delta::clauses::{subquery, union_all};
use crate::delta::plain;
use crate::error::Result;
use crate::inspect::desk::Desk;
use crate::plan::{Col, Expr, Join, JoinKind, Plan};
use crate::sql::{Sql, sql};

pub fn join(desk: &mut Desk, plan: &Plan, columns: &[Col], join: &Join, inputs: &[Answers]) -> Result<Answers> {
    let (left, right) = (&inputs[0], &inputs[1]);
    let mut both = left.clone();
    both.leeways.extend(&right.leeways);
    let is_decided = is_undecided(plan, &join.on, &both.leeways).is_none();
    let has_known_matches = is_decided && !right.has_optional_rows;

    let mut outputs = Outputs::default();
    for &column in columns {
        match join.kind {
            JoinKind::Mark(mark) if mark == column && has_known_matches => {
                let right = subquery(&right.query, sql!("b"));
                outputs.add(
                    mark,
                    &sql!("EXISTS (SELECT FROM {right} WHERE {on})", right, on = Sql::all(&join.on)),
                    None,
                );
            }
            JoinKind::Mark(mark) if mark == column => {
                let doubt = Doubt::anything_if(sql!("is_matched IS FALSE"));
                outputs.add(mark, &sql!("is_matched IS NOT NULL"), Some(doubt));
            }
            _ => outputs.pass_on(column, &both),
        }
    }
    let list = |sure: Sql| outputs.list(&without_choice(&sure));
    if has_known_matches {
        let query = match join.kind {
            JoinKind::Mark(_) => {
                sql!("SELECT {list} FROM ({left}) AS a", list = list(sql!("a.sure")), left = left.query)
            }
            kind => plain::joined(list(sql!("a.sure")), &left.query, &right.query, kind, &join.on),
        };
        return Ok(outputs.into_answers(query, left.has_optional_rows));
    }

    let numbered = desk.keep(&sql!("SELECT *, row_number() OVER () AS line FROM {left}", left = left.item()))?;
    let numbered = sql!("TABLE {numbered}", numbered);
    let pairs = |list: &dyn Fn(Sql) -> Sql| {
        let joined =
            |(sure, on): (Sql, Vec<Expr>)| plain::joined(list(sure), &numbered, &right.query, JoinKind::Inner, &on);
        union_all(ways_to_match(plan, &join.on, left, right).into_iter().map(joined))
    };
    let whole_pairs = pairs(&|sure| list(sql!("(a.sure AND {sure})", sure)));
    // `is_matched` is NULL if no answer has a match, and false if only some have.
    let left_rows = |sure: Sql, test: Sql| {
        sql!(
            "SELECT {list} FROM ({numbered}) AS a
             LEFT JOIN (SELECT line, bool_or(sure) AS is_matched FROM ({pairs}) AS pairs GROUP BY line) AS matches
                 USING (line)
             LEFT JOIN ({right}) AS b ON false WHERE {test}",
            list = list(sure),
            pairs = pairs(&|sure| sql!("line, {sure} AS sure", sure)),
            right = right.query,
            numbered,
            test
        )
    };
    let unmatched = || left_rows(sql!("(a.sure AND is_matched IS NULL)"), sql!("is_matched IS NOT TRUE"));
    let query = match join.kind {
        JoinKind::Inner => whole_pairs,
        JoinKind::Left => union_all([whole_pairs, unmatched()]),
        JoinKind::Anti => unmatched(),
        JoinKind::Semi => left_rows(sql!("(a.sure AND is_matched)"), sql!("is_matched IS NOT NULL")),
        JoinKind::Mark(_) => left_rows(sql!("a.sure"), sql!("true")),
    };
    Ok(outputs.into_answers(query, true))
}

/// Conditions of which a pair meets at most one list, each with whether the match is then sure. They are kept apart so
/// that only the rows with open values need a nested loop.
fn ways_to_match(plan: &Plan, on: &[Expr], left: &Answers, right: &Answers) -> Vec<(Sql, Vec<Expr>)> {
    let mut leeways = left.leeways.clone();
    leeways.extend(&right.leeways);
    let Some(undecided) = is_undecided(plan, on, &leeways) else { return vec![(sql!("b.sure"), on.to_vec())] };
    let mut decided = on.to_vec();
    decided.retain(|condition| is_undecided(plan, std::slice::from_ref(condition), &leeways).is_none());
    let [left_open, right_open] =
        [left, right].map(|side| any(side.open_among(on.iter().flat_map(Expr::columns))).unwrap_or(sql!("false")));
    let with = |conditions: &[Expr], more: Sql| [conditions, &[Expr::constant(more)]].concat();
    vec![
        (sql!("b.sure"), with(on, sql!("NOT {undecided}", undecided))),
        (sql!("false"), with(&decided, sql!("{left_open} AND {undecided}", left_open, undecided))),
        (
            sql!("false"),
            with(&decided, sql!("NOT {left_open} AND {right_open} AND {undecided}", left_open, right_open, undecided)),
        ),
    ]
}
