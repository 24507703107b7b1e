"""Each kind of reader follows a table or a view that takes the name of its source."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.connection import refused
from harness.readers import SUMS, assert_all_right, is_stale, states, swap
from harness.streams import add, create, ids, shown

pytestmark = pytest.mark.usefixtures("items")


def test_a_swapped_table_is_seen_as_the_difference(db, readers):
    swap(db, "items", "SELECT id, qty + (id = 2)::int AS qty FROM items WHERE id <> 1")
    add(db, 5)
    assert assert_all_right(db) == ["incremental"] * 4
    assert shown(db) == [
        (1, 10, "DELETE"),
        (2, 20, "UPDATE_BEFORE"),
        (2, 21, "UPDATE_AFTER"),
        (4, 0, "INSERT"),
        (5, 0, "INSERT"),
    ]
    assert db.column("SELECT DISTINCT source::text FROM freshet.lineage") == ["items"]
    swap(db, "items", "TABLE items")
    assert assert_all_right(db) == ["no_data"] * 4


def test_a_swap_pairs_the_rows_of_a_key_into_updates(db):
    create(db, mode="changelog")
    create(db, "added", mode="append_only")
    swap(db, "items", "SELECT id, qty + (id = 2)::int AS qty FROM items UNION ALL VALUES (7, 7)")
    assert shown(db) == [(2, 20, "UPDATE_BEFORE"), (2, 21, "UPDATE_AFTER"), (7, 7, "INSERT")]
    assert ids(db, "added") == [7]


def test_a_swap_counts_repeated_rows(db):
    db.execute("CREATE TABLE bag AS SELECT unnest('{1,1,1,2,3,3}'::int[]) AS id")
    create(db, source="bag")
    swap(db, "bag", "SELECT unnest('{1,2,2,2,3,3}'::int[]) AS id")
    assert db.rows("SELECT id, metadata$action FROM changes ORDER BY 1") == [(1, "DELETE")] * 2 + [(2, "INSERT")] * 2


def test_a_swapped_table_may_have_new_and_wider_columns_in_another_order(db, readers):
    db.execute("DROP VIEW live")
    swap(
        db, "items", "SELECT nullif(id, 1) / 4 AS fresh, qty::numeric(14, 2), id::bigint FROM items WHERE id IN (1, 4)"
    )
    db.refresh("sums")
    db.execute("SELECT freshet.create_live_view('live', 'sums')")
    assert_all_right(db)
    assert db.rows("SELECT id, qty::text, fresh, metadata$change_type FROM changes ORDER BY 1") == [
        (2, "20.00", None, "DELETE"),
        (3, "30.00", None, "DELETE"),
        (4, "0.00", 1, "INSERT"),
    ]


def test_a_swapped_table_with_its_columns_in_another_order_is_seen_as_the_difference(db, readers):
    swap(db, "items", "SELECT qty + (id = 2)::int AS qty, id FROM items")
    assert assert_all_right(db)[0] == "incremental"


def test_a_source_can_become_a_partition_of_the_table_that_takes_its_name(db, readers):
    db.execute("""CREATE TABLE parted (LIKE items) PARTITION BY RANGE (id);
        ALTER TABLE parted ATTACH PARTITION items DEFAULT;
        ALTER TABLE items RENAME TO rest; ALTER TABLE parted RENAME TO items""")
    add(db, 5)
    assert assert_all_right(db) == ["incremental"] * 4
    assert ids(db) == [4, 5]


def test_tables_that_trade_names_trade_readers(db, readers):
    db.execute("CREATE TABLE spare AS SELECT 1 AS id, 11 AS qty")
    db.create("both", "SELECT i.id, i.qty - s.qty AS more FROM items i JOIN spare s USING (id)")
    create(db, "other", "spare")
    db.execute("ALTER TABLE items RENAME TO t; ALTER TABLE spare RENAME TO items; ALTER TABLE t RENAME TO spare")
    assert_all_right(db)
    assert db.check('"both"', db.queries["both"]) == "incremental"
    assert ids(db, "other") == [1, 1, 2, 3, 4]


def test_a_table_with_readers_of_its_own_can_take_a_name(db, readers):
    db.execute("CREATE TABLE spare AS SELECT 1 AS id, 11 AS qty")
    create(db, "other", "spare")
    db.execute("ALTER TABLE items RENAME TO old; ALTER TABLE spare RENAME TO items; DROP TABLE old")
    add(db, 5)
    assert_all_right(db)
    assert (ids(db, "other"), ids(db)) == ([5], [1, 1, 2, 3, 5])


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items RENAME TO old; CREATE TABLE items (LIKE old); INSERT INTO items VALUES (1, 10)",
        "ALTER TABLE items SET SCHEMA attic; CREATE TABLE items AS SELECT * FROM attic.items WHERE id = 1",
        """CREATE TABLE attic.items AS SELECT * FROM items WHERE id = 1; ALTER SCHEMA public RENAME TO old;
        ALTER SCHEMA attic RENAME TO public; SET search_path = public, old""",
        """CREATE TABLE parts (id int, qty int) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO parts VALUES (1, 10);
        ALTER TABLE items RENAME TO old; ALTER TABLE parts RENAME TO items""",
    ],
    ids=["created", "moved_away", "schemas_swapped", "partitioned"],
)
def test_any_table_that_takes_the_name_is_the_source(db, readers, change):
    db.execute(f"CREATE SCHEMA attic; {change}")
    add(db, 5)
    assert_all_right(db)
    assert shown(db) == [(2, 20, "DELETE"), (3, 30, "DELETE"), (5, 0, "INSERT")]


def test_a_view_that_takes_the_name_is_read_by_those_that_can(db, readers):
    db.execute("ALTER TABLE items RENAME TO old; CREATE VIEW items AS SELECT * FROM old WHERE id > 1")
    db.check("sums")
    assert is_stale(db)
    with refused("55000", ["hist", "view"]):
        db.refresh("hist")


def test_a_table_stays_incremental_while_dbt_rebuilds_the_models_under_it(db):
    view = "SELECT id, qty FROM items WHERE qty > 0"
    db.execute(f"CREATE VIEW staged AS {view}")
    db.create("sums", SUMS.replace("items", "staged"))
    swap(db, "items", "SELECT id, qty + (id = 2)::int AS qty FROM items")
    assert states(db) == {"broken"}
    db.execute(f"CREATE VIEW staged__tmp AS {view}; ALTER TABLE staged__tmp RENAME TO staged")
    assert states(db) == {"active"}
    assert db.check("sums") == "incremental"
    swap(db, "staged", view, "VIEW")
    assert (states(db), db.check("sums")) == ({"active"}, "no_data")


def test_two_sources_of_a_table_can_be_swapped_at_once(db, connect):
    db.create("joined", "SELECT * FROM items JOIN sink USING (id)")
    other = connect()
    with ThreadPoolExecutor() as pool:
        with db.transaction():
            db.execute("CREATE TABLE new AS SELECT 1 AS id, 1 AS qty; ALTER TABLE items RENAME TO old")
            call = pool.submit(swap, other, "sink", "SELECT 1 AS id")
            db.wait_until_blocking(other, call)
            db.execute("ALTER TABLE new RENAME TO items")
        call.result()
    assert db.check("joined") == "incremental"


@pytest.mark.parametrize("change", ["swap", "attach"])
def test_a_refresh_whose_snapshot_is_older_than_the_ddl_is_refused(db, connect, change):
    db.execute("CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE spare AS SELECT 1 AS id")
    db.create("copied", "TABLE parts")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE sink")
    connect().execute(
        "ALTER TABLE parts ATTACH PARTITION spare DEFAULT"
        if change == "attach"
        else "ALTER TABLE parts RENAME TO old; ALTER TABLE spare RENAME TO parts"
    )
    with refused("40001", ["copied"]):
        db.refresh("copied", rebuild=True)
    db.execute("ROLLBACK")
    assert db.check("copied") == "incremental"
