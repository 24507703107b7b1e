"""Each change on a shard counts once, whatever fails."""

import shutil

import pytest

from harness.connection import refused
from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.shards import SALES, TOTALS
from harness.waiting import wait_until

TRAP = "CREATE TABLE trap (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"


def fail_commit_of_shard(db, shards, number, statement):
    """The shards before this one in postgres_fdw's order commit, and the hub does not."""
    shards[number].execute(f"DROP TABLE IF EXISTS trap; {TRAP}")
    db.execute(
        f"CREATE FOREIGN TABLE IF NOT EXISTS trap_{number} (n int) SERVER shard_{number} OPTIONS (table_name 'trap')"
    )
    with refused("23505"):
        db.execute(f"BEGIN; {statement}; INSERT INTO trap_{number} VALUES (1), (1); COMMIT")


@pytest.mark.parametrize("number", [0, 1])
def test_a_commit_that_fails_on_a_shard_loses_and_repeats_nothing(db, shards, sales, number):
    db.create("kept", TOTALS)
    for shop in 1, 2:
        db.execute(f"DELETE FROM sales WHERE shop = {shop}")
        fail_commit_of_shard(db, shards, number, "SELECT freshet.refresh('kept')")
    db.check_each(["DELETE FROM sales WHERE shop = 3"], "kept")
    assert shards.rows_received() == 6

    twice = "SELECT freshet.refresh('kept'); DELETE FROM sales WHERE shop = 5; SELECT freshet.refresh('kept')"
    db.execute("DELETE FROM sales WHERE shop = 4")
    fail_commit_of_shard(db, shards, number, twice)
    db.check("kept")


def test_a_rollback_to_a_savepoint_takes_the_pull_back(db, sales):
    db.create("kept", TOTALS)
    db.execute("DELETE FROM sales WHERE shop = 1")
    db.execute("BEGIN; SAVEPOINT s; SELECT freshet.refresh('kept'); ROLLBACK TO s; DELETE FROM sales WHERE shop = 2")
    db.check("kept")
    db.execute("COMMIT")
    assert db.check("kept") == "no_data"


def test_while_a_shard_is_away_the_table_keeps_its_rows_and_health_names_the_shard(server, db, shards, sales):
    server.expect_in_log("WARNING: .*connection")
    db.create("kept", TOTALS, target_lag="100 ms")
    rows = db.bag("TABLE kept")
    with shards.away(1):
        db.wait_for("EXISTS (SELECT FROM freshet.health WHERE problem LIKE '%shard shard_1 failed%')")
        shards[0].execute("DELETE FROM sales")
        with refused(naming=["shard_1"]):
            db.refresh("kept")
        assert db.column("SELECT server FROM freshet.shards WHERE last_error IS NOT NULL") == ["shard_1"]
        assert 'freshet_shard_failing{name="public.kept",server="shard_1"} 1' in db.value("SELECT freshet.metrics()")
        assert db.bag("TABLE kept") == rows
    db.wait_for(f"sum(count) = {shards[1].value('SELECT count(*) FROM sales')} FROM kept")
    db.wait_for("NOT EXISTS (TABLE freshet.health)")


def test_a_shard_that_hangs_is_named_and_holds_up_nothing_else(db, shards, sales):
    db.create("towns", "SELECT * FROM shops", target_lag="100 ms")
    query = "SELECT town, sum(cents) FROM sales JOIN towns USING (shop) GROUP BY town"
    db.create("kept", query)
    with shards.frozen(1):
        db.execute("SELECT freshet.alter_dynamic_table('kept', '100 ms')")
        db.wait_for("EXISTS (SELECT FROM freshet.health WHERE cause = 'shard_silent' AND problem LIKE '%shard_1')")
        db.execute("UPDATE shops SET town = 'new'")
        db.wait_for("bool_and(town = 'new') FROM towns")
    db.check("kept")


