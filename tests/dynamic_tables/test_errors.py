"""An error that arises in stored SQL comes out as it was raised."""

import psycopg
import pytest

from harness.connection import refused
from harness.tasks import OFTEN, create, execute, start

CHECKED = """CREATE TABLE items (id int);
    CREATE FUNCTION checked(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF id < 0 THEN RAISE 'no größe' USING ERRCODE = 'ZB123', DETAIL = 'Détail.', HINT = 'Prøv igjen.'; END IF;
        RETURN id; END $$"""
TEXTS = ["no größe", "Détail.", "Prøv igjen."]


@pytest.fixture(params=["UTF8", "LATIN1"])
def db(server, request):
    server.connect().execute(f"CREATE DATABASE encoded ENCODING {request.param} TEMPLATE template0")
    db = server.connect("encoded")
    db.execute(f"CREATE EXTENSION freshet; {CHECKED}")
    return db


def test_a_functions_own_sqlstate_and_texts_reach_the_caller(db):
    db.create("café", "SELECT checked(id) FROM items")
    db.execute("SELECT freshet.create_live_view('live', 'café'); INSERT INTO items VALUES (-1)")
    create(db, "tâche", "SELECT freshet.refresh('café')")
    with refused("ZB123", naming=[*TEXTS, "café"]):
        db.refresh("café")
    with refused("ZB123", naming=TEXTS):
        db.execute("TABLE live")
    with refused("ZB123", naming=[*TEXTS, "café", "tâche"]):
        execute(db, "tâche")


def test_names_are_shown_as_they_were_written(db):
    with refused("42P01", naming=["größen"]):
        db.create("copied", "TABLE größen")
    with refused("42704", naming=["tâche"]):
        execute(db, "tâche")
    with refused("3F000", naming=["schéma"]):
        db.create("schéma.copied", "TABLE items")


def test_the_scheduler_records_the_message(db):
    db.create("copied", "SELECT checked(id) FROM items", target_lag=OFTEN)
    start(db, "checking", "SELECT checked(-1)", schedule=OFTEN)
    db.execute("INSERT INTO items VALUES (-1)")
    for view in ["dynamic_tables", "tasks"]:
        db.wait_for(f"last_error IS NOT NULL FROM freshet.{view}")
        assert db.value(f"SELECT last_error FROM freshet.{view}") == "no größe"


def test_an_error_that_the_sql_catches_is_not_taken_for_a_later_one(db):
    caught = "DO $$ BEGIN PERFORM checked(-1); EXCEPTION WHEN SQLSTATE 'ZB123' THEN PERFORM 1 / 0; END $$"
    create(db, "catching", caught)
    with refused("22012", naming=["division"]):
        execute(db, "catching")


def diagnostics(call):
    with pytest.raises(psycopg.Error) as caught:
        call()
    return caught.value.diag


def test_an_error_keeps_the_names_of_its_objects_and_its_context(db):
    db.execute("""CREATE FUNCTION named(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        RAISE 'no' USING SCHEMA = 'sé', TABLE = 'té', COLUMN = 'cé', DATATYPE = 'dé', CONSTRAINT = 'né'; END $$""")
    db.create("copied", "SELECT named(id) FROM items")
    db.execute("SELECT freshet.create_live_view('live', 'copied'); INSERT INTO items VALUES (1)")
    create(db, "nested", "SELECT freshet.refresh('copied')")
    for call in (lambda: db.refresh("copied"), lambda: db.execute("TABLE live"), lambda: execute(db, "nested")):
        diag = diagnostics(call)
        names = diag.schema_name, diag.table_name, diag.column_name, diag.datatype_name, diag.constraint_name
        assert names == ("sé", "té", "cé", "dé", "né")
        assert diag.context.count("named(integer) line 2 at RAISE") == 1


def test_a_violation_in_a_refresh_names_its_constraint(db):
    db.create("copied", "TABLE items")
    db.execute("ALTER TABLE copied ADD CONSTRAINT positive CHECK (id > 0); INSERT INTO items VALUES (-1)")
    diag = diagnostics(lambda: db.refresh("copied"))
    assert (diag.sqlstate, diag.table_name, diag.constraint_name) == ("23514", "copied", "positive")


@pytest.mark.parametrize("sqlstate", ["ZB123", "XX000", "42501", "23505", "40001", "55P03"])
def test_a_refresh_succeeds_whatever_a_row_that_its_query_does_not_use_raises(db, sqlstate):
    db.execute(CHECKED.split(";", 1)[1].replace("CREATE", "CREATE OR REPLACE").replace("ZB123", sqlstate))
    db.execute("CREATE TABLE wanted AS SELECT 1 AS id")
    db.create("best", "SELECT id, (SELECT max(checked(i.id)) FROM items i WHERE i.id = w.id) FROM wanted w")
    db.execute("INSERT INTO items VALUES (1), (-1)")
    db.check("best")


def test_a_query_that_is_too_deep_leaves_no_subtransaction_open(server, db):
    deep = "SELECT " + " + ".join(["id"] * 900) + " AS total FROM items"
    db.execute("SET max_stack_depth = '200kB'")
    db.execute(f"""DO $$ BEGIN PERFORM freshet.create_dynamic_table('deep', '{deep}');
        EXCEPTION WHEN statement_too_complex THEN INSERT INTO items VALUES (1); END $$""")
    assert server.connect("encoded").column("TABLE items") == [1]
