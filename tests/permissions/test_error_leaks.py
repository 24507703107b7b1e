"""Only the owner of a table or a task sees an error's text, which may quote a value."""

import pytest

from harness.connection import refused
from harness.tasks import OFTEN, start, wait_for_suspension

SECRET = "hush-4417"
VIEWS = ["dynamic_tables", "refresh_history", "health", "tasks", "task_history"]


@pytest.fixture
def guest(db, connect):
    """May read `tally`, but not the table `cards` that it counts."""
    connection = connect("guest")
    db.execute("CREATE TABLE cards (id int, pin text); GRANT CREATE ON SCHEMA public TO guest")
    db.create("tally", "SELECT count(pin::int) FROM cards", target_lag="downstream")
    db.execute("GRANT SELECT, TRIGGER ON tally TO guest")
    return connection


@pytest.fixture
def monitor(db, connect):
    connection = connect("monitor")
    db.execute("GRANT pg_monitor TO monitor")
    return connection


def shown(connection):
    return str([connection.rows(f"SELECT v::text FROM freshet.{view} v") for view in VIEWS])


def add_secret(db):
    db.execute("INSERT INTO cards VALUES (1, %s)", [SECRET])


def test_the_views_show_a_failure_to_all_and_its_text_to_the_owner(db, guest, monitor):
    guest.create("report", "TABLE tally", target_lag=OFTEN)
    add_secret(db)
    start(db, "adding", "SELECT sum(pin::int) FROM cards", schedule=OFTEN, suspend_after_failures=1)
    wait_for_suspension(db, "adding")
    upstream = "FROM freshet.refresh_history WHERE state = 'upstream_failed'"
    db.wait_for(f"EXISTS (SELECT {upstream})")
    for other in (guest, monitor):
        assert SECRET not in shown(other)
        assert other.status("tally").last_error
        assert other.value(f"SELECT min(error) {upstream}").startswith("public.tally: ")
    assert SECRET in db.status("tally").last_error
    assert SECRET in db.value(f"SELECT min(error) {upstream}")


def test_the_reason_for_a_full_refresh_quotes_a_value_to_the_owner_only(db, guest):
    db.execute("CREATE TABLE wanted AS SELECT 2 AS id")
    db.create("best", "SELECT id, (SELECT max(pin::int) FROM cards c WHERE c.id = w.id) FROM wanted w")
    db.execute("GRANT SELECT ON best TO guest")
    add_secret(db)
    assert SECRET in db.refresh("best").reason
    assert SECRET in shown(db)
    assert SECRET not in shown(guest)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT freshet.refresh('report')",
        "SELECT * FROM freshet.verify('report')",
        "SELECT freshet.create_dynamic_table('another', 'TABLE tally')",
        "TABLE tally_now",
        "TABLE report_now",
    ],
)
def test_a_caller_gets_only_the_sqlstate_of_anothers_query(db, guest, sql):
    guest.create("report", "TABLE tally")
    guest.execute("SELECT freshet.create_live_view('report_now', 'report')")
    db.execute("SELECT freshet.create_live_view('tally_now', 'tally'); GRANT SELECT ON tally_now TO guest")
    add_secret(db)
    with refused("22P02", ["tally", "owner"]) as caught:
        guest.execute(sql)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("level", ["INFO", "NOTICE"])
def test_a_notice_from_upstream_reaches_only_the_owner(db, guest, level):
    db.execute(f"""CREATE FUNCTION is_fine(pin text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS $$BEGIN RAISE {level} 'odd pin %', pin; RETURN true; END$$""")
    db.create("tally", "SELECT count(*) FROM cards WHERE is_fine(pin)", target_lag="downstream", or_replace=True)
    guest.create("copied", "TABLE tally")
    heard = {db: [], guest: []}
    for connection, table in ((guest, "copied"), (db, "tally")):
        connection.add_notice_handler(lambda notice, notes=heard[connection]: notes.append(notice.message_primary))
        db.execute(f"INSERT INTO cards VALUES (1, '{SECRET}')")
        connection.refresh(table)
        connection.execute("DO $$BEGIN RAISE NOTICE 'done'; END$$")
    assert (heard[guest], set(heard[db])) == (["done"], {f"odd pin {SECRET}", "done"})
