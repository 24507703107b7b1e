-- Takes a database from 0.1.0 to 0.2.0. Afterwards the catalog equals that of a new installation. The other files in
-- this folder explain each object.

\echo Use "ALTER EXTENSION freshet UPDATE" to load this file. \quit

DO $$ BEGIN
    IF (SELECT problem LIKE '%library is version 0.1.0%' FROM freshet.version_mismatch()) THEN
        RAISE 'this connection has loaded the library of freshet 0.1.0'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Run the update from a new connection. If the server preloads freshet, restart it first.';
    END IF;
END $$;

-- Locks ---------------------------------------------------------------------------------------------------------------

-- A write to a source uses the catalog and a log. If the update waited for one of those while it held another, the
-- two could deadlock, and PostgreSQL might cancel the write. So this block takes all its locks at once, or releases
-- them all and tries again.
DO $$
DECLARE
    own_timeout constant text := current_setting('lock_timeout');
    deadline constant timestamptz := clock_timestamp() + nullif(own_timeout, '0')::interval;
BEGIN
    PERFORM set_config('lock_timeout', '50ms', true);
    LOOP
        BEGIN
            -- No log or store is added or dropped while the catalog is locked.
            LOCK freshet.definitions, freshet.logs;
            EXECUTE (SELECT 'LOCK ' || string_agg(oid::regclass::text, ', ') FROM pg_class
                     WHERE relnamespace = 'freshet'::regnamespace AND relkind IN ('r', 'p'));
            -- LOCK on a view would also lock the system catalogs that it reads.
            EXECUTE (SELECT string_agg(format('ALTER VIEW %s RESET (check_option)', oid::regclass), '; ') FROM pg_class
                     WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'v');
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > deadline THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', own_timeout, true);
END $$;

-- Tables --------------------------------------------------------------------------------------------------------------

ALTER TABLE freshet.installations DROP CONSTRAINT installations_pkey, ADD UNIQUE (installed_at);
ALTER TABLE freshet.logs DROP CONSTRAINT logs_pkey, ADD UNIQUE (id);
ALTER TABLE freshet.readers DROP CONSTRAINT readers_pkey, ADD UNIQUE (reader);
ALTER TABLE freshet.subscriptions DROP CONSTRAINT subscriptions_pkey, ADD UNIQUE (reader, log);
ALTER TABLE freshet.dependencies DROP CONSTRAINT dependencies_pkey, ADD UNIQUE (reader, source);
ALTER TABLE freshet.lost_sources DROP CONSTRAINT lost_sources_pkey, ADD UNIQUE (reader, schema, name);
ALTER TABLE freshet.definitions DROP CONSTRAINT definitions_pkey, ADD UNIQUE (name);
ALTER TABLE freshet.stream_definitions DROP CONSTRAINT stream_definitions_pkey, ADD UNIQUE (name);
ALTER TABLE freshet.task_definitions DROP CONSTRAINT task_definitions_pkey, ADD UNIQUE (anchor);
ALTER TABLE freshet.task_progress DROP CONSTRAINT task_progress_pkey, ADD UNIQUE (anchor);

ALTER TABLE freshet.installations ALTER installed_at DROP NOT NULL;
ALTER TABLE freshet.logs ALTER id DROP NOT NULL;
ALTER TABLE freshet.readers ALTER reader DROP NOT NULL;
ALTER TABLE freshet.subscriptions ALTER reader DROP NOT NULL, ALTER log DROP NOT NULL;
ALTER TABLE freshet.dependencies ALTER reader DROP NOT NULL, ALTER source DROP NOT NULL;
ALTER TABLE freshet.lost_sources ALTER reader DROP NOT NULL, ALTER schema DROP NOT NULL, ALTER name DROP NOT NULL;
ALTER TABLE freshet.definitions ALTER name DROP NOT NULL, ALTER id DROP NOT NULL;
ALTER TABLE freshet.stream_definitions ALTER name DROP NOT NULL, ALTER id DROP NOT NULL;
ALTER TABLE freshet.task_definitions ALTER anchor DROP NOT NULL;
ALTER TABLE freshet.task_progress ALTER anchor DROP NOT NULL;

ALTER TABLE freshet.logs
    ADD format integer NOT NULL DEFAULT 1 CONSTRAINT log_needs_a_newer_freshet CHECK (format <= 1);
ALTER TABLE freshet.lost_sources ADD columns text[] NOT NULL DEFAULT '{}';
ALTER TABLE freshet.definitions SET (fillfactor = 50);
ALTER TABLE freshet.definitions
    ADD options_format integer NOT NULL DEFAULT 1 CONSTRAINT options_need_a_newer_freshet CHECK (options_format <= 1),
    ADD state_format integer NOT NULL DEFAULT 1,
    ADD expectations text NOT NULL DEFAULT '[]';
ALTER TABLE freshet.stream_definitions ADD consumer text, ADD consumer_kind text;
ALTER TABLE freshet.task_definitions ADD had_failed boolean NOT NULL DEFAULT false;
ALTER TABLE freshet.task_definitions ADD finalize regclass, ADD atomic boolean NOT NULL DEFAULT true;

CREATE SEQUENCE freshet.refresh_ids;
COMMENT ON SEQUENCE freshet.refresh_ids IS 'Internal: numbers the records of refreshes.';
SELECT pg_extension_config_dump('freshet.refresh_ids', '');

ALTER TABLE freshet.refreshes ADD id bigint, ADD rows_read bigint, ADD lag interval, ADD profile bytea;
UPDATE freshet.refreshes r SET id = numbered.id
FROM (SELECT ctid, nextval('freshet.refresh_ids') AS id FROM freshet.refreshes ORDER BY started_at) numbered
WHERE r.ctid = numbered.ctid;
ALTER TABLE freshet.refreshes ALTER id SET NOT NULL, ALTER id SET DEFAULT nextval('freshet.refresh_ids');
CREATE INDEX ON freshet.refreshes (state, started_at);

CREATE TABLE freshet.operator_names (
    name regclass NOT NULL,
    first_refresh bigint NOT NULL,
    digest text NOT NULL,
    texts text[] NOT NULL);
COMMENT ON TABLE freshet.operator_names IS 'Internal: what the profiles of a table call its operators.';
CREATE INDEX ON freshet.operator_names (name, first_refresh);
SELECT pg_extension_config_dump('freshet.operator_names', '');

CREATE FUNCTION freshet.profile(name regclass, refresh_id bigint DEFAULT NULL)
RETURNS TABLE (step integer, operator text, rows_in bigint, rows_out bigint, rows_read bigint, duration interval,
               parent_step integer)
STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'profile_wrapper';
COMMENT ON FUNCTION freshet.profile IS
    'The rows and the time of each step of a refresh, by default of the last one that succeeded and had work.';
GRANT EXECUTE ON FUNCTION freshet.profile TO PUBLIC;

CREATE TABLE freshet.holders (
    hidden regclass UNIQUE,
    holder regclass NOT NULL);
COMMENT ON TABLE freshet.holders IS 'Internal: the relation that each hidden table belongs to.';
CREATE INDEX ON freshet.holders (holder);
SELECT pg_extension_config_dump('freshet.holders', '');

CREATE TABLE freshet.watermarks (
    log regclass NOT NULL,
    frontier text NOT NULL);
COMMENT ON TABLE freshet.watermarks IS 'Internal: how far each change log is known to be empty.';
CREATE INDEX ON freshet.watermarks (log);

CREATE TABLE freshet.task_skips (
    anchor regclass UNIQUE,
    skipped_at timestamptz NOT NULL);
SELECT pg_extension_config_dump('freshet.task_skips', 'WHERE anchor IN (SELECT anchor FROM freshet.task_definitions)');

CREATE TABLE freshet.task_starts (
    anchor regclass UNIQUE,
    run timestamptz NOT NULL,
    attempt integer NOT NULL,
    started_at timestamptz NOT NULL);
COMMENT ON TABLE freshet.task_starts IS 'Internal: the attempts that may have committed statements, and have not ended.';
SELECT pg_extension_config_dump('freshet.task_starts', 'WHERE anchor IN (SELECT anchor FROM freshet.task_definitions)');

CREATE TABLE freshet.omitted_rows (
    name regclass NOT NULL,
    columns text COLLATE "C" NOT NULL,
    digest bytea NOT NULL);
COMMENT ON TABLE freshet.omitted_rows IS 'Internal: digests of the immutable rows that no refresh may insert.';
CREATE INDEX ON freshet.omitted_rows (name, columns, digest);
SELECT pg_extension_config_dump('freshet.omitted_rows', 'WHERE name IN (SELECT name FROM freshet.definitions)');

CREATE TABLE freshet.digested_types (
    name regclass NOT NULL,
    columns text COLLATE "C" NOT NULL,
    types text[] COLLATE "C" NOT NULL,
    is_superseded boolean NOT NULL DEFAULT false);
COMMENT ON TABLE freshet.digested_types IS 'Internal: the types that the digested columns of omitted rows had.';
CREATE INDEX ON freshet.digested_types (name);
SELECT pg_extension_config_dump('freshet.digested_types', 'WHERE name IN (SELECT name FROM freshet.definitions)');

CREATE TABLE freshet.backfills (
    name regclass UNIQUE,
    copied_at timestamptz NOT NULL);
COMMENT ON TABLE freshet.backfills IS 'Internal: when a range of immutable rows was copied from another table.';
SELECT pg_extension_config_dump('freshet.backfills', 'WHERE name IN (SELECT name FROM freshet.definitions)');

CREATE FUNCTION freshet.check_correction()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'check_correction_wrapper';
COMMENT ON FUNCTION freshet.check_correction IS 'Internal: refuses a direct write of a row that is not immutable.';
GRANT EXECUTE ON FUNCTION freshet.check_correction TO PUBLIC;

CREATE TABLE freshet.key_claims (
    name regclass NOT NULL,
    key_hash integer NOT NULL,
    holder_hash integer NOT NULL,
    key text NOT NULL,
    holder text NOT NULL);
COMMENT ON TABLE freshet.key_claims IS 'Internal: which entity has each surrogate key that others could share.';
CREATE INDEX ON freshet.key_claims (key_hash);
CREATE INDEX ON freshet.key_claims (holder_hash);
CREATE INDEX ON freshet.key_claims (name);
SELECT pg_extension_config_dump('freshet.key_claims', 'WHERE name IN (SELECT name FROM freshet.definitions)');

CREATE FUNCTION freshet.claim_key(id integer, usual text, spare text, folded text)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'claim_key_wrapper';
COMMENT ON FUNCTION freshet.claim_key IS 'Internal: the surrogate key that an entity got when it first asked.';

CREATE FUNCTION freshet.first_label(id integer, part integer, label text)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'first_label_wrapper';
COMMENT ON FUNCTION freshet.first_label IS 'Internal: the label that a value of an enum had before any rename.';

CREATE TABLE freshet.authors (
    object regclass NOT NULL,
    author text NOT NULL,
    is_superuser boolean NOT NULL);
CREATE INDEX ON freshet.authors (object);
SELECT pg_extension_config_dump('freshet.authors', $$
    WHERE object IN (SELECT name FROM freshet.definitions UNION ALL SELECT name FROM freshet.stream_definitions
                     UNION ALL SELECT anchor FROM freshet.task_definitions UNION ALL SELECT anchor FROM freshet.pipe_definitions)
      AND (NOT is_superuser OR object::oid IN (
          SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_roles r ON r.oid = c.relowner WHERE r.rolsuper))$$);

-- Each object's present owner becomes its author, so the update puts no object on hold.
INSERT INTO freshet.authors
SELECT c.oid, r.rolname, r.rolsuper
FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
WHERE c.oid IN (SELECT name FROM freshet.definitions UNION ALL SELECT name FROM freshet.stream_definitions
                UNION ALL SELECT anchor FROM freshet.task_definitions);

-- Functions and event triggers ----------------------------------------------------------------------------------------

