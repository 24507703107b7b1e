"""`verify` and `diff` accept every valid answer to a query, and no wrong one."""

import pytest

SCORES = """CREATE TABLE scores (id int PRIMARY KEY, team int, points int, name text, fee numeric, weight float8);
    INSERT INTO scores VALUES (1, 1, 10, 'ann', 1.0, 0.1), (2, 1, 10, 'bob', 1.00, 0.2), (3, 1, 30, 'cy', 2, 0.3),
        (4, 2, 5, 'dee', 2.0, 0.3), (5, 2, 10, 'eve', 3, 0.3), (6, 3, 50, 'gus', 5, 0.7);
    CREATE VIEW firsts AS SELECT DISTINCT ON (team) team, name FROM scores ORDER BY team, points"""
IN_TEAM = "OVER (PARTITION BY team ORDER BY points)"

# Each query, with statements that each make the table wrong.
CASES = {
    "SELECT name FROM scores ORDER BY points LIMIT 2": [
        "UPDATE result SET name = 'cy' WHERE name <> 'dee'",
        "DELETE FROM result WHERE name <> 'dee'",
        "INSERT INTO result SELECT min(name) FROM scores WHERE points = 10 AND name NOT IN (TABLE result)",
    ],
    "SELECT name FROM scores ORDER BY points LIMIT 2 OFFSET 3": ["UPDATE result SET name = 'dee' WHERE name <> 'cy'"],
    "SELECT id FROM scores LIMIT 3": ["UPDATE result SET id = 1", "UPDATE result SET id = id + 10"],
    "TABLE firsts": ["UPDATE result SET name = 'cy' WHERE team = 1", "DELETE FROM result WHERE team = 1"],
    "SELECT name, fee FROM firsts JOIN scores USING (name)": ["UPDATE result SET fee = 9 WHERE name < 'c'"],
    "SELECT id, firsts.team FROM scores LEFT JOIN firsts USING (name)": ["UPDATE result SET team = 2 WHERE id = 1"],
    "SELECT id, name IN (SELECT name FROM firsts) AS is_first FROM scores": ["UPDATE result SET is_first = true"],
    "SELECT team, max(name) FROM firsts GROUP BY team": ["UPDATE result SET max = 'x' WHERE team = 2"],
    "SELECT name FROM firsts UNION ALL SELECT 'all'": ["DELETE FROM result WHERE name IN ('ann', 'bob')"],
    "SELECT id, (SELECT name FROM scores b WHERE b.points < a.points ORDER BY points DESC LIMIT 1) FROM scores a": [
        "UPDATE result SET name = 'dee' WHERE id = 3"
    ],
    f"SELECT name, row_number() {IN_TEAM} AS n FROM scores": [
        "UPDATE result SET n = 1 WHERE name < 'c'",
        "UPDATE result SET n = 3 WHERE name = 'ann'",
    ],
    f"SELECT name, row_number() {IN_TEAM} AS n FROM scores QUALIFY n = 1": ["UPDATE result SET n = 2 WHERE name < 'c'"],
    f"SELECT name, lag(name) {IN_TEAM}, lead(id, 2) {IN_TEAM} FROM scores": [
        "UPDATE result SET lag = 'dee' WHERE name = 'cy'",
        "UPDATE result SET lag = 'cy' WHERE name = 'eve'",
        "UPDATE result SET lag = name WHERE name = 'ann'",
    ],
    f"SELECT id, first_value(name) {IN_TEAM}, last_value(name) {IN_TEAM}, ntile(3) {IN_TEAM} FROM scores": [
        "UPDATE result SET first_value = 'cy' WHERE id = 3"
    ],
    "SELECT id, sum(id) OVER (ORDER BY points ROWS UNBOUNDED PRECEDING) FROM scores": [
        "UPDATE result SET sum = 0 WHERE id = 3"
    ],
    "SELECT team, array_agg(id), string_agg(name, ', '), json_agg(name) FROM scores GROUP BY team": [
        "UPDATE result SET array_agg = '{1, 2, 2}' WHERE team = 1",
        "UPDATE result SET string_agg = 'ann, bob' WHERE team = 1",
    ],
    "SELECT team, string_agg(name, '' ORDER BY points) FILTER (WHERE id < 6) FROM scores GROUP BY team": [
        "UPDATE result SET string_agg = 'evedee' WHERE team = 2"
    ],
    """SELECT array_agg(id ORDER BY points DESC) FILTER (WHERE id <> 3) AS ids, cardinality(array_agg(id)),
           jsonb_agg(jsonb_build_object('a', id, 'b', team)), jsonb_object_agg(team, id) FROM scores""": [
        "UPDATE result SET ids = '{4, 1, 2, 5, 6}'",
        "UPDATE result SET cardinality = 7",
        "UPDATE result SET jsonb_agg = translate(jsonb_agg::text, 'ab', 'ba')::jsonb",
        "UPDATE result SET jsonb_agg = '1'",
        "UPDATE result SET jsonb_object_agg = '{}'",
    ],
    "SELECT team, count(*) FROM (SELECT * FROM scores ORDER BY points LIMIT 2) AS few GROUP BY team": [
        "UPDATE result SET count = 1000"
    ],
    "SELECT max(fee) + 1 AS more FROM scores WHERE id < 3": ["UPDATE result SET more = 3"],
    "SELECT ARRAY(SELECT id FROM scores) AS ids": ["UPDATE result SET ids = '{1}'"],
    "SELECT team, freshet.any_value(name), mode() WITHIN GROUP (ORDER BY fee) FROM scores GROUP BY team": [
        "UPDATE result SET any_value = 'gus'"
    ],
    "SELECT fee, count(*), max(fee) FROM scores GROUP BY fee": [
        "UPDATE result SET count = 3 WHERE fee = 1",
        "UPDATE result SET fee = 1.5 WHERE fee = 1",
    ],
    "SELECT team, sum(weight), stddev(weight), round(sum(weight)::numeric, 20) FROM scores GROUP BY team": [
        "UPDATE result SET sum = sum + 1e-12 WHERE team = 1",
        "UPDATE result SET round = 0.61 WHERE team = 1",
    ],
    "SELECT team, sum(weight) FROM scores GROUP BY team ORDER BY 2 LIMIT 1": [
        "UPDATE result SET (team, sum) = (3, 0.7)"
    ],
    """WITH RECURSIVE teams AS (SELECT 1 AS team UNION SELECT team + 1 FROM teams WHERE team < 2)
       SELECT DISTINCT fee FROM scores WHERE team IN (TABLE teams)""": ["UPDATE result SET fee = 5 WHERE fee = 1"],
}

