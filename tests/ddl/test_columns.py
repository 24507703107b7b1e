"""Each kind of reader follows columns that come, go or change their types."""

import pytest

from harness.connection import refused
from harness.readers import SUMS, TABLES, WIDEN, assert_all_right, is_stale, states, swap, versions
from harness.streams import ADVANCE, CONSUME, add, create, has_data, ids, shown

pytestmark = pytest.mark.usefixtures("items")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items ALTER qty TYPE bigint",
        "ALTER TABLE items ALTER qty TYPE bigint USING qty::bigint, ALTER id TYPE bigint",
        "ALTER TABLE items ALTER qty TYPE numeric(12, 1); ALTER TABLE items ALTER qty TYPE numeric(14, 2)",
        WIDEN.format("bigint"),
        WIDEN.format("numeric(14, 2)"),
    ],
    ids=["altered", "cast", "twice", "as_dbt_does", "as_dbt_does_with_scale"],
)
def test_a_widened_column_keeps_what_is_pending(db, readers, change):
    db.execute("DROP VIEW live; INSERT INTO items VALUES (5, 5); CREATE VIEW seen AS SELECT count(*) FROM changes")
    db.execute("GRANT SELECT ON changes TO PUBLIC")
    row_id = db.value("SELECT metadata$row_id FROM changes WHERE id = 4")
    db.execute(change)
    db.execute("DELETE FROM items WHERE id = 5; INSERT INTO items VALUES (6, 5000000000)")
    assert shown(db) == [(4, 0, "INSERT"), (6, 5000000000, "INSERT")]
    assert (db.value("TABLE seen"), db.value("SELECT metadata$row_id FROM changes WHERE id = 4")) == (2, row_id)
    assert len(db.execute("TABLE changes").description) == 9
    assert db.value("SELECT has_table_privilege('public', 'changes', 'SELECT')")
    assert db.check("sums") == "full"
    for name in TABLES:
        db.refresh(name)
    assert [versions(db, number) for number in (1, 5, 6)] == [[(10,)], [(5,)], [(5000000000,)]]
    assert db.value("SELECT count(*) FROM snap") == 5
    assert db.rows("SELECT attrelid::regclass FROM pg_attribute WHERE attname LIKE '%dbt_alter'") == []


def test_a_longer_varchar_is_followed_as_dbt_makes_it(db):
    db.execute("ALTER TABLE items ALTER qty TYPE varchar(2)")
    create(db, mode="append_only")
    db.execute("INSERT INTO items VALUES (4, 'ab')")
    db.execute(WIDEN.format("varchar(9)"))
    db.execute("INSERT INTO items VALUES (5, 'abcdefghi')")
    assert shown(db) == [(4, "ab", "INSERT"), (5, "abcdefghi", "INSERT")]
    assert db.execute("SELECT qty FROM changes").description[0].display_size == 9


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items ALTER qty TYPE smallint",
        "ALTER TABLE items ALTER qty TYPE bigint USING qty + 1",
        "ALTER TABLE items ALTER qty TYPE bigint USING qty::bit(2)::int",
        "ALTER TABLE items DROP qty CASCADE; ALTER TABLE items ADD qty int DEFAULT 1",
        WIDEN.format("bigint").replace("= qty", "= nullif(qty, 10)"),
        "CREATE VIEW seen AS SELECT qty FROM changes; ALTER TABLE items ALTER qty TYPE bigint",
    ],
    ids=["narrower", "using", "other_cast", "dropped_and_added", "copied_in_part", "under_a_view"],
)
def test_any_other_retyping_makes_a_stream_stale(db, change):
    create(db)
    db.execute(change)
    with refused("55000", ["stale", "qty"]):
        ids(db)


def test_a_view_that_prevents_a_new_type_leaves_the_table_broken(db, readers):
    db.execute("ALTER TABLE items ALTER qty TYPE numeric")
    for statement in ["SELECT freshet.refresh('sums')", "TABLE live"]:
        with refused("55000", ["sums", "view"]):
            db.execute(statement)


def test_a_history_keeps_each_state_around_a_retyping(db, readers):
    for statement in [
        "UPDATE items SET qty = 1",
        "ALTER TABLE items ALTER qty TYPE int USING qty + 1",
        "UPDATE items SET qty = 3",
    ]:
        db.execute(statement)
    db.execute("UPDATE items SET qty = 4")
    assert_all_right(db)
    assert versions(db, 4) == [(0,), (1,), (2,), (3,), (4,)]


