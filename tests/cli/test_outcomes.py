"""Censored times, ordered scales and counts on the command line."""

import io
import json
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_cohort
from ctlmeta_cli.main import app

TIME, COUNT, SCALE = (simulate_cohort(target_kind=kind) for kind in ("time", "count", "ordinal"))
TABLE = TIME.table.assign(event=TIME.table["event"] + 1, rating=SCALE.table["rating"]).join(COUNT.table.iloc[:, -2:])
TRAIN = "train ctl all.csv --id id --predictors x* --context clinical=c* -o model.ctlm"


def run(line, code=0):
    result = CliRunner().invoke(app, shlex.split(line))
    assert result.exit_code == code, result.output
    return result.stdout if code == 0 else result.stderr


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("all.csv", index=False)


@pytest.mark.slow
def test_all_kinds_in_one_model():
    flags = '--event time=event=2 --horizon 365,730 --ordinal "rating=poor,fair,good,very good,excellent"'
    for text in (run(f"{TRAIN} {flags} --count visits --exposure person_years"), run("inspect model.ctlm")):
        text = " ".join(text.split())
        for fact in ("event: event=2; risks at 365, 730", "poor < fair < good", "exposure: person_years", "hazards"):
            assert fact in text
        assert "Drifting" not in text
    assert json.loads(run("inspect model.ctlm --json"))["outcomes"]["time"]["horizons"] == [365, 730]
    TABLE.drop(columns=["time", "event", "rating", "visits"]).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict model.ctlm new.csv")))
    assert found["time_risk_365"].between(found["time_risk_365_lower"], found["time_risk_365_upper"]).all()
    assert found["visits_lower"].dtype.kind == found["visits_upper"].dtype.kind == "i"
    assert list(found.filter(like="rating_prob"))[:2] == ["rating_prob_poor", "rating_prob_fair"]
    for name, simulated in (("time_risk_730", TIME), ("visits_rate", COUNT), ("rating_prob_poor", SCALE)):
        assert found[name].corr(simulated.truth[name], method="spearman") > 0.7
    early = pd.read_csv(io.StringIO(run("predict model.ctlm new.csv --horizon 90.5")))
    assert (early["time_risk_90.5"] < found["time_risk_365"]).all() and "time_risk_365" not in early
    assert "past the follow-up" in run("predict model.ctlm new.csv --horizon 9000", 2)


def test_an_unmeasured_arm_gets_its_risks():
    run("simulate zeroshot --kind time -o .")
    text = run("train zeroshot data.csv --study study.toml -o model.ctlm")
    assert "event by time 730" in text and text.count("In the mean of all") == 1 and "undefined" not in text
    assert "proportional hazards. The arms themselves were not tested." in " ".join(text.split())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--event event", "--event takes TIME=EVENT"),
        ("--event time=event", "--event time=event=2"),
        ("--event time=evnt", "Did you mean 'event'"),
        ("--event time=event=2 --horizon 1y", "--horizon takes numbers"),
        ("--ordinal rating", "lowest first"),
        ("--ordinal rating=poor,fair,good", "not on its scale"),
        ("--count visits --exposure visits=", "--exposure takes"),
        ("--target visits --exposure person_years", "without a count"),
    ],
)
def test_mistakes_are_named(flags, words):
    assert words in run(f"{TRAIN} {flags}", 2)


def test_flags_add_to_a_study_files_short_forms_and_reach_the_draft():
    Path("study.toml").write_text('ordinal = ["x1"]\nexposure = "person_years"\ncount = "visits"')
    flags = '--ordinal "rating=poor, fair" --ordinal x2 --exposure x3=x4 --event time=event=1,2,c1=c2=1 --horizon 30'
    study = tomllib.loads(run(f"init all.csv --study study.toml {flags}"))
    assert study["ordinal"] == {"x1": [], "x2": [], "rating": ["poor", "fair"]}
    assert study["exposure"] == {"*": "person_years", "x3": "x4"}
    assert (study["event"], study["horizon"]) == ({"time": "event=1,2", "c1": "c2=1"}, [30])
    assert study["targets"] == ["time", "c1", "x1", "x2", "rating", "visits"]
    assert not {"event", "c2", "x4", "person_years"} & set(study["predictors"])
