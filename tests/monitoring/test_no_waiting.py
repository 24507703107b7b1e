"""No view waits for DDL, a deploy or a refresh, and none of those waits for a view."""

import pytest

from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.shop import TOTALS, add_order
from harness.tasks import create
from harness.waiting import in_background

VIEWS = """SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'v' AND has_table_privilege('public', oid, 'SELECT')"""
LOGS_AND_STORES = "SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^(log|store)_[0-9_]+$'"


@pytest.fixture
def watcher(db, connect, shop):
    """`top` is late, so `health` has to look for the cause."""
    db.execute(f"{GATE}; CREATE VIEW sums AS {TOTALS}")
    db.create("totals", "SELECT region, gate(total) FROM sums")
    db.create("top", "SELECT max(gate) FROM totals", target_lag="100 ms")
    db.execute("SELECT freshet.create_stream('news', 'orders'), freshet.create_stream('tops', 'totals')")
    create(db, "nightly", "SELECT 1")
    add_order(db, 4)
    db.wait_for("EXISTS (TABLE freshet.health)")
    watcher = connect()
    # Any wait that cannot be given up fails the test.
    watcher.execute("SET lock_timeout = '1s'")
    return watcher


def read_all(watcher):
    for view in [*watcher.column(VIEWS), "freshet.metrics()"]:
        watcher.execute(f"SELECT * FROM {view}")


@pytest.mark.parametrize(
    "statements",
    [
        "LOCK orders, sums, totals, top, news, tops, {internal}",
        "REINDEX TABLE totals; {reindex}",
        "ALTER TABLE orders ALTER note TYPE varchar(9); TRUNCATE orders",
        "DROP TABLE orders, totals CASCADE",
        "SELECT freshet.create_dynamic_table('top', 'SELECT min(gate) AS low FROM totals', or_replace => true)",
        "SELECT freshet.refresh('totals', true), freshet.advance_stream('news'), freshet.execute_task('nightly')",
    ],
    ids=["lock", "reindex", "alter", "drop", "deploy", "rebuild"],
)
def test_the_views_answer_while_a_transaction_has_its_locks(db, watcher, statements):
    internal = db.column(LOGS_AND_STORES)
    reindex = "; ".join(f"REINDEX TABLE {table}" for table in internal)
    with db.transaction(force_rollback=True):
        db.execute(statements.format(internal=", ".join(internal), reindex=reindex))
        read_all(watcher)


def test_the_views_do_not_queue_behind_ddl_that_waits_for_a_refresh(db, connect, watcher):
    close_gate(db)
    refresh = in_background(connect().refresh, "totals")
    wait_at_gate(db)
    alterer = connect()
    alter = in_background(alterer.execute, "ALTER TABLE orders ADD extra int")
    db.wait_for(f"pg_blocking_pids({alterer.pid}) <> '{{}}'")
    read_all(watcher)
    open_gate(db)
    refresh.result()
    alter.result()


def test_a_transaction_that_has_read_the_views_keeps_no_lock_on_any_table(db, watcher):
    with watcher.transaction():
        read_all(watcher)
        with db.transaction():
            db.execute("SET LOCAL lock_timeout = '1s'")
            db.refresh("totals", rebuild=True)
            db.execute(f"LOCK orders, sums, totals, top, news, tops, {', '.join(db.column(LOGS_AND_STORES))}")
        assert db.rows("SELECT FROM freshet.locks WHERE pid = %s", [watcher.pid]) == []


def test_what_a_locked_log_hides_is_unknown_and_never_too_fresh(db, watcher):
    with db.transaction():
        db.execute(f"LOCK {', '.join(db.column(LOGS_AND_STORES))}")
        assert set(watcher.rows("SELECT has_data, pending_rows FROM freshet.streams")) == {(None, None)}
        assert set(watcher.rows("SELECT rows, bytes > 0 FROM freshet.change_logs")) == {(None, True)}
        hidden = watcher.status("totals").data_timestamp
    assert hidden <= watcher.status("totals").data_timestamp
