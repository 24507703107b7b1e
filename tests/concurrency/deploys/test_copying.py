"""An edit that moves or retypes a column copies the rows, while queries go on and older snapshots keep their values."""

import pytest

from harness.connection import refused
from harness.shop import add_order

pytestmark = pytest.mark.usefixtures("shop")

LONG_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)"
DOMAIN = "CREATE DOMAIN gated AS int NOT NULL DEFAULT 1 CHECK (gate(VALUE) > 0)"
FILE = "SELECT pg_relation_filenode('sales')"
OLD = "SELECT id, amount, region FROM orders"
EDITS = {
    "inserted": "SELECT id, -amount AS refund, amount, region FROM orders",
    "swapped": "SELECT id, region, amount FROM orders",
    "key moved": "SELECT region, amount, id FROM orders",
    "moved and retyped": "SELECT id, note, amount::bigint, region FROM orders",
    "retyped": "SELECT id::bigint, amount::numeric, region FROM orders",
    "one retyped": "SELECT id, amount::numeric, region FROM orders",
    "retyped beside a move": "SELECT id::bigint, region, amount FROM orders",
}


@pytest.fixture
def sales(db, halfway):
    db.execute(f"UPDATE orders SET region = {LONG_TEXT} WHERE id = 1")
    db.create("sales", OLD)


def edit(connection, query):
    connection.create("sales", EDITS.get(query, query), or_replace=True)


def old_snapshot(connect):
    connection = connect()
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    return connection


