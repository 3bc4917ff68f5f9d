"""The benchmarks take any folder of studies, and write the manual's tables."""

from pathlib import Path

import numpy as np
import pytest

from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.data.study import study_text


@pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")
def test_a_folder_with_globs_and_text_labels_gives_a_table_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import accuracy
    import harness

    (study := tmp_path / "studies/ctl/mine").mkdir(parents=True)
    table = simulate_cohort(300).table
    table.assign(y=np.where(table["x1"] + table["y"] > 0, "ill", "well")).to_csv(study / "data.csv", index=False)
    (study / "study.toml").write_text(study_text({"targets": ["y"], "predictors": ["x*"], "context": {"c": ["c*"]}}))
    (page := tmp_path / "page.md").write_text("Before\n\n<!-- CTL at 80 rows -->\n| stale |\n\nAfter\n")
    given = [tmp_path / "studies", "--parts", "ctl-80", "--out", tmp_path / "results", "--docs", tmp_path]
    harness.main("", accuracy.PARTS, list(map(str, given)))
    before, table, after = page.read_text().split("\n\n")
    assert (before, after) == ("Before", "After\n") and "stale" not in table
    assert 0.7 < float(table.split("| mine | ")[1].split()[0]) < 1.2
