"""Scores and their intervals, against scikit-learn, SciPy and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.number import Number
from ctlmeta.evaluation.kinds import BY_KIND
from ctlmeta.evaluation.scores import curves, metrics
from ctlmeta.evaluation.scores.resampling import Resampling

ROWS = 300
ALL = np.ones(ROWS, bool)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def weights(rng):
    return np.vstack([np.ones(ROWS), rng.exponential(size=ROWS)])


def scores(kind, values, target, *given):
    return BY_KIND[kind]("y", kind, values, target).scores(*given)


def test_continuous_scores_match_scikit_learn(rng, weights):
    y, units = 1e6 + rng.normal(size=ROWS), np.arange(ROWS) % 3
    predicted = y + rng.normal(size=ROWS) + units - 1
    found = scores("continuous", y, Number("y"), predicted[:, None], weights, units)
    expected = {"mse": reference.mean_squared_error, "mae": reference.mean_absolute_error, "r2": reference.r2_score}
    for name, score in expected.items():
        assert found[name] == pytest.approx([score(y, predicted, sample_weight=each) for each in weights])
    assert found["group_mean_error"][0] == pytest.approx(abs((predicted - y).reshape(-1, 3).mean(axis=0)).mean())


def test_binary_scores_match_scikit_learn_with_ties(rng, weights):
    p = rng.integers(1, 10, ROWS) / 10 + 0.01
    y = 1.0 * (rng.random(ROWS) < expit(0.5 + 0.6 * logit(p)))
    found = scores("binary", y, Classes("y", (0, 1)), np.column_stack([1 - p, p]), weights)
    for name, score in {"auc": reference.roc_auc_score, "brier": reference.brier_score_loss}.items():
        assert found[name] == pytest.approx([score(y, p, sample_weight=each) for each in weights])
    assert found["accuracy"][0] == pytest.approx(reference.accuracy_score(y, p > 0.5))
    slopes = [LogisticRegression(alpha=0.0, tol=1e-9).fit(logit(p)[:, None], y, each).coef_[0, 0] for each in weights]
    assert found["calibration_slope"][0] == pytest.approx(slopes[0], abs=1e-4)
    assert found["calibration_slope"][1] == pytest.approx(slopes[1], abs=0.02)
    intercept = optimize.brentq(lambda shift: (y - expit(shift + logit(p))).sum(), -5, 5)
    assert found["calibration_intercept"][0] == pytest.approx(intercept)


def test_multiclass_scores_match_scikit_learn(rng, weights):
    y = rng.integers(3, size=ROWS)
    p = softmax(rng.normal(size=(ROWS, 3)) + np.eye(3)[y], axis=1)
    found = scores("multiclass", 1.0 * y, Classes("y", ("a", "b", "c")), p, weights)
    assert found["auc"][0] == pytest.approx(reference.roc_auc_score(y, p, multi_class="ovr"))
    assert found["brier"][0] == pytest.approx(reference.brier_score_loss(y, p))


def test_scores_that_do_not_exist_are_nan(rng, weights):
    p = rng.random(ROWS)
    one_class = scores("binary", np.zeros(ROWS), Classes("y", (0, 1)), np.column_stack([1 - p, p]), weights)
    assert np.isnan([one_class[name] for name in ("auc", "calibration_slope", "calibration_intercept")]).all()
    assert np.isnan(metrics.calibration(weights, 1.0 * (p > 0.5), p)[0]).all()
    assert np.isnan(scores("continuous", np.full(ROWS, 0.1), Number("y"), p[:, None], weights)["r2"]).all()


def mean_interval(resampling, values, scale="any"):
    return resampling.margin(ALL).interval(metrics.mean(resampling.weights, values), scale)


def t_interval(values):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=0.2 * stats.sem(values))


def test_repeated_rows_count_as_one_subject(rng):
    own, subjects = rng.normal(size=ROWS // 5), np.arange(ROWS) // 5
    assert mean_interval(Resampling.draw(rng, subjects), own[subjects])[1:] == t_interval(own)


def test_groups_are_the_sample_when_their_levels_differ(rng):
    units = np.arange(ROWS) % 4
    values = np.array([-1.0, -3, -0.2, -2])[units] + 0.1 * rng.normal(size=ROWS)
    resampling = Resampling.draw(rng, np.arange(ROWS), units)
    assert mean_interval(resampling, values)[1:] == t_interval(values.reshape(-1, 4).mean(axis=0))
    assert mean_interval(resampling.within(), values)[1:] == t_interval(values)
    assert np.isnan(mean_interval(Resampling.draw(rng, np.arange(ROWS), 0 * units), values).lower)


def test_a_perfect_share_still_has_an_interval(rng):
    found = mean_interval(Resampling.draw(rng, np.arange(ROWS)), np.ones(ROWS), "share")
    assert found[1:] == pytest.approx(tuple(stats.binomtest(ROWS, ROWS).proportion_ci(method="wilson")), abs=2e-4)


def test_net_benefit_by_hand():
    curve = curves.decision_curve(np.array([1.0, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.3, 0.6, 0.05]))
    at = curve[np.isclose(curve["threshold"], 0.2)].iloc[0]
    assert (at["model"], at["everyone"]) == pytest.approx((1 / 5 - 2 / 5 / 4, 2 / 5 - 3 / 5 / 4))
