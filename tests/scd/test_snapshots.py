"""Snapshots write what dbt writes, refuse what would corrupt them, and never lose a row."""

import hashlib
import re
from pathlib import Path

import pytest
from psycopg.types.json import Jsonb

from harness.connection import refused

TIMESTAMP = {"strategy": "timestamp", "updated_at": "changed"}


@pytest.fixture(autouse=True)
def people(db):
    db.execute("""CREATE TABLE people (id int, city varchar(10), changed timestamp);
        INSERT INTO people VALUES (1, 'Oslo', '2021-01-01'), (2, 'Lima', '2021-01-02')""")


def create(db, source="people", unique_key=("id",), name="snap", **options):
    arguments = {"name": name, "source": source, "unique_key": list(unique_key), **options}
    values = [Jsonb(value) if isinstance(value, dict) else value for value in arguments.values()]
    db.execute(f"SELECT freshet.create_snapshot({', '.join(f'{name} => %s' for name in arguments)})", values)


def run(db, change):
    db.execute(change)
    return db.work("snap")


def versions(db, columns="city, dbt_valid_to IS NULL", key=1):
    return db.rows(f"SELECT {columns} FROM snap WHERE id = {key} ORDER BY dbt_valid_from")


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def test_the_examples_in_the_manual_run(db):
    page = (Path(__file__).parents[2] / "docs" / "snapshots.md").read_text()
    for example in re.findall(r"```sql\n(.*?)```", page, re.DOTALL):
        for statement in re.sub("--.*", "", example).split(";"):
            db.execute(statement)
    assert db.column("SELECT plan FROM members_snapshot WHERE id = 1 ORDER BY dbt_valid_from") == ["basic", "family"]
    db.assert_same("written_by_dbt", "TABLE members_snapshot")
    db.execute("DELETE FROM members_snapshot; UPDATE members SET updated_at = '2026-04-01' WHERE id = 2")
    db.execute("SELECT freshet.execute_task('nightly')")
    assert db.column("SELECT id FROM members_snapshot") == [2]


def test_a_version_has_dbts_id_and_interval(db):
    create(db, **TIMESTAMP)
    assert run(db, "UPDATE people SET city = 'Bergen', changed = '2021-02-01' WHERE id = 1") == ("incremental", 2, 1)
    assert versions(db, "dbt_scd_id, dbt_valid_from::text, dbt_valid_to::text") == [
        (md5("1|2021-01-01 00:00:00"), "2021-01-01 00:00:00", "2021-02-01 00:00:00"),
        (md5("1|2021-02-01 00:00:00"), "2021-02-01 00:00:00", None),
    ]
    assert run(db, "UPDATE people SET city = 'Bodo'") == ("incremental", 0, 0)
    assert db.work("snap") == ("no_data", 0, 0)


def test_a_date_serves_as_updated_at(db):
    create(db, strategy="timestamp", updated_at="changed::date", valid_to_current="'9999-12-31'")
    assert versions(db, "dbt_valid_from::text, dbt_valid_to::text") == [("2021-01-01", "9999-12-31")]


@pytest.mark.parametrize(
    ("hard_deletes", "is_open"), [("ignore", [True]), ("invalidate", [False]), ("new_record", [False, True])]
)
def test_a_delete_is_recorded_as_asked(db, hard_deletes, is_open):
    create(db, hard_deletes=hard_deletes)
    run(db, "DELETE FROM people WHERE id = 1")
    assert versions(db) == [("Oslo", it) for it in is_open]


def test_a_key_that_returns_with_an_old_date_starts_at_the_clock(db):
    create(db, hard_deletes="invalidate", **TIMESTAMP)
    run(db, "DELETE FROM people WHERE id = 1")
    run(db, "INSERT INTO people VALUES (1, 'Oslo', '2021-01-01')")
    run(db, "UPDATE people SET city = 'Bergen', changed = '2021-01-05' WHERE id = 1")
    assert versions(db, "city, dbt_valid_from > '2022-01-01'") == [("Oslo", False), ("Oslo", True), ("Bergen", True)]
    assert db.value("SELECT count(DISTINCT dbt_scd_id) FROM snap") == 4


