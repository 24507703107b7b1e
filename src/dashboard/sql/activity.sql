-- What is running.
SELECT name, kind, stage, pid, started_at, blocked_by, rows_written, rows_to_write
FROM freshet.activity
ORDER BY started_at
