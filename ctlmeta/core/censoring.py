"""Summaries of censored times that need no model. They are eager, and take many weightings of the rows at once."""

import numpy as np


def concordance(weights: np.ndarray, time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Harrell's C for `weights` (weightings, rows): how often, of two people, the earlier event had the higher risk.

    Someone who is censored at an event's time outlived it. A tie in risk counts half. Each pair is met once, at the
    highest bit in which their ranks in time differ, so the work is n log² n.
    """
    rank, level = _ranks(2 * _ranks(time) + (event == 0)), _ranks(risk)
    agreeing, pairs, count = np.zeros(len(weights)), np.zeros(len(weights)), len(time)
    for bit in range(int(rank.max(initial=0)).bit_length()):
        late, block = (rank >> bit) & 1 == 1, (rank >> (bit + 1)) * count
        first, others = np.flatnonzero(~late & (event == 1)), np.flatnonzero(late)
        others = others[np.argsort((block + level)[others])]
        summed = np.cumsum(np.column_stack([np.zeros(len(weights)), weights[:, others]]), axis=1)
        start, below, through, end = (
            summed[:, np.searchsorted((block + level)[others], block[first] + reach)]
            for reach in (0, level[first], level[first] + 1, count)
        )
        agreeing += (weights[:, first] * ((below + through) / 2 - start)).sum(axis=1)
        pairs += (weights[:, first] * (end - start)).sum(axis=1)
    return agreeing / np.where(pairs > 0, pairs, np.nan)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
