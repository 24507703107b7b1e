//! Rows that stand for all the valid results of an operator.

use crate::delta::clauses::subquery;
use crate::error::Result;
use crate::inspect::desk::Desk;
use crate::plan::{Col, NodeId};
use crate::sql::{Sql, Type, sql};
use std::collections::BTreeMap;

/// The columns `sure`, `choice` and `quota` of a row that every answer has.
pub fn certain() -> Sql {
    without_choice(&sql!("true"))
}

pub fn without_choice(sure: &Sql) -> Sql {
    sql!("{sure} AS sure, CAST(NULL AS bigint) AS choice, CAST(NULL AS bigint) AS quota", sure)
}

/// What may stand in the place of an open value. A hint that is NULL allows anything, whatever the kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    Any,
    /// An equal value, as `1.00` for `1.0`.
    Equal,
    /// A number between the hint's two, which differ only by rounding.
    Near,
    /// A whole number between the hint's two.
    Between,
    /// As `Between`, for a row number of this window. No two rows of a choice have the same.
    Place(NodeId),
    /// A value whose image is in the hint.
    OneOf,
    /// The same pieces of text in another order. The hint is the pattern of a piece.
    Shuffled,
    /// The same elements of an array or of JSON. The hint has a number for each position, and an element may move
    /// between positions with the same number.
    Elements,
    /// A JSON object with the same keys.
    Keys,
}

impl Leeway {
    pub fn no_hint(self) -> Sql {
        match self {
            Self::Any | Self::Equal | Self::Shuffled | Self::Keys => sql!("CAST(NULL AS text)"),
            Self::Near | Self::Between | Self::Place(_) => sql!("CAST(NULL AS float8[])"),
            Self::OneOf => sql!("CAST(NULL AS bytea[])"),
            Self::Elements => sql!("CAST(NULL AS bigint[])"),
        }
    }

    /// Whether each value within the hint is valid, whatever the other rows hold.
    pub fn is_conclusive(self) -> bool {
        matches!(self, Self::Equal | Self::Near | Self::Elements)
    }
}

/// SQL for the leeway of one value.
pub struct Doubt {
    pub leeway: Leeway,
    pub is_open: Sql,
    pub hint: Sql,
}

impl Doubt {
    pub fn anything_if(is_open: Sql) -> Self {
        Self { leeway: Leeway::Any, is_open, hint: Leeway::Any.no_hint() }
    }

    pub fn equal_if(is_open: Sql) -> Self {
        Self { leeway: Leeway::Equal, is_open, hint: sql!("CAST('' AS text)") }
    }

    /// The doubt that the rows have about one of their columns.
    pub fn about(column: Col, leeway: Leeway) -> Self {
        Self { leeway, is_open: is_open(column), hint: hint(column) }
    }

    /// `doubt`, but anything is allowed where one of the conditions holds.
    pub fn widened(doubt: Option<Self>, conditions: Vec<Sql>) -> Option<Self> {
        let Some(is_wild) = any(conditions) else { return doubt };
        let Some(Self { leeway, is_open, hint }) = doubt else { return Some(Self::anything_if(is_wild)) };
        let is_open = sql!("({is_wild} OR {is_open})", is_wild, is_open);
        // Those who read an equal value count on its being equal, whatever the hint.
        if leeway == Leeway::Equal {
            return Some(Self::anything_if(is_open));
        }
        Some(Self { leeway, is_open, hint: sql!("CASE WHEN {is_wild} THEN NULL ELSE {hint} END", is_wild, hint) })
    }
}

pub fn is_open(column: Col) -> Sql {
    sql!("({column}_open IS TRUE)", column)
}

pub fn hint(column: Col) -> Sql {
    sql!("{column}_hint", column)
}

/// The disjunction, unless there are no conditions.
pub fn any(conditions: Vec<Sql>) -> Option<Sql> {
    if conditions.is_empty() { None } else { Some(sql!("({any})", any = Sql::join(conditions, " OR "))) }
}

/// The select list of [`Answers`], without its last three columns.
#[derive(Default)]
pub struct Outputs {
    items: Vec<Sql>,
    leeways: BTreeMap<Col, Leeway>,
}

