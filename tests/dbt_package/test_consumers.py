"""A stream has one consumer, whose table starts when the stream does."""

from harness.dbt import NEW_ORDER, ORDERS

STREAM = "{{ freshet.stream(source('raw', 'orders')) }}"
DECLARED = "select id from {{ source('raw', 'declared') }}"
NEWS = "select id from {{ ref('news') }}"


def declare_stream(dbt):
    dbt.db.execute("SELECT freshet.create_stream('declared', 'orders')")
    dbt.sources("orders", "declared")


def test_two_consumers_of_one_stream_are_refused_before_either_runs(dbt):
    declare_stream(dbt)
    dbt.write(
        "macros/own.sql", "{% macro shared() %}{{ freshet.stream(source('raw', 'orders'), 'one') }}{% endmacro %}"
    )
    dbt.model("news", f"select id from {STREAM}", "view")
    dbt.model("relay", NEWS, "ephemeral")
    dbt.db.execute(f"CREATE TABLE copied (id int); {NEW_ORDER}")
    hook = "insert into copied select id from {{ source('raw', 'declared') }}"
    late = f"{{% if is_incremental() %}} {DECLARED} {{% else %}} select 1 as id {{% endif %}}"
    for first, second, materialized, configs in [
        (NEWS, "select id from {{ ref('relay') }}", "table", {}),
        ("select id from {{ shared() }}", "select id from {{ shared() }}", "incremental", {}),
        (DECLARED, "select 1 as id", "view", {"post_hook": hook}),
        (late, "select id from {{ target.schema }}.declared", "incremental", {}),
    ]:
        dbt.model("first", first, "incremental")
        dbt.model("second", second, materialized, **configs)
        dbt.fail("run", "-s", "+first", saying="only one of first, second")

    dbt.remove("second")
    dbt.model("first", DECLARED, "incremental")
    block = "{% snapshot kept %}{{ config(unique_key='id', strategy='check', check_cols='all') }}SQL{% endsnapshot %}"
    dbt.write("snapshots/kept.sql", block.replace("SQL", DECLARED))
    dbt.yaml("dbt_project.yml", name="shop", profile="shop", **{"on-run-end": [hook]})
    dbt.fail("snapshot", saying="only one of first, kept, shop-on-run-end-0")
    assert dbt.rows("SELECT name::text, has_data FROM freshet.streams") == [("declared", True)]


def test_another_target_takes_no_change_from_a_stream(dbt):
    declare_stream(dbt)
    dbt.model("news", f"select id from {STREAM}", "view")
    dbt.model("seen", NEWS, "incremental")
    dbt.model("direct", DECLARED, "incremental")
    dbt.write("tests/positive.sql", NEWS + " where id < 0")
    dbt.run()
    state = dbt.save_state()
    dbt.db.execute(NEW_ORDER)

    dbt.profile(schema="trial")
    dbt.fail("run", "-s", "direct", saying="from its consumer public.direct")
    dbt.fail("run", "-s", "seen", "--defer", *state, saying="from another target")
    dbt.fail("test", "--store-failures", "--defer", *state, saying="store_failures: false")
    dbt.run("clone", *state)
    dbt.fail("run", "-s", "seen", saying="from another target")
    dbt.run("run", "-s", "+seen")
    dbt.fail("run", "-s", "seen", "--defer", "--favor-state", *state, saying="from another target")

    dbt.profile()
    dbt.run()
    assert dbt.rows("TABLE seen") == dbt.rows("TABLE direct") == [(4,)]
    assert dbt.rows("TABLE trial.seen") == []


def test_a_consumers_rows_outlast_a_new_materialization_alias_or_clone(dbt):
    initial = "{{ freshet.stream(source('raw', 'orders'), name='changes', show_initial_rows=true) }}"
    dbt.model("news", f"select id from {initial}", "view")
    dbt.model("seen", NEWS, "incremental")
    dbt.run()
    dbt.db.execute(NEW_ORDER)
    dbt.fail("clone", "--full-refresh", "-s", "seen", *dbt.save_state(), saying="the changes that public.seen keeps")
    dbt.model("seen", NEWS, "table")
    dbt.fail("run", saying="cannot be computed again")
    dbt.model("seen", NEWS, "incremental", alias="moved")
    dbt.fail("run", saying="without the initial rows")
    dbt.db.execute("ALTER TABLE seen RENAME TO moved")
    dbt.run()
    assert dbt.rows("TABLE moved") == [(1,), (2,), (3,), (4,)]


def test_a_stream_does_not_start_after_its_consumers_table(dbt):
    late = f"{{% if is_incremental() %}}{STREAM}{{% else %}}{ORDERS}{{% endif %}}"
    dbt.model("hidden", f"select id from {late}", "incremental")
    dbt.fail("run", saying="only under is_incremental()")
    assert dbt.oid("hidden") is None

    dbt.write("macros/own.sql", f"{{% macro rows() %}}{late}{{% endmacro %}}")
    dbt.model("hidden", "select id from {{ rows() }}", "incremental")
    dbt.model("converted", f"select id from {ORDERS}", "table")
    dbt.run()
    dbt.model("converted", f"select id from {STREAM}", "incremental")
    outcome = dbt.fail("run")
    for name in ["hidden", "converted"]:
        assert "is older than its stream" in outcome.message(name)
        dbt.db.execute(f"SELECT freshet.create_stream('{name}_stream', 'orders')")

    dbt.db.execute(NEW_ORDER)
    dbt.run()
    dbt.fail("run", "-s", "hidden", "--full-refresh", saying="would now be built without it")
    dbt.model("converted", f"select id from {STREAM}", "incremental", schema="marts")
    dbt.fail("run", "-s", "converted", saying="the pending changes of converted_stream")
    assert dbt.rows("TABLE hidden") == dbt.rows("TABLE converted") == [(1,), (2,), (3,), (4,)]


def test_a_retry_is_checked_and_consumes_each_change_once(dbt):
    dbt.model("news", f"select id from {STREAM}", "view")
    dbt.model("seen", NEWS, "incremental", post_hook="select 1 / (1 - count(*)) from orders where amount < 0")
    dbt.run()
    dbt.db.execute("INSERT INTO orders VALUES (4, 'west', -1)")
    dbt.fail("run", "--fail-fast", "--write-json", saying="division by zero")
    dbt.model("seen", NEWS, "incremental", pre_hook={"sql": "select 1", "transaction": False})
    dbt.fail("retry", saying="pre-hook outside")
    dbt.model("seen", NEWS, "incremental")
    dbt.run("retry")
    assert dbt.rows("TABLE seen") == [(4,)]


def test_no_stream_stands_where_its_rows_would_be_dropped_or_repeated(dbt):
    dbt.model("batch", f"select id from {STREAM}", "table")
    dbt.model("collected", "select id from {{ ref('batch') }}", "incremental")
    dbt.fail("run", saying="holds only the changes of its last run")

    dbt.remove("batch")
    dbt.write("seeds/regions.csv", "region\nnorth\n")
    dbt.model("collected", "select region from {{ freshet.stream(ref('regions'), mode='append_only') }}", "incremental")
    dbt.fail("build", saying="would repeat every row of the seed")

    initial = "freshet.stream(source('raw', 'orders'), name='missing', show_initial_rows=true)"
    dbt.write("macros/own.sql", f"{{% macro copy() %}}{{% do run_query('table ' ~ {initial}) %}}{{% endmacro %}}")
    dbt.fail("run-operation", "copy", saying="only a model creates one")
