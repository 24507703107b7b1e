"""What serves all three builders: the scheduler, `as_of`, `check_history` and `surrogate_key`."""

import hashlib

import pytest

from harness.connection import refused
from harness.versions import day

BUILDERS = {
    "snapshot": "create_snapshot('scd', 'src', '{id}', 'timestamp', 'at'",
    "history": "create_history('scd', 'src'",
    "dimension": "create_dimension('scd', 'src', '{id}', '{at}'",
}
SOURCE = """CREATE TABLE src (id int, city text, at timestamptz, PRIMARY KEY (id, at));
            INSERT INTO src VALUES (1, 'Boston', '2021-01-02')"""


@pytest.mark.parametrize("builder", BUILDERS)
def test_it_is_scheduled_and_listed_like_a_dynamic_table(db, builder):
    db.execute(SOURCE)
    db.execute(f"SELECT freshet.{BUILDERS[builder]}, target_lag => '1 second')")
    state = "SELECT state FROM freshet.dynamic_tables WHERE name = 'scd'::regclass"
    db.execute("SELECT freshet.suspend('scd'); UPDATE src SET city = 'Denver', at = '2021-01-05'")
    assert db.value(state) == "suspended"
    db.execute("SELECT freshet.resume('scd')")
    db.wait_for("EXISTS (SELECT FROM scd WHERE city = 'Denver')")
    assert db.value(state) == "active"


@pytest.mark.parametrize(
    ("builder", "options"),
    [
        ("snapshot", ""),
        ("snapshot", """, column_names => '{"dbt_valid_from": "start_at", "dbt_valid_to": "end_at"}'"""),
        ("dimension", ""),
        (
            "dimension",
            """, column_names => '{"valid_from": "start_at"}', valid_to_current => $$timestamptz '9999-12-31'$$""",
        ),
    ],
    ids=["snapshot", "renamed snapshot", "dimension", "renamed dimension"],
)
def test_as_of_is_half_open_and_joins_to_facts(db, builder, options):
    db.execute(SOURCE)
    db.execute(f"SELECT freshet.{BUILDERS[builder]}, target_lag => 'manual' {options})")
    db.execute(
        "UPDATE src SET city = 'Denver', at = '2021-01-05'"
        if builder == "snapshot"
        else "INSERT INTO src VALUES (1, 'Denver', '2021-01-05')"
    )
    db.refresh("scd")
    assert db.rows("""
        SELECT city
        FROM unnest('{2021-01-01, 2021-01-02, 2021-01-04 23:59:59.999999, 2021-01-05, 2300-01-01}'::timestamptz[])
            AS sold_at
        LEFT JOIN LATERAL freshet.as_of(NULL::scd, sold_at) ON true ORDER BY sold_at
        """) == [(None,), ("Boston",), ("Boston",), ("Denver",), ("Denver",)]
    assert db.rows("SELECT * FROM freshet.check_history('scd')") == []


@pytest.mark.parametrize(
    ("spans", "faulty"),
    [
        pytest.param([(1, 3), (3, 5), (5, None)], False, id="adjacent"),
        pytest.param([(1, 3), (7, 9)], False, id="a gap and no open row"),
        pytest.param([(1, 4), (3, None)], True, id="overlap"),
        pytest.param([(1, 9), (3, 4)], True, id="nested"),
        pytest.param([(1, 3), (1, 3)], True, id="duplicate"),
        pytest.param([(1, None), (3, 5)], True, id="open before closed"),
        pytest.param([(1, 3), (3, 3), (3, None)], True, id="empty"),
        pytest.param([(5, 3)], True, id="negative"),
        pytest.param([(1, None), (3, None)], True, id="two open rows"),
    ],
)
def test_check_history_on_a_table_made_by_hand(db, spans, faulty):
    db.execute("""CREATE TABLE prices (shop text, sku text, since date, until date);
        INSERT INTO prices VALUES ('north', 'K-42', '2021-01-01', NULL), ('south', 'K-17', '2021-01-01', NULL)""")
    for start, end in spans:
        db.execute("INSERT INTO prices VALUES ('north', 'K-17', %s, %s)", [day(start), end and day(end)])
    keys = db.rows("SELECT key FROM freshet.check_history('prices', '{shop,sku}', 'since', 'until')")
    assert bool(keys) == faulty
    assert all("north" in key and "K-17" in key for (key,) in keys)


def test_check_history_names_each_problem(db):
    db.execute("""CREATE TABLE spans (id int, valid_from int, valid_to int);
        INSERT INTO spans VALUES (1, 1, 4), (1, 3, 5), (2, 3, 3), (3, 1, NULL), (3, 2, NULL)""")
    assert db.rows("SELECT problem, key FROM freshet.check_history('spans', '{id}')") == [
        ("overlap", "1"),
        ("empty", "2"),
        ("multiple_open", "3"),
    ]
    for call in ["check_history('spans')", "as_of(NULL::spans, now())", "as_of(1, now())"]:
        with refused("42809", ["history"]):
            db.execute(f"SELECT * FROM freshet.{call}")


