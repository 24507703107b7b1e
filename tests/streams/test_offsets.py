"""What moves a stream's offset, and what does not."""

import psycopg
import pytest

from harness.connection import refused
from harness.streams import ADVANCE, CONSUME, add, create, has_data, ids


@pytest.fixture(autouse=True)
def changes(db, items):
    create(db)
    db.execute("CREATE VIEW wrapped AS SELECT DISTINCT id FROM changes")
    add(db, 4, 5)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO sink SELECT id FROM changes WHERE id = 4",
        "INSERT INTO sink SELECT id FROM changes WHERE false",
        "INSERT INTO sink SELECT id FROM wrapped LIMIT 1",
        "INSERT INTO sink SELECT id FROM wrapped WHERE id < 0",
        "INSERT INTO sink VALUES ((SELECT max(id) FROM changes))",
        "INSERT INTO sink (SELECT id FROM changes LIMIT 0) UNION ALL SELECT id FROM changes",
        "INSERT INTO sink SELECT id FROM changes, (TABLE sink LIMIT 0) nothing (other)",
        "UPDATE sink SET id = 0 FROM changes WHERE changes.id = sink.id",
        "DELETE FROM sink WHERE id IN (SELECT id FROM changes)",
        "MERGE INTO sink USING changes c ON c.id = sink.id WHEN NOT MATCHED THEN INSERT VALUES (c.id)",
        f"WITH moved AS ({CONSUME} RETURNING id) SELECT count(*) FROM moved",
        f"WITH moved AS ({CONSUME} RETURNING id) TABLE moved LIMIT 0",
        "WITH c AS MATERIALIZED (TABLE changes), moved AS (INSERT INTO sink SELECT id FROM c) SELECT 1 LIMIT 0",
        "INSERT INTO sink WITH a AS MATERIALIZED (TABLE changes), b AS MATERIALIZED (TABLE a) SELECT id FROM b",
        f"{CONSUME} RETURNING id",
        f"EXPLAIN ANALYZE {CONSUME}",
        "CREATE TABLE kept AS TABLE changes",
        "SELECT * INTO kept FROM changes",
        "PREPARE pending AS TABLE changes; CREATE TABLE kept AS EXECUTE pending",
        f"DO 'BEGIN {CONSUME}; END'",
        f"CREATE FUNCTION consume() RETURNS void LANGUAGE sql AS '{CONSUME}'; SELECT consume()",
        "BEGIN; CREATE TEMP TABLE batch AS TABLE changes; COMMIT",
        "DO 'BEGIN CREATE TEMP TABLE batch AS TABLE changes; INSERT INTO sink SELECT id FROM batch; END'",
        f"BEGIN; SAVEPOINT s; {CONSUME}; ROLLBACK TO s; {CONSUME}; COMMIT",
        f"BEGIN ISOLATION LEVEL SERIALIZABLE; {CONSUME}; COMMIT",
        ADVANCE,
    ],
)
def test_a_statement_that_writes_moves_the_offset_past_all_rows(db, connect, statement):
    connect().execute(statement)  # A new connection has not loaded the library yet.
    assert (ids(db), has_data(db)) == ([], False)
    assert db.value("SELECT rows FROM freshet.change_logs") == 0


@pytest.mark.parametrize(
    "statement",
    [
        "TABLE changes",
        "BEGIN; TABLE changes; INSERT INTO sink VALUES (0); COMMIT",
        "BEGIN READ ONLY; TABLE changes; COMMIT",
        "DECLARE held CURSOR WITH HOLD FOR TABLE changes",
        f"EXPLAIN {CONSUME}",
        f"PREPARE consume AS {CONSUME}",
        "CREATE TABLE kept AS TABLE changes WITH NO DATA",
        "EXPLAIN ANALYZE CREATE TABLE kept AS TABLE changes WITH NO DATA",
        "PREPARE pending AS TABLE changes; CREATE TABLE kept AS EXECUTE pending WITH NO DATA",
        "CREATE MATERIALIZED VIEW kept AS TABLE changes; REFRESH MATERIALIZED VIEW kept",
        "CREATE TABLE kept AS TABLE changes LIMIT 0",
        "CREATE TEMP TABLE kept AS TABLE changes LIMIT 0",
        "CREATE TABLE kept AS TABLE wrapped FETCH FIRST 0 ROWS ONLY",
        "CREATE TABLE kept AS SELECT (SELECT count(*) FROM changes) LIMIT 1 - 1",
        "CREATE TABLE kept AS SELECT id FROM changes UNION ALL SELECT id FROM wrapped LIMIT 0",
        "INSERT INTO sink SELECT id FROM (SELECT * FROM wrapped WHERE false LIMIT 0) empty WHERE false",
        "INSERT INTO sink WITH c AS (SELECT * FROM (TABLE changes LIMIT 0) empty) SELECT c.id FROM c, c d",
        "INSERT INTO sink WITH c AS (TABLE wrapped) (TABLE c LIMIT 0) UNION ALL (TABLE c LIMIT 0)",
        "INSERT INTO sink WITH a AS MATERIALIZED (TABLE wrapped), b AS (TABLE a) SELECT * FROM (TABLE b LIMIT 0) c",
        f"BEGIN; {CONSUME}; ROLLBACK",
        f"BEGIN; SAVEPOINT s; {CONSUME}; ROLLBACK TO s; COMMIT",
        f"DO $$ BEGIN {CONSUME}; RAISE 'undone'; EXCEPTION WHEN raise_exception THEN NULL; END $$",
    ],
)
def test_reading_planning_and_rolling_back_leave_the_offset(db, connect, statement):
    connect().execute(statement)
    with db.cursor().copy("COPY (SELECT id FROM changes ORDER BY 1) TO STDOUT") as copy:
        assert list(copy.rows()) == [("4",), ("5",)]
    assert ids(db) == [4, 5]


