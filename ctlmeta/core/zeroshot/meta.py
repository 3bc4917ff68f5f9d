"""The meta-learned base learner, which predicts from pre inputs and the group alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ctlmeta.core import members
from ctlmeta.core.arrays import Array, Tree, bucket, mapped, namespace, pad, record, sigmoid, static
from ctlmeta.core.backend import tree_map
from ctlmeta.core.families.heads import Units
from ctlmeta.core.hashing import Draws
from ctlmeta.core.losses import masked_mean
from ctlmeta.core.zeroshot import episodes
from ctlmeta.core.zeroshot.architecture import Architecture, contextual_coefficients
from ctlmeta.core.zeroshot.post import People
from ctlmeta.core.zeroshot.tasks import Chosen

RESTARTS = {"default": 4, "paper": 1}
FINAL_STEPS, FINAL_BATCH = 50, 512  # of the default's training on the target
RATES = {"sgd": 0.05, "adam": 0.01}
UNMEASURED = 0.2  # a group counts as unmeasured while its share of rows with the target is below this of the best's
_LEAST_CHANCE = 1e-4  # added to r², so that tasks are drawn even where none is correlated
_LEAST_SPREAD = 0.05  # by which an outcome is divided


@dataclass(frozen=True)
class Settings:
    """As the estimators' parameters of the same names. One left at None takes its value from the recipe."""

    recipe: str = "default"
    architecture: Architecture = Architecture()  # noqa: RUF009
    change_scores: bool = True
    optimizer: str = "sgd"
    learning_rate: float | None = None
    l1: float = 0.0
    l2: float = 0.001
    inner_steps: int = 5
    meta_iterations: int = 100
    epsilon: float = 0.5
    shots: int = 10
    tasks_per_iteration: int = 1
    sequential: bool | None = None
    final_steps: int | None = None
    restarts: int | None = None


class Lessons(NamedTuple):
    """What the base learner is trained on, in shuffled rows."""

    people: People
    values: Array  # (rows, tasks), NaN where missing
    middle: Array  # see `Tasks`
    chosen: Chosen
    y: Array  # (rows, outputs), on the scale of the means
    weights: Array  # (rows, outputs)
    scaled: np.ndarray  # (outputs,), as the families say
    shares: np.ndarray
    groups: int
    room: int  # the most groups in one part of an episode


@record
class MetaModel:
    architecture: Architecture = static()
    groups: int = static()
    params: Tree  # leaves lead with (outputs, restarts)
    usable: Array  # (outputs, restarts), false where training diverged
    x_units: Units  # from standard scores to the learner's inputs
    y_units: Units  # from the learner's output to a mean or logit
    logistic: Array  # (outputs,), whether that is a logit

    def scores(self, pre: Array, group: Array) -> Array:
        return (
            self._averaged(self._each(self.architecture.scores, pre, group)).T * self.y_units.scale
            + self.y_units.center
        )

    def apply(self, pre: Array, group: Array) -> Array:
        """The means, before any are made valid."""
        scores = self.scores(pre, group)
        return namespace(scores).where(self.logistic, sigmoid(scores), scores)

    def coefficients(self, pre: Array, group: Array) -> Array:
        """Slopes of the score on the standardised pre inputs, (rows, outputs, pre)."""
        theta = self._averaged(self._each(contextual_coefficients, pre, group)).transpose(1, 0, 2)
        return theta[..., 1:] * self.x_units.scale * self.y_units.scale[:, None]

    def _averaged(self, each: Array) -> Array:
        shares = self.usable / self.usable.sum(axis=1, keepdims=True)
        return namespace(each).einsum("or,or...->o...", shares, each)

    def _each(self, function: Callable[[Tree, Array, Array], Array], pre: Array, group: Array) -> Array:
        x, params = pre * self.x_units.scale + self.x_units.center, self.params["params"]
        if (xp := namespace(x, group, params)) is not np:
            params = tree_map(xp.asarray, params)
        return mapped(partial(mapped, lambda own: function(own, x, group)), params)


def unmeasured_groups(group: Array, known: Array, groups: int) -> Array:
    """(columns of `known`, groups). The best measured group is never among them."""
    member = 1.0 * (group[:, None] == np.arange(groups))
    share = 1.0 * known.T @ member / member.sum(axis=0).clip(1)
    return share < UNMEASURED * share.max(axis=1, keepdims=True)


def episode_room(group: Array, known: Array, groups: int) -> int:
    """The most groups in one part of an episode: one fewer than all, if every column of `known` lacks one."""
    return groups - int(unmeasured_groups(group, known, groups).any(axis=1).all())