@pytest.mark.parametrize(
    ("at", "first"), [("timestamp '2021-01-02 09:00'", "2021-01-02 00:00"), ("date '2021-01-02'", "2021-01-01 15:00")]
)
def test_as_of_reads_a_zoneless_column_in_the_zone_of_creation(db, at, first):
    db.execute(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE src AS SELECT 1 AS id, {at} AS at")
    db.execute("SELECT freshet.create_dimension('scd', 'src', '{id}', '{at}', target_lag => 'manual')")
    db.execute("SET TimeZone = 'UTC'")
    assert db.column("SELECT id FROM freshet.as_of(NULL::scd, %s)", [first]) == [1]
    assert db.column("SELECT id FROM freshet.as_of(NULL::scd, %s::timestamptz - interval '1s')", [first]) == []


def test_reading_versions_needs_the_right_to_read_the_table(db, connect):
    db.execute(f"{SOURCE}; SELECT freshet.{BUILDERS['history']}, target_lag => 'manual')")
    for call in ["as_of(NULL::scd, now())", "check_history('scd')"]:
        with refused("42501", ["scd"]):
            connect("stranger").execute(f"SELECT * FROM freshet.{call}")


@pytest.mark.parametrize(
    ("builder", "change"),
    [
        ("history", "UPDATE src SET city = 'Denver' WHERE id % 200 = 0"),
        ("dimension", "INSERT INTO src SELECT id, 'Denver', '2021-02-01' FROM src WHERE id % 200 = 0"),
    ],
)
def test_a_refresh_reads_under_ten_rows_for_each_changed_key(db, builder, change):
    db.execute(
        f"{SOURCE}; INSERT INTO src SELECT id, city, at FROM (SELECT city, at FROM src) s, generate_series(2, 20000) id"
    )
    db.execute(f"SELECT freshet.{BUILDERS[builder]}, target_lag => 'manual')")
    db.execute(change)
    counter = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"
    with db.transaction():
        before = db.value(counter)
        assert db.work("scd") == ("incremental", 200, 100)
        assert db.value(counter) - before < 1000


NULL = "_dbt_utils_surrogate_key_null_"
HASHED_TEXT = {  # the arguments, and the text whose md5 dbt_utils.generate_surrogate_key returns for them
    "42": "42",
    "-9007199254740993": "-9007199254740993",
    "'untyped'": "untyped",
    "'Tromsø 東京'::text": "Tromsø 東京",
    "''": "",
    "NULL": NULL,
    "NULL::int, NULL::date": f"{NULL}-{NULL}",
    "1, NULL, ''": f"1-{NULL}-",
    "'a-b', 'c'": "a-b-c",
    "true, false": "true-false",
    "'ab'::char(5), 'x'": "ab-x",
    "'ab  '::varchar(5), 'x'": "ab  -x",
    "1.50, 1.5::numeric(8,4), 100::numeric": "1.50-1.5000-100",
    "0.1::float8, 1e20::float8, 'NaN'::real": "0.1-1e+20-NaN",
    "date '2021-03-04'": "2021-03-04",
    "7, timestamp '2021-03-04 05:06'": "7-2021-03-04 05:06:00",
    "timestamp '2021-03-04 05:06:07.120'": "2021-03-04 05:06:07.12",
    "timestamptz '2021-03-04 05:06:07+02'": "2021-03-04 03:06:07+00",
    "interval '36 hours', time '05:06'": "36:00:00-05:06:00",
    "ARRAY[1, NULL, 3]": "{1,NULL,3}",
    "ARRAY['a b', ''], ARRAY[true], '{}'::int[]": '{"a b",""}-{t}-{}',
    "'A0000000-0000-0000-0000-00000000000B'::uuid": "a0000000-0000-0000-0000-00000000000b",
    """'{"b":1,"a":null}'::jsonb, '{"b":1}'::json""": '{"a": null, "b": 1}-{"b":1}',
    "'hi'::bytea": r"\x6869",
    "'192.0.2.1'::inet": "192.0.2.1/32",
    "ROW(NULL::int, NULL::text)": "(,)",
}


def test_surrogate_key_equals_that_of_dbt_utils(db):
    found = {args: db.value(f"SELECT freshet.surrogate_key({args})") for args in HASHED_TEXT}
    assert found == {args: hashlib.md5(text.encode()).hexdigest() for args, text in HASHED_TEXT.items()}


def test_surrogate_key_is_incremental(db):
    db.execute(SOURCE)
    db.create("keys", "SELECT freshet.surrogate_key(id, city, at) FROM src")
    db.check_each(["UPDATE src SET city = NULL"], "keys")
