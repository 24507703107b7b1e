//! The functions that give the dashboard.

use super::arguments::call;
use crate::dashboard;
use crate::pg::ffi::text;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn dashboard() -> Vec<u8> {
    text::encode(&call(dashboard::saved_page))
}

#[pg_extern(sql = false)]
fn dashboard_part(request: &[u8]) -> Vec<u8> {
    text::encode(&call(|| dashboard::answer(&text::decode(request))))
}
