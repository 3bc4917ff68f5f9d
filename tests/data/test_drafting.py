import tomllib

import numpy as np
import pandas as pd

from ctlmeta.data.drafting import draft_study
from ctlmeta.data.simulation import simulate_cohort, simulate_trial


def test_the_roles_of_a_trial_are_guessed():
    table, study, _ = simulate_trial(60)
    draft = draft_study(table)
    assert (draft.method, draft.problems) == ("zeroshot", [])
    assert tomllib.loads(draft.text) == study | {"categorical": []}


def test_long_runs_of_columns_become_a_glob():
    table = simulate_cohort(30, predictors=40, contexts=4).table.assign(sex=["f", "m"] * 15)
    draft = draft_study(table)
    assert (draft.method, draft.study["targets"]) == ("ctl", ["y"])
    assert draft.study["predictors"] == ["x*", "c1", "c2", "c3", "c4"]
    assert draft.study["context"] == {"clinical": ["sex"]}


def test_a_glob_is_not_drafted_where_it_would_match_more():
    table = simulate_cohort(30, predictors=20).table.assign(xray=["yes", "no"] * 15)
    assert "x*" not in draft_study(table).study["predictors"]


def test_what_looks_wrong_is_listed_and_left_out():
    table = simulate_trial(60).table
    table = table.assign(
        age=table["age"].mask(table.index < 5, -99),
        crp=["<5", *map(str, range(59))],
        seen=pd.date_range("2024-01-01", periods=60),
        country="UK",
        spare=np.nan,
        sex=["MALE", *table["sex"][1:]],
    ).rename(columns={"country": 'a "b"\x07\n= c'})
    draft = draft_study(table)
    listed = "\n".join(draft.problems)
    for words in ("'age' has '-99'", "row 1 has '<5'", "'seen' holds dates", "is constant", "'spare' is empty", "MALE"):
        assert words in listed
    study = tomllib.loads(draft.text)
    assert study["missing"] == {"age": [-99]}
    assert study["pre"] == simulate_trial(60).study["pre"]


def test_a_long_table_is_recognised():
    table = pd.DataFrame({"record_id": np.arange(40) // 2, "visit": ["pre", "post"] * 20, "y": np.arange(40.0)})
    assert "--id record_id --visit visit" in draft_study(table).problems[0]


def test_names_as_a_trial_office_writes_them():
    table = simulate_trial().table.assign(id=range(1001, 1241))
    names = {"id": "Patient No.", "grip_pre": "Grip at baseline (kg)", "grip_post": "Grip at week 20 (kg)"}
    study = draft_study(table.rename(columns=names)).study
    assert study["id"] == "Patient No."
    assert study["baseline"]["Grip at week 20 (kg)"] == "Grip at baseline (kg)"
