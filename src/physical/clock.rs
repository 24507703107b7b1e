//! What a filter, a map or an expansion reads of the clock, and so which of its rows a refresh has to find.
//!
//! As time passes, a bound can only reach the rows that are still ahead of it. For `at > now() - interval '1 day'`
//! over years of rows, those are the rows of one day. So the search is made in a filter that has just those rows. If no
//! index serves it, that filter gets the arrangement, and the input does not.

use super::search::{Search, Within};
use crate::plan::{ClockValue, Col, Expr, NodeId, Op, Pace, Plan};
use crate::sql::{Sql, sql};

/// A refresh compares all bounds in one select list. Beyond this many, they count as plain values of the clock.
const MOST_BOUNDS: usize = 400;

#[derive(Clone, Debug)]
pub struct ClockUse {
    pub input: NodeId,
    /// When one of these changes, any row may.
    pub values: Vec<ClockValue>,
    /// The columns that are compared with the clock.
    pub compared: Vec<ComparedColumn>,
    /// For each of those, the search in the rows that are ahead of a bound. [`Self::add_searches`] makes them.
    pub searches: Vec<Search>,
}

/// A row changes only when one of the bounds passes its value in this column.
#[derive(Clone, Debug)]
pub struct ComparedColumn {
    pub column: Col,
    pub bounds: Vec<Expr>,
}

impl ClockUse {
    pub(super) fn of(op: &Op, input: NodeId) -> Self {
        let with_bounds = Self::find(op, input, !matches!(op, Op::Expand { .. }));
        let bound_count: usize = with_bounds.compared.iter().map(|compared| compared.bounds.len()).sum();
        // Where every refresh reads all rows, no search is of any use.
        if bound_count > MOST_BOUNDS || with_bounds.pace() == Some(Pace::Continuous) {
            return Self::find(op, input, false);
        }
        with_bounds
    }

    /// Adds the searched filters to the plan, and gives them. They come after its root, so they have no rule of their
    /// own. The rule of this operator keeps their arrangements up to date.
    pub(super) fn add_searches(&mut self, plan: &mut Plan) -> Vec<NodeId> {
        for ComparedColumn { column, bounds } in &self.compared {
            let tests = (2..bounds.len() + 2).map(|number| sql!("$1 >= ${number}", number));
            let arguments = [Expr::from(column)].into_iter().chain(bounds.iter().cloned());
            let is_ahead = Expr::new(sql!("({any})", any = Sql::join(tests, " OR ")), arguments);
            let node = plan.add(Op::Filter { input: self.input, conditions: vec![is_ahead] });
            self.searches.push(Search { node, equal: Vec::new(), within: Within::Range(*column) });
        }
        self.searches.iter().map(|search| search.node).collect()
    }

    /// How often all rows are read, if they ever are.
    pub fn pace(&self) -> Option<Pace> {
        self.values.iter().map(|value| value.pace).max()
    }

    fn find(op: &Op, input: NodeId, may_search: bool) -> Self {
        let mut found = Self { input, values: Vec::new(), compared: Vec::new(), searches: Vec::new() };
        for expression in op.expressions() {
            for part in expression.clock_parts_where(&|threshold| may_search && threshold.value.as_column().is_some()) {
                found.add(part);
            }
        }
        found
    }

    fn add(&mut self, part: &Expr) {
        if let Expr::Clock(value) = part
            && !self.values.contains(value)
        {
            self.values.push(*value.clone());
        }
        for threshold in part.thresholds() {
            let Some(column) = threshold.value.as_column() else { continue };
            match self.compared.iter_mut().find(|compared| compared.column == column) {
                Some(compared) if compared.bounds.contains(threshold.bound) => {}
                Some(compared) => compared.bounds.push(threshold.bound.clone()),
                None => self.compared.push(ComparedColumn { column, bounds: vec![threshold.bound.clone()] }),
            }
        }
    }

    /// What a refresh reads, in the words that `freshet.explain` prints.
    pub(super) fn cost(&self) -> &'static str {
        match (self.pace(), self.compared.is_empty()) {
            (Some(Pace::Continuous), _) => "reads all input rows at every refresh, because the clock may change each",
            (Some(Pace::Stepwise), true) => {
                "reads the changed rows; each time its value of the clock changes it reads all rows, and all may change"
            }
            (Some(Pace::Stepwise), false) => {
                "reads the changed rows, and those that the clock has moved past; each time its value of the clock \
                 changes it reads all rows, and all may change"
            }
            (Some(Pace::Daily), true) => "reads the changed rows; once a day it reads all rows, and all may change",
            (Some(Pace::Daily), false) => {
                "reads the changed rows, and those that the clock has moved past; once a day it reads all rows, and \
                 all may change"
            }
            (None, _) => "reads the changed rows, and those that the clock has moved past",
        }
    }
}
