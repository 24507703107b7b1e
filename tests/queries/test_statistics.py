"""Sums of floats are exact, and variances, percentiles and their like equal PostgreSQL's."""

import math
from fractions import Fraction
from random import Random

import psycopg
import pytest

OF_ONE_FLOAT = ["sum", "avg", "var_pop", "var_samp", "stddev_pop", "stddev"]
OF_TWO_FLOATS = ["corr", "covar_pop", "covar_samp"] + [
    f"regr_{name}" for name in ("avgx", "avgy", "count", "intercept", "r2", "slope", "sxx", "sxy", "syy")
]


def test_a_float_sum_is_the_exact_sum_rounded_once(db):
    random = Random(1)
    db.execute("CREATE TABLE t (id int, k int, v float8)")
    db.create("result", "SELECT k, sum(v) FROM t GROUP BY k")
    # The groups have subnormal values, huge ones, any at all, and sums that lie at or next to a tie.
    exponents = [(-1074, -1020), (900, 960), (-1000, 900), (-60, -50)]
    values = [(k, math.ldexp(random.uniform(-1, 1), random.randint(*exponents[k]))) for k in [0, 1, 2, 3] * 40]
    values += [(4, 1.0), (4, 2**-53), (5, 1.0), (5, 2**-53), (5, 2**-900), (6, -1.0), (6, -(2**-53)), (6, 2**-900)]
    for number, (k, value) in enumerate(values):
        db.execute("INSERT INTO t VALUES (%s, %s, %s)", [number, k, value])
    for change in "SELECT", "DELETE FROM t WHERE id % 3 = 0 AND k < 4", "UPDATE t SET v = -v WHERE id % 5 = 0":
        db.execute(change)
        db.refresh("result")
        groups = db.rows("SELECT k, array_agg(v) FROM t GROUP BY k ORDER BY k")
        assert db.rows("TABLE result ORDER BY k") == [(k, float(sum(map(Fraction, vs)))) for k, vs in groups]
    assert db.work("result", rebuild=True) == ("full", 0, 0)


@pytest.mark.parametrize("type_", ["float8", "float4"])
def test_aggregates_of_floats_have_the_nulls_nans_and_infinities_of_postgresql(db, type_):
    db.execute(f"CREATE TABLE t (id int, x {type_}, y {type_})")
    calls = [f"{name}(x)" for name in OF_ONE_FLOAT] + [f"{name}(y, x)" for name in OF_TWO_FLOATS]
    query = f"SELECT {', '.join(calls)} FROM t"
    db.create("result", query)
    changes = ["INSERT INTO t VALUES (1, NULL, 1)"]
    # A lone row, a vertical line, a horizontal one, and then any line.
    for row in "2, 1.5, 2", "3, 1.5, 4":
        changes.append(f"INSERT INTO t VALUES ({row})")
    changes += ["UPDATE t SET x = 3, y = 2 WHERE id = 3", "INSERT INTO t VALUES (4, -0.1, 7.3), (5, 2, NULL)"]
    for x, y in ("'NaN'", 1), ("'Infinity'", 0), (1, "'-Infinity'"), ("'Infinity'", "'NaN'"):
        visitor = f"INSERT INTO t VALUES (9, {x}, {y})"
        changes += [visitor, "INSERT INTO t VALUES (9, '-Infinity', 1)", "DELETE FROM t WHERE id = 9"]
    changes.append("DELETE FROM t")
    for change in changes:
        db.execute(change)
        assert db.refresh("result").action == "incremental"
        assert db.row("TABLE result") == pytest.approx(db.row(query), nan_ok=True), change


def test_a_sum_of_negative_zeros_is_negative(db):
    db.execute("CREATE TABLE t (id int, v float8)")
    db.create("result", "SELECT sum(v), sum(v::real) AS short, avg(v) FROM t")
    inserts = [f"INSERT INTO t VALUES ({number}, '{zero}')" for number, zero in enumerate(["-0", "-0", "0"])]
    db.check_each([*inserts, "DELETE FROM t WHERE id = 2"], "result")


