"""A window reads the rows around a change, however long its partition is."""

import pytest

from harness.cost import rows_read

FEW = 600  # Of 6,000 rows in two partitions.


@pytest.fixture
def sales(db):
    # Rows that parallel workers read would not be counted.
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE sales (
            id int PRIMARY KEY, shop int, at timestamp, status text, code text, amount int, weight float8);
        CREATE FUNCTION sale(id int) RETURNS sales LANGUAGE sql RETURN (id, nullif(id % 2, 0),
            timestamp '2020-01-01' + id * interval '1 minute', (ARRAY['open', 'paid', NULL])[1 + id / 4 % 3],
            'c' || lpad(id::text, 5, '0'), id * 37 % 100, id / 7.0)::sales;
        INSERT INTO sales SELECT s.* FROM generate_series(1, 6000) id, sale(id) s; ANALYZE sales""")


def append(turn):
    return f"INSERT INTO sales SELECT s.* FROM generate_series({6001 + 2 * turn}, {6002 + 2 * turn}) id, sale(id) s"


def purge(turn):
    return f"DELETE FROM sales WHERE id <= {2 + 2 * turn}"


def update_in_place(turn):
    return f"UPDATE sales SET weight = 0 WHERE id IN ({1000 + turn}, {4000 + turn})"


def mixed(turn):
    middle = f"UPDATE sales SET amount = 50 WHERE id = {1000 + turn}; DELETE FROM sales WHERE id = {3000 + turn}"
    return f"{append(turn)}; {middle}"


def windows(calls):
    return {
        name: f"SELECT id, weight, {call} AS value FROM sales WINDOW w AS (PARTITION BY shop ORDER BY at)"
        for name, call in calls.items()
    }


def too_costly(db, queries, *changes):
    """The queries that read more than a few rows for a change. Each change runs twice, to let indexes be built."""
    for name, query in queries.items():
        db.create(f'"{name}"', db.value("SELECT freshet.translate(%s)", [query]))
    found = {}
    for change in changes:
        db.execute(change(0))
        for name in queries:
            db.refresh(f'"{name}"')
        db.execute(change(1))
        for name in queries:
            read = rows_read(db, "SELECT", name=f'"{name}"')
            if read > FEW:
                found[name, change.__name__] = read
    return found


def test_running_values_go_on_from_the_row_before_and_stop_where_they_agree(db, sales):
    calls = {
        "sum": "sum(amount) OVER w",
        "floats": "avg(id / 7.0::float8) FILTER (WHERE status = 'paid') OVER (w ROWS UNBOUNDED PRECEDING)",
        "earlier": "max(amount) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)",
        "an_hour_ago": "count(*) OVER (w RANGE BETWEEN UNBOUNDED PRECEDING AND '10 minutes' PRECEDING)",
        "numbers": "row_number() OVER (ORDER BY code) + rank() OVER w",
        "many_ties": "dense_rank() OVER (ORDER BY shop)",
        "all_kinds": "row_number() OVER w + lead(id) OVER w + sum(id) OVER w + avg(id) OVER (w ROWS 3 PRECEDING)",
    }
    assert too_costly(db, windows(calls), append, update_in_place) == {}


def test_values_that_run_backwards_go_on_from_the_row_after(db, sales):
    calls = {
        "sum": "sum(amount) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
        "last": "last_value(code) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
    }
    assert too_costly(db, windows(calls), purge, update_in_place) == {}


def test_bounded_frames_read_their_neighbours(db, sales):
    calls = {
        "rows": "array_agg(amount) OVER (w ROWS BETWEEN 6 PRECEDING AND 2 FOLLOWING EXCLUDE CURRENT ROW)",
        "range": "max(amount) OVER (w RANGE '20 minutes' PRECEDING)",
        "groups": "stddev(amount) OVER (w GROUPS BETWEEN 1 FOLLOWING AND 3 FOLLOWING)",
        "text": "lag(amount) OVER (ORDER BY code DESC)",
        "ties_and_nulls": "lead(amount, 2) OVER (PARTITION BY shop ORDER BY status, at DESC)",
        "running_maximum": "max(amount) OVER w",
    }
    assert too_costly(db, windows(calls), mixed) == {}


def test_a_change_that_leaves_the_value_of_a_partition_alone_reads_no_more_of_it(db, sales):
    calls = {
        "extremes": "max(amount) OVER (PARTITION BY shop) - min(id) OVER ()",
        "first": "first_value(code) OVER w",
        "third": "nth_value(status, 3) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
        "beside_a_lag": "min(at) OVER (PARTITION BY shop) - lag(at) OVER w",
        "rare": "count(*) FILTER (WHERE id < 10) OVER (PARTITION BY status)",
    }
    assert too_costly(db, windows(calls), mixed) == {}


def test_islands_offsets_and_latest_rows_follow_appends(db, sales):
    latest = "OVER (PARTITION BY shop ORDER BY at DESC)"
    queries = {
        "islands": """SELECT shop, island, min(at), count(*) FROM (SELECT *, sum(starts) OVER w AS island FROM (
            SELECT *, (status IS DISTINCT FROM lag(status) OVER (PARTITION BY shop ORDER BY at))::int AS starts
            FROM sales) a WINDOW w AS (PARTITION BY shop ORDER BY at)) b GROUP BY 1, 2""",
        "offset": "SELECT id FROM sales ORDER BY at DESC OFFSET 20",
        "page": "SELECT id FROM sales ORDER BY at DESC LIMIT 10 OFFSET 20",
        "latest_and_previous": f"SELECT id, lead(id) {latest} FROM sales QUALIFY row_number() {latest} = 1",
        "latest_and_count": f"SELECT id, count(*) OVER (PARTITION BY shop) FROM sales QUALIFY rank() {latest} = 1",
    }
    assert too_costly(db, queries, append) == {}


def test_many_changes_within_a_wide_frame_read_it_only_a_few_times(db, sales):
    db.create("result", "SELECT id, sum(amount) OVER (ORDER BY at ROWS 500 PRECEDING) FROM sales")
    db.check_each([append(0)], "result")
    assert rows_read(db, "UPDATE sales SET amount = 1 WHERE id BETWEEN 3000 AND 3299") < 30_000


def test_frames_over_one_order_share_a_store_and_totals_store_no_rows(db, sales):
    calls = "sum(amount) OVER w + avg(amount) OVER (w ROWS 6 PRECEDING) + lag(id) OVER w + count(*) OVER ()"
    db.create("result", windows({"result": calls})["result"])
    stores = db.column("SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname ~ '^store_'")
    assert sum(db.value(f"SELECT count(*) FROM {store}") for store in stores) < 6010


@pytest.mark.parametrize("call", ["ntile(4) OVER w", "percent_rank() OVER w", "weight / sum(weight) OVER ()"])
def test_explain_says_where_one_row_can_change_all_others(db, sales, call):
    db.create("result", windows({"result": call})["result"])
    assert "every row" in "\n".join(db.column("SELECT freshet.explain('result')"))
