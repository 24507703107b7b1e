"""Whose rights a task has, who controls it, and what becomes of it with its owner."""

import pytest

from harness.cluster import Cluster
from harness.connection import refused
from harness.tasks import OFTEN, RUNS, create, execute, history, resume, start, status, wait_for_suspension

WHO = "INSERT INTO runs VALUES (current_user)"
DEFERRED = f"""CREATE TABLE inbox (n int);
    CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {WHO}; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER late AFTER INSERT ON inbox INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()"""


@pytest.fixture(autouse=True)
def runs(modeller):
    modeller.execute(RUNS)


@pytest.fixture
def leaver(db, connect):
    """A role that a test may alter or drop."""
    connection = connect("leaver")
    db.execute("GRANT CREATE ON SCHEMA public TO leaver; GRANT INSERT ON runs TO leaver")
    yield connection
    if db.value("SELECT to_regrole('leaver')"):
        db.execute("DROP OWNED BY leaver; DROP ROLE leaver")


@pytest.mark.parametrize(
    "call",
    [
        "execute_task('nightly')",
        "resume_task('nightly')",
        "suspend_task('nightly')",
        "drop_task('nightly', if_exists => true)",
        "create_task('nightly', 'SELECT 1', or_replace => true)",
        "create_task('child', 'SELECT 1', after => '{nightly}')",
    ],
)
def test_only_the_owner_controls_a_task(db, modeller, call):
    create(db, "nightly")
    with refused("42501", ["nightly"]):
        modeller.execute(f"SELECT freshet.{call}")


def test_creating_a_task_needs_create_on_its_schema(clerk):
    with refused("42501", ["public"]):
        create(clerk, "nightly")


def test_the_views_show_a_role_its_own_tasks_and_pg_monitor_all(db, modeller, connect):
    for owner, name in [(db, "theirs"), (modeller, "mine")]:
        start(owner, name, "SELECT 1 / 0", schedule=OFTEN, suspend_after_failures=1)
        wait_for_suspension(db, name)
    monitor = connect("monitor")
    db.execute("GRANT pg_monitor TO monitor")
    for names in ("name FROM freshet.tasks", "name FROM freshet.task_history", "object FROM freshet.health"):
        assert modeller.column(f"SELECT {names}") == ["mine"]
        assert monitor.column(f"SELECT {names} ORDER BY 1") == ["mine", "theirs"]
    with refused("42501"):
        modeller.execute("TABLE freshet.task_states")


def test_a_task_runs_as_its_owner_even_after_a_superuser_replaced_it(db, modeller):
    create(modeller, "look")
    create(db, "look", WHO, condition="current_user = 'modeller' AND NOT EXISTS (TABLE runs)", or_replace=True)
    assert execute(db, "look") == "succeeded"
    assert db.column("DELETE FROM runs RETURNING task") == ["modeller"]
    resume(db, "look")
    db.wait_for("EXISTS (TABLE runs)")
    assert db.column("SELECT task FROM runs") == ["modeller"]


@pytest.mark.parametrize(
    "sql",
    [
        "TABLE regions",
        "RESET ROLE",
        "SET SESSION AUTHORIZATION DEFAULT",
        "INSERT INTO inbox VALUES (1)",
        "CREATE TEMP TABLE orders ()",
        "CREATE DOMAIN pg_temp.money AS int",
    ],
)
def test_a_superusers_call_lends_a_task_no_rights_and_keeps_nothing_of_it_to_run(db, modeller, sql):
    modeller.execute(DEFERRED)
    create(modeller, "guest", sql)
    with refused("42501", ["guest"]):
        execute(db, "guest")


def test_its_owners_sessions_allow_a_task_temporary_tables_and_deferred_triggers(db, modeller):
    modeller.execute(DEFERRED)
    start(modeller, "full", "CREATE TEMP TABLE t AS SELECT 1; INSERT INTO inbox TABLE t", schedule=OFTEN)
    execute(modeller, "full")
    db.wait_for("count(*) >= 3 FROM runs")
    assert db.column("SELECT DISTINCT task FROM runs") == ["modeller"]
    assert set(history(db, "full")) == {(1, "succeeded")}


def test_an_owner_without_login_is_told_so(server, db, leaver):
    server.expect_in_log("lacks LOGIN")
    create(leaver, "locked_out", WHO, schedule=OFTEN, suspend_after_failures=1)
    db.execute("ALTER ROLE leaver NOLOGIN")
    resume(db, "locked_out")
    wait_for_suspension(db, "locked_out")
    assert "LOGIN" in status(db, "locked_out").last_error
    execute(db, "locked_out")
    assert db.column("SELECT task FROM runs") == ["leaver"]


def test_a_role_is_dropped_only_once_its_tasks_are_reassigned_or_dropped(db, leaver):
    start(leaver, "inherited", WHO, schedule=OFTEN)
    db.wait_for("EXISTS (TABLE runs)")
    with refused("2BP01", ["task"]):
        db.execute("DROP ROLE leaver")
    db.execute("REASSIGN OWNED BY leaver TO modeller")
    db.wait_for("EXISTS (SELECT FROM runs WHERE task = 'modeller')")
    create(leaver, "abandoned")
    db.execute("DROP OWNED BY leaver; DROP ROLE leaver")
    assert db.column("SELECT name FROM freshet.task_definitions") == ["inherited"]


def test_a_dump_keeps_owners_graphs_states_and_history(server, db, modeller):
    start(modeller, "root", condition="EXISTS (SELECT FROM runs WHERE task = 'go')")
    start(modeller, "child", WHO, after=["root"])
    create(db, "nightly", schedule="0 3 * * *")
    execute(db, "nightly")
    tasks = "SELECT name, owner::text, sql, schedule, condition, after, state FROM freshet.tasks ORDER BY name"
    with Cluster() as fresh:
        restored = fresh.new_database(extension=False)
        restored.execute("CREATE ROLE modeller LOGIN")
        fresh.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
        for options in ([], ["--clean"]):
            fresh.run("pg_restore", *options, "--exit-on-error", "--dbname", fresh.dsn(restored.database), "dump")
            assert restored.rows(tasks) == db.rows(tasks)
            assert history(restored, "nightly") == [(1, "succeeded")]
        restored.execute("INSERT INTO runs VALUES ('go')")
        restored.wait_for("EXISTS (SELECT FROM runs WHERE task = 'modeller')")


def test_a_task_runs_as_its_owner_whatever_role_that_starts_with(db, leaver):
    db.execute("GRANT modeller TO leaver; ALTER ROLE leaver SET role = modeller")
    start(leaver, "look", WHO, schedule=OFTEN)
    db.wait_for("EXISTS (TABLE runs)")
    assert db.column("SELECT DISTINCT task FROM runs") == ["leaver"]
