//! Scalar expressions.
//!
//! PostgreSQL evaluates every expression, so most stay opaque SQL over numbered columns: `lower(name)` is the text
//! `lower($1)` with the argument `c2`. A plan only looks into comparisons, which decide how rows are joined and
//! found, and into a few constants.

use super::{ClockValue, Col};
use crate::sql::{Fragment, Sql, Type, sql};
use std::collections::BTreeSet;
use std::fmt;

/// A function of PostgreSQL takes at most this many arguments.
const MOST_ARGUMENTS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Col(Col),
    Clock(Box<ClockValue>),
    /// A test as the query has it, and then comparisons with the clock that are never evaluated. The test changes for
    /// a row only when the sides of one of those meet, as `now() - at < '1 hour'` does when `at = now() - '1 hour'`.
    ClockTest(Vec<Expr>),
    Literal(Literal),
    /// SQL whose parameters `$1`, `$2` and so on stand for the arguments.
    Sql(Sql, Vec<Expr>),
    /// A B-tree comparison of exactly two arguments.
    Compare(Box<Comparison>, Vec<Expr>),
}

/// A constant whose value matters to a plan. Any other constant is opaque SQL.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Boolean(bool),
    /// A whole number that is not negative. `sql` is its spelling, which gives its type: `3` or `(3)::bigint`.
    Integer {
        value: i64,
        sql: Sql,
    },
}

impl Literal {
    pub fn integer(value: i64) -> Self {
        Self::Integer { value, sql: sql!("{value}", value) }
    }

    pub fn to_sql(&self) -> Sql {
        match self {
            Self::Boolean(true) => sql!("true"),
            Self::Boolean(false) => sql!("false"),
            Self::Integer { sql, .. } => sql.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The comparison over two parameters, such as `($1 < $2)`.
    pub sql: Sql,
    pub order: Order,
    pub types: [Type; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Less,
    LessOrEqual,
    Equal,
    GreaterOrEqual,
    Greater,
}

impl Order {
    /// The order that says the same when the two sides change places.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Equal => Self::Equal,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Greater => Self::Less,
        }
    }

    /// Whether this is `>` or `>=`.
    pub fn is_greater(self) -> bool {
        matches!(self, Self::Greater | Self::GreaterOrEqual)
    }

    /// Whether this is `<` or `>`.
    pub fn is_strict(self) -> bool {
        matches!(self, Self::Less | Self::Greater)
    }

    /// The operator, for a type whose operators come with PostgreSQL.
    pub fn operator(self) -> Sql {
        match self {
            Self::Less => sql!("<"),
            Self::LessOrEqual => sql!("<="),
            Self::Equal => sql!("="),
            Self::GreaterOrEqual => sql!(">="),
            Self::Greater => sql!(">"),
        }
    }
}

/// Making expressions.
impl Expr {
    pub fn new<T: Into<Expr>>(sql: Sql, arguments: impl IntoIterator<Item = T>) -> Self {
        Self::Sql(sql, arguments.into_iter().map(Into::into).collect())
    }

    /// Opaque SQL without arguments.
    pub fn constant(sql: Sql) -> Self {
        Self::Sql(sql, Vec::new())
    }

    pub fn null(of: &Type) -> Self {
        Self::constant(of.null())
    }

    pub fn boolean(value: bool) -> Self {
        Self::Literal(Literal::Boolean(value))
    }

    pub fn integer(value: i64) -> Self {
        Self::Literal(Literal::integer(value))
    }

    /// A value that is the same for two rows only if these columns are identical in both.
    pub fn image(columns: &[Col]) -> Self {
        let mut parts: Vec<Expr> = columns.iter().map(Expr::from).collect();
        while parts.len() > MOST_ARGUMENTS {
            parts = parts.chunks(MOST_ARGUMENTS).map(Self::row_image).collect();
        }
        Self::row_image(&parts)
    }

    fn row_image(arguments: &[Expr]) -> Self {
        let parameters = (1..=arguments.len()).map(|number| sql!("${number}", number));
        let list = Sql::list(parameters).or(sql!("0"));
        Self::Sql(sql!("freshet.row_image({list})", list), arguments.to_vec())
    }

    /// The equality of two columns of one type.
    pub fn equal(left: Col, right: Col, of: &Type) -> Self {
        let operator = of.equals.clone().unwrap_or(sql!("="));
        let sql = sql!("($1 {operator} $2)", operator);
        let comparison = Comparison { sql, order: Order::Equal, types: [of.clone(), of.clone()] };
        Self::Compare(Box::new(comparison), vec![left.into(), right.into()])
    }

    /// The condition that two columns of one type are equal, or both NULL.
    pub fn not_distinct(left: Col, right: Col, of: &Type) -> Self {
        let operator = of.equals.clone().unwrap_or(sql!("="));
        let both_null = sql!("$1 IS NOT DISTINCT FROM NULL AND $2 IS NOT DISTINCT FROM NULL");
        Self::new(sql!("($1 {operator} $2 OR {both_null})", operator, both_null), [left, right])
    }

