"""A table is as old as what a logical subscription has brought to its sources."""

from datetime import timedelta

import pytest

from harness.cluster import Cluster
from harness.tasks import OFTEN

TABLE = "CREATE TABLE loaves (n int PRIMARY KEY)"


@pytest.fixture
def publisher():
    with Cluster(wal_level="logical") as origin:
        publisher = origin.new_database(extension=False)
        publisher.execute(f"{TABLE}; INSERT INTO loaves VALUES (1); CREATE PUBLICATION bakery FOR TABLE loaves")
        publisher.address = origin.dsn(publisher.database)
        yield publisher


@pytest.fixture
def subscriber():
    """`top` also reads a local table, whose changes must not hide the subscription's lag."""
    with Cluster(wal_retrieve_retry_interval="200ms") as cluster:
        db = cluster.new_database()
        db.execute(f"{TABLE}; CREATE TABLE rolls (n int)")
        db.create("base", "TABLE loaves UNION ALL TABLE rolls", target_lag="downstream")
        db.create("top", "SELECT count(*) FROM base", target_lag=OFTEN)
        db.other = cluster.connect(db.database)
        yield db


def wait_for_causes(db, of_table, of_subscription):
    rows = f"subscription bakery: {of_subscription}, top: {of_table}"
    shown = "string_agg(object || ': ' || cause, ', ' ORDER BY object)"
    db.wait_for(f"{shown} = '{rows}' FROM freshet.health WHERE root = 'subscription bakery'")


def wait_until_current(db, count):
    db.wait_for(f"count = {count} FROM top")
    db.wait_for("NOT EXISTS (TABLE freshet.present_stalls) AND NOT EXISTS (TABLE freshet.noted_stalls)")
    assert db.status("top").lag == timedelta(0)


def test_the_lag_follows_a_subscription_through_its_copy_a_lock_a_pause_and_a_conflict(publisher, subscriber):
    db, other = subscriber, subscriber.other
    with other.transaction():
        other.execute("INSERT INTO loaves VALUES (1)")
        db.execute(f"CREATE SUBSCRIPTION bakery CONNECTION '{publisher.address}' PUBLICATION bakery")
        db.wait_for("EXISTS (SELECT FROM freshet.noted_stalls WHERE copied IS NOT NULL)")
        wait_for_causes(db, "slow", "subscription_copying")
        other.execute("DELETE FROM loaves")
    wait_until_current(db, 1)

    with other.transaction():
        other.execute("LOCK loaves IN SHARE MODE")
        before = db.value("SELECT clock_timestamp()")
        publisher.execute("INSERT INTO loaves VALUES (2)")
        wait_for_causes(db, "slow", "subscription_behind")
        assert db.status("top").data_timestamp > before
    wait_until_current(db, 2)

    db.execute("ALTER SUBSCRIPTION bakery DISABLE")
    wait_for_causes(db, "upstream_suspended", "subscription_disabled")
    db.wait_for("EXISTS (TABLE freshet.noted_stalls) AND (SELECT pid IS NULL FROM pg_stat_subscription)")
    stopped_at = db.status("top").data_timestamp
    db.execute("INSERT INTO rolls VALUES (1); INSERT INTO loaves VALUES (3)")
    db.wait_for("count = 4 FROM top")
    assert db.value("SELECT freshet.data_timestamp('loaves')") == stopped_at
    last_lag = "SELECT started_at + duration - lag FROM freshet.refresh_history ORDER BY id DESC LIMIT 1"
    assert db.value(last_lag) == stopped_at

    publisher.execute("INSERT INTO loaves VALUES (3)")
    db.execute("ALTER SUBSCRIPTION bakery ENABLE")
    db.wait_for("apply_error_count > 2 FROM pg_stat_subscription_stats")
    wait_for_causes(db, "upstream_failed", "subscription_failed")
    assert db.status("top").data_timestamp == stopped_at
    db.execute("DELETE FROM loaves WHERE n = 3")
    wait_until_current(db, 4)


def test_an_outage_without_any_refresh_still_counts_when_it_is_over(publisher, subscriber):
    db = subscriber
    db.execute(f"CREATE SUBSCRIPTION bakery CONNECTION '{publisher.address}' PUBLICATION bakery")
    wait_until_current(db, 1)
    before = db.status("top").max_lag
    db.execute("ALTER SUBSCRIPTION bakery DISABLE")
    # The scheduler looks once a second, so it may miss that much of the outage.
    db.wait_for(f"lag > interval '{before}' + '2 seconds' FROM freshet.dynamic_tables WHERE name = 'top'::regclass")
    db.execute("ALTER SUBSCRIPTION bakery ENABLE")
    wait_until_current(db, 1)
    after = db.status("top")
    assert after.max_lag > before + timedelta(seconds=0.5)
    assert after.time_within_lag < 1
