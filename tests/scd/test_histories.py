"""A history records every committed state, and never loses one."""

from datetime import timedelta

import pytest

from harness.connection import refused
from harness.versions import ADDED, columns
from harness.waiting import in_background


def now(db):
    return db.value("SELECT clock_timestamp()")


@pytest.fixture
def people(db):
    db.execute("""CREATE TABLE people (id int PRIMARY KEY, city text, visits int DEFAULT 0);
                  INSERT INTO people VALUES (1, 'Boston'), (2, 'Lima')""")


def create_history(db, options=""):
    db.execute(f"SELECT freshet.create_history('hist', 'people', target_lag => 'manual' {options and ', ' + options})")


def move(db, person, city):
    db.execute("UPDATE people SET city = %s WHERE id = %s", [city, person])


def story(db, value="city"):
    """Refreshes, then gives each key's versions in order, with a "-" where the key is absent after one."""
    db.refresh("hist")
    found = {}
    for key, shown, start, end, following, current in db.rows(f"""
            SELECT id, {value}, valid_from, valid_to,
                lead(valid_from) OVER (PARTITION BY id ORDER BY valid_from), is_current
            FROM hist ORDER BY id, valid_from"""):
        assert current == (end is None)
        assert end is None or start < end
        assert following is None or (end is not None and end <= following)
        found.setdefault(key, []).extend([shown] if end == following else [shown, "-"])
    return {key: " ".join(versions) for key, versions in found.items()}


def cities_at(db, moment):
    return dict(db.rows("SELECT id, city FROM freshet.as_of(NULL::hist, %s)", [moment]))


SET = "UPDATE people SET city = '{}' WHERE id = 1".format
DELETE = "DELETE FROM people WHERE id = 1"
INSERT = "INSERT INTO people VALUES (1, '{}')".format
STORIES = {  # the transactions, and the versions that they leave
    "every state is kept": ([SET("Denver"), SET("Austin")], {1: "Boston Denver Austin", 2: "Lima"}),
    "there and back": ([SET("Denver"), SET("Boston")], {1: "Boston Denver Boston", 2: "Lima"}),
    "an update that changes nothing": ([SET("Boston")], {1: "Boston", 2: "Lima"}),
    "to NULL and back": (
        ["UPDATE people SET visits = NULL", "UPDATE people SET visits = 0 WHERE id = 1"],
        {1: "Boston Boston Boston", 2: "Lima Lima"},
    ),
    "one transaction collapses": ([f"{SET('Denver')}; {SET('Austin')}"], {1: "Boston Austin", 2: "Lima"}),
    "there and back in one transaction": ([f"{SET('Denver')}; {SET('Boston')}"], {1: "Boston", 2: "Lima"}),
    "a row that never committed": (
        ["INSERT INTO people VALUES (3, 'Pune'); DELETE FROM people WHERE id = 3"],
        {1: "Boston", 2: "Lima"},
    ),
    "rollback": ([f"BEGIN; {SET('Denver')}; ROLLBACK", SET("Austin")], {1: "Boston Austin", 2: "Lima"}),
    "savepoints": (
        [f"BEGIN; SAVEPOINT a; {SET('Denver')}; RELEASE a; SAVEPOINT b; DELETE FROM people; ROLLBACK TO b; COMMIT"],
        {1: "Boston Denver", 2: "Lima"},
    ),
    "two-phase commit": (
        [f"BEGIN; {SET('Denver')}; PREPARE TRANSACTION 'move'", "COMMIT PREPARED 'move'", SET("Austin")],
        {1: "Boston Denver Austin", 2: "Lima"},
    ),
    "delete": ([DELETE], {1: "Boston -", 2: "Lima"}),
    "delete and return": ([DELETE, INSERT("Boston")], {1: "Boston - Boston", 2: "Lima"}),
    "delete and return in one transaction": ([f"{DELETE}; {INSERT('Denver')}"], {1: "Boston Denver", 2: "Lima"}),
    "key change": (["UPDATE people SET id = 3 WHERE id = 1"], {1: "Boston -", 2: "Lima", 3: "Boston"}),
    "keys trade places": (
        ["UPDATE people SET id = -id; UPDATE people SET id = 3 + id"],
        {1: "Boston Lima", 2: "Lima Boston"},
    ),
    "truncate": ([SET("Denver"), "TRUNCATE people", INSERT("Austin")], {1: "Boston Denver - Austin", 2: "Lima -"}),
    "truncate and reload in one transaction": ([f"TRUNCATE people; {INSERT('Boston')}"], {1: "Boston", 2: "Lima -"}),
}


