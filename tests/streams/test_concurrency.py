"""Each change is consumed exactly once, whatever writers, consumers and the server do."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, add, create, ids
from harness.waiting import in_background, wait_until

MERGE = """MERGE INTO sink USING (SELECT id FROM changes WHERE metadata$action = 'INSERT') c ON c.id = sink.id
    WHEN NOT MATCHED THEN INSERT VALUES (c.id)"""


@pytest.fixture(autouse=True)
def changes(db, items):
    create(db)


def waiting(first, second, statement):
    """Starts the statement on `second`, and returns its future once it waits for `first`."""
    call = in_background(second.execute, statement)
    first.wait_until_blocking(second, call)
    assert not call.done()
    return call


def test_a_writer_that_commits_late_is_consumed_late(db, connect):
    with (slow := connect()).transaction():
        add(slow, 4)
        add(db, 5)
        db.execute(CONSUME)
    assert ids(db) == [4]


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_a_second_consumer_waits_and_sees_what_is_left(db, connect, outcome):
    add(db, 4)
    (first := connect()).execute(f"BEGIN; {CONSUME}")
    second = waiting(first, connect(), CONSUME)
    add(db, 5)
    assert ids(db) == [4, 5]
    first.execute(outcome)
    second.result()
    assert (ids(db, "sink"), ids(db)) == ([4, 5], [])


@pytest.mark.parametrize(
    "statement",
    [MERGE, f"DO $$ BEGIN {MERGE}; END $$", f"{CONSUME} WHERE metadata$action = 'INSERT' AND NOT is_stored(id)"],
    ids=["merge", "in_a_block", "through_a_function"],
)
def test_a_consumer_that_waited_sees_what_the_first_one_wrote(db, connect, statement):
    db.execute("""CREATE FUNCTION is_stored(n int) RETURNS boolean STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN n IN (TABLE sink); END'""")
    add(db, 4)
    with (first := connect()).transaction():
        first.execute(statement)
        db.execute("UPDATE items SET qty = 1 WHERE id = 4")
        second = waiting(first, connect(), statement)
    second.result()
    assert (ids(db, "sink"), ids(db)) == ([4], [])


@pytest.mark.parametrize("consume", [CONSUME, ADVANCE])
@pytest.mark.parametrize("start", ["BEGIN; TABLE changes", "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE sink"])
@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_a_consumer_with_an_outdated_view_fails_unless_the_first_rolls_back(db, connect, start, consume, outcome):
    add(db, 4)
    (late := connect()).execute(start)
    db.execute(f"BEGIN; {CONSUME}")
    second = waiting(db, late, f"{consume}; COMMIT")
    db.execute(outcome)
    if outcome == "COMMIT":
        with refused("40001", naming=["changes", "retry"]):
            second.result()
    else:
        second.result()
    assert ids(db) == []


def test_initial_rows_go_to_one_consumer(db, connect):
    create(db, "loading", show_initial_rows=True)
    db.execute("BEGIN; TABLE loading")
    connect().execute("SELECT freshet.advance_stream('loading')")
    with refused("40001"):
        db.execute("INSERT INTO sink SELECT id FROM loading")


def test_a_stream_that_is_newer_than_the_snapshot_is_empty_and_stays_put(db, connect):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE sink")
    add(other := connect(), 4)
    create(other, "newer")
    add(other, 5)
    db.execute("INSERT INTO sink SELECT id FROM newer; COMMIT")
    assert (ids(db, "sink"), ids(db, "newer")) == ([], [5])


def test_neither_writers_nor_other_streams_wait_for_a_consumer(db, connect):
    create(db, "other")
    add(db, 4)
    with (consumer := connect()).transaction():
        consumer.execute(CONSUME)
        add(db, 5)
        db.execute("INSERT INTO sink SELECT -id FROM other")
    assert (ids(db, "sink"), ids(db)) == ([-5, -4, 4], [5])


@pytest.mark.parametrize(("outcome", "left"), [("COMMIT", []), ("ROLLBACK", [4])])
def test_a_prepared_consumer_keeps_its_turn_through_a_crash(server, db, outcome, left):
    add(db, 4)
    db.execute(f"BEGIN; {CONSUME}; PREPARE TRANSACTION 'batch'")
    server.restart("immediate")
    db = server.connect(db.database)
    with refused("55P03"):
        db.execute(f"SET LOCAL lock_timeout = '1ms'; {CONSUME}")
    db.execute(f"{outcome} PREPARED 'batch'")
    assert ids(db) == left


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_each_committed_change_arrives_once_though_a_consumer_dies(server, db, connect, how):
    db.execute("TRUNCATE items; CREATE TABLE target (id int, qty int, action text)")
    create(db, "events", mode="changelog")
    store = "INSERT INTO target SELECT id, qty, metadata$action FROM events"
    numbers, stop, rounds = itertools.count(), threading.Event(), []

    def write(connection, rng):
        number = next(numbers)
        add(connection, number)
        with connection.transaction(force_rollback=True):
            connection.execute("DELETE FROM items WHERE id = %s", [number])
        connection.execute("UPDATE items SET qty = 1 WHERE id = %s", [number])
        connection.execute("SELECT pg_sleep(%s)", [rng.random() / 100])

    def consume(connection, rng):
        if rng.random() < 0.3:
            connection.execute("SELECT count(*) FROM events")
        rounds.append(connection.execute(store).rowcount)

    def keep(work, seed):
        rng, connection = random.Random(seed), None
        while not stop.is_set():
            try:
                connection = connection or connect()
                with connection.transaction(force_rollback=rng.random() < 0.2):
                    work(connection, rng)
            except psycopg.errors.SerializationFailure:
                pass
            except psycopg.OperationalError:
                if connection and not connection.broken:
                    raise
                connection = None
                stop.wait(0.05)

    def let_run():
        enough = sum(map(bool, rounds)) + 40
        wait_until(lambda: sum(map(bool, rounds)) > enough or any(it.done() for it in workers), "consumers work")

    workers = [in_background(keep, work, seed) for seed, work in enumerate([write] * 3 + [consume] * 3)]
    try:
        let_run()
        (victim := connect()).execute("BEGIN")
        while not victim.execute(store).rowcount:
            victim.execute("ROLLBACK; BEGIN")
        if how == "kill":
            server.kill(victim.pid)
        else:
            db.execute(f"SELECT pg_terminate_backend({victim.pid})")
        let_run()
    finally:
        stop.set()
    for worker in workers:
        worker.result()

    db = connect()
    db.execute(store)
    assert db.value("SELECT count(*) FROM items") > 40
    each = "SELECT id, e.* FROM items, (VALUES (0, 'INSERT'), (0, 'DELETE'), (1, 'INSERT')) e"
    db.assert_same("target", each)


def test_a_transaction_that_is_being_prepared_is_consumed_once(db, connect):
    def write(number):
        writer = connect()
        for key in range(number * 1000, number * 1000 + 500):
            writer.execute(f"BEGIN; INSERT INTO items VALUES ({key}, 0); PREPARE TRANSACTION 'twice {number}'")
            writer.execute(f"COMMIT PREPARED 'twice {number}'")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, number) for number in range(1, 4)]
        while not all(it.done() for it in writers):
            db.execute(CONSUME)
    assert [it.exception() for it in writers] == [None] * 3
    db.execute(CONSUME)
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM sink") == [(1500, 1500)]
