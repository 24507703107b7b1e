-- Compares each dynamic table with its query, and fails if one differs.
-- Each call is a transaction of its own, so that it holds one table's locks at a time.
CREATE TEMP TABLE verified (name regclass, missing bigint, extra bigint);

SELECT format('INSERT INTO verified SELECT %1$L, missing, extra FROM freshet.verify(%1$L)', name)
FROM freshet.dynamic_tables WHERE kind = 'query' \gexec

SELECT name AS "table", missing AS "rows missing", extra AS "rows extra" FROM verified ORDER BY name::text;

DO $$
DECLARE
    wrong text := (SELECT string_agg(name::text, ', ') FROM verified WHERE missing > 0 OR extra > 0);
BEGIN
    IF wrong IS NOT NULL THEN
        RAISE EXCEPTION 'these tables differ from their queries: %', wrong;
    END IF;
END $$;

\echo Every table equals its query.
