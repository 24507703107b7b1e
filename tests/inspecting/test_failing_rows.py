"""`failing_rows` names the source rows that make a refresh fail, and no others."""

import psycopg
import pytest

from harness.connection import refused

TABLES = """CREATE TABLE parcels (id int PRIMARY KEY, depot int, grams int, label text, note text);
    CREATE TABLE depots (id int PRIMARY KEY, vans int, code text);
    INSERT INTO parcels SELECT n, 1 + n % 3, n, n::text FROM generate_series(1, 60) n;
    INSERT INTO depots VALUES (1, 100, '1'), (2, 200, '2'), (3, 300, '3'), (4, 400, '4');
    CREATE VIEW ratios AS SELECT id, depot, 1000 / grams AS ratio FROM parcels"""
ZERO = "UPDATE parcels SET grams = 0 WHERE id = 7"
WORD = "UPDATE parcels SET label = 'seven' WHERE id = 7"
JOINED = "parcels p JOIN depots d ON d.id = p.depot"
DEPOT_9 = "INSERT INTO parcels VALUES (71, 9, 5), (72, 9, -5)"

# The query, the change that makes it fail, and the ids of the parcels and of the depots that are to blame.
CASES = [
    ("SELECT 1000 / grams AS r FROM parcels", ZERO, [7], []),
    ("SELECT id FROM parcels WHERE label::int > 5", WORD, [7], []),
    (
        "SELECT 1 / grams AS r FROM parcels WHERE label::int > 0",
        f"{WORD}; UPDATE parcels SET grams = 0 WHERE id = 9",
        [7, 9],
        [],
    ),
    ("SELECT depot, sum(1000 / grams) FROM parcels GROUP BY depot", ZERO, [7], []),
    (
        "SELECT sum(label::int) FILTER (WHERE id < 8) FROM parcels",
        "UPDATE parcels SET label = 'x' WHERE id >= 7",
        [7],
        [],
    ),
    (f"SELECT 1000 / grams AS r, vans FROM {JOINED}", ZERO, [7], []),
    (f"SELECT grams, 1000 / vans AS r FROM {JOINED}", "UPDATE depots SET vans = 0 WHERE id IN (2, 4)", [], [2]),
    (f"SELECT 1 / (vans - grams) AS r FROM {JOINED}", "UPDATE depots SET vans = 7 WHERE id = 2", [7], [2]),
    (f"SELECT p.id FROM {JOINED} AND 1 / (vans - grams) = 0", "UPDATE parcels SET grams = 200 WHERE id = 7", [7], [2]),
    ("SELECT p.id FROM parcels p JOIN depots d ON d.id = label::int", WORD, [7], []),
    (
        "SELECT p.id FROM parcels p JOIN depots d ON 1 / (vans - grams) = 0",
        "UPDATE depots SET vans = 7 WHERE id = 4",
        [7],
        [4],
    ),
    (
        "SELECT 1 / coalesce(vans, 0) AS r FROM parcels p LEFT JOIN depots d ON d.id = depot WHERE p.id < 4",
        "DELETE FROM depots WHERE id = 2",
        [1],
        [],
    ),
    (
        "SELECT p.id, 1 / vans AS r FROM parcels p FULL JOIN depots d ON d.id = depot",
        "UPDATE depots SET vans = 0 WHERE id = 4",
        [],
        [4],
    ),
    ("WITH r AS (SELECT * FROM ratios) SELECT a.ratio, b.id FROM r a JOIN r b ON b.id = a.id + 1", ZERO, [7], []),
    (
        "SELECT ratio FROM ratios JOIN depots d ON d.id = depot",
        f"{ZERO}; INSERT INTO parcels VALUES (70, 9, 0)",
        [7],
        [],
    ),
    (
        "SELECT ratio FROM ratios UNION SELECT code::int FROM depots",
        "UPDATE depots SET code = 'x' WHERE id = 3",
        [],
        [3],
    ),
    ("SELECT depot, 1 / sum(grams) AS r FROM parcels GROUP BY depot", DEPOT_9, [71, 72], []),
    ("SELECT id, 1 / sum(grams) OVER (PARTITION BY depot) AS r FROM parcels", DEPOT_9, [71, 72], []),
    (
        "SELECT 1 / (grams - lag(grams) OVER (ORDER BY id)) AS r FROM parcels",
        "UPDATE parcels SET grams = 6 WHERE id = 7",
        [6, 7],
        [],
    ),
    ("SELECT 1 / grams AS r, rank() OVER (ORDER BY id) FROM parcels", ZERO, [7], []),
    ("SELECT DISTINCT ON (depot) depot, 1 / grams AS r FROM parcels ORDER BY depot, grams", ZERO, [7], []),
    (
        "SELECT (SELECT vans FROM depots WHERE code = depot::text) FROM parcels",
        "INSERT INTO depots VALUES (5, 1, '2'), (6, 1, '4')",
        [],
        [2, 5],
    ),
    (
        "SELECT (SELECT sum(1 / grams) FROM parcels WHERE depot = d.id) FROM depots d",
        f"{ZERO}; INSERT INTO parcels VALUES (70, 9, 0)",
        [7],
        [],
    ),
    ("SELECT id, id IN (SELECT label::int FROM parcels) AS is_label FROM depots", WORD, [7], []),
    (
        "SELECT e FROM parcels, jsonb_array_elements(coalesce(note, '[1]')::jsonb) e",
        "UPDATE parcels SET note = '7' WHERE id = 7",
        [7],
        [],
    ),
    (
        "SELECT (SELECT 1 / vans FROM depots d WHERE d.id <= depot ORDER BY d.id DESC LIMIT 1) AS r FROM parcels",
        "UPDATE depots SET vans = 0 WHERE id = 2",
        [],
        [2],
    ),
    (
        """WITH RECURSIVE chain AS (SELECT 1 AS id, 0 AS r
            UNION SELECT p.id, 1 / grams FROM chain JOIN parcels p ON p.id = chain.id + 1)
        TABLE chain""",
        ZERO,
        [7],
        [],
    ),
    (
        """WITH RECURSIVE chain AS (SELECT 1 AS id, 1 AS grams
            UNION ALL SELECT p.id, p.grams FROM chain JOIN parcels p ON p.id = chain.id + 1)
        SELECT 1 / grams AS r FROM chain""",
        ZERO,
        [7],
        [],
    ),
    (
        """WITH RECURSIVE passed (grams, round) AS (SELECT grams, 0 FROM parcels
            UNION ALL SELECT grams + CASE WHEN round = 2 THEN 1 / grams ELSE 0 END, round + 1
            FROM passed JOIN depots d ON d.id = round + 1)
        TABLE passed""",
        ZERO,
        [7],
        [],
    ),
    ("SELECT 1000 / grams AS r, random(), now() FROM parcels", ZERO, [7], []),
]


