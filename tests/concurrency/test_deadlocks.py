"""freshet's calls lock several things. Where that meets another order, they give way and go on."""

from random import Random

import pytest

from harness.connection import refused
from harness.waiting import in_background

COLUMNS = ["w", "x", "y", "z"]


def joined(left, right):
    return f"SELECT id, a.{left} AS first, b.{right} AS second FROM a JOIN b USING (id)"


@pytest.fixture(autouse=True)
def sources(db):
    """Nobody looks for a deadlock so soon that a slow machine would matter."""
    for table in "ab":
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, w int, x int, y int, z int)")
        db.execute(f"INSERT INTO {table} VALUES (1, 1, 2, 3, 4), (2, 5, 6, 7, 8)")
    db.execute(f"ALTER DATABASE {db.database} SET deadlock_timeout = '30s'")


def hasty(connection):
    connection.execute("SET deadlock_timeout = '50ms'")
    return connection


def wait_until_blocked(db, connection, call):
    """For longer than PostgreSQL's own look for a deadlock takes to come, on a hasty connection."""
    waiting = f"FROM pg_locks WHERE pid = {connection.pid} AND waitstart < clock_timestamp() - interval '200 ms'"
    db.wait_for(f"EXISTS (SELECT {waiting})")
    assert not call.done()


def count_deadlocks(db, *connections):
    for connection in connections:
        connection.execute("SELECT pg_stat_force_next_flush()")
    return db.value("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()")


def test_tables_that_need_more_columns_of_the_same_sources_wait_in_turn(db, connect):
    for name in ("old", "one"):
        db.create(name, joined("w", "w"))
    first, second = hasty(connect()), hasty(connect())
    with db.transaction():
        db.execute("UPDATE b SET x = 5")
        one = in_background(first.create, "one", joined("w", "x"), or_replace=True)
        wait_until_blocked(db, first, one)
        wait_until_blocked(db, second, two := in_background(second.create, "two", joined("y", "y")))
    assert (one.result(), two.result()) == ("one", "two")
    assert count_deadlocks(db, first, second) == 0
    db.check_each(["UPDATE a SET w = 6, y = 7", "UPDATE b SET x = 8, y = 9"], "old", "one", "two")


def test_a_new_table_waits_for_a_refresh_upstream_before_it_locks_a_source(db, connect):
    db.create("upstream", joined("w", "w"), target_lag="downstream")
    creator = hasty(connect())
    with db.transaction():
        db.refresh("upstream")
        call = in_background(creator.create, "below", "SELECT id, first, x FROM upstream JOIN a USING (id)")
        wait_until_blocked(db, creator, call)
        db.execute("UPDATE a SET w = 5")
        db.refresh("upstream")
    call.result()
    assert count_deadlocks(db, db, creator) == 0
    db.assert_same("below")


