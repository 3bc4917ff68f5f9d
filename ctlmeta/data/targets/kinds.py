"""The kinds of outcome, and which one a column is."""

from collections.abc import Mapping

import pandas as pd

from ctlmeta.data.columns.values import Label, is_numeric, numbers
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.ranges import Range
from ctlmeta.data.targets.target import Sample, Target
from ctlmeta.errors import warn

Kind = type[Target]

KINDS: tuple[Kind, ...] = (Count, Classes, Number)  # of two options that name a column, the earlier counts


def usual_kind(column: pd.Series) -> Kind:
    """Text, and numbers with exactly two values, are categories."""
    return Number if is_numeric(column) and pd.Series(numbers(column)).nunique() != 2 else Classes


def nameless(labels: tuple[Label, ...]) -> Target:
    """What a model from another library is taken to predict."""
    return Classes("y", labels) if labels else Number("y")


def fit_targets(
    outcomes: pd.DataFrame, kinds: Mapping[str, Kind], sample: Sample, ranges: Mapping[str, Range]
) -> tuple[Target, ...]:
    targets = tuple(kinds[name].fit(outcomes[name], sample, ranges.get(name)) for name in outcomes)
    for target in targets:
        if not target.scale:
            value = target.labels[0] if target.labels else f"{target.center:g}"
            warn(f"'{target.name}' is {value} in every row (one class or value), so that is what is predicted.")
    return targets
