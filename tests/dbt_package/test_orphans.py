"""Objects whose models are gone, through real dbt."""

import json
import re

from harness.dbt import NEW_ORDER, ORDERS, TOTALS

ALL_ORDERS = f"select * from {ORDERS}"
CHANGES = "select id from {{ freshet.stream(source('raw', 'orders')) }}"


def select_from(name):
    return f"select * from {{{{ ref('{name}') }}}}"


def orphans(**arguments):
    return "run-operation", "orphans", "--args", json.dumps(arguments)


def fates(outcome):
    """The first words of each object's line, by the object's name."""
    return {name: verb for verb, name in re.findall(r"^(Would \w+|\w+) (\w+\..+?), a ", outcome.output, flags=re.M)}


def states(dbt):
    tables = "SELECT name::text, state FROM freshet.dynamic_tables"
    return dict(dbt.rows(f"{tables} UNION ALL SELECT name::text, 'stream' FROM freshet.streams"))


def test_orphans_are_listed_and_removed_and_a_past_goes_only_by_name(dbt):
    dbt.model("staged", ALL_ORDERS, "table")
    dbt.model("parent", select_from("staged"))
    dbt.model("child", select_from("parent"), indexes=[{"columns": ["id"]}])
    dbt.model("live", select_from("child"), "live_view")
    dbt.model("aliased", TOTALS, alias="It's Old")
    dbt.model("moved", TOTALS)
    dbt.model("feed", ALL_ORDERS)
    dbt.model("versions", select_from("feed"), "history", unique_key="id")
    dbt.model("frozen", ALL_ORDERS, immutable_where="id = 1")
    dbt.model("snapped", ALL_ORDERS, "freshet_snapshot", unique_key="id", check_cols="all")
    dbt.model("audit", CHANGES, "incremental")
    dbt.model("kept_audit", CHANGES, "incremental")
    assert dbt.run().warnings == ""

    dbt.remove("parent", "child", "live", "feed", "versions", "snapped", "audit")
    dbt.model("aliased", TOTALS, alias="it's old")
    dbt.model("moved", TOTALS, schema="marts")
    dbt.model("of_moved", select_from("moved"), "table")
    dbt.model("frozen", ALL_ORDERS, immutable_where="id = 1", enabled=False)
    assert "public.child, public.feed, public.frozen, public.live and 4 more" in dbt.run("build").warnings
    dbt.db.execute(NEW_ORDER)

    before = states(dbt)
    dropped = ["public.parent", "public.child", "public.live", "public.moved"]
    old_alias = 'public."It\'s Old"'
    suspended = ["public.feed", "public.versions", "public.frozen", "public.snapped"]
    assert fates(dbt.run(*orphans())) == {
        **dict.fromkeys(dropped, "Would drop"),
        **dict.fromkeys(suspended, "Would suspend"),
        "public.audit_stream": "Would keep",
        old_alias: "Would keep",
    }
    assert states(dbt) == before

    dbt.run(*orphans(remove=True))
    assert [dbt.oid(name) for name in dropped] == [None] * len(dropped)
    remaining = {'"it\'s old"': "active", "public_marts.moved": "active", "kept_audit_stream": "stream"}
    stopped = dict.fromkeys(["feed", "versions", "frozen", "snapped"], "suspended")
    assert states(dbt) == {**remaining, **stopped, "audit_stream": "stream", '"It\'s Old"': "active"}
    assert dbt.rows("SELECT id FROM audit_stream") == [(4,)]
    assert dbt.rows("SELECT id FROM versions") == [(1,), (2,), (3,)]

    # A name overrides a mention, as that of the old alias, but not a reader.
    dbt.fail(*orphans(remove=True, names=["public.snapped", "public.feed"]), saying="used by public.versions")
    dbt.run(*orphans(remove=True, names=["public.feed", "public.versions", "public.audit_stream", old_alias]))
    dbt.model("frozen", ALL_ORDERS, immutable_where="id = 1")
    assert dbt.run("run", "-s", "frozen").warnings == ""
    assert states(dbt) == {**remaining, "frozen": "active", "snapped": "suspended"}


