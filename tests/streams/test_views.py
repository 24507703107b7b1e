"""A stream on a view shows the net difference of the view's rows, and each difference is consumed once."""

import random
from collections import Counter

import pytest

from harness.connection import refused
from harness.cost import counting, whole_query_runs
from harness.streams import ADVANCE, CONSUME, add, create, has_data, ids, shown
from harness.waiting import in_background

WEIGHT = "CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END"


@pytest.fixture
def stocked(db, items):
    db.execute("CREATE VIEW stocked AS SELECT id, qty FROM items WHERE qty >= 0")
    create(db, source="stocked")


QUERIES = {
    "join": "SELECT a.id, b.qty FROM items a LEFT JOIN items b ON b.id = a.qty",
    "aggregate": "SELECT qty % 3 AS id, sum(id) AS qty FROM items GROUP BY 1",
    "window": "SELECT id, rank() OVER (ORDER BY qty) AS qty FROM items",
    "repeats": "SELECT id % 2 AS id, qty % 2 AS qty FROM items",
    "view": "SELECT id, qty FROM lower_view WHERE id > 1",
    "sample": "SELECT id, qty FROM items TABLESAMPLE BERNOULLI (100)",
    "dynamic table": "SELECT id, qty FROM stored",
    "live view": "SELECT id, qty FROM live",
    "materialized view": "SELECT id, qty FROM frozen",
}


def test_the_consumed_differences_add_up_to_each_kind_of_view(db, items):
    db.create("stored", "SELECT id, qty FROM items", target_lag="downstream")
    db.execute("""CREATE VIEW lower_view AS TABLE items; CREATE MATERIALIZED VIEW frozen AS TABLE items;
        SELECT freshet.create_live_view('live', 'stored');
        CREATE TABLE seen (number int, id int, qty int, weight int)""")
    views = ["frozen"]
    for number, query in enumerate(QUERIES.values()):
        db.execute(f"CREATE VIEW view_{number} AS {query}")
        views.append(f"view_{number}")
    for view in views:
        create(db, f"{view}_changes", view, show_initial_rows=True)
    chance = random.Random(1)
    for turn in range(6):
        db.execute(f"""DELETE FROM items WHERE id = {chance.randrange(8)};
            INSERT INTO items VALUES ({chance.randrange(8)}, {chance.randrange(8)}) ON CONFLICT DO NOTHING;
            UPDATE items SET qty = {chance.randrange(8)} WHERE id % 3 = {chance.randrange(3)}""")
        if turn % 2:
            db.execute("SELECT freshet.refresh('stored'); REFRESH MATERIALIZED VIEW frozen")
        stored = db.bag("TABLE stored")
        for number, view in enumerate(views):
            changes = f"SELECT {number}, id, qty, {WEIGHT} FROM {view}_changes"
            read = Counter(db.rows(changes))
            assert Counter(db.rows(f"INSERT INTO seen {changes} RETURNING *")) == read
            replayed = f"""SELECT id, qty FROM (SELECT id, qty, sum(weight) FROM seen WHERE number = {number}
                GROUP BY 1, 2) sums, generate_series(1, abs(sum))"""
            assert db.bag(replayed) == db.bag(f"TABLE {view}"), view
            assert not db.value(f"SELECT freshet.stream_has_data('{view}_changes')"), view
        assert db.bag("TABLE stored") == stored


def test_a_key_that_the_query_implies_pairs_updates(db, stocked):
    assert not has_data(db)
    db.execute("UPDATE items SET qty = qty - 15 WHERE id < 3; INSERT INTO items VALUES (4, 4), (5, -5)")
    assert has_data(db)
    assert shown(db) == [(1, 10, "DELETE"), (2, 5, "UPDATE_AFTER"), (2, 20, "UPDATE_BEFORE"), (4, 4, "INSERT")]


def test_versions_rise_from_batch_to_batch(db, stocked):
    db.execute("CREATE TABLE versions (version bigint)")
    for number in (4, 5):
        add(db, number)
        db.execute("INSERT INTO versions SELECT metadata$commit_version FROM changes")
    first, second = db.column("TABLE versions")
    assert 0 < first < second


@pytest.mark.parametrize("mode", ["append_only", "changelog"])
def test_the_modes_that_need_single_changes_are_refused(db, stocked, mode):
    with refused("0A000", naming=[mode, "net difference", "stocked"]):
        create(db, "other", "stocked", mode=mode)


def test_a_view_whose_rows_cannot_be_kept_is_refused(db, stocked):
    db.execute("CREATE TEMP VIEW brief AS TABLE items; CREATE VIEW above AS SELECT id FROM changes")
    db.execute("CREATE VIEW placed AS SELECT ctid FROM items")
    for view in ("brief", "above", "changes", "placed"):
        with refused("0A000", naming=[view]):
            create(db, "other", view)


