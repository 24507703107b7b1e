//! The numbers of logs, dynamic tables, streams, tasks and pipes.

use super::statements::query;
use crate::error::Result;

/// A number that is not in use. A number is skipped if it is in the name of a relation, or in the view of a stream,
/// that has outlived `DROP EXTENSION` or came with a dump that lacks the definitions.
pub fn next_id() -> Result<i32> {
    let sql = "SELECT id::integer FROM nextval('freshet.ids') id WHERE NOT EXISTS (
                   SELECT FROM unnest('{freshet, freshet_task, freshet_pipe, log, row, store}'::text[]) kind, format('%s_%s', kind, id) stem
                   WHERE EXISTS (SELECT FROM pg_class WHERE relname BETWEEN stem::name AND (stem || '_~')::name OFFSET 0))
               AND NOT EXISTS (
                   SELECT FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = (r.tableoid, r.oid)
                   WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = 'freshet.stream_rows'::regproc
                     AND CASE WHEN r.ev_class NOT IN (SELECT name FROM freshet.stream_definitions)
                         THEN strpos(pg_get_viewdef(r.ev_class), format('stream_rows(%s)', id)) > 0 END)";
    loop {
        if let Some(id) = query(sql, &[], |row| row.get("id"))?.pop() {
            return Ok(id);
        }
    }
}
