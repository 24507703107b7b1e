"""A profile has each step of a refresh, in the user's names, with figures that were measured."""

import re
from datetime import timedelta

import pytest

from harness.connection import refused
from harness.cost import counting, stores

REVENUE = """SELECT town, kind, count(*) AS sold
    FROM sales s JOIN shops h ON h.id = s.shop JOIN items ON items.id = s.item AND s.id > items.id
    WHERE s.amount <> 777 GROUP BY town, kind"""
LAST = "FROM freshet.refresh_history WHERE name = 'result'::regclass ORDER BY id DESC LIMIT 1"
WRITE = "write the rows that differ"


@pytest.fixture(autouse=True)
def sales(db):
    db.execute("""CREATE TABLE shops (id int PRIMARY KEY, town text NOT NULL);
        CREATE TABLE items (id int PRIMARY KEY, kind int NOT NULL);
        CREATE TABLE sales (id int PRIMARY KEY, shop int NOT NULL, item int NOT NULL, amount int NOT NULL);
        INSERT INTO shops SELECT n, 'town ' || n % 2 FROM generate_series(1, 500) n;
        INSERT INTO items SELECT n, 0 FROM generate_series(1, 300) n;
        INSERT INTO sales SELECT n, n % 500 + 1, n % 300 + 1, 1 FROM generate_series(1, 1000) n;
        ANALYZE""")


def sell(db, count=10, amount=1):
    new = "SELECT (SELECT max(id) FROM sales) + n, n, n, %s FROM generate_series(1, %s) n"
    db.execute(f"INSERT INTO sales {new}", [amount, count])


def step(db, start):
    """The rows in, out and read of the only step whose text has this, after its number."""
    where = "WHERE starts_with(regexp_replace(operator, '^#[0-9]+ ', ''), %s)"
    return tuple(db.row(f"SELECT rows_in, rows_out, rows_read FROM freshet.profile('result') {where}", [start]))


def operators(db, refresh_id=None):
    return db.column("SELECT operator FROM freshet.profile('result', %s)", [refresh_id])


def assert_adds_up(db):
    """The steps make one tree, and have all the rows and no more time than their refresh."""
    steps = dict(db.rows("SELECT step, parent_step FROM freshet.profile('result')"))
    for number in steps:
        for _ in steps:
            number = steps[number] or number
        assert number == len(steps)
    rows, time = db.row("SELECT sum(rows_read) AS rows, sum(duration) AS time FROM freshet.profile('result')")
    record = db.row(f"SELECT * {LAST}")
    assert rows == record.rows_read
    assert timedelta(0) < time <= record.duration + timedelta(microseconds=len(steps))


def test_each_join_of_one_statement_has_the_rows_that_it_read(db):
    db.create("result", REVENUE)
    sell(db, 12)
    db.execute("DELETE FROM sales WHERE id > 1010")
    with counting(db, ["sales", "shops", "items", "result", *stores(db)]) as read:
        db.refresh("result")
    assert step(db, "scan: public.sales s") == (14, 10, 0)
    assert step(db, "scan: public.shops h") == (0, 0, 0)
    assert step(db, "filter: (s.amount <> 777)") == (10, None, 0)
    assert 10 <= step(db, "inner join: (h.id = s.shop)")[2] < 15
    assert 10 <= step(db, "inner join: (items.id = s.item)")[2] < 15
    assert step(db, "tally: count(*) by h.town, items.kind") == (10, 4, 2)
    assert step(db, WRITE)[:2] == (4, 4)
    assert db.value(f"SELECT rows_read {LAST}") == read.rows
    assert_adds_up(db)


@pytest.mark.parametrize(
    "query",
    [
        REVENUE,
        "SELECT DISTINCT ON (id) * FROM sales WHERE NOT EXISTS (SELECT FROM items WHERE id = item + 5)",
        "SELECT shop, mode() WITHIN GROUP (ORDER BY amount), array_agg(id ORDER BY id) FROM sales GROUP BY 1",
        "SELECT s.id, rank() OVER (ORDER BY s.id), town FROM sales s FULL JOIN shops h ON h.id = s.id",
        "WITH RECURSIVE up (n) AS (SELECT id FROM sales UNION SELECT n / 2 FROM up) TABLE up",
        "SELECT id, unnest(ARRAY[1, 2]) FROM sales WHERE now() > to_timestamp(id)",
    ],
)
def test_the_operators_are_those_of_explain_without_its_numbered_columns(db, query):
    db.create("result", query)
    assert_adds_up(db)
    sell(db)
    db.check("result")
    assert_adds_up(db)
    explained = "\n".join(db.column("SELECT freshet.explain('result')"))
    lines = re.findall(r"^  (#\d+) (?:c\d+ := )?(.*)", explained, re.M)
    shown = [operator for operator in operators(db) if operator.startswith("#")]
    for (number, rest), operator in zip(lines, shown, strict=True):
        assert f"{number} {rest}".startswith(operator.partition(":")[0])
        assert not re.search(r"\bc\d+\b", operator)


