"""Each kind of reader follows renames."""

import pytest

from harness.readers import SUMS, TABLES, assert_all_right, is_stale, versions
from harness.streams import create, shown

pytestmark = pytest.mark.usefixtures("items")


@pytest.mark.parametrize(
    ("change", "source", "qty"),
    [
        ("ALTER TABLE items RENAME TO goods", "goods", "qty"),
        ("CREATE SCHEMA moved; ALTER TABLE items SET SCHEMA moved", "moved.items", "qty"),
        ("ALTER SCHEMA public RENAME TO moved; SET search_path = moved", "moved.items", "qty"),
        ('ALTER TABLE items RENAME qty TO "a ""b"', "items", '"a ""b"'),
        ("ALTER TABLE items RENAME qty TO n; ALTER TABLE items RENAME TO t; ALTER TABLE t RENAME n TO m", "t", "m"),
        ("ALTER TABLE items RENAME qty TO n; ALTER TABLE items RENAME n TO qty", "items", "qty"),
        ("BEGIN; SAVEPOINT s; ALTER TABLE items RENAME qty TO n; ROLLBACK TO s; COMMIT", "items", "qty"),
        (
            "BEGIN; ALTER TABLE items RENAME TO goods; CREATE TABLE t (); COMMIT; ALTER TABLE t RENAME TO items",
            "goods",
            "qty",
        ),
    ],
    ids=["table", "set_schema", "schema", "column", "several", "and_back", "rolled_back", "name_taken_later"],
)
def test_a_rename_is_followed(db, readers, change, source, qty):
    db.execute(change)
    db.execute(f"UPDATE {source} SET {qty} = 1 WHERE id = 4")
    assert assert_all_right(db, source, qty)[0] == "incremental"
    assert db.rows(f"SELECT id, {qty} FROM changes") == [(4, 1)]
    assert versions(db, 4, qty) == [(0,), (1,)]
    assert db.value("SELECT count(*) FROM snap") == 4
    db.execute(f"ALTER TABLE {source} ADD extra int")
    assert_all_right(db, source, qty)
    assert db.rows("SELECT DISTINCT snap.extra, hist.extra, changes.extra FROM snap, hist, changes") == [(None,) * 3]


def test_a_column_may_be_dropped_in_the_transaction_that_renames_its_table(db):
    db.execute("""SELECT freshet.create_snapshot('snap', 'items', '{id}'), freshet.create_history('hist', 'items')""")
    db.execute("ALTER TABLE items RENAME TO goods; ALTER TABLE goods DROP qty; INSERT INTO goods VALUES (4)")
    for name in ("snap", "hist"):
        db.refresh(name)
        assert db.rows(f"SELECT qty FROM {name} WHERE id = 4") == [(None,)]


def test_aliases_that_go_by_position_keep_their_columns(db):
    db.execute("CREATE TABLE wide AS SELECT 0 AS unread, 1 AS id, 2 AS wanted, 3 AS other; INSERT INTO sink VALUES (1)")
    db.create("aliased", "SELECT c FROM wide AS w (a, b, c)")
    db.create("joined", "SELECT wanted FROM wide JOIN sink USING (id)")
    db.execute("ALTER TABLE wide RENAME id TO number")
    db.execute("ALTER TABLE wide ADD extra int, DROP unread")
    db.execute("UPDATE wide SET wanted = 7")
    assert [db.check(name, "VALUES (7)") for name in ("aliased", "joined")] == ["incremental"] * 2


def test_a_renamed_key_is_still_the_key(db, readers):
    db.execute("ALTER TABLE items RENAME id TO number; UPDATE items SET qty = 11 WHERE number = 1")
    for name in TABLES:
        db.refresh(name)
    assert db.column("SELECT metadata$isupdate FROM changes WHERE number = 1") == [True, True]
    assert db.rows("SELECT (SELECT count(*) FROM snap WHERE number = 1), count(*) FROM hist WHERE number = 1") == [
        (2, 2)
    ]
    assert (
        db.rows("SELECT * FROM freshet.check_history('snap') UNION SELECT * FROM freshet.check_history('hist')") == []
    )