def test_a_dropped_column_is_null_from_then_on(db):
    db.execute("CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE items ADD feel mood")
    create(db)
    add(db, 4, 5)
    db.execute("ALTER TABLE items DROP feel; DROP TYPE mood")
    db.execute("SELECT freshet.create_history('hist', 'items', target_lag => 'manual')")
    db.execute("UPDATE items SET qty = 1 WHERE id = 4")
    db.execute("ALTER TABLE items DROP qty")
    db.execute("DELETE FROM items WHERE id = 5")
    db.refresh("hist")
    assert versions(db, 4) == [(0,), (1,)]
    assert shown(db) == [(4, 1, "INSERT")]
    db.execute(ADVANCE)
    db.execute("INSERT INTO items VALUES (6)")
    assert shown(db) == [(6, None, "INSERT")]


@pytest.mark.parametrize("default", ["7", "NULL"])
def test_a_new_column_with_a_constant_default_is_no_change_to_a_stream(db, default):
    create(db)
    add(db, 4, 5)
    db.execute(f"ALTER TABLE items ADD extra int DEFAULT {default}")
    db.execute("DELETE FROM items WHERE id = 5")
    assert db.rows("SELECT id, extra FROM changes") == db.rows("SELECT id, extra FROM items WHERE id = 4")


@pytest.mark.parametrize(
    "column",
    [
        "serial",
        "int GENERATED ALWAYS AS IDENTITY",
        "int GENERATED ALWAYS AS (id * 2) STORED",
        "int DEFAULT 7 + floor(random()), ALTER extra SET DEFAULT NULL",
    ],
)
def test_a_new_column_that_rewrites_the_table_is_an_update_of_each_row(db, column):
    create(db)
    create(db, "each", mode="changelog")
    create(db, "appended", mode="append_only")
    add(db, 4, 5)
    db.execute(f"ALTER TABLE items ADD extra {column}")
    filled = db.bag("SELECT id, extra FROM items")
    db.execute("DELETE FROM items WHERE id = 5")
    assert db.bag("SELECT id, extra FROM changes WHERE metadata$action = 'INSERT'") == db.bag(
        "SELECT id, extra FROM items"
    )
    old_rows = db.rows(
        "SELECT id, extra, metadata$change_type FROM changes WHERE metadata$action = 'DELETE' ORDER BY 1"
    )
    assert old_rows == [(number, None, "UPDATE_BEFORE") for number in (1, 2, 3)]
    assert db.bag("SELECT id, extra FROM each WHERE metadata$change_type = 'UPDATE_AFTER'") == filled
    assert ids(db, "appended") == [4, 5]


def test_a_new_default_does_not_bring_back_rows_that_only_a_table_has_yet_to_read(db):
    db.create("sums", SUMS)
    create(db)
    add(db, 4)
    db.execute(ADVANCE)
    db.execute("ALTER TABLE items ADD extra int DEFAULT 7")
    assert shown(db) == []
    assert db.check("sums") == "incremental"


def test_a_column_of_a_table_can_follow_to_a_type_that_refuses_null(db):
    db.create("copied", "TABLE items")
    db.execute("CREATE DOMAIN present AS bigint NOT NULL; ALTER TABLE items ALTER qty TYPE present")
    assert db.check("copied") == "full"


def test_a_history_has_each_state_of_a_new_column(db, readers):
    for statement in ["ALTER TABLE items ADD extra int", "UPDATE items SET extra = 1", "UPDATE items SET extra = 2"]:
        db.execute(statement)
    assert assert_all_right(db)[0] == "incremental"
    assert versions(db, 1, "extra") == [(None,), (1,), (2,)]


def test_a_history_has_a_new_default_in_every_row_from_the_commit_on(db, readers):
    db.execute("ALTER TABLE items ADD extra int DEFAULT 5")
    moment = db.value("SELECT clock_timestamp()")
    db.execute("DELETE FROM items WHERE id = 2")
    db.refresh("hist")
    assert db.column("SELECT extra FROM freshet.as_of(NULL::hist, %s)", [moment]) == [5] * 4
    assert versions(db, 2, "extra") == [(None,), (5,)]


