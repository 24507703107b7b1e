"""A history has each state that was committed and no other, also where its log falls short and when it ends."""

import pytest

from harness.connection import refused
from harness.waiting import in_background

CREATE = "SELECT freshet.create_history('hist', 'doors', target_lag => 'manual')"
PAINT = "UPDATE doors SET colour = '{}' WHERE id = 1".format


@pytest.fixture
def doors(db):
    db.execute("CREATE TABLE doors (id int PRIMARY KEY, colour text); INSERT INTO doors VALUES (1, 'red')")


@pytest.fixture
def hist(db, doors):
    db.execute(CREATE)


def stored(db):
    return db.column("SELECT colour FROM hist WHERE id = 1 ORDER BY valid_from")


def colours(db):
    db.refresh("hist")
    assert db.rows("SELECT * FROM freshet.check_history('hist')") == []
    db.assert_same("doors", f"SELECT {db.value(COLUMNS)} FROM hist WHERE is_current")
    return stored(db)


COLUMNS = """SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = 'doors'::regclass AND attnum > 0 AND NOT attisdropped"""


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("is_changed_again", [False, True])
@pytest.mark.parametrize(
    ("before", "within"),
    [
        ("ALTER TABLE doors ADD height int", ""),
        ("ALTER TABLE doors DISABLE TRIGGER ALL", ""),
        ("", "ALTER TABLE doors ADD height int"),
        ("", "ALTER TABLE doors DISABLE TRIGGER ALL"),
        ("", "ALTER TABLE doors ALTER id TYPE bigint"),
        ("ALTER TABLE doors ADD height int", "TRUNCATE doors; INSERT INTO doors VALUES (1, 'bare')"),
    ],
)
def test_a_comparison_leaves_out_the_callers_own_writes(db, hist, before, within, is_changed_again, isolation):
    db.execute(before)
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}; {within}; {PAINT('primer')}")
    for _ in range(2):
        db.refresh("hist")
        assert db.rows("SELECT colour, is_current FROM hist") == [("red", True)]
    if is_changed_again:
        db.execute(PAINT("blue"))
    db.execute("COMMIT")
    assert colours(db) == ["red", "blue" if is_changed_again else "primer"]
    assert db.refresh("hist").action == "no_data"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (PAINT("primer"), PAINT("blue"), ["blue"]),
        (PAINT("primer"), "DELETE FROM doors", []),
        (PAINT("primer"), "", ["primer"]),
        ("", PAINT("blue"), ["red", "blue"]),
    ],
)
def test_creation_keeps_no_write_that_its_transaction_takes_back(db, doors, before, after, expected):
    db.execute(f"BEGIN; {before}; {CREATE}; {after}; COMMIT")
    db.execute("DELETE FROM doors")
    db.execute("INSERT INTO doors VALUES (1, 'green')")
    assert colours(db) == [*expected, "green"]


def test_a_key_has_its_states_again_once_it_is_in_one_row(db, hist):
    db.execute("ALTER TABLE doors DROP CONSTRAINT doors_pkey")
    for change in [
        "INSERT INTO doors VALUES (1, 'blue')",
        "DELETE FROM doors WHERE colour = 'red'",
        PAINT("green"),
        "DELETE FROM doors",
        "INSERT INTO doors VALUES (1, 'white'), (1, 'black')",
        "DELETE FROM doors WHERE colour = 'black'",
        PAINT("grey"),
    ]:
        db.execute(change)
    assert colours(db) == ["red", "blue", "green", "white", "grey"]


def test_the_states_after_a_delete_that_was_not_captured_are_kept(db, hist):
    db.execute("ALTER TABLE doors DISABLE TRIGGER ALL; DELETE FROM doors; ALTER TABLE doors ENABLE TRIGGER ALL")
    db.execute("INSERT INTO doors VALUES (1, 'blue')")
    db.execute(PAINT("green"))
    assert colours(db) == ["red", "blue", "green"]


