"""Recovery of planted truth: coefficients, their intervals, the number of archetypes, and a broken assumption."""

import numpy as np
import pandas as pd
from harness import Runs, run_peer, show

import ctlmeta
from ctlmeta import CTLRegressor, ZeroShotRegressor
from ctlmeta.data.simulation import simulate_cohort, simulate_trial

SHAPES = {
    "6 predictors, 8 contexts": {},
    "10 predictors, 50 contexts": {"predictors": 10, "contexts": 50, "informative": 10},
}


def fitted(cohort, **settings):
    model = CTLRegressor(predictors=cohort.study["predictors"], context=cohort.study["context"], **settings)
    return model.fit(cohort.table, cohort.table["y"])


def coefficients(name, rows, shape, seed, peer):
    train, test = simulate_cohort(rows, seed=seed, **shape), simulate_cohort(1000, seed=seed, draw=1, **shape)
    x, c = train.study["predictors"], train.study["context"]["clinical"]
    truth = test.truth[x].to_numpy()
    if name == "Contextualized-ML":
        y = train.table["y"].to_numpy()
        arrays = {"x": train.table[x], "c": train.table[c], "test_x": test.table[x], "test_c": test.table[c]}
        return {name: np.mean((y.std() * run_peer(peer, y=(y - y.mean()) / y.std(), **arrays)["slopes"] - truth) ** 2)}
    model = fitted(train, random_state=seed)
    errors = model.coefficients(test.table)[x].to_numpy() - truth
    covered = abs(errors) <= 1.645 * model.coefficient_errors(test.table).to_numpy()
    return {name: np.mean(errors**2), "90% coverage": covered.mean()}


def coefficient_table(options):
    names, table = ["default"] + ["Contextualized-ML"] * bool(options.peer), {}
    for label, shape in SHAPES.items():
        for rows in (341, 2000):
            found = [
                Runs(options, "planted").get(
                    name, (label, rows, seed), coefficients, name, rows, shape, seed, options.peer
                )
                for name in names
                for seed in range(3)
            ]
            table[label, f"{rows} rows"] = pd.DataFrame(found).mean()
    table = pd.DataFrame(table).T
    if options.peer:
        table["ratio"] = table["default"] / table["Contextualized-ML"]
    show(options, "Squared error of coefficients", table, 4)


def censored_cohort(rows, **shape):
    """The cohort's expected outcome is the log hazard of a Weibull time. About 35% are censored."""
    table, study, truth = simulate_cohort(rows, noise=0, **shape)
    rng = np.random.default_rng([shape["seed"], 3, rows])
    time, end = (rng.exponential(size=rows) / np.exp(table.pop("y"))) ** (1 / 1.5), rng.uniform(0, 3, rows)
    return table.assign(time=np.minimum(time, end), event=(time <= end).astype(int)), study, truth


def hazard_ratios(name, rows, shape, seed, peer):
    train, study, _ = censored_cohort(rows, seed=seed, **shape)
    test, _, truth = censored_cohort(1000, seed=seed, draw=1, **shape)
    x, c = study["predictors"], study["context"]["clinical"]
    if name == "default":
        model = ctlmeta.CTLSurvival(predictors=x, context=study["context"], random_state=seed)
        errors = model.fit(train, train[["time", "event"]]).coefficients(test)[x].to_numpy() - truth[x].to_numpy()
        covered = abs(errors) <= 1.645 * model.coefficient_errors(test).to_numpy()
        return {name: np.mean(errors**2), "90% coverage": covered.mean()}
    # Under a penalty a predictor's products together get the prior weight of its main effect, or they would swamp it.
    weight = len(c) ** -0.5 if name == "Cox" else 1
    modifiers = [np.column_stack([np.ones(len(each)), weight * each[c]]) for each in (train, test)]
    products = (modifiers[0][:, :, None] * train[x].to_numpy()[:, None]).reshape(rows, -1)
    arrays = {"x": np.hstack([train[c], products]), "time": train["time"], "event": train["event"]}
    fit = run_peer(peer, "survival_peer.py", models=[name], seed=seed, **arrays)["coefficients"]
    return {name: np.mean((modifiers[1] @ fit[len(c) :].reshape(-1, len(x)) - truth[x].to_numpy()) ** 2)}


