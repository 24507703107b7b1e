"""The examples in the manual's page on streams do what it says."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "streams.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_examples_keep_a_copy_and_deliver_each_change_once(db, connect):
    for statement in re.sub("--.*", "", example("sql")).split(";"):
        db.execute(statement)
    db.assert_same("stock_copy", "TABLE stock")

    delivered, writer = [], connect()

    def deliver(change):
        delivered.append(change[0])
        writer.execute("INSERT INTO stock VALUES (%s)", [change[0] + 1])

    writer.execute("INSERT INTO stock VALUES (3)")
    for _ in range(3):
        exec(example("python"), {"connection": db, "deliver": deliver})
    assert delivered == [3, 4, 5]
