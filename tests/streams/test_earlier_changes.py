"""A stream delivers what was captured before DDL dropped a column or made the stream stale."""

import pytest

from harness.connection import refused
from harness.readers import is_stale
from harness.streams import ADVANCE, CONSUME, IN_ORDER, add, create, ids, shown

pytestmark = pytest.mark.usefixtures("items")

BREAKS = {
    "retyped": "ALTER TABLE items ALTER qty TYPE text",
    "converted": "ALTER TABLE items ALTER qty TYPE boolean USING qty > 10",
    "key_retyped": "ALTER TABLE items ALTER id TYPE smallint",
    "dropped_and_added": "ALTER TABLE items DROP qty; ALTER TABLE items ADD qty date",
    "added_again_later": "BEGIN; ALTER TABLE items DROP qty; COMMIT; ALTER TABLE items ADD qty date",
    "key_dropped": "ALTER TABLE items DROP id CASCADE; ALTER TABLE items ADD other int",
    "name_reused": """BEGIN; ALTER TABLE items ADD other int; COMMIT; ALTER TABLE items DROP other;
        ALTER TABLE items RENAME qty TO other""",
    "triggers_disabled": "ALTER TABLE items DISABLE TRIGGER ALL; ALTER TABLE items ENABLE TRIGGER ALL",
    "unlogged": "ALTER TABLE items SET UNLOGGED; ALTER TABLE items SET LOGGED",
    "then_more": """ALTER TABLE items ALTER qty TYPE text; ALTER TABLE items RENAME id TO number;
        ALTER TABLE items ALTER number TYPE bigint; ALTER TABLE items DROP qty""",
}


@pytest.mark.parametrize("change", BREAKS.values(), ids=BREAKS)
def test_a_stale_stream_delivers_its_earlier_changes_and_then_fails(db, change):
    create(db)
    db.execute("INSERT INTO items VALUES (4, 40); DELETE FROM items WHERE id = 1")
    db.execute(change)
    db.execute("DELETE FROM items")
    assert is_stale(db)
    with db.transaction():
        db.execute(CONSUME)
        assert shown(db) == [(1, 10, "DELETE"), (4, 40, "INSERT")]
    assert ids(db, "sink") == [1, 4]
    for statement in ["TABLE changes", CONSUME, ADVANCE]:
        with refused("55000", ["changes", "stale"]):
            db.execute(statement)
    create(db, or_replace=True)
    assert not is_stale(db)


@pytest.mark.parametrize("change", [BREAKS["retyped"], BREAKS["triggers_disabled"]])
def test_the_transaction_of_the_ddl_is_delivered_up_to_the_ddl(db, change):
    create(db)
    db.execute(f"INSERT INTO items VALUES (4, 40); {change}; DELETE FROM items")
    assert shown(db) == [(4, 40, "INSERT")]


@pytest.mark.parametrize(
    ("mode", "show_initial_rows"), [("standard", False), ("append_only", True), ("changelog", True)]
)
def test_replacing_a_stale_stream_is_refused_until_its_earlier_changes_are_consumed(db, mode, show_initial_rows):
    create(db, mode=mode)
    add(db, 4)
    db.execute(BREAKS["retyped"])
    with refused("55000", ["changes", "unconsumed", "qty"]):
        create(db, mode=mode, or_replace=True, show_initial_rows=show_initial_rows)
    with db.transaction():
        db.execute(CONSUME)
        create(db, mode=mode, or_replace=True, show_initial_rows=show_initial_rows)
    assert (ids(db, "sink"), is_stale(db)) == ([4], False)


def test_earlier_changes_that_cancel_out_do_not_hide_that_a_stream_is_stale(db):
    create(db)
    db.execute("INSERT INTO items VALUES (4, 40); DELETE FROM items WHERE id = 4")
    db.execute(BREAKS["retyped"])
    with refused("55000", ["stale"]):
        ids(db)
    create(db, or_replace=True)
    assert not is_stale(db)


@pytest.mark.parametrize("has_key", [True, False])
def test_a_dropped_column_keeps_its_values_in_earlier_changes(db, has_key):
    if not has_key:
        db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey")
    create(db)
    create(db, "each", mode="changelog")
    db.execute("INSERT INTO items VALUES (4, 40), (5, 50)")
    db.execute("INSERT INTO items VALUES (6, 60); ALTER TABLE items DROP qty; DELETE FROM items WHERE id = 5")
    db.execute("INSERT INTO items VALUES (7)")
    assert shown(db) == [(4, 40, "INSERT"), (6, 60, "INSERT"), (7, None, "INSERT")]
    assert shown(db, IN_ORDER, "each") == [
        (4, 40, "INSERT"),
        (5, 50, "INSERT"),
        (6, 60, "INSERT"),
        (5, None, "DELETE"),
        (7, None, "INSERT"),
    ]


def test_a_dropped_column_can_come_back_once_its_values_are_delivered(db):
    create(db)
    add(db, 4)
    db.execute("ALTER TABLE items DROP qty")
    db.execute(CONSUME)
    db.execute("ALTER TABLE items ADD qty text")
    db.execute("INSERT INTO items VALUES (5, 'five')")
    assert shown(db) == [(5, "five", "INSERT")]
    assert db.value("SELECT count(*) FROM pg_attribute WHERE starts_with(attname, 'freshet$')") == 0


@pytest.mark.parametrize("change", ["DROP feel", "ALTER feel TYPE int USING 1"])
def test_earlier_values_outlive_their_type(db, change):
    db.execute("CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE items ADD feel mood")
    create(db)
    db.execute("INSERT INTO items VALUES (4, 0, 'glad'), (5, 0, NULL)")
    db.execute(f"ALTER TABLE items {change}")
    for statement in ["SELECT", "DROP TYPE mood"]:
        db.execute(statement)
        assert db.rows("SELECT id, feel FROM changes ORDER BY 1") == [(4, "glad"), (5, None)]
