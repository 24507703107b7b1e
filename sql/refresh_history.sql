-- The record of past refreshes. A role sees those of the tables that it sees in freshet.dynamic_tables.

CREATE VIEW freshet.refresh_history WITH (security_barrier) AS
SELECT r.name, started_at, duration, started_by, state, action,
       -- What follows the colon in a reason is an error's message.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN reason ELSE split_part(reason, ': ', 1) END AS reason,
       rows_inserted, rows_deleted, data_timestamp,
       CASE WHEN state <> 'upstream_failed' THEN freshet.shown_error(error, c.relowner)
            -- The message belongs to the table that failed, which has a record of the same time.
            ELSE coalesce((
                SELECT left(r.error, -length(failed.error)) || freshet.shown_error(failed.error, culprit.relowner)
                FROM freshet.definitions d JOIN pg_class culprit ON culprit.oid = d.name
                JOIN freshet.refreshes failed ON (failed.name, failed.started_at) = (d.name, r.started_at)
                WHERE failed.state = 'failed' AND right(r.error, length(failed.error)) = failed.error
                LIMIT 1), 'a table upstream failed') END AS error,
       r.id,
       -- A role that may only read the table must not learn how many rows its sources have.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') THEN rows_read END AS rows_read,
       r.lag
FROM freshet.refreshes r JOIN pg_class c ON c.oid = r.name
WHERE freshet.is_visible(r.name);
COMMENT ON VIEW freshet.refresh_history IS 'The refreshes that had something to do, and those that failed.';

CREATE FUNCTION freshet.profile(name regclass, refresh_id bigint DEFAULT NULL)
RETURNS TABLE (step integer, operator text, rows_in bigint, rows_out bigint, rows_read bigint, duration interval,
               parent_step integer)
STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'profile_wrapper';
COMMENT ON FUNCTION freshet.profile IS
    'The rows and the time of each step of a refresh, by default of the last one that succeeded and had work.';
