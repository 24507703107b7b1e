"""Queries that read the clock follow it, forwards and back."""

import pytest

from harness.connection import refused
from harness.cost import counting


@pytest.fixture
def visits(db):
    db.execute("""CREATE TABLE people AS SELECT generate_series(0, 3) AS person;
        CREATE TABLE visits (id int, person int, at timestamptz);
        INSERT INTO visits VALUES (1, 0, '2000-01-01'), (2, 1, 'infinity'), (3, 2, NULL), (4, NULL, '-infinity')""")


def add_visits(db, first):
    """Visits that are in the future for transactions that have begun, and in the past for later ones."""
    db.execute(f"INSERT INTO visits SELECT {first} + n, n, clock_timestamp() FROM generate_series(1, 2) n")


def check_now(db, names):
    with db.transaction():
        for name in names:
            action = db.refresh(name).action
            difference = db.difference(name)
            assert not difference, f"{db.queries[name]}: {difference}"
            assert action in ("incremental", "no_data"), db.queries[name]


CONDITIONS = [
    "at >= now()",
    "current_timestamp > at",
    "at + interval '3 days' < transaction_timestamp() + interval '3 days'",
    "at BETWEEN now() - interval '1 hour' AND now()",
    "at NOT BETWEEN SYMMETRIC now() AND now() - interval '1 hour'",
    "at::timestamp < localtimestamp",
    "at AT TIME ZONE 'Asia/Tokyo' < now() AT TIME ZONE 'Asia/Tokyo'",
    "at < current_timestamp(3) OR person = 1",
    "at::date >= current_date - 1 AND at::time < localtime",
    "(at > now()) IS NOT TRUE",
    "(at, id) < (now(), 0)",
    "at <> now() AND at < ANY (ARRAY[now(), NULL])",
    "tstzrange(at, NULL) @> now()",
    "CASE WHEN isfinite(at) THEN now() - at > interval '0' AND age(at) < '1 day' END",
    "at < nullif(now(), CASE WHEN extract(microseconds FROM now()) % 2 = 0 THEN now() END)",
    "extract(microseconds FROM now()) % 2 = 0",
]
PAST = "(SELECT * FROM visits WHERE at < now())"
QUERIES = {
    "forms": [f"SELECT id FROM visits WHERE {condition}" for condition in CONDITIONS],
    "places": [
        "SELECT person, id FROM people JOIN visits USING (person) WHERE at < now()",
        "SELECT v.id, w.id AS other FROM visits v JOIN visits w ON now() BETWEEN v.at AND w.at",
        "SELECT p.person, id FROM people p LEFT JOIN visits v ON v.person = p.person AND at > now()",
        "SELECT p.person, id FROM visits v LEFT JOIN people p ON v.person = p.person AND at > now()",
        "SELECT p.person, id FROM people p FULL JOIN visits v ON v.person = p.person AND at > now()",
        "SELECT v.id, w.id AS other FROM visits v LEFT JOIN visits w ON least(v.at, now()) > w.at",
        f"SELECT person, count(*), max(at), count(DISTINCT id) AS ids FROM {PAST} v GROUP BY ROLLUP (person)",
        "SELECT person FROM visits GROUP BY person HAVING min(at) < now()",
        "SELECT * FROM people p WHERE NOT EXISTS (SELECT FROM visits WHERE person = p.person AND at < now())",
        f"SELECT person, person IN (SELECT person FROM {PAST} v) AS came FROM people",
        "SELECT id, (SELECT count(*) FROM people WHERE v.at < now()) FROM visits v",
        "SELECT id FROM visits WHERE at < (SELECT now())",
        "SELECT id, now() > ALL (SELECT at FROM visits WHERE person = v.person) AS over FROM visits v",
        "WITH p AS (SELECT now() AS moment) SELECT id FROM visits, p WHERE at < moment",
        f"SELECT id, lag(id) OVER (ORDER BY id), count(*) OVER () FROM {PAST} v ORDER BY id DESC LIMIT 3",
        "SELECT id FROM visits, now() moment WHERE at < moment",
        "SELECT id FROM visits JOIN (VALUES (now()), ('2001-01-01')) m (moment) ON at < moment",
        f"SELECT DISTINCT ON (person) * FROM {PAST} v ORDER BY person, id DESC",
        f"SELECT person FROM people EXCEPT SELECT person FROM {PAST} v",
    ],
    "spines": [
        """SELECT day::date, count(id) FROM generate_series(current_date - 3, current_date, '1 day') day
            LEFT JOIN visits ON at::date = day AND at < now() GROUP BY 1""",
        "SELECT moment, count(id) FROM generate_series(now() - '2 ms'::interval, now(), '1 ms') moment"
        " LEFT JOIN visits ON at < moment GROUP BY 1",
    ],
}


