-- Histories and dimensions, and the functions for any table of versions.

CREATE FUNCTION freshet.create_history(
    name text, source regclass, key text[] DEFAULT NULL, track_columns text[] DEFAULT NULL,
    valid_to_current text DEFAULT NULL, column_names jsonb DEFAULT NULL, target_lag text DEFAULT '1 minute',
    or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'create_history_wrapper';
COMMENT ON FUNCTION freshet.create_history IS
    'Creates a table of every committed state of the rows of another. key: by default the primary key. A change to '
    'one of track_columns, by default any, starts a version.';

CREATE FUNCTION freshet.create_dimension(
    name text, changelog text, key text[], sequence_by text[], scd_type integer DEFAULT 2,
    delete_when text DEFAULT NULL, track_columns text[] DEFAULT NULL, except_columns text[] DEFAULT NULL,
    ignore_nulls boolean DEFAULT false, valid_to_current text DEFAULT NULL, column_names jsonb DEFAULT NULL,
    target_lag text DEFAULT '1 minute', or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'create_dimension_wrapper';
COMMENT ON FUNCTION freshet.create_dimension IS
    'Creates a dimension of scd_type 1 or 2 over change events that may arrive in any order. changelog: a '
    'relation''s name or a query. The first of sequence_by gives valid_from, and the others break ties.';

CREATE FUNCTION freshet.surrogate_key(VARIADIC "any")
RETURNS text STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'surrogate_key_wrapper';
COMMENT ON FUNCTION freshet.surrogate_key IS 'The key that dbt_utils.generate_surrogate_key gives for these values.';

-- The first entity to ask for a surrogate key claims it; see docs/design/versions.md. A claim stays as long as its
-- history or dimension does, so that a key never passes to another entity.
CREATE TABLE freshet.key_claims (
    name regclass NOT NULL,
    key_hash integer NOT NULL,               -- the first four bytes of key
    holder_hash integer NOT NULL,            -- the first four bytes of holder
    key text NOT NULL,
    holder text NOT NULL);                   -- an MD5 that tells the entity from all others
COMMENT ON TABLE freshet.key_claims IS 'Internal: which entity has each surrogate key that others could share.';
CREATE INDEX ON freshet.key_claims (key_hash);
CREATE INDEX ON freshet.key_claims (holder_hash);
CREATE INDEX ON freshet.key_claims (name);
SELECT pg_extension_config_dump('freshet.key_claims', 'WHERE name IN (SELECT name FROM freshet.definitions)');

-- This function writes claims, and yet is IMMUTABLE: once a refresh has asked, the answer for an entity never changes.
CREATE FUNCTION freshet.claim_key(id integer, usual text, spare text, folded text)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'claim_key_wrapper';
COMMENT ON FUNCTION freshet.claim_key IS 'Internal: the surrogate key that an entity got when it first asked.';

CREATE FUNCTION freshet.first_label(id integer, part integer, label text)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'first_label_wrapper';
COMMENT ON FUNCTION freshet.first_label IS 'Internal: the label that a value of an enum had before any rename.';

CREATE FUNCTION freshet.as_of_query(regclass, type_name text)
RETURNS text STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'as_of_query_wrapper';
COMMENT ON FUNCTION freshet.as_of_query IS 'Internal: the query that as_of runs.';

CREATE FUNCTION freshet.as_of(rows anyelement, moment timestamptz)
RETURNS SETOF anyelement STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT freshet.as_of_query(typrelid, oid::pg_catalog.regtype::text) FROM pg_catalog.pg_type
        WHERE oid OPERATOR(pg_catalog.=) pg_catalog.pg_typeof($1)) USING moment;
END $$;
COMMENT ON FUNCTION freshet.as_of IS 'The versions in effect at a moment, as in as_of(NULL::dim_customer, now()).';

CREATE FUNCTION freshet.check_history(
    name regclass, key text[] DEFAULT NULL, valid_from text DEFAULT NULL, valid_to text DEFAULT NULL)
RETURNS TABLE (problem text, key text, detail text) STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'check_history_wrapper';
COMMENT ON FUNCTION freshet.check_history IS
    'Lists the versions in a table that overlap, are empty or are open together. For a table that freshet did not '
    'build, give key, valid_from and valid_to.';

CREATE FUNCTION freshet.refuse_null_key(text)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'refuse_null_key_wrapper';
COMMENT ON FUNCTION freshet.refuse_null_key IS 'Internal: reports a NULL among the values that identify a row.';

CREATE FUNCTION freshet.refuse_repeated_key(text)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'refuse_repeated_key_wrapper';
COMMENT ON FUNCTION freshet.refuse_repeated_key IS
    'Internal: reports that two rows have the values that should identify one.';

CREATE FUNCTION freshet.refuse_late_start(text)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'refuse_late_start_wrapper';
COMMENT ON FUNCTION freshet.refuse_late_start IS 'Internal: reports a version that would not start before its open end.';

CREATE FUNCTION freshet.keep_last(anyelement, anyelement)
RETURNS anyelement IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT $2';
COMMENT ON FUNCTION freshet.keep_last IS 'Internal: the step of last_known.';

CREATE AGGREGATE freshet.last_known(anyelement) (SFUNC = freshet.keep_last, STYPE = anyelement);
COMMENT ON AGGREGATE freshet.last_known(anyelement) IS 'Internal: the last value that is not NULL.';
