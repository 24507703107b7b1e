"""A row whose key stays is written as an update, to foreign keys, triggers, transition tables and streams."""

import pytest

from harness.connection import refused

TEAS = """CREATE TABLE teas (id int PRIMARY KEY, shelf text, price numeric);
    INSERT INTO teas SELECT n, 'shelf ' || n % 3, n FROM generate_series(1, 200) n"""

# Each has the unique column id.
QUERIES = [
    "TABLE teas",
    "SELECT id::bigint, price FROM teas",
    "SELECT id::text, sum(price) FROM teas GROUP BY 1",
    "SELECT id, sum(price) OVER (PARTITION BY shelf) FROM teas",
    "SELECT id, price FROM teas QUALIFY rank() OVER (PARTITION BY shelf ORDER BY id) <= 100",
    "SELECT id, price FROM teas WHERE id < 50 UNION ALL SELECT id, price FROM teas WHERE id >= 50",
    "SELECT id::money, random() AS luck, price FROM teas",
]


@pytest.fixture(autouse=True)
def teas(db):
    db.execute(TEAS)


def refer_to(db, table, column="id"):
    db.execute(f"""CREATE TABLE reviews AS SELECT {column} FROM {table};
        ALTER TABLE reviews ADD FOREIGN KEY ({column}) REFERENCES {table} ({column}) ON DELETE CASCADE""")


def reviews(db):
    return db.value("SELECT count(*) FROM reviews")


def watch(db, table, events="INSERT OR UPDATE OR DELETE", clauses="FOR EACH ROW"):
    db.execute(f"""CREATE TABLE IF NOT EXISTS seen (operation text);
        CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen VALUES (TG_OP); RETURN NULL; END';
        CREATE TRIGGER note AFTER {events} ON {table} {clauses} EXECUTE FUNCTION note()""")


def seen(db):
    return dict(db.rows("WITH gone AS (DELETE FROM seen RETURNING *) SELECT operation, count(*) FROM gone GROUP BY 1"))


@pytest.mark.parametrize("mode", ["auto", "full"])
@pytest.mark.parametrize("query", QUERIES)
def test_a_foreign_key_cascades_only_from_a_key_that_is_gone(db, query, mode):
    db.create("menu", query, refresh_mode=mode)
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id)")
    refer_to(db, "menu")
    db.execute("UPDATE teas SET price = price + 1000; DELETE FROM teas WHERE id = 7; INSERT INTO teas VALUES (201)")
    db.refresh("menu")
    assert reviews(db) == 199
    db.execute("UPDATE teas SET price = 1")
    db.refresh("menu", rebuild=True)
    assert reviews(db) == 199


def test_rows_may_trade_the_values_of_a_second_unique_key(db):
    db.create(
        "menu", "SELECT id, rank() OVER (ORDER BY price) AS place, int4range(price::int, price::int + 1) FROM teas"
    )
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id), ADD UNIQUE (place), ADD EXCLUDE USING gist (int4range WITH &&)")
    refer_to(db, "menu")
    watch(db, "menu")
    db.execute("UPDATE teas SET price = 201 - price")
    db.check("menu")
    assert (reviews(db), seen(db)) == (200, {"UPDATE": 200})
    db.execute("SET enable_seqscan = off")
    assert db.value("SELECT id FROM menu WHERE place = 1") == 200
    db.execute("UPDATE teas SET price = 1 WHERE id = 1")
    with refused("23505"):
        db.refresh("menu")


def test_each_key_that_a_foreign_key_refers_to_keeps_its_row(db):
    db.create("menu", "SELECT id, price FROM teas")
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id), ADD UNIQUE (price)")
    refer_to(db, "menu", "price")
    watch(db, "menu")
    db.execute("UPDATE teas SET id = -id WHERE id <= 100; DELETE FROM reviews WHERE price > 150")
    db.execute("UPDATE teas SET price = -price WHERE id > 150")
    db.check("menu")
    assert (reviews(db), seen(db)) == (150, {"UPDATE": 150})


@pytest.mark.parametrize("mode", ["incremental", "full"])
@pytest.mark.parametrize(
    ("query", "operations"),
    [
        ("TABLE teas", {"UPDATE": 1, "INSERT": 1, "DELETE": 1}),
        ("SELECT shelf, price FROM teas", {"INSERT": 2, "DELETE": 2}),
        ("SELECT sum(price) FROM teas", {"UPDATE": 1}),
        ("SELECT nullif(shelf, 'shelf 1'), avg(price) FROM teas GROUP BY 1", {"UPDATE": 3}),
        ("SELECT id / 1000.0 > 1 AS late, round(id / 1000.0), max(id) FROM teas GROUP BY 1, 2", {"UPDATE": 1}),
        ("SELECT id, price, count(*) OVER () FROM teas", {"UPDATE": 1, "INSERT": 1, "DELETE": 1}),
    ],
)
def test_only_a_row_that_keeps_the_key_of_its_query_is_an_update(db, query, operations, mode):
    db.create("menu", query, refresh_mode=mode)
    watch(db, "menu")
    db.execute("""UPDATE teas SET price = 0 WHERE id = 1; DELETE FROM teas WHERE id = 2;
        INSERT INTO teas VALUES (201, 'shelf 0', 9)""")
    db.check("menu")
    assert seen(db) == operations


