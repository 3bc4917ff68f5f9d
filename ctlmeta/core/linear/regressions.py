"""Running many ridge fits on one design, padded to shapes that share a compilation."""

from typing import Any, NamedTuple

import numpy as np

from ctlmeta.core import members
from ctlmeta.core.arrays import Array, bucket, in_double, mapped, namespace, pad, stack
from ctlmeta.core.backend import tree_map
from ctlmeta.core.families import Family
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.linear import ridge

ALL_ROWS = -1  # the fold of a job that leaves nothing out
DRAWS = 60  # from a posterior; a standard error from them is off by 9%
FREE = 100.0  # the prior variance of an intercept


class Rows(NamedTuple):
    design: Array  # (rows, columns), the constant first
    y: Array  # (problems, rows, the family's columns), zero where unknown
    weights: Array  # (problems, rows), zero where unknown
    fold: Array  # (rows,)


class Job(NamedTuple):
    problem: Any
    fold: Any  # the rows of this fold are left out
    stages: ridge.Prior  # its leaves lead with the stages
    noise: Array = None  # (stages, draws, columns), where draws from the posterior are wanted


def prior(
    scale: Array,
    group: Array,
    strength: Any,
    inherit: Any = 0.0,
    mean: Any = None,
    intercept: float = FREE,
    slab: Any = 0.0,
) -> ridge.Prior:
    """One stage, from arrays over the columns after the constant. Groups count from zero, and are fewer than those.

    `mean` is (outputs, all columns).
    """
    xp = namespace(scale, group, strength, inherit, mean)

    def whole(first: float, rest: Any) -> Array:
        return xp.concatenate([xp.full(1, first), xp.broadcast_to(rest, group.shape)])

    mean = xp.zeros((1, 1 + len(group))) if mean is None else mean
    return ridge.Prior(
        mean,
        whole(intercept, scale),
        whole(0.0, inherit),
        whole(ridge.FIXED, strength),
        whole(0, 1 + group),
        whole(0.0, slab),
    )


def padded_shape(rows: int, columns: int) -> tuple[int, int]:
    return bucket(rows, 32), bucket(columns, 16)


def padded_design(design: Array) -> Array:
    return pad(design.astype(np.float32), *padded_shape(*design.shape))


def fit_ridges(rows: Rows, family: Family, jobs: list[Job]) -> ridge.Fit:
    """`rows.design` is from `padded_design`. The result's leaves lead with (jobs, stages)."""
    (tall, wide), problems, chosen = rows.design.shape, len(rows.y), stack(jobs)
    count, stages, columns = chosen.stages.scale.shape
    mean, scale, inherit, strength, group, slab = chosen.stages
    mean = mean + np.zeros((family.width, 1))
    padded = ridge.Prior(
        pad(mean, count, stages, family.width, wide),
        *(
            pad(each, count, stages, wide, fill=n)
            for each, n in ((scale, 0), (inherit, 0), (strength, 1), (group, wide - 1), (slab, 0))
        ),
    )
    given = (
        chosen._replace(stages=padded, noise=tree_map(lambda own: pad(own, *own.shape[:3], wide), chosen.noise)),
        Rows(rows.design, pad(rows.y, problems, tall), pad(rows.weights, problems, tall), pad(rows.fold, tall)),
    )
    sampled = min(tall, ridge.CURVATURE_ROWS)
    work = members.Work(
        memory=4 * family.width * (wide * (sampled + 5 * wide) + 16 * tall),
        operations=2 * ridge.ITERATIONS * stages * family.width * wide * (wide * (wide + sampled) + 30 * tall),
        # NumPy takes the jobs in turn, so it keeps up with only a few.
        compile_from=members.SOLVES_COMPILE if count <= FOLDS else members.STEPS_COMPILE,
    )
    fit = members.run(_fit_jobs, *given, family, work, "Population models")
    return in_double(fit.by_column(lambda part: part[..., :columns]))


def posterior_root(draws: Array) -> Array:
    """R, with RᵀR the mean square of draws (outputs, draws, columns). It no longer shows what each draw was."""
    return namespace(draws).linalg.qr(draws / draws.shape[1] ** 0.5, mode="r")


def error_variance(root: Array, design: Array) -> Array:
    """Of each row's scores, (rows, outputs), from a `posterior_root`."""
    return ((root @ design.T) ** 2).sum(axis=1).T


def fit_columns(design: Array, values: Array, weights: Array, family: Family, stages: list[ridge.Prior]) -> ridge.Fit:
    """Regress each column of `values` on all rows of the design, with its own stages. Both are (rows, columns)."""
    xp = namespace(values, weights)
    rows = Rows(
        padded_design(design), xp.where(weights > 0, values, 0.0).T[..., None], weights.T, np.zeros(len(design), int)
    )
    return fit_ridges(rows, family, [Job(index, ALL_ROWS, own) for index, own in enumerate(stages)])


def _fit_jobs(jobs: Job, rows: Rows, family: Family) -> ridge.Fit:
    def fit(job: Job) -> ridge.Fit:
        weights = rows.weights[job.problem] * (rows.fold != job.fold)
        return ridge.fit(rows.design, rows.y[job.problem], weights, job.stages, family, job.noise)

    return mapped(fit, jobs)
