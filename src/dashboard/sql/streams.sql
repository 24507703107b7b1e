-- The state of each stream.
SELECT name::text AS id, 'stream' AS type, name::text, mode, owner, has_data, stale, last_consumed_at, key, consumer,
       pending_rows, pending_since
FROM freshet.streams
