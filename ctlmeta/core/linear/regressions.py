"""Running many ridge fits on one design, padded to shapes that share a compilation."""

from typing import Any

import numpy as np

from ctlmeta.core import members
from ctlmeta.core.arrays import bucket, pad, stack
from ctlmeta.core.linear import ridge
from ctlmeta.core.losses import Head

ALL_ROWS = -1  # the fold of a member that leaves nothing out
_FREE = 100.0  # the prior variance of an intercept


def prior(scale: np.ndarray, group: np.ndarray, strength: Any, inherit: Any = 0.0, mean: Any = 0.0) -> ridge.Prior:
    """One stage. Column 0 is the constant, which a `scale` of NaN leaves free."""
    group = np.unique(np.append(-1, group[1:]), return_inverse=True)[1]
    scale, inherit, strength = (np.zeros(len(group)) + part for part in (scale, inherit, strength))
    scale[0], inherit[0], strength[0] = _FREE if np.isnan(scale[0]) else scale[0], 0, ridge.FIXED
    return ridge.Prior(np.zeros((1, len(group))) + mean, scale, inherit, strength, group)


def score_variance(head: Head) -> float:
    """Logits vary about twice as widely as standard scores that predict as well."""
    return 1.0 if head.kind == "continuous" else 4.0


def fit_ridges(
    blocks: list[np.ndarray],
    y: np.ndarray,
    weights: np.ndarray,
    fold: np.ndarray,
    head: Head,
    jobs: list[tuple[int, int, list[ridge.Prior]]],
) -> ridge.Fit:
    """Each job is a problem (along the first axis of `y` and `weights`), a fold to leave out, and stages.

    The design is the `blocks` side by side. The result's leading axes are jobs and stages.
    """
    rows, columns, problems = len(fold), sum(block.shape[1] for block in blocks), len(y)
    tall, wide = bucket(rows, 32), bucket(columns, 16)

    def padded(stage: ridge.Prior) -> ridge.Prior:
        return ridge.Prior(
            pad(np.broadcast_to(stage.mean, (y.shape[2], columns)), y.shape[2], wide),
            pad(stage.scale, wide),
            pad(stage.inherit, wide),
            pad(stage.strength, wide, fill=1),
            pad(stage.group, wide, fill=wide - 1),
        )

    chosen = stack([ridge.Member(problem, out, stack(list(map(padded, stages)))) for problem, out, stages in jobs])
    design = np.zeros((tall, wide), np.float32)
    np.concatenate(blocks, axis=1, out=design[:rows, :columns])
    shared = ridge.Rows(design, pad(y, problems, tall), pad(weights, problems, tall), pad(fold, tall))
    sampled, outputs, iterations = min(tall, 16_384), y.shape[2], 4 * len(jobs[0][2])
    fit = members.run(
        ridge.fit_member,
        chosen,
        shared,
        head.alone,
        memory=4 * outputs * (wide * (sampled + 5 * wide) + 16 * tall),
        operations=2 * iterations * outputs * wide * (wide * (wide + sampled) + 30 * tall),
        description="Population models",
    )
    weights, variance, uncertainty = (part[..., :columns].astype(float) for part in fit[:3])
    return ridge.Fit(weights, variance, uncertainty, fit.noise.astype(float), fit.freedom.astype(float))
