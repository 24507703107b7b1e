"""Scheduled refreshes commit one by one, and each table still sees all its sources at one moment."""

import pytest

from harness.gate import GATE, close_gate, open_gate, wait_at_gate

OFTEN = "100 ms"
TOTAL = "SELECT coalesce(sum(amount), 0) AS total FROM"
GATED_TOTAL = "SELECT coalesce(sum(gate(amount)), 0) AS total FROM"


@pytest.fixture(autouse=True)
def books(db):
    db.execute(f"""{GATE}; CREATE TABLE entries (amount int); CREATE TABLE receipts (amount int);
        CREATE TABLE rates AS SELECT 1 AS rate; INSERT INTO entries VALUES (1); INSERT INTO receipts VALUES (1)""")


def book(db):
    db.execute("INSERT INTO entries VALUES (1); INSERT INTO receipts VALUES (1)")


def create_balance(db, query, **options):
    """A refresh that saw its two sides at different moments would fail."""
    db.create("balance", f"SELECT one.total, one.total - other.total AS rest FROM {query}", target_lag=OFTEN, **options)
    db.execute("ALTER TABLE balance ADD CHECK (rest = 0)")


def assert_balanced(db):
    db.wait_for("total = (SELECT count(*) FROM entries) FROM balance")
    assert db.rows("SELECT name, error FROM freshet.refresh_history WHERE state <> 'succeeded'") == []


READERS = {
    "one_table": "SELECT gate(amount) FROM staged",
    "two_sources": "SELECT gate(staged.amount) FROM staged, received",
    "diamond": "SELECT gate(staged.amount) FROM staged, summed",
    "quiet_plain_table": "SELECT gate(amount * rate) FROM staged, rates",
    "the_source_too": "SELECT gate(amount) FROM staged UNION ALL TABLE entries",
}


@pytest.mark.parametrize("query", READERS.values(), ids=READERS)
def test_slow_readers_run_side_by_side_and_hold_up_no_table_upstream(db, query):
    db.create("staged", "TABLE entries", target_lag=OFTEN)
    db.create("received", "TABLE receipts", target_lag="downstream")
    db.create("summed", f"{TOTAL} entries", target_lag=OFTEN)
    db.create("counted", "SELECT count(*) FROM staged", target_lag=OFTEN)
    for name in ("left_mart", "right_mart"):
        db.create(name, query, target_lag="300 ms")
    close_gate(db)
    book(db)
    wait_at_gate(db, 2)
    for count in (3, 4):
        book(db)
        db.wait_for(f"count = {count} AND total = {count} FROM counted, summed")
    assert db.status("left_mart").data_timestamp < db.value("SELECT min(started_at) FROM freshet.activity")
    open_gate(db)
    db.wait_for("bool_and(lag = '0') FROM freshet.dynamic_tables WHERE target_lag <> 'downstream'")
    db.assert_same("left_mart")
    db.assert_same("right_mart")


@pytest.mark.parametrize("other", ["entries", "receipts"])
def test_two_paths_meet_at_one_moment_though_a_write_comes_between_them(db, other):
    db.create("one", f"{GATED_TOTAL} entries", target_lag="downstream")
    db.create("other", f"{TOTAL} {other}", target_lag=OFTEN)
    create_balance(db, "one, other")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    book(db)
    open_gate(db)
    assert_balanced(db)


def test_a_plain_source_that_changes_after_the_table_upstream_was_refreshed_is_not_read_ahead(db):
    db.create("staged", "TABLE entries", target_lag="downstream")
    db.create("one", f"{GATED_TOTAL} staged", target_lag="downstream")
    create_balance(db, f"one, ({TOTAL} entries) other")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    book(db)
    open_gate(db)
    assert_balanced(db)


def test_a_table_that_a_function_reads_is_not_read_ahead(db):
    db.execute(
        f"CREATE FUNCTION booked() RETURNS numeric STABLE LANGUAGE plpgsql AS 'BEGIN RETURN ({TOTAL} entries); END'"
    )
    db.create("one", f"{GATED_TOTAL} entries", target_lag="downstream")
    create_balance(db, "one, (SELECT booked() AS total) other", refresh_mode="full")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    book(db)
    open_gate(db)
    assert_balanced(db)


