"""What an owner sets up on a snapshot or a history corrupts neither."""

import pytest

from harness.connection import refused

BUILDERS = {
    "snapshot": ("create_snapshot('kept', 'bees', '{id}', hard_deletes => 'new_record')", "dbt_scd_id", "dbt_valid_to"),
    "history": ("create_history('kept', 'bees', target_lag => 'manual')", "version_sk", "valid_to"),
}
SKIP = """CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN {}; END';
    CREATE TRIGGER guard BEFORE {} ON kept FOR EACH ROW EXECUTE FUNCTION skip()""".format


@pytest.fixture(params=BUILDERS)
def builder(request, modeller):
    modeller.execute("CREATE TABLE bees (id int PRIMARY KEY, age int); INSERT INTO bees VALUES (1, 1)")
    modeller.execute(f"SELECT freshet.{BUILDERS[request.param][0]}")
    return BUILDERS[request.param]


def grow(db):
    db.execute("UPDATE bees SET age = age + 1")
    db.refresh("kept")


def assert_ages(db, *ages):
    assert db.column("SELECT age FROM kept ORDER BY age") == list(ages)
    assert db.rows("SELECT * FROM freshet.check_history('kept')") == []


def test_a_forced_policy_hides_no_version_from_a_refresh(db, modeller, builder):
    call, _, valid_to = builder
    modeller.execute("ALTER TABLE kept ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    grow(modeller)
    modeller.execute("ALTER TABLE bees ALTER age TYPE bigint")
    modeller.execute(f"SELECT freshet.{call[:-1]}, or_replace => true, valid_to_current => '9999-12-31')")
    assert db.column(f"SELECT age FROM kept WHERE {valid_to} = '9999-12-31'") == [2]
    grow(modeller)
    assert_ages(db, 1, 2, 3)
    assert modeller.rows("TABLE kept") == []


@pytest.mark.parametrize("guard", [SKIP("NULL", "UPDATE"), SKIP("OLD", "UPDATE"), SKIP("NULL", "INSERT")])
def test_a_trigger_that_skips_a_write_fails_the_refresh_and_nothing_is_lost(db, builder, guard):
    db.execute(guard)
    with refused("55000", ["kept", "guard"]):
        grow(db)
    db.execute("DROP TRIGGER guard ON kept")
    db.refresh("kept")
    assert_ages(db, 1, 2)


def test_a_trigger_that_lets_writes_pass_is_no_obstacle(db, builder):
    db.execute(SKIP("NEW", "INSERT OR UPDATE"))
    grow(db)
    assert_ages(db, 1, 2)


def test_a_trigger_may_fill_a_column_of_the_owners(db, builder):
    db.execute("""ALTER TABLE kept ADD written_by text;
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.written_by = TG_OP; RETURN NEW; END';
        CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON kept FOR EACH ROW EXECUTE FUNCTION stamp()""")
    grow(db)
    assert_ages(db, 1, 2)
    assert db.column("SELECT written_by FROM kept ORDER BY age") == ["UPDATE", "INSERT"]


def test_a_foreign_key_sees_no_delete_of_a_version_that_is_closed(db, builder):
    _, identifier, valid_to = builder
    db.execute(f"""CREATE UNIQUE INDEX ON kept ({identifier});
        CREATE UNIQUE INDEX ON kept (id) WHERE {valid_to} IS NULL;
        CREATE TABLE stings (bee text REFERENCES kept ({identifier}) ON DELETE CASCADE);
        INSERT INTO stings SELECT {identifier} FROM kept""")
    grow(db)
    assert_ages(db, 1, 2)
    assert db.value("SELECT count(*) FROM stings") == 1
