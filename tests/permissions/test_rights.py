"""Who may do and see what, and with whose rights stored SQL runs."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

pytestmark = pytest.mark.usefixtures("shop")

DENIED = "42501"


def test_an_ordinary_role_runs_a_pipeline_whose_writers_need_no_new_rights(db, modeller, clerk):
    modeller.create("totals", TOTALS, target_lag="downstream")
    modeller.create("top", "SELECT max(total) AS top, count(DISTINCT n) AS sizes FROM totals")
    add_order(clerk, 4, amount=99)
    assert modeller.check("top", "VALUES (99, 2)") == "incremental"
    modeller.execute("SELECT freshet.alter_dynamic_table('top', '100 ms')")
    add_order(clerk, 5)
    modeller.wait_for("top = 104 FROM top")
    assert modeller.row("SELECT * FROM freshet.verify('top')") == (0, 0)
    assert modeller.column("SELECT DISTINCT owner::text FROM freshet.dynamic_tables") == ["modeller"]
    modeller.execute("DROP TABLE top; DROP TABLE totals")
    add_order(clerk, 6)
    assert db.rows("TABLE freshet.change_logs") == []


def test_only_a_superuser_creates_the_extension(db, modeller):
    db.execute("DROP EXTENSION freshet")
    with refused(DENIED):
        modeller.execute("CREATE EXTENSION freshet")


@pytest.mark.parametrize(
    "call",
    [
        "refresh('totals')",
        "verify('totals')",
        "suspend('totals')",
        "resume('totals')",
        "alter_dynamic_table('totals', target_lag => '1 hour')",
        "create_dynamic_table('totals', 'SELECT 1 AS one', or_replace => true)",
    ],
    ids=lambda call: call.split("(")[0],
)
def test_only_the_owner_controls_a_table(db, totals, modeller, call):
    db.execute("GRANT ALL ON totals TO modeller")
    with refused(DENIED, naming=["totals"]):
        modeller.execute(f"SELECT freshet.{call}")


def test_a_member_of_the_owning_role_controls_its_table(db, connect, modeller):
    modeller.create("totals", TOTALS)
    colleague = connect("colleague")
    db.execute("GRANT modeller TO colleague")
    add_order(db, 4)
    assert colleague.check("totals") == "incremental"


def test_creation_needs_the_right_to_read_the_source_and_to_create_in_the_schema(db, modeller):
    db.execute("CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO modeller; GRANT TRIGGER ON regions TO modeller")
    for initialize in ("on_create", "on_schedule"):
        with refused(DENIED, naming=["regions"]):
            modeller.create("copied", "TABLE regions", refresh_mode="auto", initialize=initialize)
    with refused(DENIED, naming=["closed"]):
        modeller.create("closed.totals", TOTALS)


def test_column_rights_are_enough_for_the_columns_that_they_cover(db, modeller):
    db.create("notes", "SELECT note FROM orders")
    db.execute("REVOKE SELECT ON orders FROM modeller; GRANT SELECT (region, amount) ON orders TO modeller")
    modeller.create("totals", TOTALS, refresh_mode="auto")
    add_order(db, 4)
    modeller.check("totals")
    with refused(DENIED):
        modeller.create("own_notes", "SELECT note FROM orders", refresh_mode="auto")


def test_the_views_show_a_role_only_what_it_owns_or_may_read(db, connect, modeller):
    db.create("private", TOTALS)
    db.create("granted", TOTALS)
    modeller.create("own", TOTALS)
    watcher = connect("watcher")
    db.execute("GRANT SELECT ON granted TO modeller; GRANT pg_monitor TO watcher")
    add_order(db, 4)
    db.execute("SELECT freshet.refresh(name) FROM freshet.dynamic_tables")
    for view in ("dynamic_tables", "refresh_history", "lineage"):
        names = f"SELECT DISTINCT name::text FROM freshet.{view} ORDER BY 1"
        assert modeller.column(names) == ["granted", "own"]
        assert watcher.column(names) == ["granted", "own", "private"]
    assert watcher.column("SELECT source::text FROM freshet.change_logs") == ["orders"]


def test_captured_rows_and_stored_state_are_out_of_reach_without_rights(db, clerk):
    db.create("sizes", f"SELECT n, count(*) FROM ({TOTALS}) t GROUP BY n")
    add_order(clerk, 4, "confidential")
    db.refresh("sizes")
    add_order(clerk, 5, "confidential")
    readable = clerk.column("""SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384
        AND relkind IN ('r', 'p', 'v') AND has_schema_privilege(relnamespace, 'USAGE')
        AND has_any_column_privilege(oid, 'SELECT')""")
    assert readable
    assert [name for name in readable if "confidential" in str(clerk.bag(f"TABLE {name}"))] == []
    assert clerk.rows("TABLE freshet.change_logs") == []


def test_an_ordinary_role_may_write_none_of_the_extensions_tables(db, totals, clerk):
    writable = """SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v')
        AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE')"""
    # An insert into hub_line stores nothing. It leaves a request, which runs with the role's own rights.
    assert sorted(clerk.column(writable)) == ["freshet.hub_line", "orders"]


