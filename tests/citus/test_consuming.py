"""A write to a table that Citus distributes consumes the streams that it reads."""

import pytest

from harness.citus import Node
from harness.streams import ITEMS, add, create, ids


@pytest.fixture(scope="module")
def node():
    """A single node, which reaches its own shards through its socket."""
    with Node() as cluster:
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
