"""Simulated tables of usual, long and wide shapes, and every public method to time on them."""

import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import ctlmeta
from ctlmeta.core import ctl
from ctlmeta.data.simulation import simulate_cohort, simulate_network, simulate_treatment, simulate_trial


def trial(rows, extra=0):
    """With `extra`, that many more post measures, a tenth of them missing, and four times as many pre inputs."""
    (table, study, _), rng = simulate_trial(rows), np.random.default_rng(0)
    pre = pd.DataFrame(rng.normal(size=(rows, 4 * extra))).add_suffix("_pre")
    post = pd.DataFrame(rng.normal(size=(rows, extra)) + table[["grip_post"]].to_numpy() / 6).add_suffix("_post")
    table = pd.concat([table, pre, post.mask(rng.random(post.shape) < 0.1)], axis=1)
    return table, study | {"pre": ["age", "sex", "*_pre"], "post": ["*_post"]}


def cohort(rows, predictors=6, draw=0):
    table, study, _ = simulate_cohort(rows, predictors=predictors, draw=draw)
    return table, study | {"predictors": ["x*"], "context": {"a": ["c[1-4]"], "b": ["c[5-8]"]}}


def network(rows, variables=10):
    return simulate_network(rows, variables=variables)[0], {"variables": ["v*"], "context": {"clinical": ["c*"]}}


def treatment(rows, extra=0, draw=0):
    """A censored time, with `extra` more columns of context."""
    table, study, _ = simulate_treatment(rows, seed=draw, target_kind="time", confounding=0.5)
    more = pd.DataFrame(np.random.default_rng([draw, 1]).normal(size=(rows, extra))).add_prefix("lab")
    return pd.concat([table, more], axis=1), study | {"context": {"baseline": [*study["context"]["baseline"], *more]}}


def method_of(workload):
    return "ctl" if workload == "treatment" else workload


TABLES = {
    "zeroshot": {
        "240 × (6 + 4)": partial(trial, 240),
        "2,400 rows": partial(trial, 2400),
        "100,000 rows": partial(trial, 100_000),
        "406 + 104 columns": partial(trial, 240, 100),
    },
    "ctl": {
        "400 × (6 + 8)": partial(cohort, 400),
        "4,000 rows": partial(cohort, 4000),
        "100,000 rows": partial(cohort, 100_000),
        "5,000 predictors": partial(cohort, 400, 5000),
    },
    "treatment": {
        "600 × 6": partial(treatment, 600),
        "6,000 rows": partial(treatment, 6000),
        "206 contexts": partial(treatment, 600, 200),
    },
    "network": {
        "400 × (10 + 4)": partial(network, 400),
        "4,000 rows": partial(network, 4000),
        "100,000 rows": partial(network, 100_000),
        "100 variables": partial(network, 400, 100),
    },
}


def refits(table, counts):
    """A function that predicts from a default fit to each row of `counts`, as one program."""
    (x, context), y = (table.filter(regex=f"^{name}").to_numpy() for name in "xc"), table["y"].to_numpy()
    plan, key = ctl.plan(x, context, y), np.zeros(2, np.uint32)
    run = jax.jit(jax.vmap(lambda weights: ctl.predict(ctl.fit(key, plan, x, context, y, weights), x, context)))
    return lambda: np.asarray(run(counts))


def calls(method, shape):
    """Each public method as a function without arguments, starting with the fit."""
    model, table, y = ctlmeta.open_study(method_of(method), *TABLES[method][shape]())

    def save_and_load():
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.ctlm"))
            ctlmeta.load(Path(folder, "model.ctlm"))

    own = {
        "zeroshot": {"predict": [], "predict_under": ["diet"], "group_means": [y], "effects": [y], "impute": [y]},
        "treatment": {"predict_survival": [[365]], "benefit": [], "effects": [y]},
        "ctl": {name: [] for name in ("predict", "coefficients", "coefficient_errors", "subtypes", "count_archetypes")},
        "network": {name: [] for name in ("networks", "score_samples", "subtypes", "count_archetypes")},
    }
    for name, given in ({"fit": [y], "predict_table": []} | own[method]).items():
        yield name, lambda name=name, given=given: getattr(model, name)(table, *given)
    if method in ("ctl", "treatment"):
        yield "equation", model.equation
        others = TABLES[method][shape](draw=1)[0]
        yield "validate", lambda: ctlmeta.validate(model, others)
    yield "save, load", save_and_load
    yield "explain", lambda: ctlmeta.explain(model, table)


def command_lines(method, shape):
    """Commands for data.csv and study.toml, starting with the one that makes the model."""
    fitting = f"{method_of(method)} data.csv --study study.toml"
    lines = {
        "train": f"train {fitting} -o model.ctlm",
        "train, again": f"train {fitting} -o model.ctlm",
        "predict": "predict model.ctlm data.csv -o predictions.csv",
        "explain --report": "explain model.ctlm data.csv --report model.html",
        "init": "init data.csv",
    }
    if method == "ctl":
        lines["archetypes"] = "archetypes data.csv --study study.toml"
    if method in ("zeroshot", "treatment"):
        lines["effects --report"] = "effects model.ctlm data.csv --report effects.html"
    if shape != "100,000 rows":
        lines["evaluate --report"] = f"evaluate {fitting} --report report.html"
    if shape == "240 × (6 + 4)":
        lines["train --tune 10"] = f"train {fitting} --tune 10 -o tuned.ctlm"
    return lines
