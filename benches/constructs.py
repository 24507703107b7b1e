"""The harder constructs, over sources that have only their primary keys."""

from collections.abc import Iterator
from typing import NamedTuple

from benches.database import Database, require
from benches.figures import Figure, ratio, speedup
from benches.server import Bench
from benches.timing import medians
from benches.workloads import SALE, SHOP

MORE_TABLES = """
    DROP INDEX by_customer, by_book;
    CREATE TABLE discounts (store_id int, since date, percent int NOT NULL, PRIMARY KEY (store_id, since));
    INSERT INTO discounts SELECT store, date '2024-01-01' + day, day % 20
    FROM generate_series(0, 9) store, generate_series(0, 899, 3) day;
    CREATE TABLE shelves (shelf_id int PRIMARY KEY, parent_id int);
    INSERT INTO shelves SELECT g, nullif(g / 10, g) FROM generate_series(0, {rows} / 10) g"""

APPEND = f"""INSERT INTO sales SELECT {SALE}
    FROM generate_series({{rows}} + {{round}} * 100 + 1, {{rows}} + {{round}} * 100 + 100) g"""
REPRICE = """UPDATE sales SET price = price + 1
    WHERE sale_id = ANY (ARRAY(SELECT 1 + abs(hashint4(g + {round} * 100)) % {rows} FROM generate_series(1, 100) g))"""
PURGE = "DELETE FROM sales WHERE sale_id <= ({round} + 1) * 10"
MOVE = "UPDATE customers SET region = region + 1 WHERE customer_id BETWEEN {round} * 10 AND {round} * 10 + 9"
BY_STORE = "PARTITION BY store_id ORDER BY sale_id"


class Construct(NamedTuple):
    query: str
    change: str
    source: str = "sales"


CONSTRUCTS = {
    "join": Construct("SELECT sale_id, price, region FROM sales JOIN customers USING (customer_id)", MOVE),
    "as_of_join": Construct(
        """SELECT sale_id, percent FROM sales s LEFT JOIN LATERAL (SELECT percent FROM discounts
            WHERE store_id = s.store_id AND since <= s.sold_on ORDER BY since DESC LIMIT 1) d ON true""",
        APPEND,
    ),
    "above_average": Construct("SELECT sale_id FROM sales WHERE price > (SELECT avg(price) FROM sales)", REPRICE),
    "minimum": Construct("SELECT store_id, min(sale_id) FROM sales GROUP BY 1", PURGE),
    "first_ten": Construct("SELECT sale_id, price FROM sales ORDER BY sale_id + 0 LIMIT 10", PURGE),
    "deviation": Construct("SELECT store_id, stddev(price) FROM sales GROUP BY 1", REPRICE),
    "median": Construct(
        "SELECT store_id, percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM sales GROUP BY 1", REPRICE
    ),
    "running_total": Construct(f"SELECT sale_id, sum(price) OVER ({BY_STORE}) FROM sales", APPEND),
    "moving_average": Construct(f"SELECT sale_id, avg(price) OVER ({BY_STORE} ROWS 6 PRECEDING) FROM sales", REPRICE),
    "days_since": Construct("SELECT customer_id, current_date - max(sold_on) AS days FROM sales GROUP BY 1", APPEND),
    "recursion": Construct(
        """WITH RECURSIVE tree AS (
            SELECT shelf_id, 0 AS depth FROM shelves WHERE parent_id IS NULL
            UNION ALL SELECT s.shelf_id, depth + 1 FROM shelves s JOIN tree t ON s.parent_id = t.shelf_id)
        SELECT * FROM tree""",
        "UPDATE shelves SET parent_id = {round} % 2 * 11 WHERE shelf_id = {rows} / 100",
        "shelves",
    ),
}

STORE_BYTES = """SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::float8 FROM pg_class
    WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'r' AND starts_with(relname, 'store_')"""


def measure(bench: Bench) -> Iterator[Figure]:
    """harder constructs with no index from the user: the first fill, a refresh, and the stores beside the source"""
    for name, construct in CONSTRUCTS.items():
        with bench.database(f"{SHOP}; {MORE_TABLES}") as db:
            yield from measure_construct(bench, db, name, construct)


def measure_construct(bench: Bench, db: Database, name: str, construct: Construct) -> Iterator[Figure]:
    def change_and_refresh(turn: int) -> float:
        db.execute(construct.change.format(rows=bench.rows, round=turn))
        return db.refresh("result")

    fill = {
        "CREATE TABLE AS": db.milliseconds(f"CREATE TABLE plain AS {construct.query}"),
        "freshet": db.milliseconds(f"SELECT freshet.create_dynamic_table('result', $${construct.query}$$, 'manual')"),
    }
    yield ratio(f"{name}, fill", fill, "freshet", "CREATE TABLE AS", at_most=3)

    times = {"first": change_and_refresh(0), "CREATE TABLE AS": fill["CREATE TABLE AS"]}
    yield ratio(f"{name}, first refresh", times, "first", "CREATE TABLE AS", at_most=None)
    times |= medians({"freshet": lambda turn: change_and_refresh(turn + 1)}, bench.rounds, warm_up=0)
    yield speedup(f"{name}, refresh", times, "CREATE TABLE AS", at_least=5)

    db.check(construct.query, "result")
    recomputes = db.value("SELECT count(*) FROM freshet.refresh_history WHERE action = 'full'")
    require(recomputes == 0, f"{name} was recomputed")
    source_bytes = db.value("SELECT pg_total_relation_size(%s)", construct.source)
    yield Figure(f"{name}, stores", db.value(STORE_BYTES) / source_bytes, "× the source")
