"""A target from a person's pre inputs and own post measures, plus the level of their group."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctlmeta.core import losses
from ctlmeta.core.arrays import namespace, stack, take
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import ALL_ROWS, fit_ridges, prior, score_variance
from ctlmeta.data.columns.folds import FOLDS, deal, strata_of
from ctlmeta.data.trials.measures import People
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.zeroshot.level import Evidence, Level, estimate_level
from ctlmeta.estimators.zeroshot.post import PostModel

_STAGE_WEIGHTS = np.array([0.6, 0.4])  # a penalty for each kind of column, and one for each column


class Training(NamedTuple):
    people: People
    subjects: np.ndarray
    post: PostModel
    baselines: list[int]  # the pre inputs that are baselines of post measures


class Outlook(NamedTuple):
    """Each is (rows, outputs)."""

    mean: np.ndarray
    variance: np.ndarray  # of the score, from the group's level and from missing post measures
    missing: np.ndarray  # share of the post measures' information that the person lacks


@dataclass(frozen=True)
class Surrogate:
    head: losses.Head
    weights: np.ndarray  # (outputs, 1 + pre + post)
    level: Level  # with a leading axis of outputs

    def outlook(self, people: People, post: PostModel) -> Outlook:
        xp, loadings = namespace(*people), self.weights[:, 1 + people.pre.shape[1] :]
        filled, variance = post.complete(people, loadings)
        scores = design_of(people, filled) @ self.weights.T + self.level.mean.T[people.group]
        if self.head.kind != "continuous":
            # Averaging a probability over what is not known about the person flattens it.
            scores = scores / xp.sqrt(1 + np.pi / 8 * variance.mean(axis=1, keepdims=True))
        whole = ((loadings @ post.covariance) * loadings).sum(axis=1)
        transfer = xp.diagonal(self.level.covariance, axis1=1, axis2=2).T[people.group]
        return Outlook(losses.responses(scores, (self.head,)), variance + transfer, variance / (whole + 1e-12))


def design_of(people: People, filled: np.ndarray) -> np.ndarray:
    xp = namespace(filled)
    return xp.column_stack([xp.ones(len(filled)), people.pre, filled])


def fit_surrogate(
    rng: np.random.Generator,
    training: Training,
    y: np.ndarray,
    known: np.ndarray,
    head: losses.Head,
    baseline: int,
    in_use: np.ndarray,
) -> tuple[Surrogate, Conformal | None]:
    """`y` is one target's score columns; `in_use` marks the post measures that it may read."""
    people, head = training.people, head.alone
    design = design_of(people, training.post.complete(people, np.zeros((0, len(in_use))))[0])
    fold = np.zeros(len(y), int)
    fold[known] = deal(rng, training.subjects[known], strata_of(y[known]))
    stages = surrogate_stages(training, head, baseline, in_use)
    jobs = [(0, left_out, stages) for left_out in (*range(FOLDS), ALL_ROWS)]
    fits = fit_ridges([design], y[None], 1.0 * known[None], fold, head, jobs)
    surrogate = with_level(training, design, take(fits, FOLDS), y, known, head)
    if head.kind != "continuous":
        return surrogate, None
    by_fold = np.tensordot(_STAGE_WEIGHTS, fits.weights[:FOLDS, :, 0], (0, 1))
    held_out = (design * by_fold[fold]).sum(axis=1) + surrogate.level.mean[0, people.group]
    return surrogate, Conformal.fit(held_out, y[:, 0], 1.0 * known)


def surrogate_stages(training: Training, head: losses.Head, baseline: int, in_use: np.ndarray) -> list[ridge.Prior]:
    """Baselines have priors of their own, so the fit can form change scores where they help."""
    inputs = np.arange(training.people.pre.shape[1])
    kinds = np.where(inputs == baseline, 2, np.where(np.isin(inputs, training.baselines), 3, 1))
    block = np.concatenate([[0], kinds, np.where(in_use, 4, 5)]).astype(int)
    sizes = np.maximum(np.bincount(block, minlength=6), 1)
    scale = score_variance(head) * (np.array([np.nan, 0.1, 0.15, 0.1, 0.3, 0]) / sizes)[block]
    each = prior(np.where(block == 0, np.nan, 0.3 * (scale > 0)), np.arange(len(block)), 0.5, inherit=1.0)
    return [prior(scale, block, 1.0), each]


def with_level(
    training: Training, design: np.ndarray, fit: ridge.Fit, y: np.ndarray, known: np.ndarray, head: losses.Head
) -> Surrogate:
    """Blend the stages of a fit, and estimate every group's level around it."""
    weights, post = np.tensordot(_STAGE_WEIGHTS, fit.weights, 1), training.post
    scores, noise = design @ weights.T, float(_STAGE_WEIGHTS @ fit.noise)
    member = np.eye(len(post.counts))[training.people.group].T * known
    residuals = y - losses.responses(scores, (head,))
    bend = losses.curvature(scores, (head,)).clip(0.02)
    profile = post.shifts - member.sum(axis=1) @ post.shifts / member.sum()
    levels = []
    for output, loadings in enumerate(weights[:, -profile.shape[1] :]):
        information = member @ bend[:, output]
        residual = member @ residuals[:, output] / np.maximum(information, 1e-9)
        within = (residuals[:, output] - bend[:, output] * residual[training.people.group]) * known
        evidence = Evidence(
            shift=profile @ loadings,
            profile=profile[:, loadings != 0],
            blind=(post.counts == 0) @ abs(loadings) / (abs(loadings).sum() + 1e-12),
            residual=residual,
            precision=information / noise / design_effect(within, training.people.group, training.subjects),
            explained=loadings @ post.covariance @ loadings,
        )
        levels.append(estimate_level(evidence, np.sqrt(noise * score_variance(head))))
    return Surrogate(head, weights, stack(levels))


def design_effect(residuals: np.ndarray, group: np.ndarray, subjects: np.ndarray) -> float:
    """How many rows of one subject are worth one independent row, for a group's mean."""
    cells = np.unique(subjects * (group.max() + 1) + group, return_inverse=True)[1]
    return max(1.0, float((np.bincount(cells, residuals) ** 2).sum() / ((residuals**2).sum() + 1e-12)))
