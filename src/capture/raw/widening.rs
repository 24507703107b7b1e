//! Types that hold every value of another, and reading a value of the narrower one as the wider.
//!
//! A log is not rewritten when a column widens. Its row type keeps the old attribute as a *forerunner* of the
//! new one, which is read where that is NULL. Only PostgreSQL's own casts are used, so no user's code runs.

use crate::pg::ffi::layout::Cell;
use crate::pg::relation::Column;
use crate::sql::{Sql, sql};
use md5::{Digest, Md5};
use pgrx::pg_sys::{self, Oid};

/// How the name of each forerunner starts.
pub const SUPERSEDED_PREFIX: &str = "freshet$was$";

/// How the names of one column's forerunners start.
pub fn forerunner_prefix(column: &str) -> String {
    format!("{SUPERSEDED_PREFIX}{:x}$", Md5::digest(column))
}

/// The type under any domains, and its modifier.
fn base(column: &Column) -> (Oid, i32) {
    let mut modifier = column.of.1;
    // SAFETY: the type is that of an existing column.
    (unsafe { pg_sys::getBaseTypeAndTypmod(column.of.0, &mut modifier) }, modifier)
}

/// The digits before and after the point of a `numeric` that has a modifier.
fn digits(modifier: i32) -> (i32, i32) {
    let packed = modifier - pg_sys::VARHDRSZ as i32;
    let scale = ((packed & 0x7ff) ^ 1024) - 1024;
    ((packed >> 16) - scale, scale)
}

impl Column {
    pub fn without_domains(&self) -> Self {
        let (of, modifier) = base(self);
        Self { of: (of, modifier, self.of.2), ..self.clone() }
    }

    /// Whether the other's type is this one's, or holds each of its values as an equal one.
    pub fn widens_to(&self, other: &Column) -> bool {
        use pg_sys::*;
        let ((from, before), (to, after)) = (base(self), base(other));
        let holds = |(whole, fraction)| after < 0 || (digits(after).0 >= whole && digits(after).1 >= fraction);
        let is_longer = after < 0 || (0..=after).contains(&before);
        match (from, to) {
            _ if (from, before) == (to, after) => true,
            (INT2OID, INT4OID | INT8OID | FLOAT4OID | FLOAT8OID) | (INT4OID, INT8OID | FLOAT8OID) => true,
            (FLOAT4OID, FLOAT8OID) | (DATEOID, TIMESTAMPOID) => true,
            (INT2OID, NUMERICOID) => holds((5, 0)),
            (INT4OID, NUMERICOID) => holds((10, 0)),
            (INT8OID, NUMERICOID) => holds((19, 0)),
            (NUMERICOID, NUMERICOID) => after < 0 || (before >= 0 && holds(digits(before))),
            (TEXTOID | VARCHAROID, TEXTOID | VARCHAROID) => is_longer,
            (BPCHAROID, BPCHAROID) => is_longer,
            (VARBITOID | TIMEOID | TIMETZOID | TIMESTAMPOID | TIMESTAMPTZOID, _) => from == to && is_longer,
            _ => from == to && after < 0,
        }
    }

    /// For a type that it widens to: whether values keep their bytes, and the log its attribute.
    pub fn is_stored_as(&self, other: &Column) -> bool {
        let ((from, before), (to, after)) = (base(self), base(other));
        let is_padded = after >= 0 && before != after && matches!(to, pg_sys::NUMERICOID | pg_sys::BPCHAROID);
        from == to && !is_padded
    }

    /// A value of its type, with the zeros or spaces that its modifier calls for. A number is never rounded.
    pub fn padded(&self, value: &Sql) -> Sql {
        let of = self.declared_type().name;
        match base(self).0 {
            pg_sys::NUMERICOID => sql!("{value} + CAST(0 AS {of})", value, of),
            pg_sys::BPCHAROID => sql!("CAST({value} AS {of})", value, of),
            _ => value.clone(),
        }
    }
}

/// Reads one column of some rows, from the first of its places that is not NULL.
pub struct Reading(Vec<(usize, Vec<Oid>)>, i32);

impl Reading {
    /// From the column of that name, or its forerunners, among `stored`. Without any, it gives NULL.
    pub fn new(stored: &[Column], name: &str, wanted: &Column) -> Self {
        let prefix = forerunner_prefix(name);
        let own = stored.iter().filter(|it| it.name == name);
        let forerunners = stored.iter().rev().filter(|it| it.name.starts_with(&prefix));
        let place = |column: &Column| Some((column.number as usize - 1, casts(column, wanted, column.name != name)?));
        Self(own.chain(forerunners).filter_map(place).collect(), base(wanted).1)
    }

    /// From a column of a table, which is not read unless it widens to the wanted one.
    pub fn from_table(own: Option<&Column>, wanted: &Column) -> Self {
        let place = |it: &Column| Some((it.number as usize - 1, casts(it, wanted, !it.is_stored_as(wanted))?));
        Self(own.filter(|it| it.widens_to(wanted)).and_then(place).into_iter().collect(), base(wanted).1)
    }

    /// # Safety
    /// The cells are of the row type or the table that it was made for.
    pub unsafe fn of(&self, cells: &[Cell]) -> Cell {
        let (value, casts) = self.0.iter().find_map(|(index, casts)| Some((cells[*index]?, casts)))?;
        // SAFETY: each of these casts takes a value, and at most a modifier and whether the cast is explicit.
        Some(casts.iter().fold(value, |value, &cast| unsafe {
            pg_sys::OidFunctionCall3Coll(cast, pg_sys::DEFAULT_COLLATION_OID, value, self.1.into(), false.into())
        }))
    }
}

/// The functions to apply in turn. `None` if the types do not go together. An earlier value may need padding.
fn casts(from: &Column, to: &Column, is_earlier: bool) -> Option<Vec<Oid>> {
    let (source, (target, after)) = (base(from).0, base(to));
    let unlimited = |of| Column { of: (of, -1, pg_sys::InvalidOid), ..from.clone() };
    if !unlimited(source).widens_to(&unlimited(target)) {
        return None;
    }
    let (mut cast, mut limit) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
    // SAFETY: any types may be asked about.
    unsafe {
        pg_sys::find_coercion_pathway(target, source, pg_sys::CoercionContext::COERCION_IMPLICIT, &mut cast);
        if is_earlier && after >= 0 && matches!(target, pg_sys::NUMERICOID | pg_sys::BPCHAROID) {
            pg_sys::find_typmod_coercion_function(target, &mut limit);
        }
    }
    Some([cast, limit].into_iter().filter(|&it| it != pg_sys::InvalidOid).collect())
}
