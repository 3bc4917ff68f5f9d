"""A fitted zero-shot model on arrays: the surrogate, the meta-learner, and how they are combined."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array, Tree, namespace
from ctlmeta.core.losses import owners
from ctlmeta.data.checks.copies import refuse_copies
from ctlmeta.data.columns.persons import Persons, in_small_cells
from ctlmeta.data.targets.target import Target, heads_of, without_gaps
from ctlmeta.data.trials.measures import Measures, People
from ctlmeta.data.trials.tasks import choose_tasks
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.base import require_rows
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.supervised import Forecast
from ctlmeta.estimators.zeroshot.checks import GroupCheck, check_groups
from ctlmeta.estimators.zeroshot.meta import Lessons, MetaModel, fit_meta, unmeasured_groups
from ctlmeta.estimators.zeroshot.post import PostModel
from ctlmeta.estimators.zeroshot.surrogate import Outlook, Surrogate, Training, fit_surrogate
from ctlmeta.estimators.zeroshot.tuning import tune, with_settings
from ctlmeta.options import ZeroShotOptions

_META_SHARE = 0.25


@dataclass(frozen=True)
class ZeroShotState:
    targets: tuple[Target, ...]
    intervals: tuple[Conformal | None, ...]
    measures: Measures
    post: PostModel
    surrogates: tuple[Surrogate, ...]
    meta: MetaModel
    meta_share: float  # of a prediction from pre inputs alone
    own_post: bool  # whether a person's own post measures are used
    subject: str | None
    unmeasured: np.ndarray  # (targets, groups)
    tasks: tuple[dict[str, float], ...]  # for each output, the chosen tasks and their correlation with it
    checks: tuple[GroupCheck, ...]
    trials: list[dict[str, Any]]

    @property
    def params(self) -> Tree:
        return {
            "post": {"weights": self.post.weights, "covariance": self.post.covariance},
            "surrogates": [{"weights": each.weights, "level": each.level} for each in self.surrogates],
            "learners": self.meta.params,
        }

    def with_params(self, params: Tree) -> "ZeroShotState":
        surrogates = zip(self.surrogates, params["surrogates"], strict=True)
        return replace(
            self,
            post=replace(self.post, **params["post"]),
            surrogates=tuple(replace(each, **given) for each, given in surrogates),
            meta=replace(self.meta, params=params["learners"]),
        )

    def forecast(self, own: Outlook, step: Array) -> Forecast:
        """From `parts`. The intervals are calibrated on the surrogate, so a step away from it widens them."""
        return Forecast(self._as_probabilities(own.mean + step), own.variance + step**2)

    def outlook(self, people: People) -> Outlook:
        return _outlook(self.surrogates, self.post, people)

    def parts(self, people: People) -> tuple[Outlook, np.ndarray]:
        """The surrogate's outlook, and the step from it toward the meta-learner.

        The fewer post measures a person has, the more of the step they take.
        """
        xp = namespace(*people)
        without = self.outlook(people._replace(post=xp.full_like(people.post, np.nan)))
        own = self.outlook(people) if self.own_post else without
        learned = self._as_probabilities(self.meta.apply(people.pre, people.group))
        lacking = xp.where(xp.isnan(people.post).all(axis=1, keepdims=True) | (not self.own_post), 1.0, own.missing)
        return own, lacking * self.meta_share * (learned - without.mean)

    def _as_probabilities(self, values: Array) -> Array:
        parts = []
        for head in heads_of(self.targets):
            part = values[:, head.columns]
            part = part if head.kind == "continuous" else part.clip(1e-4, 1 - 1e-4)
            parts.append(part / part.sum(axis=1, keepdims=True) if head.kind == "multiclass" else part)
        return namespace(values).hstack(parts)


def fit_state(
    rng: np.random.Generator,
    options: ZeroShotOptions,
    measures: Measures,
    people: People,
    targets: tuple[Target, ...],
    y: np.ndarray,
    subject: str | None,
    persons: Persons,
) -> ZeroShotState:
    """`y` is the targets' score columns, NaN where unknown."""
    y = _without_small_cells(y, [t.name for t in targets for _ in range(t.width)], people.group, persons.people)
    people = people._replace(post=_without_small_cells(people.post, measures.post.names, people.group, persons.people))
    # The solvers take a leading slice of the rows for a random sample.
    order = rng.permutation(len(y))
    people, subjects = People(*(part[order] for part in people)), persons.subjects[order]
    heads, groups = heads_of(targets), len(measures.groups)
    y, known = without_gaps(targets, y[order])
    for target, count in zip(targets, known.sum(axis=0), strict=True):
        require_rows(count, f"with a value of '{target.name}'")
    inputs = np.hstack([np.where(people.pre == 0, np.nan, people.pre), people.post])
    refuse_copies(targets, y, known, inputs, measures.pre.names + measures.post.names)

    owner = owners(heads)
    tasks = choose_tasks(options, measures, people, y, known[:, owner])
    in_use = np.array([tasks.post_in_use(people.post.shape[1])[head.columns].any(axis=0) for head in heads])
    unmeasured = unmeasured_groups(people.group, known, groups)
    earlier = [measures.earlier(name) for name in measures.post.names]
    training = Training(people, subjects, PostModel.fit(people, groups, earlier), earlier)
    labelled = known.T @ np.eye(groups)[people.group] > 0
    if (blind := ~labelled & (in_use @ training.post.counts.T == 0)).any():
        names = listing(measures.groups[code] for code in np.flatnonzero(blind.any(axis=0)))
        raise InputError(
            f"No post measure was taken in {names}, "
            "so nothing shows what that group's treatment did. Add a measure that it took, or leave the group out."
        )
    fits = [
        fit_surrogate(rng, training, y[:, head.columns], known[:, n], head, measures.earlier(target.name), in_use[n])
        for n, (target, head) in enumerate(zip(targets, heads, strict=True))
    ]
    surrogates, intervals = zip(*fits, strict=True)

    categorical = np.array([head.kind != "continuous" for head in heads])[owner]
    lessons = Lessons(measures, people, tasks, y, known[:, owner], categorical, persons.people)
    trials = tune(rng, options, lessons) if options.tune else []
    published = options.recipe == "paper"
    filled = None if published else _outlook(surrogates, training.post, people).mean
    meta = fit_meta(rng, with_settings(options, trials[0] if trials else {}), lessons, filled)

    chosen = tuple(
        {name: float(r) for name, r, used in zip(tasks.names, correlation, row, strict=True) if used}
        for correlation, row in zip(tasks.correlation, tasks.chosen, strict=True)
    )
    relevance = in_use.any(axis=0) * (abs(tasks.correlation).max(axis=0)[: in_use.shape[1]] + 1e-9)
    return ZeroShotState(
        targets=targets,
        intervals=intervals,
        measures=measures,
        post=training.post,
        surrogates=surrogates,
        meta=meta,
        meta_share=1.0 if published or options.learner == "ctl" else _META_SHARE,
        own_post=not published,
        subject=subject,
        unmeasured=unmeasured,
        tasks=chosen,
        checks=check_groups(training, measures, unmeasured, relevance),
        trials=trials,
    )


def _without_small_cells(values: np.ndarray, names: list[str], group: np.ndarray, people: np.ndarray) -> np.ndarray:
    small = in_small_cells(values, group, people)
    if found := dict.fromkeys(name for name, marked in zip(names, small.sum(axis=0), strict=True) if marked):
        warn(f"In some group fewer than {LEAST_PEOPLE} people have {listing(found)}. Their values are not fitted.")
    return np.where(small, np.nan, values)


def _outlook(surrogates: tuple[Surrogate, ...], post: PostModel, people: People) -> Outlook:
    each = [surrogate.outlook(people, post) for surrogate in surrogates]
    return Outlook(*map(namespace(*people).hstack, zip(*each, strict=True)))
