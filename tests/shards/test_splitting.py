"""The shards keep what they can compute alone, and only its change crosses."""

from harness.shards import SALES, TOTALS
from harness.waiting import in_background

CHANGES = [
    "UPDATE sales SET cents = cents + 100 WHERE id <= 300",
    "DELETE FROM sales WHERE id > 1900 OR shop = 3",
    "INSERT INTO sales VALUES (5000, NULL, 1), (5001, 10, NULL), (5002, 77, 7)",
]

OWN = "CREATE FUNCTION own(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n % 3; END'"

# Each with the most rows that may cross after 300 updates.
SMALL_CHANGES = {
    TOTALS: 40,
    "SELECT count(*) AS n, count(cents), min(cents), sum(cents) FILTER (WHERE shop > 4) FROM sales": 4,
    "SELECT shop, var_pop(cents), stddev(cents), bit_xor(cents), bool_or(cents > 150) FROM sales GROUP BY 1": 40,
    "SELECT sum(cents::float8 / 4) AS a, avg(cents::float8) AS b, sum(cents / 4.0) AS c FROM sales": 4,
    "SELECT cents > 50 AS dear, count(DISTINCT shop), sum(cents) FROM sales GROUP BY 1": 80,
    "SELECT DISTINCT shop FROM sales": 0,
    "SELECT shop, sum(cents) FROM sales GROUP BY ROLLUP (shop) HAVING count(*) > 1": 44,
    "SELECT id, own(cents) FROM sales ORDER BY cents DESC NULLS LAST, id LIMIT 5": 20,
    "SELECT DISTINCT ON (shop) shop, id FROM sales ORDER BY shop, cents DESC, id": 40,
    "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY shop ORDER BY cents DESC, id) FROM sales) r "
    "WHERE rank < 3": 80,
    "SELECT id, cents * 2 AS twice FROM sales WHERE id % 100 = 0": 6,
    "SELECT town, sum(cents), max(shops.shop) FROM sales JOIN shops USING (shop) WHERE town < 'town 2' GROUP BY 1": 40,
    "SELECT town, count(*) AS n, count(id), avg(cents) FROM shops LEFT JOIN sales USING (shop) GROUP BY town": 40,
    "SELECT sum(cents) FROM sales s WHERE EXISTS (SELECT FROM shops WHERE shop = s.shop AND town = 'town 1')": 40,
    "SELECT own(shop), sum(cents) FROM sales WHERE own(shop + 1) > 0 AND id > 5 GROUP BY 1": 40,
    "SELECT shop, sum(cents) FROM (TABLE sales_0 UNION ALL TABLE sales_1 UNION ALL SELECT 0, shop, 1 FROM shops) s "
    "GROUP BY 1": 40,
    "SELECT shop, rank() OVER (ORDER BY sum(cents)) FROM sales GROUP BY shop": 40,
}

ROWS_CROSS = [
    "SELECT 1 AS one FROM sales",
    "SELECT shop, percentile_disc(0.5) WITHIN GROUP (ORDER BY cents) FROM sales GROUP BY shop",
    "SELECT town, sum(cents * shops.shop) FROM sales JOIN shops USING (shop) GROUP BY town",
    "SELECT a.id, b.cents FROM sales a JOIN sales b ON b.id = a.cents",
    "SELECT id FROM sales WHERE cents > (SELECT avg(cents) FROM sales)",
    "SELECT town, id FROM shops FULL JOIN sales USING (shop)",
    "SELECT count(*) FROM sales WHERE now() > '2020-01-01'::timestamptz + cents * interval '1 day'",
]


def test_only_the_change_of_a_partial_result_crosses(db, shards, sales):
    db.execute(OWN)
    names = [db.create(f"kept_{number}", query) for number, query in enumerate(SMALL_CHANGES)]
    db.check_each(CHANGES[:1], *names)
    for name, (query, most) in zip(names, SMALL_CHANGES.items(), strict=True):
        assert shards.rows_received(name) <= most, query
    assert db.rows("SELECT full_reason FROM freshet.shards WHERE full_reason IS NOT NULL") == []
    db.check_each([*CHANGES[1:], "UPDATE shops SET town = 'new' WHERE shop < 2", "DELETE FROM sales"], *names)


def test_what_no_shard_can_do_alone_is_done_on_the_hub(db, sales):
    names = [db.create(f"kept_{number}", query) for number, query in enumerate(ROWS_CROSS)]
    db.check_each([*CHANGES, "DELETE FROM shops WHERE shop = 1"], *names)


