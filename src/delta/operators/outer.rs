//! Left, semi, anti and mark joins. With f(a, B) what the join gives for one left row, and A₀ = A − ΔA:
//!
//! ```text
//! Δf(A, B) = f(ΔA, B)  +  Σ over A₀ ⋉ ΔB of  f(a, B) − f(a, B − ΔB)
//! ```
//!
//! For a left join that difference has the pairs a ⋈ ΔB. For all four kinds it also has the rows that come and go
//! when `a` gains its first match or loses its last. With n its matches in B, and d the sum of their weights in ΔB,
//! that is when one of n and n − d is zero.
//!
//! Take `customers LEFT JOIN orders`, where Ann gets an order, so that d = 1. The pair of Ann and the order is
//! inserted. If she now has n = 1 orders, she had none before, so her row with NULLs is deleted.
//!
//! Before any left row is read, `existence.rs` and `band.rs` take from ΔB what can change no result.

use super::join::sum_of_terms;
use crate::delta::clauses::{subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::Rows;
use crate::delta::{band, existence, large_join, plain};
use crate::error::Result;
use crate::physical::JoinSearch;
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Plan};
use crate::sql::{Sql, sql};

/// Whether the left rows of a term have a match.
#[derive(Clone, Copy)]
enum Match {
    Found,
    Missing,
}

/// The steps of one refresh of one join.
struct OuterJoin<'a> {
    plan: &'a Plan,
    id: NodeId,
    join: &'a Join,
    search: &'a JoinSearch,
}

pub fn refresh(context: &mut RuleContext, id: NodeId, search: &JoinSearch) -> Result<NodeChange> {
    let join = &search.join;
    context.compute_change(join.right)?;
    // The left change is read a second time to find A₀, and by the second term of a mark join.
    if context.has_change(join.right) || matches!(join.kind, JoinKind::Mark(_)) {
        context.compute_change(join.left)?;
    }
    let outer = OuterJoin { plan: context.plan, id, join, search };
    let mut terms = Vec::new();
    if let Some(left_change) = context.change(join.left) {
        terms.extend(outer.terms_for_left_change(&left_change, &context.searched(&search.in_right.search)?));
    }
    if let Some(right_change) = context.change(join.right) {
        terms.extend(outer.terms_for_right_change(context, &right_change)?);
    }
    sum_of_terms(context, id, search, terms)
}

