"""`advance_stream` acknowledges no change that the read before it did not show."""

import pytest

from harness.cluster import Standby
from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, add, create, ids


@pytest.fixture(autouse=True)
def changes(db, items):
    create(db)
    add(db, 4)


@pytest.mark.parametrize(
    "read",
    [
        "TABLE changes",
        "BEGIN; TABLE changes; COMMIT",
        "BEGIN READ ONLY; TABLE changes; ROLLBACK",
        "COPY (TABLE changes) TO '/dev/null'",
        "DECLARE held CURSOR WITH HOLD FOR TABLE changes",
        "DO 'BEGIN PERFORM FROM changes; END'",
        "TABLE changes; DISCARD PLANS",
    ],
)
@pytest.mark.parametrize("where", ["same session", "other session", "after the reader has left"])
def test_a_change_that_came_after_the_read_stays(db, connect, read, where):
    reader = connect()
    reader.execute(read)
    add(db, 5)
    if where == "after the reader has left":
        reader.close()
    (reader if where == "same session" else connect()).execute(ADVANCE)
    assert ids(db) == [5]


def test_a_writer_that_was_running_during_the_read_stays(db, connect):
    with (slow := connect()).transaction():
        add(slow, 5)
        add(db, 6)
        assert ids(db) == [4, 6]
    db.execute(ADVANCE)
    assert ids(db) == [5]


def test_the_reading_transactions_own_write_stays(db, connect):
    with db.transaction():
        add(db, 5)
        add(connect(), 6)
        assert ids(db) == [4, 6]
    db.execute(ADVANCE)
    assert ids(db) == [5]


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_loop_in_autocommit_delivers_each_change_once(db, connect, is_pooled):
    delivered, acknowledger = [], connect() if is_pooled else db
    for late in [5, None, None, 6, 7, None, None]:
        delivered += ids(db)
        if late:
            add(db, late)
        acknowledger.execute(ADVANCE)
    assert delivered == [4, 5, 6, 7]


def test_the_sessions_last_read_counts_if_no_other_session_has_read(db):
    assert ids(db) == [4]
    add(db, 5)
    assert ids(db) == [4, 5]
    add(db, 6)
    db.execute(ADVANCE)
    assert ids(db) == [6]


def test_a_call_that_a_pool_sends_to_another_clients_session_keeps_what_only_that_client_saw(db, connect):
    assert ids(db) == [4]
    add(db, 5)
    assert ids(other := connect()) == [4, 5]
    other.execute(ADVANCE)
    assert ids(db) == [5]


def test_an_empty_read_by_another_session_makes_no_change_come_twice(db, connect):
    db.execute(CONSUME)
    assert ids(connect()) == []
    add(db, 5)
    assert ids(db) == [5]
    db.execute(ADVANCE)
    assert ids(db) == []


def test_a_read_on_a_standby_acknowledges_nothing_on_the_primary(server, db):
    with Standby(server) as standby:
        standby.catch_up()
        assert ids(standby.connect(db.database)) == [4]
        add(db, 5)
        with refused("55000", ["changes", "standby"]):
            db.execute(ADVANCE)
        assert ids(db) == [4, 5]
        db.execute(ADVANCE)
        assert ids(db) == []


def test_a_call_that_was_rolled_back_can_be_repeated(db):
    assert ids(db) == [4]
    add(db, 5)
    db.execute(f"BEGIN; {ADVANCE}; ROLLBACK")
    db.execute(f"BEGIN; SAVEPOINT s; {ADVANCE}; ROLLBACK TO s; COMMIT")
    db.execute(ADVANCE)
    assert ids(db) == [5]


def test_a_read_that_another_consumer_has_passed_acknowledges_nothing(db, connect):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert ids(db) == [4]
    add(db, 5)
    connect().execute(CONSUME)
    add(db, 6)
    db.execute(ADVANCE)
    assert ids(db) == [6]
    assert notices == ["stream public.changes keeps the changes that came after this session's last read"]


def test_a_read_that_went_further_than_another_consumer_is_acknowledged(db, connect):
    (other := connect()).execute(f"BEGIN; {CONSUME}")
    add(db, 5)
    assert ids(db) == [4, 5]
    other.execute("COMMIT")
    add(db, 6)
    db.execute(ADVANCE)
    assert ids(db) == [6]


def test_initial_rows_that_an_older_snapshot_did_not_show_stay(db, connect):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE sink")
    create(connect(), "loading", show_initial_rows=True)
    assert ids(db, "loading") == []
    db.execute("COMMIT")
    db.execute("SELECT freshet.advance_stream('loading')")
    assert ids(db, "loading") == [1, 2, 3, 4]


def test_a_read_of_no_rows_counts_until_it_is_acknowledged(db):
    db.execute(CONSUME)
    assert ids(db) == []
    add(db, 5)
    db.execute(ADVANCE)
    assert ids(db) == [5]


@pytest.mark.parametrize("earlier", ["SELECT", f"BEGIN; TABLE changes; COMMIT; {ADVANCE}", CONSUME])
def test_without_a_read_it_skips_all_that_is_pending(db, earlier):
    db.execute(earlier)
    add(db, 5)
    db.execute(ADVANCE)
    assert ids(db) == []
