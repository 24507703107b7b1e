"""How the scheduler shares its workers, and what it costs in a large graph."""

import bisect
import time
from collections.abc import Iterator

from benches import lag, processes
from benches.database import Database, require
from benches.figures import Figure, ratio
from benches.server import Bench
from benches.timing import medians
from benches.workloads import SHOP

PATIENCE_SECONDS = 300
MARTS = 8
LAYERS = 20


def wait_for(db: Database, condition: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not db.value(f"SELECT {condition}"):
        require(time.monotonic() < deadline, f"waited in vain for: {condition}")
        time.sleep(0.02)


def side_by_side(bench: Bench) -> Iterator[Figure]:
    """eight marts over one staging table catch up with new rows, with two workers against one"""
    rows = bench.scaled(50_000, least=10)
    marts = {f"mart_{n}": f"SELECT id, md5(note || {n}) AS digest FROM staged" for n in range(MARTS)}

    def catch_up(workers: int) -> float:
        with bench.database() as db:
            db.execute(f"ALTER DATABASE {db.info.dbname} SET freshet.max_workers = {workers}")
            db.execute("CREATE TABLE events (id int PRIMARY KEY, note text)")
            db.create("staged", "TABLE events", lag="downstream", mode="incremental")
            for name, query in marts.items():
                db.create(name, query, lag="100 ms", mode="incremental")
            db.execute(f"INSERT INTO events SELECT n, 'note ' || n FROM generate_series(1, {rows}) n")
            scheduled = "FROM freshet.refresh_history WHERE started_by = 'scheduler'"
            wait_for(db, f"count(*) > {MARTS} {scheduled}")
            for name, query in marts.items():
                db.check(query, name)
            span = "max(started_at + duration) - min(started_at)"
            return float(db.value(f"SELECT 1000 * date_part('epoch', {span}) {scheduled}"))

    sides = {"two workers": lambda _: catch_up(2), "one worker": lambda _: catch_up(1)}
    times = medians(sides, min(bench.rounds, 3), warm_up=0)
    yield ratio(f"{MARTS} marts, {rows:,} new rows", times, "two workers", "one worker", at_most=0.65)


def beside_slow_work(bench: Bench) -> Iterator[Figure]:
    """the section lag at 500 ms, beside a long task and a reader of its first table whose refreshes take 10 seconds"""
    seconds, slow_seconds = bench.scaled(30, least=1), bench.scaled(10, least=1)
    with bench.database(SHOP, rows=0) as db:
        db.execute(f"""{lag.ORDERS};
            CREATE FUNCTION ponder(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep({slow_seconds}) WHERE n > 0; RETURN n; END';
            SELECT freshet.create_task('nightly', 'SELECT pg_sleep(3000)', '100 ms'), freshet.resume_task('nightly')""")
        for name, query in lag.PIPELINE.items():
            db.create(name, query, lag="500 ms")
        db.create("report", "SELECT ponder(count(*)) FROM cleaned", lag="1 second", mode="full")
        delays = sorted(lag.watch(bench, db, seconds))
        for name, query in lag.PIPELINE.items():
            db.check(query, name)
        wait_for(db, "ponder > 0 FROM report")
    times = {"median": delays[len(delays) // 2], "99%": delays[len(delays) * 99 // 100], "worst": delays[-1]}
    within = 100 * bisect.bisect_right(delays, 500) / len(delays)
    yield Figure("lag of 500 ms beside slow work", within, "% within it", ("at least", 99), times)


def large_graph(bench: Bench) -> Iterator[Figure]:
    """the scheduler's CPU time, with 1,000 tables in 20 layers that each join two tables and always have changes"""
    width, seconds = bench.scaled(50, least=2), bench.scaled(30, least=1)
    target_lag = f"{bench.scaled(5000, least=200)} ms"
    with bench.database() as db:
        for column in range(width):
            db.execute(f"""CREATE TABLE table_0_{column} (id int PRIMARY KEY, n int NOT NULL);
                INSERT INTO table_0_{column} SELECT generate_series(1, 10), 0""")
        for layer in range(1, LAYERS + 1):
            for column in range(width):
                left, right = (f"table_{layer - 1}_{(column + step) % width}" for step in (0, 1))
                query = f"SELECT id, 2 * l.n - r.n AS n FROM {left} l JOIN {right} r USING (id)"
                db.create(f"table_{layer}_{column}", query)
        db.execute("SELECT freshet.alter_dynamic_table(name, %s) FROM freshet.lineage GROUP BY name", [target_lag])
        # Each layer doubles a difference, so a join of two moments soon gives a value that no source ever had.
        write = "; ".join(f"UPDATE table_0_{column} SET n = n + 1 WHERE id = 1" for column in range(width))
        last = f"SELECT n FROM table_{LAYERS}_0 WHERE id = 1"
        db.execute(write)
        wait_for(db, f"({last}) = 1")

        scheduler = db.value(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'freshet scheduler' AND datname = current_database()"
        )
        before, started, writes = processes.cpu_seconds(scheduler), time.monotonic(), 1
        while time.monotonic() - started < seconds:
            db.execute(write)
            writes += 1
            require(1 <= db.value(last) <= writes, "the last layer has mixed two moments")
            time.sleep(0.2)
        share = 100 * (processes.cpu_seconds(scheduler) - before) / (time.monotonic() - started)
        wait_for(db, f"({last}) = {writes}")
    yield Figure(f"{LAYERS * width:,} tables in {LAYERS} layers", share, "% of a core", ("under", 5))
