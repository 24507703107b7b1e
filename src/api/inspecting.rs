//! The functions that look into a table and change nothing.

use super::arguments::{call, optional_text, required_relation};
use super::raw::call::Call;
use crate::inspect;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn diff(name: Option<Oid>, query: Option<&[u8]>, fcinfo: Call<'_>) {
    call(|| inspect::diff(required_relation(name, "name")?, optional_text(query).as_deref(), &fcinfo.result_set()?))
}

#[pg_extern(sql = false)]
fn failing_rows(name: Option<Oid>, fcinfo: Call<'_>) {
    call(|| inspect::failing_rows(required_relation(name, "name")?, &fcinfo.result_set()?))
}
