"""The common queries read next to nothing, however they are written."""

import pytest

from harness.cost import rows_read, rows_read_again

FEW = 300


@pytest.fixture
def events(db):
    """1,200 events of 3 kinds for 100 keys, with no index. Rows that parallel workers read would not be counted."""
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE events AS SELECT seq % 100 AS id, seq % 3 AS kind, seq, 'v' || seq AS body, false AS deleted,
            timestamptz '2020-01-01' + seq * interval '1 minute' AS at FROM generate_series(1, 1200) seq;
        CREATE VIEW staged AS SELECT id, kind, seq, upper(body) AS body FROM events WHERE kind < 5;
        CREATE VIEW newest AS SELECT id, max(seq) AS seq FROM events GROUP BY id;
        CREATE VIEW ranked AS SELECT *, row_number() OVER (PARTITION BY id ORDER BY seq DESC) AS n FROM events;
        ANALYZE events""")


# A newer event, one that deletes its key, a late one, a new key and a NULL key.
APPEND = """INSERT INTO events VALUES (1, 1, 7000, 'a', false, '2021-01-01'), (2, 2, 7001, 'b', true, '2021-01-02'),
    (3, 0, -1, 'c', false, '2019-01-01'), (999, 0, 7002, 'd', false, '2021-01-03'), (NULL, 0, 7003, 'e', true, now())"""
BY_ID = "OVER (PARTITION BY id ORDER BY seq DESC)"
LATEST = {
    "rank": f"SELECT * FROM events QUALIFY rank() {BY_ID} = 1",
    "row_number": f"SELECT * FROM events QUALIFY row_number() {BY_ID} = 1 AND NOT deleted",
    "alias": f"SELECT id, body, dense_rank() {BY_ID} AS n FROM events QUALIFY 1 = n",
    "first_three": f"SELECT * FROM events QUALIFY row_number() {BY_ID} < 4",
    "between": f"SELECT * FROM events QUALIFY row_number() {BY_ID} BETWEEN 1 AND 2",
    "in_list": f"SELECT * FROM events QUALIFY row_number() {BY_ID} IN (1, 2)",
    "window_max": "SELECT * FROM events QUALIFY seq = max(seq) OVER (PARTITION BY id)",
    "ranked_view": "SELECT id, body FROM ranked WHERE n = 1 AND NOT deleted",
    "ranked_view_joined": "SELECT r.id, r.body FROM (VALUES (1), (2)) v (id) JOIN ranked r ON r.id = v.id AND n = 1",
    "ranked_view_left_joined": """SELECT v.id, r.body FROM (VALUES (1), (2)) v (id)
        LEFT JOIN ranked r ON r.id = v.id AND n = 1""",
    "ctes": f"""WITH source AS (TABLE staged), numbered AS (SELECT *, row_number() {BY_ID} AS n FROM source),
        final AS (SELECT * EXCEPT (n) FROM numbered WHERE n = 1) SELECT * FROM final""",
    "flag": f"SELECT * FROM (SELECT *, row_number() {BY_ID} = 1 AS is_latest FROM events) s WHERE is_latest",
    "distinct_on": "SELECT DISTINCT ON (id) * FROM events ORDER BY id, at DESC NULLS LAST, seq DESC",
    "distinct_on_view": "SELECT DISTINCT ON (id, kind) * FROM staged ORDER BY id, kind, seq DESC",
    "counted": "SELECT kind, count(*) FROM (SELECT DISTINCT ON (id) * FROM events ORDER BY id, seq DESC) s GROUP BY 1",
    "join": """SELECT e.* FROM events e JOIN (SELECT id, max(at) AS last FROM events GROUP BY id) m
        ON e.id = m.id AND m.last = e.at WHERE NOT e.deleted""",
    "join_min": """SELECT m.*, body FROM (SELECT id, kind, min(seq) AS seq FROM events GROUP BY 1, 2) m, events e
        WHERE (e.id, e.kind, e.seq) = (m.id, m.kind, m.seq)""",
    "join_view": "SELECT * FROM events JOIN newest USING (id, seq)",
    "join_staged": "SELECT * FROM staged JOIN (SELECT id, max(seq) AS seq FROM staged GROUP BY id) m USING (id, seq)",
    "join_ctes": """WITH source AS (SELECT * FROM events WHERE kind < 5),
        m AS (SELECT id, max(seq) AS seq FROM source GROUP BY id) SELECT source.* FROM source JOIN m USING (id, seq)""",
    "join_text": "SELECT * FROM events JOIN (SELECT id, max(body) AS body FROM events GROUP BY id) m USING (id, body)",
    "in": "SELECT * FROM events WHERE (id, seq) IN (SELECT id, max(seq) FROM events GROUP BY id)",
    "correlated": "SELECT * FROM events e WHERE seq = (SELECT max(seq) FROM events WHERE id = e.id)",
    "correlated_in": "SELECT * FROM staged e WHERE seq IN (SELECT max(seq) FROM staged WHERE id = e.id)",
    "overall": "SELECT * FROM events WHERE seq = (SELECT max(seq) FROM events)",
    "limit": "SELECT * FROM events ORDER BY seq DESC LIMIT 10",
}
SUMMARIES = {
    "extremes": "SELECT kind, min(seq), max(at) AS last, max(body), sum(seq) FROM events GROUP BY kind",
    "extremes_of_all": "SELECT min(seq), max(seq) FILTER (WHERE kind = 1) FROM events",
    "count_distinct": "SELECT kind, count(DISTINCT id) AS ids, count(*), sum(seq) FROM events GROUP BY kind",
    "two_count_distincts": "SELECT count(DISTINCT id) AS ids, count(DISTINCT seq) FILTER (WHERE kind = 1) FROM events",
    "distinct": "SELECT DISTINCT kind FROM events",
    "except": "SELECT id FROM events EXCEPT ALL SELECT seq FROM events",
    "rollup": "SELECT kind, id, count(*), max(seq) FROM events GROUP BY ROLLUP (kind, id)",
}
NEIGHBOURS = {
    "lead": "SELECT seq, lead(at) OVER (PARTITION BY kind ORDER BY at) FROM events",
    "both": "SELECT seq, lead(body, 2, '') OVER w, lag(seq) OVER w FROM events WINDOW w AS (ORDER BY seq DESC)",
    "text_key": "SELECT seq, lag(seq) OVER (PARTITION BY kind::text, deleted ORDER BY at, seq) FROM events",
    "changes_only": "SELECT seq FROM events QUALIFY id IS DISTINCT FROM lag(id) OVER (PARTITION BY kind ORDER BY seq)",
}
IN_THE_MIDDLE = "DELETE FROM events WHERE seq = 600; UPDATE events SET body = 'v2' WHERE seq = 400"


def costs(db, queries, change, tables=None):
    """The rows that each query's refresh reads after the change."""
    for name, query in queries.items():
        db.create(f'"{name}"', db.value("SELECT freshet.translate(%s)", [query]))
    db.execute(change)
    return {name: rows_read(db, "SELECT", tables, f'"{name}"') for name in queries}