@pytest.mark.parametrize(
    ("change", "sqlstate", "named"),
    [
        ("INSERT INTO people VALUES (NULL, 'Bad', '2021-01-01')", "23502", '"id"'),
        ("INSERT INTO people VALUES (2, 'Bad', '2020-01-01')", "23505", "(2)"),
        ("INSERT INTO people VALUES (3, 'Bad', NULL)", "23502", "(3)"),
    ],
)
def test_a_bad_row_fails_the_run_and_the_next_records_the_rest(db, change, sqlstate, named):
    create(db, **TIMESTAMP)
    with refused(sqlstate, ["snap", named]):
        run(db, f"UPDATE people SET city = 'Bergen', changed = '2021-02-01' WHERE id = 1; {change}")
    run(db, "DELETE FROM people WHERE city = 'Bad'")
    assert versions(db) == [("Oslo", False), ("Bergen", True)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("UPDATE people SET city = 'Bergen'", "UPDATE people SET city = 'Bodo'"),
        ("UPDATE people SET city = 'Bergen'", "DELETE FROM people"),
        ("DELETE FROM people", "INSERT INTO people VALUES (1, 'Bodo')"),
    ],
)
@pytest.mark.parametrize(("hard_deletes", "added"), [("invalidate", 1), ("new_record", 2)])
def test_a_run_follows_one_that_began_later_and_ended_first(db, connect, first, second, hard_deletes, added):
    create(db, hard_deletes=hard_deletes)
    db.execute("BEGIN")
    run(connect(), first)
    run(db, second)
    db.execute("COMMIT")
    assert len(versions(db)) == 1 + (added if "DELETE" in first + second else 2)
    assert db.rows("SELECT id, city FROM freshet.as_of(NULL::snap, now()) ORDER BY 1") == db.rows(
        "SELECT id, city FROM people ORDER BY 1"
    )
    assert db.rows("SELECT * FROM freshet.check_history('snap')") == []


def test_a_version_is_never_empty(db):
    create(db)
    db.execute("BEGIN")
    run(db, "UPDATE people SET city = 'Bergen' WHERE id = 1")
    run(db, "UPDATE people SET city = 'Bodo' WHERE id = 1")
    db.execute("COMMIT")
    assert versions(db) == [("Oslo", False), ("Bergen", False), ("Bodo", True)]
    assert db.rows("SELECT * FROM freshet.check_history('snap')") == []


@pytest.mark.parametrize(
    ("options", "sqlstate", "named"),
    [
        ({"strategy": "timestamp"}, "22004", "updated_at"),
        ({"updated_at": "to_json(city)"}, "22023", "timestamp"),
        ({"unique_key": ["nope"]}, "42703", "unique_key"),
        ({"unique_key": ["id), (city"]}, "42601", "unique_key"),
        ({"unique_key": ["id, city"]}, "22023", "unique_key"),
        ({"check_cols": ["nope"]}, "42703", "city"),
        ({"valid_to_current": "1"}, "42804", "valid_to_current"),
        ({"column_names": {"valid_from": "x"}}, "22023", "dbt_valid_from"),
        ({"column_names": {"dbt_valid_from": "city"}}, "42701", "column_names"),
        ({"source": "nope"}, "42P01", "nope"),
        ({"name": "people", "source": "SELECT 1 AS id", "adopt": True}, "42809", "dbt_scd_id"),
    ],
)
def test_a_bad_option_is_named(db, options, sqlstate, named):
    with refused(sqlstate, [named]):
        create(db, **options)


def test_adopting_refuses_a_key_with_two_open_versions(db):
    create(db, name="original")
    db.execute("CREATE TABLE snap AS TABLE original UNION ALL SELECT * FROM original WHERE id = 2")
    with refused("23505", ["(2)", "open"]):
        create(db, adopt=True)


def test_replacing_keeps_the_rows_and_applies_the_options(db):
    create(db)
    run(db, "UPDATE people SET city = 'Bergen' WHERE id = 1; DELETE FROM people WHERE id = 2")
    create(db, or_replace=True, hard_deletes="new_record", valid_to_current="'9999-12-31'")
    columns = "city, dbt_valid_to = '9999-12-31', dbt_is_deleted"
    assert versions(db, columns) == [("Oslo", False, "False"), ("Bergen", True, "False")]
    assert versions(db, columns, key=2) == [("Lima", False, "False"), ("Lima", True, "True")]


