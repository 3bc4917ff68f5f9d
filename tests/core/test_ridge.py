import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge, LogisticRegression

from ctlmeta.core.arrays import stack
from ctlmeta.core.families import Bernoulli, Categorical, Gaussian
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import ALL_ROWS, Job, Rows, fit_ridges, padded_design, prior

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 10))
SIGNAL = X @ RNG.normal(size=(10, 3)) * 0.3


def fit(y, family, variance, strength, x=X):
    stage, ones = prior(np.full(x.shape[1], variance), np.zeros(x.shape[1], int), strength), np.ones((len(x), 1))
    rows = Rows(padded_design(ones, x), y[None], ones.T, np.zeros(len(x), int))
    return fit_ridges(rows, family, [Job(0, ALL_ROWS, stack([stage] * 2))])


def test_learned_penalty_and_posterior_match_bayesian_ridge():
    y = SIGNAL[:, :1] + RNG.normal(size=(200, 1))
    found, expected = fit(y, Gaussian(), 1.0, 1e-6), BayesianRidge().fit(X, y[:, 0])
    np.testing.assert_allclose(found.weights[0, -1, 0, 1:], expected.coef_, atol=2e-3)
    np.testing.assert_allclose(found.uncertainty[0, -1, 0, 1:], np.diag(expected.sigma_), rtol=0.03)
    assert found.aux["noise"][0, -1] == pytest.approx(1 / expected.alpha_, rel=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fixed_penalty_matches_logistic_regression(classes):
    labels = (SIGNAL + RNG.gumbel(size=(200, 3)))[:, :classes].argmax(axis=1)
    y, family = (np.eye(3)[labels], Categorical(3)) if classes == 3 else (1.0 * labels[:, None], Bernoulli())
    expected = LogisticRegression(C=0.2, tol=1e-8).fit(X, labels).coef_
    np.testing.assert_allclose(fit(y, family, 0.2, ridge.FIXED).weights[0, -1, :, 1:], expected, atol=0.01)


def test_a_long_table_is_solved_exactly_although_curvature_is_sampled():
    x = RNG.normal(size=(20_000, 3))
    x[:, 2] = np.arange(20_000) >= 19_900
    y = x @ [[0.5], [-0.3], [2.0]] + RNG.normal(size=(20_000, 1))
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)[0][:, 0]
    np.testing.assert_allclose(fit(y, Gaussian(), 100.0, ridge.FIXED, x).weights[0, -1, 0], expected, atol=2e-3)
