-- The monitoring views. A role sees the objects that it owns or may read. Members of pg_monitor see all objects.

CREATE VIEW freshet.dynamic_tables WITH (security_barrier) AS
SELECT name, kind, owner, query, target_lag, refresh_mode, refresh_mode_reason, state, data_timestamp,
       statement_timestamp() - data_timestamp AS lag, last_error, configured_refresh_mode, immutable_where, settings
FROM (
    SELECT d.name, d.kind, c.relowner::regrole AS owner, d.query, d.target_lag,
           CASE WHEN d.full_reason IS NULL THEN 'incremental' ELSE 'full' END AS refresh_mode,
           d.full_reason AS refresh_mode_reason,
           CASE WHEN d.broken THEN 'broken' WHEN d.suspended THEN 'suspended'
                WHEN d.data_timestamp IS NULL THEN 'uninitialized' ELSE 'active' END AS state,
           freshet.data_timestamp(d.name) AS data_timestamp,
           -- Why a table is broken is told in names alone.
           CASE WHEN d.broken THEN d.last_error ELSE freshet.shown_error(d.last_error, c.relowner) END AS last_error,
           d.requested_mode AS configured_refresh_mode, d.immutable_where,
           -- A custom setting, whose name has a dot, may hold a secret.
           ARRAY(SELECT s FROM unnest(d.settings) s WHERE s !~ '^[^=]*[.]' OR pg_has_role(c.relowner, 'USAGE')) AS settings
    FROM freshet.definitions d JOIN pg_class c ON c.oid = d.name
    WHERE freshet.is_visible(d.name)) visible;
COMMENT ON VIEW freshet.dynamic_tables IS 'Each dynamic table, with its options, state and lag.';

CREATE VIEW freshet.streams WITH (security_barrier) AS
SELECT d.name, l.source, d.mode, c.relowner::regrole AS owner, freshet.stream_has_data(d.name) AS has_data,
       (freshet.stream_status(d.name)).stale_because IS NOT NULL AS stale, d.last_consumed_at, d.key,
       d.consumer, d.consumer_kind
FROM freshet.stream_definitions d JOIN pg_class c ON c.oid = d.name
LEFT JOIN freshet.subscriptions s ON s.reader = d.name LEFT JOIN freshet.logs l ON l.id = s.log
WHERE freshet.is_visible(d.name);
COMMENT ON VIEW freshet.streams IS 'Each stream, with its source and whether it has anything to consume.';

CREATE VIEW freshet.lineage WITH (security_barrier) AS
SELECT d.reader AS name, d.source
FROM freshet.dependencies d JOIN pg_class c ON c.oid = d.source
WHERE c.relkind <> 'v' AND freshet.is_visible(d.reader)
UNION ALL
SELECT name, source FROM freshet.streams WHERE source IS NOT NULL;
COMMENT ON VIEW freshet.lineage IS 'The tables that each dynamic table and stream reads, through views too.';

-- A source's owner sees the readers of other roles too. The error for dropping the source names them anyway.
CREATE VIEW freshet.dependents WITH (security_barrier) AS
WITH RECURSIVE reads (source, name) AS (
    SELECT source, reader FROM freshet.dependencies
    UNION ALL
    SELECT l.source, d.name
    FROM freshet.stream_definitions d JOIN freshet.subscriptions s ON s.reader = d.name JOIN freshet.logs l ON l.id = s.log),
follows (source, name, is_direct) AS (
    SELECT source, name, true FROM reads JOIN pg_class c ON c.oid = source WHERE pg_has_role(c.relowner, 'USAGE')
    UNION
    SELECT f.source, r.name, false FROM follows f JOIN reads r ON r.source = f.name)
SELECT f.source, f.name, coalesce(d.kind, 'stream') AS kind, bool_or(f.is_direct) AS is_direct,
       d.immutable_where IS NOT NULL AND d.data_timestamp IS NOT NULL AS has_immutable_rows
