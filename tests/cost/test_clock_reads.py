"""A refresh reads the rows that the clock has changed, and keeps only those that it may yet change."""

import pytest

from harness.clock import a_day_earlier
from harness.cost import counting, stores

ROWS = 12_000
FEW = 400


@pytest.fixture
def events(db):
    """One event for each hour, of which the latest are still to come."""
    db.execute(f"""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE kinds AS SELECT generate_series(0, 4) AS kind;
        CREATE TABLE events AS SELECT id, id % 5 AS kind, now() - (id - 50.5) * interval '1 hour' AS at
            FROM generate_series(1, {ROWS}) id;
        ALTER TABLE events ADD PRIMARY KEY (id); ANALYZE kinds, events""")


def read_by_refresh(db, name="result"):
    with counting(db) as read:
        assert db.refresh(name).action in ("incremental", "no_data")
    return read.rows


def assert_equal_to_query(db, name="result"):
    with db.transaction():
        db.refresh(name)
        db.assert_same(name)


def side_rows(db):
    return sum(db.value(f"SELECT count(*) FROM {table}") for table in stores(db))


COMPARED = {
    "filter": "SELECT id FROM events WHERE at > now() - interval '1 day'",
    "between": "SELECT id FROM events WHERE at BETWEEN now() - interval '3 days' AND now() AND kind > 0",
    "past": "SELECT kind, count(*) FROM events WHERE at < now() GROUP BY 1",
    "difference": "SELECT id FROM events WHERE now() - at < interval '2 days'",
    "sum": "SELECT id FROM events WHERE at + interval '1 day' > now() OR id = 7",
    "case_and_filter": """SELECT kind, sum(CASE WHEN at > localtimestamp - interval '2 days' THEN id ELSE 0 END),
        count(*) FILTER (WHERE extract(epoch FROM now() - at) / 3600 < 5) FROM events GROUP BY 1""",
    "outer_join": "SELECT kinds.kind, id FROM kinds LEFT JOIN events ON id = kinds.kind + 49 AND at < now()",
    "parameter": """WITH p AS (SELECT now() - interval '1 day' AS start), e AS (SELECT id, at AS seen FROM events)
        SELECT id FROM e, p WHERE seen > start""",
}


@pytest.mark.parametrize("query", COMPARED.values(), ids=COMPARED)
def test_a_comparison_reads_the_rows_that_its_bound_passes_and_keeps_no_older_row(db, events, query):
    db.create("result", query)
    db.refresh("result")
    with db.transaction():
        db.execute("""INSERT INTO events SELECT -hours, 1, clock_timestamp() - hours * interval '1 hour'
            FROM unnest('{0, 5, 24, 48, 72, 1000}'::int[]) hours""")
        assert_equal_to_query(db)
    db.execute("DELETE FROM events WHERE id IN (30, 5000)")
    assert read_by_refresh(db) < FEW
    assert_equal_to_query(db)
    assert side_rows(db) < FEW


def test_a_clock_that_goes_back_finds_the_rows_that_were_no_longer_kept(db, connect, events):
    db.create("result", COMPARED["filter"])
    earlier = connect()
    with earlier.transaction():
        earlier.execute("SELECT now()")
        db.execute("INSERT INTO events VALUES (0, 0, now() - interval '1 day')")
        assert_equal_to_query(db)
        assert_equal_to_query(earlier)
        assert earlier.value("SELECT count(*) FROM result WHERE id = 0") == 1
    assert read_by_refresh(db) < FEW
    assert db.value("SELECT count(*) FROM result WHERE id = 0") == 0


def test_with_an_index_on_the_source_no_row_is_kept(db, events):
    db.execute("CREATE INDEX ON events (at)")
    db.create("result", COMPARED["between"])
    assert read_by_refresh(db) < FEW
    assert side_rows(db) == 0


def test_values_of_the_date_read_nothing_but_once_a_day(db, connect, events):
    with a_day_earlier(db, connect()) as yesterday:
        yesterday.create("result", "SELECT id FROM events WHERE extract(year FROM age(at)) > 50")
        yesterday.create("days", "SELECT id, current_date - at::date AS days FROM events WHERE id % 10 = 0")
        yesterday.create("totals", "SELECT current_date AS as_of, kind, count(*) FROM events GROUP BY 1, 2")
    assert read_by_refresh(db, "totals") < FEW
    for name in ("result", "days"):
        assert read_by_refresh(db, name) >= ROWS
        assert read_by_refresh(db, name) < FEW
    db.execute("UPDATE events SET at = at - interval '70 years' WHERE id = 100")
    for name in ("result", "days", "totals"):
        assert read_by_refresh(db, name) < FEW
        assert_equal_to_query(db, name)
