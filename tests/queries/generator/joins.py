"""Joins that have a rule or a rewrite of their own: as-of, bounds from a subquery, periods, and totals below a join."""

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.core import select_from
from queries.generator.model import Expr, Group, Source, Type, commas
from queries.generator.tables import TABLES

JOINS = Group()

INEQUALITIES = ["<", "<=", ">", ">="]
RANGES = {Type.INT: "numrange", Type.NUMERIC: "numrange", Type.DATE: "daterange"}


def ordered_pair(b, left, right):
    """A column from each side, of one type that has ranges, a min and a max."""
    type_ = b.pick(Type.INT, Type.INT, Type.NUMERIC, Type.DATE)
    return scalars.column(b.random, left.columns, type_), scalars.column(b.random, right.columns, type_)


def keys(b, left, right):
    return [scalars.equality(b.random, left.columns, right.columns) for _ in range(b.pick(0, 1, 1, 1, 2))]


def both(b):
    return (side.source() for side in b.sides())


def nearest(b, left, right):
    """The conditions of an as-of join, the right side's time, and the direction that has the nearest first."""
    at, time = ordered_pair(b, left, right)
    operator = b.pick(*INEQUALITIES)
    is_backward = operator[0] == "<"
    conditions = [*keys(b, left, right), f"{time} {operator} {at}"]
    if b.chance(0.2):
        conditions.append(f"{time} >= {at} - 1" if is_backward else f"{time} <= {at} + 1")
    if b.chance(0.2):
        conditions.append(scalars.condition(b.random, b.pick(left, right).columns))
    return " AND ".join(conditions), time, "DESC" if is_backward else "ASC"


def first_row(b, left, right):
    """The outputs and the rest of a subquery that picks the nearest row."""
    where, time, direction = nearest(b, left, right)
    outputs = b.some(right.columns, 1, 3)
    return (
        outputs,
        f"FROM {right} WHERE {where} ORDER BY {time} {direction}, {scalars.ordering(b.random, outputs)} LIMIT 1",
    )


@JOINS.operator(3)
def as_of_lateral(b):
    left, right = both(b)
    outputs, rest = first_row(b, left, right)
    if b.chance(0.3):
        outputs.append(scalars.value(b.random, left.columns + outputs))
    found = b.source(b.select(outputs, rest, 1))
    on = b.pick("true", "true", scalars.condition(b.random, found.columns))
    sql = f"{left} {b.pick('JOIN', 'LEFT JOIN', 'LEFT JOIN')} LATERAL {found} ON {on}"
    return b.select([*b.some(left.columns, 1, 2), *found.columns], f"FROM {sql}", left.rows)


def nearest_time(b, left, right):
    where, time, direction = nearest(b, left, right)
    return Expr(f"(SELECT {'max' if direction == 'DESC' else 'min'}({time}) FROM {right} WHERE {where})", time.type)


@JOINS.operator(2)
def as_of_subquery(b):
    left, right = both(b)
    outputs, rest = first_row(b, left, right)
    member = scalars.column(b.random, left.columns, outputs[0].type)
    value = b.pick(
        Expr(f"(SELECT {outputs[0]} {rest})", outputs[0].type),
        Expr(f"({member} {b.pick('IN', 'NOT IN')} (SELECT {outputs[0]} {rest}))", Type.BOOL),
        nearest_time(b, left, right),
    )
    return b.select([*b.some(left.columns, 1, 2), value], f"FROM {left}", left.rows)


@JOINS.operator()
def join_to_the_nearest_time(b):
    left, right, times = (side.source() for side in b.sides(3))
    found = nearest_time(b, b.pick(left, left, Source("", left.columns + right.columns, 1)), times)
    on = " AND ".join([*keys(b, left, right), f"{scalars.column(b.random, right.columns, found.type)} = {found}"])
    sql = f"{left} {b.pick('JOIN', 'LEFT JOIN')} {right} ON {on}"
    return select_from(b, Source(sql, left.columns + right.columns, left.rows * right.rows * 0.2))


@JOINS.operator()
def nearest_pair(b):
    left, right = both(b)
    on, time, direction = nearest(b, left, right)
    rows, found = b.some(left.columns, 1, 2), b.some(right.columns, 1, 2)
    order = f"{commas(rows)}, {time} {direction}, {scalars.ordering(b.random, found)}"
    rest = f"FROM {left} {b.pick('JOIN', 'LEFT JOIN')} {right} ON {on} ORDER BY {order}"
    return b.select(rows + found, rest, left.rows, head=f"SELECT DISTINCT ON ({commas(rows)})")


@JOINS.operator(3)
def bound_from_a_subquery(b):
    left, right = both(b)
    value, bound = ordered_pair(b, left, right)
    function = b.pick("min", "max") if value.type == Type.DATE else b.pick("min", "max", "avg", "sum")
    rest = f"FROM {right} WHERE {' AND '.join(keys(b, left, right)) or 'true'}"
    subquery = b.pick(
        f"(SELECT {function}({bound}) {rest})",
        f"(SELECT {function}({bound}) - 1 {rest})",
        f"(SELECT {function}({bound}) {rest}) + 1",
        f"coalesce((SELECT {function}({bound}) {rest}), {scalars.literal(b.random, value.type)})",
        f"{b.pick('ANY', 'ALL')} (SELECT {bound} {rest})",
    )
    test = Expr(f"({value} {b.pick(*INEQUALITIES)} {subquery})", Type.BOOL)
    outputs = b.some(left.columns)
    return b.pick(
        b.select(outputs, f"FROM {left} WHERE {test}", left.rows),
        b.select(outputs, f"FROM {left} WHERE {test}", left.rows),
        b.select([*outputs, test], f"FROM {left}", left.rows),
        b.select([outputs[0], Expr(f"count(*) FILTER (WHERE {test})", Type.INT)], f"FROM {left} GROUP BY 1", 5),
    )


