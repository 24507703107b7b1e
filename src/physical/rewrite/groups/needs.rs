//! What an aggregate call needs of its group. Calls with the same need share their state.

use crate::plan::{Aggregate, CallKind, CallParts, Expr, Plan};
use crate::sql::{Class, Sql, Type, sql};

/// The first rows of a group are ranked again whenever the group changes, so they must be few.
const MOST_FIRST_ROWS: i64 = 1000;

/// A `numeric` of this many bytes has too few digits to overflow a `float8`.
const WIDEST_FLOAT: usize = 100;

#[derive(Clone, PartialEq)]
pub enum Need {
    RunningValues,
    /// The distinct combinations of these values.
    DistinctValues(Vec<Value>),
    /// How many distinct combinations of these values there are.
    DistinctCount {
        values: Vec<Value>,
        filter: Option<Expr>,
    },
    /// The first rows in an order.
    FirstRows {
        order: Vec<Sorted>,
        filter: Option<Expr>,
    },
    /// The most frequent value.
    Mode {
        value: Sorted,
        filter: Option<Expr>,
    },
    /// The values at some ranks.
    Ranks {
        value: Value,
        filter: Option<Expr>,
    },
    EveryRow,
}

#[derive(Clone, PartialEq)]
pub struct Value {
    pub expr: Expr,
    pub of: Type,
}

#[derive(Clone, PartialEq)]
pub struct Sorted {
    pub value: Value,
    pub operator: Sql,
    pub nulls_first: bool,
}

/// An aggregate's arguments, with what is known of them.
pub struct Call<'a> {
    pub parts: &'a CallParts,
    pub sql: &'a Sql,
    pub arguments: &'a [Expr],
}

impl<'a> Call<'a> {
    pub fn of(aggregate: &'a Aggregate) -> Option<Self> {
        let Expr::Sql(sql, arguments) = &aggregate.call else { return None };
        Some(Self { parts: aggregate.parts.as_ref()?, sql, arguments })
    }

    pub fn value(&self, index: usize) -> Value {
        Value { expr: self.arguments[index].clone(), of: self.parts.types[index].clone() }
    }

    pub fn filter(&self) -> Option<Expr> {
        Some(self.arguments[self.parts.filter?].clone())
    }

    /// The argument as a stage of distinct values has it, unless it is a constant. It is not computed for the rows that
    /// `FILTER` leaves out, because it may raise an error there.
    pub fn distinct_value(&self, index: usize) -> Option<Value> {
        let mut value = self.value(index);
        if !value.expr.reads_row() {
            return None;
        }
        if let Some(condition) = self.filter()
            && self.parts.filter != Some(index)
        {
            value.expr = Expr::new(sql!("CASE WHEN $1 THEN $2 END"), [condition, value.expr]);
        }
        Some(value)
    }

    fn order(&self) -> Vec<Sorted> {
        let mut order = Vec::new();
        for key in &self.parts.order {
            let value = self.value(key.index);
            order.push(Sorted { value, operator: key.operator.clone(), nulls_first: key.nulls_first });
        }
        order
    }
}

pub fn need_of(plan: &Plan, aggregate: &Aggregate) -> Need {
    if aggregate.simple.is_some() {
        return Need::RunningValues;
    }
    lesser_need(plan, aggregate).unwrap_or(Need::EveryRow)
}

fn lesser_need(plan: &Plan, aggregate: &Aggregate) -> Option<Need> {
    let call = Call::of(aggregate)?;
    let filter = call.filter();
    let indexes = 0..call.arguments.len();
    let is_storable = |index: usize| call.parts.types[index].class != Class::Pseudo;
    if !indexes.clone().all(|index| is_storable(index) || !call.arguments[index].reads_row()) {
        return None;
    }
    match &call.parts.kind {
        CallKind::Distinct => {
            let values: Vec<Value> = indexes.filter_map(|index| call.distinct_value(index)).collect();
            // A `CASE` would turn a domain into its base type.
            let changes_type = filter.is_some() && values.iter().any(|value| value.of.class == Class::Domain);
            (can_group_by(&values) && !changes_type).then_some(Need::DistinctValues(values))
        }
        CallKind::CountDistinctRows => {
            let fields = indexes.filter(|&index| call.parts.filter != Some(index) && call.arguments[index].reads_row());
            let values: Vec<Value> = fields.map(|index| call.value(index)).collect();
            can_group_by(&values).then_some(Need::DistinctCount { values, filter })
        }
        CallKind::Array => {
            let is_short = plan.last_element_read(aggregate.column)? <= MOST_FIRST_ROWS;
            (is_short && indexes.clone().all(is_storable)).then(|| Need::FirstRows { order: call.order(), filter })
        }
        CallKind::Mode => {
            let value = call.order().pop()?;
            (is_storable(0) && value.value.of.equals.is_some()).then_some(Need::Mode { value, filter })
        }
        CallKind::Percentile(percentile) => {
            let Sorted { mut value, operator, .. } = call.order().pop()?;
            // The rule compares values by `<`, which a domain may lack.
            if !matches!(operator.as_str(), "<" | ">") || matches!(value.of.class, Class::Domain | Class::Pseudo) {
                return None;
            }
            // The cast is left to the few values that are found. Then `percentile_disc` of the column shares the state.
            if percentile.casts_column
                && let Some(&column) = value.expr.columns().first()
                && plan.type_of(column).width.is_some_and(|bytes| bytes <= WIDEST_FLOAT)
            {
                value = Value { expr: column.into(), of: plan.type_of(column).clone() };
            }
            Some(Need::Ranks { value, filter })
        }
        CallKind::Other => None,
    }
}

fn can_group_by(values: &[Value]) -> bool {
    !values.is_empty() && values.iter().all(|value| value.of.equals.is_some())
}