CREATE FUNCTION freshet.assign_stream(stream regclass, consumer text, consumer_kind text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'assign_stream_wrapper';

CREATE FUNCTION freshet.migrate_logs()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log record;
BEGIN
    FOR log IN
        SELECT conrelid::regclass AS name, conname AS key FROM pg_constraint
        WHERE connamespace = 'freshet'::regnamespace AND contype = 'p' AND conname ~ '^log_[0-9]+_pkey$'
    LOOP
        EXECUTE format('
            ALTER TABLE %1$s DROP CONSTRAINT %2$I;
            ALTER TABLE %1$s ALTER era DROP NOT NULL, ALTER xid DROP NOT NULL, ALTER ordinal DROP NOT NULL;
            ALTER TABLE %1$s ADD CONSTRAINT %2$I UNIQUE (era, xid, ordinal);
            CREATE OR REPLACE TRIGGER freshet_refuse_write BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s
            FOR EACH STATEMENT EXECUTE FUNCTION freshet.refuse_write();
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER freshet_refuse_write', log.name, log.key);
    END LOOP;
END $$;

CREATE FUNCTION freshet.shown_error(error text, owner oid)
RETURNS text STABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN pg_has_role(owner, 'USAGE') THEN error ELSE 'an error that only the owner may read' END;

CREATE FUNCTION freshet.wake()
RETURNS boolean STABLE PARALLEL SAFE SUPPORT freshet.mark_plan LANGUAGE sql AS 'SELECT true';

CREATE FUNCTION freshet.wake_at_login()
RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
BEGIN
    -- A restore starts the scheduler itself, once it has made the scheduler wait.
    IF NOT pg_is_in_recovery() AND current_setting('application_name') <> 'pg_restore' THEN
        PERFORM freshet.scheduler_status();
    END IF;
EXCEPTION WHEN OTHERS OR query_canceled THEN
    RAISE LOG 'freshet could not start its scheduler: %', SQLERRM;
END $$;

CREATE EVENT TRIGGER freshet_note_owner ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER TYPE', 'CREATE TRIGGER') EXECUTE FUNCTION freshet.note_restore();
ALTER EVENT TRIGGER freshet_note_owner ENABLE ALWAYS;

DO $$ BEGIN
    IF current_setting('server_version_num')::integer >= 170000 THEN
        CREATE EVENT TRIGGER freshet_login ON login EXECUTE FUNCTION freshet.wake_at_login();
        ALTER EVENT TRIGGER freshet_login ENABLE ALWAYS;
    END IF;
END $$;

-- Aggregates ----------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.add_totals(bytea, bytea)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_totals_wrapper';
COMMENT ON FUNCTION freshet.add_totals IS 'Internal: the totals of two sets of rows together.';

CREATE FUNCTION freshet.subtract_totals(bytea, bytea)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'subtract_totals_wrapper';
COMMENT ON FUNCTION freshet.subtract_totals IS 'Internal: totals without those of some of their rows.';

CREATE AGGREGATE freshet.sum_totals(bytea)
(SFUNC = freshet.add_totals, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.sum_totals(bytea) IS 'Internal: the totals of several sets of rows together.';

CREATE FUNCTION freshet.add_float(bytea, float8)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_float_wrapper';
COMMENT ON FUNCTION freshet.add_float IS 'Internal: the step of float_totals.';

CREATE AGGREGATE freshet.float_totals(float8)
(SFUNC = freshet.add_float, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.float_totals(float8) IS 'Internal: the totals for a sum of floats.';

CREATE FUNCTION freshet.add_square(bytea, float8)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_square_wrapper';
COMMENT ON FUNCTION freshet.add_square IS 'Internal: the step of square_totals.';

CREATE AGGREGATE freshet.square_totals(float8)
(SFUNC = freshet.add_square, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.square_totals(float8) IS 'Internal: the totals for a variance of floats.';

CREATE FUNCTION freshet.add_pair(bytea, point)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_pair_wrapper';
COMMENT ON FUNCTION freshet.add_pair IS 'Internal: the step of pair_totals.';

CREATE AGGREGATE freshet.pair_totals(point)
(SFUNC = freshet.add_pair, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.pair_totals(point) IS 'Internal: the totals for a regression.';

CREATE FUNCTION freshet.add_bits(bytea, bigint)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_bits_wrapper';
COMMENT ON FUNCTION freshet.add_bits IS 'Internal: the step of bit_totals.';

CREATE AGGREGATE freshet.bit_totals(bigint)
(SFUNC = freshet.add_bits, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.bit_totals(bigint) IS 'Internal: how many values have each bit.';

CREATE FUNCTION freshet.add_scale(bytea, integer)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_scale_wrapper';
COMMENT ON FUNCTION freshet.add_scale IS 'Internal: the step of scale_totals.';

CREATE AGGREGATE freshet.scale_totals(integer)
(SFUNC = freshet.add_scale, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.scale_totals(integer) IS 'Internal: how many values have each scale.';

CREATE FUNCTION freshet.float_result(totals bytea, aggregate text)
RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'float_result_wrapper';
COMMENT ON FUNCTION freshet.float_result IS 'Internal: an aggregate of floats, from their totals.';

CREATE FUNCTION freshet.bit_result(totals bytea, aggregate text)
RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'bit_result_wrapper';
COMMENT ON FUNCTION freshet.bit_result IS 'Internal: bit_and, bit_or or bit_xor, from bit_totals.';

CREATE FUNCTION freshet.largest_scale(totals bytea)
RETURNS integer IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'largest_scale_wrapper';
COMMENT ON FUNCTION freshet.largest_scale IS 'Internal: the scale of a sum, from scale_totals.';

CREATE FUNCTION freshet.numeric_variance(n numeric, total numeric, squares numeric, divisor numeric)
RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN divisor < 1 THEN NULL
            WHEN scale(total) IS NULL THEN 'NaN'
            WHEN n * squares = total * total THEN 0
            ELSE round(n * squares - total * total, 2 * scale(total)) / (n * divisor) END;
COMMENT ON FUNCTION freshet.numeric_variance IS 'Internal: a variance from running sums, with the scale of var_pop.';

-- The root first gets so many digits that rounding it a second time cannot change the last one.
CREATE FUNCTION freshet.numeric_deviation(variance numeric)
RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN scale(variance) IS NULL THEN variance
            ELSE round(sqrt(round(variance, scale(variance) + length(variance::text) + 2)), scale(variance)) END;
COMMENT ON FUNCTION freshet.numeric_deviation IS 'Internal: the root of a variance, with the scale of stddev_pop.';

GRANT EXECUTE ON FUNCTION
    freshet.add_bits, freshet.add_float, freshet.add_pair, freshet.add_scale, freshet.add_square, freshet.add_totals,
    freshet.bit_result, freshet.bit_totals, freshet.float_result, freshet.float_totals, freshet.largest_scale,
    freshet.numeric_deviation, freshet.numeric_variance, freshet.pair_totals, freshet.scale_totals,
    freshet.square_totals, freshet.subtract_totals, freshet.sum_totals
TO PUBLIC;

-- Views ---------------------------------------------------------------------------------------------------------------

-- Users' own views may depend on the public ones, so those are replaced and never dropped.
ALTER VIEW freshet.task_states RENAME TO former_task_states;

CREATE VIEW freshet.unvouched AS
SELECT c.oid::regclass AS object,
       format('ALTER %s %I.%I OWNER TO ...', CASE c.relkind WHEN 'v' THEN 'VIEW' WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END,
              n.nspname, c.relname) COLLATE "default" AS remedy
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_roles r ON r.oid = c.relowner
WHERE r.rolsuper
  AND (SELECT bool_and(a.is_superuser OR a.author = r.rolname) FROM freshet.authors a WHERE a.object = c.oid) IS NOT TRUE;

CREATE VIEW freshet.wakers AS
SELECT stxrelid::regclass AS relation, stxname::text AS name
FROM pg_statistic_ext WHERE stxnamespace = 'freshet'::regnamespace AND starts_with(stxname, 'wake_');

CREATE VIEW freshet.task_states AS
SELECT d.*, n.nspname::text AS schema, c.relowner::regrole AS owner, p.run, p.attempt, p.ended_at, p.error, f.failures,
       CASE WHEN f.failures < d.suspend_after_failures OR d.suspend_after_failures = 0 THEN d.resumed_at END AS active_since,
       NOT EXISTS (SELECT FROM freshet.unvouched WHERE object = d.anchor) AS may_run,
       d.had_failed OR d.suspend_after_failures BETWEEN 1 AND f.failures AS is_suspended_by_failures,
       p.failures AS last_failures, skip.skipped_at,
       begun.run AS begun_run, begun.attempt AS begun_attempt, begun.started_at AS begun_at,
       pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') AS is_visible,
       -- Like a regclass, it shows its schema only if the search path would not find it.
       CASE WHEN c.relnamespace = (
                SELECT o.relnamespace
                FROM freshet.task_definitions namesake JOIN pg_class o ON o.oid = namesake.anchor
                JOIN pg_namespace s ON s.oid = o.relnamespace
                WHERE namesake.name = d.name AND s.nspname = ANY (current_schemas(false))
                ORDER BY array_position(current_schemas(false), s.nspname) LIMIT 1)
            THEN '' ELSE quote_ident(n.nspname) || '.' END
       || CASE WHEN d.name ~ '^[a-z_][a-z0-9_]*$' THEN d.name ELSE quote_ident(d.name) END AS shown_name
FROM freshet.task_definitions d JOIN pg_class c ON c.oid = d.anchor JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN freshet.task_progress p USING (anchor) LEFT JOIN freshet.task_skips skip USING (anchor)
LEFT JOIN freshet.task_starts begun USING (anchor),
LATERAL (SELECT CASE WHEN p.resumed_at = d.resumed_at THEN p.failures ELSE 0 END) f (failures);

CREATE OR REPLACE VIEW freshet.tasks WITH (security_barrier) AS
SELECT shown_name AS name, owner, sql, schedule, condition,
       (SELECT array_agg(parent.shown_name ORDER BY array_position(t.after, parent.anchor))
        FROM freshet.task_states parent WHERE parent.anchor = ANY (t.after)) AS after,
       CASE WHEN active_since IS NULL OR NOT may_run THEN 'suspended' ELSE 'active' END AS state,
       CASE WHEN may_run THEN freshet.next_run_at(schedule, active_since) END AS next_run_at,
       freshet.shown_error(error, owner) AS last_error,
       timeout, retries, suspend_after_failures,
       (SELECT root.shown_name FROM freshet.task_states root WHERE root.anchor = t.finalize) AS finalize, atomic
FROM freshet.task_states t
-- A task that shows as active must run, so a look here brings the scheduler back after a restart.
WHERE is_visible AND (SELECT freshet.scheduler_status()) IS NOT NULL;

CREATE OR REPLACE VIEW freshet.task_history WITH (security_barrier) AS
WITH visible AS MATERIALIZED (SELECT anchor, shown_name, owner FROM freshet.task_states WHERE is_visible)
SELECT shown_name AS name, started_at, duration, attempt,
       CASE WHEN error IS NULL THEN 'succeeded' ELSE 'failed' END AS state, freshet.shown_error(error, owner) AS error
FROM freshet.task_attempts JOIN visible USING (anchor);

CREATE OR REPLACE VIEW freshet.refresh_history WITH (security_barrier) AS
SELECT r.name, r.started_at, r.duration, r.started_by, r.state, r.action,
       -- What follows the colon in a reason is an error's message.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN r.reason ELSE split_part(r.reason, ': ', 1) END AS reason,
       r.rows_inserted, r.rows_deleted, r.data_timestamp,
       CASE WHEN r.state <> 'upstream_failed' THEN freshet.shown_error(r.error, c.relowner)
            WHEN culprit.oid IS NULL THEN 'a table upstream failed'
            -- The view lineage names the table's own sources anyway.
            WHEN NOT freshet.is_visible(culprit.oid)
                 AND (r.name, failed.name) NOT IN (SELECT reader, source FROM freshet.dependencies) THEN 'a table upstream failed'
            ELSE left(r.error, -length(failed.error)) || freshet.shown_error(failed.error, culprit.relowner) END AS error,
       r.id,
       -- A role that may only read the table must not learn how many rows its sources have.
       CASE WHEN pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') THEN r.rows_read END AS rows_read,
       r.lag
FROM freshet.refreshes r JOIN pg_class c ON c.oid = r.name
-- The message of a failure upstream belongs to the table that failed, which has a record of the same time.
LEFT JOIN (freshet.refreshes failed JOIN pg_class culprit ON culprit.oid = failed.name)
    ON r.state = 'upstream_failed' AND failed.state = 'failed' AND failed.started_at = r.started_at
       AND right(r.error, length(failed.error)) = failed.error
WHERE freshet.is_visible(r.name);

-- Pipes ---------------------------------------------------------------------------------------------------------------

CREATE TABLE freshet.pipe_definitions (
    anchor regclass UNIQUE,
    name text NOT NULL,
    target regclass,
    directory text NOT NULL,
    pattern text NOT NULL,
    schedule text,
    on_error text NOT NULL,
    settings text[] NOT NULL,
    is_suspended boolean NOT NULL,
    started_at timestamptz NOT NULL);
COMMENT ON TABLE freshet.pipe_definitions IS 'Internal: the rows behind freshet.pipes.';
CREATE INDEX ON freshet.pipe_definitions (name);

CREATE TABLE freshet.pipe_errors (
    anchor regclass UNIQUE,
    error text NOT NULL,
    since timestamptz NOT NULL);
COMMENT ON TABLE freshet.pipe_errors IS 'Internal: what keeps a pipe from loading any file.';

CREATE TABLE freshet.pipe_files (
    anchor regclass NOT NULL,
    directory text NOT NULL,
    file bytea NOT NULL,
    shown_file text NOT NULL,
    is_latest boolean NOT NULL,
    state text NOT NULL,
    started_at timestamptz NOT NULL,
    duration interval NOT NULL,
    rows_loaded bigint NOT NULL,
    rows_rejected bigint NOT NULL,
    error text,
    stamp bigint,
    origin text,
    bytes bigint,
    digest bytea,
    troubled_since timestamptz);
COMMENT ON TABLE freshet.pipe_files IS 'Internal: the record of each file that a pipe has loaded, or has tried to.';
CREATE UNIQUE INDEX ON freshet.pipe_files (file, directory, anchor) WHERE is_latest;
CREATE INDEX ON freshet.pipe_files (origin, anchor);
CREATE INDEX ON freshet.pipe_files (troubled_since, anchor) WHERE troubled_since IS NOT NULL;

CREATE TABLE freshet.pipe_rejects (
    anchor regclass NOT NULL,
    file text NOT NULL,
    line bigint NOT NULL,
    text text NOT NULL,
    error text NOT NULL,
    rejected_at timestamptz NOT NULL);
COMMENT ON TABLE freshet.pipe_rejects IS 'Internal: the rows behind freshet.rejected_rows.';
CREATE INDEX ON freshet.pipe_rejects (anchor, rejected_at);

SELECT pg_extension_config_dump('freshet.pipe_definitions', '');
SELECT pg_extension_config_dump('freshet.pipe_errors', '');
SELECT pg_extension_config_dump('freshet.pipe_files', '');
SELECT pg_extension_config_dump('freshet.pipe_rejects', '');

CREATE FUNCTION freshet.create_pipe(
    name text, target regclass, directory text, pattern text DEFAULT '*', schedule text DEFAULT '5 seconds',
    on_error text DEFAULT 'skip_file', or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'create_pipe_wrapper';
COMMENT ON FUNCTION freshet.create_pipe IS
    'Creates a pipe, which loads each CSV, TSV or JSON lines file of a folder on the server into a table, once. '
    'schedule: as for a task, or NULL to load only on a call. on_error: skip_file or skip_row.';

CREATE FUNCTION freshet.refresh_pipe(name text)
RETURNS TABLE (file text, state text, rows_loaded bigint, rows_rejected bigint, error text)
LANGUAGE c AS 'MODULE_PATHNAME', 'refresh_pipe_wrapper';
COMMENT ON FUNCTION freshet.refresh_pipe IS
    'Loads the new files of a pipe now, in this transaction. Returns a row for each file that it loaded or that failed.';

CREATE FUNCTION freshet.suspend_pipe(name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'suspend_pipe_wrapper';
COMMENT ON FUNCTION freshet.suspend_pipe IS 'Stops the scheduled loads of a pipe. A file that has begun to load goes on.';

CREATE FUNCTION freshet.resume_pipe(name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'resume_pipe_wrapper';
COMMENT ON FUNCTION freshet.resume_pipe IS 'Lets the scheduler load a pipe''s files, and gives those that failed another try.';

CREATE FUNCTION freshet.drop_pipe(name text, if_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'drop_pipe_wrapper';
COMMENT ON FUNCTION freshet.drop_pipe IS 'Removes a pipe and its record of files, once no file is loading. The rows stay.';

CREATE VIEW freshet.pipe_states AS
SELECT d.*, n.nspname::text AS schema, c.relowner::regrole AS owner, e.error, e.since AS failing_since,
       NOT EXISTS (SELECT FROM freshet.unvouched WHERE object = d.anchor) AS may_run,
       pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') AS is_visible,
       short_name, quote_ident(n.nspname) || '.' || short_name AS qualified_name,

       CASE WHEN c.relnamespace = (
                SELECT o.relnamespace
                FROM freshet.pipe_definitions namesake JOIN pg_class o ON o.oid = namesake.anchor
                JOIN pg_namespace s ON s.oid = o.relnamespace
                WHERE namesake.name = d.name AND s.nspname = ANY (current_schemas(false))
                ORDER BY array_position(current_schemas(false), s.nspname) LIMIT 1)
            THEN '' ELSE quote_ident(n.nspname) || '.' END || short_name AS shown_name
FROM freshet.pipe_definitions d JOIN pg_class c ON c.oid = d.anchor JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN freshet.pipe_errors e USING (anchor),
LATERAL (SELECT CASE WHEN d.name ~ '^[a-z_][a-z0-9_]*$' THEN d.name ELSE quote_ident(d.name) END) s (short_name);
COMMENT ON VIEW freshet.pipe_states IS 'Internal: each pipe, with what follows from its anchor.';

CREATE VIEW freshet.pipes WITH (security_barrier) AS
SELECT shown_name AS name, owner, target, directory, pattern, schedule, on_error,
       CASE WHEN target IS NULL THEN 'broken' WHEN is_suspended OR NOT may_run THEN 'suspended' ELSE 'active' END AS state,
       coalesce(f.files_loaded, 0) AS files_loaded,
       (SELECT count(*) FROM freshet.pipe_files
        WHERE anchor = p.anchor AND directory = p.directory AND state = 'failed' AND troubled_since IS NOT NULL) AS files_failed,
       coalesce(f.rows_loaded, 0) AS rows_loaded, coalesce(f.rows_rejected, 0) AS rows_rejected, f.last_loaded_at,
       freshet.shown_error(error, owner) AS last_error
FROM freshet.pipe_states p LEFT JOIN (
    SELECT anchor, count(*) FILTER (WHERE state = 'loaded') AS files_loaded,
           sum(rows_loaded)::bigint AS rows_loaded, sum(rows_rejected)::bigint AS rows_rejected,
           max(started_at) FILTER (WHERE state = 'loaded') AS last_loaded_at
    FROM freshet.pipe_files GROUP BY anchor) f USING (anchor)
WHERE is_visible AND (SELECT freshet.scheduler_status()) IS NOT NULL;
COMMENT ON VIEW freshet.pipes IS 'Each pipe, with its options, its state and how much it has loaded.';

CREATE VIEW freshet.load_history WITH (security_barrier) AS
WITH visible AS MATERIALIZED (SELECT anchor, shown_name, owner FROM freshet.pipe_states WHERE is_visible)
SELECT shown_name AS name, shown_file AS file, state, rows_loaded, rows_rejected,
       freshet.shown_error(error, owner) AS error, started_at, duration, bytes
FROM freshet.pipe_files JOIN visible USING (anchor)
WHERE state <> 'renamed';
COMMENT ON VIEW freshet.load_history IS 'Each file that a pipe has loaded, and each attempt that failed.';

CREATE VIEW freshet.rejected_rows WITH (security_barrier) AS
WITH owned AS MATERIALIZED (SELECT anchor, shown_name FROM freshet.pipe_states WHERE pg_has_role(owner, 'USAGE'))
SELECT shown_name AS name, file, line, text, error, rejected_at FROM freshet.pipe_rejects JOIN owned USING (anchor);
COMMENT ON VIEW freshet.rejected_rows IS 'The rows that your pipes have skipped, as their files have them.';

CREATE VIEW freshet.pipe_problems AS
SELECT p.shown_name AS object, problem, cause, since, hint
FROM freshet.pipe_states p, LATERAL (
    SELECT 'broken: its table was dropped', 'pipe_failed', NULL::timestamptz, 'Give it a table with or_replace => true.'
    WHERE p.target IS NULL
    UNION ALL
    SELECT 'the pipe cannot load: ' || freshet.shown_error(p.error, p.owner), 'pipe_failed', p.failing_since, NULL
    WHERE p.target IS NOT NULL AND p.error IS NOT NULL
    UNION ALL
    (SELECT CASE state WHEN 'failed' THEN 'a file failed: ' || freshet.shown_error(error, p.owner)
                       ELSE format('the file %s has changed since it was loaded', shown_file) END,
            CASE state WHEN 'failed' THEN 'file_failed' ELSE 'file_changed' END, troubled_since, NULL
     FROM freshet.pipe_files f
     WHERE f.anchor = p.anchor AND f.directory = p.directory AND troubled_since IS NOT NULL
     ORDER BY troubled_since DESC LIMIT 100)) found (problem, cause, since, hint)
WHERE p.is_visible;
COMMENT ON VIEW freshet.pipe_problems IS 'Internal: the part of freshet.health about pipes.';

CREATE OR REPLACE VIEW freshet.known_relations AS
SELECT source AS relation FROM freshet.logs
UNION ALL SELECT source FROM freshet.dependencies
UNION ALL SELECT name FROM freshet.definitions
UNION ALL SELECT name FROM freshet.stream_definitions
UNION ALL SELECT anchor FROM freshet.task_definitions
UNION ALL SELECT anchor FROM freshet.pipe_definitions;

GRANT EXECUTE ON FUNCTION
    freshet.create_pipe, freshet.refresh_pipe, freshet.suspend_pipe, freshet.resume_pipe, freshet.drop_pipe
TO PUBLIC;

-- Monitoring ----------------------------------------------------------------------------------------------------------

-- These functions get other results. Until the views are replaced, they need the former ones.
ALTER FUNCTION freshet.log_status RENAME TO former_log_status;
ALTER FUNCTION freshet.stream_status RENAME TO former_stream_status;

CREATE TABLE freshet.tallies (
    name regclass UNIQUE,
    refreshes bigint NOT NULL,
    full_refreshes bigint NOT NULL,
    failures bigint NOT NULL,
    duration interval NOT NULL,
    failing_since timestamptz,
    -- The lag over the last day, once a refresh has succeeded. See src/timing/lag_record.rs.
    lags_since timestamptz,
    lags_until timestamptz,
    hours bigint[]);                         -- for each hour: its number, its highest lag, when that was, and the time late
COMMENT ON TABLE freshet.tallies IS 'Internal: running totals of each table''s refreshes.';

CREATE TYPE freshet.lag_summary AS (data_timestamp timestamptz, time_within_lag float8, max_lag interval);

CREATE FUNCTION freshet.summarize_lag(name regclass)
RETURNS freshet.lag_summary STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'summarize_lag_wrapper';
COMMENT ON FUNCTION freshet.summarize_lag IS 'Internal: a table''s lag, now and over the last day.';

CREATE OR REPLACE VIEW freshet.dynamic_tables WITH (security_barrier) AS
SELECT d.name, d.kind, c.relowner::regrole AS owner, d.query, d.target_lag,
       CASE WHEN d.full_reason IS NULL THEN 'incremental' ELSE 'full' END AS refresh_mode,
       d.full_reason AS refresh_mode_reason,
       CASE WHEN d.broken THEN 'broken' WHEN d.suspended THEN 'suspended'
            WHEN d.data_timestamp IS NULL THEN 'uninitialized' ELSE 'active' END AS state,
       (summary).data_timestamp, statement_timestamp() - (summary).data_timestamp AS lag,
       -- Why a table is broken is told in names alone.
       CASE WHEN d.broken THEN d.last_error ELSE freshet.shown_error(d.last_error, c.relowner) END AS last_error,
       d.requested_mode AS configured_refresh_mode, d.immutable_where,
       -- A custom setting, whose name has a dot, may hold a secret.
       ARRAY(SELECT s FROM unnest(d.settings) s WHERE s !~ '^[^=]*[.]' OR pg_has_role(c.relowner, 'USAGE')) AS settings,
       (summary).time_within_lag, (summary).max_lag, d.lag AS target_interval
FROM freshet.definitions d JOIN pg_class c ON c.oid = d.name,
     -- With OFFSET 0, the function is called once for all the columns, and not at all if a query reads none of them.
     LATERAL (SELECT freshet.summarize_lag(d.name) AS summary OFFSET 0) once
WHERE freshet.is_visible(d.name);
COMMENT ON VIEW freshet.dynamic_tables IS 'Each dynamic table, with its options, state and lag.';

CREATE VIEW freshet.refresh_totals WITH (security_barrier) AS
SELECT name, coalesce(t.refreshes, 0) AS refreshes, coalesce(t.full_refreshes, 0) AS full_refreshes,
       coalesce(t.failures, 0) AS failures, coalesce(t.duration, '0') AS duration
FROM freshet.definitions LEFT JOIN freshet.tallies t USING (name)
WHERE freshet.is_visible(name);
COMMENT ON VIEW freshet.refresh_totals IS 'How many refreshes each table has had, and how long they took together.';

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

CREATE OR REPLACE VIEW freshet.lineage WITH (security_barrier) AS
SELECT name, source, NULL::text AS pipe FROM freshet.reads JOIN pg_class c ON c.oid = source
WHERE c.relkind <> 'v' AND freshet.is_visible(name)
UNION ALL
SELECT target, anchor, shown_name FROM freshet.pipe_states WHERE is_visible AND target IS NOT NULL;
COMMENT ON VIEW freshet.lineage IS 'The tables that each dynamic table and stream reads, through views too, and the pipes that load each table.';

CREATE FUNCTION freshet.followers(source regclass)
RETURNS TABLE (name regclass, is_direct boolean) STABLE STRICT ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'followers_wrapper';
COMMENT ON FUNCTION freshet.followers IS 'Internal: the tables and streams downstream of a relation of the caller''s.';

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

CREATE VIEW freshet.dependents WITH (security_barrier) AS
SELECT s.source, f.name, r.kind, f.is_direct, r.has_immutable_rows,
       (SELECT reader FROM freshet.fragments WHERE name = f.name) AS hub_table
FROM (SELECT DISTINCT source FROM freshet.reads) s CROSS JOIN freshet.followers(s.source) f
JOIN (SELECT name, kind, immutable_where IS NOT NULL AND coalesce(data_timestamp, clock) IS NOT NULL FROM freshet.definitions
      UNION ALL
      SELECT name, 'stream', false FROM freshet.stream_definitions) r (name, kind, has_immutable_rows) ON r.name = f.name;
COMMENT ON VIEW freshet.dependents IS 'The freshet tables and streams that follow each of your tables and views.';

CREATE FUNCTION freshet.bytes_on_disk(regclass)
RETURNS bigint STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'bytes_on_disk_wrapper';
COMMENT ON FUNCTION freshet.bytes_on_disk IS 'Internal: pg_total_relation_size with partitions, and without a lock.';

CREATE VIEW freshet.storage WITH (security_barrier) AS
SELECT name, freshet.bytes_on_disk(name) AS table_bytes,
       (SELECT coalesce(sum(freshet.bytes_on_disk(store)), 0)::bigint FROM unnest(stores) store) AS state_bytes
-- A hidden table and its stores count as stores of its holder.
FROM (SELECT coalesce(h.holder, d.name) AS name, array_remove(array_agg(s.oid), NULL) AS stores
      FROM freshet.definitions d LEFT JOIN freshet.holders h ON h.hidden = d.name
      LEFT JOIN pg_class s ON s.relnamespace = 'freshet'::regnamespace AND s.relkind = 'r'
          AND s.relname ~ '^(store|hidden)_' AND split_part(s.relname, '_', 2) COLLATE "default" = d.id::text
      GROUP BY 1) kept
WHERE freshet.is_visible(name);
COMMENT ON VIEW freshet.storage IS 'The size of each table with its indexes, and of the stores that freshet keeps for it.';

CREATE FUNCTION freshet.stream_status(
    stream regclass, OUT stale_because text, OUT pending_since timestamptz, OUT pending_rows bigint, OUT has_data boolean)
STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'stream_status_wrapper';
COMMENT ON FUNCTION freshet.stream_status IS 'Internal: why a stream is stale, and what it has yet to deliver.';

CREATE FUNCTION freshet.wait_for_data(stream regclass, timeout interval)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'wait_for_data_wrapper';
COMMENT ON FUNCTION freshet.wait_for_data IS
    'Sleeps until stream_has_data is true, or until the timeout, and tells whether it is. It holds back no vacuum.';

CREATE FUNCTION freshet.followed_view(stream regclass)
RETURNS regclass STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'followed_view_wrapper';
COMMENT ON FUNCTION freshet.followed_view IS 'Internal: the view that a stream follows.';
GRANT EXECUTE ON FUNCTION freshet.wait_for_data, freshet.followed_view TO PUBLIC;

CREATE OR REPLACE VIEW freshet.streams WITH (security_barrier) AS
SELECT d.name, CASE WHEN d.name IN (SELECT holder FROM freshet.holders) THEN freshet.followed_view(d.name) ELSE l.source END AS source,
       d.mode, c.relowner::regrole AS owner, status.has_data,
       status.stale_because IS NOT NULL AS stale, d.last_consumed_at, d.key, d.consumer, d.consumer_kind,
       status.pending_rows, status.pending_since
FROM freshet.stream_definitions d JOIN pg_class c ON c.oid = d.name CROSS JOIN freshet.stream_status(d.name) status
LEFT JOIN freshet.subscriptions s ON s.reader = d.name LEFT JOIN freshet.logs l ON l.id = s.log
WHERE freshet.is_visible(d.name);
COMMENT ON VIEW freshet.streams IS 'Each stream, with its source and what it has to consume.';

CREATE TYPE freshet.log_backlog AS (rows bigint, slowest_reader regclass);

CREATE FUNCTION freshet.log_status(source regclass)
RETURNS freshet.log_backlog STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'log_status_wrapper';
COMMENT ON FUNCTION freshet.log_status IS 'Internal: how many changes a source''s log holds, and for whom.';

CREATE OR REPLACE VIEW freshet.change_logs WITH (security_barrier) AS
SELECT l.source, (backlog).rows, freshet.bytes_on_disk(to_regclass('freshet.log_' || l.id)) AS bytes, (backlog).slowest_reader
FROM freshet.logs l, LATERAL (SELECT freshet.log_status(l.source) AS backlog OFFSET 0) once
WHERE freshet.is_visible(l.source) AND l.id IN (SELECT log FROM freshet.subscriptions);
COMMENT ON VIEW freshet.change_logs IS 'The size of each change log, and the reader that holds it back.';

CREATE OR REPLACE VIEW freshet.locks AS
SELECT kind, CASE WHEN has_object THEN objid::regclass END AS object, mode, granted, pid
FROM pg_locks JOIN (VALUES
    (1, 'refresh', true), (2, 'log', true), (3, 'scheduler', false), (4, 'announcement', false), (5, 'no slot', false),
    (6, 'activity', true), (7, 'numbering', false), (8, 'disabled', false), (9, 'workers busy', false), (20, 'task', true), (21, 'task name', false),
    (22, 'task waits', true), (23, 'restore', false), (26, 'pipe', true), (27, 'pipe name', false), (30, 'cleaner', false),
    (40, 'awaited shard', false), (41, 'claim', false), (42, 'releaser', false), (43, 'fragments', false)
    ) k (number, kind, has_object) ON classid = number::oid
WHERE locktype = 'advisory' AND objsubid = x'4652'::integer
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
COMMENT ON VIEW freshet.locks IS 'freshet''s own locks in this database, which pg_locks shows as advisory ones.';

CREATE FUNCTION freshet.activity_status(
    object regclass, pid integer,
    OUT name text, OUT stage text, OUT rows_written bigint, OUT rows_to_write bigint, OUT started_at timestamptz)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'activity_status_wrapper';
COMMENT ON FUNCTION freshet.activity_status IS 'Internal: a row of the view activity.';

CREATE VIEW freshet.activity WITH (security_barrier) AS
SELECT coalesce(t.shown_name, p.shown_name, c.oid::regclass::text, s.name) AS name,
       CASE WHEN t.anchor IS NOT NULL THEN 'task' WHEN p.anchor IS NOT NULL THEN 'load' ELSE 'refresh' END AS kind,
       CASE WHEN t.anchor IS NULL THEN coalesce(s.stage, 'preparing') ELSE 'running' END AS stage,
       l.pid, s.started_at, pg_blocking_pids(l.pid) AS blocked_by, s.rows_written, s.rows_to_write
FROM (SELECT object, pid FROM freshet.locks WHERE kind = 'activity') l
CROSS JOIN freshet.activity_status(l.object, l.pid) s
LEFT JOIN pg_class c ON c.oid = l.object LEFT JOIN freshet.task_states t ON t.anchor = l.object
LEFT JOIN freshet.pipe_states p ON p.anchor = l.object
WHERE s.started_at IS NOT NULL;
COMMENT ON VIEW freshet.activity IS 'Each refresh, load and task that is running, with its stage and progress.';

CREATE VIEW freshet.present_stalls AS
WITH workers AS (
    SELECT s.oid AS id, s.subname::text COLLATE "default" AS subscription, s.subenabled AS is_enabled,
           w.received_lsn IS NOT NULL AS is_connected, w.last_msg_send_time AS sent_at,
           CASE WHEN w.latest_end_time > a.backend_start + interval '1 second' THEN w.latest_end_time END AS caught_up_at,
           -- A worker that fails is started again every few seconds, and then looks well for a moment.
           a.backend_start < clock_timestamp() - interval '1 second'
               AND a.state IN ('idle', 'disabled') AND a.wait_event_type IS DISTINCT FROM 'Lock'
               AND (w.latest_end_time >= w.last_msg_send_time
                    OR w.last_msg_receipt_time < clock_timestamp() - interval '1 second') AS is_idle
    FROM pg_subscription s
    LEFT JOIN pg_stat_subscription w ON w.subid = s.oid AND w.relid IS NULL AND w.received_lsn IS NOT NULL
    LEFT JOIN pg_stat_activity a ON a.pid = w.pid
    WHERE s.subdbid = (SELECT oid FROM pg_database WHERE datname = current_database()))
SELECT subscription, NULL::regclass AS copied,
       CASE WHEN NOT is_enabled THEN 'subscription_disabled' WHEN NOT is_connected THEN 'subscription_failed'
            ELSE 'subscription_behind' END AS cause,
       sent_at, caught_up_at
FROM workers WHERE (is_enabled AND is_idle) IS NOT TRUE
UNION ALL
SELECT subscription, srrelid, 'subscription_copying', NULL, NULL
FROM workers JOIN pg_subscription_rel ON srsubid = id WHERE srsubstate NOT IN ('s', 'r') AND is_enabled AND is_connected;
COMMENT ON VIEW freshet.present_stalls IS 'Internal: each subscription that is behind, and each table that one is copying.';

CREATE TABLE freshet.noted_stalls (
    subscription text NOT NULL,
    copied regclass,
    since timestamptz NOT NULL);
COMMENT ON TABLE freshet.noted_stalls IS 'Internal: since when each subscription has been behind.';

CREATE TYPE freshet.lateness AS (
    name regclass, data_timestamp timestamptz, root_cause text, relation regclass, pid integer, subscription text);

CREATE FUNCTION freshet.find_late_tables()
RETURNS SETOF freshet.lateness STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'find_late_tables_wrapper';
COMMENT ON FUNCTION freshet.find_late_tables IS 'Internal: each table that misses its lag, and why.';

CREATE FUNCTION freshet.late_tables()
RETURNS SETOF freshet.lateness STABLE STRICT ROWS 100 LANGUAGE sql AS 'SELECT * FROM freshet.find_late_tables()';
COMMENT ON FUNCTION freshet.late_tables IS 'Internal: calls find_late_tables.';

CREATE VIEW freshet.lag_problems AS
WITH wordings (root_cause, cause, root_is, explanation) AS (VALUES
    -- In an explanation, %1$s is the table, %2$s the process and %3$s the subscription.
    ('failed',                'upstream_failed',    'table',        '%1$s has failed'),
    ('manual',                'upstream_manual',    'table',        '%1$s is manual, and has changes pending'),
    ('suspended',             'upstream_suspended', 'table',        '%1$s is suspended, and has changes pending'),
    ('running',               'running',            'table',        '%2$s is refreshing %1$s'),
    ('slow',                  'slow',               'table',        'the refreshes of %1$s do not keep up'),
    ('lock_held',             'blocked',            'process',      '%2$s has locked %1$s'),
    ('gave_way',              'blocked',            'process',      '%2$s has a lock that the refresh of %1$s needs'),
    ('restoring',             'blocked',            'process',      '%2$s is restoring a dump'),
    ('no_scheduler',          'no_worker',          'scheduler',    'the scheduler is off, or has no worker'),
    ('workers_busy',          'no_worker',          'scheduler',    'the scheduler''s workers are all busy'),
    ('subscription_disabled', 'upstream_suspended', 'subscription', '%3$s is disabled'),
    ('subscription_failed',   'upstream_failed',    'subscription', '%3$s is not connected to its publisher'),
    ('subscription_behind',   'slow',               'subscription', '%3$s is behind its publisher'),
    ('subscription_copying',  'slow',               'subscription', '%3$s has not finished its first copy')),
late AS MATERIALIZED (
    SELECT l.name::text AS object, statement_timestamp() - l.data_timestamp AS lag, d.target_lag,
           l.data_timestamp + d.lag AS since, w.cause, root_cause,
           CASE w.root_is WHEN 'table' THEN l.relation::text WHEN 'process' THEN named.process
                WHEN 'subscription' THEN named.subscription ELSE 'scheduler' END AS root,
           format(w.explanation, coalesce(l.relation::text, 'a table upstream'), named.process, named.subscription) AS explanation,
           l.relation IS NULL OR freshet.is_visible(l.relation) OR w.root_is <> 'table' AS is_root_visible
    FROM freshet.late_tables() l JOIN freshet.definitions d USING (name) JOIN wordings w USING (root_cause),
    LATERAL (SELECT CASE l.pid WHEN 0 THEN 'a prepared transaction' ELSE 'process ' || l.pid END,
                    'subscription ' || quote_ident(l.subscription)) named (process, subscription))
SELECT object, format('the lag of %s misses the target of %s: %s', lag, target_lag, explanation) AS problem,
       cause, since, root
FROM late
UNION ALL
SELECT root, min(explanation), min(CASE root_cause WHEN 'gave_way' THEN 'lock_held' ELSE root_cause END), min(since), root
FROM late WHERE root IS NOT NULL AND is_root_visible
GROUP BY root
HAVING NOT bool_or(object = root OR root_cause IN ('failed', 'restoring', 'no_scheduler'));
COMMENT ON VIEW freshet.lag_problems IS 'Internal: the part of freshet.health about missed lags.';

CREATE VIEW freshet.table_problems AS
SELECT d.name::text AS object, p.problem, p.cause, p.since, p.hint
FROM freshet.definitions d JOIN pg_class c ON c.oid = d.name LEFT JOIN freshet.tallies t USING (name), LATERAL (VALUES
    -- DDL can break a table without a refresh that fails.
    (d.broken, 'broken: ' || regexp_replace(d.last_error, '^dynamic table .*? is broken: ', ''),
     'broken', CASE WHEN t.failing_since > d.data_timestamp THEN t.failing_since END, NULL),
    (NOT d.broken, 'the last refresh failed: ' || freshet.shown_error(d.last_error, c.relowner),
     'failed', t.failing_since,
     CASE WHEN d.suspended THEN 'Mend the cause, then call freshet.resume().'
          WHEN d.target_lag = 'manual' THEN 'Mend the cause, then call freshet.refresh().' END)
    ) p (applies, problem, cause, since, hint)
WHERE d.last_error IS NOT NULL AND p.applies AND freshet.is_visible(d.name);
COMMENT ON VIEW freshet.table_problems IS 'Internal: the part of freshet.health about tables that fail.';

CREATE VIEW freshet.backlog_problems AS
SELECT d.name::text AS object, p.problem, p.cause, p.since, p.hint
FROM freshet.stream_definitions d, freshet.stream_status(d.name) s, LATERAL (VALUES
    (s.stale_because IS NOT NULL, 'stale: ' || s.stale_because, 'stale', NULL::timestamptz,
     CASE WHEN d.blocked IS NOT NULL
     THEN 'Drop the views that use the column. If it is still stale then, create it again with or_replace => true.'
     WHEN EXISTS (SELECT FROM freshet.holders h WHERE h.holder = d.name)
     THEN 'Undo that, and it carries on without a loss. Or create it again with or_replace => true, which starts it anew.'
     END),
    (s.stale_because IS NULL AND s.pending_since < statement_timestamp() - interval '7 days',
     format('its changes since %s have not been consumed', date_trunc('second', s.pending_since)),
     'unconsumed', s.pending_since, NULL)
    ) p (applies, problem, cause, since, hint)
WHERE p.applies
UNION ALL
SELECT l.source::text,
       format('its change log has grown to %s rows, and its slowest reader is %s', s.rows,
              coalesce((SELECT format('%s, a fragment of the table %s on a hub', name, reader)
                        FROM freshet.fragments WHERE name = s.slowest_reader),
                       s.slowest_reader::text, 'one that you may not see')),
       'large_log', NULL, NULL
FROM freshet.logs l JOIN pg_class c ON c.oid = l.source, freshet.log_status(l.source) s
WHERE s.rows > greatest(100000, least(c.reltuples, 10000000));
COMMENT ON VIEW freshet.backlog_problems IS 'Internal: the part of freshet.health about streams and change logs.';

CREATE VIEW freshet.task_problems AS
SELECT t.shown_name AS object, p.problem, p.cause, p.since, NULL::text AS hint
FROM freshet.task_states t, LATERAL (VALUES
    (t.is_suspended_by_failures,
     format('task suspended after %s failures: %s', t.last_failures, freshet.shown_error(t.error, t.owner)),
     'task_suspended', t.ended_at),
    (t.active_since IS NOT NULL AND t.failures > 0, 'the task''s last run failed: ' || freshet.shown_error(t.error, t.owner),
     'task_failed', t.ended_at),
    (t.active_since IS NOT NULL AND t.schedule IS NOT NULL AND freshet.next_run_at(t.schedule, t.active_since) IS NULL,
     'the task has no next run: this server cannot read its schedule', 'no_next_run', NULL),
    (t.anchor IN (SELECT object FROM freshet.locks WHERE kind = 'task waits'),
     'the task is overdue: it waits for a free worker', 'task_overdue', NULL)
    ) p (applies, problem, cause, since)
WHERE t.is_visible AND p.applies;
COMMENT ON VIEW freshet.task_problems IS 'Internal: the part of freshet.health about tasks.';

CREATE VIEW freshet.orphans AS
SELECT object, 'table' AS kind
FROM (SELECT relation FROM freshet.wakers
      UNION SELECT tgrelid FROM pg_trigger WHERE tgname = 'freshet_refuse_write' AND tgparentid = 0) marked (object)
JOIN pg_class c ON c.oid = object
WHERE c.relnamespace <> 'freshet'::regnamespace AND object NOT IN (SELECT name FROM freshet.definitions)
UNION ALL
SELECT DISTINCT r.ev_class::regclass, 'stream'
FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = (r.tableoid, r.oid)
WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = to_regproc('freshet.stream_rows')
  AND r.ev_class NOT IN (SELECT name FROM freshet.stream_definitions)
UNION ALL
SELECT oid, 'pipe' FROM pg_class
WHERE relkind = 'c' AND relname ~ '^freshet_pipe_[0-9]+$' AND oid NOT IN (SELECT anchor FROM freshet.pipe_definitions)
UNION ALL
SELECT oid, 'task' FROM pg_class
WHERE relkind = 'c' AND relname ~ '^freshet_task_[0-9]+$' AND oid NOT IN (SELECT anchor FROM freshet.task_definitions);
COMMENT ON VIEW freshet.orphans IS 'Internal: what a restore has brought without its definition.';

CREATE VIEW freshet.restore_problems AS
SELECT own.name AS object, 'it is on hold: it may have passed from an ordinary role to a superuser' AS problem,
       'on_hold' AS cause, NULL::timestamptz AS since,
       format('Give it to an ordinary role, or name the superuser to confirm that you trust it: %s', u.remedy) AS hint
FROM (SELECT name, name::text FROM freshet.definitions
      UNION ALL SELECT name, name::text FROM freshet.stream_definitions
      UNION ALL SELECT anchor, shown_name FROM freshet.pipe_states
      UNION ALL SELECT anchor, shown_name FROM freshet.task_states) own (object, name)
JOIN freshet.unvouched u USING (object)
WHERE freshet.is_visible(object)
UNION ALL
SELECT object::text, format('this %s does not work: it was restored without its definition', kind), 'no_definition', NULL, NULL
FROM freshet.orphans WHERE freshet.is_visible(object)
UNION ALL
SELECT 'process ' || pid, 'it is restoring a dump, so refreshes, consumers and tasks are on hold', 'restoring',
       (SELECT backend_start FROM pg_stat_get_activity(locks.pid)), NULL
FROM freshet.locks WHERE kind = 'restore' AND granted AND mode = 'ShareLock';
COMMENT ON VIEW freshet.restore_problems IS 'Internal: the part of freshet.health about restores and owners.';

CREATE VIEW freshet.server_problems AS
SELECT object,
       format('its transaction has been open since %s, so the change logs cannot be vacuumed', date_trunc('second', since)) AS problem,
       'long_transaction' AS cause, since, hint
FROM (
    SELECT 'process ' || pid, xact_start, NULL
    FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type IN ('client backend', 'freshet task', 'freshet load')
      AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL)
    UNION ALL
    SELECT 'prepared transaction ' || gid, prepared, 'End it with COMMIT PREPARED or ROLLBACK PREPARED.'
    FROM pg_prepared_xacts WHERE database = current_database()) open (object, since, hint)
WHERE since < statement_timestamp() - interval '1 hour' AND EXISTS (SELECT FROM freshet.logs WHERE freshet.is_visible(source))
UNION ALL
SELECT 'scheduler', p.problem, p.cause, NULL, NULL
FROM freshet.scheduler_status() status JOIN (VALUES
    ('disabled', 'no scheduler is at work: freshet.enabled is off', 'scheduler_disabled'),
    ('no slot', 'no scheduler is running: no worker slot is free', 'no_slot'),
    ('starved', 'no free worker: the scheduler runs refreshes itself, and tasks wait', 'no_slot')
    ) p (status, problem, cause) USING (status)
UNION ALL
SELECT pubname::text, 'this publication of all tables carries freshet''s logs and stores too', 'publishes_all', NULL, NULL
FROM pg_publication WHERE puballtables AND EXISTS (SELECT FROM freshet.logs WHERE freshet.is_visible(source));
COMMENT ON VIEW freshet.server_problems IS 'Internal: the part of freshet.health about processes and settings.';

CREATE TABLE freshet.links (
    id integer UNIQUE,
    name regclass NOT NULL,
    engine text NOT NULL,
    server text NOT NULL,
    obstacle text,
    has_other_locale boolean NOT NULL DEFAULT false,
    has_strays boolean NOT NULL DEFAULT false,
    claim integer,
    marks text[] NOT NULL DEFAULT '{}',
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
    role text NOT NULL,
    failing_since timestamptz);
COMMENT ON TABLE freshet.claims IS 'Internal: where this database may have fragments.';

SELECT pg_extension_config_dump('freshet.links', '');
SELECT pg_extension_config_dump('freshet.claims', '');
SELECT pg_extension_config_dump('freshet.fragments', '');

CREATE FUNCTION freshet.answer_hub(request text)
RETURNS TABLE (fragment integer, weight integer, data text) LANGUAGE c AS 'MODULE_PATHNAME', 'answer_hub_wrapper';
COMMENT ON FUNCTION freshet.answer_hub IS 'Internal: refreshes a hub''s fragments, and gives their changes.';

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
SELECT name::text, format('its refresh waits for shard %s', string_agg(server, ' or shard ' ORDER BY server)),
       'shard_silent', min(data_timestamp + lag), NULL
FROM freshet.link_states
WHERE data_timestamp + greatest(lag, '1 second') < statement_timestamp() AND lag IS NOT NULL AND freshet.is_visible(name)
  AND name IN (SELECT object FROM freshet.locks JOIN pg_stat_activity USING (pid)
               WHERE kind = 'refresh' AND granted AND wait_event_type = 'Extension')
GROUP BY name HAVING NOT bool_or(is_awaited)
UNION ALL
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

-- Citus brings one value from a node for each command. So a node cuts a large answer into pages, and keeps all but the
-- first until its hub fetches them.
CREATE UNLOGGED TABLE freshet.pages (
    fragment regclass NOT NULL,
    answer text NOT NULL,                    -- a random name
    number bigint NOT NULL,
    rows text NOT NULL);
COMMENT ON TABLE freshet.pages IS 'Internal: the parts of answers that hubs of Citus have yet to fetch.';
-- pg_read_all_data must not get around the row security of a source.
ALTER TABLE freshet.pages ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION freshet.keep_page(key text, answer text, number bigint, rows text)
RETURNS boolean STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'keep_page_wrapper';
COMMENT ON FUNCTION freshet.keep_page IS 'Internal: true. Keeps a page of an answer to a hub of Citus.';

CREATE FUNCTION freshet.take_page(answer text)
RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'take_page_wrapper';
COMMENT ON FUNCTION freshet.take_page IS 'Internal: the next page of an answer to a hub of Citus, once.';

GRANT EXECUTE ON FUNCTION
    freshet.answer_hub, freshet.leave_request, freshet.take_request, freshet.guard_link, freshet.note_answer,
    freshet.retyped, freshet.is_in_hash_partition
TO PUBLIC;

CREATE VIEW freshet.causes (cause, hint) AS VALUES
    ('failed', 'Mend the cause. The scheduler retries until a refresh succeeds.'),
    ('broken', 'Restore what its query reads, or give it a new query with or_replace => true.'),
    ('upstream_failed', 'Mend what has failed upstream. This table then catches up by itself.'),
    ('upstream_manual', 'Refresh the manual table upstream, or give it a target lag.'),
    ('upstream_suspended', 'Resume what is suspended or disabled upstream.'),
    ('blocked', 'Refreshes give way to locks. Let that transaction end, or end it.'),
    ('running', 'Wait for the refresh. freshet.activity shows how far it has come.'),
    ('no_worker', 'See the row of the scheduler.'),
    ('slow', 'Look at the root. freshet.refresh_history shows how long refreshes take, and why they are full.'),
    ('manual', 'Call freshet.refresh(), or give the table a target lag.'),
    ('suspended', 'Call freshet.resume().'),
    ('lock_held', 'Let its transaction end, or end it.'),
    ('workers_busy', 'Raise freshet.max_workers, or shorten the work in freshet.activity.'),
    ('subscription_disabled', 'Enable it with ALTER SUBSCRIPTION.'),
    ('subscription_failed', 'The server''s log tells why its worker fails or cannot start.'),
    ('subscription_behind', 'Wait, or look in pg_stat_activity for what its worker waits for.'),
    ('subscription_copying', 'Wait. If the copy never ends, the server''s log tells why.'),
    ('shard_silent', 'Look at that server, and at the way to it. The table catches up once the shard answers.'),
    ('shard_failed', 'The table''s owner can read the error in freshet.shards.'),
    ('unreleased', 'freshet goes on trying. If that server is gone for good, drop its foreign server.'),
    ('abandoned', 'Drop the fragment, if its table on the hub is gone for good.'),
    ('stale', 'Create it again with or_replace => true, and with show_initial_rows => true to load its targets again.'),
    ('unconsumed', 'Consume it or drop it. Until then its source''s change log grows.'),
    ('large_log', 'Let that reader catch up, or drop it.'),
    ('task_failed', 'Mend the cause. freshet.task_history has each attempt.'),
    ('task_suspended', 'Mend the cause, then call freshet.resume_task().'),
    ('task_overdue', 'Tasks leave one of freshet.max_workers to refreshes. Raise it, or shorten the tasks that are running.'),
    ('no_next_run', 'Install the schedule''s time zone, or give the task another with or_replace => true.'),
    ('pipe_failed', 'Mend the cause. The pipe then goes on by itself.'),
    ('file_failed', 'Mend the file, or take it out of the folder. If you mend the table instead, call freshet.resume_pipe().'),
    ('file_changed', 'It is not loaded again. Put any new rows into a new file, and take this one out of the folder.'),
    ('on_hold', 'Give it to an ordinary role, or name the superuser to confirm that you trust it.'),
    ('no_definition', 'Drop it and create it again, or restore a dump of the whole database with its data.'),
    ('restoring', 'They go on when its session ends. If the restore is over, disconnect it.'),
    ('long_transaction', 'End it, or set idle_in_transaction_session_timeout.'),
    ('scheduler_disabled', 'Set freshet.enabled to on.'),
    ('no_slot', 'Raise max_worker_processes.'),
    ('publishes_all', 'Publish by table or by schema, and leave out the schema freshet.'),
    ('version_mismatch', 'Update the extension, or reconnect.');
COMMENT ON VIEW freshet.causes IS 'Internal: each cause in freshet.health, with its usual hint.';

CREATE OR REPLACE VIEW freshet.health WITH (security_barrier) AS
WITH problems (object, problem, cause, since, hint, root) AS (
    SELECT *, object FROM freshet.table_problems
    UNION ALL SELECT *, object FROM freshet.backlog_problems
    UNION ALL SELECT *, object FROM freshet.task_problems
    UNION ALL SELECT *, object FROM freshet.pipe_problems
    UNION ALL SELECT *, object FROM freshet.shard_problems
    UNION ALL SELECT *, object FROM freshet.restore_problems
    UNION ALL SELECT *, object FROM freshet.server_problems
    UNION ALL SELECT object, problem, cause, since, NULL, root FROM freshet.lag_problems),
counted AS (
    SELECT *, count(*) FILTER (WHERE object <> root) OVER (PARTITION BY root) AS held_back FROM problems)
SELECT 'freshet' AS object, problem, hint, 'version_mismatch' AS cause, NULL::timestamptz AS since, 'freshet' AS root
FROM freshet.version_mismatch() WHERE problem IS NOT NULL
UNION ALL
SELECT object,
       problem || CASE WHEN object IS DISTINCT FROM root OR held_back = 0 THEN ''
                       WHEN held_back = 1 THEN ' (holds back 1 table)'
                       ELSE format(' (holds back %s tables)', held_back) END,
       coalesce(counted.hint, causes.hint), cause, since, root
FROM counted LEFT JOIN freshet.causes USING (cause)
WHERE (SELECT problem IS NULL FROM freshet.version_mismatch());
COMMENT ON VIEW freshet.health IS 'What needs attention, why, and what to do about it. Empty when all is well.';

CREATE FUNCTION freshet.metric_label(label text, value text)
RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql
RETURN label || '="' || replace(replace(replace(coalesce(value, ''), E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') || '"';
COMMENT ON FUNCTION freshet.metric_label IS 'Internal: a label in Prometheus''s text format.';

CREATE FUNCTION freshet.metrics()
RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH metrics (metric, type, help) AS (VALUES
    ('lag_seconds', 'gauge', 'The age of a table''s data.'),
    ('target_lag_seconds', 'gauge', 'A table''s target lag, if that is an interval.'),
    ('max_lag_seconds', 'gauge', 'A table''s highest lag in the last day.'),
    ('time_within_lag_ratio', 'gauge', 'The share of the last day in which a table kept its target lag.'),
    ('table_state', 'gauge', 'Always 1, with a table''s state and refresh mode as labels.'),
    ('refreshes_total', 'counter', 'A table''s refreshes that had something to do, and succeeded.'),
    ('full_refreshes_total', 'counter', 'A table''s refreshes that recomputed it.'),
    ('refresh_failures_total', 'counter', 'A table''s scheduled refreshes that failed.'),
    ('refresh_seconds_total', 'counter', 'The time that a table''s refreshes took.'),
    ('expectation_failing_rows', 'gauge', 'The rows that violate an expectation.'),
    ('problems', 'gauge', 'The number of rows in freshet.health.'),
    ('problem', 'gauge', 'Always 1, with a row of freshet.health as labels.'),
    ('stream_pending_rows', 'gauge', 'The logged rows that a stream has not consumed.'),
    ('stream_pending_seconds', 'gauge', 'The age of the oldest change that a stream has not consumed.'),
    ('change_log_bytes', 'gauge', 'The size of a source''s change log.'),
    ('pipe_active', 'gauge', '1 if a pipe is active, and 0 if it is suspended or broken.'),
    ('pipe_files_loaded_total', 'counter', 'The files that a pipe has loaded.'),
    ('pipe_files_failed', 'gauge', 'The files in a pipe''s folder that have failed.'),
    ('pipe_rows_loaded_total', 'counter', 'The rows that a pipe has loaded.'),
    ('pipe_rows_rejected_total', 'counter', 'The rows that a pipe has skipped.'),
    ('shard_rows_received', 'gauge', 'The rows that a table''s last refresh got from a shard.'),
    ('shard_failing', 'gauge', '1 if a shard has failed a table''s last scheduled refresh, and otherwise 0.'),
    ('task_active', 'gauge', '1 if a task is active, and 0 if it is suspended.'),
    ('task_failing', 'gauge', '1 if a task''s last scheduled attempt failed, and otherwise 0.')),
health AS MATERIALIZED (SELECT DISTINCT object, cause, root FROM freshet.health),
samples (metric, labels, value) AS (
    SELECT metric, t.label || more_labels, value
    FROM (SELECT *, freshet.metric_label('name', name::text) AS label FROM freshet.dynamic_tables OFFSET 0) t, LATERAL (VALUES
        ('lag_seconds', '', extract(epoch FROM lag)),
        ('target_lag_seconds', '', extract(epoch FROM target_interval)),
        ('max_lag_seconds', '', extract(epoch FROM max_lag)),
        ('time_within_lag_ratio', '', round(time_within_lag::numeric, 6)),
        ('table_state', format(',state="%s",refresh_mode="%s"', state, refresh_mode), 1)) s (metric, more_labels, value)
    UNION ALL
    SELECT metric, t.label, value
    FROM (SELECT *, freshet.metric_label('name', name::text) AS label FROM freshet.refresh_totals OFFSET 0) t, LATERAL (VALUES
        ('refreshes_total', refreshes),
        ('full_refreshes_total', full_refreshes),
        ('refresh_failures_total', failures),
        ('refresh_seconds_total', extract(epoch FROM duration))) s (metric, value)
    UNION ALL
    SELECT 'expectation_failing_rows',
           concat_ws(',', freshet.metric_label('name', name::text), freshet.metric_label('expectation', expectation),
                     freshet.metric_label('on_violation', on_violation)),
           failing_rows
    FROM freshet.expectations
    UNION ALL
    SELECT 'problems', NULL, count(*) FROM health
    UNION ALL
    SELECT 'problem',
           concat_ws(',', freshet.metric_label('name', object), freshet.metric_label('cause', cause),
                     freshet.metric_label('root', root), freshet.metric_label('is_root', coalesce(object = root, true)::text)),
           1
    FROM health
    UNION ALL
    SELECT metric, freshet.metric_label('name', name::text), value
    FROM freshet.streams, LATERAL (VALUES
        ('stream_pending_rows', pending_rows),
        ('stream_pending_seconds', greatest(extract(epoch FROM statement_timestamp() - pending_since), 0))) s (metric, value)
    UNION ALL
    SELECT 'change_log_bytes', freshet.metric_label('name', source::text), sum(bytes) FROM freshet.change_logs GROUP BY source
    UNION ALL
    SELECT metric, freshet.metric_label('name', name), value
    FROM freshet.pipes, LATERAL (VALUES
        ('pipe_active', (state = 'active')::integer),
        ('pipe_files_loaded_total', files_loaded),
        ('pipe_files_failed', files_failed),
        ('pipe_rows_loaded_total', rows_loaded),
        ('pipe_rows_rejected_total', rows_rejected)) s (metric, value)
    UNION ALL
    SELECT metric, concat_ws(',', freshet.metric_label('name', name::text), freshet.metric_label('server', server)), value
    FROM freshet.shards, LATERAL (VALUES
        ('shard_rows_received', rows_received),
        ('shard_failing', (last_error IS NOT NULL)::integer)) s (metric, value)
    UNION ALL
    SELECT metric, freshet.metric_label('name', name), value::integer
    FROM freshet.tasks, LATERAL (VALUES
        ('task_active', state = 'active'),
        ('task_failing', last_error IS NOT NULL)) s (metric, value)),
families AS (
    SELECT metric, string_agg(concat('freshet_', metric, '{' || labels || '}', ' ', value, E'\n'), '') AS lines
    FROM samples WHERE value IS NOT NULL GROUP BY metric)
SELECT string_agg(format(E'# HELP freshet_%1$s %2$s\n# TYPE freshet_%1$s %3$s\n%4$s', metric, help, type, lines), '' ORDER BY metric)
FROM metrics JOIN families USING (metric)
$$;
COMMENT ON FUNCTION freshet.metrics IS 'The monitoring views in Prometheus''s text format.';

DROP VIEW freshet.blockers;
DROP FUNCTION freshet.former_log_status, freshet.former_stream_status;

COMMENT ON FUNCTION freshet.translate(text) IS 'Rewrites Snowflake''s SQL as plain PostgreSQL.';

CREATE FUNCTION freshet.translate(sql text, meaning text)
RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'translate_with_meaning_wrapper';
COMMENT ON FUNCTION freshet.translate(text, text) IS
    'The same. meaning: postgresql or snowflake, for text that both accept and read differently.';
GRANT EXECUTE ON FUNCTION freshet.translate(text, text) TO PUBLIC;

DROP VIEW freshet.former_task_states;

-- Snowflake's functions -----------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.divide(dividend numeric, divisor numeric) RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE
RETURN round(round(dividend, scale(dividend) + 20) / divisor,
    int4larger(scale(dividend), int4smaller(scale(dividend) + 6, 12)));
COMMENT ON FUNCTION freshet.divide IS 'Internal: a quotient with six more decimals than the dividend, up to twelve.';

CREATE FUNCTION freshet.try_number(value text, digits int, decimals int) RETURNS numeric IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(value) < 1000 AND value ~ '^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})? *$' THEN
    CASE WHEN abs(round(value::numeric, decimals)) < 10.0 ^ (digits - decimals) THEN round(value::numeric, decimals) END
END;
COMMENT ON FUNCTION freshet.try_number IS 'Internal: NULL unless the text is a number that fits.';

CREATE FUNCTION freshet.number_text(value text, pattern text, must_fit boolean) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value ~ pattern THEN
        RETURN translate(value, '$, ', '');
    ELSIF must_fit THEN
        RAISE invalid_text_representation USING MESSAGE = format('"%s" does not fit the format of the number', value);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION freshet.number_text IS 'Internal: the sign and the digits of a number that fits the pattern.';

CREATE FUNCTION freshet.try_float(value text) RETURNS float8 IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN value ~* '^ *([+-]?inf(inity)?|nan) *$' THEN value::float8
    WHEN length(value) < 1000 AND value ~ '^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})? *$' THEN
        CASE WHEN abs(value::numeric) < 5e-324 THEN 0
            WHEN abs(value::numeric) <= 1.7976931348623157e308 THEN value::float8 END
END;
COMMENT ON FUNCTION freshet.try_float IS 'Internal: NULL unless the text is a float.';

CREATE FUNCTION freshet.fraction(seed text) RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE
RETURN (hashtextextended(seed COLLATE "C", 0) & 9007199254740991)::float8 / 9007199254740992;
COMMENT ON FUNCTION freshet.fraction IS 'Internal: a number from 0 to below 1, evenly spread over the seeds.';

CREATE FUNCTION freshet.random_text(size int, seed text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN array_to_string(ARRAY(
    SELECT substr('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz',
        1 + floor(freshet.fraction(seed || ' ' || place::text) * 62)::int, 1)
    FROM generate_series(1, size) place), '');
COMMENT ON FUNCTION freshet.random_text IS 'Internal: letters and digits that the seed decides.';

-- Numbers lose the zeros at their end, so that equal ones hash alike.
CREATE FUNCTION freshet.hash_of(value jsonb) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
RETURN ('x' || left(md5(regexp_replace(value::text COLLATE "C",
    E'("(?:[^"\\\\]|\\\\.)*")|([.][0-9]*[1-9])0*|[.]0+', E'\\1\\2', 'g')), 16))::bit(64)::bigint;
COMMENT ON FUNCTION freshet.hash_of IS 'Internal: a hash of 64 bits.';

CREATE FUNCTION freshet.checksum(value bytea)
RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'checksum_wrapper';
COMMENT ON FUNCTION freshet.checksum IS 'Internal: the CRC-32 of the bytes.';

CREATE FUNCTION freshet.combine_hashes(hashes bigint[])
RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'combine_hashes_wrapper';
COMMENT ON FUNCTION freshet.combine_hashes IS 'Internal: one hash for several, which depends on their order.';

CREATE FUNCTION freshet.median_of(numbers numeric[]) RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT (percentile_disc(0.5) WITHIN GROUP (ORDER BY number)
    + percentile_disc(0.5) WITHIN GROUP (ORDER BY number DESC)) * 0.5 FROM unnest(numbers) number);
COMMENT ON FUNCTION freshet.median_of IS 'Internal: the last step of median_over.';

CREATE AGGREGATE freshet.median_over(numeric)
(SFUNC = array_append, STYPE = numeric[], FINALFUNC = freshet.median_of, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.median_over(numeric) IS 'Internal: a median that may have a window.';

-- Dates and times

CREATE FUNCTION freshet.read_time(value text, format text, kind text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'read_time_wrapper';
COMMENT ON FUNCTION freshet.read_time IS 'Internal: a date, time or timestamp in Snowflake''s format, as ISO text.';

CREATE FUNCTION freshet.try_read_time(value text, format text, kind text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'try_read_time_wrapper';
COMMENT ON FUNCTION freshet.try_read_time IS 'Internal: as read_time, with NULL for a text that it cannot read.';

CREATE FUNCTION freshet.months_apart(later timestamp, earlier timestamp) RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE
RETURN round((extract(year FROM later) - extract(year FROM earlier)) * 12
    + extract(month FROM later) - extract(month FROM earlier)
    + CASE WHEN extract(day FROM later) = extract(day FROM earlier) THEN 0
        WHEN extract(day FROM later::date + 1) = 1 AND extract(day FROM earlier::date + 1) = 1 THEN 0
        ELSE extract(epoch FROM (later - date_trunc('month', later)) - (earlier - date_trunc('month', earlier)))
            / (31 * 86400) END, 6);
COMMENT ON FUNCTION freshet.months_apart IS 'Internal: the months between two times, with 31 days for the fraction.';

CREATE FUNCTION freshet.slice_edge(moment timestamp, size int, part text, is_end boolean) RETURNS timestamp
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    months int := size * CASE part WHEN 'year' THEN 12 WHEN 'quarter' THEN 3 WHEN 'month' THEN 1 END;
    width interval := CASE WHEN months IS NULL THEN (size || ' ' || part)::interval ELSE make_interval(0, months) END;
    origin timestamp := date_trunc(part, timestamp '1970-01-01');
    months_since numeric := (extract(year FROM moment) - 1970) * 12 + extract(month FROM moment) - 1;
BEGIN
    IF size < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the length of a slice must be at least 1';
    END IF;
    RETURN CASE WHEN months IS NULL THEN date_bin(width, moment, origin)
        ELSE origin + floor(months_since / months)::int * width END + is_end::int * width;
END $$;
COMMENT ON FUNCTION freshet.slice_edge IS 'Internal: the start or the end of a slice of time. They count from 1970.';

-- The dbt package writes these two, because a project may also run its macros in SQL that is not translated. The
-- translation replaces each call as it does one of Snowflake's function.

CREATE FUNCTION freshet.dateadd(part text, amount numeric, moment timestamptz) RETURNS timestamp
STABLE STRICT LANGUAGE plpgsql AS $$
DECLARE
    result timestamp;
BEGIN
    EXECUTE freshet.translate(
        pg_catalog.format('SELECT freshet.dateadd(%L, %s, timestamp %L)', part, amount, moment::timestamp)) INTO result;
    RETURN result;
END $$;
COMMENT ON FUNCTION freshet.dateadd IS 'Internal: Snowflake''s DATEADD, for SQL that is not translated.';

CREATE FUNCTION freshet.datediff(part text, first timestamptz, second timestamptz) RETURNS bigint
STABLE STRICT LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE freshet.translate(pg_catalog.format(
        'SELECT freshet.datediff(%L, timestamp %L, timestamp %L)', part, $2::timestamp, $3::timestamp)) INTO result;
    RETURN result;
END $$;
COMMENT ON FUNCTION freshet.datediff IS 'Internal: Snowflake''s DATEDIFF, for SQL that is not translated.';

CREATE FUNCTION freshet.weekday(name text) RETURNS int IMMUTABLE STRICT PARALLEL SAFE
RETURN array_position('{mo,tu,we,th,fr,sa,su}'::text[], lower(left(ltrim(name), 2)));
COMMENT ON FUNCTION freshet.weekday IS 'Internal: the number of a day of the week, from 1 for Monday.';

-- Strings

CREATE FUNCTION freshet.text_from(value text, start int) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN start >= 0 THEN substr(value, start) WHEN start < -length(value) THEN '' ELSE right(value, -start) END;
COMMENT ON FUNCTION freshet.text_from IS 'Internal: the text from a position on. A negative one counts from the end.';

CREATE FUNCTION freshet.position_from(found int, start int) RETURNS int IMMUTABLE STRICT PARALLEL SAFE
RETURN found + sign(found)::int * (int4larger(start, 1) - 1);
COMMENT ON FUNCTION freshet.position_from IS 'Internal: a position after the start, as one in the whole text. 0 stays.';

CREATE FUNCTION freshet.tokens(value text, delimiters text) RETURNS text[] IMMUTABLE STRICT PARALLEL SAFE
RETURN array_remove(string_to_array(
    translate(value, delimiters, repeat(left(delimiters, 1), length(delimiters))), left(delimiters, 1)), '');
COMMENT ON FUNCTION freshet.tokens IS 'Internal: the pieces between any of the delimiters, without the empty ones.';

CREATE FUNCTION freshet.capitalize(value text, delimiters text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN array_to_string(ARRAY(
    SELECT CASE WHEN strpos(delimiters, lag(letter) OVER (ORDER BY place)) = 0 THEN lower(letter) ELSE upper(letter) END
    FROM string_to_table(value, NULL) WITH ORDINALITY letters (letter, place) ORDER BY place), '');
COMMENT ON FUNCTION freshet.capitalize IS 'Internal: upper case only at the start and after each delimiter.';

CREATE FUNCTION freshet.sha2_digest(value bytea, bits int) RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF bits NOT IN (224, 256, 384, 512) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the size of a SHA2 digest must be 224, 256, 384 or 512';
    END IF;
    RETURN CASE bits WHEN 224 THEN sha224(value) WHEN 256 THEN sha256(value) WHEN 384 THEN sha384(value)
        ELSE sha512(value) END;
END $$;
COMMENT ON FUNCTION freshet.sha2_digest IS 'Internal: the SHA-2 digest of that size.';

CREATE FUNCTION freshet.regex(pattern text, flags text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'regex_wrapper';
COMMENT ON FUNCTION freshet.regex IS 'Internal: Snowflake''s regular expression and flags, as one of PostgreSQL''s.';

CREATE FUNCTION freshet.regex_replacement(replacement text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(replacement, E'(?<!\\\\)((?:\\\\\\\\)*\\\\)0', E'\\1&', 'g');
COMMENT ON FUNCTION freshet.regex_replacement IS 'Internal: a replacement with PostgreSQL''s name for the whole match.';

CREATE FUNCTION freshet.replace_from(value text, pattern text, replacement text, start int, occurrence int) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE
RETURN substr(value, 1, start - 1) || regexp_replace(substr(value, start), pattern, replacement, 1, occurrence);
COMMENT ON FUNCTION freshet.replace_from IS 'Internal: regexp_replace that does not see the text before the start.';

CREATE FUNCTION freshet.regex_matches(value text, pattern text, first_match int, part int) RETURNS jsonb
IMMUTABLE STRICT PARALLEL SAFE
RETURN to_jsonb(ARRAY(SELECT coalesce(regexp_substr(value, pattern, 1, place, '', part), '')
    FROM generate_series(first_match, regexp_count(value, pattern)) place));
COMMENT ON FUNCTION freshet.regex_matches IS 'Internal: all the matches, as an array.';

-- JSON

CREATE FUNCTION freshet.try_json(value text) RETURNS jsonb IMMUTABLE STRICT
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN value::jsonb;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION freshet.try_json IS 'Internal: NULL unless the text is JSON.';

CREATE FUNCTION freshet.compact_json(value jsonb) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE jsonb_typeof(value)
        WHEN 'array' THEN '[' || array_to_string(ARRAY(
            SELECT freshet.compact_json(element) FROM jsonb_array_elements(value) element), ',') || ']'
        WHEN 'object' THEN '{' || array_to_string(ARRAY(
            SELECT to_jsonb(key)::text || ':' || freshet.compact_json(field)
            FROM jsonb_each(value) fields (key, field) ORDER BY key COLLATE "C"), ',') || '}'
        ELSE value::text END;
END $$;
COMMENT ON FUNCTION freshet.compact_json IS 'Internal: JSON without spaces, and with sorted keys.';

CREATE FUNCTION freshet.path_steps(path text) RETURNS text[] IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT coalesce(step[1], step[2], step[3])
    FROM regexp_matches(path, '"([^"]*)"|''([^'']*)''|([^].:"''[]+)', 'g') step);
COMMENT ON FUNCTION freshet.path_steps IS 'Internal: the keys and positions in a path such as a.b[0].';

CREATE FUNCTION freshet.object_of(pairs jsonb[], keeps_null boolean) RETURNS jsonb IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT coalesce(jsonb_object_agg(pairs[place] #>> '{}', pairs[place + 1]), '{}')
    FROM generate_series(1, cardinality(pairs), 2) place
    WHERE pairs[place] IS NOT NULL AND (keeps_null OR pairs[place + 1] IS NOT NULL));
COMMENT ON FUNCTION freshet.object_of IS 'Internal: an object of keys and values in turn.';

CREATE FUNCTION freshet.keys_of(object jsonb) RETURNS jsonb IMMUTABLE STRICT PARALLEL SAFE
RETURN to_jsonb(ARRAY(SELECT key FROM jsonb_object_keys(object) key ORDER BY key COLLATE "C"));
COMMENT ON FUNCTION freshet.keys_of IS 'Internal: the sorted keys of an object.';

CREATE FUNCTION freshet.with_key(object jsonb, key text, value jsonb, replaces boolean) RETURNS jsonb
IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN key IS NULL THEN object
    WHEN value IS NULL THEN CASE WHEN replaces THEN object - key ELSE object END
    WHEN replaces THEN jsonb_set(object, ARRAY[key], value)
    ELSE jsonb_insert(object, ARRAY[key], value) END;
COMMENT ON FUNCTION freshet.with_key IS 'Internal: the object with one more key. A NULL leaves the key out.';

CREATE FUNCTION freshet.elements(list jsonb) RETURNS jsonb[] IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE jsonb_typeof(list) WHEN 'array' THEN ARRAY(SELECT jsonb_array_elements(list)) END;
COMMENT ON FUNCTION freshet.elements IS 'Internal: the elements of an array in JSON.';

CREATE FUNCTION freshet.distinct_elements(list jsonb) RETURNS jsonb IMMUTABLE STRICT PARALLEL SAFE
RETURN to_jsonb(ARRAY(SELECT element FROM jsonb_array_elements(list) WITH ORDINALITY elements (element, place)
    GROUP BY element ORDER BY min(place)));
COMMENT ON FUNCTION freshet.distinct_elements IS 'Internal: the array with the first of each of its values.';

CREATE FUNCTION freshet.slice(list jsonb, first int, past_last int) RETURNS jsonb IMMUTABLE STRICT PARALLEL SAFE
RETURN to_jsonb((freshet.elements(list))[
    CASE WHEN first < 0 THEN jsonb_array_length(list) + first ELSE first END + 1
    : CASE WHEN past_last < 0 THEN jsonb_array_length(list) + past_last ELSE past_last END]);
COMMENT ON FUNCTION freshet.slice IS 'Internal: a part of an array. A negative position counts from the end.';

CREATE FUNCTION freshet.join_elements(list jsonb, separator text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN array_to_string(ARRAY(
    SELECT CASE WHEN jsonb_typeof(element) IN ('array', 'object') THEN freshet.compact_json(element)
        ELSE element #>> '{}' END
    FROM jsonb_array_elements(list) element), separator, '');
COMMENT ON FUNCTION freshet.join_elements IS 'Internal: the elements as one text, with nothing for a null.';

GRANT EXECUTE ON FUNCTION
    freshet.divide, freshet.try_number, freshet.try_float, freshet.fraction, freshet.random_text, freshet.median_of,
    freshet.median_over, freshet.read_time, freshet.try_read_time, freshet.months_apart, freshet.weekday,
    freshet.text_from, freshet.tokens, freshet.capitalize, freshet.sha2_digest, freshet.regex,
    freshet.regex_replacement, freshet.regex_matches, freshet.try_json, freshet.compact_json, freshet.path_steps,
    freshet.object_of, freshet.keys_of, freshet.with_key, freshet.elements, freshet.distinct_elements,
    freshet.slice, freshet.join_elements, freshet.hash_of, freshet.slice_edge, freshet.dateadd, freshet.datediff,
    freshet.position_from, freshet.number_text, freshet.checksum, freshet.combine_hashes, freshet.replace_from
TO PUBLIC;

-- Expectations --------------------------------------------------------------------------------------------------------

CREATE TABLE freshet.violation_counts (
    name regclass,
    expectation text,
    failing_rows bigint NOT NULL,
    UNIQUE (name, expectation));
COMMENT ON TABLE freshet.violation_counts IS 'Internal: how many rows violate each expectation.';
SELECT pg_extension_config_dump('freshet.violation_counts', 'WHERE name IN (SELECT name FROM freshet.definitions)');

CREATE FUNCTION freshet.add_expectation(
    name regclass, expectation text, condition text, on_violation text DEFAULT 'warn',
    or_replace boolean DEFAULT false, refresh boolean DEFAULT true)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'add_expectation_wrapper';
COMMENT ON FUNCTION freshet.add_expectation IS
    'Holds each row of a dynamic table against a condition. on_violation: warn, drop or fail.';

CREATE FUNCTION freshet.drop_expectation(
    name regclass, expectation text, if_exists boolean DEFAULT false, refresh boolean DEFAULT true)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'drop_expectation_wrapper';
COMMENT ON FUNCTION freshet.drop_expectation IS 'Removes an expectation. The rows that it has dropped come back.';

CREATE FUNCTION freshet.violations(name regclass)
RETURNS TABLE (expectation text, data jsonb) LANGUAGE c AS 'MODULE_PATHNAME', 'violations_wrapper';
COMMENT ON FUNCTION freshet.violations IS 'The rows that violate a dynamic table''s expectations, as of its last refresh.';

CREATE VIEW freshet.expectations WITH (security_barrier) AS
SELECT d.name, e.name AS expectation, e.condition, e.on_violation, c.failing_rows
FROM freshet.definitions d
CROSS JOIN json_to_recordset(d.expectations::json) AS e (name text, condition text, on_violation text)
LEFT JOIN freshet.violation_counts c ON (c.name, c.expectation) = (d.name, e.name)
WHERE d.expectations <> '[]' AND freshet.is_visible(d.name);
COMMENT ON VIEW freshet.expectations IS 'Each expectation, with the number of rows that violate it.';

GRANT EXECUTE ON FUNCTION freshet.add_expectation, freshet.drop_expectation, freshet.violations TO PUBLIC;

-- What scripts keep ---------------------------------------------------------------------------------------------------

CREATE TABLE freshet.row_ids (
    stream integer NOT NULL,
    digest uuid NOT NULL,                    -- of the row's present values
    id uuid NOT NULL);
COMMENT ON TABLE freshet.row_ids IS 'Internal: the ids of the updated rows of a script''s stream without a key.';
CREATE INDEX ON freshet.row_ids (stream, digest, id);
SELECT pg_extension_config_dump('freshet.row_ids', '');

-- An object counts while it has both the OID and the address. A dump has only those that count, and a restore finds
-- their new OIDs.
CREATE TABLE freshet.script_objects (
    class oid NOT NULL,
    object oid NOT NULL,
    type text NOT NULL,                      -- this column and the next two are the address
    names text[] NOT NULL,
    arguments text[] NOT NULL);
COMMENT ON TABLE freshet.script_objects IS 'Internal: the objects that scripts have made in their own schemas.';
CREATE INDEX ON freshet.script_objects (object);
SELECT pg_extension_config_dump('freshet.script_objects',
    'WHERE (type, names, arguments) = pg_catalog.pg_identify_object_as_address(class, object, 0)');

CREATE FUNCTION freshet.find_script_object()
RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.object := (pg_get_object_address(NEW.type, NEW.names, NEW.arguments)).objid;
    RETURN NEW;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION freshet.find_script_object IS 'Internal: gives a restored row its OID, or leaves the row out.';

CREATE TRIGGER find_object BEFORE INSERT ON freshet.script_objects FOR EACH ROW
WHEN ((NEW.type, NEW.names, NEW.arguments) <> pg_identify_object_as_address(NEW.class, NEW.object, 0))
EXECUTE FUNCTION freshet.find_script_object();

GRANT EXECUTE ON FUNCTION freshet.find_script_object TO PUBLIC;

-- Rights and guards ---------------------------------------------------------------------------------------------------

-- Grants on the objects of 0.1.0 stay as they are.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass,
                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'freshet'::regnamespace AND grantee <> relowner
          AND relname IN ('authors', 'key_claims', 'task_skips', 'unvouched', 'wakers', 'orphans', 'dependents',
                          'task_states', 'watermarks', 'activity', 'holders',
                          'task_starts', 'omitted_rows', 'digested_types', 'backfills',
                          'tallies', 'refresh_totals', 'reads', 'storage', 'present_stalls', 'noted_stalls', 'causes',
                          'lag_problems', 'table_problems', 'backlog_problems', 'task_problems', 'restore_problems',
                          'links', 'named_links', 'link_states', 'claims', 'fragments', 'hub_line', 'shards',
                          'shard_problems', 'pages',
                          'server_problems', 'row_ids', 'script_objects',
                          'expectations', 'violation_counts',
                          'pipe_definitions', 'pipe_errors', 'pipe_files', 'pipe_rejects', 'pipe_states', 'pipes',
                          'load_history', 'rejected_rows', 'pipe_problems',
                          'refresh_ids', 'operator_names')
        UNION ALL
        SELECT format('CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
                       EXECUTE FUNCTION freshet.guard_catalog();
                       ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard, REPLICA IDENTITY FULL', c.oid::regclass)
        FROM pg_class c JOIN pg_depend d ON (d.classid, d.objid) = (c.tableoid, c.oid)
        JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
        WHERE extname = 'freshet' AND deptype = 'e' AND relkind = 'r'
        UNION ALL
        SELECT format('CREATE TRIGGER freshet_refuse_write BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
                       FOR EACH STATEMENT EXECUTE FUNCTION freshet.refuse_write();
                       ALTER TABLE %1$s ENABLE ALWAYS TRIGGER freshet_refuse_write', oid::regclass)
        FROM pg_class
        WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'r' AND starts_with(relname, 'store_')
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgname = 'freshet_refuse_write')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

DO $$
DECLARE
    corrected regclass;
BEGIN
    FOREACH corrected IN ARRAY ARRAY(
        SELECT name FROM freshet.definitions JOIN pg_class ON oid = name WHERE immutable_where IS NOT NULL
        UNION
        SELECT srrelid::regclass FROM pg_subscription_rel JOIN pg_trigger ON tgrelid = srrelid
        WHERE tgname = 'freshet_refuse_write')
    LOOP
        EXECUTE format('CREATE TRIGGER freshet_check_correction AFTER INSERT OR UPDATE OR DELETE ON %s
                        FOR EACH ROW EXECUTE FUNCTION freshet.check_correction();
                        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER freshet_check_correction', corrected);
    END LOOP;
END $$;

SELECT freshet.migrate_logs();

CREATE FUNCTION freshet.limit_recursion(amount bigint, most bigint)
RETURNS boolean STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'limit_recursion_wrapper';
COMMENT ON FUNCTION freshet.limit_recursion IS 'Internal: adds up its amounts, and fails once they are too many.';

GRANT EXECUTE ON FUNCTION
    freshet.activity_status, freshet.assign_stream, freshet.claim_key, freshet.first_label, freshet.limit_recursion,
    freshet.migrate_logs, freshet.shown_error, freshet.wake, freshet.wake_at_login
TO PUBLIC;
GRANT EXECUTE ON FUNCTION
    freshet.bytes_on_disk, freshet.find_late_tables, freshet.followers, freshet.late_tables, freshet.log_status,
    freshet.metric_label, freshet.metrics, freshet.stream_status, freshet.summarize_lag
TO PUBLIC;
GRANT EXECUTE ON FUNCTION freshet.keep_page, freshet.take_page TO PUBLIC;
GRANT SELECT ON freshet.expectations TO PUBLIC;
GRANT SELECT ON freshet.shards TO PUBLIC;
GRANT SELECT, INSERT ON freshet.hub_line TO PUBLIC;
GRANT SELECT ON freshet.activity, freshet.dependents, freshet.refresh_totals, freshet.storage TO PUBLIC;

-- Inspecting ----------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.diff(name regclass, query text DEFAULT NULL)
RETURNS TABLE (change text, data jsonb) LANGUAGE c AS 'MODULE_PATHNAME', 'diff_wrapper';
COMMENT ON FUNCTION freshet.diff IS
    'The rows in which a dynamic table differs from its query, or would differ from another. Changes nothing.';

CREATE FUNCTION freshet.failing_rows(name regclass)
RETURNS TABLE (source regclass, data jsonb, error text) LANGUAGE c AS 'MODULE_PATHNAME', 'failing_rows_wrapper';
COMMENT ON FUNCTION freshet.failing_rows IS
    'At most 100 source rows that make a table''s refresh fail. Changes nothing.';

GRANT EXECUTE ON FUNCTION freshet.diff, freshet.failing_rows TO PUBLIC;

-- The dashboard -------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.dashboard()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'dashboard_wrapper';
COMMENT ON FUNCTION freshet.dashboard IS
    'One HTML page with the state of all that the caller may see. It needs no other file or host.';

CREATE FUNCTION freshet.dashboard_part(request text)
RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'dashboard_part_wrapper';
COMMENT ON FUNCTION freshet.dashboard_part IS 'Internal: the live page that freshet-dashboard serves, or some of its data.';

GRANT EXECUTE ON FUNCTION freshet.dashboard, freshet.dashboard_part TO PUBLIC;

-- Snowflake's syntax --------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.variant_at(input jsonb, path text)
RETURNS jsonb IMMUTABLE PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN path = '' THEN input ELSE jsonb_path_query_first(input,
    ('strict $' || regexp_replace(regexp_replace(path, '^(?!\[)', '.'), '\[''([^'']*)''\]', '."\1"', 'g'))::jsonpath,
    '{}', true) END;
COMMENT ON FUNCTION freshet.variant_at IS 'Internal: the value at the path that FLATTEN is given.';

CREATE FUNCTION freshet.variant_members(whole jsonb, prefix text, mode text)
RETURNS TABLE (key text, path text, index integer, value jsonb) IMMUTABLE PARALLEL SAFE ROWS 10 LANGUAGE sql
BEGIN ATOMIC
    SELECT key,
           prefix || CASE WHEN key !~ '^[A-Za-z_][A-Za-z0-9_$]*$' THEN '[''' || key || ''']'
                          WHEN prefix = '' THEN key
                          ELSE '.' || key END,
           NULL, value
    FROM jsonb_each(CASE WHEN jsonb_typeof(whole) = 'object' AND lower(mode) <> 'array' THEN whole END)
    UNION ALL
    SELECT NULL, prefix || '[' || (number - 1)::text || ']', number::integer - 1, value
    FROM jsonb_array_elements(CASE WHEN jsonb_typeof(whole) = 'array' AND lower(mode) <> 'object' THEN whole END)
        WITH ORDINALITY AS elements (value, number);
END;
COMMENT ON FUNCTION freshet.variant_members IS 'Internal: the fields of an object, or the elements of an array.';

CREATE FUNCTION freshet.flatten_variant(
    input jsonb, path text = '', "outer" boolean = false, recursive boolean = false, mode text = 'BOTH')
RETURNS TABLE (key text, path text, index integer, value jsonb, this jsonb) IMMUTABLE PARALLEL SAFE ROWS 10 LANGUAGE sql
BEGIN ATOMIC
    SELECT member.key, coalesce(member.path, flatten_variant.path), member.index, member.value, whole.value
    FROM (SELECT freshet.variant_at(input, path)) AS whole (value)
        LEFT JOIN freshet.variant_members(whole.value, path, mode) AS member ON true
    WHERE "outer" OR member.value IS NOT NULL
    UNION ALL
    (WITH RECURSIVE parts AS (
        SELECT member.path, member.value
        FROM freshet.variant_members(freshet.variant_at(input, path), path, mode) AS member
        UNION ALL
        SELECT member.path, member.value
        FROM parts, freshet.variant_members(parts.value, parts.path, mode) AS member)
     SELECT member.*, parts.value
     FROM parts, freshet.variant_members(parts.value, parts.path, mode) AS member
     WHERE recursive);
END;
COMMENT ON FUNCTION freshet.flatten_variant IS 'Internal: Snowflake''s FLATTEN.';

CREATE FUNCTION freshet.split_into_rows(string text, delimiter text)
RETURNS TABLE (index integer, value text) IMMUTABLE PARALLEL SAFE ROWS 10 LANGUAGE sql
BEGIN ATOMIC
    SELECT number::integer, value
    FROM unnest(CASE string WHEN '' THEN ARRAY[''] ELSE string_to_array(string, delimiter) END)
        WITH ORDINALITY AS parts (value, number)
    WHERE delimiter IS NOT NULL;
END;
COMMENT ON FUNCTION freshet.split_into_rows IS 'Internal: Snowflake''s SPLIT_TO_TABLE.';

CREATE FUNCTION freshet.next_number()
RETURNS bigint VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'next_number_wrapper';
COMMENT ON FUNCTION freshet.next_number IS 'Internal: a number that this session has not had yet.';

CREATE FUNCTION freshet.flatten_numbered(
    input jsonb, path text = '', "outer" boolean = false, recursive boolean = false, mode text = 'BOTH')
RETURNS TABLE (seq bigint, key text, path text, index integer, value jsonb, this jsonb)
VOLATILE PARALLEL RESTRICTED ROWS 10 LANGUAGE sql
BEGIN ATOMIC
    SELECT (SELECT freshet.next_number()), * FROM freshet.flatten_variant($1, $2, $3, $4, $5);
END;
COMMENT ON FUNCTION freshet.flatten_numbered IS 'Internal: FLATTEN with the column SEQ.';

CREATE FUNCTION freshet.split_numbered(string text, delimiter text)
RETURNS TABLE (seq bigint, index integer, value text) VOLATILE PARALLEL RESTRICTED ROWS 10 LANGUAGE sql
BEGIN ATOMIC
    SELECT (SELECT freshet.next_number()), * FROM freshet.split_into_rows(string, delimiter);
END;
COMMENT ON FUNCTION freshet.split_numbered IS 'Internal: SPLIT_TO_TABLE with the column SEQ.';

CREATE FUNCTION freshet.count_row(bigint, VARIADIC "any")
RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'int8inc';
COMMENT ON FUNCTION freshet.count_row IS 'Internal: the step of count_complete.';

CREATE AGGREGATE freshet.count_complete(VARIADIC "any")
(SFUNC = freshet.count_row, STYPE = bigint, INITCOND = '0', COMBINEFUNC = int8pl, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.count_complete(VARIADIC "any") IS 'Internal: counts the rows in which no argument is NULL.';

CREATE FUNCTION freshet.keep_first_values(anyarray, anynonarray, integer)
RETURNS anyarray IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT (pg_catalog.array_append($1, $2))[1:$3]';
COMMENT ON FUNCTION freshet.keep_first_values IS 'Internal: the step of first_values.';

CREATE AGGREGATE freshet.first_values(anynonarray, integer)
(SFUNC = freshet.keep_first_values, STYPE = anyarray, INITCOND = '{}', PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.first_values(anynonarray, integer) IS 'Internal: so many first values that are not NULL.';

CREATE FUNCTION freshet.keep_last_values(anyarray, anynonarray, integer)
RETURNS anyarray IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT (pg_catalog.array_prepend($2, $1))[1:$3]';
COMMENT ON FUNCTION freshet.keep_last_values IS 'Internal: the step of last_values.';

CREATE AGGREGATE freshet.last_values(anynonarray, integer)
(SFUNC = freshet.keep_last_values, STYPE = anyarray, INITCOND = '{}', PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.last_values(anynonarray, integer) IS
    'Internal: so many last values that are not NULL, with the very last one first.';

GRANT EXECUTE ON FUNCTION
    freshet.variant_at, freshet.variant_members, freshet.flatten_variant, freshet.split_into_rows,
    freshet.count_row, freshet.count_complete, freshet.keep_first_values, freshet.first_values,
    freshet.keep_last_values, freshet.last_values, freshet.next_number, freshet.flatten_numbered, freshet.split_numbered
TO PUBLIC;

-- Scripts -------------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.run(script text)
RETURNS SETOF jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'run_wrapper';
COMMENT ON FUNCTION freshet.run IS
    'Runs a script in Snowflake''s SQL as one transaction, and returns the rows of its last statement.';

CREATE FUNCTION freshet.snowflake_name(name text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN name ~ '^[a-z_][a-z0-9_$]*$' THEN upper(name COLLATE "C") COLLATE "default" ELSE name END;
COMMENT ON FUNCTION freshet.snowflake_name IS 'Internal: a name as Snowflake shows it.';

CREATE FUNCTION freshet.snowflake_names(
    relation regclass, OUT name text, OUT database_name text, OUT schema_name text, OUT qualified_name text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, database, schema, concat_ws('.', database, schema, name)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, freshet.snowflake_name(relname) name,
         freshet.snowflake_name(current_database()) database, freshet.snowflake_name(nspname) schema
    WHERE c.oid = relation
$$;
COMMENT ON FUNCTION freshet.snowflake_names IS 'Internal: the parts of a relation''s name, as Snowflake shows them.';

CREATE FUNCTION freshet.show_dynamic_tables()
RETURNS TABLE (name text, database_name text, schema_name text, rows bigint, bytes bigint, owner text, target_lag text,
    refresh_mode text, refresh_mode_reason text, warehouse text, comment text, text text, scheduling_state text,
    data_timestamp timestamptz, immutable_where text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.name, n.database_name, n.schema_name, nullif(c.reltuples, -1)::bigint, s.table_bytes, t.owner::text,
           replace(t.target_lag, 'downstream', 'DOWNSTREAM'), upper(t.refresh_mode), t.refresh_mode_reason, NULL,
           obj_description(t.name, 'pg_class'), t.query,
           CASE t.state WHEN 'suspended' THEN 'SUSPENDED' ELSE 'ACTIVE' END, t.data_timestamp, t.immutable_where
    FROM freshet.dynamic_tables t JOIN pg_class c ON c.oid = t.name LEFT JOIN freshet.storage s USING (name),
         freshet.snowflake_names(t.name) n
$$;
COMMENT ON FUNCTION freshet.show_dynamic_tables IS 'Internal: the rows of SHOW DYNAMIC TABLES.';

CREATE FUNCTION freshet.show_streams(only_stream regclass DEFAULT NULL)
RETURNS TABLE (name text, database_name text, schema_name text, owner text, comment text, table_name text, type text,
    stale text, mode text, stale_after timestamptz)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.name, n.database_name, n.schema_name, s.owner::text, obj_description(s.name, 'pg_class'),
           (freshet.snowflake_names(s.source)).qualified_name, 'DELTA', s.stale::text,
           CASE s.mode WHEN 'standard' THEN 'DEFAULT' ELSE upper(s.mode) END, NULL::timestamptz
    FROM freshet.streams s, freshet.snowflake_names(s.name) n
    WHERE only_stream IS NULL OR s.name = only_stream
$$;
COMMENT ON FUNCTION freshet.show_streams IS 'Internal: the rows of SHOW STREAMS.';

CREATE FUNCTION freshet.show_tasks()
RETURNS TABLE (name text, database_name text, schema_name text, owner text, warehouse text, schedule text,
    predecessors jsonb, state text, definition text, condition text, task_relations jsonb)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT freshet.snowflake_name(parts[2]), freshet.snowflake_name(current_database()), freshet.snowflake_name(parts[1]),
           t.owner::text, NULL, t.schedule, coalesce(to_jsonb(t.after), '[]'),
           CASE t.state WHEN 'active' THEN 'started' ELSE t.state END, t.sql, t.condition,
           jsonb_strip_nulls(jsonb_build_object(
               'Predecessors', coalesce(t.after, '{}'), 'FinalizedRootTask', t.finalize,
               'FinalizerTask', (SELECT min(f.name) FROM freshet.tasks f WHERE f.finalize = t.name)))
    FROM freshet.tasks t, parse_ident(t.name) parts
$$;
COMMENT ON FUNCTION freshet.show_tasks IS 'Internal: the rows of SHOW TASKS.';

CREATE FUNCTION freshet.show_relations(wanted_kind text)
RETURNS TABLE (name text, database_name text, schema_name text, kind text, comment text, owner text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.name, n.database_name, n.schema_name, wanted_kind, obj_description(c.oid, 'pg_class'), relowner::regrole::text
    FROM pg_class c, freshet.snowflake_names(c.oid) n
    WHERE wanted_kind = CASE WHEN relkind IN ('r', 'p') THEN 'TABLE' WHEN relkind = 'v' THEN 'VIEW' WHEN relkind = 'S' THEN 'SEQUENCE' END
      AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'freshet')
      AND has_table_privilege(c.oid, 'SELECT') AND c.oid NOT IN (SELECT s.name FROM freshet.streams s)
$$;
COMMENT ON FUNCTION freshet.show_relations IS 'Internal: the rows of SHOW TABLES, SHOW VIEWS and SHOW SEQUENCES.';

CREATE FUNCTION freshet.describe(relation regclass)
RETURNS TABLE (name text, type text, kind text, "null?" text, "default" text, "primary key" text, comment text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT freshet.snowflake_name(attname), upper(format_type(atttypid, atttypmod)), 'COLUMN',
           CASE WHEN attnotnull THEN 'N' ELSE 'Y' END, pg_get_expr(adbin, adrelid),
           CASE WHEN attnum = ANY (k.conkey) THEN 'Y' ELSE 'N' END, col_description(attrelid, attnum)
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN pg_constraint k ON conrelid = attrelid AND contype = 'p'
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
$$;
COMMENT ON FUNCTION freshet.describe IS 'Internal: the rows of DESCRIBE TABLE.';

-- A script has given a name with qualifiers the form schema.name.
CREATE FUNCTION freshet.has_name(schema_name text, name text, wanted text, prefix text DEFAULT NULL)
RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE sql
RETURN (wanted IS NULL OR lower(wanted) IN (lower(name), lower(schema_name || '.' || name)))
   AND (prefix IS NULL OR starts_with(lower(name), lower(prefix)) OR starts_with(lower(schema_name || '.' || name), lower(prefix)));
COMMENT ON FUNCTION freshet.has_name IS 'Internal: whether an object fits the arguments NAME and NAME_PREFIX of a history.';

CREATE FUNCTION freshet.snowflake_dynamic_table_refresh_history(
    data_timestamp_start timestamptz DEFAULT '-infinity', data_timestamp_end timestamptz DEFAULT 'infinity',
    result_limit bigint DEFAULT 100, name text DEFAULT NULL, name_prefix text DEFAULT NULL, error_only boolean DEFAULT false)
RETURNS TABLE (name text, database_name text, schema_name text, qualified_name text, state text, state_code text,
    state_message text, query_id text, data_timestamp timestamptz, refresh_start_time timestamptz,
    refresh_end_time timestamptz, target_lag_sec bigint, statistics jsonb, refresh_action text, refresh_trigger text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.*, upper(r.state), CASE r.state WHEN 'succeeded' THEN 'SUCCESS' ELSE upper(r.state) END, r.error, r.id::text,
           r.data_timestamp, r.started_at, r.started_at + r.duration, extract(epoch FROM t.target_interval)::bigint,
           jsonb_build_object('numInsertedRows', r.rows_inserted, 'numDeletedRows', r.rows_deleted),
           CASE r.action WHEN 'initialize' THEN 'FULL' ELSE upper(r.action) END,
           CASE r.started_by WHEN 'call' THEN 'MANUAL' WHEN 'scheduler' THEN 'SCHEDULED' ELSE 'CREATION' END
    FROM freshet.dynamic_tables t CROSS JOIN freshet.snowflake_names(t.name) n JOIN freshet.refresh_history r ON r.name = t.name
    WHERE coalesce(r.data_timestamp, r.started_at) BETWEEN data_timestamp_start AND data_timestamp_end
      AND freshet.has_name(n.schema_name, n.name, $4, name_prefix) AND (r.state <> 'succeeded' OR NOT error_only)
    ORDER BY r.id DESC LIMIT result_limit
$$;
COMMENT ON FUNCTION freshet.snowflake_dynamic_table_refresh_history IS 'Internal: Snowflake''s table function.';

CREATE FUNCTION freshet.snowflake_dynamic_table_graph_history()
RETURNS TABLE (name text, database_name text, schema_name text, qualified_name text, inputs jsonb, target_lag_type text,
    target_lag_sec bigint, query_text text, scheduling_state jsonb, valid_from timestamptz, valid_to timestamptz)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.*,
           (SELECT jsonb_agg(jsonb_build_object('name', (freshet.snowflake_names(l.source)).qualified_name, 'kind',
                       CASE WHEN l.source IN (SELECT d.name FROM freshet.dynamic_tables d) THEN 'DYNAMIC_TABLE' ELSE 'TABLE' END))
            FROM freshet.lineage l WHERE l.name = t.name),
           CASE t.target_lag WHEN 'downstream' THEN 'DOWNSTREAM' ELSE 'USER_DEFINED' END,
           extract(epoch FROM t.target_interval)::bigint, t.query,
           jsonb_build_object('state', CASE t.state WHEN 'suspended' THEN 'SUSPENDED' ELSE 'ACTIVE' END),
           NULL::timestamptz, NULL::timestamptz
    FROM freshet.dynamic_tables t, freshet.snowflake_names(t.name) n
$$;
COMMENT ON FUNCTION freshet.snowflake_dynamic_table_graph_history IS 'Internal: Snowflake''s table function.';

CREATE FUNCTION freshet.snowflake_dynamic_tables(name text DEFAULT NULL, result_limit bigint DEFAULT 100)
RETURNS TABLE (name text, database_name text, schema_name text, qualified_name text, target_lag_type text,
    target_lag_sec bigint, scheduling_state jsonb, maximum_lag_sec numeric, time_within_target_lag_ratio float8,
    latest_data_timestamp timestamptz, last_completed_refresh_state text, last_completed_refresh_state_message text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.*, CASE t.target_lag WHEN 'downstream' THEN 'DOWNSTREAM' ELSE 'USER_DEFINED' END,
           extract(epoch FROM t.target_interval)::bigint,
           jsonb_build_object('state', CASE t.state WHEN 'suspended' THEN 'SUSPENDED' ELSE 'ACTIVE' END),
           extract(epoch FROM t.max_lag), t.time_within_lag, t.data_timestamp,
           CASE WHEN t.last_error IS NOT NULL THEN 'FAILED' WHEN t.data_timestamp IS NOT NULL THEN 'SUCCEEDED' END, t.last_error
    FROM freshet.dynamic_tables t, freshet.snowflake_names(t.name) n
    WHERE freshet.has_name(n.schema_name, n.name, $1) ORDER BY n.qualified_name LIMIT result_limit
$$;
COMMENT ON FUNCTION freshet.snowflake_dynamic_tables IS 'Internal: Snowflake''s table function.';

CREATE FUNCTION freshet.snowflake_task_history(
    scheduled_time_range_start timestamptz DEFAULT '-infinity', scheduled_time_range_end timestamptz DEFAULT 'infinity',
    result_limit bigint DEFAULT 100, task_name text DEFAULT NULL, error_only boolean DEFAULT false)
RETURNS TABLE (name text, database_name text, schema_name text, query_text text, condition_text text, state text,
    error_code text, error_message text, scheduled_time timestamptz, query_start_time timestamptz,
    next_scheduled_time timestamptz, completed_time timestamptz, attempt_number integer, run_id bigint)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT freshet.snowflake_name(parts[2]), freshet.snowflake_name(current_database()), freshet.snowflake_name(parts[1]),
           t.sql, t.condition, upper(h.state), NULL, h.error, h.started_at, h.started_at, t.next_run_at,
           h.started_at + h.duration, h.attempt, (1000 * extract(epoch FROM h.started_at))::bigint
    FROM freshet.tasks t CROSS JOIN parse_ident(t.name) parts JOIN freshet.task_history h ON h.name = t.name
    WHERE h.started_at BETWEEN scheduled_time_range_start AND scheduled_time_range_end
      AND freshet.has_name(parts[1], parts[2], task_name) AND (h.state = 'failed' OR NOT error_only)
    ORDER BY h.started_at DESC LIMIT result_limit
$$;
COMMENT ON FUNCTION freshet.snowflake_task_history IS 'Internal: Snowflake''s table function.';

GRANT EXECUTE ON FUNCTION
    freshet.run, freshet.snowflake_name, freshet.snowflake_names, freshet.show_dynamic_tables, freshet.show_streams,
    freshet.show_tasks, freshet.show_relations, freshet.describe, freshet.has_name,
    freshet.snowflake_dynamic_table_refresh_history, freshet.snowflake_dynamic_table_graph_history,
    freshet.snowflake_dynamic_tables, freshet.snowflake_task_history
TO PUBLIC;

-- Stages --------------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.stage_folder(stage regtype, path text)
RETURNS text STABLE STRICT LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN substring(obj_description(stage, 'pg_type') FROM '^A stage on the folder (.*)') || '/' || path;
COMMENT ON FUNCTION freshet.stage_folder IS 'Internal: the folder on the server that @stage/path stands for.';

CREATE FUNCTION freshet.vacate_stage(name text)
RETURNS void STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regtype(name) IS NOT NULL THEN
        EXECUTE format('DROP TYPE %s', to_regtype(name));
    END IF;
END $$;
COMMENT ON FUNCTION freshet.vacate_stage IS 'Internal: drops a stage or a file format that is to be replaced, if there is one.';

CREATE FUNCTION freshet.show_pipes()
RETURNS TABLE (name text, database_name text, schema_name text, definition text, owner text, pattern text,
    execution_state text, invalid_reason text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT freshet.snowflake_name(parts[2]), freshet.snowflake_name(current_database()), freshet.snowflake_name(parts[1]),
           format('COPY INTO %s FROM %L', p.target, 'file://' || p.directory), p.owner::text, p.pattern,
           CASE p.state WHEN 'active' THEN 'RUNNING' WHEN 'suspended' THEN 'PAUSED' ELSE 'STOPPED_MISSING_TABLE' END, p.last_error
    FROM freshet.pipes p, parse_ident(p.name) parts
$$;
COMMENT ON FUNCTION freshet.show_pipes IS 'Internal: the rows of SHOW PIPES.';

GRANT SELECT ON freshet.pipes, freshet.load_history, freshet.rejected_rows TO PUBLIC;
GRANT EXECUTE ON FUNCTION freshet.stage_folder, freshet.vacate_stage, freshet.show_pipes TO PUBLIC;

-- Deploys -------------------------------------------------------------------------------------------------------------

CREATE FUNCTION freshet.lock_out_readers(regclass)
RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lock_out_readers_wrapper';
COMMENT ON FUNCTION freshet.lock_out_readers IS
    'Internal: locks a relation for dbt''s DDL, without making queries queue behind the wait.';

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
SELECT pg_extension_config_dump('freshet.definitions', 'WHERE freshet.check_dump(name)');

GRANT EXECUTE ON FUNCTION freshet.check_dump, freshet.lock_out_readers TO PUBLIC;

-- Functions with more arguments ---------------------------------------------------------------------------------------

ALTER FUNCTION freshet.create_task RENAME TO replaced_create_task;
ALTER FUNCTION freshet.create_dynamic_table RENAME TO replaced_create_dynamic_table;

CREATE FUNCTION freshet.create_dynamic_table(
    name text, query text, target_lag text DEFAULT '1 minute', refresh_mode text DEFAULT 'auto',
    initialize text DEFAULT 'on_create', immutable_where text DEFAULT NULL,
    or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false, backfill_from regclass DEFAULT NULL)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'create_dynamic_table_v2_wrapper';
COMMENT ON FUNCTION freshet.create_dynamic_table IS
    'Creates a table that keeps itself equal to a query. target_lag: an interval from 100 ms up, downstream or '
    'manual. refresh_mode: auto, incremental or full. initialize: on_create or on_schedule. Rows that meet '
    'immutable_where are changed by no refresh, and can be copied from the table backfill_from. DROP TABLE removes it.';

CREATE FUNCTION freshet.create_task(
    name text, sql text, schedule text DEFAULT NULL, condition text DEFAULT NULL, after text[] DEFAULT NULL,
    timeout interval DEFAULT '1 hour', retries integer DEFAULT 0, suspend_after_failures integer DEFAULT 10,
    or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false,
    finalize text DEFAULT NULL, atomic boolean DEFAULT true)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'create_task_v2_wrapper';
COMMENT ON FUNCTION freshet.create_task IS
    'Creates a suspended task: SQL to run on a schedule, on a condition or after other tasks. schedule: an '
    'interval, five cron fields, or USING CRON with those and a time zone. finalize: the root after each of whose '
    'runs it runs. Unless it is atomic, each statement commits by itself. resume_task starts it.';

-- Each function takes over the grants of the one that it replaces.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH pairs AS (
            SELECT new.oid::regprocedure AS new, old.oid::regprocedure AS old,
                   coalesce(new.proacl, acldefault('f', new.proowner)) AS new_grants,
                   coalesce(old.proacl, acldefault('f', old.proowner)) AS old_grants
            FROM pg_proc old JOIN pg_proc new ON old.proname = 'replaced_' || new.proname
            WHERE old.pronamespace = 'freshet'::regnamespace AND new.pronamespace = old.pronamespace)
        SELECT format('REVOKE ALL ON FUNCTION %s FROM %s', new, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pairs, aclexplode(new_grants) WHERE grantee NOT IN (SELECT kept.grantee FROM aclexplode(old_grants) kept)
        UNION ALL
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s %s', new, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM pairs, aclexplode(old_grants)
        UNION ALL
        SELECT format('DROP FUNCTION %s', old) FROM pairs
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Comments ------------------------------------------------------------------------------------------------------------

COMMENT ON FUNCTION freshet.advance_stream IS
    'Consumes the rows that the last read of the stream has shown, or all pending rows if nobody has read it.';
COMMENT ON FUNCTION freshet.assign_stream IS
    'Notes the table that consumes a stream. The dbt package lets no other model read it. NULL clears the note.';
COMMENT ON FUNCTION freshet.create_stream IS
    'Creates a view of the changes to a table or a view, which a statement consumes by reading it and writing. mode: '
    'standard (the net change per key), append_only or changelog. DROP VIEW removes it.';
COMMENT ON FUNCTION freshet.migrate_logs IS 'Internal: gives the logs of an earlier release this one''s index and guard.';
COMMENT ON FUNCTION freshet.shown_error IS 'Internal: an error''s message, if the caller is the owner.';
COMMENT ON FUNCTION freshet.wake IS 'Internal: true. Planning it starts the scheduler.';
COMMENT ON FUNCTION freshet.wake_at_login IS 'Internal: starts the scheduler when a client connects, and never fails.';
COMMENT ON VIEW freshet.task_states IS 'Internal: each task, with what follows from its anchor and its last attempt.';
COMMENT ON VIEW freshet.unvouched IS 'Internal: the relations that a superuser owns and has not vouched for.';
COMMENT ON VIEW freshet.wakers IS 'Internal: the statistics objects by which a query starts the scheduler.';
COMMENT ON TABLE freshet.authors IS 'Internal: who owned each object when it was defined or handed over.';
COMMENT ON TABLE freshet.task_skips IS 'Internal: the last turn that each task skipped.';
