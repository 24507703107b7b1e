"""Steps of DDL in one transaction end as they would in several, unless a name that was given up is taken again."""

import pytest

from harness.readers import WIDEN, assert_all_right, is_stale, versions
from harness.streams import ids

pytestmark = pytest.mark.usefixtures("items")

REFRESH = "SELECT freshet.refresh('hist'), freshet.refresh('snap')"


def rename(old, new, table="items"):
    return f"ALTER TABLE {table} RENAME {old} TO {new}"


def widen(column, spare="wider"):
    return WIDEN.format("bigint").replace("qty__dbt_alter", spare).replace("qty", column)


def swap(table="items", columns="*"):
    schema, _, name = table.rpartition(".")
    return f"""CREATE TABLE {schema or "public"}.fresh AS SELECT {columns} FROM {table};
        ALTER TABLE {table} RENAME TO old; ALTER TABLE {schema or "public"}.fresh RENAME TO {name}"""


def run(db, *steps):
    with db.transaction():
        for step in steps:
            db.execute(step)


def own_columns(db, table):
    names = db.column(f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0")
    added = {"version_sk", "durable_sk", "valid_from", "valid_to", "is_current"}
    return {name for name in names if name not in added and not name.startswith("dbt_")}


def assert_followed(db, source, qty, others=()):
    db.execute(f"UPDATE {source} SET {qty} = 1 WHERE id = 4")
    assert_all_right(db, source, qty)
    assert own_columns(db, "hist") == own_columns(db, "snap") == {"id", qty, *others}
    assert (versions(db, 1, qty), versions(db, 4, qty)) == ([(10,)], [(0,), (1,)])
    assert db.rows(f"SELECT id, {qty} FROM changes") == [(4, 1)]


@pytest.mark.parametrize("first", [rename("qty", "n"), f"{rename('qty', 'n')}; {swap()}"], ids=["renamed", "swapped"])
def test_a_column_that_was_gained_after_a_rename_is_followed_too(db, readers, first):
    run(db, first, "ALTER TABLE items ADD extra int", REFRESH, rename("extra", "more"))
    assert_followed(db, "items", "n", ["more"])
    db.execute("UPDATE items SET more = 5")
    db.execute(REFRESH)
    assert db.column("SELECT DISTINCT more FROM hist WHERE is_current") == [5]
    assert db.column("SELECT DISTINCT more FROM snap WHERE dbt_valid_to IS NULL") == [5]


@pytest.mark.parametrize(
    ("steps", "source"),
    [
        (["ALTER TABLE items SET SCHEMA moved", swap("moved.items")], "moved.items"),
        (["ALTER TABLE items RENAME TO goods", swap("goods")], "goods"),
        (["ALTER TABLE items RENAME TO goods", swap("goods"), "ALTER TABLE goods RENAME TO wares"], "wares"),
        (["ALTER TABLE items RENAME TO goods", swap("goods"), "CREATE TABLE items AS TABLE goods"], "items"),
    ],
    ids=["moved", "renamed", "renamed_again", "first_name_taken_too"],
)
def test_a_table_may_take_any_name_that_the_source_has_had(db, readers, steps, source):
    run(db, "CREATE SCHEMA moved", *steps)
    assert_followed(db, source, "qty")
    assert db.column("SELECT DISTINCT source::text FROM freshet.lineage") == [source]


def test_a_table_that_reads_through_a_view_stays_with_the_view(db):
    db.execute("CREATE VIEW staged AS TABLE items")
    db.create("copied", "TABLE staged")
    run(db, "ALTER TABLE items RENAME TO goods", swap("goods"))
    db.execute("DELETE FROM old WHERE id = 1; DELETE FROM goods WHERE id = 2")
    db.check("copied")


@pytest.mark.parametrize(
    ("steps", "source", "qty"),
    [
        ([rename("qty", "n"), widen("n")], "items", "n"),
        ([widen("qty"), rename("qty", "n")], "items", "n"),
        ([rename("qty", "n"), widen("n"), widen("n", "widest"), rename("n", "m")], "items", "m"),
        (
            [
                widen("qty").replace(
                    "CASCADE;", "CASCADE; ALTER TABLE items RENAME TO t; ALTER TABLE t RENAME TO items;"
                )
            ],
            "items",
            "qty",
        ),
        ([rename("qty", "n"), swap()], "items", "n"),
        ([rename("qty", "n"), swap(), "DROP TABLE old", rename("n", "m"), "ALTER TABLE items RENAME TO t"], "t", "m"),
        ([rename("qty", "n"), swap(columns="n, id"), rename("n", "m")], "items", "m"),
    ],
    ids=["then_widened", "widened", "widened_twice", "while_dropped", "then_swapped", "around_a_swap", "reordered"],
)
def test_a_renamed_column_is_followed_when_it_is_replaced_too(db, readers, steps, source, qty):
    db.execute("DROP VIEW live")
    run(db, *steps)
    db.refresh("sums")
    db.execute("SELECT freshet.create_live_view('live', 'sums')")
    assert_followed(db, source, qty)


@pytest.mark.parametrize(
    ("last", "source", "qty"), [("ALTER TABLE items RENAME TO t", "t", "qty"), (rename("qty", "n"), "items", "n")]
)
def test_a_rename_is_followed_after_a_swap_that_loses_a_column(db, readers, last, source, qty):
    db.execute(f"ALTER TABLE items ADD extra int; {REFRESH}")
    run(db, swap(columns="id, qty"), "DROP TABLE old", last)
    assert_followed(db, source, qty, ["extra"])


def test_a_column_that_is_dropped_keeps_its_last_name(db, readers):
    db.execute(f"ALTER TABLE items ADD extra int; {REFRESH}")
    run(db, rename("extra", "more"), "ALTER TABLE items DROP more", rename("qty", "n"))
    assert_followed(db, "items", "n", ["more"])


def test_columns_that_trade_names_keep_theirs_in_a_history(db, readers):
    db.execute("ALTER TABLE items ADD spare int DEFAULT 7")
    db.execute(REFRESH)
    run(db, rename("qty", "t"), rename("spare", "qty"), rename("t", "spare"))
    assert_all_right(db)
    assert versions(db, 1, "qty, spare")[-2:] == [(10, 7), (7, 10)]
    assert own_columns(db, "hist") == own_columns(db, "snap") == {"id", "qty", "spare"}
    assert is_stale(db)


def test_a_name_that_was_rolled_back_is_not_taken(db, readers):
    moves = "SAVEPOINT s; ALTER TABLE items RENAME TO t; ALTER TABLE t RENAME TO u; ROLLBACK TO s"
    run(db, moves, "ALTER TABLE items RENAME TO goods", "CREATE TABLE t (LIKE goods)")
    assert_all_right(db, "goods")
    assert ids(db) == [4]


def test_a_function_that_took_a_name_is_still_called_after_a_rename(db):
    create = "CREATE FUNCTION scaled(n int) RETURNS int IMMUTABLE RETURN n * {}"
    db.execute(create.format(2))
    db.create("result", "SELECT scaled(qty) FROM items")
    run(db, "ALTER FUNCTION scaled RENAME TO old", create.format(3), "ALTER TABLE items RENAME TO goods")
    db.check("result", "SELECT qty * 3 FROM goods")


def test_a_rename_after_a_swap_goes_by_the_columns_of_the_new_table(db):
    db.create("joined", "SELECT a.id, b.qty FROM items a JOIN items b USING (id)")
    run(db, "ALTER TABLE items RENAME TO goods", swap("goods", "qty, id"), rename("id", "number", "goods"))
    db.check("joined", "SELECT number, qty FROM goods")


@pytest.mark.parametrize("source", ["items", "public.items"])
def test_a_snapshot_of_a_typed_query_follows_a_move_to_another_schema(db, source):
    db.execute(f"SELECT freshet.create_snapshot('snap', 'SELECT items.* FROM {source} WHERE qty > 20', '{{id}}')")
    run(db, rename("qty", "n"), "CREATE SCHEMA moved; ALTER TABLE items SET SCHEMA moved")
    db.execute("ALTER TABLE moved.items ADD extra int DEFAULT 1")
    db.refresh("snap")
    assert db.rows("SELECT id, n, extra FROM snap WHERE dbt_valid_to IS NULL") == [(3, 30, 1)]


@pytest.mark.parametrize("end", ["SELECT", "COMMIT; BEGIN"], ids=["at_once", "later"])
@pytest.mark.parametrize(
    "change",
    [swap(columns="extra, qty, number"), swap(columns="number, qty"), widen("qty")],
    ids=["reordered", "narrower", "widened"],
)
def test_a_join_using_a_renamed_column_keeps_its_columns_when_they_change_places(db, end, change):
    db.execute("ALTER TABLE items ADD extra int DEFAULT 7")
    db.create("joined", 'SELECT id, "b (".qty FROM items a JOIN ONLY items "b (" USING (id)')
    db.execute(f"BEGIN; {rename('id', 'number')}; {end}; {change}; COMMIT")
    db.check("joined", "SELECT number, qty FROM items")
    db.execute("UPDATE items SET qty = 1 WHERE number = 1")
    assert db.check("joined", "SELECT number, qty FROM items") == "incremental"
