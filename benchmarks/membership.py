"""How well the holder of a model file can guess who was in the study.

Of 400 people, half train a model. The guesser has the file, everyone's row, and 1,000 other people's rows
as a reference. The figure is the AUC of the guess, or of its opposite if that is better: 0.5 is chance.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import show
from sklearn.metrics import roc_auc_score

from ctlmeta import CTLRegressor, load

MEMBERS, SEEDS = 200, 3
SHAPES = {
    "6 predictors, 8 contexts": (6, 8),
    "30 predictors, 30 contexts": (30, 30),
    "50 predictors, 50 contexts": (50, 50),
    "6 predictors, 2,000 contexts": (6, 2000),
    "2,000 predictors, 8 contexts": (2000, 8),
}


def population(rng, predictors, contexts):
    """Three hidden factors make a third of each column's variance, and with one predictor, half of the outcome's."""
    rows, columns = 2 * MEMBERS + 1000, predictors + contexts
    factors = rng.normal(size=(rows, 3))
    values = 0.4 * factors @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns))
    names = [f"x{n}" for n in range(predictors)] + [f"c{n}" for n in range(contexts)]
    return pd.DataFrame(values, columns=names), 0.6 * (values[:, 0] + factors[:, 0]) + rng.normal(size=rows)


def guesses(model, table, y):
    """Each is a number for each of the 400; the reference rows follow them."""
    inputs, reference = model.inputs(table), slice(2 * MEMBERS, None)
    context = inputs.context / inputs.context[reference].std(axis=0)
    columns = pd.DataFrame(model.summary()["inputs"]).T.astype(float)
    usual = table[columns.index][reference]
    scores = ((table[columns.index] - usual.mean()) / usual.std()).to_numpy()
    shift = ((columns["mean"] - usual.mean()) / usual.std()).to_numpy()
    # What everyone shares only blurs a person's own pull on the means.
    axes = np.linalg.svd(scores[reference], full_matrices=False)[2][:3]
    return {
        "length of the row": np.linalg.norm(context, axis=1),
        "size of the prediction": abs(model.predict(table) - y.mean()),
        "error of the prediction": abs(model.predict(table) - y),
        "pull on the means": scores @ (shift - shift @ axes.T @ axes),
        "pull on the products": pull_on_products(model, inputs),
    }


def pull_on_products(model, inputs):
    """The sums that combining needs, less the reference's, against each person's own. A wide model has none."""
    if not (summary := model.state_.summary):
        return np.zeros(len(inputs.x))
    rows = np.hstack([inputs.x, inputs.context])[:, summary.information.lines[1:] - 1]
    sums = summary.information.products[0]
    variances, axes = np.linalg.eigh(np.cov(rows[2 * MEMBERS :].T))
    white = axes / variances**0.5
    shift, rows = white.T @ (sums / sums[0, 0])[1:, 1:] @ white - np.eye(len(white)), rows @ white
    return (rows @ shift * rows).sum(axis=1) - np.trace(shift) * (rows**2).mean(axis=1)


def aucs(seed, shape):
    table, y = population(np.random.default_rng(seed), *shape)
    with tempfile.TemporaryDirectory() as folder:
        CTLRegressor(predictors="x*", context="c*").fit(table[:MEMBERS], y[:MEMBERS]).save(Path(folder, "model.ctlm"))
        found = guesses(load(Path(folder, "model.ctlm")), table, y)
    return {name: roc_auc_score(np.arange(2 * MEMBERS) < MEMBERS, each[: 2 * MEMBERS]) for name, each in found.items()}


def table(options):
    means = {name: pd.DataFrame([aucs(seed, shape) for seed in range(SEEDS)]).mean() for name, shape in SHAPES.items()}
    show(options, "Guessing membership", 0.5 + abs(pd.DataFrame(means).T - 0.5), 2)
