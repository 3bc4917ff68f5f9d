"""What every kind of outcome must say about its column: from the user's values to a family's `y`, and back."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core import families
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, numbers
from ctlmeta.data.targets.ranges import Range
from ctlmeta.errors import InputError


class Sample(NamedTuple):
    """What else is known of the rows that targets are fitted to."""

    people: np.ndarray
    inputs: Callable[[], np.ndarray]  # the numeric ones, which only an outcome with extremes asks for
    reference: np.ndarray | None = None  # the rows whose mean and spread set the scale


@dataclass(frozen=True)
class Target:
    """One outcome. As it stands it reads a column of numbers and leaves them as they are."""

    option: ClassVar[str]  # the one that declares targets of this kind

    name: str
    labels: tuple[Label, ...] = ()
    center: float = 0.0
    scale: float = 1.0  # zero for a constant outcome
    limits: tuple[float, ...] = ()  # of encoded values; training values past them are outliers
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def fit(cls, column: pd.Series, sample: Sample, declared: Range | None = None) -> "Target":
        """From the training rows. `declared` is the user's `bounds`."""
        raise NotImplementedError

    @classmethod
    def plain(cls, column: pd.Series) -> "Target":
        """Enough to read the column for scoring, with nothing fitted."""
        return cls(str(column.name))

    @property
    def family(self) -> families.Family:
        raise NotImplementedError

    @property
    def kind(self) -> str:
        return self.family.name

    @property
    def width(self) -> int:
        return self.family.width

    @property
    def scaling(self) -> Scaling | None:
        """The column as if it were an input, where its units and codes can be checked that way."""
        return None

    @property
    def output_names(self) -> list[str]:
        """One for each score column."""
        return [self.name]

    @property
    def event_names(self) -> list[str]:
        """As `output_names`, with the label that a yes-or-no target's column stands for."""
        return self.output_names

    def observed(self, column: pd.Series) -> np.ndarray:
        """The values in the user's units, (rows, the family's columns). NaN where unknown."""
        return numbers(column)[:, None]

    def encode(self, column: pd.Series) -> np.ndarray:
        values = (self.observed(column) - self.center) / (self.scale or 1)
        return values.clip(*self.limits) if self.limits else values

    def decode(self, means: np.ndarray) -> np.ndarray:
        return self.center + self.scale * means

    def bounded(self, values: np.ndarray) -> np.ndarray:
        """Values in the user's units, kept within the possible range."""
        low, high = self.floor, self.ceiling
        return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)

    def bounded_scores(self, scores: np.ndarray) -> np.ndarray:
        """Standard scores whose means are possible. A link usually sees to that."""
        return scores

    def point(self, means: np.ndarray) -> np.ndarray:
        """What `predict` gives, (rows,)."""
        return means[:, 0]

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        """A column for each label, if there are any."""
        return means

    def details(self, means: np.ndarray, interval: np.ndarray | None) -> dict[str, np.ndarray]:
        """The columns of `predict_table` after the prediction, by suffix."""
        return {} if interval is None else {"lower": interval[:, 0], "upper": interval[:, 1]}


def require_values(name: str, values: Sized) -> None:
    if not len(values):
        raise InputError(f"The target '{name}' is empty in every row.")


def heads_of(targets: Sequence[Target]) -> families.Heads:
    return families.heads_of([target.family for target in targets])


def known_values(targets: Sequence[Target], y: np.ndarray) -> np.ndarray:
    """(rows, targets), from their encoded columns."""
    return ~np.isnan(y[:, [head.y_start for head in heads_of(targets)]])
