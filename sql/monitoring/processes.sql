-- What freshet's processes, and the sessions that call it, are doing now.

CREATE VIEW freshet.locks AS
SELECT kind, CASE WHEN has_object THEN objid::regclass END AS object, mode, granted, pid
FROM pg_locks JOIN (VALUES
    (1, 'refresh', true), (2, 'log', true), (3, 'scheduler', false), (4, 'announcement', false), (5, 'no slot', false),
    (6, 'activity', true), (7, 'numbering', false), (8, 'disabled', false), (9, 'workers busy', false), (20, 'task', true), (21, 'task name', false),
    (22, 'task waits', true), (23, 'restore', false), (26, 'pipe', true), (27, 'pipe name', false), (30, 'cleaner', false),
    (40, 'awaited shard', false), (41, 'claim', false), (42, 'releaser', false), (43, 'fragments', false)
    ) k (number, kind, has_object) ON classid = number::oid
WHERE locktype = 'advisory' AND objsubid = x'4652'::integer
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
COMMENT ON VIEW freshet.locks IS 'freshet''s own locks in this database, which pg_locks shows as advisory ones.';

CREATE FUNCTION freshet.activity_status(
    object regclass, pid integer,
    OUT name text, OUT stage text, OUT rows_written bigint, OUT rows_to_write bigint, OUT started_at timestamptz)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'activity_status_wrapper';
COMMENT ON FUNCTION freshet.activity_status IS 'Internal: a row of the view activity.';

-- Other sessions do not see a table until its creation has committed, so such a table is named as its stage names it.
CREATE VIEW freshet.activity WITH (security_barrier) AS
SELECT coalesce(t.shown_name, p.shown_name, c.oid::regclass::text, s.name) AS name,
       CASE WHEN t.anchor IS NOT NULL THEN 'task' WHEN p.anchor IS NOT NULL THEN 'load' ELSE 'refresh' END AS kind,
       CASE WHEN t.anchor IS NULL THEN coalesce(s.stage, 'preparing') ELSE 'running' END AS stage,
       l.pid, s.started_at, pg_blocking_pids(l.pid) AS blocked_by, s.rows_written, s.rows_to_write
FROM (SELECT object, pid FROM freshet.locks WHERE kind = 'activity') l
CROSS JOIN freshet.activity_status(l.object, l.pid) s
LEFT JOIN pg_class c ON c.oid = l.object LEFT JOIN freshet.task_states t ON t.anchor = l.object
LEFT JOIN freshet.pipe_states p ON p.anchor = l.object
WHERE s.started_at IS NOT NULL;
COMMENT ON VIEW freshet.activity IS 'Each refresh, load and task that is running, with its stage and progress.';