@pytest.fixture
def puller(server, db, shards):
    """The pid of a worker whose pull of `kept` stands at a gate on shard 0."""
    server.expect_in_log("WARNING: .*(cancel request|connection)")
    shards[0].execute(f"{GATE}; CREATE TABLE rows (n bigint); CREATE VIEW gated AS SELECT gate(n) AS n FROM rows")
    db.execute("CREATE FOREIGN TABLE gated (n bigint) SERVER shard_0")
    db.create("kept", "TABLE gated", target_lag="100 ms")
    close_gate(shards[0])
    shards[0].execute("INSERT INTO rows VALUES (1)")
    wait_at_gate(shards[0])
    return db.value("SELECT pid FROM freshet.activity")


def test_a_worker_can_be_ended_while_its_shard_hangs_in_the_middle_of_a_pull(db, shards, puller):
    with shards.frozen(0):
        db.execute(f"SELECT pg_terminate_backend({puller})")
        db.wait_for(f"NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = {puller})")
    open_gate(shards[0])
    db.wait_for("count(*) = 1 FROM kept")


def test_a_shard_that_hangs_in_the_middle_of_a_pull_fails_the_refresh_and_frees_its_locks(db, shards, puller):
    with shards.frozen(0):
        db.execute("SET lock_timeout = '1 min'; ALTER FOREIGN TABLE gated OPTIONS (table_name 'gated')")
        db.wait_for("last_error = 'shard shard_0 failed: it does not answer' FROM freshet.shards")
        assert db.value("SELECT retry_at < now() + interval '1 min' FROM freshet.definitions")
    open_gate(shards[0])
    db.check("kept")


def test_a_slow_pull_goes_on_though_its_shard_turns_new_connections_down(db, shards, puller):
    other = shards.servers[0].connect("postgres")
    other.execute(f"ALTER DATABASE {shards[0].database} ALLOW_CONNECTIONS false")
    refusal = "is not currently accepting connections"
    wait_until(lambda: shards.servers[0].log.read_text().count(refusal) >= 2, "the shard is asked twice")
    assert db.value("SELECT pid FROM freshet.activity") == puller
    other.execute(f"ALTER DATABASE {shards[0].database} ALLOW_CONNECTIONS true")
    open_gate(shards[0])
    db.wait_for("count(*) = 1 FROM kept")
    assert db.column("SELECT error FROM freshet.refresh_history WHERE error IS NOT NULL") == []


def test_a_lock_on_a_shard_fails_a_scheduled_refresh_in_that_shards_name(db, shards, sales):
    db.create("kept", TOTALS, target_lag="100 ms")
    shards[0].execute("BEGIN; LOCK sales")
    db.wait_for("EXISTS (SELECT FROM freshet.shards WHERE server = 'shard_0' AND last_error LIKE '%lock timeout%')")
    shards[0].execute("ROLLBACK")


def copy_data(cluster, source, target):
    cluster.run("pg_ctl", "-D", cluster.data, "-m", "fast", "stop")
    shutil.rmtree(cluster.home / target, ignore_errors=True)
    cluster.run("/bin/cp", "-a", source, target)
    cluster.start()


def test_a_shard_or_the_hub_may_go_back_to_an_older_copy(server, db, shards, sales):
    db.create("kept", TOTALS)
    for cluster in shards.servers[0], server:
        copy_data(cluster, "data", "older")
        db = shards.hub = server.connect(db.database)
        db.check_each([f"UPDATE sales SET cents = cents + {n}" for n in range(1, 4)], "kept")
        copy_data(cluster, "older", "data")
        shutil.rmtree(cluster.home / "older")
        db = shards.hub = server.connect(db.database)
        db.check_each([f"DELETE FROM sales WHERE id % {n} = 0" for n in (7, 11)], "kept")


def restore(server, database, target):
    dump = server.run("pg_dump", server.dsn(database))
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(target.database), stdin=dump)


def test_a_dump_of_the_hub_is_a_second_hub_that_does_not_disturb_the_first(server, db, shards, sales):
    db.create("kept", TOTALS)
    second = server.new_database(extension=False)
    restore(server, db.database, second)
    second.wait_for("NOT EXISTS (SELECT FROM freshet.locks WHERE kind = 'restore')")
    for shop in 1, 2:
        db.execute(f"DELETE FROM sales WHERE shop = {shop}")
        second.check("kept", TOTALS)
        db.check("kept")
        assert shards.rows_received() == 2
    second.execute("DROP TABLE kept")
    shards[0].wait_for("count(*) = 1 FROM freshet.fragments")
    assert db.refresh("kept").action == "no_data"
    assert shards.rows_received() == 0


