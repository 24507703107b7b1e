"""A live view reads rows in proportion to the pending change, past any store and through tables upstream."""

import pytest

from harness.cost import counting, whole_query_runs

SALES = 20000
FEW = 500

TOTALS = "(SELECT shop, sum(amount) AS total FROM sales GROUP BY shop) totals"

# Each query has the columns `shop` and `value`.
PAST_A_STORE = {
    "join_to_groups": f"SELECT shop, total + area AS value FROM shops JOIN {TOTALS} USING (shop)",
    "left_join_to_groups": f"SELECT shop, total + area AS value FROM shops LEFT JOIN {TOTALS} USING (shop)",
    "groups_of_groups": f"SELECT shop / 4 AS shop, string_agg(total::text, ',' ORDER BY shop) AS value FROM {TOTALS} "
    "GROUP BY 1",
    "largest_group": f"SELECT shop / 4 AS shop, max(total) AS value FROM {TOTALS} GROUP BY 1",
    "neighbours_joined": f"""SELECT shop, step + area AS value FROM shops
        JOIN (SELECT shop, total - lag(total) OVER (ORDER BY shop) AS step FROM {TOTALS}) steps USING (shop)""",
    "top_of_groups": f"SELECT shop, total AS value FROM {TOTALS} ORDER BY total DESC, shop LIMIT 3",
}

CHANGE = f"""UPDATE sales SET amount = 0 WHERE shop = {{shop}}; INSERT INTO sales VALUES ({SALES} + {{shop}}, 3, 3);
    UPDATE shops SET area = area + 1 WHERE shop IN (3, 7, {{shop}})"""


@pytest.fixture(autouse=True)
def sales(db):
    db.execute(f"""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE shops AS SELECT shop, shop % 5 AS area FROM generate_series(0, 4999) shop;
        CREATE TABLE sales AS SELECT id, id % 5000 AS shop, id AS amount FROM generate_series(1, {SALES}) id;
        ALTER TABLE shops ADD PRIMARY KEY (shop); CREATE INDEX ON sales (shop); ANALYZE shops, sales""")


def create(db, query):
    """A first refresh builds what the searches need. The index keeps the read of one shop from scanning the table."""
    db.create("result", query)
    db.execute("SELECT freshet.create_live_view('live', 'result'); CREATE INDEX ON result (shop); ANALYZE result")
    db.execute(CHANGE.format(shop=4999))
    db.refresh("result")
    db.execute(CHANGE.format(shop=4998))


def rows_read_live(db, tables=None):
    with counting(db, tables) as read, whole_query_runs(db) as causes:
        db.execute("SELECT * FROM live WHERE shop = 3")
    assert causes == []
    live = db.bag("TABLE live")
    db.check("result")
    assert live == db.bag("TABLE result")
    return read.rows


@pytest.mark.parametrize("query", PAST_A_STORE.values(), ids=PAST_A_STORE)
def test_a_store_is_read_with_its_pending_change(db, query):
    create(db, query)
    assert rows_read_live(db) < FEW


def test_a_larger_change_is_still_searched_for(db):
    create(db, PAST_A_STORE["join_to_groups"])
    db.execute("UPDATE sales SET amount = 1 WHERE shop < 60; UPDATE shops SET area = 9 WHERE shop BETWEEN 30 AND 90")
    assert rows_read_live(db) < 2 * FEW


def test_the_pending_change_of_a_table_upstream_is_passed_on_through_every_level(db):
    db.create("staged", "SELECT * FROM sales WHERE amount > 0", target_lag="downstream")
    db.create("totals", "SELECT shop, sum(amount) AS total FROM staged GROUP BY shop", target_lag="downstream")
    db.create("placed", "SELECT shop, area, total FROM shops JOIN totals USING (shop)", target_lag="downstream")
    create(db, "SELECT shop, max(amount + area) AS value FROM placed JOIN staged USING (shop) GROUP BY shop")
    assert rows_read_live(db) < FEW


def test_a_table_upstream_is_previewed_once_however_many_paths_lead_to_it(db):
    below = "shops"
    for level in range(6):
        for side in "ab":
            db.create(f"{side}{level}", f"SELECT shop, area FROM {below} WHERE shop < 10", target_lag="downstream")
        below = f"(TABLE a{level} UNION TABLE b{level}) both_sides"
    create(db, f"SELECT shop, area AS value FROM {below}")
    assert rows_read_live(db, ["a0"]) < 32  # So many paths lead to it.


def test_a_change_too_large_for_an_overlay_is_served_by_the_whole_query(db):
    create(db, PAST_A_STORE["join_to_groups"])
    db.execute("UPDATE sales SET amount = 1; UPDATE shops SET area = 9; SET work_mem = '64kB'")
    with whole_query_runs(db) as causes:
        db.assert_same("live", db.queries["result"])
    assert len(causes) == 1
