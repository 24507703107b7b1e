//! A call's arguments, of any types, as `CAST(... AS text)` gives them.

use crate::error::{Error, Result};
use pgrx::FromDatum;
use pgrx::pg_sys::{self, CoercionContext, CoercionPathType, Datum, Oid};
use std::ffi::CStr;

/// In the server's encoding. Takes the argument that pgrx passes to a function that asks for it.
pub fn arguments_as_text(call: pg_sys::FunctionCallInfo) -> Result<Vec<Option<Vec<u8>>>> {
    // SAFETY: the call is running, and each argument comes with its own type.
    unsafe {
        let function = (*call).flinfo;
        if pg_sys::get_fn_expr_variadic(function) {
            return Err(Error::VariadicArray);
        }
        let arguments = (*call).args.as_slice((*call).nargs as usize).iter().zip(0..);
        Ok(arguments
            .map(|(it, index)| (!it.isnull).then(|| as_text(it.value, pg_sys::get_fn_expr_argtype(function, index)))?)
            .collect())
    }
}

/// A cast can differ from the type's output: it gives `true` for `t`, and trims a `char(n)`.
///
/// # Safety
/// The value is of that type.
unsafe fn as_text(value: Datum, of: Oid) -> Option<Vec<u8>> {
    let mut function = pg_sys::InvalidOid;
    // SAFETY: a cast's function takes the value, and at most a modifier and whether the cast is explicit.
    unsafe {
        let path =
            pg_sys::find_coercion_pathway(pg_sys::TEXTOID, of, CoercionContext::COERCION_EXPLICIT, &mut function);
        if path == CoercionPathType::COERCION_PATH_FUNC {
            let collation = pg_sys::DEFAULT_COLLATION_OID;
            let text = pg_sys::OidFunctionCall3Coll(function, collation, value, (-1).into(), true.into());
            return <&[u8]>::from_datum(text, false).map(<[u8]>::to_vec);
        }
        pg_sys::getTypeOutputInfo(of, &mut function, &mut false);
        Some(CStr::from_ptr(pg_sys::OidOutputFunctionCall(function, value)).to_bytes().to_vec())
    }
}
