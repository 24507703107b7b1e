"""Refreshes in the background.

To show that something does not happen, a test waits for a witness table that the scheduler does refresh.
"""

import itertools
import time

import pytest

from harness.cluster import Cluster
from harness.waiting import wait_until

SOURCE = "CREATE TABLE events (n int); INSERT INTO events VALUES (1)"
RATIOS = "SELECT 6 / n AS ratio FROM events"
LAG = "100 ms"
WORKERS = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type LIKE 'freshet%'"


@pytest.fixture
def events(db):
    db.execute(SOURCE)


def schedule(db, name, query="TABLE events", lag=LAG, **options):
    db.create(name, query, target_lag=lag, **options)


def add(db, n, seen_in):
    db.execute("INSERT INTO events VALUES (%s)", [n])
    db.wait_for(f"EXISTS (SELECT FROM {seen_in} WHERE n = {n})")


def wait_for_history(db, name, state):
    db.wait_for(f"EXISTS (SELECT FROM freshet.refresh_history WHERE name = '{name}'::regclass AND state = '{state}')")


def test_tables_are_refreshed_without_preloading_or_a_connected_creator(db, connect):
    assert db.value("SHOW shared_preload_libraries") == ""
    with connect() as creator, creator.transaction():
        creator.execute(SOURCE)
        schedule(creator, "copied", initialize="on_schedule")
        time.sleep(0.5)  # A scheduler that looks now finds nothing to do.
    db.wait_for("EXISTS (TABLE copied)")
    add(db, 2, seen_in="copied")
    assert db.column("SELECT action FROM freshet.refresh_history ORDER BY started_at") == ["initialize", "incremental"]


def test_on_schedule_does_not_wait_for_a_long_lag_to_pass(db, events):
    schedule(db, "copied", lag="1 day", initialize="on_schedule")
    db.wait_for("EXISTS (TABLE copied)")
    assert db.status("copied").state == "active"


def test_a_table_whose_sources_are_not_captured_is_refreshed_on_schedule(db):
    db.execute("CREATE UNLOGGED TABLE events (n int)")
    schedule(db, "copied", refresh_mode="auto")
    add(db, 2, seen_in="copied")
    db.assert_same("copied")


def test_a_late_commit_is_picked_up_with_no_further_write(db, connect, events):
    schedule(db, "copied")
    connect().execute("BEGIN; INSERT INTO events VALUES (2); PREPARE TRANSACTION 'late'")
    add(db, 3, seen_in="copied")
    db.execute("COMMIT PREPARED 'late'")
    db.wait_for("count(*) = 3 FROM copied")
    db.assert_same("copied")


def test_a_reader_pulls_downstream_and_slower_tables_along_but_not_manual_ones(db, events):
    for name, lag in [("pulled", "downstream"), ("slow", "1 hour"), ("by_hand", "manual"), ("unread", "downstream")]:
        schedule(db, name, lag=lag)
    schedule(db, "reader", "TABLE pulled UNION ALL TABLE slow UNION ALL TABLE by_hand")
    add(db, 2, seen_in="reader")
    db.assert_same("reader", "VALUES (1), (1), (1), (2), (2)")
    db.assert_same("unread", "VALUES (1)")
    db.refresh("by_hand")
    db.wait_for("count(*) = 6 FROM reader")


def test_altering_the_lag_starts_and_stops_the_schedule(db, events):
    schedule(db, "copied", lag="manual")
    db.execute("SELECT freshet.alter_dynamic_table('copied', %s)", [LAG])
    add(db, 2, seen_in="copied")
    db.execute("SELECT freshet.alter_dynamic_table('copied', 'manual')")
    schedule(db, "witness")
    add(db, 3, seen_in="witness")
    add(db, 4, seen_in="witness")
    db.assert_same("copied", "VALUES (1), (2)")


