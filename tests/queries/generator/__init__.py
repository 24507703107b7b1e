"""Seeded random queries, and random changes to the tables that they read.

An operator is a function from a `Builder` to a `Relation`, registered in a group. Every query has exactly
one right result as text, whatever the order of its tables' rows. Operators keep that true by three rules:

- Equal values are identical: every numeric has two decimals, and a value of another scale becomes text.
- What depends on order (LIMIT, row_number, string_agg) sorts by everything that it lets through.
- No expression raises an error, and floats are summed only where no order of adding them rounds.
"""

from queries.generator.clock import CLOCK
from queries.generator.core import CORE
from queries.generator.joins import JOINS
from queries.generator.statistics import STATISTICS
from queries.generator.wide import WIDE

GROUPS = {"clock": CLOCK, "core": CORE, "wide": WIDE, "statistics": STATISTICS, "joins": JOINS}
