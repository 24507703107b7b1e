"""materialized='dynamic_table', through real dbt."""

import json

from harness.dbt import NEW_ORDER, ORDERS, TOTALS, Project

FROM_TOTALS = "select region, total from {{ ref('totals') }}"


def indexes(dbt, table):
    """The definitions of the indexes that are not freshet's own, by OID."""
    return dict(
        dbt.db.rows(
            """SELECT indexrelid, regexp_replace(pg_get_indexdef(indexrelid), 'INDEX .* USING ', '') FROM pg_index
               WHERE indrelid = %s::regclass AND indexrelid::regclass::text !~ 'freshet_'""",
            [table],
        )
    )


def test_a_run_keeps_the_table_and_leaves_it_current_and_a_full_refresh_rebuilds(dbt):
    dbt.model("totals", TOTALS + " -- it's 100% $$ \\ text")
    dbt.model("recomputed", TOTALS, refresh_mode="full")
    dbt.model("report", FROM_TOTALS, "table")
    assert dbt.run().message("totals") == "initialize +2 -0"
    assert dbt.actions("recomputed") == ["initialize"]
    oid = dbt.oid("totals")

    dbt.db.execute(f"SELECT freshet.suspend('totals'); {NEW_ORDER}")
    assert dbt.run().message("totals") == "incremental +1 -1"
    assert dbt.rows("TABLE report") == [("north", 30), ("south", 6)]
    assert dbt.db.status("totals").state == "suspended"

    assert dbt.run().message("totals") == "no_data"
    dbt.run("run", "--full-refresh")
    assert dbt.actions("totals") == ["initialize", "incremental", "full"]
    assert dbt.oid("totals") == oid


def test_configs_are_taken_as_other_warehouses_spell_them(dbt):
    ignored = {"snowflake_warehouse": "WH", "refresh_vc": "default", "cluster_by": ["region"]}
    dbt.model("loud", TOTALS, target_lag="DOWNSTREAM", refresh_mode="FULL", initialize="ON_SCHEDULE", **ignored)
    dbt.model(
        "interval", TOTALS, refresh_interval="10 MINUTE", refresh_mode="ADAPTIVE", immutable_where="region = 'south'"
    )
    dbt.model("unscheduled", TOTALS, scheduler="DISABLE")
    dbt.model("in_meta", TOTALS, target_lag=None, meta={"target_lag": "2 hours"})
    dbt.model("plain", TOTALS, target_lag=None)
    dbt.model("bad_lag", TOTALS, target_lag="soon")
    dbt.model("bad_mode", f"select random() from {ORDERS}", refresh_mode="INCREMENTAL")
    outcome = dbt.fail("run")
    assert "downstream" in outcome.message("bad_lag")
    assert "random()" in outcome.message("bad_mode")
    assert dbt.rows("SELECT name::text, target_lag, refresh_mode, state FROM freshet.dynamic_tables") == [
        ('"interval"', "10 minute", "incremental", "active"),
        ("in_meta", "2 hours", "incremental", "active"),
        ("loud", "downstream", "full", "uninitialized"),
        ("plain", "1 minute", "incremental", "active"),
        ("unscheduled", "manual", "incremental", "active"),
    ]

    dbt.db.execute(NEW_ORDER)
    dbt.run("run", "-s", "loud", "interval")
    assert dbt.rows("TABLE loud") == [("north", 30), ("south", 6)]
    assert dbt.rows('TABLE "interval"') == [("north", 30), ("south", 5)]


def test_a_models_own_lag_beats_the_projects_however_it_is_spelled(dbt):
    dbt.yaml("dbt_project.yml", name="shop", profile="shop", models={"shop": {"+target_lag": "5 hours"}})
    own = {"in_meta": "meta={'target_lag': 'DOWNSTREAM'}", "as_interval": "refresh_interval='2 hours'", "silent": ""}
    for name, given in own.items():
        dbt.write(f"models/{name}.sql", f"{{{{ config(materialized='dynamic_table', {given}) }}}} {TOTALS}")
    dbt.yaml("models/described.yml", models=[{"name": "in_meta", "config": {"meta": {"owner": "sales"}}}])
    for _ in ["parsed", "partly parsed"]:
        dbt.run()
        assert [dbt.db.status(name).target_lag for name in own] == ["downstream", "2 hours", "5 hours"]