def hazard_table(options):
    """Both Cox models have every product of a predictor and a context column."""
    peers, runs = ["unpenalised Cox", "Cox"] * bool(options.survival_peer), Runs(options, "hazards")
    table = {
        (label, f"{rows} rows"): pd.DataFrame(
            runs.get(name, (label, rows, seed), hazard_ratios, name, rows, shape, seed, options.survival_peer)
            for name in ["default", *peers]
            for seed in range(3)
        ).mean()
        for label, shape in SHAPES.items()
        for rows in (341, 2000)
    }
    table = pd.DataFrame(table).T.rename(columns={"Cox": "tuned Cox"})
    for name in table.columns[2:]:
        table[f"over {name}"] = table["default"] / table[name]
    show(options, "Squared error of log hazard ratios", table, 4)


def archetype_table(options):
    def count(planted, seed):
        shape = {"predictors": 8, "informative": 6, "sharpness": 3.0, "noise": 0.25}
        cohort = simulate_cohort(2000, seed=seed, archetypes=planted, **shape)
        return fitted(cohort).count_archetypes(cohort.table).count

    table = {
        f"seed {seed}": {
            f"{planted} planted": Runs(options, "planted").get(
                "default", ("count", planted, seed), count, planted, seed
            )
            for planted in range(3, 7)
        }
        for seed in range(4)
    }
    show(options, "Archetypes counted", pd.DataFrame(table))


def constant_table(options):
    def constant(seed):
        cohort = simulate_cohort(341, seed=seed, archetypes=1)
        model, x = fitted(cohort), cohort.study["predictors"]
        errors = model.coefficients(cohort.table)[x] - cohort.truth[x]
        covered = (abs(errors) <= 1.645 * model.coefficient_errors(cohort.table)).to_numpy().mean()
        return {"heterogeneity reported": float(model.heterogeneous_), "90% coverage": covered}

    found = pd.DataFrame(
        [Runs(options, "planted").get("default", ("constant", seed), constant, seed) for seed in range(40)]
    )
    show(options, "Constant effects", found.mean().to_frame("40 runs").T)


def assumption_table(options):
    def trial(effect, seed):
        table, study, truth = simulate_trial(seed=seed, direct_effect=effect)
        roles = {name: study[name] for name in ("group", "pre", "post", "baseline")}
        model, hidden = ZeroShotRegressor(**roles).fit(table, table["endurance"]), table["endurance"].isna()
        mean, actual = (
            model.group_means(table, table["endurance"]).set_index("group").loc["diet"],
            truth["endurance"][hidden],
        )
        lower, upper = model.predict_interval(table[hidden]).T
        return {
            "error of the group mean in SD": abs(mean["mean"] - actual.mean()) / actual.std(),
            "group mean covered": float(mean.lower <= actual.mean() <= mean.upper),
            "people covered": np.mean((lower <= actual) & (actual <= upper)),
            "hidden measures covered": model.checks_[0].inside / len(model.checks_[0].hidden),
        }

    table = {
        f"direct effect of {effect} SD": pd.DataFrame(
            [
                Runs(options, "planted").get("default", ("trial", effect, seed), trial, effect, seed)
                for seed in range(20)
            ]
        ).mean()
        for effect in (0, 0.25, 0.5, 1)
    }
    show(options, "When the zero-shot assumption fails", pd.DataFrame(table).T, 2)


PARTS = {
    "coefficients": coefficient_table,
    "planted-hazards": hazard_table,
    "archetypes": archetype_table,
    "constant": constant_table,
    "assumption": assumption_table,
}
