//! The function that shows `QUALIFY` and `* EXCEPT (...)` as plain PostgreSQL.

use super::arguments::call;
use crate::dialect;
use crate::pg::ffi::text;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn translate(sql: &[u8]) -> Vec<u8> {
    text::encode(&call(|| dialect::translate(&text::decode(sql))))
}
