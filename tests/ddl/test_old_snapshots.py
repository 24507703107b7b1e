"""Some DDL is not hidden from a snapshot that was taken before it, and no refresh may act on such a mixture."""

import pytest

from harness.connection import refused
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")

OLD_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT"


@pytest.mark.parametrize("command", ["TRUNCATE orders", "ALTER TABLE orders ADD luck float8 DEFAULT random()"])
def test_a_snapshot_that_would_find_a_source_empty_refreshes_nothing(db, connect, command):
    db.create("largest", "SELECT region, max(amount) FROM orders GROUP BY region")
    db.execute("SELECT freshet.create_stream('changes', 'orders')")
    db.execute("SELECT freshet.create_snapshot('seen', 'SELECT id, amount FROM orders', '{id}')")
    db.execute("DELETE FROM orders WHERE id = 2")
    callers = {name: connect() for name in ["largest", "seen"]}
    for caller in callers.values():
        caller.execute(OLD_SNAPSHOT)
    db.execute(command)
    for name, caller in callers.items():
        with refused("40001", naming=[name]):
            caller.refresh(name)
        caller.rollback()
    db.check("largest")


def test_a_view_is_read_as_it_is_now(db, connect):
    db.execute("CREATE TABLE returns AS SELECT 9 AS id; CREATE VIEW staged AS TABLE returns")
    db.create("copied", "TABLE staged")
    (caller := connect()).execute(OLD_SNAPSHOT)
    db.execute("CREATE OR REPLACE VIEW staged AS SELECT id FROM orders; DROP TABLE returns CASCADE")
    assert caller.column("SELECT freshet.explain('copied')")
    caller.rollback()
    db.check("copied")


def test_a_refresh_during_which_a_partition_is_attached_starts_again(db, connect):
    db.execute("""CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE spare AS SELECT 4 AS id;
        CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN n; END'""")
    db.create("gated", "SELECT gate(id) AS id FROM orders", target_lag="downstream")
    db.create("both_sides", "SELECT id FROM gated UNION ALL TABLE parts")
    db.execute("INSERT INTO orders VALUES (4); SELECT pg_advisory_lock(7)")
    verify = in_background((caller := connect()).row, "SELECT * FROM freshet.verify('both_sides')")
    db.wait_until_blocking(caller, verify)
    db.execute("ALTER TABLE parts ATTACH PARTITION spare DEFAULT")
    db.execute("SELECT pg_advisory_unlock(7)")
    assert verify.result() == (0, 0)
    db.assert_same("both_sides")
