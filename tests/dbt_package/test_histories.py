"""The materializations for snapshots, histories, dimensions and live views."""

from harness.dbt import ORDERS, TOTALS

ALL = f"-- Every order.\nSELECT *\nFROM {ORDERS} /* as it is */"
SNAPSHOT = {
    "unique_key": "id",
    "strategy": "timestamp",
    "updated_at": "placed_at",
    "dbt_valid_to_current": "timestamp '9999-12-31'",
    "snapshot_meta_column_names": {"dbt_valid_from": "since"},
}


def snapshot_block(dbt, name, **configs):
    configs = ", ".join(f"{key}={value!r}" for key, value in configs.items())
    dbt.write(f"snapshots/{name}.sql", f"{{% snapshot {name} %}}{{{{ config({configs}) }}}}{ALL}{{% endsnapshot %}}")


def take_over_snapshots(dbt):
    dbt.write(
        "macros/snapshot.sql",
        """{% materialization snapshot, adapter='postgres' %}
        {{ return(freshet.materialization_freshet_snapshot_default()) }}{% endmaterialization %}""",
    )


def change(dbt, day):
    dbt.db.execute(f"UPDATE orders SET amount = amount + 1, placed_at = '2026-02-0{day}' WHERE id = 1")


def test_a_snapshot_model_writes_what_dbts_does_and_a_snapshot_block_is_adopted(dbt):
    index = [{"columns": ["region"]}]
    snapshot_block(dbt, "theirs", indexes=index, **SNAPSHOT)
    dbt.model("ours", ALL, "freshet_snapshot", target_lag=None, **SNAPSHOT)
    checked = {"unique_key": ["id"], "strategy": "check"}
    dbt.model("closing", ALL, "freshet_snapshot", check_cols=["region"], invalidate_hard_deletes=True, **checked)
    dbt.model("marking", ALL, "freshet_snapshot", check_cols="all", hard_deletes="new_record", **checked)
    dbt.run("build")
    change(dbt, 1)
    dbt.db.execute("DELETE FROM orders WHERE id = 2")
    dbt.run("build", "--full-refresh")
    dbt.db.assert_same("ours", "TABLE theirs")
    assert dbt.db.status("ours").target_lag == "manual"
    assert dbt.rows("SELECT id, dbt_valid_to IS NULL FROM closing") == [(1, True), (2, False), (3, True)]
    assert dbt.rows("SELECT id, dbt_is_deleted FROM marking WHERE dbt_valid_to IS NULL") == [
        (1, "False"),
        (2, "True"),
        (3, "False"),
    ]

    take_over_snapshots(dbt)
    change(dbt, 2)
    dbt.run("build")
    assert dbt.db.status("theirs").kind == "snapshot"
    assert dbt.rows("SELECT amount FROM theirs WHERE id = 1") == [(10,), (11,), (12,)]
    dbt.db.assert_same("ours", "TABLE theirs")
    assert dbt.db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'theirs' AND indexdef ~ 'region'") == 1


def test_dbt_snapshot_is_taken_over_with_default_upper_case_or_quoted_column_names(dbt):
    checked = {"unique_key": "id", "strategy": "check", "check_cols": "all"}
    upper = {"dbt_valid_to": "VALID_TO"}
    snapshot_block(dbt, "plain", **checked)
    snapshot_block(dbt, "loud", snapshot_meta_column_names=upper, **checked)
    dbt.run("snapshot")

    take_over_snapshots(dbt)
    dbt.yaml("snapshots/new.yml", snapshots=[{"name": "in_yaml", "relation": ORDERS[3:-3], "config": checked}])
    names = {**upper, "dbt_valid_from": '"Valid From"'}
    for materialized in ["freshet_snapshot", "history"]:
        dbt.model(f"a_{materialized}", ALL, materialized, snapshot_meta_column_names=names, **checked)
    change(dbt, 1)
    dbt.run("build")
    assert [dbt.db.status(name).kind for name in ["plain", "loud", "in_yaml"]] == ["snapshot"] * 3
    assert dbt.rows("SELECT amount FROM plain WHERE dbt_valid_to IS NOT NULL") == [(10,)]
    assert dbt.rows("SELECT amount FROM loud WHERE valid_to IS NOT NULL") == [(10,)]
    for name in ["a_freshet_snapshot", "a_history"]:
        assert dbt.rows(f'SELECT count("Valid From"), count(valid_to) FROM {name}') == [(3, 0)]


def test_a_history_has_every_state_and_no_run_discards_it(dbt):
    names = {"snapshot_meta_column_names": {"dbt_valid_from": "since"}, "dbt_valid_to_current": "'infinity'"}
    dbt.model("states", ALL, "history", unique_key="id", check_cols=["amount"], **names)
    dbt.model("filtered", f"select * from {ORDERS} where id > 1", "history")
    assert "select * from" in dbt.fail("run").message("filtered")
    dbt.model("filtered", ALL, "table")
    change(dbt, 1)
    change(dbt, 2)
    dbt.db.execute("UPDATE orders SET region = 'west'")
    dbt.run("run", "--full-refresh")
    amounts = "SELECT amount FROM states WHERE id = 1 ORDER BY since"
    assert dbt.db.column(amounts) == [10, 11, 12]
    assert dbt.db.value("SELECT count(*) FROM states WHERE valid_to = 'infinity'") == 3

    for materialized in ["table", "incremental", "dynamic_table"]:
        dbt.model("states", ALL, materialized)
        dbt.fail("run", "--full-refresh", saying="cannot be computed again")
    dbt.db.execute("SELECT freshet.detach('states')")
    dbt.model("states", ALL, "history", **names)
    dbt.model("filtered", ALL, "history")
    assert dbt.fail("run", saying="cannot be computed again").statuses == {"states": "error", "filtered": "success"}
    assert dbt.db.column(amounts) == [10, 11, 12]


