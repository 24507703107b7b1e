"""Each kind of reader keeps what it reads from being dropped, or says that it is broken."""

import pytest

from harness.connection import refused
from harness.readers import SUMS, TABLES, WIDEN, assert_all_right, is_stale, states, swap, versions
from harness.streams import add, create, ids, shown
from harness.waiting import in_background

pytestmark = pytest.mark.usefixtures("items")


@pytest.mark.parametrize(
    ("statement", "naming", "not_naming"),
    [
        ("DROP TABLE items", [*TABLES, "changes"], []),
        ("ALTER TABLE items DROP id", [*TABLES, "changes"], []),
        ("ALTER TABLE items DROP qty", ["sums", "dim"], ["snap", "hist", "changes"]),
        ("DROP TABLE hist", ["latest"], ["sums"]),
        ("DROP VIEW staged", ["latest"], ["sums"]),
    ],
)
def test_dropping_what_is_read_is_refused(db, readers, statement, naming, not_naming):
    db.execute("CREATE VIEW staged AS SELECT 1 AS one")
    db.create("latest", "SELECT id, one, random() FROM hist, staged", refresh_mode="auto")
    with refused("2BP01", [*naming, "CASCADE"]):
        db.execute(statement)
    with pytest.raises(Exception, match="^(?!.*(" + "|".join([*not_naming, "nothing"]) + "))"):
        db.execute(statement)
    assert_all_right(db)


@pytest.mark.parametrize(
    "reader",
    [
        "create_snapshot('r', 'items', '{id}', check_cols => '{qty}')",
        "create_snapshot('r', 'items', '{id}', 'timestamp', 'to_timestamp(qty)')",
        "create_snapshot('r', 'items', '{id + qty}')",
        "create_history('r', 'items', track_columns => '{qty}')",
        "create_stream('r', 'items', key => '{qty}')",
    ],
)
def test_a_column_that_an_argument_names_cannot_be_dropped(db, reader):
    db.execute(f"SELECT freshet.{reader}")
    with refused("2BP01", ["qty", "public.r"]):
        db.execute("ALTER TABLE items DROP qty")
    db.execute("ALTER TABLE items DROP qty CASCADE")
    assert db.value("SELECT problem FROM freshet.health WHERE object = 'r'").startswith(("broken", "stale"))


def test_a_source_can_be_dropped_with_its_readers_or_once_no_view_reads_it(db):
    db.execute("CREATE VIEW staged AS SELECT id FROM sink")
    db.create("copied", "TABLE staged")
    db.execute("CREATE OR REPLACE VIEW staged AS SELECT id FROM items; DROP TABLE sink")
    db.check("copied")
    db.execute("DROP TABLE copied; DROP VIEW staged")
    db.create("copied", "TABLE items")
    db.execute("DROP TABLE items, copied")
    assert db.rows("TABLE freshet.change_logs") == []


def test_cascade_breaks_the_readers_until_the_name_is_back(db, readers):
    db.execute("DROP TABLE items CASCADE")
    assert (states(db), is_stale(db)) == ({"broken"}, True)
    assert versions(db, 4) == [(0,)]
    db.execute("CREATE TABLE items AS SELECT 4 AS id, 44 AS qty")
    assert_all_right(db)
    with refused("2BP01"):
        db.execute("DROP TABLE items")


def test_a_dropped_function_breaks_its_callers_until_it_is_back(db):
    function = "CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN n * 2"
    db.execute(function)
    db.create("result", "SELECT twice(qty) FROM items")
    db.execute("DROP FUNCTION twice")
    assert states(db) == {"broken"}
    db.execute(function)
    add(db, 4)
    assert (db.check("result"), states(db)) == ("incremental", {"active"})


def test_a_dump_carries_what_is_pending_in_a_column_that_has_widened(server, db):
    create(db)
    add(db, 4)
    db.execute("ALTER TABLE items ALTER qty TYPE bigint, ADD extra int")
    server.run("pg_dump", "--format=custom", "--file=widened", server.dsn(db.database))
    server.run("pg_restore", "--clean", "--exit-on-error", "--dbname", server.dsn(db.database), "widened")
    assert db.rows("SELECT id, qty, extra FROM changes") == [(4, 0, None)]


def test_the_owner_of_a_source_needs_no_right_on_its_readers(db, connect, readers):
    owner = connect("builder")
    db.execute("DROP VIEW live; GRANT CREATE ON SCHEMA public TO builder; ALTER TABLE items OWNER TO builder")
    swap(owner, "items", "SELECT * FROM items WHERE id > 1")
    owner.execute(f"{WIDEN.format('bigint')}; ALTER TABLE items ADD extra int; ALTER TABLE items RENAME TO goods")
    db.refresh("sums")
    db.execute("SELECT freshet.create_live_view('live', 'sums')")
    assert_all_right(db, "goods")
    assert shown(db) == [(1, 10, "DELETE"), (4, 0, "INSERT")]


def test_another_roles_table_does_not_take_the_place_of_a_dropped_one(db, connect):
    db.create("sums", SUMS)
    stranger = connect("stranger")
    db.execute("GRANT CREATE ON SCHEMA public TO stranger; DROP TABLE items CASCADE")
    stranger.execute("CREATE TABLE items AS SELECT 1 AS id, 1 AS qty")
    assert states(db) == {"broken"}
    with refused("55000", ["items", "owner"]):
        db.refresh("sums")
    db.create("sums", SUMS, or_replace=True)
    db.check("sums")


def test_what_a_role_owns_can_be_dropped_or_reassigned(db, connect, readers):
    connect("leaver"), connect("heir")
    db.execute("".join(f"ALTER TABLE {name} OWNER TO leaver;" for name in ["items", "changes", *TABLES[1:]]))
    assert_all_right(db)
    db.execute("REASSIGN OWNED BY leaver TO heir; DROP OWNED BY leaver")
    add(db, 5)
    assert_all_right(db)
    assert ids(db) == [4, 5]
    with refused("2BP01", ["sums"]):
        db.execute("DROP OWNED BY heir")
    db.execute("DROP OWNED BY heir CASCADE")
    assert db.rows("SELECT name::text, state FROM freshet.dynamic_tables") == [("sums", "broken")]


def test_a_trigger_that_is_only_named_like_a_capture_trigger_is_nothing_to_a_stream(db):
    create(db)
    name = db.value("SELECT min(tgname) FROM pg_trigger WHERE tgrelid = 'items'::regclass")
    db.execute(
        f"CREATE TRIGGER {name} AFTER INSERT ON sink EXECUTE FUNCTION freshet.capture(); DROP TRIGGER {name} ON sink"
    )
    assert not is_stale(db)
    db.execute(f"DROP TRIGGER {name} ON items")
    assert is_stale(db)


def test_a_cascading_drop_waits_for_a_change_to_its_readers_definition(db, connect):
    db.execute("CREATE VIEW shown AS TABLE items")
    db.create("result", "TABLE shown")
    other = connect()
    with db.transaction():
        db.execute("SELECT freshet.suspend('result')")
        drop = in_background(other.execute, "DROP VIEW shown CASCADE")
        db.wait_until_blocking(other, drop)
    drop.result()
    assert db.status("result").state == "broken"
