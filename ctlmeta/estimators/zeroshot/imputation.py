"""Completed tables, whose gaps are drawn so that Rubin's rules give the model's own intervals."""

from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.core.arrays import take
from ctlmeta.core.zeroshot.imputation import (
    LEVEL,
    Goal,
    Shared,
    Tables,
    centring_step,
    draw_lots,
    shared_errors,
    widening_step,
)
from ctlmeta.core.zeroshot.surrogate import Surrogate, completed
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.columns.values import present
from ctlmeta.data.targets.given import refuse_other_order
from ctlmeta.data.targets.target import Predicted, Summands, Target, outcome_columns
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators.zeroshot.effects import find_control

if TYPE_CHECKING:
    from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel

MOST_TABLES = 1000
_ROUNDS, _DAMPING = 6, 0.7  # classes move each other's shares, so whole steps could swing
_WIDEST = 5.0  # times the posterior's spread, where a bound or a rare event keeps the interval out of reach
_ADDED = (".imp", ".id")


@dataclass(frozen=True)
class Gaps:
    """One target's empty rows, and all that is drawn for them but the size of each group's shared error."""

    target: Target
    predicted: Predicted  # of all rows
    outcomes: pd.DataFrame
    group: np.ndarray
    empty: np.ndarray
    lots: np.ndarray
    shared: list[Shared]  # for each score

    def tables(self, centre: np.ndarray, spread: np.ndarray) -> list[pd.DataFrame]:
        """The completed outcomes. Both arguments are (scores, groups)."""
        (aux, forecast, table), family, group = self.predicted, self.target.family, self.group[self.empty]
        forecast, table, filled = take(forecast, self.empty), table[self.empty], []
        each = zip(self.shared, centre, spread, strict=True)
        shifts = np.stack([(middle + size * own.levels)[:, group] + own.within for own, middle, size in each], axis=2)
        for shift, lots in zip(shifts, self.lots, strict=True):
            moved = forecast._replace(mean=family.mean(aux, family.link(aux, forecast.mean) + shift))
            drawn = self.target.drawn(Predicted(aux, moved, table), lots, self.outcomes)
            filled.append(pd.DataFrame({n: _filled(self.outcomes[n], self.empty, own) for n, own in drawn.items()}))
        return filled

    def summands(self, outcomes: pd.DataFrame) -> Summands:
        found = self.target.summands(self.predicted, outcomes, self.group)
        return found._replace(predicted=np.where(np.isnan(found.actual), found.predicted, found.actual))


def impute(model: ZeroShotModel, X: Any, y: Any, count: int, control: Any, new_study: bool) -> pd.DataFrame:
    """See `ZeroShotModel.impute`."""
    if isinstance(count, bool) or not isinstance(count, Integral) or not 2 <= count <= MOST_TABLES:
        raise InputError(f"m is the number of completed tables, from 2 to {MOST_TABLES:,}; not {count!r}.")
    refuse_other_order(X, y=y)
    table = model.read(X).reset_index(drop=True)
    if taken := [name for name in _ADDED if name in table]:
        raise InputError(f"The table already has {listing(taken)}. Impute the original rows, without that column.")
    y = model.named_outcomes(table, _own_outcomes(model, table, new_study) if y is None else y)
    outcomes = model.read_outcomes(table, y)
    model = model.for_new_study(table, outcomes) if new_study else model
    people = model.measures_.people(table)
    rng, design = np.random.default_rng(model.seed_), completed(people, model.model_.post)
    subjects, names = model.persons(table).subjects, _column_names(model, table, outcomes)
    original = table.assign(**{names[name]: present(outcomes[name]) for name in outcomes})
    goals, tables = _goals(model, table, y, people.group, control), [original] * count
    for (target, predicted), surrogate in zip(model.predicted(table), model.model_.surrogates, strict=True):
        if not (empty := _empty_rows(target, predicted, outcomes)).any():
            continue
        group, even = people.group[empty], np.array([each in model.unmeasured_[target.name] for each in model.groups_])
        lots = draw_lots(rng, count, group, even)
        shared = [_shared(rng, count, surrogate, score, design[empty], group) for score in range(target.width)]
        gaps = Gaps(target, predicted, outcomes, people.group, empty, lots, shared)
        filled = _tuned(gaps, goals[target.name], even, subjects)
        tables = [each.assign(**new.rename(columns=names)) for each, new in zip(tables, filled, strict=True)]
    rows = pd.MultiIndex.from_product([range(count + 1), range(1, len(table) + 1)], names=_ADDED)
    return pd.concat([original, *tables]).set_axis(rows).reset_index()


