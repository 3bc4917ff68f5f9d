"""A randomised search over the base learner's settings, scored on measured groups only."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.metrics import roc_auc_score

from ctlmeta.core.arrays import Array
from ctlmeta.core.hashing import Draws
from ctlmeta.core.losses import masked_mean
from ctlmeta.core.zeroshot import People, Plan, fitting
from ctlmeta.core.zeroshot.meta import Lessons, episode_room, fit_meta, unmeasured_groups
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.measures import Measures
from ctlmeta.data.trials.tasks import ranked_tasks
from ctlmeta.errors import InputError, prefixed
from ctlmeta.estimators.zeroshot.planning import plan_of
from ctlmeta.options import RANKINGS, ZeroShotOptions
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
# In the default recipe these also decide what the surrogate reads, which no base learner's score can judge.
PAPER_SPACE: dict[str, list[Any]] = {
    "tasks": ["all", *RANKINGS],
    "task_share": [share / 100 for share in range(70, 100)],
    "max_missing": [0.1, 0.3, 0.5, 0.7, 0.9],
}
# Any other setting costs a compilation, so a few trials in a row share the rest.
_TRACED, _PER_COMPILATION = ("l1", "l2", "epsilon", "scaling", "tasks", "task_share"), 3
_MOST_SPLITS = 4


class _Splits(NamedTuple):
    outputs: np.ndarray  # (splits,)
    hidden: np.ndarray  # (rows, splits), the known rows that each hides


def tune(
    key: Array,
    options: ZeroShotOptions,
    prepare: Callable[[float], tuple[Measures, People]],
    targets: tuple[Target, ...],
    y: np.ndarray,
    weights: np.ndarray,
    persons: Persons,
) -> list[dict[str, Any]]:
    """Settings with their `score`, best first. `prepare` reads the inputs under a `max_missing`."""
    rng, draws, prepared = np.random.default_rng(key), Draws.of(key).part(3), cache(prepare)

    @prefixed(None)
    def taught(own: ZeroShotOptions) -> tuple[Plan, Lessons]:
        measures, people = prepared(own.max_missing)
        plan = plan_of(own, measures, people, targets, y, persons)
        return plan, fitting.lessons(plan, fitting.shuffled(draws.part(0), plan, people, y, weights))

    trials, splits = draw_trials(rng, options), _splits(rng, taught(options)[1])
    for trial in track(trials, "Tuning"):
        own = with_settings(options, trial | {"restarts": 1})
        try:
            plan, lessons = taught(own)
        except InputError:  # this `max_missing` drops what the fit cannot do without
            trial["score"] = None
        else:
            trial["score"] = _score(draws.part(1), own, plan, lessons, splits)
    return sorted(trials, key=lambda trial: np.inf if trial["score"] is None else trial["score"])


def draw_trials(rng: np.random.Generator, options: ZeroShotOptions) -> list[dict[str, Any]]:
    """The settings as given, then random ones. Any that the user changed from the default stay as they are."""
    space = SPACE | (PAPER_SPACE if options.recipe == "paper" else {})
    free = [name for name in space if name not in options.changed_options() | options.idle_options()]
    trials = [{name: getattr(options, name) for name in free}]
    for number in range(options.tune):
        drawn = [name for name in free if name in _TRACED or number % _PER_COMPILATION == 0]
        trials.append(trials[-1] | {name: space[name][rng.integers(len(space[name]))] for name in drawn})
    unranked = {"task_share": 1.0} if "task_share" in free else {}
    return [trial | unranked if trial.get("tasks") == "all" else trial for trial in trials]


def split_error(predicted: np.ndarray, y: np.ndarray, trained: np.ndarray, hidden: np.ndarray, ranked: bool) -> float:
    """On the rows that `hidden` weighs: 2(1 − AUC) if `ranked`, and else the squared error over the trained variance.

    Either is 0 for a perfect prediction, and about 1 for a constant.
    """
    rows = hidden > 0
    if ranked and len(np.unique(y[rows])) == 2:
        return 2 * (1 - roc_auc_score(y[rows], predicted[rows], sample_weight=hidden[rows]))
    spread = masked_mean((y - masked_mean(y, trained)) ** 2, trained) + 1e-9
    return masked_mean((predicted - y) ** 2, hidden) / spread


def _score(draws: Draws, options: ZeroShotOptions, plan: Plan, lessons: Lessons, splits: _Splits) -> float | None:
    """None if a learner diverged, or an unmeasured group was left without any task."""
    split, people = _without_hidden(options, plan, lessons, splits), lessons.people
    member = 1.0 * (people.group[:, None] == np.arange(lessons.groups))
    untaught = 1.0 * split.chosen.used @ (~np.isnan(lessons.values)).T @ member == 0
    if (untaught & (lessons.weights[:, splits.outputs].T @ member == 0)).any():
        return None
    if not (model := fit_meta(draws, plan.settings, split, plan.learner_units)).usable.all():
        return None
    y, hidden = lessons.y[:, splits.outputs], lessons.weights[:, splits.outputs] * splits.hidden
    # AUC is blind to a group's level, which the default is to get right.
    ranked = split.shares & (options.recipe == "paper")
    each = model.apply(people.pre, people.group).T, y.T, split.weights.T, hidden.T, ranked
    return float(np.mean(list(map(split_error, *each, strict=True))))


def _without_hidden(options: ZeroShotOptions, plan: Plan, lessons: Lessons, splits: _Splits) -> Lessons:
    """With an output for each split, whose tasks are chosen without its hidden rows too."""
    outputs, weights = splits.outputs, lessons.weights[:, splits.outputs] * ~splits.hidden
    y, tasks = lessons.y[:, outputs] * (weights > 0), replace(plan.tasks, allowed=plan.tasks.allowed[outputs])
    tasks = ranked_tasks(options, tasks, lessons.people, np.where(weights > 0, y, np.nan))
    return lessons._replace(
        y=y,
        weights=weights,
        chosen=tasks.choose(lessons.values, y, weights),
        scaled=lessons.scaled[outputs],
        shares=lessons.shares[outputs],
        room=episode_room(lessons.people.group, weights > 0, lessons.groups),
    )


def with_settings(options: ZeroShotOptions, settings: dict[str, Any]) -> ZeroShotOptions:
    changed = copy.copy(options)
    vars(changed).update({name: value for name, value in settings.items() if name != "score"})
    return changed


def _splits(rng: np.random.Generator, lessons: Lessons) -> _Splits:
    """Each hides a measured group, or half of the only one."""
    group, outputs, hidden = lessons.people.group, [], []
    for output, unmeasured in enumerate(unmeasured_groups(group, lessons.weights > 0, lessons.groups)):
        measured, half = rng.permutation(np.flatnonzero(~unmeasured))[:_MOST_SPLITS], rng.random(len(group)) < 0.5
        for rows in [group == code for code in measured] if len(measured) > 1 else [half, ~half]:
            outputs.append(output)
            hidden.append(rows & (lessons.weights[:, output] > 0))
    return _Splits(np.array(outputs), np.column_stack(hidden))
