"""A rehearsal of the transfer: each post measure is hidden in a group, and its mean there is predicted."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import take
from ctlmeta.core.families import Gaussian
from ctlmeta.core.linear.regressions import fit_columns
from ctlmeta.core.zeroshot.surrogate import (
    Training,
    blended,
    design_of,
    pre_blocks,
    repeats_of,
    surrogate_stages,
    with_level,
)

_LEAST_INSIDE, _LEAST_OUTSIDE = 2, 5  # rows with the measure


class Rehearsed(NamedTuple):
    """Means in standard scores."""

    measure: int
    actual: float
    predicted: float
    error: float  # the standard error of that
    others: float  # the mean in the other groups


def rehearse(
    training: Training, group: int, hidden: list[int], readable: np.ndarray, baselines: np.ndarray
) -> list[Rehearsed]:
    """`readable` is (hidden, post): the measures from which each may be predicted. It is eager."""
    people, family = training.people, Gaussian()
    present, inside = ~np.isnan(people.post), people.group == group
    # Filling one measure's gaps from the others would carry the hidden one back in.
    design = design_of(people, np.where(present, people.post, training.post.expected(people)))
    blocks = (pre_blocks(people.pre.shape[1], baselines[index], baselines) for index in hidden)
    repeats = [repeats_of(baselines[index], baselines) for index in hidden]
    stages = [surrogate_stages(family, *each) for each in zip(blocks, readable, repeats, strict=True)]
    y, known = np.nan_to_num(people.post)[:, hidden], (present & ~inside[:, None])[:, hidden]
    # The same number of members for every group keeps to one compilation; some may be of no use.
    fits, results = blended(fit_columns(design, y, 1.0 * known, family, stages)), []
    for number, index in enumerate(hidden):
        rows, fit, own = inside & present[:, index], take(fits, number), y[:, number]
        if rows.sum() >= _LEAST_INSIDE and known[:, number].sum() >= _LEAST_OUTSIDE:
            weights, level, aux, *_ = with_level(
                family, training, design, fit, own[:, None], 1.0 * known[:, number], repeats[number]
            )
            predicted = design[rows].mean(axis=0) @ weights[0] + level.mean[0, group]
            error = np.sqrt(level.covariance[0, group, group] + aux["noise"] / rows.sum())
            results.append(Rehearsed(index, own[rows].mean(), predicted, error, own[known[:, number]].mean()))
    return results
