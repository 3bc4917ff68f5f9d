"""`explain` against planted truth, SciPy and the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ctlmeta import CTLModel, InputError, ZeroShotModel
from ctlmeta.core.families import Gaussian
from ctlmeta.data.simulation import simulate_cohort, simulate_trial
from ctlmeta.evaluation import explain
from ctlmeta.evaluation.explaining.modifiers import Features, corrected, score_tests


@pytest.fixture(scope="module")
def planted():
    """The coefficient of x1, in its own units, is 0.1 + 0.1·c2. That of x2 is 2."""
    table = simulate_cohort(442, predictors=8, contexts=4).table
    table["x1"] = 50 + 10 * table["x1"]
    noise = 0.5 * np.random.default_rng(1).normal(size=442)
    table["y"] = (table["x1"] - 50) * (0.1 + 0.1 * table["c2"]) + 2 * table["x2"] + noise
    model = CTLModel(id="id", predictors="x*", context={"a": ["c1", "c2"], "b": ["c3", "c4"]}).fit(table, table["y"])
    return model, table, explain(model, table, row=7)


def test_the_planted_modifier_is_found_and_no_other(planted):
    found = planted[2].modifiers.query("adjusted_p < 0.05")
    assert found[["predictor", "context"]].to_numpy().tolist() == [["x1", "c2"]]
    assert found["change"].iloc[0] == pytest.approx(0.1, abs=0.01)


def test_importance_map_and_curves_show_the_planted_effects(planted):
    effects = planted[2].effects["y"]
    assert list(effects.importance.index[:2]) == ["x2", "x1"]
    assert effects.map.influence.index[0] == "c2"
    curve = effects.curves.query("predictor == 'x1' and context == 'c2'")
    np.testing.assert_allclose(curve["coefficient"], 0.1 + 0.1 * curve["value"].astype(float), atol=0.04)
    assert (curve["lower"] < curve["coefficient"]).all()


def test_a_breakdown_adds_up_to_the_prediction(planted):
    model, table, explanation = planted
    effects = explanation.effects["y"]
    assert effects.start + effects.breakdown["contribution"].sum() == pytest.approx(model.predict(table)[7], abs=1e-4)
    assert explanation.patient == "data row 8"
    assert explain(model, table, row=7, show_ids=True).patient == f"id {table['id'][7]}"


def test_without_outcomes_there_are_no_tests(planted):
    model, table, _ = planted
    assert explain(model, table.drop(columns="y")).modifiers is None
    with pytest.raises(InputError, match="no such row"):
        explain(model, table, row=442)
    with pytest.raises(InputError, match="fitted"):
        explain(CTLModel(), table)


def features(name, values):
    return Features(values, np.isnan(values), [f"{name}{n}" for n in range(values.shape[1])], np.ones(values.shape[1]))


def test_the_change_is_the_least_squares_interaction():
    rng = np.random.default_rng(0)
    x, c = rng.integers(2, size=(2, 500, 1)) - 0.5
    y = (x + 0.4 * x * c)[:, 0] + rng.normal(size=500)
    design = np.hstack([np.ones_like(x), x, c, x * c])
    beta, (squares,), *_ = np.linalg.lstsq(design, y)
    error = np.sqrt(squares / 496 * np.linalg.inv(design.T @ design)[3, 3])
    (found,) = score_tests("y", y, Gaussian(), features("x", x), features("c", c), np.arange(500)).itertuples()
    assert found.change == pytest.approx(beta[3], rel=1e-2)
    assert found.upper - found.change == pytest.approx(1.965 * error, rel=0.05)


def test_copies_of_a_subject_add_no_evidence():
    x, c, y = np.random.default_rng(0).normal(size=(3, 100, 1))
    rows = np.arange(1000) // 10
    once = score_tests("y", y[:, 0], Gaussian(), features("x", x), features("c", c), np.arange(100))
    copied = score_tests("y", y[rows, 0], Gaussian(), features("x", x[rows]), features("c", c[rows]), rows)
    assert (copied["upper"] - copied["lower"]).item() > 0.7 * (once["upper"] - once["lower"]).item()


def test_holm_by_hand():
    found = corrected([pd.DataFrame({"p": [0.04, 0.01]}), pd.DataFrame({"p": [0.011, 0.9]})])
    assert found["adjusted_p"].tolist() == pytest.approx([0.04, 0.04, 0.08, 0.9])


def test_the_anova_uses_measured_values_only():
    table, study, _ = simulate_trial()
    model = ZeroShotModel(**{role: study[role] for role in ("group", "pre", "post", "baseline")})
    groups = explain(model.fit(table, table["endurance"]), table).groups
    expected = stats.f_oneway(*(part for _, part in table.dropna().groupby("arm")["endurance"])).pvalue
    assert np.log(groups.anova["endurance"]) == pytest.approx(np.log(expected))
    predicted = groups.values[~groups.values["measured"]]
    np.testing.assert_allclose(predicted["value"], model.predict(table[table["arm"] == "diet"]), rtol=1e-5)
