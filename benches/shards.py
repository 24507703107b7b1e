"""A hub whose table has its partitions on four other servers."""

from collections.abc import Iterator
from contextlib import ExitStack

from benches.database import Database, require
from benches.figures import Figure, speedup
from benches.server import SETTINGS, Bench
from benches.timing import medians

SHARDS = 4
CHANGES = 1000
COLUMNS = "(id int NOT NULL, shop int, cents int)"

QUERIES = {
    "totals": "SELECT shop, count(*), sum(cents), avg(cents), max(cents) FROM sales GROUP BY shop",
    "by_town": "SELECT town, sum(cents) FROM sales JOIN shops USING (shop) GROUP BY town",
    "top": "SELECT id, cents FROM sales ORDER BY cents DESC, id LIMIT 10",
}


def add_shard(bench: Bench, hub: Database, number: int, stack: ExitStack) -> Database:
    """The shard has the next `bench.rows` ids. Its foreign server has the options that suit the hub's query."""
    server = stack.enter_context(type(bench.cluster)(**{**SETTINGS, "shared_buffers": "256MB"}))
    shard = stack.enter_context(Database.connect(server.dsn(), autocommit=True, prepare_threshold=None))
    first, end = number * bench.rows, (number + 1) * bench.rows
    shard.execute(f"""CREATE EXTENSION freshet; CREATE TABLE sales {COLUMNS};
        INSERT INTO sales SELECT n, n % 100, hashint4(n) & 65535 FROM generate_series({first}, {end - 1}) n;
        ALTER TABLE sales ADD PRIMARY KEY (id)""")
    shard.execute("VACUUM (FREEZE, ANALYZE) sales")
    hub.execute(f"""CREATE SERVER shard_{number} FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.home}', port '{shard.info.port}', dbname 'postgres',
                     async_capable 'true', fetch_size '10000');
        CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{number} OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE sales_{number} PARTITION OF sales FOR VALUES FROM ({first}) TO ({end})
            SERVER shard_{number} OPTIONS (table_name 'sales')""")
    return shard


def compare(bench: Bench, hub: Database, shards: list[Database], case: str) -> Iterator[Figure]:
    query = QUERIES[case]
    hub.create(case, query, mode="incremental")
    crossed = []

    def refresh(turn: int) -> float:
        changes = CHANGES // SHARDS
        for number, shard in enumerate(shards):
            first = number * bench.rows + turn * changes % max(bench.rows - changes, 1)
            shard.execute(
                f"UPDATE sales SET cents = cents + {999 * turn} WHERE id >= {first} AND id < {first + changes}"
            )
        milliseconds = hub.refresh(case)
        crossed.append(hub.value("SELECT sum(rows_received)::int FROM freshet.shards"))
        return milliseconds

    times = medians({"freshet": refresh, "query": lambda _: hub.milliseconds(query)}, bench.rounds)
    hub.check(query, case)
    require(not hub.value("SELECT count(*) FROM freshet.refresh_history WHERE action = 'full'"), f"{case} was full")
    hub.execute(f"DROP TABLE {case}")
    yield speedup(case, times, "query", 30)
    yield Figure(f"{case}, rows that crossed", max(crossed), "rows at most")


def measure(bench: Bench) -> Iterator[Figure]:
    """a refresh after 1,000 changes to a large table on each of four shards, against the query on the hub"""
    with ExitStack() as stack, bench.database() as hub:
        hub.execute(f"""CREATE EXTENSION postgres_fdw; CREATE TABLE sales {COLUMNS} PARTITION BY RANGE (id);
            CREATE TABLE shops AS SELECT n AS shop, 'town ' || n % 10 AS town FROM generate_series(0, 99) n""")
        shards = [add_shard(bench, hub, number, stack) for number in range(SHARDS)]
        for case in QUERIES:
            yield from compare(bench, hub, shards, case)
