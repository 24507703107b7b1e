"""LIMIT, OFFSET and WITH TIES."""

from queries.generator import scalars
from queries.generator.model import Group

GROUP = Group()


@GROUP.operator(2)
def limit_and_offset(b):
    source = b.source()
    keys = b.some(source.columns)
    count = b.pick(1, 3, 5, 8)
    clause = b.pick(f"LIMIT {count}", f"LIMIT {count}", f"LIMIT {count} OFFSET {b.pick(1, 2)}", "OFFSET 1")
    rest = f"FROM {source} ORDER BY {scalars.ordering(b.random, keys)} {clause}"
    return b.select(b.some(keys), rest, min(source.rows, count) if "LIMIT" in clause else source.rows)


@GROUP.operator()
def with_ties(b):
    source = b.source()
    order = scalars.ordering(b.random, b.some(source.columns, 1, 2))
    rest = f"FROM {source} ORDER BY {order} FETCH FIRST {b.pick(1, 2, 5)} ROWS WITH TIES"
    return b.select(b.some(source.columns), rest, source.rows * 0.6)
