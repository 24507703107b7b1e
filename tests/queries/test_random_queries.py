"""Random queries stay equal to their dynamic tables through random changes. So do their live views.

FRESHET_SEED      the seed (default: 1)
FRESHET_QUERIES   how many queries (default: 100), in batches that each have a database and a seed of their own
FRESHET_GROUPS    the groups of operators, such as core,wide (default: ENABLED_GROUPS)
"""

import os
from contextlib import suppress
from random import Random

import psycopg
import pytest

from harness.connection import sample
from harness.cost import whole_query_runs
from queries.generator import GROUPS, tables
from queries.generator.builder import random_query
from queries.generator.clock import on_some_day

ENABLED_GROUPS = "clock,core,wide,statistics,joins"

SEED = os.environ.get("FRESHET_SEED", "1")
QUERIES = int(os.environ.get("FRESHET_QUERIES", "100"))
GROUP_NAMES = os.environ.get("FRESHET_GROUPS", ENABLED_GROUPS)
OPERATORS = [operator for group in GROUP_NAMES.split(",") for operator in GROUPS[group]]
BATCH = 10
ROUNDS = 8


def change_tables(db, random):
    for _ in range(random.choice([1, 3, 8, 20])):
        with suppress(psycopg.errors.UniqueViolation), db.transaction(force_rollback=random.random() < 0.1):
            db.execute(tables.random_change(random))


def create(db, query):
    for view in query.views:
        db.execute(view)
    db.create(query.name, query.sql)
    db.execute("SELECT freshet.create_live_view(%s, %s)", [f"{query.name}_live", query.name])
    return db.difference(query.name)


def refresh(db, query):
    done = db.refresh(query.name)
    if done.action not in ("incremental", "no_data"):
        return f"the action was {done.action}: {done.reason}"
    return db.difference(query.name)


def read_live_then_refresh(db, query):
    """The query itself would see the tables upstream as they stand, so it is compared after the refresh."""
    with whole_query_runs(db) as causes:
        live = db.bag(f"TABLE {query.name}_live")
    if fault := refresh(db, query):
        return fault
    if live != (refreshed := db.bag(f"TABLE {query.name}")):
        return f"the live view lacked {sample(refreshed - live)} and had too many of {sample(live - refreshed)}"
    # The whole query hides an error of the preview. It may only run where it is cheaper.
    return "; ".join(cause for cause in causes if "the pending changes are too many" not in cause) or None


def fault_of(step, db, random, query):
    """What went wrong in the step, or None."""
    try:
        with on_some_day(db, random, query):
            return step(db, query)
    except psycopg.Error as error:
        return f"{error.sqlstate}: {error}"


@pytest.mark.parametrize("first", range(0, QUERIES, BATCH))
def test_a_random_query_equals_its_table_after_every_round_of_changes(db, request, first):
    random = Random(f"{SEED}/{first}")
    queries = [random_query(random, OPERATORS, f"q{number}") for number in range(first, min(first + BATCH, QUERIES))]
    # Compiling the plan of a deep query takes far longer than running it on these tables.
    db.execute(f"SET jit = off; {tables.SCHEMA}; {tables.initial_rows(random)}; ANALYZE {', '.join(tables.COLUMNS)}")

    faults = {}

    def attempt(step, query, when):
        if query.name not in faults and not db.broken and (fault := fault_of(step, db, random, query)):
            faults[query.name] = f"{query.name}, {when}: {fault}\n{query}"

    for query in queries:
        attempt(create, query, "at creation")
    for number in range(1, ROUNDS + 1):
        if db.broken:
            break
        change_tables(db, random)
        for query in queries:
            # Skipping some refreshes leaves the readers of one log at different places.
            if random.random() < 0.8 or number == ROUNDS:
                attempt(read_live_then_refresh if random.random() < 0.4 else refresh, query, f"in round {number}")

    settings = f"FRESHET_SEED={SEED} FRESHET_QUERIES={QUERIES} FRESHET_GROUPS={GROUP_NAMES}"
    if faults:
        pytest.fail("\n".join([f"{settings} pytest '{request.node.nodeid}'\n", *faults.values()]), pytrace=False)
