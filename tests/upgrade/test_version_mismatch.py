"""A library that is not of the database's version says so, captures changes, and harms nobody else's work."""

import pytest

from harness import estate
from harness.connection import refused
from harness.waiting import wait_until

MESSAGE = "the extension in this database is version 0.0.1"

# Columns that the library knows by name.
COLUMNS = [("definitions", "lag"), ("definitions", "name"), ("task_definitions", "anchor")]


@pytest.fixture
def update(server, db):
    """Makes the catalog that of an older version, and gives the function that undoes that."""
    server.expect_in_log("scheduler is waiting")
    estate.create_readers(server, db)
    db.execute("SELECT freshet.create_dynamic_table('scheduled', 'SELECT count(*) AS n FROM quotes', '100 ms')")
    current = db.value("SELECT extversion FROM pg_extension WHERE extname = 'freshet'")

    def switch(version, rename):
        with db.transaction():
            db.execute("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'freshet'")
            for table, column in COLUMNS:
                db.execute(f"ALTER TABLE freshet.{table} RENAME {rename.format(column)}")
            db.execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'freshet'", [version])

    switch("0.0.1", "{0} TO old_{0}")
    return lambda: switch(current, "old_{0} TO {0}")


def test_calls_are_refused_with_the_way_out(db, update):
    for statement in [
        "SELECT freshet.refresh('totals')",
        "SELECT freshet.create_dynamic_table('one', 'SELECT 1')",
        "SELECT freshet.execute_task('drain')",
        "SELECT * FROM freshet.as_of(NULL::states, now())",
        "TABLE changes",
        "INSERT INTO sink (id) SELECT id FROM changes",
        "TABLE totals_now",
        "TABLE freshet.dynamic_tables",
        "TABLE freshet.streams",
        "TABLE freshet.change_logs",
    ]:
        with refused("55000", naming=[MESSAGE, "ALTER EXTENSION freshet UPDATE"]):
            db.execute(statement)
    assert db.value("SELECT count(*) FROM totals") == 2


def test_health_shows_the_mismatch(connect, update):
    row = connect("watcher").row("TABLE freshet.health")
    assert MESSAGE in row.problem
    assert "ALTER EXTENSION freshet UPDATE" in row.hint


def test_the_scheduler_says_why_it_waits_and_then_carries_on_by_itself(server, db, update):
    estate.write_more(db)
    schedulers = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'freshet scheduler'"

    def has_warned():
        lines = server.log.read_text(errors="replace").splitlines()
        pids = db.column(schedulers)
        return any(f"[{pid}]" in line and MESSAGE in line for pid in pids for line in lines)

    wait_until(has_warned, "the scheduler warns")
    assert db.value("SELECT n FROM scheduled") == 2
    update()
    db.wait_for("n = 3 FROM scheduled")


def test_writes_are_captured_meanwhile(db, connect, update):
    estate.write_more(connect())
    update()
    db.execute("DROP TABLE scheduled")
    estate.assert_carries_on(db)


def test_unrelated_ddl_goes_through(db, update):
    for statement in [
        "CREATE TABLE other (id int, v int) PARTITION BY RANGE (id)",
        "CREATE TABLE other_1 PARTITION OF other DEFAULT",
        "ALTER TABLE other ALTER v TYPE bigint, ADD w int",
        "ALTER TABLE other RENAME v TO u",
        "ALTER TABLE other DROP w",
        "ALTER TABLE other RENAME TO another",
        "CREATE VIEW shown AS TABLE another",
        "CREATE TYPE pair AS (a int); DROP TYPE pair",
        "CREATE FUNCTION one() RETURNS int RETURN 1; DROP FUNCTION one",
        "CREATE SCHEMA aside; CREATE TABLE aside.t (); DROP SCHEMA aside CASCADE",
        "DROP TABLE another CASCADE",
    ]:
        db.execute(statement)
    assert db.value("SELECT to_regclass('shown')") is None


@pytest.mark.parametrize("statement", ["ALTER TABLE quotes ALTER price TYPE int USING -price", "DROP TABLE sizes"])
def test_ddl_that_freshet_would_have_to_follow_is_refused(db, update, statement):
    with refused("55000", naming=[MESSAGE]):
        db.execute(statement)