CALLS = {
    "create": ("SELECT 1 AS id", lambda it: it.create("other", joined("x", "x"))),
    "replace": (joined("w", "w"), lambda it: it.create("present", joined("x", "x"), or_replace=True)),
    "snapshot": (
        "SELECT 1 AS id",
        lambda it: it.execute("SELECT freshet.create_snapshot('other', %s, '{id}')", [joined("x", "x")]),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_writer_that_takes_the_sources_in_the_other_order_goes_first(db, connect, name):
    query, act = CALLS[name]
    db.create("present", query)
    caller, writer = hasty(connect()), connect()
    with writer.transaction():
        writer.execute("UPDATE b SET x = 5")
        wait_until_blocked(db, caller, call := in_background(act, caller))
        writer.execute("UPDATE a SET x = 6")
    call.result()
    assert count_deadlocks(db, caller) == 0
    for table in db.column("SELECT name::text FROM freshet.dynamic_tables WHERE kind = 'query'"):
        db.assert_same(table)


def test_a_refresh_gives_way_to_a_migration_that_takes_the_sources_in_the_other_order(db, connect):
    db.create("present", joined("w", "w"))
    refresher, migrator = hasty(connect()), connect()
    with migrator.transaction():
        migrator.execute("LOCK b; UPDATE b SET w = 5 WHERE id = 1")
        wait_until_blocked(db, refresher, call := in_background(refresher.work, "present"))
        migrator.execute("LOCK a; ALTER TABLE a DROP z")
    assert call.result() == ("incremental", 1, 1)
    db.assert_same("present")


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_drop_gives_way_to_a_writer_that_goes_on_to_read_the_reader(db, connect, kind):
    if kind == "TABLE":
        db.create("reader", "SELECT x FROM a")
    else:
        db.execute("SELECT freshet.create_stream('reader', 'a')")
    dropper, writer = hasty(connect()), connect()
    with writer.transaction():
        writer.execute("LOCK a; UPDATE a SET x = 5")
        wait_until_blocked(db, dropper, call := in_background(dropper.execute, f"DROP {kind} reader"))
        writer.execute("TABLE reader")
    call.result()
    assert db.rows("TABLE freshet.change_logs") == []


def test_a_drop_gives_way_to_a_migration_of_its_source(db, connect):
    db.execute("SELECT freshet.create_history('kept', 'a'), freshet.create_history('doomed', 'a')")
    dropper, migrator = hasty(connect()), connect()
    with migrator.transaction():
        migrator.execute("ALTER TABLE a ADD extra int")
        wait_until_blocked(db, dropper, call := in_background(dropper.execute, "DROP TABLE doomed"))
        migrator.execute("ALTER TABLE a DROP extra")
    call.result()
    assert db.column("SELECT name::text FROM freshet.dynamic_tables") == ["kept"]


def test_the_call_fails_and_not_the_writer_if_an_earlier_lock_is_the_cause(db, connect):
    caller, writer = hasty(connect()), connect()

    def create_both():
        with refused("40P01"), caller.transaction():
            caller.execute("DELETE FROM a WHERE id = 2")
            caller.create("one", "SELECT x FROM a")
            caller.create("two", "SELECT x FROM b")

    with writer.transaction():
        writer.execute("UPDATE b SET x = 5")
        wait_until_blocked(db, caller, call := in_background(create_both))
        writer.execute("UPDATE a SET x = 6")
    call.result()
    assert db.value("SELECT count(*) FROM freshet.dynamic_tables") == 0


def test_a_wait_is_not_logged_at_each_look_and_the_setting_is_left_as_it_was(db, connect):
    db.create("present", joined("w", "w"))
    refresher, messages = hasty(connect()), []
    refresher.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    refresher.execute("SET log_lock_waits = on; SET client_min_messages = log")
    with db.transaction():
        db.refresh("present")
        wait_until_blocked(db, refresher, call := in_background(refresher.refresh, "present"))
    call.result()
    assert len([it for it in messages if "still waiting" in it]) < 10
    assert refresher.value("SHOW log_lock_waits") == "on"


def test_tables_come_change_and_go_side_by_side_under_writers(db, connect):
    db.create("upstream", joined("w", "w"), target_lag="100 ms")

    def model(connection, lane):
        random, name = Random(lane), f"t{lane}"
        for _ in range(12):
            left, right = random.choices(COLUMNS, k=2)
            query = random.choice(
                [
                    joined(left, right),
                    f"SELECT id, first, {right} AS second FROM upstream JOIN {random.choice('ab')} USING (id)",
                    f"SELECT id, {left} AS first, {right} AS second FROM {random.choice('ab')}",
                ]
            )
            if random.random() < 0.2:
                connection.execute(f"DROP TABLE IF EXISTS {name}")
            with connection.transaction():
                connection.create(name, query, or_replace=True, target_lag="100 ms")
                connection.refresh(name)
        return name

    def write(connection, row, order):
        while not all(it.done() for it in models):
            with connection.transaction():
                for table in order:
                    connection.execute(f"UPDATE {table} SET w = x, x = y, y = z, z = w WHERE id = {row}")
                    connection.execute("SELECT pg_sleep(0.005)")

    modellers = [connect() for _ in range(5)]
    for connection in modellers:
        connection.execute("SET deadlock_timeout = '1s'")
    models = [in_background(model, connection, lane) for lane, connection in enumerate(modellers)]
    writers = [in_background(write, connect(), row, order) for row, order in [(1, "ab"), (2, "ba")]]
    names = [it.result() for it in models]
    for writer in writers:
        writer.result()
    for name in names:
        db.check(name)
