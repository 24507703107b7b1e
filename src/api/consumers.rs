//! The function that names a stream's consumer.

use super::arguments::{call, optional_text, required_relation};
use crate::stream;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn assign_stream(stream: Option<Oid>, consumer: Option<&[u8]>, consumer_kind: Option<&[u8]>) {
    call(|| {
        let view = required_relation(stream, "stream")?;
        stream::assign(view, optional_text(consumer), optional_text(consumer_kind))
    })
}
