"""Censored times, counts and ordered scales in real studies, beside tuned baselines, on the splits of ctl.py.

A study's score is averaged over three seeds and divided by that of the first model. Times are scored by the Brier
score at the quartiles of the study's event times, counts by Poisson deviance, and scales by ranked probability score.
"""

import numpy as np
import pandas as pd
from harness import Runs, run_peer, show, split, standardized, studies, with_geometric_mean
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import GridSearchCV

from ctlmeta.evaluation.splits.baselines import fit_baseline

PEERS = ["Cox", "random forest", "gradient boosting"]


def features(study, train, y, test):
    columns = [name for names in (study["predictors"], *study["context"].values()) for name in names]
    return standardized(train, columns, y, test)


def default(model, train, targets, seed):
    return clone(model).set_params(random_state=seed).fit(train, train[targets])


def kaplan_meier(time, event, censoring=False):
    """The curve as a function of time. Of an event and a censoring at one time, the event comes first."""
    steps, place = np.unique(time, return_inverse=True)
    events, censored = np.bincount(place, event), np.bincount(place, 1 - event)
    at_risk = np.cumsum((events + censored)[::-1])[::-1]
    hazard = censored / np.maximum(at_risk - events, 1) if censoring else events / at_risk
    return lambda at, side="right": np.append(1, np.cumprod(1 - hazard))[steps.searchsorted(at, side)]


def brier_score(survival, time, event, times):
    """Each row counts by the inverse of its chance of being uncensored when its state became known."""
    uncensored = kaplan_meier(time, event, censoring=True)
    died = (time[:, None] <= times) * (event / uncensored(time, "left").clip(0.02))[:, None]
    lived = (time[:, None] > times) / uncensored(times).clip(0.02)
    return np.mean(died * survival**2 + lived * (1 - survival) ** 2)


def times_and_events(study, table):
    return table[list(next(iter(study["event"].items())))].to_numpy(float).T


def survival_arrays(study, train, test):
    time, event = times_and_events(study, train)
    x, test_x = features(study, train, np.column_stack([time, event]), test)
    return {"x": x, "time": time, "event": event, "test_x": test_x}


def survival_scores(name, study, model, table, targets, seed, peer):
    (train, test), (time, event) = split(table, seed), times_and_events(study, table)
    times = np.quantile(time[event == 1], [0.25, 0.5, 0.75])
    if name == "default":
        curves = {name: default(model, train, targets, seed).predict_survival(test.drop(columns=targets), times)}
    elif name == "Kaplan–Meier":
        curves = {name: kaplan_meier(*times_and_events(study, train))(times)}
    else:
        arrays = survival_arrays(study, train, test)
        found = run_peer(peer, "survival_peer.py", models=PEERS, times=times, seed=seed, **arrays)
        curves = {each: found[each] for each in PEERS}
    return {each: brier_score(np.asarray(curves[each]), *times_and_events(study, test), times) for each in curves}


def count_scores(name, study, model, table, targets, seed, peer):
    (train, test), target = split(table, seed), targets[0]
    y, actual = train[target].to_numpy(float), test[target].to_numpy(float)
    if name == "default":
        mean = default(model, train, targets, seed).predict_table(test.drop(columns=targets))[f"{target}_pred"]
    else:
        x, grid = features(study, train, y, test), {"alpha": np.logspace(-4, 3, 22)}
        search = GridSearchCV(PoissonRegressor(solver="newton-cholesky"), grid, scoring="neg_mean_poisson_deviance")
        mean = search.fit(x[0], y).predict(x[1])
    return {name: 2 * np.mean(xlogy(actual, actual / mean) - actual + mean)}


def ordinal_scores(name, study, model, table, targets, seed, peer):
    (train, test), target = split(table, seed), targets[0]
    labels = study["ordinal"][target]
    y, actual = (np.array([labels.index(label) for label in part[target]]) for part in (train, test))
    cuts = np.arange(len(labels) - 1)
    if name == "default":
        columns = default(model, train, targets, seed).predict_table(test.drop(columns=targets))
        below = columns[[f"{target}_prob_{label}" for label in labels[:-1]]].to_numpy().cumsum(axis=1)
    else:
        x = features(study, train, y, test)
        fits = [fit_baseline("ridge", x[0], 1.0 * (y <= cut), 2, seed=seed) for cut in cuts]
        # Separate fits may cross, and sorting them can only improve the score.
        below = np.sort(np.column_stack([fit(x[1])[:, 1] for fit in fits]), axis=1)
    return {name: np.mean((below - (actual[:, None] <= cuts)) ** 2)}


def ratios(options, title, under, scores, names):
    runs, found = Runs(options, under), {}
    for folder, study, model, table, y in studies(options, "ctl", under=under):
        given = (study, model, table.dropna(subset=list(y)), list(y))
        found[folder.name] = pd.DataFrame(
            runs.get(name, (folder.name, seed), scores, name, *given, seed, options.survival_peer)
            for name in names
            for seed in range(3)
        ).mean()
    if found:
        errors = pd.DataFrame(found).T
        first = errors.pop(errors.columns[0])
        show(options, f"{title} over {first.name}", with_geometric_mean(errors.div(first, axis=0)))


def survival_table(options):
    names = ["scikit-survival"] * bool(options.survival_peer) + ["Kaplan–Meier", "default"]
    ratios(options, "Brier score", "survival", survival_scores, names)


PARTS = {
    "survival": survival_table,
    "count-studies": lambda options: ratios(options, "Deviance", "counts", count_scores, ["Poisson ridge", "default"]),
    "ordinal": lambda options: ratios(
        options, "Ranked probability score", "ordinal", ordinal_scores, ["logistic cuts", "default"]
    ),
}
