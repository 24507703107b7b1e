"""A snapshot takes the types, names and widths that dbt takes, and no odd time stops it."""

import pytest
from psycopg.types.json import Jsonb

from harness.connection import refused

HARD_DELETES = ["ignore", "invalidate", "new_record"]


def create(db, unique_key=("id",), **options):
    arguments = {"name": "snap", "source": "src", "unique_key": list(unique_key), **options}
    values = [Jsonb(value) if isinstance(value, dict) else value for value in arguments.values()]
    db.execute(f"SELECT freshet.create_snapshot({', '.join(f'{name} => %s' for name in arguments)})", values)


def source(db, of, first):
    db.execute(f"CREATE TABLE src (id int, n int, at {of}); INSERT INTO src VALUES (1, 0, '{first}')")


def run(db, change):
    db.execute(change)
    db.refresh("snap")
    assert db.rows("SELECT * FROM freshet.check_history('snap')") == []


def types(db, table):
    return db.rows(
        """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum""",
        [table],
    )


END = "'9999-12-31 23:59:59'"
TIMES = ["date", "timestamp", "timestamp(3)", "timestamptz", "timestamptz(0)"]
ENDS = [None, END, *(f"{END}::{of}" for of in TIMES)]
OTHERS = [("bigint", "99"), ("int", "9999999999"), ("numeric(12,2)", "99"), ("varchar(20)", "'99'"), ("text", "'99'")]


def test_the_added_columns_have_the_types_and_values_of_dbts_first_run(db):
    cases = [(of, "2021-01-01", end) for of in TIMES for end in ENDS]
    cases += [(of, "17", given) for of, end in OTHERS for given in (None, end)]
    for of, first, end in cases:
        source(db, of, first)
        db.execute(f"""CREATE TABLE by_dbt AS SELECT *, md5(id || '|' || at) AS dbt_scd_id, at AS dbt_updated_at,
            at AS dbt_valid_from, coalesce(nullif(at, at), {end or "null"}) AS dbt_valid_to FROM src""")
        create(db, strategy="timestamp", updated_at="at", valid_to_current=end)
        assert types(db, "snap") == types(db, "by_dbt"), (of, end)
        db.assert_same("snap", "TABLE by_dbt")
        db.execute("DROP TABLE snap, by_dbt, src")


def test_a_delete_is_dated_as_finely_as_the_open_end(db):
    source(db, "date", "2021-01-01")
    create(db, strategy="timestamp", updated_at="at", hard_deletes="invalidate", valid_to_current=f"{END}::timestamp")
    with db.transaction():
        run(db, "DELETE FROM src")
        assert db.value("SELECT dbt_valid_to = now()::timestamp FROM snap")


@pytest.mark.parametrize("hard_deletes", HARD_DELETES)
@pytest.mark.parametrize("strategy", ["timestamp", "check"])
@pytest.mark.parametrize(
    ("of", "first", "second", "end"),
    [
        ("bigint", "1767225600", "1767225660", None),
        ("numeric(6,2)", "1.5", "1.75", "3"),
        ("text", "2021-01-01T10:00:00", "2021-01-02T10:00:00", None),
        ("varchar(2)", "v1", "v2", None),
        ("date", "today", "tomorrow", None),
        ("date", "9999-12-29", "9999-12-30", "'9999-12-31'"),
        ("timestamp(0)", "2200-01-01", "2200-01-02", None),
        ("timestamptz", "2021-01-01", "infinity", None),
        ("timestamp", "-infinity", "infinity", "'infinity'"),
        ("timestamp", "2021-01-01", "9999-12-31", "'9999-12-31'"),
        ("timestamp", "2021-01-01", "2021-01-02", "'2021-01-02'"),
    ],
)
def test_a_key_changes_goes_and_returns_whatever_its_updated_at(db, strategy, hard_deletes, of, first, second, end):
    source(db, of, first)
    create(db, strategy=strategy, updated_at="at", hard_deletes=hard_deletes, valid_to_current=end)
    run(db, f"UPDATE src SET n = 1, at = '{second}'")
    run(db, "UPDATE src SET n = 2")
    run(db, "DELETE FROM src")
    run(db, f"INSERT INTO src VALUES (1, 3, '{first}')")
    expected = [0, 1, 2] if strategy == "check" else [0, 1]
    if hard_deletes == "new_record":
        expected.append(expected[-1])
    if strategy == "check" or hard_deletes != "ignore":
        expected.append(3)
    assert db.column("SELECT n FROM snap ORDER BY dbt_valid_from") == expected
    assert db.value("SELECT count(DISTINCT dbt_scd_id) FROM snap") == len(expected)


def test_a_version_ahead_of_the_clock_ends_just_after_its_start(db):
    source(db, "timestamp", "2200-01-01")
    create(db, strategy="timestamp", updated_at="at", hard_deletes="invalidate")
    run(db, "DELETE FROM src")
    assert db.value("SELECT dbt_valid_to::text FROM snap") == "2200-01-01 00:00:00.000001"


