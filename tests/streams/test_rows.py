"""What a stream shows."""

import random
from collections import Counter

import pytest

from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, IN_ORDER, add, create, has_data, ids, shown

pytestmark = pytest.mark.usefixtures("items")

PARTS = """CREATE TABLE parts (id int PRIMARY KEY, qty int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (gone int, qty int, id int NOT NULL); ALTER TABLE high DROP gone;
    ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
    INSERT INTO parts VALUES (1, 10), (11, 110)"""


def test_standard_shows_the_net_change_per_key(db):
    create(db)
    add(db, 4, 5)
    db.execute("UPDATE items SET qty = qty + 1")
    db.execute("DELETE FROM items WHERE id IN (2, 5); UPDATE items SET qty = 30 WHERE id = 3")
    db.execute("DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (1, 12)")
    assert db.rows("""SELECT id, qty, metadata$action, metadata$isupdate, metadata$change_type FROM changes
        ORDER BY 1, 2""") == [
        (1, 10, "DELETE", True, "UPDATE_BEFORE"),
        (1, 12, "INSERT", True, "UPDATE_AFTER"),
        (2, 20, "DELETE", False, "DELETE"),
        (4, 1, "INSERT", False, "INSERT"),
    ]
    versions = "SELECT id FROM changes GROUP BY id, metadata$commit_version ORDER BY metadata$commit_version"
    assert db.column(versions) == [4, 2, 1]


def test_changing_the_key_is_a_delete_and_an_insert(db):
    create(db)
    db.execute("UPDATE items SET id = 9 WHERE id = 1")
    assert shown(db) == [(1, 10, "DELETE"), (9, 10, "INSERT")]


def test_the_key_is_the_one_given_else_the_whole_row(db):
    db.execute("CREATE TABLE loose AS TABLE items")
    create(db, source="loose", key=["ID"])
    create(db, "whole", "loose")
    db.execute("UPDATE loose SET qty = NULL WHERE id = 1")
    assert shown(db) == [(1, 10, "UPDATE_BEFORE"), (1, None, "UPDATE_AFTER")]
    db.execute("INSERT INTO loose VALUES (7, 7), (7, 7)")
    assert shown(db, stream="whole") == [(1, 10, "DELETE"), (1, None, "INSERT"), (7, 7, "INSERT"), (7, 7, "INSERT")]


@pytest.mark.parametrize(
    ("of", "key", "same", "other"),
    [
        ("numeric", "1.0", "1.00", "-1"),
        ("bigint", "1", "1", "4294967296"),
        ("bpchar", "'a'", "'a  '", "'b'"),
        ("text", "NULL", "NULL", "''"),
        ("mood", "'glad'", "'glad'", "'sad'"),
        ("json", "'[1]'", "'[1]'", "'[2]'"),
        ("float8", "0", "'-0'", "1"),
        ("float4", "'NaN'", "-'NaN'::float4", "0"),
        ("interval", "'1 day'", "'24 hours'", "'-1 day'"),
        ("jsonb", """'{"a.0": [10.0, 0.50]}'""", """'{"a.0": [10, 0.5]}'""", """'{"a.00": [10, 0.5]}'"""),
        ("numeric[]", "'{1.0,NULL}'", "'{1,NULL}'", "'{{1,NULL}}'"),
        ("mood[]", "'{glad}'", "'{glad}'", "'{sad}'"),
        ("numrange", "'[1.0,)'", "'[1,)'", "'(1,)'"),
        ("nummultirange", "'{[1.0,2],[3,4]}'", "'{[1,2],[3,4.0]}'", "'{[1,2]}'"),
        ("price", "ROW(1.0, 'a')", "ROW(1, 'a')", "ROW(1, 'b')"),
    ],
)
def test_the_row_id_is_the_same_only_for_the_same_key(db, of, key, same, other):
    db.execute("CREATE TYPE price AS (amount numeric, currency text)")
    db.execute(f"CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE keyed (k {of}, id int, qty int)")
    db.execute(f"INSERT INTO keyed VALUES ({key}, 1, 0)")
    create(db, source="keyed", key=["k"])
    create(db, "each", "keyed", key=["k"], mode="changelog")
    db.execute(f"UPDATE keyed SET k = {same}, qty = 1; INSERT INTO keyed VALUES ({other}, 2, 0)")
    assert shown(db) == [(1, 0, "UPDATE_BEFORE"), (1, 1, "UPDATE_AFTER"), (2, 0, "INSERT")]
    counts = "SELECT count(DISTINCT metadata$row_id) FROM (TABLE changes UNION ALL TABLE each) both_streams"
    assert db.value(counts) == 2


