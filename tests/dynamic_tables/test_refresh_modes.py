"""What is incremental, what is full, and what a refresh says that it did."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")

# The word that the reason has to hold, what to set up, the query, and a change to its result.
NOT_INCREMENTAL = [
    ("random", None, "SELECT id FROM orders WHERE random() < 2", "DELETE FROM orders WHERE id = 1"),
    (
        "recursive",
        None,
        "WITH RECURSIVE r AS (SELECT id FROM orders UNION ALL SELECT DISTINCT id / 2 FROM r WHERE id > 0) TABLE r",
        "DELETE FROM orders WHERE id = 3",
    ),
    ("'today'", None, "SELECT id FROM orders WHERE 'Today'::text::date > '2001-01-01'", "DELETE FROM orders"),
    ("'now'", None, "SELECT id, 'now'::varchar::timestamp > '2001-01-01' AS late FROM orders", "DELETE FROM orders"),
    ("tablesample", None, "SELECT id FROM orders TABLESAMPLE BERNOULLI (100)", "DELETE FROM orders WHERE id = 1"),
    (
        "frozen",
        "CREATE MATERIALIZED VIEW frozen AS TABLE orders",
        "SELECT id FROM frozen",
        "DELETE FROM orders WHERE id = 1; REFRESH MATERIALIZED VIEW frozen",
    ),
    (
        "fleeting",
        "CREATE UNLOGGED TABLE fleeting (id int)",
        "SELECT id FROM orders UNION ALL TABLE fleeting",
        "INSERT INTO fleeting VALUES (9)",
    ),
    (
        "ancestor",
        "CREATE TABLE ancestor (id int); CREATE TABLE heir () INHERITS (ancestor)",
        "TABLE ancestor",
        "INSERT INTO heir VALUES (9)",
    ),
    (
        "largest",
        """CREATE FUNCTION largest() RETURNS int STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN max(amount) FROM public.orders; END'""",
        "SELECT region, largest() AS top FROM regions",
        "UPDATE orders SET amount = 99",
    ),
]


@pytest.mark.parametrize(
    ("word", "setup", "query", "change"), NOT_INCREMENTAL, ids=[case[0] for case in NOT_INCREMENTAL]
)
def test_what_cannot_be_incremental_is_full_and_every_reason_names_it(db, word, setup, query, change):
    if setup:
        db.execute(setup)
    with refused("0A000", naming=[word]):
        db.create("result", query)
    mode, reason = db.row("SELECT * FROM freshet.explain_query(%s)", [query])
    assert mode == "full"
    assert word in reason.lower()

    db.create("result", query, refresh_mode="auto")
    status = db.status("result")
    assert status.refresh_mode == "full"
    assert word in status.refresh_mode_reason.lower()
    with refused("0A000", naming=[word]):
        db.execute("SELECT freshet.alter_dynamic_table('result', refresh_mode => 'incremental')")
    db.execute(change)
    assert db.check("result") == "full"


def test_a_foreign_table_is_read_in_full(server, db):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'file_fdw'"):
        pytest.skip("file_fdw is not installed")
    path = server.home / "ids.txt"
    db.execute(f"""COPY orders (id) TO '{path}'; CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE exported (id int) SERVER files OPTIONS (filename '{path}')""")
    db.create("result", "TABLE exported", refresh_mode="auto")
    assert "exported" in db.status("result").refresh_mode_reason
    db.execute(f"COPY (VALUES (9)) TO '{path}'")
    assert db.check("result", "VALUES (9)") == "full"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT r.region, o.id FROM regions r LEFT JOIN orders o USING (region)",
        "SELECT region FROM regions r WHERE NOT EXISTS (SELECT FROM orders o WHERE o.region = r.region)",
        "SELECT region, (SELECT max(id) FROM orders) AS last FROM regions",
        "SELECT id, rank() OVER (ORDER BY amount) AS place FROM orders",
        "SELECT id FROM orders ORDER BY amount LIMIT 2",
        "SELECT DISTINCT region FROM orders",
        "TABLE regions EXCEPT SELECT region FROM orders",
        "SELECT region, sum(amount) FROM orders GROUP BY ROLLUP (region)",
        "SELECT id, generate_series(1, id) AS copy FROM orders",
        "SELECT ctid::text AS place, tableoid::regclass::text AS source FROM orders",
        "SELECT o::text AS whole_row FROM orders o",
        "SELECT relname FROM pg_class WHERE relname LIKE 'later%'",
    ],
)
def test_auto_keeps_any_query_right(db, query):
    db.create("result", query, refresh_mode="auto")
    db.execute("UPDATE orders SET note = 'gift'; DELETE FROM orders WHERE id = 3; CREATE TABLE later ()")
    add_order(db, 4)
    db.check("result")


