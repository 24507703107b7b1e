"""Awkward SQL that the random queries lack refreshes incrementally, and means what it does to PostgreSQL."""

import pytest

from harness.connection import refused

TABLES = """
    CREATE TABLE a (id int PRIMARY KEY, k int, v int, tags text[], doc jsonb);
    CREATE TABLE b (id int PRIMARY KEY, k int, v int);
    INSERT INTO a VALUES (1, 1, 10, '{x,y}', '[{"p": 1, "q": "u"}, {"p": 2}]'), (2, 1, 10, '{}', '[]'),
        (3, 1, NULL, NULL, NULL), (4, 2, 0, '{x,x,NULL}', '[{"p": 1}, {"p": 1}]'), (5, NULL, 5, '{z}', '[{}]'),
        (6, 2, 30, '{y}', '[{"q": "w"}]'), (7, 1, 12, '{x}', '[]'), (8, NULL, NULL, '{}', '[]');
    INSERT INTO b VALUES (1, 1, 10), (2, 1, 11), (3, 2, 0), (4, 3, 7)"""

CHANGES = [
    """INSERT INTO a VALUES (9, 1, 11, '{y,z}', '[{"p": 3}]'), (0, 3, 7, '{}', '[]');
        INSERT INTO b VALUES (5, 2, NULL)""",
    "UPDATE a SET k = 2, tags = '{z}' WHERE id IN (1, 8); INSERT INTO b VALUES (6, NULL, 5), (7, NULL, NULL)",
    "DELETE FROM a WHERE id IN (2, 4); UPDATE b SET v = 12, k = 1 WHERE id IN (1, 7)",
    "DELETE FROM b; DELETE FROM a WHERE id <> 5",
]

FRAMES = [
    "ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING",
    "ROWS BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
    "ROWS BETWEEN CURRENT ROW AND 1 + 1 FOLLOWING EXCLUDE CURRENT ROW",
]
PEER_FRAMES = [
    "RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING EXCLUDE TIES",
    "GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP",
    "GROUPS CURRENT ROW",
]

