"""The meta-learned base learner, which predicts from pre inputs and the group alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ctlmeta.core import losses, members
from ctlmeta.core.anonymity import landmarks, shared_rows
from ctlmeta.core.arrays import Array, Tree, bucket, namespace, pad, sigmoid, stack
from ctlmeta.data.trials.measures import Measures, People
from ctlmeta.data.trials.tasks import TaskTable
from ctlmeta.errors import InputError
from ctlmeta.options import ZeroShotOptions

_BY_RECIPE: dict[str, dict[str, Any]] = {
    "default": {"restarts": 4, "sequential": False},
    "paper": {"restarts": 1, "sequential": True},
}
_RATES = {"sgd": 0.05, "adam": 0.01}
_UNMEASURED = 0.2  # a group counts as unmeasured while fewer of its rows than this have the target
_CHUNK = 4096


class Lessons(NamedTuple):
    """What the base learner is trained on. `y` and `known` are (rows, outputs)."""

    measures: Measures
    people: People
    tasks: TaskTable
    y: np.ndarray
    known: np.ndarray
    categorical: np.ndarray  # (outputs,)
    persons: np.ndarray  # a code for each row, in any order


@dataclass(frozen=True)
class MetaModel:
    architecture: dict[str, Any]
    params: Tree  # leaves lead with (outputs, restarts)
    usable: np.ndarray  # (outputs, restarts), false where training diverged
    x_shift: np.ndarray  # from standard scores to the learner's inputs
    x_scale: np.ndarray
    y_shift: np.ndarray  # from the learner's output to a score
    y_scale: np.ndarray
    logistic: np.ndarray  # (outputs,), whether that score is a logit

    def scores(self, pre: Array, group: Array) -> Array:
        return self._averaged(self._each(None, pre, group)).T * self.y_scale + self.y_shift

    def apply(self, pre: Array, group: Array) -> Array:
        """Standard scores, or each label's probability before any are made to sum to one."""
        scores = self.scores(pre, group)
        return namespace(scores).where(self.logistic, sigmoid(scores), scores)

    def coefficients(self, pre: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Slopes of the score on the standardised pre inputs, (rows, outputs, pre)."""
        theta = self._averaged(self._each("coefficients", pre, group)).transpose(1, 0, 2)
        return theta[..., 1:] * self.x_scale * self.y_scale[:, None]

    def _averaged(self, each: Array) -> Array:
        shares = self.usable / self.usable.sum(axis=1, keepdims=True)
        return namespace(each).einsum("or,or...->o...", shares, each)

    def _each(self, method: str | None, pre: Array, group: Array) -> Array:
        run = partial(_run_learners, _learner(**self.architecture), method, self.params)
        x = pre * self.x_scale + self.x_shift
        if namespace(x, group) is not np:
            return run(x, group)
        size, parts = min(bucket(len(x), 256), _CHUNK), []
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            parts.append(np.asarray(run(pad(x[rows], size).astype(np.float32), pad(group[rows], size)), float))
        return np.concatenate(parts, axis=2)[:, :, : len(x)]


def unmeasured_groups(group: np.ndarray, known: np.ndarray, groups: int) -> np.ndarray:
    """(columns of `known`, groups). The best measured group is never among them."""
    member = np.eye(groups)[group]
    share = known.T @ member / np.maximum(member.sum(axis=0), 1)
    return share < _UNMEASURED * share.max(axis=1, keepdims=True)


def fit_meta(
    rng: np.random.Generator, options: ZeroShotOptions, lessons: Lessons, filled: np.ndarray | None = None
) -> MetaModel:
    """With `filled`, the last training is on those values, which stand in for unknown targets."""
    from ctlmeta.core.zeroshot import episodes

    recipe = {
        name: value if getattr(options, name) is None else getattr(options, name)
        for name, value in _BY_RECIPE[options.recipe].items()
    }
    measures, people, tasks, y, known, categorical, persons = lessons
    groups, published = len(measures.groups), options.recipe == "paper"
    unmeasured = unmeasured_groups(people.group, known, groups)
    if filled is not None:
        y, known = np.where(known, y, filled), np.ones_like(known)
    # As published, yes-or-no tasks take the log loss. Standardised, they can share one head with the rest.
    logistic = categorical & published
    y_shift = np.where(categorical & ~logistic, losses.masked_mean(y, 1.0 * known, axis=0), 0.0)
    y_scale = np.where(categorical & ~logistic, np.sqrt(y_shift * (1 - y_shift)).clip(0.05), 1.0)
    values = tasks.values.T
    binary = np.array([published and len(np.unique(task[~np.isnan(task)])) == 2 for task in values])
    values = np.where(binary[:, None] & ~np.isnan(values), values > np.nanmin(values, axis=1, keepdims=True), values)
    chances = tasks.chosen * (1.0 if published else tasks.correlation**2 + 1e-4)
    signs = np.where(published | (tasks.correlation >= 0), 1.0, -1.0)

    x_shift, x_scale = _input_units(options.scaling, measures, people.pre, persons)
    order, rows, count = rng.permutation(len(y)), bucket(len(y), 32), bucket(len(values))
    shared = episodes.index_tasks(
        pad((people.pre * x_scale + x_shift)[order], rows),
        pad(people.group[order], rows),
        pad(values[:, order], count, rows, fill=np.nan),
        pad(binary, count),
        groups,
    )
    rate = options.learning_rate or _RATES[options.optimizer]
    chosen = [
        episodes.Member(
            rng.integers(2**31),
            pad(((y - y_shift) / y_scale)[order, output], rows),
            pad(1.0 * known[order, output], rows),
            logistic[output],
            unmeasured[output],
            pad(chances[output], count),
            pad(signs[output], count),
            *map(float, (rate, options.epsilon, options.l1, options.l2)),
        )
        for output in range(y.shape[1])
        for _ in range(recipe["restarts"])
    ]
    architecture = _architecture(options, groups)
    structure = episodes.Structure(
        _learner(**architecture),
        options.optimizer,
        options.inner_steps,
        options.meta_iterations,
        options.shots,
        options.tasks_per_iteration,
        recipe["sequential"] and options.tasks_per_iteration > 1,
        options.final_steps,
        groups - int(unmeasured.any(axis=1).all()),
    )
    size = (people.pre.shape[1] + sum(architecture.get("widths", ()))) * max(architecture.get("widths") or (8,))
    seen = options.meta_iterations * options.tasks_per_iteration * 2 * options.inner_steps * options.shots * groups
    result = members.run(
        episodes.fit_member,
        stack(chosen),
        shared,
        structure,
        memory=4e3 * size,
        operations=30 * size * (seen + 512 * options.final_steps),
        description="Meta-learning",
    )
    usable = ~result.diverged.reshape(y.shape[1], -1)
    if not usable.any(axis=1).all():
        raise InputError("The base learner diverged from every start. Lower learning_rate, or standardize its inputs.")
    params = jax.tree.map(
        lambda leaf: np.nan_to_num(leaf, posinf=0, neginf=0).reshape(usable.shape + leaf.shape[1:]), result.params
    )
    return MetaModel(architecture, params, usable, x_shift, x_scale, y_shift, y_scale, logistic)


def _architecture(options: ZeroShotOptions, groups: int) -> dict[str, Any]:
    if options.learner == "ctl":
        return {"kind": "ctl", "groups": groups}
    widths = np.ravel(options.width).tolist()
    return {
        "kind": "network",
        "groups": groups,
        "widths": tuple(widths * options.depth if len(widths) == 1 else widths),
        "embedding_size": options.embedding_size,
        "activation": options.activation,
        "dropout": options.dropout,
    }


def _learner(kind: str, **sizes: Any) -> Any:
    """Flax is imported only once a learner is needed, as opening any model file imports this module."""
    from ctlmeta.core.zeroshot.learner import BaseLearner, ContextualLearner

    return {"network": BaseLearner, "ctl": ContextualLearner}[kind](**sizes)


def _input_units(scaling: str, measures: Measures, pre: Array, persons: Array) -> tuple[np.ndarray, np.ndarray]:
    if scaling == "none":
        return measures.pre.scaling.center, measures.pre.scaling.scale
    if scaling == "normalize":
        least, most = landmarks(np.sort(pre, axis=0), np.array([0, 1]), shared_rows(persons))
        return -least / (most - least).clip(1), 1 / (most - least).clip(1)
    return np.zeros(pre.shape[1]), np.ones(pre.shape[1])


@partial(jax.jit, static_argnums=(0, 1))
def _run_learners(learner: Any, method: str | None, params: Tree, x: Array, group: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jax.vmap(jax.vmap(lambda one: learner.apply(one, x, group, method=method)))(params)
