"""A table has the rows that its query gives on the hub, however a shard differs from that."""

from harness.shards import SALES, TOTALS


def test_a_shards_values_are_read_as_the_foreign_tables_types(db, shards):
    shards.partition(
        "things",
        "(id bigint, price numeric(6,1), flag text, seen timestamp, code text, amount numeric NOT NULL)",
        "(id int, price numeric, flag boolean, seen timestamptz, code char(4), amount numeric)",
    )
    rows = "(1, 1.26, true, '2026-01-01 23:30Z', 'a', 1.0), (2, 1.26, false, NULL, 'a', NULL)"
    shards[0].execute(f"INSERT INTO things VALUES {rows}")
    db.execute("SET timezone = 'Asia/Tokyo'")
    db.execute("CREATE VIEW local AS SELECT * FROM things OFFSET 0")
    select = (
        "SELECT flag, seen::date, code || '.' AS code, sum(price), avg(amount), sum(id) AS ids FROM {} GROUP BY 1, 2, 3"
    )
    db.create("kept", select.format("things"))
    shards[1].execute(f"INSERT INTO things VALUES {rows}, (3, 0.05, true, '2026-01-01 23:30Z', 'a', 2.50)")
    assert db.check("kept", select.format("local")) == "incremental"


def test_options_may_name_another_schema_table_and_column_or_a_view(db, shards):
    shards[0].execute("""CREATE SCHEMA "Far"; CREATE TABLE "Far".rows ("the $1" int, at timestamptz);
        CREATE VIEW "Far".days AS SELECT "the $1", at::date AS day FROM "Far".rows""")
    db.execute("""SET timezone = 'Asia/Tokyo';
        CREATE FOREIGN TABLE days (n int OPTIONS (column_name 'the $1'), day date)
            SERVER shard_0 OPTIONS (schema_name 'Far');
        CREATE FOREIGN TABLE moments (n int OPTIONS (column_name 'the $1'), at timestamptz)
            SERVER shard_0 OPTIONS (schema_name 'Far', table_name 'rows')""")
    db.create("by_view", "SELECT day, sum(n) FROM days GROUP BY day")
    db.create("by_hub", "SELECT at::date AS day, sum(n) FROM moments GROUP BY 1")
    db.create("by_both", "SELECT day::timestamptz, sum(n) FROM days GROUP BY 1")
    shards[0].execute("""INSERT INTO "Far".rows VALUES (1, '2026-01-01 23:30Z'), (2, '2026-01-01 01:00Z')""")
    assert [db.check(name) for name in ("by_view", "by_hub", "by_both")] == ["incremental", "incremental", "full"]
    assert (db.value("SELECT count(*) FROM by_view"), db.value("SELECT count(*) FROM by_hub")) == (1, 2)


def test_types_that_only_the_hub_has_cross_as_text(db, shards):
    db.execute("CREATE TYPE size AS ENUM ('small', 'large'); CREATE DOMAIN cents AS int CHECK (VALUE >= 0)")
    shards.partition(
        "things", "(id int, size size, price cents, tags json)", "(id int, size text, price int, tags json)"
    )
    db.create("by_size", "SELECT size, count(*), sum(price) FROM things WHERE size > 'small' OR id > 5 GROUP BY size")
    db.create("largest", "SELECT max(size), min(price) FROM things")
    db.create("first", "SELECT id, tags::text, tags AS whole FROM things ORDER BY size, id LIMIT 3")
    insert = """INSERT INTO things SELECT n, (ARRAY['small', 'large', NULL])[n % 3 + 1]::size, n, '{"a":  "(,\\""}'
        FROM generate_series(1, 20) n"""
    db.check_each([insert, "DELETE FROM things WHERE id < 8"], "by_size", "largest", "first")


def test_a_shards_text_is_read_anew_when_its_type_changes_on_the_hub(db, shards):
    db.execute("CREATE TYPE size AS ENUM ('small', 'large'); CREATE DOMAIN cents AS int")
    shards.partition("things", "(id int, size size, price cents)", "(id int, size text, price int)")
    db.execute("INSERT INTO things VALUES (1, 'small', 1), (2, 'large', -1), (3, 'large', 1), (4, 'large', 1)")
    db.create("kept", "TABLE things")
    rename = "ALTER TYPE size RENAME VALUE '{}' TO '{}';".format
    for on_shards, on_hub in [
        ("SELECT", rename("small", "was") + rename("large", "small") + rename("was", "large")),
        ("UPDATE things SET size = 'tiny' WHERE size = 'small'", rename("small", "tiny")),
        ("DELETE FROM things WHERE price < 0", "ALTER DOMAIN cents ADD CHECK (VALUE > 0) NOT VALID"),
    ]:
        shards.execute(on_shards)
        db.execute(on_hub)
        db.check("kept")
        db.check_each(["UPDATE things SET price = price + 1 WHERE id = 3"], "kept")


