"""Where PostgreSQL passes rows on in an order that SQL does not promise, a dynamic table follows that order."""

import pytest

from harness.cost import rows_read_again

# The points are in another order than the ids. There are at most six scores, which PostgreSQL sorts stably.
TABLES = """
    CREATE TABLE scores (id int PRIMARY KEY, team text, points int, tags text[], doc jsonb);
    CREATE TABLE teams (team text PRIMARY KEY, city text);
    CREATE VIEW best AS SELECT * FROM scores ORDER BY points DESC;
    CREATE VIEW by_id AS SELECT * FROM scores ORDER BY id;
    INSERT INTO scores VALUES (1, 'owls', 5, '{r,g,b}', '[{"n": [3, 1]}, {"n": [2]}]'), (2, 'owls', 9, '{z,a}', '[]'),
        (3, 'foxes', 7, '{}', '[{"n": []}, {"n": [9, 8]}]'), (4, 'foxes', 1, NULL, NULL),
        (5, 'owls', NULL, '{m}', NULL);
    INSERT INTO teams VALUES ('owls', 'Oslo')"""

CHANGES = [
    "UPDATE scores SET points = 8, tags = '{y,x,y,w}' WHERE id = 4",
    """INSERT INTO scores VALUES (0, 'foxes', 6, '{q,p}', '[{"n": [7, 4, 5]}]');
        INSERT INTO teams VALUES ('foxes', 'Rome')""",
    "UPDATE scores SET tags = tags || '{c,t}', points = -points WHERE team = 'owls'",
    "DELETE FROM scores WHERE id IN (2, 4); UPDATE scores SET tags = tags[2:]",
]

QUERIES = {
    "windows": [
        "SELECT id, row_number() OVER () FROM best",
        "SELECT id, row_number() OVER (PARTITION BY team), ntile(2) OVER (PARTITION BY team) FROM best",
        "SELECT id, lag(id) OVER (), lead(id, 2) OVER () FROM best WHERE id <> 3",
        "SELECT id, first_value(id) OVER w, last_value(id) OVER w, nth_value(id, 2) OVER w FROM best WINDOW w AS ()",
        "SELECT id, sum(id) OVER (ROWS UNBOUNDED PRECEDING), rank() OVER (), array_agg(id) OVER () FROM best",
        """SELECT id, array_agg(id) OVER w, rank() OVER w, row_number() OVER w
            FROM best WINDOW w AS (ORDER BY team DESC)""",
        "SELECT id, last_value(id) OVER (PARTITION BY team ORDER BY team DESC) FROM best",
        "SELECT id, lag(id) OVER (ORDER BY id / 2 RANGE 1 PRECEDING) FROM best",
        "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY team) AS n FROM best) s WHERE n <= 2",
        """SELECT * FROM (SELECT id, rank() OVER w, row_number() OVER w n
            FROM best WINDOW w AS (ORDER BY team)) s WHERE n = 1""",
    ],
    "after_a_window": [
        "SELECT id, row_number() OVER (), rank() OVER (ORDER BY points) FROM scores",
        "SELECT id, rank() OVER (ORDER BY points DESC) FROM scores LIMIT 2",
        "SELECT array_agg(id) FROM (SELECT id, rank() OVER (ORDER BY points) FROM scores) s WHERE rank > 1",
        "SELECT DISTINCT ON (team) id, rank() OVER (PARTITION BY team ORDER BY points) FROM scores",
    ],
    "distinct_on": [
        "SELECT DISTINCT ON (team) team, id FROM best",
        "SELECT DISTINCT ON (team) id FROM (SELECT * FROM scores ORDER BY team, points) s ORDER BY team",
        "SELECT DISTINCT ON (team) id FROM best LIMIT 1",
        "SELECT array_agg(id) FROM (SELECT DISTINCT ON (team) id FROM best) s",
    ],
    "limits": [
        "SELECT id FROM best WHERE id > 1 LIMIT 2 OFFSET 1",
        "SELECT id FROM best LIMIT (SELECT count(*) FROM teams)",
        "SELECT id FROM (SELECT * FROM scores ORDER BY team, points) s ORDER BY team LIMIT 3",
        """SELECT id FROM (SELECT *
            FROM scores ORDER BY team, points) s ORDER BY team OFFSET 1 FETCH FIRST ROW WITH TIES""",
        "SELECT team, (SELECT id FROM best WHERE best.team = teams.team LIMIT 1) FROM teams",
        "SELECT DISTINCT points FROM (SELECT * FROM best OFFSET 0) s ORDER BY 1 LIMIT 2",
    ],
    "through_other_clauses": [
        "WITH a AS (TABLE best), b AS (SELECT id + 1 AS n FROM a) SELECT n, row_number() OVER () FROM b",
        "WITH a AS (TABLE best) SELECT (SELECT id FROM a LIMIT 1), ARRAY(SELECT id FROM a), (SELECT count(*) FROM a)",
        "SELECT id, city, row_number() OVER () FROM best LEFT JOIN teams USING (team)",
        "SELECT id, (SELECT city FROM teams t WHERE t.team = b.team), row_number() OVER () FROM best b",
        "SELECT id, tag, row_number() OVER () FROM best, unnest(tags) tag",
        "SELECT id, unnest(tags) FROM best LIMIT 4",
        "SELECT string_agg(id::text, ',' ORDER BY team), json_agg(id)::text FROM best",
        """SELECT t.team, array_agg(id) FROM teams t, LATERAL (SELECT id
            FROM best b WHERE b.team = t.team LIMIT 2) s GROUP BY 1""",
    ],
    "functions": [
        "SELECT id, (SELECT tag FROM unnest(tags) tag WHERE tag > 'b' LIMIT 1) FROM scores",
        "SELECT id, (SELECT unnest(tags) OFFSET 1 LIMIT 1) FROM scores",
        """SELECT id, ARRAY(SELECT upper(tag) FROM unnest(tags) tag WHERE tag NOT IN (SELECT team
            FROM teams)) FROM scores""",
        """SELECT id, tag, row_number() OVER (PARTITION BY id), lag(tag) OVER (PARTITION BY id)
            FROM by_id, unnest(tags) tag""",
        "SELECT id, string_agg(tag, '') FROM by_id LEFT JOIN unnest(tags) tag ON true GROUP BY id",
        "SELECT id, jsonb_agg(tag) FROM (SELECT id, unnest(tags) AS tag FROM by_id) s GROUP BY id",
        "SELECT DISTINCT ON (id) id, tag FROM by_id, unnest(tags) WITH ORDINALITY AS u (tag, n)",
        """SELECT id, (SELECT array_agg(n)
            FROM jsonb_array_elements(doc) e, jsonb_array_elements(e -> 'n') n) FROM scores""",
        "SELECT id, (SELECT n FROM generate_series(points, -20, -1) n WHERE n % 4 = 0 LIMIT 1) FROM scores",
        "WITH tagged AS (SELECT id, unnest(tags) FROM by_id) SELECT *, row_number() OVER (PARTITION BY id) FROM tagged",
    ],
    "constants_and_unions": [
        "SELECT id, (SELECT v FROM (VALUES (points), (id), (0)) t (v) WHERE v < 7 LIMIT 1) FROM scores",
        "SELECT id, (SELECT v FROM (VALUES (8), (2), (6), (4)) t (v) WHERE v < points LIMIT 1) FROM scores",
        """SELECT id, (SELECT 9 WHERE points > 6 UNION ALL SELECT 2 WHERE points > 0
            UNION ALL SELECT 5 LIMIT 1) FROM scores""",
        "SELECT id, row_number() OVER () FROM (SELECT 99 AS id UNION ALL SELECT id FROM best UNION ALL SELECT -1) s",
        "SELECT ARRAY((SELECT id FROM best) UNION ALL (SELECT id FROM scores ORDER BY team, id) UNION ALL SELECT 0.5)",
        "SELECT DISTINCT ON (team) * FROM (TABLE teams UNION ALL SELECT 'foxes', 'none' UNION ALL SELECT 'owls', '') s",
    ],
}