def test_dimensions_take_late_events_and_live_views_need_no_run(dbt):
    by_region = {"unique_key": "region", "except_columns": "id", "delete_when": "amount < 0"}
    dbt.db.execute("UPDATE orders SET placed_at = placed_at + id * interval '2 days'")
    dbt.model("versions", ALL, "dimension", updated_at="placed_at", column_names={"valid_to": "until"}, **by_region)
    dbt.model("latest", ALL, "dimension", sequence_by=["placed_at"], scd_type=1, ignore_nulls=True, **by_region)
    dbt.model("keyless", ALL, "dimension")
    dbt.model("totals", TOTALS)
    dbt.model("live", "select * from {{ ref('totals') }}", "live_view")
    assert "needs the config `unique_key`" in dbt.fail("run").message("keyless")

    dbt.db.execute("""INSERT INTO orders VALUES
        (4, 'north', 15, '2026-01-04'), (5, 'north', NULL, '2026-02-01'), (6, 'south', -1, '2026-02-01')""")
    assert dbt.rows("TABLE live") == [("north", 45), ("south", 4)]
    dbt.model("live", "select * from {{ ref('latest') }}", "live_view")
    dbt.run("run", "--exclude", "keyless")
    assert dbt.db.column("SELECT amount FROM versions WHERE region = 'north' ORDER BY until") == [10, 15, 20, None]
    assert dbt.rows("SELECT region, amount FROM live") == [("north", 20)]
    assert dbt.run("run", "-s", "versions", "--full-refresh").message("versions") == "full +0 -0"


def test_empty_records_nothing_and_sound_history_finds_overlaps(dbt):
    dbt.model("base", ALL)
    base = "select * from {{ ref('base') }}"
    models = {
        "a_snapshot": ("freshet_snapshot", {"hard_deletes": "invalidate"}),
        "a_history": ("history", {}),
        "a_dimension": ("dimension", {"sequence_by": "amount"}),
    }
    dbt.run()
    for name, (materialized, configs) in models.items():
        dbt.model(name, base, materialized, unique_key="id", on_configuration_change="fail", **configs)
    dbt.model("live", base, "live_view")
    dbt.model("by_hand", "select 1 as id, n as a, 9 as b from generate_series(1, 2) n", "table")
    columns = {"name": "by_hand_is_sound", "arguments": {"key": "id", "valid_from": "a", "valid_to": "b"}}
    tests = [{"name": name, "data_tests": ["freshet.sound_history", "freshet.within_lag"]} for name in models]
    tests[0]["data_tests"].pop()
    dbt.yaml(
        "models/tests.yml", models=[*tests, {"name": "by_hand", "data_tests": [{"freshet.sound_history": columns}]}]
    )

    def counts():
        return [dbt.db.value(f"SELECT count(*) FROM {name}") for name in ["base", *models]]

    dbt.db.execute("INSERT INTO orders VALUES (4, 'west', 1)")
    dbt.run("build", "--empty", "--exclude", "by_hand")
    assert counts() == [3, 0, 0, 0]
    statuses = dbt.fail("build").statuses
    assert [name for name, status in statuses.items() if status not in ["pass", "success"]] == ["by_hand_is_sound"]
    assert statuses["by_hand_is_sound"] == "fail"
    assert counts() == [4, 4, 4, 4]

    dbt.db.execute("INSERT INTO orders VALUES (5, 'west', 1)")
    dbt.run("run", "--empty", "--full-refresh")
    assert counts() == [4, 4, 4, 4]
    assert dbt.db.value("SELECT count(dbt_valid_to) FROM a_snapshot") == 0
    assert dbt.db.value("SELECT count(*) FROM live") == 5


def test_sample_changes_neither_the_definition_nor_the_rows(dbt):
    dbt.sources({"name": "orders", "config": {"event_time": "placed_at"}})
    dbt.model("parent", f"select * from {ORDERS}", "ephemeral", event_time="cast(placed_at as date)")
    own = "(select * from orders where id >= '2') own"
    dbt.model("joined", f"select id from {own} join {ORDERS} using (id) join {{{{ ref('parent') }}}} using (id)")
    dbt.model("a_snapshot", ALL, "freshet_snapshot", unique_key="id", hard_deletes="invalidate")
    dbt.model("a_history", ALL, "history")
    dbt.run()
    definitions = "SELECT name::text, query FROM freshet.dynamic_tables"
    before = dbt.rows(definitions)
    sample = ["--sample", "{start: '2020-01-01', end: '2020-01-02'}"]
    dbt.run("run", *sample)
    dbt.run("run", *sample, "--empty")
    assert dbt.rows(definitions) == before
    assert dbt.rows("TABLE joined") == [(2,), (3,)]
    assert dbt.rows("SELECT count(*), count(dbt_valid_to) FROM a_snapshot") == [(3, 0)]
