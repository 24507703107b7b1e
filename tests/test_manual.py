"""The examples in the README and in the page on dynamic tables run, and give what their comments say."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/dynamic-tables.md"])
def test_the_examples_give_what_they_say(db, page):
    script = "".join(re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), flags=re.S))
    checked = 0
    # The scheduler must not get to a change before the example's own refresh does.
    with db.transaction():
        for statement, comment in re.findall(r"(.*?); *(?:-- (.*?))?\n", script, flags=re.S):
            cursor = db.execute(statement.replace("CREATE EXTENSION", "CREATE EXTENSION IF NOT EXISTS"))
            if re.search(r"\d$", comment):
                assert [" | ".join(map(str, row)) for row in cursor] == [comment]
                checked += 1
    assert checked > 0
