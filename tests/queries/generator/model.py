"""Typed pieces of SQL."""

from dataclasses import dataclass
from enum import Enum


class Type(Enum):
    INT = "int"
    NUMERIC = "numeric"
    TEXT = "text"
    BOOL = "boolean"
    DATE = "date"


@dataclass(frozen=True)
class Expr:
    sql: str
    type: Type

    def __str__(self):
        return self.sql


@dataclass(frozen=True)
class Relation:
    """A SELECT, or the name of a table, view or CTE. `rows` is an estimate."""

    sql: str
    columns: list[Expr]
    rows: float

    @property
    def is_name(self):
        return self.sql.isidentifier()

    @property
    def query(self):
        return f"SELECT * FROM {self.sql}" if self.is_name else self.sql


@dataclass(frozen=True)
class Source:
    """What follows FROM, and the qualified columns that it puts in scope."""

    sql: str
    columns: list[Expr]
    rows: float

    def __str__(self):
        return self.sql


class Group(list):
    """A registry of operators, in which each stands as often as its weight."""

    def operator(self, weight=1):
        def register(function):
            self.extend([function] * weight)
            return function

        return register


def commas(items):
    return ", ".join(map(str, items))
