//! The options that are SQL expressions, such as a snapshot's key or `immutable_where`, and how they follow renames.

use crate::catalog::definitions::{Definition, TableKind};
use crate::error::Result;
use crate::query::BoundExpression;
use crate::refresh::{Renames, as_owner, bare_expression};
use crate::sql::{Sql, sql};

pub fn expressions(definition: &Definition) -> Vec<Sql> {
    let mut typed: Vec<String> = definition.options.expressions().iter().map(Sql::to_string).collect();
    typed.extend(definition.immutable_where.clone());
    typed.iter().map(|text| bare_expression(text)).collect()
}

/// Binds the expressions to the objects that their names stand for, ahead of a rename.
pub fn bind_expressions(definition: &Definition) -> Result<Vec<BoundExpression>> {
    let from = from_clause(definition)?;
    as_owner(definition, || {
        let mut bound = Vec::new();
        for typed in expressions(definition) {
            bound.extend(BoundExpression::new(typed, &from)?);
        }
        Ok(bound)
    })
}

/// Gives the expressions the names that functions, types and the table's own columns have now.
pub fn follow_expressions(definition: &mut Definition, renames: &Renames) -> Result<()> {
    if renames.expressions.is_empty() {
        return Ok(());
    }
    let table = definition.table;
    let from = from_clause(definition)?;
    let settings = definition.settings.clone();
    table.owner()?.run(&settings, || {
        for option in definition.options.expressions_mut() {
            *option = Sql::trusted(renames.expression(option.as_str(), &from, |_, name| name.clone())?);
        }
        if let Some(typed) = &definition.immutable_where {
            let own_name = |number, old: &String| table.column_name(number).unwrap_or_else(|| old.clone());
            definition.immutable_where = Some(renames.expression(typed, &from, own_name)?);
        }
        Ok(())
    })
}

/// What follows `FROM` in a query for the rows that the expressions are on.
fn from_clause(definition: &Definition) -> Result<Sql> {
    if definition.kind == TableKind::Snapshot {
        return Ok(sql!("({rows}) AS source", rows = definition.sql));
    }
    Ok(sql!("{table}", table = definition.table.name()?))
}
