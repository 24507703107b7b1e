//! Runs an event trigger, whichever version the database's catalog is of.

use super::raw::call::Call;
use crate::catalog::{self, version};
use crate::ddl::Command;
use crate::error::Result;
use crate::pg::ffi::error::boundary;
use crate::pg::relation::extension;
use crate::pg::transaction;
use std::cell::Cell;

/// A dropped partition is known by its capture trigger.
const DROPPED: &str = "
    SELECT FROM pg_event_trigger_dropped_objects()
    WHERE classid = 'pg_class'::regclass AND objid IN (SELECT relation FROM freshet.known_relations)
       OR object_type = 'trigger' AND starts_with(address_names[3], 'freshet_')";

const CHANGED: &str = "
    SELECT FROM pg_event_trigger_ddl_commands() c
    LEFT JOIN pg_trigger t ON (t.tableoid, t.oid) = (c.classid, c.objid)
    JOIN pg_class r ON (r.tableoid, r.oid) = (c.classid, c.objid) OR r.oid = t.tgrelid
    JOIN freshet.known_relations k ON k.relation = r.oid
        OR k.relation IN (SELECT pg_partition_ancestors(r.oid))
        OR r.oid IN (SELECT pg_partition_ancestors(k.relation))";

thread_local! {
    /// Whether this library has failed on another version's catalog. The start of a command can fail so, before
    /// it is known what the command concerns.
    static HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

/// Once another version's catalog has made `work` fail, a command that concerns freshet is refused, since its
/// readers would miss it. Any other command goes through.
pub fn event(call: Call, work: impl FnOnce(&Command) -> Result<()>) {
    boundary(|| {
        let command = call.event_trigger()?;
        // While the extension's own script runs, the catalog is half made.
        if extension::is_in_script() {
            return Ok(());
        }
        let Err(mismatch) = version::check() else { return work(&command) };
        match transaction::in_subtransaction(|| work(&command)) {
            Err(cause) if cause.is_about_names() || cause.sqlstate() == "XX000" => HAS_FAILED.set(true),
            outcome => outcome?,
        }
        if !HAS_FAILED.get() || !catalog::is_installed() {
            return Ok(());
        }
        let query = if call.is_sql_drop() { DROPPED } else { CHANGED };
        let concerns_freshet = !catalog::query(query, &[], |_| Ok(()))?.is_empty();
        if concerns_freshet { Err(mismatch) } else { Ok(()) }
    })
}
