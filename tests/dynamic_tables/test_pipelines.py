"""Dynamic tables that read dynamic tables."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("shop")


@pytest.mark.parametrize("lag", ["downstream", "1 hour"])
@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_refresh_brings_the_tables_upstream_along(db, lag, mode):
    db.create("totals", TOTALS, target_lag=lag, refresh_mode=mode)
    db.execute("CREATE VIEW between_them AS TABLE totals")
    db.create("grand", "SELECT sum(total) AS total FROM between_them")
    with db.transaction():
        add_order(db, 4)
        assert db.check("grand", "VALUES (65)") == "incremental"
    db.assert_same("totals")


def test_a_reader_treats_a_manual_table_as_a_plain_one(db, totals):
    db.create("grand", "SELECT sum(total) AS total FROM totals")
    add_order(db, 4)
    assert db.check("grand", "VALUES (60)") == "no_data"
    db.refresh("totals")
    assert db.check("grand", "VALUES (65)") == "incremental"


def test_neither_a_select_nor_a_refresh_upstream_refreshes_a_downstream_table(db):
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("grand", "SELECT sum(total) AS total FROM totals", target_lag="downstream")
    add_order(db, 4)
    assert db.value("SELECT sum(total) FROM totals") == 60
    db.check("totals")
    db.assert_same("grand", "VALUES (60)")


def test_a_first_refresh_initializes_the_tables_upstream(db):
    db.create("totals", TOTALS, target_lag="downstream", initialize="on_schedule")
    db.create("grand", "SELECT sum(total) AS total FROM totals", initialize="on_schedule")
    assert db.check("grand", "VALUES (60)") == "initialize"
    assert db.status("totals").state == "active"


def test_creation_starts_from_current_tables_upstream(db):
    db.create("totals", TOTALS, target_lag="downstream")
    add_order(db, 4)
    db.create("grand", "SELECT sum(total) AS total FROM totals")
    db.assert_same("grand", "VALUES (65)")


def test_a_change_passes_down_a_long_chain(db):
    db.create("step_0", "SELECT id, amount FROM orders", target_lag="downstream")
    for step in range(1, 11):
        db.create(f"step_{step}", f"SELECT id, amount + 1 AS amount FROM step_{step - 1}", target_lag="downstream")
    db.execute("UPDATE orders SET amount = 0 WHERE id = 1")
    assert db.work("step_10") == ("incremental", 1, 1)
    db.assert_same("step_10", "SELECT id, amount + 10 FROM orders")


def test_a_change_that_makes_no_difference_upstream_stops_there(db):
    db.create("large", "SELECT id FROM orders WHERE amount > 15", target_lag="downstream")
    db.create("counted", "SELECT count(*) FROM large")
    add_order(db, 4)
    assert db.work("counted") == ("no_data", 0, 0)
    db.refresh("large", rebuild=True)
    assert db.work("counted") == ("no_data", 0, 0)


def test_a_table_may_join_a_source_to_a_table_made_from_it(db):
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("shares", "SELECT id, 100 * amount / total AS percent FROM orders JOIN totals USING (region)")
    db.check_each(
        ["UPDATE orders SET amount = 40 WHERE id = 1", "UPDATE orders SET region = 'west'"], "shares", "totals"
    )


def test_a_diamond_shows_one_snapshot_while_money_moves(db, connect):
    db.execute("CREATE TABLE accounts AS SELECT id, 100 AS balance FROM generate_series(0, 5) id")
    held = "SELECT sum(balance) AS held FROM accounts WHERE id % 2 ="
    db.create("even", f"{held} 0", target_lag="downstream")
    db.create("odd", f"{held} 1", target_lag="downstream", refresh_mode="full")
    db.create("books", "SELECT even.held AS even, odd.held AS odd FROM even, odd")

    def transfer(writer, pair):
        for _ in range(200):
            writer.execute(f"""UPDATE accounts SET balance = balance + 1 - id % 2 * 2 WHERE id / 2 = {pair};
                SELECT pg_sleep(0.002)""")

    writers = [in_background(transfer, connect(), pair) for pair in range(3)]
    while not all(writer.done() for writer in writers):
        db.refresh("books")
        assert db.value("SELECT even + odd FROM books") == 600
    db.check("books", "VALUES (900, -300)")


def test_a_failed_refresh_changes_nothing_upstream_or_down_and_loses_nothing(db):
    db.create("totals", TOTALS, target_lag="downstream")
    db.create("shares", "SELECT region, 600 / total AS share FROM totals")
    before = db.bag("TABLE totals"), db.bag("TABLE shares")
    db.execute("INSERT INTO orders VALUES (4, 'west', 0), (5, 'south', 30)")
    with refused("22012"):
        db.refresh("shares")
    assert (db.bag("TABLE totals"), db.bag("TABLE shares")) == before
    db.execute("UPDATE orders SET amount = 6 WHERE id = 4")
    db.check("shares", "VALUES ('north', 20), ('south', 10), ('west', 100)")


def test_a_whole_pipeline_can_be_dropped_in_one_statement(db, totals):
    db.create("grand", "SELECT sum(total) AS total FROM totals")
    db.execute("DROP TABLE totals, grand, orders")
    assert db.rows("TABLE freshet.dynamic_tables") == db.rows("TABLE freshet.change_logs") == []