def test_a_wave_that_a_restart_cuts_short_leaves_no_side_ahead(db):
    db.create("staged", "TABLE entries", target_lag="downstream")
    db.create("one", f"{GATED_TOTAL} staged", target_lag="downstream")
    db.create("other", f"{TOTAL} staged", target_lag="downstream")
    create_balance(db, "one, other")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    db.wait_for("total = 2 FROM other")
    book(db)
    db.execute("""SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
        WHERE backend_type = 'freshet scheduler' AND datname = current_database()""")
    open_gate(db)
    assert_balanced(db)


def test_a_live_view_has_one_moment_while_a_wave_is_half_done(db):
    db.create("staged", "TABLE entries", target_lag="downstream")
    db.create("one", f"{GATED_TOTAL} staged", target_lag="downstream")
    db.create("other", f"{TOTAL} staged", target_lag="downstream")
    create_balance(db, "one, other")
    db.execute("SELECT freshet.create_live_view('balance_now', 'balance')")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    db.wait_for("total = 2 FROM other")
    book(db)
    # The session that has closed the gate can pass it.
    assert db.rows("TABLE balance_now") == [(3, 0)]
    assert db.rows("TABLE balance") == [(1, 0)]


def test_a_call_that_moves_one_side_of_a_diamond_on_is_noticed(db):
    db.create("staged", "TABLE entries", target_lag="downstream")
    db.create("one", f"{GATED_TOTAL} staged", target_lag="downstream")
    create_balance(db, f"one, ({TOTAL} staged) other")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    book(db)
    assert db.refresh("staged").action == "incremental"
    open_gate(db)
    assert_balanced(db)


def test_a_table_that_fails_does_not_take_back_the_refresh_upstream(db):
    db.create("staged", "TABLE entries", target_lag="downstream")
    db.create("ratios", "SELECT 1 / amount AS ratio FROM staged", target_lag=OFTEN)
    db.execute("INSERT INTO entries VALUES (0)")
    db.wait_for("EXISTS (SELECT FROM freshet.refresh_history WHERE state = 'failed')")
    db.assert_same("staged")


def test_data_is_as_old_as_its_first_refresh_through_many_layers(db):
    db.create("layer_0", "SELECT gate(amount) AS amount FROM entries", target_lag="downstream")
    for layer in range(1, 20):
        db.create(f"layer_{layer}", f"TABLE layer_{layer - 1}", target_lag=OFTEN if layer == 19 else "downstream")
    close_gate(db)
    book(db)
    wait_at_gate(db)
    open_gate(db)
    db.wait_for("count(*) = 2 FROM layer_19")
    assert db.rows("""SELECT count(DISTINCT started_at), count(DISTINCT data_timestamp)
        FROM freshet.refresh_history WHERE started_by = 'scheduler'""") == [(20, 1)]


def test_a_row_that_froze_and_was_purged_upstream_is_kept(db):
    db.execute("CREATE TABLE cases (id int PRIMARY KEY, state text); INSERT INTO cases VALUES (1, 'open'), (2, 'open')")
    db.create("staged", "TABLE cases", target_lag="downstream")
    db.create("archive", "TABLE staged", target_lag=OFTEN, immutable_where="state = 'closed'")
    db.execute("SELECT freshet.suspend('archive')")
    db.execute("UPDATE cases SET state = 'closed' WHERE id = 1")
    db.execute("DELETE FROM cases")
    db.execute("SELECT freshet.resume('archive')")
    db.wait_for("NOT EXISTS (SELECT FROM archive WHERE state = 'open')")
    db.assert_same("archive", "VALUES (1, 'closed')")


def test_a_history_records_each_state_of_a_table_upstream(db):
    db.create("summed", f"SELECT 1 AS id, * FROM ({TOTAL} entries) summed", target_lag="downstream")
    db.execute("SELECT freshet.create_history('sums', 'summed', key => '{id}', target_lag => %s)", [OFTEN])
    for total in (2, 3):
        book(db)
        db.wait_for(f"EXISTS (SELECT FROM sums WHERE total = {total})")
    assert db.column("SELECT total FROM sums ORDER BY valid_from") == [1, 2, 3]
    assert db.rows("SELECT * FROM freshet.check_history('sums')") == []
