"""`explain` and `explain_query` describe, and change nothing. cost/test_rows_read.py tries the suggested indexes."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")


def explain(db, name):
    return "\n".join(db.column("SELECT freshet.explain(%s::regclass)", [name])).lower()


def test_explain_shows_the_operators_the_sources_and_the_sql(db):
    db.create("result", "SELECT region, max(amount) FROM orders JOIN regions USING (region) GROUP BY region")
    text = explain(db, "result")
    assert [word for word in ("join", "aggregate", "orders", "regions", "select") if word not in text] == []


def test_explain_says_why_a_table_is_full(db):
    db.create("result", "SELECT id FROM orders WHERE random() < 2", refresh_mode="auto")
    text = explain(db, "result")
    assert "full" in text
    assert "random" in text


def test_explain_leaves_pending_changes_pending(db, totals):
    add_order(db, 4)
    assert explain(db, "totals")
    assert db.work("totals") == ("incremental", 1, 0)


def test_explain_query_neither_runs_the_query_nor_writes(db):
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        for query in (TOTALS, "SELECT 1 / (amount - 10) AS ratio FROM orders;"):
            assert db.value("SELECT refresh_mode FROM freshet.explain_query(%s)", [query]) == "incremental"
    assert db.rows("TABLE freshet.change_logs") == []


def test_explain_query_reports_a_wrong_query(db):
    with refused("42703", naming=["nope"]):
        db.execute("SELECT freshet.explain_query('SELECT nope FROM orders')")
