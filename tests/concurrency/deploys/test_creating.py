"""Writers go on while a reader is added, and nothing that they commit is lost."""

import pytest

from harness.cluster import Cluster
from harness.connection import refused
from harness.shop import TOTALS, add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")

GATED = "SELECT id, gate(amount) AS amount FROM orders"
TRIGGERS = "count(*) FROM pg_trigger WHERE tgrelid = 'orders'::regclass"
NO_LOG = f"NOT EXISTS (TABLE freshet.logs) AND (SELECT {TRIGGERS}) = 0"


def logged_columns(db):
    return db.column("""SELECT attname FROM freshet.logs, pg_attribute
        WHERE attrelid = to_regclass('freshet.row_' || id) AND NOT attisdropped ORDER BY 1""")


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("has_reader", [False, True])
def test_writes_during_the_first_fill_go_on_and_are_kept(db, connect, halfway, bystander, has_reader, level):
    if has_reader:
        db.create("ids", "SELECT id FROM orders")
    creator = connect()
    creator.execute(f"SET default_transaction_isolation = '{level}'")
    with halfway(creator.create, "amounts", GATED) as creation:
        add_order(bystander, 4)
        bystander.execute("UPDATE orders SET amount = 99 WHERE id = 1")
        if has_reader:
            bystander.check("ids")
    creation.result()
    assert db.check("amounts") == "incremental"


@pytest.mark.parametrize(
    "call",
    [
        "create_history('kept', 'orders', target_lag => 'manual')",
        "create_snapshot('kept', 'orders', '{id}', target_lag => 'manual')",
        "create_dimension('kept', 'orders', '{id}', '{amount}', target_lag => 'manual')",
        "create_stream('kept', 'orders', show_initial_rows => true)",
    ],
)
def test_writers_do_not_wait_for_the_commit_of_any_new_reader(db, bystander, call):
    with db.transaction():
        db.execute(f"SELECT freshet.{call}")
        add_order(bystander, 4)
    if "stream" not in call:
        db.refresh("kept")
    assert sorted(db.column("SELECT id FROM kept")) == [1, 2, 3, 4]


def test_writers_do_not_queue_behind_a_creation_that_waits_for_a_long_writer(db, connect, bystander):
    creator = connect()
    with db.transaction():
        add_order(db, 4)
        creation = in_background(creator.create, "totals", TOTALS)
        db.wait_until_blocking(creator, creation)
        add_order(bystander, 5)
        assert not creation.done()
    creation.result()
    db.check_each(["DELETE FROM orders WHERE id = 4"], "totals")


@pytest.mark.parametrize(("setting", "sqlstate"), [("lock_timeout", "55P03"), ("statement_timeout", "57014")])
def test_the_wait_for_a_long_writer_keeps_to_the_callers_timeouts(db, connect, setting, sqlstate):
    creator = connect()
    creator.execute(f"SET {setting} = '200ms'")
    with db.transaction():
        add_order(db, 4)
        assert in_background(creator.create, "totals", TOTALS).exception().sqlstate == sqlstate
    db.wait_for(NO_LOG)


