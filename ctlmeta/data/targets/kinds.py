"""The kinds of outcome, and which one a column is."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctlmeta.data.columns.values import Label, is_numeric, numbers
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.ranges import Range
from ctlmeta.data.targets.scale import Scale
from ctlmeta.data.targets.target import Sample, Target
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import warn

Kind = type[Target]

KINDS: tuple[Kind, ...] = (Time, Scale, Count, Classes, Number)  # of two options that name a column, the earlier counts


def usual_kind(column: pd.Series) -> Kind:
    """Text, and numbers with exactly two values, are categories."""
    return Number if is_numeric(column) and pd.Series(numbers(column)).nunique() != 2 else Classes


def nameless(labels: tuple[Label, ...]) -> Target:
    """What a model from another library is taken to predict."""
    return Classes("y", labels) if labels else Number("y")


def declarations(targets: Sequence[Target]) -> dict[str, Any]:
    """The options that declare just these targets, each as what it is."""
    found: dict[str, Any] = dict.fromkeys([*(kind.option for kind in KINDS), "exposure"])
    for option, own in (pair for target in targets for pair in target.declaration.items()):
        found[option] = (found[option] or {}) | own if isinstance(own, dict) else (found[option] or []) + own
    return found


def fit_targets(
    plain: Sequence[Target], outcomes: pd.DataFrame, sample: Sample, ranges: Mapping[str, Range]
) -> tuple[Target, ...]:
    targets = tuple(each.fitted(outcomes, sample, ranges.get(each.name)) for each in plain)
    for target in targets:
        if not target.scale:
            value = target.labels[0] if target.labels else f"{target.center:g}"
            warn(f"'{target.name}' is {value} in every row (one class or value), so that is what is predicted.")
    return targets
