"""Creating, altering and dropping a dynamic table."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")

COLUMNS = """SELECT attname, format_type(atttypid, atttypmod), attcollation FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
RELATIONS = "SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384 ORDER BY 1"
TRIGGERS = "SELECT tgname FROM pg_trigger WHERE tgrelid = 'orders'::regclass"


def test_the_defaults_are_a_minute_of_lag_and_filling_at_creation(db):
    assert db.value("SELECT freshet.create_dynamic_table('totals', %s)::text", [TOTALS]) == "totals"
    db.assert_same("totals", TOTALS)
    status = db.status("totals")
    assert (status.refresh_mode, status.state) == ("incremental", "active")
    assert db.value("SELECT target_lag::interval = '1 minute' FROM freshet.dynamic_tables")


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_it_is_an_ordinary_table_with_exactly_the_columns_of_the_query(db, mode):
    query = """SELECT region COLLATE "POSIX" AS region, note::varchar(7), avg(amount)::numeric(8, 2) AS mean, count(*)
        FROM orders GROUP BY 1, 2, id % 2"""
    db.create("result", query, refresh_mode=mode)
    db.execute(f"CREATE TABLE plain AS {query}")
    assert db.value("SELECT relkind FROM pg_class WHERE oid = 'result'::regclass") == "r"
    assert db.rows(COLUMNS, ["result"]) == db.rows(COLUMNS, ["plain"])


@pytest.mark.parametrize("rebuild", [False, True])
def test_indexes_grants_comments_and_views_survive_a_refresh(db, totals, rebuild):
    db.execute("""CREATE UNIQUE INDEX by_region ON totals (region); CREATE UNIQUE INDEX by_n ON totals (n);
        GRANT SELECT ON totals TO PUBLIC; COMMENT ON TABLE totals IS 'kept'; CREATE VIEW report AS TABLE totals""")
    # The two groups trade their counts, which an update in place would see as a duplicate.
    db.execute("UPDATE orders SET region = CASE region WHEN 'north' THEN 'south' ELSE 'north' END")
    db.refresh("totals", rebuild)
    db.assert_same("report", TOTALS)
    db.execute("SET enable_seqscan = off")
    assert db.value("SELECT region FROM totals WHERE n = 2") == "south"
    assert db.row("""SELECT to_regclass('by_n')::text AS index, has_table_privilege('public', 'totals', 'SELECT'),
        obj_description('totals'::regclass, 'pg_class')""") == ("by_n", True, "kept")


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO totals VALUES ('x', 1, 1)",
        "UPDATE totals SET n = 0",
        "DELETE FROM totals",
        "TRUNCATE totals",
        "MERGE INTO totals USING regions r ON totals.region = r.region WHEN MATCHED THEN DELETE",
    ],
    ids=lambda statement: statement.split()[0],
)
def test_direct_writes_are_refused_even_just_after_a_refresh(db, totals, statement):
    with refused(naming=["totals"]):
        db.execute(statement)
    with refused(naming=["totals"]):
        db.execute(f"DELETE FROM orders WHERE id = 1; SELECT freshet.refresh('totals'); {statement}")
    db.assert_same("totals")


def test_copying_into_it_is_refused(db, totals):
    with refused(naming=["totals"]), db.cursor().copy("COPY totals FROM STDIN") as copy:
        copy.write_row(("x", 1, 1))
    db.assert_same("totals")


def test_direct_writes_are_still_refused_after_a_refresh_has_failed(db):
    db.create("shares", "SELECT id, 600 / amount AS share FROM orders")
    add_order(db, 4, amount=0)
    with refused("22012"):
        db.refresh("shares")
    with refused(naming=["shares"]):
        db.execute("DELETE FROM shares")


def test_on_schedule_leaves_it_empty_until_its_first_refresh(db):
    db.create("totals", TOTALS, initialize="on_schedule")
    status = db.status("totals")
    assert (db.rows("TABLE totals"), status.state, status.data_timestamp) == ([], "uninitialized", None)
    add_order(db, 4)
    assert db.work("totals") == ("initialize", 3, 0)
    assert db.status("totals").state == "active"
    db.check_each(["DELETE FROM orders WHERE id = 4"], "totals")


def test_altering_changes_only_the_options_that_are_given(db, totals):
    for arguments, expected in [
        ("target_lag => 'downstream'", ("downstream", "incremental")),
        ("refresh_mode => 'full'", ("downstream", "full")),
        ("NULL, NULL", ("downstream", "full")),
        ("' Manual', 'AUTO'", ("manual", "incremental")),
    ]:
        db.execute(f"SELECT freshet.alter_dynamic_table('totals', {arguments})")
        status = db.status("totals")
        assert (status.target_lag, status.refresh_mode) == expected


def test_switching_modes_loses_no_pending_change(db, totals):
    for number, mode in enumerate(["full", "incremental", "full", "auto"], start=4):
        add_order(db, number)
        db.execute("SELECT freshet.alter_dynamic_table('totals', refresh_mode => %s)", [mode])
        db.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        db.check("totals")


def test_an_explicit_refresh_works_on_a_suspended_table_and_leaves_it_suspended(db, totals):
    db.execute("SELECT freshet.suspend('totals')")
    add_order(db, 4)
    db.check("totals")
    assert db.status("totals").state == "suspended"
    db.execute("SELECT freshet.resume('totals')")
    assert db.status("totals").state == "active"


def test_verify_refreshes_before_it_compares(db, totals):
    add_order(db, 4)
    assert db.row("SELECT missing, extra FROM freshet.verify('totals')") == (0, 0)
    db.assert_same("totals")


def test_dropping_it_leaves_nothing_behind(db):
    before = db.rows(RELATIONS)
    db.create("busy", f"SELECT n, count(DISTINCT total) AS totals FROM ({TOTALS}) t GROUP BY n")
    add_order(db, 4)
    db.check("busy")
    db.execute("DROP TABLE busy")
    assert db.rows(RELATIONS) == before
    assert db.rows(TRIGGERS) == []
    for view in ("dynamic_tables", "refresh_history", "lineage", "change_logs", "health"):
        assert db.rows(f"TABLE freshet.{view}") == []


def test_dropping_its_schema_drops_it(db):
    db.execute("CREATE SCHEMA reports")
    db.create("reports.totals", TOTALS)
    db.execute("DROP SCHEMA reports CASCADE")
    add_order(db, 4)
    assert db.rows("TABLE freshet.dynamic_tables") == db.rows("TABLE freshet.change_logs") == []


def test_a_dropped_name_can_be_used_again_by_a_session_that_knew_the_old_table(db, connect, totals):
    other = connect()
    other.check_each(["DELETE FROM orders WHERE id = 1"], "totals")
    db.execute("DROP TABLE totals")
    db.create("totals", "SELECT note, max(id) AS last FROM orders GROUP BY note")
    other.check_each(["UPDATE orders SET note = 'gift' WHERE id = 2"], "totals")


def test_dropping_the_extension_leaves_plain_tables_and_no_triggers(db, connect):
    db.create("totals", TOTALS, target_lag="200 ms")
    add_order(writer := connect(), 4)
    db.wait_for("count(*) = 3 FROM totals")
    db.execute("DROP EXTENSION freshet CASCADE")
    add_order(writer, 5)
    assert db.rows(TRIGGERS) == []
    assert db.execute("DELETE FROM totals").rowcount == 3
    db.execute("CREATE EXTENSION freshet")
    db.create("again", TOTALS)
    add_order(writer, 6)
    assert db.check("again") == "incremental"
