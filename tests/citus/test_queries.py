"""Each kind of table that Citus has is a source, and the workers do what they can."""

import pytest

from harness.citus import BY_TOWN, CHANGES, Node, add_sales, rows_received
from harness.connection import refused
from harness.shards import TOTALS

WITH_SHOPS = {
    "filtered": "SELECT id FROM sales JOIN shops USING (shop) WHERE town = 'town 1'",
    "reversed": "SELECT sum(cents * length(town)) FROM shops JOIN sales USING (shop)",
    "all_sales": "SELECT id, town FROM sales LEFT JOIN shops ON shops.shop = cents",
    "all_shops": "SELECT town, id FROM shops LEFT JOIN sales ON id = shops.shop * 100",
    "busy_shops": "SELECT town FROM shops WHERE shop IN (SELECT shop FROM sales)",
    "idle_shops": "SELECT town FROM shops WHERE NOT EXISTS (SELECT FROM sales WHERE sales.shop = shops.shop)",
    "strangers": "SELECT id FROM sales WHERE NOT EXISTS (SELECT FROM shops WHERE shops.shop = cents)",
    "both_kinds": """SELECT shop, count(*) FROM (SELECT shop FROM sales UNION ALL SELECT shop FROM shops
        UNION ALL SELECT a.shop FROM shops a JOIN shops b USING (town)) AS u GROUP BY shop""",
    "with_local": "SELECT town, id FROM (TABLE sales UNION ALL TABLE here) AS u JOIN shops USING (shop)",
}


def test_each_row_of_a_reference_table_counts_once_in_any_join_or_union(hub, sales):
    hub.execute("CREATE TABLE here AS SELECT 1 AS id, 2 AS shop, 3 AS cents")
    for name, query in WITH_SHOPS.items():
        hub.create(name, query)
    hub.execute(";".join(CHANGES))
    # Citus cannot run all of these queries.
    hub.execute("CREATE TEMP TABLE sales AS TABLE shop.sales; CREATE TEMP TABLE shops AS TABLE shop.shops")
    for name in WITH_SHOPS:
        assert hub.check(name) in ("incremental", "no_data")


def test_colocated_tables_and_reference_tables_are_joined_on_the_workers(hub, sales):
    hub.execute("CREATE TABLE refunds (id int, cents int); SELECT create_distributed_table('refunds', 'id')")
    joined = "sales JOIN shops USING (shop) JOIN refunds r USING (id)"
    hub.create("kept", f"SELECT town, sum(r.cents * length(town)) FROM {joined} GROUP BY town")
    for change in "INSERT INTO refunds SELECT n, n FROM generate_series(1, 500) n", *CHANGES[1:]:
        hub.check_each([change], "kept")
        assert 0 < rows_received(hub) <= 12


def test_writes_count_through_any_node_and_a_worker_can_have_the_table(hub, nodes, sales):
    worker = nodes[1].connect()
    hub.create("kept", BY_TOWN)
    worker.create("on_worker", BY_TOWN)
    with nodes[2].connect().cursor().copy("COPY sales FROM STDIN") as copy:
        copy.write("1001\t1\t1\n1002\t2\t2\n1003\t3\t3\n")
    for change in "INSERT INTO sales SELECT id + 2000, shop, cents FROM sales", CHANGES[2], "TRUNCATE sales":
        worker.check_each([change], "on_worker")
        assert hub.check("kept") == "incremental"


def test_an_answer_of_several_pages_comes_whole_and_only_to_its_role(hub, nodes):
    hub.execute("CREATE TABLE notes (id int, note text); SELECT create_distributed_table('notes', 'id')")
    hub.execute("INSERT INTO notes SELECT n, repeat('x', 1000000) || 'é\"\\' || n FROM generate_series(1, 44) n")
    hub.create("kept", "TABLE notes")
    assert rows_received(hub) == 44
    assert hub.bag("SELECT id, md5(note) FROM kept") == hub.bag("SELECT id, md5(note) FROM notes")
    worker = nodes[1].connect()
    worker.wait_for("n_tup_ins > 0 FROM pg_stat_all_tables WHERE relid = 'freshet.pages'::regclass")
    assert worker.rows("TABLE freshet.pages") == []

    key = worker.value("SELECT key FROM freshet.fragments")
    worker.execute("SELECT freshet.keep_page(%s, 'unfetched', 1, 'secret')", [key])
    worker.execute("SET ROLE pg_read_all_data")
    assert worker.rows("TABLE freshet.pages") == []
    for call in "take_page('unfetched')", f"keep_page('{key}', 'other', 1, '')":
        with refused("55000"):
            worker.execute(f"SELECT freshet.{call}")
    hub.refresh("kept")
    assert nodes[1].connect().rows("TABLE freshet.pages") == []


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_the_scheduler_follows_a_distributed_table(hub, sales, mode):
    hub.create("kept", TOTALS, target_lag="100 ms", refresh_mode=mode)
    hub.execute("DELETE FROM sales WHERE shop > 1")
    hub.wait_for("count(*) = 2 FROM kept")
    hub.assert_same("kept")


def test_what_needs_an_order_of_commits_is_refused(hub, sales):
    for call in "create_stream('changes', 'sales')", "create_history('history', 'sales')":
        with refused("0A000", naming=["order of commits"]):
            hub.execute(f"SELECT freshet.{call}")


def test_a_single_node_is_its_own_shard_and_may_get_citus_after_freshet():
    with Node() as node:
        db = node.connect()
        db.execute("CREATE EXTENSION freshet; CREATE TABLE early AS SELECT 1 AS id")
        db.create("kept_early", "TABLE early")
        db.execute("CREATE EXTENSION citus")
        node.connect().execute("SELECT create_distributed_table('early', 'id'); INSERT INTO early VALUES (2)")
        db.check("kept_early")
        add_sales(db)
        db.create("kept", BY_TOWN)
        db.check_each([*CHANGES, "ALTER TABLE sales ADD note text", "TRUNCATE sales"], "kept")
        db.execute("DROP EXTENSION freshet CASCADE; INSERT INTO sales VALUES (1, 1, 1)")