def test_a_snapshot_of_a_typed_query_follows_renames(db):
    db.execute("""SELECT freshet.create_snapshot('snap', 'select * from items where QTY > 10', '{id + qty}');
        ALTER TABLE items RENAME TO goods; ALTER TABLE goods RENAME qty TO n""")
    db.execute("INSERT INTO goods VALUES (4, 40), (5, 5)")
    db.refresh("snap")
    assert db.rows("SELECT id, n FROM snap ORDER BY 1") == [(2, 20), (3, 30), (4, 40)]


def test_a_refresh_in_the_renaming_transaction_follows_it(db, readers):
    with db.transaction():
        db.execute(
            "ALTER TABLE items RENAME TO goods; ALTER TABLE goods RENAME qty TO n; DELETE FROM goods WHERE id = 1"
        )
        db.check("sums", "SELECT id % 2, sum(n) FROM goods GROUP BY 1")
    assert_all_right(db, "goods", "n")


def test_one_name_is_followed_while_another_is_taken(db):
    db.execute("ALTER TABLE items ADD spare int DEFAULT 7; INSERT INTO sink VALUES (1)")
    db.create("joined", "SELECT id, qty FROM ONLY items JOIN sink USING (id)")
    db.execute("""ALTER TABLE items RENAME TO goods; ALTER TABLE sink RENAME TO old;
        CREATE TABLE sink AS SELECT 2 AS id; DROP TABLE old;
        ALTER TABLE goods RENAME qty TO gone; ALTER TABLE goods RENAME spare TO qty""")
    db.check("joined", "VALUES (2, 7)")


def test_columns_that_trade_names_are_read_by_name(db, readers):
    db.execute("ALTER TABLE items ADD spare int DEFAULT 7")
    db.create("pair", "SELECT qty, spare FROM items")
    db.execute(
        "ALTER TABLE items RENAME qty TO t; ALTER TABLE items RENAME spare TO qty; ALTER TABLE items RENAME t TO spare"
    )
    assert_all_right(db)
    db.check("pair")
    assert is_stale(db)


@pytest.mark.parametrize(
    ("change", "query"),
    [
        ("ALTER FUNCTION twice RENAME TO doubled", "doubled(qty), feel::text, feel = 'glad'"),
        ("CREATE SCHEMA lib; ALTER FUNCTION twice SET SCHEMA lib", "lib.twice(qty), feel::text, feel = 'glad'"),
        ("ALTER TYPE mood RENAME TO temper", "twice(qty), feel::text, feel = 'glad'"),
        ("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'", "twice(qty), feel::text, feel = 'happy'"),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "twice(qty), feel::text, feel = 'glad'"),
        (
            "ALTER FUNCTION twice RENAME TO old; CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN n * 3",
            "twice(qty), feel::text, feel = 'glad'",
        ),
    ],
    ids=["function", "function_schema", "type", "label_in_query", "label_in_rows", "function_name_taken"],
)
def test_renamed_functions_and_types_are_followed(db, change, query):
    db.execute("""CREATE TYPE mood AS ENUM ('glad', 'sad'); ALTER TABLE items ADD feel mood DEFAULT 'sad';
        CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN n * 2""")
    db.create("result", "SELECT twice(qty), feel::text, feel = 'glad' AS is_glad FROM items")
    db.execute(change)
    db.execute(
        "INSERT INTO items VALUES (4, 1, enum_first(NULL::"
        + db.value("SELECT pg_typeof(feel)::text FROM items LIMIT 1")
        + "))"
    )
    db.check("result", f"SELECT {query} FROM items")


def test_readers_of_a_freshet_table_follow_it(db):
    db.create("copied", "TABLE items", target_lag="downstream")
    db.create("sums", SUMS.replace("items", "copied"))
    create(db, source="copied", key=["id"])
    db.execute("ALTER TABLE copied RENAME TO copy; ALTER TABLE items ALTER qty TYPE bigint")
    db.execute("INSERT INTO items VALUES (4, 5000000000)")
    db.check("sums", SUMS)
    assert shown(db) == [(4, 5000000000, "INSERT")]
