"""PostgreSQL's limit of 1,600 columns counts the dropped ones, and no number of changes may run into it."""

import pytest

from harness.connection import refused
from harness.readers import is_stale, swap
from harness.streams import create

WIDTH = 400
COLUMNS = [f"c{number}" for number in range(WIDTH)]
INSERT = "INSERT INTO wide (id, c0, c399) VALUES ({0}, {0}, {0})"


@pytest.fixture(autouse=True)
def wide(db):
    db.execute(f"CREATE TABLE wide (id int PRIMARY KEY, {', '.join(f'{name} smallint' for name in COLUMNS)})")
    db.create("narrow", "SELECT sum(c0) FROM wide")


def come_and_go(db, times):
    for _ in range(times):
        create(db, "passing", "wide")
        db.execute("DROP VIEW passing")


def test_streams_come_and_go_beside_a_reader_with_pending_changes(db):
    for number in range(9):
        create(db, "passing", "wide")
        db.execute(INSERT.format(number))
        assert db.column("SELECT c399 FROM passing") == [number]
        db.execute("DROP VIEW passing")
    assert db.check("narrow") == "incremental"


def test_a_query_is_replaced_again_and_again_beside_another_reader(db):
    for number in range(5):
        for value in ("length(wide::text)", "id"):
            db.create("other", f"SELECT {value} AS n FROM wide", or_replace=True)
        db.execute(INSERT.format(number))
    assert [db.check(name) for name in ("narrow", "other")] == ["incremental"] * 2


def test_a_stream_keeps_its_changes_through_any_number_of_widenings(db):
    create(db, source="wide")
    for number, of in enumerate(["int", "numeric(12, 0)", "numeric(14, 1)", "numeric(16, 2)", "numeric(18, 3)"]):
        with db.transaction():
            db.execute(INSERT.format(number))
            db.execute(f"ALTER TABLE wide {', '.join(f'ALTER {name} TYPE {of}' for name in COLUMNS)}")
    shown = db.rows("SELECT c0::text, c399::text, metadata$commit_timestamp IS NULL FROM changes ORDER BY id")
    assert shown == [(f"{number}.000", f"{number}.000", False) for number in range(5)]
    db.check("narrow")


def test_a_stream_keeps_its_changes_through_swaps_that_lose_and_gain_columns(db):
    create(db, source="wide")
    db.execute(INSERT.format(1))
    for _ in range(4):
        swap(db, "wide", "SELECT id, c0 FROM wide")
        swap(db, "wide", f"SELECT id, c0, {', '.join(f'NULL::smallint AS {name}' for name in COLUMNS[1:])} FROM wide")
    assert db.rows("SELECT id, c0, c399 FROM changes") == [(1, 1, 1)]
    assert is_stale(db), "the columns came back while their old values were pending"
    db.check("narrow")


def test_a_stream_that_has_no_room_for_new_columns_refuses_them(db):
    create(db, source="wide")

    def rebuild(prefix):
        swap(db, "wide", f"SELECT id, c0, {', '.join(f'1 AS {prefix}{name}' for name in COLUMNS)} FROM wide")

    rebuild("a")
    rebuild("b")
    with refused("54011", ["changes", "create it again"]):
        rebuild("c")


def test_a_snapshot_from_before_the_log_was_rewritten_is_refused(db, connect):
    db.execute(INSERT.format(1))
    old = connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    come_and_go(db, 5)
    with refused("40001"):
        old.refresh("narrow")
    old.execute("ROLLBACK")
    assert db.check("narrow") == "incremental"


def test_a_rewrite_that_is_rolled_back_loses_no_change(db):
    with db.transaction():
        db.execute(f"{INSERT.format(1)}; SAVEPOINT before")
        come_and_go(db, 5)
        db.execute(f"{INSERT.format(2)}; ROLLBACK TO before; {INSERT.format(3)}")
    assert db.check("narrow") == "incremental"