def test_what_others_have_built_or_still_use_is_left_alone(dbt, db, server):
    server.expect_in_log("wal_level")
    used = ["viewed", "followed", "sourced", "published"]
    mentioned = {
        "spelled": "the model reader",
        "by_comma": "the model reader",
        "by_paren": "the model reader",
        "by_dashes": "the model reader",
        "by_config": "the model reader",
        "by_test": "the test related",
        "by_macro": "the macro shop.legacy",
        "by_var": "the variable legacy",
        "by_option": "the variable passed",
        "tasked": "the task export",
        "called": "the function regions()",
        "status": "the function unrelated()",
    }
    others = ["unmarked", "replaced", "shared", "unused"]
    for name in [*used, *mentioned, *others]:
        dbt.model(name, TOTALS)
    dbt.model("upstream", TOTALS)
    dbt.model("viewed", select_from("upstream"))
    dbt.model("elsewhere", TOTALS, schema="variant")
    dbt.run()

    # Another project builds in the same schema, and so does a target that has another default schema.
    dbt.yaml("dbt_project.yml", name="other", profile="shop")
    dbt.model("of_project", TOTALS)
    dbt.run("run", "-s", "of_project", "shared")
    dbt.yaml("dbt_project.yml", name="shop", profile="shop")
    dbt.profile(schema="developer")
    dbt.write("macros/schemas.sql", "{% macro generate_schema_name(custom, node) %}public{% endmacro %}")
    dbt.model("of_target", TOTALS)
    dbt.run("run", "-s", "of_target")
    dbt.profile()

    dbt.db.execute("""
        SELECT freshet.create_dynamic_table('by_hand', 'TABLE orders', '1 day');
        SELECT freshet.create_dynamic_table('replaced', 'TABLE orders', '1 day', or_replace => true);
        COMMENT ON TYPE unmarked IS NULL;
        CREATE VIEW report AS TABLE viewed;
        SELECT freshet.create_task('export', 'SELECT count(*) FROM tasked');
        CREATE FUNCTION regions() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.called';
        CREATE FUNCTION unrelated() RETURNS text LANGUAGE plpgsql AS 'DECLARE status text; BEGIN RETURN status; END';
        CREATE PUBLICATION outward FOR TABLE published""")
    db.execute("SELECT freshet.create_stream('of_admin', 'followed')")
    dbt.remove(*used, *mentioned, *others, "upstream", "elsewhere", "of_project", "of_target")
    dbt.sources("orders", "sourced")
    reader = """
        select '--' as unused_too, total from public.by_dashes
        union all select 'viewed', b.total from {{ target.schema }}.spelled a, BY_COMMA b
        union all select region, 0 from ("by_paren" join {{ legacy() }} using (region))
        union all select region, total from {{ var('legacy') }}"""
    dbt.model("reader", reader, "table")
    related = {"relationships": {"name": "related", "arguments": {"to": "public.by_test", "field": "total"}}}
    dbt.yaml("models/tests.yml", models=[{"name": "reader", "columns": [{"name": "total", "data_tests": [related]}]}])
    dbt.write("macros/legacy.sql", "{% macro legacy() %}public.by_macro{% endmacro %}")
    configs = {"shop": {"reader": {"+post-hook": "analyze\nby_config"}}}
    dbt.yaml("dbt_project.yml", name="shop", profile="shop", vars={"legacy": "public.by_var"}, models=configs)

    before = states(dbt)
    passed = ["--vars", "{passed: [by_option]}"]
    for empty in [[], None]:
        dbt.fail(*orphans(remove=True, names=empty), *passed, saying="`names` takes one name or more")
    assert states(dbt) == before

    outcome = dbt.run(*orphans(remove=True), *passed)
    assert fates(outcome) == {
        **{f"public.{name}": "Kept" for name in [*used, *mentioned, "upstream", "replaced", "shared"]},
        "public_variant.elsewhere": "Kept",
        "public.by_hand": "Ignored",
        "public.unmarked": "Ignored",
        "public.unused": "Dropped",
    }
    for user in ["public.report", "public.of_admin", "the source raw.sourced"]:
        assert f"used by {user}" in outcome.output
    for name, place in mentioned.items():
        assert f"{name}: its name appears in {place}. If nothing there reads it, give it in `names`" in outcome.output
    del before["unused"]
    assert states(dbt) == before

    dbt.fail(*orphans(remove=True, names=["public.replaced", "public.by_hand"]), *passed, saying="by_hand is not an")
    dbt.fail(*orphans(remove="false"), *passed, saying="true or false")
    assert "although its name appears" in dbt.run(*orphans(remove=True, names="public.status"), *passed).output
    dbt.run(*orphans(remove=True, schemas=["public_variant"]), *passed)
    del before["status"], before["public_variant.elsewhere"]
    assert states(dbt) == before
