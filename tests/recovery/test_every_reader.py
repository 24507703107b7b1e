"""Restores, failovers and wraparound keep every kind of reader, with its pending changes."""

import pytest

from harness import estate
from harness.cluster import Cluster, Standby
from harness.connection import refused
from harness.tasks import OFTEN, create, start
from harness.waiting import in_background

PSQL = ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1"]


@pytest.fixture
def dsn(server, db):
    estate.create(server, db)
    return server.dsn(db.database)


def copy(server, source, target, dumping, restoring, meanwhile=lambda: None):
    """`restoring` is None for a plain dump."""
    dump = f"--file={server.home}/{source.split('dbname=')[1].split()[0]}.dump"
    server.run("pg_dump", dump, *dumping, source)
    meanwhile()
    if restoring is None:
        server.run(*PSQL, dump, target)
    else:
        server.run("pg_restore", "--exit-on-error", *restoring, "--dbname", target, dump.removeprefix("--file="))


@pytest.mark.parametrize(
    ("dumping", "restoring"),
    [
        ([], None),
        (["--column-inserts"], None),
        (["--format=custom"], ["--single-transaction"]),
        (["--format=directory", "--jobs=3"], ["--jobs=4"]),
    ],
    ids=["plain", "inserts", "custom", "parallel"],
)
def test_a_dump_restores_into_a_new_database(server, dsn, dumping, restoring):
    restored = server.new_database(extension=False)
    copy(server, dsn, server.dsn(restored.database), dumping, restoring)
    estate.assert_carries_on(restored)


def test_a_dump_restores_into_a_fresh_cluster_and_again_from_there(dsn):
    with Cluster() as fresh:
        fresh.connect().execute("CREATE ROLE keeper LOGIN")
        for database in ["first", "second"]:
            fresh.connect().execute(f"CREATE DATABASE {database}")
            copy(fresh, dsn, dsn := fresh.dsn(database), ["--format=custom"], [])
        estate.assert_carries_on(fresh.connect("second"))


@pytest.mark.parametrize(
    ("dumping", "restoring"),
    [
        (["--clean", "--if-exists"], None),
        (["--format=custom"], ["--clean"]),
        (["--format=custom"], ["--clean", "--single-transaction"]),
        (["--format=custom"], ["--clean", "--jobs=4"]),
    ],
    ids=["plain", "custom", "single_transaction", "parallel"],
)
def test_a_clean_restore_replaces_a_pipeline_that_is_running(server, db, connect, dsn, dumping, restoring):
    def move_on():
        db.execute("SELECT freshet.alter_dynamic_table(name, '100 ms') FROM freshet.dynamic_tables")
        db.execute("SELECT freshet.resume_task('drain'); UPDATE goods SET price = 99")
        db.wait_for("count(*) = 3 FROM states WHERE price = 99")

    copy(server, dsn, dsn, dumping, restoring, meanwhile=move_on)
    estate.assert_carries_on(connect())


def test_nothing_runs_in_a_database_that_is_half_restored(server, db, dsn):
    db.execute("CREATE TABLE runs (task text); SELECT freshet.alter_dynamic_table('latest', '1 day')")
    start(db, "tick", schedule=OFTEN)
    script = server.run("pg_dump", dsn)
    restored = server.new_database(extension=False)
    restored.execute("SELECT pg_advisory_lock(7)")
    halted = script.replace("COPY public.goods_low", "SELECT pg_advisory_lock(7);\nCOPY public.goods_low")
    restore = in_background(server.run, *PSQL, server.dsn(restored.database), stdin=halted)
    restored.wait_for("EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)")

    assert restored.rows("SELECT FROM freshet.health WHERE problem LIKE '%restoring%'")
    for call in ["refresh('totals')", "advance_stream('changes')", "execute_task('tick')"]:
        with refused("55P03", naming=["restored"]):
            restored.execute(f"SELECT freshet.{call}")
    restored.wait_for("EXISTS (SELECT FROM freshet.locks WHERE kind = 'scheduler' AND mode = 'ExclusiveLock')")
    # The original's task shows that the copy's scheduler has had its chances.
    db.wait_for(f"count(*) > {db.value('SELECT count(*) FROM runs')} + 5 FROM runs")
    assert restored.rows("TABLE runs") == []

    restored.execute("SELECT pg_advisory_unlock(7)")
    restore.result()
    restored.wait_for(f"count(*) > {restored.value('SELECT count(*) FROM runs')} FROM runs")
    estate.assert_carries_on(restored)


def test_nothing_runs_once_a_clean_restore_has_begun_to_drop(db, connect, dsn):
    restorer = connect()
    restorer.execute("SET check_function_bodies = false; SET row_security = off")
    restorer.execute("DROP TRIGGER freshet_refuse_write ON totals")
    with refused("55P03", naming=["restored"]):
        db.refresh("states")
    restorer.close()
    # Its backend may not have ended yet.
    assert db.refresh("states").action == "incremental"
    db.wait_for("NOT EXISTS (TABLE freshet.health)")