@pytest.fixture(autouse=True)
def tables(db):
    db.execute(TABLES)


def blamed(db, name="result"):
    """The ids of the parcels, and those of the depots."""
    rows = db.rows("SELECT source::text, (data ->> 'id')::int, error FROM freshet.failing_rows(%s)", [name])
    assert [row for row in rows if row[0] not in ("parcels", "depots")] == []
    return tuple(sorted(number for source, number, _ in rows if source == table) for table in ("parcels", "depots"))


def assert_fails(db, name="result"):
    with pytest.raises(psycopg.Error):
        db.refresh(name)


def test_the_rows_that_raise_an_error_are_named_and_no_others(db):
    for query, change, parcels, depots in CASES:
        with db.transaction(force_rollback=True):
            db.create("result", query, refresh_mode="auto")
            assert blamed(db) == ([], []), query
            db.execute(change)
            with pytest.raises(psycopg.Error), db.transaction():
                db.refresh("result")
            assert blamed(db) == (parcels, depots), query


def test_a_row_has_all_its_columns_and_its_own_error(db):
    db.create("result", "SELECT label::int FROM parcels")
    db.execute("UPDATE parcels SET label = 'x' || id WHERE id IN (7, 50)")
    assert db.rows("SELECT data, error FROM freshet.failing_rows('result')") == [
        (
            {"id": n, "depot": 1 + n % 3, "grams": n, "label": f"x{n}", "note": None},
            f'invalid input syntax for type integer: "x{n}"',
        )
        for n in (7, 50)
    ]


