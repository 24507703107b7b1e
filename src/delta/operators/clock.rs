//! A filter, a map or an expansion that reads the clock. With f₀ the operator at the last refresh's clock, which may be
//! the later one, and M any rows that have stayed in A, among which are all for which f and f₀ differ:
//!
//! ```text
//! Δf(A) = f(new rows) − f₀(deleted rows) + f(M) − f₀(M)
//! ```
//!
//! No row meets a clock at which it did not exist. `tstzrange(since, now())` would raise an error for that.
//!
//! With `at > now() - interval '1 hour'`, a refresh at 12:05 after one at 12:00 takes the rows from 11:00 to 11:05 as
//! M. With `current_date - day`, M is empty until the date changes, and is then all of A.
//!
//! The rows that are ahead of a bound may have an arrangement. They are a filter on A that reads the clock, so the same
//! equation with the same M gives their change.

use super::linear;
use crate::delta::clauses::{as_input, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::plain;
use crate::delta::runtime::Rows;
use crate::error::{Error, Result};
use crate::physical::{ClockUse, Search};
use crate::plan::{Expr, Node, NodeId, Op, Pace};
use crate::sql::{Sql, sql};

/// How the clock has changed what an operator reads of it.
enum Movement<'a> {
    None,
    Bounds(Vec<MovedBound<'a>>),
    AnyRow,
}

struct MovedBound<'a> {
    /// The search in the rows that were ahead of the bound. A bound that has gone back has passed other rows.
    ahead: Option<&'a Search>,
    /// The condition that a row's value is between the old bound and the new one, or equal to either.
    is_passed: Sql,
}

pub fn refresh(context: &mut RuleContext, id: NodeId, clock: &ClockUse) -> Result<NodeChange> {
    // An arrangement that this refresh makes has the new rows already, so it is not among these.
    let mut arranged: Vec<NodeId> = clock.searches.iter().map(|search| search.node).collect();
    arranged.retain(|&ahead| context.is_arranged(ahead));
    let movement = movement(context, id, clock)?;
    if !arranged.is_empty() || !matches!(movement, Movement::None) {
        context.compute_change(clock.input)?;
    }
    let moved = match &movement {
        Movement::None => None,
        Movement::Bounds(bounds) => Some(passed_rows(context, id, clock.input, bounds, &arranged)?),
        Movement::AnyRow => Some(differing_rows(context, id, clock.input, &arranged)?),
    };
    if spares_next_refresh(clock, &movement, moved.as_ref()) {
        context.runtime.record_clock();
    }
    if !context.runtime.is_preview() {
        for ahead in arranged {
            let change = change_of(context, ahead, clock.input, moved.as_ref())?;
            context.set_change(ahead, change);
            context.update_arrangement(ahead)?;
        }
    }
    change_of(context, id, clock.input, moved.as_ref())
}

/// Whether the next refresh would read fewer rows if it started from this clock. Only then is the clock worth a write.
fn spares_next_refresh(clock: &ClockUse, movement: &Movement, moved: Option<&Rows>) -> bool {
    match movement {
        Movement::None => false,
        Movement::Bounds(_) => moved.is_some_and(|rows| rows.count > 0),
        Movement::AnyRow => clock.pace() != Some(Pace::Continuous),
    }
}

/// The equation. Without M, nothing that the node reads of the clock has changed, and f₀ is f.
fn change_of(context: &mut RuleContext, id: NodeId, input: NodeId, moved: Option<&Rows>) -> Result<NodeChange> {
    let Some(moved) = moved else { return Ok(linear::refresh(context, id, input)) };
    let before = at_last_clock(context, id);
    let mut terms = Vec::new();
    if let Some(change) = context.change(input) {
        for (node, sign) in [(&context.plan[id], sql!("w > 0")), (&before, sql!("w < 0"))] {
            // `OFFSET 0` keeps the planner from testing a filter's conditions before the sign.
            let rows = sql!("SELECT * FROM {change} WHERE {sign} OFFSET 0", change = as_input(&change), sign);
            terms.push(plain::row_by_row(node, &as_input(&rows), Some(sql!("w"))));
        }
    }
    if moved.count > 0 {
        let from = sql!("{moved} AS input", moved);
        terms.push(plain::row_by_row(&context.plan[id], &from, Some(sql!("w"))));
        terms.push(plain::row_by_row(&before, &from, Some(sql!("-w AS w"))));
    }
    if terms.is_empty() {
        return Ok(NodeChange::None);
    }
    context.consolidated_change(id, &union_all(terms))
}

