"""No command gives false rows to what keeps a past, or replaces it."""

from harness.dbt import NEW_ORDER, ORDERS

SAMPLE = ["--sample", "{start: '2020-01-01', end: '2020-01-02'}"]
KEYED = {"indexes": [{"columns": ["id"], "unique": True}]}
RECORDS = {
    "a_history": ("history", {}),
    "a_snapshot": ("freshet_snapshot", {"hard_deletes": "invalidate"}),
    "a_dimension": ("dimension", {"sequence_by": "amount"}),
    "frozen": ("dynamic_table", {"immutable_where": "id < 3"}),
}


def write_records(dbt):
    """Each has a parent of its own."""
    dbt.sources({"name": "orders", "config": {"event_time": "placed_at"}})
    parents = ["table", "view", "incremental", "table"]
    for (name, (materialized, configs)), parent in zip(RECORDS.items(), parents, strict=True):
        dbt.model(f"for_{name}", f"select * from {ORDERS}", parent, unique_key="id", **KEYED)
        dbt.model(name, f"select * from {{{{ ref('for_{name}') }}}}", materialized, unique_key="id", **configs)


def counts(dbt):
    return [dbt.db.value(f"SELECT count(*) FROM {name}") for name in RECORDS]


def test_empty_and_sample_start_no_past_and_falsify_none(dbt):
    write_records(dbt)
    dbt.run("run", *SAMPLE)
    dbt.run("run", "--empty")
    assert counts(dbt) == [0] * 4
    dbt.run("run", "--full-refresh")
    assert counts(dbt) == [3] * 4

    for name in RECORDS:
        dbt.fail("run", "--empty", "-s", f"for_{name}", saying=f" {name}. Exclude for_{name}")
    dbt.fail("run", *SAMPLE, saying="--sample would build")
    dbt.run("run", "--empty", "-s", *RECORDS)
    assert counts(dbt) == [3] * 4
    assert dbt.db.value("SELECT count(*) FROM for_a_history") == 3


def test_readers_outside_the_project_and_of_other_roles_are_protected(dbt, db):
    dbt.model("staged", f"select * from {ORDERS}", "table")
    dbt.run()
    db.execute("""SELECT freshet.create_dynamic_table('between', 'TABLE staged');
        SELECT freshet.create_stream('changes', '"between"')""")
    assert dbt.rows("SELECT name::text, kind, is_direct FROM freshet.dependents") == [
        ('"between"', "query", True),
        ("changes", "stream", False),
    ]
    dbt.fail("build", "--empty", saying="would falsify the stream changes")
    batches = {"event_time": "placed_at", "unique_key": "id", "batch_size": "year", "begin": "2025-01-01"}
    dbt.model("staged", f"select * from {ORDERS}", "incremental", incremental_strategy="microbatch", **batches)
    dbt.fail("run", "--full-refresh", saying="with its first batch")

    db.execute("SELECT freshet.create_stream('direct', 'staged')")
    dbt.model("staged", f"select * from {ORDERS}", "view")
    dbt.fail("run", saying="would become a view")
    dbt.model("staged", f"select * from {ORDERS}", initialize="on_schedule")
    dbt.run()
    assert db.rows("TABLE direct") == []


def test_a_clone_or_a_deferred_run_brings_no_other_targets_rows_into_a_past(dbt):
    write_records(dbt)
    dbt.run()
    state = dbt.save_state()
    dbt.profile(schema="dev")
    dbt.run("clone", "--full-refresh", *state)
    for _ in range(2):
        dbt.run("run", "-s", "a_snapshot", "--defer", "--favor-state", *state)
    dbt.db.execute(f"DROP TABLE dev.a_snapshot; {NEW_ORDER}")
    dbt.run()

    for name in ["a_history", "frozen"]:
        dbt.fail("clone", "--full-refresh", "-s", name, *state, saying="cannot be computed again")
    dbt.fail("clone", "--full-refresh", "-s", "for_a_snapshot", *state, saying="would falsify the snapshot")
    dbt.fail("run", "-s", "a_history", "--defer", "--favor-state", *state, saying="--defer would build")
    dbt.db.execute("DROP VIEW dev.for_a_snapshot CASCADE")
    dbt.fail("clone", *state, saying="would falsify the snapshot")
    dbt.fail("run", "-s", "a_snapshot", "--defer", *state, saying="--defer would build")
    dbt.db.execute("SET search_path = dev")
    assert counts(dbt) == [4] * 4


def test_a_stream_follows_a_swap_with_no_transaction_and_its_seed_is_not_dropped(dbt):
    outside = {"sql": "select 1", "transaction": False}
    dbt.model("staged", f"select * from {ORDERS}", "table", pre_hook=outside)
    dbt.write("seeds/regions.csv", "region\nnorth\n")
    dbt.run("build")
    dbt.db.execute("SELECT freshet.create_stream('changes', 'staged'), freshet.create_stream('loads', 'regions')")
    dbt.db.execute(NEW_ORDER)
    dbt.fail("build", "--full-refresh", saying="would lose changes of the stream loads")

    dbt.profile(autocommit=True)
    dbt.db.execute(NEW_ORDER)
    dbt.run()
    dbt.fail("seed", saying="empty before it loads it")
    assert dbt.rows("SELECT id, metadata$action FROM changes") == [(4, "INSERT"), (5, "INSERT")]
    assert dbt.rows("TABLE loads") == []
