"""What a refresh builds to find unchanged rows, when it builds that, and when that goes."""

import pytest

from harness.cost import rows_read, rows_read_again, search_indexes, stores

FEW = 200  # Of 5,000 sales and 1,000 buyers.
JOIN = "SELECT s.id, b.tier FROM sales s JOIN buyers b ON b.id = s.buyer"
BY_EMAIL = "SELECT s.id, b.tier FROM sales s JOIN buyers b ON lower(b.email) = lower(s.email)"
NEW_SALE = "INSERT INTO sales VALUES (900:n, :n, :n, 'reader:n', 0)"
PROMOTION = "UPDATE buyers SET tier = tier + 1 WHERE id = :n"
BOTH = f"{NEW_SALE}; {PROMOTION}; DELETE FROM sales WHERE id = 100:n"
LONG_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


@pytest.fixture(autouse=True)
def sales(db):
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE buyers (id int PRIMARY KEY, email text, tier int);
        CREATE TABLE sales (id int PRIMARY KEY, buyer int, shop int, email text, price int);
        INSERT INTO buyers SELECT n, 'Reader' || n, n % 3 FROM generate_series(0, 999) n;
        INSERT INTO sales SELECT n, n % 1000, nullif(n % 3, 0), 'reader' || n % 1000, n FROM generate_series(1, 5000) n;
        ANALYZE buyers, sales""")


def explanation(db):
    return "\n".join(db.column("SELECT freshet.explain('result')"))


SEARCHES = {
    "key": (JOIN, BOTH),
    "expression": (BY_EMAIL, BOTH),
    "text": ("SELECT s.id, tier FROM sales s JOIN buyers b ON lower(b.email) = s.email", BOTH),
    "stable_expression": ("SELECT s.id, tier FROM sales s JOIN buyers b ON concat(b.id) = concat(buyer)", BOTH),
    "range": ("SELECT s.id, tier FROM sales s JOIN buyers b ON price BETWEEN b.id * 5 AND b.id * 5 + 4", PROMOTION),
    "two_joins": (f"SELECT j.*, price FROM ({JOIN}) j JOIN sales s ON s.price = j.id + 1", BOTH),
    "group": ("SELECT buyer, array_agg(id ORDER BY id) FROM sales GROUP BY 1", BOTH),
    "extremes": ("SELECT shop, min(id), max(-price) FROM sales GROUP BY 1", "DELETE FROM sales WHERE id <= 3 * :n"),
    "extreme_of_a_join": (f"SELECT tier, min(id) FROM ({JOIN}) j GROUP BY 1", "DELETE FROM sales WHERE id <= 3 * :n"),
    "leader": ("SELECT * FROM sales ORDER BY price DESC, id LIMIT 5", "DELETE FROM sales WHERE id = 5001 - :n"),
    "dense_rank": (
        "SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY shop ORDER BY price / 9 DESC) n FROM sales) s"
        " WHERE n <= 2",
        "DELETE FROM sales WHERE id > 5000 - 3 * :n",
    ),
    "top_of_totals": (
        "SELECT buyer, sum(price) FROM sales GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
        "DELETE FROM sales WHERE buyer = 1000 - :n",
    ),
}


@pytest.mark.parametrize(("query", "change"), SEARCHES.values(), ids=SEARCHES)
def test_a_search_needs_no_index_from_the_user_and_adds_none_to_a_source(db, query, change):
    db.create("result", query)
    assert rows_read_again(db, change) < FEW
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename IN ('sales', 'buyers')") == 2


def test_an_arrangement_is_built_when_first_needed_and_goes_with_its_table(db):
    notices = []
    db.add_notice_handler(notices.append)
    db.create("result", JOIN)
    assert rows_read_again(db, NEW_SALE) < FEW
    assert stores(db) == []
    assert "made when it is first needed" in explanation(db)

    rows_read_again(db, PROMOTION)
    (store,) = stores(db)
    assert len(db.execute(f"TABLE {store}").description) == 2
    assert "first needed" not in explanation(db)
    assert notices == []
    db.execute("DROP TABLE result")
    assert stores(db) == []


@pytest.mark.parametrize(("query", "index"), [(JOIN, "(buyer)"), (BY_EMAIL, "(lower(email))")])
def test_an_arrangement_goes_when_the_user_makes_the_index(db, query, index):
    db.create("result", query)
    rows_read_again(db, PROMOTION)
    assert len(stores(db)) == 1
    db.execute(f"CREATE INDEX by_user ON sales {index}; ANALYZE sales")
    assert rows_read_again(db, PROMOTION) < FEW
    assert stores(db) == []
    db.execute("DROP INDEX by_user")
    assert rows_read_again(db, PROMOTION) < FEW


@pytest.mark.parametrize("index", ["(buyer) WHERE price < 0", "(price, buyer)", "USING brin (buyer)"])
def test_an_index_that_cannot_serve_the_search_does_not_count(db, index):
    db.execute(f"CREATE INDEX ON sales {index}")
    db.create("result", JOIN)
    assert rows_read_again(db, PROMOTION) < FEW
    assert len(stores(db)) == 1


def test_a_small_table_is_scanned_until_it_has_grown(db):
    db.execute("CREATE TABLE shops AS SELECT generate_series(1, 3) AS shop")
    db.create("result", "SELECT id FROM sales JOIN shops USING (shop)")
    rows_read_again(db, NEW_SALE)
    assert stores(db) == []
    db.execute("DELETE FROM sales WHERE id > 9000; CREATE INDEX ON sales (shop)")
    db.check_each(["INSERT INTO shops SELECT generate_series(4, 5000)"], "result")
    assert rows_read_again(db, NEW_SALE) < FEW


def test_an_arrangement_follows_a_recompute_a_rollback_and_ddl(db):
    db.create("result", JOIN)
    with db.transaction(force_rollback=True):
        rows_read_again(db, PROMOTION)
    assert rows_read_again(db, PROMOTION) < FEW
    for number, change in enumerate(
        [
            "TRUNCATE buyers; INSERT INTO buyers SELECT n, '', 7 FROM generate_series(0, 999) n",
            "SELECT freshet.refresh('result', rebuild => true)",
            "ALTER TABLE sales RENAME buyer TO customer; ALTER TABLE sales RENAME customer TO buyer",
            "ALTER TABLE sales ALTER buyer TYPE bigint",
            f"DROP TABLE IF EXISTS {stores(db)[0]}",
        ]
    ):
        db.execute(f"UPDATE sales SET id = -id WHERE id IN ({number}001, {number}002)")
        db.execute(change)
        db.refresh("result")
        assert rows_read_again(db, PROMOTION) < FEW, change


def test_a_row_that_the_query_never_reaches_does_not_fail_the_refresh(db):
    db.execute("INSERT INTO sales VALUES (0, -1, 1, '', 0)")
    db.create(
        "result",
        "SELECT tier, share FROM buyers b JOIN (SELECT buyer, 9 / price AS share FROM sales) s ON buyer = b.id",
    )
    rows_read_again(db, PROMOTION)
    assert stores(db) == []


def test_an_arrangement_is_as_private_as_its_source(db):
    db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; ALTER TABLE sales ENABLE ROW LEVEL SECURITY")
    db.create("result", JOIN)
    rows_read_again(db, PROMOTION)
    (store,) = stores(db)
    assert db.value("SELECT relrowsecurity FROM pg_class WHERE oid = %s::regclass", [store])
    assert not db.value("SELECT has_table_privilege('public', %s, 'SELECT')", [store])


def test_readers_share_an_index_on_a_dynamic_table_until_the_last_is_gone(db):
    db.create("staged", "SELECT id, buyer, email FROM sales", target_lag="downstream")
    for name in ("result", "other"):
        db.create(name, JOIN.replace("sales", "staged"))
        assert rows_read_again(db, PROMOTION, name=name) < FEW
    db.create("copy", "TABLE staged")
    assert len(search_indexes(db, "staged")) == 1
    assert stores(db) == []
    db.execute("DROP TABLE result")
    assert len(search_indexes(db, "staged")) == 1
    db.create("other", "SELECT id, buyer AS tier FROM staged", or_replace=True)
    assert search_indexes(db, "staged") == []


@pytest.mark.parametrize("source", ["sales", "staged"])
def test_a_value_too_long_for_an_index_stops_no_refresh(db, source):
    db.create("staged", "SELECT id, email FROM sales", target_lag="downstream")
    db.create("result", f"SELECT s.id, tier FROM {source} s JOIN buyers b ON lower(b.email) = s.email")
    rows_read_again(db, PROMOTION)
    db.execute(f"UPDATE sales SET email = {LONG_TEXT} WHERE id = 77")
    db.refresh("result")
    db.assert_same("result")
    assert rows_read_again(db, PROMOTION) < FEW


def test_an_older_snapshot_reads_a_live_view_without_a_newer_arrangement(db, connect):
    db.create("result", JOIN)
    db.execute("SELECT freshet.create_live_view('live', 'result'); UPDATE buyers SET tier = 9 WHERE id = 5")
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    rows_read(db, "SELECT")
    assert len(stores(db)) == 1
    assert reader.value("SELECT count(*) FROM live WHERE tier = 9") == 5


def test_a_new_index_is_used_at_once_even_beside_an_older_transaction(db, connect):
    db.create("staged", "SELECT id, buyer, price FROM sales", target_lag="downstream")
    db.create("result", "SELECT buyer, max(price) FROM staged GROUP BY 1")
    # With room in each page, an update leaves its older version out of a new index.
    db.execute("ALTER TABLE staged SET (fillfactor = 40)")
    db.execute("VACUUM FULL staged")
    older = connect()
    older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
    one_scan = 5000
    assert rows_read(db, "UPDATE sales SET price = 0 WHERE id > 4950") < one_scan + 1000
    assert rows_read(db, "UPDATE sales SET price = 0 WHERE id = 4900") < FEW
    assert older.value("SELECT count(*) FROM staged WHERE buyer = 999 AND price = 4999") == 1


def test_grouping_sets_whose_extremes_leave_in_turn_do_not_share_a_plan(db):
    db.create("result", "SELECT shop, email, max(price) FROM sales GROUP BY GROUPING SETS (shop, email)")
    for sale in (4001, 5000, 4002, 4999):
        rows_read(db, f"DELETE FROM sales WHERE id = {sale}")


@pytest.mark.parametrize("test", ["at <= since", "at >= since", "at = since", "at > (SELECT max(since) FROM marks)"])
def test_a_search_misses_no_row_around_the_hour_that_summer_time_skips(db, test):
    db.execute("""SET TimeZone = 'America/New_York'; CREATE TABLE marks (since timestamptz);
        CREATE TABLE events AS SELECT timestamp '2026-03-07' + n * interval '5 min' AS at
        FROM generate_series(1, 1500) n""")
    # PostgreSQL's own merge join misses rows there too.
    db.execute("SET enable_mergejoin = off")
    db.create("result", f"SELECT at FROM events JOIN marks ON {test}")
    moves = [f"UPDATE marks SET since = '2026-03-08 03:{minute}-04'" for minute in (40, 10, 55)]
    db.check_each(["INSERT INTO marks VALUES ('2026-03-08 03:20-04')", *moves], "result")


@pytest.mark.parametrize("change", ["ADD note int DEFAULT 1", "ALTER price TYPE bigint"])
def test_a_store_of_whole_rows_does_not_stand_in_the_way_of_their_table(db, change):
    db.create("result", "SELECT to_jsonb(s), tier FROM sales s JOIN buyers b ON b.id = s.buyer")
    rows_read_again(db, PROMOTION)
    assert len(stores(db)) == 1
    db.execute(f"ALTER TABLE sales {change}")
    db.refresh("result")
    assert rows_read_again(db, PROMOTION) < FEW


def test_dropping_the_reader_that_an_index_is_for_does_not_block_the_table_upstream(db, connect):
    db.create("staged", "SELECT id, buyer FROM sales")
    db.create("copy", "TABLE staged")
    db.create("result", JOIN.replace("sales", "staged"))
    rows_read_again(db, PROMOTION)
    other = connect()
    other.execute("SET lock_timeout = '2s'")
    with db.transaction():
        db.execute("DROP TABLE result")
        assert other.value("SELECT count(*) FROM staged") == 5000
    assert search_indexes(db, "staged") == []
