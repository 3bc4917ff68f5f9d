"""The mathematics of effects, against closed forms and least squares."""

import numpy as np
import pytest
from scipy import stats

from ctlmeta.core.effects import Adjustment, Means, Spread, event_effect, overall_effect
from ctlmeta.core.links import IDENTITY, LOG, LOG_HAZARD, LOGIT
from ctlmeta.estimators.intervals import reach

Z = stats.norm.ppf(0.975)


def normal(spread, freedom, valid):
    return Z * spread.variances[0] ** 0.5


def means(values, covariance):
    values = np.array(values, float)
    return Means(values, np.ones(1), np.array([covariance]), np.full(values.shape[:2], 10**7))


def shares(events, people):
    found = np.array(events) / people
    return means(found.reshape(-1, 2, 1), np.diag(found * (1 - found) / people))


def test_a_mixtures_interval_holds_its_share_of_draws():
    rng, spread = np.random.default_rng(0), Spread(np.array([0, 0.8, 0.2]), np.array([0.5, 1, 25]))
    draws = rng.normal(size=200_000) * rng.choice(spread.variances, 200_000, p=spread.chances) ** 0.5
    assert np.mean(abs(draws) < reach(spread, 0.9, 1e6)) == pytest.approx(0.9, abs=0.003)
    assert reach(spread, 0.95, 1e7, valid=True) == pytest.approx(Z * 0.5**0.5)


def test_adjusted_means_are_those_of_least_squares_whatever_inputs_repeat_or_follow_the_arm():
    rng, arm = np.random.default_rng(0), np.arange(90) % 3
    inputs = rng.normal(size=(90, 4)) + 0.5 * arm[:, None]
    y, design = inputs.sum(axis=1) + rng.normal(size=90), np.hstack([np.eye(3)[arm], inputs - inputs.mean(axis=0)])
    slopes, (squares,), *_ = np.linalg.lstsq(design, y)
    adjustment = Adjustment.of(np.column_stack([inputs, inputs[:, 0], arm]), arm, np.zeros(3, int))
    np.testing.assert_allclose(adjustment.weights(np.arange(3)) @ y, slopes[:3])
    assert (adjustment.residuals(y[:, None]) ** 2).sum() / 87 == pytest.approx(squares / 83)


@pytest.mark.parametrize("inputs", [55, 300])
def test_many_idle_inputs_cost_little_and_leave_the_noise_its_size(inputs):
    rng, arm = np.random.default_rng(0), np.arange(60) % 2
    adjustment = Adjustment.of(rng.normal(size=(60, inputs)), arm, np.zeros(2, int))
    assert (np.subtract(*adjustment.weights(np.arange(2))) ** 2).sum() < 1.5 * (2 / 30)
    assert (adjustment.residuals(rng.normal(size=(60, 400))) ** 2).sum() / 400 / 58 == pytest.approx(1, abs=0.05)


def test_shares_give_woolfs_odds_ratio_and_nearly_newcombes_difference():
    found = shares([30, 12], 80)
    odds = event_effect(found, 0, LOGIT, LOGIT, normal)
    woolf = np.log(30 * 68 / (50 * 12)) + Z * np.sqrt(1 / 30 + 1 / 50 + 1 / 12 + 1 / 68) * np.array([-1, 1])
    np.testing.assert_allclose(odds.bounds[..., 0], [woolf, woolf], rtol=1e-5)
    (a, b), (c, d) = (stats.binomtest(events, 80).proportion_ci(method="wilson") for events in (30, 12))
    newcombe = 0.225 - np.hypot(0.375 - a, d - 0.15), 0.225 + np.hypot(b - 0.375, 0.15 - c)
    np.testing.assert_allclose(event_effect(found, 0, LOGIT, IDENTITY, normal).bounds[0, :, 0], newcombe, atol=0.002)
    katz = stats.contingency.relative_risk(30, 80, 12, 80).confidence_interval()
    np.testing.assert_allclose(np.exp(event_effect(found, 0, LOGIT, LOG, normal).bounds[0, :, 0]), katz, rtol=0.03)


def test_an_arm_without_events_has_finite_ratios_and_its_own_difference():
    found = means([[[0.0], [0.2]]], np.diag([0.007, 0.05]) ** 2)
    assert event_effect(found, 0, LOGIT, IDENTITY, normal).estimates == pytest.approx(-0.2)
    assert np.isfinite(event_effect(found, 0, LOGIT, LOG, normal).bounds).all()


def test_proportional_hazards_give_their_ratio():
    risks = -np.expm1(-np.outer([0.6, 1], [0.2, 0.7, 1.5]))
    found = overall_effect(means([risks], 1e-4 * np.eye(6)), LOG_HAZARD, normal)
    assert np.exp(found.estimates) == pytest.approx(0.6)


def test_the_interaction_of_independent_subgroups_is_cochrans_q():
    effects, variances = np.array([0.1, 0.5, 0.9]), np.array([0.02, 0.05, 0.03])
    found = means([[[each], [0]] for each in effects], np.diag(np.repeat(variances / 2, 2)))
    q = ((effects - np.average(effects, weights=1 / variances)) ** 2 / variances).sum()
    assert event_effect(found, 0, IDENTITY, IDENTITY, normal).interaction == pytest.approx(q)
