-- Sources on other servers. docs/design/shards.md explains the words.

-- On a hub: a row for each table and each server that it reads. A link of postgres_fdw has the foreign tables
-- freshet.link_ID and freshet.probe_ID.
CREATE TABLE freshet.links (
    id integer UNIQUE,
    name regclass NOT NULL,
    engine text NOT NULL,
    server text NOT NULL,
    obstacle text,                           -- why the shard can keep no fragment
    has_other_locale boolean NOT NULL DEFAULT false,
    has_strays boolean NOT NULL DEFAULT false,
    claim integer,
    marks text[] NOT NULL DEFAULT '{}',      -- in the order of the fragments' numbers
    rows_received bigint NOT NULL DEFAULT 0,
    full_reason text);
COMMENT ON TABLE freshet.links IS 'Internal: the rows behind freshet.shards.';
CREATE INDEX ON freshet.links (name);

CREATE VIEW freshet.named_links AS
SELECT l.*, coalesce(s.srvname::text COLLATE "default", l.server) AS present_name
FROM freshet.links l
LEFT JOIN pg_foreign_table t ON t.ftrelid = to_regclass('freshet.link_' || l.id)
LEFT JOIN pg_foreign_server s ON s.oid = t.ftserver;
COMMENT ON VIEW freshet.named_links IS 'Internal: each link, with the name that its server has now.';

CREATE TABLE freshet.claims (
    id integer UNIQUE,
    engine text NOT NULL,
    server text NOT NULL,
    role text NOT NULL,                      -- a quoted name, because a restored database may lack the role
    failing_since timestamptz);              -- since when the shard could not be made to drop the fragments
COMMENT ON TABLE freshet.claims IS 'Internal: where this database may have fragments.';

-- On a shard: a row for each fragment. Its anchor is the type freshet.mark_ID.
CREATE TABLE freshet.fragments (
    name regclass UNIQUE,
    anchor regclass NOT NULL,
    key text NOT NULL,
    number integer NOT NULL,
    asked_mark text,
    given_mark text,
    given_frontier text,
    reader text,
    patience interval,
    pulled_at timestamptz);
COMMENT ON TABLE freshet.fragments IS 'Internal: the hidden tables that this database keeps for hubs.';
CREATE INDEX ON freshet.fragments (key);

SELECT pg_extension_config_dump('freshet.links', '');
SELECT pg_extension_config_dump('freshet.claims', '');
SELECT pg_extension_config_dump('freshet.fragments', '');

CREATE FUNCTION freshet.answer_hub(request text)
RETURNS TABLE (fragment integer, weight integer, data text) LANGUAGE c AS 'MODULE_PATHNAME', 'answer_hub_wrapper';
COMMENT ON FUNCTION freshet.answer_hub IS 'Internal: refreshes a hub''s fragments, and gives their changes.';

-- postgres_fdw calls no function. So a hub inserts its request into the view hub_line, and then scans that view. In
-- between, a setting holds the request, so that a rollback to a savepoint takes it back.
CREATE FUNCTION freshet.leave_request()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('freshet.request', NEW.data, true);
    -- A hub whose host vanishes would keep its fragments locked for hours, against the standby that takes its place.
    PERFORM pg_catalog.set_config('tcp_keepalives_idle', '10', true),
            pg_catalog.set_config('tcp_keepalives_interval', '5', true),
            pg_catalog.set_config('tcp_keepalives_count', '4', true);
    RETURN NEW;
END $$;
COMMENT ON FUNCTION freshet.leave_request IS 'Internal: keeps a hub''s request for the next scan of hub_line.';

CREATE FUNCTION freshet.take_request()
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    request pg_catalog.text := pg_catalog.current_setting('freshet.request', true);
BEGIN
    PERFORM pg_catalog.set_config('freshet.request', '', true);
    RETURN CASE WHEN pg_catalog.length(request) OPERATOR(pg_catalog.>) 0 THEN request END;
END $$;
COMMENT ON FUNCTION freshet.take_request IS 'Internal: the request that a hub has left, once.';

CREATE VIEW freshet.hub_line AS SELECT * FROM freshet.answer_hub(freshet.take_request());
COMMENT ON VIEW freshet.hub_line IS 'Internal: where a hub of postgres_fdw leaves its request, and gets the answer.';
CREATE TRIGGER leave_request INSTEAD OF INSERT ON freshet.hub_line FOR EACH ROW EXECUTE FUNCTION freshet.leave_request();

CREATE FUNCTION freshet.guard_link()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'guard_link_wrapper';
COMMENT ON FUNCTION freshet.guard_link IS 'Internal: lets only freshet send requests to a shard.';

CREATE FUNCTION freshet.note_answer(link integer)
RETURNS boolean STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'note_answer_wrapper';
COMMENT ON FUNCTION freshet.note_answer IS 'Internal: true. Notes that a pull no longer waits for this shard.';

