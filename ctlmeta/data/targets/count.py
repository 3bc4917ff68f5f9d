"""Outcomes that count events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctlmeta.core.families import Family, NegativeBinomial
from ctlmeta.core.families.negative_binomial import MOST_COUNT
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.ranges import Range
from ctlmeta.data.targets.target import Sample, Target
from ctlmeta.errors import InputError, warn


@dataclass(frozen=True)
class Count(Target):
    """Fitted as it is, on a log link. Its outliers, missing codes and units are judged as a number's."""

    option = "count"

    usual: Scaling | None = None  # of the training values

    @classmethod
    def fit(cls, column: pd.Series, sample: Sample, declared: Range | None = None) -> "Count":
        name = str(column.name)
        cls(name).observed(column)
        number = Number.fit(column, sample._replace(reference=None), declared or (0, np.inf))
        if not number.scale:
            warn(f"'{name}' is {number.center:g} in every row, so that is what is predicted.")
            return cls(name, floor=number.center, ceiling=number.center)
        low, high = number.decode(np.array(number.limits)).tolist()
        floor = float(np.ceil(max(number.floor or 0, 0)))
        ceiling = None if number.ceiling is None else float(np.floor(number.ceiling))
        return cls(name, limits=(max(low, 0.0), high), floor=floor, ceiling=ceiling, usual=number.scaling)

    @property
    def family(self) -> Family:
        return NegativeBinomial()

    @property
    def scaling(self) -> Scaling | None:
        return self.usual

    def observed(self, column: pd.Series) -> np.ndarray:
        values = super().observed(column)
        if len(wrong := values[(values < 0) | (values % 1 > 0) | (values > MOST_COUNT)]):
            raise InputError(
                f"'{self.name}' has {float(wrong[0])!r}".removesuffix(".0")
                + f", but a count is a whole number from 0 to {MOST_COUNT:,.0f}. "
                "Correct it, declare it missing, or leave the column out of `count`."
            )
        return values

    def bounded_scores(self, scores: np.ndarray) -> np.ndarray:
        means = self.family.mean({}, scores)
        return np.where(self.bounded(means) == means, scores, self.family.link({}, self.bounded(means)))
