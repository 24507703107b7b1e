"""A refresh does not read the dead rows that an old snapshot keeps of earlier refreshes."""

import pytest

PAGES = """SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relkind = 'r' AND (relnamespace = 'freshet'::regnamespace OR relname = 'result')"""
ADD = "INSERT INTO pings (kind, note) VALUES (1, repeat('x', 300))"


def pages_of_refresh(db):
    db.execute(ADD)
    with db.transaction():
        before = db.value(PAGES)
        assert db.refresh("result").action == "incremental"
        return db.value(PAGES) - before


@pytest.mark.parametrize(
    "query",
    [
        "TABLE pings",
        "SELECT kind, count(*), max(note) FROM pings GROUP BY kind",
        "SELECT count(*), max(note) FROM pings",
    ],
    ids=["rows", "hot_group", "hot_total"],
)
def test_a_refresh_reads_no_more_pages_after_many_others(db, connect, query):
    db.execute("CREATE TABLE pings (id serial PRIMARY KEY, kind int, note text)")
    db.create("result", query)
    # Without a scheduler, a session reads all definitions four times a second to see whether one is needed.
    db.create("scheduled", "SELECT 1 AS one", target_lag="1 hour")
    connect().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    pages = []
    for refreshes in 40, 500:
        db.execute(f"""DO $$ BEGIN FOR i IN 1..{refreshes} LOOP
            {ADD}; PERFORM freshet.refresh('result'); COMMIT; END LOOP; END $$""")
        in_new_session = pages_of_refresh(connect())
        pages.append((in_new_session, max(pages_of_refresh(db) for _ in range(25))))
    early, late = pages
    assert late[0] < early[0] + 15
    assert late[1] < early[1] + 15
    db.assert_same("result")


def test_refreshes_reuse_the_page_of_a_definition_of_any_length(db):
    db.execute("CREATE TABLE pings (id serial PRIMARY KEY, kind int, note text)")
    pages = "SELECT pg_relation_size('freshet.definitions') / 8192"
    for length in range(400, 1200, 100):
        db.create("result", f"TABLE pings /* {'x' * length} */")
        db.execute("VACUUM FULL freshet.definitions")
        for _ in range(40):
            db.execute(ADD)
            db.refresh("result")
        assert db.value(pages) <= 4, f"with a comment of {length} characters"
        db.execute("DROP TABLE result")
