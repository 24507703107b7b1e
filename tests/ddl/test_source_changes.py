"""A source that changes shape gives a clear error or a right table, and never a wrong one."""

from contextlib import contextmanager

import psycopg
import pytest

from harness.connection import describe
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")


@contextmanager
def clear_error_allowed(*names):
    """The error has to name one of the objects that are involved."""
    try:
        yield
    except psycopg.Error as error:
        text = describe(error)
        assert any(name in text for name in names), text  # noqa: PT017 - the block need not raise


def assert_never_wrong(db, name, *right_queries):
    """A refresh either gives one of the right results, or fails clearly and changes nothing."""
    before = db.bag(f"TABLE {name}")
    with clear_error_allowed(name):
        db.refresh(name)
        assert db.bag(f"TABLE {name}") in [db.bag(query) for query in right_queries]
        return
    assert db.bag(f"TABLE {name}") == before


def assert_stays_right(db, name, writes, *right_queries):
    """Before and after each write, which has to succeed."""
    assert_never_wrong(db, name, *right_queries)
    for write in writes:
        db.execute(write)
        assert_never_wrong(db, name, *right_queries)


def writes(table="orders"):
    return [f"INSERT INTO {table} (id, region) VALUES (8, 'east')", f"DELETE FROM {table} WHERE id = 1"]


@pytest.fixture(params=["incremental", "full"])
def pending(request, db):
    """`totals` in each mode, with a change pending and with whatever a refresh caches."""
    db.create("totals", TOTALS, refresh_mode=request.param)
    add_order(db, 4)
    db.refresh("totals")
    add_order(db, 5)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE orders ADD extra float8 DEFAULT random()",
        "ALTER TABLE orders DROP note",
        "ALTER TABLE orders ALTER note TYPE int USING length(note)",
        "ALTER TABLE orders RENAME note TO remark",
        "CREATE INDEX ON orders (region)",
        "VACUUM FULL",
        "CLUSTER orders USING orders_pkey",
    ],
)
def test_a_change_that_touches_nothing_that_is_read_does_no_harm(db, totals, change):
    add_order(db, 4)
    db.execute(change)
    db.check("totals")
    db.check_each(writes(), "totals")


def test_a_star_is_fixed_at_creation(db):
    db.create("copied", "SELECT * FROM orders")
    db.execute("ALTER TABLE orders ADD extra int DEFAULT 1")
    add_order(db, 4)
    for rebuild in (False, True):
        db.refresh("copied", rebuild)
        db.assert_same("copied", "SELECT id, region, amount, note FROM orders")


@pytest.mark.parametrize(
    "statements",
    [
        "TRUNCATE orders",
        "INSERT INTO orders VALUES (6, 'west', 1); TRUNCATE orders; INSERT INTO orders VALUES (1, 'south', 5)",
        "ALTER TABLE orders ADD FOREIGN KEY (region) REFERENCES regions NOT VALID; TRUNCATE regions CASCADE",
        "SET LOCAL session_replication_role = replica; TRUNCATE orders",
        "BEGIN; SAVEPOINT s; TRUNCATE orders; ROLLBACK TO s; COMMIT",
    ],
    ids=["alone", "reload", "cascade", "replica_role", "rolled_back"],
)
def test_truncate_is_followed(db, pending, statements):
    db.execute(statements)
    db.check("totals")
    db.execute("INSERT INTO orders VALUES (9, NULL, 1)")
    assert db.check("totals") == db.status("totals").refresh_mode


