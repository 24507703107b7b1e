"""Waits that bound a hang and measure nothing."""

import time
from concurrent.futures import ThreadPoolExecutor

PATIENCE = 60


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE} s in vain for: {what}"
        time.sleep(0.02)


def in_background(call, *args, **options):
    """Returns a future of the call's result."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call, *args, **options)
    pool.shutdown(wait=False)
    return future
