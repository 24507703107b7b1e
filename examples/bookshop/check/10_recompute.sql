-- The median incremental refresh, beside the time that it takes to store the query's whole result.
CREATE FUNCTION pg_temp.time_to_recompute(query text) RETURNS interval LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz := clock_timestamp();
    took interval;
BEGIN
    EXECUTE 'CREATE TABLE recomputed AS ' || query;
    took := clock_timestamp() - started;
    DROP TABLE recomputed;
    RETURN took;
END $$;

WITH timings AS MATERIALIZED (
    SELECT t.name, h.refreshes,
           extract(epoch FROM h.median) * 1000 AS refresh,
           extract(epoch FROM pg_temp.time_to_recompute(t.query)) * 1000 AS recompute
    FROM freshet.dynamic_tables t, LATERAL (
        SELECT count(*) AS refreshes, percentile_cont(0.5) WITHIN GROUP (ORDER BY duration) AS median
        FROM freshet.refresh_history WHERE name = t.name AND action = 'incremental'
    ) h
    WHERE t.kind = 'query'
)
SELECT name AS "table", refreshes,
       round(refresh, 1) AS "median refresh (ms)",
       round(recompute, 1) AS "full recompute (ms)",
       round(recompute / nullif(refresh, 0), 1) AS "times faster"
FROM timings
ORDER BY name::text;
