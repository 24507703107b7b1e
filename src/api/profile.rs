//! `freshet.profile`.

use super::arguments::{call, required_relation};
use super::raw::call::Call;
use crate::monitor;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn profile(name: Option<Oid>, refresh_id: Option<i64>, fcinfo: Call<'_>) {
    call(|| {
        let output = fcinfo.result_set()?;
        for row in monitor::profile(required_relation(name, "name")?, refresh_id)? {
            output.push_fields(&[
                &row.step,
                &row.operator,
                &row.rows_in,
                &row.rows_out,
                &row.rows_read,
                &row.duration,
                &row.parent_step,
            ])?;
        }
        Ok(())
    })
}
