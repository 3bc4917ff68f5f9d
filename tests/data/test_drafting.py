import tomllib

import numpy as np
import pandas as pd
import pytest

from ctlmeta import CTLModel
from ctlmeta.data.columns.roles import VALUE_LABELS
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


def test_follow_up_names_are_post_and_never_predictors_or_context():
    names = {"grip_post": "grip_12wk", "step_test_post": "stepTestMonth6", "lung_volume_post": "lung volume 1y"}
    table = simulate_trial(60).table.rename(columns=names).assign(smokes_6m=["yes", "no"] * 30)
    later = {*names.values(), "smokes_6m"}
    study = draft_study(table).study
    assert later <= set(study["post"]) and not later & set(study["pre"])
    assert study["baseline"]["stepTestMonth6"] == "step_test_pre"
    draft = draft_study(table, method="ctl")
    assert not later & {*draft.study["predictors"], *draft.study["context"]["baseline"]}
    assert all(name in draft.problems[0] for name in later)


def test_unclear_timing_is_listed():
    draft = draft_study(simulate_trial(60).table.assign(pain_24h=np.arange(60) % 11, nausea=[0, 1] * 30))
    assert "pain_24h" not in [*draft.study["pre"], *draft.study["post"]] and "nausea" in draft.study["pre"]
    assert "Left out" in draft.problems[0] and "'pain_24h'" in draft.problems[0]
    assert "Drafted as pre" in draft.problems[1] and "'nausea'" in draft.problems[1]


def long_table(visits):
    """The last visit has a measure of its own."""
    people = pd.DataFrame({"id": range(30), "arm": ["a", "b"] * 15, "age": np.arange(30) + 40})
    table = people.merge(pd.DataFrame({"visit": visits}), how="cross")
    noise = np.random.default_rng(0).normal(size=(2, len(table)))
    return table.assign(grip=noise[0], scan=np.where(table["visit"] == visits[-1], noise[1], np.nan))


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ([1], [2, 10]),
        ([0], [6, 12]),
        ([-1, 0], [1]),
        ([2019], [2021]),
        (["V1"], ["V2", "V10"]),
        (["T0"], ["T1"]),
        (["Day 1"], ["Day 8", "Month 1"]),
        (["screening", "baseline"], ["month 6", "unscheduled"]),
        (["pre"], ["mid", "post"]),
        (["baseline"], ["post-baseline", "6 months after randomisation"]),
        (["baseline_arm_1"], ["6_months_arm_1"]),
        (["enrollment_arm_1"], ["visit_1_arm_1", "final_visit_arm_1"]),
        (["visit_1_arm_1"], ["visit_2_arm_1"]),
    ],
    ids=str,
)
def test_every_visit_after_the_start_is_post(earlier, later):
    table = long_table([*earlier, *later]).sample(frac=1, random_state=0)
    study = draft_study(table, {"id": "id", "visit": "visit"}).study
    assert set(study["pre"]) == {"age", *(f"grip_{visit}" for visit in earlier)}
    assert set(study["post"]) == {"scan", *(f"grip_{visit}" for visit in later)}
    assert study["baseline"] == {f"grip_{visit}": f"grip_{earlier[-1]}" for visit in later}


def test_a_first_visit_that_is_only_guessed_is_listed():
    draft = draft_study(long_table(["spring", "autumn"]), {"id": "id", "visit": "visit"})
    assert draft.study["pre"] == ["age", "grip_spring"]
    assert "Taken as baseline" in draft.problems[0] and "'grip_spring'" in draft.problems[0]


def test_a_long_table_of_follow_ups_has_no_baseline():
    study = draft_study(long_table(["week 4", "week 8"]), {"id": "id", "visit": "visit"}).study
    assert (study["pre"], study["baseline"]) == (["age"], {})


def test_a_joined_file_on_another_drive_keeps_its_whole_path(tmp_path, monkeypatch):
    def across_drives(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    table = simulate_trial(60).table
    table[["id"]].assign(gene=range(60)).to_csv(tmp_path / "genes.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", across_drives)
        study = draft_study(table, {"id": "id", "join": [tmp_path / "genes.csv"]}).study
    assert study["join"] == [(tmp_path / "genes.csv").as_posix()]


@pytest.mark.parametrize(
    ("name", "labels", "control"),
    [
        ("RandGroup", ["Drug", "Usual care"], "Usual care"),
        ("chemo", [1, 0], 0),
        ("trt", ["B", "A"], "A"),
        ("blood_group", ["A", "O"], None),
        ("prior_therapy", ["no", "yes"], None),
    ],
)
def test_a_column_of_arms_is_drafted_as_the_treatment(name, labels, control):
    draft = draft_study(simulate_cohort(30).table.assign(**{name: labels * 15}))
    study = tomllib.loads(draft.text)
    assert (study.get("treatment"), study.get("control")) == (None if control is None else name, control)
    assert any("named like a control" in line for line in draft.problems) == (control == "A")


def test_people_lost_to_follow_up_are_censored_and_not_missing():
    table = pd.DataFrame({"fu_days": np.arange(1.0, 61), "age": np.arange(60) % 7 + 50.5})
    table["status"] = pd.Categorical(["Alive", "Died", "Lost to follow-up"] * 20)
    table.attrs[VALUE_LABELS] = {"status": dict(enumerate(table["status"].cat.categories))}
    draft = draft_study(table)
    assert not draft.study["missing"] and '# fu_days = "status=Died"' in draft.text
    model = CTLModel(predictors=["age"], event={"fu_days": "status=Died"})
    assert model.read_training(table, table[["fu_days", "status"]])[1].notna().all(axis=None)
