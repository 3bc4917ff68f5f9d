"""Counts with known rate ratios: bias, the coverage of both kinds of interval, and modifiers that are not there."""

import numpy as np
import pandas as pd
from harness import Runs, show
from scipy import stats

from ctlmeta import CTLRegressor
from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.evaluation.explaining.findings import modifier_tests

LOG_RATIOS = np.array([0.4, -0.3, 0.2, 0.0])
COHORTS = {  # the rate of an average person, and the dispersion
    "Poisson, rate 3": (3, 0),
    "dispersion 0.5, rate 3": (3, 0.5),
    "dispersion 2, rate 20": (20, 2),
    "dispersion 0.5, rate 0.3": (0.3, 0.5),
    "dispersion 0.3, rate 1e6": (1e6, 0.3),
}
ROWS, FITS, TESTS = 1000, 16, 600


def cohort(rate, dispersion, seed):
    """The table and its true distribution. Context moves the rate, and modifies no rate ratio."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(ROWS, 6)), columns=["x1", "x2", "x3", "x4", "c1", "c2"])
    mean = rate * np.exp(table.to_numpy() @ [*LOG_RATIOS, 0.2, 0])
    truth = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)) if dispersion else stats.poisson(mean)
    return table.assign(visits=truth.rvs(random_state=rng)), truth


def run(rate, dispersion):
    found = []
    for seed in range(FITS):
        (train, _), (test, truth) = (cohort(rate, dispersion, [seed, part]) for part in range(2))
        model = CTLRegressor(predictors="x*", context="c*", count="visits", real="*", random_state=seed)
        slopes = model.fit(train, train["visits"]).coefficients(test).to_numpy()[:, 1:]
        (lower, upper), errors = model.predict_interval(test).T, model.coefficient_errors(test).to_numpy()
        found.append(
            {
                "log rate ratios / true": slopes.mean(axis=0) @ LOG_RATIOS / (LOG_RATIOS @ LOG_RATIOS),
                "mean / true": model.predict(test).mean() / truth.mean().mean(),
                "dispersion": float(model.model_.aux[0]["dispersion"]),
                "90% coverage of coefficients": np.mean(abs(slopes - LOG_RATIOS) <= 1.645 * errors),
                "90% coverage of counts": np.mean(truth.cdf(upper) - truth.cdf(lower - 1)),
                "width / true equal tails": np.mean(upper - lower) / np.ptp(truth.interval(0.9), axis=0).mean(),
            }
        )
    # The tests read the data alone, so one model serves every table.
    tables = (cohort(rate, dispersion, [seed, 2])[0] for seed in range(TESTS))
    least = [modifier_tests(model, table, table[["visits"]], np.arange(ROWS))["adjusted_p"].min() for table in tables]
    return pd.DataFrame(found).mean().to_dict() | {"false modifier reported": np.mean(np.array(least) < ALPHA)}


def table(options):
    found = {name: Runs(options, "counts").get("default", (name,), run, *truth) for name, truth in COHORTS.items()}
    show(options, "Counts", pd.DataFrame(found).T)
