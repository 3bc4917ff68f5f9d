"""The zero-shot fit, as a pure function."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, alike, namespace, segment_sum, take
from ctlmeta.core.backend import precise
from ctlmeta.core.families.heads import Units, outcome_rows, owners, responses
from ctlmeta.core.hashing import Draws
from ctlmeta.core.zeroshot.meta import Lessons, fit_meta, unmeasured_groups
from ctlmeta.core.zeroshot.model import Info, Model, outlook
from ctlmeta.core.zeroshot.planning import Plan
from ctlmeta.core.zeroshot.post import People, PostModel
from ctlmeta.core.zeroshot.surrogate import Training, fit_surrogate, surrogate_stages

META_SHARE = 0.5  # of the default's prediction from pre inputs alone


class Rows(NamedTuple):
    """Shuffled, as the solvers take a slice of them for a random sample."""

    people: People
    y: Array
    weights: Array  # (rows, outcomes)
    frequency: Array  # (rows,), the weight of a row's post measures
    subjects: Array
    units: Units


@precise
def fit(key: Array, plan: Plan, pre: Array, post: Array, group: Array, y: Array, weights: Array = None) -> Model:
    """Fit the planned model. It runs under a caller's `jit`, and `vmap` over keys, outcomes and weights.

    `y` is NaN where it was not measured. `weights` are frequencies, (rows,). A group without any weight counts as
    unmeasured, and its post measures are still learned from.
    """
    draws, plan, people, y, weights = alike((Draws.of(key), plan, People(group, pre, post), y, weights))
    rows, heads, settings = shuffled(draws.part(0), plan, people, y, weights), plan.heads, plan.settings
    taught, xp = lessons(plan, rows), namespace(draws)
    training = Training(
        rows.people, rows.subjects, PostModel.fit(rows.people, rows.frequency, plan.groups, plan.post_stages)
    )
    in_use = xp.stack([plan.tasks.post_in_use(taught.chosen.used[head.columns]).any(axis=0) for head in heads])
    surrogates = []
    for number, head in enumerate(heads):
        stages = surrogate_stages(head.family, plan.blocks[number], in_use[number], plan.repeats[number])
        outcome = rows.y[:, head.y_columns], rows.weights[:, number]
        surrogates.append(
            fit_surrogate(draws.part(1).part(number), head.family, training, *outcome, stages, plan.repeats[number])
        )

    published = settings.recipe == "paper"
    filled = None if published else (outlook(heads, tuple(surrogates), training.post, rows.people).mean, rows.frequency)
    meta = fit_meta(draws.part(2), settings, taught, plan.learner_units, filled)
    labelled = rows.weights.T @ (rows.people.group[:, None] == np.arange(plan.groups)) > 0
    blind = (~labelled & (1.0 * in_use @ training.post.counts.T == 0)).any(axis=0)
    info = Info(unmeasured_groups(rows.people.group, rows.weights > 0, plan.groups), taught.chosen, blind)
    share = 1.0 if published or settings.architecture.learner == "ctl" else META_SHARE
    return Model(heads, training.post, tuple(surrogates), meta, info, rows.units, share, not published, y.ndim == 1)


def shuffled(draws: Draws, plan: Plan, people: People, y: Array, weights: Array = None) -> Rows:
    xp = namespace(draws, people)
    weights = xp.ones(len(y)) if weights is None else 1.0 * weights
    frequency = xp.where(segment_sum(weights, people.group, plan.groups)[people.group] > 0, weights, 1.0)
    people = people._replace(post=xp.where(frequency[:, None] > 0, people.post, np.nan))
    y, weights, units = outcome_rows(plan.heads, y, weights, plan.standardize)
    return Rows._make([*take((people, y, weights, frequency, plan.subjects), draws.permutation(len(y))), units])


def lessons(plan: Plan, rows: Rows) -> Lessons:
    owner, values = owners(plan.heads), plan.tasks.values(rows.people)
    y, weights = responses(plan.heads, rows.y, rows.weights), rows.weights[:, owner]
    scaled, shares = np.array([[head.family.scaled, head.family.shares] for head in plan.heads])[owner].T
    chosen = plan.tasks.choose(values, y, weights)
    return Lessons(rows.people, values, plan.tasks.middle, chosen, y, weights, scaled, shares, plan.groups, plan.room)
