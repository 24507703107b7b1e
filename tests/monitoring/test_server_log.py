"""Each failure in the background reaches the server's log once."""

import re

import pytest

from harness import tasks
from harness.waiting import wait_until


@pytest.fixture
def logged(server):
    """Gives the failures that the log has gained during the test."""
    start = len(server.log.read_text(errors="replace"))
    return lambda: re.findall(r"LOG:  freshet: (.* failed with .*)", server.log.read_text(errors="replace")[start:])


def wait_for_retries(db, history):
    failures = f"FROM freshet.{history} WHERE state = 'failed'"
    db.wait_for(f"count(*) >= {db.value(f'SELECT count(*) {failures}') + 2} {failures}")


def test_a_refresh_is_logged_again_only_for_another_error_or_after_a_success(db, logged):
    db.execute("CREATE TABLE notes (grams text)")
    db.create("parent", "SELECT 1000 / grams::int AS per_kilo FROM notes", target_lag="100 ms")
    db.create("child", "TABLE parent", target_lag="100 ms")
    failed = "the refresh of public.parent failed with SQLSTATE "
    by_zero, no_number = (
        failed + "22012: division by zero",
        failed + '22P02: invalid input syntax for type integer: "x"',
    )

    db.execute("INSERT INTO notes VALUES ('0')")
    wait_for_retries(db, "refresh_history")
    assert logged() == [by_zero]
    db.execute("UPDATE notes SET grams = 'x'")
    wait_until(lambda: logged() == [by_zero, no_number], "the other error is logged")
    db.execute("UPDATE notes SET grams = '5'")
    db.refresh("parent")
    db.execute("UPDATE notes SET grams = 'x'")
    wait_until(lambda: logged() == [by_zero, no_number, no_number], "the error is logged again")


def test_a_table_that_ddl_has_broken_is_logged_once(db, logged):
    db.execute(f"CREATE TABLE notes (n int); {tasks.RUNS}")
    db.create("copied", "TABLE notes", target_lag="100 ms")
    db.execute("DROP TABLE notes CASCADE")
    wait_until(logged, "the failure is logged")
    tasks.let_turns_pass(db)
    assert len(logged()) == len(set(logged())) == 1
    assert "public.copied" in logged()[0]


def test_giving_way_to_a_lock_is_not_logged(db, connect, logged):
    db.execute(f"CREATE TABLE notes (n int); {tasks.RUNS}")
    db.create("copied", "TABLE notes", target_lag="100 ms")
    blocker = connect()
    with blocker.transaction():
        blocker.execute("LOCK copied IN SHARE MODE")
        db.execute("INSERT INTO notes VALUES (1)")
        tasks.let_turns_pass(db)
    db.wait_for("EXISTS (TABLE copied)")
    assert logged() == []


def test_a_task_is_logged_again_only_after_a_success(db, logged):
    db.execute("CREATE TABLE notes (grams int); INSERT INTO notes VALUES (0)")
    tasks.start(db, "weigh", "SELECT 1 / grams FROM notes", schedule=tasks.OFTEN, suspend_after_failures=0)
    line = "task public.weigh failed with SQLSTATE 22012: division by zero"
    wait_for_retries(db, "task_history")
    assert logged() == [line]
    db.execute("UPDATE notes SET grams = 1")
    db.wait_for("EXISTS (SELECT FROM freshet.task_history WHERE state = 'succeeded')")
    db.execute("UPDATE notes SET grams = 0")
    wait_until(lambda: logged() == [line, line], "the error is logged again")
