"""Each kind of reader follows partitions, and notices a source that can no longer be captured."""

import pytest

from harness.connection import refused
from harness.readers import SUMS, assert_all_right, is_stale
from harness.streams import ADVANCE, add, create, shown
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("items")


@pytest.fixture
def parted(db):
    db.execute("""DROP TABLE items; CREATE SCHEMA attic;
        CREATE TABLE items (id int PRIMARY KEY, qty int, body text) PARTITION BY RANGE (id);
        CREATE TABLE attic.low PARTITION OF items FOR VALUES FROM (0) TO (3);
        CREATE TABLE high PARTITION OF items FOR VALUES FROM (3) TO (7);
        CREATE TABLE spare (body text, qty int, id int NOT NULL); INSERT INTO spare VALUES ('', 70, 7);
        ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
        INSERT INTO items VALUES (1, 10, repeat('x', 9000)), (3, 30, '')""")


@pytest.mark.parametrize(
    ("statement", "change", "action"),
    [
        ("ALTER TABLE items ATTACH PARTITION spare DEFAULT", (7, 70, "INSERT"), "incremental"),
        ("ALTER TABLE items DETACH PARTITION attic.low", (1, 10, "DELETE"), "incremental"),
        ("ALTER TABLE items DETACH PARTITION attic.low CONCURRENTLY", (1, 10, "DELETE"), "incremental"),
        ("DROP TABLE attic.low, attic.low", (1, 10, "DELETE"), "incremental"),
        ("DROP SCHEMA attic CASCADE", (1, 10, "DELETE"), "incremental"),
    ],
    ids=["attach", "detach", "detach_concurrently", "drop", "drop_schema"],
)
def test_a_partition_that_comes_or_goes_is_its_rows(db, parted, readers, statement, change, action):
    db.execute(ADVANCE)
    db.execute(statement)
    assert assert_all_right(db)[0] == action
    assert shown(db) == [change]


@pytest.mark.parametrize(("mode", "action"), [("incremental", "incremental"), ("auto", "full")])
def test_only_auto_recomputes_to_spare_ddl_a_large_partition(db, parted, mode, action):
    db.execute("INSERT INTO spare SELECT '', 1, generate_series(8, 110000); ANALYZE spare")
    db.create("sums", SUMS, refresh_mode=mode)
    attach = "ALTER TABLE items ATTACH PARTITION spare DEFAULT"
    for statement in [
        attach,
        f"ALTER TABLE items DETACH PARTITION spare; {attach}",
        "TRUNCATE high",
        "DROP TABLE spare",
    ]:
        db.execute(statement)
        assert db.check("sums") == action, statement


def test_a_detach_that_was_interrupted_leaves_no_reader_wrong(db, connect, parted, readers):
    db.execute(ADVANCE)
    begin_to_detach(db, connect)
    db.check("sums")
    db.execute("UPDATE attic.low SET qty = 11")
    db.check("sums")
    db.execute("ALTER TABLE items DETACH PARTITION attic.low FINALIZE")
    assert assert_all_right(db) == ["full", "incremental", "incremental", "incremental"]
    assert shown(db) == [(1, 10, "DELETE")]


def test_a_refresh_starts_again_quietly_if_a_partition_is_attached_after_its_snapshot(db, connect):
    db.execute("""CREATE TABLE sales (id int) PARTITION BY LIST (id); CREATE TABLE late AS SELECT 1 AS id;
        CREATE TABLE prices AS SELECT 1 AS id, 10 AS price;
        CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'""")
    db.create("gated", "SELECT id, gate(price) AS price FROM prices", target_lag="downstream")
    db.create("priced", "SELECT id, price FROM sales JOIN gated USING (id)")
    db.execute("UPDATE prices SET price = 11; SELECT pg_advisory_lock(1)")
    refresh = in_background((other := connect()).refresh, "priced")
    db.wait_until_blocking(other, refresh)
    db.execute("ALTER TABLE sales ATTACH PARTITION late FOR VALUES IN (1)")
    db.execute("SELECT pg_advisory_unlock(1)")
    refresh.result()
    assert db.rows("TABLE priced") == [(1, 11)]


def test_the_readers_of_a_partition_follow_a_change_to_its_parent(db, parted):
    db.create("copied", "SELECT id, qty FROM high")
    create(db, source="high")
    add(db, 4)
    db.execute("ALTER TABLE items RENAME qty TO n; ALTER TABLE items ALTER n TYPE bigint, ADD extra int")
    db.check("copied", "SELECT id, n FROM high")
    assert db.rows("SELECT id, n, extra FROM changes") == [(4, 0, None)]


@pytest.mark.parametrize(
    ("change", "undo"),
    [
        ("ALTER TABLE items SET UNLOGGED", "ALTER TABLE items SET LOGGED"),
        ("CREATE TABLE heir () INHERITS (items); INSERT INTO heir VALUES (9, 9)", "DROP TABLE heir"),
    ],
    ids=["unlogged", "inheritance"],
)
def test_a_source_that_can_no_longer_be_captured_is_read_in_full_or_said_to_be_lost(db, readers, change, undo):
    db.execute(change)
    assert (db.check("sums"), is_stale(db)) == ("full", True)
    with refused("55000", ["hist", "broken"]):
        db.refresh("hist")
    db.execute(undo)
    assert_all_right(db)


def begin_to_detach(db, connect):
    with (reader := connect()).transaction():
        reader.execute("TABLE items")
        with refused("55P03"):
            (other := connect()).execute("SET lock_timeout = 50")
            other.execute("ALTER TABLE items DETACH PARTITION attic.low CONCURRENTLY")
    assert db.value("SELECT bool_or(inhdetachpending) FROM pg_inherits")


def test_initial_rows_include_a_partition_that_has_yet_to_show_as_deleted(db, connect, parted):
    create(db, "earlier")
    begin_to_detach(db, connect)
    create(db, show_initial_rows=True)
    db.execute("UPDATE attic.low SET qty = 11")
    db.execute("ALTER TABLE items DETACH PARTITION attic.low FINALIZE")
    assert shown(db) == [(3, 30, "INSERT")]


def test_a_stream_cannot_start_the_capture_of_a_partition_that_is_being_detached(db, connect, parted):
    begin_to_detach(db, connect)
    with refused("55000", ["low", "FINALIZE"]):
        create(db)
    db.create("copied", "SELECT id FROM items")
    db.execute("ALTER TABLE items DETACH PARTITION attic.low FINALIZE")
    db.check("copied")


def test_the_last_reader_leaves_no_trigger_on_a_partition_that_is_being_detached(db, connect, parted):
    create(db)
    begin_to_detach(db, connect)
    db.execute("DROP VIEW changes")
    assert db.rows("SELECT tgname FROM pg_trigger WHERE tgfoid = 'freshet.capture'::regproc") == []
