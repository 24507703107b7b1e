"""Aggregate calls whose result does not depend on the order of their input."""

from queries.generator import scalars
from queries.generator.model import Expr, Type

# Each is the argument's type (None for any), the result's (None for the same) and a template, in which
# `tail` stands for FILTER and OVER. trim_scale mixes the scales within a sum.
WINDOWABLE = [
    (None, Type.INT, "count(*){tail}"),
    (None, Type.INT, "count(*){tail}"),
    (None, Type.INT, "count({x}){tail}"),
    (Type.INT, None, "sum({x}){tail}::bigint"),
    (Type.INT, None, "sum({x}){tail}::bigint"),
    (Type.INT, Type.TEXT, "avg({x}){tail}::text"),
    (Type.INT, None, "min({x}){tail}"),
    (Type.INT, None, "max({x}){tail}"),
    (Type.INT, None, "bit_or({x}){tail}"),
    (Type.NUMERIC, None, "sum({x}){tail}"),
    (Type.NUMERIC, None, "round(avg({x}){tail}, 2)"),
    (Type.NUMERIC, None, "max({x}){tail}"),
    (Type.TEXT, None, "min({x}){tail}"),
    (Type.DATE, None, "max({x}){tail}"),
    (Type.BOOL, None, "bool_and({x}){tail}"),
    (Type.BOOL, None, "bool_or({x}){tail}"),
]
GROUPED_ONLY = [
    (Type.NUMERIC, Type.TEXT, "sum(trim_scale({x})){tail}::text"),
    (Type.NUMERIC, Type.TEXT, "avg(trim_scale({x})){tail}::text"),
    (Type.NUMERIC, None, "round(var_pop({x}){tail}, 2)"),
    (None, Type.INT, "count(DISTINCT {x}){tail}"),
    (None, Type.INT, "count(DISTINCT {x}){tail}"),
    (Type.INT, None, "sum(DISTINCT {x}){tail}::bigint"),
    (Type.NUMERIC, Type.TEXT, "avg(DISTINCT {x}){tail}::text"),
    (Type.TEXT, None, "left(string_agg({x}, ',' ORDER BY {x}){tail}, 200)"),
    (None, Type.TEXT, "left(array_agg(DISTINCT {x} ORDER BY {x} DESC){tail}::text, 200)"),
    (None, Type.TEXT, "md5(jsonb_agg({x} ORDER BY {x}){tail}::text)"),
    (None, None, "percentile_disc(0.5) WITHIN GROUP (ORDER BY {x}){tail}"),
]


def aggregate(random, columns, over=None):
    """With `over`, a window function call."""
    argument_type, result_type, template = random.choice(WINDOWABLE if over else WINDOWABLE + GROUPED_ONLY)
    x = scalars.value(random, columns, argument_type)
    tail = f" FILTER (WHERE {scalars.condition(random, columns)})" if random.random() < 0.2 else ""
    if over:
        tail += f" OVER {over}"
    return Expr(template.format(x=x, tail=tail), result_type or x.type)


def aggregates(random, columns, most=3):
    return [aggregate(random, columns) for _ in range(random.randint(1, most))]
