"""A changelog can be replayed by key, and an append-only stream tells new rows from changed ones."""

import random

import pytest

from harness.connection import refused
from harness.streams import IN_ORDER, create, has_data, shown

SEATS = "CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, qty int)"

JOBS = """CREATE TABLE jobs (id int, qty int) PARTITION BY RANGE (qty);
    CREATE TABLE small PARTITION OF jobs FOR VALUES FROM (0) TO (20) PARTITION BY RANGE (qty);
    CREATE TABLE tiny PARTITION OF small FOR VALUES FROM (0) TO (10);
    CREATE TABLE modest PARTITION OF small FOR VALUES FROM (10) TO (20);
    CREATE TABLE large (qty int, id int); ALTER TABLE jobs ATTACH PARTITION large DEFAULT;
    INSERT INTO jobs VALUES (1, 1), (2, 2)"""


def add_trigger(db, name, when, body):
    """Triggers fire in the order of their names, so one that starts with `a` fires before the capture trigger."""
    db.execute(f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()""")


def assert_replays(db, table="seats"):
    """A key has at most one row at a time, and a delete removes exactly that row."""
    copy = {}
    for key, qty, action in db.rows(f"SELECT id, qty, metadata$action FROM changes ORDER BY {IN_ORDER}"):
        if action == "DELETE":
            assert copy.pop(key) == qty
        else:
            assert key not in copy
            copy[key] = qty
    assert copy == dict(db.rows(f"SELECT id, qty FROM {table}"))
    assert db.value(f"SELECT count(*) = count(DISTINCT ({IN_ORDER})) FROM changes")


@pytest.mark.parametrize("qty", ["0", "n"])
@pytest.mark.parametrize(
    "statements",
    [
        "UPDATE seats SET id = id + 1",
        "UPDATE seats SET id = 6 - id",
        "UPDATE seats SET id = id + 1; UPDATE seats SET id = id - 2; UPDATE seats SET qty = 9 WHERE id = 2",
        "INSERT INTO seats VALUES (1, 7); DELETE FROM seats WHERE id = 1 AND qty <> 7",
        "UPDATE seats SET id = 2, qty = 7 WHERE id = 1; UPDATE seats SET id = 1 WHERE id = 2 AND qty <> 7",
        "INSERT INTO seats VALUES (6, 0), (7, 0); UPDATE seats SET id = id + 1",
        "SAVEPOINT s; UPDATE seats SET id = id + 1; ROLLBACK TO s; UPDATE seats SET id = id + 2; RELEASE s",
    ],
)
def test_a_changelog_replays_by_a_deferrable_key(db, qty, statements):
    db.execute(f"{SEATS}; INSERT INTO seats SELECT n, {qty} FROM generate_series(1, 5) n")
    create(db, source="seats", mode="changelog", show_initial_rows=True)
    db.execute(f"BEGIN; {statements}; COMMIT")
    assert_replays(db)


def test_a_row_that_passes_through_a_key_is_left_out_only_if_another_row_has_that_key(db):
    db.execute(f"{SEATS}; INSERT INTO seats VALUES (1, 1), (2, 2)")
    create(db, source="seats", mode="changelog")
    db.execute("INSERT INTO seats VALUES (1, 7), (2, 7), (3, 7); DELETE FROM seats WHERE qty = 7")
    db.execute("UPDATE seats SET id = 3 WHERE id = 2")
    assert shown(db, IN_ORDER) == [(3, 7, "INSERT"), (3, 7, "DELETE"), (2, 2, "UPDATE_BEFORE"), (3, 2, "UPDATE_AFTER")]


def test_random_moves_between_keys_replay(db):
    rng = random.Random(1)
    db.execute(f"{SEATS}; INSERT INTO seats SELECT n, n FROM generate_series(1, 6) n")
    create(db, source="seats", mode="changelog", show_initial_rows=True)
    for _ in range(40):
        with db.transaction():
            for _ in range(rng.randrange(1, 5)):
                db.execute(f"UPDATE seats SET id = (id + {rng.randrange(9)}) % 9 WHERE qty % 3 = {rng.randrange(3)}")
            while taken := db.column("SELECT max(qty) FROM seats GROUP BY id HAVING count(*) > 1"):
                db.execute(f"UPDATE seats SET id = {rng.randrange(9)} WHERE qty = {taken[0]}")
        assert_replays(db)


def test_a_transaction_that_wrote_first_and_committed_last_is_replayed_last(db, connect):
    db.execute(f"{SEATS}; INSERT INTO seats VALUES (1, 1)")
    create(db, source="seats", mode="changelog", show_initial_rows=True)
    with (late := connect()).transaction():
        late.execute("INSERT INTO seats VALUES (1, 2)")
        db.execute("DELETE FROM seats WHERE qty = 1")
    assert_replays(db)


@pytest.mark.parametrize(
    ("event", "body"),
    [
        ("INSERT", "UPDATE seats SET qty = 7 WHERE id = NEW.id"),
        ("INSERT", "DELETE FROM seats WHERE id = NEW.id"),
        ("INSERT OR UPDATE", "UPDATE seats SET qty = qty + 1 WHERE id = NEW.id AND qty < 5"),
        ("DELETE", "INSERT INTO seats VALUES (OLD.id, OLD.qty)"),
    ],
)
def test_a_changelog_replays_what_a_trigger_did_after_what_fired_it(db, event, body):
    db.execute(f"{SEATS}; INSERT INTO seats VALUES (1, 0), (2, 0)")
    create(db, source="seats", mode="changelog", show_initial_rows=True)
    add_trigger(db, "a_rewrite", f"AFTER {event} ON seats FOR EACH ROW", body)
    db.execute("INSERT INTO seats VALUES (3, 0), (4, 0); UPDATE seats SET qty = 1; DELETE FROM seats WHERE id = 2")
    assert_replays(db)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE jobs SET qty = qty + 30",
        "MERGE INTO jobs USING (VALUES (1), (2)) v (id) ON v.id = jobs.id WHEN MATCHED THEN UPDATE SET qty = qty + 30",
    ],
)
def test_a_move_to_another_partition_is_an_update(db, statement):
    db.execute(JOBS)
    create(db, source="jobs", mode="append_only")
    create(db, "each", "jobs", mode="changelog")
    create(db, "arrivals", "large", mode="append_only")
    db.execute(statement)
    assert (shown(db), has_data(db)) == ([], False)
    assert shown(db, IN_ORDER, "each") == [
        (1, 1, "UPDATE_BEFORE"),
        (1, 31, "UPDATE_AFTER"),
        (2, 2, "UPDATE_BEFORE"),
        (2, 32, "UPDATE_AFTER"),
    ]
    assert shown(db, stream="arrivals") == [(1, 31, "INSERT"), (2, 32, "INSERT")]


def test_moves_are_paired_across_batches_and_around_the_writes_of_triggers(db):
    db.execute(f"{JOBS}; INSERT INTO jobs SELECT generate_series(3, 1000), 3")
    create(db, source="jobs", mode="append_only")
    create(db, "each", "jobs", mode="changelog")
    add_trigger(db, "a_follow", "AFTER INSERT ON large FOR EACH ROW", "INSERT INTO jobs VALUES (-NEW.id, 0)")
    db.execute("UPDATE jobs SET qty = 30")
    assert db.rows("SELECT count(*), max(id) FROM changes") == [(1000, -1)]
    assert db.rows("SELECT metadata$change_type, count(*) FROM each GROUP BY 1 ORDER BY 1") == [
        ("INSERT", 1000),
        ("UPDATE_AFTER", 1000),
        ("UPDATE_BEFORE", 1000),
    ]


def test_a_new_row_is_not_taken_for_one_that_left(db):
    db.execute(f"{JOBS}; INSERT INTO jobs VALUES (3, 30)")
    create(db, source="jobs", mode="append_only")
    create(db, "part", "small", mode="changelog")
    db.execute("UPDATE small SET qty = 12 WHERE id = 2")
    db.execute("UPDATE jobs SET qty = 31 - qty WHERE id <> 2")
    add_trigger(db, "discard", "BEFORE INSERT ON large FOR EACH ROW", "RETURN NULL")
    db.execute("UPDATE jobs SET qty = 40 WHERE id = 2; INSERT INTO jobs VALUES (4, 4)")
    assert shown(db) == [(4, 4, "INSERT")]
    assert db.rows("SELECT id, qty FROM part WHERE metadata$change_type = 'INSERT' ORDER BY 1") == [(3, 1), (4, 4)]


def test_an_append_only_stream_refuses_a_partition_that_has_partitions(db):
    db.execute(JOBS)
    with refused("0A000", ["small", "top table"]):
        create(db, source="small", mode="append_only")

    create(db, source="jobs", mode="append_only")
    db.execute("""CREATE TABLE top (LIKE jobs) PARTITION BY LIST (id); ALTER TABLE top ATTACH PARTITION jobs DEFAULT;
        UPDATE top SET qty = 30 WHERE id = 1""")
    assert db.value("SELECT stale FROM freshet.streams")
    with refused("0A000", ["jobs", "another mode"]):
        shown(db)
    create(db, source="jobs", key=["id"], or_replace=True)
    assert shown(db) == [(1, 1, "UPDATE_BEFORE"), (1, 30, "UPDATE_AFTER")]


def test_a_new_row_is_not_taken_for_a_move_that_was_rolled_back(db):
    db.execute(JOBS)
    create(db, source="jobs", mode="append_only")
    add_trigger(db, "reject", "AFTER DELETE ON tiny FOR EACH ROW", "RAISE 'no move'")
    db.execute("BEGIN; SAVEPOINT s")
    with refused("P0001"):
        db.execute("UPDATE jobs SET qty = 30")
    db.execute("ROLLBACK TO s")
    db.execute("INSERT INTO jobs VALUES (3, 30); COMMIT")
    assert shown(db) == [(3, 30, "INSERT")]


@pytest.mark.parametrize("key", [None, ["qty"]])
def test_a_swap_shows_each_new_row_whatever_the_keys_of_the_streams(db, items, key):
    create(db, "by_quantity", key=["qty"])
    create(db, mode="append_only", key=key)
    db.execute("CREATE TABLE next (LIKE items INCLUDING ALL); INSERT INTO next VALUES (1, 10), (2, 21), (9, 30)")
    db.execute("ALTER TABLE items RENAME TO last; ALTER TABLE next RENAME TO items")
    assert has_data(db)
    assert shown(db) == [(2, 21, "INSERT")] * bool(key) + [(9, 30, "INSERT")]