@pytest.mark.parametrize(("type_", "huge"), [("float8", "1e308"), ("float4", "3e38")])
def test_a_float_sum_that_overflows_fails_as_its_query_does(db, type_, huge):
    db.execute(f"CREATE TABLE t (id int, v {type_}); INSERT INTO t VALUES (1, {huge})")
    db.create("result", "SELECT sum(v) FROM t")
    db.execute(f"INSERT INTO t VALUES (2, {huge})")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match="overflow"):
        db.refresh("result")
    db.execute("DELETE FROM t WHERE id = 2")
    db.check("result")


def test_parallel_workers_add_up_the_same_totals(db):
    db.execute("CREATE TABLE t AS SELECT n / 7.0::float8 AS v FROM generate_series(1, 5000) n")
    query = "SELECT freshet.square_totals(v) FROM t"
    alone = db.value(query)
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0")
    assert "Partial Aggregate" in str(db.column(f"EXPLAIN {query}"))
    assert db.value(query) == alone


def test_the_step_of_an_aggregate_leaves_a_stored_value_alone(db):
    db.execute("CREATE TABLE t AS SELECT freshet.float_totals(10.0::float8 ^ n) AS v FROM generate_series(0, 200, 9) n")
    before = db.value("TABLE t")
    assert db.value("SELECT freshet.add_float(v, 1) FROM t") != before
    assert db.value("TABLE t") == before


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k, sum(v), avg(v), stddev(v), corr(v, id) FROM t GROUP BY k",
        "SELECT k, (sum(v) - 7 * avg(v))::text AS rest, count(*) FROM t GROUP BY k HAVING sum(v::real) > 0",
    ],
)
def test_verify_allows_for_the_order_of_adding_and_still_finds_a_small_difference(db, query):
    db.execute("""CREATE TABLE nudges (id int);
        CREATE FUNCTION nudge(int) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN 1e-9 * (SELECT count(*) FROM public.nudges WHERE id = $1); END';
        CREATE TABLE ids AS SELECT generate_series(1, 900) AS id;
        CREATE VIEW t AS SELECT id, id % 3 AS k, sqrt(id::float8) + nudge(id) AS v FROM ids""")
    db.create("result", query)
    assert db.difference("result")
    assert db.row("SELECT * FROM freshet.verify('result')") == (0, 0)
    db.execute("INSERT INTO nudges VALUES (1)")
    assert db.row("SELECT * FROM freshet.verify('result')") == (1, 1)
    assert db.work("result", rebuild=True) == ("full", 1, 1)


def test_a_float_sum_with_an_order_of_its_own_is_added_in_that_order(db):
    db.execute("CREATE TABLE t AS SELECT id, id / 7.0::float8 AS v FROM generate_series(1, 300) id")
    db.create("result", "SELECT sum(v ORDER BY id DESC) FROM t")
    db.check_each(["DELETE FROM t WHERE id % 7 = 1"], "result")


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("smallint", "(random() - 0.5) * 65000"),
        ("int", "(random() - 0.5) * 4e9 / 10 ^ (k % 9)"),
        ("bigint", "(random() - 0.5) * 1e19 / 10 ^ (k % 19)"),
        ("numeric(12, 3)", "random() * 10 ^ (k % 12 - 3)"),
        ("numeric", "round((random() * 10 ^ (k - 20))::numeric, (random() * 30)::int)"),
    ],
)
def test_a_variance_of_exact_numbers_has_the_digits_of_postgresql(db, type_, value):
    db.execute(f"CREATE TABLE t (id int, k int, v {type_}); SELECT setseed(0.5)")
    calls = "variance(v), var_pop(v), stddev(v), stddev_pop(v), sum(v), avg(v)"
    db.create("grouped", f"SELECT k, {calls} FROM t GROUP BY k")
    db.create("whole", f"SELECT {calls} FROM t")
    fill = f"INSERT INTO t SELECT id, k, {value} FROM generate_series(1, 8) id, generate_series(0, 59) k"
    changes = [fill, "DELETE FROM t WHERE id > 1 + k % 4", "UPDATE t SET v = 5 WHERE k < 8"]
    if type_ == "numeric":
        changes += ["UPDATE t SET v = 'NaN' WHERE id = 1 AND k < 4", "UPDATE t SET v = '-inf' WHERE k IN (4, 5)"]
    db.check_each([*changes, "UPDATE t SET v = NULL WHERE id = 1"], "grouped", "whole")


