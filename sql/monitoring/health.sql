-- freshet.health puts the other files' problems together.

-- Programs rely on these words. docs/troubleshooting.md has a remedy for each.
CREATE VIEW freshet.causes (cause, hint) AS VALUES
    ('failed', 'Mend the cause. The scheduler retries until a refresh succeeds.'),
    ('broken', 'Restore what its query reads, or give it a new query with or_replace => true.'),
    ('upstream_failed', 'Mend what has failed upstream. This table then catches up by itself.'),
    ('upstream_manual', 'Refresh the manual table upstream, or give it a target lag.'),
    ('upstream_suspended', 'Resume what is suspended or disabled upstream.'),
    ('blocked', 'Refreshes give way to locks. Let that transaction end, or end it.'),
    ('running', 'Wait for the refresh. freshet.activity shows how far it has come.'),
    ('no_worker', 'See the row of the scheduler.'),
    ('slow', 'Look at the root. freshet.refresh_history shows how long refreshes take, and why they are full.'),
    ('manual', 'Call freshet.refresh(), or give the table a target lag.'),
    ('suspended', 'Call freshet.resume().'),
    ('lock_held', 'Let its transaction end, or end it.'),
    ('workers_busy', 'Raise freshet.max_workers, or shorten the work in freshet.activity.'),
    ('subscription_disabled', 'Enable it with ALTER SUBSCRIPTION.'),
    ('subscription_failed', 'The server''s log tells why its worker fails or cannot start.'),
    ('subscription_behind', 'Wait, or look in pg_stat_activity for what its worker waits for.'),
    ('subscription_copying', 'Wait. If the copy never ends, the server''s log tells why.'),
    ('shard_silent', 'Look at that server, and at the way to it. The table catches up once the shard answers.'),
    ('shard_failed', 'The table''s owner can read the error in freshet.shards.'),
    ('unreleased', 'freshet goes on trying. If that server is gone for good, drop its foreign server.'),
    ('abandoned', 'Drop the fragment, if its table on the hub is gone for good.'),
    ('stale', 'Create it again with or_replace => true, and with show_initial_rows => true to load its targets again.'),
    ('unconsumed', 'Consume it or drop it. Until then its source''s change log grows.'),
    ('large_log', 'Let that reader catch up, or drop it.'),
    ('task_failed', 'Mend the cause. freshet.task_history has each attempt.'),
    ('task_suspended', 'Mend the cause, then call freshet.resume_task().'),
    ('task_overdue', 'Tasks leave one of freshet.max_workers to refreshes. Raise it, or shorten the tasks that are running.'),
    ('no_next_run', 'Install the schedule''s time zone, or give the task another with or_replace => true.'),
    ('pipe_failed', 'Mend the cause. The pipe then goes on by itself.'),
    ('file_failed', 'Mend the file, or take it out of the folder. If you mend the table instead, call freshet.resume_pipe().'),
    ('file_changed', 'It is not loaded again. Put any new rows into a new file, and take this one out of the folder.'),
    ('on_hold', 'Give it to an ordinary role, or name the superuser to confirm that you trust it.'),
    ('no_definition', 'Drop it and create it again, or restore a dump of the whole database with its data.'),
    ('restoring', 'They go on when its session ends. If the restore is over, disconnect it.'),
    ('long_transaction', 'End it, or set idle_in_transaction_session_timeout.'),
    ('scheduler_disabled', 'Set freshet.enabled to on.'),
    ('no_slot', 'Raise max_worker_processes.'),
    ('publishes_all', 'Publish by table or by schema, and leave out the schema freshet.'),
    ('version_mismatch', 'Update the extension, or reconnect.');
COMMENT ON VIEW freshet.causes IS 'Internal: each cause in freshet.health, with its usual hint.';

-- If the library's version is not the extension's, the view shows only that problem. Such a library cannot tell what
-- else is wrong.
CREATE VIEW freshet.health WITH (security_barrier) AS
WITH problems (object, problem, cause, since, hint, root) AS (
    SELECT *, object FROM freshet.table_problems
    UNION ALL SELECT *, object FROM freshet.backlog_problems
    UNION ALL SELECT *, object FROM freshet.task_problems
    UNION ALL SELECT *, object FROM freshet.pipe_problems
    UNION ALL SELECT *, object FROM freshet.shard_problems
    UNION ALL SELECT *, object FROM freshet.restore_problems
    UNION ALL SELECT *, object FROM freshet.server_problems
    UNION ALL SELECT object, problem, cause, since, NULL, root FROM freshet.lag_problems),
counted AS (
    SELECT *, count(*) FILTER (WHERE object <> root) OVER (PARTITION BY root) AS held_back FROM problems)
SELECT 'freshet' AS object, problem, hint, 'version_mismatch' AS cause, NULL::timestamptz AS since, 'freshet' AS root
FROM freshet.version_mismatch() WHERE problem IS NOT NULL
UNION ALL
SELECT object,
       problem || CASE WHEN object IS DISTINCT FROM root OR held_back = 0 THEN ''
                       WHEN held_back = 1 THEN ' (holds back 1 table)'
                       ELSE format(' (holds back %s tables)', held_back) END,
       coalesce(counted.hint, causes.hint), cause, since, root
FROM counted LEFT JOIN freshet.causes USING (cause)
WHERE (SELECT problem IS NULL FROM freshet.version_mismatch());
COMMENT ON VIEW freshet.health IS 'What needs attention, why, and what to do about it. Empty when all is well.';