QUERIES = {
    "guarded_subqueries": [
        "SELECT id, CASE WHEN k > 2 THEN (SELECT v FROM b WHERE b.k = a.k) END AS x FROM a",
        "SELECT id, CASE WHEN id < 0 THEN (SELECT v FROM b) END AS x, coalesce(id, (SELECT v FROM b)) AS y FROM a",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 / 0 FROM b WHERE b.k = a.k)",
        "SELECT id, (SELECT v FROM b) AS x FROM a WHERE id < 0",
        "SELECT k, sum(100 / v) FILTER (WHERE v <> 0), count(DISTINCT 100 / v) FILTER (WHERE v <> 0) FROM a GROUP BY k",
        "SELECT id, sum(100 / v) FILTER (WHERE v <> 0) OVER (PARTITION BY k) FROM a",
        "SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.v <> 0 AND b.v = 100 / nullif(a.v, 0)",
    ],
    "row_comparisons": [
        "SELECT id FROM a WHERE (k, v) IN (SELECT k, v FROM b)",
        "SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, v FROM b)",
        "SELECT id, (k, v) IN (SELECT k, v FROM b) AS x, (k, v) <> ALL (SELECT k, v FROM b) AS y FROM a",
        "SELECT id, (k, v) < ANY (SELECT k, v FROM b) AS x, (k, v) >= ALL (SELECT k, v FROM b) AS y FROM a",
        "SELECT id, (k, v) <> ANY (SELECT k, v FROM b WHERE b.id > a.id) AS x FROM a",
        "SELECT id, (k, v) = (SELECT k, v FROM b WHERE b.id = a.id) AS x FROM a",
        "SELECT id, (k, v) < (SELECT k, v FROM b ORDER BY id LIMIT 1) AS x FROM a",
        "SELECT id, (1, NULL::int) NOT IN (SELECT k, v FROM b) AS x, NULL::int IN (SELECT k FROM b) AS y FROM a",
        "SELECT id, v::text LIKE ANY (SELECT k || '%' FROM b) AS x, v::numeric IN (SELECT v::int8 FROM b) AS y FROM a",
        "SELECT id, (SELECT min(v) FROM b WHERE b.k = a.k) IN (SELECT v FROM a) AS x FROM a",
    ],
    "arrays_of_subqueries": [
        "SELECT id, ARRAY(SELECT v FROM b WHERE b.k = a.k ORDER BY v DESC NULLS LAST) AS x FROM a",
        "SELECT id, ARRAY(SELECT v FROM b ORDER BY abs(b.id - a.id), b.id LIMIT 2) AS x FROM a",
        "SELECT id, ARRAY(SELECT ARRAY[k, v] FROM b WHERE b.k = a.k ORDER BY id) AS x FROM a",
        "SELECT ARRAY(SELECT k FROM a UNION SELECT v FROM b ORDER BY 1 DESC) AS x",
        "SELECT id, ARRAY(SELECT DISTINCT t FROM unnest(tags) t ORDER BY t) AS x FROM a",
        "SELECT id, ARRAY(SELECT unnest(tags)) AS x, ARRAY(SELECT generate_series(20, id, -1)) AS y FROM a",
        "SELECT id, ARRAY(SELECT b FROM b WHERE b.k = a.k ORDER BY b.id) AS x FROM a",
        "SELECT id, ARRAY(SELECT DISTINCT ON (k) v FROM b ORDER BY k, id DESC) AS x FROM a",
        "SELECT id, (SELECT string_agg(t, ',') FROM unnest(tags) t) AS x FROM a",
        "SELECT k, array_agg(id) FROM (SELECT * FROM a ORDER BY id DESC) s GROUP BY k",
        "SELECT id FROM a WHERE k = ANY (ARRAY(SELECT k FROM b))",
    ],
    "whole_rows": [
        "SELECT a, to_jsonb(a) AS j, row_to_json(a) AS r FROM a",
        "SELECT a.id, b, b IS NULL AS absent, to_json(b) AS j FROM a LEFT JOIN b USING (id)",
        "SELECT a.k, count(b), jsonb_agg(b ORDER BY b.id) FROM a LEFT JOIN b USING (k) GROUP BY 1",
        "SELECT to_jsonb(s) FROM (SELECT k, count(*) AS n FROM a GROUP BY k) s",
        "SELECT a.id, to_jsonb(s) FROM a LEFT JOIN (SELECT id, 1 AS one FROM b) s USING (id)",
        "SELECT id, (SELECT json_agg(s ORDER BY s.id) FROM (SELECT id, v FROM b WHERE b.k = a.k) s) AS x FROM a",
        "SELECT (array_agg(b ORDER BY id DESC))[1].v, count(DISTINCT b) FROM b GROUP BY k",
        "SELECT id, (lag(b) OVER (ORDER BY id)).v FROM b",
        "SELECT (s.r).* FROM (SELECT DISTINCT ON (k) b AS r FROM b ORDER BY k, id) s",
        "SELECT count(DISTINCT (k, v)) FROM a",
        "SELECT to_jsonb(r) FROM b r (x, y)",
    ],
    "windows": [
        *(
            f"SELECT id, sum(v) OVER w, first_value(v) OVER w, nth_value(v, 2) OVER w FROM a"
            f" WINDOW w AS (PARTITION BY k ORDER BY id {frame})"
            for frame in FRAMES
        ),
        *(f"SELECT id, sum(id) OVER (ORDER BY v DESC NULLS LAST {frame}) FROM a" for frame in PEER_FRAMES),
        """SELECT id, count(*) OVER p, rank() OVER o, sum(id) OVER (o RANGE 1 PRECEDING), cume_dist() OVER o,
            percent_rank() OVER o, ntile(3) OVER (p ORDER BY id) FROM a
            WINDOW p AS (PARTITION BY k), o AS (p ORDER BY v)""",
        "SELECT id, count(*) OVER (ORDER BY date '2020-01-01' + v RANGE '2 days' PRECEDING) FROM a",
        "SELECT k, sum(sum(v)) OVER (ORDER BY k), rank() OVER (ORDER BY count(*)) FROM a GROUP BY k",
        "SELECT id, sum((SELECT max(v) FROM b WHERE b.k = a.k)) OVER (PARTITION BY k IN (SELECT k FROM b)) FROM a",
    ],
    "lead_and_lag": [
        "SELECT id, lag(v, 2) OVER w, lead(v, 3, -1) OVER w FROM a WINDOW w AS (PARTITION BY k ORDER BY id)",
        "SELECT id, lag(v, -2, id) OVER w, lead(v, 0) OVER w FROM a WINDOW w AS (ORDER BY id DESC)",
        "SELECT id, lag(v, k) OVER w, lead(v, NULL) OVER w FROM a WINDOW w AS (ORDER BY id)",
        "SELECT id, lag(id) OVER w, lead(id) OVER w FROM a WINDOW w AS (ORDER BY v NULLS FIRST, id DESC)",
        "SELECT id, lag(id, 2) OVER (PARTITION BY k ORDER BY v DESC NULLS LAST, id) FROM a",
        "SELECT k, v, lag(v) OVER (PARTITION BY k ORDER BY v) FROM a",
        "SELECT k, lead(k) OVER (PARTITION BY k ORDER BY k) FROM a",
        "SELECT id, lag(v, 2147483647) OVER (ORDER BY id), lead(v, -2147483647) OVER (ORDER BY id) FROM a",
        "SELECT id, lag(v, 1, 0.5) OVER (ORDER BY id::text), lead(tags) OVER (ORDER BY tags, id) FROM a",
        "SELECT id, lag(gap) OVER (ORDER BY id) FROM (SELECT id, v - lag(v) OVER (ORDER BY id) AS gap FROM a) s",
    ],
    "functions_in_from": [
        "SELECT id, t, n FROM a, unnest(tags) WITH ORDINALITY u (t, n)",
        "SELECT id, u.* FROM a LEFT JOIN unnest(tags) WITH ORDINALITY u ON u <> 'x'",
        "SELECT id, u.* FROM a, ROWS FROM (unnest(tags), generate_series(1, k)) WITH ORDINALITY u",
        "SELECT id, u.* FROM a, unnest(tags, ARRAY[k, v]) u (t, n)",
        "SELECT id, r.* FROM a, jsonb_to_recordset(doc) r (p int, q varchar(3))",
        "SELECT id, r.* FROM a, ROWS FROM (jsonb_to_recordset(doc) AS (p int, q text), unnest(tags)) r",
        "SELECT id, e.key, e.value FROM a, jsonb_array_elements(doc) d, jsonb_each(d) e",
        "SELECT a.id, r.k FROM a, jsonb_populate_record(NULL::b, jsonb_build_object('k', v)) r",
        "SELECT id, to_jsonb(e) FROM a LEFT JOIN jsonb_each(doc -> 0) e ON true",
        "SELECT n, a.id FROM generate_series(0, 3) n FULL JOIN a ON k = n",
        "SELECT n FROM generate_series(1, (SELECT max(k) FROM b)) n",
        "SELECT id, u, c FROM a, upper(tags[1]) u, coalesce(v, 0) c",
        "SELECT id, x FROM a, LATERAL (VALUES (k), (v), ((SELECT max(v) FROM b))) s (x)",
        """SELECT id, x.* FROM a, XMLTABLE('/r/i' PASSING xmlelement(name r, xmlelement(name i, xmlattributes(v)))
            COLUMNS n FOR ORDINALITY, v int PATH '@v' DEFAULT k) x""",
    ],
    "functions_that_return_sets": [
        "SELECT id, unnest(tags), generate_series(1, k) FROM a",
        "SELECT id, generate_series(1, generate_series(1, k)) + 1 AS n FROM a",
        "SELECT unnest(tags) AS tag, count(*) FROM a GROUP BY 1",
        "SELECT unnest(tags) AS tag, generate_series(1, 2), count(*) FROM a GROUP BY unnest(tags)",
        "SELECT k, generate_series(1, count(*)) FROM a GROUP BY k",
        "SELECT unnest(tags), count(*) OVER () FROM a",
        "SELECT DISTINCT unnest(tags) FROM a",
        "SELECT id, unnest(tags) FROM a ORDER BY 1, 2 LIMIT 3",
        "SELECT id, generate_series(1, 2) FROM a ORDER BY id LIMIT 4",
        "SELECT id FROM a ORDER BY unnest(tags)",
        "SELECT id, (jsonb_each(doc -> 0)).* FROM a",
        "SELECT count(*) FROM (SELECT unnest(tags) FROM a) s",
    ],
    "grouping": [
        "SELECT k, v, GROUPING(k, v), GROUPING(v) AS g, count(*) FROM a GROUP BY CUBE (k, v)",
        "SELECT k, sum(k), count(DISTINCT v) FROM a GROUP BY GROUPING SETS (k, k, (), ())",
        "SELECT k, v FROM a GROUP BY DISTINCT ROLLUP (k, v), ROLLUP (k) HAVING GROUPING(v) = 1 OR k IS NULL",
        "SELECT k + 1 AS x, coalesce(k + 1, 0), rank() OVER (ORDER BY GROUPING(k + 1)) FROM a GROUP BY ROLLUP (k + 1)",
        "SELECT k, (SELECT count(*) + GROUPING(a.k) FROM b WHERE b.k = a.k) AS x FROM a GROUP BY ROLLUP (k)",
        "SELECT k, GROUPING(k) FROM a GROUP BY k",
        "SELECT a.id, a.tags, count(b.id) FROM a LEFT JOIN b USING (k) GROUP BY a.id",
        "SELECT 1 AS one FROM a HAVING count(*) > 2",
        "SELECT 1 AS one FROM a GROUP BY ()",
        "SELECT k, count(*) FROM a FULL JOIN b USING (k) GROUP BY ROLLUP (k)",
        "SELECT (SELECT max(v) FROM b WHERE b.k = a.k) AS x, count(*) FROM a GROUP BY 1",
        """SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY v), rank(k * 10) WITHIN GROUP (ORDER BY v),
            string_agg(DISTINCT v::text, ',' ORDER BY v::text DESC) FROM a GROUP BY k""",
    ],
    "aggregates_of_an_outer_query": [
        "SELECT (SELECT max(a.v)) FROM a",
        "SELECT k, (SELECT count(*) FROM b WHERE b.v <= max(a.v)) FROM a GROUP BY k",
        "SELECT k FROM a GROUP BY k HAVING EXISTS (SELECT FROM b WHERE b.id = count(a.v))",
        "SELECT k, (SELECT sum(b.v + min(a.v)) FROM b) FROM a GROUP BY k",
        "SELECT k, (SELECT (SELECT count(*) FILTER (WHERE a.v > 5) + b.id) FROM b WHERE id = 1) AS x FROM a GROUP BY k",
        "SELECT k, sum(v) FILTER (WHERE v IN (SELECT v FROM b)) FROM a GROUP BY k",
        "SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) <> 1) FROM a",
        "SELECT id, (WITH c AS (SELECT v FROM b WHERE b.k = a.k) SELECT count(*) FROM c, c d) FROM a",
    ],
    "almost_the_latest_row": [
        "SELECT * FROM b JOIN (SELECT k, max(v) AS v FROM b WHERE id > 1 GROUP BY k) m USING (k, v)",
        "SELECT * FROM b JOIN (SELECT k, max(v) AS v, count(*) FROM b GROUP BY k) m USING (k, v)",
        "SELECT * FROM b JOIN (SELECT k, max(v) FILTER (WHERE id > 2) AS v FROM b GROUP BY k) m USING (k, v)",
        "SELECT * FROM b RIGHT JOIN (SELECT k, max(v) AS v FROM b GROUP BY k) m USING (k, v)",
        "SELECT b.* FROM b JOIN (SELECT k, max(v) AS v FROM b GROUP BY k) m USING (v)",
        "SELECT * FROM b x WHERE id <> 2 AND v = (SELECT max(v) FROM b WHERE k = x.k)",
        "SELECT * FROM (SELECT id, v, max(v) OVER (PARTITION BY k ORDER BY id) FROM a) s WHERE v = max",
        "SELECT * FROM (SELECT id, rank() OVER (ORDER BY id), lead(id) OVER (ORDER BY id) FROM a) s WHERE rank = 1",
        "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY k ORDER BY id) FROM a) s WHERE rank = 1 OR id = 7",
    ],
    "direct_arguments": [
        "SELECT k, rank(k) WITHIN GROUP (ORDER BY v NULLS FIRST), count(k) FROM a GROUP BY ROLLUP (k)",
        "SELECT k + 9 AS x, rank(k + 9) WITHIN GROUP (ORDER BY v) FROM a GROUP BY k + 9",
        "SELECT a.id, rank(a.v) WITHIN GROUP (ORDER BY b.v) FROM a JOIN b USING (k) GROUP BY a.id",
        "SELECT id, (SELECT rank(a.v) WITHIN GROUP (ORDER BY b.v) FROM b WHERE b.k = a.k) FROM a",
        "SELECT k, rank((SELECT max(v) FROM b)) WITHIN GROUP (ORDER BY v) FROM a GROUP BY k",
    ],
    "misprinted_by_postgresql": [
        "SELECT a.id, to_jsonb(shared), (shared).v FROM a JOIN b USING (k, v) AS shared",
        "SELECT a.id, (SELECT to_jsonb(ARRAY[shared])) FROM a FULL JOIN b USING (k) AS shared",
        'SELECT jsonb_agg("The Key" ORDER BY k) FROM a JOIN b USING (k) AS "The Key"',
        "SELECT count(*) FROM a, LATERAL (SELECT) nothing, LATERAL (VALUES (nothing.*), (nothing.*)) v",
        "SELECT k AS one, k AS other, count(*) FROM a GROUP BY one, ROLLUP (other)",
        "SELECT k + 1 AS one, k + 1 AS other FROM a GROUP BY CUBE (one, (other, v))",
    ],
    "limits": [
        "SELECT id FROM a ORDER BY id LIMIT (SELECT count(*) FROM b)",
        "SELECT id FROM a ORDER BY id LIMIT (SELECT min(k) FROM b) OFFSET (SELECT max(k) FROM b)",
        "SELECT b.id, s.v FROM b, LATERAL (SELECT v FROM a ORDER BY id LIMIT b.k OFFSET b.id - 1) s",
        "SELECT id FROM a ORDER BY k FETCH FIRST (1 + 1) ROWS WITH TIES",
        "SELECT k FROM a ORDER BY k OFFSET 4 FETCH FIRST 1 ROW WITH TIES",
        "SELECT id FROM a ORDER BY id LIMIT NULL OFFSET NULL",
        "SELECT id FROM a ORDER BY id LIMIT 9223372036854775807 OFFSET 1",
        "SELECT id FROM a ORDER BY id USING > LIMIT 2.5",
        "SELECT count(*) FROM (TABLE a LIMIT 0) s",
        "SELECT count(*) FROM (SELECT FROM a LIMIT 3) s",
        "SELECT count(*) FROM (SELECT FROM a EXCEPT ALL SELECT FROM b) s",
        "(SELECT v FROM a ORDER BY id LIMIT 2) UNION ALL (SELECT 0.5 FROM b) ORDER BY 1 LIMIT 5",
    ],
}


