-- Each dynamic table's lag, and its latest refresh.
SELECT t.name AS "table",
       round(extract(epoch FROM t.lag) * 1000) AS "lag (ms)",
       latest.action AS "last action",
       latest.rows_inserted AS inserted,
       latest.rows_deleted AS deleted,
       round(extract(epoch FROM latest.duration) * 1000, 1) AS "refresh (ms)"
FROM freshet.dynamic_tables t
LEFT JOIN LATERAL (
    SELECT * FROM freshet.refresh_history h WHERE h.name = t.name ORDER BY h.started_at DESC LIMIT 1
) latest ON true
ORDER BY t.name::text;
