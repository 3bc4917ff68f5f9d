"""The numbers that describe a column in a table of participants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

TOTAL, SHARE, MEAN, MEDIAN = "n", "n (%)", "mean (SD)", "median (quartiles)"


class Fact(NamedTuple):
    label: str  # what is counted, or nothing for the column itself
    statistic: str
    value: float
    share: float = np.nan
    sd: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


def counted(label: str, marks: np.ndarray) -> Fact:
    return Fact(label, SHARE, float(marks.sum()), share=marks.mean() if len(marks) else np.nan)


def each_label(labels: Sequence[object], codes: np.ndarray) -> list[Fact]:
    """`codes` are those of the rows that have a label."""
    return [counted(str(label), codes == code) for code, label in enumerate(labels)]


def mean_of(values: np.ndarray, label: str = "") -> Fact:
    spread = values.std(ddof=1) if len(values) > 1 else np.nan
    return Fact(label, MEAN, values.mean() if len(values) else np.nan, sd=spread)


def median_of(values: np.ndarray, label: str = "") -> Fact:
    lower, middle, upper = np.quantile(values, [0.25, 0.5, 0.75]) if len(values) else np.full(3, np.nan)
    return Fact(label, MEDIAN, middle, lower=lower, upper=upper)