FROM follows f LEFT JOIN freshet.definitions d ON d.name = f.name
WHERE d.name IS NOT NULL OR f.name IN (SELECT name FROM freshet.stream_definitions)
GROUP BY f.source, f.name, d.kind, d.immutable_where, d.data_timestamp;
COMMENT ON VIEW freshet.dependents IS 'The freshet tables and streams that follow each of your tables and views.';

CREATE VIEW freshet.change_logs WITH (security_barrier) AS
SELECT l.source, s.rows, s.bytes, s.slowest_reader
FROM freshet.logs l, freshet.log_status(l.source) s
WHERE s.rows IS NOT NULL;
COMMENT ON VIEW freshet.change_logs IS 'The size of each change log, and the reader that holds it back.';

CREATE VIEW freshet.locks AS
SELECT kind, CASE WHEN has_object THEN objid::regclass END AS object, mode, granted, pid
FROM pg_locks JOIN (VALUES
    (1, 'refresh', true), (2, 'log', true), (3, 'scheduler', false), (4, 'announcement', false), (5, 'no slot', false),
    (6, 'activity', true), (20, 'task', true), (21, 'task name', false), (22, 'task waits', true),
    (23, 'restore', false), (30, 'cleaner', false)
    ) k (number, kind, has_object) ON classid = number::oid
WHERE locktype = 'advisory' AND objsubid = x'4652'::integer
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
COMMENT ON VIEW freshet.locks IS 'freshet''s own locks in this database, which pg_locks shows as advisory ones.';

-- Other sessions do not see a table until its creation has committed, so such a table is named as its stage names it.
CREATE VIEW freshet.activity WITH (security_barrier) AS
SELECT coalesce(t.shown_name, c.oid::regclass::text, s.name) AS name,
       CASE WHEN t.anchor IS NULL THEN 'refresh' ELSE 'task' END AS kind,
       CASE WHEN t.anchor IS NULL THEN coalesce(s.stage, 'preparing') ELSE 'running' END AS stage,
       l.pid, s.started_at, pg_blocking_pids(l.pid) AS blocked_by, s.rows_written, s.rows_to_write
FROM (SELECT object, pid FROM freshet.locks WHERE kind = 'activity') l
CROSS JOIN freshet.activity_status(l.object, l.pid) s
LEFT JOIN pg_class c ON c.oid = l.object LEFT JOIN freshet.task_states t ON t.anchor = l.object
WHERE s.started_at IS NOT NULL;
COMMENT ON VIEW freshet.activity IS 'Each refresh and task that is running, with its stage and progress.';

CREATE VIEW freshet.blockers AS
WITH RECURSIVE reads (name, source) AS (
    SELECT name, name FROM freshet.definitions
    UNION
    SELECT r.name, d.source FROM reads r JOIN freshet.dependencies d ON d.reader = r.source
    WHERE r.source = r.name OR r.source IN (SELECT name FROM freshet.definitions WHERE target_lag <> 'manual' AND NOT suspended)),
held (source, pid) AS (
    SELECT object, pid FROM freshet.locks WHERE kind = 'refresh' AND granted
    UNION
    SELECT relation, pid FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND locktype = 'relation'
      AND (mode = 'AccessExclusiveLock' OR mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock')
           AND relation IN (SELECT name FROM freshet.definitions)))
SELECT name, string_agg(DISTINCT format('%s has locked %s', coalesce('process ' || pid, 'a prepared transaction'), source), ', ') AS causes
FROM reads JOIN held USING (source)
WHERE NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = held.pid AND backend_type IN ('freshet worker', 'freshet scheduler'))
GROUP BY name;
COMMENT ON VIEW freshet.blockers IS 'Internal: the locks to which a scheduled refresh of each table would give way.';

