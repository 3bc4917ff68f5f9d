"""Choosing the post measures that a zero-shot model may learn from."""

from dataclasses import replace

import numpy as np
lazy from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

from ctlmeta.core.zeroshot.post import People
from ctlmeta.core.zeroshot.tasks import Tasks, correlations
from ctlmeta.data.columns.roles import find_columns
from ctlmeta.data.trials.measures import Measures, compare_levels
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import ZeroShotOptions

_UNCHANGED = 0.98  # correlation with a pre input from which a measure may be a mere repeat of it


def usable_measures(options: ZeroShotOptions, measures: Measures, people: People) -> np.ndarray:
    """Marks the post features that the user listed, or else those that the treatment could have moved."""
    if options.task_rule() is None:
        listed = find_columns(options.tasks, measures.post.columns, "tasks (post measures)")
        return np.isin(np.array(measures.post.columns)[measures.post.owners], listed)
    usable = ~_unchanged(people, len(measures.groups))
    if not usable.any():
        raise InputError("Every post measure repeats a pre input, so none shows what the groups did.")
    if not usable.all():
        warn(f"Left out as unchanged by treatment: {listing(np.array(measures.post.names)[~usable])}.")
    return usable


def ranked_tasks(options: ZeroShotOptions, tasks: Tasks, people: People, y: np.ndarray) -> Tasks:
    """With the user's ranking. `y` is (rows, outputs), NaN where unknown."""
    count = int(np.ceil(options.task_share * tasks.allowed[0].sum() - 1e-9))
    if options.task_rule() == "mutual_information":
        return replace(tasks, allowed=tasks.best(_mutual_information(y, ~np.isnan(y), tasks.values(people)), count))
    return replace(tasks, ranked=count) if options.task_rule() == "pearson" else tasks


def task_names(measures: Measures, tasks: Tasks) -> list[str]:
    names = measures.post.names
    return names + [f"{names[index]} (change)" for index in tasks.paired]


def _unchanged(people: People, groups: int) -> np.ndarray:
    """Measures, such as height, that repeat a pre input and differ from it alike in every group."""
    if not people.pre.shape[1]:
        return np.zeros(people.post.shape[1], bool)
    # An imputed value is exactly zero, and would hide the likeness.
    pre = np.where(people.pre == 0, np.nan, people.pre)
    alike = correlations(people.post, 1.0 * ~np.isnan(people.post), pre)
    difference = people.post - pre[:, alike.argmax(axis=1)]
    same = alike.max(axis=1) > 1 - 1e-9
    return (alike.max(axis=1) > _UNCHANGED) & (same | (compare_levels(people.group, groups, difference)[1] > 0.05))


def _mutual_information(y: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    merit = np.zeros((y.shape[1], values.shape[1]))
    for output, task in np.ndindex(merit.shape):
        rows = known[:, output] & ~np.isnan(values[:, task])
        target, measure = y[rows, output], values[rows, task]
        if rows.sum() > 8:
            labels, codes = np.unique(target, return_inverse=True)
            estimate, outcome = (mutual_info_classif, codes) if len(labels) <= 2 else (mutual_info_regression, target)
            merit[output, task] = estimate(measure[:, None], outcome, random_state=0)[0]
    return merit