@pytest.mark.parametrize("eager", [False, True], ids=["one refresh", "a refresh after each"])
@pytest.mark.parametrize("name", STORIES)
def test_history_holds_each_committed_state(db, people, name, eager):
    transactions, expected = STORIES[name]
    create_history(db)
    for transaction in transactions:
        db.execute(transaction)
        if eager:
            db.refresh("hist")
    assert story(db) == expected


def test_as_of_finds_a_state_that_no_refresh_saw(db, people):
    create_history(db)
    moments = {"Boston": now(db)}
    for city in ["Denver", "Austin"]:
        move(db, 1, city)
        moments[city] = now(db)
    db.refresh("hist")
    for city, moment in moments.items():
        assert cities_at(db, moment) == {1: city, 2: "Lima"}


def test_the_versions_of_a_transaction_all_start_at_its_commit(db, people):
    db.execute("CREATE TABLE pets (id int PRIMARY KEY)")
    db.execute("SELECT freshet.create_history('pets_hist', 'pets', target_lag => 'manual')")
    create_history(db)
    with db.transaction():
        move(db, 1, "Denver")
        db.execute(
            "INSERT INTO people VALUES (3, 'Pune'); INSERT INTO pets VALUES (1); DELETE FROM people WHERE id = 2"
        )
        before_commit = now(db)
    after_commit = now(db)
    db.refresh("hist")
    db.refresh("pets_hist")
    [(commit,)] = (
        db.rows("""SELECT valid_from FROM hist WHERE is_current UNION SELECT valid_to FROM hist WHERE NOT is_current
                             UNION SELECT valid_from FROM pets_hist""")
    )
    assert before_commit <= commit <= after_commit
    assert cities_at(db, commit - timedelta(microseconds=1)) == {1: "Boston", 2: "Lima"}
    assert cities_at(db, commit) == {1: "Denver", 3: "Pune"}


@pytest.mark.parametrize("refresh_between", [False, True])
def test_an_older_transaction_that_commits_later_comes_later(db, connect, people, refresh_between):
    create_history(db)
    older = connect()
    with older.transaction():
        move(older, 2, "Cusco")
        move(db, 1, "Denver")
        between = now(db)
        if refresh_between:
            assert story(db) == {1: "Boston Denver", 2: "Lima"}
        move(older, 1, "Austin")
    assert story(db) == {1: "Boston Denver Austin", 2: "Lima Cusco"}
    assert cities_at(db, between) == {1: "Denver", 2: "Lima"}


def test_the_callers_uncommitted_writes_wait_for_a_later_refresh(db, people):
    create_history(db)
    move(db, 1, "Denver")
    with db.transaction():
        move(db, 1, "Austin")
        assert story(db) == {1: "Boston Denver", 2: "Lima"}
    assert story(db) == {1: "Boston Denver Austin", 2: "Lima"}


def test_untracked_columns_are_updated_in_place(db, people):
    create_history(db, "track_columns => '{city}'")
    db.execute("UPDATE people SET visits = 1")
    assert story(db, "city || visits") == {1: "Boston1", 2: "Lima1"}
    move(db, 1, "Denver")
    db.execute("UPDATE people SET visits = 2")
    assert story(db, "city || visits") == {1: "Boston1 Denver2", 2: "Lima2"}


def test_history_columns_and_surrogate_keys(db, connect, people):
    db.execute("ALTER TABLE people ALTER visits SET NOT NULL, ADD UNIQUE (visits, id)")
    create_history(db, "key => '{visits,id}'")
    move(db, 1, "Denver")
    other = connect()
    other.execute("SET TimeZone = 'Asia/Tokyo'")
    other.refresh("hist")
    assert set(columns(db, "hist")) == {"id", "city", "visits"} | ADDED
    assert (
        db.rows("""SELECT version_sk = md5(concat_ws('-', visits, id, valid_from)),
            durable_sk = md5(visits || '-' || id),
            pg_typeof(valid_from)::text FROM hist""")
        == [(True, True, "timestamp with time zone")] * 3
    )


