-- What reads what.

CREATE VIEW freshet.reads AS
-- What a hidden table reads counts as read by its holder.
SELECT DISTINCT coalesce(holder, reader) AS name, source
FROM freshet.dependencies LEFT JOIN freshet.holders ON hidden = reader
WHERE source NOT IN (SELECT hidden FROM freshet.holders)
UNION ALL
SELECT d.name, l.source
FROM freshet.stream_definitions d JOIN freshet.subscriptions s ON s.reader = d.name JOIN freshet.logs l ON l.id = s.log
WHERE l.source NOT IN (SELECT hidden FROM freshet.holders);
COMMENT ON VIEW freshet.reads IS 'Internal: each table and stream, with each table and view that it reads.';

CREATE VIEW freshet.lineage WITH (security_barrier) AS
SELECT name, source, NULL::text AS pipe FROM freshet.reads JOIN pg_class c ON c.oid = source
WHERE c.relkind <> 'v' AND freshet.is_visible(name)
UNION ALL
SELECT target, anchor, shown_name FROM freshet.pipe_states WHERE is_visible AND target IS NOT NULL;
COMMENT ON VIEW freshet.lineage IS 'The tables that each dynamic table and stream reads, through views too, and the pipes that load each table.';

CREATE FUNCTION freshet.followers(source regclass)
RETURNS TABLE (name regclass, is_direct boolean) STABLE STRICT ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'followers_wrapper';
COMMENT ON FUNCTION freshet.followers IS 'Internal: the tables and streams downstream of a relation of the caller''s.';

-- A source's owner sees the readers of other roles too. The error for dropping the source names them anyway.
CREATE VIEW freshet.dependents WITH (security_barrier) AS
SELECT s.source, f.name, r.kind, f.is_direct, r.has_immutable_rows,
       (SELECT reader FROM freshet.fragments WHERE name = f.name) AS hub_table
FROM (SELECT DISTINCT source FROM freshet.reads) s CROSS JOIN freshet.followers(s.source) f
JOIN (SELECT name, kind, immutable_where IS NOT NULL AND coalesce(data_timestamp, clock) IS NOT NULL FROM freshet.definitions
      UNION ALL
      SELECT name, 'stream', false FROM freshet.stream_definitions) r (name, kind, has_immutable_rows) ON r.name = f.name;
COMMENT ON VIEW freshet.dependents IS 'The freshet tables and streams that follow each of your tables and views.';
