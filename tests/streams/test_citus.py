"""A write to a table that Citus distributes consumes the streams that it reads. Skipped where Citus is missing."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.streams import ITEMS, add, create, ids

SHARE = Path(subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--sharedir"], text=True).strip())
pytestmark = pytest.mark.skipif(not (SHARE / "extension/citus.control").exists(), reason="Citus is not installed")


@pytest.fixture(scope="module")
def node():
    """A single node, which reaches its own shards through its socket."""
    cluster = Cluster(shared_preload_libraries="citus", **{"citus.shard_count": 4})
    with cluster:
        cluster.configure(**{"citus.local_hostname": cluster.home, "citus.enable_statistics_collection": "off"})
        cluster.restart()
        with cluster.connect() as db:
            db.execute(f"CREATE EXTENSION citus; CREATE EXTENSION freshet; {ITEMS}")
            db.execute(f"SELECT citus_set_coordinator_host('{cluster.home}')")
            db.execute("SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node")
            db.execute("SELECT create_distributed_table('sink', 'id')")
            create(db)
        yield cluster


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO sink SELECT id FROM changes",
        "INSERT INTO sink SELECT id FROM changes RETURNING id",
        "INSERT INTO sink SELECT id FROM (SELECT id FROM changes OFFSET 0) new LEFT JOIN sink USING (id)",
        "WITH moved AS (INSERT INTO sink SELECT id FROM changes RETURNING id) SELECT count(*) FROM moved",
        "WITH new AS MATERIALIZED (SELECT id FROM changes), put AS (INSERT INTO sink TABLE new RETURNING id) TABLE put",
    ],
)
def test_a_write_to_a_distributed_table_gets_each_change_once(node, statement):
    db = node.connect()
    db.execute("TRUNCATE sink")
    number = db.value("SELECT max(id) + 1 FROM items")
    add(db, number)
    node.connect().execute(statement)
    assert (ids(db, "sink"), ids(db)) == ([number], [])
    db.execute(statement)
    assert ids(db, "sink") == [number]
