//! The check constraints and foreign keys that `ALTER TABLE` makes again when it retypes a column.

use super::statements::{finds_row, query, update};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::sql::{Sql, sql};

pub struct Constraint {
    pub table: Relation,
    pub name: String,
    /// The table that a foreign key refers to.
    referenced: Option<Relation>,
    pub is_valid: bool,
}

/// The constraints that use one of the table's columns with these numbers. A foreign key may be another table's.
pub fn on_columns(table: Relation, numbers: Vec<i32>) -> Result<Vec<Constraint>> {
    query(
        "SELECT conrelid::regclass AS holder, conname::text AS name, nullif(confrelid, 0)::regclass AS referenced,
             convalidated
         FROM pg_constraint WHERE contype IN ('c', 'f')
             AND (conrelid = $1 AND conkey::integer[] && $2 OR confrelid = $1 AND confkey::integer[] && $2)",
        &[&table, &numbers],
        |row| {
            Ok(Constraint {
                table: row.get("holder")?,
                name: row.get("name")?,
                referenced: row.get("referenced")?,
                is_valid: row.get("convalidated")?,
            })
        },
    )
}

/// Whether the column is in a check constraint, in a partial index or in an index on an expression. PostgreSQL computes
/// those for each row after any change of type.
pub fn has_expression_on(table: Relation, number: i32) -> Result<bool> {
    let sql = "SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND $2 = ANY (conkey)
        UNION ALL
        SELECT FROM pg_index JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = indexrelid
        WHERE indrelid = $1 AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
            AND ($2 = ANY (indkey) OR (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, $1, $2))";
    finds_row(sql, &[&table, &number])
}

pub fn is_not_null(table: Relation, number: i32) -> Result<bool> {
    finds_row("SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = $2 AND attnotnull", &[&table, &number])
}

impl Constraint {
    pub fn tables(&self) -> Vec<Relation> {
        [self.table].into_iter().chain(self.referenced).collect()
    }

    /// Has `ALTER TABLE` make the constraint again as `NOT VALID`. No command does this. The tables must be locked.
    pub fn mark_not_valid(&self) -> Result<()> {
        let sql = "UPDATE pg_constraint SET convalidated = false WHERE (conrelid, conname) = ($1, $2::name)";
        update(sql, &[&self.table, &self.name])
    }

    /// Queries go on meanwhile.
    pub fn validate(&self) -> Result<()> {
        let name = Sql::name(&self.name);
        let statement = sql!("ALTER TABLE {table} VALIDATE CONSTRAINT {name}", table = self.table.name()?, name);
        spi::as_role(self.table.owner()?, || spi::execute(&statement))
    }
}
