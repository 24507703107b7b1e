"""Grows a query from the top down, by letting each operator ask for its inputs."""

import itertools
from dataclasses import dataclass, field, replace
from random import Random

from queries.generator import scalars
from queries.generator.model import Expr, Relation, Source, commas
from queries.generator.tables import TABLES

# How many operators stand above the deepest table. Shallow queries make failures that are easy to read.
DEPTHS = [1, 2, 3, 4, 4, 4, 4, 5, 5, 6]

# A draft that is estimated to pass one of these is thrown away.
MOST_ROWS = 400
MOST_WORK = 20_000
MOST_SCANS = 10


class TooLargeError(Exception):
    pass


@dataclass
class Query:
    name: str
    sql: str = ""
    views: list[str] = field(default_factory=list)
    operators: list[str] = field(default_factory=list)
    work: float = 0
    scans: int = 0
    numbers: itertools.count = field(default_factory=itertools.count)

    def __str__(self):
        return "".join(f"{statement};\n" for statement in [*self.views, self.sql])


@dataclass(frozen=True)
class Builder:
    """One place in a query. `outer` is the enclosing queries' columns, for whose rows it runs `repeats` times."""

    random: Random
    operators: list
    query: Query
    depth: int
    outer: tuple[Expr, ...] = ()
    repeats: float = 1

    def relation(self):
        if self.depth == 0:
            self.query.scans += 1
            relation = self.random.choice(TABLES)
        else:
            operator = self.random.choice(self.operators)
            self.query.operators.append(operator.__name__)
            relation = operator(replace(self, depth=self.depth - 1))
        self.query.work += relation.rows * self.repeats
        if relation.rows > MOST_ROWS or self.query.work > MOST_WORK or self.query.scans > MOST_SCANS:
            raise TooLargeError
        return relation

    def source(self, relation=None):
        """Puts a relation, by default a new one, in FROM under an alias of its own."""
        relation = relation or self.relation()
        alias = self.name("r")
        columns = [Expr(f"{alias}.{column}", column.type) for column in relation.columns]
        return Source(f"{relation.sql if relation.is_name else f'({relation.sql})'} {alias}", columns, relation.rows)

    def sides(self, count=2):
        """Builders for an operator's inputs. One goes the full depth, so a query grows long rather than wide."""
        sides = [self] + [replace(self, depth=min(self.depth, self.pick(0, 0, 0, 1, 1, 2))) for _ in range(count - 1)]
        self.random.shuffle(sides)
        return sides

    def under(self, source):
        """A builder for a subquery that may refer to the source's columns."""
        return replace(self, outer=(*self.outer, *source.columns), repeats=self.repeats * source.rows)

    def uncorrelated(self):
        return replace(self, outer=())

    def select(self, outputs, rest, rows, head="SELECT"):
        columns = [Expr(f"c{number}", output.type) for number, output in enumerate(outputs)]
        targets = commas(f"{output} AS {column}" for output, column in zip(outputs, columns, strict=True))
        return Relation(f"{head} {targets} {rest}", columns, max(rows, 1))

    def condition(self, columns):
        """Inside a subquery it often refers to an enclosing query, at any distance."""
        if self.outer and self.chance(0.5):
            return scalars.link(self.random, columns, list(self.outer))[0]
        return scalars.condition(self.random, columns)

    def maybe_where(self, columns):
        return f" WHERE {self.condition(columns)}" if self.chance(0.25) else ""

    def some(self, columns, least=2, most=4):
        return self.random.sample(columns, min(len(columns), self.random.randint(least, most)))

    def name(self, prefix):
        return f"{prefix}{next(self.query.numbers)}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability


def random_query(random, operators, name):
    """The views that the query needs have names that start with `name`."""
    depth = random.choice(DEPTHS)
    while True:
        query = Query(name)
        try:
            query.sql = Builder(random, operators, query, depth).relation().query
        except TooLargeError:
            continue
        return query
