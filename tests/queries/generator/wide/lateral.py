"""LATERAL subqueries and functions, and set-returning functions in the select list."""

from queries.generator import scalars
from queries.generator.aggregates import aggregates
from queries.generator.core import select_from
from queries.generator.model import Expr, Group, Source, Type

GROUP = Group()


def attach(b, left, right):
    on = scalars.condition(b.random, right.columns)
    sql = b.pick(
        f"{left}, LATERAL {right}",
        f"{left} JOIN LATERAL {right} ON {on}",
        f"{left} LEFT JOIN LATERAL {right} ON true",
        f"{left} LEFT JOIN LATERAL {right} ON {on}",
    )
    return select_from(b, Source(sql, left.columns + right.columns, left.rows * right.rows))


@GROUP.operator(3)
def lateral_subquery(b):
    main, nested = b.sides()
    left = main.source()
    inner = nested.under(left).source()
    where, share = scalars.link(b.random, inner.columns, left.columns)
    rest, outputs = f"FROM {inner} WHERE {where}", b.some(inner.columns, 1, 3)
    right = b.pick(
        b.select([*outputs, scalars.value(b.random, left.columns + inner.columns)], rest, inner.rows * share),
        b.select(outputs, f"{rest} ORDER BY {scalars.ordering(b.random, outputs)} LIMIT {b.pick(1, 2)}", 2),
        b.select(aggregates(b.random, inner.columns), rest, 1),
    )
    return attach(b, left, b.source(right))


def set_returning_call(b, columns):
    """Gives up to three rows, and for some arguments none."""
    x = scalars.column(b.random, columns)
    return b.pick(
        Expr(f"generate_series(1, ({scalars.column(b.random, columns, Type.INT)} % 4)::int)", Type.INT),
        Expr(f"unnest(ARRAY[{x}, {scalars.value(b.random, columns, x.type)}])", x.type),
        Expr(f"unnest(string_to_array(left({x}::text, 3), NULL))", Type.TEXT),
        Expr(f"jsonb_array_elements_text(jsonb_build_array({x}, 1))", Type.TEXT),
    )


@GROUP.operator(2)
def lateral_function(b):
    left, alias = b.source(), b.name("f")
    call = set_returning_call(b, left.columns)
    item, place = Expr(f"{alias}.item", call.type), Expr(f"{alias}.place", Type.INT)
    plain = Source(f"{call} {alias} (item)", [item], 2)
    numbered = Source(f"{call} WITH ORDINALITY {alias} (item, place)", [item, place], 2)
    return attach(b, left, b.pick(plain, numbered))


@GROUP.operator()
def set_returning_functions_in_select_list(b):
    source = b.source()
    calls = [set_returning_call(b, source.columns) for _ in range(b.pick(1, 1, 2))]
    return b.select(b.some(source.columns, 1, 2) + calls, f"FROM {source}", source.rows * 2)