@pytest.fixture
def tables(db):
    db.execute(TABLES)


def follow(db, queries, changes):
    names = [db.create(f"result_{number}", query) for number, query in enumerate(queries)]
    for name in names:
        db.assert_same(name)
    db.check_each(changes, *names)


@pytest.mark.parametrize("queries", QUERIES.values(), ids=QUERIES)
def test_the_table_follows_its_query(db, tables, queries):
    follow(db, queries, CHANGES)


VALUES = {
    "json": ["""'{"a": 1}'""", """'{"a":1}'""", "'null'"],
    "positive": ["1", "2", "3"],
    "int[]": ["'{1,NULL}'", "'{}'", "'{{1},{2}}'"],
    "citext": ["'ab'", "'Cd'", "'ef'"],
    "pair": ["'(1,)'", "'(,)'", "'(2,x)'"],
}
CARRYING = [
    "SELECT t.id, t.x, u.x AS y FROM t FULL JOIN t u ON u.id = t.id + 1",
    "SELECT id, (SELECT x FROM t u WHERE u.id = t.id + 1) FROM t WHERE id NOT IN (SELECT k FROM t)",
    "SELECT DISTINCT ON (k) k, x FROM t ORDER BY k, id DESC",
    "SELECT id, lag(x) OVER (ORDER BY id), first_value(x) OVER (PARTITION BY k ORDER BY id) FROM t",
    "SELECT x, n FROM t, generate_series(1, k) n ORDER BY id, n LIMIT 4 OFFSET 1",
]
COMPARING = [
    "SELECT x, count(*), count(DISTINCT x) AS kinds FROM t GROUP BY ROLLUP (x)",
    """SELECT x FROM t WHERE k = 1 INTERSECT SELECT x FROM t WHERE k = 2
        UNION (SELECT x FROM t EXCEPT ALL SELECT x FROM t WHERE id > 1)""",
    "SELECT id, x NOT IN (SELECT x FROM t u WHERE k = 1) AS absent, rank() OVER (PARTITION BY x ORDER BY id) FROM t",
    "SELECT t.id, u.id AS other, lead(t.id) OVER (ORDER BY x, t.id, u.id) FROM t LEFT JOIN t u USING (x)",
]


