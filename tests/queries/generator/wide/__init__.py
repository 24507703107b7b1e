"""The rest of SELECT: outer joins, subqueries, LATERAL, sets, windows and limits."""

from queries.generator.wide import lateral, limits, outer_joins, sets, subqueries, windows

WIDE = [operator for module in (outer_joins, subqueries, lateral, sets, windows, limits) for operator in module.GROUP]
