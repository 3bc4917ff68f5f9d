"""The CTL paper's experiments in both recipes. Its CTL is a contextualized model with an upstream network."""

from itertools import chain

import numpy as np
import pandas as pd
from harness import Runs, show, standardized, studies
from paper_claims import judged, mean_of, raised, ratio_of, written
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.model_selection import StratifiedKFold

from ctlmeta import ContextualNetwork, CTLClassifier, CTLRegressor, estimate_archetypes
from ctlmeta.core.arrays import softmax
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.evaluation.explaining.maps import varies
from ctlmeta.evaluation.scores.metrics import mean
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.splits.baselines import fit_baseline

RECIPES = ("paper", "default")
ROWS, COMPONENTS, FOLDS = 427, 50, 5  # the size of the paper's cohort, and its share for testing
OVERLAP = 1 + FOLDS / (FOLDS - 1)  # Nadeau and Bengio's factor on a variance, as the folds' training rows overlap
USUAL = {"rows": 150, "contexts": 20, "predictors": 10}
SWEEPS = {"rows": (75, 150, 400), "contexts": (5, 20, 50), "predictors": (5, 10, 20)}
SEEDS, SAMPLES, UPSTREAMS = 5, 4, 3


def wide_studies(options):
    """Each with enough predictors, some context and a two-valued target: its name, roles, rows and 0/1 outcome."""
    for folder, study, _, table, targets in studies(options, "ctl"):
        binary = [name for name in study["targets"] if targets[name].nunique() == 2]
        if len(study["predictors"]) >= COMPONENTS and study["context"] and binary:
            known = table[table[binary[0]].notna()]
            rows = known.iloc[np.random.default_rng(0).permutation(len(known))[:ROWS]]
            yield folder.name, study, rows, rows[binary[0]].to_numpy(int)


def components(study, table, y, train):
    """Of the predictors and of the context, for all rows, along the axes of the training rows."""
    parts = []
    for prefix, columns in (("x", study["predictors"]), ("c", list(chain(*study["context"].values())))):
        fitted, every = standardized(table.iloc[train], columns, y[train], table)
        count = min(COMPONENTS, np.linalg.matrix_rank(fitted))
        parts.append(pd.DataFrame(PCA(count, svd_solver="full").fit(fitted).transform(every)).add_prefix(prefix))
    return pd.concat(parts, axis=1)


def population_fold(rows, y, train, test):
    x, chance = rows.filter(like="x").to_numpy(), np.full(len(test), y[train].mean())
    number, label = (fit_baseline("ridge", x[train], y[train], classes)(x[test]) for classes in (0, 2))
    return {
        "mean": {"number": chance.tolist(), "chance": chance.tolist()},
        "population": {"number": number.tolist(), "chance": label[:, 1].tolist()},
    }


def contextual_fold(recipe, rows, y, train, test):
    # The study's own columns have been checked for missing codes; components have none.
    shared = {"context": {"clinical": "c*"}, "recipe": recipe, "real": "*"}
    fitted, new, found = rows.iloc[train], rows.iloc[test], {}
    network = ContextualNetwork(variables="x*", **shared).fit(fitted)
    for name, upstream in (("contextualized", None), ("CTL", {"network": network})):
        settings = shared | {"predictors": "x*", "upstream": upstream}
        number, label = (kind(**settings).fit(fitted, y[train]) for kind in (CTLRegressor, CTLClassifier))
        found[f"{name}, {recipe}"] = {
            "number": number.predict(new).tolist(),
            "chance": label.predict_proba(new)[:, 1].tolist(),
            **readability(
                (label.coefficients(new).drop(columns="intercept") * fitted.filter(like="x").std()).to_numpy()
            ),
        }
    return found


def readability(slopes):
    """How much of the standardised slopes' size the five largest hold, and how clearly people's slopes cluster."""
    sizes = np.sort(abs(slopes).mean(axis=0))
    clusters = [KMeans(count, n_init=3, random_state=0) for count in (2, 3, 4) if varies(slopes)]
    silhouette = max((silhouette_score(slopes, each.fit_predict(slopes)) for each in clusters), default=0.0)
    return {"top five": float(sizes[-5:].sum() / sizes.sum()), "silhouette": float(silhouette)}


