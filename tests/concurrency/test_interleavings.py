"""Writers, readers and refreshes that overlap, as explicit interleavings and under load."""

from contextlib import suppress
from random import Random

import pytest
from psycopg import errors

from harness.shop import TOTALS, add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")

STRICT_LEVELS = ["REPEATABLE READ", "SERIALIZABLE"]


def test_a_writer_that_starts_early_and_commits_late_is_not_skipped(db, connect, totals):
    with (slow := connect()).transaction():
        add_order(slow, 4)
        for number in (5, 6):
            add_order(db, number)
            db.check("totals")
        add_order(slow, 7)
    assert db.check("totals") == "incremental"


def test_writers_may_commit_in_the_reverse_of_their_order(db, connect, totals):
    writers = [connect() for _ in range(3)]
    for number, writer in enumerate(writers, start=4):
        writer.execute("BEGIN")
        add_order(writer, number, amount=number)
    for writer in reversed(writers):
        writer.execute("COMMIT")
        assert db.check("totals") == "incremental"


def test_both_sides_of_a_join_may_arrive_in_overlapping_transactions(db, connect):
    db.create("joined", "SELECT id, region FROM orders JOIN regions USING (region)")
    with (slow := connect()).transaction():
        slow.execute("INSERT INTO regions VALUES ('east')")
        add_order(db, 4, "east")
        db.check("joined")
    assert db.work("joined") == ("incremental", 1, 0)


@pytest.mark.parametrize("already_captured", [False, True])
def test_a_writer_that_is_open_during_creation_is_not_lost(db, connect, already_captured):
    if already_captured:
        db.create("ids", "SELECT id FROM orders")
    with (slow := connect()).transaction():
        add_order(slow, 4)
        creation = in_background(db.create, "totals", TOTALS)
        slow.wait_until_blocking(db, creation)
    creation.result()
    db.check("totals")


def test_two_tables_created_at_once_on_one_source_both_work(db, connect):
    with db.transaction():
        db.create("totals", TOTALS)
        connect().create("notes", "SELECT id, note FROM orders")
    db.check_each(["UPDATE orders SET note = 'gift', amount = 1"], "totals", "notes")


@pytest.mark.parametrize("level", STRICT_LEVELS)
def test_a_writer_whose_snapshot_is_older_than_the_table_is_captured(db, connect, level):
    (old := connect()).execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    db.create("totals", TOTALS)
    add_order(old, 4)
    old.execute("COMMIT")
    assert db.check("totals") == "incremental"


@pytest.mark.parametrize("level", STRICT_LEVELS)
def test_creation_under_an_old_snapshot_misses_no_write(db, connect, level):
    (old := connect()).execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    add_order(db, 4)
    with suppress(errors.SerializationFailure):
        old.create("totals", TOTALS)
    old.execute("COMMIT")
    db.create("totals", TOTALS, if_not_exists=True)
    db.check("totals")


@pytest.mark.parametrize("first_commits", [True, False])
def test_a_second_refresh_waits_and_includes_all_that_was_committed_before_it(db, connect, totals, first_commits):
    first, second = connect(), connect()
    add_order(db, 4)
    with first.transaction(force_rollback=not first_commits):
        first.refresh("totals")
        add_order(db, 5)
        waiting = in_background(second.refresh, "totals")
        first.wait_until_blocking(second, waiting)
        assert not waiting.done()
    assert waiting.result().action == "incremental"
    db.assert_same("totals")


def test_readers_of_one_log_do_not_wait_for_each_other(db, connect, totals):
    db.create("ids", "SELECT id FROM orders")
    add_order(db, 4)
    with (slow := connect()).transaction():
        slow.refresh("totals")
        assert db.check("ids") == "incremental"
    db.check_each(["DELETE FROM orders WHERE id = 4"], "totals", "ids")


@pytest.mark.parametrize("rebuild", [False, True])
def test_readers_and_writers_do_not_wait_for_a_refresh(db, connect, totals, rebuild):
    before = db.bag("TABLE totals")
    db.execute("UPDATE orders SET amount = amount + 1")
    with (refresher := connect()).transaction():
        refresher.refresh("totals", rebuild)
        assert db.bag("TABLE totals") == before
        db.execute("UPDATE orders SET amount = amount + 1")
        add_order(db, 4)
    assert db.check("totals") == "incremental"


