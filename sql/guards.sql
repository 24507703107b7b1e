-- The rights and guards on freshet's own objects, and the event triggers that notice a restore or a new owner.
-- This file runs last, when all those objects exist.

CREATE FUNCTION freshet.guard_catalog()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'guard_catalog_wrapper';
COMMENT ON FUNCTION freshet.guard_catalog IS 'Internal: lets only freshet and a restore write to freshet''s tables.';

CREATE FUNCTION freshet.note_restore()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'note_restore_wrapper';
COMMENT ON FUNCTION freshet.note_restore IS 'Internal: pauses freshet once a restore begins to drop its objects.';

CREATE EVENT TRIGGER freshet_note_restore ON sql_drop WHEN TAG IN ('DROP TRIGGER', 'DROP TYPE')
EXECUTE FUNCTION freshet.note_restore();
ALTER EVENT TRIGGER freshet_note_restore ENABLE ALWAYS;

-- This trigger notes new owners, and the triggers and constraints that a restore creates. It calls note_restore too,
-- because a session that has loaded an earlier release's library would not find a new function.
CREATE EVENT TRIGGER freshet_note_owner ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER TYPE', 'CREATE TRIGGER') EXECUTE FUNCTION freshet.note_restore();
ALTER EVENT TRIGGER freshet_note_owner ENABLE ALWAYS;

DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH own AS (
            SELECT c.oid::regclass AS name, relkind, relacl, relowner
            FROM pg_class c JOIN pg_depend d ON (d.classid, d.objid) = (c.tableoid, c.oid)
            JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
            WHERE extname = 'freshet' AND deptype = 'e'),
        -- ALTER DEFAULT PRIVILEGES applies to what an extension creates, too.
        granted (object, grantee) AS (
            SELECT name::text, grantee FROM own, aclexplode(relacl) WHERE grantee <> relowner
            UNION
            SELECT 'SCHEMA freshet', grantee FROM pg_namespace, aclexplode(nspacl)
            WHERE nspname = 'freshet' AND grantee <> nspowner)
        SELECT format('REVOKE ALL ON %s FROM %s', object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM granted
        UNION ALL
        SELECT format('CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
                       EXECUTE FUNCTION freshet.guard_catalog();
                       ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard, REPLICA IDENTITY FULL', name)
        FROM own WHERE relkind = 'r'
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA freshet TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA freshet TO PUBLIC;
GRANT SELECT ON freshet.dynamic_tables, freshet.refresh_history, freshet.lineage, freshet.streams, freshet.tasks,
    freshet.task_history, freshet.change_logs, freshet.locks, freshet.health, freshet.dependents, freshet.activity,
    freshet.refresh_totals, freshet.storage, freshet.expectations,
    freshet.pipes, freshet.load_history, freshet.rejected_rows
TO PUBLIC;
GRANT SELECT ON freshet.shards TO PUBLIC;
GRANT SELECT, INSERT ON freshet.hub_line TO PUBLIC;
