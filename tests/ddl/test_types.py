"""Each kind of reader outlives the type of a column, and follows the type of a typed table."""

import pytest

from harness.connection import refused
from harness.readers import assert_all_right, create_readers, is_stale, states, versions
from harness.streams import create, shown

MOOD = "CREATE TYPE kinds.mood AS ENUM ('glad', 'sad')"
DROPS = {
    "type": (MOOD, "kinds.mood", "'glad'", "DROP TYPE kinds.mood CASCADE"),
    "array": (MOOD, "kinds.mood[]", "'{glad}'", "DROP TYPE kinds.mood CASCADE"),
    "domain": ("CREATE DOMAIN kinds.mood AS int", "kinds.mood", "7", "DROP DOMAIN kinds.mood CASCADE"),
    "row": ("CREATE TABLE kinds.mood (n int)", "kinds.mood", "'(7)'", "DROP TABLE kinds.mood CASCADE"),
    "schema": (MOOD, "kinds.mood", "'glad'", "DROP SCHEMA kinds CASCADE"),
    "owned": (f"{MOOD}; ALTER TYPE kinds.mood OWNER TO typist", "kinds.mood", "'sad'", "DROP OWNED BY typist CASCADE"),
    "collation": ('CREATE COLLATION mood FROM "C"', "text COLLATE mood", "'glad'", "DROP COLLATION mood CASCADE"),
    "extension": ("CREATE EXTENSION citext SCHEMA kinds", "kinds.citext", "'Glad'", "DROP EXTENSION citext CASCADE"),
}


@pytest.fixture
def moody(db, items):
    db.execute(f"CREATE SCHEMA kinds; {MOOD}; ALTER TABLE items ADD feel kinds.mood DEFAULT 'glad'")


@pytest.mark.parametrize(("creation", "of", "value", "drop"), DROPS.values(), ids=DROPS)
def test_a_column_that_goes_with_its_type_is_a_dropped_column(db, connect, items, creation, of, value, drop):
    connect("typist")
    db.execute(f"CREATE SCHEMA kinds; {creation}; ALTER TABLE items ADD feel {of} DEFAULT {value}")
    create_readers(db)
    db.execute(
        "DROP TABLE dim; SELECT freshet.create_dimension('dim', 'SELECT id, qty FROM items', '{id}', '{qty}', 1)"
    )
    db.execute(drop)
    db.execute("UPDATE items SET qty = 1 WHERE id IN (1, 4)")
    assert_all_right(db)
    text = value.strip("'")
    assert versions(db, 4, "qty, feel::text") == [(0, text), (1, None)]
    assert db.column("SELECT feel::text FROM snap WHERE id = 1 ORDER BY dbt_valid_from") == [text, None]
    assert db.rows("SELECT id, qty, feel FROM changes ORDER BY 1, 2") == [(1, 1, None), (1, 10, None), (4, 1, None)]


@pytest.mark.parametrize(
    "drop", ["FUNCTION tools.twice", "ROUTINE tools.twice(int)", "DOMAIN tools.whole", "SCHEMA tools"]
)
def test_a_generated_column_that_goes_with_its_expression_is_a_dropped_column(db, items, drop):
    db.execute("""CREATE SCHEMA tools; CREATE DOMAIN tools.whole AS int;
        CREATE FUNCTION tools.twice(int) RETURNS tools.whole IMMUTABLE LANGUAGE sql RETURN $1 * 2;
        ALTER TABLE items ADD twice int GENERATED ALWAYS AS (tools.twice(qty)) STORED""")
    create_readers(db)
    db.execute(
        "DROP TABLE dim; SELECT freshet.create_dimension('dim', 'SELECT id, qty FROM items', '{id}', '{qty}', 1)"
    )
    db.execute("UPDATE items SET qty = 11 WHERE id = 1")
    db.execute(f"DROP FUNCTION IF EXISTS nowhere.f(nothing) CASCADE; DROP {drop} CASCADE")
    assert shown(db) == [(1, 10, "UPDATE_BEFORE"), (1, 11, "UPDATE_AFTER"), (4, 0, "INSERT")]
    assert_all_right(db)
    assert versions(db, 1, "twice")[:2] == [(20,), (22,)]


