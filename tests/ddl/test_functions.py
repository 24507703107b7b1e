"""A table follows a change to anything below the functions and types that its query names, with no write."""

import pytest

from harness.connection import refused

pytestmark = pytest.mark.usefixtures("items")

RATE = "CREATE OR REPLACE FUNCTION {}(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * {}"
GROSS = "CREATE FUNCTION gross(n int) RETURNS int IMMUTABLE"
CALLERS = {
    "standard": f"{GROSS} RETURN rate(n)",
    "atomic": f"{GROSS} BEGIN ATOMIC SELECT rate(n); END",
    "string": f"{GROSS} LANGUAGE sql AS 'SELECT RATE(n)'",
    "plpgsql": f"""{GROSS} LANGUAGE plpgsql AS 'BEGIN RETURN "rate"(n); END'""",
    "executed": f"{GROSS} LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT rate($1)' INTO n USING n; RETURN n; END$$",
    "recursive": f"""CREATE FUNCTION middle(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN CASE WHEN n > 10 THEN middle(n - 10) ELSE rate(n) END; END'; {GROSS} RETURN middle(n)""",
    "default": "CREATE FUNCTION gross(n int, m int = rate(1)) RETURNS int IMMUTABLE RETURN n + m",
    "operator": f"""CREATE OPERATOR @@@ (rightarg = int, function = rate); {GROSS} LANGUAGE sql AS 'SELECT @@@ n'""",
    "aggregate": f"""CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, finalfunc = rate);
        {GROSS} LANGUAGE sql AS 'SELECT total(x) FROM generate_series(1, n) x'""",
    "cast": f"""CREATE TYPE box1 AS (v int);
        CREATE FUNCTION boxed(n int) RETURNS box1 IMMUTABLE RETURN ROW(rate(n))::box1;
        CREATE CAST (int AS box1) WITH FUNCTION boxed; {GROSS} LANGUAGE sql AS 'SELECT (n::box1).v'""",
    "domain": f"""CREATE DOMAIN small AS int CHECK (rate(VALUE) < 50); {GROSS} LANGUAGE plpgsql
        AS 'BEGIN RETURN n::small; EXCEPTION WHEN check_violation THEN RETURN 0; END'""",
}


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
def test_a_function_that_is_replaced_below_another_is_noticed(db, connect, caller):
    db.execute(f"{RATE.format('rate', 2)}; {caller}")
    db.create("prices", "SELECT id, gross(qty) FROM items")
    other = connect()
    other.execute(f"{RATE.format('rate', 2)}; {RATE.format('unrelated', 2)}")
    assert db.check("prices") == "no_data"
    other.execute(RATE.format("rate", 3))
    assert db.refresh("prices").action == "full"
    connect().assert_same("prices")


@pytest.mark.parametrize(
    "body", ["AS 'SELECT lib.rate(n)'", "SET search_path = lib, public AS 'SELECT middle(n)'"], ids=["named", "path"]
)
def test_only_the_schemas_that_a_body_can_reach_count(db, body):
    db.execute(f"""CREATE SCHEMA lib; CREATE SCHEMA other; {RATE.format("lib.rate", 2)};
        CREATE FUNCTION middle(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN rate(n); END';
        {GROSS} LANGUAGE sql {body}""")
    db.create("prices", "SELECT gross(qty) FROM items")
    db.execute(RATE.format("other.rate", 9))
    assert db.check("prices") == "no_data"
    db.execute(RATE.format("lib.rate", 3))
    assert db.check("prices") == "full"


def test_the_scheduler_and_every_reader_notice_without_a_write(db):
    query = "SELECT id, gross(qty) FROM items"
    db.execute(f"{RATE.format('rate', 2)}; {CALLERS['string']}")
    db.create("prices", query, target_lag="100 ms")
    db.create("manual", query)
    db.execute(
        "SELECT freshet.create_live_view('live', 'manual'), freshet.create_snapshot('snap', %s, '{id}')", [query]
    )
    db.execute("UPDATE items SET qty = 11 WHERE id = 1")
    db.wait_for("min(gross) = 22 FROM prices")
    db.execute(RATE.format("rate", 3))
    db.wait_for("min(gross) = 33 FROM prices")
    db.assert_same("live", query)
    db.refresh("snap")
    assert db.bag("SELECT id, gross FROM snap WHERE dbt_valid_to IS NULL") == db.bag(query)


