"""Values that are the same count as the same, whatever is compressed or left unset in their bytes."""

import pytest

PAPERS = """
    CREATE TYPE card AS (id int, summary text); CREATE TYPE note AS (body json); CREATE TYPE box_file AS (cards card[]);
    CREATE DOMAIN checked_card AS card; CREATE TYPE card_range AS RANGE (subtype = card);
    CREATE TABLE papers (id int, summary text, extra json, body text);
    INSERT INTO papers SELECT n, repeat('ab', 3000), to_json(repeat('cd', 3000)),
        (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) FROM generate_series(1, 4) n"""

CARD = "ROW(id, summary)::card"
VALUES = [
    CARD,
    "ROW(id, body)::card",
    "ROW(extra)::note",
    "papers",
    f"{CARD}::checked_card",
    f"ARRAY[[{CARD}, NULL]]",
    f"ROW(ARRAY[{CARD}])::box_file",
    f"card_range({CARD}, NULL)",
    f"card_multirange(card_range({CARD}, NULL))",
]


def check_forms(db, source, value, changes):
    columns = f"{value} AS v FROM {source}"
    db.create("copied", f"SELECT {columns}")
    db.create("windowed", f"SELECT lag(id) OVER (ORDER BY id), {columns}")
    db.create("recomputed", f"SELECT id, {columns}", refresh_mode="full")
    for change in changes:
        db.check_each([change], "copied", "windowed")
        db.check("recomputed")
        for name in "copied", "windowed", "recomputed":
            assert db.row("SELECT * FROM freshet.verify(%s)", [name]) == (0, 0)
            assert db.work(name, rebuild=True) == ("full", 0, 0)


@pytest.mark.parametrize("value", VALUES)
def test_a_row_value_is_the_same_whether_or_not_its_fields_are_compressed(db, value):
    db.execute(PAPERS)
    db.create("sizes", "SELECT length(body) FROM papers")
    changes = ["DELETE FROM papers WHERE id = 1", "UPDATE papers SET id = 7, summary = summary || '' WHERE id = 2"]
    check_forms(db, "papers", value, changes)


def test_a_row_value_with_a_compressed_field_is_one_group(db):
    db.execute(PAPERS)
    db.create("sizes", "SELECT length(body) FROM papers")
    db.create("result", "SELECT ROW(0, summary)::card, count(*) FROM papers GROUP BY 1")
    db.check_each(["DELETE FROM papers WHERE id = 1"], "result")


@pytest.mark.parametrize(
    "value", ["box2d(place)", "ARRAY[box2d(place)]", "ROW(box2d(place))::extent", "box3d(place)", "place::geography"]
)
def test_a_postgis_value_is_the_same_each_time_it_is_computed(db, value):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'postgis'"):
        pytest.skip("PostGIS is not installed")
    db.execute("""CREATE EXTENSION postgis; CREATE TYPE extent AS (bounds box2d);
        CREATE TABLE wells AS SELECT n AS id, ST_Point(n / 7.0, n) AS place FROM generate_series(1, 20) n""")
    changes = ["UPDATE wells SET place = ST_Point(0, 0) WHERE id = 1", "DELETE FROM wells WHERE id % 2 = 0"]
    check_forms(db, "wells", value, changes)
