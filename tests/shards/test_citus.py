"""The tables that Citus distributes are sources. Skipped where Citus is missing."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.cluster import PORT, Cluster
from harness.connection import refused
from harness.shards import TOTALS

SHARE = Path(subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--sharedir"], text=True).strip())
pytestmark = pytest.mark.skipif(not (SHARE / "extension/citus.control").exists(), reason="Citus is not installed")

BY_TOWN = "SELECT town, count(*), sum(cents) FROM sales JOIN shops USING (shop) GROUP BY town"
CHANGES = [
    "UPDATE sales SET cents = cents + 1 WHERE id <= 300",
    "DELETE FROM sales WHERE id % 7 = 0",
    "UPDATE shops SET town = 'new' WHERE shop = 1",
]


@pytest.fixture(scope="module")
def nodes():
    """A coordinator and two workers, which reach each other through their sockets."""
    with ExitStack() as stack:
        clusters = []
        for _ in range(3):
            cluster = Cluster(shared_preload_libraries="citus", max_worker_processes=16, max_prepared_transactions=20)
            clusters.append(stack.enter_context(cluster))
            settings = {"local_hostname": cluster.home, "enable_statistics_collection": "off", "shard_count": 4}
            cluster.configure(**{f"citus.{name}": value for name, value in settings.items()})
            cluster.restart()
            cluster.connect().execute("CREATE EXTENSION citus")
        coordinator = clusters[0].connect()
        coordinator.execute(f"SELECT citus_set_coordinator_host('{clusters[0].home}', {PORT})")
        for worker in clusters[1:]:
            coordinator.execute(f"SELECT citus_add_node('{worker.home}', {PORT})")
        coordinator.execute("CREATE EXTENSION freshet")
        yield clusters
        for cluster in clusters:
            cluster.assert_quiet_log()
        # The nodes are stopped one by one, and Citus's daemon on the others may be talking to them.
        for cluster in clusters:
            cluster.expect_in_log("WARNING")


@pytest.fixture
def hub(nodes):
    db = nodes[0].connect()
    db.execute("CREATE TABLE sales (id int PRIMARY KEY, shop int, cents int); CREATE TABLE shops (shop int, town text)")
    db.execute("SELECT create_distributed_table('sales', 'id'), create_reference_table('shops')")
    db.execute("INSERT INTO shops SELECT n, 'town ' || n % 3 FROM generate_series(0, 9) n")
    db.execute("INSERT INTO sales SELECT n, n % 10, n % 97 FROM generate_series(1, 2000) n")
    yield db
    db.execute("DROP TABLE IF EXISTS kept")
    for worker in nodes[1:]:
        worker.connect().wait_for("NOT EXISTS (TABLE freshet.logs) AND NOT EXISTS (TABLE freshet.fragments)")
    db.execute("DROP TABLE IF EXISTS sales, shops, refunds, later")


def rows_received(db):
    return db.value("SELECT sum(rows_received) FROM freshet.shards")


def test_only_totals_cross_also_after_a_shard_has_moved_or_split(hub, nodes):
    hub.create("kept", BY_TOWN)
    hub.check_each(CHANGES[:1], "kept")
    assert 0 < rows_received(hub) <= 40

    shard, here = hub.row("SELECT shardid, nodename FROM citus_shards WHERE table_name = 'sales'::regclass LIMIT 1")
    there = next(node.home for node in nodes[1:] if str(node.home) != here)
    move = f"SELECT citus_move_shard_placement({shard}, '{here}', {PORT}, '{there}', {PORT}, 'block_writes')"
    hub.execute(CHANGES[1])
    hub.execute(move)
    hub.execute("CALL citus_cleanup_orphaned_resources()")
    hub.check_each(CHANGES, "kept")
    hub.execute("SELECT isolate_tenant_to_new_shard('sales', 5, shard_transfer_mode => 'block_writes')")
    hub.check_each([*CHANGES, "TRUNCATE sales"], "kept")


def test_tables_that_are_placed_together_are_joined_on_the_workers(hub):
    hub.execute("CREATE TABLE refunds (id int, cents int); SELECT create_distributed_table('refunds', 'id')")
    hub.create("kept", "SELECT shop, sum(r.cents) FROM sales JOIN refunds r USING (id) GROUP BY shop")
    hub.check_each(["INSERT INTO refunds SELECT n, 1 FROM generate_series(1, 900) n", CHANGES[1]], "kept")
    assert 0 < rows_received(hub) <= 40


def test_a_refresh_that_is_rolled_back_loses_and_repeats_nothing(hub):
    hub.create("kept", TOTALS)
    for change in CHANGES[:2]:
        hub.execute(change)
        hub.execute("BEGIN; SELECT freshet.refresh('kept'); ROLLBACK")
    assert hub.check("kept") == "incremental"
    assert hub.row("SELECT * FROM freshet.verify('kept')") == (0, 0)


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_the_scheduler_follows_a_distributed_table(hub, mode):
    hub.create("kept", TOTALS, target_lag="100 ms", refresh_mode=mode)
    hub.execute("DELETE FROM sales WHERE shop > 1")
    hub.wait_for("count(*) = 2 FROM kept")
    hub.assert_same("kept")


def test_a_source_may_be_distributed_later(hub, nodes):
    hub.execute("CREATE TABLE later AS TABLE sales")
    hub.create("kept", TOTALS.replace("sales", "later"))
    hub.execute("DELETE FROM later WHERE shop = 1")
    hub.execute("BEGIN; SET LOCAL citus.enable_unsafe_triggers = on")
    hub.execute("SELECT create_distributed_table('later', 'id'); COMMIT")
    hub.execute("DELETE FROM later WHERE shop = 2")
    hub.check("kept")
    hub.check_each(["DELETE FROM later WHERE shop = 3"], "kept")
    for node in nodes:
        node.connect().wait_for("NOT EXISTS (SELECT FROM pg_trigger WHERE tgname ~ '^freshet_capture_[0-9]+_')")
    hub.wait_for("NOT EXISTS (TABLE freshet.logs)")
    hub.execute("SELECT undistribute_table('later')")
    hub.execute("DELETE FROM later WHERE shop = 4")
    hub.check("kept")


def test_a_stream_and_a_history_say_so_once_their_source_is_distributed(hub):
    hub.execute("CREATE TABLE later (id int PRIMARY KEY, n int); SELECT freshet.create_stream('changes', 'later')")
    hub.execute("SELECT freshet.create_history('kept', 'later', target_lag => 'manual')")
    hub.execute("ALTER TABLE later ALTER n TYPE bigint")
    hub.execute("BEGIN; SET LOCAL citus.enable_unsafe_triggers = on")
    hub.execute("SELECT create_distributed_table('later', 'id'); COMMIT")
    for statement in "TABLE changes", "SELECT freshet.refresh('kept')":
        with refused(naming=["order of commits"]):
            hub.execute(statement)
    hub.execute("DROP VIEW changes")


def test_what_needs_an_order_of_commits_is_refused(hub):
    for call in "create_stream('changes', 'sales')", "create_history('history', 'sales')":
        with refused("0A000", naming=["order of commits"]):
            hub.execute(f"SELECT freshet.{call}")
