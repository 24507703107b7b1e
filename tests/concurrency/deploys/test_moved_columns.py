"""A column that an edit moves keeps all that it had, and a notice names what it cannot keep."""

import pytest

from harness.connection import refused

MOVED = "SELECT note, id, amount, region FROM orders"
BELONGINGS = """
    CREATE TABLE shelves AS SELECT DISTINCT region FROM orders; ALTER TABLE shelves ADD UNIQUE (region);
    ALTER TABLE sales ADD PRIMARY KEY (id) WITH (fillfactor = 70), ADD CHECK (amount >= id),
        ADD CONSTRAINT unproven CHECK (amount > 15) NOT VALID, ADD UNIQUE (amount, id) DEFERRABLE,
        ADD EXCLUDE ((id + 1) WITH =, id WITH =), ADD FOREIGN KEY (region) REFERENCES shelves (region),
        ALTER amount SET NOT NULL, ALTER amount SET DEFAULT 5, ALTER amount SET STATISTICS 7,
        ALTER amount SET (n_distinct = -0.5), ALTER region SET STORAGE EXTERNAL, ALTER region SET COMPRESSION pglz;
    CREATE INDEX "By region" ON sales (lower(region)) INCLUDE (id) WHERE amount > 0;
    ALTER INDEX "By region" ALTER 1 SET STATISTICS 9;
    ALTER TABLE sales CLUSTER ON sales_pkey, REPLICA IDENTITY USING INDEX sales_pkey;
    CREATE STATISTICS pairs ON amount, region FROM sales; ALTER STATISTICS pairs SET STATISTICS 3;
    COMMENT ON COLUMN sales.amount IS 'it''s net'; COMMENT ON INDEX "By region" IS 'a';
    COMMENT ON CONSTRAINT sales_pkey ON sales IS 'b'; COMMENT ON STATISTICS pairs IS 'c';
    GRANT SELECT (id) ON sales TO PUBLIC; GRANT SELECT (amount) ON sales TO pg_monitor WITH GRANT OPTION;
    SET ROLE pg_monitor; GRANT SELECT (amount) ON sales TO pg_signal_backend; RESET ROLE;
    INSERT INTO pg_seclabel VALUES ('sales'::regclass, 'pg_class'::regclass, 2, 'masks', 'secret')"""


@pytest.fixture(autouse=True)
def notices(db, shop):
    db.create("sales", "SELECT id, amount, region FROM orders")
    messages = []
    db.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    return messages


def dumped_lines(server, db):
    dump = server.run("pg_dump", "--schema-only", "--schema=public", server.dsn(db.database))
    return {line.rstrip(",") for line in dump.splitlines() if "freshet_" not in line and not line.startswith("\\")}


def test_a_moved_column_keeps_all_that_it_had(server, db, bystander, notices):
    db.execute(BELONGINGS)
    before = dumped_lines(server, db)
    with db.transaction():
        db.create("sales", MOVED, or_replace=True)
        assert bystander.value("SELECT count(*) FROM sales JOIN shelves USING (region)") == 3
    assert dumped_lines(server, db) == before
    assert notices == []
    db.execute("CREATE EXTENSION amcheck; SELECT bt_index_check('sales_pkey', true)")
    db.check_each(["UPDATE orders SET amount = amount + 10"], "sales")


def test_a_published_table_keeps_its_replica_identity(server, db):
    server.expect_in_log("wal_level.* is insufficient")
    db.execute("ALTER TABLE sales ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; CREATE PUBLICATION p FOR TABLE sales")
    db.execute("UPDATE orders SET amount = 7")
    db.create("sales", "SELECT note, id::bigint, amount, region FROM orders", or_replace=True)
    db.check_each(["UPDATE orders SET amount = 8"], "sales")


def test_a_constraint_on_a_moved_and_retyped_column_stays_valid(db):
    db.execute("ALTER TABLE sales ADD CONSTRAINT positive CHECK (amount > 0)")
    db.create("sales", "SELECT id, region, amount::bigint FROM orders", or_replace=True)
    assert db.value("SELECT convalidated FROM pg_constraint WHERE conname = 'positive'")


@pytest.mark.parametrize(
    ("belonging", "columns", "lost"),
    [
        ("CREATE INDEX pair ON sales (amount, region)", "amount, id", "index public.pair"),
        ("ALTER TABLE sales ALTER region SET NOT NULL", "id, 1 AS region, amount", "region"),
        ("CREATE INDEX small ON sales (abs(amount))", "id, region, amount::text", "index public.small"),
        ("ALTER TABLE sales ADD CONSTRAINT low CHECK (amount::text < '4')", "id, region, amount > 0 AS amount", "low"),
        ("CREATE SEQUENCE numbers OWNED BY sales.amount", "amount, id", "sequence public.numbers"),
    ],
    ids=["with a dropped column", "values lost", "does not fit the type", "refuses the cast values", "sequence"],
)
def test_a_notice_names_what_a_moved_column_loses(db, notices, belonging, columns, lost):
    db.execute(f"{belonging}; GRANT SELECT (amount, region) ON sales TO pg_monitor")
    db.create("sales", f"SELECT {columns} FROM orders", or_replace=True)
    assert [notice.startswith("public.sales loses") and lost in notice for notice in notices] == [True]
    db.execute("SET ROLE pg_monitor; SELECT amount FROM sales")


def test_a_move_is_refused_if_another_table_stores_whole_rows(db):
    db.execute("CREATE TABLE archive AS SELECT sales FROM sales")
    with refused("0A000", naming=["archive"]):
        db.create("sales", MOVED, or_replace=True)


@pytest.mark.parametrize("columns", ["id, amount, note, region", "id, amount::bigint", "id, region, amount"])
def test_an_invalid_index_does_not_fail_an_edit(db, notices, columns):
    db.check_each(["UPDATE orders SET amount = 7"], "sales")
    with refused("23505"):
        db.execute("CREATE UNIQUE INDEX CONCURRENTLY failed ON sales (amount)")
    db.create("sales", f"SELECT {columns} FROM orders", or_replace=True)
    assert notices == ["public.sales loses the invalid index public.failed"]
    db.assert_same("sales")


def test_a_stream_says_that_a_column_came_back_while_its_old_values_were_pending(db):
    db.execute("SELECT freshet.create_stream('news', 'sales'); CREATE TABLE seen (id int)")
    db.check_each(["UPDATE orders SET amount = 7"], "sales")
    for columns in ["id, amount", "id, amount, region"]:
        db.create("sales", f"SELECT {columns} FROM orders", or_replace=True)
    db.execute("INSERT INTO seen SELECT id FROM news")
    with refused("55000", naming=["column region was dropped, and came back"]):
        db.execute("TABLE news")