def test_what_would_recompute_it_is_refused(db):
    create(db)
    for call in [
        "create_dynamic_table('snap', 'TABLE people', or_replace => true)",
        "alter_dynamic_table('snap', refresh_mode => 'full')",
        "create_live_view('live', 'snap')",
        "verify('snap')",
    ]:
        with refused("42809", ["snapshot"]):
            db.execute(f"SELECT freshet.{call}")
    with refused("42P17"):
        create(db, "SELECT id FROM snap", or_replace=True)


def test_a_rebuild_restores_an_erased_open_version_and_discards_nothing(db):
    create(db)
    run(db, "UPDATE people SET city = 'Bergen' WHERE id = 1; DELETE FROM snap WHERE id = 2")
    assert db.work("snap", rebuild=True) == ("full", 1, 0)
    assert db.value("SELECT count(*) FROM snap") == 3


def test_columns_follow_the_source_and_lose_nothing(db):
    create(db)
    run(db, "ALTER TABLE people ADD note json, ALTER city TYPE varchar(30)")
    run(db, "UPDATE people SET city = 'Longyearbyen', note = '1' WHERE id = 1")
    run(db, "ALTER TABLE people ALTER city TYPE varchar(4) USING left(city, 4), DROP note")
    assert versions(db, "city, note::text") == [("Oslo", None), ("Oslo", None), ("Longyearbyen", "1"), ("Long", None)]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("int", "numeric(12,2)", "numeric(12,2)"),
        ("numeric(20,0)", "int", "numeric(20,0)"),
        ("numeric(8,2)", "numeric(6,4)", "numeric"),
        ("double precision", "numeric", "numeric"),
        ("char(3)", "text", "text"),
        ("int", "text", "text"),
        ("small", "int", "integer"),
    ],
)
def test_a_retyped_column_takes_both_old_and_new_values(db, old, new, kept):
    db.execute(f"CREATE DOMAIN small AS int CHECK (VALUE < 10); ALTER TABLE people ADD score {old} DEFAULT 1")
    create(db)
    run(db, f"ALTER TABLE people ALTER score DROP DEFAULT, ALTER score TYPE {new}; UPDATE people SET score = 12")
    assert versions(db, "score::numeric") == [(1,), (12,)]
    column = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE (attrelid, attname) = (%s::regclass, %s)"
    assert db.rows(column, ["snap", "score"]) == [(kept,)]


def test_a_key_keeps_its_versions_when_the_source_takes_a_type_that_older_keys_do_not_fit(db):
    db.execute("ALTER TABLE people ALTER id TYPE text; UPDATE people SET id = 'two' WHERE id = '2'")
    create(db, hard_deletes="invalidate")
    run(db, "DELETE FROM people WHERE id = 'two'; ALTER TABLE people ALTER id TYPE int USING id::int")
    assert run(db, "UPDATE people SET city = 'Bergen'") == ("incremental", 2, 1)
    assert versions(db, key="'1'") == [("Oslo", False), ("Bergen", True)]
    assert versions(db, key="'two'") == [("Lima", False)]


def test_the_constraints_of_a_domain_do_not_bind_old_versions(db):
    db.execute("CREATE DOMAIN present AS int NOT NULL; ALTER TABLE people ADD early present DEFAULT 50")
    create(db)
    run(db, "ALTER TABLE people ADD late present DEFAULT 1; UPDATE people SET early = 5")
    run(db, "ALTER DOMAIN present ADD CHECK (VALUE < 10); ALTER TABLE people DROP early; UPDATE people SET late = 2")
    assert versions(db, "early, late") == [(50, None), (5, 1), (None, 2)]


@pytest.mark.parametrize(
    ("old", "new"), [("date", "timestamp"), ("date", "timestamptz"), ("timestamp(0)", "timestamp(3)")]
)
def test_versions_are_dated_as_finely_as_a_widened_updated_at(db, old, new):
    db.execute(f"ALTER TABLE people ALTER changed TYPE {old}")
    create(db, **TIMESTAMP)
    run(db, f"ALTER TABLE people ALTER changed TYPE {new}; UPDATE people SET changed = '2021-02-01 10:00:00.3'")
    assert run(db, "UPDATE people SET city = 'Bergen'") == ("incremental", 0, 0)
    run(db, "UPDATE people SET changed = '2021-02-01 10:00:00.4'")
    assert versions(db, "dbt_valid_from = changed AND dbt_updated_at = changed") == [(True,)] * 3


