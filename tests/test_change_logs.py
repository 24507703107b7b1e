"""A log keeps what some reader still needs, and nothing else."""

import pytest

from harness.shop import TOTALS, add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("totals")

EMPTY = "coalesce(sum(rows), 0) = 0 FROM freshet.change_logs"
LOG = "SELECT source::text, rows, bytes, slowest_reader::text FROM freshet.change_logs"


def test_a_log_waits_for_its_slowest_reader_and_is_then_emptied(db):
    db.create("slow", TOTALS)
    db.execute("INSERT INTO orders SELECT id, 'west', id FROM generate_series(10, 509) id")
    db.check("totals")
    log = db.row(LOG)
    assert (log.source, log.rows) == ("orders", 500)
    assert log.bytes > 0
    assert log.slowest_reader.endswith("slow")
    assert db.check("slow") == "incremental"
    db.wait_for(EMPTY)


def test_an_update_of_columns_that_nobody_reads_logs_nothing(db):
    db.execute("UPDATE orders SET note = 'gift'; UPDATE orders SET amount = amount")
    assert db.row(LOG).rows == 0


def test_dropping_the_slowest_reader_frees_the_log(db):
    db.create("slow", TOTALS)
    add_order(db, 4)
    db.check("totals")
    db.execute("DROP TABLE slow")
    add_order(db, 5)
    db.check("totals")
    db.wait_for(EMPTY)


def test_a_table_in_full_mode_holds_back_no_log_once_it_has_refreshed(db):
    db.create("recomputed", TOTALS, refresh_mode="full")
    add_order(db, 4)
    db.check("recomputed")
    db.check("totals")
    db.wait_for(EMPTY)


def test_a_log_is_kept_for_a_refresh_that_may_yet_roll_back(db, connect):
    db.create("undecided", TOTALS)
    add_order(db, 4)
    with (other := connect()).transaction(force_rollback=True):
        other.refresh("undecided")
        db.check("totals")
    assert db.check("undecided") == "incremental"


@pytest.mark.parametrize("how", ["create", "initialize", "rebuild"])
def test_a_log_is_kept_for_a_reader_that_is_still_filling_its_table(db, connect, how):
    if how != "create":
        db.create("late", TOTALS, initialize="on_schedule" if how == "initialize" else "on_create")
    filler = connect()

    def write_and_pass():
        add_order(db, 4)
        db.refresh("totals")

    with filler.transaction():
        if how == "create":
            filler.create("late", TOTALS)
        else:
            filler.refresh("late", rebuild=how == "rebuild")
        passing = in_background(write_and_pass)
        filler.wait_until_blocking(db, passing)
    passing.result()
    assert db.check("late") == "incremental"
