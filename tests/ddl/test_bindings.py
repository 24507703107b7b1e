"""A name in stored SQL keeps to the object that it stood for, and never moves to another that is spelled alike."""

import pytest

from harness.connection import refused
from harness.readers import assert_all_right, is_stale, versions
from harness.streams import ids

pytestmark = pytest.mark.usefixtures("items")

BOOKS = """CREATE TABLE authors (id int PRIMARY KEY, name text, at timestamp); INSERT INTO authors VALUES (7, 'Ingrid');
    CREATE TABLE books (id int PRIMARY KEY, author_id int, name text, at timestamp);
    INSERT INTO books VALUES (1, 7, 'Tides', '2026-01-01')"""
JOINED = "FROM books b JOIN authors a ON a.id = b.author_id"


def snapshot(db, source, key="id", **options):
    named = "".join(f", {option} => %s" for option in options)
    db.execute(f"SELECT freshet.create_snapshot('snap', %s, %s{named})", [source, [key], *options.values()])


def source_columns(db):
    return [column.name for column in db.execute("TABLE snap").description if not column.name.startswith("dbt_")]


def assert_snapshot_is_its_query(db):
    db.refresh("snap")
    current = f"SELECT {', '.join(source_columns(db))} FROM snap WHERE dbt_valid_to IS NULL"
    assert db.bag(current) == db.bag(db.value("SELECT freshet.translate(%s)", [db.status("snap").query]))


@pytest.mark.parametrize("column", ["id", "name", "at"])
@pytest.mark.parametrize("outputs", ["b.id, b.name, b.at", "b.*"])
@pytest.mark.parametrize(
    "rules", [{"check_cols": ["name"]}, {"strategy": "timestamp", "updated_at": "at"}], ids=["check", "timestamp"]
)
def test_a_snapshot_ignores_the_rename_of_another_tables_column_of_the_same_name(db, column, outputs, rules):
    db.execute(BOOKS)
    snapshot(db, f"SELECT {outputs} {JOINED} WHERE a.name <> '' AND a.at IS NULL", **rules)
    columns = source_columns(db)
    db.execute(f"ALTER TABLE authors RENAME {column} TO other")
    db.execute("UPDATE books SET name = 'Shores', at = '2026-02-01'")
    assert_snapshot_is_its_query(db)
    assert source_columns(db) == columns
    assert db.rows("SELECT id, name FROM snap ORDER BY dbt_valid_from") == [(1, "Tides"), (1, "Shores")]


@pytest.mark.parametrize(
    "source",
    [
        f"SELECT b.* {JOINED}",
        "SELECT * FROM (SELECT * FROM books WHERE id > 0) AS inner_books ORDER BY id",
        "WITH id AS (SELECT books.* FROM books) SELECT * FROM id WHERE id.id > 0",
        "SELECT * FROM books WHERE EXISTS (SELECT FROM authors WHERE id = 7) AND books.id > 0",
        "SELECT * FROM books QUALIFY row_number() OVER (PARTITION BY id ORDER BY at) = 1",
        "SELECT * FROM books WHERE name <> 'é id' AND \"id\" > 0",
    ],
    ids=["join", "subquery", "cte", "inner_scope", "qualify", "quoted"],
)
def test_a_snapshot_follows_its_own_key_and_still_gains_columns(db, source):
    db.execute(BOOKS)
    snapshot(db, source, "id + 0")
    db.execute("ALTER TABLE books RENAME id TO number")
    db.execute("ALTER TABLE books RENAME TO titles")
    db.refresh("snap")
    assert db.rows("SELECT number, name FROM snap") == [(1, "Tides")]
    db.execute("ALTER TABLE titles ADD pages int DEFAULT 9")
    assert_snapshot_is_its_query(db)
    assert source_columns(db) == ["number", "author_id", "name", "at", "pages"]


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("SELECT * FROM books WHERE EXISTS (SELECT FROM authors WHERE id = 7)", "authors RENAME id TO number"),
        ("SELECT b.* FROM books b JOIN items USING (id)", "items RENAME id TO number"),
        (f"SELECT b.id, b.author_id, a.at {JOINED}", "authors RENAME at TO author_id"),
        (f"SELECT b.id, a.at {JOINED}", "authors RENAME at TO dbt_valid_to"),
    ],
    ids=["outer_scope_has_it", "using", "clash", "clash_with_its_own"],
)
def test_a_snapshot_whose_text_would_mean_something_else_keeps_its_meaning(db, source, change):
    db.execute(BOOKS)
    snapshot(db, source, hard_deletes="invalidate")
    before = db.bag("TABLE snap")
    db.execute(f"ALTER TABLE {change}")
    assert_snapshot_is_its_query(db)
    assert db.bag("TABLE snap") == before


