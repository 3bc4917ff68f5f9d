"""CTL's accuracy on real studies, beside ridge, tree ensembles, EBM and Contextualized-ML.

For each of three seeds the rows are permuted; the first min(size, 80%) train, and up to 2,000 of the rest
test. The mean squared error or Brier score, averaged over seeds, is divided by that of tuned ridge.
"""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from harness import Runs, run_peer, show, split, standardized, studies, with_geometric_mean, with_mean
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from ctlmeta.evaluation.splits.baselines import fit_baseline

MODELS = ("ridge", "ridge + interactions", "random forest", "gradient boosting", "EBM", "Contextualized-ML")
MODELS += ("paper", "default")


def features(study, train, y, test):
    """Predictors and context for the baselines. Wide predictors become 50 principal components."""
    x = standardized(train, study["predictors"], y, test)
    if x[0].shape[1] > 500:
        pca = PCA(50, random_state=0).fit(x[0])
        x = [pca.transform(part) / np.sqrt(pca.explained_variance_.mean()) for part in x]
    return x, standardized(train, [name for names in study["context"].values() for name in names], y, test)


def baseline(name, x, c, y, binary, seed, peer):
    both = [np.hstack(parts) for parts in zip(x, c, strict=True)]
    if name == "Contextualized-ML":
        center, scale = (0, 1) if binary else (y.mean(), y.std())
        fit = run_peer(peer, c=c[0], x=x[0], y=(y - center) / scale, test_c=c[1], test_x=x[1], binary=binary)
        return center + scale * fit["predicted"]
    if name == "EBM":
        from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

        # The default of several pairs for each column takes minutes a fit.
        kind = ExplainableBoostingClassifier if binary else ExplainableBoostingRegressor
        model = kind(interactions=10, random_state=seed, n_jobs=1)
        model.fit(both[0], y)
        return model.predict_proba(both[1])[:, 1] if binary else model.predict(both[1])
    if name == "ridge + interactions":
        # Together the products get the prior weight of the main effects, so that they do not swamp them.
        products = [(a[:, :, None] * b[:, None]).reshape(len(a), -1) for a, b in zip(x, c, strict=True)]
        weight = np.sqrt(both[0].shape[1] / products[0].shape[1])
        name, both = "ridge", [np.hstack([a, weight * b]) for a, b in zip(both, products, strict=True)]
    predicted = fit_baseline(name, both[0], y, 2 * binary, seed=seed)(both[1])
    return predicted[:, 1] if binary else predicted


def run(name, study, model, table, targets, count, seed, peer):
    table = table[targets.iloc[:, 0].notna()]
    (train, test), target = split(table, seed, count), targets.columns[0]
    y, actual, binary = train[target].to_numpy(float), test[target].to_numpy(float), table[target].nunique() == 2
    result = {}
    if name in ("default", "paper"):
        fitted = clone(model).set_params(recipe=name, random_state=seed).fit(train, train[[target]])
        columns = fitted.predict_table(test.drop(columns=target))
        predicted = columns[f"{target}_prob_1" if binary else f"{target}_pred"].to_numpy()
        result["heterogeneous"] = bool(fitted.heterogeneous_)
        if binary:
            logits = np.log(predicted.clip(1e-6) / (1 - predicted).clip(1e-6))[:, None]
            result["calibration slope"] = LogisticRegression(alpha=1e-6).fit(logits, actual).coef_[0, 0]
        else:
            result["90% coverage"] = np.mean(
                (columns[f"{target}_lower"] <= actual) & (actual <= columns[f"{target}_upper"])
            )
    else:
        predicted = baseline(name, *features(study, train, y, test), y, binary, seed, peer)
    return result | {"error": np.mean((predicted - actual) ** 2)}


def tables(options, title, size, names):
    absent = {"Contextualized-ML": not options.peer, "EBM": not find_spec("interpret")}
    runs, names = Runs(options, "ctl"), [name for name in names if not absent.get(name)]
    results = pd.DataFrame(
        {"study": folder.name, "model": name}
        | runs.get(name, (folder.name, count, seed), run, name, study, model, table, y, count, seed, options.peer)
        for folder, study, model, table, y in studies(options, "ctl")
        for count in [min(size, int(0.8 * y.iloc[:, 0].count()))]
        for name in names
        for seed in range(3)
    )
    if results.empty:
        return
    errors = results.pivot_table("error", "study", "model")[names]
    show(options, f"CTL {title}", with_geometric_mean(errors.div(errors.pop("ridge"), axis=0)))
    checks = results[results.model == "default"].drop(columns=["model", "error"]).astype({"heterogeneous": float})
    show(options, f"CTL intervals {title}", with_mean(checks.groupby("study").mean()))


PARTS = {
    "ctl": lambda options: tables(options, "at 341 rows", 341, MODELS),
    "ctl-80": lambda options: tables(options, "at 80 rows", 80, ("ridge", "default")),
    "ctl-full": lambda options: tables(options, "at full size", 10**9, ("ridge", "EBM", "default")),
}
