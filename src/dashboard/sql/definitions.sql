-- The definition and the storage of the tables $1, with at most $2 characters of each query.
WITH sizes AS MATERIALIZED (SELECT name, table_bytes, state_bytes FROM freshet.storage WHERE name = ANY ($1)),
checks AS MATERIALIZED (
    SELECT name, json_agg(json_build_object('name', expectation, 'condition', left(condition, $2), 'on_violation', on_violation,
                                            'failing_rows', failing_rows) ORDER BY expectation) AS expectations
    FROM freshet.expectations WHERE name = ANY ($1) GROUP BY name),
servers AS MATERIALIZED (
    SELECT name, json_agg(json_build_object('server', server, 'rows_received', rows_received, 'full_reason', full_reason,
                                            'last_error', left(last_error, $2)) ORDER BY server) AS shards
    FROM freshet.shards WHERE name = ANY ($1) GROUP BY name)
SELECT name::oid::bigint AS oid, owner, left(query, $2) AS query, length(query) > $2 AS is_cut, refresh_mode_reason,
       configured_refresh_mode, left(immutable_where, $2) AS immutable_where, table_bytes, state_bytes, expectations, shards
FROM freshet.dynamic_tables LEFT JOIN sizes USING (name) LEFT JOIN checks USING (name) LEFT JOIN servers USING (name)
WHERE name = ANY ($1)