def test_values_come_back_as_they_were_written(db):
    db.execute("""CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0); CREATE TYPE pair AS (a int, b text);
        CREATE TABLE wide (id positive PRIMARY KEY, gone int, "Größe ""x" varchar(5) COLLATE "POSIX", n numeric,
            doc json, body text, p pair, list int[], twice int GENERATED ALWAYS AS (id * 2) STORED);
        ALTER TABLE wide DROP gone;
        INSERT INTO wide SELECT 1, 'ä', 1.0, '{"a":  1}', string_agg(md5(n::text), ''), (1, 'x')::pair, '{1,NULL}'
        FROM generate_series(1, 20000) n""")
    create(db, source="wide")
    before = db.bag("TABLE wide")
    db.execute("UPDATE wide SET n = 1.00")
    both = before + db.bag("TABLE wide")
    db.execute("""CREATE VIEW own AS SELECT id, "Größe ""x", n, doc, body, p, list, twice FROM changes""")
    assert db.bag("TABLE own") == both
    db.execute("DELETE FROM wide")
    db.execute("VACUUM wide")
    assert db.bag("TABLE own") == before
    types = """SELECT attname, atttypid, atttypmod, attcollation FROM pg_attribute
        WHERE attrelid = '{}'::regclass AND attnum > 0 AND NOT attisdropped"""
    assert db.bag(types.format("own")) == db.bag(types.format("wide"))


def test_a_large_row_is_shown_and_one_that_no_value_could_hold_is_refused(db):
    # lz4 is much faster, where the server has it.
    db.execute("""SELECT set_config(name, 'lz4', false) FROM pg_settings
        WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)""")
    db.execute("CREATE TABLE files (id int PRIMARY KEY, head text, tail text)")
    db.execute("INSERT INTO files VALUES (1, repeat(repeat('x', 1 << 20), 510))")
    create(db, source="files", mode="append_only")
    db.execute("INSERT INTO files VALUES (2, repeat(repeat('x', 1 << 20), 260))")
    with refused("54000", ["files", "1000 MB"]):
        db.execute("INSERT INTO files SELECT 3, head, head FROM files WHERE id = 1")
    assert db.rows("SELECT id, octet_length(head) >> 20 FROM changes") == [(2, 260)]


def test_append_only_shows_rows_as_they_were_inserted(db):
    create(db, mode=" Append_Only ")
    db.execute("UPDATE items SET qty = 1; DELETE FROM items WHERE id = 1")
    assert not has_data(db)
    add(db, 4, 5)
    db.execute("UPDATE items SET qty = 9; DELETE FROM items WHERE id = 5; TRUNCATE items")
    assert shown(db) == [(4, 0, "INSERT"), (5, 0, "INSERT")]


def test_changelog_shows_every_change_in_commit_order(db, connect):
    create(db, mode="changelog")
    with (early := connect()).transaction():
        add(early, 4)
        db.execute("UPDATE items SET qty = 11 WHERE id = 1")
        early.execute("UPDATE items SET qty = 12 WHERE id = 1; DELETE FROM items WHERE id = 1")
        before_commit = db.value("SELECT clock_timestamp()")
    assert shown(db, IN_ORDER) == [
        (1, 10, "UPDATE_BEFORE"),
        (1, 11, "UPDATE_AFTER"),
        (4, 0, "INSERT"),
        (1, 11, "UPDATE_BEFORE"),
        (1, 12, "UPDATE_AFTER"),
        (1, 12, "DELETE"),
    ]
    commits = """SELECT count(*), metadata$commit_timestamp > %s FROM changes
        GROUP BY metadata$commit_version, metadata$commit_timestamp ORDER BY 1"""
    assert db.rows(commits, [before_commit]) == [(2, False), (4, True)]


