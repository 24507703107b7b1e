"""What the three builders cost when 1,000 of a million keys change.

Times a snapshot run against the statements that `dbt snapshot` runs for the same change, without dbt's own
start-up, and counts the rows that a history and a dimension read. Install a release build, then:

    PYTHONPATH=tests python benches/slowly_changing.py [--keys N] [--changed N] [--rounds N] [--only BUILDER]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.cluster import Cluster  # type: ignore[import-not-found]

COLUMNS = "id, city, tier, updated_at"
ID = "md5(coalesce(id::varchar, '') || '|' || coalesce(updated_at::varchar, ''))"
VERSION = f"{ID} AS dbt_scd_id, updated_at AS dbt_updated_at, updated_at AS dbt_valid_from"

# The shape of dbt-postgres's statements for the strategy timestamp: stage the changes, close, then insert.
DBT_RUN = f"""
    CREATE TEMPORARY TABLE staged ON COMMIT DROP AS
    WITH source AS (SELECT * FROM customers),
    open AS (SELECT * FROM by_dbt WHERE dbt_valid_to IS NULL),
    arriving AS (SELECT *, {VERSION}, NULL::timestamp AS dbt_valid_to FROM source),
    replacing AS (SELECT *, updated_at AS dbt_valid_to FROM source)
    SELECT 'insert' AS change, s.* FROM arriving s LEFT JOIN open o ON o.id = s.id
    WHERE o.id IS NULL OR o.dbt_valid_from < s.updated_at
    UNION ALL
    SELECT 'update', s.id, s.city, s.tier, s.updated_at, o.dbt_scd_id, s.updated_at, s.updated_at, s.dbt_valid_to
    FROM replacing s JOIN open o ON o.id = s.id WHERE o.dbt_valid_from < s.updated_at;

    UPDATE by_dbt t SET dbt_valid_to = s.dbt_valid_to FROM staged s
    WHERE s.dbt_scd_id = t.dbt_scd_id AND s.change IN ('update', 'delete') AND t.dbt_valid_to IS NULL;

    INSERT INTO by_dbt
    SELECT {COLUMNS}, dbt_scd_id, dbt_updated_at, dbt_valid_from, dbt_valid_to FROM staged WHERE change = 'insert'"""

ROWS_READ = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"


@dataclass
class Bench:
    db: Any
    keys: int
    changed: int
    rounds: int

    def load(self, constraint: str) -> None:
        self.db.execute(f"""SET statement_timeout = 0;
            CREATE TABLE customers (id int, city text, tier text, updated_at timestamp, {constraint});
            INSERT INTO customers SELECT n, 'city ' || n % 5000, 'free', '2026-01-01'
            FROM generate_series(1, {self.keys}) n""")

    def moves(self, day: int) -> str:
        """New rows for keys that are spread over the whole table, and differ from day to day."""
        return f"""SELECT n AS id, 'moved {day}' AS city, 'free', timestamp '2026-01-01' + interval '{day} days' AS at
            FROM generate_series({day}, {self.keys}, {self.keys // self.changed}) n"""

    def update(self, day: int) -> None:
        moves = self.moves(day)
        self.db.execute(f"UPDATE customers c SET city = m.city, updated_at = m.at FROM ({moves}) m WHERE m.id = c.id")

    def milliseconds(self, sql: str) -> float:
        start = time.perf_counter()
        self.db.execute(sql)
        return (time.perf_counter() - start) * 1000

    def rows_read(self, change: Callable[[int], None]) -> str:
        """The most that a refresh of `built` reads, and its median time."""
        self.db.execute("VACUUM ANALYZE")
        reads, times = [], []
        for day in range(1, self.rounds + 1):
            change(day)
            with self.db.transaction():
                before = self.db.value(ROWS_READ)
                times.append(self.milliseconds("SELECT freshet.refresh('built')"))
                reads.append(self.db.value(ROWS_READ) - before)
        versions = self.db.value("SELECT count(*) FROM built")
        assert versions == self.keys + self.rounds * self.changed, f"{versions} versions"
        return f"reads {max(reads):,} rows in {statistics.median(times):.0f} ms"


def snapshot(bench: Bench) -> str:
    bench.load("PRIMARY KEY (id)")
    bench.db.execute(f"""CREATE TABLE by_dbt AS SELECT *, {VERSION}, NULL::timestamp AS dbt_valid_to FROM customers;
        SELECT freshet.create_snapshot('built', 'customers', '{{id}}', 'timestamp', 'updated_at')""")
    bench.db.execute("VACUUM ANALYZE")
    ours, theirs = [], []
    for day in range(1, bench.rounds + 1):
        bench.update(day)
        ours.append(bench.milliseconds("SELECT freshet.refresh('built')"))
        theirs.append(bench.milliseconds(DBT_RUN))
    differences = "(TABLE built EXCEPT ALL TABLE by_dbt) UNION ALL (TABLE by_dbt EXCEPT ALL TABLE built)"
    assert not bench.db.rows(f"{differences} LIMIT 1"), "the two snapshots differ"
    run, dbt = statistics.median(ours), statistics.median(theirs)
    return f"{run:.0f} ms, against {dbt:.0f} ms for dbt's statements: {dbt / run:.0f} times faster"


def history(bench: Bench) -> str:
    bench.load("PRIMARY KEY (id)")
    bench.db.execute("SELECT freshet.create_history('built', 'customers', target_lag => 'manual')")
    return bench.rows_read(bench.update)


def dimension(bench: Bench) -> str:
    bench.load("PRIMARY KEY (id, updated_at)")
    bench.db.execute(
        "SELECT freshet.create_dimension('built', 'customers', '{id}', '{updated_at}', target_lag => 'manual')"
    )
    return bench.rows_read(lambda day: bench.db.execute(f"INSERT INTO customers {bench.moves(day)}"))


def main() -> None:
    builders = {builder.__name__: builder for builder in (snapshot, history, dimension)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--changed", type=int, default=1_000, help="must divide --keys")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=builders, action="append")
    options = parser.parse_args()
    with Cluster(shared_buffers="1GB", work_mem="64MB", max_wal_size="8GB") as cluster:
        for name in options.only or builders:
            bench = Bench(cluster.new_database(), options.keys, options.changed, options.rounds)
            print(f"{name}: {builders[name](bench)}", flush=True)
            cluster.drop_databases()


if __name__ == "__main__":
    main()