@pytest.mark.parametrize("type_", ["smallint", "int", "bigint"])
def test_bits_and_booleans_follow_their_rows(db, type_):
    db.execute(f"CREATE TABLE t (v {type_})")
    db.create("result", "SELECT bit_and(v), bit_or(v), bit_xor(v), bool_and(v > 0), bool_or(v < 0) FROM t")
    inserts = [f"INSERT INTO t VALUES ({value})" for value in ("NULL", 7, 5, -32768, -1, 5)]
    db.check_each([*inserts, *(f"DELETE FROM t WHERE v = {value}" for value in (7, 5, -32768, -1))], "result")


MIXED = [
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY v), percentile_disc(0.3) WITHIN GROUP (ORDER BY v DESC)",
    "percentile_cont(ARRAY[0, 0.1, 1 / 3.0, 1]) WITHIN GROUP (ORDER BY f DESC) FILTER (WHERE id % 3 > 0)",
    "percentile_cont(0.7) WITHIN GROUP (ORDER BY v * interval '1 day 7 seconds'), count(*)",
    "percentile_disc('{0.5, 0.9}'::float8[]) WITHIN GROUP (ORDER BY t COLLATE \"C\"), max(t)",
    "trim_scale(percentile_disc(0.5) WITHIN GROUP (ORDER BY n)), trim_scale(mode() WITHIN GROUP (ORDER BY n)) AS most",
    "percentile_disc('{{0.5}, {NULL}}'::float8[]) WITHIN GROUP (ORDER BY v), sum(n)",
    "mode() WITHIN GROUP (ORDER BY t DESC) FILTER (WHERE v > 3), string_agg(DISTINCT t, ',' ORDER BY t), sum(n)",
    "array_agg(DISTINCT 12 / v ORDER BY 12 / v) FILTER (WHERE v <> 0), jsonb_object_agg(DISTINCT id % 3, true)",
    "count(DISTINCT (v, t)) FILTER (WHERE v > 7), count(DISTINCT (t, n)) AS pairs",
    "(array_agg(t ORDER BY v DESC, id))[1] AS t, (array_agg(f ORDER BY v DESC, id))[1] AS f",
    "(array_agg(t ORDER BY id) FILTER (WHERE v = 2))[2] AS second, (array_agg(v ORDER BY id DESC))[:3] AS last",
    "(array_agg(v ORDER BY id))[1] AS first, cardinality(array_agg(v ORDER BY id)), (array_agg(t ORDER BY id))[2:]",
    "string_agg(t, '' ORDER BY id) FILTER (WHERE v = 1), json_agg(v ORDER BY id) FILTER (WHERE v = 2), avg(v)",
    "string_agg(t, '' ORDER BY id), sum(v), min(t), variance(n)",
]


def random_rows(first, last):
    return f"""INSERT INTO t SELECT id, round(nullif(floor(random() * 4), 3)::numeric, id % 2),
            nullif(floor(random() * 12), 11), nullif(chr(97 + (random() * 5)::int), 'c'),
            round((random() * 5)::int, id % 3), ('{{NaN, inf, -inf, 0.1, 2, 3.7, 9, 11}}'::float8[])[1 + id % 9]
        FROM generate_series({first}, {last}) id"""


