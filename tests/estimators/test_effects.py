from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ctlmeta import DataWarning, InputError, ZeroShotRegressor, explain, load
from ctlmeta.data.simulation import ARMS, simulate_trial
from ctlmeta.report import figures, render

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TABLE, STUDY, _ = simulate_trial()
ROLES, Y = {name: STUDY[name] for name in ("id", "group", "pre", "post", "baseline")}, TABLE["endurance"]
NAMES = {"control": "Placebo", "exercise": "A", "both": "B", "diet": "C"}
NEW = simulate_trial(2000, seed=1).table.drop(columns="endurance").replace({"arm": NAMES})
ENDS = ["lower", "lower_if_valid", "estimate", "upper_if_valid", "upper"]


@pytest.fixture(scope="module")
def model():
    return ZeroShotRegressor(**ROLES).fit(TABLE, Y)


def test_measured_arms_agree_with_least_squares(model):
    table = TABLE[Y.notna()]
    inputs = pd.get_dummies(table[ROLES["pre"]], drop_first=True)
    design = np.column_stack([table["arm"] == "both", table["arm"] == "exercise", np.ones(180), inputs]).astype(float)
    slopes, (squares,), *_ = np.linalg.lstsq(design, table["endurance"])
    errors = np.sqrt(squares / 171 * np.diag(np.linalg.inv(design.T @ design)))[:2]
    found = model.effects(table, table["endurance"])
    np.testing.assert_allclose(found["estimate"], slopes[:2], rtol=1e-4)
    np.testing.assert_allclose(found["upper"] - found["estimate"], stats.t.ppf(0.975, 171) * errors, rtol=0.08)
    assert found["tipping_point"].isna().all() and found["lower"].equals(found["lower_if_valid"])


def test_an_unmeasured_arm_has_two_intervals_and_a_tipping_point(model):
    found = model.effects(TABLE, Y)
    assert " ".join(found.columns[:10]) == (
        "target group versus measure estimate lower upper lower_if_valid upper_if_valid tipping_point"
    )
    diet = found.set_index("group").loc["diet"]
    assert (diet["versus"], diet["measure"]) == ("control", "difference")
    assert (np.diff(diet[ENDS]) > 0).all() and diet["lower_if_valid"] < 5 * ARMS["diet"] < diet["upper_if_valid"]
    assert diet["upper_if_valid"] + diet["tipping_point"] == 0
    assert "'diet' lowers endurance against 'control'" in diet["conclusion"]
    turned = model.effects(TABLE, Y, control="diet").set_index("group").loc["control"]
    np.testing.assert_allclose(turned[ENDS].astype(float), -diet[ENDS[::-1]].astype(float))


def test_the_control_is_the_one_asked_for_then_the_models_then_a_measured_one(model):
    named, rows = copy(model).set_params(control="exercise"), TABLE["arm"].isin(["diet", "exercise"])
    assert set(named.effects(TABLE, Y)["versus"]) == {"exercise"}
    assert set(named.effects(TABLE, Y, control="both")["versus"]) == {"both"}
    assert set(model.effects(TABLE[rows], Y[rows])["versus"]) == {"exercise"}


def test_subgroups_find_a_planted_interaction(model):
    planted = Y + 8 * ((TABLE["arm"] == "both") & (TABLE["sex"] == "male"))
    found = model.effects(TABLE, planted, by="sex").set_index("group")
    assert found.loc["both", "subgroup"].tolist() == [None, "female", "male"]
    assert np.diff(found.loc["both", "estimate"])[1] == pytest.approx(8, abs=2)
    assert found.loc["both", "interaction_p"].max() < 0.001 < 0.05 < found.loc["diet", "interaction_p"].min()
    assert set(model.effects(TABLE, Y, by="age")["subgroup"]) == {None, "up to 43", "over 43"}
    with pytest.warns(DataWarning, match="'both' is not compared with 'control' where 'site' is 'east'"):
        model.effects(TABLE.assign(site=np.where(TABLE["arm"] == "diet", "east", "west")), Y, by="site")


