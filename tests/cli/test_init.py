import json
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

TABLE = simulate_trial(60).table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.fillna(-99).assign(seen="2024-01-31").to_csv("data.csv", index=False)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_a_draft_trains_as_it_stands():
    drafted = run("init data.csv -o study.toml")
    assert "'endurance' has '-99'" in drafted.stderr and "'seen' holds dates" in drafted.stderr
    summary = json.loads(run("train zeroshot data.csv --study study.toml -o m.ctlm --json").stdout)
    assert summary["unmeasured"] == {"endurance": ["diet"]}


def test_flags_replace_guesses_and_the_draft_is_all_of_standard_output():
    study = tomllib.loads(run("init data.csv --method ctl --target grip_post --decimal .").stdout)
    assert (study["targets"], study["decimal"]) == (["grip_post"], ".")
    assert (study["treatment"], study["control"], study["predictors"]) == ("arm", "control", ["arm"])
    assert study["context"]["baseline"][:2] == ["age", "sex"] and "grip_post" not in study["context"]["baseline"]


def test_a_joined_file_is_named_from_the_study_files_folder():
    TABLE[["id"]].assign(gene=range(60)).to_csv("genes.csv", index=False)
    Path("plans").mkdir()
    run("init data.csv --id id --join genes.csv -o plans/study.toml")
    study = tomllib.loads(Path("plans/study.toml").read_text())
    assert (study["join"], study["pre"][-1]) == (["../genes.csv"], "gene")


def test_an_edited_study_file_is_not_replaced():
    Path("study.toml").write_text("# mine")
    assert run("init data.csv -o study.toml").exit_code == 2
    assert Path("study.toml").read_text() == "# mine"
