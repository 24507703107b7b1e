"""The record of a refresh has an id, the rows that it read, and the lag that the table had reached."""

import pytest

from harness.cost import counting

LAST = "FROM freshet.refresh_history WHERE name = %s::regclass ORDER BY id DESC LIMIT 1"


@pytest.fixture(autouse=True)
def loaves(db):
    db.execute("CREATE TABLE loaves (n int PRIMARY KEY); INSERT INTO loaves VALUES (1)")


def bake(db, n):
    """Gives the times between which the change was committed."""
    before = db.value("SELECT clock_timestamp()")
    db.execute("INSERT INTO loaves VALUES (%s)", [n])
    return before, db.value("SELECT clock_timestamp()")


def complete_up_to(db, name):
    """The moment from which the last record counts its lag."""
    return db.value(f"SELECT started_at + duration - lag {LAST}", [name])


def test_ids_rise_across_tables(db):
    db.create("first", "TABLE loaves")
    db.create("second", "TABLE loaves")
    bake(db, 2)
    db.refresh("first")
    assert db.column("SELECT id FROM freshet.refresh_history ORDER BY started_at") == [1, 2, 3]


@pytest.mark.parametrize(
    "create",
    [
        "create_dynamic_table('slices', 'TABLE loaves', 'manual')",
        "create_history('slices', 'loaves', target_lag => 'manual')",
    ],
)
def test_the_lag_counts_from_the_first_change_and_not_from_the_last_refresh(db, create):
    db.execute(f"SELECT freshet.{create}")
    assert db.value(f"SELECT lag {LAST}", ["slices"]) is None
    before, after = bake(db, 2)
    bake(db, 3)
    shown = db.status("slices").data_timestamp
    db.refresh("slices")
    assert before < complete_up_to(db, "slices") == shown < after


def test_an_edit_of_an_idle_table_is_not_late(db):
    db.create("slices", "TABLE loaves", immutable_where="n < 0")
    before = db.value("SELECT clock_timestamp()")
    db.create("slices", "SELECT n FROM loaves WHERE n > 0", or_replace=True)
    assert complete_up_to(db, "slices") > before


def test_the_lag_counts_from_the_first_change_that_a_manual_table_upstream_holds_back(db):
    db.execute("CREATE TABLE rolls (n int)")
    db.create("parent", "TABLE loaves")
    db.create("child", "TABLE parent UNION ALL TABLE rolls")
    before, after = bake(db, 2)
    db.execute("INSERT INTO rolls VALUES (1)")
    db.refresh("child")
    assert before < complete_up_to(db, "child") < after


def test_a_failed_refresh_and_its_readers_have_a_lag(db):
    db.create("parent", "SELECT 1 / n AS share FROM loaves", target_lag="100 ms")
    db.create("child", "TABLE parent", target_lag="100 ms")
    before, after = bake(db, 0)
    db.wait_for("EXISTS (SELECT FROM freshet.refresh_history WHERE state = 'upstream_failed')")
    assert before < complete_up_to(db, "parent") < after
    assert before < complete_up_to(db, "child") < after


def test_the_rows_read_are_those_that_postgresql_counts(db):
    db.execute("INSERT INTO loaves SELECT generate_series(2, 500)")
    db.create("pairs", "SELECT a.n FROM loaves a JOIN loaves b ON b.n = a.n")
    db.execute("DELETE FROM loaves WHERE n % 50 = 0")
    for rebuild in False, True:
        with counting(db, ["loaves", "pairs"]) as read:
            db.refresh("pairs", rebuild)
        assert db.value(f"SELECT rows_read {LAST}", ["pairs"]) == read.rows > 0


def test_a_refresh_leaves_lastval_alone(db):
    db.create("baked", "TABLE loaves")
    db.execute("CREATE SEQUENCE ovens START 500; INSERT INTO loaves VALUES (nextval('ovens'))")
    db.refresh("baked")
    assert db.value("SELECT lastval()") == 500
