"""A long call shows its stage in pg_stat_activity, and can be cancelled."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

# Waits in the middle of a query for as long as someone holds advisory lock 1.
GATE = """CREATE FUNCTION gate(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN v; END $$"""
QUERY = "SELECT id, gate(id) AS passed FROM orders"
CREATE = f"SELECT freshet.create_dynamic_table('other', '{QUERY}', 'manual')"


@pytest.fixture(autouse=True)
def gated(db, shop):
    db.execute(GATE)
    db.create("gated", QUERY, target_lag="downstream")
    db.create("counted", "SELECT count(*) FROM gated")


@pytest.mark.parametrize(
    ("change", "call", "stage"),
    [
        ("", CREATE, "filling other"),
        ("UPDATE orders SET id = -id", "SELECT freshet.refresh('counted')", "refreshing gated"),
        ("", "SELECT freshet.refresh('gated', true)", "recomputing gated: a rebuild was asked for"),
        ("", "SELECT freshet.verify('gated')", "comparing gated with its query"),
    ],
)
def test_a_call_shows_its_stage_and_a_cancel_loses_nothing(db, connect, change, call, stage):
    caller = connect()
    db.execute(f"{change}; SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(caller.execute, call)
        db.wait_until_blocking(caller, running)
        shown = db.value("SELECT query FROM pg_stat_activity WHERE pid = %s", [caller.pid])
        db.execute("SELECT pg_cancel_backend(%s)", [caller.pid])
        with pytest.raises(psycopg.errors.QueryCanceled):
            running.result()
    assert shown.replace("public.", "") == f"/* freshet: {stage} */ {call}"
    db.execute("SELECT pg_advisory_unlock(1)")
    caller.check("gated")


def test_the_statement_and_its_id_are_shown_again_afterwards(db):
    db.execute("SET compute_query_id = on")
    statement = """SELECT (SELECT (query, query_id IS NOT NULL)::text FROM pg_stat_get_activity(pg_backend_pid())
        WHERE done.action = 'full') FROM freshet.refresh('gated', true) done"""
    assert db.value(statement) == db.value("SELECT (%s::text, true)::text", [statement])


def test_workers_are_named_and_show_their_table(db):
    db.execute("SELECT freshet.alter_dynamic_table('gated', '100 ms')")
    db.execute("""CREATE OR REPLACE FUNCTION gate(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_sleep(600) WHERE v < 0; RETURN v; END $$; UPDATE orders SET id = -id""")
    processes = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type LIKE 'freshet%'"
    db.wait_for(f"EXISTS (SELECT {processes} AND wait_event = 'PgSleep')")
    shown = dict(db.rows(f"SELECT backend_type, query {processes} ORDER BY state = 'active'"))
    assert shown.keys() == {"freshet scheduler", "freshet worker"}
    assert shown["freshet worker"].startswith("/* freshet: re")
    assert "public.gated" in shown["freshet worker"]
