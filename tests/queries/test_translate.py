"""QUALIFY and * EXCEPT (...), through freshet.translate and in dynamic tables."""

import random
import re

import psycopg
import pytest

from harness.connection import describe, refused

SALES = """CREATE TABLE sales (id int PRIMARY KEY, day int, amount int);
    INSERT INTO sales VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30), (4, 3, 40), (5, 3, 5);
    CREATE TABLE days (day int, "Name" text, open bool);
    INSERT INTO days VALUES (1, 'mon', true), (2, 'tue', false), (3, 'wed', true)"""
# Holds for the sales 2, 3 and 4.
BEST = "row_number() OVER (PARTITION BY day ORDER BY amount DESC) = 1"

# Each query, with its rows in order.
QUERIES = {
    f"SELECT * FROM sales QUALIFY {BEST} ORDER BY 1": [(2, 1, 20), (3, 2, 30), (4, 3, 40)],
    f"SELECT id FROM sales s QUALIFY({BEST})ORDER BY -amount LIMIT 1 OFFSET 1": [(3,)],
    f"SELECT id FROM sales QUALIFY NOT {BEST} ORDER BY day DESC FETCH FIRST 1 ROW WITH TIES": [(5,)],
    f"SELECT id FROM sales WHERE id < 2 QUALIFY {BEST} -- the end": [(1,)],
    f"SELECT id FROM sales QUALIFY {BEST} AND amount < 30;": [(2,)],
    f"SELECT 1, id, id, id + 1, id * 2 FROM sales QUALIFY {BEST} AND id = 3": [(1, 3, 3, 4, 6)],
    f"SELECT FROM sales QUALIFY {BEST}": [(), (), ()],
    f"SELECT id AS day, day AS id FROM sales QUALIFY {BEST} ORDER BY day DESC LIMIT 1": [(4, 3)],
    f"SELECT id AS qualify_2 FROM sales qualified QUALIFY {BEST} ORDER BY 1": [(2,), (3,), (4,)],
    "SELECT 1 AS one QUALIFY count(*) OVER () = one": [(1,)],
    "SELECT id FROM sales QUALIFY id = 1 OR NULL": [(1,)],
    "SELECT id FROM sales QUALIFY id > 1 AND 6 / (id - 1) = rank() OVER (ORDER BY id) ORDER BY 1": [(3,)],
    # Aliases.
    "SELECT id, rank() OVER (ORDER BY id DESC) r FROM sales QUALIFY r = 1": [(5, 1)],
    'SELECT id, rank() OVER (ORDER BY id) = 2 AS "Is" FROM sales QUALIFY "Is"': [(2, True)],
    "SELECT id, rank() OVER (ORDER BY id DESC) AS day FROM sales QUALIFY day = 2": [(3, 3)],
    "SELECT id % 2 AS odd, id FROM sales QUALIFY rank() OVER (PARTITION BY odd ORDER BY id) = 3": [(1, 5)],
    "SELECT id + 1 AS next FROM sales QUALIFY EXISTS (SELECT FROM days WHERE days.day = next) ORDER BY 1": [(2,), (3,)],
    "SELECT -id AS open FROM sales QUALIFY id IN (SELECT day FROM days WHERE open) ORDER BY 1": [(-3,), (-1,)],
    f"SELECT (SELECT max(id) FROM sales QUALIFY true) AS m FROM sales QUALIFY {BEST} AND id + 1 = m": [(5,)],
    "SELECT (SELECT rank() OVER (ORDER BY day) AS id FROM days QUALIFY id = 3) FROM sales WHERE id = 1": [(3,)],
    "SELECT id, generate_series(1, 2) AS n FROM sales QUALIFY rank() OVER (ORDER BY id) = 1": [(1, 1), (1, 2)],
    # Named windows.
    "SELECT id FROM sales WINDOW w AS (ORDER BY amount) QUALIFY rank() OVER w = 1": [(5,)],
    "SELECT id, sum(id) OVER w FROM sales QUALIFY rank() OVER w = 2 WINDOW w AS (ORDER BY amount)": [(1, 6)],
    "SELECT id FROM sales QUALIFY rank() OVER (w ORDER BY id) = 2 WINDOW w AS (PARTITION BY day) ORDER BY 1": [
        (2,),
        (5,),
    ],
    # Groups and DISTINCT.
    "SELECT day, sum(amount) AS s FROM sales GROUP BY 1 QUALIFY rank() OVER (ORDER BY s DESC) = 1": [(3, 45)],
    "SELECT day FROM sales GROUP BY day QUALIFY count(*) < max(count(*)) OVER ()": [(2,)],
    "SELECT count(*) FROM sales GROUP BY id % 2 QUALIFY id % 2 = min(id % 2) OVER ()": [(2,)],
    "SELECT 'all', sum(id) FROM sales GROUP BY 1, ROLLUP (day) QUALIFY grouping(day) = 1": [("all", 15)],
    "SELECT day FROM sales GROUP BY day QUALIFY rank() OVER (ORDER BY day) > 1 ORDER BY min(amount)": [(3,), (2,)],
    "SELECT DISTINCT day FROM sales QUALIFY rank() OVER (ORDER BY id) > 2 ORDER BY day": [(2,), (3,)],
    f"SELECT DISTINCT ON (id % 2) id FROM sales QUALIFY {BEST} ORDER BY id % 2, amount": [(2,), (3,)],
    f"SELECT DISTINCT ON (day > 0) 'x' FROM sales QUALIFY {BEST}": [("x",)],
    "SELECT 'k', count(*) FROM sales GROUP BY ROLLUP (1) QUALIFY true ORDER BY 1": [("k", 5), (None, 5)],
    "SELECT day FROM sales GROUP BY day QUALIFY rank() OVER () IN (SELECT count(id))": [(2,)],
    "SELECT DISTINCT 1, 'a' FROM sales QUALIFY rank() OVER () = 1 ORDER BY 2": [(1, "a")],
    # Depth.
    "SELECT id FROM sales QUALIFY rank() OVER (ORDER BY amount) = ANY (SELECT day - 2)": [(5,)],
    "WITH n AS (SELECT 1) SELECT id FROM sales QUALIFY rank() OVER (ORDER BY amount) IN (TABLE n)": [(5,)],
    f"SELECT count(*) FROM (SELECT id FROM (SELECT * FROM sales QUALIFY {BEST}) a QUALIFY lag(id) OVER () > 0) b": [
        (2,)
    ],
    f"SELECT id FROM sales QUALIFY {BEST} EXCEPT SELECT id FROM sales QUALIFY id > 2 UNION SELECT 9 ORDER BY 1": [
        (2,),
        (9,),
    ],
    f"SELECT NULL, '7' FROM sales QUALIFY {BEST} UNION SELECT 1, 2 ORDER BY 2": [(1, 2), (None, 7)],
    f"SELECT s.id FROM days d, LATERAL (SELECT id FROM sales WHERE day = d.day QUALIFY {BEST} AND d.open) s": [
        (2,),
        (4,),
    ],
    f"SELECT (SELECT id FROM sales QUALIFY {BEST} AND day = d.day LIMIT d.day) FROM days d": [(2,), (3,), (4,)],
    f"SELECT day FROM days QUALIFY rank() OVER (ORDER BY day) IN (SELECT id FROM sales QUALIFY {BEST})": [(2,), (3,)],
    "WITH n AS (SELECT 1 AS n), r AS (SELECT ROW(id, day) AS r FROM sales) "
    "SELECT (r).f1 FROM r QUALIFY rank() OVER (ORDER BY (r).f1) > (TABLE n) ORDER BY 1 LIMIT (TABLE n)": [(2,)],
    "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r QUALIFY n < 3) "
    "SELECT n FROM r QUALIFY n = max(n) OVER ()": [(3,)],
    "SELECT * FROM sales a JOIN sales b USING (id) QUALIFY rank() OVER (ORDER BY id) = 1": [(1, 1, 10, 1, 10)],
    # The word as a name, and the one place where it could be either.
    "SELECT day FROM days QUALIFY (open) ORDER BY 1": [(1,), (3,)],
    "SELECT qualify.id qualify FROM sales qualify QUALIFY qualify = 1": [(1,)],
    "SELECT qualify FROM (SELECT id AS qualify FROM sales) s QUALIFY qualify = max(qualify) OVER ()": [(5,)],
    "SELECT 'é' AS \"ü\", $q$ QUALIFY $q$ /* é */ FROM sales QUALIFY id = 1 AND \"ü\" = 'é'": [("é", " QUALIFY ")],
    # Stars.
    "SELECT*EXCEPT(id,DAY)FROM sales WHERE id = 1": [(10,)],
    "SELECT 'é', * EXCEPT (\"Name\"), 0 FROM days ORDER BY 2 LIMIT 1": [("é", 1, True, 0)],
    "SELECT * EXCEPT (day, open) FROM sales, days WHERE id = 3 AND NOT open": [(3, 30, "tue")],
    "SELECT * EXCEPT (amount, open) FROM sales FULL JOIN days USING (day) WHERE id = 3": [(2, 3, "tue")],
    "SELECT public.sales.* EXCEPT (day), d.* EXCEPT (open) FROM sales NATURAL JOIN days d WHERE id = 1": [
        (1, 10, 1, "mon")
    ],
    "SELECT * EXCEPT (id, amount), count(*) FROM sales GROUP BY 1 ORDER BY day": [(1, 2), (2, 1), (3, 2)],
    "SELECT * EXCEPT (id) FROM (SELECT * EXCEPT (day) FROM sales) s ORDER BY id LIMIT 1": [(10,)],
    "SELECT (SELECT s.* EXCEPT (id, day)) FROM sales s WHERE id = 1": [(10,)],
    "SELECT x.* FROM sales s JOIN LATERAL (SELECT s.* EXCEPT (id)) x ON true WHERE id = 1": [(1, 10)],
    "SELECT * EXCEPT (id, day, amount), 1 FROM sales LIMIT 1": [(1,)],
    "SELECT (SELECT * EXCEPT (id, day) FROM sales WHERE id = 1) BETWEEN 5 AND 15": [(True,)],
    "SELECT * EXCEPT (id, amount) FROM sales EXCEPT (SELECT day FROM days WHERE open)": [(2,)],
    "SELECT * EXCEPT (n) FROM (SELECT id, rank() OVER (ORDER BY id) AS n FROM sales) s QUALIFY n = 2": [(2,)],
}


