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


def test_deleted_changes_that_an_open_transaction_keeps_do_not_slow_later_refreshes(db, connect):
    entries = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'freshet'::regnamespace AND relname ~ '^log_.*pkey'"""

    def entries_read(order):
        add_order(db, order)
        with db.transaction():
            before = db.value(entries)
            db.refresh("totals")
            return db.value(entries) - before

    with (slow := connect()).transaction():
        add_order(slow, 4)
        counts = [entries_read(order) for order in range(10, 60)]
    assert 0 < counts[-1] <= counts[5]
    db.check("totals")
    assert db.value(f"SELECT {EMPTY}")


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO before; COMMIT"])
def test_changes_that_a_rollback_brings_back_are_trimmed_later(db, undo):
    add_order(db, 4)
    db.execute("BEGIN; SAVEPOINT before")
    for order in range(5, 8):
        add_order(db, order)
        db.refresh("totals")
    db.execute(undo)
    assert db.row(LOG).rows == 1
    db.check("totals")
    assert db.row(LOG).rows == 0


def test_a_table_gives_up_a_backlog_that_costs_more_than_a_recompute(db):
    db.execute("CREATE TABLE notes AS SELECT n, repeat('x', 200) AS body FROM generate_series(1, 1000) n")
    db.create("laggard", "TABLE notes", refresh_mode="auto")
    db.execute("UPDATE notes SET n = n + 1;" * 60)
    db.execute("VACUUM ANALYZE notes")
    db.create("scheduled", TOTALS, target_lag="1 day")
    db.wait_for(EMPTY)
    assert "too far behind" in db.refresh("laggard").reason
    db.assert_same("laggard")


@pytest.mark.parametrize("change", ["CREATE INDEX ON {0} (commit_lsn)", "ALTER TABLE {0} DROP CONSTRAINT {1}_pkey"])
def test_a_log_with_other_indexes_than_its_own_misses_no_change(db, change):
    log = db.value("SELECT 'log_' || id FROM freshet.logs")
    db.execute(change.format(f"freshet.{log}", log))
    add_order(db, 4)
    db.execute("SET enable_seqscan = off")
    assert db.value(f"SELECT count(*) FROM freshet.{log} WHERE commit_lsn > 0") == 1
    assert db.check("totals") == "incremental"
