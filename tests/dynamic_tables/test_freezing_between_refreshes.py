"""One refresh after many commits leaves the immutable rows that a refresh after each commit would have left."""

import random

import pytest

from harness.connection import refused
from harness.cost import counting

CLOSED = "state = 'closed'"
MODES = pytest.mark.parametrize("mode", ["incremental", "full"])
POLLS = "SELECT closes, sum(n) AS total FROM {} GROUP BY closes"


@pytest.fixture
def cases(db):
    db.execute("""CREATE TABLE cases (id int PRIMARY KEY, state text, score int, court int);
        CREATE TABLE fees (case_id int, amount int); CREATE INDEX ON fees (case_id);
        CREATE TABLE courts (court int PRIMARY KEY, judge int);
        INSERT INTO cases VALUES (1, 'open', 0, 1); INSERT INTO courts VALUES (1, 1)""")


@MODES
@pytest.mark.parametrize(
    "query",
    [
        "TABLE cases",
        "TABLE staged",
        "SELECT id + 0 AS id, state, score FROM cases",
        "SELECT id, state, max(score) AS score FROM cases GROUP BY id, state",
        "SELECT id, state, score, count(amount) FROM cases LEFT JOIN fees ON case_id = id GROUP BY id",
        "SELECT id, state, score FROM cases WHERE date '3000-01-01' + court > current_date",
    ],
)
@pytest.mark.parametrize("later", ["DELETE FROM cases", "UPDATE cases SET score = 2", "TRUNCATE cases"])
def test_a_row_keeps_the_values_with_which_it_froze(db, cases, mode, query, later):
    db.create("staged", "TABLE cases", target_lag="downstream")
    db.create("result", query, refresh_mode=mode, immutable_where=CLOSED)
    db.execute("UPDATE cases SET state = 'closed', score = 1")
    db.execute(later)
    assert db.work("result") == (mode, 1, 1)
    assert db.rows("SELECT id, state, score FROM result") == [(1, "closed", 1)]


@pytest.mark.parametrize("query", ["TABLE cases", "TABLE staged_twice"])
def test_a_row_that_came_froze_and_went_between_two_refreshes_is_kept(db, cases, query):
    db.create("staged", "TABLE cases", target_lag="downstream")
    db.create("staged_twice", "TABLE staged", target_lag="downstream")
    db.create("result", query, immutable_where=CLOSED)
    db.execute("INSERT INTO cases VALUES (2, 'open', 0, 1)")
    db.execute("UPDATE cases SET state = 'closed' WHERE id = 2")
    with db.transaction():
        db.execute("DELETE FROM cases WHERE id = 2")
        assert db.work("result") == ("incremental", 1, 0)
    assert db.rows("SELECT id, state FROM result ORDER BY id") == [(1, "open"), (2, "closed")]
    assert db.refresh("result").action == "no_data"


def test_a_case_that_is_reopened_and_closed_again_keeps_its_first_closed_row(db, cases):
    db.create("result", "TABLE cases", immutable_where=CLOSED)
    db.execute("ALTER TABLE result ADD PRIMARY KEY (id)")
    for state in ["closed", "open", "closed"]:
        db.execute("UPDATE cases SET state = %s, score = score + 1", [state])
    db.refresh("result")
    assert db.rows("SELECT state, score FROM result") == [("closed", 1)]


def test_a_new_condition_applies_to_the_commits_right_after_it(db, cases):
    db.create("result", "TABLE cases")
    db.execute("SELECT freshet.alter_dynamic_table('result', immutable_where => %s)", [CLOSED])
    db.execute("UPDATE cases SET state = 'closed'")
    db.execute("DELETE FROM cases")
    db.refresh("result")
    assert db.column("SELECT state FROM result") == ["closed"]


def test_a_state_that_raises_an_error_does_not_stop_the_table_once_it_is_corrected(db, cases):
    db.create("result", "SELECT id, state, 10 / (score + 1) AS share FROM cases", immutable_where=CLOSED)
    db.execute("UPDATE cases SET score = -1")
    db.execute("UPDATE cases SET score = 1, state = 'closed'")
    assert db.check("result") == "full"


QUERIES = {
    "rows": ("TABLE cases", CLOSED),
    "upstream": ("SELECT id, state, score FROM staged WHERE score <> 3", CLOSED),
    "dimension": ("SELECT id, state, score, judge FROM cases JOIN courts USING (court)", CLOSED),
    "details": (
        "SELECT id, state, sum(amount), count(*) FROM cases LEFT JOIN fees ON case_id = id GROUP BY id, state",
        CLOSED,
    ),
    "by_key": ("SELECT id, state, score, sum(amount) FROM cases LEFT JOIN fees ON case_id = id GROUP BY id", CLOSED),
    "clock": ("SELECT id, state, score FROM cases WHERE date '3000-01-01' + court > now()", CLOSED),
    "threshold": ("SELECT case_id, sum(amount) AS total FROM fees GROUP BY case_id", "total > 12"),
    "latest": ("SELECT DISTINCT ON (case_id) * FROM fees ORDER BY case_id, amount DESC", "amount > 7"),
    "unsliced": ("SELECT count(*) AS fees FROM fees", "fees > 9"),
}