def pipeline_runs(options):
    """Each model's squared error and hits, with a row for each person; and its readability in each fold."""
    runs, people, folds = Runs(options, "papers"), [], []
    for name, study, table, y in wide_studies(options):
        for fold, (train, test) in enumerate(StratifiedKFold(FOLDS).split(table, y)):
            given = components(study, table, y, train), y, train, test
            found = runs.get("baselines", (name, fold), population_fold, *given)
            for recipe in RECIPES:
                found |= runs.get(recipe, (name, fold), contextual_fold, recipe, *given)
            scores = {("MSE", model): (np.array(own["number"]) - y[test]) ** 2 for model, own in found.items()}
            scores |= {("accuracy", model): 1.0 * (np.round(own["chance"]) == y[test]) for model, own in found.items()}
            people.append(pd.DataFrame(scores, [name] * len(test)))
            folds.append(pd.DataFrame(found).drop(["number", "chance"]).stack().astype(float))
    return (pd.concat(people), pd.DataFrame(folds)) if people else (None, None)


def pipeline(options):
    """The Alzheimer's experiment. The outcome is 0 or 1, and regression takes it as a number."""
    people, folds = pipeline_runs(options)
    if people is None:
        return
    resampling = Resampling.draw(np.random.default_rng(0), np.arange(len(people)), inflation=OVERLAP)
    interval, names = resampling.margin(np.ones(len(people), bool)).interval, people.index.unique()

    def drawn(score, model):
        """(studies, weightings)"""
        return np.array(
            [mean(resampling.weights * (people.index == name), people[score, model].to_numpy()) for name in names]
        )

    for score, scale in (("MSE", "positive"), ("accuracy", "share")):
        table = {model: [written(interval(each, scale), 3) for each in drawn(score, model)] for model in people[score]}
        show(options, f"Pipeline, {score}", pd.DataFrame(table, names).T)

    def error(model, rival):
        return judged(raised(interval(np.log(drawn("MSE", model) / drawn("MSE", rival)).mean(axis=0))), below=1)

    def hits(model, rival):
        gain = (drawn("accuracy", model) - drawn("accuracy", rival)).mean(axis=0)
        return judged(interval(100 * gain), above=0, digits=1)

    def claims(ctl, alone):
        top, clear = (mean_of(folds[key, ctl] - folds[key, alone], OVERLAP) for key in ("top five", "silhouette"))
        return {
            "CTL has less error than the contextualized model (ratio; reported 0.77)": error(ctl, alone),
            "The contextualized model has less than the population's (ratio; 0.81)": error(alone, "population"),
            "CTL classifies better than the contextualized model (points; 8)": hits(ctl, alone),
            "CTL classifies better than the population model (points; 30)": hits(ctl, "population"),
            "CTL rests more on a few predictors (gain in the top five's share)": judged(top, above=0),
            "CTL's models cluster more clearly (gain in silhouette)": judged(clear, above=0),
        }

    table = {recipe: claims(f"CTL, {recipe}", f"contextualized, {recipe}") for recipe in RECIPES}
    show(options, "Claims of the pipeline", pd.DataFrame(table))


def cohort(seed, draw, rows, contexts, predictors):
    """Three subtypes set both the predictors' correlations and their effects."""
    population, people = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, draw])
    c = people.normal(size=(rows, contexts))
    subtypes = softmax(np.tanh(c[:, :5]) @ (2 * population.normal(size=(5, 3))))
    loadings, effects = population.normal(size=(2, 3, predictors))
    x = people.normal(size=(rows, predictors)) + (np.sqrt(subtypes) * people.normal(size=(rows, 3))) @ loadings
    y = (x * (subtypes @ effects)).sum(axis=1) / np.sqrt(predictors) + 0.5 * people.normal(size=rows)
    return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(c).add_prefix("c")], axis=1).assign(y=y)


def sweep_point(recipe, seed, shape):
    train, test, unlabelled = (
        cohort(seed, draw, **shape | size) for draw, size in enumerate(({}, {"rows": 1000}, {"rows": 1000}))
    )
    shared = {"context": {"c": "c*"}, "recipe": recipe, "random_state": seed}
    model, network = CTLRegressor(predictors="x*", **shared), ContextualNetwork(variables="x*", **shared)
    upstreams = {"alone": None, "same rows": {"n": network}, "other rows": {"n": clone(network).fit(unlabelled)}}
    return {
        name: np.mean((model.set_params(upstream=upstream).fit(train, train["y"]).predict(test) - test["y"]) ** 2)
        for name, upstream in upstreams.items()
    }


