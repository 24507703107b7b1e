//! Rust values as SQL values, for parameters and results.

use super::time::{self, Timestamp};
use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::layout::Cell;
use crate::pg::ffi::{list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};
use std::time::Duration;

/// A Rust type that stands for an SQL type.
///
/// # Safety
/// [`Self::datum`] gives NULL or a value of [`Self::sql_type`], which lives as long as the current memory context.
pub unsafe trait Value: Sized {
    fn sql_type() -> Oid;

    fn datum(&self) -> Cell;

    /// `None` for a cell that the Rust type cannot hold, such as NULL.
    ///
    /// # Safety
    /// The cell is of [`Self::sql_type`].
    unsafe fn read(cell: Cell) -> Option<Self>;
}

/// A [`Value`] of any type, so that one slice can hold several.
///
/// # Safety
/// The cell is of the type that comes with it.
pub unsafe trait Parameter {
    fn typed(&self) -> (Oid, Cell);
}

// SAFETY: `Value` promises the same.
unsafe impl<T: Value> Parameter for T {
    fn typed(&self) -> (Oid, Cell) {
        (T::sql_type(), self.datum())
    }
}

/// Implements [`Value`] from the SQL type, a conversion to a cell, and a conversion from a datum.
macro_rules! value {
    ($rust:ty, $sql:ident, |$value:ident| $to:expr, |$datum:ident| $from:expr) => {
        // SAFETY: each use below converts to the SQL type that it names.
        unsafe impl Value for $rust {
            fn sql_type() -> Oid {
                pg_sys::$sql
            }

            fn datum(&self) -> Cell {
                let $value = self;
                $to
            }

            unsafe fn read(cell: Cell) -> Option<Self> {
                let $datum = cell?;
                // SAFETY: promised by the caller.
                unsafe { $from }
            }
        }
    };
}

value!(bool, BOOLOID, |flag| flag.into_datum(), |datum| Self::from_datum(datum, false));
value!(i32, INT4OID, |number| number.into_datum(), |datum| Self::from_datum(datum, false));
value!(i64, INT8OID, |number| number.into_datum(), |datum| Self::from_datum(datum, false));
value!(f64, FLOAT8OID, |number| number.into_datum(), |datum| Self::from_datum(datum, false));
value!(Timestamp, TIMESTAMPTZOID, |time| time.0.into_datum(), |datum| i64::from_datum(datum, false).map(Self));
value!(Relation, REGCLASSOID, |table| Some(table.id().into()), |datum| u32::from_datum(datum, false).map(Self::new));
value!(Duration, INTERVALOID, |length| Some(interval_datum(*length)), |datum| time::length(datum));
value!(String, TEXTOID, |string| Some(text_datum(string)), |datum| <&[u8]>::from_datum(datum, false).map(text::decode));
value!(Vec<u8>, BYTEAOID, |bytes| bytes.as_slice().into_datum(), |datum| Self::from_datum(datum, false));

fn interval_datum(length: Duration) -> Datum {
    let interval = list::zeroed::<pg_sys::Interval>();
    // SAFETY: the interval has just been allocated.
    unsafe { (*interval).time = length.as_micros() as i64 };
    interval.into()
}

fn text_datum(value: &str) -> Datum {
    // SAFETY: the argument is a C string.
    unsafe { pg_sys::cstring_to_text(text::palloc(value)).into() }
}

// SAFETY: `None` is NULL, and any other value is one of `T`.
unsafe impl<T: Value> Value for Option<T> {
    fn sql_type() -> Oid {
        T::sql_type()
    }

    fn datum(&self) -> Cell {
        self.as_ref()?.datum()
    }

    unsafe fn read(cell: Cell) -> Option<Self> {
        // SAFETY: promised by the caller.
        Some(unsafe { T::read(cell) })
    }
}

/// An array. Elements that are NULL are left out.
// SAFETY: the array is built of values of `T`.
unsafe impl<T: Value> Value for Vec<T> {
    fn sql_type() -> Oid {
        // SAFETY: any OID may be asked about.
        unsafe { pg_sys::get_array_type(T::sql_type()) }
    }

    fn datum(&self) -> Cell {
        let mut elements: Vec<Datum> = self.iter().filter_map(T::datum).collect();
        // SAFETY: the elements are of this type.
        Some(unsafe { ElementType::new(T::sql_type()).array(&mut elements) }.into())
    }

    unsafe fn read(cell: Cell) -> Option<Self> {
        // SAFETY: the caller promises an array of `T`.
        unsafe {
            let array = pg_sys::pg_detoast_datum(cell?.cast_mut_ptr()).cast();
            Some(ElementType::new(T::sql_type()).elements(array).filter_map(|element| T::read(element)).collect())
        }
    }
}
