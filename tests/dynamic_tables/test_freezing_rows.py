"""A row gets every change up to the moment at which it comes to meet `immutable_where`, and none after it."""

import pytest

from harness.connection import refused

POLLS = "SELECT poll, closes, sum(n) AS total FROM votes GROUP BY poll, closes"
MODES = pytest.mark.parametrize("mode", ["incremental", "full"])
KEYS = pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["key", "no_key"])


def open_cases(db, mode, key):
    db.execute(f"""CREATE TABLE raw_cases (id int {key}, state text, verdict text);
        INSERT INTO raw_cases VALUES (1, 'open', NULL), (2, 'closed', 'old'), (3, 'closed', 'old')""")
    db.create("cases", "TABLE raw_cases", refresh_mode=mode, immutable_where="state = 'closed'")


def cases(db):
    db.refresh("cases")
    assert db.row("SELECT * FROM freshet.verify('cases')") == (0, 0)
    return db.rows("SELECT id, verdict FROM cases ORDER BY 1, 2")


@MODES
@KEYS
def test_the_update_that_freezes_a_row_is_its_last(db, mode, key):
    open_cases(db, mode, key)
    db.execute(
        "UPDATE raw_cases SET state = 'closed', verdict = 'new' WHERE id < 3; DELETE FROM raw_cases WHERE id = 3"
    )
    assert cases(db) == [(1, "new"), (2, "old"), (3, "old")]
    db.execute("UPDATE raw_cases SET verdict = 'newer'")
    assert cases(db) == [(1, "new"), (2, "old"), (3, "old")]


@MODES
@KEYS
def test_a_row_that_came_and_froze_between_two_refreshes_is_inserted(db, mode, key):
    open_cases(db, mode, key)
    db.execute("INSERT INTO raw_cases VALUES (4, 'open', NULL)")
    db.execute("UPDATE raw_cases SET state = 'closed', verdict = 'quick' WHERE id = 4")
    assert cases(db) == [(1, None), (2, "old"), (3, "old"), (4, "quick")]


@MODES
@KEYS
def test_a_row_that_never_was_mutable_is_left_out(db, mode, key):
    open_cases(db, mode, key)
    db.execute("INSERT INTO raw_cases VALUES (4, 'closed', 'late')")
    db.execute("UPDATE raw_cases SET verdict = 'pending' WHERE id = 1")
    assert cases(db) == [(1, "pending"), (2, "old"), (3, "old")]


@pytest.mark.parametrize("query", ["TABLE raw_cases", "SELECT id + 0 AS id, state, verdict FROM raw_cases"])
def test_a_purged_row_that_is_loaded_again_is_not_inserted_twice(db, query):
    open_cases(db, "incremental", "PRIMARY KEY")
    db.create("cases", query, or_replace=True)
    db.execute("ALTER TABLE cases ADD UNIQUE (id); DELETE FROM raw_cases WHERE id = 2; SELECT freshet.refresh('cases')")
    db.execute("INSERT INTO raw_cases VALUES (2, 'closed', 'again')")
    db.execute("UPDATE raw_cases SET verdict = 'and again' WHERE id = 2")
    assert cases(db) == [(1, None), (2, "old"), (3, "old")]


@pytest.mark.parametrize(
    "freeze",
    [
        "SELECT freshet.alter_dynamic_table('cases', immutable_where => 'id < 9')",
        """SELECT freshet.create_dynamic_table('cases', 'TABLE raw_cases', immutable_where => 'id < 9',
            or_replace => true)""",
    ],
)
def test_a_new_condition_freezes_rows_with_the_changes_that_were_pending(db, freeze):
    open_cases(db, "incremental", "PRIMARY KEY")
    db.execute("UPDATE raw_cases SET verdict = 'in time' WHERE id = 1")
    db.execute(freeze)
    db.execute("UPDATE raw_cases SET verdict = 'too late'")
    assert cases(db)[0] == (1, "in time")


@pytest.mark.parametrize("query", ["TABLE raw_cases", "SELECT * FROM raw_cases WHERE id > 0"])
def test_replacing_keeps_the_condition_unless_it_is_cleared(db, query):
    open_cases(db, "incremental", "PRIMARY KEY")
    db.execute("DELETE FROM raw_cases WHERE id = 2")
    db.create("cases", query, or_replace=True)
    assert len(cases(db)) == 3
    db.create("cases", query, or_replace=True, immutable_where="")
    assert len(cases(db)) == 2


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [
        ("'Upper Meadow'", "text", "varchar(5)"),
        ("1.25", "numeric", "int"),
        ("'x'", "text", "int"),
        ("now()", "timestamp", "date"),
    ],
)
def test_a_narrower_type_cuts_no_value_of_an_immutable_row(db, column, old, new):
    db.execute(
        f"CREATE TABLE deeds AS SELECT 1999 AS year, {column}::{old} AS detail; CREATE TABLE kept AS TABLE deeds"
    )
    db.create("archive", "TABLE deeds", immutable_where="year < 2000")
    db.execute(f"DELETE FROM deeds; ALTER TABLE deeds ALTER detail TYPE {new} USING NULL")
    with refused("55000", naming=["archive", "detail", "immutable"]):
        db.refresh("archive")
    with refused("55000", naming=["archive", "detail", "immutable"]):
        db.create("archive", "SELECT * FROM deeds WHERE true", or_replace=True)
    db.create("archive", f"SELECT year, detail::text::{old} FROM deeds", or_replace=True, refresh_mode="auto")
    db.check("archive", "TABLE kept")


