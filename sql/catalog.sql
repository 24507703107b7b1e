-- freshet's own tables. Only the extension's owner has rights on them. They hold no bare OID and no
-- column number, so that a dump carries them: a regclass is dumped as a name.
--
-- No key is a PRIMARY KEY or NOT NULL, so that pg_repack skips these tables. pg_repack follows writes with a row
-- trigger, and freshet writes some rows without firing triggers.
--
-- A release only appends columns, each with a default that is right for the rows in an earlier release's dump.

DO $$ BEGIN
    IF NOT (SELECT rolsuper FROM pg_namespace JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'freshet') THEN
        RAISE 'schema freshet exists, and its owner is not a superuser'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Rename that schema, or give it to a superuser.';
    END IF;
END $$;

-- CREATE EXTENSION adds one row, and a restore adds those that were dumped. The number of rows is the era, which
-- rises with each restore. Transaction ids can be compared only within one era.
CREATE TABLE freshet.installations (installed_at timestamptz UNIQUE);
COMMENT ON TABLE freshet.installations IS 'Internal: a row for CREATE EXTENSION, and one for each restore.';
INSERT INTO freshet.installations VALUES (clock_timestamp());

CREATE SEQUENCE freshet.ids AS integer;
COMMENT ON SEQUENCE freshet.ids IS 'Internal: numbers logs, dynamic tables, streams and tasks.';

-- Each log has the table freshet.log_ID and the type freshet.row_ID. The capture trigger reads freshet.logs without a
-- snapshot, so these rows are never updated.
CREATE TABLE freshet.logs (
    id integer UNIQUE,
    source regclass NOT NULL,
    format integer NOT NULL DEFAULT 1 CONSTRAINT log_needs_a_newer_freshet CHECK (format <= 1));
COMMENT ON TABLE freshet.logs IS 'Internal: which source has which change log.';

-- No batch that a watermark has passed is left in its log. Watermarks only save work, so they are not dumped.
CREATE TABLE freshet.watermarks (
    log regclass NOT NULL,
    frontier text NOT NULL);
COMMENT ON TABLE freshet.watermarks IS 'Internal: how far each change log is known to be empty.';
CREATE INDEX ON freshet.watermarks (log);

CREATE TABLE freshet.readers (
    reader regclass UNIQUE,
    frontier text);                          -- NULL once the reader's pending changes were discarded
COMMENT ON TABLE freshet.readers IS 'Internal: how far each reader has read.';

CREATE TABLE freshet.subscriptions (
    reader regclass,
    log integer,
    columns text[] NOT NULL,
    needs_every_change boolean NOT NULL DEFAULT false,  -- true for a stream or a history
    outdated text,                           -- why the log is of no use to the reader any more
    UNIQUE (reader, log));
COMMENT ON TABLE freshet.subscriptions IS 'Internal: the logs and columns that each reader needs.';
CREATE INDEX ON freshet.subscriptions (log);

-- The tables and views that a query reads, through views too.
CREATE TABLE freshet.dependencies (
    reader regclass,
    source regclass,
    UNIQUE (reader, source));
COMMENT ON TABLE freshet.dependencies IS 'Internal: the rows behind freshet.lineage.';
CREATE INDEX ON freshet.dependencies (source);

-- Sources that were dropped. A new relation may take a source's place only if it belongs to that source's owner,
-- or to the reader's owner.
CREATE TABLE freshet.lost_sources (
    reader regclass,
    schema text,
    name text,
    owner text NOT NULL,                     -- a quoted name, because a restored database may lack the role
    columns text[] NOT NULL DEFAULT '{}',    -- the source's columns, in their order
    UNIQUE (reader, schema, name));
COMMENT ON TABLE freshet.lost_sources IS 'Internal: the dropped sources whose names readers wait for.';

