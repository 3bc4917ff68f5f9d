"""Published scores and functions as upstreams at a site with 60 rows, and under `validate`. The truth is simulated.

The score reads age, sex, smoking, a logged marker and blood pressure; the local model has those and three columns of
noise as predictors and as context. Errors are on 4,000 new people: squared error, Poisson deviance, or the Brier
score of the event (by day 730, for a time). Each figure is a ratio of errors summed over the seeds.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from harness import Runs, show
from scipy.special import expit, kl_div

from ctlmeta import CTLModel, RiskScore, Upstream, validate
from ctlmeta.data.simulated_outcomes import censored_time

ROWS, SEEDS, VALIDATIONS, DAY = 60, 30, 200, 730
STRONG = 2.5  # times the coefficients, with which the linear score explains 80% of the variance
TERMS = {"age - 60": 0.04, "sex=male": 0.5, "smoker": 0.6, "log(marker)": 0.5, "pressure - 130": 0.015}
INPUTS = ["age", "smoker", "marker", "pressure", "male"]
SCORES = {
    "linear": RiskScore(TERMS, -0.5),
    "logistic": RiskScore(TERMS, -1.2, "logit"),
    "count": RiskScore(TERMS, 0.0, "log"),
    "Cox": RiskScore(TERMS, -0.5, "cox", "y", event="event", survival={DAY: np.exp(-((DAY / 900) ** 1.3))}),
}
DECLARED = {"count": {"count": ["y"]}, "Cox": {"event": {"y": "event"}}}


def steeper(score, factor, shift=0):
    terms = {term: factor * each for term, each in score.coefficients.items()}
    return replace(score, coefficients=terms, intercept=factor * score.intercept + shift)


def miscalibrated(score):
    return steeper(score, 2, 1)


def people(rng, rows):
    age, male = rng.normal(60, 12, rows), rng.random(rows) < 0.5
    columns = {
        "age": age,
        "sex": np.where(male, "male", "female"),
        "male": 1 * male,
        "smoker": 1 * (rng.random(rows) < 0.3),
        "marker": np.exp(rng.normal(0, 0.8, rows)),
        "pressure": 130 + 0.4 * (age - 60) + rng.normal(0, 15, rows),
    }
    return pd.DataFrame(columns | {f"noise{n}": rng.normal(size=rows) for n in range(3)})


def outcomes(kind, rng, score):
    """Drawn, with each person's expected outcome and the error that even it has."""
    if kind == "linear":
        return pd.DataFrame({"y": score + rng.normal(size=len(score))}), score, 1.0
    if kind == "count":
        counts = rng.poisson(np.exp(score))
        return pd.DataFrame({"y": counts}), np.exp(score), 2 * kl_div(counts, np.exp(score))
    if kind == "logistic":
        drawn, risk = {"y": 1 * (rng.random(len(score)) < expit(score))}, expit(score)
    else:
        times = censored_time(score, rng)
        drawn, risk = {"y": times.outcomes["time"], "event": times.outcomes["event"]}, times.truth[f"time_risk_{DAY}"]
    return pd.DataFrame(drawn), risk, risk * (1 - risk)


def errors(kind, seed, upstreams, strength=1):
    """Expected, of the truth itself and of a fit beside each upstream."""
    rng, truth = np.random.default_rng(seed), steeper(SCORES[kind], strength).linear_predictor
    train, test = people(rng, ROWS), people(rng, 4000)
    y, (_, expected, noise) = outcomes(kind, rng, truth(train))[0], outcomes(kind, rng, truth(test))
    found, columns = {"truth": float(np.mean(noise))}, list(train.columns.drop("male"))
    settings = {"predictors": columns, "context": columns, "random_state": seed, **DECLARED.get(kind, {})}
    for name, upstream in upstreams.items():
        model = CTLModel(upstream=upstream and {"score": upstream}, **settings).fit(train, y)
        if kind == "Cox":
            predicted = 1 - model.predict_survival(test, [DAY])[:, 0]
        else:
            predicted = model.predict_table(test)["y_prob_1" if kind == "logistic" else "y_pred"]
        excess = 2 * kl_div(expected, predicted) if kind == "count" else (predicted - expected) ** 2
        found[name] = float(np.mean(excess + noise))
    return found


