"""A bulk write costs its log a row for each page, and a refresh reads that row only a few times."""

from harness.cost import counting


def test_a_bulk_write_fills_whole_pages_of_the_log(db):
    db.execute("CREATE TABLE sales (id int, shop int, amount bigint)")
    db.create("result", "SELECT shop, count(*), sum(amount) FROM sales WHERE id > 0 GROUP BY shop")
    db.execute("INSERT INTO sales SELECT n, n % 10, n FROM generate_series(1, 5000) n; UPDATE sales SET amount = 1")
    log = db.value("SELECT 'freshet.log_' || id FROM freshet.logs")
    batches = db.value(f"SELECT count(*) FROM {log}")
    # A logged row has a header of 24 bytes, 16 bytes of values, and a code of 8.
    assert batches <= 15_000 * 48 / 7800
    assert db.value(f"SELECT pg_relation_size('{log}') / 8192") <= batches
    with counting(db, [log]) as read:
        db.refresh("result")
    # A refresh passes over the batches to choose its method, to size its hash table, to read them and to trim them.
    assert read.rows <= 4 * batches
    db.assert_same("result")
