"""DDL on the tables that freshet fills is refused, or the next refresh mends what it did."""

import pytest

from harness.connection import refused
from harness.readers import TABLES, assert_all_right, versions

pytestmark = pytest.mark.usefixtures("readers")

PARENT = "CREATE TABLE parent (LIKE {table}) PARTITION BY LIST ((parent IS NULL))"


def internal_tables(db):
    return db.column("""SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = 'freshet'::regnamespace AND relkind = 'r' AND relname ~ '^(log|store)_'""")


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("ALTER TABLE {table} SET UNLOGGED", "unlogged"),
        (f"{PARENT}; ALTER TABLE parent ATTACH PARTITION {{table}} DEFAULT", "partition"),
        ("CREATE TABLE parent (); ALTER TABLE {table} INHERIT parent", "child"),
        ("CREATE TABLE child () INHERITS ({table})", "inherit"),
        ("CREATE SCHEMA other CREATE TABLE child () INHERITS ({table})", "inherit"),
        ("CREATE TABLE child (LIKE {table}); ALTER TABLE child INHERIT {table}", "inherit"),
    ],
    ids=["unlogged", "partition", "child", "parent", "parent_in_schema", "parent_later"],
)
def test_what_would_change_its_rows_unnoticed_is_refused(db, command, word):
    for table in [*TABLES, *internal_tables(db)]:
        with refused("42809", [word, table]):
            db.execute(command.format(table=table))
    assert_all_right(db)


def test_a_detached_table_is_free(db):
    db.execute("SELECT freshet.detach('dim'); ALTER TABLE dim SET UNLOGGED")
    assert db.value("SELECT relpersistence FROM pg_class WHERE oid = 'dim'::regclass") == "u"


def test_a_dynamic_table_that_a_restore_has_made_a_partition_is_recomputed(db):
    db.execute(f"""SET LOCAL check_function_bodies = off; SET LOCAL row_security = off;
        {PARENT.format(table="sums")}; ALTER TABLE parent ATTACH PARTITION sums DEFAULT""")
    db.refresh("sums")
    db.execute("DELETE FROM parent")
    assert db.check("sums") == "full"


def test_the_columns_of_logs_and_stores_cannot_be_altered(db):
    for table in internal_tables(db):
        with refused("42809", [table]):
            db.execute(f"ALTER TABLE {table} ADD extra int")


@pytest.mark.parametrize("move", ["RENAME TO other", "SET SCHEMA public"])
def test_what_freshet_finds_by_its_name_keeps_that_name(db, move):
    row_type = db.value("SELECT min(oid::regclass::text) FROM pg_class WHERE relname ~ '^row_[0-9]+$'")
    tables = [f"TABLE {table}" for table in [*internal_tables(db), "freshet.definitions"]]
    for what in [*tables, f"TYPE {row_type}"]:
        with refused("42809", [what.split()[1], "names"]):
            db.execute(f"ALTER {what} {move}")
    with refused("42809", ["schema freshet", "names"]):
        db.execute("ALTER SCHEMA freshet RENAME TO other")
    assert_all_right(db)


@pytest.mark.parametrize("event", ["INSERT", "UPDATE"])
def test_a_rule_cannot_swallow_what_a_refresh_writes(db, event):
    for table in ("snap", "hist"):
        with refused("42809", ["rule", table]):
            db.execute(f"CREATE RULE quiet AS ON {event} TO {table} DO INSTEAD NOTHING")
    db.execute(f"CREATE RULE quiet AS ON {event} TO sums DO INSTEAD NOTHING; UPDATE items SET qty = qty + 1")
    assert_all_right(db)


@pytest.mark.parametrize(
    ("lift", "restore"),
    [
        ("ALTER TABLE sums DISABLE TRIGGER ALL", "SELECT"),
        ("ALTER TABLE sums DISABLE TRIGGER USER", "ALTER TABLE sums ENABLE TRIGGER USER"),
        ("ALTER TABLE sums DISABLE TRIGGER ALL", "ALTER TABLE sums ENABLE ALWAYS TRIGGER freshet_refuse_write"),
        ("ALTER TABLE sums ENABLE REPLICA TRIGGER freshet_refuse_write", "SELECT"),
        ("DROP TRIGGER freshet_refuse_write ON sums", "SELECT"),
    ],
    ids=["disabled", "enabled_again", "exactly_as_it_was", "replica", "dropped"],
)
def test_a_write_past_the_guard_is_undone_and_the_guard_comes_back(db, lift, restore):
    db.refresh("sums")
    for statement in (lift, "UPDATE sums SET total = -1", restore):
        db.execute(statement)
    assert assert_all_right(db)[0] == "full"
    assert db.check("sums") == "no_data"
    with refused("42809"):
        db.execute("DELETE FROM sums")


@pytest.mark.parametrize("table", ["kept", "snap", "hist", "dim"])
@pytest.mark.parametrize("change", ["numeric(4, -2)", "int USING 0", "bigint USING NULL"])
def test_a_new_type_that_would_change_values_is_refused(db, table, change):
    db.create("kept", "TABLE items", immutable_where="id < 3")
    with refused("42809", ["qty", table]):
        db.execute(f"ALTER TABLE {table} ALTER qty TYPE {change}")


@pytest.mark.parametrize("of", ["bigint", "smallint"])
def test_a_new_type_that_keeps_the_values_does_no_harm(db, of):
    for table in ("snap", "hist", "dim"):
        db.execute(f"ALTER TABLE {table} ALTER qty TYPE {of}")
    db.execute("UPDATE items SET qty = 100000 WHERE id = 1")
    assert_all_right(db)
    assert versions(db, 1) == [(10,), (100000,)]


@pytest.mark.parametrize("table", ["snap", "hist"])
def test_versions_whose_key_column_was_renamed_wait_for_it_to_come_back(db, table):
    db.execute(f"ALTER TABLE {table} RENAME id TO number")
    with refused("55000", [table, "key"]):
        db.refresh(table)
    db.execute(f"ALTER TABLE {table} RENAME number TO id")
    db.refresh(table)
    assert db.column(f"SELECT id FROM {table} ORDER BY 1") == [1, 2, 3, 4]