def test_a_cached_plan_consumes_each_time_it_runs(db):
    for number in range(6, 16):
        add(db, number)
        db.execute(f"{CONSUME} WHERE id > %s", [0], prepare=True)
    assert ids(db, "sink") == list(range(4, 16))


def test_a_procedure_consumes_in_each_of_its_transactions(db):
    db.execute(f"DO 'BEGIN FOR n IN 6..15 LOOP INSERT INTO items VALUES (n); COMMIT; {CONSUME}; END LOOP; END'")
    assert ids(db, "sink") == list(range(4, 16))


@pytest.mark.parametrize("acknowledge", [f"{CONSUME}; {CONSUME}", f"{ADVANCE}; {ADVANCE}"])
def test_the_first_read_fixes_the_rows_and_only_those_are_consumed(db, connect, acknowledge):
    with db.transaction():
        assert has_data(db)
        add(connect(), 6)
        add(db, 8)
        with db.transaction(force_rollback=True):
            assert ids(db) == [4, 5, 6]
        add(connect(), 7)
        db.execute(acknowledge)
        assert (ids(db), has_data(db)) == ([4, 5, 6], True)
    assert ids(db) == [7, 8]


def test_advancing_without_a_read_fixes_nothing(db, connect):
    with db.transaction():
        db.execute(ADVANCE)
        assert not has_data(db)
        add(connect(), 6)
        db.execute(CONSUME)
    assert (ids(db, "sink"), ids(db)) == ([6], [])


def test_fixed_rows_outlive_their_consumption_by_another(db, connect):
    with db.transaction():
        assert ids(db) == [4, 5]
        connect().execute(CONSUME)
        connect().execute("VACUUM")
        assert ids(db) == [4, 5]
    assert ids(db) == []


def test_a_stream_can_be_consumed_into_its_own_source(db):
    for expected in ([14, 15], [24, 25]):
        db.execute("INSERT INTO items SELECT id + 10 FROM changes")
        assert ids(db) == expected


def test_one_statement_consumes_each_stream_that_it_reads_and_no_other(db):
    create(db, "later")
    create(db, "unread")
    add(db, 6)
    db.execute(f"{CONSUME} UNION ALL SELECT id FROM later")
    assert [ids(db, name) for name in ("sink", "changes", "later", "unread")] == [[4, 5, 6, 6], [], [], [6]]


def test_consuming_nothing_takes_no_transaction_id(db):
    db.execute(CONSUME)
    with db.transaction():
        db.execute(f"{CONSUME}; {ADVANCE}; TABLE freshet.streams")
        assert db.value("SELECT pg_current_xact_id_if_assigned()") is None


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO batch SELECT id FROM changes",
        "WITH moved AS (INSERT INTO batch SELECT id FROM changes) SELECT 1",
        "CREATE TEMP TABLE other AS TABLE changes",
        "CREATE TABLE pg_temp.other AS TABLE changes",
        "EXECUTE consume",
    ],
)
def test_consuming_into_a_temporary_table_needs_a_transaction_block(db, statement):
    db.execute("CREATE TEMP TABLE batch (id int); PREPARE consume AS INSERT INTO batch SELECT id FROM changes")
    with refused("25P01", naming=["changes", "temporary", "BEGIN"]):
        db.execute(statement)
    assert ids(db) == [4, 5]


def test_a_read_only_transaction_cannot_consume(db):
    with refused("25006"), db.transaction():
        db.execute(f"SET TRANSACTION READ ONLY; {ADVANCE}")


def test_an_error_in_a_consuming_statement_keeps_its_fields(db):
    db.execute("ALTER TABLE sink ADD CONSTRAINT small CHECK (id < 5)")
    with pytest.raises(psycopg.IntegrityError) as caught:
        db.execute(CONSUME)
    assert caught.value.diag.constraint_name == "small"
    assert ids(db) == [4, 5]


def test_has_data_reads_one_batch_of_any_backlog(db):
    db.execute("INSERT INTO items SELECT generate_series(100, 50000)")
    batches = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname ~ '^log_'"
    with db.transaction():
        before = db.value(batches)
        assert has_data(db)
        assert db.value(batches) - before == 1
