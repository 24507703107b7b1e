"""Queries that read the clock follow it, forwards and back."""

import pytest

from harness.clock import a_day_earlier
from harness.connection import refused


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
    "CASE WHEN isfinite(at) THEN at - now() <= 0 * interval '1 month' END",
    "CASE WHEN isfinite(at) THEN extract(epoch FROM now() - (at - interval '1 minute')) / 60 > 1 END",
    "CASE WHEN isfinite(at) THEN date_part('day', now() - (at - interval '48 hours')) <= 1 END",
    "CASE WHEN isfinite(at) THEN now() - (at - interval '720 hours') > interval '1 month' END",
    "CASE person WHEN extract(microseconds FROM now()) % 2 THEN true ELSE at < now() END",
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
    "values": [
        "SELECT id, at < now() AS past, CASE WHEN at >= now() THEN 'ahead' ELSE 'behind' END FROM visits",
        "SELECT id, now() - at AS waited FROM visits WHERE isfinite(at)",
        "SELECT count(*) FILTER (WHERE at < now()), max(id) FILTER (WHERE at > now()) FROM visits",
        "SELECT person, array_agg(id ORDER BY at < now(), id), count(DISTINCT at < now()) FROM visits GROUP BY 1",
        "SELECT max(now() - at) FILTER (WHERE isfinite(at)) FROM visits",
        """SELECT odd, count(*) FILTER (WHERE at < now()), sum(id * (at < now())::int)
            FROM visits JOIN (SELECT person, person % 2 AS odd FROM people) people USING (person) GROUP BY 1""",
        "SELECT at < now() AS past, count(*) FROM visits GROUP BY ROLLUP (1)",
        "SELECT now() - at > '0' AS past, count(*) FROM visits WHERE isfinite(at) GROUP BY now() - at",
        "SELECT localtime + '1 hour' AS later, count(*) FROM visits GROUP BY localtime",
        "SELECT localtime, count(*) FROM visits GROUP BY ROLLUP (localtime)",
        "SELECT localtime, count(*) FROM visits WHERE person = 3 GROUP BY 1",
        "SELECT id, rank() OVER (PARTITION BY at < now() ORDER BY id), sum((at < now())::int) OVER () FROM visits",
        "SELECT id, n FROM visits, generate_series(1, CASE WHEN at < now() THEN 2 ELSE 1 END) n",
        "SELECT id, unnest(ARRAY[at, '2001-01-01']) < now() AS past FROM visits",
        "SELECT person, id FROM people JOIN (SELECT id, at FROM visits) v ON person = (at < now())::int",
        "SELECT id, (SELECT max(at) FROM visits WHERE person = v.person) < now() AS over FROM visits v",
        "SELECT id, to_json(ROW(id, at < now()))::text FROM visits",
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
    db.create("years", "SELECT generate_series('2020-01-01', now(), '1 year') AS year", target_lag="100 ms")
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


@pytest.fixture
def members(db):
    db.execute("""CREATE TABLE members AS SELECT id, id % 3 AS club, (now() AT TIME ZONE 'UTC')::date - id AS joined
        FROM generate_series(-3, 35) id; ALTER TABLE members ADD PRIMARY KEY (id);
        INSERT INTO members VALUES (99, 0, NULL)""")


DAILY = [
    "SELECT id, current_date - joined AS days, age(joined), current_date AS as_of FROM members",
    "SELECT club, current_date - max(joined) AS days, avg(current_date - joined) FROM members GROUP BY 1",
    "SELECT current_date AS as_of, club, count(*) FROM members GROUP BY 1, 2",
    """SELECT count(*) FILTER (WHERE joined = current_date) AS today,
        count(*) FILTER (WHERE joined >= date_trunc('week', current_date)) AS this_week,
        sum(CASE WHEN current_date - joined <= 30 THEN id ELSE 0 END) FROM members""",
    "SELECT id FROM members WHERE to_char(joined, 'Dy') = to_char(now(), 'Dy')",
    "SELECT m.id, n.id AS other FROM members m LEFT JOIN members n ON n.id = current_date - m.joined",
    "WITH p AS (SELECT current_date - 7 AS start) SELECT id, start FROM members, p WHERE joined > start",
    "SELECT id FROM members ORDER BY abs(current_date - joined), id LIMIT 3",
]


def test_the_table_follows_the_date_forwards_and_back(db, connect, members):
    with a_day_earlier(db, connect()) as yesterday:
        names = [db.create(f"result_{number}", query) for number, query in enumerate(DAILY)]
        db.execute("UPDATE members SET joined = joined + 1 WHERE id IN (0, 1, 30, 31)")
        check_now(yesterday, names)
    check_now(db, names)


def test_the_clock_may_be_in_a_function(db, connect, members):
    db.execute("""CREATE FUNCTION is_new(day date, days int) RETURNS boolean STABLE RETURN current_date - day <= days;
        CREATE FUNCTION joined_since(day date) RETURNS bigint STABLE
            RETURN (SELECT count(*) FROM members WHERE joined > day)""")
    with a_day_earlier(db, connect()) as yesterday:
        yesterday.create("result", "SELECT id, is_new(joined, 3), joined_since(current_date - club) FROM members")
    check_now(db, ["result"])


def test_a_row_that_the_date_makes_immutable_keeps_its_values(db, connect, members):
    query = "SELECT id, club, current_date - joined AS days FROM members"
    with a_day_earlier(db, connect()) as yesterday:
        yesterday.create("result", query, immutable_where="days > 30")
        before = dict(yesterday.rows("SELECT id, days FROM result WHERE id < 99"))
    assert db.refresh("result").action == "incremental"
    expected = {id_: days if days > 30 else days + 1 for id_, days in before.items()}
    assert sorted(db.rows("SELECT id, days FROM result WHERE id < 99")) == sorted(expected.items())


def test_a_live_view_and_a_snapshot_follow_the_date(db, connect, members):
    query = "SELECT id, joined > current_date - 3 AS is_new FROM members"
    with a_day_earlier(db, connect()) as yesterday:
        yesterday.create("result", query)
        yesterday.execute("SELECT freshet.create_live_view('live', 'result')")
        yesterday.execute("SELECT freshet.create_snapshot('snap', %s, ARRAY['id'], target_lag => 'manual')", [query])
    assert db.difference("result")
    db.assert_same("live", query)
    assert db.work("snap") == ("incremental", 2, 1)
    assert db.bag("SELECT id, is_new FROM snap WHERE dbt_valid_to IS NULL") == db.bag(query)


def test_a_table_that_changes_all_the_time_is_refreshed_as_often_as_its_lag_needs(db, visits):
    db.create("result", "SELECT id, now() - at AS waited FROM visits WHERE isfinite(at)", target_lag="1 second")
    db.wait_for("count(*) >= 3 FROM freshet.refresh_history WHERE started_by = 'scheduler'")
    span = "SELECT extract(epoch FROM max(started_at) - min(started_at)) / (count(*) - 1) FROM freshet.refresh_history"
    assert db.value(span) > 0.25


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("at < now()", "those that the clock has moved past"),
        ("age(at)", "once a day"),
        ("date_trunc('hour', now()) - at", "each time its value of the clock changes"),
        ("now() - at", "all input rows at every refresh"),
    ],
)
def test_explain_says_how_often_all_rows_are_read(db, visits, value, words):
    db.create("result", f"SELECT id, {value} AS value FROM visits WHERE isfinite(at)")
    assert words in "\n".join(db.column("SELECT freshet.explain('result')"))