def random_commits(chance):
    """No case is opened again, and no fee shrinks, so each row freezes once."""
    for new_id in range(2, 60):
        some = chance.randrange(max(1, new_id - 6), new_id)
        yield chance.choice(
            [
                f"INSERT INTO cases VALUES ({new_id}, 'open', 0, 1)",
                f"INSERT INTO cases VALUES ({new_id}, 'open', 0, 1); INSERT INTO fees VALUES (NULL, 2)",
            ]
        )
        yield chance.choice(
            [
                f"UPDATE cases SET state = 'closed' WHERE id = {some}",
                f"UPDATE cases SET score = score + 1 WHERE id >= {some}",
                f"DELETE FROM cases WHERE id = {some}",
                f"INSERT INTO fees VALUES ({some}, {chance.randrange(4, 10)})",
                f"INSERT INTO fees VALUES ({some}, 8), ({new_id}, 5)",
                "UPDATE courts SET judge = judge + 1",
            ]
        )


@MODES
def test_one_late_refresh_equals_a_refresh_after_each_commit(db, cases, mode):
    for twin in ["eager", "late"]:
        db.create(f"staged_{twin}", "TABLE cases", target_lag="downstream")
        for name, (query, condition) in QUERIES.items():
            own_query = query.replace("staged", f"staged_{twin}")
            db.create(f"{name}_{twin}", own_query, refresh_mode=mode, immutable_where=condition)
    for number, commit in enumerate(random_commits(random.Random(mode))):
        db.execute(commit)
        for name in QUERIES:
            db.refresh(f"{name}_eager")
            if number % 29 == 28:
                assert "error" not in (db.refresh(f"{name}_late").reason or "")
                db.assert_same(f"{name}_late", f"TABLE {name}_eager")


def test_replaying_reads_only_the_rows_that_may_have_frozen(db, cases):
    db.execute("INSERT INTO cases SELECT id, 'open', 0, 1 FROM generate_series(2, 50000) id; ANALYZE cases")
    db.create("result", "TABLE cases", immutable_where=CLOSED)
    db.execute("UPDATE cases SET state = 'closed' WHERE id <= 250")
    db.execute("DELETE FROM cases WHERE id <= 250")
    with counting(db) as read:
        assert db.work("result") == ("incremental", 250, 250)
    assert read.rows < 5000


def vote_close_and_purge(db, create):
    """A vote of 10 comes before the poll closes, and the first vote is purged after that."""
    db.execute("CREATE TABLE votes AS SELECT now() + interval '3 s' AS closes, 1 AS n")
    create()
    db.execute("INSERT INTO votes SELECT closes, 10 FROM votes")
    if db.value("SELECT bool_or(closes < now()) FROM votes"):
        pytest.skip("the machine was too slow to vote before the poll closed")
    db.wait_for("bool_and(closes < now()) FROM votes")
    db.execute("DELETE FROM votes WHERE n = 1")


def test_the_clock_freezes_a_row_in_time_though_the_changes_come_through_another_table(db):
    def create():
        db.create("staged", "TABLE votes", target_lag="downstream")
        db.create("polls", POLLS.format("staged"), immutable_where="closes < now()")
        recent = POLLS.format("votes WHERE closes > now() - interval '1 day'")
        db.create("recent_polls", recent, immutable_where="closes < now()")

    vote_close_and_purge(db, create)
    for name in ["polls", "recent_polls"]:
        assert db.work(name) == ("incremental", 1, 1)
        assert db.value(f"SELECT total FROM {name}") == 11


def test_a_refresh_that_cannot_know_the_values_of_a_frozen_row_is_refused(db):
    causes = {
        "merged": (POLLS.format("staged"), "staged"),
        "uncaptured": (POLLS.format("all_votes()"), "captured"),
    }

    def create():
        body = "'BEGIN RETURN QUERY TABLE votes; END'"
        db.execute("CREATE FUNCTION all_votes() RETURNS SETOF votes STABLE LANGUAGE plpgsql AS " + body)
        db.create("staged", "TABLE votes")
        for name, (query, _) in causes.items():
            db.create(name, query, refresh_mode="auto", immutable_where="closes < now()")

    vote_close_and_purge(db, create)
    db.refresh("staged")
    for name, (_, cause) in causes.items():
        with refused("55000", naming=[name, cause]):
            db.refresh(name)
        assert db.value(f"SELECT total FROM {name}") == 1
        db.refresh(name, rebuild=True)
        assert db.value(f"SELECT total FROM {name}") == 10