@pytest.fixture(autouse=True)
def sales(db):
    db.execute(SALES)


def translate(db, sql):
    return db.value("SELECT freshet.translate(%s)", [sql])


def test_queries_mean_what_they_mean_in_snowflake(db):
    assert {sql: db.rows(translate(db, sql)) for sql in QUERIES} == QUERIES


def test_the_result_has_the_columns_of_the_query_without_its_clause(db):
    query = """SELECT *, id, 1 + 1, 'a', NULL, day::numeric(5, 2), rank() OVER (), (SELECT 1 AS "A b") FROM sales"""
    columns = db.execute(translate(db, f"{query} QUALIFY {BEST} ORDER BY -id")).description
    assert list(map(tuple, columns)) == list(map(tuple, db.execute(query).description))


def test_window_calls_are_columns_and_comparisons_stay_outside(db):
    for query in (
        "SELECT id FROM sales QUALIFY rank() OVER (ORDER BY id) <= 3",
        "SELECT 3, rank() OVER (ORDER BY id) AS r FROM sales QUALIFY r <= 3",
    ):
        plain = translate(db, query)
        assert plain.count("rank()") == 1
        assert re.search(r"\) qualified\s+WHERE \([\w.]+ <= 3\)$", plain), plain


def test_the_clock_and_subqueries_that_need_no_row_stay_outside(db):
    query = "SELECT id, now() AS at FROM sales QUALIFY rank() OVER () IN (SELECT day FROM days) AND at > '2026-01-01'"
    inner = re.search(r"FROM \((.*)\) qualified", translate(db, query), re.DOTALL)[1]
    assert [word in inner for word in ("rank()", "now()", "days")] == [True, False, False]


