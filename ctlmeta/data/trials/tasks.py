"""Choosing the post measures that a zero-shot model learns from."""

from typing import NamedTuple

import numpy as np

from ctlmeta.data.columns.roles import find_columns
from ctlmeta.data.trials.measures import Measures, People, compare_levels
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import ZeroShotOptions

_UNCHANGED = 0.98  # correlation with a pre input from which a measure may be a mere repeat of it


class TaskTable(NamedTuple):
    """Post features, then their change scores."""

    names: list[str]
    values: np.ndarray  # (rows, tasks), standard scores with NaN
    source: np.ndarray  # (tasks,), the post feature behind each
    chosen: np.ndarray  # (outputs, tasks)
    correlation: np.ndarray  # (outputs, tasks), with the target where it is known

    def post_in_use(self, features: int) -> np.ndarray:
        """(outputs, post features)"""
        return self.chosen @ np.eye(features)[self.source] > 0


def choose_tasks(
    options: ZeroShotOptions, measures: Measures, people: People, y: np.ndarray, known: np.ndarray
) -> TaskTable:
    """`y` and `known` are (rows, outputs). Only known targets are looked at."""
    names, values = measures.post.names, people.post
    source = np.arange(len(names))
    earlier = np.array([measures.earlier(name) for name in names])
    paired = source[earlier >= 0] if options.change_scores else source[:0]
    pre_scale, post_scale = measures.pre.scaling.scale, measures.post.scaling.scale
    change = values[:, paired] - people.pre[:, earlier[paired]] * pre_scale[earlier[paired]] / post_scale[paired]
    change = (change - np.nanmean(change, axis=0)) / np.nanstd(change, axis=0).clip(1e-6)
    names = names + [f"{names[index]} (change)" for index in paired]
    values, source = np.hstack([values, change]), np.concatenate([source, paired])

    correlation = correlations(np.where(known, y, np.nan), values)
    ranking = options.tasks if isinstance(options.tasks, str) else next(iter(options.tasks or ["all"]))  # type: ignore[arg-type]
    if ranking not in ("all", "pearson", "mutual_information"):
        listed = find_columns(options.tasks, measures.post.columns, "tasks (post measures)")
        usable = np.isin(np.array(measures.post.columns)[measures.post.owners], listed)
    else:
        usable = ~_unchanged(people, len(measures.groups))
        if not usable.any():
            raise InputError("Every post measure repeats a pre input, so none shows what the groups did.")
        if not usable.all():
            warn(f"Left out as unchanged by treatment: {listing(np.array(measures.post.names)[~usable])}.")
    chosen = np.tile(usable[source], (y.shape[1], 1))
    if ranking in ("pearson", "mutual_information"):
        merit = abs(correlation) if ranking == "pearson" else _mutual_information(y, known, values)
        ranks = np.argsort(np.argsort(np.where(chosen, -merit, np.inf), axis=1, kind="stable"), axis=1)
        chosen = ranks < np.ceil(options.task_share * chosen[0].sum() - 1e-9)
    return TaskTable(names, values, source, chosen, correlation)


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r of each pair of columns, over the rows that have both; zero where it is undefined."""
    a, b = np.nan_to_num(first).T, np.nan_to_num(second)
    has_a, has_b = 1.0 * ~np.isnan(first).T, 1.0 * ~np.isnan(second)
    count, sum_a, sum_b = np.maximum(has_a @ has_b, 1), a @ has_b, has_a @ b
    spread = (a**2 @ has_b - sum_a**2 / count) * (has_a @ b**2 - sum_b**2 / count)
    return (a @ b - sum_a * sum_b / count) / np.sqrt(np.where(spread > 1e-9, spread, np.inf))


def _unchanged(people: People, groups: int) -> np.ndarray:
    """Measures, such as height, that repeat a pre input and differ from it alike in every group."""
    if not people.pre.shape[1]:
        return np.zeros(people.post.shape[1], bool)
    # An imputed value is exactly zero, and would hide the likeness.
    pre = np.where(people.pre == 0, np.nan, people.pre)
    alike = correlations(people.post, pre)
    difference = people.post - pre[:, alike.argmax(axis=1)]
    same = alike.max(axis=1) > 1 - 1e-9
    return (alike.max(axis=1) > _UNCHANGED) & (same | (compare_levels(people.group, groups, difference)[1] > 0.05))


def _mutual_information(y: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    merit = np.zeros((y.shape[1], values.shape[1]))
    for output, task in np.ndindex(merit.shape):
        rows = known[:, output] & ~np.isnan(values[:, task])
        target, measure = y[rows, output], values[rows, task]
        if rows.sum() > 8:
            labels, codes = np.unique(target, return_inverse=True)
            estimate, outcome = (mutual_info_classif, codes) if len(labels) <= 2 else (mutual_info_regression, target)
            merit[output, task] = estimate(measure[:, None], outcome, random_state=0)[0]
    return merit
