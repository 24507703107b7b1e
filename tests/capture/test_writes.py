"""Every way of writing to a source reaches its dynamic tables."""

import pytest

from harness.connection import refused
from harness.shop import add_order

pytestmark = pytest.mark.usefixtures("totals")

CASCADE = "ALTER TABLE orders ADD FOREIGN KEY (region) REFERENCES regions"

# What to set up, and the write.
WRITES = {
    "insert_select": (None, "INSERT INTO orders SELECT id + 10, region, amount FROM orders"),
    "update_from": (None, "UPDATE orders o SET amount = length(r.region) FROM regions r WHERE r.region = o.region"),
    "delete_using": (None, "DELETE FROM orders o USING regions r WHERE r.region = o.region AND r.region < 'p'"),
    "on_conflict_update": (
        None,
        "INSERT INTO orders VALUES (1, 'west', 5), (4, 'west', 6) ON CONFLICT (id) DO UPDATE SET region = 'west'",
    ),
    "on_conflict_nothing": (None, "INSERT INTO orders VALUES (1, 'west', 5), (4, 'west', 6) ON CONFLICT DO NOTHING"),
    "merge": (
        None,
        """MERGE INTO orders USING (VALUES (1), (2), (4)) v (k) ON id = k WHEN MATCHED AND k = 1 THEN DELETE
        WHEN MATCHED THEN UPDATE SET amount = 7 WHEN NOT MATCHED THEN INSERT VALUES (k, 'west', 8)""",
    ),
    "writable_cte": (
        None,
        """WITH moved AS (DELETE FROM orders WHERE id < 3 RETURNING *)
        INSERT INTO orders SELECT id + 10, 'west', amount FROM moved""",
    ),
    "cursor": (None, "DECLARE c CURSOR FOR TABLE orders FOR UPDATE; FETCH c; DELETE FROM orders WHERE CURRENT OF c"),
    "explain_analyze": (None, "EXPLAIN ANALYZE DELETE FROM orders WHERE id = 1"),
    "updatable_view": ("CREATE VIEW northern AS SELECT * FROM orders WHERE region = 'north'", "DELETE FROM northern"),
    "rule": (
        "CREATE RULE opening AS ON INSERT TO regions DO ALSO INSERT INTO orders VALUES (4, new.region, 1)",
        "INSERT INTO regions VALUES ('east')",
    ),
    "delete_cascade": (f"{CASCADE} ON DELETE CASCADE", "DELETE FROM regions WHERE region = 'north'"),
    "update_cascade": (f"{CASCADE} ON UPDATE CASCADE", "UPDATE regions SET region = upper(region)"),
    "set_null": (f"{CASCADE} ON DELETE SET NULL", "DELETE FROM regions WHERE region = 'north'"),
    "replica_role": (None, "SET LOCAL session_replication_role = replica; UPDATE orders SET amount = 1"),
    "one_row_many_times": (None, "DO 'BEGIN FOR i IN 1..50 LOOP UPDATE orders SET amount = i % 7; END LOOP; END'"),
}


@pytest.mark.parametrize(("setup", "write"), WRITES.values(), ids=WRITES)
def test_the_write_is_captured(db, setup, write):
    if setup:
        db.execute(setup)
    db.refresh("totals")
    db.execute(write)
    assert db.check("totals") == "incremental"


def add_trigger(db, definition, body):
    db.execute(f"""CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
        CREATE {definition} EXECUTE FUNCTION react()""")
    db.refresh("totals")


def test_copy_is_captured(db):
    with db.cursor().copy("COPY orders (amount, id) FROM STDIN") as copy:
        for number in range(10, 2500):
            copy.write_row((number % 7 or None, number))
    assert db.check("totals") == "incremental"


def test_a_row_is_captured_as_a_before_trigger_leaves_it(db):
    add_trigger(
        db,
        "TRIGGER zzz BEFORE INSERT OR UPDATE ON orders FOR EACH ROW",
        "IF new.id = 5 THEN RETURN NULL; END IF; new.amount := new.amount * 2; RETURN new;",
    )
    inserts = "INSERT INTO orders VALUES (4, 'west', 1), (5, 'west', 1)"
    db.check_each([inserts, "UPDATE orders SET note = 'a column that is not read'"], "totals")


