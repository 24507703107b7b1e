-- The functions that triggers, generated SQL and the views call, and the event triggers that follow DDL.

CREATE FUNCTION freshet.capture()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'capture_wrapper';
COMMENT ON FUNCTION freshet.capture IS 'Internal: logs the changes to a source.';

CREATE FUNCTION freshet.refuse_write()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'refuse_write_wrapper';
COMMENT ON FUNCTION freshet.refuse_write IS 'Internal: refuses direct writes to a dynamic table.';

CREATE FUNCTION freshet.key_hash(VARIADIC "any")
RETURNS integer IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_hash_wrapper';
COMMENT ON FUNCTION freshet.key_hash IS
    'Internal: a hash that is the same for equal keys, of any types and with NULLs.';

CREATE FUNCTION freshet.row_image(VARIADIC "any")
RETURNS bytea IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'row_image_wrapper';
COMMENT ON FUNCTION freshet.row_image IS 'Internal: bytes that are the same only for identical values.';

CREATE FUNCTION freshet.missing_row()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'missing_row_wrapper';
COMMENT ON FUNCTION freshet.missing_row IS 'Internal: reports that a refresh deleted more rows than a group had.';

CREATE FUNCTION freshet.limit_recursion(amount bigint, most bigint)
RETURNS boolean STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'limit_recursion_wrapper';
COMMENT ON FUNCTION freshet.limit_recursion IS 'Internal: adds up its amounts, and fails once they are too many.';

CREATE FUNCTION freshet.too_many_rows(bigint)
RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'too_many_rows_wrapper';
COMMENT ON FUNCTION freshet.too_many_rows IS 'Internal: reports that a scalar subquery has more than one row.';

CREATE FUNCTION freshet.keep_first(anyelement, anyelement)
RETURNS anyelement IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT $1';
COMMENT ON FUNCTION freshet.keep_first IS 'Internal: the step of any_value.';

CREATE AGGREGATE freshet.any_value(anyelement) (SFUNC = freshet.keep_first, STYPE = anyelement, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.any_value(anyelement) IS 'Internal: one of the values that are not NULL.';

CREATE FUNCTION freshet.live_changes(regclass, anyelement)
RETURNS TABLE (removed tid, added anyelement) STABLE ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'live_changes_wrapper';
COMMENT ON FUNCTION freshet.live_changes IS 'Internal: the rows that a refresh would delete and insert.';

CREATE FUNCTION freshet.lock_out_readers(regclass)
RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lock_out_readers_wrapper';
COMMENT ON FUNCTION freshet.lock_out_readers IS
    'Internal: locks a relation for dbt''s DDL, without making queries queue behind the wait.';

CREATE FUNCTION freshet.is_visible(regclass)
RETURNS boolean STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'is_visible_wrapper';
COMMENT ON FUNCTION freshet.is_visible IS
    'Internal: whether the current role owns or may read a relation, or is in pg_monitor.';

CREATE FUNCTION freshet.scheduler_status()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'scheduler_status_wrapper';
COMMENT ON FUNCTION freshet.scheduler_status IS 'Internal: starts the scheduler if it is needed, and tells how it is.';

CREATE FUNCTION freshet.before_command()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'before_command_wrapper';
COMMENT ON FUNCTION freshet.before_command IS 'Internal: notes how a source is before DDL changes it.';

CREATE FUNCTION freshet.after_command()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'after_command_wrapper';
COMMENT ON FUNCTION freshet.after_command IS 'Internal: lets the readers of a source follow what DDL has done to it.';

CREATE FUNCTION freshet.after_drop()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'after_drop_wrapper';
COMMENT ON FUNCTION freshet.after_drop IS 'Internal: refuses to drop what is read, and forgets dropped tables.';

CREATE EVENT TRIGGER freshet_before_command ON ddl_command_start
EXECUTE FUNCTION freshet.before_command();
CREATE EVENT TRIGGER freshet_after_command ON ddl_command_end
EXECUTE FUNCTION freshet.after_command();
CREATE EVENT TRIGGER freshet_after_drop ON sql_drop
EXECUTE FUNCTION freshet.after_drop();

ALTER EVENT TRIGGER freshet_before_command ENABLE ALWAYS;
ALTER EVENT TRIGGER freshet_after_command ENABLE ALWAYS;
ALTER EVENT TRIGGER freshet_after_drop ENABLE ALWAYS;
