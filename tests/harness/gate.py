"""Stops a scheduled refresh in the middle of its query. It sleeps, because it would give way to a lock."""

GATE = """CREATE FUNCTION gate(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
    WHILE NOT pg_try_advisory_lock_shared(7) LOOP PERFORM pg_sleep(0.01); END LOOP;
    PERFORM pg_advisory_unlock_shared(7); RETURN n; END $$"""

AT_GATE = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"


def close_gate(db):
    db.execute("SELECT pg_advisory_lock(7)")


def open_gate(db):
    db.execute("SELECT pg_advisory_unlock(7)")


def wait_at_gate(db, count=1):
    db.wait_for(f"count(*) = {count} {AT_GATE}")