def test_a_pull_without_changes_writes_nothing_on_a_shard(db, shards, sales):
    db.create("kept", TOTALS)
    db.refresh("kept")
    before, newest = db.status("kept").data_timestamp, "SELECT xmin::text FROM freshet.fragments"
    versions = shards[0].rows(newest)
    assert db.refresh("kept").action == "no_data"
    assert (shards.rows_received(), shards[0].rows(newest)) == (0, versions)
    assert db.status("kept").data_timestamp > before


def test_a_join_of_tables_that_are_partitioned_alike_is_done_on_the_shards(db, shards, sales):
    shards.partition("refunds", "(id int, cents int)")
    db.execute("INSERT INTO refunds SELECT n, 1 FROM generate_series(1, 2000, 3) n")
    db.create("kept", "SELECT shop, sum(s.cents - r.cents) FROM sales s JOIN refunds r USING (id) GROUP BY shop")
    db.create("unrefunded", "SELECT count(*) FROM sales s WHERE NOT EXISTS (SELECT FROM refunds WHERE id = s.id)")
    db.check_each([*CHANGES, "DELETE FROM refunds WHERE id < 500"], "kept", "unrefunded")
    assert 0 < shards.rows_received() <= 40
    assert 0 < shards.rows_received("unrefunded") <= 4


def test_a_table_may_have_partitions_on_the_hub_too(db, shards):
    shards.execute(f"CREATE TABLE sales {SALES}")
    db.execute(f"""CREATE TABLE sales {SALES} PARTITION BY RANGE (id);
        CREATE TABLE recent (cents int, shop int, id int);
        ALTER TABLE sales ATTACH PARTITION recent FOR VALUES FROM (1000) TO (MAXVALUE);
        CREATE FOREIGN TABLE old PARTITION OF sales DEFAULT SERVER shard_0 OPTIONS (table_name 'sales');
        INSERT INTO sales SELECT n, n % 10, n % 97 FROM generate_series(1, 2000) n""")
    db.create("kept", TOTALS)
    db.create("pairs", "SELECT count(*), sum(b.cents) FROM sales a JOIN sales b USING (id) WHERE a.shop > 2")
    db.check_each([*CHANGES, "UPDATE recent SET cents = 0"], "kept", "pairs")
    db.execute("ALTER TABLE sales DETACH PARTITION recent")
    db.check("kept")
    db.check_each(CHANGES[:1], "kept")
    for statement in [
        "ALTER TABLE sales DETACH PARTITION old; ALTER TABLE sales ATTACH PARTITION recent DEFAULT",
        "ALTER TABLE sales ATTACH PARTITION old FOR VALUES FROM (0) TO (1000)",
    ]:
        db.execute(statement)
        db.check("kept")
        db.check_each(["UPDATE sales SET cents = cents + 1"], "kept")


def test_explain_shows_what_the_shards_keep(db, sales):
    db.create("kept", TOTALS)
    text = "\n".join(db.column("SELECT freshet.explain('kept')"))
    on_shards, on_hub = text.split("This server does the rest.")
    assert "kept on the shards shard_0, shard_1" in on_shards
    assert "GROUP BY" in on_shards
    assert '"sales"' not in on_hub


def test_the_shards_work_at_once(db, shards, sales):
    db.create("kept", TOTALS)
    holders = [server.connect(shard.database) for server, shard in zip(shards.servers, shards, strict=True)]
    for holder in holders:
        holder.execute("BEGIN; LOCK sales")
    refresh = in_background(db.refresh, "kept")
    for shard in shards:
        shard.wait_for("EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
    for holder in holders:
        holder.execute("DELETE FROM sales WHERE shop = 1; COMMIT")
    refresh.result()
    db.check("kept")


def test_a_shards_transaction_counts_whole_and_a_late_commit_is_not_skipped(db, shards, sales):
    db.create("kept", TOTALS)
    late = shards.servers[0].connect(shards[0].database)
    late.execute("BEGIN; UPDATE sales SET cents = 0 WHERE shop = 1")
    db.check_each(["DELETE FROM sales WHERE shop = 2"], "kept")
    late.execute("COMMIT")
    assert db.check("kept") == "incremental"
    assert db.row("SELECT * FROM freshet.verify('kept')") == (0, 0)
