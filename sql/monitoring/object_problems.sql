-- The rows of freshet.health for one table, stream, log or task. A hint of NULL stands for the one in freshet.causes.

CREATE VIEW freshet.table_problems AS
SELECT d.name::text AS object, p.problem, p.cause, p.since, p.hint
FROM freshet.definitions d JOIN pg_class c ON c.oid = d.name LEFT JOIN freshet.tallies t USING (name), LATERAL (VALUES
    -- DDL can break a table without a refresh that fails.
    (d.broken, 'broken: ' || regexp_replace(d.last_error, '^dynamic table .*? is broken: ', ''),
     'broken', CASE WHEN t.failing_since > d.data_timestamp THEN t.failing_since END, NULL),
    (NOT d.broken, 'the last refresh failed: ' || freshet.shown_error(d.last_error, c.relowner),
     'failed', t.failing_since,
     CASE WHEN d.suspended THEN 'Mend the cause, then call freshet.resume().'
          WHEN d.target_lag = 'manual' THEN 'Mend the cause, then call freshet.refresh().' END)
    ) p (applies, problem, cause, since, hint)
WHERE d.last_error IS NOT NULL AND p.applies AND freshet.is_visible(d.name);
COMMENT ON VIEW freshet.table_problems IS 'Internal: the part of freshet.health about tables that fail.';

CREATE VIEW freshet.backlog_problems AS
SELECT d.name::text AS object, p.problem, p.cause, p.since, p.hint
FROM freshet.stream_definitions d, freshet.stream_status(d.name) s, LATERAL (VALUES
    (s.stale_because IS NOT NULL, 'stale: ' || s.stale_because, 'stale', NULL::timestamptz,
     CASE WHEN d.blocked IS NOT NULL
     THEN 'Drop the views that use the column. If it is still stale then, create it again with or_replace => true.'
     WHEN EXISTS (SELECT FROM freshet.holders h WHERE h.holder = d.name)
     THEN 'Undo that, and it carries on without a loss. Or create it again with or_replace => true, which starts it anew.'
     END),
    (s.stale_because IS NULL AND s.pending_since < statement_timestamp() - interval '7 days',
     format('its changes since %s have not been consumed', date_trunc('second', s.pending_since)),
     'unconsumed', s.pending_since, NULL)
    ) p (applies, problem, cause, since, hint)
WHERE p.applies
UNION ALL
SELECT l.source::text,
       format('its change log has grown to %s rows, and its slowest reader is %s', s.rows,
              coalesce((SELECT format('%s, a fragment of the table %s on a hub', name, reader)
                        FROM freshet.fragments WHERE name = s.slowest_reader),
                       s.slowest_reader::text, 'one that you may not see')),
       'large_log', NULL, NULL
FROM freshet.logs l JOIN pg_class c ON c.oid = l.source, freshet.log_status(l.source) s
WHERE s.rows > greatest(100000, least(c.reltuples, 10000000));
COMMENT ON VIEW freshet.backlog_problems IS 'Internal: the part of freshet.health about streams and change logs.';

CREATE VIEW freshet.task_problems AS
SELECT t.shown_name AS object, p.problem, p.cause, p.since, NULL::text AS hint
FROM freshet.task_states t, LATERAL (VALUES
    (t.is_suspended_by_failures,
     format('task suspended after %s failures: %s', t.last_failures, freshet.shown_error(t.error, t.owner)),
     'task_suspended', t.ended_at),
    (t.active_since IS NOT NULL AND t.failures > 0, 'the task''s last run failed: ' || freshet.shown_error(t.error, t.owner),
     'task_failed', t.ended_at),
    (t.active_since IS NOT NULL AND t.schedule IS NOT NULL AND freshet.next_run_at(t.schedule, t.active_since) IS NULL,
     'the task has no next run: this server cannot read its schedule', 'no_next_run', NULL),
    (t.anchor IN (SELECT object FROM freshet.locks WHERE kind = 'task waits'),
     'the task is overdue: it waits for a free worker', 'task_overdue', NULL)
    ) p (applies, problem, cause, since)
WHERE t.is_visible AND p.applies;
COMMENT ON VIEW freshet.task_problems IS 'Internal: the part of freshet.health about tasks.';
