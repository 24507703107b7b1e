"""Two more servers for the whole run, and on each a new database for each test."""

import pytest

from harness.cluster import Cluster
from harness.shards import SALES, Shards


@pytest.fixture(scope="session")
def shard_servers():
    with Cluster() as first, Cluster() as second:
        for cluster in first, second:
            cluster.prepare_template()
        yield first, second


@pytest.fixture
def shards(server, db, shard_servers):
    """`db` is their hub."""
    yield Shards(db, shard_servers)
    # The hub goes first, because it would warn of a shard that ends under a refresh.
    server.drop_databases()
    for cluster in shard_servers:
        try:
            cluster.drop_databases()
        finally:
            cluster.assert_quiet_log()


@pytest.fixture
def sales(db, shards):
    """2,000 sales of ten shops on the shards, and the shops on the hub."""
    shards.partition("sales", SALES)
    db.execute("""INSERT INTO sales SELECT n, n % 10, n % 97 FROM generate_series(1, 2000) n;
        CREATE TABLE shops AS SELECT n AS shop, 'town ' || n % 3 AS town FROM generate_series(0, 10) n""")
