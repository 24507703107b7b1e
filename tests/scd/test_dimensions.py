"""A dimension follows from its events, in whatever order they arrive."""

import random
from collections import Counter

import pytest

from harness.connection import refused
from harness.versions import ADDED, columns, day


@pytest.fixture
def events(db):
    db.execute("CREATE TABLE events (id text, at timestamp, seq int, op text, city text, tier text)")


def create_dimension(db, options="", changelog="events"):
    db.execute(
        f"""SELECT freshet.create_dimension('dim', %s, '{{id}}', '{{at,seq}}', delete_when => $$op = 'D'$$,
                                                   target_lag => 'manual' {options and ", " + options})""",
        [changelog],
    )


def send(db, rows):
    db.cursor().executemany("INSERT INTO events VALUES (%s, %s, %s, %s, %s, %s)", rows)


def moves(db, *changes):
    """Sends key A's (day, seq, city) events, where no city means a delete, and gives its versions by day."""
    send(db, [("A", day(at), seq, "U" if city else "D", city, None) for at, seq, city in changes])
    db.refresh("dim")
    return db.rows("SELECT city, extract(day FROM valid_from), extract(day FROM valid_to) FROM dim ORDER BY valid_from")


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        pytest.param(
            (5, 1, "Denver"), [("Boston", 2, 5), ("Denver", 5, 8), ("Austin", 8, None)], id="splits a version"
        ),
        pytest.param((1, 1, "Salem"), [("Salem", 1, 2), ("Boston", 2, 8), ("Austin", 8, None)], id="comes before all"),
        pytest.param((5, 1, "Austin"), [("Boston", 2, 5), ("Austin", 5, None)], id="moves a start back"),
        pytest.param((5, 1, "Boston"), [("Boston", 2, 8), ("Austin", 8, None)], id="repeats the value"),
        pytest.param((8, 2, "Reno"), [("Boston", 2, 8), ("Reno", 8, None)], id="wins a tie"),
        pytest.param((8, 0, "Reno"), [("Boston", 2, 8), ("Austin", 8, None)], id="loses a tie"),
        pytest.param((8, 2, "Boston"), [("Boston", 2, None)], id="undoes a version"),
        pytest.param((5, 1, None), [("Boston", 2, 5), ("Austin", 8, None)], id="deletes in the past"),
        pytest.param((9, 1, None), [("Boston", 2, 8), ("Austin", 8, 9)], id="deletes"),
    ],
)
def test_a_late_event(db, events, late, expected):
    create_dimension(db)
    assert moves(db, (2, 1, "Boston"), (8, 1, "Austin")) == [("Boston", 2, 8), ("Austin", 8, None)]
    assert moves(db, late) == expected


def test_a_replay_writes_nothing(db, events):
    create_dimension(db)
    moves(db, (2, 1, "Boston"), (8, 1, "Austin"), (9, 1, None))
    db.execute("INSERT INTO events TABLE events")
    assert db.rows("SELECT rows_inserted, rows_deleted FROM freshet.refresh('dim')") == [(0, 0)]


def test_a_dimension_follows_corrections_to_its_changelog(db, events):
    create_dimension(db, changelog="SELECT * FROM events WHERE city <> 'Nowhere'")
    moves(db, (2, 1, "Boston"), (4, 1, "Denver"), (6, 1, "Reno"), (8, 1, "Austin"))
    db.execute("DELETE FROM events WHERE city = 'Denver'; UPDATE events SET city = 'Nowhere' WHERE city = 'Reno'")
    assert moves(db) == [("Boston", 2, 8), ("Austin", 8, None)]


def test_dimension_columns_and_surrogate_keys(db, events):
    create_dimension(db)
    moves(db, (2, 1, "Boston"), (8, 1, "Austin"))
    db.execute(
        "SELECT freshet.create_dimension('latest', 'events', '{id}', '{at}', scd_type => 1, target_lag => 'manual')"
    )
    assert columns(db, "latest") == columns(db, "events")
    assert set(columns(db, "dim")) == set(columns(db, "events")) | ADDED
    assert (
        db.rows("SELECT version_sk = md5(id || '-' || valid_from), durable_sk = md5(id) FROM dim") == [(True, True)] * 2
    )


