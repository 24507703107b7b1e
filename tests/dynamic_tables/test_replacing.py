"""`or_replace` and `if_not_exists`."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("totals")

OID = "SELECT 'totals'::regclass::oid"


def test_a_name_that_is_taken_is_refused(db):
    with refused("42P07", naming=["totals"]):
        db.create("totals", TOTALS)


def test_if_not_exists_returns_the_table_and_leaves_it_as_it_is(db):
    assert db.create("totals", "SELECT 1 AS one", target_lag="1 hour", if_not_exists=True) == "totals"
    assert db.status("totals").target_lag == "manual"
    db.check("totals", TOTALS)


@pytest.mark.parametrize("option", ["or_replace", "if_not_exists"])
def test_either_option_creates_a_table_that_is_not_there(db, option):
    db.create("another", TOTALS, **{option: True})
    db.assert_same("another")


def test_a_plain_table_is_never_replaced(db):
    with refused(naming=["regions"]):
        db.create("regions", "SELECT region FROM orders", or_replace=True)
    assert db.value("SELECT count(DISTINCT region) FROM regions") == 3


def test_an_unchanged_query_keeps_pending_changes_and_takes_the_new_options(db):
    add_order(db, 4)
    db.create("totals", TOTALS, target_lag="downstream", or_replace=True)
    assert db.status("totals").target_lag == "downstream"
    assert db.work("totals") == ("incremental", 1, 0)


def test_a_table_that_is_replaced_on_schedule_keeps_its_rows_until_its_first_refresh(db):
    before = db.bag("TABLE totals")
    db.create("totals", f"{TOTALS} HAVING sum(amount) > 5", initialize="on_schedule", or_replace=True)
    assert (db.status("totals").state, db.bag("TABLE totals")) == ("uninitialized", before)
    assert db.check("totals") == "initialize"


def test_a_changed_query_keeps_the_relation_and_its_readers_carry_on(db):
    db.create("busy", "SELECT region, total FROM totals WHERE n > 0")
    db.execute("CREATE VIEW report AS TABLE totals; CREATE INDEX by_total ON totals (total)")
    oid = db.value(OID)
    add_order(db, 4)
    changed = f"{TOTALS} HAVING sum(amount) > 5"
    db.create("totals", changed, target_lag="downstream", or_replace=True)
    db.assert_same("report", changed)
    db.execute("UPDATE orders SET amount = 2 WHERE id = 3")
    db.check("busy", f"SELECT region, total FROM ({changed}) t")
    assert db.value(OID) == oid
    assert db.value("SELECT to_regclass('by_total')")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT region, count(*) AS n, sum(amount) AS total, max(note) AS note FROM orders GROUP BY region",
        "SELECT region FROM orders",
        "SELECT sum(amount / 2.0) AS total, id AS region FROM orders GROUP BY id",
    ],
    ids=["more", "fewer", "reordered_and_retyped"],
)
def test_a_changed_query_may_have_other_columns(db, query):
    db.create("totals", query, or_replace=True)
    db.assert_same("totals")
    db.check_each(["UPDATE orders SET note = 'gift', amount = 1, region = 'west' WHERE id = 1"], "totals")


def test_a_changed_query_lets_go_of_its_old_sources(db):
    db.create("totals", "SELECT region, 0::bigint AS n, 0::bigint AS total FROM regions", or_replace=True)
    assert db.column("SELECT source::text FROM freshet.lineage") == ["regions"]
    assert db.column("SELECT source::text FROM freshet.change_logs") == ["regions"]
    db.check_each(["INSERT INTO regions VALUES ('east')"], "totals")


def test_another_session_refreshes_by_the_new_query(db, connect):
    other = connect()
    other.check_each(["DELETE FROM orders WHERE id = 1"], "totals")
    db.create("totals", TOTALS.replace("sum(amount)", "sum(amount * 2)"), or_replace=True)
    other.check_each(["UPDATE orders SET amount = 1 WHERE id = 2"], "totals")


def test_a_replacement_that_fails_leaves_the_old_table_working(db):
    add_order(db, 4, amount=0)
    with refused("22012"):
        db.create("totals", TOTALS.replace("sum(amount)", "sum(60 / amount)"), or_replace=True)
    assert db.check("totals", TOTALS) == "incremental"


@pytest.mark.parametrize("source", ["totals", "second", "third", "through_view"])
def test_a_cycle_is_refused(db, source):
    db.create("second", "TABLE totals")
    db.create("third", "TABLE second")
    db.execute("CREATE VIEW through_view AS TABLE third")
    with refused(naming=["totals"]):
        db.create("totals", f"TABLE {source}", or_replace=True)
    add_order(db, 4)
    db.check("totals", TOTALS)
