"""A live view equals what a refresh would give at the reader's snapshot, and writes nothing."""

import pytest

from harness.cluster import Standby
from harness.connection import refused
from harness.cost import counting
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")


def create(db, query=TOTALS, name="live", **options):
    db.create(f"{name}_table", query, **options)
    db.execute("SELECT freshet.create_live_view(%s, %s)", [name, f"{name}_table"])
    db.queries[name] = query
    return name


QUERIES = [
    TOTALS,
    "SELECT region FROM orders",
    "SELECT json_build_object('id', id) AS doc, ARRAY[amount] AS amounts FROM orders",
    "SELECT count(*), max(amount), avg(amount::float8) FROM orders",
    "SELECT region, min(amount), count(DISTINCT amount) FROM orders GROUP BY ROLLUP (region) HAVING count(*) > 1",
    "SELECT region, count(id) FROM regions FULL JOIN orders USING (region) GROUP BY region",
    "SELECT DISTINCT ON (region) region, id FROM orders ORDER BY region, amount DESC, id",
    "SELECT id, lag(amount) OVER (ORDER BY id), rank() OVER (PARTITION BY region ORDER BY amount) FROM orders",
    "SELECT * FROM regions WHERE region NOT IN (SELECT region FROM orders)",
    f"SELECT id, total FROM orders JOIN ({TOTALS}) t USING (region) ORDER BY id LIMIT 3",
    "SELECT region FROM orders EXCEPT ALL TABLE regions",
]
CHANGES = [
    "INSERT INTO orders VALUES (4, 'west', 5), (5, 'north', 20), (6, NULL, NULL)",
    "UPDATE orders SET amount = 1, region = 'south' WHERE id = 2; DELETE FROM regions WHERE region = 'west'",
    "DELETE FROM orders WHERE id IN (1, 6)",
    "TRUNCATE orders",
]


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_the_view_equals_the_query_without_writing(db, mode):
    names = [create(db, query, f"live_{number}", refresh_mode=mode) for number, query in enumerate(QUERIES)]
    for number, change in enumerate(CHANGES):
        db.execute(change)
        with db.transaction():
            db.execute("SET TRANSACTION READ ONLY")
            for name in names:
                db.assert_same(name)
            assert db.value("SELECT pg_current_xact_id_if_assigned()") is None
        if number == 1:
            for name in names:
                assert db.check(f"{name}_table") == mode


