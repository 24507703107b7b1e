"""Left, right and full joins."""

from dataclasses import replace

from queries.generator import scalars
from queries.generator.core import join, join_using, select_from
from queries.generator.model import Expr, Group, Source, Type

GROUP = Group()


def one_sided(b, left, right):
    joined = join(b, left, right, b.pick("LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"))
    return replace(joined, rows=max(joined.rows, left.rows, right.rows))


def two_sided(b, left, right):
    """PostgreSQL runs a full join only if its condition has an equality or is constant."""
    both = left.columns + right.columns
    on = scalars.equality(b.random, left.columns, right.columns)
    also = b.pick(scalars.condition(b.random, both), scalars.link(b.random, left.columns, right.columns)[0])
    on = b.pick(on, on, on, f"{on} AND {also}", f"{on} AND {also}", "false")
    return Source(f"({left} FULL JOIN {right} ON {on})", both, left.rows * right.rows * 0.25 + left.rows + right.rows)


@GROUP.operator(4)
def left_or_right_join(b):
    return select_from(b, one_sided(b, *(side.source() for side in b.sides())))


@GROUP.operator(2)
def full_join(b):
    # PostgreSQL cannot plan every full join whose sides refer to an enclosing query.
    return select_from(b, two_sided(b, *(side.source() for side in b.uncorrelated().sides())))


@GROUP.operator()
def outer_join_using(b):
    return join_using(b.uncorrelated(), b.pick("LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))


@GROUP.operator(2)
def mixed_join_tree(b):
    first, second, third = (side.source() for side in b.uncorrelated().sides(3))
    lower, upper = b.pick(join, one_sided, two_sided), b.pick(join, one_sided, one_sided, two_sided)
    if b.chance(0.5):
        return select_from(b, upper(b, lower(b, first, second), third))
    return select_from(b, upper(b, first, lower(b, second, third)))


@GROUP.operator()
def left_join_to_a_constant(b):
    """The constant has to turn NULL where nothing matches, which an anti join then tests."""
    left, inner = (side.source() for side in b.sides())
    marker = Expr("1", Type.INT)
    right = b.source(b.select([marker, *b.some(inner.columns)], f"FROM {inner}", inner.rows))
    on, share = scalars.link(b.random, left.columns, right.columns[1:])
    where = b.pick("", f" WHERE {right.columns[0]} IS NULL")
    outputs = [*b.some(left.columns), right.columns[0]]
    return b.select(outputs, f"FROM {left} LEFT JOIN {right} ON {on}{where}", left.rows * max(right.rows * share, 1))
