"""How long writers and readers wait while a table is deployed."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from benches.figures import Figure
from benches.server import Bench
from benches.workloads import SHOP

FIRST = "SELECT sale_id, store_id, quantity FROM sales"
# A column in the middle takes all the steps of one at the end, and a copy of the rows too.
EDITED = "SELECT sale_id, store_id, quantity * price AS amount, quantity FROM sales"
WRITE = "UPDATE sales SET quantity = quantity + 1 WHERE sale_id = {turn}"
READ = "SELECT FROM lines WHERE sale_id = {turn}"


def measure(bench: Bench) -> Iterator[Figure]:
    """the slowest single-row write, and read, while a table of ten million rows is created, edited and dropped"""
    create = "SELECT freshet.create_dynamic_table('lines', '{}', 'manual', or_replace => true)"
    with bench.database(SHOP, rows=10 * bench.rows) as db:
        name = db.info.dbname
        yield from during(bench, name, "create", create.format(FIRST), {"write": WRITE})
        db.refresh("lines")
        db.check(FIRST, "lines")
        yield from during(bench, name, "edit", create.format(EDITED), {"write": WRITE, "read": READ})
        db.refresh("lines")
        db.check(EDITED, "lines")
        yield from during(bench, name, "drop", "DROP TABLE lines", {"write": WRITE})


def during(bench: Bench, database: str, case: str, deploy: str, statements: dict[str, str]) -> Iterator[Figure]:
    """Each statement runs over and over, from before the deploy until the cleaner has ended too."""
    over = Event()

    def slowest(statement: str) -> float:
        times: list[float] = []
        with bench.connect(database) as db:
            while not over.wait(0.002):
                times.append(db.milliseconds(statement.format(turn=1 + len(times) % bench.rows)))
        return max(times)

    with ThreadPoolExecutor() as pool, bench.connect(database) as db:
        waits = {name: pool.submit(slowest, statement) for name, statement in statements.items()}
        try:
            time.sleep(0.1)
            took = db.milliseconds(deploy)
            while db.value("SELECT (SELECT count(*) FROM freshet.change_logs) < count(*) FROM freshet.logs"):
                time.sleep(0.01)
        finally:
            over.set()
    for name, wait in waits.items():
        yield Figure(f"{case}, slowest {name}", wait.result(), "ms", ("at most", 200), {case: took})