ALLOW_WRITES = (
    "CREATE OR REPLACE FUNCTION freshet.refuse_write() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
)


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_another_valid_answer_is_accepted_and_a_wrong_row_is_not(db, mode):
    db.execute(f"{SCORES}; {ALLOW_WRITES}")
    for number, query in enumerate(CASES):
        db.create(f"result_{number}", query, refresh_mode=mode)
    # The rows change places, which no trigger sees. So PostgreSQL now breaks the ties the other way.
    db.execute("CREATE INDEX backwards ON scores (id DESC); CLUSTER scores USING backwards")
    faults, same_answers = [], []
    for number, (query, mistakes) in enumerate(CASES.items()):
        name = f"result_{number}"
        if db.row("SELECT * FROM freshet.verify(%s)", [name]) != (0, 0) or db.rows("SELECT freshet.diff(%s)", [name]):
            faults.append(("false alarm", query))
        if not db.difference(name, db.value("SELECT freshet.translate(%s)", [query])) and mode == "full":
            same_answers.append(query)
        for mistake in mistakes:
            with db.transaction(force_rollback=True):
                db.execute(mistake.replace("result", name))
                if db.row("SELECT * FROM freshet.verify(%s)", [name]) == (0, 0):
                    faults.append(("not found", mistake))
    assert not faults, "\n".join(map(str, faults))
    # Some plans break a tie as they did before. If many did, the test would show nothing.
    assert len(same_answers) <= 2, same_answers


@pytest.mark.parametrize(
    ("value", "wrong"),
    [("sum(id) OVER (ORDER BY points ROWS 1 PRECEDING)", "99999"), ("lag(name) OVER (ORDER BY points) || '!'", "'x'")],
)
def test_a_value_that_cannot_be_checked_is_told_unless_the_program_confirms_it(db, value, wrong):
    db.execute(f"{SCORES}; {ALLOW_WRITES}")
    db.create("result", f"SELECT id, {value} AS open FROM scores")
    db.execute("CREATE INDEX backwards ON scores (id DESC); CLUSTER scores USING backwards")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert (db.row("SELECT * FROM freshet.verify('result')"), notices) == ((0, 0), [])
    db.execute(f"CLUSTER scores USING scores_pkey; UPDATE result SET open = {wrong} WHERE id IN (1, 2)")
    db.execute("SELECT freshet.verify('result'); SELECT freshet.diff('result')")
    assert [notice.replace("public.", "") for notice in notices] == 2 * [
        "2 rows of result could not be checked in full, in: open"
    ]


def test_either_spelling_of_a_key_that_ignores_case_is_accepted(db):
    db.execute("CREATE EXTENSION citext; CREATE TABLE names AS SELECT unnest('{ann,ANN}'::citext[]) AS name")
    db.execute(ALLOW_WRITES)
    db.create("result", "SELECT name, max(name) FROM names GROUP BY name")
    for spelling, mismatch in [("ann", (0, 0)), ("ANN", (0, 0)), ("bob", (1, 1))]:
        db.execute("UPDATE result SET name = %s, max = %s", [spelling, spelling])
        assert db.row("SELECT * FROM freshet.verify('result')") == mismatch
