"""The short form of scripts/soak."""

from concurrency.soak import shards
from concurrency.soak.run import soak


def test_no_promise_is_broken_under_load_ddl_and_kills():
    tally = soak(seconds=20, seed=1)
    assert not tally.violations, "\n\n".join(tally.violations[:10])
    for what in [
        "kills",
        "changes consumed from the changelog",
        "versions in the history",
        "task runs",
        "files loaded",
    ]:
        assert tally.counts[what] > 0, what


def test_no_promise_across_servers_is_broken_while_shards_are_killed():
    tally = shards.soak(seconds=6, seed=1)
    assert not tally.violations, "\n\n".join(tally.violations[:10])
    for what in ["kills on a shard", "writes on a shard: COMMIT", "totals checked"]:
        assert tally.counts[what] > 0, what
