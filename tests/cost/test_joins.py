"""A join reads the rows that its change affects, however many others have the same key."""

import pytest

from harness.cost import counting, rows_read, rows_read_again, stores

FEW = 400  # Of 4,000 sales and 2,000 rates, in two currencies and four shops.


@pytest.fixture(autouse=True)
def sales(db):
    """There is a sale each hour, and each currency has a rate every four hours. No table has an index."""
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE FUNCTION hour(n int) RETURNS timestamp IMMUTABLE RETURN timestamp '2020-01-01' + n * interval '1 hour';
        CREATE TABLE sales AS SELECT id, 'c' || id % 2 AS currency, id % 4 AS shop, hour(id) AS at,
            (id * 37 % 4000)::numeric(8, 2) AS price FROM generate_series(1, 4000) id;
        CREATE TABLE rates AS SELECT id, 'c' || id % 2 AS currency, hour(id / 2 * 4) AS since,
            hour(id / 2 * 4 + 4) AS until, id / 8.0 AS rate FROM generate_series(0, 1999) id;
        CREATE TABLE shops AS SELECT shop, 'shop ' || shop AS name, shop % 2 AS area FROM generate_series(0, 4) shop;
        CREATE TABLE areas AS SELECT area, 'area ' || area AS title FROM generate_series(0, 2) area;
        ANALYZE sales, rates, shops, areas""")


def assert_each_reads_few_rows(db, queries, change):
    read = {}
    for name, query in queries.items():
        with db.transaction(force_rollback=True):
            db.create("result", query)
            read[name] = rows_read_again(db, change)
    assert {name: rows for name, rows in read.items() if rows > FEW} == {}


SALES_CHANGE = """INSERT INTO sales VALUES (900:n, 'c1', 1, hour(390:n), 2100), (910:n, 'c1', 1, NULL, NULL);
    UPDATE sales SET price = price + 1 WHERE id = 200:n; DELETE FROM sales WHERE id = 300:n"""
RATES_CHANGE = """UPDATE rates SET rate = 0 WHERE id = 50:n; DELETE FROM rates WHERE id = 70:n;
    INSERT INTO rates VALUES (900:n, 'c0', hour(10:n1), hour(10:n4), 7)"""
EARLIER = "FROM rates WHERE currency = s.currency AND since <= s.at"
LATEST = f"{EARLIER} ORDER BY since DESC"
AT_MAX = """r.currency = s.currency
    AND r.since = (SELECT max(since) FROM rates WHERE currency = r.currency AND since <= s.at)"""
AS_OF = {
    "left": f"SELECT id, rate FROM sales s LEFT JOIN LATERAL (SELECT rate {LATEST} LIMIT 1) r ON true",
    "inner": f"SELECT id, amount FROM sales s, LATERAL (SELECT rate * price AS amount {LATEST}, id LIMIT 1) r",
    "scalar": f"SELECT id, (SELECT rate * price {LATEST} LIMIT 1) FROM sales s",
    "forward": "SELECT id, (SELECT rate FROM rates WHERE since > at ORDER BY since, id LIMIT 1) FROM sales",
    "tolerance": f"""SELECT id, (SELECT rate {EARLIER} AND since > at - interval '2 hours' ORDER BY since DESC LIMIT 1)
        FROM sales s""",
    "time_zone": """SELECT id, (SELECT max(since) FROM (SELECT since::timestamptz FROM rates) r WHERE since <= at)
        FROM sales""",
    "max": f"SELECT id, (SELECT max(since) {EARLIER}) FROM sales s",
    "join_to_max": f"SELECT s.id, rate FROM sales s JOIN rates r ON {AT_MAX}",
    "left_join_to_max": f"SELECT s.id, rate FROM sales s LEFT JOIN rates r ON {AT_MAX}",
    "ranked": """SELECT id, rate FROM (SELECT s.id, rate, row_number() OVER (PARTITION BY s.id ORDER BY since DESC) AS n
        FROM sales s LEFT JOIN rates r ON r.currency = s.currency AND since <= at) pairs WHERE n = 1""",
}


def test_an_as_of_join_reads_the_nearest_rows(db):
    # PostgreSQL's own answers need an index to be quick.
    db.execute(
        "CREATE INDEX ON rates (currency, since); CREATE INDEX ON rates (since); DELETE FROM sales WHERE id % 5 > 2"
    )
    slow_in_postgres = ("time_zone", "join_to_max", "left_join_to_max", "ranked")
    quick = {name: query for name, query in AS_OF.items() if name not in slow_in_postgres}
    assert_each_reads_few_rows(db, quick, f"{SALES_CHANGE}; {RATES_CHANGE}")


@pytest.mark.parametrize("query", AS_OF.values(), ids=AS_OF)
def test_an_as_of_join_is_filled_without_pairing_all_rows(db, query):
    with counting(db) as read:
        db.create("result", query)
    assert read.rows < 20_000
    assert "as-of join" in "\n".join(db.column("SELECT freshet.explain('result')"))


def test_an_as_of_join_breaks_ties_the_same_way_in_a_fill_and_in_a_refresh(db):
    db.execute(
        "DELETE FROM sales WHERE id > 40; DELETE FROM rates WHERE id > 20; UPDATE rates SET since = hour(id % 3)"
    )
    db.create("result", AS_OF["left"])
    for change in [
        "INSERT INTO sales SELECT -id, currency, shop, at, price FROM sales",
        "INSERT INTO rates SELECT id, currency, since, until, -rate FROM rates",
        "DELETE FROM rates WHERE rate IN (SELECT rate FROM result)",
        "DELETE FROM sales WHERE id > 0",
    ]:
        db.execute(change)
        assert db.refresh("result").action == "incremental"
        assert db.work("result", rebuild=True)[1:] == (0, 0), change


AVERAGE = "(SELECT avg(price) FROM sales)"
OF_SHOP = "FROM sales WHERE shop = s.shop"
BOUNDS = {
    "above": f"SELECT id FROM sales WHERE price > {AVERAGE}",
    "scaled": f"SELECT id, price FROM sales WHERE 1.1 * {AVERAGE} >= price",
    "correlated": f"SELECT id FROM sales s WHERE price < (SELECT 0.5 * avg(price) {OF_SHOP})",
    "correlated_and_scaled": f"SELECT id FROM sales s WHERE price > 1.5 * (SELECT avg(price) {OF_SHOP})",
    "between": """WITH usual AS (SELECT avg(price) - 500 AS low, avg(price) + 500 AS high FROM sales)
        SELECT id FROM usual, sales WHERE price BETWEEN low AND high""",
    "recent": "SELECT id FROM sales WHERE at > (SELECT max(at) - interval '100 days' FROM sales)",
    "flag": f"SELECT id, CASE WHEN price > {AVERAGE} THEN 'high' ELSE 'low' END FROM sales",
    "integer_flag": """WITH usual AS (SELECT avg(price) AS mean FROM sales)
        SELECT id, CASE WHEN id > mean THEN 'late' END FROM sales, usual""",
    "counted": f"SELECT shop, count(*) FILTER (WHERE price > {AVERAGE}) FROM sales GROUP BY 1",
    "no_later_row": f"SELECT id FROM sales s WHERE NOT EXISTS (SELECT {OF_SHOP} AND at > s.at)",
    "all": "SELECT id FROM sales WHERE at >= ALL (SELECT at - interval '100 days' FROM sales WHERE at IS NOT NULL)",
}


def test_a_bound_that_moves_reads_the_rows_that_it_has_passed(db):
    db.execute("DELETE FROM sales WHERE id % 3 = 0")
    later = "INSERT INTO sales VALUES (920:n, 'c1', 1, hour(400:n), 3000)"
    assert_each_reads_few_rows(db, BOUNDS, f"{SALES_CHANGE}; {later}")


def test_a_bound_may_become_null_and_come_back(db):
    db.create("result", "SELECT id FROM sales WHERE price > (SELECT avg(rate) FROM rates)")
    changes = ["UPDATE rates SET rate = NULL", "UPDATE rates SET rate = 3000", "DELETE FROM rates"]
    db.check_each(
        [*changes, "INSERT INTO rates (rate) VALUES ('NaN')", "UPDATE rates SET rate = '-infinity'"], "result"
    )


PERIODS = {
    "half_open": "since <= at AND at < until",
    "between": "at BETWEEN since AND until",
    "null_end": "since <= at AND (until IS NULL OR at < until)",
    "coalesce": "since <= at AND at < coalesce(until, 'infinity')",
    "range": "tsrange(since, until) @> at",
    "two_ranges": "tsrange(since, until) && tsrange(hour(s.id), hour(s.id + 2))",
    "overlaps": "(since, until) OVERLAPS (at, at + interval '2 hours')",
}


@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN"])
def test_a_join_to_periods_reads_the_periods_that_hold_a_row(db, kind):
    db.execute("DELETE FROM sales WHERE id % 8 > 1; DELETE FROM rates WHERE id % 4 > 1")
    join = f"SELECT s.id, rate FROM sales s {kind} rates r ON r.currency = s.currency AND "
    queries = {name: join + test for name, test in PERIODS.items()}
    assert_each_reads_few_rows(db, queries, f"{SALES_CHANGE}; {RATES_CHANGE}")


def test_closing_a_long_period_reads_only_the_rows_after_its_end(db):
    db.execute("TRUNCATE rates; INSERT INTO rates VALUES (0, 'c0', hour(0), 'infinity', 1)")
    on = f"r.currency = s.currency AND {PERIODS['half_open']}"
    queries = {kind: f"SELECT s.id, rate FROM sales s {kind} rates r ON {on}" for kind in ("JOIN", "LEFT JOIN")}
    change = """UPDATE rates SET until = hour(39:n0) WHERE until = 'infinity';
        INSERT INTO rates VALUES (:n, 'c0', hour(39:n0), 'infinity', 2 + :n)"""
    assert_each_reads_few_rows(db, queries, change)


SOLD = "(SELECT FROM rates WHERE currency = s.currency)"
EXISTENCE = {
    "exists": f"SELECT id FROM sales s WHERE EXISTS {SOLD}",
    "not_exists": f"SELECT id FROM sales s WHERE NOT EXISTS {SOLD}",
    "value": f"SELECT id, EXISTS {SOLD} FROM sales s",
    "not_in": "SELECT id FROM sales WHERE currency NOT IN (SELECT currency FROM rates)",
    "correlated_not_in": """SELECT id FROM sales s
        WHERE shop NOT IN (SELECT id % 2 FROM rates WHERE currency = s.currency)""",
}


def test_one_more_match_reads_no_left_row(db):
    db.execute("DELETE FROM sales WHERE id % 4 > 1; DELETE FROM rates WHERE id > 720")
    assert_each_reads_few_rows(db, EXISTENCE, "DELETE FROM rates WHERE id = 70:n; INSERT INTO rates VALUES (0, 'c0')")


MEASURES = "count(*), sum(price), avg(id), max(at), count(DISTINCT name) AS shops"
TOTALS = {
    "inner": f"SELECT area, {MEASURES} FROM sales JOIN shops USING (shop) GROUP BY 1",
    "left": f"SELECT coalesce(area, -1), {MEASURES} FROM sales LEFT JOIN shops USING (shop) GROUP BY 1",
    "from_the_dimension": f"SELECT shop, area, {MEASURES} FROM shops LEFT JOIN sales USING (shop) GROUP BY 1, 2",
    "snowflake": "SELECT title, sum(price) FROM areas JOIN shops USING (area) JOIN sales USING (shop) GROUP BY 1",
    "floats": "SELECT area, sum(price::float8), bit_xor(id) FROM shops JOIN sales USING (shop) GROUP BY 1",
    "conditional": """SELECT area, sum(CASE WHEN currency = 'c0' THEN price ELSE 0 END)
        FROM sales JOIN shops USING (shop) WHERE id > 5 GROUP BY 1""",
}


def test_a_changed_dimension_row_meets_one_total(db):
    change = "UPDATE shops SET area = 2 WHERE shop = :n; UPDATE areas SET title = ':n' WHERE area = 0"
    assert_each_reads_few_rows(db, TOTALS, f"{SALES_CHANGE}; {change}")


@pytest.mark.parametrize("measure", ["sum(price / (9 - shop))", "sum(shop * 300000000)", "min(1 / (9 - shop))"])
@pytest.mark.parametrize("join", ["sales JOIN shops", "shops LEFT JOIN sales"])
def test_a_fact_without_a_dimension_row_raises_no_error_in_the_totals(db, join, measure):
    measure = measure.replace("shop", "sales.shop")
    db.execute("INSERT INTO sales (id, shop, price) VALUES (0, 9, 1)")
    db.create("result", f"SELECT area, {measure} FROM {join} USING (shop) GROUP BY 1")
    db.check_each(["UPDATE sales SET price = 2 WHERE id = 0", "DELETE FROM shops WHERE shop = 3"], "result")
    if join == "sales JOIN shops":
        assert rows_read_again(db, "UPDATE shops SET area = 2 WHERE shop = :n") < FEW


def test_no_totals_are_kept_that_could_be_as_many_as_the_facts(db):
    db.create("result", "SELECT area, at, count(*) FROM sales JOIN shops USING (shop) GROUP BY 1, 2")
    rows_read(db, SALES_CHANGE.replace(":n", "1"))
    assert stores(db) == []


BELOW_AVERAGE = "(SELECT avg(price) FROM sales WHERE part = r.id)"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT s.id FROM sales s JOIN rates r ON r.id = s.part WHERE rate < 1 AND price < {BELOW_AVERAGE}",
        f"SELECT id FROM rates r WHERE id IN (SELECT id FROM rates WHERE rate < 1) AND rate < {BELOW_AVERAGE}",
    ],
    ids=["joined", "picked"],
)
def test_a_subquery_is_grouped_only_for_the_keys_that_the_query_needs(db, query):
    db.execute("ALTER TABLE sales ADD part int; UPDATE sales SET part = id % 500; CREATE INDEX ON sales (part)")
    db.create("result", query)
    assert {db.value(f"SELECT count(*) FROM {store}") for store in stores(db)} == {8}
    changes = ["UPDATE rates SET rate = 1 - rate WHERE id IN (0, 100)", "DELETE FROM sales WHERE id < 700"]
    db.check_each(changes, "result")


def test_many_changed_rows_with_one_key_look_it_up_once(db):
    db.execute("CREATE INDEX ON rates (id)")
    db.create("result", "SELECT s.id, rate FROM sales s JOIN rates r ON r.id = s.shop")
    assert rows_read(db, "DELETE FROM sales WHERE id <= 200", ["rates"]) < 20


def test_a_row_that_fails_its_test_is_not_joined(db):
    db.execute("CREATE INDEX ON sales (shop)")
    query = "SELECT id, name FROM shops JOIN sales USING (shop) WHERE area IN (SELECT area FROM areas WHERE area = 0)"
    db.create("result", query)
    change = "UPDATE shops SET name = 'new :n' WHERE shop = 1; UPDATE sales SET id = -id WHERE shop = 0 AND id = 4 * :n"
    assert rows_read_again(db, change, ["sales"]) < FEW
