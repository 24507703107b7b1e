"""DISTINCT, the set operations and grouping sets."""

from queries.generator import scalars
from queries.generator.aggregates import aggregates
from queries.generator.core import set_operation
from queries.generator.model import Expr, Group, Type, commas

GROUP = Group()


@GROUP.operator(2)
def distinct(b):
    source = b.source()
    outputs = [scalars.value(b.random, source.columns) for _ in range(b.pick(1, 2, 3))]
    return b.select(outputs, f"FROM {source}", min(source.rows, 5 ** len(outputs)), head="SELECT DISTINCT")


@GROUP.operator(2)
def distinct_on(b):
    source = b.source()
    outputs = b.some(source.columns)
    keys = outputs[: b.pick(1, 1, 2)]
    rest = f"FROM {source} ORDER BY {scalars.ordering(b.random, outputs)}"
    return b.select(outputs, rest, min(source.rows, 5 ** len(keys)), head=f"SELECT DISTINCT ON ({commas(keys)})")


@GROUP.operator()
def union(b):
    return set_operation(b, "UNION", b.pick(2, 2, 3))


@GROUP.operator(2)
def intersect(b):
    return set_operation(b, b.pick("INTERSECT", "INTERSECT ALL"), width=b.pick(1, 2))


@GROUP.operator(2)
def except_(b):
    return set_operation(b, b.pick("EXCEPT", "EXCEPT ALL"))


@GROUP.operator(2)
def grouping_sets(b):
    source = b.source()
    keys = b.some(source.columns, 1, 2)
    sets = b.pick(
        f"ROLLUP ({commas(keys)})",
        f"CUBE ({commas(keys)})",
        f"GROUPING SETS ({commas(keys)}, ())",
        f"GROUPING SETS (({commas(keys)}), {keys[0]}, {keys[0]})",
    )
    level = [Expr(f"grouping({commas(keys)})", Type.INT)] if b.chance(0.5) else []
    outputs = keys + level + aggregates(b.random, source.columns, 2)
    return b.select(outputs, f"FROM {source} GROUP BY {sets}", 2 * min(source.rows, 5 ** len(keys)))
