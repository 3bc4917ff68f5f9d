"""Every contender's predictions for rows that it did not learn from."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.errors import InputError, listing, prefixed
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.scores.benefits import BenefitChecks, HeldOutBenefits
from ctlmeta.evaluation.splits.contenders import Contender
from ctlmeta.evaluation.splits.predicting import Predicted, fit_model, predict_split
from ctlmeta.evaluation.splits.problem import Problem
from ctlmeta.evaluation.splits.protocols import Protocol, Split
from ctlmeta.evaluation.splits.upstreams import Refits
from ctlmeta.progress import track


@dataclass
class HeldOut:
    """One contender on one target. Rows that were never held out are NaN."""

    values: np.ndarray  # (repeats, rows, width)
    bounds: np.ndarray  # (repeats, rows, 2)
    training: np.ndarray  # (2, rows): the sum of a row's losses while it was trained on, and their number
    trained: np.ndarray  # (rows, width): a row's prediction from one of the splits that trained on it
    splits: list[tuple[str, float, float]] = field(default_factory=list)  # name, training loss, held-out loss
    aucs: list[tuple[str, float, float]] = field(default_factory=list)  # the same of the AUC, where there is one

    @classmethod
    def empty(cls, outcome: Outcome, repeats: int) -> HeldOut:
        rows = len(outcome.values)
        values, bounds = (np.full((repeats, rows, width), np.nan) for width in (outcome.width, 2))
        return cls(values, bounds, np.zeros((2, rows)), values[0].copy())

    def add(self, split: Split, predicted: Predicted) -> None:
        outcome = predicted.outcome
        train, test = split.train & outcome.scored, split.test & outcome.scored
        if not test.any():
            return
        losses = outcome.losses(predicted.values)
        self.values[split.repeat, test] = predicted.values[test]
        if predicted.bounds is not None:
            self.bounds[split.repeat, test] = predicted.bounds[test]
        self.training[:, train] += [losses[train], np.ones(train.sum())]
        if train.any():
            self.splits.append((split.name, float(losses[train].mean()), float(losses[test].mean())))
        if train.any() and outcome.ranking == "auc":
            # Each split that trained on a row has the same chance to be the one. A mean would be an ensemble's.
            chosen = train & (np.random.default_rng(len(self.aucs)).random(len(train)) * self.training[1] < 1)
            self.trained[chosen] = predicted.values[chosen]
            areas = [outcome.take(own).auc(predicted.values[own], np.ones((1, own.sum()))) for own in (train, test)]
            self.aucs.append((split.name, areas[0].item(), areas[1].item()))

    @property
    def tested(self) -> np.ndarray:
        return ~np.isnan(self.values[..., 0]).any(axis=0)


Predictions = dict[str, dict[str, HeldOut]]  # by target, then by contender


class Results(NamedTuple):
    predictions: Predictions
    roles: dict[str, str]  # of every column that some split's model read
    hidden_means: pd.DataFrame  # empty but for a zero-shot model
    benefit: BenefitChecks | None  # for a model with a treatment


def hold_out(
    problem: Problem, protocol: Protocol, contenders: Sequence[Contender], refit: Refits, level: float
) -> Results:
    results = {
        outcome.name: {each.name: HeldOut.empty(outcome, protocol.repeats) for each in contenders}
        for outcome in problem.outcomes
    }
    roles: dict[str, str] = {}
    means: list[dict[str, Any]] = []
    benefits = HeldOutBenefits(protocol.repeats, problem.subjects)
    for split in track(protocol.splits, "Evaluating"):
        model = fit_model(problem, split.train, refit)
        roles |= model.roles_
        if absent := [name for name in problem.absent if name in roles]:
            raise InputError(f"The model needs {listing(absent)}, which the test table does not have.")
        if protocol.name in ("sites", "split"):
            _check_test_rows(problem, split, model)
        for predicted in predict_split(problem, split, contenders, model, refit, level):
            results[predicted.outcome.name][predicted.contender].add(split, predicted)
        if problem.method == "zeroshot":
            means += _hidden_means(problem, split, model, level)
        elif getattr(model, "treatment_", None):
            with prefixed(None):
                benefits.add(
                    model, problem.table, problem.y, split.test, split.repeat, _middle_horizons(problem, model)
                )
    return Results(results, roles, pd.DataFrame(means), benefits.checks() if benefits.splits else None)


def _horizons(problem: Problem, model: Any) -> dict[str, Sequence[float]]:
    by_name = {outcome.name: outcome for outcome in problem.outcomes}
    return {each.name: at for each in model.targets_ if (at := by_name[each.name].horizons(each))}


def _middle_horizons(problem: Problem, model: Any) -> dict[str, float]:
    return {name: at[len(at) // 2] for name, at in _horizons(problem, model).items()}


def _check_test_rows(problem: Problem, split: Split, model: Any) -> None:
    """Another site or table may have other units, which the training rows beside it would hide."""
    checker = copy(model).set_params(real="*" if problem.given_test is None else problem.model.real)
    try:
        checker.read(problem.table[split.test])
        if len(problem.y.columns):
            checker.read_outcomes(problem.table[split.test], problem.y[split.test])
    except InputError as error:
        raise InputError(f"With '{split.name}' held out: {error}") from None


def _hidden_means(problem: Problem, split: Split, model: Any, level: float) -> Iterator[dict[str, Any]]:
    """A hidden group's mean as `train` would have reported it, beside the mean of the same people's real values."""
    table, real = problem.hidden(split.train)[0], model.read_outcomes(problem.table, problem.y)
    by_name, horizons = {outcome.name: outcome for outcome in problem.outcomes}, _horizons(problem, model)
    for target in model.targets_:
        outcome = by_name[target.name]
        if (rows := split.test & outcome.scored).any() and len(target.labels) != 1:
            found = model.group_means(table, level=level, where=rows, horizon=horizons or None).set_index("target")
            for name, mean in outcome.real_means(target, real, rows).items():
                own = {key: found.at[name, key] for key in ("group", "rows", "mean", "lower", "upper")}
                yield {"target": name, **own, "actual": mean}
