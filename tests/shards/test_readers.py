"""Which kinds of reader may have sources on other servers, and when a refresh of those is full."""

from harness.connection import refused
from harness.shards import TOTALS
from harness.waiting import in_background


def test_a_shard_without_this_version_of_freshet_makes_the_refreshes_full_until_it_has_it(db, shards, sales):
    shards[1].execute("DROP EXTENSION freshet")
    missing = "shard shard_1 does not have the extension freshet"
    assert db.row("SELECT * FROM freshet.explain_query(%s)", [TOTALS]) == ("full", missing)
    with refused("0A000", naming=[missing]):
        db.create("kept", TOTALS)
    db.create("kept", TOTALS, refresh_mode="auto")
    assert db.refresh("kept")[:2] == ("full", missing)

    shards[1].execute("CREATE EXTENSION freshet")
    db.check("kept")
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")

    version = db.value("SELECT extversion FROM pg_extension WHERE extname = 'freshet'")
    shards.servers[0].expect_in_log("scheduler is waiting")
    shards[0].execute("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'freshet'")
    db.execute("DELETE FROM sales WHERE shop = 2")
    assert db.check("kept") == "full"
    assert db.status("kept").refresh_mode_reason.startswith("shard shard_0 has version 0.0.1 of freshet")
    shards[0].execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'freshet'", [version])
    shards.wait_until_bare()


def test_a_table_may_change_its_query_and_its_mode(db, shards, sales):
    db.create("kept", TOTALS, initialize="on_schedule")
    assert db.check("kept") == "initialize"
    db.create("kept", "SELECT shop, count(*) FROM sales WHERE cents > 5 GROUP BY shop", or_replace=True)
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")
    assert shards[0].value("SELECT count(*) FROM freshet.fragments") == 1
    assert db.refresh("kept", rebuild=True).action == "full"
    db.check_each(["DELETE FROM sales WHERE shop = 2"], "kept")

    db.execute("SELECT freshet.alter_dynamic_table('kept', refresh_mode => 'full')")
    assert db.check("kept") == "full"
    shards.wait_until_bare()
    assert db.rows("TABLE freshet.shards") == []


def test_snapshots_dimensions_and_tables_downstream_read_shards(db, shards, sales):
    db.execute("SELECT freshet.create_snapshot('snapshot', 'sales', '{id}', 'check', target_lag => 'manual')")
    db.execute("SELECT freshet.create_dimension('dimension', 'sales', '{shop}', '{id}', target_lag => 'manual')")
    db.create("kept", TOTALS, target_lag="downstream")
    db.create("overall", "SELECT sum(sum) FROM kept")
    db.execute("SELECT freshet.create_live_view('live', 'kept'); UPDATE sales SET cents = -1 WHERE id = 7")
    db.assert_same("live", TOTALS)
    assert [db.refresh(name).action for name in ("snapshot", "dimension", "overall")] == ["incremental"] * 3
    assert db.column("SELECT cents FROM snapshot WHERE id = 7 ORDER BY dbt_valid_from") == [7, -1]
    assert shards.rows_received("snapshot") == 2
    assert db.row("SELECT * FROM freshet.verify('dimension')") == (0, 0)
    db.assert_same("overall", "SELECT sum(cents)::numeric FROM sales")
    assert db.column("SELECT source::text FROM freshet.lineage WHERE name = 'kept'::regclass") == ["sales"]


def test_a_scheduled_table_with_a_table_upstream_notices_that_a_shard_has_lost_freshet(db, shards, sales):
    db.create("towns", "TABLE shops", target_lag="100 ms")
    db.create("kept", "SELECT town, count(*) FROM sales JOIN towns USING (shop) GROUP BY town", target_lag="100 ms")
    shards.servers[0].expect_in_log("scheduler is waiting")
    shards[0].execute("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'freshet'")
    db.wait_for("refresh_mode = 'full' FROM freshet.dynamic_tables WHERE name = 'kept'::regclass")


def test_expectations_streams_on_views_and_the_calls_that_inspect_a_table_read_shards(db, sales):
    db.create("kept", TOTALS)
    db.execute("SELECT freshet.add_expectation('kept', 'busy', 'count > 150', 'drop')")
    db.execute(f"CREATE VIEW totals AS {TOTALS}; SELECT freshet.create_stream('changes', 'totals')")
    db.execute("DELETE FROM sales WHERE shop = 1 AND id > 1000")
    assert db.column("SELECT change FROM freshet.diff('kept')") == ["extra"]
    assert db.check("kept", f"{TOTALS} HAVING count(*) > 150") == "incremental"
    assert "pull the shards" in db.column("SELECT operator FROM freshet.profile('kept')")
    assert db.rows("SELECT FROM freshet.failing_rows('kept')") == []
    assert db.column("SELECT count FROM changes ORDER BY 1") == [100, 200]


def test_a_call_works_at_each_isolation_level_and_sees_its_own_writes(db, sales):
    for number, level in enumerate(["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]):
        db.execute(f"BEGIN ISOLATION LEVEL {level}; DELETE FROM sales WHERE shop = {number}")
        db.create(f"kept_{number}", TOTALS)
        db.check_each(["UPDATE sales SET cents = cents + 1"], f"kept_{number}", "kept_0")
        db.execute("COMMIT")
        db.check_each([f"DELETE FROM sales WHERE shop = {number + 5}"], f"kept_{number}")


def test_a_shard_may_be_a_hub_too_even_of_its_own_database(server, db, shards, sales):
    shards.add(db, server)
    db.execute("CREATE FOREIGN TABLE far (shop int, cents int) SERVER shard_2 OPTIONS (table_name 'sales')")
    db.create("kept", TOTALS.replace("sales", "far"))
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")
    assert shards.rows_received() == 1
    db.execute("DROP TABLE kept")
    shards.wait_until_bare()


def test_an_inheritance_parent_is_read_in_full(db, shards, sales):
    db.execute("""CREATE TABLE parent (id int);
        CREATE FOREIGN TABLE child () INHERITS (parent) SERVER shard_0 OPTIONS (table_name 'sales')""")
    reason = "it reads table public.parent, which is an inheritance parent"
    assert db.row("SELECT * FROM freshet.explain_query('TABLE parent')") == ("full", reason)


def test_what_needs_an_order_of_commits_is_refused(db, sales):
    for call in [
        "create_stream('changes', 'sales')",
        "create_stream('changes', 'sales_0')",
        "create_history('history', 'sales', '{id}')",
        "create_dynamic_table('kept', 'TABLE sales', refresh_mode => 'incremental', immutable_where => 'cents = 1')",
    ]:
        with refused("0A000", naming=["order of commits"]):
            db.execute(f"SELECT freshet.{call}")


def test_a_refresh_can_wait_for_a_writer_of_several_shards(db, connect, sales):
    db.create("kept", "SELECT sum(cents) FROM sales")
    writer = connect()
    writer.execute("BEGIN; UPDATE sales SET cents = cents + 1")
    db.execute("SET freshet.wait_for_shard_writers = on")
    refresh = in_background(db.refresh, "kept")
    writer.wait_until_blocking(db, refresh)
    writer.execute("COMMIT")
    assert refresh.result().action == "incremental"
    db.assert_same("kept")
