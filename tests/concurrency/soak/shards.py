"""The run with shards: a hub follows three of them, while they hang, and their processes and its own are killed."""

import random
import threading
import time
from contextlib import ExitStack, suppress

import psycopg

from concurrency.soak.run import CLIENTS, WORKERS, Tally
from harness.cluster import Cluster
from harness.connection import Connection
from harness.shards import Shards

ACCOUNTS = 600
LONGEST_HANG = 15

# Each transaction moves money within one shard, so the total never changes.
TABLES = {
    "total": "SELECT sum(balance) AS balance, count(*) AS accounts FROM accounts",
    "by_zone": """SELECT zone, sum(balance), avg(balance), min(balance), count(DISTINCT region) AS regions
        FROM accounts JOIN regions USING (region) GROUP BY zone""",
    "richest": "SELECT DISTINCT ON (region) region, id, balance FROM accounts ORDER BY region, balance DESC, id",
    "overdrawn": "SELECT id, balance FROM accounts WHERE balance < 0",
    "limits": "SELECT count(*) FROM accounts JOIN cards USING (id) WHERE balance < -credit",
}

# What a session of the hub's is told when a shard dies under it, or when another refresh has overtaken it.
EXPECTED = ("08", "57P", "40001", "40P01", "55006")
DYING_WORDS = "WARNING: .*(terminating connection|server closed|no connection|cancel request|could not send)"


def create(hub, shards):
    shards.partition("accounts", "(id int, region int, balance int)")
    shards.partition("cards", "(id int, credit int)")
    hub.execute(f"""INSERT INTO accounts SELECT n, n % 12, 0 FROM generate_series(1, {ACCOUNTS}) n;
        INSERT INTO cards SELECT n, n % 40 FROM generate_series(1, {ACCOUNTS}, 2) n;
        CREATE TABLE regions AS SELECT n AS region, n % 3 AS zone FROM generate_series(0, 11) n""")
    for name, query in TABLES.items():
        hub.create(name, query, target_lag="manual" if name == "overdrawn" else "500 ms")


def write(db, rng):
    giver, taker = db.column("SELECT id FROM accounts ORDER BY random() LIMIT 2")
    amount, ending = rng.randrange(60), rng.choice(["ROLLBACK", *["COMMIT"] * 9])
    db.execute(f"""BEGIN; UPDATE accounts SET balance = balance - {amount} WHERE id = {giver};
        SELECT pg_sleep({rng.choice([0, 0, 0, 0.2])});
        UPDATE accounts SET balance = balance + {amount}, region = {rng.randrange(12)} WHERE id = {taker}; {ending}""")
    return f"writes on a shard: {ending}"


def refresh(db, rng):
    name = rng.choice(list(TABLES))
    db.execute(f"UPDATE regions SET zone = {rng.randrange(3)} WHERE region = {rng.randrange(12)}")
    db.execute("BEGIN")
    wrong = db.row("SELECT * FROM freshet.verify(%s::regclass)", [name])
    assert wrong == (0, 0), f"{name} differs from its query: {wrong}"
    if rng.random() < 0.3:
        # This shard's commit fails, maybe after those of the others.
        db.execute(f"INSERT INTO trap_{rng.randrange(3)} VALUES (1), (1)")
    with suppress(psycopg.errors.UniqueViolation):
        db.execute("COMMIT")
        return "tables verified under load"
    return "tables verified, whose commit then failed"


def watch(db, rng):
    total = db.row("TABLE total")
    assert total == (0, ACCOUNTS), f"a shard's transaction counts in part: {total}"
    db.execute(f"TABLE freshet.{rng.choice(['health', 'shards'])}")
    return "totals checked"


def session(step, dsn, rng, tally, over):
    while not over.wait(0.1):
        with suppress(psycopg.OperationalError), Connection.open(dsn, {}) as db:
            while not over.wait(rng.uniform(0, 0.1)):
                try:
                    tally.count(step(db, rng))
                except Exception as error:
                    if db.broken:
                        break
                    if step is refresh and (getattr(error, "sqlstate", None) or "").startswith(EXPECTED):
                        tally.count("refreshes that a shard has failed")
                    else:
                        tally.violations.append(f"{step.__name__}: {type(error).__name__}: {error}")
                    db.rollback()


def kill(cluster, database, rng):
    with cluster.connect(database) as db:
        pids = db.column(f"{CLIENTS} UNION ALL {WORKERS}")
    return bool(pids) and cluster.kill(rng.choice(pids))


def check(hub, shards, tally):
    """The scheduler must catch up by itself. A failure may have put its next try off for a while."""
    started = hub.value("SELECT now()")
    hub.wait_for(f"bool_and(data_timestamp > '{started}') FROM freshet.dynamic_tables WHERE target_lag <> 'manual'")
    hub.refresh("overdrawn")
    for name in TABLES:
        tally.count("final checks")
        hub.assert_same(name)
    full = hub.rows("SELECT name, reason FROM freshet.refresh_history WHERE action = 'full'")
    assert not full, f"some refreshes were full: {full[:5]}"
    hub.wait_for("NOT EXISTS (TABLE freshet.health)")
    hub.execute(f"DROP TABLE {', '.join(TABLES)}")
    shards.wait_until_bare()


def soak(seconds, seed):
    tally, over, rng = Tally(), threading.Event(), random.Random(seed)
    with ExitStack() as stack:
        own, *servers = [stack.enter_context(Cluster(max_worker_processes=12)) for _ in range(4)]
        own.expect_in_log(DYING_WORDS)
        hub = own.new_database()
        shards = Shards(hub, servers)
        create(hub, shards)
        for number, shard in enumerate(shards):
            shard.execute("CREATE TABLE trap (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
            hub.execute(f"CREATE FOREIGN TABLE trap_{number} (n int) SERVER shard_{number} OPTIONS (table_name 'trap')")

        places = [(server, shard.database) for server, shard in zip(servers, shards, strict=True)]
        steps = [(write, server.dsn(database)) for server, database in places]
        steps += [(step, own.dsn(hub.database)) for step in (refresh, watch)]
        threads = [
            threading.Thread(target=session, args=(step, dsn, random.Random(f"{seed} {number}"), tally, over))
            for number, (step, dsn) in enumerate(steps)
        ]
        deadline = time.monotonic() + seconds
        try:
            for thread in threads:
                thread.start()
            while time.monotonic() < deadline:
                time.sleep(rng.uniform(0.5, 1) * min(6, seconds / 3))
                cluster, database = rng.choice([*places, *places, (own, hub.database)])
                tally.count("kills on the hub" if cluster is own else "kills on a shard", kill(cluster, database, rng))
                if rng.random() < 0.2:
                    with shards.frozen(rng.randrange(len(shards))):
                        time.sleep(rng.uniform(0, min(LONGEST_HANG, seconds / 6)))
                    tally.count("hangs of a shard")
        finally:
            over.set()
        for thread in threads:
            thread.join()

        for number in range(len(shards)):
            shards.reconnect(number)
        try:
            check(own.connect(hub.database), shards, tally)
            for cluster in own, *servers:
                cluster.assert_quiet_log()
        except (AssertionError, psycopg.Error) as error:
            tally.violations.append(str(error))
    return tally