def over(limit, costs):
    return {name: rows for name, rows in costs.items() if rows > limit}


def test_the_latest_row_per_key_reads_no_source_row_after_appends(db, events):
    assert over(0, costs(db, LATEST, APPEND, ["events"])) == {}
    db.check_each(["DELETE FROM events WHERE seq > 1190"], *(f'"{name}"' for name in LATEST))


def test_the_latest_row_per_key_reads_no_source_row_when_old_rows_are_purged(db, events):
    queries = {name: LATEST[name] for name in ("rank", "distinct_on", "join")}
    assert over(0, costs(db, queries, "DELETE FROM events WHERE seq < 50", ["events"])) == {}


def test_extremes_and_distinct_counts_read_little_until_an_extreme_leaves(db, events):
    assert over(FEW, costs(db, SUMMARIES, f"{APPEND}; {IN_THE_MIDDLE}")) == {}
    db.check_each(["DELETE FROM events WHERE seq NOT BETWEEN 5 AND 1190"], *(f'"{name}"' for name in SUMMARIES))


def test_lead_and_lag_read_only_the_neighbours_of_changed_rows(db, events):
    # The first refresh builds the index by which the neighbours are found.
    costs(db, NEIGHBOURS, "DELETE FROM events WHERE seq = 900")
    db.execute(f"{APPEND}; {IN_THE_MIDDLE}")
    assert over(FEW, {name: rows_read(db, "SELECT", name=f'"{name}"') for name in NEIGHBOURS}) == {}