@pytest.mark.parametrize(
    ("rule", "change", "parcels"),
    [
        ("ALTER TABLE result ALTER grams SET NOT NULL", "UPDATE parcels SET grams = NULL WHERE id = 7", [7]),
        ("ALTER TABLE result ADD CHECK (grams > 0)", ZERO, [7]),
        ("ALTER TABLE result ADD CHECK (grams > 5) NOT VALID", ZERO, [7]),
        (
            "ALTER TABLE result ADD UNIQUE (grams)",
            "UPDATE parcels SET grams = nullif(id % 2, 0) * 9 WHERE id IN (2, 4, 7)",
            [7, 9],
        ),
        (
            "CREATE UNIQUE INDEX ON result (abs(grams)) WHERE grams < 50",
            "UPDATE parcels SET grams = -9 WHERE id = 7",
            [7, 9],
        ),
        (
            "CREATE TABLE known (n int PRIMARY KEY); INSERT INTO known SELECT generate_series(1, 60);"
            "ALTER TABLE result ADD FOREIGN KEY (grams) REFERENCES known",
            ZERO,
            [7],
        ),
    ],
)
def test_the_rows_that_break_a_constraint_of_the_table_are_named(db, rule, change, parcels):
    db.create("result", f"SELECT grams, vans FROM {JOINED}")
    db.execute(rule)
    assert blamed(db) == ([], [])
    db.execute(change)
    assert_fails(db)
    assert blamed(db) == (parcels, [])


@pytest.mark.parametrize("options", [{"refresh_mode": "full"}, {"initialize": "on_schedule"}])
def test_the_mode_and_the_state_of_the_table_make_no_difference(db, options):
    db.create("result", "TABLE ratios", **options)
    db.execute(f"SELECT freshet.suspend('result'); {ZERO}")
    assert blamed(db) == ([7], [])


@pytest.mark.parametrize(
    ("create", "change", "parcels"),
    [
        ("create_snapshot('result', 'parcels', '{label}'", "UPDATE parcels SET label = '9' WHERE id = 7", [7, 9]),
        ("create_snapshot('result', 'parcels', '{label}'", "UPDATE parcels SET label = NULL WHERE id = 7", [7]),
        (
            "create_dimension('result', 'parcels', '{depot}', '{grams}'",
            "UPDATE parcels SET grams = 10 WHERE id = 7",
            [7, 10],
        ),
    ],
)
def test_the_rows_whose_key_cannot_be_recorded_are_named(db, create, change, parcels):
    db.execute(f"SELECT freshet.{create}, target_lag => 'manual')")
    assert blamed(db) == ([], [])
    db.execute(change)
    assert_fails(db)
    assert blamed(db) == (parcels, [])


def test_a_failure_that_only_a_write_shows_is_taken_from_the_last_refresh(db):
    db.create("result", "SELECT grams FROM parcels", target_lag="100 ms")
    db.execute("""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''closed''; END';
        CREATE TRIGGER refuse AFTER INSERT ON result FOR EACH ROW EXECUTE FUNCTION refuse()""")
    db.execute(DEPOT_9)
    db.wait_for("EXISTS (SELECT FROM freshet.failing_rows('result') WHERE data IS NULL AND error LIKE '%closed%')")


def test_a_row_that_breaks_a_constraint_of_a_history_is_named(db):
    db.execute("SELECT freshet.create_history('result', 'parcels', target_lag => 'manual')")
    db.execute(f"ALTER TABLE result ADD CHECK (grams > 0); {ZERO}")
    assert_fails(db)
    assert blamed(db) == ([7], [])


def test_a_failure_upstream_gives_the_rows_there(db):
    db.create("parent", "TABLE ratios", target_lag="downstream")
    db.create("result", "SELECT count(*) FROM parent")
    db.execute(ZERO)
    assert blamed(db) == ([7], [])
    assert db.value("SELECT error FROM freshet.failing_rows('result')") == "upstream in public.parent: division by zero"


def test_a_row_that_is_still_pending_upstream_is_named(db):
    db.create("parent", "SELECT id, grams FROM parcels", target_lag="downstream")
    db.create("result", "SELECT 1 / grams AS r FROM parent")
    db.execute(ZERO)
    assert_fails(db)
    assert db.rows("SELECT source::text, data FROM freshet.failing_rows('result')") == [
        ("parent", {"id": 7, "grams": 0})
    ]


@pytest.mark.parametrize(
    ("query", "change"),
    [
        (
            "SELECT grams + 1 / divisor() AS r FROM parcels",
            "CREATE OR REPLACE FUNCTION divisor() RETURNS int IMMUTABLE RETURN 0",
        ),
        ("SELECT 1 / count(*) AS r FROM parcels", "DELETE FROM parcels"),
        ("SELECT code FROM depots", "DROP TABLE depots CASCADE; CREATE TABLE depots ()"),
    ],
)
def test_a_failure_that_no_row_causes_blames_none(db, query, change):
    db.execute("CREATE FUNCTION divisor() RETURNS int IMMUTABLE RETURN 1")
    db.create("result", query, initialize="on_schedule")
    db.execute(change)
    assert_fails(db)
    source, data, error = db.row("SELECT * FROM freshet.failing_rows('result')")
    assert (source, data) == (None, None)
    assert error.startswith("no source row causes this error: ")