def test_a_frame_that_depends_on_the_clock_is_refreshed_in_full_and_says_why(db, visits):
    query = "SELECT count(*) OVER (ORDER BY id ROWS extract(dow FROM now())::int PRECEDING) FROM visits"
    db.create("result", query, refresh_mode="auto")
    assert "clock" in db.status("result").refresh_mode_reason
    assert db.refresh("result").action == "full"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT current_date + 1 AS next, count(*) FROM visits GROUP BY ROLLUP (current_date)",
        "SELECT count(*) FROM visits GROUP BY ROLLUP (person, current_date) HAVING current_date IS NULL",
        "SELECT (1 + 1) * 2 AS four, count(*) FROM visits GROUP BY ROLLUP (1 + 1)",
    ],
)
def test_an_expression_over_a_rolled_up_key_without_columns_has_postgresqls_own_value(db, visits, query):
    with db.transaction():
        db.create("result", query, refresh_mode="auto")
        add_visits(db, 10)
        assert db.check("result") == "full"
    assert "reads no column" in db.status("result").refresh_mode_reason


@pytest.mark.parametrize("call", ["clock_timestamp()", "timeofday()::timestamptz"])
def test_a_clock_that_moves_within_a_statement_is_not_incremental(db, visits, call):
    with refused("0A000", naming=[call.split("(")[0]]):
        db.create("result", f"SELECT id FROM visits WHERE at < {call}")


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
    "view": "SELECT * FROM stamped",
    "join": "SELECT s.* FROM orders o JOIN stamped s USING (id) LEFT JOIN orders other ON false",
    "grouped_view": "SELECT id, sum(amount) AS amount, last_updated FROM stamped GROUP BY id, last_updated",
    "distinct_union": "SELECT * FROM (TABLE stamped UNION SELECT id, amount, now() FROM orders) merged",
}


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_bare_now_is_the_time_at_which_the_row_last_changed(db, shop, mode):
    db.execute("CREATE VIEW stamped AS SELECT id, amount, now() AS last_updated FROM orders")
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


