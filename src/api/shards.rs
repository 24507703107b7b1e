//! The functions by which a hub and its shards work together. Users call none of them.

use super::arguments::{call, optional_text};
use super::raw::call::Call;
use super::raw::foreign_values::AnyValue;
use crate::pg::ffi::error::{boundary, or_raise};
use crate::pg::worker::Argument;
use crate::{fragments, shards};
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn answer_hub(request: Option<&[u8]>, fcinfo: Call<'_>) {
    match optional_text(request) {
        None => boundary(|| fragments::greet(&fcinfo.result_set()?)),
        Some(request) => call(|| fragments::answer(&request, &fcinfo.result_set()?)),
    }
}

#[pg_extern(sql = false)]
fn retyped(fcinfo: Call<'_>) -> Option<AnyValue> {
    fcinfo.retyped()
}

#[pg_extern(sql = false)]
fn is_in_hash_partition(modulus: Option<i32>, remainder: Option<i32>, fcinfo: Call<'_>) -> Option<bool> {
    Some(fcinfo.partition_hash()?.checked_rem(modulus? as u64)? == remainder? as u64)
}

#[pg_extern(sql = false)]
fn note_answer(link: i32) -> bool {
    shards::note_answer(link);
    true
}

#[pg_extern(sql = false)]
fn guard_link(fcinfo: Call<'_>) {
    or_raise(fcinfo.trigger().and_then(|firing| shards::engine::check_sender(firing.table())))
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn freshet_claim(argument: Argument) {
    shards::run_claim_worker(argument);
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn freshet_releaser(argument: Argument) {
    shards::run_releaser(argument);
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn freshet_parting(argument: Argument) {
    shards::run_parting_worker(argument);
}
