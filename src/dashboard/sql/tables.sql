-- The state of each table. Here and in the other queries, a length of time is in seconds.
SELECT name::text AS id, 'table' AS type, name::text, name::oid::bigint AS oid, kind, state, refresh_mode, target_lag,
       round(extract(epoch FROM target_interval), 3) AS target, round(extract(epoch FROM lag), 3) AS lag,
       round(time_within_lag::numeric, 4) AS time_within_lag, round(extract(epoch FROM max_lag), 3) AS max_lag,
       data_timestamp
FROM freshet.dynamic_tables
