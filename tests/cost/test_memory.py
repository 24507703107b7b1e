"""The rows that a refresh holds take a few times `work_mem`, however many steps it has."""

WORK_MEM = 1 << 20
STEPS = 8


def test_many_large_steps_share_one_allowance(db):
    db.execute(f"SET work_mem = '{WORK_MEM}B'; CREATE TABLE events (id int, body text); CREATE TABLE peaks (bytes int)")
    query = "TABLE events"
    for step in range(STEPS):
        query = f"SELECT id + 1 AS id, max(body) AS body FROM ({query}) step_{step} GROUP BY id"
    db.create("result", query)
    db.execute("""CREATE FUNCTION note_memory() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO public.peaks SELECT sum(total_bytes) FROM pg_backend_memory_contexts
            WHERE name = 'SPI Proc' OR name LIKE 'tuplestore%';
            RETURN NULL; END $$;
        CREATE TRIGGER note_memory AFTER INSERT ON result EXECUTE FUNCTION note_memory()""")
    db.check_each(["INSERT INTO events SELECT n, repeat('x', 600) FROM generate_series(1, 1000) n"], "result")
    assert WORK_MEM < db.value("SELECT max(bytes) FROM peaks") < 7 * WORK_MEM


def test_rows_cancel_in_a_change_that_outgrows_the_memory(db):
    db.execute("""SET work_mem = '64kB';
        CREATE TABLE events AS SELECT n / 3 AS id, nullif(n % 2, 0) AS flag FROM generate_series(1, 6000) n""")
    db.create("result", "SELECT id, 10 / coalesce(flag, 5) AS share FROM events")
    db.execute("""INSERT INTO events SELECT n, 0 FROM generate_series(1, 9) n;
        UPDATE events SET id = id + 1; DELETE FROM events WHERE flag = 0 OR id % 7 = 0""")
    assert db.refresh("result").action == "incremental"
    db.assert_same("result")