def sweeps(options):
    """The upstream network has seen the training rows, as in the paper, or 1,000 others without their outcomes."""
    runs, table, claims = Runs(options, "papers"), {}, {}
    shapes = {f"{value} {name}": USUAL | {name: value} for name, values in SWEEPS.items() for value in values}
    shapes = {"usual" if shape == USUAL else name: shape for name, shape in shapes.items()}
    for recipe in RECIPES:
        found = {
            (name, seed): runs.get(recipe, ("sweep", name, seed), sweep_point, recipe, seed, shape)
            for name, shape in shapes.items()
            for seed in range(SEEDS)
        }
        # Each is (seeds, shapes).
        alone, same, other = (own.unstack(0)[list(shapes)] for _, own in pd.DataFrame(found).T.items())
        table[f"{recipe}: MSE alone"] = alone.mean()
        for source, errors in (("same rows", same), ("other rows", other)):
            table[f"{recipe}: {source}"] = {name: written(ratio_of(errors[name], alone[name])) for name in shapes}
        gain, more = np.log(same / alone), np.log(other / alone)
        claims[recipe] = {
            "CTL has less error than the contextualized model (ratio)": gain.mean(axis=1),
            "The same, with a network of 1,000 other rows": more.mean(axis=1),
        } | {
            f"CTL's error grows more slowly with the {name} (ratio at {values[-1]} over that at {values[0]})": (
                gain[f"{values[-1]} {name}"] - gain[f"{values[0]} {name}"]
            )
            for name, values in SWEEPS.items()
            if name != "rows"
        }
    show(options, "Simulation sweeps", pd.DataFrame(table).loc[list(shapes)])
    verdicts = {
        recipe: {claim: judged(raised(mean_of(logs)), below=1) for claim, logs in own.items()}
        for recipe, own in claims.items()
    }
    show(options, "Claims of the sweeps", pd.DataFrame(verdicts))


def steadiness_of(recipe, seed):
    """For each number of upstream models, the variance of a prediction between training samples, and its error."""
    shape = {"contexts": 20, "informative": 8, "seed": seed}
    model = CTLRegressor(predictors="x*", context={"c": "c*"}, recipe=recipe)
    far = [simulate_cohort(500, outcome=n, draw=n, **shape).table for n in range(1, UPSTREAMS + 1)]
    upstreams = [clone(model).fit(rows, rows["y"].rename("other")) for rows in far]
    samples = [simulate_cohort(150, draw=10 + n, **shape).table for n in range(SAMPLES)]
    test, found = simulate_cohort(1000, **shape).table, []
    for count in range(UPSTREAMS + 1):
        model.set_params(upstream={f"upstream {n}": upstreams[n] for n in range(count)})
        predicted = np.array([model.fit(rows, rows["y"].rename("local")).predict(test) for rows in samples])
        found.append([predicted.var(axis=0, ddof=1).mean(), np.mean((predicted - test["y"].to_numpy()) ** 2)])
    return found


def steadiness(options):
    """Each further modality is an upstream model of another outcome, from rows of its own."""
    runs, table = Runs(options, "papers"), {}
    for recipe in RECIPES:
        found = [runs.get(recipe, ("steadiness", seed), steadiness_of, recipe, seed) for seed in range(SEEDS)]
        for name, (first, *others) in zip(("variance", "MSE"), np.transpose(found), strict=True):
            table[f"{recipe}: {name}"] = [judged(ratio_of(each, first), below=1) for each in others]
    show(
        options, "Claim of steadier predictions", pd.DataFrame(table, [f"{n + 2} modalities" for n in range(UPSTREAMS)])
    )


def hull_counts(recipe, seed):
    """Vertices at ε = 0.1: of the contexts' distances, and of the fitted models. Four archetypes are planted."""
    table = simulate_cohort(seed=seed).table
    context = {
        name: list(columns)
        for name, columns in zip("ab", np.split(table.filter(like="c").columns.to_numpy(), 2), strict=True)
    }
    model = CTLRegressor(predictors="x*", context=context, recipe=recipe, distance_matching=1).fit(table, table["y"])
    return [estimate_archetypes([table[each] for each in context.values()]).count, model.count_archetypes(table).count]


def hull(options):
    runs, table = Runs(options, "papers"), {}
    for recipe in RECIPES:
        found = [runs.get(recipe, ("hull", seed), hull_counts, recipe, seed) for seed in range(2 * SEEDS)]
        contexts, models = np.transpose(found)
        table[recipe] = {
            "Vertices of the contexts' hull": written(mean_of(contexts), 1),
            "Vertices of the models' hull": written(mean_of(models), 1),
            "The models need fewer (difference)": judged(mean_of(models - contexts), below=0, digits=1),
            "Cohorts in which they need more": f"{(models > contexts).sum()} of {len(models)}",
        }
    show(options, "Claim of the hull", pd.DataFrame(table))


PARTS = {"pipeline": pipeline, "sweeps": sweeps, "steadiness": steadiness, "hull": hull}