def test_history_with_an_open_end_and_other_names(db, people):
    create_history(
        db,
        """valid_to_current => $$timestamptz '9999-12-31'$$,
                          column_names => '{"valid_from": "start_at", "valid_to": "end_at", "is_current": "live"}'""",
    )
    move(db, 1, "Denver")
    db.refresh("hist")
    assert db.rows("SELECT city, end_at = '9999-12-31', live FROM hist ORDER BY id, start_at") == [
        ("Boston", False, False),
        ("Denver", True, True),
        ("Lima", True, True),
    ]
    assert cities_at(db, now(db)) == {1: "Denver", 2: "Lima"}
    assert db.rows("SELECT * FROM freshet.check_history('hist')") == []


def test_history_gains_a_new_column_and_keeps_a_dropped_one(db, people):
    create_history(db, "track_columns => '{city}'")
    db.execute("ALTER TABLE people ADD zip text, DROP visits")
    db.execute("UPDATE people SET city = 'Denver', zip = 'z80' WHERE id = 1")
    assert story(db, "concat(city, visits, zip)") == {1: "Boston0 Denverz80", 2: "Lima0"}


@pytest.mark.parametrize(
    "redo",
    [
        pytest.param(lambda db: db.execute("SELECT freshet.refresh('hist', rebuild => true)"), id="rebuild"),
        pytest.param(lambda db: create_history(db, "or_replace => true"), id="or_replace"),
        pytest.param(
            lambda db: create_history(db, "or_replace => true, track_columns => '{city}'"), id="other options"
        ),
    ],
)
def test_history_loses_neither_stored_nor_pending_versions(db, people, redo):
    create_history(db)
    move(db, 1, "Denver")
    db.refresh("hist")
    move(db, 1, "Austin")
    move(db, 1, "Reno")
    redo(db)
    assert story(db) == {1: "Boston Denver Austin Reno", 2: "Lima"}


def test_the_owner_may_correct_and_erase_history(db, people):
    create_history(db)
    move(db, 1, "Denver")
    db.execute("DELETE FROM people WHERE id = 2")
    db.refresh("hist")
    db.execute("DELETE FROM hist WHERE id = 2; UPDATE hist SET city = 'Salem' WHERE city = 'Boston'")
    move(db, 1, "Austin")
    assert story(db) == {1: "Salem Denver Austin"}


@pytest.mark.parametrize(
    ("column", "first", "later"),
    [
        ("text NOT NULL DEFAULT 'new'", "new", "new"),
        ("date NOT NULL DEFAULT '2020-02-01'", "2020-02-01", "2020-02-01"),
        ("required", "7", "7"),
        ("serial", "1", "3"),
        ("int GENERATED ALWAYS AS IDENTITY", "1", "3"),
        ("text GENERATED ALWAYS AS (upper(city)) STORED", "BOSTON", "DENVER"),
    ],
)
def test_a_column_that_the_owner_adds_has_its_default_in_new_versions(db, people, column, first, later):
    create_history(db)
    db.execute(f"CREATE DOMAIN required AS int NOT NULL DEFAULT 7; ALTER TABLE hist ADD mine {column}")
    move(db, 1, "Denver")
    db.execute("SET DateStyle = German; SELECT freshet.refresh('hist'); RESET DateStyle")
    assert db.column("SELECT mine::text FROM hist WHERE id = 1 ORDER BY valid_from") == [first, later]
    db.execute("DELETE FROM hist; ALTER TABLE people DISABLE TRIGGER ALL")
    assert story(db) == {1: "Denver", 2: "Lima"}


@pytest.mark.parametrize(
    ("old", "first", "new", "later"),
    [
        ("float8", "1.5", "numeric", "12345678901234567.89"),
        ("numeric", "1234567.891", "real", "2"),
        ("bigint", "9007199254740993", "float8", "2"),
        ("real", "1.5", "int", "16777217"),
        ("real[]", "{1.5}", "numeric[]", "{1234567.891}"),
        ("name", "short", "varchar", "long" * 20),
    ],
)
def test_a_retyped_column_rounds_no_version(db, people, old, first, new, later):
    db.execute(f"ALTER TABLE people ADD score {old} DEFAULT '{first}'")
    create_history(db)
    db.execute(f"ALTER TABLE people ALTER score DROP DEFAULT, ALTER score TYPE {new} USING '{later}'")
    assert story(db, "score::text")[1] == f"{first} {later}"


def test_a_version_follows_one_that_is_dated_in_the_future(db, people):
    create_history(db)
    db.execute("UPDATE hist SET valid_from = '2999-01-01'")
    for city in ["Denver", "Austin"]:
        move(db, 1, city)
    assert story(db) == {1: "Boston Denver Austin", 2: "Lima"}


