"""A refresh reads rows in proportion to the change, and `explain` says what that takes."""

import pytest

from harness.cost import rows_read

SOURCES = ["sales", "shops", "products"]
FEW = 1000  # Of 30,000 sales and 5,000 each of shops and products.


@pytest.fixture
def sales(db):
    # Rows that parallel workers read would not be counted.
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE shops AS SELECT shop, 'shop ' || shop AS name, shop % 5 AS area FROM generate_series(0, 4999) shop;
        CREATE TABLE products AS SELECT product, product % 7 AS kind FROM generate_series(0, 4999) product;
        CREATE TABLE sales AS SELECT id, nullif(id % 5000, 0) AS shop, id / 7 AS product, id AS amount,
            (id / 100.0)::numeric(8, 2) AS price FROM generate_series(1, 30000) id;
        ALTER TABLE shops ADD PRIMARY KEY (shop); ALTER TABLE products ADD PRIMARY KEY (product);
        ALTER TABLE sales ADD PRIMARY KEY (id); ANALYZE shops, products, sales""")


CHANGE = """UPDATE sales SET amount = 0, price = 0 WHERE id IN (29999, 30000); DELETE FROM sales WHERE id = 29000;
    INSERT INTO sales VALUES (30001, 3, 3, 3, 3); UPDATE shops SET name = 'renamed', area = 0 WHERE shop = 7;
    UPDATE products SET kind = 0 WHERE product = 8"""

QUERIES = {
    "projection": "SELECT id, amount * 2 AS twice FROM sales",
    "projection_without_a_key": "SELECT shop, amount FROM sales WHERE amount % 10 > 0",
    "union_all": "SELECT id FROM sales UNION ALL SELECT shop FROM shops",
    "max": "SELECT shop, sum(amount), max(amount) FROM sales GROUP BY shop",
    "count_distinct": "SELECT shop, count(DISTINCT amount) FROM sales GROUP BY shop",
    "join": "SELECT s.id, s.amount, p.name FROM sales s JOIN shops p USING (shop)",
    "star": """SELECT area, kind, sum(price)
        FROM sales JOIN shops USING (shop) JOIN products USING (product) GROUP BY 1, 2""",
    "join_to_groups": """SELECT name, total
        FROM shops JOIN (SELECT shop, sum(amount) AS total FROM sales GROUP BY 1) s USING (shop)""",
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_with_indexes_the_work_follows_the_change_and_not_the_table(db, sales, query):
    db.execute("CREATE INDEX ON sales (shop); CREATE INDEX ON sales (product)")
    db.create("result", query)
    assert rows_read(db, CHANGE) < FEW


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, amount FROM sales WHERE amount > 5",
        "SELECT count(*), sum(amount), avg(price) FROM sales",
        "SELECT id % 3 AS k, count(shop), sum(price), avg(amount), sum(id::bigint) AS ids FROM sales GROUP BY 1",
        "SELECT id % 3 AS k, sum(amount) FILTER (WHERE shop > 5) FROM sales GROUP BY 1 HAVING count(*) > 1",
    ],
    ids=["filter", "no_groups", "groups", "filter_and_having"],
)
def test_filters_counts_and_exact_sums_read_no_source_row(db, sales, query):
    db.create("result", query)
    assert rows_read(db, CHANGE, SOURCES) == 0


def test_a_refresh_with_nothing_to_do_reads_no_source_row(db, sales):
    db.create("result", QUERIES["star"])
    assert rows_read(db, "SELECT", SOURCES) == 0


def test_a_small_change_is_cheap_after_a_large_one(db, sales):
    db.execute("CREATE INDEX ON sales (shop)")
    db.create("result", QUERIES["join"])
    db.check_each(["UPDATE shops SET name = upper(name)"], "result")
    db.execute("VACUUM")
    assert rows_read(db, "UPDATE shops SET name = 'renamed' WHERE shop = 7") < FEW


def test_the_backlog_of_a_slow_reader_costs_a_quick_one_nothing(db, sales):
    db.create("slow", "SELECT id, amount FROM sales")
    db.create("result", "SELECT sum(amount) FROM sales")
    for first in range(40000, 43000, 100):
        db.execute(f"INSERT INTO sales (id, amount) SELECT generate_series({first}, {first + 99}), 1")
    db.refresh("result")
    assert rows_read(db, CHANGE) < FEW
