-- Without preloading, something has to load the library after a restart, or no scheduler starts.

-- Each dynamic table, snapshot and history has a statistics object, freshet.wake_ID, on a call of this function.
-- The planner simplifies that call whenever it opens the table. To do so it calls the support function, which loads
-- the library.
CREATE FUNCTION freshet.wake()
RETURNS boolean STABLE PARALLEL SAFE SUPPORT freshet.mark_plan LANGUAGE sql AS 'SELECT true';
COMMENT ON FUNCTION freshet.wake IS 'Internal: true. Planning it starts the scheduler.';

CREATE VIEW freshet.wakers AS
SELECT stxrelid::regclass AS relation, stxname::text AS name
FROM pg_statistic_ext WHERE stxnamespace = 'freshet'::regnamespace AND starts_with(stxname, 'wake_');
COMMENT ON VIEW freshet.wakers IS 'Internal: the statistics objects by which a query starts the scheduler.';

-- This function is not written in C, because a missing library would then fail every login.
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
COMMENT ON FUNCTION freshet.wake_at_login IS 'Internal: starts the scheduler when a client connects, and never fails.';

-- Login triggers need PostgreSQL 17. After pg_upgrade from an earlier version, the scheduler adds this trigger.
DO $$ BEGIN
    IF current_setting('server_version_num')::integer >= 170000 THEN
        CREATE EVENT TRIGGER freshet_login ON login EXECUTE FUNCTION freshet.wake_at_login();
        ALTER EVENT TRIGGER freshet_login ENABLE ALWAYS;
    END IF;
END $$;