# Triggers fire in the order of their names, so these run before and after freshet's own.
@pytest.mark.parametrize("name", ['"!first"', '"~last"'])
def test_a_trigger_that_rewrites_its_own_row_is_captured(db, name):
    add_trigger(
        db,
        f"TRIGGER {name} AFTER INSERT ON orders FOR EACH ROW",
        """UPDATE orders SET amount = amount + 1 WHERE id = new.id;
        DELETE FROM orders WHERE id = new.id - 1; RETURN NULL;""",
    )
    db.check_each(["INSERT INTO orders VALUES (4, 'west', 1), (5, 'west', 2), (7, 'east', 3)"], "totals")


def test_a_write_that_is_deferred_to_the_commit_is_captured(db):
    add_trigger(
        db,
        "CONSTRAINT TRIGGER late AFTER INSERT ON regions INITIALLY DEFERRED FOR EACH ROW",
        "INSERT INTO orders VALUES (9, new.region, 1); RETURN NULL;",
    )
    with db.transaction():
        db.execute("INSERT INTO regions VALUES ('east')")
        add_order(db, 4)
        db.check("totals")
    assert db.work("totals") == ("incremental", 1, 0)


def test_keys_that_trade_places_under_a_deferred_constraint_are_captured(db):
    db.execute("""CREATE TABLE seats (seat int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, guest text);
        INSERT INTO seats VALUES (1, 'Ann'), (2, 'Bo')""")
    db.create("copied", "TABLE seats")
    with db.transaction():
        db.check_each(["UPDATE seats SET seat = 2 WHERE guest = 'Ann'"], "copied")
        db.execute("UPDATE seats SET seat = 1 WHERE guest = 'Bo'")
    assert db.check("copied") == "incremental"


def test_generated_identity_and_default_columns_are_captured(db):
    db.execute("""CREATE TABLE lines (id int GENERATED ALWAYS AS IDENTITY, gone int, price int DEFAULT 3,
        twice int GENERATED ALWAYS AS (price * 2) STORED); ALTER TABLE lines DROP gone""")
    db.create("copied", "SELECT id, twice FROM lines")
    db.check_each(["INSERT INTO lines DEFAULT VALUES", "UPDATE lines SET price = 4", "DELETE FROM lines"], "copied")


def test_a_default_that_older_rows_do_not_store_is_captured(db):
    db.execute("ALTER TABLE orders ADD channel text NOT NULL DEFAULT 'shop'")
    db.create("channels", "SELECT id, channel FROM orders")
    db.check_each(["DELETE FROM orders WHERE id = 1", "UPDATE orders SET channel = 'web' WHERE id = 2"], "channels")


def test_a_new_reader_of_other_columns_leaves_pending_changes_alone(db, connect):
    add_order(writer := connect(), 4)
    db.create("notes", "SELECT id, note FROM orders")
    writer.execute("UPDATE orders SET note = 'gift' WHERE id = 4")
    assert (db.check("totals"), db.check("notes")) == ("incremental", "incremental")
    writer.execute("UPDATE orders SET note = NULL, amount = 1")
    db.execute("DROP TABLE totals")
    add_order(writer, 5)
    assert db.check("notes") == "incremental"


def test_a_large_transaction_is_captured_within_little_memory(db):
    db.create("copied", "SELECT id, amount FROM orders WHERE id % 3 = 0")
    db.execute("SET work_mem = '64kB'")
    with db.transaction():
        db.execute("INSERT INTO orders SELECT id, 'r' || id % 100, id FROM generate_series(10, 70000) id")
        db.check_each(["UPDATE orders SET amount = -amount WHERE id % 10 = 0"], "totals")
        db.execute("DELETE FROM orders WHERE id % 7 = 0")
    assert (db.check("totals"), db.check("copied")) == ("incremental", "incremental")


def test_a_bulk_write_that_fails_is_not_captured(db):
    with refused("22012"):
        db.execute("INSERT INTO orders SELECT id, 'west', 1 / (5000 - id) FROM generate_series(10, 5000) id")
    assert db.work("totals") == ("no_data", 0, 0)
