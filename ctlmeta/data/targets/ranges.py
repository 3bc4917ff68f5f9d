"""The values that a numeric outcome can take."""

import re
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.columns.roles import as_list, find_columns, loose
from ctlmeta.data.columns.values import parse
from ctlmeta.errors import InputError

Range = tuple[float | None, float | None]

_PILE = 0.05  # an extreme value shared by this many of the rows is a floor or a ceiling
_MISSED = 4  # so many rows would have lain past a bound that was not there; none does with a chance of 2%
_FULL_MARKS = (1, 10, 100)
_SIGNED = re.compile(
    r"(?<![a-z])(changes?|chg|diff(erence)?|delta|improvement|reduction|increase|decrease|gain|log\d*|ln|z)(?![a-z])"
    r"|(weight|wt|fat).?(loss|gain)"
)


def declared_ranges(bounds: Mapping[Any, Any] | None, outcomes: pd.DataFrame, columns: list[str]) -> dict[str, Range]:
    """From the `bounds` option. It may also name `columns` that are no targets in this fit."""
    ranges: dict[str, Range] = {}
    for wanted, given in dict(bounds or {}).items():
        pair = parse(pd.Series(given.split(",") if isinstance(given, str) else as_list(given), dtype=object)).tolist()
        if len(pair) != 2 or not pair[0] < pair[1]:
            raise InputError(f"bounds takes the least and the most for '{wanted}', such as 0,30 or 0,inf; not {given}.")
        for name in find_columns(wanted, [*outcomes, *columns], "bounds"):
            ranges[name] = (float(pair[0]), float(pair[1]))
    return ranges


def refuse_bounds(name: str, declared: Range | None, what: str) -> None:
    if declared:
        raise InputError(f"bounds has no effect on '{name}', which is {what}. Leave it out.")


def possible_range(name: str, values: np.ndarray, people: np.ndarray, declared: Range | None) -> Range:
    """Any range around the training values holds a new one with a chance of n/(n + 2) or more.

    But the people of another arm or site may lie outside it, so a bound also needs a reason.
    """
    if declared:
        low, high = declared
        if len(outside := values[(values < low) | (values > high)]):
            raise InputError(f"'{name}' has {outside[0]:g}, outside its bounds. Correct it, or declare it missing.")
        return (low if low != -np.inf else None), (high if high != np.inf else None)
    floor, ceiling = _pile(values, people, 0), _pile(values, people, -1)
    if values.min() < 0 or _SIGNED.search(loose(name)):
        return floor, ceiling
    return 0.0 if floor is None else floor, _full_marks(values) if ceiling is None else ceiling


def _pile(values: np.ndarray, people: np.ndarray, end: int) -> float | None:
    """An extreme value at which the counts stop short. Counts that taper toward it suggest that the scale goes on."""
    distinct, counts = np.unique(values, return_counts=True)
    rows, inner = counts[end], counts[1 if end == 0 else -2] if len(counts) > 1 else 0
    # A smaller pile counts only where scales end, as rounding to tens makes such piles anywhere.
    usual = distinct[end] in (0, 1, 100) or (end == -1 and distinct[end] <= 10 and distinct[0] in (0, 1))
    abrupt = rows >= max(_PILE * len(values), inner / 2) or (usual and rows * min(rows / inner, 1) >= _MISSED)
    shared = len(np.unique(people[values == distinct[end]])) >= LEAST_PEOPLE
    return float(distinct[end]) if abrupt and shared else None


def _full_marks(values: np.ndarray) -> float | None:
    """The 1 of a share, or the 10 or 100 of a score, where values press against it."""
    most = values.max()
    if (full := next((each for each in _FULL_MARKS if each >= most), None)) is None or not values.std():
        return None
    expected = len(values) * NormalDist().cdf((values.mean() - full) / values.std())
    crowded = (values > most - values.std() / 2).sum() >= 3 * _MISSED and full - most < values.std() / 4
    return float(full) if expected >= _MISSED or crowded else None
