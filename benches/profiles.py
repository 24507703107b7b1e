"""What the profile of a refresh costs.

No setting turns profiles off. But a profile times its own work, as the step "keep this profile": each look at the
counters, relating the steps, and finding the operators' names. That leaves out about 13 bytes a step in the record.
"""

import statistics
from collections.abc import Iterator

from benches.engines import Freshet
from benches.figures import Figure
from benches.server import Bench

OWN_COST = """SELECT extract(epoch FROM duration)::float8 * 1000 FROM freshet.profile('result')
    WHERE operator = 'keep this profile'"""


def measure(bench: Bench) -> Iterator[Figure]:
    """the share of a refresh that goes into its profile"""
    for name, workload in bench.workloads().items():
        if name == "no_change":
            continue
        refreshes, profiles = [], []
        with Freshet.open(bench, workload) as engine:
            # The first round plans the statements.
            engine.round(0)
            for turn in range(1, bench.rounds + 1):
                engine.write(turn)
                refreshes.append(engine.refresh())
                profiles.append(engine.db.value(OWN_COST))
        times = {"profile": statistics.median(profiles), "refresh": statistics.median(refreshes)}
        yield Figure(name, 100 * times["profile"] / times["refresh"], "% of the refresh", ("under", 5), times)