def test_a_history_dates_what_it_finds_by_comparing_no_later_than_its_snapshot(db, readers):
    db.execute("ALTER TABLE items DISABLE TRIGGER ALL; UPDATE items SET qty = 11 WHERE id = 1")
    moment = db.refresh("hist").data_timestamp
    assert versions(db, 1, "qty, valid_from")[-1] == (11, moment)


def test_a_snapshot_rounds_nothing_where_neither_type_holds_the_other(db):
    db.execute("""ALTER TABLE items ALTER qty TYPE numeric(8, 2); UPDATE items SET qty = 1000 WHERE id = 1;
        SELECT freshet.create_snapshot('snap', 'items', '{id}')""")
    db.execute(
        "UPDATE items SET qty = 1; ALTER TABLE items ALTER qty TYPE numeric(6, 4); UPDATE items SET qty = 1.2345"
    )
    db.refresh("snap")
    assert db.column("SELECT qty::text FROM snap WHERE id = 1 ORDER BY dbt_valid_from") == ["1000.00", "1.2345"]


@pytest.mark.parametrize("mode", ["standard", "changelog"])
@pytest.mark.parametrize(
    "laggard",
    [
        "create_stream('slow', 'items')",
        "create_stream('slow', 'items', show_initial_rows => true)",
        "create_history('slow', 'items', target_lag => 'manual')",
    ],
    ids=["stream", "initial_rows", "history"],
)
def test_a_new_default_does_not_bring_back_rows_that_only_others_have_yet_to_read(db, laggard, mode):
    db.execute(f"SELECT freshet.{laggard}")
    create(db, mode=mode)
    add(db, 4, 5)
    db.execute(ADVANCE)
    db.execute("ALTER TABLE items ADD extra float8 DEFAULT 7")
    assert (shown(db), has_data(db)) == ([], False)
    deleted = db.rows("DELETE FROM items WHERE id = 5 RETURNING id, extra, 'DELETE'")
    assert db.rows("SELECT id, extra, metadata$change_type FROM changes") == deleted
    if "history" in laggard:
        db.refresh("slow")
    assert db.bag("SELECT id, extra FROM slow WHERE id = 4" + " AND is_current" * ("history" in laggard)) == db.bag(
        "SELECT id, extra FROM items WHERE id = 4"
    )


def test_a_new_default_reaches_only_the_unread_copies_of_a_repeated_row(db):
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (4, 0), (4, 0)")
    create(db)
    add(db, 4)
    db.execute("DELETE FROM items WHERE ctid = (SELECT min(ctid) FROM items WHERE id = 1)")
    db.execute("ALTER TABLE items ADD extra int DEFAULT 7")
    db.execute("ALTER TABLE items ADD more int DEFAULT 8")
    rows = db.rows("SELECT id, extra, more, metadata$action FROM changes ORDER BY 1")
    assert rows == [(1, None, None, "DELETE"), (4, 7, 8, "INSERT")]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id % 2 AS parity, sum(qty), count(qty), avg(qty + id) FROM items GROUP BY 1",
        "SELECT id, lead(qty) OVER (ORDER BY qty) FROM items",
    ],
    ids=["sum", "lead"],
)
def test_a_column_that_gains_not_null_is_no_change(db, connect, query):
    db.create("result", query)
    db.check_each(["ALTER TABLE items ALTER qty SET NOT NULL; INSERT INTO items VALUES (4, 40)"], "result")
    db.execute("ALTER TABLE items RENAME qty TO n; DELETE FROM items WHERE id = 1")
    assert connect().check("result", query.replace("qty", "n")) == "incremental"
    db.execute("ALTER TABLE items RENAME n TO qty")
    db.check_each(["ALTER TABLE items ALTER qty DROP NOT NULL; UPDATE items SET qty = NULL WHERE id = 3"], "result")


