"""A treatment: who was likely to get which arm, and a mean effect that no shrinkage biases."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, record, stack, with_constant
from ctlmeta.core.ctl.features import Features, Inputs, Kind, Terms, spread_sample
from ctlmeta.core.families import Bernoulli, Categorical, Family
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.laplace import Likelihood
from ctlmeta.core.linear.regressions import prior

# Where the search for the propensity's prior starts: all lines and all curves, then a column's share of its kind's.
_LINES, _CURVES, _STRENGTH = 0.2, 0.02, 0.5
_EACH_COLUMN, _COLUMN_STRENGTH = 0.4, 0.7


class Arms(NamedTuple):
    """The predictors that code a treatment."""

    columns: Array  # (indicators,)
    codes: Array  # (arms, indicators), their standard scores under each arm; the control is first

    def of(self, x: Array) -> Array:
        """Each row's arm."""
        return ((x[:, self.columns][:, None] - self.codes) ** 2).sum(axis=2).argmin(axis=1)

    def confounders(self, inputs: Inputs, features: Features, terms: Terms) -> Confounders:
        count = inputs.x.shape[1]
        places, curved = self.places(count, terms), np.append(np.zeros(count, bool), terms.column >= 0)
        values, group = np.hstack([inputs.x, features.expand(inputs)]), np.append(np.arange(count), count + terms.group)
        return Confounders(values[:, places], curved[places], group[places])

    def places(self, predictors: int, terms: Terms) -> np.ndarray:
        """Of the confounders among the predictors and features. An upstream's output may have read the treatment."""
        local = ~(terms.upstream | (terms.kind == Kind.SCORE) | terms.doubled)
        return np.flatnonzero(np.append(~np.isin(np.arange(predictors), self.columns), local))


class Confounders(NamedTuple):
    values: np.ndarray  # (rows, columns), centred
    curved: np.ndarray  # (columns,)
    group: np.ndarray


def fit_propensity(confounders: Confounders, arm: np.ndarray, count: int) -> np.ndarray:
    """The weights (outputs, 1 + columns) of a logistic model of the arm. Under randomisation they shrink to nothing."""
    (values, curved, group), family = confounders, _family(count)
    rows = spread_sample(len(arm), ridge.CURVATURE_ROWS)
    blocks = np.where(curved, _CURVES / max(len(np.unique(group[curved])), 1), _LINES / max((~curved).sum(), 1))
    by_kind = prior(blocks, np.unique(curved, return_inverse=True)[1], _STRENGTH)
    each = prior(_EACH_COLUMN + 0 * blocks, np.unique(group, return_inverse=True)[1], _COLUMN_STRENGTH, inherit=1.0)
    stages = stack([own._replace(mean=own.mean + np.zeros((family.width, 1))) for own in (by_kind, each)])
    y = np.eye(count)[arm[rows], -family.width :]
    return ridge.fit(with_constant(values[rows]), y, np.ones(len(rows)), stages, family).weights[-1]


def propensities(weights: np.ndarray, confounders: Confounders) -> np.ndarray:
    """Each row's chance of each arm, (rows, arms)."""
    chances = _family(max(len(weights), 2)).mean({}, with_constant(confounders.values) @ weights.T)
    return np.hstack([1 - chances, chances]) if len(weights) == 1 else chances


def overlap(chances: np.ndarray) -> np.ndarray:
    """For each two arms, the share of either that is like people in the other. Under randomisation it is one."""
    densities = chances / chances.sum(axis=0)
    return np.array([np.minimum(densities, own[:, None]).sum(axis=0) for own in densities.T])


@record
class Assignment:
    """A plan's part for a treatment."""

    arms: Arms
    weights: Array  # of the propensity
    expected: Array  # (rows, indicators), the treatment's standard scores as the propensity expects them
    lean: Array  # (indicators, 1 + predictors + features), the straight line that comes closest to those

    @classmethod
    def of(cls, arms: Arms, inputs: Inputs, features: Features, terms: Terms) -> Assignment:
        sample, (rows, predictors) = inputs.rows(spread_sample(len(inputs.x), ridge.CURVATURE_ROWS)), inputs.x.shape
        seen = arms.confounders(sample, features, terms)
        weights, size = fit_propensity(seen, arms.of(sample.x), len(arms.codes)), len(sample.x)
        blocks = (inputs.rows(slice(start, start + size)) for start in range(0, rows, size))
        chances = np.vstack([propensities(weights, arms.confounders(each, features, terms)) for each in blocks])
        logits = with_constant(seen.values @ weights[:, 1:].T)
        line = np.linalg.lstsq(logits, propensities(weights, seen) @ arms.codes, rcond=1e-6)[0]
        lean = np.zeros((len(arms.columns), 1 + predictors + len(terms.kind)))
        lean[:, 0], lean[:, 1 + arms.places(predictors, terms)] = line[0], line[1:].T @ weights[:, 1:]
        return cls(arms, weights, chances @ arms.codes, lean)

    def unshrinking(self, design: Array, rows: Array, likelihood: Likelihood, variance: float) -> Array:
        """The step in the weights after which held-out residuals no longer go with the arm. `design` has these `rows`.

        Only the part of the treatment that the propensity does not explain counts (Robinson, 1988). So neither a shrunk
        slope nor shrunk confounders bias the mean effect, except through the product of their errors.
        """
        xp, (gradient, bend, _), columns = namespace(self, design), likelihood, 1 + self.arms.columns
        shares, places = bend / bend.sum().clip(1e-9), xp.arange(design.shape[1])
        surprise, direction = design[:, columns] - self.expected[rows], (columns[:, None] == places) - self.lean
        surprise, direction = (
            surprise - shares @ surprise,
            direction - (direction @ (shares @ design))[:, None] * (places == 0),
        )
        system = (surprise.T * bend) @ (design @ direction.T) + xp.eye(len(columns)) / variance
        return xp.linalg.solve(system, -gradient @ surprise) @ direction


def _family(arms: int) -> Family:
    return Categorical(arms) if arms > 2 else Bernoulli()
