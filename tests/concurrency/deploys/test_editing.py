"""Queries read the old rows while a table is edited, and never queue behind the edit."""

import pytest

from harness.cluster import Standby
from harness.connection import refused
from harness.shop import add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")

LONG_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)"
KEY_INDEXES = "SELECT count(*) FROM pg_indexes WHERE tablename = 'sales' AND indexname ~ '^freshet_'"
OLD = "SELECT id, amount, region FROM orders"
EDITS = {
    "same columns": "SELECT id, gate(amount) + 1 AS amount, region FROM orders",
    "another key": "SELECT min(id) AS id, max(gate(amount)) AS amount, region FROM orders GROUP BY region",
    "added": "SELECT id, amount, region, gate(amount) AS again FROM orders",
    "dropped": "SELECT gate(id) AS id FROM orders",
    "renamed": "SELECT id, gate(amount) AS price, region FROM orders",
    "retyped": "SELECT id, gate(amount)::numeric AS amount, region FROM orders",
}


@pytest.fixture
def sales(db, halfway):
    """With an index on each column, a value that is stored out of line, and a table downstream."""
    db.execute(f"UPDATE orders SET region = {LONG_TEXT} WHERE id = 1")
    db.create("sales", OLD)
    db.execute("CREATE INDEX ON sales (amount); CREATE INDEX ON sales USING hash (region)")
    db.create("below", "SELECT id FROM sales")


def edit(connection, name):
    connection.create("sales", EDITS[name], or_replace=True)


@pytest.mark.parametrize("name", EDITS)
def test_readers_and_writers_go_on_during_an_edit(db, connect, halfway, bystander, sales, name):
    before = db.bag("TABLE sales")
    with halfway(edit, connect(), name) as editing:
        assert bystander.bag("TABLE sales") == before
        add_order(bystander, 4)
    editing.result()
    assert db.check("sales") == "incremental"
    db.check("below")
    assert db.value(KEY_INDEXES) == 1


@pytest.mark.parametrize("name", EDITS)
def test_readers_go_on_until_the_edit_commits(db, bystander, sales, name):
    before = db.bag("TABLE sales")
    with db.transaction():
        edit(db, name)
        db.assert_same("sales")
        bystander.execute("SET enable_seqscan = off")
        assert bystander.bag("SELECT * FROM sales WHERE amount > 0") == before
        assert bystander.value("SELECT count(to_json(sales)) FROM sales") == 3
    bystander.assert_same("sales")


@pytest.mark.parametrize("name", ["renamed", "retyped"])
def test_an_edit_that_is_cancelled_leaves_the_old_table_whole(db, connect, halfway, sales, name):
    editor = connect()
    with halfway(edit, editor, name) as editing:
        db.execute(f"SELECT pg_cancel_backend({editor.pid})")
        assert editing.exception()
    editor.check_each(["UPDATE orders SET amount = 7"], "sales", "below")


def test_a_crash_after_an_edit_keeps_the_committed_one_and_undoes_the_open_one(server, db, connect, sales):
    edit(db, "retyped")
    db.execute("BEGIN")
    db.execute("SELECT freshet.create_dynamic_table('sales', %s, 'manual', or_replace => true)", [EDITS["renamed"]])
    server.restart("immediate")
    connect().check_each(["UPDATE orders SET amount = 7"], "sales", "below")


