"""Several frames over one order, aggregates of whole partitions beside them, and filters on their ranks."""

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.model import Expr, Group, Type, commas
from queries.generator.wide.windows import partition, positional_function

GROUP = Group()

WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
BOUNDS = [
    "UNBOUNDED PRECEDING",
    "BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
    "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
    "2 PRECEDING",
    "BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
]


def total(b, columns):
    return aggregate(b.random, columns, over=f"({partition(b, columns)})")


def framed_calls(b, columns, name):
    """Calls over the window of this name, under which only identical rows may tie."""
    calls = []
    for _ in range(b.pick(1, 2, 3)):
        frame = b.pick("", WHOLE, f"ROWS {b.pick(*BOUNDS)}", f"ROWS {b.pick(*BOUNDS)}", f"GROUPS {b.pick(*BOUNDS)}")
        calls.append(positional_function(b, columns, f"({name} {frame})"))
    return calls


def total_order(b, columns, name):
    return f"WINDOW {name} AS ({partition(b, columns[:1])}ORDER BY {scalars.ordering(b.random, columns[::-1])})"


@GROUP.operator(2)
def frames_over_one_order(b):
    source, name = b.source(), b.name("win")
    columns = b.some(source.columns, 2, 3)
    calls = framed_calls(b, columns, name) + [total(b, columns) for _ in range(b.pick(0, 0, 1))]
    return b.select(columns + calls, f"FROM {source} {total_order(b, columns, name)}", source.rows)


@GROUP.operator()
def totals_of_partitions(b):
    source = b.source()
    calls = [total(b, source.columns) for _ in range(b.pick(1, 2, 3))]
    return b.select(b.some(source.columns, 1, 3) + calls, f"FROM {source}{b.maybe_where(source.columns)}", source.rows)


@GROUP.operator()
def first_rows_with_other_calls(b):
    source, name = b.source(), b.name("win")
    columns = b.some(source.columns, 2, 3)
    calls = b.pick(framed_calls(b, columns, name)[:1], [total(b, columns)])
    place = Expr(f"{b.pick('row_number', 'rank', 'dense_rank')}() OVER {name}", Type.INT)
    ranked = b.source(
        b.select([*columns, *calls, place], f"FROM {source} {total_order(b, columns, name)}", source.rows)
    )
    return b.select(
        ranked.columns, f"FROM {ranked} WHERE {ranked.columns[-1]} {b.pick('= 1', '<= 2')}", source.rows * 0.6
    )


@GROUP.operator()
def rows_at_their_extreme(b):
    source = b.source()
    value = scalars.column(b.random, source.columns, b.pick(Type.INT, Type.DATE, Type.TEXT))
    extreme = Expr(
        f"{b.pick('min', 'max')}({value}) OVER (PARTITION BY {commas(b.some(source.columns, 1, 2))})", value.type
    )
    rows = b.source(b.select([*b.some(source.columns, 1, 2), value, extreme], f"FROM {source}", source.rows))
    return b.select(rows.columns, f"FROM {rows} WHERE {rows.columns[-2]} = {rows.columns[-1]}", source.rows * 0.5)
