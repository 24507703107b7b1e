//! A value of any type, as `CAST(... AS text)` gives it.

use pgrx::FromDatum;
use pgrx::pg_sys::{self, CoercionContext, CoercionPathType, Datum, Oid};
use std::ffi::CStr;

/// The text, in the server's encoding. A cast can differ from the type's output: it gives `true` for `t`, and trims a
/// `char(n)`.
///
/// # Safety
/// The value is of that type.
pub unsafe fn to_text(value: Datum, of: Oid) -> Option<Vec<u8>> {
    let mut function = pg_sys::InvalidOid;
    // SAFETY: a cast's function takes the value, and at most a modifier and whether the cast is explicit.
    unsafe {
        let path =
            pg_sys::find_coercion_pathway(pg_sys::TEXTOID, of, CoercionContext::COERCION_EXPLICIT, &mut function);
        if path == CoercionPathType::COERCION_PATH_FUNC {
            let collation = pg_sys::DEFAULT_COLLATION_OID;
            let no_modifier = (-1).into();
            let is_explicit = true.into();
            let text = pg_sys::OidFunctionCall3Coll(function, collation, value, no_modifier, is_explicit);
            return <&[u8]>::from_datum(text, false).map(<[u8]>::to_vec);
        }
        pg_sys::getTypeOutputInfo(of, &mut function, &mut false);
        Some(CStr::from_ptr(pg_sys::OidOutputFunctionCall(function, value)).to_bytes().to_vec())
    }
}
