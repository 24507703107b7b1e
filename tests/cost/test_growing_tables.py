"""What was planned or analyzed while a table was small does not make refreshes scan it once it has grown."""

import pytest

from harness.cost import rows_read

FEW = 200  # Of 10,000 rows.


@pytest.mark.parametrize("is_analyzed_while_small", [False, True])
def test_a_source_that_has_grown_is_searched_by_index(db, is_analyzed_while_small):
    db.execute("""CREATE TABLE shops (shop int PRIMARY KEY, name text);
        CREATE TABLE sales (id int PRIMARY KEY, shop int); CREATE INDEX ON sales (shop);
        INSERT INTO shops VALUES (0, 'first'); INSERT INTO sales VALUES (0, 0)""")
    if is_analyzed_while_small:
        db.execute("ANALYZE shops, sales")
    db.create("result", "SELECT id, name FROM sales JOIN shops USING (shop)")
    changes = [
        "INSERT INTO sales SELECT min(id) - 1, 0 FROM sales",
        "UPDATE shops SET name = name || '!' WHERE shop = 0",
    ]
    db.check_each(changes, "result")
    grow = """INSERT INTO shops SELECT n, 'shop' FROM generate_series(1, 5000) n;
        INSERT INTO sales SELECT n, n FROM generate_series(1, 5000) n"""
    db.check_each([grow], "result")
    assert max(rows_read(db, change) for change in changes) < FEW


PLAIN = "CREATE TABLE sales (id int, shop int)"
PARTITIONED = f"""{PLAIN} PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF sales FOR VALUES FROM (0) TO (5000); CREATE TABLE late PARTITION OF sales DEFAULT"""
ANALYZED = f"{PLAIN}; INSERT INTO sales SELECT n, 0 FROM generate_series(1, 20) n; ANALYZE sales"


@pytest.mark.parametrize("sales", [PLAIN, PARTITIONED, ANALYZED], ids=["plain", "partitioned", "analyzed_while_small"])
def test_many_changes_search_a_source_that_has_no_fitting_statistics(db, sales):
    db.execute(f"""{sales}; CREATE INDEX ON sales (shop);
        CREATE TABLE shops AS SELECT shop, 0 AS area FROM generate_series(1, 5000) shop;
        INSERT INTO sales SELECT n, n / 2 + 1 FROM generate_series(0, 9999) n""")
    db.create("result", "SELECT id, area FROM sales JOIN shops USING (shop)")
    assert rows_read(db, "UPDATE shops SET area = 1 WHERE shop <= 100") < 1000


def test_a_dimension_that_began_empty_reads_a_few_rows_for_each_event(db):
    db.execute("CREATE TABLE readings (gauge int, at int, level int)")
    db.execute("SELECT freshet.create_dimension('levels', 'readings', '{gauge}', '{at}', target_lag => 'manual')")
    db.queries["levels"] = db.value("SELECT sql FROM freshet.definitions")
    db.check_each(["INSERT INTO readings SELECT n % 20, 2 * n, n FROM generate_series(1, 300) n"], "levels")
    late = "INSERT INTO readings SELECT n % 20, 2 * n + 1, -n FROM generate_series(1, 300) n"
    assert rows_read(db, late, name="levels") < 300 * 100


def test_a_table_is_analyzed_when_it_has_doubled_and_nobody_is_in_the_way(db, connect):
    db.execute("CREATE TABLE events (id int)")
    db.create("result", "TABLE events")
    analyzed_rows = "SELECT reltuples FROM pg_class WHERE oid = 'result'::regclass"
    add = "INSERT INTO events SELECT generate_series(1, 1000)"
    other = connect()
    with other.transaction():
        other.execute("LOCK result IN SHARE UPDATE EXCLUSIVE MODE")
        db.check_each([add], "result")
        assert db.value(analyzed_rows) == 0
    db.check_each([add, add], "result")
    assert db.value(analyzed_rows) == 2000
    db.check_each([add, add], "result")
    assert db.value(analyzed_rows) >= 4000
