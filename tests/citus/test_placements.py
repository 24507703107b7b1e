"""A table follows its shards and its nodes, and leaves nothing where they were."""

import pytest

from harness.citus import BY_TOWN, CHANGES, move_a_shard
from harness.cluster import PORT
from harness.connection import refused
from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.shards import TOTALS
from harness.waiting import in_background

FRAGMENTS = "SELECT count(*) FROM freshet.fragments"


def test_a_table_follows_moves_and_splits(hub, nodes, sales):
    hub.create("kept", BY_TOWN)
    hub.execute(CHANGES[1])
    # The old placement stays until the cleanup, and misses the later changes.
    move_a_shard(hub, nodes[1], nodes[2], "force_logical")
    hub.check_each([CHANGES[0], "CALL citus_cleanup_orphaned_resources()"], "kept")
    isolate = "SELECT isolate_tenant_to_new_shard('sales', 5, shard_transfer_mode => 'block_writes')"
    hub.check_each(
        [isolate, CHANGES[0], "SELECT alter_distributed_table('sales', shard_count => 3)", CHANGES[2]], "kept"
    )


def test_a_shard_that_is_on_its_way_back_to_a_node_is_not_read_there(hub, nodes, sales):
    hub.execute(f"{GATE}; CREATE TABLE steps AS SELECT 1 AS n")
    hub.create("slow", "SELECT gate(n) AS n FROM steps", target_lag="1 hour")
    hub.create("kept", "SELECT count(*), sum(cents) FROM sales WHERE EXISTS (TABLE slow)")
    hub.execute("UPDATE steps SET n = 2")
    other, node = nodes[0].connect(), nodes[1].connect()
    shard = other.value(
        "SELECT min(shardid) FROM citus_shards WHERE table_name = 'sales'::regclass AND nodename = %s",
        [str(nodes[1].home)],
    )
    close_gate(other)
    refresh = in_background(hub.refresh, "kept")
    wait_at_gate(other)
    move_a_shard(other, nodes[1], nodes[2])
    other.execute("CALL citus_cleanup_orphaned_resources()")
    # This is how a move back begins.
    node.execute(f"CREATE TABLE sales_{shard} (id int, shop int, cents int)")
    open_gate(other)
    assert f"sales_{shard} has moved to another node" in refresh.result().reason
    assert hub.value("SELECT count FROM kept") == 600
    node.execute(f"SET citus.enable_manual_changes_to_shards = on; DROP TABLE sales_{shard}")
    assert hub.refresh("kept").action == "full"
    hub.check_each(CHANGES[:2], "kept")


def test_a_node_that_gets_a_new_address_is_read_there_and_keeps_no_old_fragment(hub, nodes, sales):
    hub.create("kept", TOTALS)
    hub.refresh("kept")
    home, alias = nodes[1].home, f"{nodes[1].home}/."
    update = f"SELECT citus_update_node(nodeid, %s, {PORT}) FROM pg_dist_node WHERE nodename = %s"
    for new, old in (alias, str(home)), (str(home), alias):
        nodes[0].connect().execute(update, [new, old])
        hub.wait_for("bool_and(metadatasynced) FROM pg_dist_node")
        hub.check_each(CHANGES[:1], "kept")
        assert f"{new}:{PORT}" in hub.column("SELECT server FROM freshet.shards")
        nodes[1].connect().wait_for(f"({FRAGMENTS}) = 1")


def test_a_node_that_is_away_is_named_and_other_copies_serve_once_it_is_disabled(hub, nodes):
    hub.execute("SET citus.shard_replication_factor = 2")
    hub.execute("CREATE TABLE sales AS SELECT n AS id, n % 10 AS shop, n AS cents FROM generate_series(1, 600) n")
    hub.execute("SELECT create_distributed_table('sales', 'id')")
    hub.create("kept", TOTALS)
    hub.execute(CHANGES[0])
    for node in nodes:
        node.expect_in_log("WARNING")
    nodes[1].run("pg_ctl", "-D", nodes[1].data, "stop")
    try:
        with refused("08006", naming=[str(nodes[1].home), "away"]):
            hub.refresh("kept")
        nodes[0].connect().execute(f"SELECT citus_disable_node({nodes[1].address}, synchronous => true)")
        assert hub.check("kept") == "incremental"
    finally:
        nodes[1].start()
        nodes[0].connect().execute(f"SELECT citus_activate_node({nodes[1].address})")
    assert hub.check("kept") in ("incremental", "no_data")


@pytest.fixture
def analyst(hub, sales):
    hub.execute("CREATE ROLE analyst LOGIN")
    hub.execute("GRANT ALL ON SCHEMA shop TO analyst")
    hub.execute("GRANT SELECT, TRIGGER ON sales TO analyst")


def test_an_ordinary_role_sees_its_rows_only_and_can_be_dropped(hub, nodes, analyst):
    db = nodes[0].connect(user="analyst")
    db.create("kept", TOTALS)
    hub.execute(CHANGES[0])
    assert db.check("kept") == "incremental"
    hub.execute("ALTER TABLE sales ENABLE ROW LEVEL SECURITY")
    worker = nodes[1].connect()
    kept_there = worker.column("SELECT relname FROM pg_class WHERE relname ~ '^(hidden|store|log)_[0-9_]+$'")
    worker.execute("SET ROLE pg_read_all_data")
    assert kept_there
    assert not any(worker.rows(f"TABLE freshet.{name}") for name in kept_there)

    hub.execute("ALTER TABLE sales DISABLE ROW LEVEL SECURITY")
    hub.execute("ALTER ROLE analyst NOLOGIN")
    with refused("08006", naming=["analyst", "log in"]):
        nodes[0].connect().execute("SELECT freshet.refresh('kept')")
    for statement in "REASSIGN OWNED BY analyst TO postgres", "DROP OWNED BY analyst", "DROP ROLE analyst":
        hub.execute(statement)
