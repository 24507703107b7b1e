"""The rest of SELECT: outer joins, subqueries, LATERAL, sets, windows, limits, functions and tables upstream."""

from queries.generator.wide import (
    frames,
    functions,
    lateral,
    limits,
    outer_joins,
    pipelines,
    recursion,
    sets,
    subqueries,
    windows,
)

MODULES = (outer_joins, subqueries, lateral, sets, windows, frames, limits, functions, pipelines, recursion)

WIDE = [operator for module in MODULES for operator in module.GROUP]
