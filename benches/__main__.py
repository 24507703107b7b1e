"""Measures the freshet that is installed at $PG_CONFIG on a throwaway server, and checks every result.

A missed target is reported. Only a wrong result or an error makes the run fail.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benches import (
    chart,
    constructs,
    deploys,
    growth,
    lag,
    large_changes,
    latest,
    pipes,
    profiles,
    refresh,
    report,
    scheduling,
    shards,
    slowly_changing,
    views,
    writers,
)
from benches.database import WrongResult
from benches.figures import Figure
from benches.server import Bench, Options, start
from benches.workloads import WORKLOADS

SECTIONS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "refresh": refresh.measure,
    "profile": profiles.measure,
    "writers": writers.measure,
    "growth": growth.tenfold,
    "constructs": constructs.measure,
    "backlog": growth.behind_a_laggard,
    "endurance": growth.after_many_refreshes,
    "fill": large_changes.first_fill,
    "deploys": deploys.measure,
    "auto": large_changes.choice_of_auto,
    "memory": large_changes.memory,
    "lag": lag.under_load,
    "idle": lag.idle,
    "marts": scheduling.side_by_side,
    "neighbours": scheduling.beside_slow_work,
    "graph": scheduling.large_graph,
    "pipes": pipes.measure,
    "views": views.measure,
    "latest": latest.measure,
    "history": slowly_changing.measure,
    "shards": shards.measure,
}


def names_from(valid: list[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        for name in text.split(","):
            if name not in valid:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(valid)}")
        return text.split(",")

    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    for option, valid in ("--sections", list(SECTIONS)), ("--only", list(WORKLOADS)):
        parser.add_argument(option, type=names_from(valid), default=valid, metavar="A,B", help=", ".join(valid))
    parser.add_argument("--scale", type=float, default=1.0, help="millions of rows in a large table (default: 1)")
    parser.add_argument("--rounds", type=int, default=11, help="samples for each median (default: 11)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures as JSON")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write the figures as Markdown tables")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the section refresh as SVG")
    arguments = parser.parse_args()
    if not (0.001 <= arguments.scale <= 100 and arguments.rounds >= 1):
        parser.error("--scale must be from 0.001 to 100, and --rounds at least 1")
    if arguments.chart and "refresh" not in arguments.sections:
        parser.error("--chart needs the section refresh")
    for path in filter(None, [arguments.json, arguments.markdown, arguments.chart]):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"{path} must be a file in a folder that exists")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    results: report.Results = {}
    with start(Options(arguments.scale, arguments.rounds, arguments.only)) as bench:
        setup = bench.describe()
        print(setup)
        for name in arguments.sections:
            print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
            started, results[name] = time.monotonic(), []
            for figure in SECTIONS[name](bench):
                results[name].append(figure)
                print(report.as_line(figure), flush=True)
            print(f"  ({time.monotonic() - started:.0f} s)")
    print(f"\n{report.summary(results)}")
    if arguments.json:
        arguments.json.write_text(report.as_json(setup, results))
    if arguments.markdown:
        arguments.markdown.write_text(report.as_markdown(setup, results))
    if arguments.chart:
        arguments.chart.write_text(chart.draw(results["refresh"]))


if __name__ == "__main__":
    try:
        main()
    except WrongResult as error:
        sys.exit(f"WRONG RESULT: {error}")
