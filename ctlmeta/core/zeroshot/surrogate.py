"""A target from a person's pre inputs and own post measures, plus the level of their group."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, segment_sum, stack, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.families import Aux, Family
from ctlmeta.core.folds import FOLDS, deal
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import regressions, ridge
from ctlmeta.core.linear.regressions import ALL_ROWS, Job, Rows, fit_ridges, padded_design, prior
from ctlmeta.core.zeroshot import learned
from ctlmeta.core.zeroshot.level import Evidence, Level, estimate_level
from ctlmeta.core.zeroshot.post import People, PostModel

# Prior variances, each of a whole block: the target's baseline, the post measures' baselines, its earlier readings.
BASELINE, BASELINES, REPEATS = 0.15, 0.1, 0.1
EACH_COLUMN, COLUMN_STRENGTH = 0.3, 0.5  # a column's own variance starts at this share of its block's
STAGE_WEIGHTS = np.array([0.6, 0.4])  # of the fits with a penalty for each block, and for each column
_LEAST_INFORMATION, _LONGEST = 0.25, 2.0  # so that a group without events still has a finite residual
_LEVEL_STEPS = 3  # more, unless the link is the identity: one step takes a hazard ratio of 4 for a log ratio of 3


class Training(NamedTuple):
    people: People
    subjects: Array  # None if each row is one
    post: PostModel


class Outlook(NamedTuple):
    """Each is (rows, outputs)."""

    mean: Array
    variance: Array  # of the score, from the group's level and from missing post measures
    missing: Array  # share of the post measures' information that the person lacks
    blur: Array  # the part of `variance` that is from those measures


class Surrogate(NamedTuple):
    weights: Array  # (outputs, 1 + pre + post)
    level: Level  # with a leading axis of outputs
    aux: Aux
    posterior: Array = None  # a root of the covariance of `weights`, centred on the measured rows
    evidence: Evidence | None = None  # behind `level`, with the same leading axis

    def transfer_variance(self, group: Array) -> Array:
        """Of each row's level, (rows, outputs)."""
        return namespace(self, group).diagonal(self.level.covariance, axis1=1, axis2=2).T[group]

    def outlook(self, family: Family, people: People, post: PostModel) -> Outlook:
        xp, loadings = namespace(self, people), self.weights[:, 1 + people.pre.shape[1] :]
        filled, variance = post.complete(people, loadings)
        design = design_of(people, filled)
        scores = design @ self.weights.T + xp.asarray(self.level.mean).T[people.group]
        whole = ((loadings @ post.covariance) * loadings).sum(axis=1)
        error = self.transfer_variance(people.group)
        error = error + regressions.error_variance(self.posterior, design) if family.latent else error
        return Outlook(family.mean(self.aux, scores, variance), variance + error, variance / (whole + 1e-12), variance)


def design_of(people: People, filled: Array) -> Array:
    xp = namespace(people, filled)
    return xp.column_stack([xp.ones(len(filled)), people.pre, filled])


def completed(people: People, post: PostModel) -> Array:
    """The design, with each missing post measure at its expected value."""
    return design_of(people, post.complete(people, np.zeros((0, people.post.shape[1])))[0])


def pre_blocks(inputs: int, baseline: int, baselines: np.ndarray) -> np.ndarray:
    """Baselines have priors of their own, so the fit can form change scores where they help."""
    return np.where(np.arange(inputs) == baseline, 1, 2 * np.isin(np.arange(inputs), baselines))


def repeats_of(baseline: int, baselines: np.ndarray) -> np.ndarray:
    """The post measures that share the target's baseline are earlier readings of it."""
    return 1.0 * (baselines == baseline) * (baseline >= 0)


def surrogate_stages(family: Family, blocks: Array, in_use: Array, repeats: Array) -> ridge.Prior:
    """`in_use` marks the post measures that the target may read, and `repeats` those that are its earlier readings.

    A number is expected to carry on from those. How far, and how much the other inputs matter, was learned across
    studies.
    """
    xp, known = namespace(blocks, in_use, repeats), learned.SURROGATE
    repeats = repeats * in_use * family.scaled
    blocks, used = xp.concatenate([blocks, 3 + (repeats > 0)]), xp.concatenate([xp.ones(len(blocks)), in_use])
    sizes = (used @ (blocks[:, None] == np.arange(5))).clip(1)
    scale = used * (np.array([known["pre"], BASELINE, BASELINES, known["post"], REPEATS]) / sizes)[blocks]
    mean = xp.concatenate([xp.zeros(1), (blocks == 4) * known["carried"] / sizes[4]])[None]
    # Groups count from zero, and must be fewer than the columns.
    by_block = prior(family.score_variance * scale, (blocks[:, None] == blocks).argmax(axis=1), 1.0, mean=mean)
    by_column = prior(EACH_COLUMN * (scale > 0), xp.arange(len(scale)), COLUMN_STRENGTH, inherit=1.0, mean=mean)
    return stack([by_block, by_column])


