"""No key is too long for a table of versions, and no two entities share a surrogate key."""

import pytest

from harness.connection import refused


def long_text(blocks):
    return f"(SELECT string_agg(md5(n::text), '') FROM generate_series(1, {blocks}) n)"


BUILDERS = {
    "snapshot": "create_snapshot('kept', 'src', '{site,page}', hard_deletes => 'new_record')",
    "snapshot by expression": "create_snapshot('kept', 'src', '{site || page}')",
    "history": "create_history('kept', 'copy', '{site,page}', target_lag => 'manual')",
    "type 1": "create_dimension('kept', 'src', '{site,page}', '{at}', scd_type => 1, target_lag => 'manual')",
    "type 2": "create_dimension('kept', 'src', '{site,page}', '{at}', target_lag => 'manual')",
}


@pytest.fixture
def pages(db):
    db.execute("""CREATE TABLE src (site text, page text, at date DEFAULT '2021-01-01', hits int DEFAULT 0);
        INSERT INTO src SELECT 'shop', n FROM generate_series(1, 5000) n; CREATE INDEX ON src USING hash (page)""")
    db.create("copy", "TABLE src")


def refresh(db):
    db.refresh("copy")
    db.refresh("kept")


@pytest.mark.parametrize("blocks", [120, 600])
@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize("builder", BUILDERS)
def test_a_long_key_gets_its_versions_and_the_others_are_still_found_by_index(db, pages, builder, comes_first, blocks):
    insert = f"INSERT INTO src VALUES ('shop', {long_text(blocks)})"
    create = f"SELECT freshet.refresh('copy'); SELECT freshet.{BUILDERS[builder]}"
    for statement in [insert, create] if comes_first else [create, insert]:
        db.execute(statement)
    refresh(db)
    db.execute("UPDATE src SET hits = 1 WHERE page = '7' OR length(page) > 100")
    db.refresh("copy")
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'kept'"
    with db.transaction():
        before = db.value(read)
        db.refresh("kept")
        assert db.value(read) - before < 100
    assert db.value("SELECT count(*) FROM kept WHERE hits = 1") == 2
    db.execute(f"SELECT freshet.{BUILDERS[builder][:-1]}, or_replace => true)")
    assert db.value("SELECT count(DISTINCT page) FROM kept") == 5001


def test_a_users_own_index_is_not_dropped_for_a_long_key(db, pages):
    db.execute(f"SELECT freshet.{BUILDERS['snapshot']}; CREATE INDEX mine ON kept (page)")
    db.execute(f"INSERT INTO src VALUES ('shop', {long_text(120)})")
    with refused("54000", ["mine"]):
        db.refresh("kept")


@pytest.fixture(params=["history", "dimension"])
def bins(request, db):
    def create(of):
        db.execute(f"CREATE TABLE src (site text, bin {of}, at timestamptz, stock int, PRIMARY KEY (site, bin))")
        return {
            "history": "SELECT freshet.create_history('kept', 'src', target_lag => 'manual')",
            "dimension": "SELECT freshet.create_dimension('kept', 'src', '{site,bin}', '{at}', target_lag => 'manual')",
        }[request.param]

    return create


def assert_own_keys(db, entities):
    assert db.rows("SELECT count(DISTINCT durable_sk), count(*) - count(DISTINCT version_sk) FROM kept") == [
        (entities, 0)
    ]
    assert db.rows("SELECT * FROM freshet.check_history('kept')") == []


@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize(
    ("of", "keys"),
    [("text", [("a-b-c", "d"), ("a-b", "c-d"), ("a", "b-c-d")]), ("int", [("a-", "1"), ("a", "-1")])],
)
def test_entities_that_come_together_get_their_own_surrogate_keys(db, bins, of, keys, comes_first):
    create = bins(of)
    insert = "INSERT INTO src VALUES " + ", ".join(f"('{site}', '{part}', '2021-01-01')" for site, part in keys)
    for statement in [insert, create] if comes_first else [create, insert]:
        db.execute(statement)
    db.execute("UPDATE src SET stock = 1")
    assert db.refresh("kept").action == "incremental"
    assert_own_keys(db, len(keys))


def test_the_first_entity_keeps_the_keys_of_dbt_utils(db, bins):
    db.execute(bins("text"))
    db.execute("INSERT INTO src VALUES ('east-2', '7', now()), ('north', 'K-17', now())")
    db.refresh("kept")
    db.execute("INSERT INTO src VALUES ('east', '2-7', now())")
    db.refresh("kept")
    db.execute("UPDATE src SET stock = 1")
    db.refresh("kept")
    assert_own_keys(db, 3)
    assert db.rows("""SELECT DISTINCT site, durable_sk = freshet.surrogate_key(site, bin),
        version_sk = freshet.surrogate_key(site, bin, valid_from) FROM kept ORDER BY 1""") == [
        ("east", False, False),
        ("east-2", True, True),
        ("north", True, True),
    ]


@pytest.mark.parametrize(("of", "events"), [("text", "('a-b', 'c'), ('a', 'b-c')"), ("int", "('a-', 1), ('a', -1)")])
def test_a_start_is_not_taken_for_part_of_a_key(db, of, events):
    db.execute(f"""CREATE TABLE src (id text, at {of});
        SELECT freshet.create_dimension('kept', 'src', '{{id}}', '{{at}}', target_lag => 'manual')""")
    db.execute(f"INSERT INTO src VALUES {events}")
    assert db.refresh("kept").action == "incremental"
    assert_own_keys(db, 2)