@pytest.mark.parametrize("queries", QUERIES.values(), ids=QUERIES)
def test_the_table_follows_the_clock_forwards_and_back(db, connect, visits, queries):
    names = [db.create(f"result_{number}", query) for number, query in enumerate(queries)]
    earlier, earliest = connect(), connect()
    with earliest.transaction():
        earliest.execute("SELECT now()")
        add_visits(db, 10)
        with earlier.transaction():
            earlier.execute("SELECT now()")
            add_visits(db, 20)
            check_now(db, names)
            check_now(earlier, names)
        db.execute("DELETE FROM visits WHERE id IN (1, 21); UPDATE visits SET person = 3 WHERE id = 12")
        check_now(earliest, names)
    check_now(db, names)


def test_rows_leave_as_time_passes_and_the_tables_downstream_follow(db, visits):
    db.create("upcoming", "SELECT id FROM visits WHERE at > now()", target_lag="downstream")
    db.create("counted", "SELECT count(*) FROM upcoming")
    with db.transaction():
        add_visits(db, 10)
        db.refresh("counted")
    assert db.value("TABLE counted") == 3
    assert db.work("counted") == ("incremental", 1, 1)
    assert db.value("TABLE counted") == 1


def test_the_scheduler_removes_rows_though_nothing_is_written(db, visits):
    with db.transaction():
        add_visits(db, 10)
        db.create("upcoming", "SELECT id FROM visits WHERE at > now()", target_lag="100 ms")
        assert db.value("SELECT count(*) FROM upcoming") == 3
    db.wait_for("count(*) = 1 FROM upcoming")


def test_scheduled_tables_write_nothing_while_the_clock_moves_no_row(db, visits):
    db.create("recent", "SELECT id FROM visits WHERE at > now() - interval '3 days'", target_lag="100 ms")
    db.create("joined", f"SELECT count(id) FROM people LEFT JOIN {PAST} v USING (person)", target_lag="100 ms")
    db.create("stamped", "SELECT id, now() AS last_updated FROM visits", target_lag="100 ms")
    db.execute("SELECT pg_sleep(0.3)")
    state = """SELECT pg_snapshot_xmax(pg_current_snapshot())::text, (SELECT count(*) FROM freshet.refresh_history)"""
    before = db.row(state)
    db.execute("SELECT pg_sleep(0.5)")
    assert db.row(state) == before


def test_the_date_is_that_of_the_time_zone_at_creation(db, visits):
    db.execute("SET TimeZone = 'Etc/GMT-14'")
    db.create("result", "SELECT id, today FROM visits, current_date today")
    with db.transaction():
        db.execute("SET TimeZone = 'Etc/GMT+12'; INSERT INTO visits VALUES (9)")
        assert db.refresh("result").action == "incremental"
        assert db.value("SELECT every(today = (now() AT TIME ZONE 'Etc/GMT-14')::date) FROM result")


@pytest.mark.parametrize(
    "query", ["SELECT id, at < now() AS past FROM visits", "SELECT count(*) FILTER (WHERE at < now()) FROM visits"]
)
def test_a_value_that_depends_on_the_clock_is_refreshed_in_full_and_says_why(db, visits, query):
    with db.transaction():
        add_visits(db, 10)
        db.create("result", query, refresh_mode="auto")
    assert "clock" in db.status("result").refresh_mode_reason
    assert db.check("result") == "full"


@pytest.mark.parametrize("call", ["clock_timestamp()", "timeofday()::timestamptz"])
def test_a_clock_that_moves_within_a_statement_is_not_incremental(db, visits, call):
    with refused("0A000", naming=[call.split("(")[0]]):
        db.create("result", f"SELECT id FROM visits WHERE at < {call}")


