"""What every kind of outcome must say about its column: from the user's values to a family's `y`, and back."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from ctlmeta.core import families
from ctlmeta.core.links import Comparison
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, numbers
from ctlmeta.data.targets.ranges import Range
from ctlmeta.errors import InputError
from ctlmeta.options import SupervisedOptions

_NUDGE = 1e-4  # of a score, for a slope by differences


class Sample(NamedTuple):
    """What else is known of the rows that targets are fitted to."""

    table: pd.DataFrame
    people: np.ndarray
    inputs: Callable[[], np.ndarray]  # the numeric ones, which only an outcome with extremes asks for
    reference: np.ndarray | None = None  # the rows whose mean and spread set the scale


class Predicted(NamedTuple):
    """What a model says of one target in some rows."""

    aux: families.Aux
    forecast: families.Forecast
    table: pd.DataFrame


class Summands(NamedTuple):
    """What each row adds to a group's mean of each of a target's `event_names`, in the user's units."""

    actual: np.ndarray  # NaN where unknown
    predicted: np.ndarray
    gain: Any  # of that in the forecast's mean
    noise: np.ndarray  # variance of a person's outcome about it
    error: Any = 0.0  # a standard error of it that all rows share, beyond their group's level
    partial: Any = False  # marks the rows that are unknown for having been censored


class Gauge(NamedTuple):
    """The numbers in which a person's benefit is given."""

    names: list[str]
    suffixes: list[str]  # of their columns in a table of predictions
    weights: np.ndarray  # (events, numbers)


