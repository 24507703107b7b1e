"""An update does not log a large value that it leaves as it is, and every reader still gets that value."""

import pytest

from harness import streams
from harness.cluster import Cluster

SIZE = 64_000
LIKE = "UPDATE essays SET likes = likes + 1"
READERS = {
    "counters": "SELECT id, likes FROM essays",
    "digests": "SELECT id, md5(body) AS body, md5(notes) AS notes FROM essays",
    "everything": "TABLE essays",
}
# A period may end during a test, and the next one has a copy of its own.
COPIES = 2


def noise(seed):
    """SQL for text that does not compress."""
    return f"(SELECT string_agg(md5(n || '{seed}'), '') FROM generate_series(1, {SIZE // 32}) n)"


@pytest.fixture(autouse=True)
def essays(db):
    db.execute(f"""CREATE TABLE essays (id int PRIMARY KEY, likes int, body text, notes text);
        INSERT INTO essays VALUES (1, 0, {noise("body")}, NULL)""")


def create_readers(db):
    for name, query in READERS.items():
        db.create(name, query)


def log_table(db):
    return db.value("SELECT 'freshet.log_' || id FROM freshet.logs WHERE source = 'essays'::regclass")


def logged_bytes(db):
    return db.value(f"SELECT coalesce(sum(pg_column_size(rows)), 0) FROM {log_table(db)}")


def wal_of(db, work):
    start = db.value("SELECT pg_current_wal_insert_lsn()::text")
    work()
    return db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])


def shown(db, stream="changes"):
    columns = "likes, md5(body), md5(notes), metadata$action"
    return db.rows(f"SELECT {columns} FROM {stream} ORDER BY {streams.IN_ORDER}")


def state(db, action):
    return (*db.rows("SELECT likes, md5(body), md5(notes) FROM essays")[0], action)


def update(db, statement):
    """Returns the rows that a changelog must show for the statement."""
    old = state(db, "DELETE")
    db.execute(statement)
    return [old, state(db, "INSERT")]


def test_updates_from_any_session_share_one_copy(db, connect):
    create_readers(db)
    for _ in range(10):
        connect().execute(f"{LIKE}; {LIKE}")
    assert logged_bytes(db) < (COPIES + 0.2) * SIZE
    assert db.value("SELECT rows FROM freshet.change_logs") == 40
    db.check_each(["SELECT"], *READERS)


def test_refreshes_between_the_updates_write_the_value_neither_to_a_log_nor_to_a_table(db):
    create_readers(db)
    db.create("downstream", "SELECT likes, length(body) FROM everything")
    names = [*READERS, "downstream"]
    db.check_each([LIKE], *names)
    assert wal_of(db, lambda: db.check_each([LIKE] * 20, *names)) < 10 * SIZE


def test_a_reader_whose_columns_stay_does_not_fetch_the_value(db):
    create_readers(db)
    db.execute(LIKE)
    chunks = (
        "SELECT pg_stat_get_xact_tuples_fetched(indexrelid) FROM pg_class JOIN pg_index ON indrelid = reltoastrelid"
    )
    chunks += f" WHERE oid = '{log_table(db)}'::regclass"
    with db.transaction():
        before = db.value(chunks)
        assert [db.work(name) for name in ("counters", "digests")] == [("incremental", 1, 1), ("incremental", 0, 0)]
        assert db.value(chunks) == before
        db.refresh("everything")
        assert db.value(chunks) > before


def test_a_value_that_compresses_is_logged_compressed(db):
    create_readers(db)
    db.execute("INSERT INTO essays VALUES (2, 0, repeat('abc', 1000000))")
    assert logged_bytes(db) < 100_000
    db.check_each([LIKE, "DELETE FROM essays"], *READERS)


