"""Queries far larger than models usually are work, and those past the limits are refused with the reason."""

import pytest

from harness.connection import refused


@pytest.fixture
def numbers(db):
    # Compiling the plain queries that the tables are compared with would take far longer than running them.
    db.execute("SET jit = off; CREATE TABLE t AS SELECT id, id AS v FROM generate_series(1, 5) id")
    # An unoptimized build has much larger stack frames.
    db.execute("SET max_stack_depth = '7MB'")


CHANGES = ["INSERT INTO t VALUES (6, 6); DELETE FROM t WHERE id = 1; UPDATE t SET v = 0 WHERE id = 2"]


@pytest.mark.parametrize(("join", "shape"), [("JOIN", "chain"), ("LEFT JOIN", "star")])
@pytest.mark.parametrize("key", ["2", "{n}"], ids=["same_key", "different_keys"])
def test_a_join_of_twenty_tables_follows_a_change_to_each(db, numbers, join, shape, key):
    tables = [f"t{n}" for n in range(20)]
    for table in tables:
        db.execute(f"CREATE TABLE {table} AS SELECT id, id AS v FROM generate_series(0, 29) id")
    joins = [f"{join} t{n} ON t{n}.id = t{0 if shape == 'star' else n - 1}.id" for n in range(1, 20)]
    db.create("result", f"SELECT {', '.join(f'{it}.v AS {it}' for it in tables)} FROM t0 {' '.join(joins)}")
    change = f"UPDATE t{{n}} SET v = -1 WHERE id = {key}; INSERT INTO t{{n}} VALUES (100 + {key}, 0)"
    db.check_each([";".join(change.format(n=n) for n in range(20))], "result")


def ctes(step, count):
    steps = [f"c{n + 1} AS ({step.format(f'c{n}')})" for n in range(count)]
    return f"WITH c0 AS (TABLE t), {', '.join(steps)} TABLE c{count}"


STEPS = {
    "projection": "SELECT id, v + 1 AS v FROM {0} WHERE v >= 0",
    "column_used_twice": "SELECT id, (v + v) % 7 AS v FROM (TABLE {0} OFFSET 0) s",
    "group": "SELECT id, max(v) AS v FROM {0} GROUP BY id",
    "window": "SELECT id, rank() OVER (ORDER BY v, id) AS v FROM {0}",
    "joined_to_itself": "SELECT id, (x.v + y.v) % 7 AS v FROM {0} x JOIN {0} y USING (id)",
    "left_joined_to_itself": "SELECT x.id, coalesce(y.v, x.v) AS v FROM {0} x LEFT JOIN {0} y ON y.id = x.id + 1",
    "united_with_itself": "SELECT * FROM {0} WHERE id < 3 UNION ALL SELECT * FROM {0} WHERE id >= 3",
    "searched_by_itself": "SELECT * FROM {0} WHERE id IN (SELECT id FROM {0})",
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_thirty_ctes_that_build_on_each_other_are_incremental(db, numbers, step):
    db.create("result", ctes(step, 30))
    db.check_each(CHANGES, "result")


def nested(count):
    return "SELECT * FROM (" * count + "TABLE t" + ") s" * count


def test_a_query_just_inside_the_limits_is_incremental(db, numbers):
    db.create("deep", nested(190))
    db.create("wide", " UNION ALL ".join(f"SELECT id + {n} AS id FROM t" for n in range(100)))
    db.check_each(CHANGES, "deep", "wide")


TOO_LARGE = {
    "nesting": (nested(300), "200"),
    "ctes": (ctes(STEPS["group"], 1000), "1000 deep"),
    "depth": (
        f"SELECT {', '.join(f'EXISTS (SELECT FROM t WHERE v = x.v + {n}) AS c{n}' for n in range(1200))} FROM t x",
        "1000 deep",
    ),
    "grouping_sets": (f"SELECT count(*) FROM t GROUP BY CUBE ({', '.join(f'v + {n}' for n in range(9))})", "256"),
}


@pytest.mark.parametrize(("query", "limit"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_query_past_a_limit_is_refused_with_the_reason(db, numbers, query, limit):
    with refused("0A000", naming=[limit]):
        db.create("result", query)
