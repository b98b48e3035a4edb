import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferry.report.comparison import Entry, write_comparison
from ferry.report.statistics import middle_mean_interval


def test_the_interquartile_mean_leaves_out_a_quarter_at_each_end():
    assert middle_mean_interval([[-100, 1, 2, 3], [4, 5, 6, 1000]])["mean"] == 3.5


def test_tasks_are_never_resampled_into_each_other():
    assert middle_mean_interval([[0, 0, 0], [1, 1, 1]]) == {"mean": 0.5, "low": 0.5, "high": 0.5}
    assert middle_mean_interval([[0], [1]]) == {"mean": 0.5}


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=6), min_size=1, max_size=4))
def test_the_interval_holds_the_mean(groups):
    found = middle_mean_interval(groups)
    assert found["low"] - 1e-6 <= found["mean"] <= found["high"] + 1e-6


@pytest.mark.parametrize("name", ["=1+1", "<b>a|b</b>", r"50%_\input{x}$"])
def test_names_stay_text_in_every_file(name, tmp_path):
    entries = [Entry("task", name, "", seed, Path("run"), None, {"results": {}}, 0.5 + seed) for seed in range(2)]
    write_comparison(tmp_path, name, [*entries, Entry("task", name, "", 2, Path("run"), name)])
    first, *_, failed = csv.DictReader((tmp_path / "runs.csv").read_text().splitlines())
    assert first["method"] == failed["error"] == "'" * name.startswith("=") + name
    assert "<b>" not in (tmp_path / "report.html").read_text() + (tmp_path / "table.md").read_text()
    last = (tmp_path / "table.md").read_text().splitlines()[-1]
    assert last.replace(r"\|", "").count("|") == 9
    assert "| 3 | 1 | 1.00 (0.50 to 1.50) |" in last
    assert r"\input" not in (latex := (tmp_path / "table.tex").read_text())
    assert "0%" not in latex