def test_a_history_made_in_the_transaction_that_loads_its_source(db, people):
    with db.transaction():
        move(db, 1, "Denver")
        create_history(db)
        move(db, 1, "Austin")
    assert story(db) == {1: "Austin", 2: "Lima"}


def test_what_capture_missed_is_found_in_the_source(db, people):
    create_history(db)
    move(db, 1, "Denver")
    db.execute("ALTER TABLE people DISABLE TRIGGER ALL")
    db.execute(f"{SET('Austin')}; DELETE FROM people WHERE id = 2")
    assert db.refresh("hist").action == "full"
    move(db, 1, "Reno")
    assert db.work("hist") == ("incremental", 2, 1)
    assert story(db) == {1: "Boston Denver Austin Reno", 2: "Lima -"}
    assert db.work("hist") == ("no_data", 0, 0)


def test_a_column_widens_and_never_narrows(db, people):
    create_history(db)
    db.execute("ALTER TABLE people ALTER visits TYPE bigint; UPDATE people SET visits = 5000000000 WHERE id = 1")
    assert story(db, "visits::text") == {1: "0 5000000000", 2: "0"}
    db.execute("ALTER TABLE people ALTER visits TYPE smallint USING 0")
    db.refresh("hist")
    db.execute("UPDATE people SET visits = 1 WHERE id = 1")
    assert story(db, "visits::text") == {1: "0 5000000000 0 1", 2: "0"}
    db.execute("ALTER TABLE people ALTER visits DROP DEFAULT, ALTER visits TYPE uuid USING NULL")
    assert story(db, "coalesce(visits, 'null')") == {1: "0 5000000000 0 1 null", 2: "0 null"}


def test_a_column_follows_to_text_and_stays_so_while_a_version_needs_it(db, people):
    create_history(db)
    db.execute("UPDATE people SET visits = 1 WHERE id = 1")
    db.execute("ALTER TABLE people ALTER visits DROP DEFAULT, ALTER visits TYPE text")
    db.refresh("hist")
    db.execute("UPDATE people SET visits = 'many' WHERE id = 1")
    db.execute("ALTER TABLE people ALTER visits TYPE int USING length(visits) - 1")
    assert story(db, "visits") == {1: "0 1 many 3", 2: "0"}


def test_a_view_that_keeps_a_column_from_widening_breaks_it_and_loses_nothing(db, people):
    create_history(db)
    db.execute("CREATE VIEW seen AS SELECT visits FROM hist; ALTER TABLE people ALTER visits TYPE bigint")
    db.execute("UPDATE people SET visits = 5000000000 WHERE id = 1")
    with refused("55000", ["hist", "view"]):
        db.refresh("hist")
    db.execute("DROP VIEW seen")
    assert story(db, "visits::text") == {1: "0 5000000000", 2: "0"}


@pytest.mark.parametrize(
    ("correction", "expected"),
    [("UPDATE hist SET city = 'Salem' WHERE id = 1", "Salem Denver"), ("DELETE FROM hist WHERE id = 1", "Denver")],
)
def test_a_refresh_waits_for_a_correction_and_builds_on_it(db, connect, people, correction, expected):
    create_history(db)
    move(db, 1, "Denver")
    owner = connect()
    with owner.transaction():
        owner.execute(correction)
        refresh = in_background(db.refresh, "hist")
        owner.wait_until_blocking(db, refresh)
    assert refresh.result().action == "incremental"
    assert story(db)[1] == expected


def test_an_open_end_in_the_past_is_refused(db, people):
    with refused("23P01", ["valid_to_current"]):
        create_history(db, "valid_to_current => '2000-01-01'")
    create_history(db)
    with refused("23P01", ["valid_to_current"]):
        create_history(db, "valid_to_current => '2000-01-01', or_replace => true")


def test_a_history_outlives_its_source(db, people):
    create_history(db)
    db.execute("DROP TABLE people CASCADE")
    with refused("55000", ["hist", "people"]):
        db.refresh("hist")
    db.execute(f"CREATE TABLE people (id int PRIMARY KEY, city text, visits int DEFAULT 0); {INSERT('Denver')}")
    assert story(db) == {1: "Boston Denver", 2: "Lima -"}