@pytest.mark.parametrize(
    ("row", "names"),
    [
        pytest.param((None, day(3), 7001, "U", "Bad", None), "7001", id="key"),
        pytest.param(("K-17", None, 1, "U", "Bad", None), "K-17", id="sequence"),
        pytest.param(("K-17", day(3), None, "U", "Bad", None), "K-17", id="tie breaker"),
    ],
)
def test_a_null_fails_the_refresh_and_names_the_row(db, events, row, names):
    create_dimension(db)
    send(db, [row])
    with refused("23502", [names]):
        moves(db, (2, 1, "Boston"))
    assert db.rows("TABLE dim") == []
    db.execute("DELETE FROM events WHERE city = 'Bad'")
    assert moves(db) == [("Boston", 2, None)]


def expected_versions(arrived, tracked, ignore_nulls):
    """The oracle: applies the distinct events in sequence order, and returns (id, city, tier, from, to) rows."""
    state, timeline = {}, {}
    for key, at, _, op, city, tier in sorted(set(arrived), key=lambda event: event[:3]):
        kept = (ignore_nulls and state.get(key)) or {}
        state[key] = None if op == "D" else {"city": city or kept.get("city"), "tier": tier or kept.get("tier")}
        timeline[key, at] = state[key]
    versions, current = [], {}
    for (key, at), row in timeline.items():
        last = current.pop(key, None)
        if last and row and all(last[column] == row[column] for column in tracked):
            last.update(row)
            current[key] = last
            continue
        if last:
            last["to"] = at
        if row:
            current[key] = {"id": key, **row, "from": at, "to": None}
            versions.append(current[key])
    return [tuple(version.values()) for version in versions]


@pytest.mark.parametrize("draw", range(2))
@pytest.mark.parametrize("ignore_nulls", [False, True], ids=["nulls count", "ignore_nulls"])
@pytest.mark.parametrize(
    ("scd_type", "option", "tracked"),
    [
        pytest.param(1, "", [], id="type 1"),
        pytest.param(2, "except_columns => '{op}',", ["city", "tier"], id="type 2"),
        pytest.param(2, "track_columns => '{city}',", ["city"], id="type 2, track_columns"),
    ],
)
def test_arrival_order_does_not_matter(db, events, scd_type, option, tracked, ignore_nulls, draw):
    rng = random.Random(draw)
    slots = [(key, day(at), seq) for key in "ABCDEF" for at in range(1, 13) for seq in (1, 2, 10)]
    log = [
        (*slot, rng.choice("IUUUUD"), rng.choice(["Oslo", "Lima", None]), rng.choice(["free", "paid", None]))
        for slot in rng.sample(slots, 90)
    ]
    log += rng.choices(log, k=30)
    rng.shuffle(log)
    send(db, log[:20])
    create_dimension(db, f"{option} scd_type => {scd_type}, ignore_nulls => {ignore_nulls}")
    for end in range(30, len(log) + 1, 10):
        send(db, log[end - 10 : end])
        assert db.refresh("dim").action == "incremental"
        versions = expected_versions(log[:end], tracked, ignore_nulls)
        if scd_type == 1:
            found, expected = db.rows("SELECT id, city, tier FROM dim"), [row[:3] for row in versions if not row[4]]
        else:
            found = db.rows("SELECT id, city, tier, valid_from, valid_to, is_current FROM dim")
            expected = [(*row, not row[4]) for row in versions]
        assert Counter(found) == Counter(expected), f"after {end} events"


@pytest.mark.parametrize("options", ["scd_type => 1", "scd_type => 2", "ignore_nulls => true"])
@pytest.mark.parametrize("op", ["U", "D"])
def test_a_conflict_is_found_among_events_that_a_later_one_replaces(db, events, options, op):
    create_dimension(db, options)
    send(db, [("A", day(2), 1, op, "Boston", None), ("A", day(2), 1, op, "Reno", None)])
    send(db, [("A", day(2), 2, "U", "Denver", None)])
    for rebuild in [False, True]:
        with refused("23505", ["(A, "]):
            db.refresh("dim", rebuild)


