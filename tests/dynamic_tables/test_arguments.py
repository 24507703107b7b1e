"""How names, options and SQL text are read, and what a wrong one is told."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS

pytestmark = pytest.mark.usefixtures("shop")


@pytest.mark.parametrize("name", ['Sales."Daily Total"', "TOTALS", '"a.b""c\'d"', '"größe"', '"select"', "t" * 63])
def test_a_name_is_read_as_sql_reads_it(db, name):
    db.execute("CREATE SCHEMA sales")
    assert db.create(name, TOTALS) == db.value("SELECT %s::regclass::text", [name])
    db.check_each(["DELETE FROM orders WHERE id = 1"], name)


def test_names_that_differ_only_in_schema_or_in_their_last_letter_are_different_tables(db):
    db.execute("CREATE SCHEMA sales")
    names = ["t" * 62 + "a", "t" * 62 + "b", "sales." + "t" * 62 + "a"]
    for number, name in enumerate(names):
        db.create(name, f"SELECT region, sum(amount + {number}) AS total FROM orders GROUP BY region")
    db.check_each(["DELETE FROM orders WHERE id = 1"], *names)


def test_a_name_without_a_schema_goes_to_the_first_on_the_search_path(db):
    db.execute("CREATE SCHEMA sales; SET search_path = sales, public")
    db.create("totals", TOTALS)
    db.assert_same("sales.totals", TOTALS)


@pytest.mark.parametrize("name", [None, "", "two words", '"open', "a.b.c.d", "nowhere.totals", "pg_temp.totals"])
def test_a_wrong_name_is_refused(db, name):
    with refused():
        db.create(name, TOTALS)
    assert db.rows("TABLE freshet.dynamic_tables") == []


def test_awkward_source_and_column_names_work(db):
    db.execute("""CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop"."a""b" ("select" int, "x %s $1" text, "Größe" int);
        CREATE TABLE internal (xid int, op int, weight int, ordinal int, c0 int, c1 int, count int)""")
    db.create(
        "quoted", 'SELECT "x %s $1" AS "it\'s", sum("Größe" + "select") AS "from" FROM "My Shop"."a""b" GROUP BY 1'
    )
    db.create("likely_clashes", "SELECT * FROM internal")
    inserts = """INSERT INTO "My Shop"."a""b" VALUES (1, 'a', 2); INSERT INTO internal VALUES (1, 2, 3, 4, 5, 6, 7)"""
    db.check_each([inserts, 'DELETE FROM internal; DELETE FROM "My Shop"."a""b"'], "quoted", "likely_clashes")


@pytest.mark.parametrize(
    "text",
    [f"\ufeff{TOTALS}", f"{TOTALS};", f"{TOTALS} -- end", f"-- it's; by region\r\n/* $$ 100% */ {TOTALS}\r\n; -- end"],
    ids=["byte_order_mark", "semicolon", "last_line_comment", "comments_and_crlf"],
)
def test_sql_text_is_taken_as_people_paste_it(db, text):
    db.create("totals", text)
    db.execute("DELETE FROM orders WHERE id = 1")
    assert db.check("totals", TOTALS) == "incremental"


def test_option_values_ignore_case_and_outer_spaces(db):
    db.create("totals", TOTALS, target_lag=" DownStream ", refresh_mode="FULL ", initialize=" On_Schedule")
    status = db.status("totals")
    assert (status.target_lag, status.refresh_mode, status.state) == ("downstream", "full", "uninitialized")


@pytest.mark.parametrize("lag", ["100 ms", "1.5 SECONDS", "01:30:00", "2 days", "PT5M"])
def test_a_lag_is_any_interval_from_100_ms_up(db, lag):
    db.create("totals", TOTALS, target_lag=lag)
    assert db.value("SELECT target_lag::interval = %s::interval FROM freshet.dynamic_tables", [lag])


@pytest.mark.parametrize(
    ("option", "value", "valid"),
    [
        ("refresh_mode", "incremntal", ["auto", "incremental", "full"]),
        ("initialize", "later", ["on_create", "on_schedule"]),
        ("target_lag", "soon", ["downstream", "manual"]),
        ("target_lag", "", ["downstream", "manual"]),
        ("target_lag", "99 ms", ["100"]),
        ("target_lag", "-1 minute", ["100"]),
    ],
)
def test_a_wrong_option_lists_the_valid_values(db, option, value, valid):
    with refused("22023", naming=valid):
        db.create("totals", TOTALS, **{option: value})
    assert db.value("SELECT to_regclass('totals')") is None


def test_altering_with_one_wrong_option_applies_none(db, totals):
    with refused("22023", naming=["incremental"]):
        db.execute("SELECT freshet.alter_dynamic_table('totals', target_lag => '1 hour', refresh_mode => 'fast')")
    assert db.status("totals").target_lag == "manual"


@pytest.mark.parametrize(
    ("query", "sqlstate", "naming"),
    [
        (None, None, []),
        ("", None, []),
        ("-- nothing", None, []),
        ("SELEC 1", "42601", ["SELEC"]),
        ("SELECT nope FROM orders", "42703", ["nope"]),
        ("SELECT * FROM nowhere", "42P01", ["nowhere"]),
        ("SELECT amount, amount FROM orders", "42701", ["amount"]),
        ("SELECT $1", None, []),
        ("SELECT 1; DELETE FROM orders", None, []),
        ("DELETE FROM orders RETURNING id", None, []),
        ("WITH gone AS (DELETE FROM orders RETURNING id) TABLE gone", None, []),
        ("SELECT id INTO stolen FROM orders", None, []),
        ("SELECT * FROM scratch", None, ["scratch"]),
        ("SELECT id FROM orders WHERE id IN (TABLE scratch)", None, ["scratch"]),
        ("SELECT 1 / (amount - 10) AS ratio FROM orders", "22012", []),
    ],
)
def test_a_wrong_query_is_refused_and_changes_nothing(db, query, sqlstate, naming):
    db.execute("CREATE TEMP TABLE scratch (id int)")
    with refused(sqlstate, naming):
        db.create("totals", query, refresh_mode="auto")
    assert db.row("SELECT to_regclass('totals'), count(*) FROM orders") == (None, 3)


@pytest.mark.parametrize("function", ["refresh", "verify", "explain", "suspend", "resume", "alter_dynamic_table"])
def test_a_plain_table_is_named_as_not_being_dynamic(db, function):
    with refused(naming=["orders", "dynamic table"]):
        db.execute(f"SELECT * FROM freshet.{function}('orders')")