def test_text_is_compared_as_on_the_hub(db, shards):
    db.skip_without_icu()
    server = shards.servers[0]
    server.connect().execute("CREATE DATABASE icu TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    shards.add(server.connect("icu"), server).execute("CREATE EXTENSION freshet; CREATE TABLE words (word text)")
    shards[1].execute('CREATE TABLE words (word text COLLATE "en-x-icu")')
    queries = {}
    for number in 1, 2:
        db.execute(
            f"CREATE FOREIGN TABLE words_{number} (word text) SERVER shard_{number} OPTIONS (table_name 'words')"
        )
        for name, select in {
            "ends": "SELECT min(word), max(upper(word)), count(*) FILTER (WHERE word < 'a') FROM {}",
            "first": "SELECT word FROM {} ORDER BY word LIMIT 1",
        }.items():
            db.create(f"{name}_{number}", select.format(f"words_{number}"))
            queries[f"{name}_{number}"] = select.format("(VALUES ('a'), ('B'), ('é')) words (word)")
        shards[number].execute("INSERT INTO words VALUES ('a'), ('B'), ('é')")
    assert {db.check(name, query) for name, query in queries.items()} == {"incremental"}
    assert shards.rows_received("first_1") == 1


def test_text_inside_other_types_is_compared_and_encoded_as_on_the_hub(db, shards):
    db.skip_without_icu()
    server = shards.servers[0]
    locale = "ENCODING 'LATIN1' LOCALE_PROVIDER icu ICU_LOCALE 'en'"
    server.connect().execute(f"CREATE DATABASE latin TEMPLATE template0 {locale}")
    columns = "(n int, word text, doc jsonb)"
    rows = """VALUES (1, 'é', jsonb '{"é": 1, "zz": 2}'), (2, 'a', '"a"'), (3, 'B', '"B"')"""
    shards.add(server.connect("latin"), server).execute(f"CREATE EXTENSION freshet; CREATE TABLE words {columns}")
    db.execute(f"CREATE FOREIGN TABLE words {columns} SERVER shard_2")
    selects = [
        "SELECT doc::text FROM {}",
        "SELECT word::bytea FROM {}",
        "SELECT chr(n + 300) FROM {}",
        "SELECT n FROM {} ORDER BY doc LIMIT 1",
        """SELECT least(doc, '"Z"') FROM {}""",
    ]
    names = [db.create(f"kept_{number}", select.format("words")) for number, select in enumerate(selects)]
    db.execute(f"INSERT INTO words {rows}")
    for name, select in zip(names, selects, strict=True):
        assert db.check(name, select.format(f"({rows}) words (n, word, doc)")) == "incremental"


def test_an_outer_join_may_give_a_null_of_a_domain_that_refuses_one(db, shards, sales):
    db.execute("CREATE DOMAIN required AS int NOT NULL")
    shards.partition("refunds", "(id int, cents required)", "(id int, cents int)")
    db.create("kept", "SELECT r.cents, count(*) FROM sales LEFT JOIN refunds r USING (id) GROUP BY 1")
    db.check_each(["INSERT INTO refunds VALUES (1, 5)"], "kept")


def test_floats_are_added_exactly_and_equal_numbers_keep_their_digits(db, shards):
    shards.partition("things", "(id int, weight float8, price numeric)")
    db.create("weights", "SELECT sum(weight), max(weight) FROM things")
    db.create("prices", "SELECT length(price::text), count(*) FROM things WHERE now() > '2020-01-01' GROUP BY 1")
    db.execute("INSERT INTO things VALUES (1, 0.1::float8 + 0.2, 1.0), (2, 1e20, 1.00), (3, 0, 1.000)")
    db.refresh("weights")
    db.check_each(["DELETE FROM things WHERE id = 2"], "weights", "prices")


def test_a_row_outside_its_partition_counts_as_it_does_in_the_query(db, shards, sales):
    db.create("kept", "SELECT id % 10 AS digit, count(*) FROM sales GROUP BY 1")
    db.create("pairs", "SELECT count(*) FROM sales a JOIN sales b USING (id)")
    db.create("one", "SELECT * FROM sales WHERE id = 1")
    assert db.value("SELECT tableoid::regclass::text FROM sales WHERE id = 1") == "sales_0"
    shards[1].execute("INSERT INTO sales VALUES (1, 1, 1)")
    for _ in range(2):
        assert [db.check(name) for name in ("pairs", "one")] == ["full", "full"]
    assert db.check("kept") == "incremental"
    assert db.refresh("pairs").reason == "shard shard_1 has rows outside the bounds of their partition"
    reasons = "SELECT full_reason FROM freshet.shards WHERE name = 'pairs'::regclass ORDER BY server"
    assert db.column(reasons) == [None, "it has rows outside the bounds of their partition"]

    shards[1].execute("DELETE FROM sales WHERE id = 1 OR shop = 2")
    db.check("pairs")
    db.check_each(["DELETE FROM sales WHERE shop = 1"], "pairs")
    assert db.column(reasons) == [None, None]
    shards[1].execute("INSERT INTO sales VALUES (1, 1, 1), (1, 1, 1)")
    assert db.check("pairs") == "full"


def test_an_error_on_a_row_that_the_query_never_reaches_does_not_fail_the_refresh(db, shards, sales):
    db.create("kept", "SELECT town, sum(1000 / (cents + 1)) FROM sales JOIN shops USING (shop) GROUP BY town")
    db.execute("INSERT INTO sales VALUES (0, 99, -1)")
    assert db.check("kept") == "full"
    db.execute("DELETE FROM sales WHERE id < 10")
    db.check("kept")
    db.check_each(["DELETE FROM sales WHERE id < 20"], "kept")


def test_a_fragment_goes_by_names_when_a_shard_changes_its_tables(db, shards, sales):
    db.create("kept", TOTALS)
    for statement in [
        "ALTER TABLE sales ALTER cents TYPE bigint",
        f"ALTER TABLE sales RENAME TO former; CREATE TABLE sales {SALES}; INSERT INTO sales TABLE former LIMIT 9",
        "ALTER TABLE sales RENAME shop TO x; ALTER TABLE sales RENAME cents TO shop; "
        "ALTER TABLE sales RENAME x TO cents",
        f"DROP TABLE sales; CREATE TABLE sales {SALES}; INSERT INTO sales VALUES (1, 1, 1)",
        "TRUNCATE sales",
    ]:
        shards[0].execute(statement)
        assert db.check("kept") != "full", statement