def open_polls(db, *seconds):
    """One vote in each poll, which closes after so many seconds. Gives the time at which the polls open."""
    db.execute("CREATE TABLE votes (poll int, closes timestamptz, n int, voter text)")
    for poll, wait in enumerate(seconds):
        db.execute("INSERT INTO votes VALUES (%s, now() + %s * interval '1 s', 1)", [poll, wait])
    db.execute("CREATE TABLE ballots AS TABLE votes")


def vote(db, n):
    db.execute("INSERT INTO votes SELECT poll, closes, %s FROM ballots", [n])


def wait_until_closed(db, poll):
    if db.value("SELECT closes < now() FROM ballots WHERE poll = %s", [poll]):
        pytest.skip("the machine was too slow to vote before the poll closed")
    db.wait_for(f"closes < now() FROM ballots WHERE poll = {poll}")


def test_a_row_that_the_clock_freezes_has_the_changes_up_to_that_moment(db):
    open_polls(db, 3, 4, 3600)
    for mode in ["incremental", "full"]:
        db.create(f"polls_{mode}", POLLS, refresh_mode=mode, immutable_where="closes < now()")
    vote(db, 10)
    wait_until_closed(db, 0)
    vote(db, 100)
    wait_until_closed(db, 1)
    db.execute("DELETE FROM votes WHERE n = 1")
    for mode in ["incremental", "full"]:
        assert db.refresh(f"polls_{mode}").action == mode
        assert db.column(f"SELECT total FROM polls_{mode} ORDER BY poll") == [11, 111, 110]
    db.execute("DELETE FROM votes")
    assert db.work("polls_incremental") == ("incremental", 0, 1)


def test_changes_on_one_side_of_the_moment_need_no_recompute(db):
    open_polls(db, 3)
    db.create("staged", "TABLE votes", target_lag="downstream")
    for name, source in [("early", "votes"), ("through", "staged")]:
        db.create(name, POLLS.replace("votes", source), immutable_where="closes < now()")
    vote(db, 10)
    db.create("late", POLLS, immutable_where="closes < now()")
    wait_until_closed(db, 0)
    assert [db.work(name) for name in ["early", "through"]] == [("incremental", 1, 1)] * 2
    db.execute("DELETE FROM votes")
    assert [db.work(name) for name in ["early", "through", "late"]] == [("incremental", 0, 0)] * 3
    assert db.column("SELECT total FROM (TABLE early UNION ALL TABLE through UNION ALL TABLE late) t") == [11] * 3


def test_a_row_that_the_clock_releases_is_brought_up_to_date(db):
    open_polls(db, 3)
    db.create("polls", POLLS, refresh_mode="auto", immutable_where="closes > now()")
    vote(db, 10)
    assert db.work("polls") == ("full", 0, 0)
    wait_until_closed(db, 0)
    db.check("polls")


def test_only_a_condition_that_can_release_a_row_costs_a_recompute(db):
    open_polls(db, 3600)
    modes = {
        "closes < now() - interval '1 day' OR poll = 0": "incremental",
        "NOT closes::date >= current_date - 30": "incremental",
        "date_trunc('month', now() AT TIME ZONE 'UTC') > closes AT TIME ZONE 'UTC'": "incremental",
        "age(closes) > '1 year' AND now() - closes > '1 day'": "incremental",
        "total < extract(epoch FROM now()) * 1000": "incremental",
        "closes > now()": "full",
        "closes::date = current_date": "full",
        "closes BETWEEN now() - interval '2 days' AND now()": "full",
        "poll < extract(hour FROM now())": "full",
        "closes::time < localtime": "full",
    }
    for number, (condition, mode) in enumerate(modes.items()):
        name = db.create(f"polls_{number}", POLLS, refresh_mode="auto", immutable_where=condition)
        assert db.status(name).refresh_mode == mode, condition
    with refused("0A000", naming=["immutable_where", "time"]):
        db.create("strict", POLLS, immutable_where="closes > now()")