def test_a_suspended_table_stands_still_and_catches_up_on_resume(db, events):
    schedule(db, "paused")
    schedule(db, "witness")
    db.execute("SELECT freshet.suspend('paused')")
    add(db, 2, seen_in="witness")
    add(db, 3, seen_in="witness")
    db.assert_same("paused", "VALUES (1)")
    db.execute("SELECT freshet.resume('paused')")
    db.wait_for("count(*) = 3 FROM paused")


def test_failures_are_retried_with_backoff_until_the_table_catches_up(db, events):
    schedule(db, "ratios", RATIOS)
    db.execute("INSERT INTO events VALUES (0), (2)")
    db.wait_for("count(*) >= 6 FROM freshet.refresh_history WHERE state = 'failed'")
    failures = db.rows("SELECT started_at, error FROM freshet.refresh_history WHERE state = 'failed' ORDER BY 1")
    assert {error for _, error in failures} == {"division by zero"}
    # A slow machine only lengthens the waits, so their lower bounds hold anywhere.
    waits = [(later - earlier).total_seconds() for (earlier, _), (later, _) in itertools.pairwise(failures)]
    assert all(wait >= 0.09 * 2**number for number, wait in enumerate(waits)), waits
    status = db.status("ratios")
    assert (status.state, status.last_error) == ("active", "division by zero")
    db.assert_same("ratios", "VALUES (6)")

    db.execute("DELETE FROM events WHERE n = 0")
    db.wait_for("count(*) = 2 FROM ratios")
    db.wait_for("NOT EXISTS (TABLE freshet.health)")
    assert db.status("ratios").last_error is None


def test_a_slow_failure_is_followed_by_ten_times_as_long_a_wait(db, events):
    db.execute("""CREATE FUNCTION slowly(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.1) WHERE n = 0; RETURN 6 / n; END'""")
    schedule(db, "ratios", "SELECT slowly(n) FROM events")
    db.execute("INSERT INTO events VALUES (0)")
    wait_for_history(db, "ratios", "failed")
    assert db.value("""SELECT bool_and(retry_at - started_at > '1 second')
        FROM freshet.definitions JOIN freshet.refreshes USING (name) WHERE state = 'failed'""")


def test_a_table_that_failed_is_in_health_until_a_refresh_succeeds(db, events):
    schedule(db, "ratios", RATIOS)
    db.execute("INSERT INTO events VALUES (0)")
    wait_for_history(db, "ratios", "failed")
    failed = "SELECT object FROM freshet.health WHERE problem = 'the last refresh failed: division by zero'"
    with db.transaction():
        for call in ("suspend('ratios')", "resume('ratios')", "alter_dynamic_table('ratios', 'manual')"):
            db.execute(f"SELECT freshet.{call}")
            assert db.column(failed) == ["ratios"]
    db.execute("DELETE FROM events WHERE n = 0")
    db.refresh("ratios")
    assert db.rows("TABLE freshet.health") == []


def test_a_failure_is_reported_downstream_and_starves_no_other_table(db, events):
    for name in ("bad_1", "bad_2", "bad_3"):
        schedule(db, name, RATIOS)
    schedule(db, "reader", "TABLE bad_1")
    schedule(db, "good")
    for n in (0, 2, 3):
        add(db, n, seen_in="good")
    wait_for_history(db, "bad_1", "failed")
    wait_for_history(db, "reader", "upstream_failed")
    db.assert_same("reader", "VALUES (6)")


def test_giving_way_to_a_lock_is_no_failure_and_starves_no_other_table(db, connect, events):
    for name in ("locked_1", "locked_2", "locked_3", "free"):
        schedule(db, name)
    with (blocker := connect()).transaction():
        blocker.execute("LOCK locked_1, locked_2, locked_3 IN SHARE MODE")
        for n in range(2, 6):
            add(db, n, seen_in="free")
    db.wait_for("count(*) = 15 FROM (TABLE locked_1 UNION ALL TABLE locked_2 UNION ALL TABLE locked_3) t")
    assert db.column("SELECT DISTINCT state FROM freshet.refresh_history") == ["succeeded"]


