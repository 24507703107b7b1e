-- The steps of the refresh $2 of the table $1.
SELECT step, parent_step, left(operator, 300) AS operator, rows_in, rows_out, rows_read,
       extract(epoch FROM duration)::real AS duration
FROM freshet.profile($1, $2)
ORDER BY step
