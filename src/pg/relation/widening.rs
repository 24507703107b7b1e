//! Which types hold every value of another.
//!
//! A column *widens* when its new type holds each old value as an equal one: `integer` to `bigint`, `varchar(10)` to
//! `text`, or `numeric(5, 2)` to `numeric(8, 3)`. Only the first of these changes the type, and the last pads each
//! value with a zero.

use super::column::Column;
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Oid};

/// How many digits a number may have before and after its point.
#[derive(Clone, Copy)]
struct Digits {
    whole: i32,
    fraction: i32,
}

impl Digits {
    /// From the modifier of a `numeric`, which has the precision in its upper half and a signed scale in its lowest
    /// 11 bits. `None` for a `numeric` without limits.
    fn of_modifier(modifier: i32) -> Option<Self> {
        if modifier < 0 {
            return None;
        }
        let packed = modifier - pg_sys::VARHDRSZ as i32;
        let scale = ((packed & 0x7ff) ^ 1024) - 1024;
        Some(Self { whole: (packed >> 16) - scale, fraction: scale })
    }

    fn of_integer(whole: i32) -> Option<Self> {
        Some(Self { whole, fraction: 0 })
    }
}

/// Whether a `numeric` with this modifier holds every number of these digits. `None` stands for any digits.
fn numeric_holds(modifier: i32, digits: Option<Digits>) -> bool {
    let Some(room) = Digits::of_modifier(modifier) else { return true };
    digits.is_some_and(|digits| digits.whole <= room.whole && digits.fraction <= room.fraction)
}

impl Column {
    /// The type under any domains, and its modifier. The modifier is below zero for a type without limits.
    pub fn base_type_and_modifier(&self) -> (Oid, i32) {
        let (declared, mut modifier, _) = self.of;
        // SAFETY: a type that does not exist is an error.
        let base = unsafe { pg_sys::getBaseTypeAndTypmod(declared, &mut modifier) };
        (base, modifier)
    }

    pub fn without_domains(&self) -> Self {
        let (base, modifier) = self.base_type_and_modifier();
        Self { of: (base, modifier, self.of.2), ..self.clone() }
    }

    /// Whether the other's type is this one's, or holds each of its values as an equal one.
    pub fn widens_to(&self, other: &Column) -> bool {
        use pg_sys::*;
        let (from, old_modifier) = self.base_type_and_modifier();
        let (to, new_modifier) = other.base_type_and_modifier();
        let is_unlimited = new_modifier < 0;
        let is_longer = is_unlimited || (0..=new_modifier).contains(&old_modifier);
        match (from, to) {
            _ if from == to && old_modifier == new_modifier => true,
            (INT2OID, INT4OID | INT8OID | FLOAT4OID | FLOAT8OID) | (INT4OID, INT8OID | FLOAT8OID) => true,
            (FLOAT4OID, FLOAT8OID) | (DATEOID, TIMESTAMPOID) => true,
            (INT2OID, NUMERICOID) => numeric_holds(new_modifier, Digits::of_integer(5)),
            (INT4OID, NUMERICOID) => numeric_holds(new_modifier, Digits::of_integer(10)),
            (INT8OID, NUMERICOID) => numeric_holds(new_modifier, Digits::of_integer(19)),
            (NUMERICOID, NUMERICOID) => numeric_holds(new_modifier, Digits::of_modifier(old_modifier)),
            (TEXTOID | VARCHAROID, TEXTOID | VARCHAROID) => is_longer,
            (BPCHAROID | VARBITOID | TIMEOID | TIMETZOID | TIMESTAMPOID | TIMESTAMPTZOID, _) => from == to && is_longer,
            _ => from == to && is_unlimited,
        }
    }

    /// Whether values keep their bytes when this column widens to the other.
    pub fn is_stored_as(&self, other: &Column) -> bool {
        let (from, old_modifier) = self.base_type_and_modifier();
        let (to, new_modifier) = other.base_type_and_modifier();
        let needs_padding = old_modifier != new_modifier && other.pads_values();
        from == to && !needs_padding
    }

    /// Whether `ALTER TABLE` is known to give this column the other's type with the files that it has.
    pub fn is_relabeled_as(&self, other: &Column) -> bool {
        use pg_sys::{NUMERICOID, TEXTOID, VARCHAROID};
        let (from, old_modifier, old_collation) = self.of;
        let (to, new_modifier, new_collation) = other.of;
        let is_domain = |column: &Column| column.without_domains().of.0 != column.of.0;
        if is_domain(self) || is_domain(other) || old_collation != new_collation || !self.widens_to(other) {
            return false;
        }
        let fraction = |modifier| Digits::of_modifier(modifier).map(|digits| digits.fraction);
        match (from, to) {
            (TEXTOID | VARCHAROID, TEXTOID | VARCHAROID) => true,
            (NUMERICOID, NUMERICOID) => new_modifier < 0 || fraction(old_modifier) == fraction(new_modifier),
            _ => self.is_stored_as(other),
        }
    }

    /// Whether the type's modifier adds zeros or spaces to a value.
    pub fn pads_values(&self) -> bool {
        let (base, modifier) = self.base_type_and_modifier();
        modifier >= 0 && matches!(base, pg_sys::NUMERICOID | pg_sys::BPCHAROID)
    }

    /// The value, which is of the column's type, with the zeros or spaces that the modifier calls for. A number is
    /// never rounded.
    pub fn padded(&self, value: &Sql) -> Sql {
        let of = self.declared_type().name;
        match self.base_type_and_modifier() {
            (pg_sys::NUMERICOID, _) => sql!("{value} + CAST(0 AS {of})", value, of),
            (pg_sys::BPCHAROID, _) => sql!("CAST({value} AS {of})", value, of),
            _ => value.clone(),
        }
    }
}