def test_a_domain_that_refuses_a_value_now_fails_the_refresh_as_it_does_the_query(db, connect):
    db.execute("CREATE DOMAIN small AS int")
    db.create("checked", "SELECT qty::small + 1 AS n FROM items")
    db.check("checked")
    connect().execute("ALTER DOMAIN small ADD CHECK (VALUE < 20)")
    with refused("23514"):
        db.refresh("checked")


def test_an_altered_text_search_configuration_is_noticed(db):
    db.execute("CREATE TEXT SEARCH CONFIGURATION words (COPY = simple)")
    db.create("lexemes", "SELECT to_tsvector('words', 'running ' || qty) FROM items")
    db.execute("ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH english_stem")
    assert db.check("lexemes") == "full"


@pytest.mark.parametrize("mode", ["auto", "full"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT to_jsonb(i) FROM items i",
        "SELECT i::text, jsonb_agg(i) FROM items i GROUP BY 1",
        "SELECT row_to_json(j)::text FROM (items CROSS JOIN (SELECT 1 AS one) o) j",
        "TABLE documents",
    ],
    ids=["json", "aggregate", "join", "view"],
)
def test_whole_rows_follow_the_columns_of_their_table(db, mode, query):
    db.execute("ALTER TABLE items ADD spare int; CREATE VIEW documents AS SELECT to_jsonb(i) FROM items i")
    db.create("result", query, refresh_mode=mode)
    for change in ["RENAME qty TO n", "ADD extra int DEFAULT 1", "DROP spare", "ALTER n TYPE numeric(5, 1)"]:
        db.execute(f"ALTER TABLE items {change}")
        db.check("result", db.status("result").query)


@pytest.mark.parametrize(
    ("query", "change"),
    [
        ("SELECT to_jsonb(ROW(id, qty)::pair) FROM items", "ALTER TYPE pair RENAME ATTRIBUTE b TO c"),
        ("SELECT as_pair(qty)::text FROM items", "ALTER TYPE pair ADD ATTRIBUTE c int"),
        ("SELECT to_jsonb(item) FROM holders", "ALTER TABLE items RENAME qty TO n"),
        ("SELECT to_jsonb(item) FROM holders", "ALTER TABLE items DROP qty"),
        ("SELECT to_jsonb(v) FROM staged v", "ALTER VIEW staged RENAME qty TO n"),
        (
            "SELECT (CASE WHEN id > 1 THEN 'glad'::mood END)::text FROM items",
            "ALTER TYPE mood RENAME VALUE 'glad' TO 'x'",
        ),
        ("SELECT last_mood(id) FROM items", "ALTER TYPE mood ADD VALUE 'sad'"),
        ("SELECT to_jsonb(feel) FROM holders", "CREATE CAST (mood AS json) WITH FUNCTION mood_json"),
    ],
    ids=["field", "new_field", "row_column", "dropped", "view", "label", "new_label", "cast_to_json"],
)
def test_a_change_to_a_type_shows_in_the_values(db, connect, query, change):
    db.execute("""CREATE TYPE pair AS (a int, b int); CREATE TYPE mood AS ENUM ('glad');
        CREATE VIEW staged AS SELECT 1 AS qty;
        CREATE TABLE holders AS SELECT items AS item, 'glad'::mood AS feel FROM items;
        CREATE FUNCTION as_pair(n int) RETURNS text IMMUTABLE LANGUAGE plpgsql
            AS 'DECLARE p pair; BEGIN p.a = n; RETURN p; END';
        CREATE FUNCTION last_mood(int) RETURNS text IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN enum_last(NULL::mood); END';
        CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE RETURN '7'::json""")
    db.create("result", query)
    before = db.bag("TABLE result")
    connect().execute(change)
    db.check("result", db.status("result").query)
    assert db.bag("TABLE result") != before


def test_a_new_label_costs_a_table_that_only_reads_the_enum_nothing(db):
    db.execute("CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE items ADD feel mood DEFAULT 'glad'")
    db.create("result", "SELECT feel, feel::text AS word FROM items WHERE feel = 'glad'")
    db.execute("ALTER TYPE mood ADD VALUE 'sad'")
    assert db.check("result") == "no_data"
