-- Each task, and its runs so far.
SELECT t.name AS task, t.state,
       count(*) FILTER (WHERE h.state = 'succeeded') AS succeeded,
       count(*) FILTER (WHERE h.state = 'failed') AS failed,
       round(extract(epoch FROM avg(h.duration)) * 1000, 1) AS "mean run (ms)"
FROM freshet.tasks t LEFT JOIN freshet.task_history h USING (name)
GROUP BY t.name, t.state
ORDER BY t.name;
