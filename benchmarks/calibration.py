"""How often `explain` and `evaluate` claim something where there is nothing, and find what was planted."""

import numpy as np
import pandas as pd
from harness import Runs, show
from scipy.special import expit

from ctlmeta import CTLModel, ZeroShotModel
from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.core.families import Bernoulli, Gaussian
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.explaining.modifiers import Features, corrected, score_tests

COHORTS = ("normal", "unequal spread", "curved, correlated", "repeated rows", "binary", "rare events", "wide")


def cohort(kind: str, rng: np.random.Generator, planted: float) -> tuple[np.ndarray, ...]:
    """400 rows with main effects of predictors and contexts. The first context modifies the first predictor."""
    rows, size = 400, 300 if kind == "wide" else 6
    subjects = np.arange(rows) // (4 if kind == "repeated rows" else 1)
    x, c = rng.normal(size=(rows, size)), rng.normal(size=(rows, 8))[subjects]
    noise = rng.normal(size=rows)
    if kind == "unequal spread":
        noise = rng.standard_t(5, rows) * np.exp(0.3 * (x[:, 0] + c[:, 0])) / 1.5
    if kind == "repeated rows":
        x, noise = (0.8 * part[subjects] + 0.6 * rng.normal(size=part.shape) for part in (x, noise))
    if kind == "curved, correlated":
        x = 0.8 * x + 0.6 * c[:, :size]
        noise += np.cos(1.5 * c[:, 0]) + 0.4 * x[:, 1] ** 2
    if kind == "rare events":
        x[:, 3:], c[:, 4:] = x[:, 3:] > 1.3, c[:, 4:] > 1.3
    signal = x @ rng.normal(size=size) / np.sqrt(size) + 0.5 * c[:, 1] + planted * x[:, 0] * c[:, 0]
    if kind in ("binary", "rare events"):
        return x, c, 1.0 * (rng.random(rows) < expit(signal - 2.5 * (kind == "rare events"))), subjects
    return x, c, signal + noise, subjects


def modifiers_found(kind: str, seed: int, planted: float) -> set[tuple[str, str]]:
    """The tests read the data alone, so no model is fitted."""
    x, c, y, subjects = cohort(kind, np.random.default_rng(seed), planted)
    features = (
        Features((v - v.mean(0)) / v.std(0), np.isnan(v), [f"{name}{n}" for n in range(v.shape[1])], v.std(0))
        for name, v in (("x", x), ("c", c))
    )
    tests = corrected(
        [score_tests("y", y, Bernoulli() if kind in ("binary", "rare events") else Gaussian(), *features, subjects)]
    )
    found = tests[tests["adjusted_p"] < ALPHA]
    return set(zip(found["predictor"], found["context"], strict=True))


def modifiers(options) -> None:
    table = {
        kind: {"any reported, none planted": np.mean([bool(modifiers_found(kind, seed, 0)) for seed in range(200)])}
        | {
            f"found at {size}": np.mean([("x0", "c0") in modifiers_found(kind, seed, size) for seed in range(200, 300)])
            for size in (0.25, 0.5, 1)
        }
        for kind in COHORTS
    }
    show(options, "Modifiers", pd.DataFrame(table).T)


def noise_cohort(seed: int, binary: bool = False) -> str:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(150, 8)), columns=[f"{name}{n}" for name in "xc" for n in range(4)])
    y = rng.random(150) < 0.4 if binary else rng.normal(size=150)
    model = CTLModel(predictors="x*", context="c*", random_state=seed)
    return evaluate(model, table, y).verdict.result


def noise_trial(seed: int, group_levels: float = 0) -> str:
    """The post measures follow the arms, and the target follows nothing that the model can see."""
    rng, (table, study, _) = np.random.default_rng([seed, 1]), simulate_trial(120, seed=seed)
    y = rng.normal(size=120) + group_levels * rng.normal(size=4)[pd.factorize(table["arm"])[0]]
    model = ZeroShotModel(group="arm", pre=study["pre"], post=study["post"], random_state=seed)
    return evaluate(model, table, y).verdict.result


def verdicts(options) -> None:
    cases = {
        "zero-shot": noise_trial,
        "zero-shot, random group levels": lambda seed: noise_trial(seed, group_levels=1),
        "CTL, continuous": noise_cohort,
        "CTL, binary": lambda seed: noise_cohort(seed, binary=True),
    }
    runs, table = Runs(options, "verdicts"), {}
    for name, case in cases.items():
        found = np.array([runs.get("default", (name, seed), case, seed) for seed in range(40)])
        table[name] = {result: np.mean(found == result) for result in ("better", "no different", "worse")}
    show(options, "Verdicts on noise", pd.DataFrame(table).T)


PARTS = {"modifiers": modifiers, "verdicts": verdicts}