def fit_meta(draws: Draws, settings: Settings, lessons: Lessons, x_units: Units, filled: Tree = None) -> MetaModel:
    """`filled` is values that stand in for unknown targets in the last training, and each row's weight."""
    xp, published, (people, y, weights) = (
        namespace(draws, lessons),
        settings.recipe == "paper",
        (lessons.people, *lessons[4:6]),
    )
    unmeasured = unmeasured_groups(people.group, weights > 0, lessons.groups)
    # As published, yes-or-no tasks take the log loss. Standardised, they can share one head with the rest.
    logistic, binary = lessons.shares & published, ~xp.isnan(lessons.middle) & published
    y_units = _standard_units(y, weights, lessons.scaled | logistic)
    if filled is not None:
        y, weights = xp.where(weights > 0, y, filled[0]), xp.where(weights > 0, weights, filled[1][:, None])
    values = xp.where(binary & ~xp.isnan(lessons.values), lessons.values > lessons.middle, lessons.values)
    rows, count, restarts = bucket(len(y), 32), bucket(len(binary)), settings.restarts or RESTARTS[settings.recipe]
    x, values = pad(people.pre * x_units.scale + x_units.center, rows), pad(values.T, count, rows, fill=np.nan)
    shared = episodes.index_tasks(x, pad(people.group, rows), values, pad(binary, count), lessons.groups)

    targets = pad((y - y_units.center) / y_units.scale, rows).T, pad(weights, rows).T, logistic, unmeasured
    each = [own.repeat(restarts, axis=0) for own in (*targets, *_task_draws(lessons.chosen, published, count))]
    rates = settings.learning_rate or RATES[settings.optimizer], settings.epsilon, settings.l1, settings.l2
    chosen = episodes.Member._make(
        [draws.seeds(len(each[0])), *each, *(np.full(len(each[0]), float(n)) for n in rates)]
    )
    result = _run(settings, lessons, chosen, shared)
    usable = ~result.diverged.reshape(-1, restarts)
    params = tree_map(
        lambda leaf: xp.nan_to_num(leaf, posinf=0, neginf=0).reshape(usable.shape + leaf.shape[1:]), result.params
    )
    return MetaModel(settings.architecture, lessons.groups, params, usable, x_units, y_units, logistic)


def _standard_units(y: Array, weights: Array, as_it_is: np.ndarray) -> Units:
    xp, mean = namespace(y, weights), masked_mean(y, weights, axis=0)
    spread = xp.sqrt(masked_mean((y - mean) ** 2, weights, axis=0)).clip(_LEAST_SPREAD)
    return Units(xp.where(as_it_is, 0.0, mean), xp.where(as_it_is, 1.0, spread))


def _task_draws(chosen: Chosen, published: bool, count: int) -> tuple[Array, Array]:
    """The chance and the sign of each task. Ours are drawn by r² and turned to rise with the target."""
    chances = chosen.used * (1.0 if published else chosen.correlation**2 + _LEAST_CHANCE)
    signs = namespace(chosen).where(published | (chosen.correlation >= 0), 1.0, -1.0)
    return pad(chances, len(chances), count), pad(signs, len(signs), count)


def _run(settings: Settings, lessons: Lessons, chosen: Tree, shared: Tree) -> Tree:
    published = settings.recipe == "paper"
    sequential = published if settings.sequential is None else settings.sequential
    # As published, the target gets the same operator as a task does, on all its rows at once.
    final_steps, final_batch = (settings.inner_steps, len(shared.x)) if published else (FINAL_STEPS, FINAL_BATCH)
    structure = episodes.Structure(
        settings.architecture,
        settings.optimizer,
        settings.inner_steps,
        settings.meta_iterations,
        settings.shots,
        settings.tasks_per_iteration,
        sequential and settings.tasks_per_iteration > 1,
        settings.final_steps or final_steps,
        final_batch,
        lessons.room,
        published,
    )
    widths = settings.architecture.widths
    size = (lessons.people.pre.shape[1] + sum(widths)) * max(widths, default=8)
    steps = settings.meta_iterations * settings.tasks_per_iteration * 2 * settings.inner_steps
    seen = steps * settings.shots * lessons.groups + final_batch * structure.final_steps
    work = members.Work(4e3 * size + 40.0 * final_batch * sum(widths), 30.0 * size * seen, alone=True)
    return members.run(episodes.fit_members, chosen, shared, structure, work, "Meta-learning")
