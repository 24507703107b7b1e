"""Scalar expressions and conditions. Each one reads at least one of the columns that it is given."""

from queries.generator.model import Expr, Type
from queries.generator.tables import VALUES

# In a template, x and y are values of the result's type, k is a literal of it, and p is a condition.
ANY_TYPE = ["coalesce({x}, {k})", "nullif({x}, {k})", "greatest({x}, {y})", "CASE WHEN {p} THEN {x} ELSE {y} END"]
TEMPLATES = {
    Type.INT: ["({x} + {y})", "({x} % 2)", "abs({x} - {k})", "({x} / nullif({y}, 0))"],
    Type.NUMERIC: ["({x} + {y})", "(- {x})", "round({x} * {k}, 2)"],
    Type.TEXT: ["lower({x})", "left({x} || {y}, 2)", "concat({x}, {k})"],
    Type.BOOL: ["({p})", "({x} OR {y})", "(NOT {x})"],
    Type.DATE: ["({x} + 1)", "date_trunc('month', {x})::date"],
}

# These make a type that no column has from a column of any other.
CONVERSIONS = {
    Type.INT: "(length({}::text) % 4)",
    Type.NUMERIC: "(length({}::text) % 3 * 1.00)",
    Type.TEXT: "left({}::text, 1)",
    Type.BOOL: "({} IS NOT NULL)",
    Type.DATE: "(DATE '2024-02-28' + length({}::text) % 3)",
}

# Most rows pass each of these, or deep queries would nearly all be empty.
CONDITIONS = [
    "{x} IS NOT NULL",
    "{x} <> {k}",
    "{x} IS DISTINCT FROM {k}",
    "{x} IS DISTINCT FROM {k}",
    "({x} >= {y} OR {x} IS NULL)",
    "({x} < {k}) IS NOT TRUE",
    "({x} IN ({k}, {j}) OR {y} > {k})",
    "NOT ({x} = {k} AND {y} = {j})",
]


def literal(random, type_):
    return random.choice(VALUES[type_])


def column(random, columns, type_=None):
    fitting = [candidate for candidate in columns if type_ in (None, candidate.type)]
    if fitting:
        return random.choice(fitting)
    return Expr(CONVERSIONS[type_].format(random.choice(columns)), type_)


def value(random, columns, type_=None):
    """A plain column half of the time."""
    x = column(random, columns, type_)
    if random.random() < 0.5:
        return x
    template = random.choice(ANY_TYPE + TEMPLATES[x.type])
    y, k = column(random, columns, x.type), literal(random, x.type)
    return Expr(template.format(x=x, y=y, k=k, p=condition(random, columns)), x.type)


def condition(random, columns):
    x = column(random, columns)
    k, j = random.sample(VALUES[x.type], 2)
    return random.choice(CONDITIONS).format(x=x, y=column(random, columns, x.type), k=k, j=j)


def pair(random, left, right):
    """A column from each side, of one type."""
    shared = [candidate for candidate in left if any(candidate.type == other.type for other in right)]
    if shared:
        x = random.choice(shared)
        return x, column(random, right, x.type)
    return column(random, left, Type.INT), column(random, right, Type.INT)


def equality(random, left, right):
    return "{} = {}".format(*pair(random, left, right))


def link(random, left, right):
    """A condition of any shape between two sides, and the share of pairs that it is likely to keep."""
    x, y = pair(random, left, right)
    other = equality(random, left, right)
    return random.choice(
        [
            *[(f"{x} = {y}", 0.25)] * 5,
            (f"{x} = {y} AND {other}", 0.15),
            (f"{x} = {y} AND {condition(random, left + right)}", 0.2),
            (f"{x} = {value(random, right, x.type)}", 0.25),
            (f"{x} IS NOT DISTINCT FROM {y}", 0.3),
            (f"({x} = {y} OR {other})", 0.45),
            (f"{x} {random.choice(['<=', '>=', '<', '<>'])} {y}", 0.5),
            (f"({x} = {y}) IS NOT FALSE", 0.5),
        ]
    )


def ordering(random, columns):
    directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
    return ", ".join(f"{key}{random.choice(directions)}" for key in columns)