def test_a_saved_model_finds_a_new_trials_effects_at_any_overall_level(model, tmp_path):
    model.save(tmp_path / "model.ctlm")
    found = load(tmp_path / "model.ctlm").effects(NEW, new_study=True)
    assert found["group"].tolist() == ["A", "B", "C"] and set(found["versus"]) == {"Placebo"}
    planted = [5 * ARMS[arm] for arm in ("exercise", "both", "diet")]
    np.testing.assert_allclose(found["estimate"], planted, rtol=0.2)
    moved = model.effects(NEW.assign(grip_post=NEW["grip_post"] + 3), new_study=True)
    np.testing.assert_allclose(moved[ENDS], found[ENDS], atol=0.02)
    assert model.groups_ == ("both", "control", "diet", "exercise")


def test_a_new_arms_gaps_are_filled_from_its_own_people_and_widen_its_interval(model):
    whole, gappy = model.effects(NEW, new_study=True), NEW.copy()
    gappy.loc[::2, ROLES["post"]] = np.nan
    found, half = (model.effects(table, new_study=True) for table in (gappy, NEW[1::2]))
    np.testing.assert_allclose(found[ENDS], half[ENDS], atol=0.2)
    lacking = model.effects(NEW.assign(grip_post=NEW["grip_post"].mask(NEW["arm"] == "B")), new_study=True)
    assert lacking["estimate"][1] == pytest.approx(whole["estimate"][1], rel=0.15)
    assert np.ptp(lacking.loc[1, ENDS[1:4]]) > np.ptp(whole.loc[1, ENDS[1:4]])


@pytest.mark.parametrize(
    ("table", "settings", "reason"),
    [
        (NEW, {}, "Unknown group.*new_study=True"),
        (TABLE, {"y": Y, "new_study": True}, "no measured arm"),
        (NEW.assign(**dict.fromkeys(ROLES["post"], np.nan)), {"new_study": True}, "No post measure was taken in 'A'"),
        (TABLE, {"control": "contrl"}, "Did you mean 'control'"),
        (TABLE.query("arm != 'both'"), {"control": "both"}, "No row of 'arm' is in the control group"),
        (TABLE.query("arm == 'both'"), {}, "needs two groups"),
        (TABLE, {"by": "grip_post"}, "not from before treatment"),
        (TABLE, {"by": "id"}, "2 to 8 labels"),
        (TABLE, {"by": "sx"}, "no column 'sx'"),
        (TABLE, {"by": TABLE["age"] > 40}, "name of a column, not its values"),
    ],
)
def test_a_question_without_an_answer_is_refused_with_the_reason(model, table, settings, reason):
    with pytest.raises(InputError, match=reason):
        model.effects(table, **settings)


def test_unread_outcomes_and_a_guessed_control_are_pointed_out(model):
    with pytest.warns(DataWarning, match="X holds 'endurance', but without y"):
        model.effects(TABLE)
    with pytest.warns(DataWarning, match="No arm is named like a control, so 'A' serves") as caught:
        model.effects(TABLE.replace({"arm": NAMES | {"control": "D"}}), new_study=True)
    assert len(caught) == 1


def test_outcomes_that_arrive_after_the_fit_do_not_count_as_fitted(model):
    late = simulate_trial(blank=False).table["endurance"].mask((TABLE["arm"] == "diet") & (TABLE.index % 3 == 0))
    other_rows = TABLE.assign(grip_post=TABLE["grip_post"] + 0.05)
    found, expected = (np.ptp(model.effects(rows, late).loc[1, ENDS]) for rows in (TABLE, other_rows))
    assert found == pytest.approx(expected, rel=0.005)


def test_only_a_failed_check_is_a_doubt(model):
    (check,) = model.checks_
    assert not check.doubts() and "is unlike the measured" in replace(check, outside=0.5).doubts()[0]


def test_a_new_trials_subgroups_get_a_page(model):
    found = model.effects(TABLE.replace({"arm": {"diet": "<b>"}}), new_study=True, by="sex")
    page = render(found, cautions=["Mind <i>"])
    assert "&lt;b&gt;" in page and "<b>" not in page and "Mind &lt;i&gt;" in page and page.count("<img ") == 1
    names = [label.get_text() for label in figures(found)["effects"].axes[0].get_yticklabels()]
    assert names[:3] == ["<b>, everyone", "<b>, sex: female", "<b>, sex: male"]


def test_a_format_1_model_asks_for_a_refit_but_is_still_explained():
    folder = Path(__file__).parents[1] / "fixtures/format-1"
    model, table = load(folder / "zeroshot.ctlm"), pd.read_csv(folder / "simulated.csv")
    with pytest.raises(InputError, match="Train it again"):
        model.effects(table, new_study=True)
    assert explain(model, table).groups.effects.empty
