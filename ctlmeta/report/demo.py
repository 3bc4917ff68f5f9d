"""Two worked examples that need no download."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sklearn.datasets import load_diabetes

from ctlmeta.data.output.writing import PathLike, check_outputs, make_folder
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.estimators.studies import open_study
from ctlmeta.evaluation import Evaluation, evaluate
from ctlmeta.report.page import write_report

_BLOOD = {
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
}


class Example(NamedTuple):
    name: str
    title: str
    evaluation: Evaluation
    report: Path


def run_demo(folder: PathLike, seed: int = 0) -> Iterator[Example]:
    """Evaluate each example and write its report in `folder`."""
    trial = simulate_trial(seed=seed)
    diabetes = load_diabetes(as_frame=True, scaled=False).frame
    diabetes = diabetes.rename(columns=_BLOOD | {"bp": "blood_pressure", "target": "progression"})
    roles = {
        "targets": ["progression"],
        "predictors": ["bmi", "blood_pressure", *_BLOOD.values()],
        "context": {"demographics": ["age", "sex"], "body": ["bmi", "blood_pressure"]},
    }
    studies = {
        "zeroshot": ("A simulated trial whose diet arm never took the endurance test", trial.table, trial.study),
        "ctl": ("The diabetes study bundled with scikit-learn (442 real patients)", diabetes, roles),
    }
    make_folder(folder)
    reports = {method: Path(folder, f"{method}.html") for method in studies}
    check_outputs(reports.values())
    for method, (title, table, study) in studies.items():
        opened = open_study(method, table, study | {"seed": seed})
        evaluation = evaluate(*opened, repeats=1 if method == "ctl" else None, explained=True)
        write_report(evaluation, reports[method], title)
        yield Example(method, title, evaluation, reports[method])