def test_a_shared_key_that_is_stored_stays_and_is_reported(db):
    db.execute("""CREATE TABLE src (site text, bin text, stock int, PRIMARY KEY (site, bin));
        INSERT INTO src VALUES ('east-2', '7'), ('east', '2-7');
        SELECT freshet.create_history('kept', 'src', target_lag => 'manual');
        UPDATE kept SET durable_sk = freshet.surrogate_key(site, bin)""")
    db.execute("UPDATE src SET stock = 1")
    db.refresh("kept")
    assert db.rows("SELECT count(DISTINCT durable_sk), count(DISTINCT version_sk) FROM kept") == [(1, 4)]
    assert db.column("SELECT problem FROM freshet.check_history('kept')") == ["shared_key"] * 2


def keys_of(db, site):
    return set(db.column(f"SELECT unnest(ARRAY[durable_sk, version_sk]) FROM kept WHERE site = '{site}'"))


def test_a_late_event_takes_no_surrogate_key_from_another_entity(db, bins):
    create = bins("text")
    db.execute(f"INSERT INTO src VALUES ('east-2', '7', '2021-01-05'); {create}")
    first = keys_of(db, "east-2")
    db.execute("INSERT INTO src VALUES ('east', '2-7', '2021-01-01')")
    db.refresh("kept")
    second = keys_of(db, "east")
    db.execute("SELECT freshet.refresh('kept', rebuild => true)")
    db.execute(f"{create[:-1]}, valid_to_current => 'infinity', or_replace => true)")
    assert (keys_of(db, "east-2"), keys_of(db, "east")) == (first, second)
    assert_own_keys(db, 2)


@pytest.mark.parametrize("is_there_before", [False, True])
def test_the_surrogate_keys_of_an_erased_entity_pass_to_no_other(db, bins, is_there_before):
    db.execute(bins("text"))
    second = "INSERT INTO src VALUES ('east', '2-7', '2021-01-01') ON CONFLICT DO NOTHING"
    db.execute("INSERT INTO src VALUES ('east-2', '7', '2021-01-01')")
    db.refresh("kept")
    erased = keys_of(db, "east-2")
    if is_there_before:
        db.execute(second)
        db.refresh("kept")
    db.execute("DELETE FROM src WHERE site = 'east-2'")
    db.refresh("kept")
    if keys_of(db, "east-2"):
        db.execute("DELETE FROM kept WHERE site = 'east-2'")
    db.execute(second)
    db.refresh("kept")
    assert len(keys_of(db, "east") - erased) == 2


@pytest.mark.parametrize(
    ("of", "events"), [("text", ["('a-b', 'c')", "('a', 'b-c')"]), ("int", ["('a-', 1)", "('a', -1)"])]
)
def test_a_version_keeps_its_surrogate_key_when_a_like_one_arrives(db, of, events):
    db.execute(f"""CREATE TABLE src (site text, at {of}); INSERT INTO src VALUES {events[0]};
        SELECT freshet.create_dimension('kept', 'src', '{{site}}', '{{at}}', target_lag => 'manual')""")
    first = db.rows("TABLE kept")
    db.execute(f"INSERT INTO src VALUES {events[1]}")
    db.refresh("kept")
    assert db.rows("SELECT * FROM kept WHERE site <> 'a'") == first
    assert_own_keys(db, 2)


def test_keys_that_were_stored_without_claims_stay_with_their_entities(db, bins):
    create = bins("text")
    db.execute(f"INSERT INTO src VALUES ('east-2', '7', '2021-01-05'); {create}")
    first = keys_of(db, "east-2")
    # As after 0.1.0, no claim stands for the stored key.
    db.execute("""UPDATE freshet.key_claims SET key = '', holder = '';
        UPDATE freshet.definitions SET options = array_remove(options, 'claims_keys=true')""")
    db.execute("INSERT INTO src VALUES ('east', '2-7', '2021-01-01')")
    db.execute(f"{create[:-1]}, or_replace => true)")
    db.refresh("kept")
    assert keys_of(db, "east-2") == first
    assert_own_keys(db, 2)


def test_claims_are_for_the_owner_and_go_with_the_table(db, bins):
    create = bins("text")
    db.execute(f"INSERT INTO src VALUES ('east-2', '7', '2021-01-05'); {create}")
    number = db.value("SELECT id FROM freshet.definitions")
    db.execute("SET ROLE pg_monitor")
    with refused("42501"):
        db.execute(f"SELECT freshet.claim_key({number}, 'a', 'b', '')")
    with refused("42501"):
        db.execute(f"SELECT freshet.first_label({number}, 0, 'a')")
    db.execute("RESET ROLE")
    assert db.value(f"SELECT freshet.claim_key({number}, 'a', 'b', '')") == "a"
    assert db.value("SELECT count(*) FROM freshet.key_claims") == 1
    db.execute("DROP TABLE kept")
    assert db.value("SELECT count(*) FROM freshet.key_claims") == 0