def test_on_configuration_change_applies_continues_or_fails(dbt):
    changes = {
        "target_lag": "2 days",
        "refresh_mode": "full",
        "immutable_where": "total > 100",
        "indexes": [{"columns": ["total"]}],
    }

    def options(name):
        status = dbt.db.status(name)
        return status.target_lag, status.configured_refresh_mode, status.immutable_where, len(indexes(dbt, name))

    def write(changed):
        for policy in ["apply", "continue"]:
            dbt.model(f"to_{policy}", TOTALS, on_configuration_change=policy, **(changes if changed else {}))
        for name, value in changes.items():
            dbt.model(name, TOTALS, on_configuration_change="fail", **({name: value} if changed else {}))
        same = {**changes, "target_lag": "48 HOURS", "refresh_mode": "FULL"} if changed else changes
        dbt.model("same", TOTALS + (" having true" if changed else ""), on_configuration_change="fail", **same)

    write(changed=False)
    dbt.run()
    write(changed=True)
    dbt.db.execute(NEW_ORDER)
    outcome = dbt.fail("run")
    assert {name for name, status in outcome.statuses.items() if status != "success"} == set(changes)
    for name in changes:
        assert f"({name}" in outcome.message(name)
        assert options(name) == ("1 day", "auto", None, 0)
    assert options("to_apply") == ("2 days", "full", "total > 100", 1)
    assert options("to_continue") == ("1 day", "auto", None, 0)
    assert "to_continue" in outcome.warnings
    assert dbt.rows("TABLE to_continue") == [("north", 30), ("south", 6)]

    dbt.run("run", "--full-refresh", "-s", "target_lag")
    assert options("target_lag")[0] == "2 days"


def test_continue_keeps_indexes_and_constraints_when_an_edit_moves_their_columns(dbt):
    columns = [
        {"name": "id", "data_type": "int", "constraints": [{"type": "primary_key"}]},
        {"name": "amount", "data_type": "int"},
    ]
    contract = {"name": "moved", "config": {"contract": {"enforced": True}}, "columns": columns}
    dbt.yaml("models/moved.yml", models=[contract])
    unique = {"columns": ["amount"], "unique": True}
    for order, given in [("id, amount", [unique]), ("amount, id", [unique, {"columns": ["id", "amount"]}])]:
        dbt.model("moved", f"select {order} from {ORDERS}", on_configuration_change="continue", indexes=given)
        dbt.run()
        assert sorted(indexes(dbt, "moved").values()) == ["CREATE UNIQUE btree (amount)", "CREATE UNIQUE btree (id)"]


def test_edited_sql_is_deployed_under_views_and_dynamic_tables(dbt):
    dbt.model("totals", TOTALS, indexes=[{"columns": ["total"]}])
    dbt.model("a_view", FROM_TOTALS, "view")
    dbt.model("on_view", "select * from {{ ref('a_view') }}")
    dbt.model("on_table", FROM_TOTALS)
    dbt.model("live", "select * from {{ ref('totals') }}", "live_view")
    dbt.run()
    oid, view = dbt.oid("totals"), dbt.oid("a_view")

    def edit(columns, *arguments):
        dbt.model("totals", f"select {columns} from {ORDERS} group by region", indexes=[{"columns": ["total"]}])
        return dbt.run("run", *arguments)

    edit("region, sum(amount * 2) as total, count(*) as orders", "-s", "totals")
    assert dbt.oid("a_view") == view
    assert dbt.rows("TABLE a_view") == [("north", 60), ("south", 10)]

    for columns, rows in [
        ("region, max(amount)::text as total, count(*) as orders", [("north", "20"), ("south", "5")]),
        ("min(amount) as total, region", [("north", 10), ("south", 5)]),
    ]:
        assert "Dropped" in edit(columns).output
        for name in ["a_view", "on_view", "on_table", "live"]:
            assert dbt.rows(f"SELECT region, total FROM {name}") == rows
    assert dbt.oid("totals") == oid
    assert len(indexes(dbt, "totals")) == 1

    dbt.model("totals", "select 1 / 0 as other")
    dbt.fail("run", saying="division by zero")
    assert dbt.rows("TABLE a_view") == rows


