"""`freshet.activity` shows each running refresh and task, to those who may see its object."""

import pytest

from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.tasks import OFTEN, start
from harness.waiting import in_background

SHOWN = "SELECT name, kind, stage FROM freshet.activity ORDER BY name"


@pytest.fixture(autouse=True)
def gate(db, shop):
    db.execute(GATE)


def test_an_owner_sees_what_a_worker_does_and_a_stranger_does_not(db, modeller, clerk):
    modeller.create("gated", "SELECT gate(id) FROM orders", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE orders SET id = -id")
    start(modeller, "nightly", "SELECT gate(1)", schedule=OFTEN)
    wait_at_gate(db, 2)
    assert modeller.rows(SHOWN) == [("gated", "refresh", "refreshing"), ("nightly", "task", "running")]
    assert clerk.rows(SHOWN) == []
    shown = (
        "SELECT s.stage, s.started_at FROM freshet.locks, freshet.activity_status(%s, pid) s WHERE kind = 'activity'"
    )
    for table in ("gated", "orders"):
        assert set(clerk.rows(shown, [table])) == {(None, None)}


def test_a_table_that_is_being_created_is_shown_by_its_name(db, connect, modeller, clerk):
    close_gate(db)
    creation = in_background(modeller.create, '"New one"', "SELECT gate(id) FROM orders")
    wait_at_gate(db)
    assert db.rows(SHOWN) == connect("modeller").rows(SHOWN) == [('public."New one"', "refresh", "filling")]
    assert clerk.rows(SHOWN) == []
    open_gate(db)
    creation.result()
    assert db.rows(SHOWN) == []


def test_a_refresh_that_waits_names_the_process_in_its_way(db, connect, totals):
    caller = connect()
    with db.transaction():
        db.execute("LOCK orders")
        call = in_background(caller.refresh, "totals")
        db.wait_until_blocking(caller, call)
        shown = connect().rows("SELECT name, stage, pid, blocked_by FROM freshet.activity")
        assert shown == [("totals", "preparing", caller.pid, [db.pid])]
    call.result()


def test_a_first_fill_counts_its_rows_as_they_are_computed(db, connect):
    db.execute("CREATE TABLE numbers AS SELECT generate_series(1, 3000) AS n")
    close_gate(db)
    creation = in_background(connect().create, "copied", "SELECT CASE n WHEN 2500 THEN gate(n) END FROM numbers")
    wait_at_gate(db)
    assert db.rows("SELECT stage, rows_written, rows_to_write FROM freshet.activity") == [("filling", 2000, None)]
    open_gate(db)
    creation.result()


def test_a_large_write_shows_how_far_it_has_come(db, connect):
    db.execute("CREATE TABLE numbers AS SELECT generate_series(1, 3000) AS n")
    db.create("copied", "TABLE numbers", initialize="on_schedule")
    db.execute("ALTER TABLE copied ADD CHECK (n <> 2500 OR gate(n) > 0)")
    close_gate(db)
    call = in_background(connect().refresh, "copied")
    wait_at_gate(db)
    assert db.rows("SELECT stage, rows_written, rows_to_write FROM freshet.activity") == [("filling", 2000, 3000)]
    open_gate(db)
    call.result()
