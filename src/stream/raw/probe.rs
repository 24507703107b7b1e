//! Asks a table about the key of a logged row.

use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::ffi::{layout, text};
use crate::pg::relation::{Column, Relation};
use crate::rows::values::Values;
use crate::sql::{Sql, sql};
use pgrx::pg_sys;

/// How many rows the active snapshot sees with the key of `row`, which must have been read as these columns.
pub fn count_with_key(table: Relation, key: &[String], columns: &[Column], row: &Values) -> Result<i64> {
    let mut matches = Vec::new();
    let mut types = Vec::new();
    let mut cells = Vec::new();
    for (column, cell) in columns.iter().zip(row.cells_as(columns)).filter(|(column, _)| key.contains(&column.name)) {
        types.push(column.of.0);
        cells.push(*cell);
        let equals = column.declared_type().equals.unwrap_or(sql!("="));
        matches.push(sql!("{name} {equals} ${number}", name = Sql::name(&column.name), equals, number = cells.len()));
    }
    let query = sql!("SELECT FROM {table} WHERE {matches}", table = table.name()?, matches = Sql::all(matches));
    let (mut values, nulls) = layout::split(cells);
    let null_flags: Vec<u8> = nulls.iter().map(|&is_null| if is_null { b'n' } else { b' ' }).collect();
    // SAFETY: there is a type, a value and a flag for each parameter, and a projection gives values of these types.
    spi::connected(|| unsafe {
        spi::checked(pg_sys::SPI_execute_with_args(
            text::palloc(query.as_str()),
            types.len() as i32,
            types.as_mut_ptr(),
            values.as_mut_ptr(),
            null_flags.as_ptr().cast(),
            true,
            0,
        ))?;
        Ok(pg_sys::SPI_processed as i64)
    })
}
