"""Groups that mix floats, variances, percentiles, distinct lists and the first elements of arrays."""

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.core import group_keys
from queries.generator.model import Expr, Group, Type, commas

STATISTICS = Group()

# Each is the type of x (None for any), the result's (None for the same) and a template. `y` is an integer, `tail`
# stands for FILTER, and `order` sorts by something and then by x. The floats are quarters, whose sums are exact in any
# order. PostgreSQL's variances of them are not, so those are rounded.
CALLS = [
    (Type.INT, Type.TEXT, "sum({x} * 0.25::float8){tail}::text"),
    (Type.INT, Type.TEXT, "sum(-({x})::real){tail}::text"),
    (Type.INT, Type.TEXT, "avg({x} * 0.25::float8){tail}::text"),
    (Type.INT, Type.TEXT, "sum(DISTINCT {x} * 0.25::float8){tail}::text"),
    (Type.INT, Type.TEXT, "round((stddev({x}::float8){tail} * pi())::numeric, 4)::text"),
    (Type.INT, Type.TEXT, "round((corr({x}, {y}){tail} * pi())::numeric, 4)::text"),
    (Type.INT, Type.TEXT, "round((covar_samp({x}, {y}){tail} * pi())::numeric, 4)::text"),
    (Type.INT, Type.TEXT, "round((regr_intercept({x}, {y}){tail} * pi())::numeric, 4)::text"),
    (Type.INT, None, "regr_count({x}, {y}){tail}"),
    (Type.INT, Type.TEXT, "stddev({x}){tail}::text"),
    (Type.INT, Type.TEXT, "variance(DISTINCT {x}){tail}::text"),
    (Type.NUMERIC, Type.TEXT, "stddev_pop(trim_scale({x})){tail}::text"),
    (Type.INT, None, "bit_and({x} - 1){tail}"),
    (Type.INT, None, "bit_xor({x}){tail}"),
    (Type.TEXT, None, "string_agg(DISTINCT {x}, ',' ORDER BY {x}){tail}"),
    (None, Type.TEXT, "jsonb_agg(DISTINCT {x}){tail}::text"),
    (None, Type.INT, "count(DISTINCT ({x}, {y})){tail}"),
    (None, None, "mode() WITHIN GROUP (ORDER BY {x}{direction}){tail}"),
    (None, None, "(array_agg({x} ORDER BY {order}){tail})[1]"),
    (None, None, "(array_agg({x} ORDER BY {order}){tail})[3]"),
    (None, Type.TEXT, "(array_agg({x} ORDER BY {order}){tail})[1:2]::text"),
    (None, None, "percentile_disc({fraction}) WITHIN GROUP (ORDER BY {x}{direction}){tail}"),
    (None, Type.TEXT, "percentile_disc(ARRAY[0.9, {fraction}]) WITHIN GROUP (ORDER BY {x}){tail}::text"),
    (Type.NUMERIC, Type.TEXT, "percentile_cont({fraction}) WITHIN GROUP (ORDER BY {x}{direction}){tail}::text"),
    (Type.INT, Type.TEXT, "percentile_cont(ARRAY[{fraction}, 0.5]) WITHIN GROUP (ORDER BY {x}){tail}::text"),
    (Type.INT, Type.TEXT, "percentile_cont({fraction}) WITHIN GROUP (ORDER BY {x} * interval '1 hour'){tail}::text"),
]


def statistic(b, columns):
    argument_type, result_type, template = b.random.choice(CALLS)
    x = scalars.value(b.random, columns, argument_type)
    sql = template.format(
        x=x,
        y=scalars.value(b.random, columns, Type.INT),
        tail=f" FILTER (WHERE {scalars.condition(b.random, columns)})" if b.chance(0.25) else "",
        order=scalars.ordering(b.random, [scalars.column(b.random, columns), x]),
        direction=b.pick("", " DESC"),
        fraction=b.pick(0, 0.1, 0.25, 0.5, 0.5, 0.75, 1),
    )
    return Expr(sql, result_type or x.type)


def mixed_calls(b, columns):
    calls = [statistic(b, columns) for _ in range(b.pick(1, 1, 2, 3))]
    return calls + [aggregate(b.random, columns) for _ in range(b.pick(0, 0, 1, 2))]


@STATISTICS.operator(3)
def grouped_statistics(b):
    source = b.source()
    keys = group_keys(b, source)
    sets = f"ROLLUP ({commas(keys)})" if b.chance(0.15) else commas(keys)
    rest = f"FROM {source}{b.maybe_where(source.columns)} GROUP BY {sets}"
    return b.select(keys + mixed_calls(b, source.columns), rest, min(source.rows, 5 ** len(keys)))


@STATISTICS.operator()
def statistics_of_everything(b):
    source = b.source()
    return b.select(mixed_calls(b, source.columns), f"FROM {source}{b.maybe_where(source.columns)}", 1)


@STATISTICS.operator()
def statistic_for_each_row(b):
    outer, inner = (side.source() for side in b.sides())
    call = statistic(b, inner.columns)
    link = scalars.link(b.random, inner.columns, outer.columns)[0]
    outputs = [*b.some(outer.columns, 1, 2), Expr(f"(SELECT {call} FROM {inner} WHERE {link})", call.type)]
    return b.select(outputs, f"FROM {outer}", outer.rows)