INDEXABLE = [
    "SELECT id FROM old WHERE at >= now() - interval '3 days'",
    "SELECT id FROM old WHERE at BETWEEN now() - interval '3 days' AND now()",
    "SELECT id FROM old WHERE at::date > current_date - 3",
    "SELECT id % 2 AS k, count(*) FROM old WHERE at < now() GROUP BY 1",
    "SELECT person, id FROM people LEFT JOIN old ON id = person AND at < now()",
    "WITH source AS (SELECT id, at AS seen FROM old) SELECT id FROM source WHERE seen < now()",
]


def test_a_clock_filter_reads_only_the_rows_that_cross_it(db, visits):
    db.execute("""SET max_parallel_workers_per_gather = 0; CREATE TABLE old AS
        SELECT id, now() - interval '30 minutes' - id * interval '1 hour' AS at FROM generate_series(1, 2000) id""")
    for query in INDEXABLE:
        db.create("result", query)
        db.refresh("result")
        db.execute("ANALYZE old; INSERT INTO old VALUES (0, now())")
        with counting(db) as read:
            assert db.refresh("result").action == "incremental"
        assert read.rows < 500, query
        db.execute("DROP TABLE result")


STAMPED = {
    "rows": "SELECT id, amount, now() AS last_updated FROM orders",
    "first_column": "SELECT current_timestamp AS last_updated, id, amount FROM orders",
    "groups": "SELECT id, sum(amount) AS amount, now() AS last_updated FROM orders GROUP BY id",
    "distinct": "SELECT DISTINCT id, amount, now() AS last_updated FROM orders",
    "latest": "SELECT DISTINCT ON (id) id, amount, now() AS last_updated FROM orders ORDER BY id, amount",
    "window": "SELECT id, max(amount) OVER (PARTITION BY id) AS amount, now() AS last_updated FROM orders",
    "final_cte": "WITH final AS (SELECT id, amount, now() AS last_updated FROM orders) SELECT * FROM final",
    "union": """SELECT id, amount, now() AS last_updated FROM orders WHERE id < 2
        UNION ALL SELECT id, amount, now() FROM orders WHERE id >= 2""",
}


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_bare_now_is_the_time_at_which_the_row_last_changed(db, shop, mode):
    names = [f"by_{name}" for name in STAMPED]
    with db.transaction():
        created = db.value("SELECT now()")
        for name, query in zip(names, STAMPED.values(), strict=True):
            db.create(name, query, refresh_mode=mode)
    db.execute("UPDATE orders SET note = 'unread'; UPDATE orders SET amount = 0 WHERE id = 2")
    with db.transaction():
        changed = db.value("SELECT now()")
        assert {name: db.work(name) for name in names} == dict.fromkeys(names, (mode, 1, 1))
    for name in names:
        assert db.work(name, rebuild=True)[1:] == (0, 0)
        assert db.row("SELECT * FROM freshet.verify(%s)", [name]) == (0, 0)
        assert db.column(f"SELECT last_updated FROM {name} ORDER BY id") == [created, changed, created]


def test_equal_rows_each_keep_their_own_time(db, shop):
    db.create("result", "SELECT region, now() AS last_updated FROM orders")
    db.execute("INSERT INTO orders VALUES (4, 'north')")
    assert db.work("result") == ("incremental", 1, 0)
    assert db.work("result", rebuild=True)[1:] == (0, 0)
    assert db.value("SELECT count(DISTINCT last_updated) FROM result WHERE region = 'north'") == 2
    db.execute("DELETE FROM orders WHERE region = 'north'")
    assert db.work("result") == ("incremental", 0, 3)


def test_a_table_may_hold_nothing_but_the_time(db, shop):
    db.create("result", "SELECT now() AS last_updated FROM orders")
    db.execute("DELETE FROM orders WHERE id = 1")
    assert db.work("result") == ("incremental", 0, 1)


def test_a_now_that_is_also_compared_is_still_the_clock_there(db, visits):
    query = "SELECT * FROM (SELECT id, at, now() AS last_updated FROM visits) v WHERE at < last_updated"
    db.create("result", query, refresh_mode="auto")
    add_visits(db, 10)
    assert db.work("result")[1:] == (2, 0)
    assert db.row("SELECT * FROM freshet.verify('result')") == (0, 0)