def fit_surrogate(
    draws: Draws, family: Family, training: Training, y: Array, weights: Array, stages: ridge.Prior, repeats: Array
) -> Surrogate:
    """Fit to all rows, and calibrate on five folds. `repeats` marks the post measures that are the target, earlier."""
    xp, people = namespace(training, y, weights), training.people
    design = completed(people, training.post)
    subjects = xp.arange(len(y)) if training.subjects is None else training.subjects
    fold = deal(draws.uniform(len(y)), subjects, family.strata(y), weights > 0)
    noise = draws.part(0).normal(regressions.DRAWS, design.shape[1])
    # The stages are averaged, so they share their noise.
    noise = xp.stack([noise] * len(STAGE_WEIGHTS))
    jobs = [Job(0, left_out, stages, noise) for left_out in (*range(FOLDS), ALL_ROWS)]
    fits = blended(fit_ridges(Rows(padded_design(design), y[None], weights[None], fold), family, jobs))
    fit = take(fits, FOLDS)
    surrogate = with_level(family, training, design, fit, y, weights, repeats)
    for _ in range(0 if family.scaled else _LEVEL_STEPS):
        level = surrogate.level.mean.T
        aux = family.update(surrogate.aux, design @ fit.weights.T + level[people.group], y, weights, 0.0)
        surrogate = with_level(family, training, design, fit._replace(aux=aux), y, weights, repeats, level)
    held_out = xp.einsum("np,nop->no", design, fits.weights[fold]) + surrogate.level.mean.T[people.group]
    aux = family.calibrate(surrogate.aux, held_out, y, weights, design[:, 1:])
    # The levels set the intercept anew, so only a row's distance from the measured ones exposes it to the slopes.
    information = weights * family.derivatives(surrogate.aux, held_out, y)[1].T
    slopes, centre = fit.draws[..., 1:], information @ design[:, 1:] / information.sum(axis=1, keepdims=True)
    drawn = fit.draws if family.latent else xp.concatenate([-slopes @ centre[..., None], slopes], axis=-1)
    return surrogate._replace(aux=aux, posterior=regressions.posterior_root(drawn))


def blended(fits: ridge.Fit) -> ridge.Fit:
    """Of jobs and stages, for each job."""
    return tree_map(lambda leaf: namespace(leaf).tensordot(leaf, STAGE_WEIGHTS, (1, 0)), fits)


def with_level(
    family: Family,
    training: Training,
    design: Array,
    fit: ridge.Fit,
    y: Array,
    weights: Array,
    repeats: Array,
    near: Array = 0.0,
) -> Surrogate:
    """Estimate every group's level around a fit, by a Newton step from the levels `near` (groups, outputs)."""
    xp, post, group = namespace(training, fit), training.post, training.people.group
    member = (group == xp.arange(len(post.counts))[:, None]) * weights
    near = near + xp.zeros((len(member), family.width))
    gradient, bend = family.derivatives(fit.aux, design @ fit.weights.T + near[group], y)
    profile, found = post.shifts - member.sum(axis=1) @ post.shifts / member.sum(), []
    for output, loadings in enumerate(fit.weights[:, -profile.shape[1] :]):
        own, shares = bend[:, output], abs(loadings) / (abs(loadings).sum() + 1e-12)
        information = xp.maximum(member @ own, _LEAST_INFORMATION * (member.sum(axis=1) > 0))
        residual = -member @ gradient[:, output] / information.clip(1e-9)
        within = (gradient[:, output] + own * residual[group]) * weights
        evidence = Evidence(
            shift=profile @ loadings,
            blind=(post.counts == 0) @ shares,
            residual=near[:, output] + (residual if family.scaled else residual.clip(-_LONGEST, _LONGEST)),
            precision=information / design_effect(within, group, training.subjects, len(member)),
            explained=loadings @ post.covariance @ loadings,
            repeated=repeats @ shares,
            unit=xp.asarray(family.unit(fit.aux)),
        )
        found.append(evidence)
    return Surrogate(fit.weights, stack(list(map(estimate_level, found))), fit.aux, evidence=stack(found))


def design_effect(residuals: Array, group: Array, subjects: Array, groups: int) -> Array:
    """How many rows of one subject are worth one independent row, for a group's mean. Subjects are below the rows."""
    if subjects is None:
        return 1.0
    cells = segment_sum(residuals, subjects * groups + group, len(group) * groups)
    return ((cells**2).sum() / ((residuals**2).sum() + 1e-12)).clip(1)
