"""Recursive CTEs follow their sources, and those that a loop cannot stand for say why."""

from random import Random

import psycopg
import pytest

from harness.connection import refused

TABLES = """
    CREATE TABLE staff (id int PRIMARY KEY, boss int, name text, pay numeric);
    INSERT INTO staff SELECT n, nullif(n / 2, 0), 'n' || n, n * 1.5 FROM generate_series(1, 12) n;
    CREATE TABLE links (a int, b int, cost numeric(4, 1) DEFAULT 1, kind varchar(5) COLLATE "C" DEFAULT 'road');
    INSERT INTO links (a, b) VALUES (1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 4), (2, 5), (6, 6), (7, NULL), (1, 2);
    CREATE VIEW both_ways AS SELECT a, b FROM links UNION ALL SELECT b, a FROM links;
    CREATE RECURSIVE VIEW chain (id, depth) AS
        SELECT id, 0 FROM staff WHERE boss IS NULL UNION ALL
        SELECT s.id, depth + 1 FROM staff s JOIN chain ON boss = chain.id"""

CHANGES = [
    "INSERT INTO staff VALUES (13, 6, 'new', NULL), (14, 13, NULL, 2); INSERT INTO links (a, b) VALUES (5, 7)",
    "UPDATE staff SET boss = 3 WHERE id = 4; DELETE FROM links WHERE (a, b) = (2, 3)",
    "UPDATE staff SET name = 'top', pay = 1.50 WHERE id = 1; UPDATE links SET cost = 2.5, kind = 'rail' WHERE a = 1",
    # A boss and a subordinate change places.
    "UPDATE staff SET boss = CASE id WHEN 3 THEN 6 ELSE 1 END WHERE id IN (3, 6); UPDATE links SET a = b, b = a",
    # A cycle that the top no longer leads to, and back.
    "UPDATE staff SET boss = 14 WHERE id = 6; INSERT INTO links (a, b) VALUES (1, 6), (6, 4), (NULL, 1)",
    "UPDATE staff SET boss = NULL WHERE id = 13; DELETE FROM links WHERE a = 1",
    "DELETE FROM staff WHERE id = 1; INSERT INTO links (a, b) VALUES (1, 5), (3, 7)",
    "DELETE FROM staff; DELETE FROM links",
    "INSERT INTO staff VALUES (1, NULL, 'a', 1), (2, 1, 'b', 2); INSERT INTO links (a, b) VALUES (1, 2), (2, 1)",
]


def tree(first, second, rest="", main="TABLE t", union="UNION ALL"):
    return f"""WITH RECURSIVE t AS (SELECT id{first} FROM staff WHERE boss IS NULL
        {union} SELECT s.id{second} FROM staff s JOIN t ON s.boss = t.id {rest}) {main}"""


def walk(clauses, main, union="UNION ALL"):
    return f"""WITH RECURSIVE w AS (SELECT a, b, kind FROM links WHERE a < 3
        {union} SELECT l.a, l.b, l.kind FROM w JOIN links l ON l.a = w.b) {clauses} {main}"""


def series(first, second, main="TABLE t"):
    return f"WITH RECURSIVE t (n) AS (SELECT {first} UNION {second}) {main}"


REACH = "WITH RECURSIVE r AS (SELECT a, b FROM links UNION SELECT r.a, l.b FROM r JOIN links l ON l.a = r.b)"
NUMBERS = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n)"

