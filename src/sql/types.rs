//! What a plan needs to know of a column's type.

use super::text::{Sql, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// The name with its modifier, such as `numeric(8,2)`.
    pub name: Sql,
    pub collation: Option<Sql>,
    pub class: Class,
    pub family: Family,
    /// The operator by which values are grouped, if they can be.
    pub equals: Option<Sql>,
    /// Whether equal values are identical too. `1.0` and `1.00` are not.
    pub equal_is_identical: bool,
    /// The most bytes that a value takes in a B-tree, if there is such a bound.
    pub width: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Numeric,
    Interval,
    /// A domain may refuse a NULL.
    Domain,
    /// A type that no table's column can have, such as `record`.
    Pseudo,
    Other,
}

/// Types whose values lie on one line, such as `smallint` and `bigint`. A domain has the family of its base type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Integer,
    Numeric,
    Float,
    Date,
    Timestamp,
    TimestampTz,
    Text,
    Other,
}

impl Type {
    fn builtin(name: Sql, class: Class, width: usize) -> Self {
        let equals = Some(sql!("="));
        let family = Family::Other;
        Self { name, collation: None, class, family, equals, equal_is_identical: true, width: Some(width) }
    }

    pub fn boolean() -> Self {
        Self::builtin(sql!("boolean"), Class::Other, 1)
    }

    pub fn bigint() -> Self {
        Self { family: Family::Integer, ..Self::builtin(sql!("bigint"), Class::Other, 8) }
    }

    pub fn integer() -> Self {
        Self { family: Family::Integer, ..Self::builtin(sql!("integer"), Class::Other, 4) }
    }

    pub fn timestamptz() -> Self {
        Self { family: Family::TimestampTz, ..Self::builtin(sql!("timestamptz"), Class::Other, 8) }
    }

    pub fn text() -> Self {
        Self { family: Family::Text, width: None, ..Self::builtin(sql!("pg_catalog.text"), Class::Other, 0) }
    }

    pub fn point() -> Self {
        let builtin = Self::builtin(sql!("point"), Class::Other, 0);
        Self { equals: None, equal_is_identical: false, width: None, ..builtin }
    }

    /// The type of `freshet.row_image()`, and of totals.
    pub fn image() -> Self {
        Self { width: None, ..Self::builtin(sql!("bytea"), Class::Other, 0) }
    }

    /// Whether values of the two types can be sorted together, into an order that agrees with each type's own and with
    /// comparisons between them. A `timestamp` and a `timestamptz` cannot, because of the hour that summer time skips.
    pub fn sorts_with(&self, other: &Self) -> bool {
        if self.collation != other.collation || self.class == Class::Pseudo {
            return false;
        }
        match (self.family, other.family) {
            (Family::Other, Family::Other) => self.name_up_to_modifier() == other.name_up_to_modifier(),
            (Family::Date, Family::Timestamp | Family::TimestampTz) => true,
            (Family::Timestamp | Family::TimestampTz, Family::Date) => true,
            (own, others) => own == others,
        }
    }

    fn name_up_to_modifier(&self) -> &str {
        self.name.as_str().split('(').next().unwrap_or_default()
    }

    /// Whether [`Self::equals`] can be written between two values. It cannot for a domain over an enum, though rows can
    /// be grouped and sorted by one. Any domain that looks like that is taken for one.
    pub fn can_be_compared(&self) -> bool {
        let may_be_enum = self.family == Family::Other && self.equal_is_identical && self.width == Some(4);
        self.equals.is_some() && !(self.class == Class::Domain && may_be_enum)
    }

    /// Whether PostgreSQL's own operators compare the values, so that `=` and `<` need no schema.
    pub fn has_builtin_equality(&self) -> bool {
        self.can_be_compared() && self.equals == Some(sql!("="))
    }

    /// Whether PostgreSQL's own `<` is known to sort the values.
    pub fn has_builtin_order(&self) -> bool {
        self.has_builtin_equality() && (self.equal_is_identical || self.width.is_some() || self.class == Class::Numeric)
    }

    /// The type as a column definition has it.
    pub fn declaration(&self) -> Sql {
        self.collated(self.name.clone())
    }

    /// `value` converted to this type.
    pub fn cast(&self, value: &Sql) -> Sql {
        sql!("({cast})", cast = self.collated(sql!("CAST({value} AS {name})", value, name = self.name)))
    }

    /// A NULL of this type.
    pub fn null(&self) -> Sql {
        let null = self.cast(&sql!("NULL"));
        // An empty subquery gives a NULL that no constraint of a domain is asked about.
        if self.class == Class::Domain { sql!("(SELECT {null} WHERE false)", null) } else { null }
    }

    fn collated(&self, text: Sql) -> Sql {
        match &self.collation {
            Some(collation) => sql!("{text} COLLATE {collation}", text, collation),
            None => text,
        }
    }
}
