"""dbt swaps its tables and views on every run, and what reads them carries on."""

from harness.dbt import NEW_ORDER, ORDERS


def test_tables_on_swapped_models_stay_incremental_with_several_threads(dbt):
    dbt.model("a_table", f"select * from {ORDERS}", "table")
    dbt.model("a_view", f"select * from {ORDERS}", "view")
    dbt.model("view_on_table", "select * from {{ ref('a_table') }}", "view")
    parents = ["a_table", "a_view", "view_on_table"]
    for parent in parents:
        dbt.model(f"on_{parent}", f"select id, amount from {{{{ ref('{parent}') }}}}")
        joined = f"select id, a.amount from {{{{ ref('on_{parent}') }}}} a join {{{{ ref('on_a_view') }}}} b using (id)"
        dbt.model(f"under_{parent}", joined)
    dbt.run()
    for _ in range(2):
        dbt.db.execute(NEW_ORDER)
        dbt.run()
    dbt.run()
    for name in [f"{prefix}_{parent}" for prefix in ["on", "under"] for parent in parents]:
        dbt.db.assert_same(name, "SELECT id, amount FROM orders")
        assert [it for it in dbt.actions(name) if it != "no_data"][:3] == ["initialize", "incremental", "incremental"]
        assert "full" not in dbt.actions(name), name


def test_a_stream_follows_a_model_that_is_swapped_or_becomes_dynamic(dbt):
    dbt.model(
        "audit", "select id, metadata$change_type from {{ freshet.stream(ref('staged'), key=['id']) }}", "incremental"
    )
    for materialized, id in [("table", 4), ("table", 5), ("dynamic_table", 6), ("dynamic_table", 7), ("table", 8)]:
        dbt.model("staged", f"select * from {ORDERS}", materialized)
        dbt.db.execute(f"INSERT INTO orders VALUES ({id}, 'west', 1)")
        dbt.run()
    assert dbt.rows("TABLE audit") == [(id, "INSERT") for id in [5, 6, 7, 8]]


def test_readers_follow_a_parent_whose_columns_change(dbt):
    def write(columns):
        dbt.model("a_table", f"select id, {columns} from {ORDERS}", "table")
        dbt.model("merged", f"select id, {columns} from {ORDERS}", "incremental", **merging)

    def build(columns, *arguments):
        write(columns)
        dbt.db.execute(NEW_ORDER)
        dbt.run("run", *arguments)
        for parent in parents:
            for reader in ["copy", "view"]:
                dbt.db.assert_same(f"{reader}_of_{parent}", f"TABLE {parent}")

    parents, merging = ["a_table", "merged"], {"unique_key": "id", "on_schema_change": "sync_all_columns"}
    for parent in parents:
        rows = f"select * from {{{{ ref('{parent}') }}}}"
        dbt.model(f"copy_of_{parent}", rows)
        dbt.model(f"view_of_{parent}", f"select * from {{{{ ref('copy_of_{parent}') }}}}", "view")
        dbt.model(f"snapshot_of_{parent}", rows, "freshet_snapshot", unique_key="id")
    build("region::varchar(5)")
    build("region::varchar(9)")
    build("region::varchar(9), amount")
    write("amount::bigint")
    dbt.fail("run", "-s", "merged", saying="read by public.copy_of_merged")
    build("amount::bigint", "--full-refresh")
    for parent in parents:
        current = f"SELECT id, amount FROM snapshot_of_{parent} WHERE dbt_valid_to IS NULL"
        assert dbt.rows(current) == dbt.rows("SELECT id, amount FROM orders")


def test_a_history_of_a_table_model_records_only_what_differs(dbt):
    dbt.model("staged", f"select * from {ORDERS}", "table", indexes=[{"columns": ["id"], "unique": True}])
    dbt.model("states", "select * from {{ ref('staged') }}", "history", unique_key="id")
    dbt.run()
    dbt.db.execute("UPDATE orders SET amount = 11 WHERE id = 1")
    dbt.run()
    dbt.run()
    assert dbt.rows("SELECT id, amount FROM states") == [(1, 10), (1, 11), (2, 20), (3, 5)]


def test_tables_recover_from_a_parent_that_is_replaced_in_several_transactions(dbt):
    dbt.model("hooked", f"select * from {ORDERS}", "table", pre_hook={"sql": "select 1", "transaction": False})
    dbt.model("on_hooked", "select * from {{ ref('hooked') }}")
    dbt.model("on_seed", "select * from {{ ref('regions') }}")
    for region, arguments in [("north", []), ("south", []), ("east", ["--full-refresh"])]:
        dbt.write("seeds/regions.csv", f"region\n{region}\n")
        dbt.db.execute(NEW_ORDER)
        dbt.run("seed", *arguments)
        dbt.run()
        dbt.db.assert_same("on_hooked", "TABLE orders")
        assert dbt.rows("TABLE on_seed") == [(region,)]