def test_an_old_snapshot_still_reads_the_old_rows_after_a_rebuild(db, connect, totals):
    before = db.bag("TABLE totals")
    (old := connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    add_order(db, 4)
    db.refresh("totals", rebuild=True)
    assert old.bag("TABLE totals") == before


@pytest.mark.parametrize("level", STRICT_LEVELS)
def test_above_read_committed_a_refresh_uses_the_callers_snapshot(db, connect, totals, level):
    (old := connect()).execute(f"BEGIN ISOLATION LEVEL {level}; DELETE FROM orders WHERE id = 1")
    add_order(db, 4)
    old.check("totals")
    old.execute("COMMIT")
    assert db.work("totals") == ("incremental", 1, 0)
    db.assert_same("totals")


@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize("level", STRICT_LEVELS)
def test_a_table_never_goes_back_in_time(db, connect, totals, level, rebuild):
    add_order(db, 4)
    (old := connect()).execute(f"BEGIN ISOLATION LEVEL {level}; TABLE orders")
    add_order(db, 5)
    db.check("totals")
    with suppress(errors.SerializationFailure):
        old.refresh("totals", rebuild)
    old.execute("COMMIT")
    db.assert_same("totals")
    assert db.work("totals") == ("no_data", 0, 0)


def test_capture_makes_no_serializable_writers_conflict(db, connect, totals):
    writers = [connect(), connect()]
    for writer in writers:
        writer.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    for number in range(4, 10):
        add_order(writers[number % 2], number)
        db.check("totals")
    for writer in writers:
        writer.execute("COMMIT")
    db.check("totals")
    assert db.value("SELECT n FROM totals WHERE region = 'west'") == 6


def test_a_refresh_that_waits_for_a_drop_ends_in_a_clear_error(db, connect, totals):
    other = connect()
    add_order(db, 4)
    with db.transaction():
        db.execute("DROP TABLE totals")
        waiting = in_background(other.refresh, "totals")
        db.wait_until_blocking(other, waiting)
    assert waiting.exception().sqlstate in ("42P01", "42809", "42704")


def test_competing_writers_refreshers_and_the_scheduler_leave_right_tables(db, connect):
    joined = "SELECT region, count(*) AS n, max(amount) AS top FROM orders JOIN regions USING (region) GROUP BY 1"
    db.create("totals", TOTALS, target_lag="100 ms")
    db.create("joined", joined, target_lag="downstream")
    db.create("combined", "SELECT region, total, top FROM totals JOIN joined USING (region)")

    def write(writer, lane):
        random = Random(lane)
        for _ in range(150):
            number, amount = lane * 100 + random.randrange(10), random.randrange(50)
            with writer.transaction(force_rollback=random.random() < 0.1):
                writer.execute("DELETE FROM orders WHERE id = %s", [number])
                writer.execute("SELECT pg_sleep(0.002)")
                if amount > 10:
                    add_order(writer, number, random.choice(["north", "west", "east", None]), amount)

    def keep_refreshing(refresher, name):
        while not all(writer.done() for writer in writers):
            assert refresher.refresh(name).action in ("incremental", "no_data")

    writers = [in_background(write, connect(), lane) for lane in (1, 2, 3)]
    refreshers = [
        in_background(keep_refreshing, connect(), name) for name in ("combined", "combined", "joined", "totals")
    ]
    for call in writers + refreshers:
        call.result()
    db.check("combined")
    db.assert_same("totals")
    db.assert_same("joined")


@pytest.mark.parametrize("view", ["dynamic_tables", "streams", "change_logs", "health"])
def test_the_monitoring_views_outlast_readers_that_are_dropped_under_them(db, connect, totals, view):
    db.execute("SELECT freshet.create_stream('news', 'orders'), freshet.create_stream('more', 'orders')")
    monitor = connect()
    with db.transaction():
        db.execute("DROP TABLE totals; DROP VIEW news, more")
        # The commit would take this lock only for a moment.
        db.execute(f"LOCK freshet.log_{db.value('SELECT id FROM freshet.logs')}")
        reading = in_background(monitor.rows, f"TABLE freshet.{view}")
        assert len(reading.result()) == {"dynamic_tables": 1, "streams": 2, "change_logs": 1}.get(view, 0)


@pytest.mark.parametrize("call", ["create_stream", "create_history"])
def test_a_new_reader_follows_the_table_that_takes_its_sources_name_meanwhile(db, connect, call):
    db.execute("CREATE TABLE next (LIKE orders INCLUDING ALL)")
    creator = connect()
    with db.transaction():
        db.execute("ALTER TABLE orders RENAME TO backup; ALTER TABLE next RENAME TO orders")
        creation = in_background(creator.execute, f"SELECT freshet.{call}('reader', 'orders')")
        db.wait_until_blocking(creator, creation)
    creation.result()
    assert db.column("SELECT source::text FROM freshet.lineage") == ["orders"]


@pytest.mark.parametrize("call", ["create_stream", "create_history"])
def test_a_source_that_is_dropped_under_a_new_reader_gives_a_clear_error(db, connect, call):
    creator = connect()
    with db.transaction():
        db.execute("DROP TABLE orders")
        creation = in_background(creator.execute, f"SELECT freshet.{call}('reader', 'orders')")
        db.wait_until_blocking(creator, creation)
    assert creation.exception().sqlstate == "42P01"
