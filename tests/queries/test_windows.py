"""Windows over partitions so long that a refresh computes only parts of them.

FRESHET_SEED      the seed (default: 1)
FRESHET_WINDOWS   how many random windows (default: 40)
"""

import os
from random import Random

import pytest

SEED = os.environ.get("FRESHET_SEED", "1")
WINDOWS = int(os.environ.get("FRESHET_WINDOWS", "40"))
BATCH = 20
ROUNDS = 8

# Many rows tie in `day`, and `few` has long runs of NULLs. Each value is drawn by random(), which setseed() fixes.
VALUES = {
    "part": "nullif(floor(random() * 3)::int, 2)",
    "day": "nullif(floor(random() * 70)::int, 7)",
    "at": "CASE WHEN random() < 0.98 THEN timestamp '2024-01-25' + floor(random() * 300) * interval '7 hours' END",
    "word": "nullif(chr(97 + floor(random() * 20)::int), 'c')",
    "amount": "nullif(floor(random() * 5)::int - 2, 2)",
    "few": "CASE WHEN random() < 0.04 THEN floor(random() * 100)::int END",
    "price": "round((random() * 50 - 20)::numeric, floor(random() * 2.1)::int)",
    "weight": "random() * 100 - 40",
}
ROW = ", ".join(VALUES.values())

AGGREGATES = [
    "sum(amount)",
    "sum(amount)",
    "sum(few)",
    "avg(amount)",
    "count(*)",
    "count(few)",
    "min(few)",
    "max(few)",
    "max(word)",
    "bool_or(few > 90)",
    "bit_or(few)",
    "sum(price)",
    "avg(price)",
    "sum(amount * interval '1 hour')",
    "var_pop(amount)",
]
# These depend on the order of all rows.
POSITIONAL = [
    "row_number()",
    "lag(amount)",
    "lead(word, 3, 'z')",
    "lag(few, 20)",
    "first_value(few)",
    "last_value(word)",
    "nth_value(few, 3)",
    "sum(weight)",
    "avg(weight)",
    "freshet.last_known(few)",
]
BOUNDS = [
    "UNBOUNDED PRECEDING",
    "UNBOUNDED PRECEDING",
    "BETWEEN UNBOUNDED PRECEDING AND {one} PRECEDING",
    "BETWEEN UNBOUNDED PRECEDING AND {some} PRECEDING",
    "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "BETWEEN {one} FOLLOWING AND UNBOUNDED FOLLOWING",
    "BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "{some} PRECEDING",
    "BETWEEN {some} PRECEDING AND {one} FOLLOWING{exclusion}",
    "BETWEEN {some} PRECEDING AND {one} PRECEDING",
    "BETWEEN {one} FOLLOWING AND {some} FOLLOWING",
    "BETWEEN CURRENT ROW AND {some} FOLLOWING{exclusion}",
]


