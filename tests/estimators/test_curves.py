"""Predictors whose effect is not a straight line."""

import jax
import numpy as np
import pandas as pd
import pytest

from ctlmeta import CTLRegressor, explain, load
from ctlmeta.core import ctl
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.report import figures

X = [f"x{number}" for number in range(1, 7)]


def cohort(draw):
    """The first predictor is a skewed dose that acts by its root, the second has a U, and the third a line."""
    table = simulate_cohort(draw=draw).table
    table["x1"] = 20 * np.exp(0.8 * table["x1"])
    noise = 0.5 * np.random.default_rng(draw).normal(size=len(table))
    return table.assign(y=0.6 * table["x1"] ** 0.5 + 0.5 * table["x2"] ** 2 + 0.4 * table["x3"] + noise)


TRAIN, TEST = cohort(0), cohort(1)


@pytest.fixture(scope="module")
def model():
    return CTLRegressor(predictors=X, context={"clinical": ["c*"]}).fit(TRAIN, TRAIN["y"])


def test_curves_are_found_where_they_are_and_are_no_heterogeneity(model):
    assert model.curved_ == {"y": ["x1", "x2"]}
    assert not model.heterogeneous_
    assert np.mean((model.predict(TEST) - TEST["y"]) ** 2) < 1.3 * 0.25


def test_each_row_has_its_local_slopes_and_they_give_its_prediction(model):
    theta, errors = model.coefficients(TEST), model.coefficient_errors(TEST)
    np.testing.assert_allclose(theta["intercept"] + (theta[X] * TEST[X]).sum(axis=1), model.predict(TEST))
    truth = pd.DataFrame({"x1": 0.3 / TEST["x1"] ** 0.5, "x2": TEST["x2"], "x3": 0.4})
    assert (theta[["x1", "x2"]].corrwith(truth[["x1", "x2"]]) > 0.8).all()
    assert theta["x3"].std() < 1e-9
    assert (abs(theta[list(truth)] - truth) < 1.96 * errors[list(truth)]).mean(axis=None) > 0.85


def test_the_pure_coefficients_need_x_for_a_curve(model):
    inputs = model.inputs(TEST[:20])
    theta = jax.jit(ctl.coefficients)(model.model_, inputs.context, inputs.x)[:, 0]
    predicted = ctl.predict(model.model_, inputs.x, inputs.context)[:, 0]
    np.testing.assert_allclose(theta[:, 0] + (theta[:, 1:] * inputs.x).sum(axis=1), predicted, atol=1e-4)
    assert np.ptp(ctl.coefficients(model.model_, inputs.context)[:, 0, 1:], axis=0).max() < 1e-9


def test_a_saved_model_keeps_its_curves(model, tmp_path):
    model.save(tmp_path / "curved.ctlm")
    pd.testing.assert_frame_equal(load(tmp_path / "curved.ctlm").coefficients(TEST), model.coefficients(TEST))


def test_explain_draws_the_curves_and_breaks_a_prediction_down_along_them(model):
    row = int(TEST["x2"].abs().argsort().iloc[-20])
    result = explain(model, TEST, row=row)
    effects = result.effects["y"]
    curve = effects.shapes[effects.shapes["predictor"] == "x2"]
    truth = 0.5 * (curve["value"] ** 2 - (TEST["x2"] ** 2).mean())
    assert truth.between(curve["lower"], curve["upper"]).mean() > 0.8
    assert effects.start + effects.breakdown["contribution"].sum() == pytest.approx(model.predict(TEST)[row])
    assert effects.breakdown.at["x2", "contribution"] == pytest.approx(0.5 * TEST["x2"][row] ** 2, abs=0.35)
    assert effects.importance.at["x1", "size"] == pytest.approx((0.6 * TEST["x1"] ** 0.5).std(), rel=0.1)
    assert "'x1', 'x2' is curved" in " ".join(result.findings)
    assert len(figures(result)["shapes: y"].axes) == 2