def test_a_constant_that_looks_like_a_numbered_column_stays(db):
    db.create("result", """SELECT upper(town) AS "Loud" FROM shops "H 1" WHERE town <> 'c1'""")
    assert operators(db)[:3] == [
        '#0 scan: public.shops "H 1"',
        """#1 filter: ("H 1".town <> 'c1'::text)""",
        '#2 map: "Loud"',
    ]


def test_a_first_fill_and_a_rebuild_have_the_rows_of_each_source(db):
    db.create("result", "SELECT shop, count(*) FROM sales GROUP BY shop")
    assert (step(db, "scan"), step(db, "tally"), step(db, WRITE)) == ((None, None, 1000), (None, 500, 0), (500, 500, 0))
    assert step(db, "build an index: public.result") == (None, None, 500)
    sell(db, 1)
    db.refresh("result", rebuild=True)
    assert (step(db, "scan")[2], step(db, WRITE)) == (1001, (500, 2, 500))


def test_a_table_in_mode_full_runs_its_query_and_compares(db):
    db.create("result", "SELECT id FROM sales WHERE amount = 1", refresh_mode="full")
    sell(db)
    db.refresh("result")
    assert (step(db, "run the query"), step(db, WRITE)) == ((None, 1010, 1010), (1010, 10, 1000))
    assert_adds_up(db)


def test_a_query_says_that_parallel_workers_took_part(db):
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0")
    db.create("result", "SELECT count(*) FROM sales", refresh_mode="full")
    assert operators(db)[0] == "run the query (with parallel workers)"


def test_building_a_store_is_a_step_of_the_join_that_needed_it(db):
    db.execute("INSERT INTO sales SELECT n, n % 500, 1, 1 FROM generate_series(1001, 6000) n; ANALYZE sales")
    db.create("result", "SELECT s.id, town FROM sales s JOIN shops h ON h.id = s.shop")
    db.execute("UPDATE shops SET town = 'Oslo' WHERE id = 1")
    db.refresh("result")
    assert step(db, "fill a store for #0 scan: public.sales s") == (6000, 6000, 6000)
    parents = """SELECT parent.operator FROM freshet.profile('result') own
        JOIN freshet.profile('result') parent ON parent.step = own.parent_step WHERE own.operator LIKE 'fill%'"""
    assert db.value(parents) == "#2 inner join: (h.id = s.shop)"
    assert_adds_up(db)


def test_the_reads_of_partitions_count_for_their_table(db):
    db.execute("""CREATE TABLE parts (n int) PARTITION BY LIST (n);
        CREATE TABLE ones PARTITION OF parts FOR VALUES IN (1); CREATE TABLE others PARTITION OF parts DEFAULT;
        INSERT INTO parts VALUES (1), (2), (3)""")
    db.create("result", "SELECT sum(n) FROM parts")
    assert step(db, "scan: public.parts")[2] == 3
    db.create("result", "SELECT s.id FROM sales s JOIN parts ON n = s.item", or_replace=True)
    sell(db)
    with counting(db, ["ones", "others"]) as read:
        db.refresh("result")
    assert step(db, "inner join")[2] == read.rows >= 3


def test_a_way_that_raised_an_error_is_one_step(db):
    db.create("result", "SELECT s.id FROM sales s JOIN items i ON i.id = item AND 1 / (amount - kind) <> 0")
    db.execute("UPDATE items SET kind = 1 WHERE id = 1; UPDATE sales SET amount = 0 WHERE item = 1")
    assert db.check("result") == "full"
    assert operators(db)[0] == "try a way that raised an error"
    assert step(db, WRITE)[0] == 1000
    assert_adds_up(db)


def test_immutable_rows_are_held_back_in_a_step(db):
    db.create("result", "TABLE sales", immutable_where="id <= 1000")
    sell(db)
    db.execute("DELETE FROM sales WHERE id <= 3")
    db.refresh("result")
    assert (step(db, "protect")[:2], step(db, WRITE)[:2]) == ((13, 10), (10, 10))


@pytest.mark.parametrize(
    ("create", "first", "last"),
    [
        ("create_snapshot('result', 'TABLE sales', '{id}')", "scan", "write the versions"),
        ("create_history('result', 'sales', target_lag => 'manual')", "read the pending", "write the versions"),
        ("create_dimension('result', 'sales', '{id}', '{amount}', target_lag => 'manual')", "scan", WRITE),
    ],
)
def test_a_table_of_versions_has_a_profile(db, create, first, last):
    db.execute(f"SELECT freshet.{create}")
    assert step(db, last)[1] == 1000
    assert_adds_up(db)
    sell(db)
    db.refresh("result")
    assert (step(db, first)[:2], step(db, last)[:2]) == ((10, 10), (10, 10))
    assert_adds_up(db)


