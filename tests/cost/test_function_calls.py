"""A query that calls SQL functions is refreshed at the cost of the joins that they stand for."""

import pytest

from harness.cost import rows_read

FEW = 500

SCHEMA = """SET max_parallel_workers_per_gather = 0;
    CREATE TABLE customers AS SELECT id, id / 2 AS account FROM generate_series(0, 4999) id;
    CREATE TABLE accounts AS SELECT id, id % 7 AS rate FROM generate_series(0, 4999) id;
    CREATE TABLE sales AS SELECT id, id % 5000 AS buyer, id AS amount FROM generate_series(1, 10000) id;
    ANALYZE customers, accounts, sales;
    CREATE FUNCTION account_of(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT account FROM customers WHERE id = $1';
    CREATE FUNCTION rate_of(int) RETURNS int STRICT RETURN (SELECT rate FROM accounts WHERE id = $1);
    CREATE FUNCTION charged(amount int, account int) RETURNS int LANGUAGE sql
        AS 'SELECT amount * rate FROM accounts WHERE id = account';
    CREATE FUNCTION spent(int) RETURNS bigint STRICT LANGUAGE sql AS 'SELECT sum(amount) FROM sales WHERE buyer = $1';
    CREATE FUNCTION sales_of(int) RETURNS SETOF sales STABLE LANGUAGE sql AS 'SELECT * FROM sales WHERE buyer = $1'"""

CHANGE = """UPDATE sales SET amount = 0, buyer = 1 WHERE id = {0}; UPDATE customers SET account = 3 WHERE id = {0};
    UPDATE accounts SET rate = 9 WHERE id = {0}"""

QUERIES = {
    "scalar": "SELECT id, account_of(buyer) FROM sales",
    "nested": "SELECT id, rate_of(account_of(buyer)) FROM sales",
    "argument_in_the_result": "SELECT id, charged(amount, buyer) FROM sales",
    "aggregate": "SELECT id, spent(id) FROM customers",
    "in_from": "SELECT account, amount FROM customers c, sales_of(c.id)",
    "nested_in_from": "SELECT c.id, amount FROM customers c, sales_of(account_of(c.id))",
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_the_work_follows_the_change_to_the_query_and_to_the_bodies(db, query):
    db.execute(SCHEMA)
    db.create("result", query)
    # The first refresh builds what the searches need.
    db.execute(CHANGE.format(10))
    db.refresh("result")
    assert rows_read(db, CHANGE.format(20)) < FEW
