"""Tables of an evaluation."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.metrics import at_horizon, metric, split_key
from ctlmeta.report.tables import Table, interval, number

_BY_LEVEL = ("r2", "auc", "concordance", "mean_error", "coverage")


def evaluation_tables(evaluation: Evaluation, full: bool = True) -> Iterator[Table]:
    """Unless `full`, each target's tables after the first have the model and its best baseline only."""
    if len(evaluation.outcomes) > 1:
        errors = evaluation.verdict.errors
        note = "Each target's error is counted in units of the mean's estimate, then averaged."
        rows = [
            [each.title(evaluation.outcomes), each.sees, interval(*errors[each.name], like=1)]
            for each in evaluation.contenders
        ]
        yield Table("All targets", ["Model", "Sees", "Error"], rows, note)
    for outcome in evaluation.outcomes:
        scores = evaluation.scores[evaluation.scores["target"] == outcome.name]
        timed, verdict = scores["metric"].map(lambda key: bool(split_key(key)[1])), evaluation.verdicts[outcome.name]
        overall, shown = scores["by"] == "", full | scores["model"].isin([verdict.model, verdict.baseline])
        main = [outcome.loss_name, *(key for key in scores["metric"][overall & ~timed].unique() if metric(key).main)]
        yield _main(evaluation, outcome, scores[overall], main)
        if timed.any():
            yield _by_horizon(evaluation, outcome, scores[overall & shown & timed])
        yield _further(evaluation, outcome, scores[overall & shown & ~timed & ~scores["metric"].isin(main)])
        for by, part in scores[scores["by"] != ""].groupby("by", sort=False):
            yield _by_level(evaluation, outcome, str(by), part)


def hidden_mean_tables(evaluation: Evaluation) -> Iterator[Table]:
    """The closest rehearsal there is of the unmeasured group's mean."""
    if (means := evaluation.hidden_means).empty:
        return
    inside, rows = means["actual"].between(means["lower"], means["upper"]), []
    for row, held in zip(means.itertuples(), inside, strict=True):
        like = max(abs(row.mean), row.upper - row.lower)
        predicted = interval(row.mean, row.lower, row.upper, like=like)
        rows.append([row.target, str(row.group), predicted, number(row.actual, like), "yes" if held else "no"])
    title = f"Each measured group's mean while it was hidden, with {100 * evaluation.level:g}% intervals"
    note = f"{inside.sum()} of {len(rows)} intervals held the real mean."
    yield Table(title, ["Target", "Group", "Predicted", "Real", "Inside"], rows, note)


def _main(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame, keys: list[str]) -> Table:
    verdict, cells, loss = evaluation.verdicts[outcome.name], _cells(scores, "model"), outcome.loss_name
    rows = [
        [
            each.title([outcome]),
            each.sees,
            estimate_cell(cells[each.name, loss]),
            "best baseline" if each.name == verdict.baseline else _difference(cells[each.name, loss]),
            *(estimate_cell(cells[each.name, key]) for key in keys[1:]),
        ]
        for each in evaluation.contenders
    ]
    labels = [metric(key).label for key in keys]
    title = f"{outcome.title}: {scores['rows'].iloc[0]:,} held-out rows, with 95% confidence intervals"
    own = [verdict.sentences[0]] if len(evaluation.outcomes) > 1 else []
    if horizons := ", ".join(_horizons(scores)):
        own.append(f"The Brier score is weighted for censoring, and averaged over the horizons: {horizons}.")
    note = " ".join([*own, *_notes(keys), *reasons(scores[scores["metric"].isin(keys)])])
    return Table(title, ["Model", "Sees", labels[0], "Less the best baseline's", *labels[1:]], rows, note)


