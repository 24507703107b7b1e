"""The tables upstream of a deploy, and their other readers, go on during its fill."""

import pytest

from harness.connection import refused
from harness.waiting import in_background

STAGED = "SELECT id, amount FROM entries"
GATED = "SELECT id, gate(amount) AS amount FROM staged"
BOTH_PATHS = "SELECT gate(0) + (SELECT sum(amount) FROM staged) - (SELECT sum(amount) FROM {other}) AS rest"
HELD = "SELECT object::text FROM freshet.locks WHERE kind = 'refresh' AND pid = %s ORDER BY 1"


@pytest.fixture(autouse=True)
def staged(db, halfway):
    """Nothing but a call refreshes it within a test."""
    db.execute("CREATE TABLE entries (id serial PRIMARY KEY, amount int); INSERT INTO entries (amount) VALUES (1)")
    db.create("staged", STAGED, target_lag="downstream")


def add_entry(db):
    db.execute("INSERT INTO entries (amount) VALUES (7)")


def create(db):
    db.create("mart", GATED)


def edit(db):
    db.create("mart", GATED, or_replace=True)


def rebuild(db):
    db.refresh("mart", rebuild=True)


@pytest.mark.parametrize("is_behind", [False, True])
@pytest.mark.parametrize(("deploy", "before"), [(create, None), (edit, "SELECT id FROM staged"), (rebuild, GATED)])
def test_a_sibling_keeps_up_during_the_fill(db, connect, halfway, bystander, deploy, before, is_behind):
    db.create("sibling", "SELECT count(*) AS entries FROM staged")
    if before:
        db.create("mart", before)
    if is_behind:
        add_entry(db)
    at_start = db.bag(STAGED)
    with halfway(deploy, connect()) as deployment:
        add_entry(bystander)
        bystander.check("sibling")
        bystander.create("another", "SELECT id FROM staged")
        assert bystander.bag("TABLE staged") == bystander.bag(STAGED)
    deployment.result()
    assert db.bag("TABLE mart") == at_start
    assert db.check("mart", STAGED) == "incremental"


@pytest.mark.parametrize("other", ["entries", "copied"])
def test_a_fill_sees_two_paths_at_one_moment_and_holds_neither(db, connect, halfway, bystander, other):
    db.create("copied", STAGED, target_lag="downstream")
    add_entry(db)
    with halfway(connect().create, "balance", BOTH_PATHS.format(other=other)) as creation:
        add_entry(bystander)
        bystander.refresh("staged")
    creation.result()
    assert db.rows("TABLE balance") == [(0,)]
    db.check("balance")


def test_a_write_after_the_refresh_upstream_is_seen_on_both_paths_or_on_none(db, connect, halfway):
    db.create("staged", "SELECT id, gate(amount) AS amount FROM entries", target_lag="downstream", or_replace=True)
    # The worker would give way at a lock. So this gate sleeps until the write has committed.
    db.execute("""CREATE OR REPLACE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            WHILE NOT pg_try_advisory_xact_lock_shared(8) LOOP PERFORM pg_sleep(0.01); END LOOP;
            RETURN n;
        END $$""")
    db.refresh("staged")
    add_entry(db)
    db.execute("SELECT pg_advisory_lock(8)")
    creation = in_background(connect().create, "balance", BOTH_PATHS.format(other="entries"))
    db.wait_for("bool_or(wait_event = 'PgSleep') FROM pg_stat_activity WHERE backend_type = 'freshet upstream'")
    add_entry(db)
    db.execute("SELECT pg_advisory_unlock(8)")
    creation.result()
    assert db.rows("TABLE balance") == [(0,)]
    assert db.value("SELECT count(*) FROM staged") == 3


def test_a_fill_has_the_writes_of_its_own_transaction(db):
    with db.transaction():
        add_entry(db)
        create(db)
        assert db.value("SELECT count(*) FROM mart") == 2
        assert db.column(HELD, [db.pid]) == ["mart", "staged"]


def test_a_deploy_that_is_rolled_back_leaves_a_suspended_table_as_it_was(db):
    db.execute("SELECT freshet.suspend('staged')")
    add_entry(db)
    with db.transaction(force_rollback=True):
        create(db)
        assert db.value("SELECT count(*) FROM mart") == 2
    assert db.value("SELECT count(*) FROM staged") == 1


def test_a_failure_upstream_reaches_the_caller(db):
    db.create("staged", "SELECT id, 7 / amount AS amount FROM entries", target_lag="downstream", or_replace=True)
    db.execute("INSERT INTO entries (amount) VALUES (0)")
    with refused("22012"):
        create(db)
