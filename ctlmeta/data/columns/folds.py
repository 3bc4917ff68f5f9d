"""Dealing rows into folds."""

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import select

FOLDS = 5
_LEVER_SCORE, _LEVER_SHARE, _MOST_LEVERS = 4.0, 0.25, 0.05


def subject_codes(table: pd.DataFrame, subject: str | None) -> np.ndarray:
    """A number for each row's subject. A row without one is a subject of its own."""
    if subject is None:
        return np.arange(len(table))
    column = select(table, [subject])[subject]
    keys = column if column.dtype.kind in "iuf" else column.astype("string").str.strip().str.casefold()
    codes = pd.factorize(keys)[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def deal(rng: np.random.Generator, subjects: np.ndarray, strata: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """Each row's fold. Subjects stay whole, and each fold gets a like share of every stratum.

    `strata` is a class code or a number for each row; subjects are ranked by their mean of it and dealt
    out in rounds. A class with two subjects or more is therefore in every training set.
    """
    subjects = pd.factorize(subjects)[0]
    levels: np.ndarray = np.bincount(subjects, np.nan_to_num(strata)) / np.bincount(subjects)
    if len(np.unique(levels)) > 50:
        levels = np.searchsorted(np.quantile(levels, [0.25, 0.5, 0.75]), levels)
    folds = np.empty(len(levels), int)
    folds[np.lexsort((rng.random(len(levels)), levels))] = np.arange(len(levels)) % count
    return folds[subjects]


def levers(x: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Marks the rows of the few subjects on whose extreme values a slope rests. `x` is standard scores.

    A fit without them says nothing of how the fit with them does, so no fold should leave them out.
    """
    marked = np.zeros(len(x), bool)
    for column in x[:, np.maximum(x.max(axis=0), -x.min(axis=0)) > _LEVER_SCORE].T:
        squares = np.bincount(subjects, (column - column.mean()) ** 2)
        # A rare category is no extreme.
        if (heavy := squares > _LEVER_SHARE * squares.sum()).any() and len(np.unique(column)) > 3:
            marked |= heavy[subjects]
    return marked & (marked.mean() <= _MOST_LEVERS)


def strata_of(y: np.ndarray) -> np.ndarray:
    """One number a row from the score columns of an outcome."""
    return y @ np.arange(1.0, y.shape[1] + 1)
