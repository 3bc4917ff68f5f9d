"""`ctlmeta evaluate`."""

import json

import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_cohort, write_simulation
from ctlmeta_cli.main import app

ROLES = ["--target", "y", "--predictors", "x*", "--context", "a=c1,c2", "--context", "b=c3,c4"]


def run(*words):
    return CliRunner().invoke(app, ["evaluate", *map(str, words)])


@pytest.fixture
def files(tmp_path):
    table = simulate_cohort(442, predictors=8, contexts=4).table
    table[:354].to_csv(tmp_path / "train.csv", index=False)
    table[354:].to_csv(tmp_path / "test.csv", index=False)
    return tmp_path / "train.csv", tmp_path / "test.csv"


def test_the_table_and_json_give_one_verdict(files):
    words = ["ctl", files[0], *ROLES, "--test", files[1], "--baselines", "population"]
    result, text = json.loads(run(*words, "--json").stdout), run(*words).stdout
    assert [model["name"] for model in result["models"]] == ["contextualized", "mean", "population"]
    assert result["counts"]["held_out"] == 88
    first, _, rest = result["verdict"]["text"].partition(". ")
    assert " ".join(text.split()).startswith(f"Verdict: {first}.") and rest in " ".join(text.split())


def test_the_study_file_s_groups_are_never_held_out_unless_a_flag_says_otherwise(tmp_path):
    data, study, _ = write_simulation("zeroshot", tmp_path)
    study.write_text('never_hold_out = ["control", "both"]\n' + study.read_text())
    for flags, expected in (([], {"exercise"}), (["--never-hold-out", "exercise,both"], {"control"})):
        scores = json.loads(run("zeroshot", data, "--study", study, "--json", *flags).stdout)["scores"]
        assert {row["level"] for row in scores if row["by"]} == expected


def test_a_report_never_replaces_an_input(files):
    before = files[1].read_bytes()
    result = run("ctl", files[0], *ROLES, "--test", files[1], "--report", files[1])
    assert (result.exit_code, files[1].read_bytes()) == (2, before)
    assert "would replace" in " ".join(result.stderr.split())
