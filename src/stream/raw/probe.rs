//! Asks a table about the key of a logged row.

use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::ffi::{layout, text};
use crate::pg::relation::{Column, Relation};
use crate::rows::values::Values;
use crate::sql::{Sql, sql};
use pgrx::pg_sys;

impl Relation {
    /// How many rows the active snapshot sees with the key of `row`, which must have been read as these columns.
    pub fn count_with_key(self, key: &[String], columns: &[Column], row: &Values) -> Result<i64> {
        let parts: Vec<_> =
            columns.iter().zip(row.cells_as(columns)).filter(|(column, _)| key.contains(&column.name)).collect();
        let matches = parts.iter().zip(1usize..).map(|((column, _), number)| {
            let equals = column.declared_type().equals.unwrap_or(sql!("="));
            sql!("{name} {equals} ${number}", name = Sql::name(&column.name), equals, number)
        });
        let query = sql!("SELECT FROM {table} WHERE {matches}", table = self.name()?, matches = Sql::all(matches));
        let mut types: Vec<_> = parts.iter().map(|(column, _)| column.of.0).collect();
        let (mut values, nulls) = layout::split(parts.iter().map(|(_, cell)| **cell));
        let nulls: Vec<u8> = nulls.iter().map(|&is_null| if is_null { b'n' } else { b' ' }).collect();
        // SAFETY: there is a type, a value and a flag for each parameter, and a projection gives values of these types.
        spi::connected(|| unsafe {
            let (query, count) = (text::palloc(query.as_str()), types.len() as i32);
            let (types, values, nulls) = (types.as_mut_ptr(), values.as_mut_ptr(), nulls.as_ptr().cast());
            spi::checked(pg_sys::SPI_execute_with_args(query, count, types, values, nulls, true, 0))?;
            Ok(pg_sys::SPI_processed as i64)
        })
    }
}