def test_a_volatile_alias_is_evaluated_once(db):
    query = "SELECT random() AS a, random() AS b FROM generate_series(1, 500) QUALIFY b < 0.5"
    rows = db.rows(translate(db, query))
    assert all(b < 0.5 for _, b in rows)
    assert any(a >= 0.5 for a, _ in rows)


def test_constants_survive_the_settings_of_the_session(db):
    db.execute("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -10; SET IntervalStyle = sql_standard")
    query = """SELECT extract(month FROM date '01/02/2026')::int, '0.123456789012'::float8::numeric::text,
        extract(epoch FROM interval '-1 2:00:00')::int, 'a\\b' QUALIFY true"""
    assert db.rows(translate(db, query)) == [(2, "0.123456789012", -93600, "a\\b")]


def test_plain_text_is_untouched(db):
    for sql in (
        "",
        " -- QUALIFY x\r\n;; /* * EXCEPT (a) */",
        "select  qualify , \"qualify\", E'\\' QUALIFY x' FROM missing qualify ; select $1",
        "SELECT qualify - 1, qualify(a), a qualify FROM t WHERE qualify AND qualify (b) ORDER BY qualify DESC",
        "SELECT qualify (a) FROM t qualify (a, b)",
        "SELECT 1 FROM t AS qualify (a)",
        "SELECT 1 FROM t qualify (a) WHERE a",
        "SELECT 1 FROM t qualify LEFT JOIN u ON qualify.a GROUP BY qualify HAVING qualify",
        "SELECT 1 FROM t qualify JOIN (SELECT 1) u ON true",
        "SELECT 1 FROM t qualify WINDOW qualify AS ()",
        "SELECT t.* EXCEPT (SELECT 1) EXCEPT SELECT * EXCEPT (VALUES (1)) EXCEPT SELECT * EXCEPT ((TABLE t))",
        "CREATE TABLE qualify (qualify int); INSERT INTO qualify (qualify) VALUES (1); UPDATE t qualify SET a = 1",
        "DO $$ BEGIN PERFORM * EXCEPT (a) FROM t QUALIFY b; END $$",
    ):
        assert translate(db, sql) == sql
    assert translate(db, None) is None


