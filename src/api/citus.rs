//! The functions by which a node of Citus gives a large answer. Users call neither.

use super::arguments::call;
use crate::fragments;
use crate::pg::ffi::text::{decode, encode};
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn keep_page(key: &[u8], answer: &[u8], number: i64, rows: &[u8]) -> bool {
    call(|| fragments::keep_page(&decode(key), &decode(answer), number, &decode(rows)));
    true
}

#[pg_extern(sql = false)]
fn take_page(answer: &[u8]) -> Vec<u8> {
    call(|| Ok(encode(&fragments::take_page(&decode(answer))?)))
}