def _by_horizon(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame) -> Table:
    best, cells, rows = evaluation.verdicts[outcome.name].baseline, _cells(scores, "model"), []
    keys = list(dict.fromkeys(split_key(key)[0] for key in scores["metric"]))
    for horizon in _horizons(scores):
        for name in scores["model"].unique():
            loss, *others = (cells[name, at_horizon(key, float(horizon))] for key in keys)
            difference = "best baseline" if name == best else _difference(loss)
            rows.append(
                [horizon, evaluation.title(name, outcome), estimate_cell(loss), difference, *map(estimate_cell, others)]
            )
    first, *labels = (metric(key).label for key in keys)
    header = ["Horizon", "Model", first, "Less the best baseline's", *labels]
    return Table(f"{outcome.title}: at each horizon", header, rows, " ".join([*_notes(keys), *reasons(scores)]))


def _further(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame) -> Table:
    cells, keys = _cells(scores, "model"), list(scores["metric"].unique())
    if "group_mean_error" in keys:
        keys = [key for key in keys if key != "mean_error"]
    rows = [
        [evaluation.title(name, outcome), *(estimate_cell(cells.get((name, key))) for key in keys)]
        for name in scores["model"].unique()
    ]
    notes = _notes(keys)
    header = ["Model", *(metric_label(evaluation, key) for key in keys)]
    return Table(f"{outcome.title}: further checks", header, rows, " ".join([*notes, *reasons(scores)]))


def _by_level(evaluation: Evaluation, outcome: Outcome, by: str, scores: pd.DataFrame) -> Table:
    verdict, loss = evaluation.verdicts[outcome.name], outcome.loss_name
    own = scores[(scores["model"] == verdict.model) & scores["metric"].isin([loss, *_BY_LEVEL])]
    cells, keys = _cells(own, "level"), [key for key in own["metric"].unique() if key != loss]
    rows = [
        [
            level,
            f"{cells[level, loss].rows:,}",
            estimate_cell(cells[level, loss]),
            _difference(cells[level, loss]),
            *(estimate_cell(cells.get((level, key))) for key in keys),
        ]
        for level in own["level"].unique()
    ]
    header = [
        by,
        "Rows",
        metric(loss).label,
        f"Less {evaluation.title(verdict.baseline, outcome)}",
        *(metric_label(evaluation, key) for key in keys),
    ]
    notes = [f"Each interval is for that {evaluation.protocol.unit} alone."] if by == evaluation.protocol.column else []
    notes += _notes(keys)
    if outcome.horizons(outcome.target):
        header.append("Horizons")
        rows = [[*row, ", ".join(_horizons(scores[scores["level"] == row[0]]))] for row in rows]
        notes.append("Each row is scored at the horizons to which it was followed, and is left out if there are none.")
    title = f"{outcome.title}: the {verdict.model} model by {by}"
    return Table(title, header, rows, " ".join([*notes, *reasons(own)]))


def _horizons(scores: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(horizon for key in scores["metric"] if (horizon := split_key(key)[1])))


def _cells(scores: pd.DataFrame, key: str) -> dict[tuple[str, str], Any]:
    return {(getattr(row, key), row.metric): row for row in scores.itertuples()}


def metric_label(evaluation: Evaluation, key: str) -> str:
    return f"{evaluation.level:.0%} interval coverage" if key == "coverage" else metric(key).label


def estimate_cell(row: Any) -> str:
    if row is None:
        return "none given"
    unitless = metric(row.metric).scale in ("share", "below one") or row.metric.startswith("calibration")
    like = 1 if unitless else row.estimate if metric(row.metric).scale == "positive" else None
    return interval(row.estimate, row.lower, row.upper, like=like)


def _difference(row: Any) -> str:
    like = max(abs(row.difference), abs(row.estimate) / 100)
    return interval(row.difference, row.difference_lower, row.difference_upper, signed=True, like=like)


def _notes(keys: list[str]) -> list[str]:
    return [metric(key).note for key in keys if metric(key).note]


def reasons(scores: pd.DataFrame) -> list[str]:
    noted = scores[scores["note"] != ""]
    return list(
        dict.fromkeys(
            f"{metric(row.metric).label} is undefined where {row.note}."
            if math.isnan(row.estimate)
            else f"In places there are {row.note}."
            for row in noted.itertuples()
        )
    )
