"""What a statement reads, and the indexes that would make it less."""

import re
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


def rows_read(db, change, tables=None, name="result"):
    """How many rows the table's refresh after the change reads."""
    db.execute(change)
    with counting(db, tables) as read:
        action = db.refresh(name).action
    assert action in ("incremental", "no_data")
    db.assert_same(name)
    return read.rows


def suggested_indexes(db, name="result"):
    explanation = "\n".join(db.column("SELECT freshet.explain(%s::regclass)", [name]))
    return re.findall(r"CREATE INDEX [^;\n]*\)", explanation)
