"""`freshet.health` names the cause of a missed lag, and its root at any depth."""

import pytest

from harness.gate import GATE, close_gate, open_gate, wait_at_gate
from harness.tasks import OFTEN, start

RATIOS = "SELECT 100 / n AS n FROM loaves"


@pytest.fixture(autouse=True)
def loaves(db):
    db.execute(f"CREATE TABLE loaves (n int); INSERT INTO loaves VALUES (1); {GATE}")


def chain(db, query="TABLE loaves", target_lag=OFTEN):
    """`top` reads `middle` through a view, and that reads `base` through a table without a lag of its own."""
    db.create("base", query, target_lag=target_lag)
    db.create("between_them", "TABLE base", target_lag="downstream")
    db.create("middle", "TABLE between_them", target_lag=OFTEN)
    db.execute("CREATE VIEW shelf AS TABLE middle")
    db.create("top", "SELECT count(*) FROM shelf", target_lag=OFTEN)


def wait_for_health(db, **expected):
    """Waits until there is a row for just these objects, each with its cause and its root. Gives the rows' problems."""
    rows = ", ".join(f"{name.replace('_', ' ')} {cause} {root}" for name, (cause, root) in sorted(expected.items()))
    shown = "string_agg(concat_ws(' ', object, cause, coalesce(root, 'None')), ', ' ORDER BY object)"
    db.wait_for(f"{shown} = '{rows}' FROM freshet.health")
    return dict(db.rows("SELECT object, problem FROM freshet.health"))


def wait_until_well(db):
    db.wait_for("NOT EXISTS (TABLE freshet.health)")


def test_one_failure_is_one_root_that_says_what_it_holds_back(db):
    chain(db, RATIOS)
    before = db.value("SELECT clock_timestamp()")
    db.execute("INSERT INTO loaves VALUES (0)")
    below = ("upstream_failed", "base")
    problems = wait_for_health(db, base=("failed", "base"), middle=below, top=below)
    assert problems["base"] == "the last refresh failed: division by zero (holds back 2 tables)"
    assert problems["top"].endswith("misses the target of 100 ms: base has failed")
    assert db.value("SELECT bool_and(since BETWEEN %s AND now() AND hint <> '') FROM freshet.health", [before])

    db.wait_for("failures > 2 FROM freshet.refresh_totals WHERE name = 'base'::regclass")
    first_failure = db.value("SELECT min(started_at) FROM freshet.refresh_history WHERE state = 'failed'")
    assert db.value("SELECT since FROM freshet.health WHERE object = 'base'") == first_failure
    db.execute("DELETE FROM loaves WHERE n = 0")
    wait_until_well(db)


def test_a_failure_beside_the_table_with_the_changes_is_the_root_too(db):
    db.execute("CREATE TABLE rolls (n int)")
    db.create("base", RATIOS, target_lag="downstream")
    db.create("sound", "TABLE rolls", target_lag="downstream")
    db.create("top", "TABLE base UNION ALL TABLE sound", target_lag=OFTEN)
    db.execute("INSERT INTO rolls VALUES (1); INSERT INTO loaves VALUES (0)")
    wait_for_health(db, base=("failed", "base"), top=("upstream_failed", "base"))


@pytest.mark.parametrize("cause", ["manual", "suspended"])
def test_a_table_that_the_scheduler_leaves_alone_gets_a_row_while_it_holds_others_back(db, cause):
    chain(db, target_lag="manual" if cause == "manual" else OFTEN)
    if cause == "suspended":
        db.execute("SELECT freshet.suspend('base')")
    db.execute("INSERT INTO loaves VALUES (2)")
    below = (f"upstream_{cause}", "base")
    problems = wait_for_health(db, base=(cause, "base"), middle=below, top=below)
    assert problems["base"] == f"base is {cause}, and has changes pending (holds back 2 tables)"
    db.refresh("base")
    wait_until_well(db)


def test_of_two_manual_tables_the_root_is_the_one_to_refresh_next(db):
    db.create("base", "TABLE loaves")
    db.create("middle", "TABLE base")
    db.create("top", "TABLE middle", target_lag=OFTEN)
    db.execute("INSERT INTO loaves VALUES (2)")
    wait_for_health(db, base=("manual", "base"), top=("upstream_manual", "base"))
    db.refresh("base")
    wait_for_health(db, middle=("manual", "middle"), top=("upstream_manual", "middle"))


@pytest.mark.parametrize("statement", ["LOCK base IN SHARE MODE", "SELECT FROM base FOR UPDATE"])
def test_a_lock_is_put_down_to_its_process_and_not_to_a_manual_table_that_is_current(db, connect, statement):
    db.execute("CREATE TABLE rolls (n int)")
    db.create("rarely", "TABLE rolls")
    db.create("base", "TABLE loaves", target_lag=OFTEN)
    db.create("top", "TABLE base UNION ALL TABLE rarely", target_lag=OFTEN)
    with (holder := connect()).transaction():
        holder.execute(statement)
        db.execute("UPDATE loaves SET n = 2")
        process = f"process {holder.pid}"
        below = ("blocked", process)
        wait_for_health(db, base=below, top=below, **{process: ("lock_held", process)})
        db.wait_for(f"problem ~ '{process} has locked base$' FROM freshet.health WHERE object = 'top'")
    wait_until_well(db)


