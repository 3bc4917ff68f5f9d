"""What an upstream model gains at a site with 80 rows, as error over that of the local-only model.

In a study with a transfer.toml, `cohort` names the column that marks upstream rows; without it a random 70%
are upstream. Upstream models see up to 2,500 of those. For eight seeds, 80 other rows train and up to 500 test.
"""

import tomllib

import numpy as np
import pandas as pd
from harness import Runs, show, standardized, studies, with_geometric_mean
from sklearn.base import clone

from ctlmeta import CTLRegressor
from ctlmeta.data.simulation import simulate_cohort, simulate_transfer
from ctlmeta.evaluation.splits.baselines import fit_baseline


def expected(model, table):
    columns = model.predict_table(table)
    return columns.filter(regex="_prob_1$" if model.targets_[0].labels else "_pred$").iloc[:, 0].to_numpy(float)


def upstream_models(model, rows, target, others):
    """The honest upstreams, and three of the same outcome that are wrong."""

    def fit(column):
        return clone(model).fit(rows, column)

    y, binary = rows[target], rows[target].nunique() == 2
    same = fit(y)
    cases = {
        "same outcome": {"same": same},
        "other outcomes": {name: fit(rows[name]) for name in others},
        "shuffled labels": {"same": fit(pd.Series(np.random.default_rng(0).permutation(y), y.index, name=target))},
        "wrong sign": {"same": fit(1 - y if binary else 2 * y.mean() - y)},
    }
    if binary:
        # Keeping a fifth of the cases lowers every logit by log 5 and leaves the slopes alone.
        cases["wrong level"] = {"same": fit(y.mask((y == 1) & (np.random.default_rng(0).random(len(y)) > 0.2)))}
    else:
        cases["wrong level"] = {"same": fit(y + y.std())}
    return same, cases


def real_study(folder, model, table, targets):
    keys, target = tomllib.loads((folder / "transfer.toml").read_text()), targets.columns[0]
    rng = np.random.default_rng(0)
    far = (table[keys["cohort"]] == "upstream").to_numpy() if "cohort" in keys else rng.random(len(table)) < 0.7
    rows, local = table[far].sample(min(2500, far.sum()), random_state=0), table[~far]
    same, cases = upstream_models(model, rows, target, keys["upstream_targets"])
    errors = []
    for seed in range(8):
        order = np.random.default_rng(seed).permutation(len(local))
        train, test = local.iloc[order[:80]], local.iloc[order[80:580]]
        fits = {
            name: clone(model).set_params(upstream=upstream, random_state=seed).fit(train, train[target])
            for name, upstream in {"local": None, **cases}.items()
        }
        fits = {"upstream unchanged": same} | fits
        errors.append({name: np.mean((expected(fit, test) - test[target]) ** 2) for name, fit in fits.items()})
        x = standardized(train, fits["local"].input_columns_, train[target], test)
        ridge = fit_baseline("ridge", x[0], train[target].to_numpy(float), 2 * (table[target].nunique() == 2))(x[1])
        errors[-1]["local ridge"] = np.mean((ridge.reshape(len(test), -1)[:, -1] - test[target]) ** 2)
    return pd.DataFrame(errors).mean().to_dict()


def simulated(seed):
    far, near = simulate_transfer(seed=seed)
    test = simulate_cohort(2000, seed=seed, predictors=10, contexts=50, informative=10, draw=2).table
    model = CTLRegressor(predictors=near.study["predictors"], context=near.study["context"], random_state=seed)
    upstream = clone(model).fit(far.table, far.table["y"].rename("other"))
    fits = {"local": model, "other outcome": clone(model).set_params(upstream={"far": upstream})}
    return {
        name: np.mean((fit.fit(near.table, near.table["y"]).predict(test) - test["y"]) ** 2)
        for name, fit in fits.items()
    }


def tables(options):
    runs = Runs(options, "transfer")
    errors = pd.DataFrame([runs.get("default", ("simulated", seed), simulated, seed) for seed in range(3)])
    means = errors.mean().to_frame("mean squared error")
    show(options, "Simulated transfer", means.assign(ratio=errors.mean() / errors["local"].mean()))
    errors = pd.DataFrame(
        {
            folder.name: runs.get("default", (folder.name,), real_study, folder, *rest)
            for folder, _, *rest in studies(options, "ctl", needs="transfer.toml")
        }
    ).T
    if len(errors):
        show(options, "Transfer on real studies", with_geometric_mean(errors.div(errors.pop("local"), axis=0)))
