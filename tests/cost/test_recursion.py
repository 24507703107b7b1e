"""A refresh of a recursive CTE reads the rows that follow from the change, with no index from the user."""

import pytest

from harness.cost import rows_read

FEW = 300

CHART = """WITH RECURSIVE chart AS (SELECT id, name, ARRAY[id] AS path FROM staff WHERE boss IS NULL
    UNION ALL SELECT s.id, s.name, path || s.id FROM staff s JOIN chart ON boss = chart.id) TABLE chart"""
REACHED = "WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT b FROM r JOIN links ON a = n) TABLE r"

# A query, and a change in which {n} is 1 or 2.
CASES = {
    "a_team_moves": (CHART, "UPDATE staff SET boss = 10 + {n} WHERE id = 700"),
    "the_top_is_renamed": (CHART, "UPDATE staff SET name = 'top {n}' WHERE id = 0"),
    "a_team_reports_to_itself": (CHART, "UPDATE staff SET boss = id * 8 WHERE id = 600 + {n}"),
    "a_link_with_a_way_round_goes": (REACHED, "DELETE FROM links WHERE a = 10 * {n} AND b = a * 2"),
    "a_link_comes": (REACHED, "INSERT INTO links VALUES (50, 9000 + {n}), (9000 + {n}, 1)"),
    "rings_are_cut_and_joined": (
        """WITH RECURSIVE r AS (SELECT a, b FROM rings UNION SELECT r.a, l.b FROM r JOIN rings l ON l.a = r.b)
            SELECT a, count(*) FROM r GROUP BY a""",
        "DELETE FROM rings WHERE a = {n} * 6; INSERT INTO rings VALUES ({n} * 6 + 1, {n} * 6 + 3)",
    ),
    "a_calendar_stays": (
        """WITH RECURSIVE days AS (SELECT 1 AS day UNION ALL SELECT day + 1 FROM days WHERE day < 6000)
            SELECT day, name FROM days LEFT JOIN staff ON id = day""",
        "UPDATE staff SET name = 'renamed {n}' WHERE id = 5",
    ),
}


@pytest.mark.parametrize(("query", "change"), CASES.values(), ids=CASES)
def test_a_small_change_reads_few_rows(db, query, change):
    # Every number of `links` is reached from its half and from its third, and leads back to its half.
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE staff AS SELECT id, nullif(id / 8, id) AS boss, 'n' || id AS name FROM generate_series(0, 6000) id;
        CREATE TABLE links AS SELECT a, b FROM generate_series(2, 3000) n,
            LATERAL (VALUES (n / 2, n), (n / 3, n), (n, n / 2)) AS link (a, b);
        CREATE TABLE rings AS SELECT a, a / 3 * 3 + (a + 1) % 3 AS b FROM generate_series(0, 5999) a; ANALYZE""")
    db.create("result", query)
    # The first refresh may build what later ones search.
    rows_read(db, change.format(n=1))
    assert rows_read(db, change.format(n=2)) < FEW


@pytest.mark.parametrize("union", ["UNION ALL", "UNION"])
def test_a_deep_loop_reads_each_row_a_few_times(db, union):
    db.execute("CREATE TABLE links AS SELECT a, a + 1 AS b FROM generate_series(2, 3000) a; CREATE INDEX ON links (a)")
    db.execute("ANALYZE links")
    db.create("result", REACHED.replace("UNION", union))
    assert rows_read(db, "INSERT INTO links VALUES (1, 2)") < 10 * 3000
    assert rows_read(db, "DELETE FROM links WHERE a % 2 = 0") < 10 * 3000
