-- The attempts of the task $1 that started from $2, the newest first.
SELECT started_at, extract(epoch FROM duration)::real AS duration, attempt, state, left(error, 1000) AS error
FROM freshet.task_history
WHERE name = $1 AND started_at >= $2
ORDER BY started_at DESC
