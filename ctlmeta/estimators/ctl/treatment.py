"""A column of arms: its labels, its control, and whether the arms can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.adjusting import LEAST_CHANCE
from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array
from ctlmeta.core.ctl.arms import Arms
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import rare_labels
from ctlmeta.data.columns.references import find_label, usual_control
from ctlmeta.data.columns.roles import select, spelt_in
from ctlmeta.data.columns.values import Label, find_labels, label_codes
from ctlmeta.errors import InputError, listing, prefixed, warn

MOST_ARMS = 12
LEAST_OVERLAP = 0.2  # that of two normal populations whose means are 2.6 standard deviations apart
_OUTLYING = 0.05  # of the rows


@dataclass(frozen=True)
class Treatment:
    column: str
    labels: tuple[Label, ...]  # the control first
    arms: Arms | None = None
    propensity: Array = None  # its weights
    shares: Array = None  # of the training rows, for each arm
    overlap: Array = None  # (arms, arms), in those rows

    @classmethod
    def find(cls, table: pd.DataFrame, column: str, control: Any, people: np.ndarray, exact: bool) -> Treatment:
        """With `exact`, letter case tells labels apart."""
        if (count := table[column].nunique()) > 3 * MOST_ARMS or (
            count := len(labels := find_labels(table[column], exact=exact))
        ) > MOST_ARMS:
            raise InputError(
                f"The treatment '{column}' has {count:,} values, but takes 2 to {MOST_ARMS} arms. "
                "Make a dose a predictor, or group it into arms."
            )
        rare = rare_labels(table[column], labels, people)
        if len(labels := tuple(label for label in labels if label not in rare)) < 2:
            raise InputError(f"The treatment '{column}' needs two arms with {LEAST_PEOPLE} people each and an outcome.")
        first = usual_control(labels) if control is None else find_label(column, labels, control)
        if first is None:
            warn(f"No arm is named like a control, so '{labels[0]}' serves. Name it with `control`.")
        return cls(column, (labels[first or 0], *(own for code, own in enumerate(labels) if code != (first or 0))))

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's arm, or −1."""
        if not spelt_in(table, [self.column]):
            return np.full(len(table), -1)
        return label_codes(select(table, [self.column])[self.column], self.labels)[0]

    def code(self, label: Any) -> int:
        return find_label(self.column, self.labels, label)

    def under(self, table: pd.DataFrame, arm: int) -> pd.DataFrame:
        """The rows, had all been in this arm."""
        return table.assign(**{next(iter(spelt_in(table, [self.column])), self.column): self.labels[arm]})

    def coded(self, encoding: Encoding, table: pd.DataFrame) -> Arms:
        if self.column not in encoding.columns:
            raise InputError(f"The treatment '{self.column}' was left out as an input. List it in `categorical`.")
        columns = np.arange(len(encoding.names))[encoding.places[self.column]]
        with prefixed(None):
            codes = [encoding.transform(self.under(table.iloc[:1], arm))[0][0] for arm in range(len(self.labels))]
        return Arms(columns, np.array(codes)[:, columns])

    def references(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        if self.column in chosen and self.code(chosen[self.column]):
            raise InputError(f"The reference of the treatment '{self.column}' is its control. Name it with `control`.")
        return {**chosen, self.column: self.labels[0]}

    def barely(self, arm: int, control: int, shared: float) -> str:
        """Why two arms with this overlap cannot be compared, if they cannot."""
        if shared >= LEAST_OVERLAP:
            return ""
        return (
            f"'{self.labels[arm]}' and '{self.labels[control]}' of '{self.column}' barely overlap: the inputs all but "
            f"decide who got which, and only {shared:.0%} of either arm is like people in the other. An effect would "
            "be an extrapolation. Keep the people who could have had either, and leave out inputs from after treatment."
        )

    def comparable(
        self, arms: list[int], control: int, chances: np.ndarray, shares: np.ndarray, shared: np.ndarray
    ) -> list[int]:
        """Those of the arms that overlap the control by enough, with a word on the people who are outside that."""
        reasons = {arm: self.barely(arm, control, shared[arm]) for arm in arms}
        if all(reasons.values()):
            raise InputError(reasons[arms[0]])
        unlikely = chances < LEAST_CHANCE * shares
        for arm, reason in reasons.items():
            if (outside := unlikely[:, [arm, control]].any(axis=1)).mean() > _OUTLYING or reason:
                warn(
                    reason
                    or f"{outside.sum():,} of {len(outside):,} rows are of people who almost never got one of "
                    f"{listing([self.labels[arm], self.labels[control]])}. Their effect rests on the model alone."
                )
        return [arm for arm, reason in reasons.items() if not reason]