-- A row for each dynamic table, snapshot, history and dimension. A table's stores are freshet.store_ID_NODE.
CREATE TABLE freshet.definitions (
    name regclass UNIQUE,
    id integer UNIQUE,
    kind text NOT NULL DEFAULT 'query',
    options text[] NOT NULL DEFAULT '{}',    -- of a snapshot, a history or a dimension, each as name=value
    query text NOT NULL,                     -- as the user gave it
    sql text NOT NULL,                       -- the query with every name qualified
    settings text[] NOT NULL,
    target_lag text NOT NULL,
    lag interval,                            -- NULL for downstream and manual
    requested_mode text NOT NULL,
    immutable_where text,
    suspended boolean NOT NULL DEFAULT false,
    -- What the query compiled to when the table was last rebuilt.
    fingerprint text,
    full_reason text,                        -- why each refresh is full; NULL if refreshes are incremental
    is_captured boolean NOT NULL DEFAULT false,
    reads_clock boolean NOT NULL DEFAULT false,
    nullable text[] NOT NULL DEFAULT '{}',   -- the plan's columns that have lacked NOT NULL
    -- The results of the table's refreshes.
    data_timestamp timestamptz,
    clock timestamptz,                       -- what now() was when the rows were last written
    stores_behind boolean NOT NULL DEFAULT false,
    broken boolean NOT NULL DEFAULT false,
    failures integer NOT NULL DEFAULT 0,
    last_error text,
    retry_at timestamptz,
    -- The formats of the table's options and stores. See docs/design/formats.md.
    options_format integer NOT NULL DEFAULT 1 CONSTRAINT options_need_a_newer_freshet CHECK (options_format <= 1),
    state_format integer NOT NULL DEFAULT 1,
    expectations text NOT NULL DEFAULT '[]'); -- JSON: the name, condition, sql and on_violation of each
-- Each refresh updates its row, which may take 2 kB. By default, a page is pruned only once under 1 kB is free.
ALTER TABLE freshet.definitions SET (fillfactor = 50);
COMMENT ON TABLE freshet.definitions IS 'Internal: the rows behind freshet.dynamic_tables.';

-- A hidden table is a dynamic table, freshet.hidden_ID, that another relation keeps for its own work.
CREATE TABLE freshet.holders (
    hidden regclass UNIQUE,
    holder regclass NOT NULL);
COMMENT ON TABLE freshet.holders IS 'Internal: the relation that each hidden table belongs to.';
CREATE INDEX ON freshet.holders (holder);

CREATE SEQUENCE freshet.refresh_ids;
COMMENT ON SEQUENCE freshet.refresh_ids IS 'Internal: numbers the records of refreshes.';

CREATE TABLE freshet.refreshes (
    name regclass NOT NULL,
    started_at timestamptz NOT NULL,
    duration interval NOT NULL,
    started_by text NOT NULL,
    state text NOT NULL,
    action text,
    reason text,
    rows_inserted bigint,
    rows_deleted bigint,
    data_timestamp timestamptz,
    error text,
    id bigint NOT NULL DEFAULT nextval('freshet.refresh_ids'),
    rows_read bigint,
    lag interval,
    profile bytea);                          -- see docs/design/profiles.md
COMMENT ON TABLE freshet.refreshes IS 'Internal: the rows behind freshet.refresh_history.';
CREATE INDEX ON freshet.refreshes (name, started_at);
CREATE INDEX ON freshet.refreshes (state, started_at);

-- A row holds from its first refresh up to that of the table's next row.
CREATE TABLE freshet.operator_names (
    name regclass NOT NULL,
    first_refresh bigint NOT NULL,
    digest text NOT NULL,
    texts text[] NOT NULL);
COMMENT ON TABLE freshet.operator_names IS 'Internal: what the profiles of a table call its operators.';
CREATE INDEX ON freshet.operator_names (name, first_refresh);

-- Every snapshot sees the rows that a change of columns has copied. A dump from before would pair them with older logs
-- and frontiers. VACUUM FULL gives a table a new file too, but leaves the columns alone.
CREATE FUNCTION freshet.check_dump(name regclass)
RETURNS boolean STABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pg_class
    WHERE oid = name AND relfilenode <> pg_relation_filenode(oid) AND (
        -- A column was added, of which this function knows whatever the snapshot.
        has_column_privilege(oid, (relnatts + 1)::smallint, 'SELECT') IS NOT NULL
        -- A column was retyped.
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = name AND attnum > 0 AND xmax <> 0));
    IF FOUND THEN
        RAISE serialization_failure USING
            MESSAGE = format('could not serialize access: the columns of %s were changed after the dump began', name),
            HINT = 'Start the dump again.';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION freshet.check_dump IS 'Internal: fails a dump that is older than the rows of this table.';

SELECT pg_extension_config_dump('freshet.installations', '');
SELECT pg_extension_config_dump('freshet.ids', '');
SELECT pg_extension_config_dump('freshet.logs', '');
SELECT pg_extension_config_dump('freshet.readers', '');
SELECT pg_extension_config_dump('freshet.subscriptions', '');
SELECT pg_extension_config_dump('freshet.dependencies', '');
SELECT pg_extension_config_dump('freshet.lost_sources', '');
SELECT pg_extension_config_dump('freshet.definitions', 'WHERE freshet.check_dump(name)');
SELECT pg_extension_config_dump('freshet.holders', '');
SELECT pg_extension_config_dump('freshet.refresh_ids', '');
SELECT pg_extension_config_dump('freshet.refreshes', '');
SELECT pg_extension_config_dump('freshet.operator_names', '');
