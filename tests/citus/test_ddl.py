"""freshet is in the way of no DDL on a distributed table, and of none that distributes one."""

import pytest

from harness.citus import CHANGES
from harness.connection import refused
from harness.shards import TOTALS

COUNTS = "SELECT shop, count(*) FROM later GROUP BY shop"
TRIGGERS = "SELECT FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE tgname ~ '^freshet_' AND relname = 'later'"
ADD_FOREIGN_KEY = "ALTER TABLE later ADD FOREIGN KEY (shop) REFERENCES shops"


@pytest.fixture
def later(hub, sales):
    hub.execute("CREATE TABLE later (id int PRIMARY KEY, shop int); INSERT INTO later VALUES (1, 1), (2, 2)")


def test_a_source_is_altered_through_several_connections_to_each_node(hub, sales):
    hub.create("kept", TOTALS)
    hub.execute("SET citus.force_max_query_parallelization = on")
    for change in (
        "ADD note int DEFAULT 1",
        "DROP note",
        "ALTER cents TYPE bigint USING cents * 2",
        "ENABLE ROW LEVEL SECURITY",
    ):
        hub.execute(CHANGES[0])
        hub.execute(f"ALTER TABLE sales {change}")
        hub.check("kept")
    renames = [f"ALTER TABLE sales RENAME {old} TO {new}" for old, new in [("shop", "x"), ("id", "shop"), ("x", "id")]]
    with hub.transaction():
        for rename in renames:
            hub.execute(rename)
    hub.refresh("kept")
    assert hub.row("SELECT * FROM freshet.verify('kept')") == (0, 0)
    with refused("2BP01", naming=["shop.kept"]):
        hub.execute("ALTER TABLE sales DROP cents")
    hub.execute("DROP TABLE kept")
    hub.execute("ALTER TABLE sales DROP cents")


def test_a_source_is_swapped_as_dbt_does_it(hub, sales):
    hub.create("kept", TOTALS)
    hub.execute("CREATE TABLE fresh (LIKE sales); SELECT create_distributed_table('fresh', 'id')")
    with hub.transaction():
        hub.execute("INSERT INTO fresh SELECT * FROM sales WHERE shop < 5")
    with hub.transaction():
        hub.execute("ALTER TABLE sales RENAME TO backup")
        hub.execute("ALTER TABLE fresh RENAME TO sales")
    hub.check_each(["DROP TABLE backup CASCADE", CHANGES[0]], "kept")


@pytest.mark.parametrize(
    ("statement", "undo"),
    [
        ("SELECT create_distributed_table('later', 'id')", "SELECT undistribute_table('later')"),
        ("SELECT create_reference_table('later')", "SELECT undistribute_table('later')"),
        (ADD_FOREIGN_KEY, "ALTER TABLE later DROP CONSTRAINT later_shop_fkey"),
    ],
)
def test_a_source_may_be_distributed_later(hub, nodes, later, statement, undo):
    nodes[0].expect_view_warnings()
    hub.execute("CREATE VIEW all_later AS TABLE later")
    hub.create("kept", COUNTS)
    hub.create("through_view", COUNTS.replace("later", "all_later"))
    hub.execute("SELECT freshet.create_stream('gone', 'later'); DROP VIEW gone")
    hub.refresh("kept")
    nodes[0].connect().execute(statement)
    after = hub.value("SELECT clock_timestamp()")
    hub.execute("INSERT INTO later VALUES (3, 1)")
    assert hub.value("SELECT freshet.data_timestamp('kept')") < after
    hub.check("kept")
    hub.check("through_view")
    hub.check_each(["DELETE FROM later WHERE id = 2"], "kept", "through_view")
    hub.wait_for(f"NOT EXISTS ({TRIGGERS})")
    hub.execute(undo)
    hub.execute("DELETE FROM later WHERE id = 1")
    hub.check("kept")


def test_the_scheduler_notices_that_a_partitioned_source_has_been_distributed(hub):
    hub.execute("CREATE TABLE later (id int, shop int) PARTITION BY LIST (shop)")
    hub.create("kept", COUNTS, target_lag="100 ms")
    hub.execute("CREATE TABLE rest PARTITION OF later DEFAULT; INSERT INTO later VALUES (1, 1)")
    hub.wait_for("count(*) = 1 FROM kept")
    hub.execute("SELECT create_distributed_table('later', 'id')")
    hub.execute("INSERT INTO later VALUES (2, 2)")
    hub.wait_for("count(*) = 2 FROM kept")


