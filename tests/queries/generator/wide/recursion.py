"""Recursive CTEs. The tables are full of cycles, so each recursion ends by UNION, a depth, a path or CYCLE."""

from queries.generator import scalars
from queries.generator.core import CORE, join, select_from
from queries.generator.model import Expr, Group, Relation, Source, Type, commas
from queries.generator.wide import sets

GROUP = Group()

ROWS = 60

# Under any other operator, such as EXISTS, a recursion may be refreshed in full.
READ_ALL_ROWS = {operator.__name__ for operator in CORE + sets.GROUP}


def beside(b, last):
    """A FROM clause that has the last round and another relation, and a condition for it."""
    other = b.source()
    on, _ = scalars.link(b.random, last.columns, other.columns)
    both, equal = last.columns + other.columns, scalars.equality(b.random, last.columns, other.columns)
    value = scalars.column(b.random, other.columns)
    highest = Expr(f"(SELECT max({value}::text) FROM {other} WHERE {equal})", Type.TEXT)
    return b.pick(
        (Source(f"({last} JOIN {other} ON {equal})", both, 0), "true"),
        (Source(f"({other} CROSS JOIN {last})", both, 0), equal),
        (Source(f"({other} JOIN {last} ON {on})", both, 0), "true"),
        (Source(f"({last} LEFT JOIN {other} ON {on})", both, 0), "true"),
        (last, f"{b.pick('', 'NOT ')}EXISTS (SELECT FROM {other} WHERE {on})"),
        (last, f"{scalars.column(b.random, last.columns, value.type)} IN (SELECT {value} FROM {other})"),
        (last, f"{highest} IS DISTINCT FROM {scalars.column(b.random, last.columns)}::text"),
    )


def plain_type(value):
    """Both terms must have the same type, and functions give several integers and numerics."""
    name = {Type.INT: "bigint", Type.NUMERIC: "numeric(12, 2)"}.get(value.type, value.type.value)
    return Expr(f"({value})::{name}", value.type)


def recursive(b, ending):
    """`ending` gives the union, more outputs of each term, a condition, and a clause, from the two terms' values."""
    if not READ_ALL_ROWS.issuperset(b.query.operators[:-1]):
        return b.relation()
    for_base, for_step, for_more = b.uncorrelated().sides(3)
    source, name = for_base.source(), b.name("w")
    first = [plain_type(value) for value in b.some(source.columns, 1, 3)]
    rows = Relation(name, [Expr(f"c{number}", value.type) for number, value in enumerate(first)], ROWS)

    last = b.source(rows)
    step, where = beside(for_step, last)
    if b.chance(0.3):
        step, also = beside(for_more, step)
        where = f"{where} AND {also}"
    # Only copied values are sure to be few.
    second = []
    for value in last.columns:
        fitting = [column for column in step.columns if column.type == value.type]
        second.append(plain_type(b.pick(fitting[-1], *fitting)))

    union, more_first, more_second, condition, clause = ending(last.sql.split()[-1], first, second)
    base = b.select(first + more_first, f"FROM {source} WHERE {scalars.condition(b.random, source.columns)}", 0)
    term = f"SELECT {commas(second + more_second)} FROM {step} WHERE {where} AND {condition}"
    reader = b.source(Relation(name, base.columns, ROWS))
    if b.chance(0.15):
        reader = join(b, reader, b.source(Relation(name, base.columns, 2)))
    main = select_from(b, reader)
    b.query.work += (source.rows**2) * b.repeats
    return Relation(f"WITH RECURSIVE {name} AS ({base.sql} {union} {term}){clause} {main.sql}", main.columns, main.rows)


@GROUP.operator(2)
def closure(b):
    return recursive(b, lambda *_: ("UNION", [], [], "true", ""))


@GROUP.operator()
def recursion_to_a_depth(b):
    def ending(last, first, _second):
        union, depth = b.pick("UNION", "UNION ALL", "UNION ALL"), f"{last}.c{len(first)}"
        deepest = 4 if union == "UNION" else b.pick(1, 2)
        return union, [Expr("0", Type.INT)], [Expr(f"{depth} + 1", Type.INT)], f"{depth} < {deepest}", ""

    return recursive(b, ending)


@GROUP.operator()
def recursion_up_to_a_cycle(b):
    """A path of booleans repeats one by its third row."""

    def ending(last, first, second):
        flag = f"c{len(first)}"
        start, following = (Expr(f"({values[0]} IS NULL)", Type.BOOL) for values in (first, second))
        if b.chance(0.5):
            search = b.pick("", " SEARCH DEPTH FIRST BY c0 SET place", " SEARCH BREADTH FIRST BY c0 SET place")
            return "UNION ALL", [start], [following], "true", f"{search} CYCLE {flag} SET looped USING path"
        path = f"{last}.{flag}"
        longer = Expr(f"{path} || left({following}::text, 1)", Type.TEXT)
        is_new = f"strpos({path}, left({following}::text, 1)) = 0"
        return "UNION ALL", [Expr(f"left({start}::text, 1)", Type.TEXT)], [longer], is_new, ""

    return recursive(b, ending)
