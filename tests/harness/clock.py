"""Lets a day pass within a second."""

from contextlib import contextmanager
from datetime import timedelta


@contextmanager
def a_day_earlier(db, other):
    """Gives `other` in a transaction whose `now()` is, by local time, a day before that of any later transaction.

    Both connections get a time zone that is UTC until the next full second, and is 24 hours ahead from then on.
    """
    with other.transaction():
        jump = other.value("SELECT date_trunc('second', now() AT TIME ZONE 'UTC')") + timedelta(seconds=1)
        end = jump + timedelta(days=100)
        rules = [f"{moment.timetuple().tm_yday - 1}/{moment:%H:%M:%S}" for moment in (jump, end)]
        for connection in (db, other):
            connection.execute(f"SET TimeZone = 'AAA0BBB-24,{','.join(rules)}'")
        db.wait_for(f"now() AT TIME ZONE 'UTC' > '{jump}'")
        yield other
