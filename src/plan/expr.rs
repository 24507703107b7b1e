//! Scalar expressions. They stay opaque SQL over numbered columns, but for comparisons, which decide how
//! rows are joined and found.

use crate::sql::{Fragment, Sql, Type, sql};
use std::collections::BTreeSet;
use std::fmt;

/// A column. Its number is its name in all generated SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Col(pub(super) usize);

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Col(Col),
    /// The start of the refreshing transaction.
    Clock,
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
    /// Such as `($1 < $2)`.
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

impl Expr {
    pub fn new<T: Into<Expr>>(sql: Sql, arguments: impl IntoIterator<Item = T>) -> Self {
        Self::Sql(sql, arguments.into_iter().map(Into::into).collect())
    }

    pub fn constant(sql: Sql) -> Self {
        Self::Sql(sql, Vec::new())
    }

    /// A value that is the same for two rows only if these columns are identical in both.
    pub fn image(columns: &[Col]) -> Self {
        // A function takes 100 arguments at most.
        let call = |arguments: Vec<Expr>| {
            let list = Sql::list((1..=arguments.len()).map(|n| sql!("${n}", n))).or(sql!("0"));
            Self::Sql(sql!("freshet.row_image({list})", list), arguments)
        };
        let mut parts: Vec<Expr> = columns.iter().map(Expr::from).collect();
        while parts.len() > 100 {
            parts = parts.chunks(100).map(|chunk| call(chunk.to_vec())).collect();
        }
        call(parts)
    }

    pub fn equal(left: Col, right: Col, of: &Type) -> Self {
        let sql = sql!("($1 {operator} $2)", operator = of.equals.clone().unwrap_or(sql!("=")));
        let comparison = Comparison { sql, order: Order::Equal, types: [of.clone(), of.clone()] };
        Self::Compare(Box::new(comparison), vec![left.into(), right.into()])
    }

    pub fn boolean(value: bool) -> Self {
        Self::Literal(Literal::Boolean(value))
    }

    pub fn integer(value: i64) -> Self {
        Self::Literal(Literal::integer(value))
    }

    pub fn is_true(&self) -> bool {
        *self == Self::boolean(true)
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Literal(Literal::Integer { value, .. }) => Some(*value),
            _ => None,
        }
    }

    pub fn reads_clock(&self) -> bool {
        *self == Self::Clock || self.arguments().iter().any(Expr::reads_clock)
    }

    /// Whether it compares one of these columns itself, and so is never true where they are all NULL.
    pub fn rejects_null_in(&self, columns: &[Col]) -> bool {
        matches!(self, Self::Compare(_, sides) if sides.iter().filter_map(Expr::as_column).any(|it| columns.contains(&it)))
    }

    pub fn reads_any(&self, columns: &[Col]) -> bool {
        self.columns().iter().any(|column| columns.contains(column))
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

    /// The sides of a comparison of a row's value with a bound that only the clock moves, in that order.
    pub fn as_clock_bound(&self) -> Option<(&Expr, &Expr)> {
        let Self::Compare(_, sides) = self else { return None };
        let is_bound =
            |(value, bound): &(&Expr, &Expr)| !value.reads_clock() && bound.reads_clock() && bound.columns().is_empty();
        [(&sides[0], &sides[1]), (&sides[1], &sides[0])].into_iter().find(is_bound)
    }

    fn arguments(&self) -> &[Expr] {
        match self {
            Self::Sql(_, arguments) | Self::Compare(_, arguments) => arguments,
            _ => &[],
        }
    }

    pub fn columns(&self) -> BTreeSet<Col> {
        self.arguments().iter().flat_map(Expr::columns).chain(self.as_column()).collect()
    }

    /// Each column as often as it is in the SQL.
    pub fn mentions(&self) -> Vec<Col> {
        let mut found: Vec<Col> = self.as_column().into_iter().collect();
        match self {
            Self::Sql(sql, arguments) => drop(sql.fill(|index| {
                found.extend(arguments[index].mentions());
                Sql::default()
            })),
            _ => found.extend(self.arguments().iter().flat_map(Expr::mentions)),
        }
        found
    }

    pub fn reads_only(&self, available: &[Col]) -> bool {
        self.columns().iter().all(|column| available.contains(column))
    }

    /// Replaces each part for which `replacement` has something.
    pub fn replace(&self, replacement: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
        let arguments = || self.arguments().iter().map(|argument| argument.replace(replacement)).collect();
        replacement(self).unwrap_or_else(|| match self {
            Self::Sql(sql, _) => Self::Sql(sql.clone(), arguments()),
            Self::Compare(comparison, _) => Self::Compare(comparison.clone(), arguments()),
            leaf => leaf.clone(),
        })
    }

    /// Puts the definitions of columns in their place.
    pub fn inline(&self, definitions: &[(Col, Expr)]) -> Expr {
        self.replace(&|part| {
            let column = part.as_column()?;
            definitions.iter().find(|(defined, _)| *defined == column).map(|(_, definition)| definition.clone())
        })
    }

    pub fn to_sql(&self) -> Sql {
        match self {
            Self::Col(column) => sql!("{column}", column),
            Self::Clock => sql!("now()"),
            Self::Literal(literal) => literal.to_sql(),
            Self::Sql(sql, arguments) => sql.fill(|index| arguments[index].to_sql()),
            Self::Compare(comparison, sides) => comparison.sql.fill(|index| sides[index].to_sql()),
        }
    }
}

impl Col {
    /// For a table that has no plan to number its columns.
    pub fn numbered(count: usize) -> Vec<Self> {
        (1..=count).map(Self).collect()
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

impl Fragment for Col {}
impl Fragment for Expr {}

impl fmt::Display for Col {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}", self.0)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_sql().fmt(f)
    }
}