def test_the_first_read_fixes_the_rows_and_later_changes_stay(db, connect, stocked):
    add(db, 4)
    with db.transaction():
        assert ids(db) == [4]
        connect().execute("DELETE FROM items WHERE id = 4; INSERT INTO items VALUES (5, 0)")
        db.execute(f"{CONSUME}; {CONSUME}")
        assert ids(db) == [4]
    assert ids(db, "sink") == [4, 4]
    assert shown(db) == [(4, 0, "DELETE"), (5, 0, "INSERT")]
    db.execute(CONSUME)
    assert (ids(db), has_data(db)) == ([], False)


def test_a_volatile_view_delivers_just_what_was_read(db, items):
    db.execute("CREATE VIEW dice AS SELECT id, random() AS qty FROM items")
    create(db, source="dice", key=["id"], show_initial_rows=True)
    with db.transaction():
        first = shown(db)
        assert shown(db) == first
        db.execute(ADVANCE)
    assert [row[:2] for row in shown(db) if row[2] == "UPDATE_BEFORE"] == [row[:2] for row in first]


def test_own_writes_show_after_their_commit(db, stocked):
    add(db, 4)
    with db.transaction():
        add(db, 5)
        db.execute("INSERT INTO items SELECT id + 10, 0 FROM changes")
    assert ids(db) == [5, 14]


def test_has_data_counts_own_writes_just_when_a_read_shows_them(db, stocked):
    with db.transaction():
        db.execute("INSERT INTO items SELECT generate_series(10, 1000), 0")
        assert (has_data(db), ids(db)) == (False, [])
        create(db, "newer", "stocked")
        add(db, 4)
        assert (db.value("SELECT freshet.stream_has_data('newer')"), ids(db, "newer")) == (True, [4])


def test_a_table_that_this_transaction_has_rewritten_does_not_look_empty(db, stocked):
    with db.transaction():
        db.execute("ALTER TABLE items ADD chance float DEFAULT random()")
        assert ids(db) == []


def test_a_rollback_keeps_the_changes(db, stocked):
    add(db, 4)
    db.execute(f"BEGIN; {CONSUME}; ROLLBACK")
    db.execute(f"BEGIN; SAVEPOINT s; {CONSUME}; ROLLBACK TO s; COMMIT")
    assert ids(db) == [4]
    db.execute(f"BEGIN; SAVEPOINT s; {CONSUME}; ROLLBACK TO s; {CONSUME}; COMMIT")
    assert (ids(db), ids(db, "sink")) == ([], [4])


def test_a_second_consumer_waits_and_gets_what_is_left(db, connect, stocked):
    second, reader = connect(), connect()
    add(db, 4)
    reader.execute("BEGIN; TABLE changes")
    with db.transaction():
        db.execute(CONSUME)
        add(connect(), 5)
        assert ids(connect()) == [4, 5]
        racing = in_background(second.execute, CONSUME)
        db.wait_until_blocking(second, racing)
    racing.result()
    assert ids(db, "sink") == [4, 5]
    with refused("40001"):
        reader.execute(CONSUME)


def test_an_older_snapshot_consumes_only_what_it_sees(db, connect, stocked):
    add(db, 4)
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    add(connect(), 5)
    db.execute(f"{CONSUME}; COMMIT")
    assert (ids(db, "sink"), ids(db)) == ([4], [5])


def test_a_truncation_after_the_snapshot_is_not_taken_for_older_deletes(db, connect, stocked):
    other = connect()
    with other.transaction():
        other.execute("TRUNCATE items; INSERT INTO items VALUES (1, 10), (2, 20)")
        reading = in_background(ids, db)
        other.wait_until_blocking(db, reading)
    assert reading.result() == [3]


def test_a_write_consumes_what_its_function_or_its_trigger_reads(db, stocked):
    db.execute("""CREATE FUNCTION pending() RETURNS SETOF int LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY SELECT id FROM changes; END'""")
    add(db, 4)
    db.execute("INSERT INTO items SELECT pending() + 10, 0")
    assert ids(db) == [14]
    db.execute("INSERT INTO sink SELECT pending()")
    assert (ids(db), ids(db, "sink"), has_data(db)) == ([], [14], False)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("in_same_session", [True, False])
def test_advancing_in_a_later_transaction_acknowledges_just_what_was_read(db, connect, items, rows, in_same_session):
    # The larger read does not fit into memory.
    db.execute("CREATE VIEW padded AS SELECT *, repeat(id::text, 2000) FROM items")
    create(db, source="padded")
    db.execute(f"INSERT INTO items SELECT generate_series(4, {3 + rows}), 0")
    assert db.value("SELECT count(*) FROM changes WHERE repeat = repeat(id::text, 2000)") == rows
    db.execute("UPDATE items SET qty = 1 WHERE id = 4")
    (db if in_same_session else connect()).execute(ADVANCE)
    assert shown(db) == [(4, 0, "UPDATE_BEFORE"), (4, 1, "UPDATE_AFTER")]
    db.execute(ADVANCE)
    assert ids(db) == []


UNDONE = [
    "TRUNCATE items",
    "ALTER TABLE items ADD note text; DELETE FROM items",
    "CREATE OR REPLACE VIEW stocked AS SELECT id, qty FROM items WHERE qty > 100",
]


