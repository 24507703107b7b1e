"""Sums keep no state that constraints and types make needless, and stay right when those change."""

import pytest

from harness.cost import rows_read

TOTALS = "SELECT k, count(*) AS n, sum({}) AS total FROM t GROUP BY k"


@pytest.fixture(autouse=True)
def _source(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, k int, q int NOT NULL, price numeric(8, 2) NOT NULL,
                        loose numeric NOT NULL, optional numeric(8, 2));
        INSERT INTO t SELECT g, g % 3, g, g / 4.0, g, g FROM generate_series(1, 30) g""")


def stores(db):
    return db.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'freshet' AND tablename LIKE 'store%%'")


@pytest.mark.parametrize(
    ("argument", "side_tables"),
    [
        ("q", 0),
        ("q * price", 0),
        ("-price + 0.125 * q::bigint", 0),
        ("price / q", 1),
        ("q * loose", 1),
        ("q * optional", 1),
        ("nullif(q, 7)", 1),
        ("CASE WHEN q > 7 THEN price ELSE 0 END", 1),
    ],
)
def test_the_table_is_the_only_state_where_its_columns_say_all(db, argument, side_tables):
    db.create("result", TOTALS.format(argument))
    assert stores(db) == side_tables
    changes = [
        "INSERT INTO t VALUES (31, NULL, 7, 1, 0.00001, NULL), (32, NULL, 8, 2, 1, 1), (33, 1, 1, 'NaN', 'NaN', 'NaN')",
        "UPDATE t SET q = q + 1 WHERE id < 5",
        "DELETE FROM t WHERE id > 31",
        "UPDATE t SET loose = 2 WHERE id = 31",
        "DELETE FROM t WHERE k = 2",
    ]
    db.check_each(changes, "result")


def test_a_dropped_constraint_lets_a_sum_become_null(db):
    db.create("result", TOTALS.format("price"))
    db.execute("ALTER TABLE t ALTER price DROP NOT NULL; UPDATE t SET price = NULL WHERE k = 1")
    db.check("result")
    db.check_each(["UPDATE t SET price = NULL WHERE k = 2"], "result")


@pytest.mark.parametrize("join", ["keys LEFT JOIN t USING (k)", "t FULL JOIN keys USING (k)"])
def test_an_outer_join_pads_a_column_that_is_not_null(db, join):
    db.execute("CREATE TABLE keys AS SELECT generate_series(0, 4) AS k")
    db.create("result", f"SELECT k, count(*) AS n, count(q) AS present, sum(price), avg(q) FROM {join} GROUP BY k")
    db.check_each(["DELETE FROM t WHERE k = 1", "UPDATE t SET k = 4 WHERE id = 2"], "result")


def test_a_group_is_read_only_when_its_nan_leaves(db):
    db.execute("UPDATE t SET price = 'NaN' WHERE id = 3")
    db.create("result", TOTALS.format("price"))
    assert rows_read(db, "DELETE FROM t WHERE id = 6", ["t"]) == 0
    assert rows_read(db, "DELETE FROM t WHERE id = 3", ["t"]) > 0
