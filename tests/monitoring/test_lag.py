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


@pytest.mark.parametrize(
    "middle",
    [
        "CREATE VIEW middle AS TABLE parent",
        "SELECT freshet.create_live_view('middle', 'parent')",
        "SELECT freshet.create_history('middle', 'parent', key => '{n}', target_lag => 'downstream')",
        "SELECT freshet.create_snapshot('middle', 'TABLE parent', '{n}', target_lag => 'downstream')",
    ],
    ids=["view", "live view", "history", "snapshot"],
)
def test_the_age_of_a_change_passes_through_any_kind_of_relation(db, middle):
    db.create("parent", "TABLE loaves")
    db.execute(middle)
    db.create("child", "SELECT n FROM middle", refresh_mode="auto")
    baked = bake(db)
    db.refresh("child")
    assert db.status("child").data_timestamp < baked
    db.refresh("parent")
    assert db.status("child").data_timestamp < baked
    db.refresh("child")
    assert db.status("child").data_timestamp > baked


def test_the_lag_starts_at_the_first_commit_and_its_cost_does_not_grow_with_the_backlog(db, connect):
    db.create("slices", "TABLE loaves")
    with (slow := connect()).transaction():
        slow.execute("INSERT INTO loaves SELECT generate_series(1, 50000)")
        before = db.value("SELECT clock_timestamp()")
        baked = bake(db)
    for _ in range(100):
        bake(db)
    read = "SELECT pg_stat_get_xact_tuples_returned(oid) FROM pg_class WHERE relname ~ '^log_[0-9]+_(era|pkey)'"
    with (watcher := connect()).transaction():
        assert before < watcher.status("slices").data_timestamp < baked
        assert 0 < watcher.value(read) < 30


def go_back(db, hours):
    """Makes it seem that the tables were created so many hours ago, and have had no refresh since."""
    db.execute(f"""ALTER TABLE freshet.definitions DISABLE TRIGGER guard;
        ALTER TABLE freshet.tallies DISABLE TRIGGER guard;
        UPDATE freshet.definitions SET data_timestamp = data_timestamp - interval '{hours} hours';
        UPDATE freshet.tallies SET lags_since = lags_since - interval '{hours} hours',
            lags_until = lags_until - interval '{hours} hours'""")


def backdate_changes(db, minutes):
    log = db.value("SELECT 'freshet.log_' || id FROM freshet.logs WHERE source = 'loaves'::regclass")
    db.execute(f"""ALTER TABLE {log} DISABLE TRIGGER freshet_refuse_write;
        UPDATE {log} SET committed_at = committed_at - interval '{minutes} minutes'""")


def last_day(db, name):
    """The share of the time within the lag, and the highest lag in minutes."""
    status = db.status(name)
    share = status.time_within_lag and round(status.time_within_lag, 2)
    return share, round(status.max_lag / timedelta(minutes=1))


def test_the_last_day_counts_a_lag_while_it_lasts_and_after_it_has_ended(db):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = off")
    db.create("parent", "TABLE loaves")
    db.create("child", "TABLE parent", target_lag="10 minutes")
    db.create("untouched", "TABLE parent", target_lag="25 minutes")
    go_back(db, hours=1)
    assert (last_day(db, "parent"), last_day(db, "child")) == ((None, 0), (1, 0))

    # The change cancels out, so no table but the first gets to see it.
    db.execute("INSERT INTO loaves VALUES (2); DELETE FROM loaves WHERE n = 2")
    backdate_changes(db, minutes=40)
    expected = [(None, 40), (0.5, 40), (0.75, 40)]
    assert [last_day(db, name) for name in ("parent", "child", "untouched")] == expected
    db.refresh("parent")
    assert db.status("child").lag == NONE
    assert [last_day(db, name) for name in ("parent", "child", "untouched")] == expected


def test_a_table_without_data_has_no_last_day(db):
    db.create("later", "TABLE loaves", initialize="on_schedule")
    assert (db.status("later").time_within_lag, db.status("later").max_lag) == (None, None)


def test_a_loop_over_the_view_sees_what_its_own_refreshes_have_done(db):
    db.create("slices", "TABLE loaves")
    bake(db)
    db.execute("""DO $$ DECLARE late record; BEGIN
        FOR late IN SELECT name, lag FROM freshet.dynamic_tables, generate_series(1, 100) LOOP
            ASSERT late.lag > '0';
            PERFORM freshet.refresh(late.name);
            ASSERT (SELECT lag FROM freshet.dynamic_tables) = '0';
            EXIT;
        END LOOP; END $$""")
