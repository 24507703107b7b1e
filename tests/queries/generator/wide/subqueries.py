"""EXISTS, IN, ANY, ALL, scalar and ARRAY subqueries, in each place where they may stand."""

from dataclasses import replace

from queries.generator import scalars
from queries.generator.aggregates import aggregate, aggregates
from queries.generator.core import select_from
from queries.generator.model import Expr, Group, Source, Type, commas

GROUP = Group()


def body(b, outer):
    """A subquery's source, and its text from FROM on: correlated in any way, or not at all."""
    if b.chance(0.25):
        inner = b.uncorrelated().source()
        return inner, f"FROM {inner} WHERE {scalars.condition(b.random, inner.columns)}"
    below = b.under(outer)
    inner = below.source()
    where, _ = scalars.link(b.random, inner.columns, outer.columns)
    if b.chance(0.15):
        where += f" AND {two_levels_down(below, inner, outer)}"
    return inner, f"FROM {inner} WHERE {where}"


def two_levels_down(b, middle, top):
    bottom = replace(b, depth=0).under(middle).source()
    near, far = (scalars.link(b.random, bottom.columns, level.columns)[0] for level in (middle, top))
    return f"{b.pick('', 'NOT ')}EXISTS (SELECT FROM {bottom} WHERE {near} AND {far})"


def exists(b, outer):
    _, rest = body(b, outer)
    return Expr(f"({b.pick('', '', 'NOT ')}EXISTS (SELECT {rest}))", Type.BOOL)


def quantified(b, outer):
    inner, rest = body(b, outer)
    x, y = scalars.pair(b.random, outer.columns, inner.columns)
    test = b.pick("IN", "IN", "NOT IN", "NOT IN", "<= ANY", "<> ANY", ">= ALL", "= ALL")
    return Expr(f"({x} {test} (SELECT {y} {rest}))", Type.BOOL)


def row_in(b, outer):
    inner, rest = body(b, outer)
    xs, ys = zip(*(scalars.pair(b.random, outer.columns, inner.columns) for _ in range(2)), strict=True)
    return Expr(f"(({commas(xs)}) {b.pick('IN', 'NOT IN')} (SELECT {commas(ys)} {rest}))", Type.BOOL)


def scalar_aggregate(b, outer):
    inner, rest = body(b, outer)
    result = aggregate(b.random, inner.columns)
    return Expr(f"(SELECT {result} {rest})", result.type)


def scalar_first(b, outer):
    inner, rest = body(b, outer)
    keys = b.some(inner.columns, 1, 2)
    return Expr(f"(SELECT {keys[-1]} {rest} ORDER BY {scalars.ordering(b.random, keys)} LIMIT 1)", keys[-1].type)


def array(b, outer):
    inner, rest = body(b, outer)
    element = scalars.column(b.random, inner.columns)
    return Expr(f"left(ARRAY(SELECT {element} {rest} ORDER BY 1)::text, 200)", Type.TEXT)


def subquery(b, outer):
    return b.pick(exists, exists, quantified, quantified, row_in, scalar_aggregate, scalar_first, array)(b, outer)


def subquery_condition(b, outer):
    result = subquery(b, outer)
    if result.type != Type.BOOL:
        other = scalars.column(b.random, outer.columns, result.type)
        return f"{other} {b.pick('<=', '>=', '<>', 'IS DISTINCT FROM')} {result}"
    either = f"({result} OR NOT ({scalars.condition(b.random, outer.columns)}))"
    return b.pick(result, result, either, f"{result} IS NOT FALSE")


@GROUP.operator(5)
def subquery_in_where(b):
    main, nested = b.sides()
    source = main.source()
    return b.select(b.some(source.columns), f"FROM {source} WHERE {subquery_condition(nested, source)}", source.rows)


@GROUP.operator(4)
def subqueries_in_select_list(b):
    main, *nested = b.sides(b.pick(2, 2, 3))
    source = main.source()
    outputs = b.some(source.columns, 1, 3) + [subquery(side, source) for side in nested]
    return b.select(outputs, f"FROM {source}", source.rows)


@GROUP.operator()
def subquery_in_having(b):
    main, nested = b.sides()
    source = main.source()
    keys = b.some(source.columns, 1, 2)
    groups = replace(source, columns=keys, rows=min(source.rows, 5 ** len(keys)))
    if b.chance(0.5):
        having = subquery_condition(nested, groups)
    else:
        having = f"count(*) <= (SELECT count(*) {body(nested, groups)[1]})"
    rest = f"FROM {source} GROUP BY {commas(keys)} HAVING {having}"
    return b.select(keys + aggregates(b.random, source.columns), rest, groups.rows)


@GROUP.operator()
def subquery_in_aggregate(b):
    main, nested = b.sides()
    source = main.source()
    key = scalars.column(b.random, source.columns)
    counted = Expr(f"count({key}) FILTER (WHERE {subquery_condition(nested, source)})", Type.INT)
    return b.select([key, counted], f"FROM {source} GROUP BY {key}", min(source.rows, 5))


@GROUP.operator(2)
def subquery_in_on(b):
    *sides, nested = b.sides(3)
    left, right = (side.source() for side in sides)
    on, share = scalars.link(b.random, left.columns, right.columns)
    pairs = Source("", left.columns + right.columns, max(left.rows * right.rows * share, left.rows))
    kind = b.pick("JOIN", "LEFT JOIN", "RIGHT JOIN")
    return select_from(b, replace(pairs, sql=f"{left} {kind} {right} ON {on} AND {subquery_condition(nested, pairs)}"))
