"""As-of joins, bounds and periods agree with PostgreSQL on the types and values that the query generator lacks."""

from random import Random

import pytest

MOMENTS = ["-infinity", "2024-03-09 23:00", "2024-03-10", "2024-03-10 02:30", "2024-03-10 03:00", "infinity"]
NUMBERS = ["-infinity", "-0", "0", "0.1", "1.0", "1.00", "infinity", "NaN"]
WORDS = ["", "a", "B", "b", "c"]
TYPES = {
    "integers": ("smallint", "bigint", ["-32768", "0", "1", "2", "32767"]),
    "numbers": ("numeric", "numeric", NUMBERS),
    "floats": ("real", "float8", NUMBERS),
    "dates": ("date", "date", [*MOMENTS, "5874897-12-31"]),
    "date_and_time": ("date", "timestamptz", MOMENTS),
    "time_and_date": ("timestamp(0)", "date", MOMENTS),
    "local_and_zoned": ("timestamp", "timestamptz", MOMENTS),
    "zoned_and_local": ("timestamptz", "timestamp", MOMENTS),
    "words": ("varchar(5)", "text", WORDS),
    "collated": ('text COLLATE "POSIX"', "text", WORDS),
    "domains": ("whole", "whole", ["0", "1", "2", "3"]),
    "intervals": ("interval", "interval", ["0", "1 day", "24 hours", "1 month"]),
}
EARLIER = "FROM periods WHERE kind = f.kind AND since <= at"
QUERIES = {
    "latest": f"SELECT id, (SELECT label {EARLIER} ORDER BY since DESC, label LIMIT 1) FROM facts f",
    "next": "SELECT id, (SELECT label FROM periods WHERE since > at ORDER BY since, label DESC LIMIT 1) FROM facts",
    "on_time": f"SELECT id, (SELECT max(since) {EARLIER}) = at AS on_time FROM facts f",
    "within": "SELECT id, label FROM facts f JOIN periods p ON p.kind = f.kind AND since <= at AND at < until",
    "open_ended": """SELECT id, label FROM facts f
        LEFT JOIN periods p ON p.kind = f.kind AND since < at AND (at <= until OR until IS NULL)""",
    "unused": "SELECT label FROM periods WHERE NOT EXISTS (SELECT FROM facts WHERE at BETWEEN since AND until)",
    "bounded": "SELECT id FROM facts WHERE at >= (SELECT max(since) FROM periods WHERE label < 3)",
    "flagged": "SELECT id, NOT (at < (SELECT min(until) FROM periods WHERE label < 3)) AS late FROM facts",
    "preceded": f"SELECT id FROM facts f WHERE EXISTS (SELECT {EARLIER})",
    "by_label": "SELECT label, count(*), sum(id) FROM facts JOIN periods USING (kind) GROUP BY label",
}


def new_rows(random, values, count):
    def row(width):
        kind = random.choice(["'a'", "'b'", "NULL"])
        times = [random.choice([*(f"'{value}'" for value in values), "NULL"]) for _ in range(width)]
        return f"({random.randrange(6)}, {kind}, {', '.join(times)})"

    facts, periods = (", ".join(row(width) for _ in range(count)) for width in (1, 2))
    return [f"INSERT INTO facts VALUES {facts}", f"INSERT INTO periods VALUES {periods}"]


def create_tables(db, at, since):
    """Dead rows fill some pages, so that the tables are searched by index."""
    db.execute(f"""SET TimeZone = 'America/New_York'; CREATE DOMAIN whole AS int CHECK (VALUE >= 0);
        CREATE TABLE facts (id int, kind varchar(3), at {at});
        CREATE TABLE periods (label int, kind text, since {since}, until {since});
        INSERT INTO facts SELECT generate_series(1, 800); INSERT INTO periods SELECT generate_series(1, 800);
        DELETE FROM facts; DELETE FROM periods""")


def changes(random, values):
    for number in range(3):
        facts, periods = new_rows(random, values, 5)
        yield f"{periods}; DELETE FROM periods WHERE label = {number}"
        yield f"{facts}; UPDATE periods SET until = '{random.choice(values)}' WHERE label = {number + 1}"


@pytest.mark.parametrize(("at", "since", "values"), TYPES.values(), ids=TYPES)
def test_a_join_follows_the_order_of_its_types(db, at, since, values):
    random = Random(at + since)
    create_tables(db, at, since)
    db.execute("; ".join(new_rows(random, values, 12)))
    for name, query in QUERIES.items():
        db.create(name, query)
    db.check_each(changes(random, values), *QUERIES)


@pytest.mark.parametrize("since", ["timestamp", "timestamptz"])
def test_a_date_that_no_timestamp_can_hold_finds_its_period(db, since):
    db.execute(f"""CREATE TABLE facts (id int, kind text, at date);
        CREATE TABLE periods AS SELECT label, 'a' AS kind, (date '2000-01-01' + label)::{since} AS since,
            (date '2000-01-02' + label)::{since} AS until FROM generate_series(1, 2000) label;
        INSERT INTO periods VALUES (0, 'a', '2030-01-01', 'infinity'); ANALYZE periods""")
    db.create("result", QUERIES["within"])
    db.check_each([f"INSERT INTO facts VALUES (1, 'a', '{at}')" for at in ("2001-01-01", "5874897-12-31")], "result")


def test_a_live_view_of_a_join_has_the_pending_changes(db):
    random, values = Random(1), [str(number) for number in range(8)]
    create_tables(db, "int", "int")
    db.execute("; ".join(new_rows(random, values, 12)))
    for name, query in QUERIES.items():
        db.create(name, query)
        db.execute(f"SELECT freshet.create_live_view('{name}_now', '{name}')")
    for number, change in enumerate(changes(random, values)):
        db.execute(change)
        for name, query in QUERIES.items():
            db.assert_same(f"{name}_now", query)
            if number % 2 == 1:
                db.check(name)


def test_an_immutable_row_keeps_the_rate_that_it_had(db):
    db.execute("""CREATE TABLE facts (id int PRIMARY KEY, kind text, at int, closed boolean);
        CREATE TABLE periods (label int, kind text, since int);
        INSERT INTO facts VALUES (1, 'a', 5, false), (2, 'a', 6, false); INSERT INTO periods VALUES (10, 'a', 0)""")
    query = f"SELECT id, closed, (SELECT label {EARLIER} ORDER BY since DESC LIMIT 1) FROM facts f"
    db.create("priced", query, immutable_where="closed")
    db.execute("INSERT INTO periods VALUES (20, 'a', 1)")
    db.execute("UPDATE facts SET closed = true WHERE id = 1")
    db.execute("INSERT INTO periods VALUES (30, 'a', 2)")
    db.refresh("priced")
    assert db.column("SELECT label FROM priced ORDER BY id") == [20, 30]
