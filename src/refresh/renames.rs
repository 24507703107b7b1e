//! The renames that a table's definition has to follow.

use crate::dialect::SqlText;
use crate::error::Result;
use crate::query::BoundExpression;
use crate::sql::{QualifiedName, Sql};

/// Pairs of an old and a new name.
#[derive(Default)]
pub struct Renames {
    pub relations: Vec<(QualifiedName, QualifiedName)>,
    pub columns: Vec<(String, String)>,
    /// Functions and types.
    pub objects: Vec<(QualifiedName, QualifiedName)>,
    /// The expressions among a table's options, as they were bound under the old names.
    pub expressions: Vec<BoundExpression>,
}

impl Renames {
    /// The name that a column has now.
    pub fn column(&self, name: &String) -> String {
        match self.columns.iter().find(|(old, _)| old == name) {
            Some((_, new)) => new.clone(),
            None => name.clone(),
        }
    }

    /// The text that an expression has now. See [`BoundExpression::follow`].
    pub fn expression(&self, typed: &str, from: &Sql, new_name: impl Fn(i16, &String) -> String) -> Result<String> {
        let bare = bare_expression(typed);
        let Some(bound) = self.expressions.iter().find(|bound| bound.typed == bare) else { return Ok(typed.into()) };
        let followed = bound.follow(from, new_name)?;
        Ok(if followed == bare { typed.into() } else { followed.to_string() })
    }
}

/// An expression that has been accepted as an option, without the byte order mark and the final semicolon that would
/// keep it from standing within a statement.
pub fn bare_expression(typed: &str) -> Sql {
    Sql::trusted(SqlText::before_semicolon(typed.trim_start_matches('\u{feff}')).into())
}
