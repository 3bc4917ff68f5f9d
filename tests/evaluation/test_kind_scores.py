"""The scores and baselines of times, counts and scales, against brute force, closed forms and planted truth."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import softmax
from sklearn.linear_model import PoissonRegressor

from ctlmeta import CTLModel
from ctlmeta.core import censoring
from ctlmeta.evaluation.splits import hazards
from ctlmeta.evaluation.splits.problem import Problem

ROWS = 400
ONES = np.ones((1, ROWS))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outcome(columns, **declared):
    table = pd.DataFrame(columns).assign(x=lambda rows: rows.index % 2)
    return Problem.of(CTLModel(**declared), table, table["y"]).outcomes[0]


def censored(real, end, horizon):
    return outcome({"y": np.minimum(real, end), "died": real <= end}, event={"y": "died"}, horizon=horizon)


def tied(rng, risk, horizon=(2, 5)):
    return censored(
        np.ceil(5 * rng.exponential(size=len(risk)) / np.exp(risk)), rng.integers(1, 12, len(risk)), horizon
    )


def test_kaplan_meier_is_freireich_s():
    time = np.array([6, 6, 6, 6, 7, 9, 10, 10, 11, 13, 16, 17, 19, 20, 22, 23, 25, 32, 32, 34, 35.0])
    event = np.array([1, 1, 1, 0, 1, 0, 1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0])
    curve = censoring.KaplanMeier.of(time, event)
    assert curve.at([5, 6, 10, 30]) == pytest.approx([1, 0.857, 0.753, 0.448], abs=1e-3)
    assert curve.bounds(23, 1.96) == pytest.approx([0.188, 0.680], abs=1e-3)


def test_scores_of_a_time_by_brute_force_with_ties(rng):
    times, risks = tied(rng, np.zeros(ROWS)), np.sort(rng.random((ROWS, 2)), axis=1)
    time, event, found = times.values, times.event == 1, times.scores(risks, ONES)

    def uncensored(before):
        leaving = {at: ((time == at) & ~event).sum() for at in np.unique(time[time < before])}
        return np.prod([1 - count / (count + (time > at).sum()) for at, count in leaving.items() if count])

    for horizon, risk in zip((2, 5), risks.T, strict=True):
        case = event & (time <= horizon)
        weights = (case | (time >= horizon)) / np.array([uncensored(min(each, horizon)) for each in time])
        assert found[f"brier_at_{horizon}"] == pytest.approx((weights * (risk - case) ** 2).mean())
        observed = 1 - censoring.KaplanMeier.of(time, event).at(horizon)
        assert found[f"observed_expected_at_{horizon}"] == pytest.approx(observed / risk.mean())
    assert found["brier"] == pytest.approx((found["brier_at_2"] + found["brier_at_5"]) / 2)
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    assert found["concordance"] == pytest.approx((risks.sum(axis=1)[:, None] > risks.sum(axis=1))[pairs].mean())


def test_each_cohort_is_weighted_by_itself_and_scored_as_far_as_it_was_followed(rng):
    short = np.arange(40_000) % 2 == 1
    rate = np.where(short, 2.0, 0.5) * np.exp(rng.normal(size=len(short)))
    real, horizons = rng.exponential(1 / rate), np.array([0.5, 1.5])
    times, risks = (
        censored(real, np.where(short, 1, 6) * rng.random(len(short)), horizons),
        1 - np.exp(-np.outer(rate, horizons)),
    )
    squares, ones = (risks - (real[:, None] <= horizons)) ** 2, np.ones((1, len(short)))
    found = times.apart(1 * short).scores(risks, ones)
    assert found["brier_at_0.5"] == pytest.approx(squares[:, 0].mean(), rel=0.015)
    assert found["brier_at_1.5"] == pytest.approx(squares[~short, 1].mean(), rel=0.015)
    assert times.within(short).take(short).losses(risks[short]).mean() == pytest.approx(
        squares[short, 0].mean(), rel=0.02
    )
    # Nobody who is trained on was followed to the second horizon.
    assert np.isnan(times.apart(1 * short, [(short, ~short)]).weights[:, 1]).all()


def test_cox_maximises_efron_s_likelihood_as_written_out(rng):
    x = rng.normal(size=(120, 3))
    times = tied(rng, x @ [0.7, -0.4, 0])
    time, event = times.values, times.event == 1

    def loss(beta):
        ratios, total = np.exp(x @ beta), beta @ beta - (x @ beta)[event].sum()
        for at in np.unique(time[event]):
            cases = ratios[event & (time == at)]
            total += np.log(ratios[time >= at].sum() - np.arange(len(cases)) / len(cases) * cases.sum()).sum()
        return total

    found = hazards.solve(hazards.Cox(time, event), x, 2.0)
    assert found == pytest.approx(optimize.minimize(loss, np.zeros(3)).x, abs=1e-4)


def test_poisson_is_scikit_learn_s_with_the_exposure_as_a_weight(rng):
    x, exposures = rng.normal(size=(ROWS, 3)), rng.uniform(0.2, 5, ROWS)
    counts = rng.poisson(exposures * np.exp(x @ [0.7, -0.4, 0]))
    peer = PoissonRegressor(alpha=50 / exposures.sum(), tol=1e-9).fit(x, counts / exposures, exposures)
    assert hazards.solve(hazards.Poisson(counts, exposures), x, 50.0) == pytest.approx(peer.coef_, abs=1e-5)


@pytest.mark.parametrize(("learner", "most"), [("ridge", 0.06), ("gradient boosting", 0.11)])
def test_baselines_of_a_time_find_planted_risks(rng, learner, most):
    x = rng.normal(size=(ROWS, 4))
    truth = 1 - np.exp(-np.outer(np.exp(x[:, 0]), [2, 5]) / 5)
    risks = tied(rng, x[:, 0]).baseline(learner, x, np.arange(ROWS), 0)(x)
    assert abs(risks - truth).mean() < most
    assert (np.diff(risks) >= 0).all()


def test_cox_shrinks_noise_to_kaplan_meier(rng):
    x, times = rng.normal(size=(ROWS, 60)), tied(rng, np.zeros(ROWS))
    cox, plain = (times.baseline(learner, x, np.arange(ROWS), 0)(x) for learner in ("ridge", "mean"))
    assert abs(cox - plain).mean() < 0.03


@pytest.mark.parametrize(("learner", "most"), [("ridge", 0.08), ("gradient boosting", 0.25)])
def test_baselines_of_a_count_find_planted_rates(rng, learner, most):
    x, years = rng.normal(size=(ROWS, 4)), rng.uniform(0.2, 5, ROWS)
    truth = years * np.exp(0.6 * x[:, 0])
    counts = outcome({"y": rng.poisson(truth), "years": years}, count="y", exposure="years")
    found = counts.scaled(counts.baseline(learner, x, np.arange(ROWS), 0)(x)[:, None])[:, 0]
    assert abs(np.log(found / truth)).mean() < most
    assert counts.baseline("mean", x, np.arange(ROWS), 0)(x) == pytest.approx(counts.values.sum() / years.sum())


def test_scores_of_a_scale_follow_the_user_s_order(rng):
    order, places = ["poor", "fair", "unused", "good"], rng.choice([0, 1, 3], ROWS)
    scale = outcome({"y": np.array(order)[places]}, ordinal={"y": order})
    chances = softmax(rng.normal(size=(ROWS, 4)) + np.eye(4)[places], axis=1)
    found, means = scale.scores(chances, ONES), chances @ np.arange(4)
    squares = [(chances[:, : cut + 1].sum(axis=1) - (places <= cut)) ** 2 for cut in range(3)]
    assert found["rps"] == pytest.approx(np.mean(squares))
    assert found["mean_error"] == pytest.approx((means - places).mean())
    pairs = [means[a] > means[b] for a, b in permutations(range(ROWS), 2) if places[a] > places[b]]
    assert found["concordance"] == pytest.approx(np.mean(pairs))
    x = rng.normal(size=(ROWS, 2)) + places[:, None]
    fitted = scale.baseline("ridge", x, np.arange(ROWS), 0)(5 * x)
    assert (fitted >= 0).all()
    assert fitted.sum(axis=1) == pytest.approx(1)
