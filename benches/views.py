"""How long the monitoring views take in a large graph."""

from collections.abc import Iterator

from benches.database import Database, require
from benches.figures import Figure
from benches.scheduling import LAYERS, wait_for
from benches.server import Bench
from benches.timing import medians

VIEWS = """SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'v' AND has_table_privilege('public', oid, 'SELECT')
        AND relname <> 'hub_line'
    ORDER BY 1"""


def create_graph(db: Database, width: int, target_lag: str) -> None:
    """Each table of the first layer reads the table `root`, and each later one joins two of the layer before."""
    db.execute("CREATE TABLE source (id int PRIMARY KEY, n int NOT NULL); INSERT INTO source VALUES (1, 1)")
    db.create("root", "SELECT id, 100 / n AS n FROM source")
    for column in range(width):
        db.create(f"table_1_{column}", "TABLE root")
    for layer in range(2, LAYERS + 1):
        for column in range(width):
            left, right = (f"table_{layer - 1}_{(column + step) % width}" for step in (0, 1))
            db.create(
                f"table_{layer}_{column}", f"SELECT id, 2 * l.n - r.n AS n FROM {left} l JOIN {right} r USING (id)"
            )
    for column in range(width):
        db.execute(f"""SELECT freshet.create_stream('stream_{column}', 'table_{LAYERS}_{column}');
            SELECT freshet.create_task('task_{column}', 'SELECT 1', '1 hour'), freshet.resume_task('task_{column}');
            SELECT freshet.execute_task('task_{column}')""")
    db.execute("SELECT freshet.alter_dynamic_table(name, %s) FROM freshet.dynamic_tables", [target_lag])
    # A log that has never had a row would be quicker to read.
    db.execute("ANALYZE; UPDATE source SET n = 2")
    wait_for(
        db, "bool_and(refreshes > 1 AND lag = '0') FROM freshet.refresh_totals JOIN freshet.dynamic_tables USING (name)"
    )


def time_views(bench: Bench, db: Database, state: str) -> Iterator[Figure]:
    for view in [*(name for (name,) in db.execute(VIEWS)), "freshet.metrics()"]:
        yield time_query(bench, db, f"{view}, {state}", f"SELECT * FROM {view}")


def time_query(bench: Bench, db: Database, case: str, query: str) -> Figure:
    def in_new_session(_: int) -> float:
        with bench.connect(db.info.dbname) as session:
            return session.milliseconds(query)

    sides = {"again": lambda _: db.milliseconds(query), "in a new session": in_new_session}
    times = medians(sides, min(bench.rounds, 5))
    return Figure(case, times["again"], "ms", ("at most", 200), times)


def measure(bench: Bench) -> Iterator[Figure]:
    """every view at 1,000 tables in 20 layers, with 50 streams and 50 tasks: idle, and all late behind one failure"""
    width = bench.scaled(50, least=2)
    with bench.database() as db:
        create_graph(db, width, f"{bench.scaled(5000, least=200)} ms")
        require(db.value("SELECT count(*) FROM freshet.health") == 0, "an idle graph has problems")
        yield from time_views(bench, db, "idle")

        db.execute("UPDATE source SET n = 0")
        held_back = "FROM freshet.health WHERE cause = 'upstream_failed' AND root = 'root'"
        wait_for(db, f"count(*) = {LAYERS * width} {held_back}")
        yield from time_views(bench, db, "all late")
