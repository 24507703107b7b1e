"""Random queries over sharded tables stay equal to their dynamic tables. The variables are those of `queries/`."""

import os
from contextlib import suppress
from random import Random

import psycopg
import pytest

from queries.generator import GROUPS, tables
from queries.generator.builder import random_query

SEED = os.environ.get("FRESHET_SEED", "1")
QUERIES = int(os.environ.get("FRESHET_QUERIES", "10"))
OPERATORS = [operator for group in ("core", "wide", "statistics", "joins") for operator in GROUPS[group]]
BATCH = 10
ROUNDS = 4

# Each shard has all the rows, and shows the hub its own. `keyed` has the rows with 3 on the hub.
LOW = "a IN (0, 1)"
VIEWS = {"keyed": (LOW, "a = 2 OR a IS NULL"), "pairs": (LOW, f"NOT {LOW}"), "parts": (LOW, f"({LOW}) IS NOT TRUE")}
COPY_LOCAL_ROWS = "DELETE FROM keyed_here; INSERT INTO keyed_here SELECT * FROM all_keyed WHERE a = 3"


def declared(table):
    return ", ".join(f"{name} {type_.value}" for name, type_ in tables.COLUMNS[table].items())


def create_tables(db, shards, random):
    shards.execute(f"{tables.SCHEMA}; {tables.initial_rows(random)}")
    for table, conditions in VIEWS.items():
        db.execute(f"CREATE TABLE {table} ({declared(table)}) PARTITION BY LIST (a)")
        if table == "keyed":
            db.execute("CREATE TABLE keyed_here PARTITION OF keyed FOR VALUES IN (3)")
        for number, bounds in enumerate(["FOR VALUES IN (0, 1)", "DEFAULT"]):
            shards[number].execute(f"CREATE VIEW {table}_{number} AS SELECT * FROM {table} WHERE {conditions[number]}")
            db.execute(f"CREATE FOREIGN TABLE {table}_{number} PARTITION OF {table} {bounds} SERVER shard_{number}")
    db.execute(f"""SET jit = off;
        CREATE FOREIGN TABLE bag ({declared("bag")}) SERVER shard_1;
        CREATE FOREIGN TABLE all_keyed ({declared("keyed")}) SERVER shard_0 OPTIONS (table_name 'keyed');
        {COPY_LOCAL_ROWS}""")


def create(db, query):
    """Gives False for a query that counts on a primary key, which a foreign table cannot have."""
    try:
        for view in query.views:
            db.execute(view)
        db.create(query.name, query.sql)
    except psycopg.errors.GroupingError:
        return False
    return True


@pytest.mark.parametrize("first", range(0, QUERIES, BATCH))
def test_a_random_query_equals_its_table_after_every_round_of_changes(db, shards, first):
    random = Random(f"{SEED}/{first}")
    create_tables(db, shards, random)
    queries = [random_query(random, OPERATORS, f"q{number}") for number in range(first, min(first + BATCH, QUERIES))]
    queries = [query for query in queries if create(db, query)]
    faults = {}
    for _ in range(ROUNDS):
        for _ in range(random.choice([3, 8, 20])):
            with suppress(psycopg.errors.UniqueViolation):
                shards.execute(tables.random_change(random))
        db.execute(COPY_LOCAL_ROWS)
        for query in queries:
            done = db.refresh(query.name)
            if fault := db.difference(query.name) or done.reason:
                faults.setdefault(query.name, f"{fault}\n{query}")
    assert not faults, "\n".join(faults.values())
