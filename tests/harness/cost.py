"""What a statement reads, and what freshet has built to make it less."""

from contextlib import contextmanager
from types import SimpleNamespace

COUNTER = """SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables
    WHERE coalesce(relid = ANY (%s::regclass[]), true)"""


@contextmanager
def counting(db, tables=None):
    """Runs the block in a transaction. `rows` is then how many it read: from those tables, or from all."""
    read = SimpleNamespace(rows=None)
    with db.transaction():
        before = db.value(COUNTER, [tables])
        yield read
        read.rows = db.value(COUNTER, [tables]) - before


@contextmanager
def whole_query_runs(db):
    """Gives a list, which gets a message for each live view that runs its whole query within the block."""
    causes = []

    def note(notice):
        if "runs its whole query" in notice.message_primary:
            causes.append(notice.message_primary)

    db.add_notice_handler(note)
    try:
        with db.transaction():
            db.execute("SET LOCAL client_min_messages = debug1")
            yield causes
    finally:
        db.remove_notice_handler(note)


def rows_read(db, change, tables=None, name="result"):
    """How many rows the table's refresh after the change reads."""
    db.execute(change)
    with counting(db, tables) as read:
        action = db.refresh(name).action
    assert action in ("incremental", "no_data")
    db.assert_same(name)
    return read.rows


def rows_read_again(db, change, tables=None, name="result"):
    """As `rows_read`, after a refresh that has built what such a change needs. `:n` is 1, and then 2."""
    rows_read(db, change.replace(":n", "1"), tables, name)
    return rows_read(db, change.replace(":n", "2"), tables, name)


def stores(db):
    return db.column(r"SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^store_\d+_\d+$' ORDER BY 1")


def search_indexes(db, table):
    return db.column(
        "SELECT indexdef FROM pg_indexes WHERE tablename = %s AND starts_with(indexname, 'freshet_by_')", [table]
    )