def test_a_large_source_has_each_new_default_from_its_commit(db, doors):
    db.execute("INSERT INTO doors SELECT generate_series(2, 101000); ANALYZE doors")
    db.execute(CREATE)
    moments = {}
    for change in [
        "ALTER TABLE doors ADD height int DEFAULT 2",
        "UPDATE doors SET height = 3 WHERE id = 1; INSERT INTO doors VALUES (0)",
        "ALTER TABLE doors ADD width int DEFAULT 1",
        "DELETE FROM doors WHERE id = 2",
    ]:
        db.execute(change)
        rows = db.column("SELECT jsonb_strip_nulls(to_jsonb(doors)) FROM doors WHERE id < 4 ORDER BY id")
        moments[db.value("SELECT clock_timestamp()")] = rows
    assert db.value("SELECT sum(rows) FROM freshet.change_logs") < 100
    db.execute("SET statement_timeout = 0")
    db.refresh("hist")
    for moment, rows in moments.items():
        assert rows == db.column(
            """SELECT jsonb_strip_nulls(to_jsonb(found)) FROM (
                SELECT id, colour, height, width FROM freshet.as_of(NULL::hist, %s) WHERE id < 4) found ORDER BY id""",
            [moment],
        )


@pytest.mark.parametrize("is_suspended", [False, True])
@pytest.mark.parametrize("end", ["SELECT freshet.detach('hist')", "DROP EXTENSION freshet CASCADE"])
def test_a_history_ends_with_all_that_was_committed(db, hist, end, is_suspended):
    if is_suspended:
        db.execute("SELECT freshet.suspend('hist')")
    db.execute(PAINT("blue"))
    db.execute(PAINT("green"))
    db.execute(end)
    assert stored(db) == ["red", "blue", "green"]


def test_detaching_records_the_writer_that_it_waited_for(db, connect, hist):
    writer = connect()
    with writer.transaction():
        writer.execute(PAINT("blue"))
        detach = in_background(db.execute, "SELECT freshet.detach('hist')")
        writer.wait_until_blocking(db, detach)
    detach.result()
    assert stored(db) == ["red", "blue"]


def test_detaching_is_refused_while_states_cannot_be_recorded(db, hist):
    db.execute("ALTER TABLE hist ADD CONSTRAINT no_blue CHECK (colour <> 'blue')")
    db.execute(PAINT("blue"))
    with refused("55000", ["hist", "no_blue"]):
        db.execute("SELECT freshet.detach('hist')")


def test_a_history_whose_source_is_gone_can_be_detached(db, hist):
    db.execute(PAINT("blue"))
    db.execute("DROP TABLE doors CASCADE")
    db.execute("SELECT freshet.detach('hist')")
    assert stored(db) == ["red", "blue"]


def test_pending_states_are_recorded_by_the_options_of_their_time(db, hist):
    db.execute(PAINT("blue"))
    db.execute("SELECT freshet.create_history('hist', 'doors', track_columns => '{id}', or_replace => true)")
    assert colours(db) == ["red", "blue"]


UNCAPTURED = f"ALTER TABLE doors DISABLE TRIGGER ALL; {PAINT('blue')}; ALTER TABLE doors ENABLE TRIGGER ALL"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("within", ["", "LOCK TABLE doors", "ALTER TABLE doors ALTER colour SET DEFAULT 'bare'"])
def test_the_first_refresh_after_uncaptured_writes_has_the_present_state(db, hist, within, isolation):
    db.execute(UNCAPTURED)
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}; {within}")
    assert db.refresh("hist").action == "full"
    db.execute("COMMIT")
    assert stored(db) == ["red", "blue"]
    assert db.refresh("hist").action == "no_data"


@pytest.mark.parametrize("ending", ["SELECT freshet.detach('hist')", "DROP EXTENSION freshet CASCADE"])
def test_a_history_that_ends_after_uncaptured_writes_has_the_present_state(db, hist, ending):
    db.execute(UNCAPTURED)
    db.execute(ending)
    assert stored(db) == ["red", "blue"]


@pytest.mark.parametrize("within", ["TRUNCATE doors", "ALTER TABLE doors ADD height int DEFAULT 2"])
def test_detaching_is_refused_while_the_committed_rows_are_needed_and_out_of_reach(db, hist, within):
    db.execute(UNCAPTURED)
    db.execute(f"BEGIN; {within}")
    assert "waits for this transaction" in db.refresh("hist").reason
    with refused("55000", ["hist", "doors"]):
        db.execute("SELECT freshet.detach('hist')")
    db.execute("ROLLBACK")
    assert colours(db) == ["red", "blue"]


def test_detaching_is_refused_if_the_comparison_fails(db, hist):
    db.execute("ALTER TABLE hist ADD CONSTRAINT no_blue CHECK (colour <> 'blue')")
    db.execute(UNCAPTURED)
    with refused("55000", ["hist", "no_blue"]):
        db.execute("SELECT freshet.detach('hist')")