def period_test(b, left, right):
    at, start = ordered_pair(b, left, right)
    until, end = (scalars.column(b.random, side.columns, at.type) for side in (left, right))
    end = b.pick(end, f"{start} + 1", f"{start} + 2")
    below, before = b.pick("<", "<="), b.pick("<", "<=")
    during = f"{RANGES[at.type]}({start}, {b.pick(f'{start} + 2', 'NULL', f'greatest({start}, {end})')})"
    return b.pick(
        f"{start} {below} {at} AND {at} {before} {end}",
        f"{at} BETWEEN {start} AND {end}",
        f"{start} {below} {at} AND ({end} IS NULL OR {at} {before} {end})",
        f"({at} >= {start} OR {start} IS NULL) AND {at} {before} {end}",
        f"{start} {below} {until} AND {at} {before} {end}",
        f"{during} @> {at}::{'date' if at.type == Type.DATE else 'numeric'}",
        f"{during} && {RANGES[at.type]}({at}, {at} + 1)",
        f"{start} {below} {at}",
    )


@JOINS.operator(4)
def period_join(b):
    left, right = both(b)
    on = " AND ".join([*keys(b, left, right), period_test(b, left, right)])
    if b.chance(0.3):
        exists = f"{b.pick('', 'NOT ')}EXISTS (SELECT FROM {right} WHERE {on})"
        return b.select(b.some(left.columns), f"FROM {left} WHERE {exists}", left.rows)
    sql = f"{left} {b.pick('JOIN', 'JOIN', 'LEFT JOIN', 'RIGHT JOIN')} {right} ON {on}"
    return select_from(b, Source(sql, left.columns + right.columns, left.rows * right.rows * 0.3))


@JOINS.operator(3)
def totals_by_dimension(b):
    facts, dimension = both(b)
    on = scalars.equality(b.random, facts.columns, dimension.columns)
    labels = list(dict.fromkeys(scalars.value(b.random, dimension.columns) for _ in range(b.pick(1, 1, 2))))
    amount = scalars.column(b.random, facts.columns, b.pick(Type.INT, Type.NUMERIC))
    measures = [
        Expr("count(*)", Type.INT),
        Expr(f"count({amount})", Type.INT),
        Expr(f"sum({amount})::text", Type.TEXT),
        Expr(f"avg({amount} * 2)::text", Type.TEXT),
        Expr(f"sum(trim_scale({amount}))::text", Type.TEXT),
        Expr(f"avg({amount}::float8)::text", Type.TEXT),
        Expr(f"max({amount})", amount.type),
        Expr(f"count(DISTINCT {b.pick(*dimension.columns)})", Type.INT),
        aggregate(b.random, facts.columns),
    ]
    kind = b.pick("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN")
    rest = f"FROM {facts} {kind} {dimension} ON {on} GROUP BY {commas(labels)}"
    return b.select(labels + b.some(measures, 1, 3), rest, 10)


@JOINS.operator(2)
def group_for_a_filtered_table(b):
    facts = b.pick(*TABLES)
    rows, grouped, wanted = b.source(facts), b.source(facts), b.source()
    key, asking = scalars.pair(b.random, rows.columns, wanted.columns)
    amount = scalars.column(b.random, rows.columns, Type.INT)
    alias, other = (source.sql.split()[-1] + "." for source in (rows, grouped))
    own_key, own_amount = (value.sql.replace(alias, other) for value in (key, amount))
    subquery = f"(SELECT avg({own_amount}) FROM {grouped} WHERE {own_key} = {asking})"
    if b.chance(0.4):
        picked, picking = scalars.column(b.random, rows.columns, asking.type), scalars.condition(b.random, rows.columns)
        where = f"{asking} IN (SELECT {picked} FROM {rows} WHERE {picking}) AND 1 + length({asking}::text) > {subquery}"
        return b.select(b.some(wanted.columns), f"FROM {wanted} WHERE {where}", wanted.rows)
    where = f"{key} = {asking} AND {scalars.condition(b.random, wanted.columns)} AND {amount} <= {subquery}"
    return b.select(b.some(rows.columns + wanted.columns), f"FROM {rows}, {wanted} WHERE {where}", rows.rows * 2)


@JOINS.operator(2)
def join_with_a_tested_side(b):
    left, right = both(b)
    picking = b.source()
    on = scalars.equality(b.random, left.columns, right.columns)
    tested, picked = scalars.pair(b.random, b.pick(left, right).columns, picking.columns)
    test = b.pick(
        f"{tested} IN (SELECT {picked} FROM {picking})", f"EXISTS (SELECT FROM {picking} WHERE {picked} = {tested})"
    )
    rest = f"FROM {left} JOIN {right} ON {on} WHERE {test}"
    return b.select(b.some(left.columns + right.columns), rest, left.rows * right.rows * 0.3)
