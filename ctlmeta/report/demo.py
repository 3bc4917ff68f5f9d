"""Three worked examples that need no download."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes

from ctlmeta.data.output.writing import PathLike, check_outputs, make_folder
from ctlmeta.data.simulation import TRIAL_EFFECTS, simulate_treatment, simulate_trial
from ctlmeta.estimators.studies import open_study
from ctlmeta.evaluation.comparison import evaluate
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.scoring import levels_of
from ctlmeta.evaluation.splits.contenders import LOCAL
from ctlmeta.report.page import write_report
from ctlmeta.report.text.cells import Block, Table, number
from ctlmeta.report.text.effects import estimate_of, predicted
from ctlmeta.report.text.scores import estimate_cell

_BLOOD = {
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
}
_HOSPITAL, _CLINIC = 200, 25  # patients; the rest test the clinic's model

Told = tuple[Evaluation, list[Block]]


class Example(NamedTuple):
    name: str
    title: str
    evaluation: Evaluation
    report: Path
    story: list[Block]


def run_demo(folder: PathLike, seed: int = 0) -> Iterator[Example]:
    """Evaluate each example and write its report in `folder`."""
    examples = {
        "zeroshot": ("What did the unmeasured arm's treatment do? (a simulated trial)", _unmeasured_arm),
        "benefit": ("Who benefits? (a simulated drug study)", _who_benefits),
        "ctl": ("Can a small site gain from a large one? (real patients with diabetes)", _small_site),
    }
    make_folder(folder)
    reports = {name: Path(folder, f"{name}.html") for name in examples}
    check_outputs(reports.values())
    for name, (title, tell) in examples.items():
        evaluation, story = tell(seed)
        write_report(evaluation, reports[name], title)
        yield Example(name, title, evaluation, reports[name], story)


def _unmeasured_arm(seed: int) -> Told:
    table, study, _ = simulate_trial(seed=seed)
    result = evaluate(*open_study("zeroshot", table, study | {"seed": seed}), explained=True)
    assert result.explanation
    effects = result.explanation.arm_effects
    rows = [
        [
            row.group,
            "never: predicted" if guessed else "yes",
            estimate_of(row),
            number(TRIAL_EFFECTS[row.group], 1, True),
        ]
        for row, guessed in zip(effects.itertuples(), predicted(effects), strict=True)
    ]
    return result, [
        f"Of {len(table)} people, the diet arm took every test but the one of endurance.",
        Table("", ["Arm", "Measured", "Effect on endurance (95% CI)", "Truth"], sorted(rows, key=lambda row: row[1])),
    ]


def _who_benefits(seed: int) -> Told:
    table, study, truth = simulate_treatment(seed=seed)
    result = evaluate(*open_study("ctl", table, study | {"seed": seed}), repeats=1, explained=True)
    own = result.explanation
    assert own and own.treatment and result.benefit
    (benefit,) = own.treatment.benefits
    driver = benefit.drivers.index[0]
    (fitted, names), real = levels_of(own.contexts[driver]), levels_of(table[driver])[0]
    means = benefit.people["estimate"].groupby(fitted).mean(), truth["symptoms_benefit"].groupby(real).mean()
    rows = [[name, *(number(each[code], 10, True) for each in means)] for code, name in enumerate(names)]
    (average,) = own.arm_effects.itertuples()
    return result, [
        f"In {len(table)} people, the drug changes symptoms by {estimate_of(average)} on average. Of "
        f"{len(benefit.drivers)} baseline columns, the model finds that the effect goes most with '{driver}'.",
        Table("", [f"People whose {driver} is", "Predicted effect", "Truth"], rows),
        *result.benefit.notes,
    ]


def _small_site(seed: int) -> Told:
    patients = load_diabetes(as_frame=True, scaled=False).frame
    patients = patients.rename(columns=_BLOOD | {"bp": "blood_pressure", "target": "progression"})
    place = np.random.default_rng(seed).permutation(len(patients))
    part = np.searchsorted([_HOSPITAL, _HOSPITAL + _CLINIC], place, side="right")
    hospital, clinic, others = (patients[part == number] for number in range(3))
    study = {
        "targets": ["progression"],
        "predictors": ["bmi", "blood_pressure", *_BLOOD.values()],
        "context": {"demographics": ["age", "sex"]},
        "seed": seed,
    }
    upstream = {"hospital": open_study("ctl", hospital, study).fit()}
    opened = open_study("ctl", clinic, study | {"upstream": upstream})
    result = evaluate(*opened, test=(others, others[["progression"]]), explained=True)
    scores = {row.model: row for row in result.scores.query("by == '' and metric == 'r2'").itertuples()}
    names = {
        LOCAL: f"the clinic's {_CLINIC} patients alone",
        result.verdict.model: "those, and the hospital's model file",
        "hospital, unchanged": "the hospital's model as it is",
    }
    rows = [[name, estimate_cell(scores[key])] for key, name in names.items()]
    return result, [
        f"Patients of Efron and others (2004), bundled with scikit-learn, are dealt at random to a hospital "
        f"({_HOSPITAL}) and a clinic ({_CLINIC}). The clinic gets the hospital's model, and none of its rows.",
        Table("", ["A model of progression from", f"R² in {result.counts['held_out']} other patients (95% CI)"], rows),
        result.verdict.sentences[-1],
    ]
