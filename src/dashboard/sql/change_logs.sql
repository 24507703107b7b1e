-- The change logs of the sources $1.
SELECT source::oid::bigint AS oid, rows, bytes, slowest_reader FROM freshet.change_logs WHERE source = ANY ($1)