def test_a_query_that_cannot_be_incremental_has_its_key_too(db):
    db.create("menu", "SELECT shelf, sum(price + 0 * random()) FROM teas GROUP BY shelf", refresh_mode="auto")
    watch(db, "menu")
    db.execute("UPDATE teas SET price = 0 WHERE id = 1")
    db.refresh("menu")
    assert seen(db) == {"UPDATE": 1}


@pytest.mark.parametrize(("scd_type", "operations"), [(1, {"UPDATE": 1}), (2, {"UPDATE": 1, "INSERT": 1})])
def test_a_dimension_updates_the_entity_or_the_version_that_stays(db, scd_type, operations):
    db.execute(
        "SELECT freshet.create_dimension('menu', 'teas', '{shelf}', '{id}', %s, target_lag => 'manual')", [scd_type]
    )
    watch(db, "menu")
    db.execute("INSERT INTO teas VALUES (201, 'shelf 0', 9)")
    db.refresh("menu")
    assert seen(db) == operations


@pytest.mark.parametrize("level", ["ROW", "STATEMENT"])
def test_an_update_of_trigger_fires_only_when_its_column_changes(db, level):
    db.create("menu", "TABLE teas")
    watch(db, "menu", "UPDATE OF price", f"FOR EACH {level}")
    db.check_each(["UPDATE teas SET shelf = 'top'"], "menu")
    assert seen(db) == {}
    db.check_each(["UPDATE teas SET shelf = 'low', price = price + (id = 5)::int"], "menu")
    assert seen(db) == {"UPDATE": 1}


def test_statement_triggers_get_their_transition_tables(db):
    db.create("menu", "TABLE teas")
    db.execute("""CREATE TABLE audit (operation text, old_sum numeric, new_sum numeric);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE old_sum numeric; new_sum numeric;
        BEGIN
            IF TG_OP <> 'INSERT' THEN old_sum := (SELECT sum(price) FROM gone); END IF;
            IF TG_OP <> 'DELETE' THEN new_sum := (SELECT sum(price) FROM came); END IF;
            INSERT INTO audit VALUES (TG_OP, old_sum, new_sum);
            RETURN NULL;
        END $$;
        CREATE TRIGGER i AFTER INSERT ON menu REFERENCING NEW TABLE came EXECUTE FUNCTION audit();
        CREATE TRIGGER u AFTER UPDATE ON menu REFERENCING OLD TABLE gone NEW TABLE came EXECUTE FUNCTION audit();
        CREATE TRIGGER d AFTER DELETE ON menu REFERENCING OLD TABLE gone EXECUTE FUNCTION audit()""")
    db.check_each(["UPDATE teas SET price = 10 WHERE id < 3; INSERT INTO teas VALUES (0, '', 7)"], "menu")
    db.check_each(["DELETE FROM teas WHERE id = 4"], "menu")
    assert db.rows("TABLE audit ORDER BY 1") == [("DELETE", 4, None), ("INSERT", None, 7), ("UPDATE", 3, 20)]


def test_a_trigger_that_a_refresh_fires_cannot_write_to_the_table(db):
    db.create("menu", "TABLE teas")
    db.execute("""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN DELETE FROM menu; RETURN NULL; END';
        CREATE TRIGGER meddle BEFORE UPDATE ON menu EXECUTE FUNCTION meddle(); UPDATE teas SET price = 0""")
    with refused("42809"):
        db.refresh("menu")