QUERIES = {
    "trees": [
        tree("", ""),
        tree("", "", union="UNION"),
        tree(", 0 AS depth, ARRAY[id] AS path, name", ", depth + 1, path || s.id, s.name"),
        tree(", name AS path, pay", ", path || '/' || s.name, t.pay * s.pay", main="SELECT id, pay FROM t"),
        tree(", id AS top", ", top", main="SELECT top, count(*) FROM t GROUP BY top"),
        tree(", 0 AS d", ", d + 1", main="SELECT x.id, y.id AS other FROM t x JOIN t y ON x.d = y.d + 1"),
        tree(", json_build_object('id', id) AS doc", ", json_build_object('boss', doc)", main="SELECT doc FROM t"),
        tree("", "", main="SELECT count(*) FROM t"),
        "SELECT name, depth FROM staff LEFT JOIN chain USING (id)",
        "SELECT id FROM staff WHERE id IN (SELECT id FROM chain WHERE depth > 1)",
        "SELECT id FROM staff s WHERE NOT EXISTS (SELECT FROM chain WHERE chain.id = s.id)",
        "SELECT * FROM chain ORDER BY depth DESC, id LIMIT 3",
    ],
    "recursive_terms": [
        tree(", 0.0 AS cost", ", t.cost + coalesce(l.cost, 0)", "LEFT JOIN links l ON l.a = s.id"),
        tree("", "", "WHERE NOT EXISTS (SELECT FROM links WHERE a = s.id AND b < a)"),
        tree("", "", "WHERE t.id IN (SELECT b FROM links) OR s.id = 2"),
        tree(", 0::bigint AS n", ", n + (SELECT count(*) FROM links WHERE a = s.id)"),
        tree("", "", "WHERE s.pay < (SELECT avg(pay) * 1.5 FROM staff)"),
        tree(", 0 AS n", ", g", "CROSS JOIN generate_series(1, s.id % 3) g"),
        tree(", 0 AS b", ", l.b", "JOIN LATERAL (SELECT b FROM links WHERE a = t.id ORDER BY b LIMIT 1) l ON true"),
        """WITH RECURSIVE t AS (SELECT name, id FROM staff WHERE id = 1 UNION ALL
            SELECT s.name, s.id FROM t JOIN staff b ON upper(b.name) = upper(t.name) JOIN staff s ON s.boss = b.id
            WHERE s.id > t.id) TABLE t""",
        """WITH RECURSIVE t AS (SELECT 1 AS id UNION ALL SELECT s.id FROM t JOIN staff s ON s.id = t.id + 1) TABLE t""",
        """WITH RECURSIVE r AS (SELECT 1 AS n UNION (WITH last AS (TABLE r)
            SELECT b FROM last JOIN links ON a = n UNION ALL SELECT a FROM last JOIN links ON b = n)) TABLE r""",
        """WITH RECURSIVE r AS (SELECT a AS n FROM links UNION SELECT 9 UNION
            SELECT DISTINCT id FROM r JOIN staff ON boss = n) TABLE r""",
        f"""{REACH}, t AS (SELECT 1 AS n, 0 AS d UNION ALL SELECT b, d + 1 FROM t JOIN r ON a = n WHERE d < 2)
            TABLE t""",
    ],
    "graphs": [
        f"{REACH} TABLE r",
        f"{REACH} SELECT a, count(*), string_agg(b::text, ',' ORDER BY b) FROM r GROUP BY a",
        f"{REACH} SELECT EXISTS (SELECT FROM r WHERE a = b)",
        """WITH RECURSIVE c AS (SELECT a AS node, a AS label FROM both_ways
            UNION SELECT b, label FROM c JOIN both_ways ON a = node) SELECT node, min(label) FROM c GROUP BY node""",
        """WITH RECURSIVE c AS (SELECT 1 AS node UNION SELECT CASE node WHEN a THEN b ELSE a END
            FROM c JOIN links ON node IN (a, b)) TABLE c""",
        """WITH RECURSIVE p AS (SELECT b, ARRAY[a, b] AS path, cost::numeric FROM links
            UNION ALL SELECT l.b, path || l.b, p.cost + l.cost FROM p JOIN links l ON a = p.b
            WHERE NOT l.b = ANY (path)) TABLE p""",
        """WITH RECURSIVE p AS (SELECT b, ARRAY[kind] AS kinds, 1 AS hops FROM links
            UNION SELECT l.b, ARRAY[kind], hops + 1 FROM p JOIN links l ON a = p.b WHERE hops < 4) TABLE p""",
    ],
    "search_and_cycle": [
        walk("CYCLE a SET looped USING path", "SELECT a, b, looped, path::text FROM w"),
        walk("CYCLE a, kind SET looped TO 'y' DEFAULT 'n' USING path", "SELECT looped, to_jsonb(path) FROM w"),
        walk("CYCLE b SET looped USING path", "SELECT a, cardinality(path) FROM w WHERE NOT looped", "UNION"),
        walk("SEARCH BREADTH FIRST BY a, b SET place CYCLE a SET looped USING path", "SELECT place::text FROM w"),
        walk("SEARCH DEPTH FIRST BY b SET place CYCLE a SET looped USING path", "SELECT a, b FROM w ORDER BY place"),
        tree("", "", main="SEARCH DEPTH FIRST BY id SET place SELECT id, place::text FROM t"),
    ],
    "series_and_order": [
        """WITH RECURSIVE d AS (SELECT current_date - 5 AS day UNION ALL SELECT day + 1 FROM d WHERE day < current_date)
            SELECT day, count(id) FROM d LEFT JOIN staff ON day = date '2000-01-01' + id GROUP BY day""",
        """WITH RECURSIVE n AS (SELECT min(id) AS i FROM staff UNION ALL
            SELECT i + 1 FROM n WHERE i < (SELECT max(id) FROM staff)) SELECT array_agg(-i) FROM n""",
        """WITH RECURSIVE up AS (SELECT id, id AS next, 0 AS hops FROM staff UNION ALL
            SELECT up.id, boss, hops + 1 FROM up JOIN staff s ON s.id = next WHERE hops < 5)
            SELECT id, array_agg(next) FROM up GROUP BY id""",
        """WITH RECURSIVE n (i) AS (VALUES (30), (10), (20) UNION ALL
            SELECT i - 7 FROM n WHERE i > (SELECT count(*) FROM staff)) SELECT i, row_number() OVER () FROM n""",
    ],
}