def test_streams_and_histories_have_the_values_after_the_source_has_lost_them(db):
    streams.create(db, source="essays", mode="changelog")
    db.execute("SELECT freshet.create_history('versions', 'essays', '{id}', target_lag => 'manual')")
    create_readers(db)
    wanted = []
    new_values = [f"UPDATE essays SET {column} = {noise(column * 2)}" for column in ("notes", "body")]
    for statement in [LIKE, LIKE, new_values[0], LIKE, new_values[1], LIKE, "UPDATE essays SET body = NULL", LIKE]:
        wanted += update(db, statement)
        db.check("counters")
    wanted.append(state(db, "DELETE"))
    db.execute("DELETE FROM essays")
    db.execute("VACUUM FULL essays")
    db.execute("VACUUM")
    assert shown(db) == wanted
    db.refresh("versions")
    versions = db.rows("SELECT likes, md5(body), md5(notes), 'DELETE' FROM versions ORDER BY valid_from")
    assert versions == [row for row in wanted if row[-1] == "DELETE"]
    db.check_each(["SELECT"], *READERS)


def test_a_rollback_takes_only_its_own_copy(db):
    streams.create(db, source="essays", mode="changelog")
    with db.transaction(force_rollback=True):
        db.execute(LIKE)
    wanted = []
    for _ in range(2):
        with db.transaction():
            for _ in range(2):
                with db.transaction(force_rollback=True):
                    db.execute(LIKE)
                wanted += update(db, LIKE)
    assert shown(db) == wanted


def test_a_transaction_reads_its_own_updates(db):
    create_readers(db)
    with db.transaction():
        db.check_each([LIKE, "DO 'BEGIN FOR i IN 1..150 LOOP UPDATE essays SET likes = i; END LOOP; END'"], *READERS)
    db.check_each([LIKE], *READERS)


@pytest.mark.parametrize(
    "command",
    [
        "ALTER TABLE essays ALTER body TYPE varchar",
        "ALTER TABLE essays ALTER likes TYPE bigint",
        "ALTER TABLE essays ADD extra int DEFAULT 7",
        "ALTER TABLE essays RENAME body TO words; ALTER TABLE essays RENAME words TO body",
        "CLUSTER essays USING essays_pkey",
    ],
)
def test_a_copy_follows_ddl(db, command):
    streams.create(db, source="essays", mode="changelog")
    wanted = update(db, LIKE)
    db.execute(command)
    wanted += update(db, LIKE)
    rows = shown(db)
    assert rows[:2] + rows[-2:] == wanted


def test_a_column_that_is_captured_again_does_not_use_the_copy_that_lost_it(db):
    db.create("counters", READERS["counters"])
    db.create("everything", READERS["everything"])
    db.execute(f"{LIKE}; DROP TABLE everything")
    db.create("everything", READERS["everything"])
    db.check_each([LIKE, LIKE], "counters", "everything")


def test_a_dump_carries_the_copies_and_they_go_with_the_last_change_that_needs_them(server, db):
    streams.create(db, source="essays", mode="changelog")
    db.create("counters", READERS["counters"])
    wanted = update(db, LIKE) + update(db, LIKE)
    with Cluster() as fresh:
        restored = fresh.new_database(extension=False)
        fresh.run("pg_dump", "--format=custom", "--file=dump", server.dsn(db.database))
        fresh.run("pg_restore", "--exit-on-error", "--dbname", fresh.dsn(restored.database), "dump")
        restored.check("counters", READERS["counters"])
        assert shown(restored) == wanted
        restored.execute(streams.ADVANCE)
        restored.refresh("counters")
        assert logged_bytes(restored) == 0
        wanted = update(restored, LIKE)
        assert shown(restored) == wanted


def test_a_log_that_an_older_release_may_read_has_each_value_within_its_row(server, db, connect):
    server.expect_in_log("scheduler is waiting")
    create_readers(db)
    set_version = "UPDATE pg_extension SET extversion = %s WHERE extname = 'freshet'"
    current = db.value("SELECT extversion FROM pg_extension WHERE extname = 'freshet'")
    db.execute(set_version, ["0.1.0"])
    connect().execute(LIKE)
    db.execute(set_version, [current])
    assert db.value(f"SELECT count(*) FROM {log_table(db)} WHERE era < 0 OR 0 > ANY (changes)") == 0
    db.check_each(["SELECT"], *READERS)
