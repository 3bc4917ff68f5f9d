import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from ctlmeta import explain, load, open_study
from ctlmeta.report import plot_network
from ctlmeta_cli.main import app


def run(line, code=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == code, result.output
    return result.stdout if code == 0 else result.stderr


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_then_predict_fills_in_the_unmeasured_group():
    run("simulate zeroshot -o .")
    text = run("train zeroshot data.csv --study study.toml -o model.ctlm --seed 3 --control control --level 0.95")
    assert text.startswith("'diet' lowers endurance against 'control' (difference -")
    assert "group means, with 95% intervals" in text and "The checks of 'diet' raise no doubt" in text
    assert "ctlmeta effects model.ctlm data.csv --report" in text
    filled, truth = pd.read_csv(io.StringIO(run("predict model.ctlm data.csv"))), pd.read_csv("truth.csv")
    assert list(filled) == ["id", "endurance_pred", "endurance_lower", "endurance_upper"]
    hidden = pd.read_csv("data.csv")["endurance"].isna()
    assert truth["endurance"].between(filled["endurance_lower"], filled["endurance_upper"])[hidden].mean() > 0.8
    model, table, y = open_study("zeroshot", "data.csv", "study.toml")
    np.testing.assert_allclose(filled["endurance_pred"], model.set_params(random_state=3).fit(table, y).predict(table))
    kept = pd.read_csv(io.StringIO(run("predict model.ctlm data.csv --keep arm,endurance")))
    pd.testing.assert_frame_equal(kept, filled.join(pd.read_csv("data.csv")[["arm", "endurance"]]))
    assert "female | male" in run("inspect model.ctlm")
    facts = json.loads(run("inspect model.ctlm --json"))
    assert (facts["unmeasured"], facts["settings"]["random_state"]) == ({"endurance": ["diet"]}, 3)
    assert "Unknown group 'yoga'" in run("predict model.ctlm data.csv --under yoga", 2)


def test_effects_of_a_trial_and_of_a_new_one():
    run("simulate zeroshot -o .")
    text = run("train zeroshot data.csv --study study.toml -o model.ctlm")
    assert "'diet' lowers endurance" in text and "'both' raises" not in text
    text = run("effects model.ctlm data.csv --by sex --control exercise -o effects.csv --report effects.html")
    assert all(part in Path("effects.html").read_text("utf-8") for part in ("sex: female", "Participants", "prior"))
    assert "differences against exercise, with 95% intervals" in text and "sex: female" in text
    model, table = load("model.ctlm"), pd.read_csv("data.csv")
    expected = model.effects(table, table["endurance"], by="sex", control="exercise")
    np.testing.assert_allclose(pd.read_csv("effects.csv")["lower"], expected["lower"])
    table.replace({"arm": {"diet": "=1+1"}}).to_csv("new.csv", index=False)
    assert "--new-study" in run("effects model.ctlm new.csv", 2)
    found = json.loads(run("effects model.ctlm new.csv --new-study --level 0.8 --json"))
    assert (found[0]["group"], found[0]["versus"], found[0]["level"]) == ("=1+1", "control", 0.8)
    assert '"=1+1"' not in run("effects model.ctlm new.csv --new-study -o -")


def test_flags_win_over_the_study_file_and_arrays_are_modalities():
    run("simulate ctl -o .")
    np.save("scan.npy", pd.read_csv("truth.csv").iloc[:, 1:])
    line = "train ctl data.csv --study study.toml --predictors x1,x[2-5] --context scan=scan.npy -o model.ctlm --json"
    facts = json.loads(run(line))
    assert facts["predictors"] == ["x1", "x2", "x3", "x4", "x5"]
    assert facts["modality_weights"]["scan"] > facts["modality_weights"]["clinical"]
    assert "'scan'" in run("predict model.ctlm data.csv", 2)
    assert len(json.loads(run("predict model.ctlm data.csv --array scan=scan.npy --json"))) == 400


def test_archetypes_reports_the_chosen_epsilon_and_a_range():
    run("simulate ctl -o .")
    found = json.loads(run("archetypes data.csv --context a=c[1-4] --context b=c[5-8] --epsilon 0.03 --json"))
    assert found["count"] == len(found["indices"]) > 4
    assert found["hausdorff"] <= 0.03
    assert 0 < found["gamma"] < found["curve"][0]["gamma"]
    assert "One modality always gives 2" in run("archetypes data.csv --study study.toml")


def test_a_network_model_writes_a_column_for_each_edge():
    run("simulate ctl -o .")
    run("train network data.csv --id id --variables x*,y --context clinical=c* -o model.ctlm")
    edges = pd.read_csv(io.StringIO(run("predict model.ctlm data.csv")))
    model = load("model.ctlm")
    assert "<td>correlation</td>" in model._repr_html_()
    assert plot_network(explain(model, pd.read_csv("data.csv")), ax=Figure().subplots()).images[0].get_size() == (7, 7)
    assert edges.shape == (400, 1 + 21)
    np.testing.assert_allclose(edges["x2 -- y"], load("model.ctlm").networks(pd.read_csv("data.csv"))[:, 1, 6])


def test_simulate_never_replaces_other_data(tmp_path):
    (tmp_path / "data.csv").write_text("precious\n")
    assert "already exists" in run("simulate ctl -o .", 2)
    assert (tmp_path / "data.csv").read_text() == "precious\n"
