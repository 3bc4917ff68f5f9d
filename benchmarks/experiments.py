"""The CTL paper's own experiments, with the default recipe, each beside contextualized regression alone."""

import numpy as np
import pandas as pd
from harness import Runs, show, standardized, studies
from sklearn.base import clone
from sklearn.decomposition import PCA

from ctlmeta import ContextualNetwork, CTLClassifier, CTLRegressor
from ctlmeta.core.arrays import softmax
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.evaluation.splits.baselines import fit_baseline

USUAL = {"rows": 150, "contexts": 20, "predictors": 10}
SWEEPS = {"rows": (75, 150, 400), "contexts": (5, 20, 50), "predictors": (5, 10, 20)}


def cohort(seed, draw, rows, contexts, predictors):
    """Three subtypes set both the predictors' correlations and their effects."""
    population, people = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, draw])
    c = people.normal(size=(rows, contexts))
    subtypes = softmax(np.tanh(c[:, :5]) @ (2 * population.normal(size=(5, 3))))
    loadings, effects = population.normal(size=(2, 3, predictors))
    x = people.normal(size=(rows, predictors)) + (np.sqrt(subtypes) * people.normal(size=(rows, 3))) @ loadings
    y = (x * (subtypes @ effects)).sum(axis=1) / np.sqrt(predictors) + 0.5 * people.normal(size=rows)
    return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(c).add_prefix("c")], axis=1).assign(y=y)


def sweep_point(seed, shape):
    train, test, unlabelled = (
        cohort(seed, draw, **shape | size) for draw, size in enumerate(({}, {"rows": 1000}, {"rows": 2000}))
    )
    model, network = (
        CTLRegressor(predictors="x*", context={"c": "c*"}),
        ContextualNetwork(variables="x*", context={"c": "c*"}),
    )
    upstreams = {
        "alone": None,
        "network of the same rows": {"n": network},
        "network of 2,000 more": {"n": clone(network).fit(unlabelled)},
    }
    return {
        name: np.mean(
            (clone(model).set_params(upstream=upstream).fit(train, train["y"]).predict(test) - test["y"]) ** 2
        )
        for name, upstream in upstreams.items()
    }


def sweeps(options):
    table = {
        f"{value} {name}": pd.DataFrame(
            [
                Runs(options, "experiments").get(
                    "default", (seed, *(USUAL | {name: value}).values()), sweep_point, seed, USUAL | {name: value}
                )
                for seed in range(2)
            ]
        ).mean()
        for name, values in SWEEPS.items()
        for value in values
    }
    show(options, "Simulation sweeps, MSE", pd.DataFrame(table).T)


def steadiness(options):
    """Each modality is an upstream model of another outcome. Variance is over six training samples."""
    shape = {"contexts": 20, "informative": 8}
    model, test = CTLRegressor(predictors="x*", context={"c": "c*"}), simulate_cohort(1000, **shape).table
    far = [simulate_cohort(500, outcome=n, draw=n, **shape).table for n in (1, 2, 3)]
    upstreams, table = [clone(model).fit(rows, rows["y"].rename("other")) for rows in far], {}
    for count in range(4):
        model.set_params(upstream={f"upstream {n}": upstreams[n] for n in range(count)})
        samples = [simulate_cohort(150, draw=10 + n, **shape).table for n in range(6)]
        predicted = np.array([model.fit(rows, rows["y"].rename("local")).predict(test) for rows in samples])
        table[f"{count} upstream"] = {
            "variance": predicted.var(axis=0, ddof=1).mean(),
            "MSE": np.mean((predicted - test["y"].to_numpy()) ** 2),
        }
    show(options, "Variance of predictions as modalities are added", pd.DataFrame(table).T)


def alzheimer(options):
    """50 components of the markers, a correlation network of them, then CTL; five 80/20 splits."""

    def split(study, table, seed):
        order, context = np.random.default_rng(seed).permutation(len(table)), study["context"]
        train, test = table.iloc[order[: int(0.8 * len(table))]], table.iloc[order[int(0.8 * len(table)) :]]
        markers = standardized(train, study["predictors"], train[study["targets"]], test)
        x = list(map(PCA(50, random_state=0).fit(markers[0]).transform, markers))
        train, test = (
            rows.assign(**{f"component {n}": part[:, n] for n in range(50)})
            for rows, part in zip((train, test), x, strict=True)
        )
        y, network = train["impaired"], ContextualNetwork(variables="component *", context=context).fit(train)
        chances = {"population": fit_baseline("ridge", x[0], y.to_numpy(), 2)(x[1])[:, 1]}
        for recipe in ("paper", "default"):
            for name, upstream in (("contextualized", None), ("with the network", {"network": network})):
                model = CTLClassifier(predictors="component *", context=context, upstream=upstream, recipe=recipe)
                chances[f"{name}, {recipe}"] = model.fit(train, y).predict_proba(test)[:, 1]
        return {
            name: [np.mean((p - test["impaired"]) ** 2), np.mean((p > 0.5) == test["impaired"])]
            for name, p in chances.items()
        }

    for folder, study, _, table, _ in studies(options, "ctl"):
        if folder.name != "alzheimer_csf":
            continue
        found = [
            pd.DataFrame(
                Runs(options, "experiments").get("default", ("alzheimer", seed), split, study, table, seed),
                ["Brier", "accuracy"],
            )
            for seed in range(5)
        ]
        show(options, "Alzheimer's pipeline", sum(found).T / len(found))


PARTS = {"alzheimer": alzheimer, "steadiness": steadiness, "sweeps": sweeps}