SPELLINGS = [
    "now()::timestamp",
    "localtimestamp",
    "current_timestamp(0)",
    "localtimestamp(3)",
    "current_timestamp AT TIME ZONE 'utc'",
    "timezone('utc', now())::timestamp(2)",
    "(now()::timestamp AT TIME ZONE 'UTC' AT TIME ZONE interval '-3:30')::timestamp",
    "date_trunc('second', now())",
]


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_now_in_another_type_or_zone_is_that_time_too(db, shop, mode):
    times = ", ".join(f"{spelling} AS t{number}" for number, spelling in enumerate(SPELLINGS))
    db.execute(f"SET TimeZone = 'Asia/Tokyo'; CREATE VIEW stamped AS SELECT id, amount, {times} FROM orders")
    query = "SELECT *, t0::timestamptz AS converted FROM stamped"
    with db.transaction():
        db.create("result", query, refresh_mode=mode)
        unchanged = db.bag(f"{query} WHERE id <> 2")
    db.execute("UPDATE orders SET amount = 0 WHERE id = 2")
    with db.transaction():
        changed = db.bag(f"{query} WHERE id = 2")
        db.execute("SET LOCAL TimeZone = 'America/Lima'")
        assert db.work("result") == (mode, 1, 1)
    assert db.bag("TABLE result") == unchanged + changed
    assert db.work("result") == ("no_data", 0, 0)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, now() + interval '1 day' AS expires FROM orders",
        "SELECT o.id, s.at FROM orders o LEFT JOIN (SELECT id, now() AS at FROM orders WHERE id > 1) s USING (id)",
        "SELECT id, now() AS at FROM orders UNION ALL SELECT id, '2001-01-01' FROM orders",
    ],
    ids=["arithmetic", "unmatched", "one_branch"],
)
def test_any_other_time_is_a_value_that_follows_the_clock(db, shop, query):
    db.create("result", query)
    check_now(db, ["result"])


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


def test_a_new_row_is_not_evaluated_at_the_last_clock(db):
    db.execute("CREATE TABLE stays (id int, since timestamptz, until timestamptz)")
    period = "tstzrange(since, coalesce(until, now()))"
    db.create("mapped", f"SELECT id, {period} FROM stays")
    db.create("filtered", f"SELECT id FROM stays WHERE NOT isempty({period})")
    db.create("bounded", "SELECT id, 1 / CASE WHEN since <= now() THEN 1 ELSE 0 END AS one FROM stays")
    for change in [
        "INSERT INTO stays VALUES (1, now(), NULL), (1, now(), NULL), (2, now(), NULL)",
        "INSERT INTO stays SELECT * FROM stays WHERE id = 1; UPDATE stays SET since = now() WHERE id = 2",
        "UPDATE stays SET until = now() WHERE id = 1; INSERT INTO stays VALUES (3, now(), NULL)",
    ]:
        with db.transaction():
            db.check_each([change], "mapped", "filtered", "bounded")
