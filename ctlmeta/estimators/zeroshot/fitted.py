"""From prepared rows to a fitted zero-shot model, with what is to be said about it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core import zeroshot
from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.families import Aux
from ctlmeta.core.zeroshot import People
from ctlmeta.core.zeroshot.model import Info
from ctlmeta.core.zeroshot.surrogate import Training
from ctlmeta.data.columns.persons import Persons, in_small_cells
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.measures import Groups, Measures
from ctlmeta.data.trials.roles import Roles
from ctlmeta.data.trials.tasks import task_names
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.zeroshot.checks import GroupCheck, check_groups
from ctlmeta.estimators.zeroshot.planning import plan_of, with_ranking
from ctlmeta.options import ZeroShotOptions


@dataclass(frozen=True)
class ZeroShotState:
    targets: tuple[Target, ...]
    measures: Measures
    model: zeroshot.Model
    tasks: tuple[dict[str, float], ...]  # for each output, the chosen tasks and their correlation with it
    checks: tuple[GroupCheck, ...]
    trials: list[dict[str, Any]]

    @property
    def aux(self) -> tuple[Aux, ...]:
        return tuple(each.aux for each in self.model.surrogates)

    @property
    def params(self) -> Tree:
        post = self.model.post
        return {
            "post": {"weights": post.weights, "covariance": post.covariance},
            "surrogates": [{"weights": each.weights, "level": each.level} for each in self.model.surrogates],
            "learners": self.model.meta.params,
        }

    def with_params(self, params: Tree) -> zeroshot.Model:
        surrogates = zip(self.model.surrogates, params["surrogates"], strict=True)
        return replace(
            self.model,
            post=replace(self.model.post, **params["post"]),
            surrogates=tuple(each._replace(**given) for each, given in surrogates),
            meta=replace(self.model.meta, params=params["learners"]),
        )


def fit_state(
    key: Array,
    options: ZeroShotOptions,
    measures: Measures,
    people: People,
    targets: tuple[Target, ...],
    y: np.ndarray,
    weights: np.ndarray,
    persons: Persons,
    trials: list[dict[str, Any]],
) -> ZeroShotState:
    """`y` is the targets' encoded columns, NaN where unknown. `trials` are those that led to these `options`."""
    plan = with_ranking(plan_of(options, measures, people, targets, y, persons), options, people, y)
    model = zeroshot.fit(key, plan, people.pre, people.post, people.group, y, weights)
    _refuse_failures(model, measures)
    assert model.info.tasks
    (used, correlation), names = model.info.tasks, task_names(measures, plan.tasks)
    chosen = tuple(
        {name: float(r) for name, r, kept in zip(names, own, row, strict=True) if kept}
        for own, row in zip(correlation, used, strict=True)
    )
    in_use = plan.tasks.post_in_use(used).any(axis=0)
    relevance = in_use * (abs(correlation).max(axis=0)[: len(in_use)] + 1e-9)
    checks = check_groups(Training(people, plan.subjects, model.post), measures, model.info.unmeasured, relevance)
    return ZeroShotState(targets, measures, replace(model, info=Info(model.info.unmeasured)), chosen, checks, trials)


def _refuse_failures(model: zeroshot.Model, measures: Measures) -> None:
    if blind := [measures.groups[code] for code in np.flatnonzero(model.info.blind)]:
        raise InputError(
            f"No post measure was taken in {listing(blind)}, "
            "so nothing shows what that group's treatment did. Add a measure that it took, or leave the group out."
        )
    if not model.meta.usable.any(axis=1).all():
        raise InputError("The base learner diverged from every start. Lower learning_rate, or standardize its inputs.")


def prepare_inputs(
    table: pd.DataFrame,
    roles: Roles,
    groups: Groups,
    categorical: Collection[str],
    persons: Persons,
    y: np.ndarray,
    max_missing: float,
) -> tuple[Measures, People]:
    measures = Measures.fit(table, roles, groups, categorical, max_missing, persons.people, y)
    people = measures.people(table)
    post = without_small_cells(people.post, measures.post.names, people.group, persons.people)
    return measures, people._replace(post=post)


def without_small_cells(values: np.ndarray, names: list[str], group: np.ndarray, people: np.ndarray) -> np.ndarray:
    small = in_small_cells(values, group, people)
    if found := dict.fromkeys(name for name, marked in zip(names, small.sum(axis=0), strict=True) if marked):
        warn(f"In some group fewer than {LEAST_PEOPLE} people have {listing(found)}. Their values are not fitted.")
    return np.where(small, np.nan, values)