@pytest.mark.parametrize("kind", VALUES)
def test_every_operator_carries_a_column_of_any_type(db, kind):
    one, two, three = VALUES[kind]
    db.execute(f"""CREATE EXTENSION citext; CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TYPE pair AS (n int, s text); CREATE TABLE t (id int, k int, x {kind});
        INSERT INTO t VALUES (1, 1, {one}), (2, 1, {two}), (3, 2, {one}), (4, 2, NULL)""")
    changes = [
        f"INSERT INTO t VALUES (5, 2, {three}), (6, 1, NULL); UPDATE t SET x = {two} WHERE id = 1",
        "DELETE FROM t WHERE id IN (2, 5, 6)",
    ]
    follow(db, CARRYING if kind == "json" else CARRYING + COMPARING, changes)


def test_a_domain_that_forbids_null_may_still_be_missing_from_an_outer_join(db):
    db.execute("""CREATE DOMAIN code AS int NOT NULL; CREATE TABLE t (id int, k int, x code);
        INSERT INTO t VALUES (1, 1, 1), (2, 1, 2)""")
    queries = [
        "SELECT t.id, u.x::int FROM t FULL JOIN t u ON u.id = t.id + 1",
        "SELECT id, lag(x) OVER (ORDER BY id)::int, (SELECT x FROM t u WHERE u.id = t.id + 1)::int FROM t",
        "SELECT x::int, n FROM (SELECT x, count(*) AS n FROM t GROUP BY ROLLUP (x)) s",
    ]
    follow(db, queries, ["INSERT INTO t VALUES (4, 2, 4)", "DELETE FROM t WHERE id = 1"])


