"""The example of a hub with three shards, as scripts/demo-shards runs it."""

from contextlib import ExitStack

from harness.cluster import Cluster
from harness.manual import ROOT

EXAMPLE = ROOT / "examples" / "three_shards"


def run(cluster, file, **variables):
    options = [f"--set={name}={value}" for name, value in {"ON_ERROR_STOP": 1, **variables}.items()]
    # A hundredth of the sales will do.
    script = (EXAMPLE / file).read_text().replace("300000", "3000")
    return cluster.run("psql", "--no-psqlrc", *options, cluster.dsn(), stdin=script)


def test_twelve_rows_cross_from_each_shard():
    with ExitStack() as stack:
        # The hub is the first to stop, because it would warn of a shard that ends under a refresh.
        *shards, hub = [stack.enter_context(Cluster()) for _ in range(4)]
        for shard in shards:
            run(shard, "shard.sql")
        run(hub, "hub.sql", east=shards[0].home, south=shards[1].home, west=shards[2].home)
        for shard in shards:
            run(shard, "trade.sql")
        assert "incremental" in run(hub, "watch.sql")
        db = hub.connect()
        assert db.column("SELECT rows_received FROM freshet.shards WHERE name = 'sales_by_town'::regclass") == [12] * 3
        assert db.row("SELECT * FROM freshet.verify('sales_by_town')") == (0, 0)
        db.wait_for("max(cents) = (SELECT max(cents) FROM sales) FROM largest_sales")
