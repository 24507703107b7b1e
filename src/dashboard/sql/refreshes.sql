-- The refreshes of the table $1 that started from $2 and before $3, the newest first. $4 picks one by its id.
SELECT id, started_at, extract(epoch FROM duration)::real AS duration, started_by, state, action,
       left(reason, 1000) AS reason, rows_inserted, rows_deleted, rows_read, extract(epoch FROM lag)::real AS lag,
       left(error, 1000) AS error
FROM freshet.refresh_history
WHERE name = $1 AND started_at >= $2 AND started_at < coalesce($3::timestamptz, 'infinity') AND ($4 IS NULL OR id = $4)
ORDER BY started_at DESC