def test_another_roles_view_is_named_if_it_stops_an_edit_and_stays_if_it_does_not(dbt, db):
    dbt.model("copied", f"select id, region, amount from {ORDERS}")
    dbt.model("own_view", "select * from {{ ref('copied') }}", "view")
    dbt.run()
    db.execute("CREATE SCHEMA bi; CREATE VIEW bi.regions AS SELECT id, region FROM copied")
    for columns in ["id", "id, length(region) as region"]:
        dbt.model("copied", f"select {columns} from {ORDERS}")
        message = dbt.fail("run").message("copied")
        assert "view bi.regions depends" in message
        assert "Have its owner drop it" in message
        assert dbt.oid("own_view")

    dbt.model("copied", f"select id, region from {ORDERS}")
    dbt.run()
    assert sorted(db.rows("TABLE bi.regions")) == dbt.rows("TABLE own_view")


def test_indexes_grants_docs_hooks_aliases_schemas_and_ephemeral_parents(dbt, connect):
    connect("clerk")
    dbt.db.execute("CREATE TABLE calls (n serial, what text)")
    dbt.model("parent", f"select * from {ORDERS} where amount > 5", "ephemeral")
    described = {"name": "totals", "description": "It's summed", "columns": [{"name": "total", "description": "Sum"}]}
    dbt.yaml("models/totals.yml", models=[described])
    table = 'public_marts."Region Totals"'

    def write(hook="select 1", **configs):
        note = "insert into calls (what) select {}".format
        dbt.model(
            "totals",
            "select region, sum(amount) as total from {{ ref('parent') }} group by region qualify rank() over () = 1",
            alias="Region Totals",
            schema="marts",
            persist_docs={"relation": True, "columns": True},
            sql_header="set timezone = 'Asia/Tokyo';",
            pre_hook=[{"sql": note("'before'"), "transaction": False}, note("'inside'")],
            post_hook=[
                note("total || current_setting('timezone') from {{ this }}"),
                hook,
                {"sql": note("'after'"), "transaction": False},
            ],
            **configs,
        )

    unique = {"columns": ["region"], "unique": True}
    write(indexes=[unique, {"columns": ["total"], "type": "hash"}], grants={"select": ["clerk"]})
    dbt.run()
    made = indexes(dbt, table)
    assert sorted(made.values()) == ["CREATE UNIQUE btree (region)", "CREATE hash (total)"]
    assert dbt.db.column("SELECT what FROM calls ORDER BY n") == ["before", "inside", "30Asia/Tokyo", "after"]
    assert dbt.db.value("SELECT has_table_privilege('clerk', %s, 'SELECT')", [table])
    dbt.run("run", "--full-refresh")
    assert indexes(dbt, table) == made

    dbt.run("docs", "generate")
    entry = json.loads((dbt.folder / "target/catalog.json").read_text())["nodes"]["model.shop.totals"]
    assert entry["metadata"]["comment"] == "It's summed"
    assert {name: it["comment"] for name, it in entry["columns"].items()} == {"region": None, "total": "Sum"}

    write(hook="select 1 / 0")
    dbt.db.execute("TRUNCATE calls")
    dbt.fail("run", saying="division by zero")
    assert dbt.db.column("SELECT what FROM calls") == ["before"]
    assert indexes(dbt, table) == made

    write(indexes=[unique], grants={"select": []})
    dbt.profile(autocommit=True)
    dbt.run()
    assert indexes(dbt, table).items() < made.items()
    assert not dbt.db.value("SELECT has_table_privilege('clerk', %s, 'SELECT')", [table])


