"""A server that hangs or is replaced holds up as little as it can, and leaves nothing that grows."""

import socket
from pathlib import Path

from harness.cluster import PORT, Standby
from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.shards import SALES, TOTALS
from harness.waiting import in_background, wait_until

HANGING_UP = "WARNING: .*(cancel request|connection)"


def test_a_table_that_runs_its_whole_query_fails_in_the_name_of_a_shard_that_hangs(server, db, shards):
    server.expect_in_log(HANGING_UP)
    shards[0].execute(f"{GATE}; CREATE VIEW gated AS SELECT gate(n) AS n FROM generate_series(1, 1) n")
    db.execute("CREATE FOREIGN TABLE gated (n bigint) SERVER shard_0")
    db.create("kept", "TABLE gated", target_lag="100 ms", refresh_mode="full")
    close_gate(shards[0])
    wait_at_gate(shards[0])
    with shards.frozen(0):
        db.wait_for("EXISTS (SELECT FROM freshet.health WHERE problem LIKE '%shard_0 failed: it does not answer')")
    open_gate(shards[0])


def test_the_only_worker_waits_once_for_a_shard_that_hangs_and_not_once_for_each_table(server, db, shards, sales):
    server.expect_in_log(HANGING_UP)
    db.execute(f"ALTER DATABASE {db.database} SET freshet.max_workers = 1")
    for number in range(3):
        db.create(f"kept_{number}", TOTALS)
    with shards.frozen(1):
        db.execute("SELECT freshet.alter_dynamic_table(name, '100 ms') FROM freshet.dynamic_tables")
        db.wait_for("count(*) = 3 FROM freshet.shards WHERE server = 'shard_1' AND last_error IS NOT NULL")
        assert db.value("SELECT count(*) FROM freshet.shards WHERE last_error LIKE '%a moment ago'") == 2


def test_a_shard_that_hangs_while_it_drops_fragments_keeps_no_other_from_doing_so(server, db, shards, sales):
    server.expect_in_log(HANGING_UP)
    db.create("kept", TOTALS)
    shards[0].execute("BEGIN; LOCK freshet.fragments")
    db.execute("DROP TABLE kept")
    shards[0].wait_for("EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
    with shards.frozen(0):
        shards.wait_until_bare(1)
    shards[0].execute("ROLLBACK")
    shards.wait_until_bare(0)


def test_a_standby_that_has_missed_a_pull_may_take_a_shards_place(db, shards, sales):
    db.create("kept", TOTALS)
    with Standby(shards.servers[0]) as standby:
        standby.promote()
        db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")
        db.execute(f"ALTER SERVER shard_0 OPTIONS (SET host '{standby.home}')")
        db.check_each(["SELECT", "DELETE FROM sales WHERE shop = 2"], "kept")


def test_a_shard_watches_the_connection_of_a_hub_that_holds_its_fragments(db, shards, sales):
    db.create("kept", TOTALS)
    db.execute("""CREATE FOREIGN TABLE settings (name text, source text) SERVER shard_0
        OPTIONS (schema_name 'pg_catalog', table_name 'pg_settings')""")
    watched = "SELECT count(*) FROM settings WHERE name LIKE 'tcp_keepalives%' AND source = 'session'"
    with db.transaction():
        db.refresh("kept")
        assert db.value(watched) == 3
    assert db.value(watched) == 0


def seconds_until_probes(port):
    """For each connection to the port on which TCP's keepalive timer runs."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    timers = [row[5].split(":") for row in rows if row[2].endswith(f":{port:04X}")]
    return [int(hundredths, 16) / 100 for kind, hundredths in timers if kind == "02"]


def test_a_worker_has_tcp_probe_a_silent_connection_within_seconds(server, db, shards, sales):
    server.expect_in_log(HANGING_UP)
    db.create("kept", TOTALS)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        port = silent_server.getsockname()[1]
        db.execute(f"ALTER SERVER shard_0 OPTIONS (SET host '127.0.0.1', SET port '{port}')")
        db.execute("SELECT freshet.alter_dynamic_table('kept', '100 ms')")
        wait_until(lambda: any(seconds <= 10 for seconds in seconds_until_probes(port)), "a keepalive of ten seconds")


def test_a_fragment_that_is_always_sent_whole_keeps_no_old_changes(db, shards, sales):
    db.create("kept", TOTALS)
    sizes = []
    for _ in range(4):
        db.execute("UPDATE sales SET cents = cents + 1 WHERE id < 30")
        db.refresh("kept", rebuild=True)
        logs = shards[0].column("SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^log_[0-9]+$'")
        sizes.append(sum(shards[0].value(f"SELECT count(*) FROM {log}") for log in logs))
    assert sizes[-1] <= sizes[0]


def test_a_shard_discards_a_backlog_that_its_hub_does_not_pull(db, shards):
    shards[0].execute("CREATE TABLE notes (body text); INSERT INTO notes SELECT '' FROM generate_series(1, 1000)")
    db.execute("CREATE FOREIGN TABLE notes (body text) SERVER shard_0")
    db.create("kept", "SELECT max(body) FROM notes")
    noise = " || ".join(["md5(random()::text)"] * 8)
    shards[0].execute(f"UPDATE notes SET body = {noise};" * 60)
    shards[0].execute("VACUUM FULL notes")
    shards[0].wait_for("rows = 0 FROM freshet.change_logs WHERE source = 'notes'::regclass")
    db.check_each(["SELECT"], "kept")


def test_a_hub_may_be_a_shard_and_its_health_names_the_shard_that_a_pull_waits_for(server, db, shards):
    shards[0].execute(f"""{GATE}; CREATE TABLE rows {SALES};
        CREATE VIEW sales AS SELECT id, shop, gate(cents)::int AS cents FROM rows""")
    db.execute(f"CREATE FOREIGN TABLE sales {SALES} SERVER shard_0")
    top = server.new_database()
    top.execute(f"""CREATE EXTENSION postgres_fdw;
        CREATE SERVER middle FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.home}', port '{PORT}', dbname '{db.database}');
        CREATE USER MAPPING FOR postgres SERVER middle OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE sales {SALES} SERVER middle""")
    top.create("kept", TOTALS)
    db.execute("""BEGIN; ALTER TABLE freshet.fragments DISABLE TRIGGER guard;
        UPDATE freshet.fragments SET pulled_at = now() - interval '8 days';
        ALTER TABLE freshet.fragments ENABLE ALWAYS TRIGGER guard; COMMIT""")
    close_gate(shards[0])
    shards[0].execute("INSERT INTO rows SELECT n, 1, n FROM generate_series(1, 100) n")
    refresh = in_background(top.check, "kept")
    wait_at_gate(shards[0])
    problem = db.row("TABLE freshet.health")
    open_gate(shards[0])
    assert problem.cause == "shard_silent"
    assert problem.problem.endswith("shard shard_0")
    assert refresh.result() == "incremental"
    top.execute("DROP TABLE kept")
    shards.wait_until_bare(0)
