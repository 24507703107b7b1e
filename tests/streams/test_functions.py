"""A write consumes the streams that its functions and triggers read."""

import pytest

from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, add, create, ids
from harness.waiting import in_background

FUNCTIONS = """
    CREATE FUNCTION waiting() RETURNS SETOF int LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY SELECT id FROM public.changes; END';
    CREATE FUNCTION steady() RETURNS SETOF int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT waiting(); END';
    CREATE FUNCTION plain() RETURNS SETOF int LANGUAGE sql AS 'SELECT id FROM changes';
    CREATE FUNCTION looping() RETURNS SETOF int LANGUAGE plpgsql AS $$
        DECLARE pending CURSOR FOR SELECT id FROM changes;
        BEGIN FOR change IN pending LOOP RETURN NEXT change.id; END LOOP; END $$;
    CREATE FUNCTION guarded() RETURNS SETOF int LANGUAGE plpgsql AS $$
        BEGIN RETURN QUERY EXECUTE 'SELECT id FROM changes'; EXCEPTION WHEN division_by_zero THEN NULL; END $$;
    CREATE FUNCTION failing() RETURNS int LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO sink SELECT waiting(); PERFORM 1 / 0 FROM changes;
        EXCEPTION WHEN division_by_zero THEN RETURN 0; END $$;
    CREATE PROCEDURE load() LANGUAGE plpgsql AS 'BEGIN INSERT INTO sink SELECT waiting(); END';
    CREATE TABLE ticks (n int)"""

STORE_EACH = "FOR change IN SELECT id FROM changes LOOP INSERT INTO sink VALUES (change.id); END LOOP"


@pytest.fixture(autouse=True)
def changes(db, items):
    create(db)
    db.execute(FUNCTIONS)
    add(db, 4, 5)


@pytest.fixture(params=["new", "used"])
def session(request, connect):
    """A new connection loads the library in the middle of its first write."""
    connection = connect()
    if request.param == "used":
        connection.execute("TABLE changes")
    return connection


def add_trigger(db, timing, body, options=""):
    db.execute(f"""CREATE FUNCTION on_tick() RETURNS trigger {options} LANGUAGE plpgsql
            AS $$ DECLARE change record; BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER on_tick {timing} INSERT ON ticks FOR EACH ROW EXECUTE FUNCTION on_tick()""")


@pytest.mark.parametrize(
    "statement",
    [
        *(f"INSERT INTO sink SELECT * FROM {name}()" for name in ["waiting", "steady", "plain", "looping", "guarded"]),
        "INSERT INTO sink SELECT plain()",
        "INSERT INTO sink SELECT waiting() RETURNING id",
        "MERGE INTO sink USING waiting() new (id) ON false WHEN NOT MATCHED THEN INSERT VALUES (new.id)",
        "WITH moved AS (INSERT INTO sink SELECT waiting() RETURNING id) SELECT count(*) FROM moved",
        "WITH moved AS (INSERT INTO sink SELECT waiting()) SELECT 1",
        "EXPLAIN ANALYZE INSERT INTO sink SELECT waiting()",
        "DO 'BEGIN INSERT INTO sink SELECT waiting(); END'",
        "CALL load()",
    ],
)
def test_a_write_through_a_function_gets_each_change_once(db, session, statement):
    session.execute(statement)
    assert ids(db) == []
    add(db, 6)
    session.execute(statement)
    assert (ids(db, "sink"), ids(db)) == ([4, 5, 6], [])


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE kept AS SELECT waiting() AS id",
        "PREPARE pending AS SELECT waiting() AS id; CREATE TABLE kept AS EXECUTE pending",
        "BEGIN; CREATE TEMP TABLE batch AS SELECT waiting() AS id; CREATE TABLE kept AS TABLE batch; COMMIT",
    ],
)
def test_a_new_table_consumes_through_a_function(db, session, statement):
    session.execute(statement)
    assert (ids(db, "kept"), ids(db)) == ([4, 5], [])


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT waiting()",
        "BEGIN; SELECT waiting(); INSERT INTO sink VALUES (0); CREATE TABLE other AS SELECT 1; COMMIT",
        "BEGIN; SELECT waiting(); EXPLAIN INSERT INTO sink SELECT waiting(); COMMIT",
        f"DO 'DECLARE change record; BEGIN {STORE_EACH}; END'",
        "CREATE TABLE kept AS SELECT waiting() WITH NO DATA",
        "CREATE TABLE kept AS SELECT waiting() LIMIT 0",
        "CREATE MATERIALIZED VIEW kept AS SELECT waiting(); REFRESH MATERIALIZED VIEW kept",
        "INSERT INTO ticks SELECT failing()",
        "INSERT INTO ticks SELECT freshet.stream_has_data('changes')::int",
        "BEGIN; SAVEPOINT s; CALL load(); ROLLBACK TO s; INSERT INTO ticks VALUES (1); COMMIT",
    ],
)
def test_a_read_outside_a_write_or_in_a_failed_block_leaves_the_offset(db, session, statement):
    session.execute(statement)
    assert ids(db) == [4, 5]


@pytest.mark.parametrize(
    ("timing", "body", "left"),
    [
        ("BEFORE", "NEW.n := (SELECT sum(id) FROM changes)", []),
        ("AFTER", "INSERT INTO sink SELECT waiting()", []),
        ("AFTER", STORE_EACH, []),
        ("AFTER", "PERFORM count(*) FROM changes", [4, 5]),
    ],
)
def test_a_trigger_consumes_unless_it_can_have_stored_nothing(db, session, timing, body, left):
    add_trigger(db, timing, body)
    session.execute("INSERT INTO ticks VALUES (1)")
    assert ids(db) == left


def test_a_function_lends_no_right_to_consume(db, connect):
    guest = connect("guest")
    db.execute("ALTER FUNCTION waiting SECURITY DEFINER; GRANT INSERT ON sink, ticks TO guest")
    with refused("42501", ["changes", "DELETE"]):
        guest.execute("INSERT INTO sink SELECT waiting()")
    add_trigger(db, "AFTER", f"{STORE_EACH}; {ADVANCE.replace('SELECT', 'PERFORM')}", "SECURITY DEFINER")
    guest.execute("INSERT INTO ticks VALUES (1)")
    assert (ids(db, "sink"), ids(db)) == ([4, 5], [])


def test_a_temporary_table_needs_a_transaction_block_through_a_function_too(db):
    db.execute("CREATE TEMP TABLE batch (id int)")
    for statement in ["INSERT INTO batch SELECT waiting()", "CREATE TEMP TABLE other AS SELECT waiting()"]:
        with refused("25P01", ["changes"]):
            db.execute(statement)
    assert ids(db) == [4, 5]


def test_a_second_consumer_through_a_function_repeats_nothing(db, connect):
    db.execute(f"BEGIN; {CONSUME}")
    second = connect()
    call = in_background(second.execute, "CALL load()")
    db.wait_until_blocking(second, call)
    db.execute("COMMIT")
    with refused("40001"):
        call.result()
    assert ids(db, "sink") == [4, 5]


@pytest.mark.parametrize("source", ["SELECT id FROM changes", "SELECT waiting()"])
def test_a_write_to_a_foreign_table_consumes(server, db, source):
    db.execute(f"""CREATE EXTENSION postgres_fdw; CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.home}', dbname '{db.database}', batch_size '10');
        CREATE USER MAPPING FOR postgres SERVER here OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE far (id int) SERVER here OPTIONS (table_name 'sink')""")
    for _ in range(2):
        db.execute(f"INSERT INTO far {source}")
    assert (ids(db, "sink"), ids(db)) == ([4, 5], [])
