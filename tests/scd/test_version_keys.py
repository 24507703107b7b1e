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