@pytest.fixture
def sales(db):
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE shops AS SELECT shop, 'Shop ' || shop AS name, shop % 5 AS area FROM generate_series(1, 1000) shop;
        CREATE TABLE sales AS SELECT id, id % 900 + 1 AS shop, 'shop ' || id % 900 AS name, id AS amount
            FROM generate_series(1, 2000) id;
        ANALYZE shops, sales""")


SALES_CHANGE = """INSERT INTO sales VALUES (900:n, 95:n, 'shop 95:n', 1); DELETE FROM sales WHERE shop = 1:n;
    UPDATE sales SET amount = 0 WHERE id = 2:n; UPDATE shops SET area = 9 WHERE shop = 3:n;
    DELETE FROM shops WHERE shop = 4:n; INSERT INTO shops VALUES (500:n, 'Shop :n', 0)"""
JOINS = {
    "left": "SELECT p.*, s.id FROM shops p LEFT JOIN sales s USING (shop)",
    "full": "SELECT shop, area, id FROM shops FULL JOIN sales USING (shop)",
    "left_with_a_range": "SELECT p.*, id FROM shops p LEFT JOIN sales s ON s.shop = p.shop AND s.amount > p.area",
    "left_on_an_expression": "SELECT area, id FROM sales s LEFT JOIN shops p ON lower(p.name) = s.name",
    "left_twice": """SELECT s.id, t.id AS other FROM sales s
        LEFT JOIN shops p USING (shop) LEFT JOIN sales t ON t.id = p.shop""",
    "left_to_groups": """SELECT name, n FROM shops
        LEFT JOIN (SELECT shop, count(*) AS n, max(amount) FROM sales GROUP BY 1) s USING (shop)""",
    "left_grouped": """SELECT area, count(id), count(DISTINCT shop) AS shops
        FROM shops LEFT JOIN sales USING (shop) GROUP BY 1""",
    "full_then_left": """SELECT area, s.id, t.amount FROM shops FULL JOIN sales s USING (shop)
        LEFT JOIN sales t ON t.id = s.id + 1""",
    "exists": "SELECT * FROM shops p WHERE EXISTS (SELECT FROM sales WHERE shop = p.shop AND amount > area)",
    "not_exists": "SELECT * FROM shops p WHERE NOT EXISTS (SELECT FROM sales WHERE shop = p.shop)",
    "in": "SELECT * FROM sales WHERE shop IN (SELECT shop FROM shops WHERE area < 4)",
    "in_groups": "SELECT * FROM shops WHERE shop IN (SELECT shop FROM sales GROUP BY 1 HAVING sum(amount) > 2000)",
    "not_in": "SELECT * FROM shops WHERE shop NOT IN (SELECT shop FROM sales)",
    "in_under_or": "SELECT * FROM shops WHERE area = 1 OR shop IN (SELECT shop FROM sales)",
    "exists_as_a_value": "SELECT shop, EXISTS (SELECT FROM sales WHERE shop = p.shop) FROM shops p",
    "exists_uncorrelated": "SELECT * FROM shops WHERE EXISTS (SELECT FROM sales WHERE amount >= 0)",
    "all": "SELECT * FROM shops p WHERE area < ALL (SELECT amount FROM sales WHERE shop = p.shop)",
    "scalar": "SELECT id, (SELECT area FROM shops WHERE shop = s.shop) FROM sales s",
    "scalar_sum": "SELECT shop, (SELECT sum(amount) FROM sales WHERE shop = p.shop) FROM shops p",
    "scalar_inequality": "SELECT shop, (SELECT count(*) FROM sales WHERE shop = p.shop AND amount > area) FROM shops p",
    "above_average": "SELECT id FROM sales s WHERE amount > (SELECT avg(amount) FROM sales WHERE shop = s.shop)",
    "array": "SELECT shop, ARRAY(SELECT id FROM sales WHERE shop = p.shop ORDER BY id) FROM shops p",
    "lateral": """SELECT shop, id FROM shops p
        LEFT JOIN LATERAL (SELECT id FROM sales WHERE shop = p.shop ORDER BY amount DESC LIMIT 1) s ON true""",
    "as_of": """SELECT shop, id FROM shops p LEFT JOIN LATERAL
        (SELECT id FROM sales WHERE shop = p.shop AND amount > area ORDER BY amount LIMIT 1) s ON true""",
    "nested": """SELECT * FROM shops p WHERE EXISTS
        (SELECT FROM sales s WHERE shop = p.shop AND NOT EXISTS (SELECT FROM shops WHERE shop = s.id))""",
    "null_safe": "SELECT area, id FROM shops p JOIN sales s ON s.shop IS NOT DISTINCT FROM p.shop",
    "union": """SELECT area, n FROM shops
        LEFT JOIN (SELECT shop, id AS n FROM sales UNION ALL SELECT id, amount FROM sales) s USING (shop)""",
}


def test_joins_and_subqueries_follow_the_change_without_an_index(db, sales):
    read = {}
    for name, query in JOINS.items():
        with db.transaction(force_rollback=True):
            db.create("result", query)
            read[name] = rows_read_again(db, SALES_CHANGE)
    assert over(FEW, read) == {}


def test_the_next_first_row_or_extreme_is_found_without_reading_its_group(db, events):
    queries = LATEST | SUMMARIES
    for name, query in queries.items():
        db.create(f'"{name}"', db.value("SELECT freshet.translate(%s)", [query]))
    for number in (1, 2):
        db.execute(f"DELETE FROM events WHERE seq IN ({number}, {1201 - number})")
        read = {name: rows_read(db, "SELECT", None, f'"{name}"') for name in queries}
    assert over(FEW, read) == {}
