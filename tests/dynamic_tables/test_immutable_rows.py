"""After the first refresh, rows that meet `immutable_where` are never changed or deleted."""

import pytest

from harness.connection import refused
from harness.cost import counting

DAILY = "SELECT day, sum(amount) AS total FROM sales GROUP BY day"


@pytest.fixture(autouse=True)
def sales(db):
    db.execute("CREATE TABLE sales AS SELECT id, id / 2 AS day, 10 AS amount FROM generate_series(2, 9) id")


def daily(db):
    return dict(db.rows("SELECT day, total FROM daily"))


def alter(db, condition):
    db.execute("SELECT freshet.alter_dynamic_table('daily', immutable_where => %s)", [condition])


# The day is part of each one's key, so no update can move a row among the immutable ones.
QUERIES = [
    "SELECT DISTINCT day, amount FROM sales",
    DAILY,
    "SELECT day, max(amount), count(DISTINCT id) FROM sales GROUP BY day",
    "SELECT DISTINCT ON (day) * FROM sales ORDER BY day, id DESC",
    f"SELECT *, sum(total) OVER (ORDER BY day), lag(total) OVER (ORDER BY day) FROM ({DAILY}) d",
    f"SELECT s.day, t.total FROM ({DAILY}) s LEFT JOIN ({DAILY}) t ON t.day = s.day + 1",
]
KEYLESS = [
    "SELECT day, amount FROM sales",
    "SELECT day, max(amount), count(DISTINCT id) FROM sales GROUP BY ROLLUP (day)",
    "SELECT day, id, sum(amount) OVER (ORDER BY id), lag(amount) OVER (ORDER BY id) FROM sales",
    "SELECT s.day, t.amount FROM sales s LEFT JOIN sales t ON t.id = s.id + 3",
    "SELECT max(day) AS day FROM sales",
]
CHANGES = [
    "INSERT INTO sales VALUES (0, 0, 1), (10, 1, 1), (11, 5, 1), (12, NULL, 1)",
    "UPDATE sales SET amount = amount + 1, day = 5 - day WHERE id IN (2, 8)",
    "DELETE FROM sales WHERE day < 3",
    "TRUNCATE sales; INSERT INTO sales VALUES (1, 1, 1)",
    "INSERT INTO sales VALUES (2, 4, 1)",
]


@pytest.mark.parametrize("mode", ["incremental", "full"])
@pytest.mark.parametrize("query", KEYLESS)
def test_a_row_that_may_move_keeps_the_immutable_ones_and_adds_only_rows_of_the_query(db, query, mode):
    db.create("result", query, refresh_mode=mode, immutable_where="day < 3")
    for change in CHANGES:
        before = db.bag("SELECT * FROM result WHERE day < 3")
        db.execute(change)
        assert db.refresh("result").action in (mode, "no_data")
        assert before <= db.bag("SELECT * FROM result WHERE day < 3") <= before + db.bag(query)
        mutable = "SELECT * FROM ({}) q WHERE (day < 3) IS NOT TRUE"
        assert db.bag(mutable.format("TABLE result")) == db.bag(mutable.format(query))


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_immutable_rows_stay_and_the_others_follow_the_query(db, mode):
    wanted = {}
    for number, query in enumerate(QUERIES):
        name = db.create(f"result_{number}", query, refresh_mode=mode, immutable_where="day < 3")
        db.assert_same(name)
        db.execute(f"CREATE TABLE first_{number} AS SELECT * FROM {name} WHERE day < 3")
        wanted[name] = f"TABLE first_{number} UNION ALL SELECT * FROM ({query}) q WHERE (day < 3) IS NOT TRUE"
    for change in CHANGES:
        db.execute(change)
        for name, query in wanted.items():
            assert db.check(name, query) == mode
    for name, query in wanted.items():
        assert db.work(name, rebuild=True)[1:] == (0, 0)
        assert db.row("SELECT * FROM freshet.verify(%s)", [name]) == (0, 0)
        db.assert_same(name, query)


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_row_that_comes_to_meet_the_condition_keeps_that_version(db, mode):
    db.create("daily", DAILY, refresh_mode=mode, immutable_where="total > 100")
    db.execute("UPDATE sales SET amount = 100 WHERE day = 1")
    assert db.work("daily") == (mode, 1, 1)
    db.execute("UPDATE sales SET amount = 1 WHERE day = 1")
    assert db.work("daily") == (mode, 1, 0)
    assert db.column("SELECT total FROM daily WHERE day = 1 ORDER BY 1") == [2, 200]


def test_the_first_refresh_of_an_uninitialized_table_inserts_immutable_rows(db):
    db.create("daily", DAILY, initialize="on_schedule", immutable_where="day < 3")
    assert db.work("daily") == ("initialize", 4, 0)