def test_a_dump_of_a_shard_may_take_its_place(db, shards, sales):
    db.create("kept", TOTALS)
    db.execute("DELETE FROM sales WHERE shop = 1")
    restored = shards.servers[0].new_database(extension=False)
    restore(shards.servers[0], shards[0].database, restored)
    restored.wait_for("NOT EXISTS (SELECT FROM freshet.locks WHERE kind = 'restore')")
    db.check_each(["SELECT"], "kept")
    db.execute(f"ALTER SERVER shard_0 OPTIONS (SET dbname '{restored.database}')")
    db.check_each(["DELETE FROM sales WHERE shop = 2", "DELETE FROM sales WHERE shop = 3"], "kept")


def test_a_shard_may_be_detached_and_attached(db, shards, sales):
    db.create("kept", TOTALS)
    db.check_each(["ALTER TABLE sales DETACH PARTITION sales_1"], "kept")
    assert (db.column("SELECT server FROM freshet.shards"), shards.rows_received()) == (["shard_0"], 0)
    shards.wait_until_bare(1)

    third = shards.add(shards.servers[0].new_database(), shards.servers[0])
    third.execute(f"CREATE TABLE sales {SALES}; INSERT INTO sales VALUES (3, 3, 1000)")
    attach = """CREATE FOREIGN TABLE sales_2 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 1)
        SERVER shard_2 OPTIONS (table_name 'sales')"""
    db.check_each([attach], "kept")
    assert shards.rows_received() == 1
    db.check_each(
        ["DROP FOREIGN TABLE sales_2; DROP USER MAPPING FOR postgres SERVER shard_2; DROP SERVER shard_2"], "kept"
    )


def test_dropping_the_table_leaves_nothing_on_a_shard_even_if_that_is_away(db, shards, sales):
    db.create("kept", TOTALS)
    db.execute("ALTER SERVER shard_1 RENAME TO renamed")
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")
    with shards.away(1):
        db.execute("DROP TABLE kept")
        shards.wait_until_bare(0)
        db.wait_for("EXISTS (SELECT FROM freshet.health WHERE (object, cause) = ('shard renamed', 'unreleased'))")
    shards.wait_until_bare(1)
    db.wait_for("NOT EXISTS (TABLE freshet.claims) AND count(*) = 2 FROM pg_foreign_table")


def test_a_creation_that_does_not_commit_leaves_nothing_on_a_shard(db, shards, sales):
    create = f"SELECT freshet.create_dynamic_table('kept', '{TOTALS}')"
    db.execute(f"BEGIN; {create}; ROLLBACK")
    for number in 0, 1:
        fail_commit_of_shard(db, shards, number, create)
    db.wait_for("NOT EXISTS (TABLE freshet.claims)")
    shards.wait_until_bare()


def test_a_fragment_that_no_hub_pulls_shows_in_the_shards_health(db, shards, sales):
    db.create("kept", TOTALS)
    assert shards[0].rows("TABLE freshet.health") == shards[0].rows("TABLE freshet.dynamic_tables") == []
    shards[0].execute("""BEGIN; ALTER TABLE freshet.fragments DISABLE TRIGGER guard;
        UPDATE freshet.fragments SET pulled_at = now() - interval '8 days'""")
    shards[0].execute("ALTER TABLE freshet.fragments ENABLE ALWAYS TRIGGER guard; COMMIT")
    problem = shards[0].row("TABLE freshet.health")
    assert problem.cause == "abandoned"
    assert f"public.kept in the database {db.database}" in problem.problem

    shards[0].execute(f"DROP TABLE {problem.object}")
    shards.wait_until_bare(0)
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")


def test_either_side_may_drop_the_extension(db, shards, sales):
    db.create("kept", TOTALS)
    shards[0].execute("DROP EXTENSION freshet CASCADE")
    db.execute("DELETE FROM sales WHERE shop = 1")
    assert db.check("kept") == "full"
    shards.wait_until_bare(1)
    db.execute("DROP EXTENSION freshet CASCADE")
    for side in db, shards[0]:
        assert side.column("SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('freshet')") == []
