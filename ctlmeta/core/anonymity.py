"""Summaries that are no one person's own."""

import numpy as np

LEAST_PEOPLE = 3  # a model file names no label, and keeps no value, that fewer people hold
_GRID_STEPS = 64  # across a column's usual range


def shared_rows(people: np.ndarray) -> int:
    """So many rows, however they are chosen, belong to enough people."""
    return int(np.sort(np.bincount(people))[1 - LEAST_PEOPLE :].sum()) + 1


def landmarks(ordered: np.ndarray, shares: np.ndarray, rows: int) -> np.ndarray:
    """Quantiles (shares, columns) of sorted columns, each a value that `rows` rows share or else a blurred one.

    A blurred one is the mean of that many neighbours. It is rounded, so that it cannot equal one of them by chance.
    """
    rows = min(rows, len(ordered))
    places = np.round(shares * (len(ordered) - 1)).astype(int)
    windows = ordered[(places - rows // 2).clip(0, len(ordered) - rows)[:, None] + np.arange(rows)]
    usual = ordered[-1 - len(ordered) // 20] - ordered[len(ordered) // 20]
    step = 2 ** np.floor(np.log2(np.where(usual > 0, usual, np.ptp(ordered, axis=0)) / _GRID_STEPS + 1e-300))
    # The grid is shifted off whole and half numbers, which measurements favour.
    blurred = (np.floor(windows.mean(axis=1) / step) + np.sqrt(0.3)) * step
    return np.where(windows[:, 0] == windows[:, -1], windows[:, 0], blurred)


def shared_values(column: np.ndarray, rows: int) -> np.ndarray:
    """The distinct values that at least `rows` rows have."""
    values, counts = np.unique(column, return_counts=True)
    return values[counts >= rows]


def held_by_few(marks: np.ndarray, people: np.ndarray) -> np.ndarray:
    """For each column of `marks` (rows, columns), whether its marked rows belong to too few people."""
    rows = marks.sum(axis=0)
    few = rows < LEAST_PEOPLE
    for column in np.flatnonzero(~few & (rows <= (LEAST_PEOPLE - 1) * np.bincount(people).max())):
        few[column] = len(np.unique(people[marks[:, column]])) < LEAST_PEOPLE
    return few
