"""A row that froze and was then purged outlives a rebuild. Where that is impossible, the refresh is refused."""

import pytest

from harness.connection import refused

CLOSED = "state = 'closed'"
KEPT = [(1, "closed", 1), (3, "open", 5)]
REPLACE_VALUES = "ALTER TABLE cases ALTER score TYPE int USING score + 100"
READ_COURT = "CREATE OR REPLACE VIEW shown AS SELECT id, state, score FROM cases WHERE court = 1"


@pytest.fixture(autouse=True)
def cases(db):
    db.execute("""CREATE TABLE cases (id int PRIMARY KEY, state text, score int, court int);
        INSERT INTO cases SELECT id, 'open', 0, 1 FROM generate_series(1, 3) id;
        CREATE VIEW shown AS SELECT id, state, score FROM cases""")


def close_and_purge(db):
    """Case 1 is closed and purged, case 2 is deleted while it is open, and case 3 changes."""
    db.execute("UPDATE cases SET state = 'closed', score = 1 WHERE id = 1")
    db.execute("UPDATE cases SET score = 5 WHERE id = 3")
    db.execute("DELETE FROM cases WHERE id < 3")


def rows(db):
    return db.rows("SELECT id, state, score FROM result ORDER BY id")


@pytest.mark.parametrize("mode", ["incremental", "full"])
@pytest.mark.parametrize(
    ("source", "event"),
    [
        ("cases", "ALTER TABLE cases ALTER score TYPE bigint"),
        ("cases", "ALTER TABLE cases ALTER id TYPE bigint; ALTER TABLE cases ALTER id TYPE numeric"),
        ("staged", "ALTER TABLE cases ALTER score TYPE bigint"),
        ("shown", "CREATE OR REPLACE VIEW shown AS SELECT id, state, score, court FROM cases"),
        ("cases", "ALTER TABLE result DISABLE TRIGGER ALL; ALTER TABLE result ENABLE TRIGGER ALL"),
        ("cases", "SELECT freshet.alter_dynamic_table('result', refresh_mode => 'full')"),
        ("staged", "UPDATE freshet.definitions SET fingerprint = 'of another release'"),
        ("cases", "SELECT freshet.refresh('result', rebuild => true)"),
    ],
)
def test_a_rebuild_replays_the_pending_commits(db, mode, source, event):
    db.execute("DROP VIEW shown" if source != "shown" else "SELECT")
    db.create("staged", "SELECT id, state, score FROM cases", target_lag="downstream")
    db.create("result", f"SELECT id, state, score FROM {source}", refresh_mode=mode, immutable_where=CLOSED)
    close_and_purge(db)
    db.execute(event)
    db.refresh("result")
    assert rows(db) == KEPT
    db.execute("DELETE FROM cases")
    db.refresh("result")
    assert rows(db) == KEPT[:1]


def test_a_restore_replays_the_commits_before_and_after_the_dump(server, db):
    db.create("result", "TABLE shown", immutable_where=CLOSED)
    close_and_purge(db)
    db.execute("UPDATE cases SET state = 'closed'")
    restored = server.new_database(extension=False)
    dump = server.run("pg_dump", server.dsn(db.database))
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(restored.database), stdin=dump)
    restored.execute("DELETE FROM cases")
    assert "restored" in restored.refresh("result").reason
    assert rows(restored) == [(1, "closed", 1), (3, "closed", 5)]


def test_a_changed_view_applies_to_the_open_rows_and_to_the_replay(db):
    db.create("result", "TABLE shown", immutable_where=CLOSED)
    close_and_purge(db)
    db.execute("CREATE OR REPLACE VIEW shown AS SELECT id, state, score * 10 AS score FROM cases")
    db.refresh("result")
    assert rows(db) == [(1, "closed", 10), (3, "open", 50)]


LOSSES = pytest.mark.parametrize(
    ("source", "event", "cause"),
    [
        ("cases", REPLACE_VALUES, "score"),
        ("cases", "ALTER TABLE cases ALTER id TYPE bigint; " + REPLACE_VALUES, "score"),
        ("cases", "ALTER TABLE cases DISABLE TRIGGER ALL; ALTER TABLE cases ENABLE TRIGGER ALL", "cases"),
        ("shown", READ_COURT, "captured"),
    ],
)


def create_on(db, source):
    db.execute("DROP VIEW shown" if source != "shown" else "SELECT")
    db.create("result", f"SELECT id, state, score FROM {source}", immutable_where=CLOSED)


@LOSSES
@pytest.mark.parametrize("later", ["DELETE FROM cases WHERE id = 1", "UPDATE cases SET state = 'gone' WHERE id = 1"])
def test_a_log_that_lacks_values_refuses_to_lose_a_frozen_row(db, source, event, cause, later):
    create_on(db, source)
    db.execute("UPDATE cases SET state = 'closed', score = 1 WHERE id = 1")
    db.execute(later)
    db.execute(event)
    with refused("55000", naming=["result", cause]):
        db.refresh("result")
    assert rows(db) == [(1, "open", 0), (2, "open", 0), (3, "open", 0)]
    db.refresh("result", rebuild=True)
    db.assert_same("result")


@LOSSES
def test_a_log_that_lacks_values_lets_ordinary_changes_pass(db, source, event, cause):
    create_on(db, source)
    db.execute("UPDATE cases SET score = 1")
    db.execute("UPDATE cases SET state = 'closed' WHERE id = 1")
    db.execute("DELETE FROM cases WHERE id = 2")
    db.execute(event)
    assert db.check("result") == "full"


def test_a_purge_that_the_log_lacks_is_refused(db):
    create_on(db, "cases")
    db.execute("UPDATE cases SET state = 'closed' WHERE id = 1")
    db.execute("ALTER TABLE cases DISABLE TRIGGER ALL; DELETE FROM cases; ALTER TABLE cases ENABLE TRIGGER ALL")
    with refused("55000", naming=["result", "cases"]):
        db.refresh("result")


def test_the_scheduler_refuses_too_after_it_has_begun_to_capture_another_column(db):
    create_on(db, "shown")
    close_and_purge(db)
    db.execute(READ_COURT)
    db.execute("SELECT freshet.alter_dynamic_table('result', '100 ms')")
    db.wait_for("last_error LIKE '%became immutable%' FROM freshet.dynamic_tables")
    assert len(rows(db)) == 3


@pytest.mark.parametrize(
    ("query", "condition", "cause"),
    [
        ("SELECT id, state, 10 / (score + 1) AS score FROM cases", CLOSED, "raises an error"),
        ("TABLE shown", CLOSED + " AND now() < '3000-01-01'", "as time passes"),
    ],
)
def test_commits_that_cannot_be_replayed_are_refused_only_for_a_frozen_row(db, query, condition, cause):
    db.create("result", query, refresh_mode="auto", immutable_where=condition)
    db.execute("UPDATE cases SET score = -1 WHERE id = 2")
    db.execute("UPDATE cases SET score = 0, state = 'closed' WHERE id = 2")
    db.execute("DELETE FROM cases WHERE id = 3")
    db.check("result")
    db.execute("UPDATE cases SET score = -1 WHERE id = 1")
    db.execute("UPDATE cases SET score = 0, state = 'closed' WHERE id = 1")
    db.execute("DELETE FROM cases WHERE id = 1")
    with refused("55000", naming=["result", cause]):
        db.refresh("result")