def test_an_edited_header_is_deployed_unless_old_versions_depend_on_it(dbt):
    query = f"select id, extract(hour from to_timestamp(id)) as hour from {ORDERS} where id = 1"

    def write(header):
        dbt.model("hours", query, sql_header=header)
        dbt.model("latest", query, "dimension", unique_key="id", sequence_by="hour", scd_type=1, sql_header=header)
        dbt.model("a_snapshot", query, "freshet_snapshot", unique_key="id", sql_header=header)
        dbt.model("a_history", f"select * from {ORDERS}", "history", sql_header=header)

    def hours():
        return [dbt.db.value(f"SELECT hour FROM {name}") for name in ["hours", "latest", "a_snapshot"]]

    dbt.db.execute("ALTER ROLE builder IN DATABASE " + dbt.db.database + " SET TimeZone = 'UTC'")
    write("set timezone = 'Asia/Tokyo';")
    dbt.run()
    for header, hour in [("set local timezone = 'Asia/Dubai';", 4), (None, 0)]:
        write(header)
        outcome = dbt.fail("run")
        assert hours() == [hour, hour, 9]
        for name in ["a_snapshot", "a_history"]:
            assert "TimeZone = Asia/Tokyo" in outcome.message(name)


def test_immutable_rows_stay_until_the_model_clears_its_condition(dbt):
    dbt.model("totals", TOTALS, immutable_where="region = 'south'")
    dbt.run()
    dbt.db.execute("DELETE FROM orders WHERE region = 'south'")
    dbt.model("totals", TOTALS + " having true")
    assert "keeps its immutable rows" in dbt.run("run", "--full-refresh").warnings
    for materialized in ["table", "history"]:
        dbt.model("totals", f"select * from {ORDERS}", materialized)
        dbt.fail("run", saying="table of immutable rows")
    assert dbt.rows("TABLE totals") == [("north", 30), ("south", 5)]
    dbt.model("totals", TOTALS, immutable_where="")
    dbt.run()
    assert dbt.rows("TABLE totals") == [("north", 30)]


def test_only_the_first_run_reads_the_table_to_backfill_from(dbt):
    dbt.db.execute("CREATE TABLE public.archive AS SELECT 'west' AS region, 7 AS total")
    dbt.model("totals", TOTALS, immutable_where="region <> 'north'", backfill_from="public.archive")
    dbt.run()
    dbt.db.execute("DROP TABLE public.archive")
    dbt.run("run", "--full-refresh")
    assert dbt.rows("TABLE totals") == [("north", 30), ("west", 7)]


def test_a_contract_checks_the_columns_and_its_constraints_hold(dbt):
    def write(total_type, *constraints):
        columns = [
            {"name": "region", "data_type": "text", "constraints": [{"type": "not_null"}]},
            {"name": "total", "data_type": total_type, "constraints": list(constraints)},
        ]
        model = {"name": "totals", "config": {"contract": {"enforced": True}}, "columns": columns}
        dbt.yaml("models/totals.yml", models=[{**model, "constraints": [{"type": "unique", "columns": ["region"]}]}])

    dbt.model("totals", TOTALS + " qualify rank() over () = 1")
    write("text")
    dbt.fail("run", saying="data type mismatch")
    assert dbt.oid("totals") is None

    write("bigint", {"type": "check", "expression": "total < 100"})
    dbt.run()
    dbt.db.execute("UPDATE orders SET amount = 100 WHERE id = 3")
    dbt.fail("run", saying="violates check constraint")
    write("bigint")
    dbt.run()
    assert dbt.rows("TABLE totals") == [("north", 30), ("south", 100)]
    assert list(indexes(dbt, "totals").values()) == ["CREATE UNIQUE btree (region)"]
    dbt.db.execute("UPDATE orders SET region = NULL WHERE id = 3")
    dbt.fail("run", saying="violates check constraint")


def test_a_contract_takes_sql_that_ends_in_a_semicolon(dbt):
    columns = [{"name": "region", "data_type": "text"}, {"name": "total", "data_type": "bigint"}]
    contract = {"name": "totals", "config": {"contract": {"enforced": True}}, "columns": columns}
    dbt.yaml("models/totals.yml", models=[contract])
    dbt.model("totals", TOTALS + "; -- the end")
    dbt.run()
    dbt.run("run", "--empty")
    dbt.model("totals", f"select region, amount as total from {ORDERS};")
    dbt.fail("run", "--empty", saying="data type mismatch")


