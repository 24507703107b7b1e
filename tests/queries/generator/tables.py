"""The tables that queries read, and changes to them. Few values make NULLs, duplicates and ties common."""

from queries.generator.model import Expr, Relation, Type, commas

SCHEMA = """
    CREATE TABLE keyed (id int PRIMARY KEY, a int, t text, n numeric(6, 2), d date);
    CREATE TABLE pairs (a int, b int, t text NOT NULL, f boolean, PRIMARY KEY (a, b));
    CREATE TABLE bag (a int, t text, n numeric(6, 2));
    CREATE TABLE parts (a int, b int, d date, f boolean) PARTITION BY LIST (a);
    CREATE TABLE parts_low PARTITION OF parts FOR VALUES IN (0, 1);
    CREATE TABLE parts_rest PARTITION OF parts DEFAULT;
    CREATE INDEX ON keyed (a)"""

COLUMNS = {
    "keyed": {"id": Type.INT, "a": Type.INT, "t": Type.TEXT, "n": Type.NUMERIC, "d": Type.DATE},
    "pairs": {"a": Type.INT, "b": Type.INT, "t": Type.TEXT, "f": Type.BOOL},
    "bag": {"a": Type.INT, "t": Type.TEXT, "n": Type.NUMERIC},
    "parts": {"a": Type.INT, "b": Type.INT, "d": Type.DATE, "f": Type.BOOL},
}
NOT_NULL = {("keyed", "id"), ("pairs", "a"), ("pairs", "b"), ("pairs", "t")}
ROWS = 12

VALUES = {
    Type.INT: ["0", "1", "2", "3"],
    Type.NUMERIC: ["(-1.50)", "0.00", "1.00", "2.25"],
    Type.TEXT: ["''::text", "'a'::text", "'b'::text", "'Ab'::text"],
    Type.BOOL: ["true", "false"],
    Type.DATE: ["DATE '2024-02-28'", "DATE '2024-02-29'", "DATE '2024-03-01'"],
}

TABLES = [
    Relation(table, [Expr(name, type_) for name, type_ in columns.items()], ROWS) for table, columns in COLUMNS.items()
]


def cell(random, table, column):
    type_ = COLUMNS[table][column]
    if column == "id":
        return str(random.randrange(ROWS + 4))
    if (table, column) not in NOT_NULL and random.random() < 0.15:
        return f"NULL::{type_.value}"
    return random.choice(VALUES[type_])


def some_rows(random, table):
    """A condition that picks rows by their contents, so that a seed always picks the same ones."""
    order = f"md5(candidate::text || '{random.randrange(10**6)}')"
    picked = f"SELECT tableoid, ctid FROM {table} candidate ORDER BY {order} LIMIT {random.randint(1, 3)}"
    return f"(tableoid, ctid) IN ({picked})"


def insert(random, table, count=None):
    """Stops at a few rows more than ROWS, which keeps every query's result small."""
    rows = [commas(cell(random, table, name) for name in COLUMNS[table]) for _ in range(count or random.randint(1, 6))]
    room = f"(SELECT greatest({ROWS + 3} - count(*), 0) FROM {table})"
    return f"INSERT INTO {table} VALUES {commas(f'({row})' for row in rows)} LIMIT {room} ON CONFLICT DO NOTHING"


def duplicate(random, table):
    room = f"(SELECT count(*) < {ROWS + 3} FROM {table})"
    return (
        f"INSERT INTO {table} SELECT * FROM {table} WHERE {room} AND {some_rows(random, table)} ON CONFLICT DO NOTHING"
    )


def update(random, table):
    """May violate a primary key."""
    column = random.choice(list(COLUMNS[table]))
    return f"UPDATE {table} SET {column} = {cell(random, table, column)} WHERE {some_rows(random, table)}"


def delete(random, table):
    return f"DELETE FROM {table} WHERE {some_rows(random, table)}"


def reload(random, table):
    return f"DELETE FROM {table}; {insert(random, table, ROWS)}"


def empty(_random, table):
    return f"DELETE FROM {table}"


def padding(table):
    """Leaves some pages of dead rows, so that the table is searched by an index or in an arrangement."""
    values = ["n" if type_ == Type.INT else VALUES[type_][0] for type_ in COLUMNS[table].values()]
    return f"INSERT INTO {table} SELECT {commas(values)} FROM generate_series(1, 800) n; DELETE FROM {table}"


def initial_rows(random):
    padded = [padding(table) for table in COLUMNS if random.random() < 0.6]
    return "; ".join(padded + [insert(random, table, ROWS) for table in COLUMNS])


def random_change(random):
    (change,) = random.choices([insert, duplicate, update, delete, reload, empty], weights=[30, 6, 36, 24, 3, 1])
    return change(random, random.choice(list(COLUMNS)))