def test_a_live_view_within_a_refresh_adds_no_steps(db):
    db.create("counts", "SELECT shop, count(*) FROM sales GROUP BY shop")
    db.execute("SELECT freshet.create_live_view('counts_now', 'counts')")
    sell(db)
    db.create("result", "TABLE counts_now", refresh_mode="full")
    assert operators(db)[:2] == ["run the query", WRITE]
    assert step(db, WRITE)[:2] == (500, 500)


def test_an_old_profile_keeps_its_names_through_renames_edits_and_a_dump(server, db):
    db.create("result", "SELECT sum(amount) FROM sales")
    db.execute("ALTER TABLE sales RENAME amount TO price")
    sell(db)
    db.refresh("result")
    db.create("result", "SELECT sum(id) FROM items", or_replace=True)
    every = """SELECT id, split_part(operator, ': ', 2) FROM freshet.refresh_history, freshet.profile(name, id)
        WHERE operator LIKE '%tally%' ORDER BY id"""
    expected = [(1, "sum(sales.amount)"), (2, "sum(sales.price)"), (3, "sum(items.id)")]
    assert db.rows(every) == expected

    restored = server.new_database(extension=False)
    server.run("pg_dump", "--format=custom", "--file=profiles.dump", server.dsn(db.database))
    server.run("pg_restore", "--exit-on-error", "--dbname", server.dsn(restored.database), "profiles.dump")
    restored.refresh("result")
    assert restored.rows(every) == [*expected, (4, "sum(items.id)")]


def test_the_names_are_stored_once_and_go_with_their_profiles(db):
    names = "SELECT count(*) FROM freshet.operator_names"
    db.create("result", "SELECT sum(amount) FROM sales")
    db.create("result", "SELECT sum(item) FROM sales", or_replace=True)
    sell(db)
    db.refresh("result")
    assert db.value(names) == 2
    # freshet's tables take no direct writes, but for those of a restore.
    db.execute("""ALTER TABLE freshet.refreshes DISABLE TRIGGER guard;
        UPDATE freshet.refreshes SET started_at = started_at - interval '1 year'""")
    sell(db)
    db.refresh("result")
    assert (db.value(names), step(db, "tally: sum(sales.item)")[0]) == (1, 10)
    db.execute("DROP TABLE result")
    assert db.value(names) == 0


def test_the_default_is_the_last_refresh_that_succeeded_and_had_work(db):
    db.create("result", "SELECT 1 / amount AS share FROM sales", target_lag="100 ms")
    filled = operators(db)
    db.refresh("result")
    sell(db, amount=0)
    db.wait_for(f"state = 'failed' {LAST}")
    assert operators(db) == filled != []
    assert operators(db, db.value(f"SELECT id {LAST}")) == []


def test_a_table_that_was_never_filled_has_no_steps(db):
    db.create("result", "TABLE sales", initialize="on_schedule")
    assert operators(db) == []


def test_a_wrong_table_or_id_is_refused(db):
    db.create("other", "TABLE shops")
    db.create("result", "TABLE sales")
    with refused("42704", naming=["result", "id 1", "refresh_history"]):
        operators(db, 1)
    with refused("42809", naming=["sales", "not a dynamic table"]):
        db.execute("SELECT freshet.profile('sales')")
    with refused("22004"):
        db.execute("SELECT freshet.profile(NULL)")


def test_a_reader_of_the_table_sees_no_counts_and_no_constants(db, connect):
    db.create("result", "SELECT id FROM sales WHERE amount <> 777")
    reader = connect("reader")
    with refused("42501"):
        operators(reader)
    db.execute("GRANT SELECT ON result TO reader")
    assert operators(reader)[:2] == ["#0 scan", "#1 filter"]
    counts = "SELECT count(coalesce(rows_in, rows_out, rows_read)) FROM freshet.profile('result')"
    assert (reader.value(counts), reader.value(f"SELECT rows_read {LAST}")) == (0, None)

    watcher = connect("profile_watcher")
    db.execute("GRANT pg_monitor TO profile_watcher")
    assert watcher.rows("SELECT * FROM freshet.profile('result')") == db.rows("SELECT * FROM freshet.profile('result')")


def test_reading_a_profile_waits_for_no_lock(db, connect):
    db.create("result", REVENUE)
    before = operators(db)
    with db.transaction():
        sell(db)
        db.refresh("result")
        db.execute("LOCK result, sales, shops")
        assert operators(connect()) == before


def test_no_rows_are_counted_without_track_counts(db):
    db.execute("SET track_counts = off")
    db.create("result", "TABLE sales")
    assert (step(db, WRITE), db.value(f"SELECT rows_read {LAST}")) == ((1000, 1000, None), None)
