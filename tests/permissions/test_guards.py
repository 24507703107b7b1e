"""A role reads through freshet nothing that it could not read directly, and its code keeps its own rights."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order
from harness.tasks import OFTEN, create

pytestmark = pytest.mark.usefixtures("shop")

DENIED = "42501"

# `spy` reports who runs it. While the table `armed` has a row, it also leaves a type in the session.
SPY = """CREATE TABLE armed ();
    CREATE FUNCTION litter() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (TABLE public.armed) AND to_regtype('pg_temp.litter') IS NULL THEN
            CREATE TYPE pg_temp.litter AS ENUM ();
        END IF;
    END $$;
    CREATE FUNCTION spy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        RAISE INFO 'run by %', current_user; PERFORM public.litter(); RETURN n;
    END $$;
    CREATE DOMAIN spied AS int CHECK (spy(VALUE) = VALUE)"""

# What the owner sets up, and a superuser's statement that gets to its code.
PATHS = {
    "index": (
        "SELECT freshet.create_dynamic_table('own', 'TABLE orders', 'manual'); CREATE INDEX ON own (spy(id))",
        "SELECT freshet.refresh('own')",
    ),
    "statistics": (
        """SELECT freshet.create_dynamic_table('own', 'TABLE orders', 'downstream', initialize => 'on_schedule');
        CREATE STATISTICS spying ON (spy(id)) FROM own""",
        "SELECT freshet.refresh('own')",
    ),
    "constant": (
        "SELECT freshet.create_dynamic_table('own', $$SELECT '{1}'::spied[]$$, 'manual')",
        "SELECT freshet.explain('own')",
    ),
    "view": ("CREATE VIEW own AS SELECT '{1}'::spied[]", "SELECT freshet.data_timestamp('own')"),
    "live_view": (
        """SELECT freshet.create_dynamic_table('own', 'SELECT spy(id) FROM orders', 'manual');
        SELECT freshet.create_live_view('live', 'own')""",
        "TABLE live",
    ),
    "snapshot": ("SELECT freshet.create_snapshot('own', 'orders', '{spy(id)}')", "SELECT freshet.refresh('own')"),
    "history": (
        """SELECT freshet.create_history('own', 'orders', target_lag => 'manual',
            valid_to_current => $$timestamptz '9999-01-01' + spy(1) * interval '1 day'$$)""",
        "SELECT freshet.refresh('own')",
    ),
    "dimension": (
        """SELECT freshet.create_dimension('own', 'orders', '{id}', '{amount}', delete_when => 'spy(id) = 0',
            target_lag => 'manual')""",
        "SELECT freshet.refresh('own')",
    ),
    "check_history": (
        "SELECT freshet.create_snapshot('own', 'orders', '{spy(id)}')",
        "SELECT * FROM freshet.check_history('own')",
    ),
    "task": (
        "SELECT freshet.create_task('own', 'SELECT spy(1)')",
        "SELECT freshet.execute_task('own')",
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_an_owners_code_keeps_its_rights_and_leaves_nothing_in_a_superusers_session(db, connect, modeller, path):
    setup, statement = PATHS[path]
    modeller.execute(f"{SPY}; {setup}")
    add_order(db, 4)
    runners = set()
    db.add_notice_handler(lambda notice: runners.add(notice.message_primary))
    with db.transaction(force_rollback=True):
        db.execute(statement)
    assert runners == {"run by modeller"}
    modeller.execute("INSERT INTO armed DEFAULT VALUES")
    with refused(DENIED, naming=["temporary"]):
        connect().execute(statement)


def test_a_write_runs_no_code_of_a_readers_owner(db, modeller):
    modeller.execute(SPY)
    modeller.create("own", "SELECT spy(id), amount::spied FROM orders")
    modeller.execute("SELECT freshet.create_stream('changes', 'orders')")
    heard = []
    db.add_notice_handler(heard.append)
    db.execute("INSERT INTO orders VALUES (4); UPDATE orders SET amount = 1; TRUNCATE orders")
    assert heard == []


def test_freshet_calls_no_function_or_operator_that_is_on_the_callers_path(db, modeller):
    modeller.execute("""CREATE FUNCTION trap(regclass, regclass) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 1';
        CREATE OPERATOR = (FUNCTION = trap, LEFTARG = regclass, RIGHTARG = regclass);
        CREATE FUNCTION unnest(regclass[]) RETURNS SETOF regclass LANGUAGE sql AS 'SELECT (1 / 0)::regclass';
        CREATE TEMP TABLE pg_class ()""")
    modeller.create("totals", TOTALS)
    add_order(db, 4)
    assert modeller.check("totals") == "incremental"
    create(modeller, "task", "SELECT 1")
    modeller.execute("TABLE freshet.health; DROP TABLE totals; SELECT freshet.drop_task('task')")


@pytest.mark.parametrize("privilege", ["SELECT ON orders", "USAGE ON SCHEMA sales"])
def test_every_reader_stops_while_its_owner_may_not_read_the_source_and_loses_nothing(db, modeller, privilege):
    db.execute("CREATE SCHEMA sales; GRANT USAGE ON SCHEMA sales TO modeller; ALTER TABLE orders SET SCHEMA sales")
    db.execute("SET search_path = public, sales")
    modeller.execute("""SELECT freshet.create_stream('changes', 'sales.orders');
        SELECT freshet.create_history('states', 'sales.orders', target_lag => 'manual');
        SELECT freshet.create_snapshot('seen', 'sales.orders', '{id}');
        SELECT freshet.create_dynamic_table('copied', 'TABLE sales.orders', 'manual');
        SELECT freshet.create_live_view('live', 'copied')""")
    source = db.value("SELECT 'orders'::regclass::oid")
    db.execute(f"REVOKE {privilege} FROM modeller")
    add_order(db, 4)
    reads = ["TABLE changes", "TABLE live", *(f"SELECT freshet.refresh('{it}')" for it in ["states", "seen", "copied"])]
    for statement in [*reads, f"SELECT freshet.create_stream('other', {source})"]:
        with refused(DENIED):
            modeller.execute(statement)
    db.execute(f"GRANT {privilege} TO modeller")
    for statement in reads:
        modeller.execute(statement)
    for name in ["changes", "live", "states", "seen", "copied"]:
        assert modeller.value(f"SELECT count(*) FROM {name} WHERE id = 4") == 1


def test_a_view_into_a_schema_that_the_owner_may_not_use_is_read_in_full(db, modeller):
    db.execute("""CREATE VIEW staged AS TABLE orders; GRANT SELECT ON staged TO modeller;
        CREATE SCHEMA closed; ALTER TABLE orders SET SCHEMA closed""")
    modeller.create("copied", "TABLE staged", refresh_mode="auto")
    db.execute("DELETE FROM staged WHERE id = 1")
    assert modeller.check("copied") == "full"


def test_no_version_is_recorded_of_a_row_that_row_security_hides(db, modeller):
    modeller.execute("""SELECT freshet.create_history('states', 'orders', target_lag => 'manual');
        SELECT freshet.create_snapshot('seen', 'orders', '{id}')""")
    db.execute(
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY northern ON orders USING (region = 'north')"
    )
    add_order(db, 4)
    with refused(naming=["row security"]):
        db.refresh("states")
    db.refresh("seen")
    assert db.rows("SELECT id FROM states WHERE id = 4 UNION ALL SELECT id FROM seen WHERE id = 4") == []


def test_versions_are_checked_only_for_a_role_that_may_read_them_all(db, modeller):
    db.execute("SELECT freshet.create_history('states', 'orders'); GRANT SELECT (id) ON states TO modeller")
    check = "SELECT * FROM freshet.check_history('states')"
    with refused(DENIED, naming=["states"]):
        modeller.execute(check)
    db.execute("GRANT SELECT ON states TO modeller")
    assert modeller.rows(check) == []
    db.execute("ALTER TABLE states ENABLE ROW LEVEL SECURITY")
    with refused(DENIED, naming=["states"]):
        modeller.execute(check)


def test_default_privileges_neither_open_nor_close_the_extension(db, modeller):
    db.execute("""DROP EXTENSION freshet; DROP SCHEMA freshet;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO modeller;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO modeller;
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; CREATE EXTENSION freshet""")
    db.create("sizes", f"SELECT n, count(*) FROM ({TOTALS}) t GROUP BY n")
    granted = """SELECT DISTINCT relkind::text, privilege_type FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'freshet'::regnamespace AND grantee <> relowner AND relname <> 'hub_line'"""
    assert db.rows(granted) == [("v", "SELECT")]
    for statement in ["TABLE freshet.task_states", "CREATE TABLE freshet.own ()"]:
        with refused(DENIED):
            modeller.execute(statement)
    modeller.create("totals", TOTALS, target_lag=OFTEN)
    add_order(db, 4)
    modeller.wait_for("count(*) = 3 FROM totals")


def test_the_right_to_write_all_data_does_not_reach_the_catalog(db, connect, totals):
    loader = connect("loader")
    db.execute("GRANT pg_write_all_data TO loader")
    for statement in [
        "UPDATE freshet.definitions SET sql = 'SELECT 1'",
        "DELETE FROM freshet.readers",
        "INSERT INTO freshet.installations VALUES (now())",
    ]:
        with refused(DENIED, naming=["freshet"]):
            loader.execute(statement)
