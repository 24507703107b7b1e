"""Incremental queries that people write and that the random generator does not."""

import pytest

from harness.shop import add_order

pytestmark = pytest.mark.usefixtures("shop")

CHANGES = [
    "INSERT INTO orders VALUES (4, 'west', 10), (5, NULL, NULL), (6, 'east', 0); INSERT INTO regions VALUES ('east')",
    "UPDATE orders SET region = 'south', note = 'moved' WHERE id IN (1, 5)",
    "UPDATE orders SET id = id + 10 WHERE id < 3; UPDATE regions SET region = 'far west' WHERE region = 'west'",
    "DELETE FROM orders WHERE region = 'south'; DELETE FROM regions WHERE region = 'south'",
    "DELETE FROM orders",
    "INSERT INTO orders VALUES (1, 'north', 10)",
]

QUERIES = {
    "no_source": "SELECT 1 AS one",
    "values": "SELECT * FROM (VALUES (1, 'a'), (1, 'a')) v (n, t)",
    "no_column_read": "SELECT 'x' AS mark FROM orders",
    "count_alone": "SELECT count(*) FROM orders",
    "never_true": "SELECT count(*) AS n, sum(amount) AS total FROM orders WHERE false",
    "untyped_literals": "SELECT id, NULL AS nothing, 'text' AS word FROM orders",
    "only": "SELECT id FROM ONLY orders",
    "order_by_unselected": "SELECT region FROM orders ORDER BY amount DESC",
    "column_aliases": "SELECT a, b FROM orders o (a, b)",
    "natural_join": "SELECT * FROM orders NATURAL JOIN regions",
    "aliased_join": "SELECT j.id, j.region FROM (orders JOIN regions USING (region)) j",
    "cross_join": "SELECT id, r.region FROM orders CROSS JOIN regions r",
    "using_with_two_types": "SELECT * FROM orders JOIN (SELECT amount / 10.0 AS id FROM orders) o USING (id)",
    "triangle": """SELECT a.id AS a, b.id AS b, c.id AS c FROM orders a, orders b, orders c
        WHERE a.region = b.region AND b.amount <= c.amount AND c.id <> a.id""",
    "union_all_with_two_types": "SELECT id FROM orders UNION ALL SELECT id / 4.0 FROM orders UNION ALL SELECT NULL",
    "union_all_of_one_table": "TABLE orders UNION ALL TABLE orders",
    "cte_that_hides_a_table": "WITH orders AS (SELECT id FROM orders WHERE id > 1) TABLE orders",
    "cte_chain": """WITH a (k, v) AS (SELECT region, amount FROM orders), unused AS (TABLE regions),
        b AS (SELECT k, sum(v) AS v FROM a GROUP BY k)
        SELECT a.k, a.v, b.v AS total FROM a JOIN b USING (k)""",
    "grouped_by_primary_key": "SELECT a.id, a.note, count(*) FROM orders a JOIN orders b USING (region) GROUP BY a.id",
    "grouped_by_constant": "SELECT 'all' AS scope, count(*) FROM orders GROUP BY 1",
    "grouped_by_nothing": "SELECT count(*) FROM orders GROUP BY ()",
    "expression_of_key_and_aggregate": """SELECT upper(region) || sum(amount) AS label
        FROM orders GROUP BY upper(region)""",
    "having_alone": "SELECT 'busy' AS verdict FROM orders HAVING count(*) > 3",
    "ordered_by_aggregate": "SELECT region FROM orders GROUP BY region ORDER BY sum(amount)",
    "filter_guards_a_division": "SELECT 60 / amount AS ratio FROM orders WHERE amount <> 0",
    "filter_guards_an_aggregate": "SELECT sum(60 / amount) FILTER (WHERE amount <> 0) AS ratios FROM orders",
    "case_guards_a_division": "SELECT CASE amount WHEN 0 THEN 0 ELSE 60 / amount END AS ratio FROM orders",
    "constructors": "SELECT ARRAY[id, amount] AS pair, jsonb_build_object('r', region) ->> 'r' AS r FROM orders",
    "row_comparison": "SELECT id FROM orders WHERE (region, amount) >= ('north', 20) OR id = ANY ('{1,5}')",
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_the_query_follows_every_change_incrementally(db, query):
    db.create("result", query)
    db.assert_same("result")
    db.check_each(CHANGES, "result")


def test_views_on_views_are_followed_to_their_tables(db):
    db.execute("""CREATE VIEW staged WITH (security_barrier) AS SELECT id, region, amount * 2 AS twice FROM orders;
        CREATE VIEW summed AS SELECT region, sum(twice) AS total FROM staged JOIN regions USING (region) GROUP BY 1""")
    db.create("result", "SELECT id, total FROM summed JOIN staged USING (region)")
    db.check_each(CHANGES, "result")


def test_an_immutable_function_is_incremental(db):
    db.execute("CREATE FUNCTION gross(net int, rate int = 2) RETURNS int IMMUTABLE LANGUAGE sql RETURN net * rate")
    db.create("result", "SELECT region, sum(gross(net => amount)) AS total FROM orders GROUP BY region")
    db.check_each(CHANGES, "result")


def test_twenty_levels_of_grouping_work(db):
    query = "SELECT id, amount FROM orders"
    for _ in range(20):
        query = f"SELECT id, max(amount) + count(*) AS amount FROM ({query}) below GROUP BY id"
    db.create("result", query)
    db.check_each(CHANGES[:2], "result")


def test_a_row_that_came_and_went_raises_no_error(db):
    db.create("result", "SELECT 60 / amount AS ratio FROM orders")
    add_order(db, 4, amount=0)
    db.check_each(["UPDATE orders SET amount = 1 WHERE id = 4"], "result")


def test_rows_that_never_existed_together_raise_no_error(db):
    db.execute("CREATE TABLE limits AS SELECT 5 AS amount")
    db.create("result", "SELECT id, 60 / (o.amount - l.amount) AS ratio FROM orders o, limits l")
    db.execute("UPDATE orders SET amount = 5 WHERE id = 1; UPDATE limits SET amount = 10")
    db.check("result")