@pytest.fixture
def tables(db):
    db.execute(TABLES)


@pytest.mark.parametrize("queries", QUERIES.values(), ids=QUERIES)
def test_the_table_and_its_live_view_follow_the_query(db, tables, queries):
    names = [db.create(f"result_{number}", query) for number, query in enumerate(queries)]
    for name in names:
        db.assert_same(name)
        db.execute("SELECT freshet.explain(%s::regclass)", [name])
        db.execute("SELECT freshet.create_live_view(%s, %s::regclass)", [f"live_{name}", name])
    for change in CHANGES:
        db.execute(change)
        for name in names:
            db.assert_same(f"live_{name}", db.queries[name])
        db.check_each(["SELECT"], *names)


def test_what_a_node_reaches_stays_right_through_many_changes_to_a_graph(db, tables):
    random = Random(1)
    db.create("pairs", f"{REACH} TABLE r")
    db.create("nodes", "WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT b FROM r JOIN links ON a = n) TABLE r")
    for _ in range(60):
        links = ", ".join(f"({random.randrange(12)}, {random.randrange(12)})" for _ in range(random.randint(1, 4)))
        gone = f"(a * 12 + b) % 11 = {random.randrange(11)}"
        db.check_each([f"DELETE FROM links WHERE {gone}; INSERT INTO links (a, b) VALUES {links}"], "pairs", "nodes")


def test_a_row_does_not_outlive_its_spelling(db):
    db.execute("CREATE TABLE steps (a numeric, b numeric); INSERT INTO steps VALUES (0, 1.0), (1, 2.0), (2, 1.00)")
    db.create("result", "WITH RECURSIVE r AS (SELECT 0.0 AS n UNION SELECT b FROM r JOIN steps ON a = n) TABLE r")
    db.assert_same("result")
    changes = [
        "INSERT INTO steps VALUES (2, 2.000), (0, 5)",
        "UPDATE steps SET a = 5, b = 2.00 WHERE b::text = '1.0'; DELETE FROM steps WHERE a = 1",
        "UPDATE steps SET b = 1.000 WHERE b = 1",
        "DELETE FROM steps WHERE a = 0",
    ]
    db.check_each(changes, "result")


def test_a_series_follows_the_clock(db):
    db.execute("CREATE TABLE start AS SELECT now() AS at")
    ticks = """WITH RECURSIVE t AS (TABLE start UNION ALL
        SELECT at + interval '10 ms' FROM t WHERE at + interval '10 ms' < now()) TABLE t"""
    db.create("result", ticks)
    for _ in range(2):
        db.execute("SELECT pg_sleep(0.05)")
        with db.transaction():
            assert db.check("result") == "incremental"


@pytest.mark.parametrize("union", ["UNION ALL", "UNION"])
def test_a_search_by_a_value_computed_from_the_loop_sees_its_latest_rows(db, union):
    """The tables are too large to be scanned, so the computed values get an arrangement."""
    db.execute("""CREATE TABLE parts AS SELECT id, 'P' || id AS code, 'p' || id / 4 AS parent,
        now() + id % 4 * interval '1 second' AS until FROM generate_series(1, 2000) id""")
    first = "WITH RECURSIVE t AS (SELECT code, until FROM parts WHERE parent = 'p0'"
    second = "SELECT p.code, p.until FROM t JOIN parts p ON parent = lower(t.code)"
    db.create("all_parts", f"{first} {union} {second}) TABLE t")
    db.create("valid_parts", f"{first} {union} {second} WHERE t.until + interval '1 second' > now()) TABLE t")
    for change in [
        "UPDATE parts SET parent = 'p3' WHERE id = 30",
        "INSERT INTO parts VALUES (0, 'NEW', 'p3', now() + interval '1 hour')",
        "UPDATE parts SET parent = 'new' WHERE id IN (7, 8)",
        "DELETE FROM parts WHERE id IN (0, 2)",
        "INSERT INTO parts VALUES (0, 'OTHER', 'new', now()), (2, 'P2', 'p0', now())",
    ]:
        db.execute(f"{change}; SELECT pg_sleep(0.5)")
        with db.transaction():
            assert [db.check("all_parts"), db.check("valid_parts")] == ["incremental"] * 2


