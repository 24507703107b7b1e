//! What the catalog says of a function that a query calls.

use crate::catalog;
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::ffi::text;
use crate::pg::relation::types::is_builtin;
use pgrx::pg_sys::{self, Node, Oid};
use std::ffi::c_void;

pub struct CalledFunction {
    pub(super) oid: Oid,
    pub name: String,
    pub volatility: Volatility,
    pub is_builtin: bool,
}

pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

impl CalledFunction {
    /// # Safety
    /// The function exists.
    pub(super) unsafe fn new(oid: Oid) -> Self {
        // SAFETY: promised by the caller.
        let volatility = unsafe { pg_sys::func_volatile(oid) };
        let volatility = match volatility as u8 {
            pg_sys::PROVOLATILE_IMMUTABLE => Volatility::Immutable,
            pg_sys::PROVOLATILE_STABLE => Volatility::Stable,
            _ => Volatility::Volatile,
        };
        Self { oid, name: name_of(oid).unwrap_or_default(), volatility, is_builtin: is_builtin(oid) }
    }

    /// Whether this is the extension's function of that name.
    pub fn is_freshets(&self, name: &str) -> bool {
        // SAFETY: the function exists, and the result is null or a C string.
        let schema = || unsafe { text::owned(pg_sys::get_namespace_name(pg_sys::get_func_namespace(self.oid))) };
        self.name == name && schema().as_deref() == Some("freshet")
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.oid == other.oid
    }

    /// Whether the function belongs to that role, or to a superuser.
    pub fn is_trusted_by(&self, role: Role) -> Result<bool> {
        let trusted = catalog::query(
            "SELECT FROM pg_proc p JOIN pg_roles r ON r.oid = proowner
             WHERE p.oid = $1::oid AND (rolsuper OR r.oid = $2::oid)",
            &[&i64::from(self.oid.to_u32()), &i64::from(role.id())],
            |_| Ok(()),
        )?;
        Ok(!trusted.is_empty())
    }

    /// Text that changes when a user replaces the function. For an aggregate it names the parts. `None` for a function
    /// that comes with PostgreSQL.
    pub fn definition(&self) -> Option<String> {
        if self.is_builtin {
            return None;
        }
        if let Some(AggregateParts { functions, initial_states }) = aggregate_parts(self.oid) {
            let names: Vec<String> = functions.into_iter().map(|part| name_of(part).unwrap_or_default()).collect();
            return Some(format!("{} {names:?} {initial_states:?}", self.name));
        }
        // SAFETY: `pg_get_functiondef` takes the OID of anything but an aggregate, and gives text or NULL.
        let definition =
            unsafe { pgrx::direct_function_call::<&[u8]>(pg_sys::pg_get_functiondef, &[Some(self.oid.into())]) };
        definition.map(text::decode)
    }
}

fn name_of(function: Oid) -> Option<String> {
    // SAFETY: any OID may be asked about, and the result is null or a C string.
    unsafe { text::owned(pg_sys::get_func_name(function)) }
}

/// The name of a function that comes with PostgreSQL. A user's function of the same name could do anything.
pub fn builtin_name(function: Oid) -> Option<String> {
    if is_builtin(function) { name_of(function) } else { None }
}

/// The functions that this one node calls, such as the function of an operator.
///
/// # Safety
/// The node is valid.
pub unsafe fn called_by(node: *mut Node) -> Vec<Oid> {
    extern "C-unwind" fn note(function: Oid, functions: *mut c_void) -> bool {
        // SAFETY: the context is the vector below.
        unsafe { (*functions.cast::<Vec<Oid>>()).push(function) };
        false
    }
    let mut functions = Vec::<Oid>::new();
    // SAFETY: promised by the caller, and the vector outlives the call.
    unsafe { pg_sys::check_functions_in_node(node, Some(note), (&raw mut functions).cast()) };
    functions
}

/// What a user's aggregate is made of. The aggregate calls itself `IMMUTABLE` whatever these functions are.
pub struct AggregateParts {
    pub functions: Vec<Oid>,
    initial_states: [Option<String>; 2],
}

/// `None` unless the function is a user's aggregate.
pub fn aggregate_parts(function: Oid) -> Option<AggregateParts> {
    const CACHE: i32 = pg_sys::SysCacheIdentifier::AGGFNOID as i32;
    // pgrx has no binding for `pg_aggregate`. These are `aggtransfn` to `aggmfinalfn`, then `agginitval` and
    // `aggminitval`.
    const FUNCTION_COLUMNS: std::ops::RangeInclusive<i16> = 4..=11;
    const STATE_COLUMNS: [i16; 2] = [21, 22];
    if is_builtin(function) {
        return None;
    }
    // SAFETY: those columns are of the types `regproc` and `text`, and are read before the row is released.
    unsafe {
        let row = pg_sys::SearchSysCache1(CACHE, function.into());
        if row.is_null() {
            return None;
        }
        let column = |number| {
            let mut is_null = false;
            let datum = pg_sys::SysCacheGetAttr(CACHE, row, number, &mut is_null);
            if is_null || datum.value() == 0 { None } else { Some(datum) }
        };
        let functions = FUNCTION_COLUMNS.filter_map(column).map(|datum| Oid::from(datum.value() as u32)).collect();
        let initial_states =
            STATE_COLUMNS.map(|number| text::owned(pg_sys::text_to_cstring(column(number)?.cast_mut_ptr())));
        pg_sys::ReleaseSysCache(row);
        Some(AggregateParts { functions, initial_states })
    }
}