def test_the_view_has_the_columns_of_the_table(db):
    create(
        db, 'SELECT id AS "Id", region::varchar(9) COLLATE "C" AS added, amount::numeric(6, 2) AS removed FROM orders'
    )
    columns = """SELECT attname, atttypid, atttypmod, attcollation FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    assert db.rows(columns, ["live"]) == db.rows(columns, ["live_table"])
    add_order(db, 4)
    db.assert_same("live")


def test_a_reader_sees_its_own_writes_and_no_one_elses(db, connect):
    create(db)
    other = connect()
    with db.transaction(), other.transaction():
        add_order(db, 4)
        add_order(other, 5, "east")
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM orders")
            db.assert_same("live")
        db.assert_same("live")
        db.refresh("live_table")
        add_order(db, 6)
        db.assert_same("live")
        other.assert_same("live")
    db.assert_same("live")


@pytest.mark.parametrize("rebuild", [False, True])
def test_an_old_snapshot_is_served_after_refreshes_have_emptied_the_log(db, connect, rebuild):
    create(db)
    add_order(db, 4)
    reader = connect()
    with reader.transaction():
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = reader.bag(TOTALS)
        db.execute("DELETE FROM orders WHERE id < 3")
        db.refresh("live_table", rebuild)
        db.refresh("live_table")
        assert reader.bag("TABLE live") == before
        add_order(reader, 5)
        reader.assert_same("live")


def test_a_cursor_keeps_the_rows_of_its_start(db):
    create(db)
    add_order(db, 4)
    with db.transaction():
        add_order(db, 5)
        before = db.rows(f"{TOTALS} ORDER BY 1")
        db.execute("DECLARE c CURSOR FOR TABLE live ORDER BY 1")
        add_order(db, 6)
        assert db.rows("FETCH ALL c") == before


def test_a_statement_that_writes_the_source_reads_the_view_as_of_its_start(db):
    create(db, "SELECT id, region FROM orders")
    with db.transaction():
        add_order(db, 4)
        db.execute("INSERT INTO orders SELECT id + 10, region FROM live")
        added = "WITH a AS (INSERT INTO orders VALUES (99) RETURNING id) SELECT (SELECT count(*) FROM live) FROM a"
        assert db.value(added) == 8
        db.assert_same("live")


@pytest.mark.parametrize("level", ["ROW", "STATEMENT"])
def test_a_trigger_on_the_source_sees_the_rows_just_written(db, level):
    create(db)
    db.execute(f"""CREATE TABLE seen (n numeric);
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen SELECT sum(n) FROM live; RETURN NULL; END';
        CREATE TRIGGER a_look AFTER INSERT ON orders FOR EACH {level} EXECUTE FUNCTION look()""")
    add_order(db, 4)
    assert db.column("TABLE seen") == [4]


@pytest.mark.parametrize("source", ["middle", "over_middle"])
def test_changes_that_are_pending_upstream_show(db, source):
    db.create("bottom", "SELECT * FROM orders WHERE amount > 0", target_lag="downstream")
    db.create("middle", TOTALS.replace("orders", "bottom"), target_lag="downstream")
    db.execute("CREATE VIEW over_middle AS TABLE middle")
    create(db, f"SELECT sum(total), (SELECT count(*) FROM bottom) FROM {source}")
    wanted = "SELECT sum(amount)::numeric, count(*) FROM orders"
    add_order(db, 4)
    for table in ("bottom", "middle", "live_table"):
        db.assert_same("live", wanted)
        db.refresh(table)
    db.assert_same("live", wanted)


def test_a_table_upstream_shows_its_logged_and_its_pending_changes_together(db):
    db.create("bottom", "SELECT id, region, amount, now() AS at FROM orders", target_lag="downstream")
    create(db, "SELECT region, max(amount), count(at) FROM regions LEFT JOIN bottom USING (region) GROUP BY region")
    add_order(db, 4, amount=50)
    db.refresh("bottom")
    db.execute("DELETE FROM orders WHERE id IN (2, 4); INSERT INTO regions VALUES ('east')")
    add_order(db, 5, "east")
    db.assert_same(
        "live", "SELECT region, max(amount), count(id) FROM regions LEFT JOIN orders USING (region) GROUP BY region"
    )


def test_tables_that_have_come_to_read_each_other_are_refused(db):
    db.execute("CREATE VIEW staged AS SELECT id FROM orders")
    db.create("bottom", "TABLE staged", target_lag="downstream")
    create(db, "TABLE bottom", target_lag="downstream")
    db.execute("CREATE OR REPLACE VIEW staged AS TABLE live_table")
    with refused(naming=["itself"]):
        db.execute("TABLE live")


def test_a_manual_table_upstream_is_read_as_it_stands(db, totals):
    create(db, "SELECT sum(total) FROM totals")
    add_order(db, 4)
    assert db.value("TABLE live") == 60
    db.refresh("totals")
    assert db.value("TABLE live") == 65


def test_a_live_view_is_named_as_the_cause_where_it_is_one(db):
    db.create("kept", "SELECT id, amount FROM orders")
    db.execute("SELECT freshet.create_live_view('live', 'kept')")
    with refused("55000", naming=["has a live view", "Drop the live view"]):
        db.execute("SELECT freshet.alter_dynamic_table('kept', immutable_where => 'id = 1')")
    db.execute("SELECT freshet.detach('kept')")
    with refused("42809", naming=["no longer a dynamic table", "detached"]):
        db.execute("TABLE live")


def test_immutable_rows_upstream_show_as_a_refresh_would_leave_them(db):
    db.create("kept", "SELECT id, amount FROM orders", target_lag="downstream", immutable_where="id = 1")
    create(db, "SELECT sum(amount) FROM kept")
    db.execute("DELETE FROM orders WHERE id < 3")
    assert db.value("TABLE live") == 40


def test_a_dynamic_table_may_read_a_live_view(db):
    create(db)
    db.create("result", "SELECT sum(total) FROM live", refresh_mode="auto")
    add_order(db, 4)
    db.refresh("result")
    assert db.value("TABLE result") == 65


def test_the_view_of_an_uninitialized_or_suspended_table_is_current(db):
    create(db, initialize="on_schedule")
    db.assert_same("live")
    db.execute("SELECT freshet.refresh('live_table'), freshet.suspend('live_table')")
    add_order(db, 4)
    db.assert_same("live")


def test_the_view_follows_the_clock(db):
    with db.transaction():
        db.execute("CREATE TABLE offers AS SELECT clock_timestamp() AS ends")
        create(db, "SELECT count(*) FROM offers WHERE ends > now()")
        assert db.value("TABLE live") == 1
    assert db.value("TABLE live") == 0


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_only_pending_rows_take_the_readers_time(db, mode):
    create(db, "SELECT id, amount, now() AS last_updated FROM orders", refresh_mode=mode)
    db.execute("UPDATE orders SET amount = 0, note = 'n' WHERE id = 2; UPDATE orders SET note = 'n' WHERE id = 3")
    assert db.column("SELECT last_updated = now() FROM live ORDER BY id") == [False, True, False]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW staged AS SELECT region, amount + 1 AS amount FROM orders",
        "ALTER TABLE orders RENAME amount TO price",
        "ALTER TABLE live_table RENAME TO renamed",
        "VACUUM FULL",
        """SELECT freshet.create_dynamic_table('live_table', 'SELECT region, count(*) AS n, sum(amount) AS total
            FROM staged WHERE true GROUP BY 1', 'manual', or_replace => true)""",
    ],
    ids=["view", "column", "table", "vacuum", "query"],
)
def test_the_view_outlives_changes_of_definition(db, change):
    db.execute("CREATE VIEW staged AS SELECT region, amount FROM orders")
    create(db, TOTALS.replace("orders", "staged"))
    add_order(db, 4)
    db.execute(change)
    db.assert_same("live")