def sort_key(random, column):
    return column + random.choice(["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])


def frame(random, units, one="1", some=("2", "5", "20")):
    exclusion = random.choice(["", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"])
    bounds = random.choice(BOUNDS).format(one=one, some=random.choice(some), exclusion=exclusion)
    return f"{random.choice(units)} {bounds}"


def aggregate(random, choices=AGGREGATES):
    return random.choice(choices) + random.choice(["", "", "", " FILTER (WHERE amount <> 0)"])


def over_peers(random):
    """Rows tie, and each call treats them alike."""
    key = random.choice(["day", "at"])
    offsets = {"one": "'8 hours'", "some": ("'2 days'", "'1 month'")} if key == "at" else {}
    calls = []
    for _ in range(random.randint(1, 3)):
        call = random.choice([aggregate(random)] * 4 + ["rank()", "dense_rank()"])
        chosen = random.choice(["", frame(random, ["GROUPS"]), frame(random, ["RANGE"], **offsets)])
        calls.append(f"{call} OVER (w {chosen})")
    return "id", calls, [key]


def over_unique_rows(random):
    calls = []
    for _ in range(random.randint(1, 3)):
        call = random.choice([aggregate(random), random.choice(POSITIONAL)])
        calls.append(f"{call} OVER (w {random.choice(['', frame(random, ['ROWS'])])})")
    return "id", calls, [*random.sample(["day", "at", "word", "few"], random.randint(0, 2)), "id"]


def over_identical_rows(random):
    """Only identical rows tie, and there are many of those."""
    choices = ["sum(amount)", "sum(amount)", "count(amount)", "avg(amount)", "min(amount)"]
    calls = []
    for _ in range(random.randint(1, 2)):
        call = random.choice([aggregate(random, choices), "row_number()", "lag(amount)", "sum(amount::float8)"])
        calls.append(f"{call} OVER (w {frame(random, ['ROWS'])})")
    return "word, amount", calls, ["word", "amount"]


def over_one_side(random):
    """All calls read the same side. A search uses only four keys, so rows that differ may share a point."""
    shown, keys = random.choice(
        [
            ("word, amount", ["word", "amount"]),
            ("id", ["id"]),
            ("id", ["day", "id"]),
            ("id", ["amount", "few", "amount > 0", "word < 'k'", "id"]),
        ]
    )
    function = random.choice(["lead", "lag"])
    distances = random.sample([1, 1, 1, 2, 3, 15, 16], random.randint(1, 2))
    return shown, [f"{function}(amount, {distance}) OVER w" for distance in distances], keys


def random_query(random):
    shown, calls, keys = random.choice([over_peers, over_unique_rows, over_identical_rows, over_one_side])(random)
    outputs = ", ".join(f"{call} AS c{number}" for number, call in enumerate(calls))
    partition = random.choice(["", "PARTITION BY part"])
    order = ", ".join(sort_key(random, key) for key in keys)
    return f"SELECT {shown}, {outputs} FROM sales WINDOW w AS ({partition} ORDER BY {order})"


def random_change(random):
    count = random.choice([1, 1, 1, 2, 2, 5, 5, 30, 100])
    some = f"id IN (SELECT id FROM sales ORDER BY md5(id || '{random.random()}') LIMIT {count})"
    column = random.choice(list(VALUES))
    update = f"UPDATE sales SET {column} = {VALUES[column]} WHERE {some}"
    insert = f"INSERT INTO sales SELECT nextval('ids'), {ROW} FROM generate_series(1, {count})"
    run = f"DELETE FROM sales WHERE day / 4 = {random.randrange(18)}"
    return random.choice([update, update, insert, insert, f"DELETE FROM sales WHERE {some}", run])


@pytest.fixture
def sales(db):
    columns = ", ".join(f"{value} AS {name}" for name, value in VALUES.items())
    db.execute(f"""SET jit = off; SELECT setseed(0.5); CREATE SEQUENCE ids;
        CREATE TABLE sales AS SELECT nextval('ids')::int AS id, {columns} FROM generate_series(1, 300);
        ALTER TABLE sales ADD PRIMARY KEY (id); ANALYZE sales""")


@pytest.mark.parametrize("first", range(0, WINDOWS, BATCH))
def test_a_random_window_equals_its_table_after_every_change(db, sales, first):
    random = Random(f"{SEED}/{first}")
    queries = {f"q{number}": random_query(random) for number in range(BATCH)}
    for name, query in queries.items():
        db.create(name, query)
    faults = {}
    for _ in range(ROUNDS):
        for _ in range(random.choice([1, 1, 3])):
            db.execute(random_change(random))
        for name, query in queries.items():
            done = db.refresh(name)
            fault = db.difference(name) if done.action in ("incremental", "no_data") else done.reason
            if fault:
                faults.setdefault(query, fault)
    assert not faults, "\n".join(f"{query}\n  {fault}" for query, fault in faults.items())


def test_a_sort_key_may_lose_its_not_null_constraint(db, sales):
    db.execute("DELETE FROM sales WHERE day IS NULL; ALTER TABLE sales ALTER day SET NOT NULL")
    db.create("following", "SELECT id, lead(id) OVER (ORDER BY day, id) FROM sales")
    db.execute("INSERT INTO sales (id, day) VALUES (1001, 1001)")
    db.check("following")
    db.execute("ALTER TABLE sales ALTER day DROP NOT NULL; INSERT INTO sales (id, day) VALUES (1002, NULL)")
    db.check("following")
    db.execute("INSERT INTO sales (id, day) VALUES (1003, 1003)")
    assert db.check("following") == "incremental"


def test_calls_agree_on_the_order_of_rows_that_tie(db, sales):
    db.execute("CREATE TABLE notes AS TABLE sales")
    db.create(
        "result",
        """SELECT id, day, amount, row_number() OVER w AS n, lag(id) OVER w AS previous,
            first_value(id) OVER w AS first, sum(amount) OVER (w ROWS UNBOUNDED PRECEDING) AS total
            FROM notes WINDOW w AS (ORDER BY day)""",
    )
    db.create("numbers", "SELECT id, day, row_number() OVER (ORDER BY day) AS n FROM notes")
    in_its_own_order = """SELECT id, notes.day, notes.amount, row_number() OVER w, lag(id) OVER w,
        first_value(id) OVER w, sum(notes.amount) OVER w
        FROM notes LEFT JOIN result USING (id) WINDOW w AS (ORDER BY notes.day, n)"""
    numbered = "SELECT id, notes.day, row_number() OVER (ORDER BY notes.day, n) FROM notes LEFT JOIN numbers USING (id)"
    random = Random(SEED)
    for _ in range(10):
        db.execute(random_change(random).replace("sales", "notes"))
        assert db.refresh("result").action != "full"
        assert db.refresh("numbers").action != "full"
        db.assert_same("result", in_its_own_order)
        db.assert_same("numbers", numbered)


def test_running_values_pass_through_nan_and_infinities(db, sales):
    db.create(
        "result",
        """SELECT id, sum(price) OVER w AS a, avg(weight) OVER w AS b, max(weight) OVER w AS c,
            sum(price) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS d
            FROM sales WINDOW w AS (ORDER BY id)""",
    )
    assignments = [
        (100, "Infinity"),
        (200, "-Infinity"),
        (250, "1"),
        (100, "0.000"),
        (50, "NaN"),
        (200, "2"),
        (50, "3"),
    ]
    changes = [f"UPDATE sales SET price = '{value}', weight = '{value}' WHERE id = {at}" for at, value in assignments]
    db.check_each(changes, "result")


def test_windows_sort_and_divide_by_keys_of_any_type(db, sales):
    db.execute("""CREATE TYPE size AS ENUM ('s', 'm', 'l'); CREATE DOMAIN fit AS size;
        CREATE TYPE pair AS (a int, b int); CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)""")
    size = "(ARRAY['s', 'm', 'l']::size[])[1 + day % 3]"
    keys = [
        size,
        f"{size}::fit",
        "id::positive",
        "(day, amount)::pair",
        "ARRAY[day, few]",
        "word::varchar(3)",
        'upper(word) COLLATE "C" DESC',
        "word USING ~>~",
        "price",
        "to_jsonb(day)",
        "(SELECT string_agg(md5(word || n), '') FROM generate_series(1, 100) n)",
    ]
    for number, key in enumerate(keys):
        calls = "lag(id) OVER w, sum(amount) OVER w, first_value(id::positive) OVER w"
        db.create(f"q{number}", f"SELECT id, {calls} FROM sales WINDOW w AS (ORDER BY {key}, id)")
        value = key.removesuffix(" DESC").removesuffix(" USING ~>~")
        calls = "lag(id) OVER (w ORDER BY id), max(day) OVER w"
        db.create(f"p{number}", f"SELECT id, {calls} FROM sales WINDOW w AS (PARTITION BY {value})")
    changes = ["DELETE FROM sales WHERE id = 30", "UPDATE sales SET day = 3, word = 'q', price = 1 WHERE id IN (7, 99)"]
    db.check_each(changes, *db.queries)


def test_an_offset_follows_rows_that_enter_and_leave_the_skipped_ones(db, sales):
    db.create("rest", "SELECT id, day FROM sales ORDER BY day DESC, id OFFSET 40")
    db.create("page", "SELECT id, day FROM sales ORDER BY day, id LIMIT 30 OFFSET 120")
    db.create("identical", "SELECT word FROM sales ORDER BY word OFFSET 25")
    random = Random(SEED)
    db.check_each([*(random_change(random) for _ in range(10)), "DELETE FROM sales"], "rest", "page", "identical")
