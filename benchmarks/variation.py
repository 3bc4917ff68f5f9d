"""Coverage of the coefficients of people, in simulated studies of every kind of outcome and many shapes."""

import numpy as np
import pandas as pd
from harness import Runs, show

from ctlmeta import open_study
from ctlmeta.core.arrays import softmax
from ctlmeta.data.simulated_outcomes import draw_outcome

KINDS = ("number", "binary", "ordinal", "count", "time")
TEST_ROWS = 300


def departures(form, context, mean, rng):
    """Of each row's slopes from their `mean`, at any scale."""
    rows, columns = context.shape
    if form == "archetypes":
        return softmax(np.tanh(context) @ rng.normal(0, 1.2, (columns, 4))) @ rng.normal(size=(4, len(mean)))
    if form == "linear":
        return context @ rng.normal(size=(columns, len(mean)))
    if form == "one step":
        return np.outer(context[:, 0] > 0, np.eye(1, len(mean)))
    if form == "all slopes together":
        return np.outer(np.tanh(context.sum(axis=1) / columns**0.5), mean)
    return np.zeros((rows, len(mean)))


def study(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    form = ("archetypes", "linear", "one step", "all slopes together", "constant", "constant")[seed % 6]
    rows, shared = rng.choice([200, 341, 700]), rng.choice([0, 0.4])
    x, context = (
        (1 - shared) ** 0.5 * rng.normal(size=(rows + TEST_ROWS, size))
        + shared**0.5 * rng.normal(size=(rows + TEST_ROWS, 1))
        for size in rng.choice([(4, 5), (6, 8), (10, 30)])
    )
    mean = rng.uniform(0.4, 1) * rng.normal(size=x.shape[1]) / x.shape[1] ** 0.5
    varying = departures(form, context[:, : rng.choice([2, 4, 8])], mean, rng)
    slopes = (
        mean + rng.uniform(0.2, 0.8) * (varying - varying.mean(axis=0)) / (varying.var(axis=0).sum() + 1e-12) ** 0.5
    )
    score = (x * slopes).sum(axis=1) + rng.choice([0, 0.4]) * context[:, -1]

    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(context).add_prefix("c"))
    keys = {"predictors": ["x*"], "context": {"clinical": ["c*"]}, "real": "*"}
    if kind == "number":
        table["y"], keys["targets"] = score + rng.normal(0, rng.uniform(0.5, 1.5), len(score)), ["y"]
    else:
        drawn = draw_outcome(kind, score, rng)
        table, keys = table.assign(**drawn.outcomes, **drawn.inputs), keys | drawn.keys
    model = open_study("ctl", table[:rows], keys).fit()
    errors = model.coefficient_errors(table[rows:])
    covered = abs(model.coefficients(table[rows:])[errors.columns] - slopes[rows:]) <= 1.645 * errors
    case = "constant" if form == "constant" else "found" if np.any(model.heterogeneous_) else "not found"
    return {"kind": kind, "case": case, "covered": covered.to_numpy().mean()}


def table(options):
    runs = Runs(options, "variation")
    found = pd.DataFrame(
        runs.get("default", (kind, seed), study, kind, seed) for kind in KINDS for seed in range(options.fits or 90)
    )
    coverage = found.pivot_table("covered", "kind", "case", sort=False).reindex(
        columns=["constant", "found", "not found"]
    )
    varying = found[found["case"] != "constant"]
    coverage["share found"] = (varying["case"] == "found").groupby(varying["kind"]).mean()
    show(options, "Coverage of people's coefficients", coverage, 2)
