"""Filters, projections, views, CTEs, inner joins, UNION ALL and GROUP BY."""

from dataclasses import replace

from queries.generator import scalars
from queries.generator.aggregates import aggregate, aggregates
from queries.generator.model import Expr, Group, Relation, Source, commas

CORE = Group()


@CORE.operator(2)
def filter_rows(b):
    source = b.source()
    return b.select(source.columns, f"FROM {source} WHERE {b.condition(source.columns)}", source.rows * 0.8)


@CORE.operator(2)
def project(b):
    source = b.source()
    scope = source.columns + (list(b.outer) if b.chance(0.3) else [])
    outputs = b.some(source.columns, 1, 2) + [scalars.value(b.random, scope) for _ in range(b.pick(0, 1, 2))]
    return b.select(outputs, f"FROM {source}", source.rows)


@CORE.operator()
def star_over_subquery(b):
    inner = b.relation()
    source = b.source(inner)
    order = f" ORDER BY {scalars.ordering(b.random, b.some(source.columns, 1, 2))}" if b.chance(0.3) else ""
    return replace(inner, sql=f"SELECT * FROM {source}{order}")


@CORE.operator()
def view(b):
    inner = b.uncorrelated().relation()
    name = b.name(f"{b.query.name}_view")
    b.query.views.append(f"CREATE VIEW {name} AS {inner.query}")
    return replace(inner, sql=name)


def with_cte(b, body):
    """`body` makes the main query from the CTE."""
    inner, name = b.relation(), b.name("w")
    main = body(replace(inner, sql=name))
    hint = b.pick("", "", "MATERIALIZED ", "NOT MATERIALIZED ")
    return replace(main, sql=f"WITH {name} AS {hint}({inner.query}) {main.sql}")


@CORE.operator()
def cte(b):
    def body(named):
        source = b.source(named)
        return b.select(b.some(source.columns), f"FROM {source}{b.maybe_where(source.columns)}", source.rows)

    return with_cte(b, body)


@CORE.operator()
def cte_used_twice(b):
    return with_cte(b, lambda named: select_from(b, join(b, b.source(named), b.source(named))))


def join(b, left, right, kind="JOIN"):
    on, share = scalars.link(b.random, left.columns, right.columns)
    return Source(f"({left} {kind} {right} ON {on})", left.columns + right.columns, left.rows * right.rows * share)


def select_from(b, source):
    return b.select(b.some(source.columns, 2, 5), f"FROM {source}{b.maybe_where(source.columns)}", source.rows)


@CORE.operator(3)
def inner_join(b):
    return select_from(b, join(b, *(side.source() for side in b.sides())))


@CORE.operator()
def join_tree(b):
    """Left-deep, right-deep or bushy."""
    sources = [side.source() for side in b.sides(b.pick(3, 3, 4))]
    while len(sources) > 1:
        at = b.random.randrange(len(sources) - 1)
        sources[at : at + 2] = [join(b, *sources[at : at + 2])]
    return select_from(b, sources[0])


@CORE.operator()
def comma_join(b):
    left, right = (side.source() for side in b.sides())
    where, share = b.pick(("true", 1), scalars.link(b.random, left.columns, right.columns))
    outputs = b.some(left.columns + right.columns)
    return b.select(outputs, f"FROM {left}, {right} WHERE {where}", left.rows * right.rows * share)


def join_using(b, kind):
    """Both sides call their key c0, and the output has the merged column."""
    left, right = (side.source() for side in b.sides())
    keys = scalars.pair(b.random, left.columns, right.columns)
    left, right = (
        b.source(b.select([key, *b.some(side.columns, 1, 2)], f"FROM {side}", side.rows))
        for key, side in zip(keys, (left, right), strict=True)
    )
    outputs = [Expr("c0", keys[0].type), *b.some(left.columns + right.columns, 1, 3)]
    return b.select(outputs, f"FROM {left} {kind} {right} USING (c0)", left.rows * right.rows * 0.3)


@CORE.operator()
def inner_join_using(b):
    return join_using(b, "JOIN")


@CORE.operator()
def join_to_values(b):
    source = b.source()
    type_ = scalars.column(b.random, source.columns).type
    rows = commas(f"({scalars.literal(b.random, type_)})" for _ in range(3))
    constants = Relation(f"VALUES {rows}, (NULL)", [Expr("column1", type_)], 4)
    return select_from(b, join(b, source, b.source(constants)))


def set_operation(b, keyword, count=2, width=3):
    """Gives every branch the types of the first."""
    first, *others = (side.source() for side in b.sides(count))
    outputs = b.some(first.columns, 1, width)
    branches = [b.select(outputs, f"FROM {first}", first.rows)]
    for source in others:
        fitted = [scalars.column(b.random, source.columns, output.type) for output in outputs]
        branches.append(b.select(fitted, f"FROM {source}{b.maybe_where(source.columns)}", source.rows))
    sql = f" {keyword} ".join(branch.sql for branch in branches)
    return Relation(sql, branches[0].columns, sum(branch.rows for branch in branches))


@CORE.operator(2)
def union_all(b):
    return set_operation(b, "UNION ALL", b.pick(2, 2, 3))


def group_keys(b, source):
    return list(dict.fromkeys(scalars.value(b.random, source.columns) for _ in range(b.pick(1, 1, 2))))


def group(b, having=None):
    source = b.source()
    keys = group_keys(b, source)
    # A key that is not selected lets different groups give the same row.
    outputs = (keys if b.chance(0.8) else keys[1:]) + aggregates(b.random, source.columns)
    rest = f"FROM {source}{b.maybe_where(source.columns)} GROUP BY {commas(keys)}"
    if having:
        rest += f" HAVING {having(source)}"
    return b.select(outputs, rest, min(source.rows, 5 ** len(keys)))


@CORE.operator(4)
def group_by(b):
    return group(b)


@CORE.operator(2)
def group_by_having(b):
    def having(source):
        on_aggregate = scalars.condition(b.random, [aggregate(b.random, source.columns)])
        return b.pick("count(*) > 1", "count(*) % 3 <> 0", on_aggregate, on_aggregate)

    return group(b, having)


@CORE.operator()
def group_by_without_aggregates(b):
    source = b.source()
    keys = b.some(source.columns, 1, 3)
    return b.select(keys, f"FROM {source} GROUP BY {commas(keys)}", min(source.rows, 5 ** len(keys)))


@CORE.operator()
def aggregate_everything(b):
    source = b.source()
    having = " HAVING count(*) % 4 <> 1" if b.chance(0.2) else ""
    return b.select(aggregates(b.random, source.columns, 4), f"FROM {source}{b.maybe_where(source.columns)}{having}", 1)
