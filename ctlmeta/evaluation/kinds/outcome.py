"""What every kind of outcome must say to be evaluated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ctlmeta.data.columns.values import Label
from ctlmeta.data.targets.target import Predicted, Sample, Target
from ctlmeta.estimators.base import LEAST_ROWS
from ctlmeta.evaluation.facts import Fact, mean_of
from ctlmeta.evaluation.scores import curves, metrics
from ctlmeta.evaluation.splits.baselines import Predictor

Scores = dict[str, np.ndarray]  # by the keys of `METRICS`, each with a value for every weighting of the rows


@dataclass(frozen=True)
class Outcome:
    """One target, whose predictions are (..., rows, width). As it stands it is a network's, which are losses.

    Every field that is an array leads with the rows.
    """

    loss_name: ClassVar[str] = "loss"
    ranking: ClassVar[str] = ""  # the score of how well it orders people, where 0.5 is chance
    numeric: ClassVar[bool] = False  # its predictions are numbers with intervals
    skewed: ClassVar[bool] = False  # those are drawn on a square-root scale
    learners: ClassVar[Mapping[str, str]] = {}  # what a baseline's learner is here, where that needs saying
    unfit: ClassVar[Mapping[str, str]] = {}  # the learners that cannot be its baselines, and why
    scoring: ClassVar[str] = ""  # for a report, on its loss
    methods: ClassVar[str] = ""  # the same, and then on its baselines
    priors: ClassVar[str] = ""  # for a report, on those of its family's own parameters
    assumed: ClassVar[str] = ""  # what any model of it takes for granted
    worst: ClassVar[float] = np.inf  # the greatest loss that a prediction can have

    name: str
    kind: str  # the name of its family, or "network"
    values: np.ndarray  # numbers, times, or positions in `labels`; NaN where unknown
    target: Any = None  # the `Target` that reads its columns

    @classmethod
    def of(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        """`sample.reference` marks the rows of the user's main table."""
        return cls(target.name, target.kind, target.observed(outcomes)[:, 0], target)

    @classmethod
    def of_fitted(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        """For a target that was fitted to other rows, whose limits must not change these outcomes."""
        return cls.of(replace(target, limits=()), outcomes, sample)

    @classmethod
    def as_seen(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        """The same, to be described and not scored, so any rows will do."""
        return cls.of_fitted(target, outcomes, sample)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.target.labels if self.target else ()

    @property
    def title(self) -> str:
        return self.name

    @property
    def width(self) -> int:
        return len(self.labels) or 1

    @property
    def known(self) -> np.ndarray:
        """The rows that can be learned from."""
        return ~np.isnan(self.values)

    @property
    def scored(self) -> np.ndarray:
        """Those of them that have a loss."""
        return self.known

    @property
    def strata(self) -> np.ndarray:
        """A number for each row, which folds balance."""
        return self.values

    @property
    def rarest(self) -> float:
        """How many rows its smallest class has."""
        return np.inf

    @property
    def events(self) -> dict[int, str]:
        """The names of the probabilities whose calibration can be drawn, by the number that `curves` takes."""
        return {}

    def facts(self) -> list[Fact]:
        """For a table of participants. All its rows are known."""
        return [mean_of(self.values)]

    def learnable(self, train: np.ndarray) -> bool:
        return bool((self.known & train).sum() >= LEAST_ROWS)

    def take(self, rows: np.ndarray) -> Self:
        parts: dict[str, Any] = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **parts)

    def apart(self, cohorts: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]] = ()) -> Self:
        """For scoring where rows with different `cohorts` were observed differently, and `splits` hold them out."""
        return self

    def within(self, rows: np.ndarray) -> Self:
        """For scoring a subgroup by itself."""
        return self

    def predictions(self, target: Any, predicted: Predicted) -> np.ndarray:
        """Those of a ctlmeta model, whose own `target` this is."""
        return target.point(predicted)[:, None]

    def unlike(self, target: Any) -> str:
        """Why an upstream's predictions of its own `target` cannot be scored as they are, if they cannot."""
        return ""

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        """Fitted to all its rows. The function gives predictions for the rows of any `x`."""
        raise NotImplementedError

    def scaled(self, predicted: np.ndarray) -> np.ndarray:
        """A baseline's predictions for all its rows, as they are scored."""
        return predicted

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """(..., rows)."""
        return predicted[..., 0]

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """Predicted less observed, (rows, columns)."""
        return predicted - self.values[:, None]

    def auc(self, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(weightings,), for the kinds whose `ranking` it is."""
        raise NotImplementedError

    def scores(self, predicted: np.ndarray, weights: np.ndarray, units: np.ndarray | None = None) -> Scores:
        """For predictions (rows, width) under `weights` (weightings, rows). `units` are groups or sites."""
        found = {self.loss_name: metrics.mean(weights, self.losses(predicted))} | self.further(predicted, weights)
        if units is not None and self.target:
            found["group_mean_error"] = metrics.group_mean_error(weights, self.errors(predicted), units)
        return found

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        """The scores beside the loss."""
        return {}

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        """What a validation adds to `further`, so that every kind has a calibration slope and level."""
        return {}

    def curves(self, predicted: np.ndarray, event: int) -> curves.Curves:
        """For one of `events`, from predictions (repeats, rows, width)."""
        raise NotImplementedError

    def agreement(self, predicted: np.ndarray) -> pd.DataFrame:
        """The calibration curve of a number, from predictions (rows,)."""
        bins = curves.calibration_curve(self.values, predicted, share=False)
        low, high = self.target.bounded(np.array([-np.inf, np.inf])) if not self.skewed else (0, np.inf)
        ends = min(low, self.values.min()), max(high, self.values.max())
        return bins.assign(lower=bins["lower"].clip(*ends), upper=bins["upper"].clip(*ends))

    def real_means(self, target: Target, outcomes: pd.DataFrame, rows: np.ndarray) -> dict[str, float]:
        """What the `group_means` of a model with this `target` should have given for the rows, by name."""
        # A label that the fit never saw is none of its events.
        means = np.nan_to_num(target.observed(outcomes)[rows]).mean(axis=0)
        return dict(zip(target.event_names, means, strict=True))

    def horizons(self, target: Any) -> tuple[float, ...]:
        """The times at which it is scored, as far as a model with this `target` reaches."""
        return ()

    def assumptions(self, cohorts: Mapping[str, np.ndarray]) -> Iterator[str]:
        """`cohorts` marks the rows that were held out together, by their name."""
        yield from ()
