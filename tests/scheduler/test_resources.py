"""What runs short shows in `freshet.health` with its remedy, and loses nothing."""

import re

import pytest

from harness.cluster import Cluster
from harness.connection import refused
from harness.shop import ROWS, TABLES, TOTALS, add_order
from harness.tasks import OFTEN, RUNS, count, create, execute, start, wait_for_runs
from harness.waiting import wait_until

GATE = """CREATE FUNCTION gate(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN n; END'"""


def health(db, aged=False):
    """With `aged`, as if every waiting time in the view had passed."""
    with db.transaction(force_rollback=True):
        for part in ["freshet.backlog_problems", "freshet.server_problems"] if aged else []:
            query = re.sub(r"'[^']*'::interval", "'0'::interval", db.value("SELECT pg_get_viewdef(%s)", [part]))
            db.execute(f"CREATE OR REPLACE VIEW {part} AS {query}")
        return db.rows("SELECT object, problem, hint FROM freshet.health")


def wait_for_problem(db, subject, *words):
    def is_shown():
        return any(it == subject and all(word in problem + hint for word in words) for it, problem, hint in health(db))

    wait_until(is_shown, f"health says {words} of {subject}")


def wait_until_well(db):
    db.wait_for("NOT EXISTS (TABLE freshet.health)")


def test_with_a_slot_for_the_scheduler_alone_tables_are_refreshed_and_tasks_wait():
    with Cluster(max_worker_processes=1, max_logical_replication_workers=0) as cluster:
        db = cluster.new_database()
        db.execute(f"{TABLES}; {ROWS}; {RUNS}")
        db.create("totals", TOTALS, target_lag=OFTEN)
        start(db, "once", condition="NOT EXISTS (TABLE runs)")
        add_order(db, 4)
        db.wait_for("count(*) = 3 FROM totals")
        wait_for_problem(db, "scheduler", "no free worker", "max_worker_processes")
        cluster.configure(max_worker_processes=4)
        cluster.restart()
        wait_until_well(db := cluster.connect(db.database))
        wait_for_runs(db, "once")


def test_a_task_that_waits_for_another_to_free_a_worker_is_reported(db):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.max_workers = 2")
    db.execute(f"{RUNS}; {GATE}; SELECT pg_advisory_lock(7)")
    start(db, "slow", "SELECT gate(1)", schedule=OFTEN)
    db.wait_for("EXISTS (SELECT FROM freshet.locks WHERE kind = 'task' AND mode = 'ExclusiveLock')")
    start(db, "next", schedule=OFTEN)
    wait_for_problem(db, "next", "waits for a free worker", "freshet.max_workers")
    assert count(db, "next") == 0
    db.execute("SELECT pg_advisory_unlock(7)")
    wait_for_runs(db, "next")
    wait_until_well(db)


@pytest.mark.parametrize(
    ("statement", "locked"),
    [("LOCK orders", "orders"), ("SELECT freshet.refresh('totals')", "totals"), ("CREATE INDEX ON top (max)", "top")],
)
def test_a_lock_that_holds_up_a_refresh_is_reported_with_its_holder(db, connect, shop, statement, locked):
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("top", "SELECT max(total) FROM totals", target_lag=OFTEN)
    # The scheduler gets at the order only once the lock is held.
    (keeper := connect()).execute("BEGIN; LOCK top IN SHARE MODE")
    add_order(db, 4, amount=99)
    with (holder := connect()).transaction(force_rollback=True):
        holder.execute(statement)
        keeper.execute("COMMIT")
        wait_for_problem(db, "top", "lag", f"process {holder.pid} has locked {locked}")
    db.wait_for("max = 99 FROM top")
    wait_until_well(db)
    assert db.rows("SELECT FROM freshet.refresh_history WHERE state <> 'succeeded'") == []


@pytest.mark.parametrize(("setting", "sqlstate"), [("statement_timeout", "57014"), ("lock_timeout", "55P03")])
def test_a_refresh_that_times_out_loses_nothing(db, connect, shop, setting, sqlstate):
    db.execute(GATE)
    db.create("gated", "SELECT gate(id) FROM orders")
    add_order(db, 4)
    db.execute("SELECT pg_advisory_lock(7)")
    (hasty := connect()).execute(f"SET {setting} = '50ms'")
    with pytest.raises(Exception, match="timeout") as caught:
        hasty.refresh("gated")
    assert caught.value.sqlstate == sqlstate
    db.execute("SELECT pg_advisory_unlock(7)")
    assert db.check("gated") == "incremental"


def test_the_databases_timeouts_do_not_cut_a_scheduled_refresh_short(db, shop):
    db.execute("""CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.3) WHERE n = 4; RETURN n; END'""")
    for name in db.column("SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')"):
        db.execute(f"ALTER DATABASE {db.database} SET {name} = '200ms'")
    db.create("slowly", "SELECT slow(id) FROM orders", target_lag=OFTEN)
    add_order(db, 4)
    db.wait_for("count(*) = 4 FROM slowly")


