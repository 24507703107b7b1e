"""A database of each release opens whole in this version, from its data folder and from its dumps."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import estate
from harness.cluster import Cluster
from harness.connection import refused
from harness.pipes import GIFTS, Inbox
from harness.shards import SALES, TOTALS, Shards

RELEASES = sorted(folder.name for folder in Path(os.environ["FRESHET_PACKAGES"]).glob("[0-9]*"))
UPDATE = "ALTER EXTENSION freshet UPDATE"

# All that a release decides about the relation c.
RELATION = """(
    coalesce(c.relacl, acldefault('r', c.relowner)), c.reloptions, c.relreplident, pg_get_viewdef(c.oid),
    ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attcollation, attnotnull, attstorage,
                  pg_get_expr(adbin, adrelid))
          FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
    ARRAY(SELECT (conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
    ARRAY(SELECT (pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1))::text"""

# All that the extension's scripts decide about its objects.
CATALOG = f"""
SELECT pg_describe_object(classid, objid, 0), (SELECT description FROM pg_description
           WHERE (classoid, objoid, objsubid) = (classid, objid, 0)),
       (SELECT (CASE WHEN prokind = 'f' THEN pg_get_functiondef(oid) END, proacl)::text
        FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
       (SELECT (evtevent, evtfoid::regproc, evtenabled, evttags)::text
        FROM pg_event_trigger WHERE (tableoid, oid) = (classid, objid)),
       (SELECT ({RELATION}, e.extcondition[array_position(e.extconfig, c.oid)])::text
        FROM pg_class c WHERE (c.tableoid, c.oid) = (classid, objid))
FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
WHERE extname = 'freshet' AND deptype = 'e' ORDER BY 1
"""

LOGS = f"SELECT relname, {RELATION} FROM pg_class c WHERE relname ~ '^log_[0-9]+$' ORDER BY 1"

STORED = [
    "SELECT name, kind, owner, query, target_lag, refresh_mode, state, immutable_where FROM freshet.dynamic_tables",
    "SELECT name, started_at, state, action, rows_inserted, rows_deleted FROM freshet.refresh_history",
    "SELECT name, source, mode, owner, stale, last_consumed_at FROM freshet.streams",
    "SELECT name, owner, sql, schedule, condition, after, state FROM freshet.tasks",
    "SELECT name, started_at, state FROM freshet.task_history",
    *(f"TABLE {name}" for name in estate.TABLES),
]


def stored(db):
    return [db.bag(query) for query in STORED]


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def server(installation, release):
    """A server that has the release installed."""
    installation.install_tarball(release)
    with Cluster(pg_config=installation.pg_config) as cluster:
        cluster.expect_in_log("scheduler is waiting")
        yield cluster


@pytest.fixture
def old(server):
    """A connection that has loaded the release's library, to a database that has every kind of reader."""
    db = server.new_database()
    estate.create_readers(server, db)
    return db


@pytest.fixture
def reconnect(installation, server):
    """Installs this version, and gives a new connection to the database of another."""

    def install_and_connect(db):
        installation.install_tarball("current")
        return server.connect(db.database)

    return install_and_connect


def assert_equals_a_new_installation(server, db):
    fresh = server.new_database()
    estate.create_readers(server, fresh)
    assert db.rows(CATALOG) == fresh.rows(CATALOG)
    assert db.rows(LOGS) == fresh.rows(LOGS)


def test_an_updated_catalog_is_that_of_a_new_installation(server, old, reconnect):
    new = reconnect(old)
    new.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO keeper")
    new.execute(UPDATE)
    assert_equals_a_new_installation(server, new)
    stores = new.column("SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^store_[0-9_]+$'")
    assert stores
    for store in stores:
        with refused("42809"):
            new.execute(f"TRUNCATE {store}")


def test_every_kind_of_reader_keeps_its_rows_and_pending_changes(release, old, reconnect):
    before = stored(old)
    new = reconnect(old)
    with refused("55000", naming=[f"is version {release}", UPDATE]):
        new.refresh("totals")
    estate.write_more(new)
    new.execute(UPDATE)
    assert stored(new) == before
    estate.assert_carries_on(new)


def test_a_table_over_a_foreign_table_goes_on_and_is_incremental_once_its_shard_is_updated(server, reconnect):
    hub = server.new_database()
    shards = Shards(hub, [server])
    shards.partition("sales", SALES)
    hub.execute("INSERT INTO sales VALUES (1, 1, 1), (2, 1, 2)")
    hub.create("kept", TOTALS, refresh_mode="auto")
    hub = reconnect(hub)
    hub.execute(f"{UPDATE}; INSERT INTO sales VALUES (3, 2, 3)")
    assert hub.check("kept") == "full"
    assert "shard shard_0 has version" in hub.status("kept").refresh_mode_reason
    server.connect(shards[0].database).execute(UPDATE)
    hub.check("kept")
    hub.check_each(["DELETE FROM sales WHERE id = 1"], "kept")


def test_a_data_folder_opens_in_a_server_that_preloads_the_new_library(installation, server, old):
    estate.write_more(old)
    before = stored(old)
    installation.install_tarball("current")
    server.configure(shared_preload_libraries="freshet")
    server.restart()
    new = server.connect(old.database)
    new.execute(UPDATE)
    assert stored(new) == before
    estate.assert_carries_on(new)


def test_a_connection_with_the_old_library_goes_on_capturing(release, old, reconnect):
    old.execute("CREATE TABLE late (id int)")
    old.create("followed", "TABLE late", target_lag="100 ms")
    new = reconnect(old)
    with refused("55000", naming=["new connection"]):
        old.execute(UPDATE)
    new.execute(UPDATE)

    with refused("55000", naming=[f"library is version {release}", "reconnect"]):
        old.refresh("totals")
    old.execute("INSERT INTO late VALUES (1)")
    new.wait_for("EXISTS (TABLE followed)")
    new.execute("DROP TABLE followed")
    estate.write_more(old)
    estate.assert_carries_on(new)


def test_writers_neither_fail_nor_lose_a_change_during_the_update(server, reconnect):
    old = server.new_database()
    old.execute("CREATE TABLE ticks (n int); CREATE TABLE tocks (n int)")
    old.execute("SELECT freshet.create_stream('new_ticks', 'ticks')")
    old.create("counted", "SELECT count(*) FROM (TABLE ticks UNION ALL TABLE tocks) beats", target_lag="100 ms")
    old.execute("INSERT INTO ticks VALUES (0)")
    updated = threading.Event()

    def write(db, first, second):
        while not updated.is_set():
            with db.transaction():
                # More than a page of changes, so that the transaction holds the first log while it goes on.
                db.execute(f"INSERT INTO {first} SELECT generate_series(1, 500)")
                db.execute(f"INSERT INTO {second} VALUES (1)")

    new = reconnect(old)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, old, "ticks", "tocks"), pool.submit(write, reconnect(old), "tocks", "ticks")]
        try:
            new.wait_for("count(*) > 2000 FROM ticks")
            new.execute(UPDATE)
        finally:
            updated.set()
        for writer in writers:
            writer.result()
    new.check("counted")
    assert new.value("SELECT count(*) FROM new_ticks") == new.value("SELECT count(*) FROM ticks")


def test_the_update_gives_up_at_the_lock_timeout_and_changes_nothing(release, old, reconnect):
    new = reconnect(old)
    new.execute("SET lock_timeout = '300ms'")
    with old.transaction():
        old.execute("TABLE changes")
        with refused("55P03"):
            new.execute(UPDATE)
    assert new.value("SELECT extversion FROM pg_extension WHERE extname = 'freshet'") == release


def test_views_and_grants_on_the_catalog_stay(server, old, reconnect):
    names = ["dynamic_tables", "refresh_history", "streams", "tasks", "task_history", "health", "change_logs"]
    for name in names:
        old.execute(f"CREATE VIEW our_{name} AS TABLE freshet.{name}")
    old.execute("REVOKE SELECT ON freshet.tasks FROM PUBLIC; GRANT SELECT ON freshet.refreshes TO keeper")
    new = reconnect(old)
    new.execute(UPDATE)
    for name in names:
        assert new.value(f"SELECT count(*) FROM our_{name}") == new.value(f"SELECT count(*) FROM freshet.{name}")
    ids = new.column("SELECT id FROM freshet.refresh_history ORDER BY started_at")
    assert ids == list(range(1, len(ids) + 1))
    keeper = server.connect(old.database, "keeper")
    assert keeper.value("SELECT count(*) FROM freshet.refreshes") > 0
    with refused("42501"):
        keeper.execute("TABLE freshet.tasks")


def test_an_updated_database_takes_pipes(server, reconnect):
    new = reconnect(server.new_database())
    new.execute(f"CREATE TABLE dropped (); DROP TABLE dropped; {GIFTS}")
    new.execute(UPDATE)
    inbox = Inbox(server, new)
    inbox.create()
    assert inbox.outcome("a.csv", "id\n1\n") == 1


def test_replaced_functions_keep_their_grants_and_immutable_rows_can_be_corrected(old, reconnect):
    old.execute("REVOKE ALL ON FUNCTION freshet.create_task FROM PUBLIC")
    old.execute("GRANT EXECUTE ON FUNCTION freshet.create_task TO keeper")
    grants = "SELECT proname, proacl::text FROM pg_proc WHERE proname ~ 'create_(task|dynamic_table)' ORDER BY 1"
    before = old.rows(grants)
    new = reconnect(old)
    new.execute(UPDATE)
    assert new.rows(grants) == before
    new.execute("DELETE FROM frozen WHERE id = 1")
    new.refresh("frozen", rebuild=True)
    assert new.rows("SELECT FROM frozen WHERE id = 1") == []


def test_a_superusers_objects_are_not_put_on_hold(server, reconnect):
    old = server.new_database()
    old.execute("CREATE TABLE marks (n int); SELECT freshet.create_stream('marked', 'marks')")
    old.execute("SELECT freshet.create_task('mark', 'INSERT INTO marks VALUES (1)')")
    old.create("counted", "SELECT count(*) FROM marks")
    new = reconnect(old)
    new.execute(UPDATE)
    assert new.value("SELECT freshet.execute_task('mark')") == "succeeded"
    new.check("counted")
    assert new.column("SELECT n FROM marked") == [1]
    assert new.rows("TABLE freshet.health") == []


@pytest.mark.parametrize("way", ["--jobs=1", "--jobs=2", "--single-transaction", "plain", "--inserts"])
def test_a_dump_restores_with_its_pending_changes(installation, server, old, way):
    estate.write_more(old)
    before = stored(old)
    is_script = way in ("plain", "--inserts")
    options = ["--format=plain" if is_script else "--format=custom", *(["--inserts"] if way == "--inserts" else [])]
    server.run("pg_dump", *options, "--file=dump", server.dsn(old.database))

    installation.install_tarball("current")
    with Cluster(pg_config=installation.pg_config) as fresh:
        restored = fresh.new_database(extension=False)
        restored.execute("CREATE ROLE keeper LOGIN")
        target, dump = fresh.dsn(restored.database), server.home / "dump"
        if is_script:
            fresh.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", dump, target)
        else:
            fresh.run("pg_restore", "--exit-on-error", way, "--dbname", target, dump)
        assert stored(restored) == before
        assert_equals_a_new_installation(fresh, restored)
        estate.assert_carries_on(restored)
