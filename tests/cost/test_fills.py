"""The first fill does about the work of the query itself."""

import pytest

from harness.cost import search_indexes, stores


@pytest.fixture(autouse=True)
def sales(db):
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE sales AS SELECT id, id % 4 AS shop, date '2020-01-01' + id % 10 AS day,
            (id * 37 % 400)::float8 AS price FROM generate_series(1, 4000) id;
        CREATE TABLE rates AS SELECT id % 4 AS shop, date '2020-01-03' + id / 4 * 2 AS since, id / 8.0 AS rate
        FROM generate_series(0, 3999) id;
        ALTER TABLE rates ADD PRIMARY KEY (shop, since);
        ANALYZE sales, rates""")


def plans_of_fill(db, query):
    """The plans that ran while the table `result` was created, with their actual rows."""
    plans = []
    db.add_notice_handler(lambda notice: plans.append(notice.message_primary))
    db.execute("""LOAD 'auto_explain'; SET auto_explain.log_level = notice; SET auto_explain.log_analyze = on;
        SET auto_explain.log_timing = off; SET auto_explain.log_nested_statements = on;
        SET auto_explain.log_min_duration = 0""")
    db.create("result", query)
    db.execute("SET auto_explain.log_min_duration = -1")
    return "\n".join(plans)


def test_an_as_of_join_searches_an_index_once_for_each_value(db):
    query = """SELECT id, rate FROM sales s LEFT JOIN LATERAL (
        SELECT rate FROM rates WHERE shop = s.shop AND since <= s.day ORDER BY since DESC LIMIT 1) r ON true"""
    plans = plans_of_fill(db, query)
    assert "Misses: 20 " in plans
    assert "Seq Scan on rates" not in plans
    db.execute("DELETE FROM rates WHERE since = '2020-01-05'; SELECT freshet.refresh('result')")
    db.assert_same("result")


def test_not_in_does_not_read_its_subquery_for_each_row(db):
    query = "SELECT id FROM sales WHERE nullif(id, 5) NOT IN (SELECT rate::int FROM rates WHERE rate > 400)"
    plans = plans_of_fill(db, query)
    assert [line for line in plans.splitlines() if "on rates" in line and "loops=1)" not in line] == []
    db.assert_same("result")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, repeat(md5(id::text), 20000) AS stored_out_of_line FROM sales WHERE id % 500 = 0",
        "SELECT shop, percentile_cont(0.3) WITHIN GROUP (ORDER BY price) FROM sales GROUP BY 1",
        "SELECT id, sum(id) OVER (PARTITION BY shop ORDER BY id) FROM sales",
    ],
)
def test_a_fill_uses_parallel_workers(db, query):
    db.execute("""SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0""")
    assert "Workers Planned" in plans_of_fill(db, query)
    db.assert_same("result")


def test_a_varchar_key_upstream_gets_an_index_and_no_copy(db):
    db.create("named", "SELECT id, id::varchar(8) AS code, price FROM sales")
    db.execute("CREATE TABLE picks (code varchar(20), note text)")
    query = "SELECT id, price, picks.code FROM picks JOIN named ON named.code = picks.code"
    db.create("result", query)
    db.execute("INSERT INTO picks VALUES ('17'), ('17 '), ('1234567890123'); SELECT freshet.refresh('result')")
    assert not stores(db)
    assert len(search_indexes(db, "named")) == 1
    db.assert_same("result")


@pytest.mark.parametrize(
    "final",
    [
        "SELECT shop, count(*) AS n FROM visits GROUP BY shop",
        "SELECT *, row_number() OVER (PARTITION BY shop ORDER BY id) AS n FROM visits",
        "SELECT DISTINCT ON (shop) * FROM visits ORDER BY shop, id",
    ],
)
def test_a_last_select_that_only_renames_needs_no_copy_of_the_rows(db, final):
    db.execute("CREATE TABLE visits AS SELECT id, id % 3 AS shop FROM generate_series(1, 20) id")
    db.create("result", f"WITH final AS ({final}), renamed (first, second) AS (TABLE final) SELECT * FROM renamed")
    db.check_each(["DELETE FROM visits WHERE id < 3", "INSERT INTO visits VALUES (0, 1), (30, 7)"], "result")
    assert stores(db) == []
