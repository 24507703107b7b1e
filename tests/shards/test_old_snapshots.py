"""postgres_fdw keeps its first snapshot of a shard until the transaction ends, even under READ COMMITTED."""

import pytest

from harness.connection import refused
from harness.shards import TOTALS

TAKE_SNAPSHOTS = "BEGIN; SELECT count(*) FROM sales"


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_an_old_snapshot_shows_in_the_data_timestamps_and_takes_no_table_back(db, connect, sales, mode):
    db.create("kept", TOTALS, refresh_mode=mode, target_lag="downstream")
    db.create("reader", "TABLE kept")
    other = connect()

    db.execute(TAKE_SNAPSHOTS)
    deleted_at = other.value("DELETE FROM sales WHERE id = 1 RETURNING now()")
    db.execute("INSERT INTO sales VALUES (0, 0, 0); SELECT freshet.refresh('reader'); COMMIT")
    assert db.value("SELECT max(data_timestamp) FROM freshet.definitions") < deleted_at

    db.execute(TAKE_SNAPSHOTS)
    other.check("kept")
    with refused("40001"):
        db.refresh("kept")
    db.execute("ROLLBACK")


def test_a_transaction_that_has_read_no_shard_may_refresh_after_another(db, connect, sales):
    db.create("kept", TOTALS, refresh_mode="full")
    other = connect()
    db.execute("BEGIN")
    other.refresh("kept")
    db.check("kept")
    db.check("kept")
    db.execute("COMMIT; BEGIN")
    other.refresh("kept")
    db.create("kept", f"{TOTALS} HAVING shop > 1", refresh_mode="full", or_replace=True)
    db.execute("COMMIT")
    db.assert_same("kept")


def test_verify_does_not_blame_a_table_that_is_ahead_of_the_snapshot(db, connect, sales):
    db.execute(TAKE_SNAPSHOTS)
    connect().execute("DELETE FROM sales WHERE shop = 1")
    db.create("kept", TOTALS)
    db.execute("SAVEPOINT created")
    with refused("40001", naming=["shard_"]):
        db.execute("SELECT freshet.verify('kept')")
    db.execute("ROLLBACK TO created; COMMIT")
    assert db.rows("SELECT * FROM freshet.verify('kept')") == [(0, 0)]