@dataclass(frozen=True)
class Target:
    """One outcome. As it stands it reads a column of numbers and leaves them as they are."""

    option: ClassVar[str]  # the one that declares targets of this kind
    checked_first: ClassVar[bool] = False  # its refusals name a row, so they come before any guess at missing codes

    name: str
    labels: tuple[Label, ...] = ()
    center: float = 0.0
    scale: float = 1.0  # zero for a constant outcome
    limits: tuple[float, ...] = ()  # of encoded values; training values past them are outliers
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def plain(cls, outcomes: pd.DataFrame, name: str, options: SupervisedOptions, columns: list[str]) -> Self:
        """Enough to read the column, with nothing fitted. `columns` are all that the options may name."""
        return cls(name)

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        """To the training rows. `declared` is the user's `bounds`."""
        raise NotImplementedError

    def at(self, horizon: Any) -> Self:
        """With risks reported at other times, if it has any."""
        return self

    def renamed(self, column: Callable[[str], str], label: Callable[[Label], Label]) -> Self:
        """Under another site's words for its columns and labels."""
        return replace(self, name=column(self.name), labels=tuple(map(label, self.labels)))

    def pooled(self, sites: Sites, inputs: int) -> tuple[Self, families.Aux, np.ndarray]:
        """For all the sites: the target, its family's parameters, and what each site's own add to its scores.

        The combined model has so many `inputs`.
        """
        return self, sites.mean(sites.aux), np.zeros(len(sites.shares))

    def at_one(self) -> Self:
        """With risks reported at its middle horizon alone, if it has any."""
        return self

    @property
    def points(self) -> np.ndarray | None:
        """Where a latent family is asked for its chances."""
        return None

    @property
    def gauge(self) -> Gauge:
        suffixes = [f"_{label}" for label in self.labels] if self.width > 1 else [""]
        return Gauge(self.event_names, suffixes, np.eye(len(suffixes)))

    @property
    def harmful(self) -> bool:
        """Whether less of it is known to be better."""
        return False

    @property
    def formula(self) -> str:
        """How a prediction follows from the sum of an equation."""
        return "The sum is the prediction."

    def constants(self, aux: families.Aux) -> dict[str, float]:
        """Those that the `formula` needs, by name."""
        return {}

    def residuals(self, predicted: Predicted, outcomes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | float]:
        """What happened less what was `expected`, in the rows of one arm, NaN where unknown; and each row's mass."""
        return self.decode(self.encode(outcomes, predicted.table)) - self.expected(predicted), 1.0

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
    def columns(self) -> list[str]:
        """Those of the outcomes that it reads."""
        return [self.name]

    @property
    def input_columns(self) -> list[str]:
        """Those of the table that it reads, in training and in prediction."""
        return []

    @property
    def cause(self) -> set[str]:
        """The values of an event column that it counts, where the user named them."""
        return set()

    @property
    def timeline(self) -> np.ndarray | None:
        """Times at which to draw its survival curves, if it has any."""
        return None

    @property
    def declaration(self) -> dict[str, Any]:
        """The options that make a column this target."""
        return {self.option: [self.name]}

    @property
    def facts(self) -> dict[str, Any]:
        """Its kind, and whatever else its declaration says of it."""
        said = {option: own[self.name] for option, own in self.declaration.items() if isinstance(own, dict)}
        return {"kind": self.kind, **said}

    @property
    def output_names(self) -> list[str]:
        """One for each score column."""
        return [self.name]

    @property
    def event_names(self) -> list[str]:
        """One for each column of `expected`."""
        return self.output_names

    @property
    def score_names(self) -> list[str]:
        """What each score column is the log odds, log rate or log hazard of."""
        return self.event_names

    @property
    def comparison(self) -> Comparison:
        """The measures in which an effect on it is given."""
        return Comparison()

    def observed(self, outcomes: pd.DataFrame) -> np.ndarray:
        """The values in the user's units, (rows, columns). NaN where unknown."""
        return numbers(outcomes[self.name])[:, None]

    def encode(self, outcomes: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
        """The family's `y`."""
        values = (self.observed(outcomes) - self.center) / (self.scale or 1)
        return values.clip(*self.limits) if self.limits else values

    def of_means(self) -> Self:
        """With the `center` and `scale` of its means, where those of its scores are others."""
        return self

    def decode(self, means: np.ndarray) -> np.ndarray:
        units = self.of_means()
        return units.center + units.scale * means

    def bounded(self, values: np.ndarray) -> np.ndarray:
        """Values in the user's units, kept within the possible range."""
        low, high = self.floor, self.ceiling
        return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)

    def bounded_scores(self, scores: np.ndarray) -> np.ndarray:
        """Standard scores whose means are possible. A link usually sees to that."""
        return scores

    def aligned(self, order: np.ndarray) -> np.ndarray | None:
        """The map to its scores from those of a like target, among whose labels its own are at `order`."""
        return np.ones((1, 1))

    def expected(self, predicted: Predicted) -> np.ndarray:
        """Expected values or probabilities in the user's units, (rows, events)."""
        return self.bounded(self.decode(predicted.forecast.mean))

    def point(self, predicted: Predicted) -> np.ndarray:
        """What `predict` gives, (rows,)."""
        return self.expected(predicted)[:, 0]

    def probabilities(self, expected: np.ndarray) -> np.ndarray:
        """A column for each label, if there are any."""
        return expected

    def interval(self, predicted: Predicted, level: float) -> np.ndarray:
        """For a new outcome, (rows, 2)."""
        bounds = self.family.interval(predicted.aux, predicted.forecast.mean, predicted.forecast.variance, level)
        return self.bounded(self.decode(bounds))

    def details(self, predicted: Predicted, level: float) -> dict[str, np.ndarray]:
        """The columns of `predict_table` after the prediction, by suffix."""
        return dict(zip(("lower", "upper"), self.interval(predicted, level).T, strict=True))

    def drawn(self, predicted: Predicted, lots: np.ndarray, outcomes: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each of its columns at the quantiles `lots`, written as in the measured `outcomes`."""
        drawn = self.family.quantile(predicted.aux, predicted.forecast.mean, predicted.forecast.blur, lots)
        return {self.name: self.bounded(self.decode(drawn))}

    def summands(self, predicted: Predicted, outcomes: pd.DataFrame | None, group: np.ndarray) -> Summands:
        expected, (mean, _, blur, _) = self.expected(predicted), predicted.forecast
        actual = np.nan * expected if outcomes is None else self.observed(outcomes)
        unit = self.of_means().scale
        return Summands(actual, expected, unit, unit**2 * self.family.variance(predicted.aux, mean, blur))


@dataclass(frozen=True)
class Chances(Target):
    """A target whose family is latent: what it reports are probabilities that follow from one score."""

    @property
    def score_names(self) -> list[str]:
        return self.columns[-1:]

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, 0.0, 1.0)

    def expected(self, predicted: Predicted) -> np.ndarray:
        return self.family.chances(predicted.aux, predicted.forecast, self.points)

    def summands(self, predicted: Predicted, outcomes: pd.DataFrame | None, group: np.ndarray) -> Summands:
        return self._summands(predicted, np.full((len(group), len(self.event_names)), np.nan), self.expected)

    def _summands(self, own: Predicted, actual: np.ndarray, chances: Callable[[Predicted], np.ndarray]) -> Summands:
        found, nudged = chances(own), own._replace(forecast=own.forecast._replace(mean=own.forecast.mean + _NUDGE))
        gain = (chances(nudged) - found) / _NUDGE
        error = gain * self.family.own_error(own.aux, own.forecast, self.points) ** 0.5
        return Summands(actual, found, gain, found * (1 - found), error)


class Sites(NamedTuple):
    """One outcome, as several sites fitted it."""

    targets: Sequence[Any]
    aux: Sequence[families.Aux]
    signs: Sequence[float]  # −1 where a site's score runs the other way
    shares: np.ndarray

    def mean(self, aux: Sequence[families.Aux]) -> families.Aux:
        return {key: np.asarray(self.shares @ np.array([each[key] for each in aux])) for key in aux[0]}

    def bounds(self) -> dict[str, Any]:
        """The floor and the ceiling that hold for all."""
        floors, ceilings = zip(*((each.floor, each.ceiling) for each in self.targets), strict=True)
        return {
            "floor": None if None in floors else min(floors),
            "ceiling": None if None in ceilings else max(ceilings),
        }


def require_values(name: str, values: Sized) -> None:
    if not len(values):
        raise InputError(f"The target '{name}' is empty in every row.")


def outcome_columns(targets: Sequence[Target]) -> list[str]:
    return list(dict.fromkeys(name for target in targets for name in target.columns))


def heads_of(targets: Sequence[Target]) -> families.Heads:
    return families.heads_of([target.family for target in targets])


def known_values(targets: Sequence[Target], y: np.ndarray) -> np.ndarray:
    """(rows, targets), from their encoded columns."""
    return ~np.isnan(y[:, [head.y_start for head in heads_of(targets)]])
