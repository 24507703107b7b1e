"""Snowflake's SQL in dbt's own materializations, and unit tests."""

from datetime import date

from harness.dbt import ORDERS

LARGEST = (
    "select * except (placed_at) from {} qualify row_number() over (partition by region order by amount desc) = 1"
).format
ROWS = [(2, "north", 20), (3, "south", 5)]

CROSS_DATABASE = """select
    (select count(*) from ({{ dbt.date_spine('day', "'2026-01-01'", dbt.dateadd('day', 3, "'2026-01-01'")) }})) as days,
    {{ dbt.dateadd('quarter', 1, "date '2026-01-31'") }} as later,
    {{ dbt.datediff("date '2026-01-04'", "date '2026-01-05'", 'week') }} as weeks,
    {{ dbt.last_day('min(placed_at)', 'quarter') }} as last,
    {{ dbt.split_part("'a--b'", "'--'", -1) }} as part,
    {{ dbt.safe_cast(dbt.any_value('region'), dbt.type_int()) }} as number,
    {{ dbt.listagg('id', "','", 'order by id desc', 2) }} as ids,
    {{ dbt.array_append(dbt.array_construct([1]), 2) }} as list
from {{ source('raw', 'orders') }}"""


def translated(sql):
    return f"{{% call freshet.translate() %}}\n{sql} -- it's the end\n{{% endcall %}}"


def opt_in(dbt, *materializations):
    line = "{{% materialization {0}, adapter='postgres' %}}{{{{ return(freshet.translated('{0}')) }}}}"
    dbt.write("macros/freshet.sql", "".join(line.format(it) + "{% endmaterialization %}\n" for it in materializations))


def test_the_macro_gives_tables_and_incremental_models_qualify_and_except(dbt):
    dbt.model("staged", f"select * from {ORDERS}", "view")
    dbt.model("a_table", translated(LARGEST("{{ ref('staged') }}")), "table")
    dbt.model("dynamic", translated(LARGEST("{{ ref('staged') }}")))
    stream = "{{ freshet.stream(source('raw', 'orders'), mode='append_only', show_initial_rows=true) }}"
    dbt.model("merged", translated(LARGEST(stream)), "incremental", unique_key="region")
    dbt.run("compile")
    dbt.run("run", "--empty")
    dbt.run()
    assert dbt.rows("TABLE a_table") == dbt.rows("TABLE dynamic") == ROWS
    assert len(dbt.run("show", "-s", "dynamic").results["dynamic"].agate_table) == 2
    dbt.db.execute("INSERT INTO orders VALUES (4, 'south', 7), (5, 'south', 6)")
    dbt.run()
    assert dbt.rows("SELECT id FROM merged") == dbt.rows("SELECT id FROM a_table") == [(2,), (4,)]


def test_ephemeral_parents_and_unit_tests_are_translated_once_the_project_opts_in(dbt):
    dbt.model("staged", f"select * from {ORDERS}", "ephemeral")
    dbt.model("a_table", translated(LARGEST("{{ ref('staged') }}")), "table")
    dbt.model("plain", f"select id from {ORDERS} where amount > 1")
    dbt.model("qualified", LARGEST(ORDERS))
    given = [{"input": "source('raw', 'orders')", "rows": [{"id": 1, "amount": 1}, {"id": 2, "amount": 2}]}]
    units = [
        {"name": f"unit_{name}", "model": name, "given": given, "expect": {"rows": [{"id": 2}]}}
        for name in ["plain", "qualified"]
    ]
    dbt.yaml("models/units.yml", unit_tests=units)
    outcome = dbt.fail("build")
    assert (outcome.statuses["unit_plain"], outcome.statuses["plain"]) == ("pass", "success")
    assert "freshet.translated('table')" in outcome.message("a_table")

    opt_in(dbt, "table", "incremental", "view", "unit")
    dbt.model("unwrapped", LARGEST("{{ ref('staged') }}"), "incremental", unique_key="id")
    dbt.model("a_view", LARGEST("{{ ref('staged') }}"), "view")
    assert dbt.run("build").statuses["unit_qualified"] == "pass"
    dbt.run("run", "-s", "unwrapped")
    for name in ["a_table", "qualified", "unwrapped", "a_view"]:
        assert dbt.rows(f"TABLE {name}") == ROWS