def test_a_creation_gets_through_writers_that_always_overlap(db, connect):
    def write(writer, row):
        while not db.queries:
            writer.execute(f"UPDATE orders SET amount = amount + 1 WHERE id = {row}; SELECT pg_sleep(0.0{row + 6})")

    writers = [in_background(write, connect(), row) for row in (1, 2, 3)]
    db.wait_for("count(*) > 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    db.create("totals", TOTALS)
    for writer in writers:
        writer.result()
    db.check("totals")


def test_two_tables_widen_one_log_side_by_side(db, connect, halfway, bystander):
    with halfway(connect().create, "amounts", GATED) as creation:
        bystander.create("notes", "SELECT id, note FROM orders")
        bystander.execute("UPDATE orders SET note = 'gift', amount = 1")
        bystander.check("notes")
        bystander.execute("DROP TABLE notes")
    creation.result()
    assert db.check("amounts") == "incremental"
    db.wait_for("NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'freshet cleaner')")
    assert logged_columns(db) == ["amount", "id"]


def test_a_log_is_widened_in_the_middle_of_another_tables_refresh(db, connect, halfway, bystander):
    db.create("amounts", GATED)
    add_order(db, 4)
    with halfway(connect().refresh, "amounts") as refresh, db.transaction():
        db.create("notes", "SELECT id, note FROM orders")
        add_order(bystander, 5)
    refresh.result()
    assert db.check("amounts") == db.check("notes") == "incremental"


def test_a_transaction_that_has_written_to_the_source_starts_the_capture_itself(db, connect):
    writer = connect()
    with db.transaction():
        add_order(db, 4)
        db.create("totals", TOTALS)
        write = in_background(add_order, writer, 5)
        db.wait_until_blocking(writer, write)
        assert not write.done()
    write.result()
    assert db.check("totals") == "incremental"


def test_a_creation_is_not_stuck_behind_ddl_that_waits_for_it(db, connect):
    migrator = connect()
    with db.transaction():
        db.execute("TABLE orders")
        migration = in_background(migrator.execute, "ALTER TABLE orders ADD extra int")
        db.wait_until_blocking(migrator, migration)
        db.create("totals", TOTALS)
    migration.result()
    db.check_each(["DELETE FROM orders WHERE id = 1"], "totals")


def test_without_a_worker_slot_the_caller_starts_the_capture_and_says_so():
    with Cluster(max_worker_processes=0) as cluster:
        db, notices = cluster.new_database(), []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        db.execute("CREATE TABLE orders (id int)")
        db.create("ids", "TABLE orders")
        assert notices == ["the writers of public.orders wait until this transaction ends"]
        db.check_each(["INSERT INTO orders VALUES (1)"], "ids")
        db.execute("DROP TABLE ids")
        assert db.value(f"SELECT {NO_LOG}")

        for name in ["one", "two"]:
            db.create(name, "TABLE orders", target_lag="downstream")
        db.execute("INSERT INTO orders VALUES (2)")
        notices.clear()
        db.create("pairs", "SELECT id FROM one JOIN two USING (id)")
        assert notices == [f"the writers of public.{name} wait until this transaction ends" for name in ["one", "two"]]


def test_a_role_that_may_not_capture_the_source_starts_no_capture(db, modeller):
    db.execute("REVOKE TRIGGER ON orders FROM modeller")
    with modeller.transaction():
        modeller.create("totals", TOTALS, refresh_mode="auto")
        assert db.value(f"SELECT {NO_LOG}")
    with refused("42501"):
        modeller.execute("SELECT freshet.lock_out_readers('orders')")


def test_writers_go_on_during_the_rebuild_after_their_triggers_were_disabled(db, connect, halfway, bystander):
    db.create("amounts", GATED)
    db.execute("ALTER TABLE orders DISABLE TRIGGER ALL; DELETE FROM orders WHERE id = 1")
    with halfway(connect().refresh, "amounts") as rebuild:
        add_order(bystander, 4)
    assert rebuild.result().action == "full"
    assert db.check("amounts") == "incremental"


@pytest.mark.parametrize("how", ["cancel", "terminate", "kill"])
def test_a_creation_that_is_stopped_leaves_no_capture(server, db, connect, halfway, bystander, how):
    creator = connect()
    with halfway(creator.create, "amounts", GATED) as creation:
        add_order(bystander, 4)
        assert db.value(f"SELECT {TRIGGERS}") == 2
        if how == "kill":
            server.kill(creator.pid)
        else:
            db.execute(f"SELECT pg_{how}_backend({creator.pid})")
        assert creation.exception()
    survivor = connect()
    if how == "kill":
        add_order(survivor, 5)
    survivor.wait_for(NO_LOG)


def test_a_savepoint_that_is_rolled_back_leaves_no_column_in_the_log(db):
    db.create("ids", "SELECT id FROM orders")
    with db.transaction(), db.transaction(force_rollback=True):
        db.create("totals", TOTALS)
    assert logged_columns(db) == ["id"]
    db.check_each(["DELETE FROM orders WHERE id = 1"], "ids")


def test_the_last_reader_is_dropped_while_a_long_query_reads_the_source(db, connect, bystander, totals):
    with (report := connect()).transaction():
        report.execute("TABLE orders")
        bystander.execute("DROP TABLE totals")
        db.wait_for(f"EXISTS (SELECT FROM pg_stat_activity WHERE {report.pid} = ANY (pg_blocking_pids(pid)))")
        add_order(bystander, 4)
        assert db.rows("TABLE freshet.change_logs") == []
    db.wait_for(NO_LOG)


def test_a_log_that_waits_for_the_cleaner_serves_a_new_reader(db, connect, totals):
    with (report := connect()).transaction():
        report.execute("TABLE orders")
        db.execute("DROP TABLE totals")
        add_order(db, 4)
        db.create("again", TOTALS)
    db.wait_for("NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'freshet cleaner')")
    db.check_each(["DELETE FROM orders WHERE id = 4"], "again")


def test_an_open_drop_holds_up_nobody_and_two_drops_at_once_leave_no_log(db, connect, bystander, totals):
    db.create("ids", "SELECT id FROM orders")
    with db.transaction(), (other := connect()).transaction():
        db.execute("DROP TABLE totals")
        other.execute("DROP TABLE ids")
        add_order(bystander, 4)
    db.wait_for(NO_LOG)
