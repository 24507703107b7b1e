"""A refresh sees its own transaction's writes, and no transaction counts twice or gets lost."""

import pytest

from harness.citus import CHANGES
from harness.connection import refused
from harness.shards import TOTALS

pytestmark = pytest.mark.usefixtures("sales")


def test_a_refresh_that_is_rolled_back_loses_and_repeats_nothing(hub):
    hub.create("kept", TOTALS)
    for change in CHANGES[:2]:
        hub.execute(change)
        hub.execute("BEGIN; SELECT freshet.refresh('kept'); ROLLBACK")
    assert hub.check("kept") == "incremental"
    assert hub.row("SELECT * FROM freshet.verify('kept')") == (0, 0)


def test_a_refresh_sees_what_its_transaction_has_changed_and_waits_for_none_of_its_locks(hub):
    hub.execute("ALTER TABLE sales ADD FOREIGN KEY (shop) REFERENCES shops ON DELETE CASCADE")
    hub.create("kept", TOTALS)
    for change, end in (
        (CHANGES[0], "COMMIT"),
        ("TRUNCATE sales", "ROLLBACK"),
        ("DELETE FROM shops WHERE shop = 1", "COMMIT"),
    ):
        hub.execute("BEGIN")
        hub.execute(change)
        assert "transaction has changed the distributed table shop.sales" in hub.refresh("kept").reason
        hub.assert_same("kept")
        hub.execute(end)
        hub.check("kept")
    hub.check_each(CHANGES[1:2], "kept")


def test_a_write_to_another_table_leaves_the_refresh_incremental(hub):
    hub.create("kept", TOTALS)
    hub.execute(CHANGES[0])
    hub.execute("BEGIN")
    hub.check_each(CHANGES[2:], "kept")


def test_a_snapshot_has_the_writes_of_its_own_transaction_once(hub):
    write = "UPDATE sales SET cents = cents + 1 WHERE id = 1"
    create = "SELECT freshet.create_snapshot('versions', 'TABLE sales', '{id}', target_lag => 'manual')"
    for call in create, "SELECT freshet.refresh('versions')":
        hub.execute(f"BEGIN; {write}; {call}; COMMIT")
    hub.execute(write)
    hub.refresh("versions")
    assert hub.column("SELECT cents FROM versions WHERE id = 1 ORDER BY 1") == [2, 3, 4]
    assert hub.value("SELECT count(*) FROM versions") == 602


def test_a_refresh_after_a_write_is_refused_if_citus_cannot_run_the_query(hub):
    hub.create("kept", "SELECT count(*) FROM sales a JOIN sales b ON a.cents = b.id")
    with refused("0A000", naming=["has changed the distributed table", "commit that before"]):
        hub.execute(f"{CHANGES[0]}; SELECT freshet.refresh('kept')")


def test_a_transaction_that_is_prepared_on_a_worker_counts_once_it_commits(hub, nodes):
    hub.create("kept", TOTALS)
    shard = hub.value(
        "SELECT min(shard_name) FROM citus_shards WHERE nodename = %s AND shard_name ~ 'sales'", [str(nodes[1].home)]
    )
    worker = nodes[1].connect()
    worker.execute("SET citus.enable_manual_changes_to_shards = on")
    worker.execute(f"BEGIN; DELETE FROM {shard}; PREPARE TRANSACTION 'late'")
    assert hub.check("kept") == "no_data"
    worker.execute("COMMIT PREPARED 'late'")
    assert hub.check("kept") == "incremental"
