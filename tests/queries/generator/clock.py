"""The clock, in every place where an expression can stand.

These queries have a day that changes with each microsecond of `now()`, among the dates that the tables hold. A test
chooses the day by the transaction that it refreshes in, so the day moves forward and back between rounds.
"""

from contextlib import contextmanager

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.core import group_keys
from queries.generator.model import Expr, Group, Type, commas

CLOCK = Group()

DAYS = 5
DAY_NUMBER = f"(extract(microseconds FROM now())::int % {DAYS})"
TODAY = f"(DATE '2024-02-27' + {DAY_NUMBER})"

# In a template, d and e are dates of the row, and p is a condition on the row.
TESTS = [
    "{d} > {today}",
    "{d} >= {today} - 1",
    "{today} >= {d}",
    "{d} = {today}",
    "{d} <> {today}",
    "{d} BETWEEN {today} - 1 AND {today} + 1",
    "({d} < {today} OR {p})",
    "({d} < {today} OR {e} > {today} + 1)",
    "({d} <= {today}) IS NOT TRUE",
    "{d} + interval '12 hours' > {today}",
    "{d} < nullif({today}, DATE '2024-02-29')",
    "{today} - {d} <= 1",
    "{d}::timestamp - {today}::timestamp < interval '36 hours'",
    "extract(day FROM {today}::timestamp - {d}::timestamp) < 1",
    "daterange({d}, {d} + 2) @> {today}",
    "({today} - {d}) % 2 = 0",
    "greatest({d}, {today}) > {e}",
]


@contextmanager
def on_some_day(db, random, query):
    """Runs the block in a transaction that has a random day, if the query reads the clock."""
    if DAY_NUMBER not in str(query):
        yield
        return
    day = random.randrange(DAYS)
    while True:
        with db.transaction():
            if db.value(f"SELECT {DAY_NUMBER}") == day:
                yield
                return


def clock_test(b, columns, today=TODAY):
    d, e = scalars.value(b.random, columns, Type.DATE), scalars.column(b.random, columns, Type.DATE)
    return b.pick(*TESTS).format(d=d, e=e, p=scalars.condition(b.random, columns), today=today)


def clock_value(b, columns):
    x, d = scalars.column(b.random, columns), scalars.column(b.random, columns, Type.DATE)
    return b.pick(
        Expr(f"({clock_test(b, columns)})", Type.BOOL),
        Expr(f"CASE WHEN {clock_test(b, columns)} THEN {x} END", x.type),
        Expr(f"CASE WHEN {clock_test(b, columns)} THEN 1 WHEN {clock_test(b, columns)} THEN 2 ELSE 0 END", Type.INT),
        Expr(f"({TODAY} - {d})", Type.INT),
        Expr(f"least({d}, {TODAY})", Type.DATE),
        Expr(TODAY, Type.DATE),
    )


def with_clock(b, source):
    """Some columns of the source, and values of the clock that an expression may read as if they were columns."""
    return [*b.some(source.columns, 1, 1), clock_value(b, source.columns), clock_value(b, source.columns)]


@CLOCK.operator(2)
def clock_in_where(b):
    source = b.source()
    scope = source.columns + (list(b.outer) if b.chance(0.5) else [])
    others = f" AND {b.condition(source.columns)}" if b.chance(0.4) else ""
    return b.select(source.columns, f"FROM {source} WHERE {clock_test(b, scope)}{others}", source.rows * 0.6)


@CLOCK.operator(2)
def clock_in_select_list(b):
    source = b.source()
    return b.select(with_clock(b, source), f"FROM {source}", source.rows, b.pick("SELECT", "SELECT", "SELECT DISTINCT"))


@CLOCK.operator(2)
def clock_in_group(b):
    source = b.source()
    keys = b.pick([], group_keys(b, source), [clock_value(b, source.columns), *b.some(source.columns, 0, 1)])
    counted = Expr(f"count(*) FILTER (WHERE {clock_test(b, source.columns)})", Type.INT)
    outputs = [*keys, counted, aggregate(b.random, with_clock(b, source))]
    rest = f"FROM {source}"
    if keys:
        rest += " GROUP BY " + b.pick("{}", "{}", "{}", "ROLLUP ({})").format(commas(keys))
    return b.select(outputs, rest, min(source.rows, 5 ** len(keys)))


@CLOCK.operator()
def clock_in_window(b):
    source = b.source()
    scope = with_clock(b, source)
    partition, order = b.random.sample(scope, 2)
    call = aggregate(b.random, scope, over=f"(PARTITION BY {partition} ORDER BY {order})")
    return b.select([*b.some(source.columns), call], f"FROM {source}", source.rows)


@CLOCK.operator(2)
def clock_in_join(b):
    left, right = (side.source() for side in b.sides())
    columns = left.columns + right.columns
    shifted = f"{clock_value(b, left.columns)}::text = {scalars.column(b.random, right.columns)}::text"
    on = f"{scalars.equality(b.random, left.columns, right.columns)} AND {b.pick(clock_test(b, columns), shifted)}"
    kind = b.pick("JOIN", "LEFT JOIN", "LEFT JOIN", "FULL JOIN")
    rows = max(left.rows * right.rows * 0.2, left.rows + right.rows)
    return b.select(b.some(columns, 2, 5), f"FROM {left} {kind} {right} ON {on}", rows)


@CLOCK.operator()
def clock_in_one_row(b):
    source, name = b.source(), b.name("r")
    today = Expr(f"{name}.today", Type.DATE)
    rest = f"FROM {source}, (SELECT {TODAY} AS today) {name} WHERE {clock_test(b, source.columns, today)}"
    return b.select(b.some([*source.columns, today]), rest, source.rows * 0.6)


@CLOCK.operator()
def clock_in_function(b):
    source, name = b.source(), b.name("r")
    day = scalars.column(b.random, source.columns, Type.DATE)
    rest = f"FROM {source} {b.pick('JOIN', 'LEFT JOIN')} generate_series(1, ({TODAY} - {day}) % 3) {name} (n) ON true"
    return b.select([*b.some(source.columns), Expr(f"{name}.n", Type.INT)], rest, source.rows * 1.5)
