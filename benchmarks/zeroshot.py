"""Zero-shot accuracy and coverage on real studies.

For each target and each group that may be held out: blank that group's targets, fit, and predict them. The
mean squared error or Brier score is divided by the target's variance in the other groups, averaged within
the study, and divided by the same figure for the training mean.
"""

import numpy as np
import pandas as pd
from harness import Runs, show, standardized, studies, with_geometric_mean, with_mean
from sklearn.base import clone

from ctlmeta.core.zeroshot.meta import FINAL_STEPS
from ctlmeta.evaluation.splits.baselines import fit_baseline

BASELINES = ("mean", "median", "ridge", "random forest", "AdaBoost", "gradient boosting", "k-nearest neighbours")
SETTINGS = {
    "base learner": {"recipe": "paper", "meta_iterations": 0, "final_steps": FINAL_STEPS},
    "paper": {"recipe": "paper"},
    "default": {},
    "default without Reptile": {"meta_iterations": 0},
    "CTL learner": {"learner": "ctl"},
}


def baseline(name, study, table, known, hidden):
    # The inputs of every row are known beforehand; only targets are held out.
    (x,) = standardized(table, study["pre"] + (study["post"] if name == "surrogate index" else []), known)
    results = {}
    for target, column in known.items():
        rows, binary = column.notna().to_numpy(), column.nunique() == 2 and set(column.dropna()) == {0, 1}
        # The surrogate index is ridge on the outcome as it is, yes-or-no or not.
        classes = 2 * (binary and name not in ("surrogate index", "median"))
        predict = fit_baseline(
            "ridge" if name == "surrogate index" else name, x[rows], column[rows].to_numpy(), classes
        )
        predicted = predict(x[hidden])[:, 1] if classes else predict(x[hidden])
        results[target] = {"": predicted.clip(0, 1) if binary else predicted}
    return results


def product(name, model, table, known, hidden, group):
    inputs = table.drop(columns=list(known))
    numbers = [target for target in known if not set(known[target].dropna()) <= {0, 1}]
    fitted = clone(model).set_params(continuous=numbers, **SETTINGS[name]).fit(inputs, known)
    own, under = (fitted.predict_table(inputs[hidden], under=each) for each in (None, group))
    means = fitted.group_means(inputs, known)
    results = {}
    for target, (_, mean) in zip(known, means[means.group.astype(str) == str(group)].iterrows(), strict=True):
        column = f"{target}_pred" if target in numbers else f"{target}_prob_1"
        results[target] = {"": own[column].to_numpy(), " (pre only)": under[column].to_numpy(), "mean": mean}
        if target in numbers:
            results[target] |= {
                "people": own[[f"{target}_lower", f"{target}_upper"]].to_numpy(),
                "people (pre only)": under[[f"{target}_lower", f"{target}_upper"]].to_numpy(),
            }
    return results


def run(name, study, model, table, targets, group):
    hidden = (table[study["group"]] == group).to_numpy()
    known = targets.astype(float).mask(np.tile(hidden[:, None], targets.shape[1]))
    if name in SETTINGS:
        results = product(name, model, table, known, hidden, group)
    else:
        results = baseline(name, study, table, known, hidden)
    rows = []
    for target, result in results.items():
        actual, variance = targets[target].to_numpy(float)[hidden], known[target].var(ddof=0)
        seen = ~np.isnan(actual)
        row = {
            name + key: np.mean((result[key] - actual)[seen] ** 2) / variance
            for key in ("", " (pre only)")
            if key in result
        }
        for key in ("people", "people (pre only)"):
            if key in result:
                row[f"{name}: {key}"] = np.mean(((result[key][:, 0] <= actual) & (actual <= result[key][:, 1]))[seen])
        if (mean := result.get("mean")) is not None:
            row[f"{name}: group mean"] = float(mean.lower <= actual[seen].mean() <= mean.upper)
            row[f"{name}: its width in SD"] = (mean.upper - mean.lower) / np.sqrt(variance)
            row[f"{name}: its error in SD"] = abs(mean["mean"] - actual[seen].mean()) / np.sqrt(variance)
        rows.append(row)
    return rows


def tables(options):
    runs = Runs(options, "zeroshot")
    rows = [
        row | {"study": folder.name}
        for folder, study, *opened in studies(options, "zeroshot")
        for group in sorted(set(opened[1][study["group"]]) - set(study.get("never_hold_out", ())))
        for name in (*BASELINES, "surrogate index", *SETTINGS)
        for row in runs.get(name, (folder.name, group), run, name, study, *opened, group)
    ]
    if not rows:
        return
    results = pd.DataFrame(rows).groupby("study").mean()
    ratios = results.div(results["mean"], axis=0)
    ratios["default over the index"] = ratios["default"] / ratios["surrogate index"]
    main = ["surrogate index", "default", "default over the index", "paper", "default (pre only)"]
    show(options, "Zero-shot", with_geometric_mean(ratios[main]))
    others = [*BASELINES[1:], "base learner", "default without Reptile (pre only)", "CTL learner (pre only)"]
    show(options, "Zero-shot, other models", with_geometric_mean(ratios[others]).tail(1).T)
    coverage = results.filter(regex="^default: ").rename(columns=lambda column: column.partition(": ")[2])
    show(options, "Zero-shot intervals", with_mean(coverage))