def test_not_null_costs_one_full_refresh_however_often_it_comes_and_goes(db):
    db.execute("ALTER TABLE items ALTER qty SET NOT NULL")
    db.create("sums", SUMS)
    swap(db, "items", "SELECT id, nullif(qty, 20) AS qty FROM items")
    assert db.check("sums") == "full"
    strict = """CREATE TABLE strict (id int, qty int NOT NULL); INSERT INTO strict VALUES (1, 10), (2, 5);
        ALTER TABLE items RENAME TO backup; ALTER TABLE strict RENAME TO items"""
    db.check_each([strict, "ALTER TABLE items ALTER qty DROP NOT NULL; UPDATE items SET qty = NULL"], "sums")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items DROP qty; COMMIT; BEGIN; ALTER TABLE items ADD qty date",
        "ALTER TABLE items DROP qty; ALTER TABLE items ADD qty date",
        "ALTER TABLE items ALTER qty TYPE date USING NULL",
    ],
    ids=["later", "at_once", "retyped"],
)
def test_recorded_values_become_text_where_no_other_type_holds_old_and_new(db, change):
    db.execute("""SELECT freshet.create_snapshot('snap', 'items', '{id}');
        SELECT freshet.create_history('hist', 'items', target_lag => 'manual')""")
    db.execute("UPDATE items SET qty = 11 WHERE id = 1")
    db.refresh("snap")
    db.execute(f"BEGIN; {change}; COMMIT")
    for day in ("2026-01-02", "2026-01-03"):
        db.execute("UPDATE items SET qty = %s WHERE id = 1", [day])
        actions = [db.refresh(name).action for name in ("snap", "hist")]
    assert (actions, states(db)) == (["incremental"] * 2, {"active"})
    recorded = ["10", "11", "2026-01-02", "2026-01-03"]
    assert [qty for (qty,) in versions(db, 1) if qty] == recorded
    assert db.column("SELECT qty FROM snap WHERE id = 1 ORDER BY dbt_valid_from") == recorded


def test_a_recorded_column_that_is_renamed_keeps_its_values_apart_from_those_of_a_new_one(db):
    db.execute("""SELECT freshet.create_snapshot('snap', 'items', '{id}');
        SELECT freshet.create_history('hist', 'items', target_lag => 'manual')""")
    db.execute("ALTER TABLE items DROP qty; ALTER TABLE items ADD qty bool DEFAULT true")
    for name, start in [("snap", "dbt_valid_from"), ("hist", "valid_from")]:
        db.execute(f"ALTER TABLE {name} RENAME qty TO old")
        db.refresh(name)
        assert db.rows(f"SELECT old, qty FROM {name} WHERE id = 1 ORDER BY {start}") == [(10, None), (None, True)]


def test_recorded_keys_become_text_too(db, readers):
    db.execute("DROP TABLE sums, dim CASCADE")
    db.execute("ALTER TABLE items ALTER id TYPE uuid USING md5(id::text)::uuid")
    for statement in ["SELECT", "UPDATE items SET qty = qty + 1"]:
        db.execute(statement)
        for name, is_open in [("snap", "dbt_valid_to IS NULL"), ("hist", "is_current")]:
            db.refresh(name)
            assert db.bag(f"SELECT id, qty FROM {name} WHERE {is_open}") == db.bag("TABLE items")
    assert versions(db, "'1'") == [(10,)]


@pytest.mark.parametrize("name", ["snap", "hist"])
def test_a_view_that_prevents_a_new_type_leaves_recorded_versions_broken(db, readers, name):
    db.execute(f"CREATE VIEW seen AS SELECT qty FROM {name}; ALTER TABLE items ALTER qty TYPE bigint")
    with refused("55000", [name, "view", "qty"]):
        db.refresh(name)
    db.execute("DROP VIEW seen; UPDATE items SET qty = 5000000000")
    db.refresh(name)
    assert db.value(f"SELECT max(qty) FROM {name}") == 5000000000


@pytest.mark.parametrize("name", ["sums", "dim"])
@pytest.mark.parametrize("change", ["ADD note text", "DROP {last} CASCADE", "DROP {last} CASCADE, ADD {last} bigint"])
def test_the_columns_of_a_dynamic_table_are_its_query_s_to_add_and_drop(db, readers, name, change):
    last = db.execute(f"TABLE {name}").description[-1].name
    with refused("42809", [name, "or_replace"]):
        db.execute(f"ALTER TABLE {name} {change.format(last=last)}")
    assert_all_right(db)