@pytest.mark.parametrize("order", [("events", "copied"), ("copied", "events")], ids=["source_first", "table_first"])
def test_the_scheduler_never_deadlocks_a_users_transaction(db, events, order):
    schedule(db, "copied", refresh_mode="full")
    for n in (2, 3):
        db.execute("INSERT INTO events VALUES (%s)", [n])
        with db.transaction():
            db.execute(f"LOCK {order[0]}")
            time.sleep(0.3)  # The refresh falls due, takes what locks it can and meets this one.
            db.execute(f"LOCK {order[1]}")
    db.wait_for("count(*) = 3 FROM copied")
    assert db.column("SELECT DISTINCT state FROM freshet.refresh_history") == ["succeeded"]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW staged AS SELECT n + more AS n FROM events",
        "CREATE TABLE other AS SELECT 2 AS n; CREATE OR REPLACE VIEW staged AS SELECT n FROM other",
    ],
    ids=["column", "table"],
)
def test_no_writer_waits_for_a_refresh_that_needs_more_captured(db, connect, events, change):
    db.execute("""ALTER TABLE events ADD more int DEFAULT 1; CREATE VIEW staged AS SELECT n FROM events;
        CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN n; END $$""")
    schedule(db, "copy", "SELECT slow(n) AS n FROM staged")
    db.execute(f"SELECT pg_advisory_lock(1); {change}")
    wait_until(lambda: db.value(f"SELECT count(*) {WORKERS} AND wait_event = 'PgSleep'"), "the refresh")
    writer = connect()
    writer.execute("SET lock_timeout = '5s'; INSERT INTO events VALUES (5)")
    if "other" in change:
        writer.execute("INSERT INTO other VALUES (6)")
    db.execute("SELECT pg_advisory_unlock(1)")
    wait_until(lambda: db.column("SELECT n FROM copy ORDER BY n") == [2, 6], "the new rows")


def test_a_slow_refresh_holds_up_no_other_table(db, events):
    db.execute("""CREATE FUNCTION slowly(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN IF n = 2 THEN PERFORM pg_sleep(600); END IF; RETURN n; END'""")
    schedule(db, "slow", "SELECT slowly(n) FROM events")
    schedule(db, "quick")
    add(db, 2, seen_in="quick")
    db.wait_for(f"count(*) = 1 {WORKERS} AND wait_event = 'PgSleep'")
    add(db, 3, seen_in="quick")
    db.assert_same("slow", "VALUES (1)")


def test_an_idle_pipeline_writes_nothing_and_is_current(db, events):
    schedule(db, "copied", lag="downstream")
    schedule(db, "recomputed", lag="downstream", refresh_mode="full")
    schedule(db, "reader", "TABLE copied UNION ALL TABLE recomputed")
    add(db, 2, seen_in="reader")
    marks = """SELECT pg_snapshot_xmax(pg_current_snapshot())::text, pg_current_wal_insert_lsn()::text,
        (SELECT count(*) FROM freshet.refresh_history)"""

    def quiet():
        before = db.rows(marks)
        time.sleep(1.5)
        return db.rows(marks) == before

    wait_until(quiet, "many lags pass without a write")  # PostgreSQL's own processes write now and then.
    assert db.value("SELECT bool_and(lag = '0') FROM freshet.dynamic_tables")
    assert db.rows("TABLE freshet.health") == []


def test_the_scheduler_starts_with_something_to_schedule_and_ends_with_the_extension(db, events):
    schedule(db, "by_hand", lag="manual")
    db.check_each(["INSERT INTO events VALUES (2)"], "by_hand")
    assert db.value(f"SELECT count(*) {WORKERS}") == 0
    schedule(db, "copied")
    db.wait_for(f"count(*) > 0 {WORKERS}")
    db.execute("DROP EXTENSION freshet CASCADE")
    db.wait_for(f"count(*) = 0 {WORKERS}")


def test_a_terminated_scheduler_comes_back(server, db, events):
    schedule(db, "copied")
    add(db, 2, seen_in="copied")
    # A worker may end by itself, or with the scheduler, before its turn comes.
    server.expect_in_log("is not a PostgreSQL backend process")
    assert db.column(f"SELECT pg_terminate_backend(pid, 30000) {WORKERS}")
    db.wait_for(f"EXISTS (SELECT {WORKERS} AND backend_type = 'freshet scheduler')")
    add(db, 3, seen_in="copied")


