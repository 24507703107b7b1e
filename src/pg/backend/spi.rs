//! Running SQL on freshet's own tables, and DDL.

use super::identity::Role;
use super::time::{self, Timestamp};
use crate::error::{Error, Result};
use crate::pg::ffi::layout::Layout;
use crate::pg::ffi::{list, text};
use crate::pg::relation::Relation;
use crate::sql::Sql;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};
use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

/// A Rust type that stands for an SQL type.
pub trait Value: Sized {
    fn sql_type() -> Oid;
    fn datum(&self) -> Option<Datum>;
    /// # Safety
    /// The datum is of [`Self::sql_type`].
    unsafe fn read(datum: Option<Datum>) -> Option<Self>;
}

macro_rules! value {
    ($rust:ty, $sql:ident, |$value:ident| $to:expr, |$datum:ident| $from:expr) => {
        impl Value for $rust {
            fn sql_type() -> Oid {
                pg_sys::$sql
            }

            fn datum(&self) -> Option<Datum> {
                let $value = self;
                $to
            }

            unsafe fn read(datum: Option<Datum>) -> Option<Self> {
                let $datum = datum?;
                // SAFETY: promised by the caller.
                unsafe { $from }
            }
        }
    };
}

value!(bool, BOOLOID, |it| it.into_datum(), |it| Self::from_datum(it, false));
value!(i32, INT4OID, |it| it.into_datum(), |it| Self::from_datum(it, false));
value!(i64, INT8OID, |it| it.into_datum(), |it| Self::from_datum(it, false));
value!(Timestamp, TIMESTAMPTZOID, |it| it.0.into_datum(), |it| i64::from_datum(it, false).map(Self));
value!(Relation, REGCLASSOID, |it| Some(it.id().into()), |it| u32::from_datum(it, false).map(Self::new));
value!(Duration, INTERVALOID, |it| Some(interval(*it)), |it| time::length(it));
value!(String, TEXTOID, |it| Some(text_datum(it)), |it| <&[u8]>::from_datum(it, false).map(text::decode));

fn interval(length: Duration) -> Datum {
    let interval = list::zeroed::<pg_sys::Interval>();
    // SAFETY: just allocated.
    unsafe { (*interval).time = length.as_micros() as i64 };
    interval.into()
}

fn text_datum(value: &str) -> Datum {
    // SAFETY: the argument is a C string.
    unsafe { pg_sys::cstring_to_text(text::palloc(value)).into() }
}

impl<T: Value> Value for Option<T> {
    fn sql_type() -> Oid {
        T::sql_type()
    }

    fn datum(&self) -> Option<Datum> {
        self.as_ref()?.datum()
    }

    unsafe fn read(datum: Option<Datum>) -> Option<Self> {
        // SAFETY: promised by the caller.
        Some(unsafe { T::read(datum) })
    }
}

/// The length, whether it is passed by value, and the alignment.
fn layout(of: Oid) -> (i32, bool, std::ffi::c_char) {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    // SAFETY: a type that does not exist is an error.
    unsafe { pg_sys::get_typlenbyvalalign(of, &mut length, &mut by_value, &mut alignment) };
    (length.into(), by_value, alignment)
}

/// An array. NULL elements are left out.
impl<T: Value> Value for Vec<T> {
    fn sql_type() -> Oid {
        // SAFETY: any OID may be asked about.
        unsafe { pg_sys::get_array_type(T::sql_type()) }
    }

    fn datum(&self) -> Option<Datum> {
        let mut elements: Vec<Datum> = self.iter().filter_map(T::datum).collect();
        let (length, by_value, alignment) = layout(T::sql_type());
        // SAFETY: the elements are of the type whose layout is given.
        Some(
            unsafe {
                pg_sys::construct_array(
                    elements.as_mut_ptr(),
                    elements.len() as i32,
                    T::sql_type(),
                    length,
                    by_value,
                    alignment,
                )
            }
            .into(),
        )
    }

    unsafe fn read(datum: Option<Datum>) -> Option<Self> {
        let (length, by_value, alignment) = layout(T::sql_type());
        let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        // SAFETY: the datum is an array of `T`, and each of the two results has `count` elements.
        unsafe {
            let array = pg_sys::pg_detoast_datum(datum?.cast_mut_ptr()).cast();
            pg_sys::deconstruct_array(
                array,
                T::sql_type(),
                length,
                by_value,
                alignment,
                &mut values,
                &mut nulls,
                &mut count,
            );
            Some((0..count as usize).filter_map(|n| T::read((!*nulls.add(n)).then(|| *values.add(n)))).collect())
        }
    }
}

pub trait Parameter {
    fn typed(&self) -> (Oid, Option<Datum>);
}