CREATE FUNCTION freshet.retyped(value "any", of anyelement, modifier integer)
RETURNS anyelement IMMUTABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'retyped_wrapper';
COMMENT ON FUNCTION freshet.retyped IS 'Internal: the value as a foreign table''s column of that type would have it.';

CREATE FUNCTION freshet.is_in_hash_partition(modulus integer, remainder integer, VARIADIC "any")
RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'is_in_hash_partition_wrapper';
COMMENT ON FUNCTION freshet.is_in_hash_partition IS 'Internal: whether a key belongs in a hash partition.';

-- The message of a refresh that a shard has failed begins with that shard's name, or with those of all the suspects.
CREATE VIEW freshet.link_states AS
SELECT l.name, l.present_name AS server, d.data_timestamp, l.rows_received, c.relowner AS owner, d.lag,
       CASE WHEN starts_with(d.last_error, 'shard ')
                 AND 'shard ' || l.present_name = ANY (string_to_array(split_part(d.last_error, ' failed: ', 1), ' or '))
            THEN d.last_error END AS last_error,
       coalesce('it ' || l.obstacle, CASE WHEN l.has_strays THEN 'it has rows outside the bounds of their partition' END,
                l.full_reason) AS full_reason,
       l.id::oid IN (SELECT objid FROM pg_locks
                     WHERE locktype = 'advisory' AND (classid, objsubid) = (40, x'4652'::integer)
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) AS is_awaited
FROM freshet.named_links l JOIN freshet.definitions d USING (name) JOIN pg_class c ON c.oid = l.name;
COMMENT ON VIEW freshet.link_states IS 'Internal: each link, with what its table''s refreshes say of it.';

CREATE VIEW freshet.shards WITH (security_barrier) AS
SELECT shown.name, server, data_timestamp, rows_received, freshet.shown_error(last_error, owner) AS last_error, full_reason
FROM freshet.link_states s LEFT JOIN freshet.holders h ON h.hidden = s.name, coalesce(h.holder, s.name) AS shown (name)
WHERE freshet.is_visible(shown.name);
COMMENT ON VIEW freshet.shards IS 'Each table, with each other server that it reads.';

CREATE VIEW freshet.shard_problems AS
SELECT name::text AS object, format('its refresh waits for shard %s', server) AS problem, 'shard_silent' AS cause,
       data_timestamp + lag AS since, NULL::text AS hint
FROM freshet.link_states
WHERE is_awaited AND data_timestamp + greatest(lag, '1 second') < statement_timestamp() AND lag IS NOT NULL
  AND freshet.is_visible(name)
UNION ALL
-- A savepoint or a commit goes to all the shards, and nothing tells which of them has not answered it.
SELECT name::text, format('its refresh waits for shard %s', string_agg(server, ' or shard ' ORDER BY server)),
       'shard_silent', min(data_timestamp + lag), NULL
FROM freshet.link_states
WHERE data_timestamp + greatest(lag, '1 second') < statement_timestamp() AND lag IS NOT NULL AND freshet.is_visible(name)
  AND name IN (SELECT object FROM freshet.locks JOIN pg_stat_activity USING (pid)
               WHERE kind = 'refresh' AND granted AND wait_event_type = 'Extension')
GROUP BY name HAVING NOT bool_or(is_awaited)
UNION ALL
-- Only the owner may read the error, which has the shard's name.
SELECT name::text, format('shard %s has failed its last refresh', server), 'shard_failed', NULL, NULL
FROM freshet.link_states
WHERE last_error IS NOT NULL AND NOT pg_has_role(owner, 'USAGE') AND freshet.is_visible(name)
UNION ALL
SELECT 'shard ' || server, format('shard %s may still keep fragments that no table needs', server), 'unreleased',
       min(failing_since), NULL
FROM freshet.claims
WHERE failing_since IS NOT NULL AND (pg_has_role('pg_monitor', 'USAGE') OR pg_has_role(to_regrole(role), 'USAGE'))
GROUP BY server
UNION ALL
SELECT name::text,
       format('this fragment seems abandoned: the table %s on a hub has not pulled it since %s',
              reader, date_trunc('second', pulled_at)),
       'abandoned', pulled_at, format('If that table is gone for good, run DROP TABLE %s.', name)
FROM freshet.fragments JOIN pg_class c ON c.oid = name
WHERE pulled_at + patience < statement_timestamp()
  AND name NOT IN (SELECT object FROM freshet.locks WHERE kind = 'refresh' AND granted)
  AND (pg_has_role('pg_monitor', 'USAGE') OR pg_has_role(relowner, 'USAGE'))
UNION ALL
-- This server is both a shard and a hub.
SELECT name::text, format('the pull for the table %s on a hub waits for shard %s', reader, server), 'shard_silent',
       pulled_at, NULL
FROM freshet.fragments JOIN freshet.link_states USING (name)
WHERE is_awaited AND pulled_at + patience < statement_timestamp()
  AND (pg_has_role('pg_monitor', 'USAGE') OR pg_has_role(owner, 'USAGE'));
COMMENT ON VIEW freshet.shard_problems IS 'Internal: the part of freshet.health about shards and fragments.';