def test_a_script_with_a_dumps_settings_is_no_restore(db, connect, dsn):
    script = connect()
    script.execute("SET check_function_bodies = false; SET row_security = off")
    create(script, "passing", "SELECT 1")
    script.execute("CREATE TYPE pair AS (); DROP TYPE pair; SELECT freshet.drop_task('passing')")
    estate.assert_carries_on(db)


def test_a_role_that_may_read_all_data_can_dump(server, db, connect, dsn):
    connect("archivist")
    db.execute("GRANT pg_read_all_data TO archivist")
    restored = server.new_database(extension=False)
    copy(server, server.dsn(db.database, "archivist"), server.dsn(restored.database), [], None)
    estate.assert_carries_on(restored)


def test_a_dump_keeps_the_row_security_of_logs_and_stores(server, db, connect, dsn):
    secured = "SELECT oid::regclass::text FROM pg_class WHERE relrowsecurity ORDER BY 1"
    connect("exempt_archivist")
    db.execute("GRANT pg_read_all_data TO exempt_archivist; ALTER ROLE exempt_archivist BYPASSRLS")
    db.execute("ALTER TABLE goods ENABLE ROW LEVEL SECURITY")
    restored = server.new_database(extension=False)
    copy(server, server.dsn(db.database, "exempt_archivist"), server.dsn(restored.database), ["-Fc"], ["--jobs=4"])
    assert restored.column(secured) == db.column(secured) != ["goods"]
    estate.assert_carries_on(restored)
    assert restored.column(secured) == db.column(secured)


def test_a_standby_shows_all_and_carries_on_when_promoted(server, db, connect, dsn):
    with Standby(server) as standby:
        connect().execute("BEGIN; INSERT INTO goods SELECT generate_series(100, 2000)")
        db.execute("CHECKPOINT")
        standby.catch_up()
        replica = standby.connect(db.database)
        estate.assert_readable(replica)
        standby.promote()
        estate.assert_carries_on(replica)


def test_a_crash_loses_nothing(server, connect, dsn):
    connect().execute("BEGIN; INSERT INTO goods SELECT generate_series(100, 2000)")
    server.restart("immediate")
    estate.assert_carries_on(connect())


def test_changes_stay_pending_while_transaction_ids_wrap_around():
    page = 32768  # Of pg_xact. The server creates one when it gets to its first id.
    with Cluster() as cluster:
        db = cluster.new_database()
        estate.create(cluster, db)
        db.execute("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
        cluster.expect_in_log("autovacuum worker started without a worker entry")
        for xid in [1 << 30, 2 << 30, 3 << 30, (1 << 32) - page]:
            cluster.run("vacuumdb", "--all", "--freeze", "--maintenance-db", cluster.dsn())
            cluster.run("pg_ctl", "-D", cluster.data, "stop")
            cluster.run("pg_resetwal", f"--next-transaction-id={xid}", cluster.data)
            cluster.start()
        db, late = cluster.connect(db.database, "keeper"), cluster.connect(db.database)
        db.execute("CREATE TABLE marks (n int); SELECT freshet.create_stream('marked', 'marks')")
        db.create("counted", "SELECT count(*) FROM marks")
        with late.transaction():
            late.execute("INSERT INTO marks VALUES (1)")
            estate.burn_xids(db, page + 1000)
            db.execute("INSERT INTO marks VALUES (2)")
            db.execute("SELECT freshet.advance_stream('marked'), freshet.refresh('counted')")
        assert db.value("SELECT pg_current_xact_id()::text::bigint") > 1 << 32
        assert (db.column("SELECT n FROM marked"), db.check("counted")) == ([1], "incremental")
        estate.assert_carries_on(db)


def test_dropping_the_extension_leaves_plain_tables_and_nothing_else(db, connect, dsn):
    db.execute("SELECT freshet.alter_dynamic_table('sizes', '100 ms'), freshet.resume_task('drain')")
    keeper = connect("keeper")
    keeper.execute("INSERT INTO goods VALUES (5)")
    db.execute("DROP EXTENSION freshet CASCADE")
    keeper.execute("INSERT INTO goods VALUES (6); ALTER TABLE goods DROP price")
    for name in estate.TABLES:
        assert keeper.execute(f"DELETE FROM {name}").rowcount > 0
    assert db.rows("SELECT tgname FROM pg_trigger UNION ALL SELECT evtname FROM pg_event_trigger") == []
    assert db.rows("SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind IN ('v', 'c')") == []
    db.execute("DROP SCHEMA freshet")
    db.wait_for("NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type LIKE 'freshet%')")
    db.execute("CREATE EXTENSION freshet")
    db.create("again", "SELECT id FROM goods")
    db.check_each(["INSERT INTO goods VALUES (7)"], "again")