def test_a_large_transaction_has_one_commit_and_no_rolled_back_rows(db):
    create(db, mode="changelog")
    db.execute("""BEGIN; INSERT INTO items SELECT generate_series(100, 5099);
        SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; COMMIT""")
    assert db.rows("""SELECT count(*), count(DISTINCT metadata$sequence), metadata$action FROM changes
        GROUP BY metadata$commit_version, metadata$commit_timestamp, metadata$action""") == [(5000, 5000, "INSERT")]


def test_a_prepared_transaction_shows_once_it_commits(db):
    create(db)
    db.execute("BEGIN; INSERT INTO items VALUES (4, 0); PREPARE TRANSACTION 'item'")
    prepared = db.value("SELECT clock_timestamp()")
    add(db, 5)
    db.execute(CONSUME)
    db.execute("COMMIT PREPARED 'item'")
    assert db.rows("SELECT id, metadata$commit_timestamp < %s FROM changes", [prepared]) == [(4, True)]


def test_a_trigger_that_rewrites_the_row_leaves_the_net_change_right(db):
    db.execute("""CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE items SET qty = 7 WHERE id = NEW.id; RETURN NULL; END';
        CREATE TRIGGER a_bump AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION bump()""")
    create(db)
    add(db, 4)
    assert shown(db) == [(4, 7, "INSERT")]


def test_initial_rows_are_netted_with_later_changes_and_consumed_once(db):
    create(db, "plain")
    create(db, show_initial_rows=True)
    assert has_data(db)
    db.execute("UPDATE items SET qty = 11 WHERE id = 1; DELETE FROM items WHERE id = 3")
    assert shown(db) == [(1, 11, "INSERT"), (2, 20, "INSERT")]
    assert ids(db, "plain") == [1, 1, 3]
    db.execute("SELECT freshet.advance_stream('plain')")
    db.execute(CONSUME)
    assert (ids(db, "sink"), ids(db), has_data(db)) == ([1, 2], [], False)
    assert db.value("SELECT rows FROM freshet.change_logs") == 0


def test_initial_rows_come_first_in_a_changelog(db):
    create(db, mode="changelog", show_initial_rows=True)
    db.execute("DELETE FROM items WHERE id = 1")
    assert shown(db, IN_ORDER) == [(1, 10, "INSERT"), (2, 20, "INSERT"), (3, 30, "INSERT"), (1, 10, "DELETE")]


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_the_creating_transaction_can_consume_the_initial_rows(db, connect, level):
    db.execute(f"BEGIN ISOLATION LEVEL {level}; TABLE sink")
    add(connect(), 4)
    add(db, 5)
    create(db, show_initial_rows=True)
    add(db, 6)
    db.execute(f"{CONSUME}; COMMIT")
    assert (ids(db, "sink"), ids(db)) == ([1, 2, 3, 4, 5], [6])


def test_a_writer_in_flight_is_in_the_initial_rows_or_the_changes_but_not_both(db, connect):
    create(db, "first")
    with (writer := connect()).transaction():
        add(writer, 4)
        create(db, mode="changelog", show_initial_rows=True)
    assert ids(db) == [1, 2, 3, 4]


def test_truncate_shows_as_deletes_whatever_the_snapshot(db, connect):
    create(db)
    db.create("copied", "TABLE items")
    db.execute("BEGIN; TRUNCATE items; ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE sink")
    add(connect(), 4)
    db.execute("UPDATE items SET qty = 0 WHERE id = 1; TRUNCATE items; INSERT INTO items VALUES (2, 20); COMMIT")
    assert shown(db) == [(1, 10, "DELETE"), (3, 30, "DELETE")]
    db.check("copied")


