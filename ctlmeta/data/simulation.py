"""Simulated studies whose truth is known."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.arrays import sigmoid, softmax
from ctlmeta.data.output.csv_output import csv_text
from ctlmeta.data.output.writing import make_folder, write_bytes
from ctlmeta.data.simulated_outcomes import Drawn, draw_outcome
from ctlmeta.data.study import study_text
from ctlmeta.errors import InputError

ARMS = {"control": 0.0, "exercise": 0.9, "both": 1.5, "diet": -0.6}
_ENDURANCE = 5  # for one unit of fitness
TRIAL_EFFECTS = {arm: _ENDURANCE * shift for arm, shift in ARMS.items()}  # on endurance, without a direct effect


class Simulated(NamedTuple):
    table: pd.DataFrame
    study: dict[str, Any]  # the keys of a study file
    truth: pd.DataFrame  # row for row: what a perfect model would know


def simulate_trial(
    rows: int = 240, *, seed: int = 0, direct_effect: float = 0.0, blank: bool = True, target_kind: str | None = None
) -> Simulated:
    """A four-arm trial in which the arms shift a hidden fitness that every measure reflects.

    The diet arm never took the endurance test, unless `blank` is false. `direct_effect` moves that arm's
    endurance, in within-arm standard deviations, without a trace in any post measure: it breaks the
    method's assumption. A `target_kind` of "time", "count" or "ordinal" takes the place of endurance.
    """
    rng = np.random.default_rng(seed)
    arm = rng.permutation(np.resize(list(ARMS), rows))
    age, male, before = rng.normal(size=rows), rng.random(rows) < 0.5, rng.normal(size=rows)
    before += 0.4 * male - 0.3 * age
    after = 0.7 * before + np.array([ARMS[name] for name in arm]) + 0.6 * rng.normal(size=rows)
    table = pd.DataFrame(
        {"id": [f"S{n:04d}" for n in range(1, rows + 1)], "arm": arm, "age": np.round(45 + 9 * age)}
    ).assign(sex=np.where(male, "male", "female"))
    instruments = {"grip": (32, 6), "step_test": (90, 14), "resting_pulse": (68, -7), "lung_volume": (4, 0.6)}
    for suffix, fitness in (("pre", before), ("post", after)):
        for name, (mean, unit) in instruments.items():
            table[f"{name}_{suffix}"] = np.round(mean + unit * (fitness + 0.7 * rng.normal(size=rows)), 2)
    expected = 30 + _ENDURANCE * (after + 1.1 * direct_effect * (arm == "diet"))
    endurance = np.round(expected + 2.5 * rng.normal(size=rows), 2)
    table["endurance"] = np.where(blank & (arm == "diet"), np.nan, endurance)
    study = {
        "id": "id",
        "group": "arm",
        "targets": ["endurance"],
        "pre": ["age", "sex", *(f"{name}_pre" for name in instruments)],
        "post": [f"{name}_post" for name in instruments],
        "baseline": {f"{name}_post": f"{name}_pre" for name in instruments},
    }
    if target_kind is None:
        return Simulated(table, study, pd.DataFrame({"id": table["id"], "endurance": endurance, "expected": expected}))
    drawn = draw_outcome(target_kind, (expected - 32) / 8, rng)
    return _instead(Simulated(table, study, table[["id"]].assign(**drawn.outcomes)), drawn)


def simulate_cohort(
    rows: int = 400,
    *,
    seed: int = 0,
    predictors: int = 6,
    contexts: int = 8,
    informative: int = 4,
    archetypes: int = 4,
    sharpness: float = 1.2,
    noise: float = 0.5,
    outcome: int = 0,
    draw: int = 0,
    target_kind: str | None = None,
) -> Simulated:
    """A cohort in which context mixes a few planted linear models.

    Subtypes are softmax(tanh(c)·W), with `informative` rows of W drawn N(0, sharpness²). One `seed` is one
    population: its outcomes share subtypes and part of their archetypes, and each `draw` has other people.
    With a `target_kind` of "time", "count" or "ordinal", the coefficients are log hazard, rate or odds ratios.
    """
    population, own, people = (np.random.default_rng(key) for key in ([seed, 0], [seed, 1, outcome], [seed, 2, draw]))
    mixing = sharpness * population.normal(size=(informative, archetypes))[:contexts]
    shared = population.normal(size=(archetypes, predictors))
    planted = 1.3 * (0.6 * shared + own.normal(size=shared.shape)) / np.sqrt(predictors)
    x, c = people.normal(size=(rows, predictors)), people.normal(size=(rows, contexts))
    theta = softmax(np.tanh(c[:, :informative]) @ mixing) @ planted
    x_names, c_names = [f"x{n}" for n in range(1, predictors + 1)], [f"c{n}" for n in range(1, contexts + 1)]
    table = pd.DataFrame(np.hstack([x, c]), columns=x_names + c_names)
    table.insert(0, "id", np.char.add(f"S{draw}-", np.arange(1, rows + 1).astype(str)))
    table["y"] = (x * theta).sum(axis=1) + noise * people.normal(size=rows)
    study = {"id": "id", "targets": ["y"], "predictors": x_names, "context": {"clinical": c_names}}
    cohort = Simulated(table, study, pd.concat([table["id"], pd.DataFrame(theta, columns=x_names)], axis=1))
    if target_kind is None:
        return cohort
    return _instead(cohort, draw_outcome(target_kind, (x * theta).sum(axis=1), people))


def simulate_treatment(
    rows: int = 600,
    *,
    seed: int = 0,
    arms: int = 2,
    modification: float = 1.0,
    confounding: float = 0.0,
    target_kind: str | None = None,
) -> Simulated:
    """A study of a drug that lowers symptoms, the more so the higher a marker is.

    At a `modification` of zero the drug moves everyone's score alike. With `confounding`, older and sicker people are
    likelier to get it. A third arm has a low dose, with half the effect. The truth is each person's benefit, under
    the names that `predict` gives it.
    """
    rng, labels = np.random.default_rng(seed), ("placebo", "drug", "low dose")[:arms]
    age, severity, marker, bmi = rng.normal(size=(4, rows))
    severity, male, smoker = 0.4 * age + 0.9 * severity, rng.random(rows) < 0.5, rng.random(rows) < 0.3
    doses = np.array([0, 1, 0.5])[:arms]
    leaning = confounding * np.outer(0.7 * severity + 0.4 * age - 0.4 * (smoker - 0.3), doses)
    arm = (leaning + rng.gumbel(size=leaning.shape)).argmax(axis=1)
    untreated = 0.5 * severity + 0.15 * (severity**2 - 1) + 0.3 * age + 0.3 * smoker + 0.1 * bmi
    scores = untreated - np.outer(doses, 0.5 + 0.8 * modification * np.tanh(marker))
    context = {
        "age": np.round(60 + 10 * age, 1),
        "sex": np.where(male, "male", "female"),
        "severity": np.round(20 + 4 * severity, 2),
        "marker": np.round(5 + marker, 2),
        "bmi": np.round(27 + 3 * bmi, 1),
        "smoker": np.where(smoker, "yes", "no"),
    }
    table = pd.DataFrame({"id": [f"S{n:04d}" for n in range(1, rows + 1)], "arm": np.take(labels, arm), **context})
    own, study = scores[arm, np.arange(rows)], {"id": "id", "treatment": "arm", "context": {"baseline": list(context)}}
    if target_kind is None:
        outcomes, expected = (
            {"symptoms": np.round(40 + 8 * (own + rng.normal(size=rows)), 1)},
            [{"": 8 * each} for each in scores],
        )
        drawn = Drawn(outcomes, {"targets": ["symptoms"]}, {}, {}, {})
    else:
        drawn, expected = (
            draw_outcome(target_kind, own, rng),
            [draw_outcome(target_kind, each, rng).expected for each in scores],
        )
    truth = {
        f"{drawn.keys['targets'][0]}_benefit{f'_{label}' * (arms > 2)}{suffix}": values - expected[0][suffix]
        for label, each in zip(labels[1:], expected[1:], strict=True)
        for suffix, values in each.items()
    }
    return Simulated(table.assign(**drawn.inputs, **drawn.outcomes), study | drawn.keys, table[["id"]].assign(**truth))


def _instead(simulated: Simulated, drawn: Drawn) -> Simulated:
    """With another outcome in place of the number, measured in the same people."""
    table, study, truth = simulated
    (number,) = study["targets"]
    outcomes = pd.DataFrame(drawn.outcomes).where(table[number].notna(), axis=0)
    table = table.drop(columns=number).assign(**drawn.inputs).join(outcomes)
    return Simulated(table, study | drawn.keys, truth.assign(**drawn.truth))


def simulate_transfer(
    rows: int = 150, *, seed: int = 0, upstream_rows: int = 3000, target_kind: str | None = None
) -> tuple[Simulated, Simulated]:
    """A large upstream cohort and a small local one, with different outcomes and the same subtypes."""
    shape: dict[str, Any] = {
        "seed": seed,
        "predictors": 10,
        "contexts": 50,
        "informative": 10,
        "target_kind": target_kind,
    }
    return simulate_cohort(upstream_rows, outcome=1, draw=1, **shape), simulate_cohort(rows, **shape)


def simulate_network(
    rows: int = 427, *, seed: int = 0, variables: int = 10, contexts: int = 4, draw: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Variables v1… from a sparse acyclic network, half of whose edges fade out as context c1 rises.

    Returns the table, and each row's coefficients (rows, variables, variables) from parent to child.
    """
    population, people = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, draw])
    order = population.permutation(variables)
    c, z = people.normal(size=(rows, contexts)), people.normal(size=(rows, variables))
    edges = np.zeros((rows, variables, variables))
    for place, child in enumerate(order[1:], 1):
        parent, strength = order[population.integers(max(place - 4, 0), place)], population.choice([-0.8, 0.8])
        edges[:, parent, child] = strength * (1.2 * sigmoid(-3 * c[:, 0]) if place % 2 else 1)
        z[:, child] += edges[:, parent, child] * z[:, parent]
    names = [f"v{n}" for n in range(1, variables + 1)] + [f"c{n}" for n in range(1, contexts + 1)]
    return pd.DataFrame(np.hstack([z, c]), columns=names), edges