def test_the_condition_may_be_set_widened_narrowed_and_cleared(db):
    db.create("daily", DAILY)
    alter(db, "day < 2")
    db.execute("UPDATE sales SET amount = 1")
    db.refresh("daily")
    assert daily(db) == {1: 20, 2: 2, 3: 2, 4: 2}
    alter(db, "day < 4")
    db.execute("DELETE FROM sales WHERE day = 2; UPDATE sales SET amount = 2")
    db.refresh("daily")
    assert daily(db) == {1: 20, 2: 2, 3: 2, 4: 4}
    alter(db, "day < 2")
    db.refresh("daily")
    assert daily(db) == {1: 20, 3: 4, 4: 4}
    alter(db, "")
    db.check("daily")
    db.check_each(["DELETE FROM sales WHERE day = 1"], "daily")


@pytest.mark.parametrize(
    "change",
    [
        "SELECT freshet.alter_dynamic_table('daily', target_lag => '1 hour')",
        "SELECT freshet.alter_dynamic_table('daily', refresh_mode => 'full')",
        "ALTER TABLE sales ALTER amount TYPE bigint",
        "ALTER TABLE sales ALTER day TYPE bigint",
        "ALTER TABLE daily RENAME TO renamed; SELECT freshet.refresh('renamed'); ALTER TABLE renamed RENAME TO daily",
        "CREATE TABLE copy AS TABLE sales; DROP TABLE sales CASCADE; ALTER TABLE copy RENAME TO sales",
        f"""SELECT freshet.create_dynamic_table('daily', '{DAILY} HAVING count(*) > 0', 'manual',
            immutable_where => 'day < 3', or_replace => true)""",
        """SELECT freshet.create_dynamic_table('daily', 'SELECT day, sum(amount) AS total, count(*) FROM sales
            GROUP BY day', 'manual', immutable_where => 'day < 3', or_replace => true)""",
    ],
    ids=["lag", "mode", "retype", "retype_key", "rename_table", "new_source", "new_query", "new_column"],
)
def test_rows_whose_sources_were_purged_outlive_other_changes(db, change):
    db.create("daily", DAILY, immutable_where="day < 3")
    db.execute("DELETE FROM sales WHERE day < 4")
    db.execute(change)
    db.refresh("daily")
    assert daily(db) == {1: 20, 2: 20, 4: 20}


def test_rows_become_immutable_as_time_passes(db):
    with db.transaction():
        db.execute("CREATE TABLE offers AS SELECT 1 AS price, clock_timestamp() AS ends UNION SELECT 1, 'infinity'")
        db.create("result", "TABLE offers", immutable_where="ends < now()")
        db.execute("UPDATE offers SET price = 2")
        assert db.work("result") == ("incremental", 2, 2)
    db.execute("UPDATE offers SET price = 3")
    assert db.work("result") == ("incremental", 1, 1)
    assert db.column("SELECT price FROM result ORDER BY ends") == [2, 3]


def test_a_table_downstream_sees_the_immutable_rows(db):
    db.create("daily", DAILY, target_lag="downstream", immutable_where="day < 3")
    db.create("overall", "SELECT sum(total) FROM daily")
    db.execute("DELETE FROM sales")
    assert db.check("overall") == "incremental"
    assert db.value("TABLE overall") == 40


def test_a_refresh_does_not_read_the_immutable_rows(db):
    db.execute("INSERT INTO sales SELECT id, -id, 1 FROM generate_series(10, 10000) id")
    db.create("daily", DAILY, immutable_where="day < 3")
    db.execute("UPDATE sales SET amount = 0 WHERE id IN (2, 9)")
    with counting(db) as read:
        assert db.work("daily") == ("incremental", 1, 1)
    assert read.rows < 500


def test_a_condition_that_is_not_one_on_the_row_is_refused(db):
    db.create("daily", DAILY)
    for condition in ["amount > 1", "day", "day <", "random() < 2", "day = (SELECT 1)", "sum(day) > 1", "true; SELECT"]:
        with refused():
            db.create("other", DAILY, immutable_where=condition)
        with refused():
            alter(db, condition)
    db.check_each(["DELETE FROM sales"], "daily")


def test_the_condition_may_have_comments_and_a_final_semicolon(db):
    db.create("daily", DAILY, immutable_where="\ufeffday < 2 -- closed\r\n OR daily.day = 4; -- and audited")
    db.execute("DELETE FROM sales")
    db.refresh("daily")
    assert daily(db) == {1: 20, 4: 20}


def test_a_table_cannot_have_both_immutable_rows_and_a_live_view(db):
    db.create("daily", DAILY, immutable_where="day < 3")
    with refused(naming=["daily", "immutable"]):
        db.execute("SELECT freshet.create_live_view('live', 'daily')")
    alter(db, "")
    db.execute("SELECT freshet.create_live_view('live', 'daily')")
    with refused(naming=["live"]):
        alter(db, "day < 3")