fn at_last_clock(context: &RuleContext, id: NodeId) -> Node {
    let last_clock = context.runtime.last_clock();
    let Node { op, columns } = context.plan[id].clone();
    Node { op: op.with_expressions(|expression| expression.at_time(&last_clock)), columns }
}

/// Compares the values of the clock and the bounds with those of the last refresh. That reads no row.
fn movement<'a>(context: &mut RuleContext, id: NodeId, clock: &'a ClockUse) -> Result<Movement<'a>> {
    let last_clock = &context.runtime.last_clock();
    let mut stays = Vec::new();
    for value in &clock.values {
        stays.push(are_identical(&value.at(last_clock), &value.at(&sql!("now()"))));
    }
    let mut bounds = Vec::new();
    let mut questions = Vec::new();
    for (compared, search) in clock.compared.iter().zip(&clock.searches) {
        // A `timestamp` and a `timestamptz` can differ in their order, so a bound takes the type that it is compared in.
        let null = context.plan.type_of(compared.column).null();
        for bound in &compared.bounds {
            let [old, new] = [bound.at_time(last_clock).to_sql(), bound.to_sql()];
            stays.push(sql!("({old} IS NOT DISTINCT FROM NULL) = ({new} IS NOT DISTINCT FROM NULL)", old, new));
            questions.push(sql!("coalesce({old}, {null}) < coalesce({new}, {null})", old, new, null));
            questions.push(sql!("coalesce({old}, {null}) > coalesce({new}, {null})", old, new, null));
            bounds.push((compared.column, search, old, new));
        }
    }
    questions.push(Sql::all(stays));
    let mut answers = ask(context, format!("clock_{id}"), &questions)?;
    if answers.pop() == Some(false) {
        return Ok(Movement::AnyRow);
    }

    let mut moved = Vec::new();
    for ((column, search, old, new), directions) in bounds.into_iter().zip(answers.chunks(2)) {
        let (ahead, low, high) = match directions {
            [true, _] => (Some(search), old, new),
            [_, true] => (None, new, old),
            _ => continue,
        };
        let is_passed = sql!("{column} >= {low} AND {column} <= {high}", column, low, high);
        moved.push(MovedBound { ahead, is_passed });
    }
    Ok(if moved.is_empty() { Movement::None } else { Movement::Bounds(moved) })
}

/// Whether each condition is true.
fn ask(context: &mut RuleContext, name: String, conditions: &[Sql]) -> Result<Vec<bool>> {
    let flags = conditions.iter().map(|condition| sql!("CASE WHEN {condition} THEN true END", condition));
    let row = context.query(name, &sql!("SELECT {flags}", flags = Sql::join(flags, ",\n")))?;
    let patterns = context.runtime.null_patterns(&row, conditions.len(), 1)?;
    let nulls = patterns.unwrap_or_default().pop().ok_or_else(|| Error::internal("the clock gave no row"))?;
    Ok(nulls.into_iter().map(|is_null| !is_null).collect())
}