def test_a_partitioned_table_shows_the_changes_to_all_its_partitions(db):
    db.execute(PARTS)
    create(db, source="parts", show_initial_rows=True)
    create(db, "upper", "high")
    assert shown(db) == [(1, 10, "INSERT"), (11, 110, "INSERT")]
    db.execute(ADVANCE)
    db.execute("CREATE TABLE rest PARTITION OF parts DEFAULT; INSERT INTO rest VALUES (25, 0)")
    db.execute("UPDATE parts SET id = 2 WHERE id = 11; UPDATE low SET qty = 0 WHERE id = 1")
    assert shown(db) == [
        (1, 0, "UPDATE_AFTER"),
        (1, 10, "UPDATE_BEFORE"),
        (2, 110, "INSERT"),
        (11, 110, "DELETE"),
        (25, 0, "INSERT"),
    ]
    assert shown(db, stream="upper") == [(11, 110, "DELETE")]
    db.execute(ADVANCE)
    db.execute("TRUNCATE rest; TRUNCATE parts")
    assert shown(db) == [(1, 0, "DELETE"), (2, 110, "DELETE"), (25, 0, "DELETE")]


@pytest.mark.parametrize("mode", ["incremental", "full"])
@pytest.mark.parametrize(
    ("query", "key", "expected"),
    [
        (
            "SELECT sum(qty) AS qty, id % 2 AS id FROM items GROUP BY 2",
            ["id"],
            [(0, 20, "UPDATE_BEFORE"), (0, 21, "UPDATE_AFTER")],
        ),
        ("SELECT * FROM items WHERE qty > 15", ["id"], [(2, 20, "UPDATE_BEFORE"), (2, 21, "UPDATE_AFTER")]),
        ("SELECT count(*) AS id, sum(qty) AS qty FROM items", [], [(3, 60, "UPDATE_BEFORE"), (3, 61, "UPDATE_AFTER")]),
        ("SELECT id / 2 AS id, qty FROM items", None, [(1, 20, "DELETE"), (1, 21, "INSERT")]),
    ],
)
def test_a_stream_on_a_dynamic_table_has_its_inferred_key(db, mode, query, key, expected):
    db.create("derived", query, refresh_mode=mode)
    create(db, source="derived")
    assert db.value("SELECT key FROM freshet.streams") == key
    db.execute("UPDATE items SET qty = 21 WHERE id = 2")
    assert shown(db) == []
    db.refresh("derived")
    db.refresh("derived", rebuild=True)
    assert shown(db) == expected


def test_a_backlog_larger_than_work_mem_is_netted_on_disk(db):
    create(db)
    db.execute("INSERT INTO items SELECT generate_series(100, 30099), 0")
    db.execute("UPDATE items SET qty = 1 WHERE id >= 100; DELETE FROM items WHERE id >= 20100")
    db.execute("SET work_mem = '64kB'")
    assert db.rows("SELECT count(DISTINCT id), sum(qty), metadata$change_type FROM changes GROUP BY 3") == [
        (20000, 20000, "INSERT")
    ]


@pytest.mark.parametrize("mode", ["standard", "changelog"])
def test_the_changes_always_add_up_to_the_table(db, mode):
    rng = random.Random(1)
    create(db, mode=mode, show_initial_rows=True)
    statements = [
        "INSERT INTO items VALUES ({0}, {1}) ON CONFLICT (id) DO UPDATE SET qty = {1}",
        "INSERT INTO items SELECT generate_series({0}, {0} + 5), NULL ON CONFLICT DO NOTHING",
        "UPDATE items SET qty = {1} WHERE id % 4 = {1}",
        "DELETE FROM items WHERE id % 7 = {1}",
        "BEGIN; SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; UPDATE items SET qty = {1} WHERE id = {0}; COMMIT",
    ] * 4 + ["TRUNCATE items"]
    copy = Counter()
    for _ in range(40):
        for statement in rng.choices(statements, k=rng.randrange(6)):
            db.execute(statement.format(rng.randrange(20), rng.randrange(4)))
        with db.transaction():
            for *row, action in db.rows("SELECT id, qty, metadata$action FROM changes"):
                copy[tuple(row)] += 1 if action == "INSERT" else -1
            db.execute(ADVANCE)
        assert copy == Counter(db.rows("TABLE items"))