def test_a_table_keeps_its_values_of_a_dropped_type_and_recovers(db, moody):
    db.create("feelings", "SELECT feel, count(*) FROM items GROUP BY 1")
    db.create("cast_ones", "SELECT id, 'sad'::kinds.mood AS feel FROM items")
    db.execute("SELECT freshet.create_live_view('live', 'feelings')")
    create(db, source="feelings")
    db.execute("DROP TYPE kinds.mood CASCADE")
    assert (db.rows("TABLE feelings"), states(db), is_stale(db)) == ([("glad", 3)], {"broken"}, True)
    db.execute(f"{MOOD}; ALTER TABLE items ADD feel kinds.mood DEFAULT 'sad'")
    for name in ("feelings", "cast_ones"):
        db.check(name)
        assert db.column(f"SELECT DISTINCT pg_typeof(feel)::text FROM {name}") == ["kinds.mood"]


def test_a_store_that_loses_a_type_is_made_again(db, moody):
    db.create("kinds", "SELECT count(*) FROM (SELECT DISTINCT (ARRAY['glad', 'sad'])[id]::text FROM items) t")
    db.create("moods", "SELECT count(*) FROM (SELECT DISTINCT CASE id WHEN 1 THEN 'sad'::kinds.mood END FROM items) t")
    db.execute(f"DROP TYPE kinds.mood CASCADE; {MOOD}; DELETE FROM items WHERE id = 1")
    assert (db.check("kinds"), db.check("moods")) == ("incremental", "full")


def test_readers_outlive_a_schema_that_has_both_their_source_and_its_types(db, moody):
    create_readers(db)
    db.execute("CREATE VIEW seen AS SELECT feel FROM hist UNION SELECT feel FROM changes")
    db.execute("ALTER TABLE items SET SCHEMA kinds")
    db.execute("DROP SCHEMA kinds CASCADE")
    assert (states(db), is_stale(db), versions(db, 4, "feel")) == ({"broken"}, True, [("glad",)])
    assert db.column("SELECT feel FROM snap UNION SELECT feel FROM dim") == ["glad"]


def test_recorded_values_that_cannot_become_text_keep_their_type_from_being_dropped(db, moody):
    create_readers(db)
    db.execute("CREATE POLICY glad ON hist USING (feel = 'glad')")
    with refused("2BP01", ["hist", "feel", "policy"]):
        db.execute("DROP TYPE kinds.mood CASCADE")
    db.execute("DROP POLICY glad ON hist; DROP TYPE kinds.mood CASCADE")
    assert versions(db, 1, "feel") == [("glad",)]


@pytest.mark.parametrize(
    ("use", "reader"),
    [
        ("CREATE VIEW whole AS SELECT it FROM changes it", "changes"),
        ("CREATE POLICY glad ON frozen USING (feel = 'glad')", "frozen"),
        ("CREATE STATISTICS glad ON (feel = 'glad') FROM hist", "hist"),
    ],
    ids=["stream", "immutable_where", "history"],
)
def test_a_type_is_not_dropped_with_what_cannot_be_computed_again(db, moody, use, reader):
    create_readers(db)
    db.create("frozen", "TABLE items", immutable_where="id = 1")
    db.execute(use)
    with refused("2BP01", [reader, "feel"]):
        db.execute("DROP TYPE kinds.mood CASCADE")


def test_expressions_on_a_column_go_with_its_type(db, moody):
    create_readers(db)
    db.create("copied", "TABLE items")
    db.execute("""CREATE INDEX ON copied (id) WHERE feel = 'glad'; ALTER TABLE snap ADD CHECK (feel <> 'sad');
        CREATE MATERIALIZED VIEW kept AS SELECT feel FROM hist;
        CREATE FUNCTION feelings() RETURNS bigint RETURN (SELECT count(feel) FROM changes)""")
    db.execute("DROP TYPE kinds.mood CASCADE")
    assert db.column("SELECT feel FROM copied UNION SELECT feel FROM snap UNION SELECT feel FROM hist") == ["glad"]
    assert shown(db) == [(4, 0, "INSERT")]


def test_a_type_is_not_in_use_because_its_name_starts_that_of_another(db, moody):
    db.execute("""SELECT freshet.create_history('hist', 'items', target_lag => 'manual');
        ALTER TABLE items DROP feel; CREATE TYPE kinds.mood_v2 AS ENUM ('sad')""")
    db.create("sad", "SELECT 'sad'::kinds.mood_v2")
    db.execute("DROP TYPE kinds.mood")
    assert versions(db, 1, "feel") == [("glad",)]


