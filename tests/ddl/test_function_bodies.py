"""DDL and rights on what only the body of a SQL function names. The DDL goes through, and the table keeps up."""

import pytest

from harness.connection import refused
from harness.readers import states
from harness.shop import add_order

QUERY = "SELECT id, rate_of(region) FROM orders"
READ = "SELECT rate FROM rates WHERE region = wanted"
RATES = "CREATE TABLE {} AS SELECT region, length(region) + {} AS rate FROM regions"
RAISE = "UPDATE rates SET rate = rate + 1"


def function(body=f"LANGUAGE sql AS '{READ}'", label="STABLE"):
    return f"CREATE OR REPLACE FUNCTION public.rate_of(wanted text) RETURNS int {label} {body}"


@pytest.fixture(autouse=True)
def rates(db, shop):
    db.execute(f"{RATES.format('rates', 0)}; {function()}")


@pytest.mark.parametrize("label", ["STABLE", "IMMUTABLE"])
@pytest.mark.parametrize(
    ("change", "repair"),
    [
        ("DROP TABLE rates", RATES.format("rates", 7)),
        ("ALTER TABLE rates RENAME TO old", "ALTER TABLE old RENAME TO rates"),
        ("ALTER TABLE rates RENAME TO old", RATES.format("rates", 7)),
        ("ALTER TABLE rates DROP rate", "ALTER TABLE rates ADD rate int DEFAULT 3"),
        ("ALTER TABLE rates RENAME rate TO old", "ALTER TABLE rates ADD rate int DEFAULT 3"),
    ],
    ids=["dropped", "renamed", "replaced", "column_dropped", "column_renamed"],
)
def test_a_table_is_broken_for_as_long_as_the_function_is(db, label, change, repair):
    db.execute(function(label=label))
    db.create("result", QUERY)
    db.execute(change)
    assert states(db) == {"broken"}
    with refused(naming=["result", "rate"]):
        db.refresh("result")
    db.execute(repair)
    db.check("result")
    assert states(db) == {"active"}
    db.check_each([RAISE], "result")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE rates ADD note text",
        f"{RATES.format('new', 7)}; ALTER TABLE rates RENAME TO old; ALTER TABLE new RENAME TO rates; DROP TABLE old",
        function(),
    ],
    ids=["new_column", "swap", "same_function"],
)
def test_what_keeps_the_meaning_of_a_body_costs_no_full_refresh(db, change):
    db.create("result", QUERY)
    db.check_each([change, RAISE], "result")


def test_a_body_in_standard_sql_follows_renames(db):
    db.execute(function(f"BEGIN ATOMIC {READ}; END"))
    db.create("result", QUERY)
    renames = ["ALTER TABLE rates RENAME rate TO n", "ALTER TABLE rates RENAME TO fees", "UPDATE fees SET n = 0"]
    db.check_each(renames, "result")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE rates ALTER rate TYPE numeric USING rate * 1.5",
        "ALTER TABLE rates RENAME spare TO wanted",
        RATES.format("early.rates", 7),
        f"{RATES.format('early.fees', 7)}; ALTER TABLE early.fees RENAME TO rates",
        function("RETURN (SELECT count(*) FROM regions WHERE region < wanted)"),
    ],
    ids=["retyped", "column_hides_argument", "table_hides_table", "renamed_table_hides_table", "other_body"],
)
def test_the_scheduler_notices_that_a_body_means_something_else(db, change):
    db.execute("CREATE SCHEMA early; SET search_path = early, public; ALTER TABLE rates ADD spare text")
    db.create("public.result", QUERY, target_lag="100 ms")
    is_right = f"NOT EXISTS (TABLE result EXCEPT {QUERY})"
    db.execute(RAISE)
    db.wait_for(is_right)
    before = db.bag(QUERY)
    db.execute(change)
    assert db.bag(QUERY) != before
    db.wait_for(is_right)
    db.execute(f"{RAISE}; DELETE FROM regions WHERE region = 'north'")
    db.wait_for(is_right)


def test_a_table_that_a_replaced_function_no_longer_reads_can_be_dropped(db):
    db.create("result", QUERY)
    db.execute(f"{function('RETURN length(wanted)')}; DROP TABLE rates")
    assert states(db) == {"active"}
    db.check("result")


def test_a_table_that_the_query_names_too_cannot_be_dropped(db):
    db.create("result", f"{QUERY} JOIN rates USING (region)")
    with refused(naming=["result"]):
        db.execute("DROP TABLE rates")


def test_a_dump_carries_what_is_pending_in_the_table_of_a_body(server, db):
    db.create("result", QUERY)
    db.execute(RAISE)
    server.run("pg_dump", "--format=custom", "--file=bodies", server.dsn(db.database))
    server.run("pg_restore", "--clean", "--exit-on-error", "--dbname", server.dsn(db.database), "bodies")
    db.check("result")
    db.check_each([RAISE], "result")


@pytest.mark.parametrize("right", ["EXECUTE ON FUNCTION rate_of", "SELECT ON rates"])
def test_the_owner_needs_the_rights_that_the_call_needs(db, modeller, right):
    db.execute("""REVOKE EXECUTE ON FUNCTION rate_of FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION rate_of TO modeller; GRANT SELECT, TRIGGER ON rates TO modeller""")
    modeller.create("result", QUERY)
    modeller.execute("SELECT freshet.create_live_view('live', 'result')")
    db.execute(f"REVOKE {right} FROM modeller; {RAISE}")
    for statement in ("SELECT freshet.refresh('result')", "TABLE live"):
        with refused("42501", naming=["rate"]):
            modeller.execute(statement)
    db.execute(f"GRANT {right} TO modeller")
    assert modeller.check("result") == "incremental"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("REVOKE TRIGGER ON rates FROM modeller", "TRIGGER"),
        ("ALTER TABLE rates ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON rates USING (region < 's')", "row security"),
    ],
    ids=["trigger", "policy"],
)
def test_a_table_in_a_body_that_may_not_be_captured_is_read_in_full(db, modeller, change, cause):
    db.execute("GRANT SELECT, TRIGGER ON rates TO modeller")
    modeller.create("result", QUERY, refresh_mode="auto")
    db.execute(f"{change}; {RAISE}")
    add_order(db, 4)
    assert modeller.check("result") == "full"
    assert cause in modeller.status("result").refresh_mode_reason


@pytest.mark.parametrize(
    "query",
    [
        "SELECT region, rate FROM all_rates()",
        "SELECT id, region, rate FROM orders JOIN all_rates() r USING (region)",
        "SELECT j.rate, (SELECT max(rate) FROM all_rates()) FROM (all_rates() r JOIN regions USING (region)) j",
    ],
    ids=["alone", "joined", "named_join"],
)
def test_a_column_of_a_functions_rows_may_give_its_name_to_a_new_one(db, query):
    db.execute("CREATE FUNCTION all_rates() RETURNS SETOF rates STABLE LANGUAGE sql AS 'SELECT * FROM public.rates'")
    db.create("result", query)
    db.execute("ALTER TABLE rates RENAME rate TO former")
    db.execute("ALTER TABLE rates ADD rate text")
    db.execute("UPDATE rates SET former = former + 1")
    db.check("result", query.replace("rate)", "former)").replace("rate ", "former ").replace("rate,", "former,"))
