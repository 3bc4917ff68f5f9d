"""Random numbers for multiple imputation, and Rubin's rules, to which their spread is tuned."""

from typing import NamedTuple

import numpy as np

LEVEL = 0.95  # at which Rubin's interval is matched. It has a normal's tails, so no spread matches at every level.
# Student's quantile for that level, in powers of one over its degrees of freedom (Abramowitz and Stegun, 26.7.5).
_STUDENT = (1.959964, 2.372271, 2.822499, 2.555850, 1.589534)
_TRIED = np.linspace(0, 1, 201)
_EDGE = 1e-6  # keeps lots off the ends of a distribution


class Shared(NamedTuple):
    """The errors of one score that people share, for each imputation."""

    levels: np.ndarray  # (imputations, groups), standard scores
    spread: np.ndarray  # (groups,), their standard deviation in the posterior
    within: np.ndarray  # (imputations, rows), from the slopes, about the mean of each row's group


class Goal(NamedTuple):
    """A contrast of the rows, and the reach of the model's own interval for it."""

    weights: np.ndarray
    reaches: np.ndarray  # (events,)


class Tables(NamedTuple):
    """The completed values of one target's events."""

    values: np.ndarray  # (imputations, rows, events)
    censored: np.ndarray  # (rows, events), the variance that censoring hides from those
    group: np.ndarray
    subjects: np.ndarray


def balanced(noise: np.ndarray) -> np.ndarray:
    """Columns with a mean of exactly zero and a variance of one. As many as can be are uncorrelated too."""
    count, centred = len(noise), noise - noise.mean(axis=0)
    axes, upper = np.linalg.qr(centred[:, : count - 1])
    exact = np.hstack([axes * np.sign(np.diag(upper)), centred[:, count - 1 :]])
    return exact / exact.std(axis=0, ddof=1)


def shared_errors(
    rng: np.random.Generator, count: int, covariance: np.ndarray, moves: np.ndarray, group: np.ndarray
) -> Shared:
    """`covariance` is of the groups' levels, and `moves` (rows, rank) are independent errors of the rows' scores."""
    member = group == np.arange(len(covariance))[:, None]
    means = member @ moves / member.sum(axis=1, keepdims=True).clip(1)
    # Groups without gaps would only use up the few uncorrelated columns.
    gappy, whole = member.any(axis=1), covariance + means @ means.T
    sizes, axes = np.linalg.eigh(whole[np.ix_(gappy, gappy)])
    noise = balanced(rng.normal(size=(count, len(sizes) + moves.shape[1])))
    drawn, levels = noise[:, : len(sizes)] @ (axes * sizes.clip(1e-12) ** 0.5).T, np.zeros((count, len(whole)))
    levels[:, gappy] = drawn / drawn.std(axis=0, ddof=1)
    return Shared(levels, np.diag(whole).clip(0) ** 0.5, noise[:, len(sizes) :] @ (moves - means[group]).T)


def draw_lots(rng: np.random.Generator, count: int, group: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Uniform numbers (imputations, rows). In an `even` group they are stratified, so its mean hardly feels them."""
    lots = rng.random((count, len(group)))
    for rows in group == np.flatnonzero(even)[:, None]:
        places = rng.permuted(np.tile(np.arange(rows.sum()), (count, 1)), axis=1)
        lots[:, rows] = (places + lots[:, rows]) / max(rows.sum(), 1)
    return lots.clip(_EDGE, 1 - _EDGE)


def within_variance(tables: Tables, weights: np.ndarray, event: int) -> float:
    """What an analyst would find for Σ weights·values in a completed table, on average."""
    values, censored, group, subjects = tables
    sizes = np.bincount(group)
    scaled = weights * (sizes / (sizes - 1).clip(1))[group] ** 0.5
    centred = (each - (np.bincount(group, each) / sizes.clip(1))[group] for each in values[..., event])
    sampling = np.mean([(np.bincount(subjects, scaled * each) ** 2).sum() for each in centred])
    return float(sampling + weights**2 @ censored[:, event])


def rubin_reach(within: float, between: np.ndarray, count: int, freedom: float) -> np.ndarray:
    """Half the width of the pooled interval, with the degrees of freedom of Barnard and Rubin (1999)."""
    total = within + (1 + 1 / count) * between + 1e-300
    kept = (within / total).clip(1e-9)
    observed = (freedom + 1) / (freedom + 3) * freedom * kept
    pooled = 1 / ((1 - kept) ** 2 / (count - 1) + 1 / observed)
    return np.polynomial.polynomial.polyval(1 / pooled.clip(1), _STUDENT) * total**0.5


def needed_between(reach: float, within: float, count: int, freedom: float) -> float:
    """The variance between imputations at which Rubin's interval has this reach; zero if it is wider without any."""
    tried = (reach / 2 * _TRIED) ** 2
    return float(np.interp(reach, rubin_reach(within, tried, count, freedom), tried))


def centring_step(gap: np.ndarray, slopes: np.ndarray, group: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The shifts (scores, groups) that best close each group's mean `gap`. It and `slopes` are (rows, events)."""
    member = 1.0 * (group == np.arange(shape[1])[:, None])
    gaps, gains = ((member @ each).T.reshape(-1, *shape) for each in (gap, slopes))
    return ((gaps * gains).sum(axis=0) / ((gains**2).sum(axis=0) + 1e-300)).clip(-1, 1)


def widening_step(tables: Tables, goals: list[Goal], slopes: np.ndarray, levels: np.ndarray) -> float:
    """How many times the variance of `levels` (imputations, groups, scores) the tables lack, by least squares.

    One factor for all keeps the groups' errors as correlated as they are in the posterior.
    """
    lacking, gains, (count, groups, scores) = [], [], levels.shape
    for weights, reaches in goals:
        freedom = max(len(np.unique(tables.subjects[weights != 0])) - 2, 1)
        for event in np.flatnonzero(reaches > 0).tolist():
            needed = needed_between(reaches[event], within_variance(tables, weights, event), count, freedom)
            moved = levels[..., event % scores] @ np.bincount(tables.group, weights * slopes[:, event], groups)
            gains.append(np.var(moved, ddof=1) / (reaches @ reaches))
            lacking.append((needed - np.var(tables.values[..., event] @ weights, ddof=1)) / (reaches @ reaches))
    return float(np.dot(gains, lacking) / (np.dot(gains, gains) + 1e-300))
