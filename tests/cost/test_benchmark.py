"""The benchmark runs, at a scale at which only its checks of results mean anything."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benches.__main__ import SECTIONS
from benches.database import Database, WrongResult
from benches.figures import ratio, speedup
from benches.workloads import WORKLOADS


def bench(*arguments):
    command = [sys.executable, "-m", "benches", "--scale=0.001", "--rounds=1", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_every_section_gives_figures_from_correct_results(tmp_path):
    done = bench("--only=fact,one_row", "--json", tmp_path / "all.json", "--markdown", tmp_path / "all.md")
    assert done.returncode == 0, done.stdout + done.stderr
    sections = json.loads((tmp_path / "all.json").read_text())["sections"]
    assert list(sections) == list(SECTIONS)
    for name, figures in sections.items():
        assert f"| {figures[0]['case']} |" in (tmp_path / "all.md").read_text().partition(f"### {name}\n")[2]


def test_every_workload_is_correct_in_each_engine_and_is_drawn(tmp_path):
    done = bench("--sections=refresh", "--chart", tmp_path / "chart.svg")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()) >= set(WORKLOADS) - {"no_change"}


@pytest.mark.parametrize("rows", ["(1.0)", "(1.0), (2.00)", "(1.0), (2.0), (2.0)"])
def test_a_wrong_result_is_noticed(server, rows):
    with Database.connect(server.dsn()) as db:
        db.check("SELECT 2.0 AS n UNION ALL SELECT 1.0", "(VALUES (1.0), (2.0)) result (n)")
        with pytest.raises(WrongResult):
            db.check("SELECT 2.0 AS n UNION ALL SELECT 1.0", f"(VALUES {rows}) result (n)")


def test_a_figure_is_judged_by_its_target():
    times = {"freshet": 2.0, "other": 8.0}
    assert [speedup("", times, "other", least).is_met for least in (4, 5, None)] == [True, False, None]
    assert [ratio("", times, "freshet", "other", most).is_met for most in (0.25, 0.2)] == [True, False]


def test_an_unknown_name_is_refused_with_the_valid_ones():
    done = bench("--only=fact,fict")
    assert done.returncode == 2
    assert "'fict' is not one of fact, left_join" in done.stderr
