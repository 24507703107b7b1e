"""Who may create, read and consume a stream."""

import pytest

from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, add, create, has_data, ids


@pytest.fixture
def owner(db, connect, items):
    """Owns the stream, which has one row, and is no superuser."""
    connection = connect("keeper")
    db.execute("""GRANT CREATE ON SCHEMA public TO PUBLIC; GRANT INSERT ON sink TO PUBLIC;
        GRANT SELECT, TRIGGER ON items TO keeper""")
    create(connection)
    add(db, 4)
    return connection


@pytest.fixture
def guest(connect, owner):
    return connect("guest")


@pytest.mark.parametrize(("granted", "lacking"), [("SELECT", "TRIGGER"), ("TRIGGER, SELECT (id)", "SELECT")])
def test_creating_needs_select_and_trigger_on_the_source(db, guest, granted, lacking):
    db.execute(f"GRANT {granted} ON items TO guest")
    with refused("42501", ["items", f"lacks {lacking}"]):
        create(guest, "own")


def test_select_reads_and_delete_consumes(owner, guest):
    for statement in ["TABLE changes", "SELECT freshet.stream_has_data('changes')"]:
        with refused("42501", ["changes"]):
            guest.execute(statement)
    owner.execute("GRANT SELECT ON changes TO guest")
    for statement in [CONSUME, ADVANCE]:
        with refused("42501", ["changes", "DELETE"]):
            guest.execute(statement)
    assert (ids(guest), has_data(guest)) == ([4], True)
    owner.execute("GRANT DELETE ON changes TO guest")
    guest.execute(CONSUME)
    assert ids(guest) == []


def test_only_the_owner_replaces_a_stream(db, guest):
    db.execute("GRANT ALL ON changes, items TO guest")
    with refused("42501", ["owner", "changes"]):
        create(guest, mode="changelog", or_replace=True)


def test_the_function_behind_the_view_checks_rights_and_types(db, owner, guest):
    query = db.value("SELECT pg_get_viewdef('changes')")
    with refused("42501", ["changes"]):
        guest.execute(query)
    for wrong in [query.replace("qty integer", "qty text"), query.replace('isupdate" boolean', 'isupdate" text')]:
        with refused("0A000", ["view"]):
            owner.execute(wrong)
    with refused("0A000"):
        owner.execute("SELECT freshet.stream_rows(1)")
    with refused("42704"):
        owner.execute("SELECT * FROM freshet.stream_rows(-1) AS (id int)")


@pytest.mark.parametrize(
    ("deny", "allow"),
    [
        ("REVOKE SELECT ON items FROM keeper", "GRANT SELECT ON items TO keeper"),
        ("ALTER TABLE items ENABLE ROW LEVEL SECURITY", "ALTER TABLE items DISABLE ROW LEVEL SECURITY"),
    ],
)
def test_rows_flow_only_while_the_owner_may_read_them_all(db, owner, deny, allow):
    db.execute(deny)
    add(db, 5)
    for reader in (owner, db):
        with refused("42501", ["changes", "items"]):
            reader.execute(CONSUME)
    db.execute(allow)
    assert ids(owner) == [4, 5]


def test_security_invoker_needs_the_readers_own_rights_and_outlasts_a_new_shape(db, owner, guest):
    owner.execute("GRANT SELECT ON changes TO guest; ALTER VIEW changes SET (security_invoker)")
    db.execute("ALTER TABLE items ADD note text")
    with refused("42501", ["changes", "security_invoker"]):
        guest.execute("TABLE changes")
    db.execute("GRANT SELECT ON items TO guest")
    assert ids(guest) == [4]


def test_a_writer_needs_no_new_rights(db, owner, guest):
    db.execute("GRANT TRUNCATE ON items TO guest")
    guest.execute("TRUNCATE items")
    assert ids(owner) == [1, 2, 3]


def test_the_views_show_a_role_only_the_streams_that_it_may_read(db, connect, owner, guest):
    watcher = connect("watcher")
    db.execute("GRANT pg_monitor TO watcher; DROP TABLE items CASCADE")
    for view in ("streams", "health"):
        assert [len(role.rows(f"TABLE freshet.{view}")) for role in (owner, watcher, guest)] == [1, 1, 0]
