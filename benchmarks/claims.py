"""Claims about coefficients in designs that mislead: a curve, people with slopes of their own, and three labels."""

import numpy as np
import pandas as pd
from harness import Runs, show

from ctlmeta import CTLRegressor
from ctlmeta.evaluation.explaining.findings import modifier_tests

ROWS = 400


def claimed(model, table):
    """By `train` and by `explain`."""
    tests = modifier_tests(model, table, table[["y"]], model.persons(table).subjects)
    tested = (tests["adjusted_p"] < 0.05).any()
    return {
        "variation claimed": float(model.heterogeneous_),
        "contradicted": float(tested and not model.heterogeneous_),
    }


def curve(rng, modification=0.0):
    """y = 3√dose, and dose goes with age."""
    age, other = rng.normal(size=(2, ROWS))
    dose = np.exp(0.7 * (0.7 * age + 0.7 * rng.normal(size=ROWS)))
    y = 3 * np.sqrt(dose) * (1 + modification * np.tanh(other)) + 0.5 * rng.normal(size=ROWS)
    table = pd.DataFrame({"dose": dose, "age": age, "other": other, "y": y})
    return claimed(CTLRegressor(predictors=["dose"], context=["age", "other"], real="*").fit(table, table["y"]), table)


def repeated(rng, people=40):
    """Everyone has a level and a slope in time of their own, which no context explains."""
    subject, time = np.repeat(np.arange(people), ROWS // people), np.tile(np.arange(ROWS // people), people)
    level, slope, age, other = rng.normal(size=(4, people))[:, subject]
    y = level + (0.5 + 0.3 * slope) * time + 0.3 * age + rng.normal(size=ROWS)
    table = pd.DataFrame({"subject": subject, "time": time, "age": age, "other": other, "y": y})
    model = CTLRegressor(predictors=["time"], context=["age", "other"], subject="subject", real="*")
    model.fit(table, table["y"])
    return claimed(model, table) | covered(model, table, {"time": 0.5})


def three_labels(rng):
    age, other = rng.normal(size=(2, ROWS))
    arm = rng.choice(["high", "low", "placebo"], ROWS, p=[0.2, 0.3, 0.5])
    y = 0.6 * (arm == "high") + 0.3 * (arm == "low") + 0.5 * age + rng.normal(size=ROWS)
    table = pd.DataFrame({"arm": arm, "age": age, "other": other, "y": y})
    model = CTLRegressor(predictors=["arm"], context=["age", "other"], real="*").fit(table, table["y"])
    return claimed(model, table) | covered(model, table, {"arm=high": 0.6, "arm=low": 0.3})


def covered(model, table, truth):
    slopes, errors = (each(table)[list(truth)] for each in (model.coefficients, model.coefficient_errors))
    return {"95% coverage": (abs(slopes - pd.Series(truth)) <= 1.96 * errors).to_numpy().mean()}


DESIGNS = {
    "a curve, and no modifier": (curve, {}),
    "a curve with a modifier": (curve, {"modification": 0.15}),
    "40 people with their own slopes": (repeated, {}),
    "three labels": (three_labels, {}),
}


def table(options):
    def row(design, settings):
        found = (design(np.random.default_rng(seed), **settings) for seed in range(options.fits or 200))
        return pd.DataFrame(found).mean().to_dict()

    runs = Runs(options, "claims")
    rows = {name: runs.get("default", (name,), row, *design) for name, design in DESIGNS.items()}
    show(options, "Claims in misleading designs", pd.DataFrame(rows).T)