def test_a_model_changes_to_and_from_dbts_own_materializations(dbt):
    kinds = ["table", "view", "incremental"]

    def build(is_dynamic):
        for kind in kinds:
            dbt.model(f"a_{kind}", TOTALS, "dynamic_table" if is_dynamic else kind, unique_key="region")
        dbt.db.execute(NEW_ORDER)
        dbt.run()
        for name in [f"{prefix}_{kind}" for prefix in ["a", "view_of", "copy_of"] for kind in kinds]:
            dbt.db.assert_same(name, "SELECT region, sum(amount) FROM orders GROUP BY region")
        assert dbt.db.value("SELECT count(*) FROM freshet.dynamic_tables") == (6 if is_dynamic else 3)
        assert dbt.rows("SELECT relname FROM pg_class WHERE relname ~ '__dbt_'") == []

    for kind in kinds:
        dbt.model(f"view_of_{kind}", f"select * from {{{{ ref('a_{kind}') }}}}", "view")
        dbt.model(f"copy_of_{kind}", f"select * from {{{{ ref('a_{kind}') }}}}")
    for is_dynamic in [False, True, False]:
        build(is_dynamic)


def test_empty_leaves_a_table_as_it_is_and_gives_a_new_model_no_rows(dbt):
    dbt.model("staged", f"select * from {ORDERS}", "view")
    dbt.model("totals", "select region, sum(amount) as total from {{ ref('staged') }} group by region")
    dbt.model("paused", "select * from {{ ref('staged') }}")
    dbt.model("direct", TOTALS)
    dbt.run()
    dbt.db.execute(f"SELECT freshet.suspend('paused'); {NEW_ORDER}")
    definitions = "SELECT name::text, query, target_lag FROM freshet.dynamic_tables WHERE name::text <> 'added'"
    before = dbt.rows(definitions)

    dbt.model("direct", f"select o.id from {ORDERS} o", target_lag="2 days")
    guarded = {"on_configuration_change": "fail", "refresh_mode": "incremental", "immutable_where": "total > 10"}
    dbt.model("added", "select t.* from {{ ref('totals') }} t", **guarded)
    dbt.run("run", "--empty", "--full-refresh")
    assert dbt.rows(definitions) == before
    assert dbt.rows("TABLE totals") == dbt.rows("TABLE direct") == [("north", 30), ("south", 5)]
    assert dbt.rows("TABLE staged") == dbt.rows("TABLE added") == []
    assert [dbt.db.status(name).state for name in ["totals", "direct"]] == ["suspended", "active"]

    dbt.run()
    assert dbt.rows("TABLE totals") == dbt.rows("TABLE added") == [("north", 30), ("south", 6)]
    assert [dbt.db.status(name).state for name in ["totals", "added", "paused"]] == ["active", "active", "suspended"]

    dbt.model("direct", f"select missing from {ORDERS}")
    dbt.fail("run", "--empty", "-s", "direct", saying='"missing" does not exist')


def test_empty_refuses_to_hand_a_table_over_to_dbt_unless_it_is_a_placeholder(dbt):
    dbt.model("totals", TOTALS)
    dbt.run()
    kinds = ["table", "view", "incremental"]
    for kind in kinds:
        dbt.model(f"new_{kind}", TOTALS)
    dbt.run("run", "--empty")
    for kind in kinds:
        dbt.model("totals", TOTALS, kind)
        dbt.model(f"new_{kind}", TOTALS, kind)
        dbt.fail("run", "--empty", saying="once without --empty")
    dbt.run("run", "--empty", "--exclude", "totals")
    assert dbt.rows("SELECT name::text FROM freshet.dynamic_tables") == [("totals",)]
    assert dbt.rows("TABLE totals") == [("north", 30), ("south", 5)]