def test_only_the_statements_that_need_it_are_rewritten(db):
    before, after = "-- é\r\nselect  ';' ;\n/* next */ ", "; select  2 -- done"
    plain = translate(db, f"\ufeff{before}SELECT id FROM sales QUALIFY id = 1{after}")
    assert plain.startswith(before)
    assert plain.endswith(after)
    assert db.rows(plain.removeprefix(before).removesuffix(after)) == [(1,)]


def test_statements_that_write(db):
    db.execute("CREATE TABLE best (n int GENERATED ALWAYS AS IDENTITY, id int UNIQUE, at date, extra int)")
    best = f"SELECT * EXCEPT (day, amount) FROM sales QUALIFY {BEST}"
    for sql, count in {
        f"INSERT INTO best (id, at, extra) SELECT id, '2026-01-02', NULL FROM sales QUALIFY {BEST} AND id < 4": 2,
        f"INSERT INTO best (id) {best} ON CONFLICT (id) DO UPDATE SET extra = excluded.id WHERE best.id = 2": 2,
        f"UPDATE best SET (extra, at) = (SELECT 0, at QUALIFY true) FROM ({best} AND id > 3) b WHERE b.id = best.id": 1,
        f"""MERGE INTO best USING (SELECT * FROM sales QUALIFY NOT {BEST}) s ON s.id = best.id
            WHEN MATCHED THEN DELETE
            WHEN NOT MATCHED AND s.day = 1 THEN INSERT (id, extra) VALUES (s.id, s.amount)""": 1,
        f"DELETE FROM best WHERE id NOT IN ({best}) RETURNING * EXCEPT (n)": 1,
        f"WITH gone AS (DELETE FROM sales WHERE day = 3 RETURNING *) SELECT id FROM gone QUALIFY {BEST}": 1,
    }.items():
        assert db.execute(translate(db, sql)).rowcount == count, sql
    rows = db.rows("SELECT id, at::text, extra FROM best ORDER BY id")
    assert rows == [(2, "2026-01-02", 2), (3, "2026-01-02", None), (4, None, 0)]


