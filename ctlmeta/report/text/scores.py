"""Tables of an evaluation."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from ctlmeta.data.columns.roles import matching
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.metrics import OF_CLASS, at_horizon, metric, split_key
from ctlmeta.evaluation.splits.contenders import UNCHANGED
from ctlmeta.report.text.cells import Table, interval, number, percent

_BY_LEVEL = ("r2", "auc", "concordance", "calibration_slope", "mean_error")
_AT_HORIZONS = ("brier", "auc")


def verdict_parts(evaluation: Evaluation) -> tuple[str, str, str]:
    """The verdict; what an upstream gained, if there is one; and the figures behind them."""
    first, *rest = evaluation.verdict.sentences
    gain = rest.pop() if evaluation.borrowed else ""
    return first, gain, " ".join(rest)


def glance_tables(evaluation: Evaluation) -> Iterator[Table]:
    """Each contender's loss and ranking; or with many targets, their mean error and each one's verdict."""
    if len(evaluation.outcomes) > 1:
        yield from _all_targets(evaluation)
        rows = [
            [each.title, own.result, evaluation.title(own.baseline, each), interval(*own.difference, True, 0.1)]
            for each, own in zip(evaluation.outcomes, evaluation.verdicts.values(), strict=True)
        ]
        yield Table("Each target", ["Target", "The model is", "Best baseline", "Difference in error"], rows)
        return
    (outcome,), scores = evaluation.outcomes, evaluation.scores[evaluation.scores["by"] == ""]
    keys = [key for key in (outcome.loss_name, outcome.ranking or "r2") if key in set(scores["metric"])]
    table = _main(evaluation, outcome, scores, keys)
    header, *rows = ([row[0], *row[2:]] for row in (table.header, *table.rows))
    yield Table(table.title, header, rows)


def main_tables(evaluation: Evaluation) -> Iterator[Table]:
    yield from _all_targets(evaluation)
    for outcome, scores, main in _overall(evaluation):
        yield _main(evaluation, outcome, scores, main)
        if (timed := _timed(scores)).any():
            yield _by_horizon(evaluation, outcome, scores[timed & _leading(evaluation, outcome, scores)])


def calibration_tables(evaluation: Evaluation) -> Iterator[Table]:
    """Calibration and overfitting, of the model and its best baseline."""
    for outcome, scores, main in _overall(evaluation):
        own = ~scores["metric"].map(lambda key: split_key(key)[0]).isin([*main, *_AT_HORIZONS])
        yield _further(evaluation, outcome, scores[own & _leading(evaluation, outcome, scores)])


def subgroup_tables(evaluation: Evaluation, columns: Collection[str] | None = None) -> Iterator[Table]:
    """For each column that was scored, or only for those that `columns` match."""
    scored = [name for name in evaluation.scores["by"].unique() if name]
    for outcome in evaluation.outcomes:
        scores = evaluation.scores[evaluation.scores["target"] == outcome.name]
        for by in scored if columns is None else dict.fromkeys(matching(list(columns), scored)):
            if len(part := scores[scores["by"] == by]):
                yield _by_level(evaluation, outcome, by, part)


def _all_targets(evaluation: Evaluation) -> Iterator[Table]:
    if len(evaluation.outcomes) > 1:
        errors = evaluation.verdict.errors
        note = "Each target's error is counted in units of the mean's estimate, then averaged."
        rows = [
            [each.title(evaluation.outcomes), each.sees, interval(*errors[each.name], like=1)]
            for each in evaluation.contenders
        ]
        yield Table("All targets", ["Model", "Sees", "Error"], rows, note)


def _overall(evaluation: Evaluation) -> Iterator[tuple[Outcome, pd.DataFrame, list[str]]]:
    """Each outcome, its scores on all rows, and the keys of the main ones."""
    for outcome in evaluation.outcomes:
        scores = evaluation.scores[(evaluation.scores["target"] == outcome.name) & (evaluation.scores["by"] == "")]
        main = [key for key in scores["metric"][~_timed(scores)].unique() if metric(key).main]
        yield outcome, scores, [outcome.loss_name, *main]


def _timed(scores: pd.DataFrame) -> pd.Series:
    return scores["metric"].map(lambda key: bool(split_key(key)[1]))


def _leading(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame) -> pd.Series:
    verdict = evaluation.verdicts[outcome.name]
    return scores["model"].isin([verdict.model, verdict.baseline])


def hidden_mean_tables(evaluation: Evaluation) -> Iterator[Table]:
    """The closest rehearsal there is of the unmeasured group's mean."""
    if (means := evaluation.hidden_means).empty:
        return
    inside, rows = means["actual"].between(means["lower"], means["upper"]), []
    for row, held in zip(means.itertuples(), inside, strict=True):
        like = max(abs(row.mean), row.upper - row.lower)
        predicted = interval(row.mean, row.lower, row.upper, like=like)
        rows.append([row.target, str(row.group), predicted, number(row.actual, like), "yes" if held else "no"])
    title = f"Each measured group's mean while it was hidden, with {percent(evaluation.level)} intervals"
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
    scores, keys = scores[scores["metric"].map(lambda key: split_key(key)[0] in _AT_HORIZONS)], list(_AT_HORIZONS)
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
    if "group_mean_error" in set(scores["metric"]):
        scores = scores[scores["metric"] != "mean_error"]
    return by_score(evaluation, outcome, scores, f"{outcome.title}: calibration and further checks")


def by_score(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame, title: str) -> Table:
    """A row for each score, those of one horizon together, and a column for each model."""
    cells, models = _cells(scores, "model"), scores["model"].unique()
    keys = sorted(scores["metric"].unique(), key=lambda key: float(split_key(key)[1] or 0))
    rows = [[score_name(evaluation, key), *(estimate_cell(cells.get((name, key))) for name in models)] for key in keys]
    header = ["Score", *(evaluation.title(name, outcome) for name in models)]
    return Table(title, header, rows, " ".join([*_notes(keys), *reasons(scores)]))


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
        *(score_name(evaluation, key) for key in keys),
    ]
    notes = [f"Each interval is for that {evaluation.protocol.unit} alone."] if by == evaluation.protocol.column else []
    notes += _notes(keys)
    if outcome.horizons(outcome.target):
        header.append("Horizons")
        rows = [[*row, ", ".join(_horizons(scores[scores["level"] == row[0]]))] for row in rows]
        notes.append("Each row is scored at the horizons to which it was followed, and is left out if there are none.")
    if verdict.model == UNCHANGED:  # whose baseline is only its own recalibration
        header, *rows = ([*line[:3], *line[4:]] for line in (header, *rows))
    title = f"{outcome.title}: the {verdict.model} model by {by}"
    return Table(title, header, rows, " ".join([*notes, *reasons(own)]))


def _horizons(scores: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(horizon for key in scores["metric"] if (horizon := split_key(key)[1])))


def _cells(scores: pd.DataFrame, key: str) -> dict[tuple[str, str], Any]:
    return {(getattr(row, key), row.metric): row for row in scores.itertuples()}


def score_name(evaluation: Evaluation, key: str) -> str:
    horizon, label = split_key(key)[1], key.partition(OF_CLASS)[2]
    name = f"{percent(evaluation.level)} interval coverage" if key == "coverage" else metric(key).label
    return name + f" at {horizon}" * bool(horizon) + f", {label}" * bool(label)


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
    return list(dict.fromkeys(metric(key).note for key in keys if metric(key).note))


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
