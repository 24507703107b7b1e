"""`diff` shows how a table differs from a query, and changes nothing."""

import pytest

from harness.connection import refused


@pytest.fixture(autouse=True)
def result(db):
    db.execute("CREATE TABLE parcels (id int, grams int); INSERT INTO parcels VALUES (1, 10), (2, 20)")
    db.create("result", "SELECT id, 100 / grams AS share FROM parcels")


def diff(db, query=None, name="result"):
    return db.rows("SELECT * FROM freshet.diff(%s, %s)", [name, query])


def test_pending_changes_differ_from_the_own_query_and_stay_pending(db):
    db.execute("INSERT INTO parcels VALUES (1, 10), (1, 10); DELETE FROM parcels WHERE id = 2")
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        assert diff(db) == [("extra", {"id": 2, "share": 5})] + 2 * [("missing", {"id": 1, "share": 10})]
    assert db.work("result") == ("incremental", 2, 1)
    assert diff(db) == []


def test_pending_changes_are_no_part_of_an_edit(db):
    db.execute("INSERT INTO parcels VALUES (3, 50), (3, 50)")
    assert diff(db, "SELECT id, 100 / grams AS share FROM parcels") == []
    assert diff(db, "SELECT DISTINCT id, 100 / grams AS share FROM parcels") == [("extra", {"id": 3, "share": 2})]


def test_an_edit_that_mends_a_failure_is_compared_with_the_stored_rows(db):
    db.execute("INSERT INTO parcels VALUES (3, 0)")
    assert diff(db, "SELECT id, 100 / nullif(grams, 0) AS share FROM parcels") == [
        ("missing", {"id": 3, "share": None})
    ]


def test_columns_are_known_by_their_names(db):
    assert diff(db, "SELECT (100 / grams)::bigint AS share, id::numeric FROM parcels") == []
    for columns, row in [
        ("id", {"id": 1}),
        ("id::text", {"id": "1"}),
        ("id, 10 AS share, grams", {"id": 1, "share": 10, "grams": 10}),
    ]:
        changes = diff(db, f"SELECT {columns} FROM parcels WHERE id = 1")
        assert changes == [("extra", {"id": 1, "share": 10}), ("extra", {"id": 2, "share": 5}), ("missing", row)]


def test_a_table_is_compared_before_it_has_followed_a_new_type(db):
    db.execute("ALTER TABLE parcels ALTER id TYPE bigint; INSERT INTO parcels VALUES (3, 50)")
    assert diff(db) == [("missing", {"id": 3, "share": 2})]


def test_values_need_no_equality_and_the_time_of_a_change_is_left_out(db):
    query = "SELECT to_json(id) AS doc, point(id, 0) AS spot, now() AS changed FROM parcels"
    db.create("shapes", query)
    assert diff(db, name="shapes") == []
    db.execute("DELETE FROM parcels WHERE id = 2")
    assert diff(db, name="shapes") == [("extra", {"doc": 2, "spot": "(2,0)"})]
    assert diff(db, f"{query} WHERE id > 1", "shapes") == [("extra", {"doc": 1, "spot": "(1,0)"})]


def test_the_other_query_has_the_dialect_and_the_settings_of_the_table(db):
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.create("days", "SELECT id, to_timestamp(80000)::date AS day FROM parcels")
    db.execute("SET TimeZone = 'UTC'")
    edited = (
        "SELECT * EXCEPT (grams), to_timestamp(80000)::date AS day FROM parcels QUALIFY rank() OVER (ORDER BY id) = 1"
    )
    assert diff(db, edited, "days") == [("extra", {"id": 2, "day": "1970-01-02"})]


def test_immutable_rows_do_not_differ(db):
    db.create("frozen", "TABLE parcels", immutable_where="id = 1")
    db.execute("UPDATE parcels SET grams = 0 WHERE id = 1")
    assert diff(db, name="frozen") == []
    assert [data["id"] for _, data in diff(db, "SELECT id, grams + 1 AS grams FROM parcels", "frozen")] == [2, 2]


def test_the_other_query_runs_as_the_caller_and_cannot_write(db, connect):
    owner = connect("shipper")
    db.execute("GRANT CREATE ON SCHEMA public TO shipper; CREATE SEQUENCE counter")
    owner.create("callers", "SELECT current_user::text AS who", refresh_mode="auto")
    assert diff(db, "SELECT current_user::text AS who", "callers") == [
        ("extra", {"who": "shipper"}),
        ("missing", {"who": "postgres"}),
    ]
    with refused("42501"):
        diff(owner, "TABLE parcels", "callers")
    with refused("42501", ["owner"]):
        diff(owner)
    with refused("25006"):
        diff(db, "SELECT nextval('counter')")
    with refused(naming=["SELECT"]):
        diff(db, "DELETE FROM parcels")
