-- The space that each table takes.

CREATE FUNCTION freshet.bytes_on_disk(regclass)
RETURNS bigint STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'bytes_on_disk_wrapper';
COMMENT ON FUNCTION freshet.bytes_on_disk IS 'Internal: pg_total_relation_size with partitions, and without a lock.';

CREATE VIEW freshet.storage WITH (security_barrier) AS
SELECT d.name, freshet.bytes_on_disk(d.name) AS table_bytes,
       (SELECT coalesce(sum(freshet.bytes_on_disk(store)), 0)::bigint FROM unnest(s.stores) store) AS state_bytes
FROM freshet.definitions d
LEFT JOIN (SELECT split_part(relname, '_', 2) COLLATE "default" AS id, array_agg(oid) AS stores
           FROM pg_class WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'r' AND starts_with(relname, 'store_')
           GROUP BY 1) s ON s.id = d.id::text
WHERE freshet.is_visible(d.name);
COMMENT ON VIEW freshet.storage IS 'The size of each table with its indexes, and of the stores that freshet keeps for it.';
