"""Soaks an installed freshet, prints its counts, and exits with 1 if a promise was broken."""

import argparse
import sys

from concurrency.soak import run, shards

parser = argparse.ArgumentParser(prog="soak", description=__doc__)
parser.add_argument("seconds", type=float)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--shards", action="store_true", help="soak a hub and three shards instead")
arguments = parser.parse_args()

tally = (shards if arguments.shards else run).soak(arguments.seconds, arguments.seed)
for what, count in sorted(tally.counts.items()):
    print(f"{count:>9}  {what}")
print(f"{len(tally.violations):>9}  violations", *tally.violations[:20], sep="\n\n")
sys.exit(1 if tally.violations else 0)
