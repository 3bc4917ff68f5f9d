"""Finding an input that would leak a target under another name."""

import numpy as np
import pandas as pd

from ctlmeta.data.targets.target import Target
from ctlmeta.errors import InputError

ROWS = 2000  # that are enough to tell


def refuse_copies(targets: tuple[Target, ...], outcomes: pd.DataFrame, x: np.ndarray, names: list[str]) -> None:
    """Refuse an input that is a target in other units or codes. `x` is NaN where missing."""
    for target in targets:
        observed = target.observed(outcomes)
        rows = np.flatnonzero(~np.isnan(observed[:, 0]))[:ROWS]
        if target.labels and len(rows):
            found = [_recoded(observed[rows], x[rows])]
        else:
            found = [_rescaled(column, x[rows]) for column in observed[rows].T]
        for own, copied in zip(target.columns, found, strict=False):
            if copied.any():
                raise InputError(f"The input '{names[copied.argmax()]}' is a copy of the target '{own}'. Leave it out.")


def _rescaled(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The inputs that lie on a line with the values, up to rounding."""
    present, values = ~np.isnan(x), (values - values.mean()) / (values.std() or 1) if len(values) else values
    count = np.maximum(present.sum(axis=0), 1)
    inputs = np.nan_to_num(x - np.nansum(x, axis=0) / count)
    spread, squares = values**2 @ present - (values @ present) ** 2 / count, (inputs**2).sum(axis=0)
    # In a handful of rows, or of distinct values, two different columns can agree by chance.
    enough = count >= (10 if len(np.unique(values)) >= 8 else 30)
    return ((values @ inputs) ** 2 > (1 - 1e-4) * spread * squares) & enough & (spread > 4) & (squares > 1e-9)


def _recoded(indicators: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The inputs that are constant within each class, if between them they tell all the classes apart."""
    classes = np.unique(indicators, axis=0, return_inverse=True)[1].ravel()
    parts = [x[classes == code] for code in range(classes.max() + 1)]
    low, high = (np.array([end.reduce(part, axis=0) for part in parts]) for end in (np.fmin, np.fmax))
    counts = np.array([(~np.isnan(part)).sum(axis=0) for part in parts])
    # With a handful of cases, one of many rare inputs matches them by chance.
    log_chance = (counts * np.log(counts.clip(1) / counts.sum(axis=0).clip(1))).sum(axis=0)
    enough = log_chance < np.log(1e-4 / max(x.shape[1], 1))
    steady = (low == high).all(axis=0) & (low != low[0]).any(axis=0) & enough
    return steady & (steady.any() and len(np.unique(low[:, steady], axis=0)) == len(parts))