def test_statements_around_a_query(db):
    best = f"SELECT * EXCEPT (day, amount) FROM sales QUALIFY {BEST}"
    for sql, ids in {
        f"CREATE TEMP TABLE made (id) WITH (fillfactor = 50) AS {best}": [2, 3, 4],
        f"CREATE TABLE made AS({best})WITH DATA": [2, 3, 4],
        f"CREATE TABLE made AS {best} WITH NO DATA": [],
        f"CREATE OR REPLACE VIEW made AS {best}": [2, 3, 4],
        f"CREATE MATERIALIZED VIEW made AS WITH data AS ({best}) TABLE data": [2, 3, 4],
        "CREATE VIEW made AS SELECT * EXCEPT (day) FROM sales WHERE id = 1 WITH LOCAL CHECK OPTION": [1],
        f"EXPLAIN (ANALYZE) CREATE TABLE made AS {best}": [2, 3, 4],
    }.items():
        with db.transaction(force_rollback=True):
            db.execute(translate(db, sql))
            assert db.column("SELECT id FROM made ORDER BY id") == ids, sql
    with db.cursor().copy(translate(db, f"COPY ({best} ORDER BY 1) TO STDOUT")) as copy:
        assert list(copy.rows()) == [("2",), ("3",), ("4",)]
    db.execute(translate(db, f"DECLARE c CURSOR WITH HOLD FOR {best} ORDER BY 1"))
    assert db.column("FETCH ALL c") == [2, 3, 4]


# `^` marks the position of each error.
ERRORS = [
    ("SELECT 'é', * EXCEPT (day) FROM sales QUALIFY id > 0 AND ^nope = 1", "42703", "nope"),
    ("\ufeffSELECT 1; SELECT id FROM sales QUALIFY true ORDER BY ^nope", "42703", "nope"),
    ("CREATE TABLE t AS SELECT * EXCEPT (a) FROM ^missing", "42P01", "missing"),
    ("SELECT ^* EXCEPT (id, Nope) FROM sales", "42703", "nope"),
    ("SELECT ^s.* EXCEPT (open) FROM sales s, days", "42703", "open"),
    ("SELECT ^x.* EXCEPT (id) FROM sales", "42P01", '"x"'),
    ("SELECT ^* EXCEPT (id)", "42601", "no tables"),
    ("SELECT count(^* EXCEPT (id)) FROM sales", "42601", "expression"),
    ("SELECT ^s.* EXCEPT (id) IS NULL FROM sales s", "42601", "expression"),
    ("SELECT * EXCEPT (^) FROM sales", "42601", '")"'),
    ("SELECT 2 ^* EXCEPT (id) FROM sales", "42601", '"*"'),
    ("SELECT id FROM sales QUALIFY ^rank() OVER ()", "42804", "argument of QUALIFY must be type boolean"),
    ("SELECT id FROM sales WHERE true QUALIFY^", "42601", "end of input"),
    ("SELECT id FROM sales QUALIFY id = ^ORDER BY 1", "42601", '"ORDER"'),
    ("SELECT id FROM sales QUALIFY id = 1 ^WHERE true", "42601", '"WHERE"'),
    ("SELECT id FROM sales QUALIFY id = 1 ^QUALIFY true", "42601", '"QUALIFY"'),
    ("SELECT id FROM sales ORDER BY id ^QUALIFY true", "42601", '"QUALIFY"'),
    ("SELECT id FROM sales QUALIFY id = ^'1", "42601", "unterminated"),
    ("SELECT day FROM sales GROUP BY day QUALIFY rank() OVER () < ^id", "42803", "sales.id"),
    ("SELECT DISTINCT day FROM sales QUALIFY true ORDER BY ^id", "42P10", "DISTINCT"),
    ("SELECT 1 AS n, 2 AS n FROM sales QUALIFY ^n = 1", "42702", '"n"'),
    ("SELECT rank() OVER () AS n FROM sales QUALIFY EXISTS (SELECT WHERE ^n = 1)", "0A000", '"n"'),
    ("SELECT count(*) AS n FROM sales GROUP BY day QUALIFY 1 IN (SELECT ^n)", "0A000", '"n"'),
    ("^SELECT id INTO t FROM sales QUALIFY true", "0A000", "SELECT INTO"),
    ("^PREPARE p AS SELECT id FROM sales QUALIFY true", "0A000", "kind of statement"),
]


