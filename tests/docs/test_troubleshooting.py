"""The manual has a remedy for each cause. test_manual.py runs the page's SQL."""

import re

from harness.manual import ROOT


def test_the_page_has_every_cause(db):
    named = re.findall(r"`(\w+)`", (ROOT / "docs/troubleshooting.md").read_text())
    assert set(db.column("SELECT cause FROM freshet.causes")) - set(named) == set()
