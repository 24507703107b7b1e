"""The scheduler remembers that a table has no work, and still notices all that gives it some."""

import time

import pytest

from harness.waiting import wait_until

SCANS = """SELECT sum(seq_scan + idx_scan) FROM pg_stat_all_tables WHERE schemaname = 'freshet' AND relname ~ %s"""


@pytest.fixture
def idle(db):
    db.execute("""CREATE TABLE events (n int) PARTITION BY LIST (n);
        CREATE TABLE ones PARTITION OF events FOR VALUES IN (1, 2);
        CREATE TABLE threes AS SELECT 3 AS n;
        CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1;
        CREATE VIEW shown AS SELECT scaled(n) AS n FROM events;
        INSERT INTO events VALUES (1)""")
    db.create("upstream", "TABLE shown", target_lag="downstream")
    db.create("copied", "TABLE upstream", target_lag="100 ms")
    time.sleep(0.5)  # Several lags, in which the scheduler finds them idle.


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO events VALUES (2)",
        "INSERT INTO events VALUES (2); SELECT freshet.refresh('upstream')",
        "TRUNCATE ones",
        "ALTER TABLE events ATTACH PARTITION threes FOR VALUES IN (3)",
        "ALTER TABLE ones DISABLE TRIGGER ALL; INSERT INTO events VALUES (2)",
        "CREATE OR REPLACE VIEW shown AS SELECT -n AS n FROM events",
        "CREATE OR REPLACE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1 * 10",
    ],
)
def test_an_idle_table_follows_a_change(db, idle, change):
    db.execute(change)
    wait_until(lambda: not db.difference("copied", "TABLE shown"), "the table follows")


def test_an_idle_table_follows_a_transaction_that_was_open_while_it_was_checked(db, connect, idle):
    with (slow := connect()).transaction():
        slow.execute("INSERT INTO events VALUES (2)")
        for _ in range(3):
            db.execute("INSERT INTO threes VALUES (3)")
            time.sleep(0.15)
    db.wait_for("count(*) = 2 FROM copied")


def test_writes_elsewhere_make_the_scheduler_read_an_idle_tables_logs_but_not_its_definition(db, idle):
    def scans():
        return [db.value(SCANS, [tables]) for tables in ("^log_", "^definitions$")]

    def only_logs_are_read():
        logs, definitions = scans()
        wait_until(lambda: db.execute("INSERT INTO threes VALUES (3)") and scans()[0] > logs + 40, "logs are read")
        return scans()[1] == definitions

    wait_until(only_logs_are_read, "the definitions are left alone")