def test_different_events_in_one_place_fail_unless_they_differ_in_what_is_left_out(db, events):
    create_dimension(db, "except_columns => '{tier,seq}'")
    send(db, [("A", day(2), 1, "U", "Boston", "gold")])
    assert moves(db, (2, 1, "Boston")) == [("Boston", 2, None)]
    with refused("23505", ["(id, at, seq)=(A, 2021-01-02 00:00:00, 1)", "dim"]):
        moves(db, (2, 1, "Denver"))


def test_replacing_keeps_one_index_for_joins(db, events):
    create_dimension(db)
    moves(db, (2, 1, "Boston"), (4, 1, "Denver"))
    create_dimension(db, "or_replace => true, track_columns => '{tier}'")
    assert moves(db) == [("Denver", 2, None)]
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'dim' AND indexdef ~ 'id, valid_from.$'") == 1


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "word"),
    [
        ("'{}', '{at}'", "22023", "key"),
        ("'{id}', '{id}'", "22023", "sequence_by"),
        ("'{id}', '{when}'", "42703", "when"),
        ("'{id}', '{at}', scd_type => 3", "22023", "1, 2"),
        ("'{id}', '{at}', scd_type => 1, track_columns => '{city}'", "22023", "track_columns"),
        ("'{id}', '{at}', delete_when => 'op'", "22023", "delete_when"),
        ("'{id}', '{at}', except_columns => '{id}'", "22023", "except_columns"),
        ("'{id}', '{at}', track_columns => '{op}', except_columns => '{op}'", "22023", "track_columns"),
        ("""'{id}', '{at}', column_names => '{"valid_to": "city"}' """, "42701", "city"),
    ],
)
def test_bad_arguments_are_refused(db, events, arguments, sqlstate, word):
    with refused(sqlstate, [word]):
        db.execute(f"SELECT freshet.create_dimension('dim', 'events', {arguments})")


def test_an_open_version_that_does_not_start_before_the_open_end_has_no_end(db, events):
    create_dimension(db, f"valid_to_current => $$'{day(9)}'$$")
    assert moves(db, (2, 1, "Boston"), (5, 1, "Denver")) == [("Boston", 2, 5), ("Denver", 5, 9)]
    assert moves(db, (9, 1, "Austin")) == [("Boston", 2, 5), ("Denver", 5, 9), ("Austin", 9, None)]
    assert db.rows("SELECT * FROM freshet.check_history('dim')") == []


@pytest.mark.parametrize("options", ["ignore_nulls => true", "valid_to_current => '9999-12-31'"])
def test_no_value_is_cut_to_a_type_that_the_changelog_has_outgrown(db, events, options):
    db.execute("ALTER TABLE events ALTER at TYPE date, ALTER city TYPE varchar(4)")
    create_dimension(db, options)
    db.execute("ALTER TABLE events ALTER at TYPE timestamp, ALTER city TYPE text")
    early, late = day(1).replace(hour=9), day(1).replace(hour=10)
    send(db, [("A", early, 1, "U", "Boston", None), ("A", late, 1, "U", "Denver", None)])
    db.refresh("dim")
    assert db.rows("SELECT city, valid_from FROM dim ORDER BY 2") == [("Boston", early), ("Denver", late)]
    assert db.value("SELECT valid_to FROM dim WHERE NOT is_current") == late


def test_the_open_end_is_not_of_a_domain_that_refuses_null(db, events):
    db.execute("CREATE DOMAIN moment AS timestamp NOT NULL; ALTER TABLE events ALTER at TYPE moment")
    create_dimension(db)
    assert moves(db, (2, 1, "Boston")) == [("Boston", 2, None)]
    assert db.value("SELECT pg_typeof(valid_to)::text FROM dim") == "timestamp without time zone"
