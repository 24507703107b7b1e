-- Migrates the stored objects that are not members of the extension, such as logs, to this release. The update script
-- runs these migrations, and so does the restore of an earlier release's dump.

-- A log of 0.1.0 has a primary key, so pg_repack would copy the log and miss changes. Such a log also lacks the trigger
-- that refuses direct writes.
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
COMMENT ON FUNCTION freshet.migrate_logs IS 'Internal: gives the logs of an earlier release this one''s index and guard.';
