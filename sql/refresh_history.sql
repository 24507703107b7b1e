-- The record of past refreshes. A role sees those of the tables that it sees in freshet.dynamic_tables.

CREATE VIEW freshet.refresh_history WITH (security_barrier) AS
SELECT r.name, r.started_at, r.duration, r.started_by, r.state, r.action,
       -- What follows the colon in a reason is an error's message.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN r.reason ELSE split_part(r.reason, ': ', 1) END AS reason,
       r.rows_inserted, r.rows_deleted, r.data_timestamp,
       CASE WHEN r.state <> 'upstream_failed' THEN freshet.shown_error(r.error, c.relowner)
            WHEN culprit.oid IS NULL THEN 'a table upstream failed'
            -- The view lineage names the table's own sources anyway.
            WHEN NOT freshet.is_visible(culprit.oid)
                 AND (r.name, failed.name) NOT IN (SELECT reader, source FROM freshet.dependencies) THEN 'a table upstream failed'
            ELSE left(r.error, -length(failed.error)) || freshet.shown_error(failed.error, culprit.relowner) END AS error,
       r.id,
       -- A role that may only read the table must not learn how many rows its sources have.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') THEN r.rows_read END AS rows_read,
       r.lag
FROM freshet.refreshes r JOIN pg_class c ON c.oid = r.name
-- The message of a failure upstream belongs to the table that failed, which has a record of the same time.
LEFT JOIN (freshet.refreshes failed JOIN pg_class culprit ON culprit.oid = failed.name)
    ON r.state = 'upstream_failed' AND failed.state = 'failed' AND failed.started_at = r.started_at
       AND right(r.error, length(failed.error)) = failed.error
WHERE freshet.is_visible(r.name);
COMMENT ON VIEW freshet.refresh_history IS 'The refreshes that had something to do, and those that failed.';

CREATE FUNCTION freshet.profile(name regclass, refresh_id bigint DEFAULT NULL)
RETURNS TABLE (step integer, operator text, rows_in bigint, rows_out bigint, rows_read bigint, duration interval,
               parent_step integer)
STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'profile_wrapper';
COMMENT ON FUNCTION freshet.profile IS
    'The rows and the time of each step of a refresh, by default of the last one that succeeded and had work.';