@pytest.mark.parametrize("name", EDITS)
def test_an_old_snapshot_sees_the_old_values_of_each_column_that_keeps_its_name(db, connect, sales, name):
    db.execute("CREATE EXTENSION amcheck; CREATE UNIQUE INDEX ON sales (id)")
    before = db.bag("TABLE sales")
    old = old_snapshot(connect)
    db.execute("UPDATE orders SET amount = 0 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    edit(db, name)
    db.execute("VACUUM sales")
    old.execute("SET enable_seqscan = off")
    assert old.bag("SELECT id, amount, region FROM sales WHERE id > 0") == before
    db.execute("SELECT bt_index_check(indexrelid, true) FROM pg_index WHERE indrelid = 'sales'::regclass")
    assert db.rows("SELECT * FROM verify_heapam('sales', check_toast => true)") == []
    db.check_each(["UPDATE orders SET amount = 7"], "sales")


def test_a_moved_column_whose_values_cannot_be_cast_starts_empty(db, connect, sales):
    old = old_snapshot(connect)
    edit(db, "SELECT id, 1 AS region, amount FROM orders")
    assert old.rows("TABLE sales ORDER BY id") == [(1, None, 10), (2, None, 20), (3, None, 30)]
    db.assert_same("sales")


@pytest.mark.parametrize(
    ("gated", "query"),
    [
        (DOMAIN, "SELECT id, amount::gated, region FROM orders"),
        (DOMAIN, "SELECT id, amount, region, id::gated AS again FROM orders"),
        ("CREATE INDEX ON sales (gate(id))", "inserted"),
        ("CREATE INDEX ON sales (gate(id))", "one retyped"),
        ("ALTER TABLE sales ADD CHECK (amount >= gate(id))", "one retyped"),
    ],
    ids=["cast", "new domain", "index after a move", "index after a retype", "check"],
)
def test_queries_go_on_while_the_rows_are_copied(db, connect, halfway, bystander, sales, gated, query):
    db.execute(f"{gated}; SELECT freshet.create_stream('news', 'sales')")
    before = db.bag("TABLE sales")
    with halfway(edit, connect(), query) as editing:
        assert bystander.value("SELECT stage FROM freshet.activity") == "copying"
        assert bystander.bag("TABLE sales") == before
        assert bystander.rows("TABLE news") == []
        bystander.execute("SELECT pg_total_relation_size(oid) FROM pg_class")
        add_order(bystander, 4)
    editing.result()
    db.check("sales")


def test_an_edit_that_is_cancelled_during_the_load_leaves_the_table_whole(db, connect, halfway, sales):
    db.execute("CREATE INDEX ON sales (gate(id))")
    editor = connect()
    with halfway(edit, editor, "inserted") as editing:
        db.execute(f"SELECT pg_cancel_backend({editor.pid})")
        assert editing.exception()
    editor.check_each(["UPDATE orders SET amount = 7"], "sales")
    edit(editor, "one retyped")
    db.assert_same("sales")


def test_streams_histories_and_tables_downstream_get_only_the_real_changes(db, sales):
    db.execute("SELECT freshet.create_stream('news', 'sales', mode => 'changelog')")
    db.execute("SELECT freshet.create_history('past', 'sales', '{id}', target_lag => 'manual')")
    db.create("below", "SELECT region, sum(amount) FROM sales GROUP BY region")
    db.execute("UPDATE orders SET amount = 21 WHERE id = 2")
    db.refresh("sales")
    db.execute("UPDATE orders SET amount = 31 WHERE id = 3")
    edit(db, "moved and retyped")
    assert db.rows("SELECT id, amount FROM news ORDER BY id, amount") == [(2, 20), (2, 21), (3, 30), (3, 31)]
    db.refresh("past")
    versions = [(1, 10), (2, 20), (2, 21), (3, 30), (3, 31)]
    assert db.rows("SELECT id, amount FROM past WHERE region IS NOT NULL ORDER BY 1, 2") == versions
    assert db.value("SELECT count(*) FROM past") == len(versions)
    db.check("below")
    db.check_each(["UPDATE orders SET amount = 7"], "sales", "below")


def test_a_history_gets_the_values_that_a_cast_has_changed(db, sales):
    edit(db, "SELECT id, amount / 4.0 AS amount FROM orders")
    db.execute("SELECT freshet.create_history('past', 'sales', '{id}', target_lag => 'manual')")
    edit(db, "SELECT id, (amount / 4.0)::int AS amount FROM orders")
    db.refresh("past")
    assert db.rows("SELECT id, amount FROM past WHERE is_current ORDER BY id") == [(1, 3), (2, 5), (3, 8)]


def test_the_copy_fires_no_trigger(db, sales):
    db.execute(
        """CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
        CREATE TRIGGER fail AFTER INSERT OR UPDATE OR DELETE ON sales FOR EACH ROW EXECUTE FUNCTION fail();
        CREATE TRIGGER fail_all AFTER TRUNCATE ON sales EXECUTE FUNCTION fail()"""
    )
    edit(db, "key moved")
    db.assert_same("sales")


def test_a_reader_with_an_older_snapshot_does_not_count_a_refresh_twice(db, connect, sales):
    pairs = "SELECT count(*) FROM sales a JOIN sales b ON a.amount = b.amount"
    db.create("pairs", pairs)
    db.execute("SELECT freshet.create_live_view('pairs_now', 'pairs')")
    db.check_each(["UPDATE orders SET amount = 10 WHERE id = 2"], "sales")
    old = old_snapshot(connect)
    db.check_each(["UPDATE orders SET amount = 10 WHERE id = 3"], "sales")
    edit(db, "inserted")
    old.assert_same("pairs_now", pairs)
    with refused("40001"):
        old.refresh("pairs")
    db.check("pairs")


def test_foreign_keys_and_checks_stay_valid_and_their_tables_readable(db, bystander, sales):
    db.execute(
        """ALTER TABLE sales ADD PRIMARY KEY (id), ADD CHECK (amount > 0), ADD FOREIGN KEY (id) REFERENCES orders;
        CREATE TABLE refunds (sale int REFERENCES sales); INSERT INTO refunds VALUES (1);
        ALTER TABLE sales ADD CONSTRAINT unproven CHECK (amount > 1) NOT VALID"""
    )
    with db.transaction():
        edit(db, "retyped")
        assert bystander.value("SELECT count(*) FROM refunds JOIN orders ON id = sale") == 1
    assert db.column("SELECT conname FROM pg_constraint WHERE NOT convalidated") == ["unproven"]
    with refused("23503"):
        db.execute("INSERT INTO refunds VALUES (9)")


@pytest.mark.parametrize("constraint", ["ADD UNIQUE (amount)", "ADD CHECK (amount > 0)"])
def test_cast_values_that_break_a_constraint_are_not_kept(db, connect, sales, constraint):
    edit(db, "SELECT id, amount / 100.0 AS amount FROM orders")
    db.execute(f"ALTER TABLE sales {constraint}")
    old = old_snapshot(connect)
    edit(db, "SELECT id, amount FROM orders")
    assert old.column("SELECT amount FROM sales") == [None] * 3
    db.assert_same("sales")


def test_a_longer_limit_needs_no_copy(db, sales):
    edit(db, "SELECT id, amount::numeric(6, 2), region::varchar(5) FROM orders")
    file = db.value(FILE)
    edit(db, "SELECT id, amount::numeric(8, 2), region::varchar(9) FROM orders")
    assert db.value(FILE) == file


def test_a_snapshot_is_read_while_its_column_widens(db, connect, halfway, bystander):
    create = "SELECT freshet.create_snapshot('kept', %s, '{id}', target_lag => 'manual', or_replace => true)"
    db.execute(create, ["SELECT id, amount FROM orders"])
    db.execute("CREATE INDEX ON kept (gate(id))")
    before = db.bag("TABLE kept")
    with halfway(connect().execute, create, ["SELECT id, amount::bigint FROM orders"]) as editing:
        assert bystander.bag("TABLE kept") == before
    editing.result()
    assert db.bag("TABLE kept") == before


@pytest.mark.parametrize("constraint", ["ALTER amount SET NOT NULL", "ADD CHECK (amount IS NOT NULL)"])
def test_an_old_snapshot_sees_the_rows_that_a_new_type_could_not_keep(db, connect, sales, constraint):
    db.execute(f"CREATE EXTENSION amcheck; ALTER TABLE sales ADD PRIMARY KEY (id), {constraint}")
    db.execute("SELECT freshet.create_stream('news', 'sales', mode => 'changelog')")
    before = db.bag("SELECT id, NULL::date, region FROM sales")
    old = old_snapshot(connect)
    edit(db, "SELECT id, date '2030-01-01' AS amount, note, region FROM orders")
    db.execute("VACUUM sales")
    old.execute("SET enable_seqscan = off; SET jit_above_cost = 0")
    assert old.bag("SELECT id, amount, region FROM sales WHERE id > 0") == before
    old.execute("COMMIT")
    assert db.column("SELECT metadata$action FROM news") == ["DELETE"] * 3
    db.execute("SELECT bt_index_check('sales_pkey', true)")
    assert db.rows("SELECT * FROM verify_heapam('sales', check_toast => true)") == []
    toast = db.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'sales'")
    assert db.value(f"SELECT count(DISTINCT chunk_id) FROM {toast}") == 1
    db.check_each(["DELETE FROM orders WHERE id = 1"], "sales")
    with refused("23514"):
        edit(db, "SELECT id, NULL::date AS amount, note, region FROM orders")


def test_a_primary_key_whose_values_cannot_be_cast_has_to_be_dropped_first(db, sales):
    db.execute("ALTER TABLE sales ADD PRIMARY KEY (id)")
    with refused("2BP01", naming=["id", "primary key"]):
        edit(db, "SELECT md5(id::text)::uuid AS id, amount, region FROM orders")


@pytest.mark.parametrize("name", ["inserted", "retyped"])
def test_a_dump_that_is_older_than_a_copy_fails(server, db, connect, sales, name):
    def dump():
        return server.run("pg_dump", f"--snapshot={snapshot}", server.dsn(db.database))

    snapshot = old_snapshot(connect).value("SELECT pg_export_snapshot()")
    db.check_each(["UPDATE orders SET amount = 7"], "sales")
    db.execute("VACUUM FULL sales")
    assert "COPY freshet.definitions" in dump()
    edit(db, name)
    with pytest.raises(RuntimeError, match="the columns of public.sales were changed after the dump began"):
        dump()
