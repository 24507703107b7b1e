"""A fragment is in nobody's way on its shard, and tells for whom it is kept."""

from harness.connection import refused
from harness.shards import SALES, TOTALS


def test_a_shard_may_drop_what_a_fragment_reads(db, shards, sales):
    db.create("kept", TOTALS)
    as_view = "CREATE TABLE base AS SELECT 2 AS id, 2 AS shop, 2 AS cents; CREATE VIEW sales AS TABLE base"
    for drop, mend in [
        ("ALTER TABLE sales DROP cents", "ALTER TABLE sales ADD cents int DEFAULT 4"),
        ("DROP TABLE sales", as_view),
        ("DROP VIEW sales; DROP TABLE base", f"CREATE TABLE sales {SALES}"),
    ]:
        shards[0].execute(drop)
        with refused(naming=["shard_0", "does not exist"]):
            db.refresh("kept")
        shards[0].execute(mend)
        assert db.check("kept") == "incremental", drop
    db.execute("DROP TABLE kept")
    shards.wait_until_bare()


def test_a_shards_own_reader_still_holds_up_a_drop(db, shards, sales):
    db.create("kept", TOTALS)
    shards[0].create("own", TOTALS)
    for drop in "ALTER TABLE sales DROP cents", "DROP TABLE sales":
        with refused("2BP01") as caught:
            shards[0].execute(drop)
        assert caught.value.diag.message_primary.endswith("it is read by public.own")


def test_a_name_that_a_shard_lacks_does_not_break_a_snapshot(db, shards, sales):
    db.execute("SELECT freshet.create_snapshot('snapshot', 'sales', '{id}', 'check', target_lag => 'manual')")
    shards[0].execute("ALTER TABLE sales RENAME cents TO other")
    with refused("42703", naming=["shard_0"]):
        db.refresh("snapshot")


def test_a_shard_names_the_hubs_table_that_a_fragment_is_for(db, shards, sales):
    db.create("kept", TOTALS)
    db.execute(f"CREATE VIEW totals AS {TOTALS}; SELECT freshet.create_stream('changes', 'totals')")
    db.execute("DELETE FROM sales WHERE id = 1; CREATE TABLE consumed AS TABLE changes")
    on_hub = [f"public.{name} in the database {db.database}" for name in ("changes", "kept")]
    assert shards[0].column("SELECT hub_table FROM freshet.dependents ORDER BY 1") == on_hub

    shards[0].execute("INSERT INTO sales SELECT n, 1, 1 FROM generate_series(1, 100001) n")
    assert f"a fragment of the table {on_hub[1]} on a hub" in shards[0].value("SELECT problem FROM freshet.health")