impl<T: Value> Parameter for T {
    fn typed(&self) -> (Oid, Option<Datum>) {
        (T::sql_type(), self.datum())
    }
}

pub struct Row {
    pub tuple: pg_sys::HeapTuple,
    pub descriptor: pg_sys::TupleDesc,
}

impl Row {
    pub fn get<T: Value>(&self, name: &str) -> Result<T> {
        // SAFETY: a row lives as long as its tuple and descriptor, and the column's type is checked.
        let value = unsafe {
            let layout = Layout(self.descriptor);
            layout.position(name).filter(|&index| layout.attribute(index).atttypid == T::sql_type()).and_then(|index| {
                let mut null = false;
                let datum = pg_sys::SPI_getbinval(self.tuple, self.descriptor, index as i32 + 1, &mut null);
                T::read((!null).then_some(datum))
            })
        };
        value.ok_or_else(|| Error::internal(format!("the catalog has no value of the expected type for {name}")))
    }
}

pub fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the connection that is finished is the one made here.
    unsafe {
        pg_sys::SPI_connect();
        let result = work();
        pg_sys::SPI_finish();
        result
    }
}

pub fn checked(status: i32) -> Result<()> {
    if status < 0 { Err(Error::internal(format!("SPI failed with status {status}"))) } else { Ok(()) }
}

thread_local! {
    static PLANS: RefCell<HashMap<&'static str, pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// Runs a statement on all that has committed, whatever the isolation level. Its plan is kept.
pub fn query<T>(sql: &'static str, parameters: &[&dyn Parameter], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    query_under(pg_sys::GetLatestSnapshot, sql, parameters, read)
}

/// As [`query`], on what the active snapshot sees.
pub fn query_visible<T>(
    sql: &'static str,
    parameters: &[&dyn Parameter],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    query_under(pg_sys::GetActiveSnapshot, sql, parameters, read)
}

fn query_under<T>(
    snapshot: unsafe fn() -> pg_sys::Snapshot,
    sql: &'static str,
    parameters: &[&dyn Parameter],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    // SAFETY: a statement always has the same types of parameters, and its rows are read before SPI ends.
    connected(|| unsafe {
        let (mut types, datums): (Vec<Oid>, Vec<Option<Datum>>) = parameters.iter().map(|it| it.typed()).unzip();
        let plan = PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| {
            let options = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
            let plan = pg_sys::SPI_prepare_cursor(text::palloc(sql), types.len() as i32, types.as_mut_ptr(), options);
            pg_sys::SPI_keepplan(plan);
            PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
            plan
        });
        let nulls: Vec<u8> = datums.iter().map(|datum| if datum.is_some() { b' ' } else { b'n' }).collect();
        let mut values: Vec<Datum> = datums.iter().map(|datum| datum.unwrap_or(Datum::null())).collect();
        let (snapshot, none) = (snapshot(), std::ptr::null_mut());
        checked(pg_sys::SPI_execute_snapshot(
            plan,
            values.as_mut_ptr(),
            nulls.as_ptr().cast(),
            snapshot,
            none,
            false,
            true,
            0,
        ))?;
        let Some(table) = pg_sys::SPI_tuptable.as_ref() else { return Ok(Vec::new()) };
        (0..table.numvals as usize)
            .map(|n| read(&Row { tuple: *table.vals.add(n), descriptor: table.tupdesc }))
            .collect()
    })
}

/// Runs a utility statement as the current user.
pub fn execute(sql: &Sql) -> Result<()> {
    // SAFETY: the text is a C string.
    connected(|| checked(unsafe { pg_sys::SPI_execute(text::palloc(sql.as_str()), false, 0) }))
}

/// Runs `work` as a role, where no name but PostgreSQL's own can be found unqualified.
pub fn as_role<T>(role: Role, work: impl FnOnce() -> T) -> T {
    role.run(&["search_path=pg_catalog, pg_temp"], work)
}

/// Reads a table without SQL, a snapshot or a predicate lock, so that it cannot make a writer fail.
/// A row that is being updated may be seen twice or not at all.
pub fn scan<T>(table: Relation, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    // SAFETY: each tuple is read before the scan moves on, and all that is opened is closed.
    unsafe {
        let lock = pg_sys::AccessShareLock as i32;
        let table = pg_sys::table_open(table.oid(), lock);
        let scan = pg_sys::systable_beginscan(
            table,
            pg_sys::InvalidOid,
            false,
            &raw mut pg_sys::SnapshotSelfData,
            0,
            std::ptr::null_mut(),
        );
        let tuples = std::iter::from_fn(|| Some(pg_sys::systable_getnext(scan)).filter(|tuple| !tuple.is_null()));
        let rows = tuples.map(|tuple| read(&Row { tuple, descriptor: (*table).rd_att })).collect();
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, lock);
        rows
    }
}