@pytest.mark.parametrize("column", ["id", "city", "changed"])
def test_losing_a_column_that_an_option_names_breaks_it(db, column):
    create(db, check_cols=["city"], updated_at="changed")
    with refused("55000", ["broken", column]):
        run(db, f"ALTER TABLE people DROP {column} CASCADE")
    assert db.value("SELECT count(*) FROM snap") == 2


@pytest.mark.parametrize(
    ("options", "mode", "reason"),
    [
        ({"unique_key": ["id || '-x'"]}, "incremental", ""),
        ({"source": "SELECT id, max(city) AS city, now() AS seen FROM people GROUP BY id"}, "incremental", ""),
        ({"unique_key": ["concat(id, '-x')"]}, "full", "unique_key"),
        ({"source": "SELECT * FROM people WHERE random() < 2"}, "full", "random()"),
    ],
)
def test_the_mode_tells_whether_every_key_is_compared(db, options, mode, reason):
    create(db, check_cols=["city"], **options)
    assert run(db, "UPDATE people SET city = 'Bergen' WHERE id = 1") == (mode, 2, 1)
    status = db.status("snap")
    assert (status.kind, status.refresh_mode) == ("snapshot", mode)
    assert reason in (status.refresh_mode_reason or "")


@pytest.mark.parametrize("key", ["id", "id || '-x'"])
def test_a_run_reads_only_the_keys_that_changed(db, key):
    db.execute("INSERT INTO people SELECT n, 'Pune', '2021-01-01' FROM generate_series(3, 30000) n")
    create(db, unique_key=[key], hard_deletes="new_record")
    db.execute("UPDATE people SET city = 'Bodo' WHERE id % 3000 = 0; DELETE FROM people WHERE id = 7")
    read = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"
    with db.transaction():
        before = db.value(read)
        assert db.work("snap") == ("incremental", 22, 11)
        assert db.value(read) - before < 300


def test_it_takes_part_in_pipelines(db):
    db.create("cities", "SELECT id, upper(city) AS city FROM people", target_lag="downstream")
    create(db, "cities", target_lag="downstream")
    db.create("moves", "SELECT id, count(*) AS n FROM snap GROUP BY id")
    db.execute("SELECT freshet.create_stream('news', 'snap'); UPDATE people SET city = 'Bergen' WHERE id = 1")
    assert db.check("moves") == "incremental"
    assert db.rows("SELECT * FROM moves ORDER BY id") == [(1, 2), (2, 1)]
    assert db.column("SELECT city FROM news WHERE metadata$action = 'INSERT' ORDER BY 1") == ["BERGEN", "OSLO"]


def test_the_scheduler_makes_runs(db):
    create(db, target_lag="100 ms")
    db.execute("UPDATE people SET city = 'Bergen' WHERE id = 1")
    db.wait_for("count(*) = 3 FROM snap")
    assert versions(db) == [("Oslo", False), ("Bergen", True)]


def test_it_needs_no_superuser_and_only_its_owner_may_adopt_or_run_it(db, connect, modeller):
    db.execute("GRANT SELECT, TRIGGER ON people TO modeller")
    create(modeller, unique_key=["id + 1"])
    db.execute("UPDATE people SET city = 'Bergen' WHERE id = 1; CREATE TABLE copied AS TABLE snap")
    assert modeller.work("snap") == ("incremental", 2, 1)
    with refused("42501"):
        create(modeller, name="copied", adopt=True)
    with refused("42501"):
        connect("stranger").refresh("snap")


def test_a_restored_snapshot_records_what_was_pending(server, db):
    create(db)
    db.execute("UPDATE people SET city = 'Bergen' WHERE id = 1")
    restored = server.new_database(extension=False)
    dump = server.run("pg_dump", server.dsn(db.database))
    server.run("psql", "-v", "ON_ERROR_STOP=1", server.dsn(restored.database), stdin=dump)
    assert restored.work("snap") == ("full", 2, 1)
    assert versions(restored) == [("Oslo", False), ("Bergen", True)]


def test_dropping_it_leaves_nothing_behind(db):
    create(db)
    db.execute("DROP TABLE snap")
    assert db.rows("SELECT relname FROM pg_class WHERE relname ~ '^(store|log)_[0-9]'") == []
