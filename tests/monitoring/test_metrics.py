"""`metrics()`, and the views of sizes and totals behind it."""

import re

import pytest

from harness.manual import ROOT
from harness.pipes import Inbox
from harness.shards import SALES, Shards
from harness.shop import TOTALS, add_order
from harness.tasks import OFTEN, start, wait_for_suspension

pytestmark = pytest.mark.usefixtures("shop")

LABEL = r'\w+="(?:[^"\\\n]|\\["\\n])*"'
SAMPLE = re.compile(rf"(freshet_\w+)(\{{{LABEL}(?:,{LABEL})*\}})? (\d+(?:\.\d+)?)")


def scrape(db):
    """Each sample's value, by its metric and labels. Asserts that the text is in Prometheus's format."""
    *lines, last = db.value("SELECT freshet.metrics()").split("\n")
    samples, families = {}, []
    for line in lines:
        if declared := re.fullmatch(r"# TYPE (\w+) (?:gauge|counter)", line):
            families.append(declared[1])
        elif not line.startswith("# HELP "):
            metric, labels, value = SAMPLE.fullmatch(line).groups("")
            assert metric == families[-1]
            assert metric + labels not in samples
            samples[metric + labels] = float(value)
    assert last == ""
    assert len(set(families)) == len(families)
    return samples


def test_an_empty_database_has_no_problems(clerk):
    assert scrape(clerk) == {"freshet_problems": 0}


def test_a_name_is_escaped(db):
    db.create('"a ""b"" \\ \n c"', TOTALS)
    assert scrape(db)[r'freshet_lag_seconds{name="public.\"a \"\"b\"\" \\ \n c\""}'] == 0


def test_the_metrics_have_tables_streams_logs_tasks_and_problems_and_the_manual_has_them_all(server, db, totals):
    Inbox(server, db).create("orders")
    Shards(db, [server]).partition("far", SALES)
    db.create("copied", "TABLE far")
    db.create("top", "SELECT max(total) FROM totals", target_lag="100 ms")
    db.execute("SELECT freshet.create_stream('news', 'orders')")
    db.execute("SELECT freshet.add_expectation('totals', 'any', 'true')")
    add_order(db, 4)
    start(db, "dividing", "SELECT 1 / 0", schedule=OFTEN, suspend_after_failures=1)
    wait_for_suspension(db, "dividing")
    db.wait_for("count(*) = 3 FROM freshet.health")
    samples = scrape(db)
    expected = {
        'freshet_target_lag_seconds{name="public.top"}': 0.1,
        'freshet_table_state{name="public.top",state="active",refresh_mode="incremental"}': 1,
        'freshet_refreshes_total{name="public.totals"}': 2,
        'freshet_full_refreshes_total{name="public.totals"}': 1,
        'freshet_refresh_failures_total{name="public.totals"}': 0,
        'freshet_expectation_failing_rows{name="public.totals",expectation="any",on_violation="warn"}': 0,
        "freshet_problems": 3,
        'freshet_problem{name="public.top",cause="upstream_manual",root="public.totals",is_root="false"}': 1,
        'freshet_problem{name="public.totals",cause="manual",root="public.totals",is_root="true"}': 1,
        'freshet_stream_pending_rows{name="public.news"}': 1,
        'freshet_shard_failing{name="public.copied",server="shard_0"}': 0,
        'freshet_task_active{name="public.dividing"}': 0,
        'freshet_task_failing{name="public.dividing"}': 1,
    }
    assert {name: samples.get(name) for name in expected} == expected
    assert samples['freshet_lag_seconds{name="public.top"}'] > 0.1
    assert samples['freshet_change_log_bytes{name="public.orders"}'] > 0

    metrics = {name.split("{")[0] for name in samples}
    assert set(re.findall(r"`(freshet_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == metrics
    assert set(re.findall(r"\bfreshet_\w+", (ROOT / "examples/prometheus/alerts.yml").read_text())) <= metrics


def test_the_totals_outlast_the_records_and_go_with_their_table(db, totals):
    db.execute("SET freshet.history_retention = 0")
    db.check_each(["DELETE FROM orders WHERE id = 1", "DELETE FROM orders WHERE id = 2"], "totals")
    assert db.rows("SELECT refreshes, duration > '0' FROM freshet.refresh_totals") == [(3, True)]
    db.execute("DROP TABLE totals")
    assert db.rows("TABLE freshet.tallies") == []


def test_storage_has_the_sizes_that_postgresql_gives(db):
    db.execute("INSERT INTO orders SELECT n, 'region ' || n, n FROM generate_series(4, 2000) n")
    db.create("copied", "SELECT id, region FROM orders")
    db.create("top", f"SELECT max(total) FROM ({TOTALS}) t")
    db.execute("VACUUM")
    stores = db.value("SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname ~ '^store_[0-9_]+$'")
    sizes = "SELECT name::text, table_bytes = pg_total_relation_size(name), state_bytes FROM freshet.storage ORDER BY 1"
    assert db.rows(sizes) == [("copied", True, 0), ("top", True, stores)]


def test_the_size_of_a_partitioned_table_is_that_of_its_partitions(db):
    db.execute("""CREATE TABLE parts (n int PRIMARY KEY, note text) PARTITION BY LIST (n);
        CREATE TABLE part PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1)""")
    assert db.value("SELECT freshet.bytes_on_disk('parts') = pg_total_relation_size('part')")


def test_a_streams_backlog_has_its_initial_rows_and_its_changes(db):
    backlog = "SELECT pending_rows, pending_since IS NOT NULL, has_data FROM freshet.streams"
    db.execute("SELECT freshet.create_stream('news', 'orders', show_initial_rows => true)")
    assert db.rows(backlog) == [(3, True, True)]
    db.execute("UPDATE orders SET amount = 1 WHERE id = 1")
    assert db.rows(backlog) == [(5, True, True)]
    db.execute("SELECT freshet.advance_stream('news')")
    assert db.rows(backlog) == [(0, False, False)]
