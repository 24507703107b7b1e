"""The SQL of each page of the manual runs from top to bottom, and its links lead somewhere.

A comment after a query is its result, as in `-- north | 2, south | NULL`, unless the query is a bare refresh.
SQL that cannot run in one database of its own is in a block marked `pgsql`.
"""

import re

import pytest

from harness.manual import ROOT, examples, statements

PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md") for path in ROOT.glob(pattern))
OTHER_PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("docs/*/*.md", "*/README.md", "examples/*/README.md")
    for path in ROOT.glob(pattern)
    if not path.parent.name.startswith(".")
)


def shown(value):
    if isinstance(value, bool):
        return "t" if value else "f"
    return "NULL" if value is None else str(value)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run_and_give_what_they_say(server, db, page):
    # The scheduler must not get to a change before the example's own refresh does.
    db.execute(f"ALTER DATABASE {db.database} SET freshet.enabled = off")
    script = "".join(examples(page)).replace("/tmp/", f"{server.home}/")
    for statement, comment in statements(script):
        cursor = db.execute(statement.replace("CREATE EXTENSION freshet", "CREATE EXTENSION IF NOT EXISTS freshet"))
        if comment and cursor.description and not re.search(r"^SELECT freshet\.refresh\(", statement, re.M):
            assert ", ".join(" | ".join(map(shown, row)) for row in cursor) == comment, statement


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES)
def test_each_link_has_a_target(page):
    page = ROOT / page
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in readme] == []


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES)
def test_each_path_in_this_repository_that_a_page_names_exists(page):
    paths = re.findall(r"`((?:src|scripts|sql|docs)/[\w./-]*)`", (ROOT / page).read_text())
    assert [path for path in paths if "OLD" not in path and not (ROOT / path).exists()] == []
