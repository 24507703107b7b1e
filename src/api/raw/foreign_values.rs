//! The values of a shard's table, as its hub would see them.

use super::call::Call;
use crate::pg::backend::settings::with_settings;
use crate::pg::ffi::layout::Cell;
use pgrx::callconv::{BoxRet, FcInfo};
use pgrx::pg_sys::{self, Datum, Oid};

/// postgres_fdw has a shard print its values under these settings.
const PRINTING: [&str; 6] = [
    "TimeZone=UTC",
    "DateStyle=ISO",
    "IntervalStyle=postgres",
    "extra_float_digits=3",
    "bytea_output=hex",
    "search_path=pg_catalog",
];

/// The constants by which PostgreSQL hashes the key of a partition, and combines the hashes of its columns.
const SEED: u64 = 0x7A5B_2236_7996_DCFD;
const COMBINER: u64 = 0x49A0_F4DD_15E5_A8E3;

/// The result of a function that returns `anyelement`.
pub struct AnyValue(Datum);

pgrx::impl_sql_translatable!(AnyValue, "anyelement");

// SAFETY: `Call::retyped` makes a value of the type that its call returns.
unsafe impl BoxRet for AnyValue {
    unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: the value is of the call's result type.
        unsafe { call.return_raw_datum(self.0) }
    }
}

impl Call<'_> {
    /// The first argument, printed and read again as the second argument's type with the third as its modifier.
    pub fn retyped(self) -> Option<AnyValue> {
        let arguments: Vec<(Oid, Cell)> = self.typed_arguments();
        let [(own_type, Some(value)), (of, _), (_, Some(modifier))] = arguments[..] else { return None };
        let (mut output, mut input, mut parameter) = (pg_sys::InvalidOid, pg_sys::InvalidOid, pg_sys::InvalidOid);
        // SAFETY: the value is of its own type, and the input function gives one of the other.
        unsafe {
            pg_sys::getTypeOutputInfo(own_type, &mut output, &mut false);
            pg_sys::getTypeInputInfo(of, &mut input, &mut parameter);
            let text = with_settings(&PRINTING, || pg_sys::OidOutputFunctionCall(output, value));
            Some(AnyValue(pg_sys::OidInputFunctionCall(input, text, parameter, modifier.value() as i32)))
        }
    }

    /// The hash by which PostgreSQL finds the partition for a key, which is the arguments from the third on. `None` if a
    /// type has no such hash.
    pub fn partition_hash(self) -> Option<u64> {
        let mut combined: u64 = 0;
        for (of, cell) in self.typed_arguments().into_iter().skip(2) {
            let Some(value) = cell else { continue };
            // SAFETY: entries of the type cache are never freed, and the function takes a value of that type and a seed.
            let hash = unsafe {
                let cached = &mut *pg_sys::lookup_type_cache(of, pg_sys::TYPECACHE_HASH_EXTENDED_PROC_FINFO as i32);
                if cached.hash_extended_proc == pg_sys::InvalidOid {
                    return None;
                }
                pg_sys::FunctionCall2Coll(
                    &mut cached.hash_extended_proc_finfo,
                    pg_sys::C_COLLATION_OID,
                    value,
                    SEED.into(),
                )
            };
            combined ^=
                (hash.value() as u64).wrapping_add(COMBINER).wrapping_add(combined << 54).wrapping_add(combined >> 7);
        }
        Some(combined)
    }

    fn typed_arguments(self) -> Vec<(Oid, Cell)> {
        // SAFETY: the call is running, and has its expression.
        let type_at = |index| unsafe { pg_sys::get_fn_expr_argtype((*self.as_ptr()).flinfo, index) };
        (0..).zip(self.cells()).map(|(index, cell)| (type_at(index), cell)).collect()
    }
}