# The change, and each query that is a right reading of the definition afterwards.
COLUMN_CHANGES = {
    "renamed": ("ALTER TABLE orders RENAME amount TO price", [TOTALS.replace("amount", "price")]),
    "names_traded": (
        """ALTER TABLE orders RENAME region TO spare; ALTER TABLE orders RENAME note TO region;
        ALTER TABLE orders RENAME spare TO note""",
        [TOTALS],
    ),
    "dropped": ("ALTER TABLE orders DROP amount CASCADE", []),
    "dropped_and_added": (
        "ALTER TABLE orders DROP amount CASCADE; ALTER TABLE orders ADD amount int DEFAULT 7",
        [TOTALS],
    ),
    "widened": ("ALTER TABLE orders ALTER amount TYPE bigint", [TOTALS]),
    "retyped": ("ALTER TABLE orders ALTER amount TYPE numeric(8, 2) USING amount / 100.0", [TOTALS]),
    "retyped_to_text": ("ALTER TABLE orders ALTER amount TYPE text", []),
    "rewritten_in_its_type": ("ALTER TABLE orders ALTER amount TYPE int USING amount * 2", [TOTALS]),
    "retyped_and_back": (
        """ALTER TABLE orders ALTER amount TYPE text; UPDATE orders SET amount = '7' WHERE id = 2;
        ALTER TABLE orders ALTER amount TYPE int USING amount::int""",
        [TOTALS],
    ),
    "widened_as_dbt_does": (
        """ALTER TABLE orders ADD wider bigint; UPDATE orders SET wider = amount + 1;
        ALTER TABLE orders DROP amount CASCADE; ALTER TABLE orders RENAME wider TO amount""",
        [TOTALS],
    ),
}


@pytest.mark.parametrize(("change", "right"), COLUMN_CHANGES.values(), ids=COLUMN_CHANGES)
def test_a_changed_column_never_gives_a_wrong_table(db, pending, change, right):
    db.execute(change)
    assert_stays_right(db, "totals", writes(), *right)


def test_a_writer_that_knew_the_old_type_of_a_column_can_still_write(db, connect, totals):
    add_order(writer := connect(), 4)
    db.execute("ALTER TABLE orders ALTER amount TYPE numeric, ALTER region TYPE int USING length(region)")
    writer.execute("INSERT INTO orders VALUES (5, 1, 1e30); UPDATE orders SET amount = amount / 3")
    assert_never_wrong(db, "totals", TOTALS)


REPLACEMENT = "CREATE TABLE replacement AS SELECT amount + 1 AS amount, region, id FROM orders WHERE id <> 2"
SWAP = f"{REPLACEMENT}; ALTER TABLE orders RENAME TO backup; ALTER TABLE replacement RENAME TO orders"

# The change, and the table that is the source afterwards.
TABLE_CHANGES = {
    "renamed": ("ALTER TABLE orders RENAME TO purchases", "purchases"),
    "moved": ("CREATE SCHEMA moved; ALTER TABLE orders SET SCHEMA moved", "moved.orders"),
    "swapped": (SWAP, "orders"),
    "swapped_and_dropped": (f"{SWAP}; DROP TABLE backup CASCADE", "orders"),
    "dropped_and_created": (
        f"{REPLACEMENT}; DROP TABLE orders CASCADE; ALTER TABLE replacement RENAME TO orders",
        "orders",
    ),
    "key_dropped": ("ALTER TABLE orders DROP CONSTRAINT orders_pkey; INSERT INTO orders TABLE orders", "orders"),
    "made_unlogged": ("ALTER TABLE orders SET UNLOGGED", "orders"),
    "given_an_heir": ("CREATE TABLE heir () INHERITS (orders); INSERT INTO heir VALUES (7, 'east', 7)", "orders"),
    "triggers_disabled": ("ALTER TABLE orders DISABLE TRIGGER ALL; UPDATE orders SET amount = 1", "orders"),
    "triggers_disabled_for_a_while": (
        "ALTER TABLE orders DISABLE TRIGGER ALL; UPDATE orders SET amount = 1; ALTER TABLE orders ENABLE TRIGGER ALL",
        "orders",
    ),
}


@pytest.mark.parametrize(("change", "source"), TABLE_CHANGES.values(), ids=TABLE_CHANGES)
def test_a_changed_table_never_gives_a_wrong_table(db, pending, change, source):
    db.execute(change)
    assert_stays_right(db, "totals", writes(source), TOTALS.replace("orders", source))


def test_a_key_that_is_dropped_is_no_longer_relied_on(db):
    db.create("copied", "SELECT id, amount FROM orders")
    db.execute("ALTER TABLE orders DROP CONSTRAINT orders_pkey")
    assert_stays_right(
        db,
        "copied",
        ["INSERT INTO orders SELECT id, region, 0 FROM orders", "DELETE FROM orders WHERE amount = 10"],
        db.queries["copied"],
    )