/// The rows that have stayed, and that the bounds have passed. A row that several have passed is given for the first.
fn passed_rows(
    context: &mut RuleContext,
    id: NodeId,
    input: NodeId,
    bounds: &[MovedBound],
    arranged: &[NodeId],
) -> Result<Rows> {
    let mut branches = Vec::new();
    let mut not_found_yet = Vec::new();
    for MovedBound { ahead, is_passed } in bounds {
        let test = Sql::all([is_passed].into_iter().chain(&not_found_yet));
        let current = rows_to_search(context, input, *ahead, arranged)?;
        for rows in current.into_iter().chain(less_new_rows(context, input)) {
            branches.push(sql!("SELECT * FROM {rows}\nWHERE {test}", rows = as_input(&rows), test));
        }
        not_found_yet.push(sql!("({is_passed}) IS NOT TRUE", is_passed));
    }
    context.query_consolidated(format!("moved_{id}"), &context.plan[input].columns, &union_all(branches))
}

/// A query for the rows that the input has gained, with weights that take them away again.
fn less_new_rows(context: &RuleContext, input: NodeId) -> Option<Sql> {
    let list = weighted(&context.plan[input].columns, sql!("-w AS w"));
    Some(sql!("SELECT {list} FROM {change} WHERE w > 0", list, change = as_input(&context.change(input)?)))
}

/// Queries for weighted rows that add up to the input's current rows, as far as a bound can have passed those.
fn rows_to_search(
    context: &mut RuleContext,
    input: NodeId,
    ahead: Option<&Search>,
    arranged: &[NodeId],
) -> Result<Vec<Sql>> {
    if let Some(search) = ahead {
        let rows_ahead = context.searched(search)?;
        // The arrangement still has the rows of the last refresh.
        if arranged.contains(&search.node) {
            return Ok([with_weight(context, input, &rows_ahead)].into_iter().chain(context.change(input)).collect());
        }
    }
    Ok(vec![with_weight(context, input, &context.current(input))])
}

fn with_weight(context: &RuleContext, input: NodeId, rows: &Sql) -> Sql {
    let list = weighted(&context.plan[input].columns, sql!("1 AS w"));
    sql!("SELECT {list} FROM {rows}", list, rows = as_input(rows))
}

/// The rows that have stayed, and that the node or an arranged filter may treat otherwise now. This reads all rows.
fn differing_rows(context: &mut RuleContext, id: NodeId, input: NodeId, arranged: &[NodeId]) -> Result<Rows> {
    let tests = [id].into_iter().chain(arranged.iter().copied()).map(|node| is_unchanged(context, node));
    let differs = sql!("NOT ({unchanged})", unchanged = Sql::all(tests));
    let rows = with_weight(context, input, &context.current(input));
    let Some(less_new) = less_new_rows(context, input) else {
        return context.query(format!("moved_{id}"), &sql!("{rows}\nWHERE {differs}", rows, differs));
    };

    // The new rows are taken without the test, and then cancel.
    let columns = &context.plan[input].columns;
    let found = sql!(
        "{rows}\nLEFT JOIN (SELECT DISTINCT {image} AS image FROM {new}) AS new_rows ON new_rows.image = {image}\n\
         WHERE CASE WHEN new_rows.image IS NULL THEN {differs} ELSE true END",
        rows,
        image = Expr::image(columns),
        new = as_input(&less_new),
        differs
    );
    context.query_consolidated(format!("moved_{id}"), columns, &union_all([found, less_new]))
}

/// A condition under which the node gives the same for an input row at both clocks.
fn is_unchanged(context: &RuleContext, id: NodeId) -> Sql {
    match (&at_last_clock(context, id).op, &context.plan[id].op) {
        (Op::Filter { conditions: old, .. }, Op::Filter { conditions: new, .. }) => {
            sql!("(({old}) IS TRUE) = (({new}) IS TRUE)", old = Sql::all(old), new = Sql::all(new))
        }
        (Op::Map { computed: old, .. }, Op::Map { computed: new, .. }) => {
            let mut tests = Vec::new();
            for ((_, old), (_, new)) in old.iter().zip(new) {
                if new.reads_clock() {
                    tests.push(are_identical(&old.to_sql(), &new.to_sql()));
                }
            }
            Sql::all(tests)
        }
        _ => sql!("false"),
    }
}

fn are_identical(old: &Sql, new: &Sql) -> Sql {
    sql!("freshet.row_image({old}) = freshet.row_image({new})", old, new)
}