def test_a_scheduled_refresh_that_is_cancelled_is_reported_and_tried_again(db, shop):
    db.execute("""CREATE TABLE stalls AS SELECT; CREATE FUNCTION stall(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(60) FROM public.stalls WHERE n = 4; RETURN n; END'""")
    db.create("stalled", "SELECT stall(id) FROM orders", target_lag=OFTEN)
    add_order(db, 4)
    cancel = (
        "EXISTS (SELECT FROM pg_stat_activity WHERE CASE wait_event WHEN 'PgSleep' THEN pg_cancel_backend(pid) END)"
    )
    db.wait_for(cancel)
    wait_for_problem(db, "stalled", "canceling statement", "retries")
    db.execute("DELETE FROM stalls")
    db.wait_for(f"{cancel} IS NOT NULL AND (SELECT count(*) = 4 FROM stalled)")
    wait_until_well(db)


@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_transaction_left_open_holds_up_no_reader_and_is_reported(db, connect, totals, is_prepared):
    (idler := connect()).execute("BEGIN; INSERT INTO orders VALUES (9, 'east', 1)")
    if is_prepared:
        idler.execute("PREPARE TRANSACTION 'idle'")
    db.check_each(["INSERT INTO orders VALUES (4, 'west', 5)", "DELETE FROM orders WHERE id = 1"], "totals")
    assert (db.value("SELECT rows FROM freshet.change_logs"), health(db)) == (0, [])
    problems = {subject: problem + hint for subject, problem, hint in health(db, aged=True)}
    assert "End it" in problems["prepared transaction idle" if is_prepared else f"process {idler.pid}"]
    idler.execute("COMMIT PREPARED 'idle'" if is_prepared else "COMMIT")
    assert db.check("totals") == "incremental"


def test_a_stream_that_nobody_consumes_keeps_its_changes_and_is_reported(db, shop):
    db.execute("SELECT freshet.create_stream('forgotten', 'orders')")
    add_order(db, 4)
    assert health(db) == []
    assert [subject for subject, _, hint in health(db, aged=True) if "Consume it" in hint] == ["forgotten"]
    db.execute("INSERT INTO orders SELECT generate_series(5, 100005)")
    wait_for_problem(db, "orders", "change log", "forgotten")
    assert db.execute("CREATE TABLE kept AS TABLE forgotten").rowcount == 100002
    assert health(db) == []


def test_only_a_table_that_can_be_rebuilt_gives_up_its_place_in_a_long_log(db, shop):
    db.execute("INSERT INTO orders SELECT generate_series(4, 1000), 'east', 0, repeat('x', 150)")
    db.create("laggard", "TABLE orders", refresh_mode="auto")
    db.create("strict", TOTALS)
    db.execute("SELECT freshet.create_history('states', 'orders', target_lag => 'manual')")
    db.execute("SELECT freshet.create_stream('changes', 'orders')")
    db.execute("DO 'BEGIN FOR i IN 1..60 LOOP UPDATE orders SET amount = i; END LOOP; END'")
    db.execute("VACUUM FULL orders")
    db.create("scheduled", "TABLE regions", target_lag="1 hour")
    db.wait_for("frontier IS NULL FROM freshet.readers WHERE reader = 'laggard'::regclass")
    assert (db.check("strict"), db.refresh("states").action) == ("incremental", "incremental")
    assert db.execute("CREATE TABLE kept AS TABLE changes").rowcount == 2000
    db.wait_for("sum(rows) = 0 FROM freshet.change_logs")
    assert "too far behind" in db.refresh("laggard").reason
    db.check_each(["DELETE FROM orders WHERE id = 1"], "laggard")


def test_a_publication_of_all_tables_is_reported(server, db, totals):
    server.expect_in_log("wal_level.* is insufficient")
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    wait_for_problem(db, "everything", "logs", "by schema")


def test_old_records_go_though_nothing_is_refreshed_or_run_again(db, totals):
    create(db, "once", "SELECT 1")
    execute(db, "once")
    assert db.rows("SELECT FROM freshet.refresh_history, freshet.task_history")
    db.execute(f"ALTER DATABASE {db.database} SET freshet.history_retention = 0")
    db.create("scheduled", "TABLE regions", target_lag="1 hour")
    db.wait_for("NOT EXISTS (TABLE freshet.refresh_history) AND NOT EXISTS (TABLE freshet.task_history)")


@pytest.mark.parametrize("is_in_use", [False, True])
def test_the_scheduler_outlives_a_drop_that_fails_and_is_silent_after_one_that_works(server, db, shop, is_in_use):
    db.create("totals", TOTALS, target_lag=OFTEN)
    running = "EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'freshet scheduler')"
    db.wait_for(running)
    admin, logged = server.connect(), server.log.stat().st_size
    if is_in_use:
        with refused("55006"):
            admin.execute(f"DROP DATABASE {db.database}")
        admin.wait_for(running)
    else:
        db.close()
        admin.execute(f"DROP DATABASE {db.database}")
        admin.wait_for("NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type LIKE 'freshet%')")
    assert b"FATAL" not in server.log.read_bytes()[logged:]