-- The objects that were restored without their rows in freshet's catalog. A dump with --schema-only leaves such
-- objects, and so does a dump of only some schemas.
CREATE VIEW freshet.orphans AS
SELECT object, 'table' AS kind
FROM (SELECT relation FROM freshet.wakers
      UNION SELECT tgrelid FROM pg_trigger WHERE tgname = 'freshet_refuse_write' AND tgparentid = 0) marked (object)
JOIN pg_class c ON c.oid = object
WHERE c.relnamespace <> 'freshet'::regnamespace AND object NOT IN (SELECT name FROM freshet.definitions)
UNION ALL
SELECT DISTINCT r.ev_class::regclass, 'stream'
FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = (r.tableoid, r.oid)
WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = to_regproc('freshet.stream_rows')
  AND r.ev_class NOT IN (SELECT name FROM freshet.stream_definitions)
UNION ALL
SELECT oid, 'task' FROM pg_class
WHERE relkind = 'c' AND relname ~ '^freshet_task_[0-9]+$' AND oid NOT IN (SELECT anchor FROM freshet.task_definitions);
COMMENT ON VIEW freshet.orphans IS 'Internal: what a restore has brought without its definition.';

-- If the library's version is not the extension's, the view shows only that problem. Such a library cannot tell what
-- else is wrong.
CREATE VIEW freshet.health WITH (security_barrier) AS
SELECT 'freshet' AS object, problem, hint FROM freshet.version_mismatch() WHERE problem IS NOT NULL
UNION ALL SELECT * FROM (
SELECT t.name::text AS object, p.problem, p.hint
FROM freshet.dynamic_tables t JOIN freshet.definitions d USING (name) LEFT JOIN freshet.blockers b USING (name), LATERAL (VALUES
    (d.broken, 'broken: ' || regexp_replace(d.last_error, '^dynamic table .*? is broken: ', ''),
     'Restore what its query reads, or give it a new query with or_replace => true.'),
    (d.last_error IS NOT NULL AND NOT d.broken, 'the last refresh failed: ' || t.last_error,
     CASE WHEN d.suspended THEN 'Mend the cause, then call freshet.resume().'
          WHEN d.target_lag = 'manual' THEN 'Mend the cause, then call freshet.refresh().'
          ELSE 'Mend the cause. The scheduler retries until a refresh succeeds.' END),
    (t.state = 'active' AND t.lag > d.lag, format('the lag of %s misses the target of %s', t.lag, t.target_lag),
     coalesce('Refreshes give way to locks, and ' || b.causes || '. End that transaction.',
              'See freshet.refresh_history for slow or failed refreshes, here and upstream. '
              'A manual or suspended table upstream holds it back too. '
              'Create the indexes that freshet.explain() suggests, or raise freshet.max_workers.'))
    ) p (applies, problem, hint)
WHERE p.applies
UNION ALL
SELECT d.name::text, p.problem, p.hint
FROM freshet.stream_definitions d, freshet.stream_status(d.name) s, LATERAL (VALUES
    (s.stale_because IS NOT NULL, 'stale: ' || s.stale_because,
     CASE WHEN d.blocked IS NOT NULL
     THEN 'Drop the views that use the column. If it is still stale then, create it again with or_replace => true.'
     ELSE 'Create it again with or_replace => true, and with show_initial_rows => true to load its targets again.' END),
    (s.stale_because IS NULL AND s.pending_since < statement_timestamp() - interval '7 days',
     format('its changes since %s have not been consumed', date_trunc('second', s.pending_since)),
     'Consume it or drop it. Until then its source''s change log grows.')
    ) p (applies, problem, hint)
WHERE p.applies
UNION ALL
SELECT l.source::text, format('its change log has grown to %s rows (%s)', l.rows, pg_size_pretty(l.bytes)),
       format('Let its slowest reader, %s, catch up, or drop it.', l.slowest_reader)
FROM freshet.change_logs l JOIN pg_class c ON c.oid = l.source
WHERE l.rows > greatest(100000, least(c.reltuples, 10000000))
UNION ALL
SELECT t.shown_name, p.problem, p.hint
FROM freshet.task_states t, LATERAL (VALUES
    (t.is_suspended_by_failures,
     format('task suspended after %s failures: %s', t.last_failures, freshet.shown_error(t.error, t.owner)),
     'Mend the cause, then call freshet.resume_task().'),
    (t.active_since IS NOT NULL AND t.failures > 0, 'the task''s last run failed: ' || freshet.shown_error(t.error, t.owner),
     'Mend the cause. freshet.task_history has each attempt.'),
    (t.active_since IS NOT NULL AND t.schedule IS NOT NULL AND freshet.next_run_at(t.schedule, t.active_since) IS NULL,
     'the task has no next run: this server cannot read its schedule',
     'Install the schedule''s time zone, or give the task another with or_replace => true.')
    ) p (applies, problem, hint)
WHERE t.is_visible AND p.applies
UNION ALL
SELECT t.shown_name, 'the task is overdue: it waits for a free worker',
       'Tasks leave one of freshet.max_workers to refreshes. Raise it, or shorten the tasks that are running.'
FROM freshet.task_states t JOIN freshet.locks l ON l.object = t.anchor
WHERE t.is_visible AND l.kind = 'task waits'
UNION ALL
SELECT own.name, 'it is on hold: it may have passed from an ordinary role to a superuser',
       format('Give it to an ordinary role, or name the superuser to confirm that you trust it: %s', u.remedy)
FROM (SELECT name, name::text FROM freshet.definitions
      UNION ALL SELECT name, name::text FROM freshet.stream_definitions
      UNION ALL SELECT anchor, shown_name FROM freshet.task_states) own (object, name)
JOIN freshet.unvouched u USING (object)
WHERE freshet.is_visible(object)
UNION ALL
SELECT object::text, format('this %s does not work: it was restored without its definition', kind),
       'Drop it and create it again, or restore a dump of the whole database with its data.'
FROM freshet.orphans WHERE freshet.is_visible(object)
UNION ALL
SELECT 'process ' || pid, 'it is restoring a dump, so refreshes, consumers and tasks are on hold',
       'They go on when its session ends. If the restore is over, disconnect it.'
FROM freshet.locks WHERE kind = 'restore' AND granted AND mode = 'ShareLock'
UNION ALL
SELECT object, format('its transaction has been open since %s, so the change logs cannot be vacuumed', date_trunc('second', since)),
       hint
FROM (
    SELECT 'process ' || pid, xact_start, 'End it, or set idle_in_transaction_session_timeout.'
    FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type IN ('client backend', 'freshet task')
      AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL)
    UNION ALL
    SELECT 'prepared transaction ' || gid, prepared, 'End it with COMMIT PREPARED or ROLLBACK PREPARED.'
    FROM pg_prepared_xacts WHERE database = current_database()) open (object, since, hint)
WHERE since < statement_timestamp() - interval '1 hour' AND EXISTS (SELECT FROM freshet.logs WHERE freshet.is_visible(source))
UNION ALL
SELECT 'scheduler', p.problem, p.hint
FROM freshet.scheduler_status() status JOIN (VALUES
    ('disabled', 'no scheduler is at work: freshet.enabled is off', 'Set freshet.enabled to on.'),
    ('no slot', 'no scheduler is running: no worker slot is free', 'Raise max_worker_processes.'),
    ('starved', 'no free worker: the scheduler runs refreshes itself, and tasks wait', 'Raise max_worker_processes.')
    ) p (status, problem, hint) USING (status)
UNION ALL
SELECT pubname::text, 'this publication of all tables carries freshet''s logs and stores too',
       'Publish by table or by schema, and leave out the schema freshet.'
FROM pg_publication WHERE puballtables AND EXISTS (SELECT FROM freshet.logs WHERE freshet.is_visible(source))
) problems WHERE (SELECT problem IS NULL FROM freshet.version_mismatch());
COMMENT ON VIEW freshet.health IS 'What needs attention, and what to do about it. Empty when all is well.';