def test_triggers_that_are_put_back_exactly_as_they_were_still_leave_a_gap(db, totals):
    triggers = db.column("SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = 'orders'::regclass")
    db.execute("ALTER TABLE orders DISABLE TRIGGER ALL")
    add_order(db, 4)
    for trigger in triggers:
        db.execute(f"ALTER TABLE orders ENABLE ALWAYS TRIGGER {trigger}")
    assert_stays_right(db, "totals", writes(), TOTALS)


def test_dropped_triggers_never_give_a_wrong_table(db, totals):
    for trigger in db.column("SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = 'orders'::regclass"):
        with clear_error_allowed("orders"):
            db.execute(f"DROP TRIGGER {trigger} ON orders")
    assert_stays_right(db, "totals", writes(), TOTALS)


def test_a_dropped_source_leaves_the_rows_and_fails_the_refresh(db, pending):
    before = db.bag("TABLE totals")
    db.execute("DROP TABLE orders CASCADE")
    assert_never_wrong(db, "totals")
    assert db.bag("TABLE totals") == before
    assert db.column("SELECT name::text FROM freshet.dynamic_tables") == ["totals"]
    db.execute("DROP TABLE totals")
    assert db.rows("TABLE freshet.change_logs") == []


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW staged AS SELECT id FROM orders WHERE amount > 25",
        "CREATE OR REPLACE VIEW staged AS SELECT id FROM returns",
        "CREATE OR REPLACE VIEW below AS SELECT id + 1 AS id, amount FROM orders",
        "DROP VIEW staged CASCADE; CREATE VIEW staged AS SELECT id FROM returns",
        "ALTER VIEW staged RENAME TO backup; CREATE TABLE staged AS SELECT 7 AS id",
    ],
    ids=["other_filter", "other_source", "inner_view", "dropped_and_created", "by_a_table"],
)
def test_a_replaced_view_never_gives_a_wrong_table(db, change):
    db.execute("""CREATE VIEW below AS SELECT id, amount FROM orders; CREATE TABLE returns AS SELECT 9 AS id;
        CREATE VIEW staged AS SELECT id FROM below WHERE amount > 0""")
    db.create("copied", "TABLE staged")
    db.check_each(["DELETE FROM orders WHERE id = 2"], "copied")
    db.execute(change)
    assert_stays_right(db, "copied", [*writes(), "INSERT INTO returns VALUES (10)"], "TABLE staged")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE FUNCTION gross(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * 3",
        "CREATE OR REPLACE FUNCTION gross(n int) RETURNS int STABLE LANGUAGE sql RETURN (SELECT sum(id) FROM orders)",
        "DROP FUNCTION gross CASCADE; CREATE FUNCTION gross(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * 3",
    ],
    ids=["other_body", "now_reads_a_table", "dropped_and_created"],
)
def test_a_replaced_function_never_gives_a_wrong_table(db, change):
    db.execute("CREATE FUNCTION gross(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * 2")
    db.create("result", "SELECT region, sum(gross(amount)) FROM orders GROUP BY region")
    db.check_each(["DELETE FROM orders WHERE id = 2"], "result")
    db.execute(change)
    assert_stays_right(db, "result", writes(), db.queries["result"])


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE FUNCTION step(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql RETURN a + 2 * b",
        "CREATE OR REPLACE AGGREGATE total(int) (sfunc = int4larger, stype = int, initcond = 0)",
        "CREATE OR REPLACE AGGREGATE total(int) (sfunc = step, stype = int, initcond = 100)",
    ],
)
def test_a_replaced_part_of_an_aggregate_is_noticed(db, change):
    db.execute("""CREATE FUNCTION step(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql RETURN a + b;
        CREATE AGGREGATE total(int) (sfunc = step, stype = int, initcond = 0)""")
    db.create("result", "SELECT region, total(id) FROM orders GROUP BY region")
    db.execute(change)
    assert db.check("result") == "full"


