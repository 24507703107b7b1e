"""SQL functions that read tables: in expressions, within each other, and in FROM."""

from dataclasses import replace

from queries.generator import scalars
from queries.generator.aggregates import aggregate
from queries.generator.model import Expr, Group, Source, Type, commas
from queries.generator.wide.lateral import attach

GROUP = Group()


def body(b, outer, arguments):
    """A body's source, its parameters, and its text from FROM on."""
    parameters = [Expr(f"${number}", argument.type) for number, argument in enumerate(arguments, 1)]
    inner = b.uncorrelated().under(replace(outer, columns=parameters)).source()
    where, _ = scalars.link(b.random, inner.columns, parameters)
    return inner, parameters, f"FROM {inner} WHERE {where}"


def create(b, arguments, returns, query):
    """Creates a function with any label and either kind of body, and gives a call of it."""
    name = b.name(f"{b.query.name}_function")
    options = b.pick("", "STABLE", "STABLE", "IMMUTABLE") + b.pick("", "", " STRICT")
    text = b.pick(f"LANGUAGE sql AS $${query}$$", f"BEGIN ATOMIC {query}; END")
    types = commas(argument.type.value for argument in arguments)
    b.query.views.append(f"CREATE FUNCTION {name}({types}) RETURNS {returns} {options} {text}")
    return f"{name}({commas(f'({argument})::{argument.type.value}' for argument in arguments)})"


def some_arguments(b, outer):
    arguments = [scalars.value(b.random, outer.columns) for _ in range(b.pick(1, 1, 2))]
    if b.chance(0.2):
        arguments[0] = scalar_call(replace(b, depth=0), outer)
    return arguments


def scalar_call(b, outer):
    arguments = some_arguments(b, outer)
    inner, parameters, rest = body(b, outer, arguments)
    keys, total = b.some(inner.columns, 1, 2), aggregate(b.random, inner.columns)
    first = f"SELECT {keys[-1]} {rest} ORDER BY {scalars.ordering(b.random, keys)}"
    plain = scalars.value(b.random, parameters)
    query, type_ = b.pick(
        (first, keys[-1].type),
        (f"{first} LIMIT 1", keys[-1].type),
        (f"SELECT {total} {rest}", total.type),
        (f"SELECT EXISTS (SELECT {rest})", Type.BOOL),
        (f"SELECT {plain}", plain.type),
    )
    return Expr(create(b, arguments, type_.value, query), type_)


@GROUP.operator(2)
def function_in_select_list(b):
    main, nested = b.sides()
    source = main.source()
    return b.select([*b.some(source.columns, 1, 3), scalar_call(nested, source)], f"FROM {source}", source.rows)


@GROUP.operator()
def function_in_where(b):
    main, nested = b.sides()
    source = main.source()
    call = scalar_call(nested, source)
    condition = call if call.type == Type.BOOL else scalars.link(b.random, [call], source.columns)[0]
    return b.select(b.some(source.columns), f"FROM {source} WHERE {condition}", source.rows)


@GROUP.operator()
def function_of_groups(b):
    main, nested = b.sides()
    source = main.source()
    key = scalars.value(b.random, source.columns)
    groups = replace(source, columns=[key, aggregate(b.random, source.columns)], rows=min(source.rows, 5))
    return b.select([key, scalar_call(nested, groups)], f"FROM {source} GROUP BY {key}", groups.rows)


@GROUP.operator(2)
def function_in_from(b):
    main, nested = b.sides()
    left, alias = main.source(), b.name("f")
    arguments = some_arguments(nested, left)
    inner, _, rest = body(nested, left, arguments)
    outputs = b.some(inner.columns, 1, 3)
    declared = commas(f"o{number} {output.type.value}" for number, output in enumerate(outputs))
    columns = [Expr(f"{alias}.o{number}", output.type) for number, output in enumerate(outputs)]
    query = f"SELECT {commas(outputs)} {rest} ORDER BY {scalars.ordering(b.random, outputs)}"
    call = create(b, arguments, f"TABLE ({declared})", query)
    names = commas(f"o{number}" for number in range(len(outputs)))
    if b.chance(0.3):
        call, names = f"{call} WITH ORDINALITY", f"{names}, place"
        columns.append(Expr(f"{alias}.place", Type.INT))
    return attach(b, left, Source(f"{call} {alias} ({names})", columns, inner.rows * 0.3))
