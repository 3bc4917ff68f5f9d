"""Outcomes that are numbers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ctlmeta.core.families import Aux, Family, Gaussian
from ctlmeta.data.columns.extremes import Tails, outcome_is_real
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.targets.ranges import Range, possible_range
from ctlmeta.data.targets.target import Sample, Sites, Target, require_values
from ctlmeta.errors import InputError, warn


@dataclass(frozen=True)
class Number(Target):
    """Fitted in standard scores."""

    option = "continuous"

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        name, values = self.name, self.observed(outcomes)[:, 0]
        known = ~np.isnan(values)
        values, people = values[known], sample.people[known]
        require_values(name, values)
        real = Tails.of(values[:, None]).isolated[0] and outcome_is_real(values, people, sample.inputs()[known])
        scaling = Scaling.of_outcome(values, bool(real))
        center, scale = float(scaling.center[0]), float(scaling.scale[0])
        limits = center + scale * scaling.low[0], center + scale * scaling.high[0]
        if scale and (outliers := ((values < limits[0]) | (values > limits[1])).sum()):
            warn(f"{outliers} of the values of '{name}' are far from all others, and count as less extreme.")
        if sample.reference is not None:
            chosen = values[sample.reference[known]].clip(*limits)
            if len(np.unique(chosen)) < 2:
                raise InputError(f"The reference group needs different values of '{name}' to set a scale.")
            center, scale = float(chosen.mean()), float(chosen.std())
        low, high = (float(limit - center) / (scale or 1) for limit in limits)
        return type(self)(name, (), center, scale, (low, high), *possible_range(name, values, people, declared))

    def pooled(self, sites: Sites, inputs: int) -> tuple[Self, Aux, np.ndarray]:
        usual = Scaling.pooled([each.scaling for each in sites.targets], sites.shares)
        center, scale, *limits = (float(each[0]) for each in (usual.center, usual.scale, usual.low, usual.high))
        aux = [
            own
            | {"knots": (each.decode(own["knots"]) - center) / scale, "spreads": own["spreads"] * each.scale / scale}
            | {"noise": own["noise"] * (each.scale / scale) ** 2}
            for each, own in zip(sites.targets, sites.aux, strict=True)
        ]
        target = replace(self, center=center, scale=scale, limits=tuple(limits), **sites.bounds())
        return target, sites.mean(aux), 0 * sites.shares

    @property
    def family(self) -> Family:
        return Gaussian()

    @property
    def scaling(self) -> Scaling | None:
        parts = self.center, self.scale, *self.limits, self.floor is not None and self.floor >= 0, False
        return Scaling(*(np.array([part]) for part in parts)) if self.scale else None

    def bounded_scores(self, scores: np.ndarray) -> np.ndarray:
        return (self.bounded(self.decode(scores)) - self.center) / self.scale if self.scale else scores
