//! What a plan needs to know of a column's type.

use super::text::{Sql, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// The name with its modifier, such as `numeric(8,2)`.
    pub name: Sql,
    pub collation: Option<Sql>,
    pub class: Class,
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

impl Type {
    fn builtin(name: Sql, class: Class, width: usize) -> Self {
        Self { name, collation: None, class, equals: Some(sql!("=")), equal_is_identical: true, width: Some(width) }
    }

    pub fn boolean() -> Self {
        Self::builtin(sql!("boolean"), Class::Other, 1)
    }

    pub fn bigint() -> Self {
        Self::builtin(sql!("bigint"), Class::Other, 8)
    }

    pub fn integer() -> Self {
        Self::builtin(sql!("integer"), Class::Other, 4)
    }

    pub fn timestamptz() -> Self {
        Self::builtin(sql!("timestamptz"), Class::Other, 8)
    }

    pub fn text() -> Self {
        Self { width: None, ..Self::builtin(sql!("pg_catalog.text"), Class::Other, 0) }
    }

    pub fn point() -> Self {
        let builtin = Self::builtin(sql!("point"), Class::Other, 0);
        Self { equals: None, equal_is_identical: false, width: None, ..builtin }
    }

    /// The type of `freshet.row_image()`, and of totals.
    pub fn image() -> Self {
        Self { width: None, ..Self::builtin(sql!("bytea"), Class::Other, 0) }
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