@pytest.mark.parametrize(
    ("row", "sqlstate", "shown"), [("1, 'Bad'", "23505", "(id)=(1)"), ("NULL, 'Bad'", "23502", "(id)=(NULL)")]
)
def test_a_bad_key_fails_until_the_source_is_corrected(db, people, row, sqlstate, shown):
    create_history(db)
    db.execute("ALTER TABLE people DROP CONSTRAINT people_pkey; ALTER TABLE people ALTER id DROP NOT NULL")
    move(db, 2, "Cusco")
    db.execute(f"INSERT INTO people VALUES ({row})")
    with refused(sqlstate, [shown, "hist"]):
        db.refresh("hist")
    move(db, 2, "Puno")
    db.execute("DELETE FROM people WHERE city = 'Bad'")
    assert story(db) == {1: "Boston", 2: "Lima Cusco Puno"}


def test_replacing_converts_the_stored_rows_but_not_their_key(db, people):
    create_history(db)
    move(db, 1, "Denver")
    options = """or_replace => true, valid_to_current => $$'infinity'$$, column_names => '{"valid_to": "until"}'"""
    create_history(db, options)
    assert db.column("SELECT city FROM hist WHERE until = 'infinity' ORDER BY id") == ["Denver", "Lima"]
    with refused("22023", ["key", "hist"]):
        create_history(db, "or_replace => true, key => '{id,city}'")


@pytest.mark.parametrize(
    ("change", "options", "sqlstate", "word"),
    [
        ("ALTER TABLE people DROP CONSTRAINT people_pkey", "", "0A000", "primary key"),
        ("ALTER TABLE people SET UNLOGGED", "", "0A000", "unlogged"),
        ("ALTER TABLE people RENAME TO p; CREATE VIEW people AS TABLE p", "", "0A000", "view"),
        ("ALTER TABLE people ADD valid_to date", "", "42701", "column_names"),
        ("", "key => '{city}'", "0A000", "unique"),
        ("", "track_columns => '{town}'", "42703", "town"),
        ("", "valid_to_current => $$'soon'$$", "22007", "soon"),
    ],
)
def test_what_cannot_have_a_history_is_refused(db, people, change, options, sqlstate, word):
    db.execute(change)
    with refused(sqlstate, [word]):
        create_history(db, options)


def test_an_ordinary_role_keeps_a_history_only_while_it_may_read(db, modeller):
    modeller.execute("SELECT freshet.create_history('hist', 'orders', target_lag => 'manual')")
    db.execute("DELETE FROM orders; REVOKE SELECT ON orders FROM modeller")
    with refused("42501", ["orders"]):
        modeller.refresh("hist")
    db.execute("GRANT SELECT ON orders TO modeller")
    assert db.refresh("hist").action == "incremental"
    assert modeller.column("SELECT DISTINCT is_current FROM hist") == [False]


def test_a_history_stands_between_dynamic_tables_and_feeds_a_stream(db, people):
    db.create("towns", "SELECT id, upper(city) AS city FROM people", target_lag="downstream")
    db.execute("SELECT freshet.create_history('hist', 'towns', '{id}', target_lag => 'downstream')")
    db.create("moves", "SELECT id, count(*) FROM hist GROUP BY id")
    db.execute("SELECT freshet.create_stream('news', 'hist')")
    move(db, 1, "Denver")
    db.refresh("moves")
    db.refresh("moves")
    assert db.rows("TABLE moves ORDER BY id") == [(1, 2), (2, 1)]
    assert db.rows("SELECT city, metadata$change_type FROM news ORDER BY 1, 2") == [
        ("BOSTON", "UPDATE_AFTER"),
        ("BOSTON", "UPDATE_BEFORE"),
        ("DENVER", "INSERT"),
    ]


def test_values_without_equality_and_awkward_names(db):
    db.execute("""CREATE TABLE "it's" ("w\\" text PRIMARY KEY, version json, live numeric);
        INSERT INTO "it's" VALUES ('a', '{}', 1.0)""")
    db.execute("""SELECT freshet.create_history('hist', $$"it's"$$, target_lag => 'manual')""")
    for change in ["version = '{ }'", "live = 1.00", "live = 1.00"]:
        db.execute(f"""UPDATE "it's" SET {change}""")
    db.refresh("hist")
    assert db.column("SELECT concat(version, live) FROM hist ORDER BY valid_from") == ["{}1.0", "{ }1.0", "{ }1.00"]


def test_explain_says_that_a_history_replays_its_log(db, people):
    create_history(db)
    assert "log" in db.value("SELECT freshet.explain('hist')")