@pytest.mark.parametrize("undone", UNDONE)
def test_what_a_savepoint_has_undone_is_not_consumed(db, stocked, undone):
    add(db, 4)
    db.execute(f"BEGIN; SAVEPOINT trial; {undone}")
    assert ids(db) == [1, 2, 3]
    db.execute(f"ROLLBACK TO trial; {CONSUME}; COMMIT")
    assert (ids(db, "sink"), ids(db)) == ([4], [])


@pytest.mark.parametrize("in_same_session", [True, False])
def test_what_a_rollback_has_undone_is_not_acknowledged(db, connect, stocked, in_same_session):
    add(db, 4)
    db.execute("BEGIN; TRUNCATE items; TABLE changes; ROLLBACK")
    (db if in_same_session else connect()).execute(ADVANCE)
    assert ids(db) == [4]


def test_a_committed_read_of_own_writes_is_acknowledged(db, stocked):
    db.execute("BEGIN; TRUNCATE items; TABLE changes; COMMIT")
    add(db, 4)
    db.execute(ADVANCE)
    assert ids(db) == [4]


@pytest.fixture
def claims(db):
    """A view that changes while nothing commits."""
    db.execute("""CREATE VIEW claims AS
        SELECT objid::int AS id FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid IN (1, 2)""")
    create(db, source="claims")


def test_an_empty_read_does_not_stand_for_a_later_one_under_the_same_snapshot(db, connect, claims):
    assert ids(db) == []
    db.execute("SELECT pg_advisory_lock(1)")
    assert ids(db) == [1]
    connect().execute(ADVANCE)
    assert ids(db) == []


def test_another_clients_read_under_the_same_snapshot_is_not_acknowledged(db, connect, claims):
    other = connect()
    db.execute("SELECT pg_advisory_lock(1)")
    assert ids(db) == [1]
    db.execute("SELECT pg_advisory_lock(2)")
    assert ids(other) == [1, 2]
    # A pool gives the first client the other's session.
    other.execute(ADVANCE)
    assert ids(db) == [2]


def test_advancing_without_a_read_skips_all(db, stocked):
    add(db, 4)
    db.execute(ADVANCE)
    assert (ids(db), has_data(db)) == ([], False)


def test_a_backlog_that_no_log_shows_is_unknown(db, items):
    db.execute("CREATE MATERIALIZED VIEW frozen AS TABLE items")
    create(db, source="frozen")
    add(db, 4)
    db.execute("REFRESH MATERIALIZED VIEW frozen")
    assert db.row("SELECT has_data, pending_rows FROM freshet.streams") == (None, None)
    assert ids(db) == [4]


def test_a_read_writes_nothing_and_keeps_no_lock_below_the_view(db, connect, stocked):
    add(db, 4)
    db.execute("BEGIN READ ONLY")
    assert (ids(db), has_data(db)) == ([4], True)
    assert db.value("SELECT pg_current_xact_id_if_assigned()") is None
    connect().execute(f"SET lock_timeout = '5s'; ALTER TABLE items ADD note text; {CONSUME}; TRUNCATE items")
    assert ids(db) == [4]


def test_a_row_that_fails_the_view_fails_the_next_read_only(db, connect, items):
    db.execute("CREATE VIEW shares AS SELECT id, 60 / qty AS qty FROM items")
    create(db, source="shares")
    db.execute("INSERT INTO items VALUES (4, 1)")
    with db.transaction():
        assert ids(db) == [4]
        add(connect(), 5)
        db.execute(CONSUME)
    with refused("22012"):
        ids(db)
    assert has_data(db)
    db.execute("UPDATE items SET qty = 2 WHERE id = 5")
    assert shown(db) == [(5, 30, "INSERT")]


def test_reading_and_consuming_cost_what_the_change_costs(db, items):
    db.execute("""INSERT INTO items SELECT n, n % 100 FROM generate_series(4, 20000) n; ANALYZE items;
        CREATE VIEW sums AS SELECT a.id / 4 AS id, sum(b.qty) AS qty FROM items a JOIN items b USING (id) GROUP BY 1""")
    create(db, source="sums")
    db.execute("UPDATE items SET qty = -1 WHERE id = 400")
    with whole_query_runs(db) as causes, counting(db) as read:
        db.execute("UPDATE items SET qty = -1 WHERE id = 800")
        db.execute(CONSUME)
    assert (ids(db, "sink"), ids(db), causes) == ([100, 100], [200, 200], [])
    assert read.rows < 500


def test_a_task_runs_when_the_view_has_changed(db, stocked):
    db.execute(
        "SELECT freshet.create_task('load', %s, '100 ms', condition => %s), freshet.resume_task('load')",
        [CONSUME, "freshet.stream_has_data('changes')"],
    )
    add(db, 4)
    db.wait_for("EXISTS (TABLE sink) AND NOT freshet.stream_has_data('changes')")
    assert ids(db, "sink") == [4]


def test_snowflakes_statement_creates_one(db, stocked):
    db.execute("SELECT freshet.run('CREATE OR REPLACE STREAM changes ON VIEW stocked SHOW_INITIAL_ROWS = TRUE')")
    assert ids(db) == [1, 2, 3]
