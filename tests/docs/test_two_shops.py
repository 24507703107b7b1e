"""The example of a subscriber that runs the pipelines of two publishers."""

from harness.cluster import Cluster
from harness.manual import ROOT

EXAMPLE = ROOT / "examples" / "two_shops"


def run(cluster, file, **variables):
    options = [f"--set={name}={value}" for name, value in {"ON_ERROR_STOP": 1, **variables}.items()]
    cluster.run("psql", "--no-psqlrc", *options, cluster.dsn(), stdin=(EXAMPLE / file).read_text())


def test_a_hub_follows_two_shops_through_a_crash_of_its_own():
    with Cluster(wal_level="logical") as first, Cluster(wal_level="logical") as second:
        run(first, "shop.sql", shop="north")
        run(second, "shop.sql", shop="south")
        north, south = first.connect(), second.connect()
        with Cluster(max_worker_processes=12, wal_retrieve_retry_interval="100ms") as third:
            # From 16 on, the apply worker warns so of any AFTER trigger on a partition, with or without freshet.
            third.expect_in_log(r'WARNING: +(relcache reference leak|resource was not closed): relation "orders_')
            run(third, "hub.sql", north=first.dsn(), south=second.dsn())
            hub = third.connect()
            hub.wait_for("sum(revenue) = 18 FROM sales_by_product")
            hub.wait_for("bool_and(srsubstate = 'r') FROM pg_subscription_rel")

            north.execute("UPDATE orders SET amount = 6 WHERE id = 1")
            third.restart("immediate")
            north.execute("UPDATE orders SET amount = 7 WHERE id = 1")
            south.execute("DELETE FROM orders WHERE id = 2; INSERT INTO orders (product, amount) VALUES ('oat', 100)")

            # The first change that is applied brings the scheduler back, with no call.
            hub = third.connect()
            hub.wait_for("sum(revenue) = 116 FROM sales_by_product")
            hub.assert_same("sales_by_product", "VALUES ('tea', 2, 11), ('jam', 1, 5), ('oat', 1, 100)")
            hub.wait_for("count(*) = 7 AND EXISTS (TABLE cancellations) FROM order_history")
            states = "SELECT amount FROM order_history WHERE (shop, id) = ('north', 1) ORDER BY valid_from"
            assert hub.column(states) == [4, 6, 7]
            assert hub.rows("SELECT shop, id FROM cancellations") == [("south", 2)]
            assert hub.rows("SELECT FROM freshet.refresh_history WHERE action = 'full'") == []