@pytest.mark.parametrize("change", ["RENAME TO next", "SET SCHEMA lib"])
def test_the_functions_in_a_snapshots_source_and_rules_are_followed(db, change):
    db.execute(f"""{BOOKS}; CREATE SCHEMA lib; CREATE FUNCTION shifted(n int) RETURNS int IMMUTABLE RETURN n + 1;
        CREATE FUNCTION later(t timestamp) RETURNS timestamp IMMUTABLE RETURN t + '1 day'""")
    source = "SELECT * FROM books WHERE shifted(id) > 0"
    snapshot(db, source, "shifted(id)", strategy="timestamp", updated_at="later(at)")
    db.execute(f"ALTER FUNCTION shifted {change}")
    db.execute(f"ALTER FUNCTION later {change}")
    db.execute("ALTER TABLE books ADD pages int; UPDATE books SET at = '2026-02-01'")
    assert_snapshot_is_its_query(db)
    assert db.column("SELECT dbt_valid_from::date::text FROM snap ORDER BY 1") == ["2026-01-02", "2026-02-02"]
    assert "pages" in source_columns(db)


@pytest.mark.parametrize(
    "changes",
    [
        ["ALTER TABLE kept RENAME id TO number"],
        [f"ALTER TABLE kept RENAME {step}" for step in ("id TO spare", "qty TO id", "spare TO qty")],
        ["ALTER TABLE kept RENAME TO other", "ALTER TABLE other RENAME id TO n", "ALTER TABLE other RENAME TO kept"],
        ["ALTER FUNCTION is_old RENAME TO is_past"],
        ["ALTER FUNCTION is_old RENAME TO gone; {create}; DROP FUNCTION gone"],
    ],
    ids=["column", "traded", "table", "function", "function_made_anew"],
)
def test_immutable_where_follows_renames(db, changes):
    create = "CREATE FUNCTION is_old(n int) RETURNS boolean IMMUTABLE RETURN n < 2"
    db.execute(create)
    db.create("kept", "TABLE items", immutable_where="is_old(kept.id) -- the first")
    for change in changes:
        db.execute(change.format(create=create))
    db.execute("DELETE FROM items WHERE id < 3")
    db.check("kept", "VALUES (1, 10), (3, 30)")


def test_a_dimension_follows_the_renames_of_its_own_columns(db):
    db.execute(f"{BOOKS}; SELECT freshet.create_dimension('dim', 'books', '{{id}}', '{{at}}', target_lag => 'manual')")
    db.execute("ALTER TABLE dim RENAME id TO number; ALTER TABLE dim RENAME valid_from TO since")
    assert db.rows("SELECT * FROM freshet.check_history('dim')") == []
    assert db.column("SELECT number FROM freshet.as_of(NULL::dim, '2026-03-01')") == [1]


VIA_SPARE = "ALTER TABLE items RENAME TO spare; ALTER TABLE spare RENAME TO goods"