def test_one_line_of_config_translates_every_kind_of_node(dbt):
    dispatch = [{"macro_namespace": "dbt", "search_order": ["shop", "freshet", "dbt"]}]
    dbt.yaml("dbt_project.yml", name="shop", profile="shop", dispatch=dispatch, vars={"freshet_meaning": "snowflake"})
    dbt.profile(schema="SHOP")
    dbt.db.execute('SET search_path = "SHOP", public')
    dbt.model("STAGED", f"select id, placed_at, concat(region, null) as nothing, from {ORDERS}", "view")
    query = "select id, placed_at, nvl(nothing, concat('a', null)) as nothing from {{ ref('STAGED') }}"
    dbt.model("dynamic", "{{ config(snowflake_warehouse=target.warehouse) }}" + query)
    dbt.model("recorded", query, "freshet_snapshot", unique_key="id", strategy="check", check_cols="all")
    dbt.model("latest", query, "dimension", unique_key="id", sequence_by="placed_at")
    dbt.sources("orders", {"name": "ORDERS", "quoting": {"identifier": False}})
    dbt.model("counted", "select {{ adapter.get_columns_in_relation(source('raw', 'ORDERS')) | length }} as n", "view")
    dbt.model("crossing", CROSS_DATABASE, "table")
    dbt.write("seeds/rates.csv", "name,rate,size\nten,1.26,9876543210\n")
    dbt.yaml(
        "seeds/rates.yml",
        seeds=[{"name": "rates", "config": {"column_types": {"name": "string", "rate": "number(4, 1)"}}}],
    )
    recent = ["DBT_INTERNAL_DEST.placed_at > dateadd(day, -1, '2026-01-01'::date)"]
    merging = {"unique_key": "id", "incremental_strategy": "merge", "incremental_predicates": recent}
    dbt.model("merged", query, "incremental", **merging)
    config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    dbt.write("snapshots/past.sql", f"{{% snapshot past %}}{config}{query}{{% endsnapshot %}}")
    dbt.write("tests/none_left.sql", "select id from {{ ref('merged') }} where not equal_null(nothing, null)")
    for _ in range(2):
        assert dbt.run("build").statuses["none_left"] == "pass"
    for name in ["dynamic", "merged", "past", "recorded", "latest"]:
        assert dbt.rows(f"SELECT id, nothing FROM {name}") == [(1, None), (2, None), (3, None)]
    assert dbt.rows("TABLE counted") == [(4,)]
    assert dbt.rows("TABLE crossing") == [(3, date(2026, 4, 30), 1, date(2026, 3, 31), "b", None, "3,2", [1, 2])]
    assert dbt.rows("SELECT name, rate::text, size FROM rates") == [("ten", "1.3", 9876543210)]


def test_hooks_and_queries_take_snowflakes_statements(dbt):
    dispatch = [{"macro_namespace": "dbt", "search_order": ["shop", "freshet", "dbt"]}]
    dbt.yaml("dbt_project.yml", name="shop", profile="shop", dispatch=dispatch)
    numbers = """{{ this.incorporate(path={'identifier': 'NUMBERS'}) }}"""
    dbt.model(
        "numbered",
        f"select {numbers}.nextval as n, current_setting('TimeZone') as zone from {ORDERS}",
        "table",
        pre_hook=[
            f"create or replace sequence {numbers} start = 10",
            "-- for the dates\nalter session set timezone = 'Asia/Tokyo'",
        ],
        post_hook=[
            "{% do run_query('create stream if not exists ' ~ this.schema ~ '.news on table ' ~ this) %}",
            "insert into {{ this }} select nvl(null, 0), 'none'",
            "grant select on {{ this }} to public",
            "create stage if not exists landing url = 'file:///landing'",
            "create masking policy if not exists hidden as (v string) returns string -> '*'",
        ],
    )
    dbt.run()
    assert dbt.rows("SELECT min(n), max(n), min(zone) FROM numbered") == [(0, 12, "Asia/Tokyo")]
    assert dbt.rows("SELECT n, metadata$action FROM news") == [(0, "INSERT")]
    assert dbt.rows("SELECT has_table_privilege('public', 'numbered', 'SELECT')") == [(True,)]

    dbt.write(
        "macros/own.sql", "{% macro run_query(sql) %}{{ return(freshet.run_snowflake_query(sql)) }}{% endmacro %}"
    )
    listed = """run_query("show streams like 'NEWS'").columns['stale'].values()[0] if execute"""
    dbt.model("looked_up", f"select '{{{{ {listed} }}}}' as stale", "view")
    dbt.run("run", "-s", "looked_up")
    assert dbt.rows("TABLE looked_up") == [("false",)]
