"""Aggregates equal their query as text, whatever has come and gone."""

import pytest

SUMS = "SELECT sum(v), avg(v), count(v), min(v), max(v) FROM t"


@pytest.mark.parametrize(
    ("type_", "resident", "visitor"),
    [
        ("float8", "1.5", "1e20"),
        ("float4", "1.5", "1e20"),
        ("float8", "1.5", "NaN"),
        ("float8", "1.5", "Infinity"),
        ("numeric", "1.5", "NaN"),
        ("numeric", "1.5", "Infinity"),
        ("numeric", "Infinity", "-Infinity"),
        ("numeric", "1.5", "0.00001"),
        ("numeric", "1.5", "1e100"),
        ("numeric(8, 2)", "1.5", "NaN"),
        ("smallint", "32767", "32767"),
        ("int", "-1", "-2147483648"),
        ("bigint", "9223372036854775807", "9223372036854775807"),
        ("bigint", "1", "-9223372036854775808"),
        ("interval", "1 month 1 second", "-3 days"),
    ],
)
def test_a_sum_recovers_when_an_extreme_value_has_come_and_gone(db, type_, resident, visitor):
    db.execute(f"CREATE TABLE t (id int, v {type_}); INSERT INTO t VALUES (1, '{resident}')")
    db.create("whole", SUMS)
    db.create("grouped", f"{SUMS} GROUP BY id > 0")
    visits = [f"INSERT INTO t VALUES (2, '{visitor}'), (3, '{visitor}')", "DELETE FROM t WHERE id = 2"]
    db.check_each([*visits, "DELETE FROM t WHERE id = 3"], "whole", "grouped")


def test_a_sum_has_the_scale_of_the_values_that_are_left(db):
    db.execute("CREATE TABLE t (id int, v numeric); INSERT INTO t VALUES (1, 1), (2, 2.5), (3, 3.000), (4, 4.000)")
    db.create("sums", SUMS)
    deletes = [f"DELETE FROM t WHERE id = {number}" for number in (4, 3, 2)]
    db.check_each([*deletes, "UPDATE t SET v = 1.00", "UPDATE t SET v = 1"], "sums")


def test_a_sum_of_nulls_is_null_and_a_sum_that_cancels_is_zero(db):
    db.execute("CREATE TABLE t (id int, v int)")
    db.create("whole", SUMS)
    db.create("grouped", f"{SUMS} GROUP BY id > 0")
    assert db.rows("TABLE whole") == [(None, None, 0, None, None)]
    statements = [
        "INSERT INTO t VALUES (1, NULL)",
        "INSERT INTO t VALUES (2, 5), (3, -5)",
        "DELETE FROM t WHERE id > 1",
        "DELETE FROM t",
    ]
    db.check_each(statements, "whole", "grouped")


AGGREGATES = [
    "min(v), max(v), max(t) AS last",
    "count(DISTINCT v), sum(DISTINCT v), avg(DISTINCT v), count(DISTINCT t) AS texts, count(*) AS n",
    "count(DISTINCT (v, t)), count(ROW(v, t)) AS n",
    "count(*) FILTER (WHERE v > 1), sum(v) FILTER (WHERE t = 'a'), max(v) FILTER (WHERE false)",
    "sum(v::money), sum(v * interval '1 hour') AS hours",
    "string_agg(t, '-' ORDER BY v DESC, t), array_agg(v ORDER BY v NULLS FIRST)",
    "json_agg(t ORDER BY id), jsonb_object_agg(id, v)",
    "bool_and(v > 1), every(t = 'a'), bit_xor(v), range_agg(int4range(v, v + 1))",
    "stddev_samp(v), var_pop(v), regr_count(v, id)",
    "percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY v), mode() WITHIN GROUP (ORDER BY t)",
    "rank(k + 1) WITHIN GROUP (ORDER BY v)",
    "product(v)",
    "own.sum(v), own.count(v)",
]


@pytest.mark.parametrize("aggregates", AGGREGATES)
def test_any_aggregate_is_incremental(db, aggregates):
    db.execute("""CREATE TABLE t (id int, k int, v int, t text);
        CREATE AGGREGATE product(int) (sfunc = int4mul, stype = int);
        CREATE SCHEMA own; CREATE AGGREGATE own.sum(int) (sfunc = int4larger, stype = int);
        CREATE AGGREGATE own.count(int) (sfunc = int4smaller, stype = int)""")
    db.create("result", f"SELECT k, {aggregates} FROM t GROUP BY k")
    statements = [
        "INSERT INTO t VALUES (1, 1, 1, 'a'), (2, 1, 3, 'b'), (3, 1, 3, 'a'), (4, NULL, 2, NULL), (5, 2, NULL, NULL)",
        "DELETE FROM t WHERE id = 2",
        "UPDATE t SET k = NULL WHERE id = 3",
        "UPDATE t SET v = 7, t = 'c' WHERE id IN (1, 5)",
        "DELETE FROM t WHERE k IS NULL",
    ]
    db.check_each(statements, "result")


def test_an_unordered_aggregate_leaves_no_stale_row(db):
    db.execute("CREATE TABLE t AS SELECT id, id % 2 AS k FROM generate_series(1, 6) id")
    db.create("lists", "SELECT k, array_agg(id) AS ids FROM t GROUP BY k")
    db.execute("UPDATE t SET id = id WHERE id < 3")  # The rows move, and nothing is captured.
    db.execute("DELETE FROM t WHERE id = 3")
    assert db.refresh("lists").action == "incremental"
    assert [(k, sorted(ids)) for k, ids in db.rows("TABLE lists ORDER BY k")] == [(0, [2, 4, 6]), (1, [1, 5])]


def test_a_group_that_having_hides_is_still_counted(db):
    db.execute("CREATE TABLE t (k int, v int)")
    db.create("busy", "SELECT k, sum(v) FROM t GROUP BY k HAVING count(*) = 3")
    inserts = [f"INSERT INTO t VALUES (1, {v})" for v in range(1, 5)]
    db.check_each([*inserts, "DELETE FROM t WHERE v = 1", "DELETE FROM t WHERE v = 2"], "busy")
