"""Types and values that are awkward to log, compare, group or index."""

import pytest

TYPES = """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE address AS (street text, number numeric);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE parcel AS (label json)"""

# Two values of each type.
GROUPABLE = {
    "mood": ("sad", "glad"),
    "positive": ("1", "2"),
    "positive[]": ("{1}", "{1,2}"),
    "address": ("(High,1)", "(,)"),
    "int[]": ("{}", "{{1,NULL},{3,4}}"),
    "jsonb": ("null", '{"a": [1]}'),
    "bytea": ("", r"\x00ff"),
    "char(3)": ("a", "京都"),
    "name": ("a", ""),
    "uuid": ("00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    "float8": ("NaN", "-Infinity"),
    "timestamptz": ("infinity", "0044-03-15 BC"),
    "int4range": ("empty", "[1,)"),
    "money": ("1", "-2.50"),
    "varbit": ("1", "10"),
    "tsvector": ("a b", "c"),
    "xid": ("1", "2"),
}
WITHOUT_EQUALITY = {
    "json": ('{"a":1}', '{"a": 1}'),
    "json[]": ("{1}", "{2,null}"),
    "point": ("(0,0)", "(0,1)"),
    "box": ("(0,0),(1,2)", "(0,0),(2,1)"),
    "parcel": ("(1)", "(2)"),
}


def changes(one, other):
    return [
        f"INSERT INTO t VALUES (1, '{one}'), (2, '{one}'), (3, '{other}'), (4, NULL), (5, NULL)",
        f"UPDATE t SET v = '{other}' WHERE id IN (1, 4)",
        "DELETE FROM t WHERE id IN (2, 3)",
        "UPDATE t SET v = NULL",
    ]


@pytest.mark.parametrize("type_", GROUPABLE)
def test_the_type_can_be_copied_grouped_and_joined(db, type_):
    db.execute(f"{TYPES}; CREATE TABLE t (id int, v {type_})")
    db.create("copied", "SELECT v FROM t")
    db.create("grouped", "SELECT v, count(*), count(v) AS known, max(id) FROM t GROUP BY v")
    db.create("joined", "SELECT a.id, v FROM t a JOIN t b USING (v)")
    db.check_each(changes(*GROUPABLE[type_]), "copied", "grouped", "joined")


@pytest.mark.parametrize("type_", WITHOUT_EQUALITY)
def test_a_type_without_equality_is_compared_by_its_contents(db, type_):
    db.execute(f"{TYPES}; CREATE TABLE t (id int, v {type_})")
    db.create("copied", "SELECT v FROM t")
    db.create("recomputed", "SELECT v FROM t", refresh_mode="full")
    for statement in changes(*WITHOUT_EQUALITY[type_]):
        db.check_each([statement], "copied")
        db.check("recomputed")
        assert db.work("copied", rebuild=True) == ("full", 0, 0)
    assert db.row("SELECT * FROM freshet.verify('copied')") == (0, 0)


def check_kept_apart(db, type_, one, other):
    db.execute(f"CREATE TABLE t (id int, v {type_}); INSERT INTO t VALUES (1, '{one}'), (2, '{other}')")
    db.create("copied", "SELECT v FROM t")
    db.create("grouped", "SELECT v, count(*) FROM t GROUP BY v")
    db.create("joined", "SELECT a.v AS a, b.v AS b FROM t a JOIN t b ON a.v = b.v")
    db.create("recomputed", "SELECT v FROM t", refresh_mode="full")
    assert db.column("SELECT count FROM grouped") == [2]
    for statement in ["DELETE FROM t WHERE id = 1", f"UPDATE t SET v = '{one}'"]:
        db.check_each([statement], "copied", "grouped", "joined")
        db.check("recomputed")

    # While both are there, either may stand for the group.
    db.execute(f"INSERT INTO t VALUES (3, '{other}')")
    db.refresh("grouped")
    assert db.column("SELECT count FROM grouped") == [2]
    db.check_each(["DELETE FROM t WHERE id = 2"], "copied", "grouped", "joined")


@pytest.mark.parametrize(
    ("type_", "one", "other"),
    [
        ("numeric", "1.0", "1.00"),
        ("interval", "1 day", "24 hours"),
        ("float8", "0", "-0"),
        ("bpchar", "a", "a  "),
        ("jsonb", "[1.0]", "[1.00]"),
        ("numeric[]", "{1.0}", "{1.00}"),
    ],
)
def test_values_that_are_equal_but_not_identical_are_kept_apart(db, type_, one, other):
    check_kept_apart(db, type_, one, other)


def test_an_extensions_type_is_grouped_by_its_own_equality(db):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'citext'"):
        pytest.skip("citext is not installed")
    db.execute("CREATE EXTENSION citext")
    check_kept_apart(db, "citext", "Ann", "ANN")


@pytest.fixture
def icu(db):
    db.skip_without_icu()


def test_a_nondeterministic_collation_groups_what_it_calls_equal(db, icu):
    db.execute("CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    check_kept_apart(db, "text COLLATE any_case", "Ann", "ANN")


def test_collations_of_columns_and_expressions_hold_in_a_refresh(db, icu):
    db.execute('CREATE TABLE t (id int, v text COLLATE "en-x-icu", plain text)')
    db.create("filtered", "SELECT upper(v) FROM t WHERE v < 'B'")
    db.create("extremes", "SELECT min(v), max(v COLLATE \"C\"), string_agg(v, '' ORDER BY v) FROM t")
    db.create(
        "nested", """SELECT min(w) FROM (SELECT plain COLLATE "en-x-icu" AS w FROM t GROUP BY 1) s WHERE w < 'D'"""
    )
    statements = ["INSERT INTO t VALUES (1, 'a', 'a'), (2, 'B', 'B'), (3, 'ä', 'ä')", "DELETE FROM t WHERE id = 1"]
    db.check_each(statements, "filtered", "extremes", "nested")


def test_a_domains_constraints_are_not_applied_to_old_rows_or_to_other_readers(db):
    db.execute("""CREATE DOMAIN code AS text NOT NULL; CREATE TABLE t (id int, v code);
        INSERT INTO t VALUES (1, 'old')""")
    db.create("ids", "SELECT id FROM t")
    db.execute("INSERT INTO t VALUES (2, 'old')")
    db.create("lengths", "SELECT length(v) FROM t")
    db.execute("UPDATE t SET v = 'newer'; ALTER DOMAIN code ADD CHECK (VALUE <> 'old')")
    db.check("ids")
    db.check("lengths")


def test_an_enum_may_gain_a_value(db):
    db.execute(f"{TYPES}; CREATE TABLE t (v mood); INSERT INTO t VALUES ('glad')")
    db.create("lowest", "SELECT min(v) FROM t")
    db.execute("ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad'")
    db.check_each(["INSERT INTO t VALUES ('fine')"], "lowest")


def noise(seed, length):
    """SQL for text that does not compress."""
    return f"(SELECT string_agg(md5(n || '{seed}'), '') FROM generate_series(1, {length // 32}) n)"


@pytest.mark.parametrize("storage", ["EXTERNAL", "EXTENDED"])
def test_toasted_values_outlive_their_source_rows(db, storage):
    db.execute(f"CREATE TABLE t (id int, body text); ALTER TABLE t ALTER body SET STORAGE {storage}")
    db.create("copied", "TABLE t")
    db.create("hashed", "SELECT md5(body) FROM t")
    insert = f"INSERT INTO t VALUES (1, {noise(1, 200_000)}), (2, repeat('ab', 200000)), (3, repeat('c', 5000))"
    db.check_each([insert], "copied", "hashed")
    db.execute(
        "UPDATE t SET id = 9 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET body = body || '!' WHERE id = 3"
    )
    db.execute("VACUUM t")
    db.check_each(["SELECT", "DELETE FROM t"], "copied", "hashed")


def test_a_value_is_the_same_whether_or_not_it_is_compressed(db):
    db.execute("CREATE TABLE t (id int, body text); INSERT INTO t VALUES (1, repeat('a', 9000))")
    db.execute("ALTER TABLE t ALTER body SET STORAGE EXTERNAL; INSERT INTO t VALUES (2, repeat('a', 9000))")
    db.create("copied", "SELECT body FROM t")
    db.execute("UPDATE t SET body = repeat('a', 9000)")
    assert db.work("copied")[1:] == (0, 0)
    db.check_each(["DELETE FROM t WHERE id = 1"], "copied")


def test_a_key_may_be_too_long_for_an_index(db):
    long = noise(1, 20_000)
    db.execute(f"CREATE TABLE t (id int, k text); INSERT INTO t VALUES (1, {long} || 'a')")
    db.create("grouped", "SELECT k, count(*), max(id) FROM t GROUP BY k")
    db.create("counted", "SELECT count(DISTINCT k) FROM t")
    statements = [f"INSERT INTO t VALUES (2, {long} || 'a'), (3, {long} || 'b')", "DELETE FROM t WHERE id > 1"]
    db.check_each(statements, "grouped", "counted")


def test_null_is_a_key_like_any_other_in_each_position(db):
    db.execute("CREATE TABLE t (a int, b text, c int[], v int)")
    db.create("grouped", "SELECT a, b, c, sum(v), max(v) FROM t GROUP BY a, b, c")
    insert = """INSERT INTO t SELECT a, b, c, v FROM (VALUES (0), (NULL)) a (a), (VALUES (''), (NULL)) b (b),
        (VALUES ('{}'::int[]), ('{NULL}'), (NULL)) c (c), generate_series(1, 2) v"""
    deletes = [f"DELETE FROM t WHERE {rows}" for rows in ("a IS NULL AND v = 2", "b IS NULL", "c IS NOT NULL")]
    db.check_each([insert, *deletes], "grouped")


def test_a_table_may_have_hundreds_of_columns_and_more_keys_than_an_index_takes(db):
    columns = [f"c{number}" for number in range(400)]
    keys = ", ".join(columns[:40])
    db.execute(f"CREATE TABLE t ({', '.join(f'{column} int DEFAULT 1' for column in columns)})")
    db.create("copied", "TABLE t")
    db.create("grouped", f"SELECT {keys}, sum(c399) FROM t GROUP BY {keys}")
    statements = ["INSERT INTO t (c39) VALUES (1), (1), (2), (NULL)", "UPDATE t SET c399 = 5 WHERE c39 = 1"]
    db.check_each(statements, "copied", "grouped")
