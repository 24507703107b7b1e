-- The views in Prometheus's text format. The function reads them as its caller, so it shows no more than they do.

CREATE FUNCTION freshet.metric_label(label text, value text)
RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql
RETURN label || '="' || replace(replace(replace(coalesce(value, ''), E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') || '"';
COMMENT ON FUNCTION freshet.metric_label IS 'Internal: a label in Prometheus''s text format.';

-- With this search path each name has its schema, whoever scrapes. Compiling the query would take longer than running it.
CREATE FUNCTION freshet.metrics()
RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH metrics (metric, type, help) AS (VALUES
    ('lag_seconds', 'gauge', 'The age of a table''s data.'),
    ('target_lag_seconds', 'gauge', 'A table''s target lag, if that is an interval.'),
    ('max_lag_seconds', 'gauge', 'A table''s highest lag in the last day.'),
    ('time_within_lag_ratio', 'gauge', 'The share of the last day in which a table kept its target lag.'),
    ('table_state', 'gauge', 'Always 1, with a table''s state and refresh mode as labels.'),
    ('refreshes_total', 'counter', 'A table''s refreshes that had something to do, and succeeded.'),
    ('full_refreshes_total', 'counter', 'A table''s refreshes that recomputed it.'),
    ('refresh_failures_total', 'counter', 'A table''s scheduled refreshes that failed.'),
    ('refresh_seconds_total', 'counter', 'The time that a table''s refreshes took.'),
    ('expectation_failing_rows', 'gauge', 'The rows that violate an expectation.'),
    ('problems', 'gauge', 'The number of rows in freshet.health.'),
    ('problem', 'gauge', 'Always 1, with a row of freshet.health as labels.'),
    ('stream_pending_rows', 'gauge', 'The logged rows that a stream has not consumed.'),
    ('stream_pending_seconds', 'gauge', 'The age of the oldest change that a stream has not consumed.'),
    ('change_log_bytes', 'gauge', 'The size of a source''s change log.'),
    ('pipe_active', 'gauge', '1 if a pipe is active, and 0 if it is suspended or broken.'),
    ('pipe_files_loaded_total', 'counter', 'The files that a pipe has loaded.'),
    ('pipe_files_failed', 'gauge', 'The files in a pipe''s folder that have failed.'),
    ('pipe_rows_loaded_total', 'counter', 'The rows that a pipe has loaded.'),
    ('pipe_rows_rejected_total', 'counter', 'The rows that a pipe has skipped.'),
    ('shard_rows_received', 'gauge', 'The rows that a table''s last refresh got from a shard.'),
    ('shard_failing', 'gauge', '1 if a shard has failed a table''s last scheduled refresh, and otherwise 0.'),
    ('task_active', 'gauge', '1 if a task is active, and 0 if it is suspended.'),
    ('task_failing', 'gauge', '1 if a task''s last scheduled attempt failed, and otherwise 0.')),
health AS MATERIALIZED (SELECT DISTINCT object, cause, root FROM freshet.health),
samples (metric, labels, value) AS (
    SELECT metric, t.label || more_labels, value
    FROM (SELECT *, freshet.metric_label('name', name::text) AS label FROM freshet.dynamic_tables OFFSET 0) t, LATERAL (VALUES
        ('lag_seconds', '', extract(epoch FROM lag)),
        ('target_lag_seconds', '', extract(epoch FROM target_interval)),
        ('max_lag_seconds', '', extract(epoch FROM max_lag)),
        ('time_within_lag_ratio', '', round(time_within_lag::numeric, 6)),
        ('table_state', format(',state="%s",refresh_mode="%s"', state, refresh_mode), 1)) s (metric, more_labels, value)
    UNION ALL
    SELECT metric, t.label, value
    FROM (SELECT *, freshet.metric_label('name', name::text) AS label FROM freshet.refresh_totals OFFSET 0) t, LATERAL (VALUES
        ('refreshes_total', refreshes),
        ('full_refreshes_total', full_refreshes),
        ('refresh_failures_total', failures),
        ('refresh_seconds_total', extract(epoch FROM duration))) s (metric, value)
    UNION ALL
    SELECT 'expectation_failing_rows',
           concat_ws(',', freshet.metric_label('name', name::text), freshet.metric_label('expectation', expectation),
                     freshet.metric_label('on_violation', on_violation)),
           failing_rows
    FROM freshet.expectations
    UNION ALL
    SELECT 'problems', NULL, count(*) FROM health
    UNION ALL
    SELECT 'problem',
           concat_ws(',', freshet.metric_label('name', object), freshet.metric_label('cause', cause),
                     freshet.metric_label('root', root), freshet.metric_label('is_root', coalesce(object = root, true)::text)),
           1
    FROM health
    UNION ALL
    SELECT metric, freshet.metric_label('name', name::text), value
    FROM freshet.streams, LATERAL (VALUES
        ('stream_pending_rows', pending_rows),
        ('stream_pending_seconds', greatest(extract(epoch FROM statement_timestamp() - pending_since), 0))) s (metric, value)
    UNION ALL
    SELECT 'change_log_bytes', freshet.metric_label('name', source::text), sum(bytes) FROM freshet.change_logs GROUP BY source
    UNION ALL
    SELECT metric, freshet.metric_label('name', name), value
    FROM freshet.pipes, LATERAL (VALUES
        ('pipe_active', (state = 'active')::integer),
        ('pipe_files_loaded_total', files_loaded),
        ('pipe_files_failed', files_failed),
        ('pipe_rows_loaded_total', rows_loaded),
        ('pipe_rows_rejected_total', rows_rejected)) s (metric, value)
    UNION ALL
    SELECT metric, concat_ws(',', freshet.metric_label('name', name::text), freshet.metric_label('server', server)), value
    FROM freshet.shards, LATERAL (VALUES
        ('shard_rows_received', rows_received),
        ('shard_failing', (last_error IS NOT NULL)::integer)) s (metric, value)
    UNION ALL
    SELECT metric, freshet.metric_label('name', name), value::integer
    FROM freshet.tasks, LATERAL (VALUES
        ('task_active', state = 'active'),
        ('task_failing', last_error IS NOT NULL)) s (metric, value)),
families AS (
    SELECT metric, string_agg(concat('freshet_', metric, '{' || labels || '}', ' ', value, E'\n'), '') AS lines
    FROM samples WHERE value IS NOT NULL GROUP BY metric)
SELECT string_agg(format(E'# HELP freshet_%1$s %2$s\n# TYPE freshet_%1$s %3$s\n%4$s', metric, help, type, lines), '' ORDER BY metric)
FROM metrics JOIN families USING (metric)
$$;
COMMENT ON FUNCTION freshet.metrics IS 'The monitoring views in Prometheus''s text format.';