@pytest.mark.parametrize("aggregates", MIXED)
def test_the_parts_of_a_group_come_together_for_any_key(db, aggregates):
    db.execute("CREATE TABLE t (id int, k numeric, v int, t text, n numeric, f float8); SELECT setseed(0.25)")
    db.execute(random_rows(1, 30))
    db.create("spelled", f"SELECT trim_scale(k) AS key, {aggregates} FROM t GROUP BY k")
    db.create("sets", f"SELECT k::int AS key, {aggregates} FROM t GROUP BY ROLLUP (k::int)")
    changes = [
        random_rows(31, 34),
        "DELETE FROM t WHERE id % 4 = 0",
        random_rows(35, 90),
        "UPDATE t SET v = v - 5, f = -f WHERE id % 2 = 0",
        "UPDATE t SET k = 7 WHERE k = 1",
        "UPDATE t SET v = NULL, t = NULL, n = NULL, f = NULL WHERE k IS NULL",
        "DELETE FROM t WHERE v < 6",
        "DELETE FROM t",
        random_rows(1, 3),
    ]
    db.check_each(changes, "spelled", "sets")


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("positive", "id % 5 + 1"),
        ("mood", "(enum_range(NULL::mood))[id % 3 + 1]"),
        ("some_mood", "(enum_range(NULL::mood))[id % 3 + 1]"),
        ("varchar(3)", "id % 7"),
        ("char(3)", "id % 7"),
        ('text COLLATE "und-x-icu"', "(ARRAY['a', 'B', 'c', 'D'])[id % 4 + 1]"),
        ("text", "(SELECT string_agg(md5((id % 4 * 999 + n)::text), '') FROM generate_series(1, 200) n)"),
        ("pair", "ROW(nullif(id % 3, 0), nullif(id % 2, 0))::pair"),
        ("timestamptz(0)", "to_timestamp(id % 9)"),
    ],
)
def test_the_parts_of_a_group_keep_the_type_and_the_collation_of_their_values(db, type_, value):
    if "icu" in type_:
        db.skip_without_icu()
    db.execute(f"""CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0); CREATE TYPE pair AS (a int, b int);
        CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad'); CREATE DOMAIN some_mood AS mood;
        CREATE TABLE t (id int, v {type_})""")
    calls = [
        "percentile_disc(0.4) WITHIN GROUP (ORDER BY v) FILTER (WHERE id > 3)",
        "percentile_disc(ARRAY[0, 0.8]) WITHIN GROUP (ORDER BY v DESC)",
        "mode() WITHIN GROUP (ORDER BY v) FILTER (WHERE id > 3)",
        "array_agg(DISTINCT v)",
        "array_agg(DISTINCT v) FILTER (WHERE id > 3)",
        "(array_agg(v ORDER BY v DESC) FILTER (WHERE id > 3))[1]",
        "(array_agg(v ORDER BY id))[2]",
    ]
    names = [f"result_{number}" for number in range(len(calls))]
    for name, call in zip(names, calls, strict=True):
        db.create(name, f"SELECT id % 2 AS k, count(*), {call} FROM t GROUP BY 1")
    inserts = [f"INSERT INTO t SELECT id, {value} FROM generate_series({ids}) id" for ids in ("1, 4", "5, 20")]
    db.check_each([*inserts, "DELETE FROM t WHERE id % 3 = 0 OR id > 13"], *names)


def test_immutable_rows_of_a_split_group_stay(db):
    db.execute("CREATE TABLE t AS SELECT id % 2 AS k, id::float8 AS v FROM generate_series(1, 6) id")
    query = "SELECT k, sum(v), percentile_cont(0.5) WITHIN GROUP (ORDER BY v) AS median FROM t GROUP BY k"
    db.create("result", query, immutable_where="k = 0")
    db.execute("DELETE FROM t WHERE v < 3")
    assert db.refresh("result").action == "incremental"
    assert db.rows("TABLE result ORDER BY k") == [(0, 12, 4), (1, 8, 4)]


def test_a_key_of_a_split_group_does_not_outlive_its_rows(db):
    db.execute("CREATE TABLE t (k numeric, v int NOT NULL); INSERT INTO t VALUES (1.0, 1), (1.00, 2), (1.000, 3)")
    calls = "percentile_disc(0) WITHIN GROUP (ORDER BY v), (array_agg(v ORDER BY v))[1], array_agg(DISTINCT v) AS list"
    db.create("result", f"SELECT k, {calls} FROM t GROUP BY k")
    db.check_each(["DELETE FROM t WHERE v < 3", "UPDATE t SET k = 1"], "result")


def test_a_live_view_shows_a_split_group_with_its_pending_changes(db):
    db.execute("CREATE TABLE t (id int, k numeric, v int, t text, n numeric, f float8); SELECT setseed(0.25)")
    db.execute(random_rows(1, 30))
    query = f"SELECT k::int AS key, sum(v::float8) AS total, {MIXED[0]}, {MIXED[6]}, {MIXED[9]} FROM t GROUP BY 1"
    db.create("result", query)
    db.execute("SELECT freshet.create_live_view('live', 'result')")
    db.execute(f"{random_rows(31, 40)}; DELETE FROM t WHERE id < 9")
    db.assert_same("live", query)