def test_a_run_says_that_it_has_detached_a_table_even_if_the_model_fails(dbt):
    dbt.model("totals", TOTALS)
    dbt.run()
    dbt.model("totals", f"select missing from {ORDERS}", "incremental")
    dbt.fail("run", saying=f'Detached "{dbt.db.database}"."public"."totals"')
    assert dbt.rows("TABLE freshet.dynamic_tables") == []
    assert dbt.rows("TABLE totals") == [("north", 30), ("south", 5)]


def test_operations_refresh_suspend_and_resume(dbt):
    dbt.model("totals", TOTALS, alias="renamed")
    dbt.run()
    dbt.db.execute(NEW_ORDER)

    def operate(verb, more=""):
        return dbt.run("run-operation", f"{verb}_dynamic_table", "--args", f"{{model_name: totals{more}}}")

    operate("suspend")
    assert dbt.db.status("renamed").state == "suspended"
    assert "totals: incremental +1 -1" in operate("refresh").output
    operate("refresh", ", rebuild: true")
    assert dbt.actions("renamed") == ["initialize", "incremental", "full"]
    operate("resume")
    assert dbt.db.status("renamed").state == "active"
    dbt.fail("run-operation", "refresh_dynamic_table", "--args", "{model_name: nothing}", saying="nothing")


def test_operations_reach_any_version_of_a_model(dbt):
    for name in ["totals_v1", "totals_v2"]:
        dbt.model(name, TOTALS)
    dbt.yaml("models/totals.yml", models=[{"name": "totals", "versions": [{"v": 1}, {"v": 2}]}])
    dbt.run()
    dbt.db.execute(NEW_ORDER)

    def states_after(verb, more=""):
        dbt.run("run-operation", f"{verb}_dynamic_table", "--args", f"{{model_name: totals{more}}}")
        return [dbt.db.status(name).state for name in ["totals_v1", "totals_v2"]]

    assert states_after("suspend", ", version: 1") == ["suspended", "active"]
    assert states_after("suspend") == ["suspended", "suspended"]
    assert states_after("resume", ", version: 1") == ["active", "suspended"]
    states_after("refresh", ", version: 1")
    assert (dbt.actions("totals_v1"), dbt.actions("totals_v2")) == (["initialize", "incremental"], ["initialize"])


def test_generic_tests_find_full_refreshes_and_missed_lags(dbt):
    def checked(name, **arguments):
        tests = [
            {"freshet.is_incremental": {"name": f"{name}_is_incremental", "config": {"where": "true"}}},
            {"freshet.within_lag": {"name": f"{name}_within_lag", "arguments": arguments}},
        ]
        return {"name": name, "data_tests": tests}

    dbt.model("good", TOTALS)
    dbt.model("late", TOTALS)
    dbt.model("volatile", f"select random() from {ORDERS}", target_lag="manual")
    dbt.model("plain", TOTALS, "table")
    models = [checked("good"), checked("late", max_lag="1 ms"), checked("volatile"), checked("plain")]
    dbt.yaml("models/tests.yml", models=models)
    dbt.run()
    dbt.db.execute(NEW_ORDER)
    statuses = dbt.fail("test").statuses
    assert set(statuses.values()) == {"pass", "fail"}
    passed = {name for name, status in statuses.items() if status == "pass"}
    assert passed == {"good_is_incremental", "good_within_lag", "late_is_incremental"}


def test_a_missing_extension_gives_the_statement_to_run(tmp_path, server):
    dbt = Project(tmp_path, server, server.new_database(extension=False)).start()
    dbt.model("totals", TOTALS)
    dbt.model("changes", "select * from {{ freshet.stream(source('raw', 'orders')) }}", "incremental")
    dbt.model("translated", "{{ freshet.translate('select 1 as one') }}", "table")
    dbt.model("plain", TOTALS, "table")
    outcome = dbt.fail("run")
    assert outcome.statuses["plain"] == "success"
    for name in ["totals", "changes", "translated"]:
        assert "CREATE EXTENSION freshet;" in outcome.message(name)
    dbt.fail("run-operation", "refresh_dynamic_table", "--args", "{model_name: totals}", saying="CREATE EXTENSION")
