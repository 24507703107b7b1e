-- The definition of the task $1, with at most $2 characters of its SQL.
SELECT owner, left(sql, $2) AS query, length(sql) > $2 AS is_cut, left(condition, $2) AS condition,
       extract(epoch FROM timeout)::real AS timeout, retries
FROM freshet.tasks
WHERE name = $1
