"""An ordinary role's stored SQL does not run as a superuser who merely came to own it, and a partial dump says so."""

import re

import pytest

from harness.connection import refused
from harness.tasks import OFTEN, RUNS, count, create, execute, let_turns_pass, start, wait_for_runs

OBJECTS = """SELECT freshet.create_dynamic_table('copied', 'TABLE orders', target_lag => 'manual'),
    freshet.create_snapshot('snapped', 'orders', '{id}', target_lag => 'manual'),
    freshet.create_history('tracked', 'orders', target_lag => 'manual'),
    freshet.create_stream('changes', 'orders');
    SELECT freshet.create_live_view('live', 'copied')"""
NAMES = ["changes", "copied", "snapped", "tick", "tracked"]
USES = [
    *(f"SELECT freshet.refresh('{name}')" for name in ("copied", "snapped", "tracked")),
    "TABLE changes",
    "TABLE live",
    "SELECT freshet.execute_task('tick')",
]


@pytest.fixture(autouse=True)
def objects(db, modeller):
    modeller.execute(f"{RUNS}; {OBJECTS}")
    start(modeller, "tick", "INSERT INTO runs VALUES (current_user)", schedule=OFTEN)
    create(db, "own", "SELECT 1")


def restore(server, db, *options, edit=lambda script: script):
    restored = server.new_database(extension=False)
    script = edit(server.run("pg_dump", *options, server.dsn(db.database)))
    server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.dsn(restored.database), stdin=script)
    restored.wait_for("NOT EXISTS (SELECT FROM freshet.locks WHERE kind = 'restore')")
    return restored


def without_authors(script):
    """As the first release dumped it."""
    script, removed = re.subn(r"COPY freshet\.authors .*?\n\\\.\n", "", script, flags=re.DOTALL)
    assert removed == 1
    return script


def reported(db, problem="on hold"):
    return db.column("SELECT object FROM freshet.health WHERE problem ~ %s ORDER BY 1", [problem])


def assert_on_hold(db):
    for sql in [*USES, "SELECT freshet.resume_task('tick')"]:
        with refused("42501", ["superuser", "OWNER TO"]):
            db.execute(sql)
    let_turns_pass(db)
    assert count(db, "postgres") == 0


def test_a_restore_without_owners_holds_what_an_ordinary_role_wrote(server, db):
    restored = restore(server, db, "--no-owner")
    assert reported(restored) == NAMES
    assert_on_hold(restored)
    assert execute(restored, "own") == "succeeded"


def test_the_command_in_the_hint_releases_each_object(server, db):
    restored = restore(server, db, "--no-owner")
    for hint in restored.column("SELECT hint FROM freshet.health"):
        restored.execute(hint.split(": ")[1].replace("...", "postgres"))
    wait_for_runs(restored, "postgres")
    for sql in USES:
        restored.execute(sql)
    assert reported(restored) == []


def test_a_dump_without_authors_is_held_only_if_it_is_restored_without_owners(server, db):
    restored = restore(server, db, edit=without_authors)
    assert reported(restored) == []
    assert execute(restored, "own") == "succeeded"
    restored = restore(server, db, "--no-owner", edit=without_authors)
    assert reported(restored) == sorted([*NAMES, "own"])
    assert_on_hold(restored)


def test_reassigning_to_a_superuser_holds_them_until_they_are_replaced(db):
    db.execute("REASSIGN OWNED BY modeller TO postgres")
    assert reported(db) == NAMES
    assert_on_hold(db)
    db.create("copied", "TABLE orders", or_replace=True)
    create(db, "tick", "SELECT 1", or_replace=True)
    assert reported(db) == ["changes", "snapped", "tracked"]


@pytest.mark.parametrize("has_authors", [True, False])
def test_what_is_on_hold_stays_so_in_a_dump(server, db, has_authors):
    held = restore(server, db, "--no-owner", edit=str if has_authors else without_authors)
    held.wait_for("count(*) = 6 FROM freshet.authors")
    restored = restore(server, held)
    assert reported(restored) == reported(held)
    assert_on_hold(restored)
    restored.execute("ALTER TABLE copied OWNER TO postgres; SELECT freshet.refresh('copied')")


def test_what_a_superuser_gave_away_is_no_longer_vouched_for(server, db):
    db.create("given", "TABLE orders")
    db.execute("ALTER TABLE given OWNER TO modeller")
    assert "given" in reported(restore(server, db, "--no-owner"))


def test_an_owner_who_becomes_a_superuser_keeps_what_it_wrote(db):
    with db.transaction(force_rollback=True):
        db.execute("ALTER ROLE modeller SUPERUSER")
        assert reported(db) == []


@pytest.mark.parametrize("options", [["--schema-only"], ["--exclude-table-data=freshet.*"]], ids=["schema", "data"])
def test_a_dump_without_definitions_gives_objects_that_are_reported(server, db, options):
    restored = restore(server, db, *options)
    orphans = [re.sub(r"_\d+", "", name) for name in reported(restored, "without its definition")]
    assert orphans == ["changes", "copied", "freshet_task", "freshet_task", "snapped", "tracked"]
    for number in range(8):
        restored.execute(f"SELECT freshet.create_stream('new_{number}', 'orders')")
    with refused("42704"):
        restored.execute("TABLE changes")