@pytest.mark.parametrize("call", ["weighted(id)", "weighted(id) OVER (PARTITION BY region)"])
def test_an_aggregate_whose_function_reads_a_table_is_recomputed(db, call):
    db.execute("""CREATE TABLE weight AS SELECT 1 AS factor;
        CREATE FUNCTION scaled(n int) RETURNS int STABLE LANGUAGE sql RETURN n * (TABLE weight);
        CREATE AGGREGATE weighted(int) (sfunc = int4pl, stype = int, finalfunc = scaled)""")
    db.create("result", f"SELECT {call} FROM orders", refresh_mode="auto")
    db.execute("UPDATE weight SET factor = 5")
    assert db.check("result") == "full"
    assert "scaled()" in db.status("result").refresh_mode_reason


ATTACH = "ALTER TABLE parts ATTACH PARTITION spare FOR VALUES IN (3, 4)"
DETACH = "ALTER TABLE parts DETACH PARTITION one"
PARTITION_CHANGES = {
    "attached": [ATTACH, "INSERT INTO spare VALUES (4)", "TRUNCATE spare"],
    "created": ["CREATE TABLE rest PARTITION OF parts DEFAULT; INSERT INTO rest VALUES (9)", "TRUNCATE rest"],
    "detached": [DETACH, "INSERT INTO one VALUES (1)", "TRUNCATE one"],
    "detached_concurrently": [f"{DETACH} CONCURRENTLY", "INSERT INTO one VALUES (1)"],
    "detached_for_a_while": [f"{DETACH}; DELETE FROM one; ALTER TABLE parts ATTACH PARTITION one FOR VALUES IN (1)"],
    "attached_for_a_while": [f"{ATTACH}; INSERT INTO parts VALUES (4); ALTER TABLE parts DETACH PARTITION spare"],
    "created_for_a_while": [
        "CREATE TABLE rest PARTITION OF parts DEFAULT; INSERT INTO rest VALUES (9); DROP TABLE rest"
    ],
    "created_and_truncated": [
        "CREATE TABLE rest PARTITION OF parts DEFAULT; INSERT INTO rest VALUES (9); TRUNCATE rest"
    ],
    "dropped": ["DROP TABLE one"],
    "truncated": ["TRUNCATE one", "TRUNCATE parts"],
    "triggers_disabled": ["ALTER TABLE one DISABLE TRIGGER ALL; DELETE FROM one"],
}


@pytest.mark.parametrize("statements", PARTITION_CHANGES.values(), ids=PARTITION_CHANGES)
def test_partitions_that_come_and_go_never_give_a_wrong_table(db, statements):
    db.execute("""CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE spare AS SELECT 3 AS id;
        CREATE TABLE one PARTITION OF parts FOR VALUES IN (1); CREATE TABLE two PARTITION OF parts FOR VALUES IN (2);
        INSERT INTO parts VALUES (1), (2)""")
    db.create("copied", "TABLE parts")
    assert_stays_right(db, "copied", [*statements, "INSERT INTO parts VALUES (2)"], "TABLE parts")


def test_a_changed_source_upstream_never_gives_a_wrong_table_downstream(db):
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("grand", "SELECT sum(total) FROM totals")
    db.execute("ALTER TABLE orders ALTER amount TYPE int USING amount * 2")
    with clear_error_allowed("totals", "grand"):
        db.check("grand", "SELECT sum(amount) FROM orders")


def test_a_renamed_dynamic_table_is_still_one(db, totals):
    db.execute("CREATE SCHEMA moved; ALTER TABLE totals RENAME TO sums; ALTER TABLE sums SET SCHEMA moved")
    add_order(db, 4)
    db.check("moved.sums", TOTALS)


def test_unrelated_ddl_neither_fails_nor_waits(db, totals, modeller):
    add_order(db, 4)
    with db.transaction():
        db.refresh("totals")
        db.create("uncommitted", TOTALS)
        for statement in [
            "CREATE SCHEMA own",
            "CREATE TABLE own.orders (id int)",
            "ALTER TABLE own.orders ADD amount int",
            "ALTER TABLE own.orders RENAME amount TO price",
            "CREATE TEMP TABLE totals (id int)",
            "TRUNCATE own.orders",
            "CREATE VIEW own.v AS TABLE own.orders",
            "DISCARD TEMP",
            "DROP SCHEMA own CASCADE",
        ]:
            modeller.execute(statement)
    assert db.check("totals") == "no_data"