def test_auto_gives_a_reason_if_it_prefers_a_full_refresh_and_incremental_never_does(db):
    db.create("chosen", TOTALS, refresh_mode="auto")
    db.create("forced", TOTALS)
    db.execute(
        "INSERT INTO orders SELECT id, 'west', id FROM generate_series(10, 20000) id; DELETE FROM orders WHERE id > 11"
    )
    done = db.refresh("chosen")
    assert done.action == "incremental" or (done.action == "full" and done.reason)
    db.assert_same("chosen")
    assert db.status("chosen").refresh_mode == "incremental"
    assert db.check("forced") == "incremental"


def test_auto_recomputes_an_aggregate_sooner_than_a_large_result(db):
    db.execute("CREATE TABLE t AS SELECT id, id AS v FROM generate_series(1, 30000) id; ANALYZE t")
    db.create("small", "SELECT sum(v) FROM t", refresh_mode="auto")
    db.create("large", "SELECT id, v + 1 AS v FROM t", refresh_mode="auto")
    db.execute("UPDATE t SET v = 0 WHERE id <= 10000")
    assert (db.check("small"), db.check("large")) == ("full", "incremental")


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_refresh_writes_only_the_rows_that_differ(db, mode):
    db.create("totals", TOTALS, refresh_mode=mode)
    south = "SELECT ctid::text, xmin::text FROM totals WHERE region = 'south'"
    before = db.rows(south)
    db.execute("UPDATE orders SET amount = amount + (id = 1)::int")
    add_order(db, 4)
    assert db.work("totals") == (mode, 2, 1)
    assert db.work("totals", rebuild=True) == ("full", 0, 0)
    assert db.rows(south) == before


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_copies_of_a_row_are_counted_one_by_one(db, mode):
    db.create("repeated", "SELECT region FROM orders", refresh_mode=mode)
    db.execute("INSERT INTO orders SELECT id, 'north' FROM generate_series(4, 6) id")
    assert db.work("repeated") == (mode, 3, 0)
    db.execute("DELETE FROM orders WHERE id IN (1, 5)")
    assert db.work("repeated") == (mode, 0, 2)
    db.assert_same("repeated")


@pytest.mark.parametrize(
    "change",
    ["SELECT", "INSERT INTO regions VALUES ('east')", "DELETE FROM orders WHERE false", "UPDATE orders SET note = 'x'"],
)
def test_the_action_is_no_data_when_nothing_that_is_read_has_changed(db, totals, change):
    db.execute(change)
    assert db.work("totals") == ("no_data", 0, 0)


def test_changes_that_cancel_out_write_nothing(db, totals):
    add_order(db, 4)
    db.execute("DELETE FROM orders WHERE id = 4; UPDATE orders SET amount = 30 - amount WHERE region = 'north'")
    assert db.work("totals")[1:] == (0, 0)


def test_a_rebuild_consumes_the_pending_changes(db, totals):
    add_order(db, 4)
    assert db.work("totals", rebuild=True) == ("full", 1, 0)
    assert db.work("totals") == ("no_data", 0, 0)
    db.check_each(["DELETE FROM orders WHERE id = 4"], "totals")


@pytest.fixture
def drifted(db):
    """A table made wrong by a function that claims to be immutable and reads a table."""
    db.execute("""CREATE TABLE rates AS SELECT 2 AS rate;
        CREATE FUNCTION taxed(amount int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN amount * (SELECT rate FROM public.rates); END'""")
    db.create("drifted", "SELECT taxed(amount) AS amount FROM orders")
    db.execute("UPDATE rates SET rate = 7")


def test_verify_counts_the_rows_that_differ_and_a_rebuild_mends_them(db, drifted):
    assert db.row("SELECT missing, extra FROM freshet.verify('drifted')") == (3, 3)
    assert db.work("drifted", rebuild=True) == ("full", 3, 3)
    assert db.row("SELECT missing, extra FROM freshet.verify('drifted')") == (0, 0)


def test_a_missing_row_to_delete_brings_a_warning_and_a_rebuild(server, db, drifted):
    db.execute("DELETE FROM orders WHERE id = 1")
    done = db.refresh("drifted")
    assert done.action == "full"
    assert done.reason
    db.assert_same("drifted")
    # This also shows that the same warning would fail any other test.
    with pytest.raises(AssertionError, match="WARNING.*drifted"):
        server.assert_quiet_log()
