"""What a kind of outcome must say about itself."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace

Aux = dict[str, Array]  # a family's own parameters: noise, dispersion, cut points or a baseline hazard


class Forecast(NamedTuple):
    """What a model says of some rows, in standard units. Each is (rows, outputs), or (rows, width) for one outcome."""

    mean: Array
    variance: Array  # of the score, where held-out residuals do not show it
    blur: Array = None  # the part of that which comes from a person's missing measures
    inputs: Array = None  # (rows, columns), those that `calibrate` saw

    @property
    def error(self) -> Array:
        """The part that more training rows would remove."""
        return self.variance if self.blur is None else (self.variance - self.blur).clip(0)

    def of(self, columns: slice) -> Forecast:
        mean, variance, blur = (None if each is None else each[:, columns] for each in self[:3])
        return Forecast(mean, variance, blur, self.inputs)


@dataclass(frozen=True)
class Family:
    """A likelihood that is a sum over rows, with its link and its predictive distribution.

    `y` is (rows, columns), with zeros in rows that have no weight; `weights` is (rows,). Scores and means are
    (..., rows, width). Every method must run on NumPy and JAX arrays alike.
    """

    name: ClassVar[str]
    score_name: ClassVar[str] = ""  # in words, where the score is not the outcome itself: "log odds"
    ratio_name: ClassVar[str] = ""  # what the exponential of a coefficient is, if anything: "odds ratio"
    description: ClassVar[str] = ""  # ends "It was modelled by …" in a report, where its methods must say more
    score_variance: ClassVar[float] = 1.0  # the scale of priors: the noise that a row usually leaves in its score
    scaled: ClassVar[bool] = False  # the outcome is in standard scores, and its curvature is one unknown number
    shares: ClassVar[bool] = False  # its means are probabilities
    latent: ClassVar[bool] = False  # `aux` sets the level, so it needs no intercept, and has `coupling` and `chances`

    @property
    def columns(self) -> int:
        return self.width

    @property
    def width(self) -> int:
        return 1

    @property
    def marginal(self) -> Family:
        """That of one score column by itself."""
        return self

    def check(self, y: np.ndarray) -> None:
        """Raise ValueError for known rows that this kind cannot have. It is eager."""

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        """The negative log likelihood, less any terms without the scores, (..., rows)."""
        raise NotImplementedError

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        """The loss's gradient in each score, and its curvature or expected curvature, which is never negative.

        `aux` may lead with the same axes as the scores. So may `weights` in the `update` of a scaled family.
        """
        raise NotImplementedError

    def coupling(self, aux: Aux, scores: Array, y: Array, weights: Array) -> Array:
        """U (rows, parameters). Where `aux` follows the scores, the total loss bends less in them by U Uᵀ."""
        raise NotImplementedError

    def mean(self, aux: Aux, scores: Array, variance: Array = 0.0) -> Array:
        """The inverse link, averaged over a normal error in the scores."""
        raise NotImplementedError

    def link(self, aux: Aux, mean: Array) -> Array:
        raise NotImplementedError

    def slope(self, aux: Aux, mean: Array) -> Array:
        """Of the mean in the score."""
        raise NotImplementedError

    def variance(self, aux: Aux, mean: Array, doubt: Array) -> Array:
        """Of a new outcome about its mean, where the score has the error variance `doubt`."""
        raise NotImplementedError

    def start(self, y: Array, weights: Array) -> Aux:
        return {}

    def origin(self, y: Array, weights: Array) -> Array:
        """The score (width,) from which a fit starts."""
        return namespace(y, weights).zeros(self.width, y.dtype)

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        """After each step of a fit that has spent `freedom` on its scores. Keys and shapes stay as they are."""
        return aux

    def calibrate(self, aux: Aux, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
        """What a model keeps for its predictions, from the scores of held-out rows and their standardised inputs."""
        return self.update(aux, scores, y, weights, 0.0)

    def shift(self, aux: Aux, scores: Array, y: Array, weights: Array) -> Array:
        """What to add (width,) to a blend, from its held-out scores. A blend keeps the mean score, not the mean."""
        return namespace(scores).zeros(self.width, scores.dtype)

    def interval(self, aux: Aux, mean: Array, doubt: Array, level: float) -> Array:
        """For a new outcome, (rows, 2); None for a family that has none."""
        return None

    def quantile(self, aux: Aux, mean: Array, doubt: Array, chance: Array) -> Array:
        """The new outcome (rows,) that each row stays below with its `chance`. Needed where there is an `interval`."""
        raise NotImplementedError

    def chances(self, aux: Aux, forecast: Forecast, at: Array) -> Array:
        """Probabilities (rows, events) that follow from a latent score."""
        raise NotImplementedError

    def own_error(self, aux: Aux, forecast: Forecast, at: Array) -> Array:
        """The variance that `aux` adds to the score behind each of those."""
        return 0.0

    def label_error(self, aux: Aux) -> Array:
        """The variance that `aux` adds to the log odds of each label."""
        return 0.0

    def widened(self, aux: Aux, variance: float) -> Aux:
        """For outcomes whose scores are off by a further error of this variance."""
        return aux

    def steady(self, aux: Aux) -> Aux:
        """Without anything by which rows of one score would differ."""
        return aux

    def drifting(self, aux: Aux) -> Array:
        """The z of the score and of each input, where its effect was found to change over time, and else zero."""
        return None

    def unit(self, aux: Aux) -> Array:
        """The size of a row's noise, on the scale of the score."""
        return self.score_variance**0.5

    def response(self, aux: Aux, y: Array, weights: Array) -> Array:
        """Each row's unbiased estimate of its own mean, (rows, width)."""
        return y

    def valid(self, mean: Array) -> Array:
        """A nearby possible mean, after a blend has left the range."""
        return mean

    def strata(self, y: Array) -> Array:
        """One number a row, which folds should balance."""
        return y @ (1.0 + namespace(y).arange(self.columns))


@dataclass(frozen=True)
class Unlinked(Family):
    """A family whose mean is its score."""

    def mean(self, aux: Aux, scores: Array, variance: Array = 0.0) -> Array:
        return scores

    def link(self, aux: Aux, mean: Array) -> Array:
        return mean

    def slope(self, aux: Aux, mean: Array) -> Array:
        return namespace(mean).ones_like(mean)
