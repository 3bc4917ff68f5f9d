"""Dealing rows into folds, and judging a gain on held-out rows."""

import numpy as np

from ctlmeta.core.arrays import Array, namespace, segment_sum

FOLDS = 5

_MOST_STRATA = 50  # with more distinct values, the strata are their quartiles
_LEVER_SCORE, _LEVER_SHARE = 4.0, 0.25  # a standard score, and one subject's share of a column's sum of squares
_MOST_LEVERS = 0.05  # of the rows
# A richer model is used if it gains this much held-out log likelihood, and this many standard errors of it.
_LEAST_GAIN, _LEAST_Z = 3.0, 1.65


def subject_numbers(codes: Array, rows: int) -> np.ndarray:
    """Any codes as numbers from zero. Without codes, each row is a subject."""
    return np.arange(rows) if codes is None else np.unique(np.asarray(codes), return_inverse=True)[1]


def deal(lots: Array, subjects: Array, strata: Array, counted: Array, folds: int = FOLDS) -> Array:
    """Each row's fold. Subjects stay whole, and each fold gets a like share of every stratum.

    `lots` has a random number for each subject's code, and `strata` a class code or a number for each row.
    Subjects are ranked by their mean of it over the `counted` rows, and dealt out in rounds. A class with two
    subjects or more is therefore in every training set.
    """
    xp, count = namespace(lots, subjects, strata, counted), len(lots)
    rows = segment_sum(1.0 * counted, subjects, count)
    levels = segment_sum(xp.where(counted, strata, 0.0), subjects, count) / rows.clip(1)
    ordered = xp.sort(xp.where(rows > 0, levels, np.inf))
    quartiles = ordered[(((rows > 0).sum() - 1) * xp.arange(1, 4)) // 4]
    many = (ordered[1:] > ordered[:-1]).sum() >= _MOST_STRATA
    levels = xp.where(rows > 0, xp.where(many, (levels[:, None] > quartiles).sum(axis=1), levels), np.inf)
    return (xp.argsort(xp.lexsort((lots, levels))) % folds)[subjects]


def deal_with(rng: np.random.Generator, subjects: np.ndarray, strata: np.ndarray, folds: int = FOLDS) -> np.ndarray:
    """As `deal`, for any codes of subjects, with every row counted."""
    subjects = subject_numbers(subjects, len(subjects))
    return deal(rng.random(subjects.max() + 1), subjects, np.nan_to_num(strata), np.ones(len(subjects), bool), folds)


def levers(x: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Marks the rows of the few subjects on whose extreme values a slope rests. `x` is standard scores.

    A fit without them says nothing of how the fit with them does, so no fold should leave them out.
    """
    marked = np.zeros(len(x), bool)
    for index in np.flatnonzero(np.maximum(x.max(axis=0), -x.min(axis=0)) > _LEVER_SCORE):
        squares = np.bincount(subjects, (x[:, index] - x[:, index].mean()) ** 2)
        # A rare category is no extreme.
        if (heavy := squares > _LEVER_SHARE * squares.sum()).any() and len(np.unique(x[:, index])) > 3:
            marked |= heavy[subjects]
    return marked & (marked.mean() <= _MOST_LEVERS)


def clear_gain(gains: Array, subjects: Array, counted: Array, count: int) -> Array:
    """Whether rows' gains in held-out log likelihood add up to more than chance would give. Subjects are < `count`."""
    xp = namespace(gains, subjects, counted)
    gains, present = segment_sum(gains, subjects, count), segment_sum(1.0 * counted, subjects, count) > 0
    error = xp.sqrt((present * (gains - gains.sum() / present.sum().clip(1)) ** 2).sum())
    return gains.sum() > xp.maximum(_LEAST_GAIN, _LEAST_Z * error)