def write_simulation(
    kind: str, folder: str | Path, *, rows: int | None = None, seed: int = 0, target_kind: str | None = None
) -> list[Path]:
    """Write data.csv, study.toml and truth.csv; for "transfer" also the same three with `upstream_` in front."""
    size: dict[str, Any] = {"seed": seed, "target_kind": target_kind} | ({"rows": rows} if rows else {})
    if kind == "transfer":
        studies = dict(zip(("upstream_", ""), simulate_transfer(**size), strict=True))
    else:
        designs: dict[str, Any] = {"zeroshot": simulate_trial, "treatment": simulate_treatment}
        studies = {"": designs.get(kind, simulate_cohort)(**size)}
    files = {}
    for prefix, (table, study, truth) in studies.items():
        files[Path(folder, f"{prefix}data.csv")] = csv_text(table)
        files[Path(folder, f"{prefix}study.toml")] = "# Simulated data.\n" + study_text(study)
        files[Path(folder, f"{prefix}truth.csv")] = csv_text(truth)
    for path, text in files.items():
        # These are the usual names of a real study's files.
        if path.exists() and path.read_bytes() != text.encode():
            raise InputError(f"{path} already exists. Choose an empty folder, or remove the file.")
    make_folder(folder)
    for path, text in files.items():
        write_bytes(path, text.encode())
    return list(files)
