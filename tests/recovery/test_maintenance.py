"""What a DBA runs on every table, freshet's own included, loses no change."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import estate
from harness.connection import refused
from harness.shop import add_order

OWN_TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'r'"
WAITS_FOR_WRITERS = "EXISTS (SELECT FROM pg_stat_progress_create_index WHERE phase = 'waiting for writers before {}')"
SPREAD = "SELECT count(DISTINCT amount) AS amounts FROM orders"


@pytest.fixture
def followed(db, totals):
    db.create("spread", SPREAD)
    db.execute("SELECT freshet.create_stream('changes', 'orders', 'changelog')")


@pytest.fixture
def log(db, followed):
    return db.value(f"{OWN_TABLES} AND relname ~ '^log_[0-9]+$'")


@pytest.fixture
def repack(server, db):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("pg_repack is not installed")
    db.execute("CREATE EXTENSION pg_repack")
    return lambda *options: server.run("pg_repack", "-h", server.home, "-U", "postgres", "-d", db.database, *options)


def add_orders(db, first, last):
    db.execute(f"INSERT INTO orders SELECT n, 'west', n FROM generate_series({first}, {last}) n")


def assert_no_order_is_lost(db):
    assert db.check("totals") == "incremental"
    assert db.check("spread") == "incremental"
    assert db.bag("SELECT id FROM changes") == db.bag("SELECT id FROM orders WHERE id > 3")


def cancel_before_validation(db, connect, statement, early_write, late_write):
    """Leaves an invalid index that lacks what `late_write` wrote."""
    early, late, admin = connect(), connect(), connect()
    early.execute("BEGIN")
    early_write(early)
    with ThreadPoolExecutor() as pool:
        build = pool.submit(admin.execute, statement)
        db.wait_for(WAITS_FOR_WRITERS.format("build"))
        late.execute("BEGIN")
        late_write(late)
        early.execute("COMMIT")
        db.wait_for(WAITS_FOR_WRITERS.format("validation"))
        admin.cancel()
        assert build.exception().sqlstate == "57014"
    late.execute("COMMIT")


@pytest.mark.parametrize(
    "statement",
    [
        "VACUUM FULL",
        "VACUUM (FREEZE, ANALYZE)",
        "REINDEX DATABASE {database}",
        "REINDEX SCHEMA CONCURRENTLY freshet",
    ],
)
def test_every_reader_carries_on_after_work_on_all_tables(server, db, statement):
    estate.create(server, db)
    db.execute(statement.format(database=db.database))
    estate.assert_carries_on(db)


def test_every_reader_carries_on_after_each_table_is_clustered(server, db):
    estate.create(server, db)
    indexes = """SELECT DISTINCT ON (indrelid) indrelid::regclass::text, quote_ident(relname)
                 FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
                 WHERE relnamespace IN ('freshet'::regnamespace, 'public'::regnamespace)
                   AND relkind = 'i' AND amname = 'btree' AND indpred IS NULL"""
    for table, index in db.rows(indexes):
        db.execute(f"CLUSTER {table} USING {index}")
    estate.assert_carries_on(db)


def test_pg_repack_passes_by_the_tables_that_are_written_without_triggers(server, db, repack):
    estate.create(server, db)
    files = f"SELECT pg_relation_filenode(name::regclass) FROM ({OWN_TABLES}) own (name) ORDER BY name"
    before = db.column(files)
    repack("--schema", "freshet")
    assert db.column(files) == before
    estate.assert_carries_on(db)


@pytest.mark.parametrize("table", ["orders", "totals"])
def test_a_table_that_is_repacked_keeps_what_was_written_meanwhile(db, connect, followed, repack, table):
    db.execute("ALTER TABLE totals ADD PRIMARY KEY (region)")
    # An older transaction keeps pg_repack between its copy of the table and the swap.
    older = connect()
    older.execute("BEGIN; SELECT 1")
    with ThreadPoolExecutor() as pool:
        repacking = pool.submit(repack, "--table", table)
        db.wait_for("EXISTS (SELECT FROM pg_tables WHERE schemaname = 'repack' AND tablename LIKE 'table%')")
        add_order(db, 4, "north")
        add_order(db, 5, "west")
        db.check("totals")
        older.execute("COMMIT")
        repacking.result()
    db.assert_same("totals")
    add_order(db, 6)
    assert_no_order_is_lost(db)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_cancelled_reindex_of_a_log_loses_no_change(server, db, connect, log, is_repeated):
    server.expect_in_log("reindex (of )?invalid index")
    reindex = f"REINDEX TABLE CONCURRENTLY {log}"
    cancel_before_validation(
        db, connect, reindex, lambda early: add_orders(early, 4, 1000), lambda late: add_orders(late, 1001, 2000)
    )
    if is_repeated:
        db.execute(reindex)
    add_orders(db, 2001, 2002)
    assert_no_order_is_lost(db)


def test_a_cancelled_reindex_of_the_catalog_hides_no_definition(server, db, connect, followed):
    server.expect_in_log("reindex (of )?invalid index")
    reindex = "REINDEX TABLE CONCURRENTLY freshet.definitions"
    db.execute("CREATE TABLE early (n int); CREATE TABLE late (n int)")
    cancel_before_validation(
        db,
        connect,
        reindex,
        lambda early: early.create("early_count", "SELECT count(*) FROM early"),
        lambda late: late.create("late_count", "SELECT count(*) FROM late"),
    )
    db.execute(reindex)
    db.check_each(["INSERT INTO early VALUES (1); INSERT INTO late VALUES (1)"], "early_count", "late_count")


def test_a_key_index_that_is_half_dropped_is_built_again(db, connect, totals):
    index = db.value("SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 'totals'::regclass")
    reader, admin = connect(), connect()
    with reader.transaction(), ThreadPoolExecutor() as pool:
        reader.execute("TABLE totals")
        dropping = pool.submit(admin.execute, f"DROP INDEX CONCURRENTLY {index}")
        db.wait_for("NOT bool_and(indisvalid) FROM pg_index WHERE indrelid = 'totals'::regclass")
        admin.cancel()
        assert dropping.exception().sqlstate == "57014"
    add_order(db, 4, "north")
    db.check("totals")
    assert db.column("SELECT indisvalid FROM pg_index WHERE indrelid = 'totals'::regclass") == [True]


def test_a_log_without_its_index_is_read_in_order(db, log):
    db.execute(f"ALTER TABLE {log} DROP CONSTRAINT {log.removeprefix('freshet.')}_pkey")
    # Trimming and a vacuum leave room at the start of the table, which later batches fill.
    add_orders(db, 4, 2000)
    for name in ["totals", "spread"]:
        db.refresh(name)
    db.execute("SELECT freshet.advance_stream('changes')")
    with db.transaction():
        add_orders(db, 2001, 4000)
        db.execute("DELETE FROM orders WHERE id > 2001")
    assert db.check("totals") == "incremental"
    order = "SELECT metadata$action FROM changes WHERE id = 4000 ORDER BY metadata$commit_version, metadata$sequence"
    assert db.column(order) == ["INSERT", "DELETE"]


def test_a_dbas_own_index_on_a_log_changes_nothing(db, log):
    db.execute(f"CREATE INDEX ON {log} (committed_at)")
    add_orders(db, 4, 1000)
    assert_no_order_is_lost(db)


@pytest.mark.parametrize("command", ["TRUNCATE {}", "DELETE FROM {}"])
def test_no_table_of_freshets_can_be_emptied(server, db, command):
    estate.create(server, db)
    for table in db.column(OWN_TABLES):
        with refused("42809", naming=[table]):
            db.execute(command.format(table))
    estate.assert_carries_on(db)


@pytest.mark.parametrize(
    "command",
    [
        "CREATE TRIGGER audit BEFORE UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "CREATE INDEX ON {} ((1))",
        "ALTER TABLE {} SET UNLOGGED",
        "ALTER TABLE {} SET ACCESS METHOD other_heap",
    ],
)
def test_what_direct_writes_would_not_honour_is_refused(db, log, command):
    db.execute("CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler")
    for table in [log, "freshet.readers"]:
        with refused("42809", naming=[table]):
            db.execute(command.format(table))


def test_a_large_row_that_is_logged_at_the_commit_is_whole(db, followed):
    note = "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n"
    with db.transaction():
        db.execute(f"INSERT INTO orders VALUES (4, 'west', 1, ({note}))")
    assert db.value(f"SELECT note = ({note}) FROM changes")


def test_a_dump_in_a_newer_format_is_refused(db):
    with refused("23514", naming=["log_needs_a_newer_freshet"]):
        db.execute("INSERT INTO freshet.logs VALUES (99, 'pg_class', 2)")


def test_state_in_another_format_is_computed_again(db, followed):
    db.execute("UPDATE freshet.definitions SET state_format = 0")
    add_order(db, 4)
    done = db.refresh("spread")
    assert (done.action, done.reason) == ("full", "its state was stored by another release of freshet")
    db.check_each(["DELETE FROM orders WHERE id = 1"], "spread")