@pytest.mark.parametrize("first", ["INSERT INTO events VALUES (3)", "SELECT freshet.data_timestamp('copied')"])
def test_after_a_restart_a_write_or_a_call_starts_the_scheduler(server, db, connect, events, first):
    schedule(db, "copied")
    db.execute("BEGIN; INSERT INTO events VALUES (2); PREPARE TRANSACTION 'pending'")
    server.restart()
    db = connect()
    db.execute("COMMIT PREPARED 'pending'")
    db.execute(first)
    db.wait_for("(SELECT count(*) FROM copied) = (SELECT count(*) FROM events)")
    db.assert_same("copied")


def test_the_scheduler_does_not_block_copying_or_dropping_its_database(server, db, events):
    schedule(db, "copied")
    add(db, 2, seen_in="copied")
    db.close()
    admin = server.connect()
    admin.execute(f"CREATE DATABASE clone TEMPLATE {db.database}")
    for name in (db.database, "clone"):
        with server.connect(name) as copy:
            add(copy, 3, seen_in="copied")
            copy.assert_same("copied", "VALUES (1), (2), (3)")
        admin.execute(f"DROP DATABASE {name}")


def test_a_disabled_scheduler_still_captures_and_a_preloaded_one_starts_at_boot():
    with Cluster(shared_preload_libraries="freshet", **{"freshet.enabled": "off"}) as cluster:
        db = cluster.new_database()
        db.execute(SOURCE)
        schedule(db, "copied")
        db.execute("INSERT INTO events VALUES (2)")
        db.wait_for("lag > '1 second' FROM freshet.dynamic_tables")
        db.assert_same("copied", "VALUES (1)")
        assert db.rows("TABLE freshet.health")
        cluster.configure(**{"freshet.enabled": "on"})
        cluster.restart()
        cluster.connect(db.database).wait_for("count(*) = 2 FROM copied")


def test_a_running_scheduler_follows_the_settings_of_its_database(db):
    db.execute(SOURCE)
    schedule(db, "copied")
    db.execute("INSERT INTO events VALUES (2)")
    db.wait_for("count(*) = 2 FROM copied")
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = off")

    def is_behind():
        db.execute("INSERT INTO events SELECT max(n) + 1 FROM events")
        return db.value("SELECT lag > '1 second' FROM freshet.dynamic_tables")

    wait_until(is_behind, "the scheduler has paused")
    db.execute(f"ALTER DATABASE {db.database} RESET freshet.enabled")
    db.wait_for("(SELECT count(*) FROM copied) = count(*) FROM events")


def test_a_reload_enables_the_scheduler_and_old_history_is_removed():
    with Cluster(**{"freshet.enabled": "off", "freshet.history_retention": "1s"}) as cluster:
        db = cluster.new_database()
        db.execute(SOURCE)
        schedule(db, "copied")
        db.execute("INSERT INTO events VALUES (2)")
        cluster.configure(**{"freshet.enabled": "on"})
        db.execute("SELECT pg_reload_conf()")
        db.wait_for("count(*) = 2 FROM copied")

        def first_entry_is_gone():
            db.execute("INSERT INTO events VALUES (3)")
            return not db.rows("SELECT FROM freshet.refresh_history WHERE action = 'initialize'")

        wait_until(first_entry_is_gone, "the oldest history is removed")


def test_without_a_free_worker_writes_and_explicit_refreshes_work_and_health_says_so():
    with Cluster(max_worker_processes=0, max_logical_replication_workers=0) as cluster:
        db = cluster.new_database()
        db.execute(SOURCE)
        schedule(db, "copied")
        db.execute("INSERT INTO events VALUES (2)")
        db.wait_for("EXISTS (SELECT FROM freshet.health WHERE problem || hint LIKE '%worker%')")
        assert db.check("copied") == "incremental"
