"""What the tests of histories and dimensions share."""

from datetime import datetime, timedelta

ADDED = {"version_sk", "durable_sk", "valid_from", "valid_to", "is_current"}


def day(number):
    return datetime(2021, 1, 1) + timedelta(days=number - 1)


def columns(db, name):
    return [column.name for column in db.execute(f"TABLE {name} LIMIT 0").description]