@pytest.mark.parametrize("name", ["same columns", "added", "retyped"])
def test_an_old_snapshot_sees_the_old_rows_after_an_edit(db, connect, sales, name):
    query = "SELECT id, amount::int FROM sales"
    before = db.bag(query)
    (old := connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("UPDATE orders SET amount = 0 WHERE id = 2")
    edit(db, name)
    assert old.bag(query) == before


def test_an_old_snapshot_on_a_standby_sees_the_old_rows_after_a_rewrite(server, db, sales):
    with Standby(server) as standby:
        (old := standby.connect(db.database)).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        edit(db, "retyped")
        standby.catch_up()
        assert old.value("SELECT count(*) FROM sales") == 3


@pytest.mark.parametrize("statement", ["edit", "DROP TABLE sales CASCADE", "SELECT freshet.detach('sales')"])
def test_readers_do_not_queue_behind_a_deploy_that_waits_for_a_long_query(db, connect, bystander, sales, statement):
    deployer = connect()
    with db.transaction():
        before = db.bag("TABLE sales")
        deploy = (
            in_background(edit, deployer, "added")
            if statement == "edit"
            else in_background(deployer.execute, statement)
        )
        db.wait_until_blocking(deployer, deploy)
        assert bystander.bag("TABLE sales") == before
        add_order(bystander, 4)
        assert not deploy.done()
    deploy.result()


@pytest.mark.parametrize("name", ["same columns", "another key"])
def test_an_edit_that_keeps_the_columns_does_not_wait_for_a_long_query(db, bystander, sales, name):
    with db.transaction():
        db.execute("TABLE sales")
        edit(bystander, name)
    db.check_each(["UPDATE orders SET amount = 7"], "sales", "below")
    assert db.value(KEY_INDEXES) == 1


def test_the_commit_waits_for_a_query_that_began_during_the_fill(db, connect, halfway, bystander, sales):
    editor = connect()
    with db.transaction():
        with halfway(edit, editor, "dropped") as editing:
            before = db.bag("TABLE sales")
        db.wait_until_blocking(editor, editing)
        assert db.bag("TABLE sales") == bystander.bag("TABLE sales") == before
    editing.result()
    db.assert_same("sales")


NEW_READERS = [
    "create_dynamic_table('ids', 'SELECT id FROM sales', 'manual')",
    "create_stream('news', 'sales')",
    "create_history('past', 'sales', '{id}', target_lag => 'manual')",
]


@pytest.mark.parametrize("next_step", ["SELECT", "SELECT freshet.lock_out_readers('sales')"])
def test_new_readers_wait_for_an_edit_and_all_succeed(db, connect, sales, next_step):
    creations = []
    with db.transaction():
        edit(db, "added")
        for call in NEW_READERS:
            creator = connect()
            creations.append(in_background(creator.execute, f"SELECT freshet.{call}"))
            db.wait_until_blocking(creator, creations[-1])
        db.execute(next_step)
    for creation in creations:
        creation.result()
    db.check_each(["DELETE FROM orders WHERE id = 1"], "sales")
    db.check("ids", "SELECT id FROM orders")
    assert db.rows("SELECT id, again FROM news") == [(1, 10)]
    assert db.value("SELECT count(again) FROM past") == 3


@pytest.mark.parametrize(
    "statement", ["DROP VIEW news", "SELECT freshet.create_stream('news', 'sales', or_replace => true)"]
)
def test_a_change_to_a_stream_waits_for_an_edit_and_both_succeed(db, connect, sales, statement):
    db.execute("SELECT freshet.create_stream('news', 'sales')")
    other = connect()
    with db.transaction():
        edit(db, "retyped")
        changing = in_background(other.execute, statement)
        db.wait_until_blocking(other, changing)
    changing.result()
    db.assert_same("sales")


def test_an_edit_outlasts_a_transaction_that_reads_the_table_and_then_refreshes_it(db, connect, sales):
    (reader := connect()).execute("BEGIN")
    with db.transaction():
        edit(db, "added")
        reader.execute("TABLE sales")
        refreshing = in_background(reader.refresh, "sales")
        db.wait_until_blocking(reader, refreshing)
    assert refreshing.exception().sqlstate == "40P01"
    db.assert_same("sales")


@pytest.mark.parametrize("setting", ["lock_timeout", "statement_timeout"])
def test_the_wait_of_the_commit_keeps_to_the_callers_timeouts(db, connect, sales, setting):
    editor = connect()
    editor.execute("BEGIN")
    editor.execute("SELECT freshet.create_dynamic_table('sales', %s, 'manual', or_replace => true)", [EDITS["added"]])
    with db.transaction(), refused("55P03"):
        db.execute("TABLE sales")
        editor.execute(f"SET {setting} = '100ms'; COMMIT")
    db.check_each(["UPDATE orders SET amount = 7"], "sales")


def test_a_scheduled_refresh_does_not_keep_its_worker_for_a_long_query(db, connect, halfway, bystander):
    def widen(connection):
        connection.execute("ALTER TABLE orders ALTER amount TYPE bigint")
        connection.wait_for(f"atttypid = 'bigint'::regtype FROM pg_attribute WHERE (attrelid, attnum) = ({oid}, 2)")

    db.execute("ALTER FUNCTION gate SET lock_timeout = 0")
    db.create("sales", "SELECT gate(id), amount FROM orders", target_lag="100 ms")
    oid = db.value("SELECT 'sales'::regclass::oid")
    with db.transaction():
        with halfway(widen, connect()) as widening:
            db.execute("TABLE sales")
        bystander.wait_for(f"count(*) = 0 FROM pg_locks WHERE relation = {oid} AND mode = 'ShareRowExclusiveLock'")
        assert not widening.done()
    widening.result()
    db.assert_same("sales")


@pytest.mark.parametrize("name", ["dropped", "retyped"])
def test_an_edit_fails_if_its_column_came_into_use_meanwhile(db, connect, halfway, sales, name):
    with halfway(edit, connect(), name) as editing:
        db.execute("CREATE VIEW late AS SELECT amount FROM sales")
    assert editing.exception().sqlstate == "40001"
    assert len(db.rows("TABLE late")) == 3


def test_a_foreign_key_is_checked_during_an_edit_unless_the_table_was_rewritten(db, bystander, sales):
    db.execute("ALTER TABLE sales ADD UNIQUE (id); CREATE TABLE refunds (sale int REFERENCES sales (id))")
    with db.transaction():
        edit(db, "added")
        bystander.execute("INSERT INTO refunds VALUES (1)")
    with db.transaction():
        edit(db, "retyped")
        with refused("55P03"):
            bystander.execute("SET lock_timeout = '50ms'; INSERT INTO refunds VALUES (2)")
    db.assert_same("sales")


def test_a_savepoint_that_is_rolled_back_takes_the_edit_and_its_locks_along(db, connect, sales):
    before = db.bag("TABLE sales")
    with (report := connect()).transaction(), db.transaction():
        db.execute("SET LOCAL lock_timeout = '3s'")
        with db.transaction(force_rollback=True):
            edit(db, "retyped")
            assert report.bag("TABLE sales") == before
    db.check_each(["UPDATE orders SET amount = 7"], "sales", "below")


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_prepared_edit_keeps_queries_out_until_it_ends(db, bystander, sales, ending):
    db.execute("BEGIN")
    db.execute("SELECT freshet.create_dynamic_table('sales', %s, 'manual', or_replace => true)", [EDITS["retyped"]])
    db.execute("PREPARE TRANSACTION 'edit'")
    with refused("55P03"), bystander.transaction():
        bystander.execute("LOCK sales IN ACCESS SHARE MODE NOWAIT")
    db.execute(f"{ending} PREPARED 'edit'")
    db.check_each(["UPDATE orders SET amount = 7"], "sales", "below")


def test_a_cached_plan_reads_the_old_table_during_two_edits_and_the_new_one_after(db, bystander, sales):
    bystander.execute("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off")
    bystander.execute("PREPARE total AS SELECT sum(amount)::int FROM sales WHERE amount > 0")
    before = bystander.value("EXECUTE total")
    with db.transaction():
        for name in ["retyped", "same columns"]:
            edit(db, name)
            assert bystander.value("EXECUTE total") == before
    assert bystander.value("EXECUTE total") == before + 3


def test_the_editor_may_put_its_own_view_on_a_retyped_column(db, sales):
    with db.transaction():
        edit(db, "retyped")
        db.execute("CREATE VIEW report AS TABLE sales")
    db.assert_same("report", EDITS["retyped"])


@pytest.mark.parametrize("earlier", ["LOCK sales", "ALTER TABLE orders ADD extra int"])
def test_the_table_stays_locked_after_the_callers_own_ddl(db, bystander, sales, earlier):
    with db.transaction():
        db.execute(earlier)
        edit(db, "added")
        with refused("55P03"), bystander.transaction():
            bystander.execute("LOCK sales IN ACCESS SHARE MODE NOWAIT")


def test_live_views_are_read_during_an_edit(db, connect, halfway, bystander):
    totals = "SELECT region, sum(amount) + 1 AS total FROM orders GROUP BY region"
    db.create("totals", totals, target_lag="downstream")
    db.create("doubled", "SELECT region, total * 2 AS twice FROM totals")
    db.execute(
        "SELECT freshet.create_live_view('totals_now', 'totals'), freshet.create_live_view('doubled_now', 'doubled')"
    )
    db.execute("SELECT freshet.create_stream('news', 'totals')")
    edited = "SELECT region, sum(amount) + 1 AS total, max(gate(id)) AS last FROM orders GROUP BY region"
    with halfway(connect().create, "totals", edited, target_lag="downstream", or_replace=True) as editing:
        add_order(bystander, 4)
        bystander.assert_same("totals_now", totals)
        bystander.assert_same("doubled_now", f"SELECT region, total * 2 FROM ({totals}) t")
    editing.result()
    db.check("doubled")
    assert db.value("SELECT max(last) FROM news") == 4


@pytest.mark.parametrize("name", ["added", "dropped", "retyped"])
def test_a_stream_is_consumed_during_an_edit(db, connect, halfway, bystander, sales, name):
    db.execute("SELECT freshet.create_stream('news', 'sales'); CREATE TABLE seen (id int)")
    consume = "INSERT INTO seen SELECT id FROM news WHERE metadata$change_type = 'INSERT'"
    add_order(db, 4)
    db.refresh("sales")
    add_order(db, 5)
    with halfway(edit, connect(), name) as editing:
        bystander.execute(consume)
        assert bystander.column("TABLE seen") == [4]
    editing.result()
    assert 5 in db.column("SELECT id FROM news WHERE metadata$action = 'INSERT'")


def test_the_catalog_is_read_and_dumped_during_an_edit(server, db, connect, halfway, bystander):
    totals = "SELECT region, sum(amount) + 1 AS total{} FROM orders GROUP BY region"
    db.create("totals", totals.format(""))
    db.execute("SELECT freshet.create_stream('news', 'totals')")
    assert db.value("SELECT count(*) FROM pg_tables WHERE tablename ~ '^store_'")
    with halfway(connect().create, "totals", totals.format(", max(gate(id))"), or_replace=True) as editing:
        bystander.execute("TABLE information_schema.columns; TABLE pg_views")
        bystander.execute("SELECT pg_total_relation_size(oid) FROM pg_class")
        assert "CREATE VIEW public.news" in server.run("pg_dump", "--lock-wait-timeout=3s", server.dsn(db.database))
    editing.result()
    db.check_each(["UPDATE orders SET amount = 7"], "totals")


def test_an_edit_fails_if_its_streams_column_came_into_use_meanwhile(db, connect, halfway, bystander, sales):
    db.execute("SELECT freshet.create_stream('news', 'sales')")
    with halfway(edit, connect(), "retyped") as editing:
        bystander.execute("CREATE VIEW late AS SELECT amount FROM news")
    assert editing.exception().sqlstate == "40001"
    assert db.rows("TABLE late") == []


def test_a_snapshot_is_read_while_it_gains_a_column(db, bystander):
    create = "SELECT freshet.create_snapshot('kept', %s, '{id}', target_lag => 'manual', or_replace => true)"
    db.execute(create, ["SELECT id, amount FROM orders"])
    before = db.bag("TABLE kept")
    with db.transaction():
        db.execute(create, ["SELECT id, amount::bigint, region FROM orders"])
        assert bystander.bag("TABLE kept") == before
        add_order(bystander, 4)
    db.refresh("kept")
    assert db.value("SELECT count(region) FROM kept WHERE dbt_valid_to IS NULL") == 4


def test_a_search_index_upstream_comes_and_goes_without_holding_anyone_up(db, bystander):
    indexes = "SELECT count(*) FROM pg_indexes WHERE tablename = 'upstream' AND indexname ~ '^freshet_by'"
    db.execute("INSERT INTO orders SELECT n, 'region ' || n, n FROM generate_series(10, 2000) n")
    db.create("upstream", "SELECT id, region FROM orders")
    db.create("joined", "SELECT id FROM upstream JOIN regions USING (region)")
    with db.transaction():
        db.check_each(["DELETE FROM orders WHERE id = 1"], "upstream")
        bystander.check_each(["INSERT INTO regions VALUES ('region 10')"], "joined")
        assert db.value(indexes) == 0
    db.check_each(["INSERT INTO regions VALUES ('region 11')"], "joined")
    assert db.value(indexes) == 1

    with db.transaction():
        db.execute(f"UPDATE orders SET region = {LONG_TEXT} WHERE id = 2")
        db.check("upstream")
        assert bystander.value("SELECT id FROM upstream WHERE region = 'region 12'") == 12
    assert db.value(indexes) == 0


@pytest.mark.parametrize("value", [LONG_TEXT, "'{}'::json"], ids=["long text", "json"])
def test_the_old_key_index_does_not_refuse_a_retyped_column(db, value):
    db.create("sales", "SELECT id, amount FROM orders")
    db.create("sales", f"SELECT {value} AS id, amount FROM orders GROUP BY amount", or_replace=True)
    db.check_each(["UPDATE orders SET amount = 7"], "sales")