impl OuterJoin<'_> {
    /// The term f(ΔA, B).
    fn terms_for_left_change(&self, left_change: &Sql, right: &Sql) -> Vec<Sql> {
        let on = self.search.conditions_for(&self.search.in_right);
        let term =
            |kind: JoinKind, found: Match| plain::joined(self.outputs(found, sql!("w")), left_change, right, kind, &on);
        match self.join.kind {
            JoinKind::Mark(_) => vec![term(JoinKind::Semi, Match::Found), term(JoinKind::Anti, Match::Missing)],
            kind => vec![term(kind, Match::Found)],
        }
    }

    /// The sum over A₀ ⋉ ΔB.
    fn terms_for_right_change(&self, context: &mut RuleContext, right_change: &Sql) -> Result<Vec<Sql>> {
        let Some(existence) = &self.search.existence else { return self.terms_by_counting(context, right_change) };
        let right = context.searched(&self.search.in_right.search)?;
        if context.has_long_scan() {
            return self.terms_by_counting(context, right_change);
        }
        let values = existence::values_that_came_or_went(context, self.id, existence, right_change, &right)?;
        match values {
            None => Ok(Vec::new()),
            Some(values) if existence.flags.is_empty() => {
                let flipped = self.rows_with_values(context, &values.as_query())?;
                Ok(self.terms_for_flipped(flipped))
            }
            // A left row may match several values that differ in their flags.
            Some(values) => self.terms_by_counting(context, &values.as_query()),
        }
    }

    /// The rows of A₀ that have a value that came, and with their weights negated, those that have one that went.
    fn rows_with_values(&self, context: &mut RuleContext, values: &Sql) -> Result<Option<Rows>> {
        let matching = |left: &Sql, weight: Sql| {
            let weight = sql!("CASE WHEN b.w > 0 THEN {weight} ELSE -({weight}) END AS w", weight);
            let list = weighted(&self.plan[self.join.left].columns, weight);
            plain::joined(list, left, values, JoinKind::Inner, &self.join.on)
        };
        let mut old = vec![matching(&large_join::left_rows_for(context, self.search, values)?, sql!("1"))];
        if let Some(left_change) = context.change(self.join.left) {
            old.push(matching(&left_change, sql!("-a.w")));
        }
        Ok(context.query(format!("flipped_{}", self.id), &union_all(old))?.unless_empty())
    }

    fn terms_by_counting(&self, context: &mut RuleContext, right_change: &Sql) -> Result<Vec<Sql>> {
        let mut terms = Vec::new();
        let Some(touched) = self.touched_rows(context, right_change)? else { return Ok(terms) };
        let touched = touched.as_query();
        if self.join.kind == JoinKind::Left {
            let list = self.outputs(Match::Found, sql!("a.w * b.w AS w"));
            terms.push(plain::joined(list, &touched, right_change, JoinKind::Inner, &self.join.on));
        }
        if let Some(shifted) = self.shifted_rows(context, &touched, right_change)? {
            terms.extend(self.terms_for_flipped(self.flipped_rows(context, &shifted)?));
        }
        Ok(terms)
    }

    /// A row that gains its first match comes among the rows that have a match, and leaves those that have none.
    fn terms_for_flipped(&self, flipped: Option<Rows>) -> Vec<Sql> {
        let mut terms = Vec::new();
        let Some(flipped) = flipped else { return terms };
        let term = |found: Match, weight: Sql| {
            sql!("SELECT {list} FROM {flipped}", list = self.outputs(found, weight), flipped)
        };
        if matches!(self.join.kind, JoinKind::Semi | JoinKind::Mark(_)) {
            terms.push(term(Match::Found, sql!("w")));
        }
        if self.join.kind != JoinKind::Semi {
            terms.push(term(Match::Missing, sql!("-w AS w")));
        }
        terms
    }

    /// The rows of A₀ that may match a changed right row, as weighted rows. Each gets a number in the column `id`.
    fn touched_rows(&self, context: &mut RuleContext, right_change: &Sql) -> Result<Option<Rows>> {
        let columns = &self.plan[self.join.left].columns;
        let current = subquery(&self.current_rows_for(context, right_change)?, sql!("a"));
        let mut old = vec![sql!("SELECT {list} FROM {current}", list = weighted(columns, sql!("1 AS w")), current)];
        if let Some(left_change) = context.change(self.join.left) {
            let list = weighted(columns, sql!("-w AS w"));
            old.push(plain::joined(list, &left_change, right_change, JoinKind::Semi, self.quick_conditions()));
        }
        let old = subquery(&union_all(old), sql!("old"));
        let query = sql!("SELECT *, row_number() OVER () AS id FROM {old}", old);
        Ok(context.query(format!("touched_{}", self.id), &query)?.unless_empty())
    }

    /// A query for rows of A, among them all whose result the right change alters.
    fn current_rows_for(&self, context: &mut RuleContext, right_change: &Sql) -> Result<Sql> {
        let in_left = &self.search.in_left;
        let list = Sql::list(&self.plan[self.join.left].columns);
        let current = large_join::left_rows_for(context, self.search, right_change)?;
        if !context.has_long_scan() && !context.is_large(self.join.left) {
            if let Some(band) = &in_left.band {
                return band::passed_rows(context, self.id, band, right_change, &current);
            }
            if !in_left.implied.is_empty() {
                return Ok(self.periods_for(&current, right_change));
            }
        }
        Ok(plain::joined(list, &current, right_change, JoinKind::Semi, self.quick_conditions()))
    }

    /// A query for the left rows that match the change, for a left side of periods. Several changed rows may find one
    /// period, and each finds all its copies. So each copy is numbered among those that one changed row has found.
    fn periods_for(&self, current: &Sql, right_change: &Sql) -> Sql {
        let columns = &self.plan[self.join.left].columns;
        let found = sql!(
            "SELECT *, {image} AS image, row_number() OVER (PARTITION BY {image}) AS copy_number
             FROM {current} WHERE {on}",
            image = Expr::image(columns),
            current = subquery(current, sql!("a")),
            on = Sql::all(self.search.conditions_for(&self.search.in_left))
        );
        sql!(
            "SELECT DISTINCT ON (image, copy_number) {list} FROM {change}\nCROSS JOIN LATERAL {found}",
            list = Sql::list(columns),
            change = subquery(right_change, sql!("b")),
            found = subquery(&found, sql!("found"))
        )
    }

    /// The planner starts a semi join from its right side only if all its conditions are equalities.
    fn quick_conditions(&self) -> &[Expr] {
        if self.search.equalities.is_empty() { &self.join.on } else { &self.search.equalities }
    }

    /// The touched rows whose number of matches has changed, each with that change in the column `d`.
    fn shifted_rows(&self, context: &mut RuleContext, touched: &Sql, right_change: &Sql) -> Result<Option<Rows>> {
        let sums = self.over_matches(sql!("sum(b.w) AS d"), touched, right_change);
        let query = sql!(
            "SELECT * FROM {touched} JOIN {changes} USING (id)",
            touched = subquery(touched, sql!("touched")),
            changes = subquery(&sql!("{sums} HAVING sum(b.w) <> 0", sums), sql!("changes"))
        );
        Ok(context.query(format!("shifted_{}", self.id), &query)?.unless_empty())
    }

    /// The shifted rows that gained their first match, and with their weights negated, those that lost their last.
    fn flipped_rows(&self, context: &mut RuleContext, shifted: &Rows) -> Result<Option<Rows>> {
        let list = weighted(&self.plan[self.join.left].columns, sql!("CASE WHEN d > 0 THEN w ELSE -w END AS w"));
        let right = context.searched(&self.search.in_right.search)?;
        let has_index = !self.search.in_right.search.reads_everything() && !context.has_long_scan();
        let counts = if has_index { self.count_for_each_row(&right) } else { self.count_by_join(shifted, &right) };
        let query = sql!(
            "SELECT {list} FROM {shifted}\n{counts}\nWHERE coalesce(n, 0) = greatest(d, 0)",
            list,
            shifted,
            counts
        );
        Ok(context.query(format!("flipped_{}", self.id), &query)?.unless_empty())
    }

    /// The join clause that gives each shifted row the number of its matches in the column `n`. One match more than
    /// the change brought settles the question, however many matches there are.
    fn count_for_each_row(&self, right: &Sql) -> Sql {
        let matches = sql!(
            "SELECT FROM {right} WHERE {on}\nLIMIT greatest(d, 0) + 1",
            right = subquery(right, sql!("b")),
            on = Sql::all(self.search.conditions_for(&self.search.in_right))
        );
        let matches = subquery(&matches, sql!("matches"));
        sql!("CROSS JOIN LATERAL (SELECT count(*) AS n FROM {matches}) AS counts", matches)
    }

    /// As [`Self::count_for_each_row`], for a right side that must be scanned. One join scans it only once.
    fn count_by_join(&self, shifted: &Rows, right: &Sql) -> Sql {
        let counts = self.over_matches(sql!("count(*) AS n"), &shifted.as_query(), right);
        sql!("LEFT JOIN {counts} USING (id)", counts = subquery(&counts, sql!("counts")))
    }

    /// A query for an aggregate over the matches of each numbered left row.
    fn over_matches(&self, aggregate: Sql, left: &Sql, right: &Sql) -> Sql {
        let pairs = plain::joined(sql!("id, {aggregate}", aggregate), left, right, JoinKind::Inner, &self.join.on);
        sql!("{pairs}\nGROUP BY id", pairs)
    }

    /// The select list of a term: the node's columns, and a weight.
    fn outputs(&self, found: Match, weight: Sql) -> Sql {
        let right_columns = &self.plan[self.join.right].columns;
        let output = |&column: &Col| match (self.join.kind, found) {
            (JoinKind::Mark(mark), Match::Found) if mark == column => sql!("true AS {mark}", mark),
            (JoinKind::Mark(mark), Match::Missing) if mark == column => sql!("false AS {mark}", mark),
            (JoinKind::Left, Match::Missing) if right_columns.contains(&column) => {
                sql!("{null} AS {column}", null = self.plan.type_of(column).null(), column)
            }
            _ => column.to_sql(),
        };
        Sql::list(self.plan[self.id].columns.iter().map(output).chain([weight]))
    }
}
