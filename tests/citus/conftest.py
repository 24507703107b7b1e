"""One cluster of Citus for the whole run. Each test has the schema `shop` to itself."""

from contextlib import ExitStack

import pytest

from harness.citus import LEFTOVERS, Node, add_sales


@pytest.fixture(scope="session")
def nodes():
    """A coordinator and two workers."""
    with ExitStack() as stack:
        coordinator, *workers = clusters = [stack.enter_context(Node()) for _ in range(3)]
        for cluster in clusters:
            cluster.connect().execute("CREATE EXTENSION citus; ALTER DATABASE postgres SET search_path = shop")
        db = coordinator.connect()
        db.execute("SET search_path = public")
        db.execute(f"SELECT citus_set_coordinator_host({coordinator.address})")
        for worker in workers:
            db.execute(f"SELECT citus_add_node({worker.address})")
        db.execute("CREATE EXTENSION freshet")
        db.execute("CREATE EXTENSION IF NOT EXISTS citus_columnar")
        yield clusters
        # The nodes are stopped one by one, and Citus's daemon on the others may be talking to them.
        for cluster in clusters:
            cluster.expect_in_log("WARNING")


@pytest.fixture
def hub(nodes):
    """A connection to the coordinator. In the end, freshet must have left nothing on any node."""
    db = nodes[0].connect()
    db.execute("CREATE SCHEMA shop")
    yield db
    for node in nodes:
        node.disconnect()
    nodes[0].connect().execute("DROP SCHEMA shop CASCADE")
    for node in nodes:
        node.connect().wait_for(f"NOT EXISTS ({LEFTOVERS}) AND NOT EXISTS (TABLE freshet.claims)")
        node.assert_quiet_log()


@pytest.fixture
def sales(hub):
    """600 sales that are distributed by their ids, and the reference table of their shops."""
    add_sales(hub)
