"""A gate at which a fill stops, so that a test can act in the middle of it."""

from contextlib import closing, contextmanager

import pytest

from harness.waiting import in_background, wait_until

GATE = """CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN n; END'"""
AT_GATE = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid = 7 AND NOT granted"


@pytest.fixture
def halfway(db, connect):
    """Starts a call, and runs the block while the call's query stands at `gate()`. The block gets the call's future."""
    db.execute(GATE)

    @contextmanager
    def run(call, *args, **options):
        with closing(connect()) as keeper:
            keeper.execute("SELECT pg_advisory_lock(7)")
            future = in_background(call, *args, **options)
            wait_until(lambda: future.done() or keeper.value(AT_GATE), "the call is at the gate")
            assert not future.done(), future.result()
            yield future

    return run


@pytest.fixture
def bystander(connect):
    """A connection that fails where it would wait for a lock for more than a moment."""
    connection = connect()
    connection.execute("SET lock_timeout = '3s'")
    return connection