    /// A number that is the same for rows that are not distinct in these columns.
    pub fn key_hash(columns: &[Col]) -> Self {
        let hashed = &columns[..columns.len().min(MOST_ARGUMENTS)];
        Self::new(sql!("freshet.key_hash({list})", list = Sql::parameters(1..=hashed.len())), hashed)
    }
}

/// What form an expression has.
impl Expr {
    pub fn is_true(&self) -> bool {
        *self == Self::boolean(true)
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Literal(Literal::Integer { value, .. }) => Some(*value),
            _ => None,
        }
    }

    pub fn as_column(&self) -> Option<Col> {
        match self {
            Self::Col(column) => Some(*column),
            _ => None,
        }
    }

    /// The two sides of an equality.
    pub fn as_equality(&self) -> Option<(&Expr, &Expr)> {
        match self {
            Self::Compare(comparison, sides) if comparison.order == Order::Equal => Some((&sides[0], &sides[1])),
            _ => None,
        }
    }

    /// Whether this compares one of the columns itself, and so is never true where they are all NULL.
    pub fn rejects_null_in(&self, columns: &[Col]) -> bool {
        let Self::Compare(_, sides) = self else { return false };
        sides.iter().filter_map(Expr::as_column).any(|column| columns.contains(&column))
    }
}

/// What an expression reads.
impl Expr {
    pub fn arguments(&self) -> &[Expr] {
        match self {
            Self::Sql(_, arguments) | Self::Compare(_, arguments) | Self::ClockTest(arguments) => arguments,
            Self::Col(_) | Self::Clock(_) | Self::Literal(_) => &[],
        }
    }

    pub fn columns(&self) -> BTreeSet<Col> {
        match self {
            Self::Col(column) => BTreeSet::from([*column]),
            _ => self.arguments().iter().flat_map(Expr::columns).collect(),
        }
    }

    /// Each column as often as it is in the SQL, which may have a parameter more than once.
    pub fn mentions(&self) -> Vec<Col> {
        match self {
            Self::Col(column) => vec![*column],
            Self::Sql(sql, arguments) => {
                let mut found = Vec::new();
                sql.fill(|index| {
                    found.extend(arguments[index].mentions());
                    Sql::default()
                });
                found
            }
            _ => self.arguments().iter().flat_map(Expr::mentions).collect(),
        }
    }

    pub fn reads_clock(&self) -> bool {
        matches!(self, Self::Clock(_)) || self.arguments().iter().any(Expr::reads_clock)
    }

    /// Whether it reads any column at all.
    pub fn reads_row(&self) -> bool {
        !self.columns().is_empty()
    }

    pub fn reads_any(&self, columns: &[Col]) -> bool {
        self.columns().iter().any(|column| columns.contains(column))
    }

    pub fn reads_only(&self, available: &[Col]) -> bool {
        self.columns().iter().all(|column| available.contains(column))
    }
}

/// Transforming and printing expressions.
impl Expr {
    /// Replaces each outermost part for which `replacement` has something.
    pub fn replace(&self, replacement: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
        if let Some(replaced) = replacement(self) {
            return replaced;
        }
        let arguments = self.arguments().iter().map(|argument| argument.replace(replacement)).collect();
        match self {
            Self::Sql(sql, _) => Self::Sql(sql.clone(), arguments),
            Self::Compare(comparison, _) => Self::Compare(comparison.clone(), arguments),
            Self::ClockTest(_) => Self::ClockTest(arguments),
            Self::Col(_) | Self::Clock(_) | Self::Literal(_) => self.clone(),
        }
    }

    /// Puts the definitions of columns in their place.
    pub fn inline(&self, definitions: &[(Col, Expr)]) -> Expr {
        self.replace(&|part| part.as_column()?.definition_in(definitions).cloned())
    }

    /// Puts a fixed time in the place of the clock.
    pub fn at_time(&self, time: &Sql) -> Expr {
        self.replace(&|part| match part {
            Self::Clock(value) => Some(Self::constant(value.at(time))),
            _ => None,
        })
    }

    pub fn to_sql(&self) -> Sql {
        match self {
            Self::Col(column) => column.to_sql(),
            Self::Clock(value) => value.at(&sql!("now()")),
            Self::ClockTest(parts) => parts[0].to_sql(),
            Self::Literal(literal) => literal.to_sql(),
            Self::Sql(sql, arguments) => sql.fill(|index| arguments[index].to_sql()),
            Self::Compare(comparison, sides) => comparison.sql.fill(|index| sides[index].to_sql()),
        }
    }
}

impl From<Col> for Expr {
    fn from(column: Col) -> Self {
        Self::Col(column)
    }
}

impl From<&Col> for Expr {
    fn from(column: &Col) -> Self {
        Self::Col(*column)
    }
}

impl Fragment for Expr {}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_sql().fmt(f)
    }
}