@pytest.mark.parametrize(
    ("held", "needed"),
    [
        ("SELECT FROM sizes FOR UPDATE", "NULL"),
        ("SELECT pg_advisory_xact_lock(8)", "PERFORM pg_advisory_xact_lock_shared(8)"),
        ("INSERT INTO sizes VALUES (3)", "LOCK public.sizes IN SHARE MODE"),
    ],
)
def test_a_lock_that_a_foreign_key_or_a_trigger_needs_is_put_down_to_its_process(db, connect, held, needed):
    db.create("base", "TABLE loaves", target_lag=OFTEN)
    db.create("top", "TABLE base", target_lag=OFTEN)
    db.execute(f"""
        CREATE TABLE sizes (n int PRIMARY KEY); INSERT INTO sizes VALUES (1), (2);
        ALTER TABLE base ADD FOREIGN KEY (n) REFERENCES sizes;
        CREATE FUNCTION needing() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {needed}; RETURN NULL; END $$;
        CREATE TRIGGER needing AFTER INSERT ON base FOR EACH ROW EXECUTE FUNCTION needing()""")
    with (holder := connect()).transaction():
        holder.execute(held)
        db.execute("INSERT INTO loaves VALUES (2)")
        process = f"process {holder.pid}"
        below = ("blocked", process)
        wait_for_health(db, base=below, top=below, **{process: ("lock_held", process)})
    wait_until_well(db)


def test_a_long_refresh_is_the_root_for_the_tables_that_wait_for_it(db):
    chain(db, "SELECT gate(n) FROM loaves", target_lag="downstream")
    close_gate(db)
    db.execute("INSERT INTO loaves VALUES (2)")
    wait_at_gate(db)
    running = ("running", "base")
    problems = wait_for_health(db, base=running, middle=running, top=running)
    assert problems["top"].endswith(f"process {db.value('SELECT pid FROM freshet.activity')} is refreshing base")
    open_gate(db)
    wait_until_well(db)


def test_a_table_that_finds_no_worker_points_at_the_scheduler(db):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.max_workers = 1; CREATE TABLE rolls (n int)")
    db.create("base", "SELECT gate(n) FROM loaves", target_lag=OFTEN)
    db.create("other", "TABLE rolls", target_lag=OFTEN)
    close_gate(db)
    db.execute("INSERT INTO loaves VALUES (2)")
    wait_at_gate(db)
    db.execute("INSERT INTO rolls VALUES (2)")
    busy = ("workers_busy", "scheduler")
    wait_for_health(db, base=("running", "base"), other=("no_worker", "scheduler"), scheduler=busy)
    open_gate(db)
    wait_until_well(db)


def test_without_a_scheduler_every_late_table_points_at_that(db):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = off")
    chain(db)
    db.execute("INSERT INTO loaves VALUES (2)")
    below = ("no_worker", "scheduler")
    wait_for_health(db, base=below, middle=below, top=below, scheduler=("scheduler_disabled", "scheduler"))


def test_a_session_that_began_with_the_scheduler_off_sees_it_come_on(db, connect):
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = off")
    chain(watcher := connect())
    wait_for_health(watcher, scheduler=("scheduler_disabled", "scheduler"))
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = on")
    wait_until_well(watcher)


def test_with_nothing_in_the_way_the_first_late_table_is_slow(db):
    # A refresh that loses its worker has not failed, and is started again after a pause.
    db.execute("""CREATE FUNCTION leaving(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF n = 2 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; RETURN n; END $$""")
    chain(db, "SELECT leaving(n) FROM loaves")
    db.execute("INSERT INTO loaves VALUES (2)")
    slow = ("slow", "base")
    wait_for_health(db, base=slow, middle=slow, top=slow)


def test_a_role_learns_no_name_upstream_that_it_may_not_see(db, clerk):
    chain(db, RATIOS)
    db.execute("GRANT SELECT ON top TO clerk; INSERT INTO loaves VALUES (0)")
    problems = wait_for_health(clerk, top=("upstream_failed", None))
    assert problems["top"].endswith("a table upstream has failed")
    clerk.wait_for("EXISTS (SELECT FROM freshet.refresh_history WHERE error = 'a table upstream failed')")
    db.execute("GRANT SELECT ON loaves TO clerk")
    for view in ("health", "metrics()", "find_late_tables()", "storage", "refresh_history", "change_logs"):
        assert "base" not in str(clerk.rows(f"SELECT v::text FROM freshet.{view} v"))
    assert "public.base" not in clerk.value("SELECT freshet.dashboard()")
    assert clerk.value("SELECT freshet.bytes_on_disk('base') = pg_total_relation_size('base')")
    assert clerk.value("SELECT freshet.summarize_lag('base') IS NULL AND NOT EXISTS (SELECT freshet.followers('base'))")


def test_a_role_learns_the_name_of_a_tables_own_source(db, clerk):
    db.create("base", RATIOS, target_lag=OFTEN)
    db.create("top", "TABLE base", target_lag=OFTEN)
    db.execute("GRANT SELECT ON top TO clerk; INSERT INTO loaves VALUES (0)")
    assert clerk.value("SELECT source::text FROM freshet.lineage") == "base"
    wait_for_health(clerk, top=("upstream_failed", "base"))
    clerk.wait_for("EXISTS (SELECT FROM freshet.refresh_history WHERE starts_with(error, 'public.base: '))")


def test_a_task_is_its_own_root(db):
    start(db, "dividing", "SELECT 1 / 0", schedule=OFTEN, suspend_after_failures=1)
    wait_for_health(db, dividing=("task_suspended", "dividing"))