def _own_outcomes(model: ZeroShotModel, table: pd.DataFrame, new_study: bool) -> pd.DataFrame:
    names = outcome_columns(model.targets_)
    found = {name: table[column] for name in names for column in spelt_in(table, [name])}
    if (absent := [name for name in names if name not in found]) and not new_study:
        raise InputError(f"The table lacks {listing(absent)}. Imputation needs the outcomes, with their gaps empty.")
    return pd.DataFrame(found, table.index).reindex(columns=names)


def _column_names(model: ZeroShotModel, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, str]:
    """A change or an increase is not the column that it was taken from, so it gets one of its own."""
    if model.outcome == "level":
        return {name: next(iter(spelt_in(table, [name])), name) for name in outcomes}
    names = {name: f"{name}_{model.outcome}" for name in outcomes}
    if taken := [name for name in names.values() if name in table]:
        raise InputError(f"The table already has {listing(taken)}, which would be overwritten. Rename it.")
    return names


def _empty_rows(target: Target, predicted: Predicted, outcomes: pd.DataFrame) -> np.ndarray:
    blank = np.column_stack([present(outcomes[name]).isna() for name in target.columns])
    if half := (blank.any(axis=1) & ~blank.all(axis=1)).sum():
        warn(f"{half:,} rows have only one of {listing(target.columns)}, and stay so. Empty both to impute them.")
    possible = ~pd.isna(target.point(predicted))
    if lacking := (blank.all(axis=1) & ~possible).sum():
        warn(f"{lacking:,} values of '{target.name}' stay empty, as their rows lack {listing(target.input_columns)}.")
    return blank.all(axis=1) & possible


def _shared(
    rng: np.random.Generator, count: int, surrogate: Surrogate, score: int, design: np.ndarray, group: np.ndarray
) -> Shared:
    moves = design[:, :0] if surrogate.posterior is None else design @ surrogate.posterior[score].T
    return shared_errors(rng, count, surrogate.level.covariance[score], moves, group)


def _goals(model: ZeroShotModel, table: pd.DataFrame, y: Any, group: np.ndarray, asked: Any) -> dict[str, list[Goal]]:
    """For each target, the differences from the control that involve an unmeasured group. Of a lone group, its mean."""
    unmeasured, labels = model.model_.info.unmeasured, model.groups_
    control = find_control(model.measures_, group, ~unmeasured.any(axis=0), asked, model.control)
    with prefixed(None):
        means = copy(model).set_params(control=labels[control]).group_means(table, y, LEVEL)
    means["width"] = (means["difference_upper"] - means["difference_lower"]).fillna(means["upper"] - means["lower"])
    widths, arms = means.set_index(["target", "group"])["width"], np.unique(group[group != control])

    def goal(target: Target, arm: int) -> Goal:
        own, other = ((group == code) / (group == code).sum() for code in (arm, control))
        reaches = np.array([widths[name, labels[arm]] / 2 for name in target.event_names])
        return Goal(own - other * (arm != control), reaches)

    return {
        target.name: [goal(target, arm) for arm in (arms if len(arms) else [control]) if lacking[[arm, control]].any()]
        for target, lacking in zip(model.targets_, unmeasured, strict=True)
    }


def _tuned(gaps: Gaps, goals: list[Goal], even: np.ndarray, subjects: np.ndarray) -> list[pd.DataFrame]:
    """Move each group's draws until their mean is the model's, and scale those of `even` groups to meet the goals.

    The lots stay the same in every round. Links, bounds and whole numbers then need no formulas of their own.
    """
    (aux, forecast, _), start = gaps.predicted, gaps.summands(gaps.outcomes)
    slopes = gaps.empty[:, None] * start.gain * gaps.target.family.slope(aux, forecast.mean)
    posterior, censored = np.array([each.spread for each in gaps.shared]), start.partial * start.noise
    levels = np.stack([each.levels * each.spread * even for each in gaps.shared], axis=2)
    centre, variance = 0 * posterior, 1.0
    for _ in range(_ROUNDS):
        tables = gaps.tables(centre, posterior * np.where(even, variance**0.5, 1))
        values = np.stack([gaps.summands(each).predicted for each in tables])
        gap = start.predicted - values.mean(axis=0)
        centre += _DAMPING * centring_step(gap, slopes, gaps.group, centre.shape)
        step = widening_step(Tables(values, censored, gaps.group, subjects), goals, slopes, levels)
        variance = float(np.clip(variance + _DAMPING * step, 0, _WIDEST**2))
    return gaps.tables(centre, posterior * np.where(even, variance**0.5, 1))


def _filled(column: pd.Series, empty: np.ndarray, drawn: np.ndarray) -> pd.Series:
    cells = present(column).to_numpy(object, copy=True, na_value=np.nan)
    cells[empty] = drawn
    filled = pd.Series(cells, column.index)
    if isinstance(column.dtype, pd.CategoricalDtype) and filled.dropna().isin(column.cat.categories).all():
        return filled.astype(column.dtype)
    return filled.infer_objects()