def test_the_query_runs_with_the_settings_and_names_of_its_creation(db):
    db.execute("SET TimeZone = 'UTC'")
    create(db, "SELECT id, to_timestamp(amount)::text AS at FROM orders")
    add_order(db, 4)
    wanted = db.bag(db.queries["live"])
    db.execute("SET TimeZone = 'Asia/Tokyo'; SET search_path = ''; CREATE TEMP TABLE orders (id int, amount int)")
    assert db.bag("TABLE public.live") == wanted


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_select_on_the_view_is_needed_and_enough(db, modeller, clerk, mode):
    modeller.create("bottom", "TABLE orders", target_lag="downstream")
    create(modeller, TOTALS.replace("orders", "bottom"), refresh_mode=mode)
    add_order(clerk, 4)
    with refused("42501"):
        clerk.execute("TABLE live")
    modeller.execute("GRANT SELECT ON live TO clerk")
    assert clerk.bag("TABLE live") == db.bag(TOTALS)
    db.refresh("bottom")
    assert clerk.bag("TABLE live") == db.bag(TOTALS)


def test_a_role_that_may_not_read_the_table_cannot_create_a_view_of_it(db, modeller, totals):
    with refused("42501", naming=["totals"]):
        modeller.execute("SELECT freshet.create_live_view('live', 'totals')")


def test_pending_rows_are_withheld_once_the_owner_may_not_read_the_source(db, modeller):
    create(modeller)
    db.execute("REVOKE SELECT ON orders FROM modeller")
    add_order(db, 4)
    with refused("42501"):
        modeller.execute("TABLE live")


def test_creation_checks_its_arguments(db, totals):
    with refused(naming=["orders"]):
        db.execute("SELECT freshet.create_live_view('live', 'orders')")
    create(db, TOTALS + " HAVING false")
    with refused("42P07", naming=["live"]):
        db.execute("SELECT freshet.create_live_view('live', 'totals')")
    db.execute("SELECT freshet.create_live_view('live', 'totals', if_not_exists => true)")
    assert db.rows("TABLE live") == []
    db.execute("SELECT freshet.create_live_view('live', 'totals', or_replace => true)")
    db.assert_same("live", TOTALS)


def test_the_view_works_on_a_standby(server, db):
    db.create("bottom", "TABLE orders", target_lag="downstream")
    names = [create(db, query, f"live_{number}") for number, query in enumerate(QUERIES)]
    create(db, TOTALS.replace("orders", "bottom"))
    with Standby(server) as standby:
        replica = standby.connect(db.database)
        for change in CHANGES[:2]:
            db.execute(change)
            standby.catch_up()
            for name in names:
                replica.assert_same(name, db.queries[name])
            replica.assert_same("live", TOTALS)
            db.refresh("live_0_table")


CORRECTED = [
    "SELECT id, region FROM orders JOIN regions USING (region)",
    "SELECT region, count(*), max(amount) FROM orders JOIN regions USING (region) GROUP BY region",
    "SELECT region, count(DISTINCT amount) FROM orders GROUP BY region",
    "SELECT region, count(id) FROM orders LEFT JOIN regions USING (region) GROUP BY region",
    "SELECT DISTINCT ON (region) * FROM orders ORDER BY region, id DESC",
    "SELECT id, lag(id) OVER (PARTITION BY region ORDER BY id) FROM orders",
    "SELECT id, sum(amount) OVER (PARTITION BY id / 10) FROM orders",
]


def test_the_view_corrects_the_stored_rows_instead_of_running_the_query(db):
    db.execute("""SET max_parallel_workers_per_gather = 0;
        INSERT INTO orders SELECT id, 'south', id FROM generate_series(10, 1000) id; ANALYZE orders""")
    names = [create(db, query, f"live_{number}") for number, query in enumerate(CORRECTED)]
    # A first refresh builds what the searches need.
    add_order(db, 8000, "south")
    for name in names:
        db.refresh(f"{name}_table")
    add_order(db, 9000, "south")
    for name in names:
        with counting(db, ["orders"]) as read:
            db.execute(f"TABLE {name}")
        assert read.rows < 100, db.queries[name]
        db.assert_same(name)
