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
