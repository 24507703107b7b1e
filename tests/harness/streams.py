"""The table that the tests of streams follow, and shorthands for the stream `changes` on it."""

ITEMS = """
    CREATE TABLE items (id int PRIMARY KEY, qty int);
    INSERT INTO items VALUES (1, 10), (2, 20), (3, 30);
    CREATE TABLE sink (id int)"""

CONSUME = "INSERT INTO sink SELECT id FROM changes"
ADVANCE = "SELECT freshet.advance_stream('changes')"
IN_ORDER = "metadata$commit_version, metadata$sequence, metadata$action"


def create(db, name="changes", source="items", **options):
    """Returns the view's name."""
    named = "".join(f", {option} => %s" for option in options)
    return db.value(f"SELECT freshet.create_stream(%s, %s::regclass{named})::text", [name, source, *options.values()])


def add(db, *numbers):
    db.execute("INSERT INTO items SELECT unnest(%s::int[]), 0", [list(numbers)])


def ids(db, relation="changes"):
    return db.column(f"SELECT id FROM {relation} ORDER BY 1")


def shown(db, order="1, 2, 3", stream="changes"):
    return db.rows(f"SELECT id, qty, metadata$change_type FROM {stream} ORDER BY {order}")


def has_data(db):
    return db.value("SELECT freshet.stream_has_data('changes')")