def test_the_added_columns_widen_with_a_number(db):
    source(db, "int", "1")
    create(db, strategy="timestamp", updated_at="at")
    run(db, "ALTER TABLE src ALTER at TYPE bigint; UPDATE src SET at = 5000000000")
    assert db.rows("SELECT dbt_valid_from, dbt_valid_to FROM snap ORDER BY 1") == [(1, 5000000000), (5000000000, None)]


def test_a_type_without_a_next_value_serves_only_where_none_is_needed(db):
    source(db, "pg_lsn", "0/10")
    with refused("22023", ["updated_at", "pg_lsn"]):
        create(db, strategy="timestamp", updated_at="at", hard_deletes="invalidate")
    create(db, strategy="timestamp", updated_at="at")
    run(db, "UPDATE src SET at = '0/20'")
    assert db.column("SELECT dbt_valid_to::text FROM snap ORDER BY 1") == ["0/20", None]


def test_keys_with_one_dbt_scd_id_keep_their_own_versions(db):
    db.execute("CREATE TABLE src (a text, b text, n int); INSERT INTO src VALUES ('x|y', 'z', 0), ('x', 'y|z', 0)")
    create(db, ["a", "b"])
    run(db, "UPDATE src SET n = 1 WHERE a = 'x'")
    assert db.rows("SELECT a, n FROM snap WHERE dbt_valid_to IS NULL ORDER BY n") == [("x|y", 0), ("x", 1)]


def test_names_may_have_their_sql_quotes(db):
    db.execute("""CREATE TABLE src ("Id" int PRIMARY KEY, "Lead Source" text, "At" date, "No Matter" int);
        INSERT INTO src VALUES (1, 'fair', '2021-01-01', 0)""")
    key, tracked = ['"Id"'], ['"Lead Source"']
    create(db, key, check_cols=tracked, updated_at='"At"', column_names={"dbt_valid_to": '"Valid To"'})
    db.execute("SELECT freshet.create_history('hist', 'src', %s, %s)", [key, tracked])
    db.execute("SELECT freshet.create_dimension('dim', 'src', %s, %s, track_columns => %s)", [key, ['"At"'], tracked])
    run(db, """UPDATE src SET "Lead Source" = 'web', "At" = '2021-01-02'""")
    run(db, """UPDATE src SET "No Matter" = 1""")
    db.refresh("hist")
    assert db.rows("""SELECT count(*), count("Valid To"), (SELECT count(*) FROM hist) FROM snap""") == [(2, 1, 2)]


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252"])
def test_column_names_are_in_the_encoding_of_the_database(db, server, encoding):
    name = f"{db.database}_{encoding.lower()}"
    db.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    start = "é" * 40
    with server.connect(name) as other:
        other.execute(f"""CREATE EXTENSION freshet; CREATE TABLE src ("clé" int PRIMARY KEY, "à" date);
            INSERT INTO src VALUES (1, '2021-01-01');
            SELECT freshet.create_snapshot('snap', 'src', '{{clé}}', column_names => '{{"dbt_valid_from": "{start}"}}');
            SELECT freshet.create_history('hist', 'src', column_names => '{{"valid_from": "{start}"}}',
                target_lag => 'manual');
            SELECT freshet.create_dimension('dim', 'src', '{{clé}}', '{{à}}', target_lag => 'manual',
                column_names => '{{"valid_from": "{start}"}}')""")
        for table in ["snap", "hist", "dim"]:
            assert other.value(f'SELECT count("{start}") FROM {table}') == 1
    db.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize(
    ("width", "call", "count"),
    [
        (1590, "create_snapshot('kept', 'src', '{id}', hard_deletes => 'new_record')", 3),
        (1590, "create_history('kept', 'src', target_lag => 'manual')", 2),
        (1500, "create_dimension('kept', 'src', '{id}', '{at}', target_lag => 'manual')", 0),
        (850, "create_dimension('kept', 'src', '{id}', '{at}', ignore_nulls => true, target_lag => 'manual')", 0),
    ],
)
def test_a_very_wide_table_has_versions(db, width, call, count):
    db.execute(f"""CREATE TABLE src (id int PRIMARY KEY, at date, {", ".join(f"f{n} int" for n in range(width))});
        INSERT INTO src (id, at) VALUES (1, '2021-01-01')""")
    db.execute(f"SELECT freshet.{call}")
    db.execute("UPDATE src SET f700 = 1")
    assert db.refresh("kept").action == "incremental"
    assert db.value("SELECT sum(f700) FROM kept") == 1
    db.execute("DELETE FROM src")
    db.refresh("kept")
    assert db.value("SELECT count(*) FROM kept") == count


def test_a_dimension_of_dates_keeps_the_time_of_its_open_end(db):
    source(db, "date", "2021-01-01")
    db.execute(
        "SELECT freshet.create_dimension('dim', 'src', '{id}', '{at}', valid_to_current => %s)", [f"{END}::timestamp"]
    )
    assert db.value("SELECT valid_to::text FROM dim") == END.strip("'")
