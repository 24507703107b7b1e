"""A restored database has its definitions, and loses no change that was pending."""

import pytest

from harness.cluster import Cluster
from harness.shop import TOTALS, add_order

RANKING = "SELECT max(total) AS top, count(DISTINCT n) AS sizes FROM totals"


@pytest.fixture(autouse=True)
def pipeline(db, shop):
    # Transaction ids that a new cluster has not reached would look like its future.
    db.execute("DO 'BEGIN FOR i IN 1..2000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'")
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("ranking", RANKING)
    add_order(db, 4)
    db.refresh("ranking")
    db.execute("UPDATE orders SET amount = 99 WHERE id = 1")


def assert_carries_on(restored):
    options = "SELECT name::text, target_lag, refresh_mode FROM freshet.dynamic_tables ORDER BY 1"
    assert restored.rows(options) == [("ranking", "manual", "incremental"), ("totals", "downstream", "incremental")]
    add_order(restored, 5)
    restored.check("ranking", "VALUES (119, 2)")
    restored.assert_same("totals", TOTALS)
    add_order(restored, 6, amount=200)
    assert restored.check("ranking", "VALUES (210, 3)") == "incremental"
    restored.assert_same("totals", TOTALS)


def test_a_dump_restores_into_a_fresh_cluster(server, db):
    with Cluster() as fresh:
        restored = fresh.new_database(extension=False)
        fresh.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
        fresh.run("pg_restore", "--exit-on-error", "--dbname", fresh.dsn(restored.database), "dump")
        assert_carries_on(restored)


@pytest.mark.parametrize("option", ["--jobs=2", "--single-transaction"])
def test_a_dump_restores_into_its_own_cluster(server, db, option):
    restored = server.new_database(extension=False)
    server.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
    server.run("pg_restore", "--exit-on-error", option, "--dbname", server.dsn(restored.database), "dump")
    assert_carries_on(restored)


def test_a_plain_dump_restores_through_psql(server, db):
    restored = server.new_database(extension=False)
    script = server.run("pg_dump", server.dsn(db.database))
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(restored.database), stdin=script)
    assert_carries_on(restored)


def test_a_clean_restore_replaces_a_pipeline_in_place(server, db, connect):
    server.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
    add_order(db, 9, amount=1000)
    db.refresh("ranking")
    server.run("pg_restore", "--clean", "--exit-on-error", "--dbname", server.dsn(db.database), "dump")
    assert_carries_on(connect())


def test_what_a_dump_without_data_leaves_is_in_nobodys_way(server):
    original, restored = server.new_database(), server.new_database(extension=False)
    original.execute("CREATE TABLE marks (n int); SELECT freshet.create_stream('marked', 'marks')")
    script = server.run("pg_dump", "--schema-only", server.dsn(original.database))
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(restored.database), stdin=script)
    restored.create("counted", "SELECT count(*) FROM marks")
    restored.check_each(["INSERT INTO marks VALUES (1)"], "counted")


def test_a_restored_table_is_scheduled_again(server, db):
    db.execute("SELECT freshet.alter_dynamic_table('ranking', '100 ms')")
    restored = server.new_database(extension=False)
    server.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
    server.run("pg_restore", "--exit-on-error", "--dbname", server.dsn(restored.database), "dump")
    add_order(restored, 5, amount=200)
    restored.wait_for("top = 205 FROM ranking")
    restored.assert_same("totals", TOTALS)
