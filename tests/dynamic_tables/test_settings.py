"""Stored SQL runs with the names and settings of its creation, whoever starts it."""

import pytest

from harness.connection import refused
from harness.shop import TOTALS, add_order

# The setting, its value at creation, its value in the other session, and an expression that shows it.
SETTINGS = [
    ("TimeZone", "Asia/Tokyo", "America/Lima", "at::date || ' ' || date_trunc('day', at) || to_char(at, ' HH24')"),
    ("DateStyle", "ISO, DMY", "ISO, MDY", "day::date"),
    ("DateStyle", "ISO, DMY", "German", "at::text || DATE '03/04/2026'"),
    ("IntervalStyle", "iso_8601", "sql_standard", "concat(took, interval '-1 day 2 hours')"),
    ("extra_float_digits", "-3", "1", "ratio::text || (ratio = '0.3333333333333333'::float8)"),
    ("bytea_output", "escape", "hex", "day::bytea::text"),
    ("standard_conforming_strings", "on", "off", r"day || 'a\b'"),
]


@pytest.mark.parametrize(("setting", "own", "foreign", "expression"), SETTINGS, ids=[case[0] for case in SETTINGS])
def test_the_setting_of_creation_holds_in_another_session(db, connect, setting, own, foreign, expression):
    db.execute(f"SET {setting} = '{own}'; CREATE TABLE events (at timestamptz, day text, took interval, ratio float8)")
    db.create("result", f"SELECT {expression} AS shown FROM events", refresh_mode="auto")
    other = connect()
    other.execute(f"SET {setting} = '{foreign}'")
    before = other.value(f"SHOW {setting}")
    for rebuild in (False, True):
        other.execute("INSERT INTO events VALUES ('2026-03-04 20:00+00', '03/04/2026', '26 hours', 1 / 3::float8)")
        with other.transaction():
            other.execute("SELECT action FROM freshet.refresh('result', %s)", [rebuild])
            assert other.value(f"SHOW {setting}") == before
        db.assert_same("result")
    assert other.row("SELECT * FROM freshet.verify('result')") == (0, 0)


def test_a_function_that_is_stable_only_through_settings_is_incremental_in_the_scheduler_too(db):
    db.execute("SET TimeZone = 'Asia/Tokyo'; CREATE TABLE events (at timestamptz)")
    query = """SELECT at::date AS day, date_trunc('month', at) AS month, to_char(at, 'Mon DD') AS label,
        md5(concat(at, '|', at::text)) AS key, extract(hour FROM at + interval '1 day') AS hour FROM events"""
    db.create("days", query, target_lag="100 ms")
    db.execute("INSERT INTO events VALUES ('2026-03-31 20:00+00')")
    db.wait_for("EXISTS (TABLE days)")
    db.assert_same("days")


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_another_search_path_finds_no_other_table_function_or_operator(db, connect, shop, mode):
    db.execute("""CREATE FUNCTION rate() RETURNS int IMMUTABLE LANGUAGE sql RETURN 2;
        CREATE FUNCTION gross(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n * rate(); END';
        CREATE SCHEMA elsewhere; CREATE TABLE elsewhere.orders (LIKE orders);
        CREATE FUNCTION elsewhere.rate() RETURNS int IMMUTABLE LANGUAGE sql RETURN 0;
        CREATE OPERATOR elsewhere.+ (leftarg = int, rightarg = int, function = int4mi)""")
    db.create("result", "SELECT id + 1 AS next, gross(amount) FROM orders", refresh_mode=mode)
    add_order(db, 4)
    (other := connect()).execute("SET search_path = elsewhere, pg_catalog")
    other.refresh("public.result")
    assert other.value("SHOW search_path") == "elsewhere, pg_catalog"
    db.assert_same("result")


def test_a_table_that_appears_earlier_on_the_path_does_not_take_over(db, shop):
    db.execute("CREATE SCHEMA earlier; SET search_path = earlier, public")
    db.create("public.totals", TOTALS)
    db.execute("CREATE TABLE earlier.orders (LIKE public.orders)")
    db.refresh("totals", rebuild=True)
    db.assert_same("totals", TOTALS.replace("orders", "public.orders"))


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_a_callers_temporary_tables_shadow_nothing(db, connect, shop, mode):
    db.create("totals", TOTALS, refresh_mode=mode)
    add_order(db, 4)
    (other := connect()).execute("CREATE TEMP TABLE orders (LIKE orders); CREATE TEMP TABLE totals (LIKE totals)")
    other.refresh("public.totals")
    db.assert_same("totals")
    assert other.rows("TABLE pg_temp.totals") == []


def test_a_temporary_table_shadows_nothing_inside_a_function(db, connect, shop):
    db.execute("CREATE FUNCTION counted() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM orders'")
    db.create("result", "SELECT counted()", refresh_mode="auto")
    add_order(db, 4)
    (other := connect()).execute("CREATE TEMP TABLE orders ()")
    other.refresh("result")
    db.assert_same("result", "VALUES (4)")


def test_a_failed_refresh_gives_the_caller_its_settings_back(db, connect, shop):
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.create("shares", "SELECT 60 / amount AS share FROM orders")
    add_order(db, 4, amount=0)
    other, settings = connect(), "SELECT name, setting FROM pg_settings WHERE name NOT LIKE '%.%' ORDER BY 1"
    with other.transaction():
        before = other.rows(settings)
        with refused("22012"), other.transaction():
            other.refresh("shares")
        assert other.rows(settings) == before


def test_the_extensions_own_settings_have_their_defaults(db, totals):
    names = ("enabled", "max_workers", "history_retention")
    assert [db.value(f"SHOW freshet.{name}") for name in names] == ["on", "4", "7d"]
