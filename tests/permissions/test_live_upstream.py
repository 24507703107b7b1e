"""A live view whose owner has only a part of the rights on a dynamic table upstream."""

import pytest

from harness.connection import describe, refused


@pytest.fixture(autouse=True)
def upstream(db, modeller):
    db.execute("CREATE TABLE people (id int, secret text); INSERT INTO people VALUES (1, '11')")
    db.create("upstream", "SELECT secret::int AS code, id FROM people", target_lag="downstream")
    db.execute("CREATE VIEW ids AS SELECT id FROM upstream; GRANT SELECT ON ids TO modeller")


def grant_a_column(db, modeller):
    db.execute("GRANT SELECT (id), TRIGGER ON upstream TO modeller")
    modeller.create("result", "SELECT id FROM upstream")
    modeller.execute("SELECT freshet.create_live_view('live', 'result')")


def test_granted_columns_show_their_pending_values(db, modeller):
    grant_a_column(db, modeller)
    db.execute("UPDATE people SET id = 2; INSERT INTO people VALUES (3, '33')")
    assert modeller.column("SELECT id FROM live ORDER BY id") == [2, 3]
    with refused("42501"):
        modeller.execute("SELECT * FROM freshet.live_changes('upstream', NULL::upstream)")


def test_an_error_upstream_shows_no_value_of_another_column(db, modeller):
    grant_a_column(db, modeller)
    db.execute("INSERT INTO people VALUES (3, 'hidden')")
    notices = []
    modeller.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    modeller.execute("SET client_min_messages = debug1")
    with refused("22P02") as caught:
        modeller.execute("TABLE live")
    assert "hidden" not in describe(caught.value) + " ".join(notices)


def test_a_table_that_only_a_view_may_read_is_read_as_it_stands(db, modeller):
    modeller.create("result", "TABLE ids", refresh_mode="auto")
    modeller.execute("SELECT freshet.create_live_view('live', 'result')")
    db.execute("UPDATE people SET id = 2")
    assert modeller.column("TABLE live") == [1]
    db.refresh("upstream")
    assert modeller.column("TABLE live") == [2]
