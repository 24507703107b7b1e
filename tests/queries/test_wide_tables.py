"""A query of very many columns that is accepted can be refreshed."""

import pytest

from harness.connection import refused
from harness.cost import rows_read


def create_answers(db, width, type_="int"):
    columns = ", ".join(f"q{n} {type_} DEFAULT '{n % 7}'" for n in range(width))
    db.execute(f"SET jit = off; CREATE TABLE answers (id int, survey int, {columns})")
    db.execute("INSERT INTO answers (id, survey) VALUES (1, 1), (2, NULL)")


CHANGES = [
    "INSERT INTO answers (id, survey, q0) VALUES (3, 1, '9'), (4, 2, NULL), (5, NULL, '4')",
    "DELETE FROM answers WHERE id IN (1, 4)",
    "DELETE FROM answers",
]


def outputs(call, width):
    return ", ".join(f"{call.format(f'q{n}')} AS q{n}" for n in range(width))


@pytest.mark.parametrize(
    ("call", "type_", "width"),
    [
        ("sum({})", "int", 900),
        ("sum({})", "numeric", 420),
        ("avg({})", "int", 300),
        ("avg({})", "interval", 300),
        ("count({})", "int", 700),
        ("max({})", "int", 800),
    ],
)
def test_hundreds_of_aggregates_are_incremental(db, call, type_, width):
    create_answers(db, width, type_)
    db.create("grouped", f"SELECT survey, {outputs(call, width)} FROM answers GROUP BY survey")
    db.create("overall", f"SELECT {outputs(call, width)} FROM answers")
    db.check_each(CHANGES, "grouped", "overall")


def test_hundreds_of_sums_do_not_read_their_group_again(db):
    create_answers(db, 300)
    db.create("result", f"SELECT survey, {outputs('sum({})', 300)} FROM answers GROUP BY survey")
    assert rows_read(db, CHANGES[0], ["answers"]) == 0


def test_a_group_may_have_a_thousand_keys(db):
    create_answers(db, 1000)
    keys = ", ".join(f"q{n}" for n in range(1000))
    db.create("result", f"SELECT {keys}, min(id) FROM answers GROUP BY {keys}")
    db.check_each(CHANGES, "result")


def test_hundreds_of_window_functions_are_incremental(db):
    create_answers(db, 500)
    db.create("result", f"SELECT id, {outputs('lag({}) OVER (ORDER BY id)', 500)} FROM answers")
    db.check_each(CHANGES, "result")


def test_a_step_that_needs_more_columns_than_a_table_has_makes_the_query_full(db):
    create_answers(db, 900)
    query = f"SELECT id, {outputs('max({}) OVER (ORDER BY id)', 900)} FROM answers"
    with refused("0A000", naming=["1600 columns"]):
        db.create("result", query)
    db.create("result", query, refresh_mode="auto")
    db.execute(CHANGES[0])
    assert db.check("result") == "full"


def test_a_stored_row_that_would_not_fit_a_page_does_not_stop_the_table(db):
    create_answers(db, 600, "bigint")
    db.execute("DELETE FROM answers")
    db.create("result", f"SELECT id, {outputs('max({}) OVER (ORDER BY id)', 600)} FROM answers", refresh_mode="auto")
    for change in CHANGES:
        db.execute(change)
        db.check("result")
