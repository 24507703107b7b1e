"""A command that takes away the way to a shard leaves no fragment there, and needs no shard."""

import pytest

from harness.connection import refused
from harness.shards import TOTALS

MAPPINGS = "DROP USER MAPPING FOR postgres SERVER shard_0; DROP USER MAPPING FOR postgres SERVER shard_1"


@pytest.fixture(autouse=True)
def kept(db, sales):
    db.create("kept", TOTALS)


@pytest.mark.parametrize(
    "script",
    [
        f"DROP TABLE kept; {MAPPINGS}",
        "DROP TABLE kept; DROP SERVER shard_0, shard_1 CASCADE",
        "DROP SERVER shard_0, shard_1 CASCADE",
        "DROP EXTENSION postgres_fdw CASCADE",
        "ALTER FOREIGN DATA WRAPPER postgres_fdw RENAME TO remote; DROP EXTENSION postgres_fdw CASCADE",
        "DROP EXTENSION freshet CASCADE",
    ],
)
def test_the_fragments_go_first(db, shards, script):
    db.execute(script)
    shards.wait_until_bare()


def test_a_server_that_is_away_can_be_dropped(server, db, shards):
    server.expect_in_log("WARNING: .*connection")
    with shards.away(0):
        db.execute("DROP SERVER shard_0, shard_1 CASCADE")
    shards.wait_until_bare(1)


def test_the_table_stays_right_if_the_drop_is_rolled_back(db):
    db.execute("BEGIN; DROP SERVER shard_0 CASCADE; ROLLBACK")
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "kept")


def test_a_drop_that_is_refused_or_a_new_mapping_costs_no_fragment(db, shards, modeller):
    with refused("2BP01"):
        db.execute("DROP SERVER shard_0")
    with refused("42501"):
        modeller.execute("DROP SERVER shard_0 CASCADE")
    db.execute("""DROP USER MAPPING FOR postgres SERVER shard_0;
        CREATE USER MAPPING FOR postgres SERVER shard_0 OPTIONS (user 'postgres')""")
    assert (db.check("kept"), shards.rows_received()) == ("no_data", 0)