def test_keys_that_are_equal_but_look_different_match_and_show_a_spelling_that_exists(db):
    db.execute("CREATE EXTENSION citext; CREATE TABLE t (id int, x citext); INSERT INTO t VALUES (1, 'ab')")
    queries = [
        "SELECT DISTINCT ON (x) x, id FROM t ORDER BY x, id DESC",
        "SELECT id, lag(x) OVER (PARTITION BY x ORDER BY id), count(*) OVER (PARTITION BY x) FROM t",
        "SELECT id, x, x IN (SELECT x FROM t u WHERE u.id <> t.id) AS twin FROM t",
        "SELECT id, (SELECT count(*) || t.x FROM t u WHERE u.x = t.x) AS n FROM t",
        "SELECT count(DISTINCT x) FROM t",
    ]
    db.create("spellings", "SELECT x FROM t UNION SELECT x FROM t")
    follow(db, queries, ["INSERT INTO t VALUES (2, 'AB'), (3, 'Ab')", "DELETE FROM t WHERE id <> 2"])
    assert db.check("spellings") == "incremental"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, (SELECT v FROM b WHERE b.k = a.k AND b.id > 2) FROM a",
        "SELECT id FROM a WHERE v = (SELECT v FROM b WHERE k = 2)",
        "SELECT id FROM a WHERE (k, v) = (SELECT k, v FROM b WHERE k = 2)",
    ],
    ids=["correlated", "in_a_filter", "row"],
)
def test_a_scalar_subquery_with_two_rows_fails_the_refresh_until_one_goes(db, tables, query):
    db.create("result", query)
    before = db.bag("TABLE result")
    db.execute("INSERT INTO b VALUES (9, 2, 30)")
    with refused("21000", naming=["more than one row"]):
        db.refresh("result")
    assert db.bag("TABLE result") == before
    db.check_each(["DELETE FROM b WHERE id = 3"], "result")


