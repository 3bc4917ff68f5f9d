"""Dealing rows into folds."""

import numpy as np
import pandas as pd

from ctlmeta.data.roles import select

FOLDS = 5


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


def strata_of(y: np.ndarray) -> np.ndarray:
    """One number a row from the score columns of an outcome."""
    return y @ np.arange(1.0, y.shape[1] + 1)