@pytest.mark.parametrize(
    ("word", "query"),
    [
        ("window", tree(", 1::bigint AS n", ", rank() OVER (ORDER BY s.id)")),
        ("DISTINCT", series("1", "ALL SELECT DISTINCT id FROM t, staff WHERE id = n + 1")),
        ("LIMIT", series("0", "ALL (SELECT id FROM t, staff WHERE id > n ORDER BY 1 LIMIT 1)")),
        (
            "around it",
            """SELECT id, (WITH RECURSIVE t AS (SELECT s.id AS n UNION ALL SELECT n / 2 FROM t WHERE n > 1)
            SELECT count(*) FROM t) FROM staff s""",
        ),
        ("LIMIT", f"{NUMBERS} SELECT i, (SELECT count(*) FROM staff) FROM n LIMIT 5"),
        ("EXISTS", f"{NUMBERS} SELECT id FROM staff WHERE EXISTS (SELECT FROM n WHERE i > id)"),
        ("LIMIT", series("6", "ALL SELECT b FROM t, links WHERE a = n", "TABLE t LIMIT 3")),
        ("order", series("max(id) FROM staff", "SELECT n / 2 FROM t", "SELECT array_agg(n) FROM t")),
    ],
)
def test_a_recursion_that_no_loop_computes_is_refreshed_in_full_and_says_why(db, tables, word, query):
    db.execute("SET statement_timeout = '20s'")
    with refused("0A000", naming=["recursive", word]):
        db.create("result", query)
    db.create("result", query, refresh_mode="auto")
    db.execute("DELETE FROM staff WHERE id = 12; DELETE FROM links WHERE a = 7")
    assert db.check("result") == "full"


def test_a_refresh_that_cannot_end_can_be_cancelled(db, tables):
    db.create("result", "WITH RECURSIVE t AS (SELECT 7 AS n UNION ALL SELECT b FROM t JOIN links ON a = n) TABLE t")
    db.execute("INSERT INTO links (a, b) VALUES (7, 7); SET statement_timeout = '300ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.refresh("result")
    db.execute("RESET statement_timeout")
    db.check_each(["DELETE FROM links WHERE a = 7"], "result")


def test_immutable_rows_of_a_recursion_stay(db, tables):
    db.create("result", "TABLE chain", immutable_where="depth >= 3")
    db.execute("DELETE FROM staff WHERE id = 2")
    db.refresh("result")
    db.assert_same("result", "TABLE chain UNION SELECT generate_series(8, 11), 3")


def test_a_recursion_that_a_numbering_stops_is_refreshed_in_full(db, tables):
    query = """WITH RECURSIVE walk (n) AS (SELECT 4 UNION ALL SELECT b FROM walk JOIN links ON a = n)
        SELECT * FROM (SELECT n, row_number() OVER () AS step FROM walk) numbered WHERE step <= 5"""
    db.execute("SET statement_timeout = '20s'")
    db.create("result", query, refresh_mode="auto")
    assert db.column("SELECT n FROM result ORDER BY step") == [4, 5, 4, 5, 4]


def endless(rest="", union="ALL", value=""):
    """Once 7 leads to itself, this has no end."""
    return f"""WITH RECURSIVE t AS (SELECT 7 AS n, 0 AS depth, 'x' AS path UNION {union}
        SELECT b, depth + 1, path {value} FROM t JOIN links ON a = n) {rest}"""


STOPPED = {
    "in": endless("SELECT id, id IN (SELECT n FROM t WHERE n <= id) FROM staff WHERE id = 7", union=""),
    "unreached": endless("SELECT id, CASE WHEN id < 0 THEN (SELECT max(path) FROM t) END FROM staff", value="|| b"),
    "empty_side": endless("SELECT id, depth FROM staff JOIN t ON n = id AND (SELECT count(*) FROM staff) = 0"),
}


@pytest.mark.parametrize("links", ["(7, 7)", "(7, 7), (7, 7), (7, 8), (8, 7)"], ids=["deep", "wide"])
@pytest.mark.parametrize("query", STOPPED.values(), ids=STOPPED)
def test_an_endless_recursion_that_postgresql_stops_is_full_while_it_has_no_end(db, tables, query, links):
    db.create("result", query)
    db.execute(f"SELECT freshet.create_live_view('live', 'result'); INSERT INTO links (a, b) VALUES {links}")
    db.assert_same("live", query)
    assert "may have no end" in db.refresh("result").reason
    db.assert_same("result")
    db.execute("DELETE FROM links WHERE b = 7")
    assert db.check("result") == "full"
    db.check_each(["INSERT INTO links (a, b) VALUES (7, 9)"], "result")
