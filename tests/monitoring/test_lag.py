"""`lag` and `data_timestamp` tell how old the sources' data is."""

from datetime import timedelta

import pytest

NONE = timedelta(0)


@pytest.fixture(autouse=True)
def loaves(db):
    db.execute("CREATE TABLE loaves (n int); INSERT INTO loaves VALUES (1)")


def bake(db):
    """Gives a time at which the change had been committed."""
    db.execute("INSERT INTO loaves VALUES (2)")
    return db.value("SELECT clock_timestamp()")


def test_a_table_is_as_old_as_a_manual_one_upstream(db):
    db.create("parent", "TABLE loaves")
    db.create("child", "TABLE parent", target_lag="downstream")
    db.create("grandchild", "TABLE child")
    assert db.status("grandchild").lag == NONE
    baked = bake(db)
    assert db.refresh("grandchild", rebuild=True).data_timestamp < baked
    assert db.status("grandchild").data_timestamp < baked
    db.refresh("parent")
    assert db.status("grandchild").data_timestamp < baked
    assert db.refresh("grandchild").data_timestamp > baked
    assert db.status("grandchild").lag == NONE


def test_a_table_below_a_suspended_one_misses_its_lag(db):
    db.create("parent", "TABLE loaves", target_lag="100 ms")
    db.create("child", "TABLE parent", target_lag="100 ms")
    db.execute("SELECT freshet.suspend('parent')")
    bake(db)
    db.wait_for("EXISTS (SELECT FROM freshet.health WHERE object = 'child' AND hint LIKE '%suspended%')")
    db.execute("SELECT freshet.resume('parent')")
    db.wait_for("NOT EXISTS (TABLE freshet.health)")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW shares AS SELECT half(n) + 1 AS n FROM loaves",
        "CREATE OR REPLACE FUNCTION half(n int) RETURNS int IMMUTABLE RETURN n / 3",
    ],
    ids=["view", "function"],
)
def test_a_table_lags_from_when_its_query_means_something_else(db, change):
    db.execute("""CREATE FUNCTION half(n int) RETURNS int IMMUTABLE RETURN n / 2;
        CREATE VIEW shares AS SELECT half(n) AS n FROM loaves""")
    db.create("slices", "TABLE shares")
    assert db.status("slices").lag == NONE
    db.execute(change)
    assert db.status("slices").lag > NONE
    db.refresh("slices")
    assert db.status("slices").lag == NONE


def test_the_lag_is_told_without_waiting_for_a_source_or_keeping_it_locked(db, connect):
    db.create("slices", "TABLE loaves")
    watcher = connect()
    with db.transaction():
        db.execute("LOCK loaves")
        assert watcher.status("slices").lag == NONE
    with watcher.transaction(), db.transaction():
        assert watcher.status("slices").lag == NONE
        db.execute("LOCK loaves NOWAIT")
