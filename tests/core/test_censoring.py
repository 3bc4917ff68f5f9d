"""Censored times without a model: concordance, the periods of follow-up, and the baseline hazard."""

import numpy as np
import pytest

from ctlmeta.core.censoring import concordance
from ctlmeta.core.families import Clock, Forecast, Hazard


@pytest.mark.parametrize("distinct", [3, 10, 1000])
def test_concordance_is_that_of_all_pairs(distinct):
    rng = np.random.default_rng(distinct)
    (time, risk), event, weights = rng.integers(distinct, size=(2, 70)), rng.random(70) < 0.6, rng.poisson(1, (3, 70))
    earlier = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    credit = (1 + np.sign(risk[:, None] - risk)) / 2
    expected = [(own @ (earlier * credit) @ own) / (own @ earlier @ own) for own in weights]
    np.testing.assert_allclose(concordance(weights, time, 1.0 * event, risk), expected)


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_without_a_pair_there_is_no_concordance(rows):
    assert np.isnan(concordance(np.ones((1, rows)), np.ones(rows), np.ones(rows), np.arange(rows))).all()


def kaplan_meier(time, event, at):
    visits = np.unique(time[event == 1])
    kept = np.array([1 - (event[time == visit]).sum() / (time >= visit).sum() for visit in visits])
    return np.array([kept[visits <= each].prod() for each in at])


def baseline(time, event, at):
    family, clock, ones, zeros = Hazard(), Clock.of(time, event), np.ones(len(time)), np.zeros((len(time), 1))
    y = np.column_stack([clock.periods(time), event])
    aux = family.calibrate(family.start(y, ones), zeros, y, ones, zeros)
    return 1 - family.chances(aux, Forecast(zeros[:1], None, inputs=zeros[:1]), clock.periods(at))[0]


@pytest.mark.parametrize(
    ("visits", "shares"),
    [
        ([3, 6, 12], [0.3, 0.3, 0.4]),
        ([0, 1, 2, 3], [0.2, 0.3, 0.3, 0.2]),
        ([1, 2, 3, 4, 50], [0.03, 0.62, 0.03, 0.03, 0.29]),
    ],
)
def test_under_heavy_ties_the_baseline_is_kaplan_and_meiers(visits, shares):
    time = np.repeat(1.0 * np.array(visits), np.round(400 * np.array(shares)).astype(int))
    event = 1.0 * (np.arange(400) % 3 > 0)
    time, event = time[time + event > 0], event[time + event > 0]
    at = np.array(visits)[np.array(visits) > 0]
    np.testing.assert_allclose(baseline(time, event, at), kaplan_meier(time, event, at), atol=0.002)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
def test_without_ties_the_baseline_follows_kaplan_and_meier_in_any_unit_and_keeps_nobodys_time(unit):
    rng = np.random.default_rng(0)
    ended, left = unit * rng.weibull(0.7, 500), unit * rng.uniform(0, 3, 500)
    time, event, at = np.minimum(ended, left), 1.0 * (ended < left), unit * np.array([0.05, 0.3, 1, 2])
    np.testing.assert_allclose(baseline(time, event, at), kaplan_meier(time, event, at), atol=0.015)
    assert not np.isclose(Clock.of(time, event).ends[:, None], time, rtol=1e-6, atol=0).any()
