"""Partitioned sources. ddl/test_source_changes.py has partitions that come and go."""

import pytest


@pytest.fixture(autouse=True)
def sales(db):
    """One partition has its columns in another order and one dropped, and one is partitioned again."""
    db.execute("""CREATE TABLE sales (id int, shop text, amount int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF sales FOR VALUES FROM (0) TO (10);
        CREATE TABLE middle (gone int, amount int, shop text, id int); ALTER TABLE middle DROP gone;
        ALTER TABLE sales ATTACH PARTITION middle FOR VALUES FROM (10) TO (20);
        CREATE TABLE high PARTITION OF sales DEFAULT PARTITION BY LIST (shop);
        CREATE TABLE high_a PARTITION OF high FOR VALUES IN ('a');
        CREATE TABLE high_rest PARTITION OF high DEFAULT;
        INSERT INTO sales VALUES (1, 'a', 10), (11, 'b', 20), (21, 'a', 30), (NULL, NULL, 40)""")


WRITES = [
    "INSERT INTO sales VALUES (2, 'a', 1), (12, 'a', 2), (22, 'c', 3)",
    "INSERT INTO middle (id, shop, amount) VALUES (13, 'b', 4)",
    "INSERT INTO high VALUES (23, 'a', 5); INSERT INTO high_rest VALUES (24, 'b', 6)",
    "UPDATE middle SET amount = amount + 1",
    "UPDATE sales SET id = id + 10",
    "UPDATE high SET shop = CASE shop WHEN 'a' THEN 'b' ELSE 'a' END",
    """MERGE INTO sales USING (VALUES (11), (5)) v (k) ON id = k
        WHEN MATCHED THEN UPDATE SET id = 3 WHEN NOT MATCHED THEN INSERT VALUES (k, 'c', 7)""",
    "SET LOCAL session_replication_role = replica; DELETE FROM high_a",
    "DELETE FROM sales",
]


def test_writes_are_captured_whichever_table_they_name(db):
    db.create("copied", "TABLE sales")
    db.create("summed", "SELECT shop, sum(amount), max(id) FROM sales GROUP BY shop")
    db.check_each(WRITES, "copied", "summed")


def test_a_partition_may_be_a_source_of_its_own(db):
    db.create("leaf", "TABLE middle")
    db.create("branch", "TABLE high")
    db.check_each(WRITES, "leaf", "branch")


@pytest.mark.parametrize("order", [("sales", "high", "high_a"), ("high_a", "high", "sales")], ids=["down", "up"])
def test_a_table_and_its_partitions_may_be_sources_at_once(db, order):
    for source in order:
        db.create(f"of_{source}", f"TABLE {source}")
    names = [f"of_{source}" for source in order]
    db.check_each(WRITES[:5], *names)
    db.execute(f"DROP TABLE {names[0]}")
    db.check_each(WRITES[5:], *names[1:])


def test_only_reads_no_row_of_a_partitioned_table(db):
    db.create("nothing", "SELECT id FROM ONLY sales", refresh_mode="auto")
    db.execute(WRITES[0])
    db.refresh("nothing")
    assert db.rows("TABLE nothing") == []


def test_copy_is_routed_and_captured(db):
    db.create("copied", "TABLE sales")
    with db.cursor().copy("COPY sales FROM STDIN") as copy:
        for number in range(30):
            copy.write_row((number, "ab"[number % 2], number))
    assert db.work("copied") == ("incremental", 30, 0)
    db.assert_same("copied")


def test_dropping_the_last_reader_leaves_no_trigger_on_any_partition(db):
    db.create("copied", "TABLE sales")
    db.execute("DROP TABLE copied")
    assert db.rows("SELECT tgname FROM pg_trigger JOIN pg_partition_tree('sales') ON relid = tgrelid") == []
