"""Treatments in CTL, against planted truth and least squares."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ctlmeta import CTLModel, DataWarning, InputError, evaluate, explain, load, open_study
from ctlmeta.data.simulation import simulate_treatment
from ctlmeta.report import figures, render

ROWS = 600


@cache
def fitted(kind=None, **design):
    table, study, truth = simulate_treatment(ROWS, target_kind=kind, **design)
    opened = open_study("ctl", table, study)
    return opened.fit(), opened.table, truth.iloc[:, -1]


def least_squares(table, arms):
    design = pd.get_dummies(table[["age", "sex", "severity", "marker", "bmi", "smoker"]], drop_first=True)
    design = np.column_stack([*(table["arm"] == arm for arm in arms), design, table["severity"] ** 2, np.ones(ROWS)])
    weights, squares, *_ = np.linalg.lstsq(design := design.astype(float), table["symptoms"])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / (ROWS - design.shape[1]))
    return weights[: len(arms)], errors[: len(arms)]


def test_benefits_follow_the_planted_ones_and_need_no_arm():
    model, table, truth = fitted()
    found = model.benefit(table.drop(columns=["arm", "symptoms"]))
    assert list(found) == ["estimate", "lower", "upper"]
    assert ((found["estimate"] - truth) ** 2).mean() < 0.25 * truth.var()
    assert 0.8 < truth.between(found["lower"], found["upper"]).mean() <= 1
    under = [model.predict(table.assign(arm=arm)) for arm in ("drug", "placebo")]
    assert found["estimate"].to_numpy() == pytest.approx(under[0] - under[1])


def test_confounding_is_adjusted_away_without_shrinking():
    model, table, _ = fitted(modification=0.0, confounding=1.0)
    (effect,), (error,) = least_squares(table, ["drug"])
    found = model.effects(table).iloc[0]
    assert table.groupby("arm")["symptoms"].mean() @ np.array([1, -1]) > effect + 4 * error
    assert found["estimate"] == pytest.approx(effect, abs=0.7 * error)
    assert found["upper"] - found["lower"] == pytest.approx(3.92 * error, rel=0.25)
    modelled = model.effects(table.drop(columns="symptoms")).iloc[0]
    assert (found["basis"], modelled["basis"]) == ("outcomes", "model")
    assert modelled["estimate"] == pytest.approx(effect, abs=0.7 * error)


def test_subgroups_show_the_modifier_and_no_other():
    model, table, truth = fitted()
    found = model.effects(table, by=["marker", "sex"]).dropna(subset="subgroup")
    p = found.groupby("by")["interaction_p"].first()
    assert p["marker"] < 0.001 < 0.05 < p["sex"]
    high = found[found["by"] == "marker"].iloc[1]
    assert high["lower"] < truth[table["marker"] > table["marker"].median()].mean() < high["upper"]


def test_three_arms_are_contrasts_with_the_control():
    model, table, _ = fitted(arms=3, modification=0.0)
    effects, errors = least_squares(table, ["drug", "low dose"])
    slopes, own = model.coefficients(table), model.coefficient_errors(table)
    assert not slopes["arm=placebo"].round(12).any() and not own["arm=placebo"].round(6).any()
    assert slopes[["arm=drug", "arm=low dose"]].mean().to_numpy() == pytest.approx(effects, abs=0.5 * errors[0])
    assert model.effects(table)["estimate"].to_numpy() == pytest.approx(effects, abs=0.5 * errors[0])
    assert model.effects(table, control="drug")["estimate"][0] == pytest.approx(-effects[0], abs=0.5 * errors[0])
    with pytest.raises(InputError, match="several arms"):
        model.benefit(table)
    assert model.benefit(table, group="low dose")["estimate"].mean() == pytest.approx(effects[1], abs=errors[1])


def test_a_chosen_reference_gives_contrasts_with_their_own_errors():
    _, table, _ = fitted(arms=3, modification=0.0)
    model = CTLModel(id="id", context=[], reference={"arm": "Drug"})
    effects, errors = least_squares(table, ["placebo", "low dose"])
    model.fit(table, table["symptoms"])
    names = ["arm=placebo", "arm=low dose"]
    assert model.coefficients(table)[names].mean().to_numpy() == pytest.approx(effects, abs=0.7 * errors[0])
    assert model.coefficient_errors(table)[names].mean().to_numpy() == pytest.approx(errors, rel=0.2)


def test_a_times_benefit_is_a_risk_and_its_ratio_is_the_planted_one():
    model, table, truth = fitted("time", modification=0.0, confounding=1.0)
    found, effects = model.benefit(table), model.effects(table).set_index("measure")
    assert found.columns.name.endswith("730")
    assert found["estimate"].mean() == pytest.approx(effects["estimate"]["difference"].iloc[-1], abs=0.015)
    assert np.corrcoef(found["estimate"], truth)[0, 1] > 0.6
    assert found["lower"].min() > -1
    wide = model.effects(table, level=0.999).set_index("measure")  # one draw may well miss a 95% interval
    assert wide.at["hazard ratio", "lower"] < np.exp(-0.5) < wide.at["hazard ratio", "upper"] < 1
    assert wide["lower"]["difference"].iloc[-1] < truth.mean() < wide["upper"]["difference"].iloc[-1]


def by_hand(equation, table):
    """As a reader would."""
    total = 0.0
    for term, coefficient in zip(equation["term"], equation["coefficient"], strict=True):
        code = re.sub(r"(\w+)=(\w+)", r"(\1 == '\2')", term)
        total += coefficient * eval(code, {"max": np.maximum, "intercept": 1}, dict(table.items()))
    return total


def test_a_reader_can_predict_from_the_equation_as_closely_as_it_says():
    model, table, _ = fitted()
    equation = model.equation()
    gap = np.sqrt(np.mean((by_hand(equation, table) - model.predict(table)) ** 2))
    assert gap == pytest.approx(equation["gap"][0], rel=0.05)
    assert equation["fidelity"][0] > 0.97
    assert equation["term"].str.contains(r"arm=drug \*.*marker").any()


def test_a_times_equation_gives_risks():
    model, table, _ = fitted("time", modification=0.0, confounding=1.0)
    equation = model.equation()
    baseline = equation["term"].str.startswith("baseline")
    risks = 1 - equation["coefficient"][baseline].iloc[-1] ** np.exp(by_hand(equation[~baseline], table))
    assert abs(risks - model.predict_table(table)["time_risk_730"]).mean() < 0.02


def test_a_probabilitys_interval_is_about_that_of_a_logistic_regression():
    model, table, _ = fitted("binary", modification=0.0)
    found = model.predict_table(table)
    chance, lower, upper = (found[f"relapse_{name}"] for name in ("prob_1", "risk_1_lower", "risk_1_upper"))
    design = pd.get_dummies(table.iloc[:, 1:8], drop_first=True).assign(one=1).to_numpy(float)
    covariance = np.linalg.inv(design.T * (chance * (1 - chance)).to_numpy() @ design)
    logits, reach = np.log(chance / (1 - chance)), 1.645 * np.sqrt((design @ covariance * design).sum(axis=1))
    assert ((lower < chance) & (chance < upper)).all()
    assert (upper - lower).mean() == pytest.approx((expit(logits + reach) - expit(logits - reach)).mean(), rel=0.3)


def test_arms_that_barely_overlap_get_a_message():
    table = fitted()[1]
    table = table.assign(arm=np.where(table["severity"] > 20, "drug", "placebo"))
    model = CTLModel(id="id", treatment="arm").fit(table, table["symptoms"])
    for ask in (model.effects, model.benefit):
        with pytest.raises(InputError, match="barely overlap"):
            ask(table)
    with pytest.warns(DataWarning, match="barely overlap"):
        assert not model.predict_table(table).filter(like="benefit").size


def test_a_file_gives_the_same_answers(tmp_path):
    model, table, _ = fitted()
    model.save(tmp_path / "model.ctlm")
    opened = load(tmp_path / "model.ctlm")
    for name in ("benefit", "effects", "predict_table"):
        pd.testing.assert_frame_equal(getattr(opened, name)(table), getattr(model, name)(table))
    pd.testing.assert_frame_equal(opened.equation(), model.equation())


def test_held_out_checks_find_the_planted_benefits_and_the_report_draws_them():
    model, table, truth = fitted()
    result = evaluate(model, table, table["symptoms"], folds=5, repeats=1, baselines=["mean"], explained=True, by="sex")
    calibration, heterogeneity, policies, _ = result.benefit
    assert heterogeneity["p"][0] < 0.01
    assert calibration["observed"].iloc[0] < calibration["lower"].iloc[-1]
    assert np.average(calibration["observed"], weights=calibration["rows"]) == pytest.approx(truth.mean(), abs=1.3)
    gain = policies.query("aim == 'lower' and policy == 'placebo'").iloc[0]
    assert gain["lower"] < -truth.clip(upper=0).mean() < gain["upper"]
    assert {"effects", "benefit calibration", "benefit: symptoms, drug"} <= set(figures(result))
    assert "sex: male" in render(result)


def test_a_curve_is_no_heterogeneity_and_people_have_slopes_of_their_own():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 4)).repeat(10, axis=0), columns=["level", "slope", "age", "other"])
    table = table.assign(person=np.arange(400) // 10, dose=np.exp(0.5 * table["age"] + 0.5 * rng.normal(size=400)))
    model = CTLModel(predictors=["dose"], context=["age", "other"], subject="person")
    y = (3 * np.sqrt(table["dose"]) + 0.3 * rng.normal(size=400)).rename("y")
    assert not model.fit(table, y).heterogeneous_
    assert explain(model, table, y).modifiers["adjusted_p"].min() > 0.05
    table["dose"] = np.tile(np.arange(10), 40)
    y = table["level"] + (0.5 + 0.3 * table["slope"]) * table["dose"] + rng.normal(size=400)
    own = np.polyfit(np.arange(10), y.to_numpy().reshape(40, 10).T, 1)[0]
    assert model.fit(table, y).coefficients(table)["dose"].mean() == pytest.approx(own.mean(), abs=0.03)
    assert model.coefficient_errors(table)["dose"].mean() == pytest.approx(own.std() / 40**0.5, rel=0.3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"treatment": "age"}, "takes 2 to 12 arms"),
        ({"treatment": "arm", "control": "plasebo"}, "Did you mean 'placebo'"),
        ({"treatment": "arm", "context": ["arm", "age"]}, "cannot also be context"),
        ({"control": "placebo"}, "without a treatment"),
        ({"predictors": ["age"], "reference": {"sex": "male"}}, "no predictor or context"),
    ],
)
def test_mistakes_are_named(settings, message):
    table = simulate_treatment(100).table
    with pytest.raises(InputError, match=message):
        CTLModel(id="id", **settings).fit(table, table["symptoms"])
