"""What a CTL model says of its treatment: the average effects, each person's benefit, and what that goes with."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.errors import InputError, prefixed
from ctlmeta.evaluation.explaining.maps import ModelMap

_MOST_ARMS = 4
LEVEL = 0.9  # of a person's interval


class Benefit(NamedTuple):
    target: str
    group: Any
    people: pd.DataFrame  # `estimate`, `lower` and `upper`, on the rows of `Explanation.contexts`
    drivers: pd.Series  # the share of the estimates' variance that goes with each context, largest first

    def to_dict(self) -> dict[str, Any]:
        low, middle, high = self.people["estimate"].quantile([0.05, 0.5, 0.95])
        sure = {"above_zero": (self.people["lower"] > 0).mean(), "below_zero": (self.people["upper"] < 0).mean()}
        spread = {"target": self.target, "group": self.group, "low": low, "median": middle, "high": high}
        return spread | sure | {"drivers": self.drivers}


@dataclass(frozen=True)
class TreatmentFindings:
    control: Any
    effects: pd.DataFrame  # empty where no arms can be compared
    benefits: list[Benefit]
    refusals: list[str]

    @classmethod
    def of(
        cls, model: Any, rows: tuple[pd.DataFrame, Any], sample: pd.DataFrame, contexts: pd.DataFrame, by: Any
    ) -> TreatmentFindings:
        """`rows` are all of them, with their outcomes if there are any."""
        (control, *arms), effects, benefits, refusals = model.treatment_.labels, pd.DataFrame(), [], []
        try:
            effects = model.effects(*rows, by=by)
        except InputError as error:
            refusals.append(str(error))
        for arm in [each for each in arms if len(effects) and each in set(effects["group"])][:_MOST_ARMS]:
            try:
                with prefixed(None):
                    found = model.benefit(sample, LEVEL, arm)
            except InputError as error:
                refusals.append(str(error))
                continue
            each = {name: found[name] for name in found.columns.unique(0)} if found.columns.nlevels > 1 else None
            for name, own in (each or {found.columns.name: found}).items():
                drivers = ModelMap.of(own[["estimate"]].to_numpy(), contexts, "pca", 0).influence
                benefits.append(Benefit(name, arm, own, drivers))
        return cls(control, effects, benefits, refusals)