def test_a_negative_limit_fails_the_refresh(db, tables):
    db.create("result", "SELECT id FROM a ORDER BY id LIMIT (SELECT min(v) FROM b)")
    db.execute("UPDATE b SET v = -1")
    with refused("2201W"):
        db.refresh("result")


def test_the_word_recursive_alone_does_not_make_a_query_full(db, tables):
    follow(db, ["WITH RECURSIVE r AS (TABLE s), s AS (SELECT k FROM b) TABLE r"], CHANGES)


# A query that may come out in several ways, and a view of its result that is the same for all of them.
TIED = [
    ("SELECT DISTINCT ON (k) k, id FROM a", "SELECT k, (k, id)::text IN (SELECT (k, id)::text FROM a) FROM {}"),
    ("SELECT id FROM a LIMIT 3", "SELECT count(*), count(DISTINCT id), every(id IN (SELECT id FROM a)) FROM {}"),
    (
        "SELECT id, k FROM a ORDER BY k LIMIT 2 OFFSET 1",
        "SELECT k, count(DISTINCT id) FROM {} NATURAL JOIN a GROUP BY 1",
    ),
    (
        "SELECT id, k, row_number() OVER (PARTITION BY k) AS n FROM a",
        "SELECT k, array_agg(id ORDER BY id), array_agg(n ORDER BY n) FROM {} GROUP BY k",
    ),
    (
        "SELECT id, lag(id) OVER (ORDER BY k), lead(id) OVER (ORDER BY k) FROM a",
        "SELECT array_agg(id ORDER BY id), count(DISTINCT lag), (SELECT count(*) FROM {0} JOIN"
        " (SELECT id AS lead, lag AS id FROM {0}) t USING (id, lead)) FROM {0}",
    ),
    ("SELECT k, array_agg(id) AS ids FROM a GROUP BY k", "SELECT k, unnest(ids) FROM {}"),
    (
        "SELECT b.id, ARRAY(SELECT id FROM a WHERE a.k = b.k) AS ids FROM b",
        "SELECT id, unnest(ids) FROM {}",
    ),
    (
        "SELECT s.id, s.k, b.id AS other FROM (SELECT DISTINCT ON (k) id, k FROM a) s LEFT JOIN b USING (k)",
        "SELECT k, count(DISTINCT id), count(other), every(id IN (SELECT id FROM a)) FROM {} GROUP BY k",
    ),
    (
        "WITH c AS (SELECT id FROM a ORDER BY k LIMIT 2) SELECT c.id, d.id AS other FROM c FULL JOIN c d USING (id)",
        "SELECT id = other FROM {}",
    ),
]


