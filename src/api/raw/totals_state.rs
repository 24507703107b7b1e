//! The state of an aggregate over totals, which each row changes in place.

use crate::pg::ffi::list;
use crate::totals::Adder;
use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::pg_sys::{self, FunctionCallInfo, NodeTag};
use pgrx::varlena::{rust_byte_slice_to_bytea, varatt_is_4b_u, vardata_4b, varsize_4b};

/// A `bytea` argument that the running call may change, and then return. The function must be strict.
pub struct TotalsState(*mut pg_sys::varlena);

pgrx::impl_sql_translatable!(TotalsState, "bytea");

// SAFETY: the argument is declared as `bytea`, and a strict function gets no NULL.
unsafe impl<'a> ArgAbi<'a> for TotalsState {
    unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'a>) -> Self {
        let index = argument.index();
        // SAFETY: the call is running and has this argument. PostgreSQL lets the step of an aggregate change its state,
        // and any other caller's value is copied.
        unsafe {
            let call = &*FunctionCallInfo::unbox_arg_unchecked(argument);
            let given: *mut pg_sys::varlena = call.args.as_slice(call.nargs as usize)[index].value.cast_mut_ptr();
            let is_aggregate = list::cast::<pg_sys::Node>(call.context, NodeTag::T_AggState).is_some();
            if is_aggregate && varatt_is_4b_u(given) { Self(given) } else { Self(pg_sys::pg_detoast_datum_copy(given)) }
        }
    }
}

// SAFETY: the result is declared as `bytea`.
unsafe impl BoxRet for TotalsState {
    unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: the value is the call's own argument, or was allocated during the call.
        unsafe { call.return_raw_datum(self.0.into()) }
    }
}

impl TotalsState {
    pub fn with_row(self, add: impl FnOnce(&mut Adder)) -> Self {
        // SAFETY: the value is plain, with a header of four bytes, and nothing else refers to it during the call.
        let bytes = unsafe {
            let start = vardata_4b(self.0).cast_mut().cast::<u8>();
            std::slice::from_raw_parts_mut(start, varsize_4b(self.0) - pg_sys::VARHDRSZ)
        };
        let mut adder = Adder::new(bytes);
        add(&mut adder);
        match adder.grown() {
            Some(bytes) => Self(rust_byte_slice_to_bytea(&bytes).into_pg()),
            None => self,
        }
    }
}