def test_a_row_that_is_not_found_is_not_said_to_be_absent(db):
    db.create("result", "SELECT 1 / (EXISTS (SELECT FROM parcels WHERE grams = 0)::int - 1) AS r")
    db.execute(ZERO)
    assert "cannot tell on which row" in db.value("SELECT error FROM freshet.failing_rows('result')")


def test_the_search_computes_each_row_only_a_few_times_and_stops_at_100(db):
    db.execute("""CREATE SEQUENCE calls; CREATE TABLE many AS SELECT n AS id, 1 AS n FROM generate_series(1, 20000) n;
        CREATE FUNCTION inverse(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM nextval(''public.calls''); RETURN 1 / n; END'""")
    db.create("result", "SELECT inverse(n) FROM many", initialize="on_schedule")
    db.execute("UPDATE many SET n = 0 WHERE id = 19999")
    assert db.column("SELECT data -> 'id' FROM freshet.failing_rows('result')") == [19999]
    assert db.value("SELECT last_value FROM calls") < 5 * 20000
    db.execute("UPDATE many SET n = 0; ALTER SEQUENCE calls RESTART")
    assert db.value("SELECT count(DISTINCT data) FROM freshet.failing_rows('result')") == 100
    assert db.value("SELECT last_value FROM calls") < 500


def test_it_writes_nothing_and_neither_waits_for_a_refresh_nor_keeps_a_lock(db, connect):
    db.create("result", "TABLE ratios")
    db.execute(ZERO)
    connect().execute("BEGIN; UPDATE parcels SET grams = 7 WHERE id = 7; SELECT freshet.refresh('result')")
    db.execute("BEGIN READ ONLY")
    assert blamed(db) == ([7], [])
    locked = db.column("SELECT relation::regclass::text FROM pg_locks WHERE pid = pg_backend_pid()")
    assert not {"parcels", "result"} & set(locked)
    assert db.value("SELECT pg_current_xact_id_if_assigned()") is None


@pytest.fixture
def owner(db, connect):
    connection = connect("shipper")
    db.execute("GRANT CREATE ON SCHEMA public TO shipper")
    return connection


def test_only_the_owner_may_ask(db, owner):
    db.create("result", "TABLE ratios")
    db.execute("GRANT SELECT ON result, parcels TO shipper")
    with refused("42501", ["owner"]):
        owner.execute("SELECT freshet.failing_rows('result')")


def test_only_what_the_owner_may_select_is_shown_whoever_asks(db, owner):
    db.execute("""GRANT SELECT (id, grams) ON parcels TO shipper; ALTER TABLE parcels ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON parcels USING (depot = 2)""")
    owner.create("result", "SELECT 1 / grams AS r FROM parcels", refresh_mode="auto")
    db.execute("UPDATE parcels SET grams = 0 WHERE id IN (7, 8)")
    for asker in (owner, db):
        assert asker.column("SELECT data FROM freshet.failing_rows('result')") == [{"id": 7, "grams": 0}]


def test_a_view_with_other_rights_is_the_source(db, owner):
    db.execute("CREATE VIEW weights AS SELECT id, grams FROM parcels WHERE depot = 2")
    db.execute("GRANT SELECT ON weights, ratios TO shipper")
    owner.create("result", "SELECT 1 / grams AS r FROM weights", refresh_mode="auto")
    owner.create("hidden", "TABLE ratios", refresh_mode="auto")
    db.execute("UPDATE parcels SET grams = 0 WHERE id IN (7, 8)")
    assert owner.rows("SELECT source::text, data FROM freshet.failing_rows('result')") == [
        ("weights", {"id": 7, "grams": 0})
    ]
    assert owner.rows("SELECT source::text, data FROM freshet.failing_rows('hidden')") == [("ratios", None)]


def test_a_failure_in_another_roles_table_is_named_without_its_row(db, owner):
    db.create("parent", "SELECT label::int FROM parcels", target_lag="downstream")
    db.execute("GRANT SELECT, TRIGGER ON parent TO shipper")
    owner.create("result", "TABLE parent")
    db.execute(WORD)
    source, data, error = owner.row("SELECT source::text, data, error FROM freshet.failing_rows('result')")
    assert (source, data) == ("parent", None)
    assert "seven" not in error
