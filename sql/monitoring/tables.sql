-- Each table's state, lag and totals.
--
-- In all the views of this folder, a role sees the objects that it owns or may read. Members of pg_monitor see all.

-- Each refresh updates its table's row. The totals are not dumped, so they begin anew after a restore.
-- A source that a logical subscription fills may have a row too, which holds only the lags of its past stalls.
CREATE TABLE freshet.tallies (
    name regclass UNIQUE,
    refreshes bigint NOT NULL,
    full_refreshes bigint NOT NULL,
    failures bigint NOT NULL,
    duration interval NOT NULL,
    failing_since timestamptz,
    -- The lag over the last day, once a refresh has succeeded. See src/timing/lag_record.rs.
    lags_since timestamptz,
    lags_until timestamptz,
    hours bigint[]);                         -- for each hour: its number, its highest lag, when that was, and the time late
COMMENT ON TABLE freshet.tallies IS 'Internal: running totals of each table''s refreshes.';

CREATE TYPE freshet.lag_summary AS (data_timestamp timestamptz, time_within_lag float8, max_lag interval);

CREATE FUNCTION freshet.summarize_lag(name regclass)
RETURNS freshet.lag_summary STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'summarize_lag_wrapper';
COMMENT ON FUNCTION freshet.summarize_lag IS 'Internal: a table''s lag, now and over the last day.';

CREATE VIEW freshet.dynamic_tables WITH (security_barrier) AS
SELECT d.name, d.kind, c.relowner::regrole AS owner, d.query, d.target_lag,
       CASE WHEN d.full_reason IS NULL THEN 'incremental' ELSE 'full' END AS refresh_mode,
       d.full_reason AS refresh_mode_reason,
       CASE WHEN d.broken THEN 'broken' WHEN d.suspended THEN 'suspended'
            WHEN d.data_timestamp IS NULL THEN 'uninitialized' ELSE 'active' END AS state,
       (summary).data_timestamp, statement_timestamp() - (summary).data_timestamp AS lag,
       -- Why a table is broken is told in names alone.
       CASE WHEN d.broken THEN d.last_error ELSE freshet.shown_error(d.last_error, c.relowner) END AS last_error,
       d.requested_mode AS configured_refresh_mode, d.immutable_where,
       -- A custom setting, whose name has a dot, may hold a secret.
       ARRAY(SELECT s FROM unnest(d.settings) s WHERE s !~ '^[^=]*[.]' OR pg_has_role(c.relowner, 'USAGE')) AS settings,
       (summary).time_within_lag, (summary).max_lag, d.lag AS target_interval
FROM freshet.definitions d JOIN pg_class c ON c.oid = d.name,
     -- With OFFSET 0, the function is called once for all the columns, and not at all if a query reads none of them.
     LATERAL (SELECT freshet.summarize_lag(d.name) AS summary OFFSET 0) once
WHERE freshet.is_visible(d.name);
COMMENT ON VIEW freshet.dynamic_tables IS 'Each dynamic table, with its options, state and lag.';

CREATE VIEW freshet.refresh_totals WITH (security_barrier) AS
SELECT name, coalesce(t.refreshes, 0) AS refreshes, coalesce(t.full_refreshes, 0) AS full_refreshes,
       coalesce(t.failures, 0) AS failures, coalesce(t.duration, '0') AS duration
FROM freshet.definitions LEFT JOIN freshet.tallies t USING (name)
WHERE freshet.is_visible(name);
COMMENT ON VIEW freshet.refresh_totals IS 'How many refreshes each table has had, and how long they took together.';
