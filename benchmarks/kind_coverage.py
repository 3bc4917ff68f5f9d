"""Times, scales and counts with known truth: bias, coverage, and claims of what is not there.

Context moves the outcome and modifies no ratio. No predictor has a curve, and only "crossing hazards" are not
proportional. Every table has one shape, so that a scenario compiles once.
"""

import numpy as np
import pandas as pd
from harness import Runs, show
from scipy.special import expit

import ctlmeta

LOG_RATIOS = pd.Series({"x1": 0.4, "x2": -0.3, "x3": 0.0, "treated": -0.5})
ROLES = {"predictors": list(LOG_RATIOS.index), "context": "c*", "real": "*"}
HORIZONS, LABELS, CUTS = [1, 3], ["none", "mild", "moderate", "severe", "critical"], np.array([-2, -0.7, 0.4, 1.8])
ROWS, FITS = 400, 100


def people(rng, ratios):
    """The inputs and each person's true score. `ratios` leaves out a column that has no constant ratio."""
    table = pd.DataFrame(rng.normal(size=(ROWS, 5)), columns=["x1", "x2", "x3", "c1", "c2"])
    table["treated"] = rng.integers(2, size=ROWS)
    return table, (table[ratios.index] @ ratios + 0.3 * table["c1"]).to_numpy()


def ratio_checks(model, test, ratios):
    slopes, errors = (each(test)[ratios.index].to_numpy() for each in (model.coefficients, model.coefficient_errors))
    return {
        "log ratios / true": slopes.mean(axis=0) @ ratios.to_numpy() / (ratios @ ratios),
        "90% coverage of ratios": np.mean(abs(slopes - ratios.to_numpy()) <= 1.645 * errors),
        "curve claimed": float(any(model.summary()["curved"].values())),
    }


def times(seed, strength=1, rate=1, tied=False, crossing=False):
    """The cumulative hazard is rate · exp(score) · (t / 3)^shape, and follow-up ends by t = 5."""
    rng, ratios = np.random.default_rng(seed), strength * LOG_RATIOS.drop(["treated"] * crossing)
    (train, score), (test, test_score) = people(rng, ratios), people(rng, ratios)
    shape, test_shape = (np.where(crossing & (each["treated"] == 1), 0.6, 1.5) for each in (train, test))
    time = 3 * (rng.exponential(size=ROWS) / (rate * np.exp(score))) ** (1 / shape)
    end = rng.uniform(0, 10, ROWS).clip(max=5)
    time, end = np.ceil([time, end]) if tied else (time, end)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": (time <= end).astype(int)})
    model = ctlmeta.CTLSurvival(**ROLES, horizon=HORIZONS, random_state=seed).fit(train, y)
    columns = model.predict_table(test, level=0.9)
    risk, lower, upper = (
        columns[[f"time_risk_{at:g}{suffix}" for at in HORIZONS]].to_numpy().T for suffix in ("", "_lower", "_upper")
    )
    truth = -np.expm1(-rate * np.exp(test_score) * (np.c_[HORIZONS] / 3) ** test_shape)
    covered = ((lower <= truth) & (truth <= upper)).mean(axis=1)
    return {
        "events": y["event"].sum(),
        **ratio_checks(model, test, ratios),
        "drift claimed": float(any(model.summary()["drifting"].values())),
        **{f"90% coverage of risks at {at}": share for at, share in zip(HORIZONS, covered, strict=True)},
        "mean error of risks": np.mean(risk - truth),
        "absolute error of risks": np.mean(abs(risk - truth)),
    }


def scales(seed, strength=1):
    rng, ratios = np.random.default_rng(seed), strength * LOG_RATIOS
    (train, score), (test, test_score) = people(rng, ratios), people(rng, ratios)
    y = pd.Series(np.take(LABELS, CUTS.searchsorted(score + rng.logistic(size=ROWS))), name="rating")
    model = ctlmeta.CTLClassifier(**ROLES, ordinal={"rating": LABELS}, random_state=seed).fit(train, y)
    errors = np.cumsum(model.predict_proba(test), axis=1)[:, :-1] - expit(CUTS - test_score[:, None])
    return ratio_checks(model, test, ratios) | {"absolute error of cumulative chances": np.mean(abs(errors))}


def counts(seed, dispersion=0):
    """Follow-up is longer for people at higher risk, so a fit that ignores it is biased."""
    rng = np.random.default_rng(seed)
    (train, score), (test, test_score) = people(rng, LOG_RATIOS), people(rng, LOG_RATIOS)
    for table in (train, test):
        table["years"] = np.exp(0.3 * table["x1"] + 0.6 * rng.normal(size=ROWS))
    frailty = rng.gamma(1 / dispersion, dispersion, ROWS) if dispersion else 1
    y = pd.Series(rng.poisson(2 * train["years"] * np.exp(score) * frailty), name="visits")
    model = ctlmeta.CTLRegressor(**ROLES, count=["visits"], exposure="years", random_state=seed).fit(train, y)
    truth = 2 * test["years"] * np.exp(test_score)
    return ratio_checks(model, test, LOG_RATIOS) | {"mean / true": np.mean(model.predict(test)) / truth.mean()}


SCENARIOS = {
    times: {
        "continuous": {},
        "five distinct times": {"tied": True},
        "few events": {"rate": 0.05},
        "strong effects": {"strength": 4},
        "crossing hazards": {"crossing": True},
    },
    scales: {"five labels": {}, "strong effects": {"strength": 4}},
    counts: {"Poisson with exposure": {}, "dispersion 0.5 with exposure": {"dispersion": 0.5}},
}


def means(kind, settings):
    return pd.DataFrame(kind(seed, **settings) for seed in range(FITS)).mean().to_dict()


def tables(options):
    runs = Runs(options, "kind-coverage")
    for kind, scenarios in SCENARIOS.items():
        chosen = [name for name in scenarios if not options.only or {name, kind.__name__} & set(options.only)]
        found = {name: runs.get("default", (kind.__name__, name), means, kind, scenarios[name]) for name in chosen}
        if found:
            show(options, f"Simulated {kind.__name__}", pd.DataFrame(found).T)
