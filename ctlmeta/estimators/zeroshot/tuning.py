"""A randomised search over the base learner's settings, scored on measured groups only."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ctlmeta.core.arrays import Array, take
from ctlmeta.core.hashing import Draws
from ctlmeta.core.losses import masked_mean
from ctlmeta.core.zeroshot import People, Plan, fitting
from ctlmeta.core.zeroshot.meta import Lessons, episode_room, fit_meta, unmeasured_groups
from ctlmeta.options import ZeroShotOptions
from ctlmeta.progress import track

_STRENGTHS = [0.0, *(10.0**-power for power in range(2, 7))]
SPACE: dict[str, list[Any]] = {
    "depth": [2, 4, 6, 8],
    "width": [8, 16, 32, 64, 128],
    "embedding_size": [8, 16, 32, 64, 128],
    "activation": ["relu", "tanh"],
    "optimizer": ["adam", "sgd"],
    "dropout": [0.05, 0.1, 0.2],
    "l1": _STRENGTHS,
    "l2": _STRENGTHS,
    "inner_steps": [1, 2, 5],
    "meta_iterations": list(range(20, 101, 10)),
    "epsilon": [0.25, 0.5, 0.75],
    "shots": [5, 10, 15],
    "tasks_per_iteration": [1, 2, 5],
    "scaling": ["standardize", "normalize", "none"],
}
# Any other setting costs a compilation, so a few trials in a row share the rest.
_TRACED, _PER_COMPILATION = ("l1", "l2", "epsilon", "scaling"), 3
_MOST_SPLITS = 4


def tune(
    key: Array,
    options: ZeroShotOptions,
    planned: Callable[[dict[str, Any]], Plan],
    people: People,
    y: np.ndarray,
    weights: np.ndarray,
) -> list[dict[str, Any]]:
    """Settings with their `score`, best first. The settings as given compete too, and any that the user
    changed from the default stay as they are."""
    rng, draws, plan = np.random.default_rng(key), Draws.of(key).part(3), planned({})
    free = [name for name in SPACE if name not in options.changed_options() | options.idle_options()]
    trials = [{name: getattr(options, name) for name in free}]
    for number in range(options.tune):
        drawn = [name for name in free if name in _TRACED or number % _PER_COMPILATION == 0]
        trials.append(trials[-1] | {name: SPACE[name][rng.integers(len(SPACE[name]))] for name in drawn})
    lessons = fitting.lessons(plan, fitting.shuffled(draws.part(0), plan, people, y, weights))
    outputs, hidden = _splits(rng, lessons)
    y, known = lessons.y[:, outputs], lessons.weights[:, outputs]
    weights = known * ~hidden
    each = take({name: getattr(lessons, name) for name in ("chosen", "scaled", "shares")}, outputs)
    room = episode_room(lessons.people.group, weights > 0, lessons.groups)
    split = lessons._replace(y=y * (weights > 0), weights=weights, room=room, **each)
    spread = masked_mean((y - masked_mean(y, weights, axis=0)) ** 2, weights, axis=0) + 1e-9
    for trial in track(trials, "Tuning"):
        own, trial["score"] = planned(trial | {"restarts": 1}), None
        if (model := fit_meta(draws.part(1), own.settings, split, own.learner_units)).usable.all():
            errors = (model.apply(lessons.people.pre, lessons.people.group) - y) ** 2
            trial["score"] = float(np.mean(masked_mean(errors, known * hidden, axis=0) / spread))
    return sorted(trials, key=lambda trial: np.inf if trial["score"] is None else trial["score"])


def with_settings(options: ZeroShotOptions, settings: dict[str, Any]) -> ZeroShotOptions:
    changed = copy.copy(options)
    vars(changed).update({name: value for name, value in settings.items() if name != "score"})
    return changed


def _splits(rng: np.random.Generator, lessons: Lessons) -> tuple[np.ndarray, np.ndarray]:
    """Each split's output, and the known rows that it hides: a measured group, or half of the only one."""
    group, outputs, hidden = lessons.people.group, [], []
    for output, unmeasured in enumerate(unmeasured_groups(group, lessons.weights > 0, lessons.groups)):
        measured, half = rng.permutation(np.flatnonzero(~unmeasured))[:_MOST_SPLITS], rng.random(len(group)) < 0.5
        for rows in [group == code for code in measured] if len(measured) > 1 else [half, ~half]:
            outputs.append(output)
            hidden.append(rows & (lessons.weights[:, output] > 0))
    return np.array(outputs), np.column_stack(hidden)