def test_a_partition_that_is_a_source_is_still_captured_once_it_is_detached(hub):
    hub.execute("CREATE TABLE whole (id int, shop int) PARTITION BY LIST (shop)")
    hub.execute("CREATE TABLE later PARTITION OF whole DEFAULT")
    hub.create("kept", COUNTS)
    hub.create("kept_whole", "TABLE whole")
    changes = ["INSERT INTO later VALUES (1, 1)", "ALTER TABLE whole DETACH PARTITION later"]
    hub.check_each([*changes, "INSERT INTO later VALUES (2, 1)"], "kept", "kept_whole")


def test_a_stream_and_a_history_keep_their_source_local_or_say_that_it_is_not(hub, nodes, later):
    nodes[0].expect_in_log("because it has triggers")
    hub.create("kept", COUNTS)
    hub.execute("SELECT freshet.create_stream('changes', 'later')")
    hub.execute("SELECT freshet.create_history('history', 'later', target_lag => 'manual')")
    with pytest.raises(Exception, match="has triggers"):
        hub.execute("SELECT create_distributed_table('later', 'id')")
    with refused("42809", naming=["shop.later", "a stream"]):
        hub.execute(ADD_FOREIGN_KEY)
    hub.execute("SET citus.enable_unsafe_triggers = on; SELECT create_distributed_table('later', 'id')")
    for statement in "TABLE changes", "SELECT freshet.refresh('history')":
        with refused(naming=["order of commits"]):
            hub.execute(statement)


def test_a_dump_with_hidden_triggers_is_restored_whole(hub, nodes):
    coordinator = nodes[0]
    coordinator.expect_in_log("Citus partially supports")
    with coordinator.new_database() as db, coordinator.new_database(extension=False) as copy:
        db.execute("CREATE EXTENSION citus; CREATE TABLE later (id int, shop int); CREATE TABLE news (id int)")
        db.create("kept", COUNTS)
        db.execute("SELECT freshet.create_stream('changes', 'news'); INSERT INTO later VALUES (1, 1)")
        dump = coordinator.run("pg_dump", "-d", coordinator.dsn(db.database))
        coordinator.run("psql", "-d", coordinator.dsn(copy.database), "-v", "ON_ERROR_STOP=1", stdin=dump)
        copy.execute("INSERT INTO later VALUES (2, 2); INSERT INTO news VALUES (1)")
        copy.check("kept", COUNTS)
        copy.execute("INSERT INTO later VALUES (3, 2)")
        assert copy.check("kept", COUNTS) == "incremental"
        assert copy.column("SELECT id FROM changes") == [1]


def test_a_table_that_freshet_fills_stays_local_or_is_broken(hub, later):
    hub.create("kept", COUNTS)
    with refused("42809", naming=["shop.kept", "only to local tables"]):
        hub.execute("SELECT citus_add_local_table_to_metadata('kept')")
    hub.execute("SELECT freshet.create_snapshot('versions', 'TABLE later', '{id}', target_lag => 'manual')")
    hub.execute("SELECT create_reference_table('versions')")
    with refused("55000", naming=["Citus has distributed it"]):
        hub.refresh("versions")


@pytest.mark.parametrize("is_distributed", [False, True])
def test_partitions_come_and_go_and_may_be_columnar(hub, is_distributed):
    hub.execute("CREATE TABLE later (id int, shop int) PARTITION BY LIST (shop)")
    if is_distributed:
        hub.execute("SELECT create_distributed_table('later', 'id')")
    hub.create("kept", COUNTS, refresh_mode="auto")
    for statement in [
        "CREATE TABLE first PARTITION OF later FOR VALUES IN (1)",
        "SELECT alter_table_set_access_method('first', 'columnar')",
        "SELECT alter_table_set_access_method('first', 'heap')",
        "CREATE TABLE second PARTITION OF later FOR VALUES IN (2) USING columnar",
        "DROP TABLE second",
    ]:
        hub.execute(statement)
        hub.execute("INSERT INTO later SELECT n, 1 FROM generate_series(1, 9) n")
        hub.check("kept")
    hub.check_each(["DELETE FROM later WHERE id = 1"], "kept")


def test_a_table_may_become_columnar_unless_a_stream_reads_it(hub):
    hub.execute("CREATE TABLE later (id int, shop int); SELECT freshet.create_stream('changes', 'later')")
    hub.create("kept", COUNTS, refresh_mode="auto")
    with refused("42809", naming=["columnar", "a stream"]):
        hub.execute("ALTER TABLE later SET ACCESS METHOD columnar")
    hub.execute("DROP VIEW changes")
    hub.execute("ALTER TABLE later SET ACCESS METHOD columnar; INSERT INTO later VALUES (1, 1)")
    assert hub.check("kept") == "full"
    assert "columnar" in hub.status("kept").refresh_mode_reason
    with refused("0A000", naming=["columnar"]):
        hub.execute("SELECT freshet.create_stream('changes', 'later')")