def summed(runs, key, seeds, *arguments):
    each = [runs.get("default", (*key, seed), errors, key[0], seed, *arguments) for seed in range(seeds)]
    return pd.DataFrame(each).sum()


def scores(options):
    runs, found = Runs(options, "published"), {}
    for kind, strength in [*((kind, 1) for kind in SCORES), ("linear", STRONG), ("logistic", STRONG)]:
        score, key = steeper(SCORES[kind], strength), [kind, *["strong"] * (strength > 1)]
        cases = {"with the score": score, "with it miscalibrated": miscalibrated(score), "alone": None}
        found[", ".join(key)] = summed(runs, key, SEEDS, cases, strength)
    table = pd.DataFrame(found).T
    show(options, "A published score", table.div(table.pop("truth"), axis=0))


def functions(options):
    """Each function as the default takes it, and as context alone. Errors are over that of going alone."""
    runs, found = Runs(options, "functions"), {}
    for kind in ("linear", "logistic"):

        def score(x, kind=kind):
            table = pd.DataFrame(x, columns=INPUTS)
            return SCORES[kind].linear_predictor(table.assign(sex=np.where(table["male"], "male", "female")))

        cases = {
            "the prediction": score if kind == "linear" else lambda x, score=score: expit(score(x)),
            "points": lambda x, score=score: np.round(20 + 4 * score(x)),
            "a feature that matters": lambda x: np.log(x[:, 2]),
            "a feature that does not": lambda x: np.sin(x[:, 3]),
        }
        upstreams = {name: Upstream(each, inputs=INPUTS) for name, each in cases.items()}
        as_context = {f"{name}, as context": Upstream(each, "subtypes", inputs=INPUTS) for name, each in cases.items()}
        total = summed(runs, [kind], SEEDS // 2, {"alone": None, **upstreams, **as_context})
        for name in cases:
            ratios = total[[name, f"{name}, as context"]] / total["alone"]
            found[kind, name] = ratios.set_axis(["default", "as context"])
    show(options, "A function as an upstream", pd.DataFrame(found).T)


def validated(kind, seed, given, rows=200):
    """The `given` score's results on new people, and whether recalibration was advised."""
    rng = np.random.default_rng(seed)
    table = people(rng, rows)
    result = validate(given, table, outcomes(kind, rng, SCORES[kind].linear_predictor(table))[0], random_state=seed)
    everyone = result.scores.query("model == 'unchanged' and by == ''")
    return everyone.set_index("metric"), result.verdict.result == "worse"


def validation(options):
    """The true loss and ranking are their means over the runs. The slope is 1, and the mean error 0."""
    found = {}
    for kind, score in SCORES.items():
        runs, right = zip(*(validated(kind, seed, score) for seed in range(VALIDATIONS)), strict=True)
        wrong = [validated(kind, seed, miscalibrated(score))[1] for seed in range(SEEDS)]
        scores = pd.concat(runs)
        truth = scores["estimate"].groupby(level=0).transform("mean").mask(scores.index == "mean_error", 0)
        truth = truth.mask(scores.index.str.startswith("calibration_slope"), 1)
        covered = truth.between(scores["lower"], scores["upper"]).groupby(level=0, sort=False).mean()
        found[kind] = {
            "loss": covered.iloc[0],
            "AUC or concordance": covered.get("auc", covered.get("concordance")),
            "slope": covered.filter(like="calibration_slope").iloc[0],
            "mean error": covered["mean_error"],
            "advised, correct": np.mean(right),
            "advised, miscalibrated": np.mean(wrong),
        }
    show(options, "Validation", pd.DataFrame(found).T.astype(float))


PARTS = {"published": scores, "functions": functions, "validation": validation}
