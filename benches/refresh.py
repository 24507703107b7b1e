"""One refresh after a small change, beside the other engines."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

import psycopg

from benches.engines import ByHand, Engine, Freshet, Matview, PgIvm
from benches.figures import Figure, ratio, speedup
from benches.server import Bench
from benches.timing import medians
from benches.workloads import Workload


def measure(bench: Bench) -> Iterator[Figure]:
    """a refresh after about 1,000 changed rows"""
    for name, workload in bench.workloads().items():
        yield from (without_change if name == "no_change" else compare)(bench, name, workload)


def compare(bench: Bench, name: str, workload: Workload) -> Iterator[Figure]:
    with ExitStack() as stack:
        engines: dict[str, Engine] = {
            "freshet": stack.enter_context(Freshet.open(bench, workload)),
            "matview": stack.enter_context(Matview.open(bench, workload)),
        }
        if workload.by_hand:
            engines["by_hand"] = stack.enter_context(ByHand.open(bench, workload))
        if bench.has_extension("pg_ivm"):
            with suppress(psycopg.errors.FeatureNotSupported):
                engines["pg_ivm"] = stack.enter_context(PgIvm.open(bench, workload))
        times = medians({label: engine.round for label, engine in engines.items()}, bench.rounds)
    writes = {label: statistics.median(engine.writes[1:]) for label, engine in engines.items()}

    if workload.by_hand:
        figure = ratio(name, times, "freshet", "by_hand", at_most=1.5 + 1 / times["by_hand"])
        yield replace(figure, milliseconds={**figure.milliseconds, "matview": times["matview"]})
    else:
        yield speedup(name, times, "matview", at_least=8)
    if "pg_ivm" in engines:
        totals = {"freshet": writes["freshet"] + times["freshet"], "pg_ivm": writes["pg_ivm"]}
        yield Figure(
            f"{name}, write and refresh",
            totals["freshet"] / totals["pg_ivm"],
            "× pg_ivm",
            ("under", 1),
            {**totals, "bare write": writes["matview"]},
        )


def without_change(bench: Bench, name: str, workload: Workload) -> Iterator[Figure]:
    with Freshet.open(bench, workload) as engine:
        times = medians({"freshet": lambda _: engine.refresh(), "round trip": engine.write}, bench.rounds * 50)
    yield ratio(name, times, "freshet", "round trip", at_most=4)
