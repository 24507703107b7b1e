"""What starts the scheduler after a restart without preloading, and what it remembers."""

import pytest

from harness.cluster import Cluster
from harness.tasks import OFTEN, RUNS, count, let_turns_pass, start, wait_for_runs

SCHEDULER = "EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_type ~ 'scheduler')"
HOLDER = "FROM freshet.locks WHERE kind = 'scheduler' AND mode = 'ExclusiveLock'"
WAKERS = "SELECT count(*) FROM pg_statistic_ext"
CREATIONS = {
    "table": "create_dynamic_table('kept', 'TABLE items', target_lag => '1 hour')",
    "snapshot": "create_snapshot('kept', 'items', '{id}', target_lag => '1 hour')",
    "history": "create_history('kept', 'items', target_lag => '1 hour')",
}


@pytest.fixture
def has_logins(db):
    if db.info.server_version < 170000:
        pytest.skip("there are no login triggers")


@pytest.mark.parametrize("kind", CREATIONS)
def test_reading_a_table_starts_the_scheduler(server, db, connect, items, kind):
    db.execute(f"SELECT freshet.{CREATIONS[kind]}; GRANT SELECT ON kept TO PUBLIC")
    if db.info.server_version >= 170000:
        db.execute("ALTER EVENT TRIGGER freshet_login DISABLE")
    connect("reader")
    server.restart()
    db = connect()
    assert not db.value(f"SELECT {SCHEDULER}")
    server.connect(db.database, "reader").execute("TABLE kept")
    db.wait_for(SCHEDULER)


def test_a_restore_starts_the_scheduler_which_equips_the_tables_of_an_older_dump(server, db, items):
    db.execute(f"SELECT freshet.{CREATIONS['table']}")
    script = server.run("pg_dump", server.dsn(db.database))
    older = "\n".join(line for line in script.splitlines() if "STATISTICS freshet.wake" not in line)
    restored = server.new_database(extension=False)
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(restored.database), stdin=older)
    restored.wait_for(f"({WAKERS}) = 1")


def test_a_detached_table_has_nothing_of_freshets_to_start(db, items):
    db.execute(f"SELECT freshet.{CREATIONS['table']}; ANALYZE kept")
    assert db.value(WAKERS) == 1
    db.execute("SELECT freshet.detach('kept')")
    assert db.value(WAKERS) == 0


def test_the_scheduler_returns_after_another_process_has_crashed(server, db, connect):
    db.execute(RUNS)
    start(db, "tick", schedule=OFTEN)
    wait_for_runs(db, "tick")
    assert server.kill(db.pid)
    db = connect()
    wait_for_runs(db, "tick", count(db, "tick") + 2)


def test_a_terminated_scheduler_returns_without_a_spare_slot_unless_its_database_is_gone():
    with Cluster(max_worker_processes=1, max_logical_replication_workers=0) as cluster:
        for _ in range(2):
            db = cluster.new_database()
            start(db, "tick", "SELECT 1", schedule="1 hour")
            db.wait_for(f"freshet.scheduler_status() = 'running' AND EXISTS (SELECT {HOLDER})")
            pid = db.value(f"SELECT pid {HOLDER}")
            db.execute("SELECT pg_terminate_backend(%s)", [pid])
            db.wait_for(f"EXISTS (SELECT {HOLDER} AND pid <> {pid})")
            cluster.drop_databases()


def test_a_login_starts_the_scheduler(server, db, connect, has_logins):
    db.execute(RUNS)
    start(db, "tick", schedule=OFTEN)
    server.restart()
    connect().wait_for("EXISTS (SELECT FROM runs WHERE at > pg_postmaster_start_time())")


def test_a_login_succeeds_without_the_library_and_beside_a_lock(server, db, connect, has_logins):
    with db.transaction():
        db.execute("LOCK freshet.definitions")
        assert connect().value("SELECT 1") == 1
    db.execute("UPDATE pg_proc SET probin = 'missing' WHERE oid = 'freshet.scheduler_status'::regproc")
    assert connect().value("SELECT 1") == 1
    assert 'could not access file "missing"' in server.log.read_text(errors="replace")


def test_the_scheduler_adds_the_login_trigger_that_pg_upgrade_did_not_bring(db, has_logins):
    db.execute("ALTER EXTENSION freshet DROP EVENT TRIGGER freshet_login; DROP EVENT TRIGGER freshet_login")
    start(db, "tick", "SELECT 1", schedule="1 hour")
    db.wait_for("""EXISTS (SELECT FROM pg_event_trigger t JOIN pg_depend ON objid = t.oid
        WHERE evtevent = 'login' AND deptype = 'e')""")


def test_a_skipped_turn_is_not_taken_after_a_restart():
    with Cluster(shared_preload_libraries="freshet") as cluster:
        db = cluster.new_database()
        db.execute(f"{RUNS}; CREATE TABLE go ()")
        start(db, "root", schedule="1 day")
        start(db, "child", after=["root"], condition="EXISTS (TABLE go)")
        start(db, "daily", schedule="1 day", condition="EXISTS (TABLE go)")
        db.execute("UPDATE freshet.task_definitions SET resumed_at = now() - interval '36 hours'")
        cluster.restart()
        db = cluster.connect(db.database)
        wait_for_runs(db, "root")
        db.wait_for("count(*) = 2 FROM freshet.task_skips")
        db.execute("INSERT INTO go DEFAULT VALUES")
        cluster.restart()
        db = cluster.connect(db.database)
        let_turns_pass(db)
        assert (count(db, "child"), count(db, "daily")) == (0, 0)