def test_an_enum_can_be_replaced_in_one_transaction(db, moody):
    create_readers(db)
    db.create("copied", "TABLE items", target_lag="downstream")
    db.create("feelings", "SELECT DISTINCT feel FROM copied")
    db.execute(f"""ALTER TYPE kinds.mood RENAME TO old; {MOOD};
        ALTER TABLE items ALTER feel DROP DEFAULT, ALTER feel TYPE kinds.mood USING feel::text::kinds.mood;
        DROP TYPE kinds.old""")
    db.execute("UPDATE items SET feel = 'sad' WHERE id = 4")
    assert_all_right(db)
    assert (db.check("feelings", "SELECT DISTINCT feel FROM items"), is_stale(db)) == ("full", True)
    assert versions(db, 4, "feel::text") == [("glad",), ("sad",)]


@pytest.mark.parametrize(
    "use",
    [
        "ALTER TABLE sink ADD feel kinds.mood",
        "CREATE VIEW seen AS SELECT feel IS NULL FROM hist",
        "CREATE INDEX ON hist (id) WHERE feel = 'glad'",
        "SELECT freshet.create_dynamic_table('sad', $$SELECT 'sad'::kinds.mood$$, 'manual')",
    ],
    ids=["table", "view", "index", "query"],
)
def test_a_type_that_is_in_use_needs_cascade(db, moody, use):
    db.execute(
        f"SELECT freshet.create_history('hist', 'items', target_lag => 'manual'); ALTER TABLE items DROP feel; {use}"
    )
    with refused("2BP01"):
        db.execute("DROP TYPE kinds.mood")


def test_the_owner_of_a_type_needs_no_right_on_its_readers_and_runs_no_code_as_theirs(db, connect, moody):
    create_readers(db)
    typist = connect("typist")
    db.execute("ALTER SCHEMA kinds OWNER TO typist; ALTER TYPE kinds.mood OWNER TO typist")
    db.refresh("hist")
    db.execute("""ALTER TABLE hist ADD CHECK (feel <> 'sad'), ADD EXCLUDE (version_sk WITH =) WHERE (feel = 'sad');
        CREATE INDEX ON hist (id) WHERE feel = 'sad'; CREATE INDEX ON hist ((feel = 'sad'))""")
    typist.execute("""CREATE FUNCTION kinds.who(kinds.mood) RETURNS text IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'runs as %', current_user; END $$;
        CREATE CAST (kinds.mood AS text) WITH FUNCTION kinds.who AS IMPLICIT; DROP TYPE kinds.mood CASCADE""")
    assert (versions(db, 4, "feel"), shown(db)) == ([("glad",)], [(4, 0, "INSERT")])


def test_a_role_that_may_not_drop_a_type_waits_for_no_reader(db, connect, moody):
    create_readers(db)
    stranger = connect("stranger")
    db.execute("GRANT USAGE ON SCHEMA kinds TO stranger")
    with db.transaction():
        db.execute("TABLE hist")
        for drop in ("DROP TYPE kinds.mood CASCADE", "DROP SCHEMA kinds CASCADE"):
            with refused("42501", ["owner"]):
                stranger.execute(drop)


@pytest.fixture
def typed(db):
    db.execute("""CREATE TYPE item AS (id int, qty int); CREATE TABLE items OF item (PRIMARY KEY (id));
        CREATE TABLE others OF item; INSERT INTO items VALUES (1, 10)""")
    create_readers(db)


def test_a_typed_table_widens_with_its_type(db, typed):
    db.execute("DROP VIEW live; ALTER TYPE item ALTER ATTRIBUTE qty TYPE bigint CASCADE")
    db.execute("INSERT INTO items VALUES (5, 5000000000)")
    assert shown(db) == [(4, 0, "INSERT"), (5, 5000000000, "INSERT")]
    db.execute("SELECT freshet.refresh('sums'), freshet.create_live_view('live', 'sums')")
    assert_all_right(db)


def test_a_typed_table_gains_renames_and_loses_columns_with_its_type(db, typed):
    db.execute("ALTER TYPE item ADD ATTRIBUTE extra int CASCADE")
    db.execute("ALTER TYPE item RENAME ATTRIBUTE qty TO n CASCADE; UPDATE items SET extra = 7 WHERE id = 4")
    assert db.rows("SELECT id, n, extra FROM changes") == [(4, 0, 7)]
    assert assert_all_right(db, qty="n")[0] == "incremental"
    db.execute("UPDATE items SET extra = 8 WHERE id = 4")
    db.execute("ALTER TYPE item DROP ATTRIBUTE extra CASCADE")
    assert db.rows("SELECT id, n, extra FROM changes") == [(4, 0, 8)]
    assert_all_right(db, qty="n")
    assert versions(db, 4, "extra")[:3] == [(None,), (7,), (8,)]