@pytest.mark.parametrize(
    ("steps", "source"),
    [
        (f"{VIA_SPARE}; ALTER TABLE other RENAME TO spare; ALTER TABLE spare RENAME TO last", "goods"),
        (f"{VIA_SPARE}; ALTER TABLE other RENAME TO spare", "goods"),
        (f"{VIA_SPARE}; CREATE TABLE spare (LIKE goods); DROP TABLE spare", "goods"),
        (
            """CREATE SCHEMA second; ALTER TABLE other SET SCHEMA second; ALTER TABLE second.other RENAME TO items;
            ALTER SCHEMA public RENAME TO spare; ALTER SCHEMA spare RENAME TO first; SET search_path = first;
            ALTER SCHEMA second RENAME TO spare; ALTER SCHEMA spare RENAME TO last""",
            "first.items",
        ),
    ],
    ids=["passed_through", "kept", "scratch_table", "schemas"],
)
def test_a_temporary_name_passes_no_reader_on(db, readers, steps, source):
    db.execute("CREATE TABLE other AS SELECT 9 AS id, 9 AS qty")
    db.execute(steps)
    assert_all_right(db, source)
    assert ids(db) == [4]


def test_columns_that_pass_through_one_temporary_name_keep_their_readers(db, readers):
    steps = ["qty TO spare", "spare TO amount", "id TO spare", "spare TO number", "number TO id"]
    db.execute("; ".join(f"ALTER TABLE items RENAME {step}" for step in steps))
    assert_all_right(db, qty="amount")
    assert not is_stale(db)
    assert db.rows("SELECT id, amount FROM changes") == [(4, 0)]
    assert versions(db, 1, "amount") == [(10,)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize(
    "columns",
    ["1 AS farm_id, 4 AS goats, 30 AS sheep", "30 AS sheep, 1 AS farm_id", "0 AS x, 1 AS farm_id, 30 AS sheep"],
)
@pytest.mark.parametrize("rows", ["ONLY pens JOIN farms USING (farm)", "pens AS p (f), farms WHERE f = farm"])
def test_a_list_of_aliases_keeps_its_columns_in_a_source_that_is_made_again(db, kind, columns, rows):
    db.execute("CREATE TABLE pens (farm int, sheep int, goats int); CREATE TABLE farms AS SELECT 1 AS farm")
    db.create("flocks", f"SELECT sheep FROM {rows}")
    db.execute("ALTER TABLE pens RENAME farm TO farm_id")
    db.execute("DROP TABLE pens CASCADE")
    db.execute(f"CREATE {kind} pens AS SELECT {columns}")
    db.check("flocks", "VALUES (30)")
    db.assert_same("flocks", db.status("flocks").query)


@pytest.mark.parametrize(
    "changes",
    [
        ["ALTER FUNCTION gross RENAME TO old", "CREATE FUNCTION gross(int) RETURNS int IMMUTABLE RETURN $1 + 25"],
        ["ALTER TABLE items RENAME TO old", "CREATE TABLE items AS SELECT 9 AS id, 9 AS qty"],
        ["ALTER TABLE items RENAME qty TO old", "ALTER TABLE items ADD qty int"],
        ["CREATE SCHEMA lib", "ALTER OPERATOR ### (int, int) SET SCHEMA lib"],
    ],
    ids=["function", "table", "column", "operator"],
)
def test_a_table_equals_the_query_that_is_shown(db, changes):
    db.execute("""CREATE FUNCTION gross(int) RETURNS int IMMUTABLE RETURN $1 + 10;
        CREATE OPERATOR ### (leftarg = int, rightarg = int, function = int4pl)""")
    db.create("prices", "-- With tax.\nSELECT gross(qty) ### 1 AS price FROM items")
    for change in changes:
        db.execute(change)
    db.check("prices", "VALUES (21), (31), (41)")
    db.assert_same("prices", db.status("prices").query)
    assert db.status("prices").query.startswith("-- With tax.")


def test_a_query_stays_as_it_was_typed_through_a_swap(db):
    db.create("copied", "table items")
    db.execute("ALTER TABLE items RENAME TO old; CREATE TABLE items (LIKE old)")
    assert db.status("copied").query == "table items"


def test_only_a_cast_keeps_a_type_from_being_dropped(db):
    db.execute("CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE items ADD feel mood")
    db.create("copied", "SELECT feel, 'x::public.mood' AS note FROM items")
    db.create("constant", "SELECT 'glad'::mood::text AS word")
    db.execute("ALTER TABLE items ALTER feel TYPE text")
    with refused("2BP01"):
        db.execute("DROP TYPE mood")
    db.execute("DROP TABLE constant; DROP TYPE mood")
    db.check("copied")