@pytest.mark.parametrize("body", ["NEW.price := -1; RETURN NEW", "RETURN NULL"])
@pytest.mark.parametrize("change", ["UPDATE teas SET price = 0", "INSERT INTO teas VALUES (0)"])
def test_a_before_trigger_may_not_change_or_skip_a_row(db, body, change):
    db.create("menu", "TABLE teas")
    db.execute(f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; END';
        CREATE TRIGGER meddle BEFORE INSERT OR UPDATE ON menu FOR EACH ROW EXECUTE FUNCTION meddle(); {change}""")
    with refused("09000", naming=["menu", "trigger"]):
        db.refresh("menu")
    db.execute("CREATE OR REPLACE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'")
    assert db.check("menu") == "incremental"


def test_a_streams_key_tells_updates_from_new_rows(db):
    db.create("menu", "SELECT id + 0 AS id, price FROM teas")
    db.execute("SELECT freshet.create_stream('arrivals', 'menu', mode => 'append_only', key => '{id}')")
    db.execute("UPDATE teas SET price = 0 WHERE id = 1; DELETE FROM teas WHERE id = 2; INSERT INTO teas VALUES (0)")
    db.refresh("menu")
    assert db.column("SELECT id FROM arrivals") == [0]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, price + 1 AS price FROM teas",
        "SELECT id, price, shelf FROM teas",
        "SELECT id, price * 2 AS double FROM teas",
        "SELECT id::bigint, price::int FROM teas",
        "SELECT id, ARRAY[price] AS price FROM teas",
    ],
)
@pytest.mark.parametrize("initialize", ["on_create", "on_schedule"])
def test_another_query_updates_the_rows_whose_key_stays(db, query, initialize):
    db.create("menu", "SELECT id, price FROM teas")
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id)")
    refer_to(db, "menu")
    db.create("menu", query, or_replace=True, initialize=initialize)
    assert (
        db.value("SELECT count(*) FROM menu m WHERE to_jsonb(m) ->> 'price' > '' OR to_jsonb(m) ->> 'double' > ''")
        == 200
    )
    db.check("menu")
    assert reviews(db) == 200


def test_a_sources_new_type_updates_the_rows(db):
    db.create("menu", "TABLE teas")
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id)")
    refer_to(db, "menu")
    db.execute("ALTER TABLE teas ALTER price TYPE float8, ALTER shelf TYPE int USING length(shelf)")
    db.check("menu")
    assert reviews(db) == 200


def test_a_type_that_cannot_keep_the_referenced_rows_is_refused(db):
    db.create("menu", "SELECT id, shelf FROM teas")
    db.execute("ALTER TABLE menu ADD PRIMARY KEY (id), ALTER shelf SET NOT NULL")
    refer_to(db, "menu")
    with refused("2BP01", naming=["shelf", "foreign key"]):
        db.create("menu", "SELECT id, 1 AS shelf FROM teas", or_replace=True)
    db.execute("DROP TABLE reviews")
    db.create("menu", "SELECT id, 1 AS shelf FROM teas", or_replace=True)
    db.assert_same("menu")


def test_replacing_on_schedule_keeps_the_old_rows_until_the_first_refresh(db):
    db.create("menu", "TABLE teas")
    db.create("menu", "SELECT * FROM teas WHERE id < 10", or_replace=True, initialize="on_schedule")
    db.assert_same("menu", "TABLE teas")
    assert db.work("menu") == ("initialize", 0, 191)


def test_replacing_with_the_same_query_applies_the_sessions_time_zone(db):
    query = "SELECT (timestamptz '2001-01-01 23:00+00' + id * interval '1 s')::date::text FROM teas WHERE id = 1"
    db.create("days", query)
    db.execute("SET timezone = 'Asia/Tokyo'")
    db.create("days", query, or_replace=True)
    assert db.value("TABLE days") == "2001-01-02"


@pytest.fixture
def placed(db):
    """A review refers to each tea's place on the menu, and notes which tea it is about."""
    db.create("menu", "SELECT id, price AS place FROM teas")
    db.execute("""ALTER TABLE menu ADD PRIMARY KEY (id), ADD UNIQUE (place);
        CREATE TABLE reviews AS TABLE menu;
        ALTER TABLE reviews ADD FOREIGN KEY (place) REFERENCES menu (place) ON UPDATE CASCADE ON DELETE CASCADE""")


@pytest.mark.parametrize("has_second_key", [False, True])
def test_a_cascade_follows_each_row_when_values_pass_between_rows(db, placed, has_second_key):
    if has_second_key:
        db.execute("CREATE TABLE stock (id int REFERENCES menu)")
    for change in ["price + 1", "price - 2", "price + 1.00"]:
        db.check_each([f"UPDATE teas SET price = {change}"], "menu")
        db.assert_same("reviews", "TABLE menu")


def test_rows_that_trade_a_cascading_key_fail_the_refresh_and_move_no_referring_row(db, placed):
    before = db.bag("TABLE reviews")
    db.execute("UPDATE teas SET price = 3 - price WHERE id <= 2")
    with refused("55000", ["menu", "ON UPDATE CASCADE"]):
        db.refresh("menu")
    assert db.bag("TABLE reviews") == before


def test_deferred_foreign_keys_are_checked_at_the_end_of_the_refresh(db):
    db.create("menu", "TABLE teas")
    db.execute("""CREATE TABLE shelves AS SELECT DISTINCT shelf FROM teas; ALTER TABLE shelves ADD PRIMARY KEY (shelf);
        ALTER TABLE menu ADD PRIMARY KEY (id), ADD FOREIGN KEY (shelf) REFERENCES shelves INITIALLY DEFERRED;
        CREATE TABLE reviews (id int REFERENCES menu INITIALLY DEFERRED); INSERT INTO reviews VALUES (1)""")
    db.check_each(["DELETE FROM teas WHERE id = 2; INSERT INTO teas VALUES (201, 'shelf 1', 1)"], "menu")
    db.execute("DELETE FROM teas WHERE id = 1")
    with refused("23503", ["reviews"]):
        db.refresh("menu")


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", "ON DELETE SET NULL", "ON UPDATE CASCADE"])
def test_a_foreign_key_that_would_write_to_the_table_is_refused(db, action):
    db.create("menu", "TABLE teas")
    with refused("42809", ["menu", "foreign key"]):
        db.execute(f"ALTER TABLE menu ADD FOREIGN KEY (id) REFERENCES teas {action}")
    db.check_each(["DELETE FROM teas WHERE id = 1"], "menu")
