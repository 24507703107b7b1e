"""An entity has one surrogate key of its own, however its key prints."""

import pytest

from harness.connection import refused

DIMENSION = "SELECT freshet.create_dimension('kept', 'src', '{k}', '{at}', target_lag => 'manual')"
HISTORY = "SELECT freshet.create_history('kept', 'src', target_lag => 'manual')"
REPLACE = f"{DIMENSION[:-1]}, or_replace => true)"
both_builders = pytest.mark.parametrize("create", [DIMENSION, HISTORY], ids=["dimension", "history"])

TYPES = {
    "citext": "CREATE EXTENSION citext",
    "text COLLATE caseless": """CREATE COLLATION caseless
        (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""",
    "amount": "CREATE DOMAIN amount AS numeric",
    "mood": "CREATE TYPE mood AS ENUM ('a', 'b')",
    "mood[]": "CREATE TYPE mood AS ENUM ('a', 'b')",
    "pair": "CREATE TYPE pair AS (name text, size int)",
}

# Two spellings of one entity, and then another entity.
SPELLINGS = {
    "citext": ["Ann@x", "ann@X", "Bob@x"],
    "text COLLATE caseless": ["Ann", "aNN", "Bob"],
    "numeric": ["10.0", "10.00", "1"],
    "amount": ["1.050", "1.05", "-1.05"],
    "float8": ["-0", "0", "NaN"],
    "interval": ["1 mon -1 day", "696 hours", "1 mon"],
    "jsonb": ['["1.0", 2.0]', '["1.0", 2]', '["1", 2]'],
    "numeric[]": ["{1.0,2}", "{1,2.0}", "{1,20}"],
    "numrange": ["[1.0,2)", "[1,2.0)", "[1,2]"],
}


def create_source(db, of, create=DIMENSION):
    if "COLLATE" in of:
        db.skip_without_icu()
    if of in TYPES:
        db.execute(TYPES[of])
    db.execute(f"CREATE TABLE src (k {of} {'PRIMARY KEY' if create == HISTORY else ''}, at date, v serial)")


def add(db, key, at="2021-01-05"):
    db.execute(f"INSERT INTO src VALUES ('{key}', '{at}')")


def durable_keys(db, key):
    return db.column(f"SELECT DISTINCT durable_sk FROM kept WHERE k = '{key}'")


def assert_sound(db, entities):
    counts = "count(DISTINCT k), count(DISTINCT durable_sk), count(*) - count(DISTINCT version_sk)"
    assert db.rows(f"SELECT {counts} FROM kept") == [(entities, entities, 0)]
    assert db.rows("SELECT * FROM freshet.check_history('kept')") == []


@pytest.mark.parametrize("of", SPELLINGS)
def test_each_spelling_gets_the_key_of_the_first_that_a_dimension_met(db, of):
    first, second, other = SPELLINGS[of]
    create_source(db, of)
    add(db, first)
    db.execute(DIMENSION)
    usual = db.column("SELECT freshet.surrogate_key(k) FROM src")
    add(db, second, "2021-01-01")
    add(db, other)
    assert db.refresh("kept").action == "incremental"
    assert durable_keys(db, first) == usual
    assert_sound(db, 2)
    db.execute(f"DELETE FROM src WHERE v = 1; {REPLACE}")
    assert durable_keys(db, second) == usual


@pytest.mark.parametrize("of", SPELLINGS)
def test_a_history_gives_one_key_to_spellings_that_come_in_one_refresh(db, of):
    first, second, other = SPELLINGS[of]
    create_source(db, of, HISTORY)
    db.execute(HISTORY)
    add(db, first)
    db.execute(f"UPDATE src SET k = '{second}', v = 0")
    add(db, other)
    db.refresh("kept")
    assert db.value("SELECT count(*) FROM kept") == 3
    assert_sound(db, 2)


def test_a_version_keeps_its_key_when_an_event_only_respells_it(db):
    create_source(db, "citext")
    add(db, "Ann")
    db.execute(DIMENSION)
    before = db.rows("SELECT version_sk, durable_sk FROM kept")
    db.execute("INSERT INTO src VALUES ('ANN', '2021-02-01', 1)")
    db.refresh("kept")
    assert db.rows("SELECT version_sk, durable_sk FROM kept") == before


def test_a_stored_key_without_a_claim_goes_to_a_later_spelling(db):
    create_source(db, "citext")
    add(db, "Ann")
    db.execute(DIMENSION)
    before = durable_keys(db, "Ann")
    db.execute("""UPDATE freshet.key_claims SET key = '', holder = '';
        UPDATE freshet.definitions SET options = array_remove(options, 'claims_keys=true')""")
    add(db, "ANN", "2021-01-01")
    db.execute(REPLACE)
    assert durable_keys(db, "ann") == before


MOSCOW = "SET DateStyle = SQL; SET TimeZone = 'Europe/Moscow'"
REPEATED_HOUR = ["2014-10-25 21:30Z", "2014-10-25 22:30Z"]


@both_builders
@pytest.mark.parametrize(
    ("of", "settings", "keys"),
    [("float8", "SET extra_float_digits = 0", ["0.30000000000000004", "0.3"]), ("timestamptz", MOSCOW, REPEATED_HOUR)],
)
def test_keys_that_print_alike_get_their_own_surrogate_keys(db, create, of, settings, keys):
    create_source(db, of, create)
    add(db, keys[0])
    db.execute(f"{settings}; {create}")
    usual = db.column("SELECT freshet.surrogate_key(k) FROM src")
    db.execute("RESET ALL")
    add(db, keys[1])
    assert db.refresh("kept").action == "incremental"
    assert durable_keys(db, keys[0]) == usual
    assert_sound(db, 2)


