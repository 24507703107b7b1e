"""A restore and a failover keep offsets and pending changes."""

import pytest

from harness.cluster import Cluster, Standby
from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, IN_ORDER, add, create, has_data, ids, shown


@pytest.fixture(autouse=True)
def streams(db, connect, items):
    # Transaction ids that a new cluster has not reached would look like its future.
    db.execute("DO 'BEGIN FOR i IN 1..2000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'")
    create(db, mode="changelog")
    create(db, "loading", show_initial_rows=True)
    with (late := connect()).transaction():
        add(late, 5)
        add(db, 4)
        db.execute(CONSUME)


def assert_carries_on(db):
    db.execute("DELETE FROM items WHERE id = 5")
    assert shown(db, IN_ORDER) == [(5, 0, "INSERT"), (5, 0, "DELETE")]
    assert ids(db, "loading") == [1, 2, 3, 4]
    db.execute(f"{ADVANCE}; SELECT freshet.advance_stream('loading')")
    assert db.value("SELECT rows FROM freshet.change_logs") == 0
    db.execute("TRUNCATE items")
    assert ids(db) == ids(db, "loading") == [1, 2, 3, 4]


def test_a_dump_restores_into_a_fresh_cluster_and_again_from_there(server, db):
    with Cluster() as fresh:
        dsn = server.dsn(db.database)
        for _ in range(2):
            restored = fresh.new_database(extension=False)
            fresh.run("pg_dump", "--format=custom", "--file=dump", dsn)
            dsn = fresh.dsn(restored.database)
            fresh.run("pg_restore", "--exit-on-error", "--dbname", dsn, "dump")
        assert_carries_on(restored)


def test_a_clean_restore_replaces_streams_in_place(server, db, connect):
    server.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
    add(db, 9)
    db.execute(CONSUME)
    server.run("pg_restore", "--clean", "--exit-on-error", "--dbname", server.dsn(db.database), "dump")
    assert_carries_on(connect())


def test_a_standby_shows_a_stream_and_consumes_it_once_promoted(server, db):
    with Standby(server) as standby:
        standby.catch_up()
        replica = standby.connect(db.database)
        assert (ids(replica), has_data(replica)) == ([5], True)
        with refused("25006"):
            replica.execute(CONSUME)
        standby.promote()
        assert_carries_on(replica)