def assert_error(db, call, marked, sqlstate, naming):
    sql = marked.replace("^", "")
    with pytest.raises(psycopg.Error) as caught:
        db.execute(call, [sql])
    error = caught.value
    assert (error.sqlstate, naming in describe(error)) == (sqlstate, True), f"{marked}: {error}"
    assert (error.diag.internal_query, error.diag.internal_position) == (sql, str(marked.index("^") + 1)), marked


def test_errors_point_into_the_text_as_it_was_written(db):
    for case in ERRORS:
        assert_error(db, "SELECT freshet.translate(%s)", *case)
    for call in ("SELECT freshet.create_dynamic_table('t', %s)", "SELECT freshet.explain_query(%s)"):
        assert_error(db, call, *ERRORS[0])
        assert_error(db, call, "\ufeffSELECT ^nope FROM sales", "42703", "nope")


def test_rules_and_function_bodies_are_refused(db):
    for sql in (
        "CREATE RULE r AS ON INSERT TO days DO SELECT id FROM sales QUALIFY true",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT id AS a FROM sales QUALIFY true; END",
    ):
        with refused("0A000", ["kind of statement"]):
            translate(db, sql)


def test_another_server_encoding(server, db):
    db.execute("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    latin = server.connect("latin", "postgres")
    latin.execute('CREATE EXTENSION freshet; CREATE TABLE t AS SELECT 1 AS "é", 2 AS "ü"')
    assert latin.rows(translate(latin, "SELECT 'ééé' AS à, * EXCEPT (é) FROM t QUALIFY à = 'ééé'")) == [("ééé", 2)]
    assert_error(latin, "SELECT freshet.translate(%s)", "SELECT 'ééé' FROM t QUALIFY é = ^nope", "42703", "nope")


def test_a_dynamic_table_follows_its_query(db):
    query = f"SELECT * EXCEPT (day) FROM sales QUALIFY {BEST}"
    db.create("best", query, refresh_mode="auto")
    db.execute("UPDATE sales SET amount = 50 WHERE id = 5")
    db.check("best", "VALUES (2, 20), (3, 30), (5, 50)")
    assert db.status("best").query == query
    with refused("0A000", ["must be a SELECT"]):
        db.create("wrong", f"INSERT INTO sales SELECT * FROM sales QUALIFY {BEST}")


def assert_speaks_of(sql, error):
    assert "freshet" not in describe(error), sql
    assert error.diag.internal_query in (None, sql)


def test_mangled_queries_give_plain_sql_or_a_clear_error(db):
    rng = random.Random(1)
    queries = [re.findall(r"\w+|'[^']*'|\"[^\"]*\"|\S", sql) for sql in QUERIES if "RECURSIVE" not in sql]
    words = [word for query in queries for word in query] + ["QUALIFY", "* EXCEPT (id)", "'", "\ufeff", ";"] * 20
    translated = 0
    for _ in range(4000):
        query = list(rng.choice(queries))
        for _ in range(rng.randint(1, 2)):
            at, donor = rng.randrange(len(query) + 1), rng.choice(queries)
            stretch = donor[(start := rng.randrange(len(donor))) : start + rng.randint(1, 8)]
            query[at : at + rng.randint(0, 2)] = rng.choice([[], [rng.choice(words)], stretch])
        sql = " ".join(query)
        try:
            plain = translate(db, sql)
        except psycopg.Error as error:
            assert_speaks_of(sql, error)
            continue
        if plain != sql.lstrip("\ufeff") and ";" not in plain:
            translated += 1
            assert translate(db, plain) == plain, sql
            db.execute(f"PREPARE p AS {plain}\n; DEALLOCATE p")
    assert translated > 100