def test_starts_that_print_alike_get_their_own_version_keys(db):
    db.execute(f"CREATE TABLE src (k int, at timestamptz, v serial); {MOSCOW}; {DIMENSION}; RESET ALL")
    for at in REPEATED_HOUR:
        add(db, 1, at)
    db.refresh("kept")
    assert db.value("SELECT count(DISTINCT version_sk) FROM kept") == 2


@both_builders
def test_a_renamed_label_takes_its_key_along(db, create):
    create_source(db, "mood", create)
    add(db, "a")
    db.execute(create)
    db.execute("ALTER TYPE mood RENAME VALUE 'a' TO 'z'; ALTER TYPE mood RENAME VALUE 'b' TO 'a'")
    db.execute("ALTER TYPE mood ADD VALUE 'b'")
    add(db, "a")
    add(db, "b")
    db.refresh("kept")
    assert durable_keys(db, "z") + durable_keys(db, "a") == db.column("VALUES (md5('a')), (md5('b'))")
    assert_sound(db, 3)
    db.execute("UPDATE src SET v = 0")
    assert db.refresh("kept").action == "incremental"
    assert_sound(db, 3)


@pytest.mark.parametrize(
    ("of", "events"),
    [("text", "('y-1', '2', 1), ('y', '1-2', 1)"), ("numeric", "('y', 1.0, 1), ('y', 1.00, 2), ('y', 2, 1)")],
)
def test_a_live_view_shows_the_keys_that_the_refresh_then_gives(db, of, events):
    db.execute(f"""CREATE TABLE src (site text, bin {of}, at int, v serial);
        SELECT freshet.create_dimension('kept', 'src', '{{site,bin}}', '{{at}}', target_lag => 'manual');
        SELECT freshet.create_live_view('live', 'kept')""")
    db.execute(f"INSERT INTO src VALUES {events}")
    shown = db.rows("SELECT durable_sk, version_sk FROM live ORDER BY v")
    assert len({durable for durable, _ in shown}) == 2
    db.refresh("kept")
    assert db.rows("SELECT durable_sk, version_sk FROM kept ORDER BY v") == shown


@both_builders
@pytest.mark.parametrize(
    ("of", "key"),
    [
        ("int", "-1"),
        ("text", "a-b"),
        ("date", "2020-02-02"),
        ("uuid", "0" * 32),
        ("numeric(4,2)", "1"),
        ("int[]", "{1}"),
        ("pair", "(a,1)"),
        ("mood", "a"),
    ],
)
def test_an_ordinary_key_has_the_value_of_dbt_utils_and_no_claim(db, create, of, key):
    create_source(db, of, create)
    db.execute(create)
    add(db, key)
    assert db.refresh("kept").action == "incremental"
    assert db.value("SELECT durable_sk = md5(k::text) AND version_sk = md5(k::text || '-' || valid_from) FROM kept")
    assert db.value("SELECT count(*) FROM freshet.key_claims") == 0


@pytest.mark.parametrize(
    ("create", "of", "settings", "cause"),
    [
        (DIMENSION, "interval[]", "", "may print differently"),
        (DIMENSION, "mood[]", "", "a rename"),
        (HISTORY, "regclass", "", "a rename"),
        (HISTORY, "float8[]", "SET extra_float_digits = 0;", "extra_float_digits"),
        (HISTORY, "tstzrange", "SET DateStyle = German;", "DateStyle"),
    ],
)
def test_a_key_that_cannot_be_told_by_its_text_is_refused(db, create, of, settings, cause):
    create_source(db, of, create)
    with refused("0A000", ["column k", cause]):
        db.execute(settings + create)


def test_a_dimension_with_a_date_in_its_key_keeps_its_date_style(db):
    create_source(db, "date")
    db.execute(f"SET DateStyle = 'SQL, DMY'; {DIMENSION}")
    with refused("0A000", ["SQL, DMY"]):
        db.execute(f"SET DateStyle = 'SQL, MDY'; {REPLACE}")


def test_an_entity_that_is_stored_with_two_keys_is_reported(db):
    create_source(db, "int", HISTORY)
    add(db, 1)
    db.execute(HISTORY)
    db.execute("UPDATE src SET v = 0")
    db.refresh("kept")
    db.execute("UPDATE kept SET durable_sk = version_sk")
    assert db.column("SELECT problem FROM freshet.check_history('kept')") == ["split_key"]


@pytest.mark.parametrize(("before", "after", "entities"), [("text", "citext", 1), ("citext", "text", 2)])
def test_a_dimension_waits_to_be_replaced_when_its_key_gets_another_equality(db, before, after, entities):
    create = DIMENSION.replace("{k}", "{k,site}")
    db.execute(f"CREATE EXTENSION citext; CREATE TABLE src (k {before}, at date, v serial, site text DEFAULT 'a-b')")
    add(db, "Ann")
    add(db, "ann", "2021-02-01")
    db.execute(create)
    db.execute(f"ALTER TABLE src ALTER k TYPE {after}")
    with refused("55000", ["column k", "or_replace"]):
        db.refresh("kept")
    db.execute(f"{create[:-1]}, or_replace => true)")
    db.refresh("kept")
    assert_sound(db, entities)


@pytest.mark.parametrize(("before", "after"), [("int", "bigint"), ("real", "float8"), ("varchar(3)", "text")])
def test_a_dimension_follows_a_key_that_keeps_its_equality(db, before, after):
    create_source(db, before)
    add(db, 1)
    db.execute(DIMENSION)
    keys = durable_keys(db, 1)
    db.execute(f"ALTER TABLE src ALTER k TYPE {after}")
    db.refresh("kept")
    assert durable_keys(db, 1) == keys