def test_a_source_without_the_trigger_right_is_read_in_full(db, modeller):
    db.execute("REVOKE TRIGGER ON orders FROM modeller")
    with refused("0A000", naming=["orders", "trigger"]):
        modeller.create("totals", TOTALS)
    modeller.create("totals", TOTALS, refresh_mode="auto")
    assert db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'orders'::regclass") == []
    add_order(db, 4)
    assert modeller.check("totals") == "full"
    assert "trigger" in modeller.status("totals").refresh_mode_reason.lower()


def test_a_view_over_a_table_that_the_owner_may_not_read_is_read_in_full(db, modeller):
    db.execute("CREATE VIEW open_regions AS SELECT * FROM regions WHERE region <> 'west'")
    db.execute("GRANT SELECT ON open_regions TO modeller; GRANT TRIGGER ON regions TO modeller")
    modeller.create("copied", "TABLE open_regions", refresh_mode="auto")
    assert "regions" in modeller.status("copied").refresh_mode_reason
    db.execute("INSERT INTO regions VALUES ('east')")
    assert modeller.check("copied") == "full"


@pytest.mark.parametrize("policy_comes", ["before", "after"])
def test_row_security_hides_rows_from_the_table_of_a_restricted_owner(db, modeller, policy_comes):
    policy = "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY northern ON orders USING (region = 'north')"
    if policy_comes == "before":
        db.execute(policy)
    modeller.create("totals", TOTALS, refresh_mode="auto")
    if policy_comes == "after":
        db.execute(policy)
    db.execute("INSERT INTO orders VALUES (4, 'west', 1), (5, 'north', 2)")
    assert db.check("totals", "VALUES ('north', 3, 32)") == "full"


@pytest.mark.parametrize("relation", ["orders", "staged"])
def test_revoking_select_stops_the_flow_and_granting_it_again_loses_nothing(db, modeller, relation):
    db.execute("CREATE VIEW staged AS TABLE orders; GRANT SELECT ON staged TO modeller")
    modeller.create("totals", TOTALS.replace("orders", relation))
    add_order(db, 4)
    modeller.check("totals")
    db.execute(f"REVOKE SELECT ON {relation} FROM modeller")
    add_order(db, 5)
    for role in (modeller, db):
        with refused(DENIED, naming=[relation]):
            role.refresh("totals")
    db.execute(f"GRANT SELECT ON {relation} TO modeller")
    modeller.check("totals")


@pytest.mark.parametrize("volatility", ["IMMUTABLE", "VOLATILE"])
def test_stored_sql_runs_as_its_owner_whoever_starts_it(db, modeller, volatility):
    modeller.execute(f"""CREATE FUNCTION who(id int) RETURNS text {volatility} LANGUAGE plpgsql AS $$ BEGIN
        BEGIN PERFORM set_config('role', 'none', false); EXCEPTION WHEN insufficient_privilege THEN NULL; END;
        RETURN current_user; END $$""")
    modeller.create("callers", "SELECT id, who(id) FROM orders", refresh_mode="auto")
    add_order(db, 4)
    with db.transaction():
        db.refresh("callers")
        assert db.value("SELECT current_user") == "postgres"
    db.execute("SELECT freshet.alter_dynamic_table('callers', '100 ms')")
    add_order(db, 5)
    db.wait_for("count(*) = 5 FROM callers")
    assert db.column("SELECT DISTINCT who FROM callers") == ["modeller"]