@pytest.mark.parametrize("change", ["ALTER TABLE items ALTER qty TYPE bigint", WIDEN.format("bigint")])
@pytest.mark.parametrize("release", ["DROP VIEW staged", "CREATE OR REPLACE VIEW staged AS SELECT 1 AS qty"])
def test_a_stream_keeps_its_changes_while_a_view_prevents_a_wider_type(db, change, release):
    create(db)
    db.execute(f"CREATE VIEW staged AS SELECT qty FROM changes; INSERT INTO items VALUES (4, 4); {change}")
    db.execute("INSERT INTO items VALUES (5, 5000000000); CREATE TABLE other ()")
    with db.transaction():
        db.execute("DROP TABLE other")
        assert db.value("SELECT count(*) FROM pg_locks WHERE relation = 'changes'::regclass") == 0
    assert is_stale(db)
    assert "Drop the views" in db.value("SELECT hint FROM freshet.health WHERE object = 'changes'")
    for statement in [CONSUME, ADVANCE, "SELECT freshet.create_stream('changes', 'items', or_replace => true)"]:
        with refused("55000", ["stale", "qty"]):
            db.execute(statement)
    db.execute(release)
    if "REPLACE" in release:
        create(db, or_replace=True)
    assert not is_stale(db)
    assert shown(db) == [(4, 4, "INSERT"), (5, 5000000000, "INSERT")]


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items ADD note text DEFAULT 'new'",
        "ALTER TABLE items ALTER qty TYPE bigint",
        "ALTER TABLE items DROP qty CASCADE; ALTER TABLE items ADD qty int DEFAULT 1",
        WIDEN.format("bigint"),
    ],
    ids=["added", "altered", "replaced", "as_dbt_does"],
)
def test_the_refresh_after_a_column_change_holds_up_no_writer(db, readers, connect, name, change):
    db.execute(f"DROP VIEW live, changes; DROP TABLE {', '.join(it for it in TABLES if it != name)}")
    db.execute(change)
    writer, rows = connect(), {"snap": "dbt_valid_to IS NULL", "hist": "is_current", "dim": "true"}
    with db.transaction():
        db.refresh(name)
        writer.execute("SET lock_timeout = '1s'; UPDATE items SET qty = 77 WHERE id = 1")
    db.refresh(name)
    if name in rows:
        assert db.bag(f"SELECT id, qty FROM {name} WHERE {rows[name]}") == db.bag("SELECT id, qty FROM items")
    else:
        db.assert_same(name, SUMS)


def test_a_new_default_leaves_nothing_in_the_log_for_a_table_with_nothing_to_read(db):
    db.create("sums", SUMS)
    create(db)
    create(db, "late")
    add(db, 4, 5)
    db.refresh("sums")
    db.execute("ALTER TABLE items ADD note text DEFAULT 'new'")
    db.execute(ADVANCE)
    assert db.rows("SELECT id, note FROM late ORDER BY 1") == [(4, "new"), (5, "new")]
    db.execute(ADVANCE.replace("changes", "late"))
    assert db.value("SELECT rows FROM freshet.change_logs") == 0


def test_a_virtual_column_is_left_out_with_a_notice_and_costs_a_history_no_state(db):
    if db.info.server_version < 180000:
        pytest.skip("virtual columns came with PostgreSQL 18")
    notices = []
    db.add_notice_handler(lambda it: notices.append(it.message_primary))
    db.execute("ALTER TABLE items ADD twice int GENERATED ALWAYS AS (qty * 2) VIRTUAL")
    create(db)
    db.execute("SELECT freshet.create_history('hist', 'items', target_lag => 'manual')")
    assert notices == ["the virtual column twice of table public.items is left out"] * 2
    for statement in ["UPDATE items SET qty = 1", "UPDATE items SET qty = 2", "ALTER TABLE items ALTER id TYPE text"]:
        db.execute(statement)
    db.refresh("hist")
    assert db.column("SELECT qty FROM hist WHERE id = '1' ORDER BY valid_from") == [10, 1, 2]


@pytest.mark.parametrize("source", ["cards AS renamed (id, old, tier)", "all_cards()"])
def test_a_list_of_aliases_follows_a_drop_and_an_add_in_one_transaction(db, source):
    db.execute("""CREATE TABLE cards (id int PRIMARY KEY, old int, tier int, score int);
        INSERT INTO cards VALUES (1, -1, 2, 1002);
        CREATE FUNCTION all_cards() RETURNS SETOF cards STABLE LANGUAGE sql AS 'SELECT * FROM cards'""")
    db.create("tiers", f"SELECT tier FROM {source}")
    with db.transaction():
        db.execute("ALTER TABLE cards DROP old")
        db.execute("ALTER TABLE cards ADD added int")
    db.execute("UPDATE cards SET tier = 3")
    db.refresh("tiers")
    assert db.column("TABLE tiers") == [3]
