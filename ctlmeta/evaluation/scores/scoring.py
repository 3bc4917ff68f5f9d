"""The table of scores: for each target, set of rows, contender and metric."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import find_columns
from ctlmeta.data.columns.values import find_labels, is_numeric, label_codes, numbers
from ctlmeta.data.drafting.time_marks import words
from ctlmeta.errors import InputError
from ctlmeta.estimators.effects import has_subgroups
from ctlmeta.evaluation.kinds.outcome import Outcome, Scores
from ctlmeta.evaluation.scores import metrics
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.splits.held_out import HeldOut
from ctlmeta.evaluation.splits.problem import Problem
from ctlmeta.evaluation.splits.protocols import Protocol

_MOST_LEVELS = 50
_DEMOGRAPHIC = re.compile(
    r"(patient |baseline )?(sex|gender|(fe)?male|race|ethnic\w*( group)?|age( (in )?(years|yrs|y)| (at )?baseline)?)"
)
_CONSTANT = ("mean", "median")


class Subset(NamedTuple):
    by: str  # a column; empty for all rows
    level: str
    rows: np.ndarray


def subsets(problem: Problem, protocol: Protocol, by: Any) -> list[Subset]:
    """All rows, each group or site, then each level of the `by` columns."""
    found = [Subset("", "", np.ones(len(problem.table), bool))]
    if protocol.column and protocol.units is not None:
        found += [Subset(protocol.column, str(label), protocol.units == n) for n, label in enumerate(protocol.labels)]
    for name in find_columns(by, problem.table, "by"):
        if name != protocol.column:
            codes, labels = levels_of(problem.table[name])
            found += [Subset(name, label, codes == code) for code, label in [*enumerate(labels), (-1, "(missing)")]]
    return found


def usual_subgroups(problem: Problem) -> list[str]:
    """The columns of sex, age and ethnicity, whose subgroups a referee asks for."""
    named = [name for name in problem.table if _DEMOGRAPHIC.fullmatch(words(str(name))) and name not in problem.y]
    return [name for name in named if has_subgroups(problem.table[name])]


def levels_of(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's level, or −1, and the levels' names. A number with many values is cut at its quartiles."""
    if is_numeric(column) and column.nunique() > 8:
        values = numbers(column)
        edges = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        names = [f"up to {edges[0]:g}", *(f"over {a:g} to {b:g}" for a, b in pairwise(edges))]
        return np.where(np.isnan(values), -1, np.searchsorted(edges, values)), [*names, f"over {edges[-1]:g}"]
    labels = find_labels(column)
    if len(labels) > _MOST_LEVELS:
        raise InputError(f"'{column.name}' has {len(labels):,} levels; subgroups can have {_MOST_LEVELS}. Merge some.")
    return label_codes(column, labels)[0], list(map(str, labels))


def score_rows(
    outcome: Outcome,
    results: dict[str, HeldOut],
    best: str,
    parts: Sequence[Subset],
    resampling: Resampling,
    unit: str | None,
    frozen: bool = False,
    full: bool = True,
) -> Iterator[dict[str, Any]]:
    """Differences are from the `best` baseline, on the same rows under the same weights.

    A `frozen` model has no training rows here, and so no gap. `full` scores have more on calibration.
    """
    for part in parts:
        own = outcome.within(part.rows)
        rows = part.rows & results[best].tested & own.scored
        if not rows.any():
            continue
        scope = resampling.within() if part.by == unit else resampling
        margin, weights = scope.margin(rows), scope.weights[:, rows]
        found = {name: _scores(own.take(rows), each, rows, weights, scope, full) for name, each in results.items()}
        for name, scores in found.items():
            if not frozen:
                scores["gap"] = _gap(outcome, results[name], part.rows, scope)
                if results[name].aucs:
                    scores["auc_gap"] = scores["auc"] - _training_auc(outcome, results[name], part.rows, scope)
            for key in (key for key in scores if name in _CONSTANT and key.startswith("calibration_slope")):
                # Its predictions differ between folds only, which says nothing about people.
                scores[key] *= np.nan
        for name, scores in found.items():
            for key, values in scores.items():
                metric = metrics.metric(key)
                reach = _reach(outcome, key)
                estimate = margin.interval(values, metric.scale).within(reach)
                paired = name != best and key in found[best]
                difference = margin.interval(values - found[best][key] if paired else np.nan * values).within(reach)
                note = metric.undefined if np.isnan(estimate.value) else ""
                yield {
                    "target": outcome.name,
                    "by": part.by,
                    "level": part.level,
                    "rows": int(rows.sum()),
                    "model": name,
                    "metric": key,
                    **dict(zip(("estimate", "lower", "upper"), estimate, strict=True)),
                    **dict(zip(("difference", "difference_lower", "difference_upper"), difference, strict=True)),
                    "note": note
                    or ("too few subjects, groups or sites for an interval" if np.isnan(estimate.lower) else ""),
                }


def _reach(outcome: Outcome, key: str) -> float:
    """How far from zero a score, or the difference of two, can be."""
    own = metrics.split_key(key)[0]
    if metrics.metric(own).scale == "share" or own == "auc_gap":
        return 1.0
    if own in ("mean_error", "group_mean_error") and outcome.ranking:
        return max(len(outcome.labels) - 1, 1)
    return outcome.worst if own in (outcome.loss_name, "gap") else np.inf


def _scores(
    actual: Outcome, result: HeldOut, rows: np.ndarray, weights: np.ndarray, scope: Resampling, full: bool
) -> Scores:
    """Each repeat is scored by itself: averaging their predictions first would score an ensemble instead."""
    units = None if scope.units is None else scope.units[rows]
    each = [
        actual.scores(values[rows], weights, units) | (actual.calibration(values[rows], weights) if full else {})
        for values in result.values
    ]
    found = {key: np.mean([scores[key] for scores in each], axis=0) for key in each[0]}
    lower, upper = np.moveaxis(result.bounds[:, rows], -1, 0)
    if not np.isnan(lower).any():
        found["coverage"] = metrics.mean(weights, ((lower <= actual.values) & (actual.values <= upper)).mean(axis=0))
    return found


def _training_auc(outcome: Outcome, result: HeldOut, among: np.ndarray, scope: Resampling) -> np.ndarray:
    rows = among & (result.training[1] > 0)
    return outcome.take(rows).auc(result.trained[rows], scope.weights[:, rows])


def _gap(outcome: Outcome, result: HeldOut, among: np.ndarray, scope: Resampling) -> np.ndarray:
    (total, count), tested = result.training, among & result.tested
    trained, weights = among & (count > 0), scope.weights[:, tested]
    held_out = np.mean([metrics.mean(weights, losses[tested]) for losses in outcome.losses(result.values)], axis=0)
    return held_out - metrics.mean(scope.weights[:, trained], total[trained] / count[trained])
