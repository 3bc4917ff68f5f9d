import numpy as np
import pytest
from scipy import optimize, special
from sklearn.linear_model import BayesianRidge, LogisticRegression

from ctlmeta.core.arrays import stack
from ctlmeta.core.families import Bernoulli, Categorical, Gaussian, Hazard, Ordinal
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import ALL_ROWS, Job, Rows, fit_ridges, padded_design, prior

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 10))
SIGNAL = X @ RNG.normal(size=(10, 3)) * 0.3


def fit(y, family, variance, strength, x=X):
    stage, ones = prior(np.full(x.shape[1], variance), np.zeros(x.shape[1], int), strength), np.ones((len(x), 1))
    rows = Rows(padded_design(np.hstack([ones, x])), y[None], ones.T, np.zeros(len(x), int))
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
    expected = LogisticRegression(alpha=5.0, tol=1e-8).fit(X, labels).coef_
    np.testing.assert_allclose(fit(y, family, 0.2, ridge.FIXED).weights[0, -1, :, 1:], expected, atol=0.01)


def test_a_long_table_is_solved_exactly_although_curvature_is_sampled():
    x = RNG.normal(size=(20_000, 3))
    x[:, 2] = np.arange(20_000) >= 19_900
    y = x @ [[0.5], [-0.3], [2.0]] + RNG.normal(size=(20_000, 1))
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)[0][:, 0]
    np.testing.assert_allclose(fit(y, Gaussian(), 100.0, ridge.FIXED, x).weights[0, -1, 0], expected, atol=2e-3)


def grouped_times(scores):
    """Four visits, with the log likelihood of the log hazard of each."""
    rng = np.random.default_rng(1)
    ended, left = np.ceil(rng.exponential(3 * np.exp(-scores))), rng.integers(1, 5, len(scores))
    time, event = np.minimum(ended, left).astype(int), ended <= left

    def log_likelihood(own, scores):
        survival = np.exp(-np.append(0, np.exp(own).cumsum())[[time - 1, time]] * np.exp(scores))
        return np.log(np.where(event, survival[0] - survival[1], survival[1])).sum()

    return Hazard(), 1.0 * np.column_stack([time, event]), log_likelihood


def five_labels(scores):
    """With the log likelihood of the first cut and the logs of the gaps."""
    label = np.searchsorted([-1.5, -0.3, 0.5, 2], np.random.default_rng(1).logistic(scores))

    def log_likelihood(own, scores):
        cuts = np.concatenate([[-np.inf], np.append(own[0], np.exp(own[1:])).cumsum(), [np.inf]])
        return np.log(special.expit(cuts[label + 1] - scores) - special.expit(cuts[label] - scores)).sum()

    return Ordinal(5), 1.0 * label[:, None], log_likelihood


@pytest.mark.parametrize("outcome", [grouped_times, five_labels])
def test_without_a_penalty_times_and_scales_have_scipys_maximum_and_its_standard_errors(outcome):
    family, y, log_likelihood = outcome(SIGNAL[:, 0])

    def loss(both):
        return -log_likelihood(both[10:], X @ both[:10])

    best, steps = optimize.minimize(loss, np.zeros(14)).x, 1e-3 * np.eye(14)
    bends = [[loss(best + a + b) - loss(best + a) - loss(best + b) + loss(best) for a in steps] for b in steps]
    found = fit(y, family, 100.0, ridge.FIXED)
    np.testing.assert_allclose(found.weights[0, -1, 0, 1:], best[:10], atol=0.01)
    np.testing.assert_allclose(found.uncertainty[0, -1, 0, 1:], 1e-6 * np.diag(np.linalg.inv(bends))[:10], rtol=0.03)