def test_ties_come_out_in_a_valid_way_and_leave_no_stale_or_duplicate_row(db, tables):
    names = [db.create(f"result_{number}", query) for number, (query, _) in enumerate(TIED)]
    for change in CHANGES:
        db.execute(change)
        for name, (query, summary) in zip(names, TIED, strict=True):
            assert db.refresh(name).action in ("incremental", "no_data")
            assert db.bag(summary.format(name)) == db.bag(summary.format(f"({query}) s")), f"{query} after {change}"


def test_an_error_in_a_row_that_case_guards_costs_a_full_refresh_and_no_wrong_row(db, tables):
    db.create("result", "SELECT id, CASE WHEN v <> 0 THEN (SELECT sum(b.v / a.v) FROM b WHERE b.k = a.k) END FROM a")
    db.execute("INSERT INTO a (id, k, v) VALUES (20, 1, 0)")
    assert "division by zero" in db.refresh("result").reason
    db.assert_same("result")
    db.execute("DELETE FROM a WHERE v = 0")
    assert db.check("result") == "full"
    db.check_each(["UPDATE b SET v = v + 1"], "result")


def test_a_frame_that_is_not_constant_is_refused_by_name(db, tables):
    with refused("0A000", ["frame"]):
        db.create("result", "SELECT sum(v) OVER (ORDER BY id ROWS (SELECT count(*) FROM b) PRECEDING) FROM a")


def test_a_row_as_a_window_key_is_taken_field_by_field(db, tables):
    db.create("result", "SELECT id, rank() OVER (PARTITION BY (k, v > 5) ORDER BY (v, id) DESC) FROM a")
    db.check_each(["UPDATE a SET v = NULL WHERE id = 1", "UPDATE a SET k = 1"], "result")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ARRAY(SELECT ARRAY[k]::numbers FROM b ORDER BY id)",
        "SELECT rank((SELECT max(v) FROM a)) WITHIN GROUP (ORDER BY v) FROM b",
    ],
    ids=["array_of_arrays", "subquery_before_within_group"],
)
def test_a_query_that_no_plan_computes_is_refreshed_in_full(db, tables, query):
    db.execute("CREATE DOMAIN numbers AS int[]")
    db.create("result", query, refresh_mode="auto")
    db.execute("DELETE FROM b WHERE id = 1")
    assert db.check("result") == "full"