@pytest.mark.parametrize("queries", QUERIES.values(), ids=QUERIES)
def test_the_table_has_the_rows_that_postgresql_gives(db, queries):
    # From 16 on, the planner may sort the input of all aggregates for the sake of one. No user can rely on that.
    db.execute("SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'enable_presorted_aggregate'")
    db.execute(TABLES)
    names = [db.create(f"result_{number}", query) for number, query in enumerate(queries)]
    for name in names:
        db.assert_same(name)
    db.check_each(CHANGES, *names)


def test_the_elements_of_identical_rows_are_not_mixed(db):
    db.execute("CREATE TABLE words (letters text[]); INSERT INTO words VALUES ('{b,a}'), ('{b,a}')")
    db.create("joined", "SELECT string_agg(letter, '') FROM words, unnest(letters) letter")
    db.create("limited", "SELECT unnest(letters) FROM words LIMIT 3")
    db.check_each(["SELECT", "INSERT INTO words VALUES ('{b,a}')"], "joined", "limited")


def test_windows_that_sort_alike_agree_on_the_order_of_rows_that_tie(db):
    db.execute("CREATE TABLE sales (day int, amount int); INSERT INTO sales SELECT 1, 1 FROM generate_series(1, 9)")
    db.create(
        "result",
        """SELECT amount, row_number() OVER (ORDER BY day) AS n,
            sum(amount) OVER (ORDER BY day ROWS UNBOUNDED PRECEDING) AS total FROM sales""",
    )
    for change in "INSERT INTO sales SELECT 1, generate_series(1, 20)", "DELETE FROM sales WHERE amount % 3 = 0":
        db.execute(change)
        assert db.refresh("result").action == "incremental"
        db.assert_same("result", "SELECT amount, n, sum(amount) OVER (ORDER BY n) FROM result")


def test_a_partition_that_is_sorted_on_disk_keeps_its_order(db):
    db.execute("""SET work_mem = '64kB';
        CREATE TABLE t AS SELECT n AS id, 1 AS k, md5(n::text) AS v FROM generate_series(1, 5000) n""")
    db.create("result", "SELECT id, ntile(5000) OVER (PARTITION BY k) FROM (SELECT * FROM t WHERE k = 1 ORDER BY v) s")
    for change in "SELECT", "DELETE FROM t WHERE id = 7":
        db.execute(change)
        db.check("result", "SELECT id, row_number() OVER (ORDER BY v) FROM t")


def test_keeping_the_order_reads_no_more_than_the_change(db):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, tags text[]);
        INSERT INTO t SELECT n, '{c,b,a}' FROM generate_series(1, 2000) n; ANALYZE t""")
    db.create("result", "SELECT id, tag, row_number() OVER (PARTITION BY id) FROM t, unnest(tags) tag")
    assert rows_read_again(db, "UPDATE t SET tags = '{x,z,y}' WHERE id = :n") < 100