impl Outputs {
    pub fn add(&mut self, column: Col, value: &Sql, doubt: Option<Doubt>) {
        self.items.push(sql!("{value} AS {column}", value, column));
        if let Some(Doubt { leeway, is_open, hint }) = doubt {
            self.items.push(sql!("{is_open} AS {column}_open, {hint} AS {column}_hint", is_open, hint, column));
            self.leeways.insert(column, leeway);
        }
    }

    pub fn pass_on(&mut self, column: Col, input: &Answers) {
        self.add(column, &column.to_sql(), input.doubt(column));
    }

    /// The whole select list, given its last three columns.
    pub fn list(&self, presence: &Sql) -> Sql {
        Sql::list(self.items.iter().chain([presence]))
    }

    pub fn into_answers(self, query: Sql, has_optional_rows: bool) -> Answers {
        Answers { query, leeways: self.leeways, has_optional_rows, choices_of: None }
    }
}

#[derive(Clone)]
pub struct Answers {
    /// Has the node's columns, and beside each that has leeway, `_open` and `_hint`. Then come:
    ///
    /// - `sure`: whether every answer has the row.
    /// - `choice`: the same for rows that tie, or NULL.
    /// - `quota`: how many rows of that choice every answer has.
    pub query: Sql,
    pub leeways: BTreeMap<Col, Leeway>,
    pub has_optional_rows: bool,
    /// The window whose ties are the choices.
    pub choices_of: Option<NodeId>,
}

impl Answers {
    /// The query must end in the columns of [`certain`].
    pub fn single(query: Sql) -> Self {
        Outputs::default().into_answers(query, false)
    }

    pub fn is_single(&self) -> bool {
        self.leeways.is_empty() && !self.has_optional_rows
    }

    /// The rows as an item of `FROM`.
    pub fn item(&self) -> Sql {
        subquery(&self.query, sql!("input"))
    }

    pub fn doubt(&self, column: Col) -> Option<Doubt> {
        Some(Doubt::about(column, *self.leeways.get(&column)?))
    }

    /// For each of the columns that has leeway, the condition that it is open.
    pub fn open_among(&self, columns: impl IntoIterator<Item = Col>) -> Vec<Sql> {
        columns.into_iter().filter(|column| self.leeways.contains_key(column)).map(is_open).collect()
    }

    /// Whether the column may hold a value that sorts or groups differently.
    pub fn may_be_unequal(&self, column: Col) -> bool {
        self.leeways.get(&column).is_some_and(|&leeway| leeway != Leeway::Equal)
    }

    pub fn unequal_among(&self, columns: &[Col]) -> Vec<Sql> {
        self.open_among(columns.iter().copied().filter(|&column| self.may_be_unequal(column)))
    }

    /// Whether a wrong value of the column could pass for a valid one.
    pub fn is_inconclusive(&self, desk: &Desk, column: Col, of: &Type) -> Result<bool> {
        if self.has_optional_rows {
            return Ok(true);
        }
        let Some(&leeway) = self.leeways.get(&column) else { return Ok(false) };
        if !leeway.is_conclusive() || leeway == Leeway::Equal && !(of.equals.is_some() && of.can_be_compared()) {
            return Ok(true);
        }
        let is_wild = sql!("{open} AND {hint} IS NULL", open = is_open(column), hint = hint(column));
        let found = desk.read::<bool>(&sql!("SELECT bool_or({is_wild}) FROM {rows}", is_wild, rows = self.item()))?;
        Ok(found.concat() == [Some(true)])
    }

    /// Computes the rows, and forgets the leeway that none of them has.
    pub fn kept(mut self, desk: &mut Desk) -> Result<Self> {
        if self.is_single() {
            return Ok(self);
        }
        let name = desk.keep(&self.query)?;
        let tests = self.leeways.keys().map(|&column| is_open(column)).chain([sql!("NOT sure")]);
        let list = Sql::list(tests.map(|test| sql!("bool_or({test})", test)));
        let found: Vec<Option<bool>> = desk.read(&sql!("SELECT {list} FROM {name}", list, name))?.concat();
        let mut found = found.into_iter().map(|is_found| is_found == Some(true));
        self.leeways.retain(|_, _| found.next() == Some(true));
        self.has_optional_rows = found.next() == Some(true);
        self.query = sql!("TABLE {name}", name);
        Ok(self)
    }
}
