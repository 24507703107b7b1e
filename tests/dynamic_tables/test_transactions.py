"""Every call is part of the caller's transaction."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order
from harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("shop")


def test_a_rolled_back_creation_leaves_nothing_behind(db):
    objects = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_trigger)"
    before = db.rows(objects)
    with db.transaction(force_rollback=True):
        db.create("totals", TOTALS)
        add_order(db, 4)
    add_order(db, 5)
    wait_until(lambda: db.rows(objects) == before, "the cleaner has removed the log")
    assert db.rows("TABLE freshet.dynamic_tables") == db.rows("TABLE freshet.change_logs") == []


@pytest.mark.parametrize(
    "call",
    [
        "SELECT freshet.refresh('totals')",
        "SELECT freshet.refresh('totals', rebuild => true)",
        "SELECT freshet.suspend('totals')",
        "SELECT freshet.alter_dynamic_table('totals', 'downstream', 'full')",
        "SELECT freshet.create_dynamic_table('totals', 'SELECT note FROM orders', or_replace => true)",
        "DROP TABLE totals",
    ],
    ids=["refresh", "rebuild", "suspend", "alter", "replace", "drop"],
)
def test_a_rolled_back_call_changes_nothing(db, totals, call):
    state = """SELECT query, target_lag, refresh_mode, state, (SELECT count(*) FROM freshet.refresh_history)
        FROM freshet.dynamic_tables"""
    add_order(db, 4)
    before = db.rows(state)
    with db.transaction(force_rollback=True):
        db.execute(call)
    assert db.rows(state) == before
    add_order(db, 5, "east")
    assert db.work("totals") == ("incremental", 2, 0)
    db.assert_same("totals")


def test_writes_before_and_after_creation_in_its_transaction_count_once(db):
    with db.transaction():
        add_order(db, 4)
        db.create("totals", TOTALS)
        db.assert_same("totals")
        add_order(db, 5)
        db.create("notes", "SELECT note, amount FROM orders")
        db.execute("UPDATE orders SET note = 'gift', amount = 1 WHERE id = 4")
    db.check("totals")
    db.check("notes")


def test_own_writes_count_once_however_often_the_transaction_refreshes(db, connect, totals):
    with db.transaction():
        for number in (4, 5):
            add_order(db, number)
            assert db.check("totals") == "incremental"
            assert db.check("totals") == "no_data"
        add_order(db, 6)
    assert connect().check("totals") == "incremental"


def test_a_refresh_follows_savepoints(db, totals):
    with db.transaction():
        add_order(db, 4)
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM orders WHERE region = 'north'")
            db.check("totals")
        with db.transaction():
            db.execute("UPDATE orders SET amount = 2 WHERE id = 4")
            with db.transaction(force_rollback=True):
                add_order(db, 5)
        db.check("totals")
        with db.transaction(force_rollback=True):
            add_order(db, 6)
        add_order(db, 7)
    db.check("totals")


def test_a_statement_that_fails_halfway_is_not_captured(db, totals):
    with db.transaction():
        add_order(db, 4)
        with refused("23505"), db.transaction():
            db.execute("INSERT INTO orders VALUES (5, 'west', 1), (6, 'west', 1), (1, 'west', 1)")
        add_order(db, 7)
    assert db.check("totals") == "incremental"


def test_a_statement_that_fails_in_a_later_trigger_is_not_captured(db, totals):
    db.execute("""CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE check_violation; END';
        CREATE TRIGGER zzz AFTER INSERT ON orders FOR EACH ROW WHEN (new.amount < 0) EXECUTE FUNCTION veto()""")
    with db.transaction():
        add_order(db, 4)
        with refused("23514"), db.transaction():
            db.execute("INSERT INTO orders VALUES (5, 'west', 1), (6, 'west', -1)")
        add_order(db, 7)
    assert db.check("totals") == "incremental"


def test_hundreds_of_subtransactions_count_as_they_ended(db, connect, totals):
    with db.transaction():
        db.execute("""DO $$ BEGIN FOR id IN 10..300 LOOP
            BEGIN
                INSERT INTO orders VALUES (id, 'west', id);
                IF id % 3 = 0 THEN RAISE check_violation; END IF;
            EXCEPTION WHEN check_violation THEN NULL; END;
        END LOOP; END $$""")
        connect().check_each(["DELETE FROM orders WHERE id = 1"], "totals")
    assert db.check("totals") == "incremental"


def test_a_procedure_may_write_refresh_and_commit_in_a_loop(db, totals):
    db.execute("""DO $$ BEGIN FOR id IN 10..30 LOOP
        INSERT INTO orders VALUES (id, 'west', id);
        IF id % 2 = 0 THEN PERFORM freshet.refresh('totals'); END IF;
        IF id % 3 = 1 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP; END $$""")
    db.assert_same("totals")


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_a_prepared_write_counts_when_it_commits(db, connect, totals, outcome):
    connect().execute("BEGIN; INSERT INTO orders VALUES (4, 'west', 1); PREPARE TRANSACTION 'order'")
    db.check_each(["DELETE FROM orders WHERE id = 1", f"{outcome} PREPARED 'order'"], "totals")


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_a_refresh_can_be_prepared(db, totals, outcome):
    add_order(db, 4)
    db.execute("""BEGIN; DELETE FROM orders WHERE id = 1; SELECT freshet.refresh('totals');
        DELETE FROM orders WHERE id = 2; PREPARE TRANSACTION 'refresh'""")
    db.check_each([f"{outcome} PREPARED 'refresh'"], "totals")


@pytest.mark.parametrize("timing", ["BEFORE", "AFTER"])
def test_a_refresh_from_a_trigger_on_a_source_is_refused(db, totals, timing):
    db.execute(f"""CREATE FUNCTION eager() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM freshet.refresh('totals'); RETURN old; END $$;
        CREATE TRIGGER eager {timing} DELETE ON orders FOR EACH ROW EXECUTE FUNCTION eager()""")
    with refused("55006", naming=["orders"]):
        db.execute("DELETE FROM orders")


def test_a_refresh_in_a_read_only_transaction_is_refused(db, totals):
    add_order(db, 4)
    with refused("25006"), db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        db.refresh("totals")
    assert db.check("totals") == "incremental"


def test_a_loop_that_reads_the_table_upstream_may_refresh_again_and_again(db):
    db.execute("""CREATE TABLE facts AS SELECT id, id % 500 AS kind FROM generate_series(1, 2000) id;
        CREATE TABLE kinds AS SELECT kind, 0 AS rate FROM generate_series(0, 499) kind""")
    db.create("upstream", "TABLE facts", target_lag="downstream")
    db.create("result", "SELECT id, rate FROM upstream JOIN kinds USING (kind)")
    db.execute("""DO $$ DECLARE next record; BEGIN
        FOR next IN SELECT id FROM upstream LIMIT 3 LOOP
            UPDATE facts SET kind = kind + 1 WHERE id = next.id;
            UPDATE kinds SET rate = rate + 1 WHERE kind = next.id;
            PERFORM freshet.refresh('result');
        END LOOP; END $$""")
    db.assert_same("result", "SELECT id, rate FROM facts JOIN kinds USING (kind)")
