"""Work that is blocked, slow or lost holds up only what depends on it, and comes back by itself."""

import pytest

from harness.gate import AT_GATE, GATE, close_gate, open_gate, wait_at_gate
from harness.tasks import OFTEN, RUNS, start, wait_for_runs

WAITERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'freshet%' AND wait_event_type = 'Lock'"


@pytest.fixture(autouse=True)
def loans(db):
    db.execute(f"""{GATE}; CREATE TABLE visits (id int);
        CREATE TABLE loans (id int PRIMARY KEY, days int); INSERT INTO loans VALUES (1, 1), (2, 1)""")


@pytest.fixture
def bystander(db):
    db.create("bystander", "TABLE visits", target_lag=OFTEN)


def let_bystander_pass(db, times=1):
    for _ in range(times):
        db.execute("INSERT INTO visits VALUES (1)")
        db.wait_for("count(*) = (SELECT count(*) FROM visits) FROM bystander")


def test_no_process_waits_for_a_locked_source(db, connect, bystander):
    reports = [f"report_{number}" for number in range(8)]
    for name in reports:
        db.create(name, "TABLE loans", target_lag=OFTEN)
        db.execute("SELECT freshet.suspend(%s)", [name])
    db.execute("DELETE FROM loans")
    with (migration := connect()).transaction():
        migration.execute("LOCK loans")
        db.execute("SELECT freshet.resume(name) FROM unnest(%s::text[]) name", [reports])
        let_bystander_pass(db)
        for _ in range(5):
            let_bystander_pass(db)
            assert db.value(WAITERS) == 0
    db.wait_for(f"NOT EXISTS ({' UNION ALL '.join(f'TABLE {name}' for name in reports)})")


def test_a_refresh_that_met_a_row_lock_writes_again_only_when_that_is_gone(db, connect, bystander):
    db.create("copied", "TABLE loans", target_lag=OFTEN)
    db.execute("""CREATE SEQUENCE tries;
        CREATE FUNCTION count_try() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM nextval(''tries''); RETURN NULL; END';
        CREATE TRIGGER count_try BEFORE UPDATE ON copied EXECUTE FUNCTION count_try()""")
    with (reader := connect()).transaction():
        reader.execute("SELECT FROM copied WHERE id = 2 FOR SHARE")
        db.execute("UPDATE loans SET days = 2")
        db.wait_for("is_called FROM tries")
        let_bystander_pass(db, times=10)
        assert db.value("SELECT last_value FROM tries") == 1
    db.wait_for("bool_and(days = 2) FROM copied")
    assert db.column("SELECT DISTINCT state FROM freshet.refresh_history") == ["succeeded"]


def test_a_blocked_table_does_not_hold_up_one_that_its_reader_joins_it_to(db, connect, bystander):
    db.create("copied", "TABLE loans", target_lag="downstream")
    db.create("joined", "SELECT days FROM copied, bystander", target_lag=OFTEN)
    with (indexer := connect()).transaction():
        indexer.execute("LOCK copied IN SHARE MODE")
        db.execute("UPDATE loans SET days = 2")
        let_bystander_pass(db, times=3)
    db.wait_for("sum(days) = 12 FROM joined")


def test_long_refreshes_leave_a_worker_to_the_quick_ones(db, bystander):
    for number in range(4):
        db.create(f"report_{number}", "SELECT gate(days) FROM loans", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE loans SET days = 2")
    wait_at_gate(db, 4)
    db.wait_for("bool_and(started_at < clock_timestamp() - interval '300 ms') FROM freshet.activity")
    open_gate(db)
    db.wait_for("bool_and(lag = '0') FROM freshet.dynamic_tables")

    close_gate(db)
    db.execute("UPDATE loans SET days = 3")
    wait_at_gate(db, 3)
    let_bystander_pass(db, times=3)
    assert db.value("SELECT count(DISTINCT pid) FROM freshet.activity WHERE name LIKE 'report%'") == 3
    open_gate(db)
    db.wait_for("bool_and(lag = '0') FROM freshet.dynamic_tables")


def test_a_refresh_that_turns_out_long_gives_the_last_worker_back(db, bystander):
    for number in range(5):
        db.create(f"report_{number}", "SELECT gate(days) FROM loans", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE loans SET days = 2")
    db.wait_for(f"count(*) >= 3 {AT_GATE}")
    let_bystander_pass(db, times=3)
    open_gate(db)
    db.wait_for("bool_and(lag = '0') FROM freshet.dynamic_tables")
    assert db.column("SELECT DISTINCT state FROM freshet.refresh_history") == ["succeeded"]


def test_a_long_task_and_a_long_refresh_leave_room_for_short_ones(db, bystander):
    db.execute(RUNS)
    db.create("report", "SELECT gate(days) FROM loans", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE loans SET days = 2")
    start(db, "nightly", "SELECT gate(1)", schedule=OFTEN)
    wait_at_gate(db, 2)
    start(db, "beat", schedule=OFTEN)
    wait_for_runs(db, "beat", 3)
    let_bystander_pass(db, times=3)


def test_the_table_with_the_earliest_deadline_gets_the_free_worker(db):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.max_workers = 1")
    db.create("report", "SELECT gate(days) FROM loans", target_lag=OFTEN)
    db.create("patient", "TABLE visits", target_lag="1 second")
    db.create("urgent", "TABLE visits", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE loans SET days = 2")
    wait_at_gate(db)
    db.execute("INSERT INTO visits VALUES (1)")
    db.wait_for("lag > '1 second' FROM freshet.dynamic_tables WHERE name = 'patient'::regclass")
    open_gate(db)
    db.wait_for("EXISTS (TABLE patient)")
    order = "SELECT name::text FROM freshet.refresh_history WHERE started_by = 'scheduler' ORDER BY started_at"
    assert db.column(order) == ["report", "urgent", "patient"]


def test_the_step_of_a_lost_worker_is_done_again(db):
    db.create("staged", "TABLE loans", target_lag="downstream")
    db.create("report", "SELECT gate(days) AS days FROM staged", target_lag="downstream")
    db.create("joined", "SELECT report.days FROM report, staged", target_lag=OFTEN)
    close_gate(db)
    db.execute("UPDATE loans SET days = 2")
    db.wait_for(f"count(pg_terminate_backend(pid, 30000)) = 1 {AT_GATE}")
    wait_at_gate(db)
    open_gate(db)
    db.wait_for("sum(days) = 8 FROM joined")
    assert db.column("SELECT DISTINCT state FROM freshet.refresh_history") == ["succeeded"]
