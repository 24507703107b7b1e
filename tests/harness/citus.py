"""Nodes of Citus, which reach each other through their sockets."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.cluster import PORT, Cluster

SHARE = Path(subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--sharedir"], text=True).strip())

BY_TOWN = "SELECT town, count(*), sum(cents) FROM sales JOIN shops USING (shop) GROUP BY town"
CHANGES = [
    "UPDATE sales SET cents = cents + 1 WHERE id <= 300",
    "DELETE FROM sales WHERE id % 7 = 0",
    "UPDATE shops SET town = town || '!' WHERE shop = 1",
]
LEFTOVERS = """SELECT relname FROM pg_class WHERE relnamespace = 'freshet'::regnamespace AND relname ~ '_[0-9]+$'
    UNION ALL SELECT answer FROM freshet.pages"""


class Node(Cluster):
    """Skips the test where Citus is not installed."""

    def __init__(self):
        if not (SHARE / "extension/citus.control").exists():
            pytest.skip("Citus is not installed")
        super().__init__(
            shared_preload_libraries="citus", max_worker_processes=16, max_prepared_transactions=20, wal_level="logical"
        )
        settings = {"local_hostname": self.home, "enable_statistics_collection": "off", "shard_count": 4}
        self._settings.update({f"citus.{name}": value for name, value in settings.items()})
        self.address = f"'{self.home}', {PORT}"

    def assert_quiet_log(self):
        """Citus's daemon warns of a node that has stopped, and may do so long afterwards."""
        self.expect_in_log("(57P01|08006) WARNING|could not issue cancel request")
        super().assert_quiet_log()

    def expect_view_warnings(self):
        """Citus warns of each view on a local table."""
        self.expect_in_log("is not in Citus' metadata")


def add_sales(db):
    db.execute("CREATE TABLE sales (id int PRIMARY KEY, shop int, cents int)")
    db.execute("CREATE TABLE shops (shop int PRIMARY KEY, town text)")
    db.execute("SELECT create_distributed_table('sales', 'id'), create_reference_table('shops')")
    db.execute("INSERT INTO shops SELECT n, 'town ' || n % 3 FROM generate_series(0, 10) n")
    db.execute("INSERT INTO sales SELECT n, n % 10, n % 97 FROM generate_series(1, 600) n")


def rows_received(db):
    return db.value("SELECT sum(rows_received) FROM freshet.shards")


def move_a_shard(db, origin, target, mode="block_writes"):
    shards = "SELECT min(shardid) FROM citus_shards WHERE table_name = 'sales'::regclass AND nodename = %s"
    shard = db.value(shards, [str(origin.home)])
    db.execute(f"SELECT citus_move_shard_placement({shard}, {origin.address}, {target.address}, '{mode}')")
