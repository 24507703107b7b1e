"""A refresh that is cut short loses nothing and repeats nothing."""

import pytest

from harness.shop import TOTALS, add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_pending_and_prepared_changes_survive_a_restart(server, db, connect, totals, mode):
    add_order(db, 4)
    connect().execute("BEGIN; INSERT INTO orders VALUES (5, 'west', 1)")
    db.execute("BEGIN; INSERT INTO orders VALUES (6, 'east', 1); PREPARE TRANSACTION 'order'")
    server.restart(mode)
    db = connect()
    assert db.check("totals") == "incremental"
    db.check_each(["COMMIT PREPARED 'order'"], "totals")


@pytest.mark.parametrize("how", ["cancel", "terminate", "kill"])
def test_a_refresh_that_is_stopped_halfway_leaves_the_pipeline_as_it_was(server, db, connect, how):
    db.execute("""CREATE FUNCTION gate(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN n; END'""")
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("gated", "SELECT region, gate(total) AS total FROM totals")
    before = db.bag("TABLE totals")
    add_order(db, 4)

    db.execute("SELECT pg_advisory_lock(7)")
    victim = connect()
    refresh = in_background(victim.refresh, "gated")
    db.wait_until_blocking(victim, refresh)
    if how == "kill":
        server.kill(victim.pid)
    else:
        db.execute(f"SELECT pg_{how}_backend({victim.pid})")
    assert refresh.exception()
    db.close()

    survivor = victim if how == "cancel" else server.connect(db.database)
    assert survivor.bag("TABLE totals") == before
    add_order(survivor, 5)
    assert survivor.check("gated") == "incremental"
    survivor.assert_same("totals")