def test_a_trigger_on_the_table_runs_as_its_owner(db, modeller):
    modeller.create("totals", TOTALS)
    modeller.execute("""CREATE TABLE seen (who text); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.seen VALUES (current_user); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON totals FOR EACH ROW EXECUTE FUNCTION note()""")
    add_order(db, 4)
    db.check("totals")
    assert db.column("TABLE seen") == ["modeller"]


def test_a_table_upstream_is_refreshed_with_the_rights_of_its_own_owner(db, modeller):
    db.create("names", "TABLE regions", target_lag="downstream")
    db.execute("GRANT SELECT, TRIGGER ON names TO modeller")
    modeller.create("counted", "SELECT count(*) FROM names")
    db.execute("INSERT INTO regions VALUES ('east')")
    assert modeller.check("counted", "VALUES (4)") == "incremental"


def test_a_table_that_is_given_away_runs_as_its_new_owner(db, modeller):
    db.create("sizes", f"SELECT n, count(*) FROM ({TOTALS}) t GROUP BY n")
    db.execute("ALTER TABLE sizes OWNER TO modeller")
    add_order(db, 4)
    modeller.check("sizes")
    db.execute("REVOKE SELECT ON orders FROM modeller")
    add_order(db, 5)
    with refused(DENIED):
        db.refresh("sizes")


SECURE = "ALTER TABLE orders ENABLE ROW LEVEL SECURITY"
SIZES = f"SELECT n, count(*) FROM ({TOTALS}) t GROUP BY n"
SWAP_IN_SECURE = """CREATE TABLE rebuilt (LIKE orders); ALTER TABLE rebuilt ENABLE ROW LEVEL SECURITY;
    INSERT INTO rebuilt TABLE orders; ALTER TABLE orders RENAME TO backup; ALTER TABLE rebuilt RENAME TO orders"""


@pytest.fixture
def auditor(db, connect):
    connection = connect("auditor")
    db.execute("GRANT pg_read_all_data TO auditor")
    return connection


def kept_rows_in_sight(role):
    """For the log and for each store."""
    kept = role.column("SELECT tablename FROM pg_tables WHERE schemaname = 'freshet' AND tablename ~ '^(log|store)_'")
    return [role.value(f"SELECT count(*) > 0 FROM freshet.{name}") for name in kept]


@pytest.mark.parametrize(
    ("before", "after"),
    [(SECURE, "SELECT"), ("SELECT", SECURE), ("SELECT", SWAP_IN_SECURE)],
    ids=["before", "after", "swap"],
)
def test_logs_and_stores_are_no_way_around_the_row_security_of_a_source(db, auditor, before, after):
    db.execute(before)
    db.create("sizes", SIZES)
    db.execute("SELECT freshet.create_snapshot('snap', 'orders', '{id}'), freshet.create_stream('changes', 'orders')")
    db.execute(after)
    add_order(db, 4)
    assert (db.check("sizes"), db.refresh("snap").action) == ("incremental", "incremental")
    assert kept_rows_in_sight(auditor) == [False] * 3
    db.execute("ALTER TABLE orders DISABLE ROW LEVEL SECURITY")
    assert kept_rows_in_sight(auditor) == [True] * 3


def test_an_owner_that_is_exempt_from_row_security_keeps_its_stores_up_to_date(db, modeller, auditor):
    db.execute(f"ALTER TABLE orders OWNER TO modeller; {SECURE}")
    modeller.create("sizes", SIZES)
    modeller.execute("SELECT freshet.create_live_view('live', 'sizes')")
    add_order(db, 4)
    modeller.assert_same("live", SIZES)
    assert kept_rows_in_sight(auditor) == [False] * 2
    assert modeller.check("sizes") == "incremental"
