"""Fit the scikit-survival models that in.npz names, and write out.npz. Run by the other benchmarks."""

import time
import warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

# The weakest penalties of a search seldom converge, and are seldom chosen.
warnings.simplefilter("ignore")
given = np.load("in.npz")
x, y, seed = given["x"], Surv.from_arrays(given["event"] > 0, given["time"]), int(given.get("seed", 0))
WIDE = x.shape[1] > 200
PENALTIES = np.logspace(5, 1, 13) if WIDE else np.logspace(4, -1, 11)


def partial_likelihood(scores, y):
    """Breslow's, for each column of `scores`."""
    scores = scores - scores.max(axis=0)
    at_risk = y["time"] >= y["time"][y["event"], None]
    return (scores[y["event"]] - np.log((at_risk @ np.exp(scores)).clip(1e-300))).sum(axis=0)


def best(held_out_scores, folds):
    """Of the candidates for which `held_out_scores(train, test)` has a column each."""
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(x, y["event"])
    return np.argmax(sum(partial_likelihood(held_out_scores(train, test), y[test]) for train, test in splits))


def path(x, y, penalties):
    """Newton steps take minutes on hundreds of columns, so those go by coordinate descent."""
    if not WIDE:
        return np.column_stack([CoxPHSurvivalAnalysis(alpha, ties="efron").fit(x, y).coef_ for alpha in penalties])
    model = CoxnetSurvivalAnalysis(alphas=penalties / len(x), l1_ratio=1e-9).fit(x, y)
    return model.coef_[:, np.minimum(np.arange(len(penalties)), len(model.alphas_) - 1)]


def cox():
    chosen = best(lambda train, test: x[test] @ path(x[train], y[train], PENALTIES), 5)
    return CoxPHSurvivalAnalysis(PENALTIES[chosen], ties="efron").fit(x, y)


def boosting():
    settings = {"learning_rate": 0.05, "max_depth": 2, "min_samples_leaf": 10, "subsample": 0.5, "max_features": "sqrt"}

    def fit(rows, trees=300):
        return GradientBoostingSurvivalAnalysis(n_estimators=trees, random_state=seed, **settings).fit(x[rows], y[rows])

    return fit(slice(None), 1 + best(lambda train, test: np.column_stack([*fit(train).staged_predict(x[test])]), 3))


MODELS = {
    "Cox": cox,
    "unpenalised Cox": lambda: CoxPHSurvivalAnalysis(0.1, tol=1e-6).fit(x, y),
    "random forest": lambda: RandomSurvivalForest(200, min_samples_leaf=10, random_state=seed).fit(x, y),
    "gradient boosting": boosting,
}

results = {"seconds": []}
for name in given["models"]:
    start = time.perf_counter()
    model = MODELS[name]()
    results["seconds"].append(time.perf_counter() - start)
    if hasattr(model, "coef_"):
        results["coefficients"] = model.coef_
    if "times" in given:
        curves = model.predict_survival_function(given["test_x"], return_array=True)
        results[name] = np.insert(curves, 0, 1, axis=1)[:, model.unique_times_.searchsorted(given["times"], "right")]
np.savez("out.npz", **results)
